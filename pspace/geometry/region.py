"""One activation region, with exact geometry that is worked out when it is asked for."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.forms import Form, lowest_terms, opposite
from pspace.exact.matrix import independent_rows
from pspace.exact.rationals import Array, Vector, vector
from pspace.exact.simplex import Polyhedron
from pspace.geometry.domain_layer import domain_walls
from pspace.geometry.inequalities import Inequality, inequalities, needed_walls
from pspace.geometry.walls import across, walls
from pspace.model.patterns import bit_rows, pack, position_of
from pspace.model.problem import Problem
from pspace.search.reference import cell_of
from pspace.support.errors import InputError


class Function(NamedTuple):
    """The affine map ``weights @ x + biases``. Two that agree on the domain's affine hull are equal."""

    weights: tuple[Vector, ...]
    biases: Vector


class Region:
    """The inputs with one activation `pattern`. Every number is an exact ``gmpy2.mpq``."""

    def __init__(self, problem: Problem, pattern: tuple[int, ...], dimension: int) -> None:
        self.problem = problem
        self.pattern = pattern
        self.dimension = dimension

    def __repr__(self) -> str:
        return f"<Region {''.join(map(str, self.pattern))} of dimension {self.dimension}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Region):
            return NotImplemented
        ours, theirs = self.problem, other.problem
        return (self.pattern, ours.network, ours.domain) == (other.pattern, theirs.network, theirs.domain)

    def __hash__(self) -> int:
        return hash(self.pattern)

    @property
    def proper(self) -> bool:
        """Whether it has the dimension of the domain."""
        return self.dimension == self.problem.dimension

    @cached_property
    def position(self) -> int:
        """The pattern as a binary number."""
        return position_of(self.pattern)

    @cached_property
    def function(self) -> Function:
        """What the network computes here."""
        circuit = self.problem.circuit
        *_, sums = circuit.sums(np.identity(circuit.sources, object), self.pattern)
        rows = self.problem.hull.lift_forms(sums) / circuit.output.scale
        return Function(tuple(map(tuple, rows[:, :-1])), tuple(rows[:, -1]))

    @cached_property
    def interior_point(self) -> Vector:
        """An input in the relative interior."""
        return self.problem.hull.lift_point(self.problem.hull_point(self.cell.point()))

    @cached_property
    def cell(self) -> Polyhedron:
        """The region in the problem's axes."""
        cell = cell_of(self.problem, self.pattern)
        assert cell is not None
        return cell

    @cached_property
    def inequalities(self) -> tuple[Inequality, ...]:
        """Inequalities that cut exactly this set from the domain's affine hull. None follows from the others."""
        return inequalities(self.problem, self.pattern, needed_walls(self.problem, self.pattern, proper=self.proper))

    @cached_property
    def bounded(self) -> bool:
        problem = self.problem
        if problem.spare_dimensions:
            return False
        if all(None not in side for side in problem.hull.sides):
            return True
        rays = [(*form[:-1], 0) for form in (*problem.walls(self.pattern), *domain_walls(problem.search_hull))]
        return Polyhedron([(None, None)] * len(problem.axes)).within(rays).dimension == 0

    def reaches(self, weights: Sequence[object], bias: object = 0) -> bool:
        """Whether ``weights . x + bias > 0`` for some input x in the region."""
        if len(weights) != (inputs := self.problem.network.inputs):
            raise InputError(f"there are {len(weights)} weights, but the network has {inputs} inputs")
        form = self.problem.derived(_restriction)(vector([*weights, bias]))
        return form is None or (self._closure if self.proper else self.cell).cut(form, strict=True) is not None

    @property
    def facets(self) -> tuple["Facet", ...]:
        """The facets that it shares with other regions, in the order of their neurons. Only a proper one has any."""
        return tuple(Facet(self, index) for index in range(len(self._walls.forms) if self.proper else 0))

    @cached_property
    def neighbours(self) -> tuple["Region", ...]:
        """The proper region across each of the `facets`."""
        if not self.proper:
            return ()
        patterns = across(self.problem, self.pattern, self._walls.forms, self._walls.masks)
        return tuple(Region(self.problem, tuple(row.tobytes()), self.dimension) for row in patterns)

    @cached_property
    def _sums(self) -> list[Array]:
        """Each stage's integer forms in the axes."""
        return list(self.problem.circuit.sums(self.problem.seed, self.pattern))

    @cached_property
    def _walls(self) -> "_InnerFacets":
        _, neurons, masks = walls(self.problem, pack([self.position], self.problem.neurons))
        forms = np.concatenate(self._sums)[neurons] * (2 * np.array(self.pattern, object)[neurons, None] - 1)
        return _InnerFacets(neurons.tolist(), [list(lowest_terms(form)) for form in forms], masks)

    @cached_property
    def _inner_inequalities(self) -> tuple[Inequality, ...]:
        return inequalities(self.problem, self.pattern, self._walls.neurons)

    @cached_property
    def _closure(self) -> Polyhedron:
        return self.problem.root.within(self._walls.forms)

    @cached_property
    def _agreement(self) -> Callable[[tuple[tuple[int, ...], ...]], Polyhedron | None]:
        """From some forms to the part of the closure where all are zero. The last answer is kept."""
        return lru_cache(1)(partial(_where_zero, self._closure))


class _InnerFacets(NamedTuple):
    """For each inner facet: the neuron that makes it, its inward form in the axes, and its packed mask."""

    neurons: list[int]
    forms: list[list[int]]
    masks: Array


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
        return self._region._inner_inequalities[self._index]

    @property
    def neurons(self) -> tuple[int, ...]:
        """All those whose pre-activation is zero on it."""
        mask = bit_rows(self._region._walls.masks[self._index, None], len(self._region.pattern))
        return tuple(np.flatnonzero(mask).tolist())

    def agrees_with(self, other: Region) -> bool:
        """Whether the network equals another region's function at some point of this facet."""
        region = self._region
        differences = tuple(tuple(form) for form in (region._sums[-1] - other._sums[-1]).tolist() if any(form))
        if not differences:
            return True
        piece = region._agreement(differences)
        return piece is not None and piece.cut(opposite(region._walls.forms[self._index])) is not None


def _where_zero(closure: Polyhedron, forms: Sequence[Form]) -> Polyhedron | None:
    part: Polyhedron | None = closure
    for form in (*forms, *map(opposite, forms)):
        part = part and part.cut(form)
    return part


def _restriction(problem: Problem) -> Callable[[Vector], Form | None]:
    """From a form in the inputs to one in the axes, or to None if it has no bound along the problem's spare lines."""
    embedding, columns = problem.hull.embedding.transposed(), [*problem.axes, -1]
    free, read = problem.unbounded_coordinates, problem.readers_of_unbounded() if problem.spare_dimensions else None

    @lru_cache(max(1, (1 << 16) // (problem.network.inputs + 1)))
    def restricted(given: Vector) -> Form | None:
        form = embedding.numerators_times(np.array(given[:-1], object)[:, None])[:, 0] * mpq(1, embedding.denominator)
        form[-1] += given[-1]
        if read is not None and len(read) in independent_rows(np.concatenate([read, form[None, free]])):
            return None
        return form[columns].tolist()

    return restricted
