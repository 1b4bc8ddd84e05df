"""A level set as arrays, with its size and its topology."""

import math
import os
from collections import defaultdict
from functools import cached_property
from itertools import pairwise

import numpy as np

from pspace.counting.union_find import UnionFind
from pspace.exact.rationals import Array
from pspace.formats.meshes import write_mesh
from pspace.geometry.batch import Batch
from pspace.model.problem import Problem
from pspace.views.levels.stitching import Stitched
from pspace.views.polygons import Polygons


class Mesh:
    """Convex polygons in a domain of three dimensions, or segments in one of two. Mesh formats call either `faces`.

    Polygon k has the `corners` from ``starts[k]`` up to ``starts[k + 1]``, which number the `vertices`. Those are
    floats in the domain's `coordinates`. It lies in ``regions[k]``, and parts the two ``classes[k]``.
    """

    def __init__(self, problem: Problem, parts: Stitched) -> None:
        self.vertices, self.corners, self.classes = parts.vertices, parts.corners, parts.classes
        self.starts = np.concatenate([[0], np.cumsum(parts.sizes)])
        self.regions = Batch(problem, parts.regions, np.full(len(parts.sizes), problem.dimension, np.int32))
        self.coordinates = self.regions.coordinates

    def __len__(self) -> int:
        return len(self.regions)

    def __repr__(self) -> str:
        return f"<Mesh of {len(self):,} faces and {len(self.vertices):,} vertices>"

    @cached_property
    def faces(self) -> list[Array]:
        """Each polygon's corners, counter-clockwise from above the level. A segment has that side on its right."""
        return [self.corners[start:stop] for start, stop in pairwise(self.starts.tolist())]

    @cached_property
    def triangles(self) -> Array:
        """The polygons cut into fans, with a row for each triangle."""
        self._require(3, "triangles")
        firsts = self.starts[self._polygons.owners]
        middles = np.flatnonzero((np.arange(len(firsts)) != firsts) & (self._polygons.following != firsts))
        return np.asarray(self.corners[np.column_stack([firsts[middles], middles, middles + 1])])

    @property
    def edges(self) -> Array:
        """A row for each, with the lesser vertex first."""
        return self._edges[0]

    @cached_property
    def polylines(self) -> list[Array]:
        """The segments joined into paths, which end where they branch. A closed one ends with its first vertex."""
        self._require(2, "polylines")
        segments, leaving = self.corners.reshape(-1, 2), defaultdict(list)
        tails, heads = (np.bincount(ends, minlength=len(self.vertices)) for ends in segments.T)
        passed, paths = ((tails == 1) & (heads == 1)).tolist(), []
        for tail, head in segments.tolist():
            leaving[tail].append(head)
        for start in sorted(leaving, key=passed.__getitem__):  # the loops are left for the end
            while leaving[start]:
                path = [start, leaving[start].pop()]
                while passed[path[-1]] and path[-1] != start:
                    path.append(leaving[path[-1]].pop())
                paths.append(np.array(path))
        return paths

    @property
    def area(self) -> float:
        """Euclidean, among the inputs. It is a sum in floats, with no proved bound."""
        self._require(3, "an area")
        first, second, third = self._euclidean[self.triangles.T]
        return math.fsum(np.hypot.reduce(np.cross(second - first, third - first), axis=1)) / 2

    @property
    def length(self) -> float:
        """Like `area`, in the plane."""
        self._require(2, "a length")
        return math.fsum(np.hypot(*(self._euclidean[self.corners[1::2]] - self._euclidean[self.corners[::2]]).T))

    @cached_property
    def components(self) -> int:
        """The number of connected pieces. Two that share a vertex are one."""
        sets = UnionFind(np.arange(len(self.vertices)))
        sets.join(*self.edges.T)
        return int(np.count_nonzero(sets.parents == np.arange(len(self.vertices))))

    @property
    def euler_characteristic(self) -> int:
        return len(self.vertices) - len(self.edges) + len(self) * (self.coordinates.dimension == 3)

    @property
    def closed(self) -> bool:
        """Whether it has no border: no edge of just one polygon, or in the plane no end of just one segment."""
        return 1 not in (self._edges[1] if self.coordinates.dimension == 3 else np.bincount(self.corners))

    def save(self, path: str | os.PathLike[str], *, triangles: bool = False) -> None:
        """Write a .ply or .obj file, whole or not at all. With `triangles`, polygons are cut into those."""
        if self.coordinates.dimension == 2:
            write_mesh(path, np.pad(self.vertices, [(0, 0), (0, 1)]), self.polylines, are_polygons=False)
        else:
            write_mesh(path, self.vertices, self.triangles if triangles else self.faces, are_polygons=True)

    @cached_property
    def _polygons(self) -> Polygons:
        return Polygons(self.corners, self.starts)

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        """Also how often each is run along."""
        ends, count = (self.corners, self.corners[self._polygons.following]), len(self.vertices)
        codes, uses = np.unique(np.minimum(*ends) * count + np.maximum(*ends), return_counts=True)
        return np.column_stack(np.divmod(codes, max(count, 1))), uses

    @cached_property
    def _euclidean(self) -> Array:
        """The vertices, in coordinates that keep the inputs' distances."""
        return np.asarray(self.vertices @ np.linalg.qr(self.coordinates.directions.astype(float).T).R.T)

    def _require(self, dimension: int, what: str) -> None:
        if self.coordinates.dimension != dimension:
            raise AttributeError(f"only a mesh in {dimension} dimensions has {what}")
