"""Bounded regions, and regions that a classifier's decision boundary crosses."""

from fractions import Fraction

import pspace


class Bounded(pspace.Count):
    """Proper regions that are bounded."""

    name = "bounded"

    def accepts(self, region: pspace.Region) -> bool:
        return region.bounded


class Boundary(pspace.Count):
    """Proper regions that the decision boundary crosses.

    The class is the largest output. A single output is compared with `threshold`. A boundary that only runs along a
    region's side does not cross it.
    """

    name = "boundary"

    def __init__(self, threshold: Fraction = Fraction(0)) -> None:
        self.threshold = threshold

    def accepts(self, region: pspace.Region) -> bool:
        point = (*region.interior_point, 1)
        scores = [(*weights, bias) for weights, bias in zip(*region.function, strict=True)]
        if len(scores) == 1:
            scores.append((*[0] * (len(point) - 1), self.threshold))
        best = max(scores, key=lambda score: sum(a * x for a, x in zip(score, point, strict=True)))
        leads = ([a - b for a, b in zip(rival, best, strict=True)] for rival in scores if rival != best)
        return any(region.reaches(lead[:-1], lead[-1]) for lead in leads)


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Bounded, Boundary]
