"""A wide box as its image in the few directions that the network reads: a zonotope, with an ellipsoid inside it."""

from dataclasses import dataclass

import numpy as np

from pspace.exact.rationals import Array
from pspace.support.blas import one_thread

ROUNDS = 3  # of weighing the generators
SHRINK, MOST_DEFECT = 1 + 2.0**-8, 2.0**-10


@dataclass(frozen=True)
class FloatZonotope:
    """The arrays of a `layout.Zonotope` and its `layout.Projection`, without the constant or any padding."""

    generators: Array
    whitening: Array
    blur: float
    weights: Array
    gram: Array


def inscribed(generators: Array, slack: float) -> FloatZonotope | None:
    """For rows of norm 1, each within `slack` / 4 of the truth. None if they are too near to being dependent.

    Lemma: the true zonotope holds the ellipsoid that `whitening` takes to the unit ball. For no row of `preimages` is
    longer than 1, so they take the ball into the box. From there the generators and the whitening take it back, to
    within MOST_DEFECT of where it was.
    """
    with one_thread(), np.errstate(all="ignore"):
        try:
            weights, whitening = _weighed(generators)
        except np.linalg.LinAlgError:
            return None
        preimages = whitening @ generators * weights
        longest = np.sqrt((preimages**2).sum(axis=0).max())
        preimages, whitening, weights = preimages / longest, whitening * longest, weights / longest**2
        blur = 4 * slack * abs(whitening).sum()
        defect = abs(whitening @ (generators @ preimages.T) - np.identity(len(generators))).sum()
        if not defect + len(generators) * blur < MOST_DEFECT:
            return None
        return FloatZonotope(generators, whitening * SHRINK, blur, weights, generators * weights @ generators.T)


def _weighed(generators: Array) -> tuple[Array, Array]:
    """Lewis's weights, which make the ellipsoid large by giving all generators one length, and their whitening."""
    weights = np.ones(generators.shape[1])
    for rounds_left in range(ROUNDS, -1, -1):
        whitening = np.linalg.inv(np.linalg.cholesky(generators * weights @ generators.T))
        if rounds_left:
            lengths = np.sqrt(((whitening @ generators) ** 2).sum(axis=0))
            weights = 1 / np.maximum(lengths, 1e-9 * lengths.max())
    return weights, whitening
