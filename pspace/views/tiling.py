"""What a picture shows, in the unit square. A line is drawn as a strip, in which nothing depends on y."""

from functools import cached_property

import numpy as np

from pspace.exact.forms import opposite
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.views.decisions import decision_boundary
from pspace.views.partition import Partition, gathered
from pspace.views.polygons import Polygons
from pspace.views.viewport import Viewport


class Tiling:
    """All `regions` of a problem, the `partition` by the proper ones, and its `polygons` and edges as `segments`.

    The `rim` has the segments at which a condition ends.
    """

    def __init__(self, problem: Problem, *, lower_dimensional: bool) -> None:
        self.viewport = Viewport(problem)
        self._placed = gathered(Stream(self.viewport.problem, lower_dimensional=lower_dimensional))
        self.regions = Batch(problem, self._placed.packed, self._placed.dimensions)  # as definitions are to see them
        self.partition = found = Partition(self._placed.proper())
        self.polygons, self.segments, self.rim = Polygons(found.vertices, found.starts), found.edges, found.rim
        if problem.dimension == 1:
            corners = _at_heights(found.vertices.reshape(-1, 2)[:, [0, 1, 1, 0]], [0, 0, 1, 1])
            self.polygons = Polygons(corners.reshape(-1, 2), 2 * found.starts)
            self.segments = _at_heights(found.breakpoints[:, None], [0, 1])
            self.rim = _at_heights(found.rim[:, 0], [0, 1])

    @cached_property
    def thin(self) -> Array:
        """The two ends of each region that is not proper."""
        dimension = self._placed.problem.dimension
        ends = np.array([_ends(region) for region in self._placed[self._placed.dimensions < dimension]], float)
        return ends.reshape(-1, 2, 2) if dimension == 2 else _at_heights(ends.reshape(-1, 2), [0.5])

    def curves(self) -> tuple[Array, Array]:
        """On a line: the x of each vertex in rising order, and the outputs there. A NaN stands in each gap."""
        x, vertices = np.unique(self.partition.vertices, return_index=True)
        if len(self.rim):
            lefts, rights = np.sort(self.partition.vertices.reshape(-1, 2), axis=0).T
            gaps = np.flatnonzero(np.searchsorted(lefts, x[1:]) == np.searchsorted(rights, x[1:])) + 1
            x, vertices = np.insert(x, gaps, np.nan), np.insert(vertices, gaps, 0)
        functions = self.partition.functions[vertices // 2]
        return x, functions[..., 0] * x[:, None] + functions[..., 1]

    def decision_boundary(self, sign: int) -> Array:
        """Segments on which the highest of the outputs times `sign` changes hands. A single output competes with 0."""
        return np.concatenate(
            [
                decision_boundary(batch, self.polygons.take(start + np.arange(len(batch))), sign)
                for start, batch in self.partition.chunks()
            ]
        )


def _at_heights(x: Array, y: list[float]) -> Array:
    return np.stack(np.broadcast_arrays(x, y), axis=-1)


def _ends(region: Region) -> list[object]:
    """Those of a segment, or a point twice."""
    if not region.dimension:
        return [region.cell.point()] * 2
    along = (*region.cell.directions()[0], 0)
    return [region.cell.maximize(along), region.cell.maximize(opposite(along))]
