"""One activation region, with exact geometry that is worked out when it is asked for."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.forms import value_at
from pspace.exact.rationals import Array, Vector
from pspace.exact.roots import SquareRoot, square_root
from pspace.exact.simplex import Polyhedron
from pspace.geometry.agreement import agreements
from pspace.geometry.cells import ExactCell
from pspace.geometry.columns import Columns, output_sums
from pspace.geometry.coordinates import Coordinates
from pspace.geometry.inequalities import Inequality, inequalities, needed_walls
from pspace.geometry.restriction import in_axes
from pspace.geometry.sketch import Sketch
from pspace.model.network import Network
from pspace.model.patterns import bit_rows, pack, position_of
from pspace.model.problem import Problem
from pspace.search.engines import Engine
from pspace.search.reference import cell_of
from pspace.support.errors import InputError


class Function(NamedTuple):
    """The affine map ``weights @ x + biases``. Two that agree on the domain's affine hull are equal."""

    weights: tuple[Vector, ...]
    biases: Vector


class Optimum(NamedTuple):
    """A greatest `value`, and an input in the region's closure that has it. If there is no bound: infinity and None."""

    value: Any
    point: Vector | None


class Region:
    """The inputs with one activation `pattern`. Every number is an exact ``gmpy2.mpq``, and points are inputs."""

    def __init__(
        self, problem: Problem, pattern: tuple[int, ...], dimension: int, place: tuple[Columns, int] | None = None
    ) -> None:
        """`place` is this region's row among others, with which it can share work."""
        self.problem = problem
        self.pattern = pattern[: problem.network.neurons] if problem.required else pattern
        self._bits = self.pattern + problem.required
        self.dimension = dimension
        self._shared = place

    def __repr__(self) -> str:
        return f"<Region {''.join(map(str, self.pattern))} of dimension {self.dimension}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Region):
            return NotImplemented
        ours, theirs = self.problem, other.problem
        return (self.pattern, ours.network, ours.domain) == (other.pattern, theirs.network, theirs.domain)

    def __hash__(self) -> int:
        return hash(self.pattern)

    def __reduce__(self) -> tuple[Any, ...]:
        return Region, (self.problem, self.pattern, self.dimension)

    @property
    def proper(self) -> bool:
        """Whether it has the dimension of the domain."""
        return self.dimension == self.problem.dimension

    @property
    def network(self) -> Network:
        return self.problem.network

    @property
    def coordinates(self) -> Coordinates:
        """The domain's own."""
        return self.problem.derived(Coordinates)

    @cached_property
    def position(self) -> int:
        """The pattern as a binary number."""
        return position_of(self.pattern)

    @cached_property
    def function(self) -> Function:
        """What the network computes here."""
        rows = self.problem.hull.lift_sums(self._output_sums, self.problem.circuit.output.scale)
        return Function(tuple([row[:-1] for row in rows]), tuple([row[-1] for row in rows]))

    @cached_property
    def interior_point(self) -> Vector:
        """An input in the relative interior. It depends on the region alone."""
        if not self.proper:
            return self._lifted(self.cell.point())
        return self._lifted(self._cell.interior_point(self._sketch.middle if self._sketch else None))

    @cached_property
    def cell(self) -> Polyhedron:
        """The region in the problem's axes, with its strict inequalities."""
        cell = cell_of(self.problem, self._bits)
        assert cell is not None
        return cell

    @cached_property
    def inequalities(self) -> tuple[Inequality, ...]:
        """Inequalities that cut exactly this set from the domain's affine hull. None follows from the others."""
        if self._sketch and not self._place[0].grazed[self._place[1]]:
            sides = self._sketch.walls[self._sketch.walls >= self.problem.neurons].tolist()
            return (*self._inner_inequalities, *inequalities(self.problem, self._bits, sides))
        return inequalities(self.problem, self._bits, needed_walls(self.problem, self._bits, proper=self.proper))

    @cached_property
    def bounded(self) -> bool:
        if self.problem.spare_dimensions or self.problem.hull.is_box:
            return not self.problem.spare_dimensions
        return self._cell.bounded if self.proper else self.problem.search_hull.bounds(self.problem.walls(self._bits))

    @cached_property
    def vertices(self) -> tuple[Vector, ...]:
        """Those of a proper region's closure. In the plane they are counter-clockwise in the domain's coordinates."""
        return tuple(map(self._lifted, self._cell.vertices))

    @cached_property
    def volume(self) -> mpq | SquareRoot:
        """Euclidean, in the domain's dimension. On a slanted slice it may be irrational."""
        if not self.proper:
            return mpq(0)
        volume, unit = self._cell.volume(), self.coordinates.unit_volume
        return square_root(volume**2 * unit.square) if isinstance(unit, SquareRoot) else volume * unit

    def maximize(self, weights: Sequence[object], bias: object = 0) -> Optimum:
        """The greatest value of ``weights . x + bias`` on the closure."""
        form = in_axes(self.problem, self.coordinates.restricted(weights, bias))
        point = None if form is None else self._closure.maximize(form)
        return Optimum(math.inf, None) if point is None else Optimum(value_at(form, point), self._lifted(point))

    def reaches(self, weights: Sequence[object], bias: object = 0) -> bool:
        """Whether ``weights . x + bias > 0`` for some input x in the region."""
        form = in_axes(self.problem, self.coordinates.restricted(weights, bias))
        if form is None:
            return True
        proved = self._sketch.reaches(form) if self._sketch else None
        return self._closure.cut(form, strict=True) is not None if proved is None else proved

    @property
    def facets(self) -> tuple["Facet", ...]:
        """The facets that it shares with other regions, in the order of their neurons. Only a proper one has any."""
        return tuple(Facet(self, index) for index in range(len(self._wall_rows) if self.proper else 0))

    @cached_property
    def neighbours(self) -> tuple["Region", ...]:
        """The proper region across each of the `facets`."""
        if not self.proper:
            return ()
        patterns = bit_rows(self._place[0].neighbours[self._wall_rows], self.problem.neurons)
        return tuple(Region(self.problem, tuple(row.tobytes()), self.dimension) for row in patterns)

    @property
    def _packed(self) -> Array:
        return pack([position_of(self._bits)], self.problem.neurons)

    @cached_property
    def _place(self) -> tuple[Columns, int]:
        """Work is shared only where the kernel does it. Exact steps for other regions might all be in vain."""
        if not self.proper:
            raise InputError(f"{self} is not proper, and only a proper region has this")
        if self._shared and self.problem.derived(Engine).uses_kernel():
            return self._shared
        return Columns(self.problem, self._packed), 0

    @cached_property
    def _sketch(self) -> Sketch | None:
        return self._place[0].sketches.get(self._place[1]) if self.proper else None

    @property
    def _cell(self) -> ExactCell:
        return self._place[0].cells[self._place[1]]

    @property
    def _closure(self) -> Polyhedron:
        """For a region that is not proper, this is the region itself, which serves as well."""
        return self._cell.closure if self.proper else self.cell

    @property
    def _wall_rows(self) -> Array:
        return self._shared_walls[0]

    @cached_property
    def _shared_walls(self) -> tuple[Array, Array]:
        columns, row = self._place
        return columns.shared_by(row)

    @cached_property
    def _output_sums(self) -> Array:
        if not self.proper:
            return np.asarray(output_sums(self.problem, self._packed)[0])
        return np.asarray(self._place[0].output_sums[self._place[1]])

    @cached_property
    def _inner_inequalities(self) -> tuple[Inequality, ...]:
        known = None if self.problem.spare_dimensions else self._cell.forms
        return inequalities(self.problem, self._bits, self._cell.neurons, known)

    def _lifted(self, point: Vector) -> Vector:
        return self.problem.hull.lift_point(self.problem.hull_point(point))


class Facet:
    """A closed facet that a proper region shares with another."""

    def __init__(self, region: Region, index: int) -> None:
        self._region, self._index = region, index

    @property
    def neighbour(self) -> Region:
        return self._region.neighbours[self._index]

    @property
    def inequality(self) -> Inequality:
        """That of the first neuron to change across it."""
        region = self._region
        return region._inner_inequalities[int(region._shared_walls[1][self._index])]

    @property
    def neurons(self) -> tuple[int, ...]:
        """All those whose pre-activation is zero on it, and the entries that share a maximum there."""
        region = self._region
        mask = region._place[0].walls.masks[region._wall_rows[self._index]]
        return tuple(np.flatnonzero(bit_rows(mask, len(region.pattern))).tolist())

    def agrees_with(self, other: Region) -> bool:
        """Whether the network equals another region's function at some point of this facet."""
        columns, walls = self._region._place[0], self._region._wall_rows[[self._index]]
        return bool(agreements(columns, walls, other.problem, other._packed, np.zeros(1, int))[0])
