"""One activation region, with exact geometry that is worked out when it is asked for."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.engines import Choice
from pspace.errors import InputError
from pspace.fence import Fence
from pspace.matrix import independent_rows
from pspace.patterns import position_of
from pspace.problem import Problem
from pspace.rationals import Vector, vector
from pspace.search import cell_of
from pspace.simplex import Form, Polyhedron

_fence_of = lru_cache(maxsize=2)(Fence)


class Function(NamedTuple):
    """The affine map ``weights @ x + biases``. Two that agree on the domain's affine hull are equal."""

    weights: tuple[Vector, ...]
    biases: Vector


class Inequality(NamedTuple):
    """``weights . x + bias > 0`` if strict, else ``>= 0``. `neuron` is None for a side of the domain."""

    weights: Vector
    bias: mpq
    strict: bool
    neuron: int | None


class Facet(NamedTuple):
    """A facet of a proper region that is not on the domain's boundary."""

    neurons: tuple[int, ...]  # all those whose pre-activation is zero on it
    point: Vector  # inside it, in the problem's axes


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

    @property
    def position(self) -> int:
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
        return self.inequalities_from("auto")

    def inequalities_from(self, engine: str) -> tuple[Inequality, ...]:
        """The `inequalities`, which are the same from every engine."""
        neurons, fence = self.problem.neurons, _fence_of(self.problem)
        masks = fence.proved_facets(self.pattern, engine) if self.proper else None
        with Choice(fence.problem, engine).exact_work():
            sides = [*range(neurons, len(self._walls))]
            if masks is not None:
                facets = [np.flatnonzero(mask).tolist() for mask in np.roll(masks, neurons, axis=1)]
                kept = self._needed_walls(*self._on_facets(facets, []))
            elif self.proper:
                kept = self._needed_walls(*self._on_facets([facet.neurons for facet in self.facets], sides))
            else:
                kept = self._needed_walls([*sides, *self._cutting_neurons()], set())
        forms = np.concatenate(self.problem.circuit.forms(self.pattern))[:neurons]
        signs = np.array([2 * bit - 1 for bit in self.pattern], object)[:, None]
        lifted = self.problem.hull.lift_forms(np.concatenate([forms * signs, fence.sides])[kept])
        return tuple(
            Inequality(tuple(row[:-1]), row[-1], self._walls[k][1], k if k < neurons else None)
            for k, row in zip(kept, lifted, strict=True)
        )

    @cached_property
    def bounded(self) -> bool:
        if self.problem.spare_dimensions:
            return False
        if all(None not in side for side in self.problem.hull.sides):
            return True
        recession_cone = self._solve([((*form[:-1], 0), False) for form, _ in self._walls])
        return recession_cone is not None and recession_cone.dimension == 0

    def reaches(self, weights: Sequence[object], bias: object = 0) -> bool:
        """Whether ``weights . x + bias > 0`` for some input x in the region."""
        problem, given = self.problem, np.array(vector([*weights, bias]), object)
        if len(weights) != problem.network.inputs:
            raise InputError(f"there are {len(weights)} weights, but the network has {problem.network.inputs} inputs")
        embedding = problem.hull.embedding
        form = embedding.transposed().numerators_times(given[:-1, None])[:, 0] * mpq(1, embedding.denominator)
        form[-1] += given[-1]
        if problem.spare_dimensions:
            # A form that is no combination of the walls grows without end along some line within the region.
            neurons = np.concatenate(problem.circuit.forms(self.pattern))[: problem.neurons]
            rows = np.array([*neurons, *problem.hull.side_forms(), *problem.hull.rows, form], object)[:, :-1]
            if len(rows) - 1 in independent_rows(rows):
                return True
        return self.cell.cut(form[[*problem.axes, -1]].tolist(), strict=True) is not None

    @cached_property
    def facets(self) -> tuple[Facet, ...]:
        """The facets that it shares with other regions. A region that is not proper has none."""
        if not self.proper:
            return ()
        vanishing: dict[tuple[int, ...], list[int]] = {}
        for neuron, (form, _) in enumerate(self._walls[: self.problem.neurons]):
            divisor = math.gcd(*form) or 1
            vanishing.setdefault(tuple(a // divisor for a in form), []).append(neuron)
        always = vanishing.get((0,) * (len(self.problem.axes) + 1), [])
        found = []
        for form in self._cutting_forms():
            face = self.closure.cut([-a for a in form])
            if face is not None and face.dimension == len(self.problem.axes) - 1:
                divisor = math.gcd(*form)
                found.append(Facet(tuple(sorted(vanishing[tuple(a // divisor for a in form)] + always)), face.point()))
        return tuple(found)

    @cached_property
    def neighbours(self) -> tuple["Region", ...]:
        """The proper region across each of the `facets`."""
        problem, inside = self.problem, self.cell.point()
        found = []
        for facet in self.facets:
            outward = tuple(x - y for x, y in zip(facet.point, inside, strict=True))
            pattern = problem.circuit.pattern_at(problem.hull_point(facet.point), problem.hull_point(outward))
            found.append(Region(problem, pattern, self.dimension))
        return tuple(found)

    @cached_property
    def closure(self) -> Polyhedron:
        """The region with its boundary, in the problem's axes."""
        return self._closure_and_cuts[0]

    def _cutting_forms(self) -> list[Form]:
        return self._closure_and_cuts[1]

    @cached_property
    def _closure_and_cuts(self) -> tuple[Polyhedron, list[Form]]:
        """The closure, and the neurons' forms that cut something from the domain and the neurons before them."""
        closure, cuts = self.problem.root, []
        for form, _ in self._walls[: self.problem.neurons]:
            if closure.cut([-a for a in form], strict=True) is not None:
                smaller = closure.cut(form)
                assert smaller is not None
                closure = smaller
                cuts.append(form)
        return closure, cuts

    @cached_property
    def _walls(self) -> list[tuple[Form, bool]]:
        """Each neuron's inequality and then the domain's, as a form in the axes and whether it is strict."""
        forms = self.problem.neuron_forms(self.pattern)
        hull = self.problem.search_hull
        neurons = [
            (form if bit else [-a for a in form], bool(bit)) for bit, form in zip(self.pattern, forms, strict=True)
        ]
        return [*neurons, *((form, False) for form in (*hull.side_forms(), *hull.rows))]

    def _needed_walls(self, candidates: list[int], certain: set[int]) -> list[int]:
        """Those left if each wall that follows from the rest is dropped, from the last neuron to the first side.

        `candidates` must hold them all, and may hold `certain` ones. The choice of those only spares work.
        """
        kept = sorted(candidates, key=lambda wall: (wall < self.problem.neurons, wall))
        for wall in kept[::-1]:
            if wall not in certain and self._follows(wall, self._solve([self._walls[k] for k in kept if k != wall])):
                kept.remove(wall)
        return sorted(kept)

    def _on_facets(self, facets: Sequence[Sequence[int]], sides: list[int]) -> tuple[list[int], set[int]]:
        """Candidates and certain walls, from those that are zero on each facet. Any other facet is on the `sides`."""
        groups = [[wall for wall in facet if any(self._walls[wall][0])] for facet in facets]
        found, cell = {wall for group in groups for wall in group}, self.problem.root
        # Of the neurons on no facet, only a strict one can take something away, such as a corner.
        others = [wall for wall, bit in enumerate(self.pattern) if bit and wall not in found]
        for wall in sorted(found):
            if others and wall < self.problem.neurons:
                cell = self._cut(cell, wall)
        candidates = [*sides, *found, *(wall for wall in others if not self._follows(wall, cell))]
        return candidates, {group[0] for group in groups if len(group) == 1}

    def _cutting_neurons(self) -> Iterator[int]:
        """Those that do not follow from the domain and the neurons before them."""
        cell = self.problem.root
        for wall in range(self.problem.neurons):
            if not self._follows(wall, cell):
                cell = self._cut(cell, wall)
                yield wall

    def _follows(self, wall: int, cell: Polyhedron | None) -> bool:
        form, strict = self._walls[wall]
        return cell is None or cell.cut([-a for a in form], strict=not strict) is None

    def _cut(self, cell: Polyhedron, wall: int) -> Polyhedron:
        form, strict = self._walls[wall]
        smaller = cell.cut(form, strict=strict)
        assert smaller is not None  # it holds the region
        return smaller

    def _solve(self, walls: Sequence[tuple[Form, bool]]) -> Polyhedron | None:
        cell: Polyhedron | None = Polyhedron([(None, None)] * len(self.problem.axes))
        for form, strict in walls:
            cell = cell and cell.cut(form, strict=strict)
        return cell
