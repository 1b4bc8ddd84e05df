"""The geometry of many proper regions at once. The kernel proves what it can, and exact arithmetic does the rest."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.forms import Form
from pspace.exact.rationals import Array, Vector
from pspace.geometry.cells import ExactCell, check_vertices, has_few_vertices
from pspace.geometry.domain_layer import DomainLayer, domain_walls
from pspace.geometry.restriction import in_axes
from pspace.geometry.walls import Walls, across, walls
from pspace.model.patterns import bit_counts, bit_rows, packed_rows
from pspace.model.problem import Problem
from pspace.search.engines import filtered
from pspace.search.exact_forms import exact_forms

if TYPE_CHECKING:
    from pspace.search.engines import Kernel

T = TypeVar("T")

EXACT_ROWS = 128  # regions whose exact forms are worked out together


class Polytopes(NamedTuple):
    """Some regions' vertices and facets. `walls` is as in `ExactCell`, in rising order within each region."""

    bounded: Array
    volumes: Enclosure  # in the coordinates, and of no meaning unless `bounded`
    facet_counts: Array
    walls: Array
    vertex_counts: Array
    vertices: Enclosure
    incidences: Array  # for each vertex, a bit for each facet of its region, packed with the first in the lowest


class Meter:
    """The bytes of all the columns that have been worked out for a problem, by which batches are sized."""

    def __init__(self, _: Problem) -> None:
        self.bytes = 0


def _metered(problem: Problem, column: T) -> T:
    parts: Any = column if isinstance(column, tuple) else [column]
    size = sum(2 * part.values.nbytes if isinstance(part, Enclosure) else part.nbytes for part in parts)
    problem.derived(Meter).bytes += size
    return column


