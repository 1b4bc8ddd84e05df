"""What `charts` and `folded` share: several kernels, each for a range of patterns, that answer as one."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice

import numpy as np

from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array, Vector
from pspace.model.problem import Problem
from pspace.search.kernel.geometry import Geometry
from pspace.search.kernel.queries import Kernel
from pspace.search.polytopes import Polytopes


class PartedKernel(ABC):
    """It serves in the place of a `Kernel`. Each part answers in the neurons and walls of the whole problem."""

    problem: Problem
    decisions = abstentions = 0

    @abstractmethod
    def groups(self, packed: Array) -> Iterator[tuple[slice, Kernel, Array]]:
        """Among patterns in order: some rows, their part, and their patterns in that. Rows may be left out."""

    def facets(self, packed: Array) -> Iterator[tuple[Array, Array, Array]]:
        left = np.ones(len(packed), bool)
        for rows, part, own in self.groups(packed):
            left[rows] = False
            for owners, masks, unproved in part.facets(own):
                yield rows.start + owners, masks, rows.start + unproved
        yield np.zeros(0, np.int64), packed[:0], np.flatnonzero(left)

    def geometries(self) -> Iterator["PartedGeometry"]:
        return (PartedGeometry(weakref.proxy(self), rank) for rank in range(2))


class PartedGeometry:
    """It serves in the place of a `Geometry`, by asking each part's of some `rank`, or else its last."""

    def __init__(self, kernel: PartedKernel, rank: int) -> None:
        self._kernel, self._rank, self._dimension = kernel, rank, kernel.problem.dimension

    def _groups(self, packed: Array) -> Iterator[tuple[slice, Geometry, Array]]:
        for rows, part, own in self._kernel.groups(packed):
            yield from ((rows, geometry, own) for geometry in [*islice(part.geometries(), self._rank + 1)][-1:])

    def forms(self, packed: Array, rows: Array, nodes: Array) -> Enclosure:
        found = Enclosure.unknown(len(rows), self._dimension + 1)
        for group, geometry, own in self._groups(packed):
            asked = slice(*np.searchsorted(rows, [group.start, group.stop]))
            found[asked] = geometry.forms(own, rows[asked] - group.start, nodes[asked])
        return found

    def witnesses(self, packed: Array) -> Enclosure:
        found = Enclosure.unknown(len(packed), self._dimension)
        for rows, geometry, own in self._groups(packed):
            found[rows] = geometry.witnesses(own)
        return found

    def grazed(self, packed: Array) -> Array:
        found = np.ones(len(packed), bool)
        for rows, geometry, own in self._groups(packed):
            found[rows] = geometry.grazed(own)
        return found

    def maxima(self, packed: Array, outputs: Vector, form: Vector) -> Enclosure:
        found = Enclosure.unknown(len(packed))
        for rows, geometry, own in self._groups(packed):
            found[rows] = geometry.maxima(own, outputs, form)
        return found

    def polytopes(self, packed: Array, *, vertices: bool) -> tuple[Polytopes, Array] | None:
        parts = (geometry.polytopes(own, vertices=vertices) for _, geometry, own in self._groups(packed))
        found = [part for part in parts if part]
        if not found or sum(len(proved) for _, proved in found) < len(packed):
            return None
        return Polytopes.joined([part for part, _ in found]), np.concatenate([proved for _, proved in found])

    def agreements(self, packed: Array, asked: Array, functions: Array) -> tuple[Array, Array]:
        found, proved = np.zeros((2, len(asked)), bool)
        for rows, geometry, own in self._groups(packed):
            among = slice(*np.searchsorted(asked[:, 0], [rows.start, rows.stop]))
            found[among], proved[among] = geometry.agreements(own, asked[among] - [rows.start, 0, 0], functions)
        return found, proved
