"""The polygons on which the best of some scores changes hands, in the form that both engines give them.

The signs of the neurons and the set of best scores divide the domain into cells that meet face to face. So a vertex is
one of those cells, and has a *name* that is the same from every side: the neurons that are positive at it, and the
first independent equations that hold there, among the domain's sides, then the neurons, then the best scores.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pspace.exact.rationals import Array
from pspace.search.polytopes import items_of

# A WHOLE polygon is known to part two classes. What lies beyond a HALF is still open. Beyond a RIM, the domain ends.
WHOLE, HALF, RIM = range(3)
LABELS = 4  # in a name


class Sections(NamedTuple):
    """Each polygon is a facet of the part of a region in which one class wins, with its normal pointing out."""

    regions: Array  # packed
    classes: Array  # that class, and the first that ties with it on the polygon but not on the whole part
    kinds: Array
    sizes: Array  # the number of corners. The last two fields have a row for each corner
    points: Array  # in the domain's coordinates
    names: Array

    @staticmethod
    def joined(parts: Sequence["Sections"]) -> "Sections":
        return Sections(*map(np.concatenate, zip(*parts, strict=True)))

    def picked(self, rows: Array) -> "Sections":
        corners = items_of(self.sizes, rows)
        return Sections(*[column[rows] for column in self[:-2]] + [column[corners] for column in self[-2:]])


def vertex_names(positive: Array, labels: Sequence[Array]) -> Array:
    """Rows of words, from packed neurons and columns of equations: walls as in `Polytopes`, or ``~class``."""
    names, rising = np.zeros((len(positive), positive.shape[1] // 8 + LABELS // 2), np.uint64), [*labels]
    for first, second in combinations(range(len(rising)), 2):  # much quicker than to sort each short row
        rising[first], rising[second] = (
            np.minimum(rising[first], rising[second]),
            np.maximum(rising[first], rising[second]),
        )
    for k, column in enumerate(positive.view(np.uint64).T):
        names[:, k] = column
    for k, column in enumerate(rising):
        names.view(np.int32)[:, k - LABELS] = column
    return names
