"""Two counts and three measures, each from the columns of a batch."""

from fractions import Fraction
from itertools import permutations

import numpy as np

import pspace


def crossed(batch: pspace.Batch, threshold: Fraction) -> np.ndarray:
    """In which regions the largest score changes. Floats prove it for nearly all, and the rest are settled exactly."""
    outputs = batch.network.outputs
    # The scores are the outputs, or a single output and the threshold.
    weights, biases = np.eye(max(outputs, 2), outputs, dtype=int), [0] * outputs + [threshold] * (outputs == 1)
    functions, points = batch.enclosures.functions, batch.enclosures.interior_points
    scores = ((functions[..., :-1] * points[:, None]).sum(2) + functions[..., -1]) @ weights.T + biases
    winners = scores.values.argmax(axis=1)
    leads = scores[np.arange(len(batch)), winners, None] - scores
    tied = (leads.lower > 0).sum(axis=1) < len(weights) - 1
    found, doubtful = np.zeros((2, len(batch)), bool)
    for winner, rival in permutations(range(len(weights)), 2):
        if (rows := (winners == winner) & ~tied & ~found).any():
            gains = batch[rows].maxima(outputs=weights[rival] - weights[winner], bias=biases[rival] - biases[winner])
            found[rows] = gains.lower > 0
            doubtful[rows] |= gains.upper > 0
    rest = tied | (doubtful & ~found)
    found[rest] = [crossed_exactly(region, threshold) for region in batch[rest]]
    return found


def crossed_exactly(region: pspace.Region, threshold: Fraction) -> bool:
    point = (*region.interior_point, 1)
    scores = [(*weights, bias) for weights, bias in zip(*region.function, strict=True)]
    if len(scores) == 1:
        scores.append((*[0] * (len(point) - 1), threshold))
    best = max(scores, key=lambda score: sum(a * x for a, x in zip(score, point, strict=True)))
    leads = ([a - b for a, b in zip(rival, best, strict=True)] for rival in scores if rival != best)
    return any(region.reaches(lead[:-1], lead[-1]) for lead in leads)


class Bounded(pspace.Count):
    """Proper regions that are bounded."""

    name = "bounded"

    def select(self, batch: pspace.Batch) -> np.ndarray:
        return batch.bounded


class Boundary(pspace.Count):
    """Proper regions that the decision boundary crosses.

    The class is the largest output. A single output is compared with `threshold`. A boundary that only runs along a
    region's side does not cross it.
    """

    name = "boundary"

    def __init__(self, threshold: Fraction = Fraction(0)) -> None:
        self.threshold = threshold

    def select(self, batch: pspace.Batch) -> np.ndarray:
        return crossed(batch, self.threshold)


class BoundedVolumes:
    """Gives each bounded region its volume: in floats with error bounds, and exactly where those are too wide."""

    def select(self, batch: pspace.Batch) -> np.ndarray:
        return batch.bounded

    def values(self, batch: pspace.Batch) -> pspace.Enclosure:
        return batch.enclosures.volumes

    def value(self, region: pspace.Region) -> object:
        return region.volume


class BoundedVolume(BoundedVolumes, pspace.Sum):
    """The total volume of the bounded regions."""

    name = "bounded-volume"
    nonnegative = True
    digits = 6


class Largest(BoundedVolumes, pspace.Maximum):
    """The volume of the largest bounded region."""

    name = "largest"


class Corners(pspace.Histogram):
    """Regions by their numbers of vertices."""

    name = "corners"

    def values(self, batch: pspace.Batch) -> np.ndarray:
        return batch.vertex_counts


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Bounded, Boundary, BoundedVolume, Largest, Corners]
