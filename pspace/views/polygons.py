"""Many convex polygons in two flat arrays."""

from typing import NamedTuple

import numpy as np

from pspace.exact.rationals import Array
from pspace.search.polytopes import items_of


class Polygons(NamedTuple):
    """Polygon k has the `corners` from ``starts[k]`` up to ``starts[k + 1]``, counter-clockwise."""

    corners: Array
    starts: Array

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def following(self) -> Array:
        """For each corner, the number of the next in its polygon."""
        numbers = np.arange(1, len(self.corners) + 1)
        numbers[self.starts[1:] - 1] = self.starts[:-1]
        return numbers

    def take(self, chosen: Array) -> "Polygons":
        sizes = np.diff(self.starts)
        return Polygons(self.corners[items_of(sizes, chosen)], np.concatenate([[0], np.cumsum(sizes[chosen])]))