class Columns:
    """For distinct proper regions in pattern order. Each column is worked out when it is first asked for."""

    def __init__(self, problem: Problem, packed: Array) -> None:
        self.problem, self.packed = problem, packed

    def __len__(self) -> int:
        return len(self.packed)

    @cached_property
    def walls(self) -> Walls:
        return _metered(self.problem, walls(self.problem, self.packed))

    @cached_property
    def cells(self) -> list[ExactCell]:
        rows, neurons, _ = self.walls
        forms = exact_forms(self.problem, self.packed, rows, neurons, in_axes=True)
        forms[self._bits(rows, neurons) == 0] *= -1
        starts = np.searchsorted(rows, np.arange(len(self) + 1)).tolist()
        return [ExactCell(self.problem, neurons[a:b].tolist(), forms[a:b]) for a, b in pairwise(starts)]

    @cached_property
    def output_sums(self) -> Array:
        """The circuit's integer forms, in the shape (regions, outputs, coordinates + 1)."""
        return output_sums(self.problem, self.packed)

    @cached_property
    def functions(self) -> Enclosure:
        shape = (len(self), self.problem.network.outputs, self.problem.dimension + 1)
        found = self._forms(*_output_nodes(self.problem, len(self)))
        return Enclosure(found.values.reshape(shape), found.errors.reshape(shape))

    @cached_property
    def facet_forms(self) -> Enclosure:
        (counts, numbers), neurons = self.facets, self.problem.neurons
        rows, inner = np.repeat(np.arange(len(self)), counts), numbers < neurons
        found = Enclosure(*np.zeros((2, len(numbers), self.problem.dimension + 1)))
        own, sides = self._forms(rows[inner], numbers[inner]), self.problem.derived(_enclosed_sides)
        own.values[self._bits(rows[inner], numbers[inner]) == 0] *= -1
        _put(found, inner, own)
        _put(found, ~inner, sides[numbers[~inner] - neurons])
        return found

    @cached_property
    def interior_points(self) -> Enclosure:
        def exactly(_: int, part: Columns, row: int) -> Vector:
            return self.problem.hull_point(part.cells[row].interior_point())

        return self._enclosed((self.problem.dimension,), exactly, None)

    def maxima(self, outputs: Vector, form: Vector) -> Enclosure:
        """The greatest value on each region of a sum of the outputs, with some weights, and a form."""

        def exactly(_: int, part: Columns, row: int) -> Any:
            whole = np.array(outputs, object) @ part.output_sums[row] / self.problem.circuit.output.scale + form
            restricted: Form | None = in_axes(self.problem, tuple(whole))
            return math.inf if restricted is None else part.cells[row].maximize(restricted)[0]

        return self._enclosed((), exactly, None)

    @cached_property
    def polytopes(self) -> Polytopes:
        check_vertices(self.problem)
        proved, exact = self._solved(_exact_polytope, lambda kernel: self._proved_polytopes(kernel))
        return _metered(self.problem, _merged(proved, exact, self.problem.dimension, len(self)))

    @cached_property
    def proved_polytopes(self) -> tuple[Polytopes, Array] | None:
        """Those that the kernel proves, if it is in use, and which rows it has left out."""
        asked = filtered(
            self.problem, lambda: True, lambda: None, lambda kernel: iter([self._proved_polytopes(kernel)])
        )
        return next(asked)

    @cached_property
    def facets(self) -> tuple[Array, Array]:
        """Each region's number of facets, and the wall of each, as in `Polytopes`."""
        problem = self.problem
        if has_few_vertices(problem):
            return self.polytopes.facet_counts, self.polytopes.walls
        layer = problem.derived(DomainLayer)
        rows, nodes, _ = walls(*layer.around(problem, bit_rows(self.packed, problem.neurons)))
        numbers = np.where(nodes < len(layer.sides), nodes + problem.neurons, nodes - len(layer.sides))
        return np.bincount(rows, minlength=len(self)), numbers[np.lexsort([numbers, rows])]

    @cached_property
    def bounded(self) -> Array:
        if self.problem.spare_dimensions or self.problem.hull.is_box:
            return np.full(len(self), not self.problem.spare_dimensions)
        if has_few_vertices(self.problem):
            return self.polytopes.bounded
        return np.array([part.cells[row].bounded for _, part, row in self._parts(np.arange(len(self)))], bool)

    @cached_property
    def neighbours(self) -> Array:
        """The packed pattern across each of the `walls`."""
        rows, _, masks = self.walls
        found: Array = self.packed[rows] ^ masks
        tied = np.unique(rows[bit_counts(masks) > 1])
        for row, part, place in self._parts(tied):
            own = slice(*np.searchsorted(rows, [row, row + 1]))
            pattern = tuple(bit_rows(self.packed[row], self.problem.neurons).tolist())
            found[own] = packed_rows(across(self.problem, pattern, part.cells[place].forms, masks[own]))
        return found

    def _forms(self, rows: Array, nodes: Array) -> Enclosure:
        """The true forms of some neurons or outputs, as `exact_forms` numbers them."""
        problem, starts = self.problem, np.searchsorted(rows, np.arange(len(self) + 1))
        found = Enclosure(*np.zeros((2, len(rows), problem.dimension + 1)))

        def exactly(row: int, _part: Columns, _place: int) -> Array:
            own = slice(starts[row], starts[row + 1])
            sums = exact_forms(problem, self.packed, rows[own], nodes[own])
            return np.asarray(sums * problem.circuit.inverse_scales[nodes[own], None])

        def prove(kernel: "Kernel") -> tuple[Enclosure, Array]:
            return found, np.arange(len(self))

        proved, exact = self._solved(exactly, prove)
        found = found if proved is None else proved
        if exact:
            _put(found, np.isin(rows, list(exact)), Enclosure.of(np.concatenate(list(exact.values()))))
        return _metered(problem, found)

    def _bits(self, rows: Array, neurons: Array) -> Array:
        return np.asarray(self.packed[rows, neurons // 8] >> (7 - neurons % 8) & 1)

    def _proved_polytopes(self, kernel: "Kernel") -> tuple[Polytopes, Array]:
        return _merged(None, {}, self.problem.dimension, len(self)), np.arange(len(self))

    def _parts(self, rows: Array) -> Iterator[tuple[int, "Columns", int]]:
        """Each of some rows, with columns of a few rows that hold it, and its row there."""
        for start in range(0, len(rows), EXACT_ROWS):
            chosen = rows[start : start + EXACT_ROWS]
            part = self if len(chosen) == len(self) else Columns(self.problem, self.packed[chosen])
            yield from ((row, part, place) for place, row in enumerate(chosen.tolist()))

    def _solved(
        self, exactly: Callable[[int, "Columns", int], Any], prove: Callable[["Kernel"], tuple[T, Array]]
    ) -> tuple[T | None, dict[int, Any]]:
        """What the kernel proves, if it is used, and by row the exact answers where it is not or abstains."""
        exact: dict[int, Any] = {}

        def exact_step() -> None:
            exact[len(exact)] = exactly(len(exact), Columns(self.problem, self.packed[len(exact), None]), 0)

        for result in list(
            filtered(self.problem, lambda: len(exact) < len(self), exact_step, lambda k: iter([prove(k)]))
        ):
            if result:
                return result[0], {row: exactly(row, part, place) for row, part, place in self._parts(result[1])}
        return None, exact

    def _enclosed(
        self,
        shape: tuple[int, ...],
        exactly: Callable[[int, "Columns", int], Any],
        prove: Any,
    ) -> Enclosure:
        """A column with one entry of some shape for each region. The kernel abstains by an error that is not finite."""

        def with_doubts(kernel: "Kernel") -> tuple[Enclosure, Array]:
            found = Enclosure(np.zeros((len(self), *shape)), np.full((len(self), *shape), math.inf))
            finite = np.isfinite(found.errors + found.values).all(axis=tuple(range(1, len(shape) + 1)))
            return found, np.flatnonzero(~finite)

        found, exact = self._solved(exactly, with_doubts)
        found = Enclosure(*np.zeros((2, len(self), *shape))) if found is None else found
        if exact:
            rest = Enclosure.of(np.array(list(exact.values()), object).reshape(len(exact), *shape))
            _put(found, list(exact), rest)
        return _metered(self.problem, found)


def output_sums(problem: Problem, packed: Array) -> Array:
    """For any patterns, the outputs' integer forms, in the shape (patterns, outputs, coordinates + 1)."""
    sums = exact_forms(problem, packed, *_output_nodes(problem, len(packed)))
    return sums.reshape(len(packed), problem.network.outputs, problem.dimension + 1)


def _output_nodes(problem: Problem, regions: int) -> tuple[Array, Array]:
    rows, outputs = np.divmod(np.arange(regions * problem.network.outputs), problem.network.outputs)
    return rows, problem.neurons + outputs


def _enclosed_sides(problem: Problem) -> Enclosure:
    return Enclosure.of(domain_walls(problem.hull))


def _put(target: Enclosure, rows: Any, entries: Enclosure) -> None:
    target.values[rows], target.errors[rows] = entries.values, entries.errors


def _exact_polytope(_: int, part: Columns, row: int) -> Polytopes:
    cell, dimension = part.cells[row], part.problem.dimension
    numbers, vertices = np.array(cell.walls, np.int64), cell.vertices
    order, bounded = np.argsort(numbers), cell.description.bounded and not part.problem.spare_dimensions
    incidences = np.array(cell.description.incidences[: len(vertices)], bool).reshape(len(vertices), len(order))
    return Polytopes(
        np.array([bounded]),
        Enclosure.of([cell.description.volume() if bounded else mpq(0)]),
        np.array([len(numbers)]),
        numbers[order],
        np.array([len(vertices)]),
        Enclosure.of(np.array(vertices, object).reshape(len(vertices), dimension)),
        np.packbits(incidences[:, order], axis=1, bitorder="little"),
    )


def _merged(proved: Polytopes | None, exact: dict[int, Polytopes], dimension: int, regions: int) -> Polytopes:
    """The `exact` ones put among the `proved`, which have no facets or vertices in those rows."""
    if proved is None:
        counts, none = np.zeros(regions, np.int64), np.zeros((0, dimension))
        volumes = Enclosure(np.zeros(regions), np.zeros(regions))
        proved = Polytopes(
            counts > 0, volumes, counts, counts[:0], counts, Enclosure(none, none), np.zeros((0, 8), np.uint8)
        )
    if not exact:
        return proved
    rows, parts = np.array(list(exact)), list(exact.values())
    width = max(each.incidences.shape[1] for each in (proved, *parts))

    def replaced(get: Callable[[Polytopes], Array]) -> Array:
        column = get(proved).copy()
        column[rows] = np.concatenate([get(part) for part in parts])
        return column

    def inserted(get: Callable[[Polytopes], Array], counts: Array) -> Array:
        places = np.repeat(np.cumsum(counts)[rows], [len(get(part)) for part in parts])
        return np.insert(get(proved), places, np.concatenate([get(part) for part in parts]), axis=0)

    def widened(each: Polytopes) -> Array:
        wide = np.zeros((len(each.incidences), width), np.uint8)
        wide[:, : each.incidences.shape[1]] = each.incidences
        return wide

    return Polytopes(
        replaced(lambda each: each.bounded),
        Enclosure(replaced(lambda each: each.volumes.values), replaced(lambda each: each.volumes.errors)),
        replaced(lambda each: each.facet_counts),
        inserted(lambda each: each.walls, proved.facet_counts),
        replaced(lambda each: each.vertex_counts),
        Enclosure(
            inserted(lambda each: each.vertices.values, proved.vertex_counts),
            inserted(lambda each: each.vertices.errors, proved.vertex_counts),
        ),
        inserted(widened, proved.vertex_counts),
    )
