"""The geometry of many proper regions at once."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.forms import Form
from pspace.exact.rationals import Array, Vector
from pspace.geometry.cells import ExactCell, check_vertices, has_few_vertices
from pspace.geometry.domain_layer import DomainLayer, domain_walls
from pspace.geometry.fallback import EXACT_ROWS, proved, solved
from pspace.geometry.restriction import in_axes
from pspace.geometry.sketch import Sketch
from pspace.geometry.walls import Walls, across, walls
from pspace.model.patterns import bit_rows, bits_at, pack
from pspace.model.problem import Problem
from pspace.search.engines import Engine
from pspace.search.exact_forms import exact_forms, exact_walls, leaders_of
from pspace.search.polytopes import Polytopes, items_of

if TYPE_CHECKING:
    from pspace.search.engines import Geometry

T = TypeVar("T")


class Meter:
    """What a problem's columns have taken so far."""

    def __init__(self, _: Problem) -> None:
        self.bytes = 0  # by which batches are sized
        self.wants_vertices = False  # once they have been asked for, they are kept with all counts and volumes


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
    def shared(self) -> Array:
        """The numbers of the `walls` that are shared with a region beyond. At the others, the condition fails.

        A strict comparison that is zero on a wall fails on it, and so parts even two regions that both meet it.
        """
        problem, (rows, _, masks) = self.problem, self.walls
        kept = np.ones(len(rows), bool)
        if problem.required:
            compared = pack([(1 << len(problem.required)) - 1], problem.neurons)
            touched = np.flatnonzero((masks & compared).any(axis=1))
            own = self.packed[rows[touched]]
            changed = across(problem, own, masks[touched]) ^ own
            kept[touched] = ~((changed | (own & masks[touched])) & compared).any(axis=1)
        return np.flatnonzero(kept)

    def shared_by(self, row: int) -> tuple[Array, Array]:
        """One region's `shared` walls: their numbers among all `walls`, and among its own."""
        span = np.searchsorted(self.walls.rows, [row, row + 1])
        numbers = self.shared[slice(*np.searchsorted(self.shared, span))]
        return numbers, numbers - span[0]

    @cached_property
    def cells(self) -> list[ExactCell]:
        rows, neurons, _ = self.walls
        forms = exact_walls(self.problem, self.packed, rows, neurons, in_axes=True)
        starts = np.searchsorted(rows, np.arange(len(self) + 1)).tolist()
        return [ExactCell(self.problem, neurons[a:b].tolist(), forms[a:b]) for a, b in pairwise(starts)]

    @cached_property
    def output_sums(self) -> Array:
        """The circuit's integer forms, in the shape (regions, outputs, coordinates + 1)."""
        return output_sums(self.problem, self.packed)

    @cached_property
    def functions(self) -> Enclosure:
        shape = (len(self), self.problem.network.outputs, self.problem.dimension + 1)
        found = self.forms(*_output_nodes(self.problem, len(self)))
        return Enclosure(found.values.reshape(shape), found.errors.reshape(shape))

    @cached_property
    def facet_forms(self) -> Enclosure:
        (counts, numbers), neurons = self.facets, self.problem.neurons
        rows, inner = np.repeat(np.arange(len(self)), counts), numbers < neurons
        found = Enclosure(*np.zeros((2, len(numbers), self.problem.dimension + 1)))
        found[inner] = self.wall_forms(rows[inner], numbers[inner])
        found[~inner] = self.problem.derived(_enclosed_sides)[numbers[~inner] - neurons]
        return found

    @cached_property
    def interior_points(self) -> Enclosure:
        def exactly(part: Columns, row: int) -> Vector:
            return self.problem.hull_point(part.cells[row].interior_point())

        return self._enclosed((self.problem.dimension,), exactly, lambda geometry, packed: geometry.witnesses(packed))

    def maxima(self, outputs: Vector, form: Vector) -> Enclosure:
        """The greatest value on each region of a sum of the outputs, with some weights, and a form."""

        def exactly(part: Columns, row: int) -> Any:
            whole = np.array(outputs, object) @ part.output_sums[row] / self.problem.circuit.output.scale + form
            restricted: Form | None = in_axes(self.problem, tuple(whole))
            return math.inf if restricted is None else part.cells[row].maximize(restricted)[0]

        return self._enclosed((), exactly, lambda geometry, packed: geometry.maxima(packed, outputs, form))

    @cached_property
    def polytopes(self) -> Polytopes:
        """They may lack their vertices."""
        return self.with_vertices if self.problem.derived(Meter).wants_vertices else self._polytopes(vertices=False)

    @cached_property
    def with_vertices(self) -> Polytopes:
        self.problem.derived(Meter).wants_vertices = True
        return self._polytopes(vertices=True)

    @cached_property
    def sketches(self) -> dict[int, Sketch]:
        """For the rows whose vertices the kernel proves, if it is in use. No exact work is done."""
        found: dict[int, Sketch] = {}
        if has_few_vertices(self.problem) and self.problem.derived(Engine).uses_kernel():
            for rows, piece in proved(
                self.problem, np.arange(len(self)), partial(self._prove_polytopes, vertices=True)
            )[0]:
                vertices, walls = (
                    pairwise([0, *np.cumsum(n).tolist()]) for n in (piece.vertex_counts, piece.facet_counts)
                )
                for row, bounded, (a, b), (c, d) in zip(rows.tolist(), piece.bounded, vertices, walls, strict=True):
                    if bounded and a < b:
                        found[row] = Sketch(piece.vertices[a:b], piece.walls[c:d])
        return found

    @cached_property
    def grazed(self) -> Array:
        """False where the kernel proves that a region's cuts are all the inequalities that it can need."""
        found = np.ones(len(self), bool)
        for rows, piece in proved(
            self.problem, np.arange(len(self)), lambda geometry, rows: (geometry.grazed(self.packed[rows]), rows >= 0)
        )[0]:
            found[rows] = piece
        return found

    @cached_property
    def facets(self) -> tuple[Array, Array]:
        """Each region's number of facets, and the wall of each, as in `Polytopes`."""
        problem = self.problem
        if has_few_vertices(problem) and ("polytopes" in vars(self) or self._are_simple()):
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
        parts = (self._part(np.arange(len(self))[k : k + EXACT_ROWS]) for k in range(0, len(self), EXACT_ROWS))
        return np.array([cell.bounded for part in parts for cell in part.cells], bool)

    @cached_property
    def neighbours(self) -> Array:
        """The packed pattern across each of the `walls`."""
        return across(self.problem, self.packed[self.walls.rows], self.walls.masks)

    def forms(self, rows: Array, nodes: Array) -> Enclosure:
        """The true forms of some neurons or outputs, as `exact_forms` numbers them."""
        problem, counts = self.problem, np.bincount(rows, minlength=len(self))

        def asked(chosen: Array) -> tuple[Array, Array, Array]:
            if len(chosen) == len(self):
                return self.packed, rows, nodes
            return (
                self.packed[chosen],
                np.repeat(np.arange(len(chosen)), counts[chosen]),
                nodes[items_of(counts, chosen)],
            )

        def exactly(chosen: Array) -> Enclosure:
            packed, own_rows, own_nodes = asked(chosen)
            sums = exact_forms(problem, packed, own_rows, own_nodes)
            return Enclosure.of(sums * problem.circuit.inverse_scales[own_nodes, None])

        def prove(geometry: "Geometry", chosen: Array) -> tuple[Enclosure, Array]:
            packed, own_rows, own_nodes = asked(chosen)
            found = geometry.forms(packed, own_rows, own_nodes)
            return found, np.bincount(own_rows[~_is_proved(found)], minlength=len(chosen)) == 0

        pieces, places = solved(self.problem, len(self), exactly, prove)
        found = Enclosure.concatenate([piece for _, piece in pieces])
        if places is not None:
            found = found[items_of(counts[np.concatenate([chosen for chosen, _ in pieces])], places)]
        return _metered(problem, found)

    def wall_forms(self, rows: Array, neurons: Array) -> Enclosure:
        """The true forms of some `exact_walls`."""
        leaders, losers = leaders_of(self.problem, self.packed, rows, neurons)
        own = self.forms(rows, leaders)
        found = Enclosure(own.values * np.where(bits_at(self.packed, rows, leaders), 1, -1)[:, None], own.errors)
        if len(losers):
            found[losers] = found[losers] - self.forms(rows[losers], neurons[losers])
        return found

    def _polytopes(self, *, vertices: bool) -> Polytopes:
        def exactly(rows: Array) -> Polytopes:
            return Polytopes.joined([_exact_polytope(cell, self.problem, vertices) for cell in self._part(rows).cells])

        check_vertices(self.problem)
        if not len(self):
            return _no_polytopes(self.problem.dimension)
        pieces, places = solved(self.problem, len(self), exactly, partial(self._prove_polytopes, vertices=vertices))
        found = Polytopes.joined([piece for _, piece in pieces])
        return _metered(self.problem, found if places is None else found.picked(places))

    def _are_simple(self) -> bool:
        """False if the kernel fails to prove some vertices, which facets can do without. If not, they are kept."""
        problem, wanted = self.problem, self.problem.derived(Meter).wants_vertices
        if "with_vertices" in vars(self) or not len(self) or not problem.derived(Engine).uses_kernel():
            return True
        pieces, unproved = proved(problem, np.arange(len(self)), partial(self._prove_polytopes, vertices=wanted))
        if len(pieces) == 1 and not len(unproved):
            vars(self)["with_vertices" if wanted else "polytopes"] = _metered(problem, pieces[0][1])
        return not len(unproved)

    def _prove_polytopes(self, geometry: "Geometry", rows: Array, *, vertices: bool) -> tuple[Polytopes, Array] | None:
        return geometry.polytopes(self.packed[rows], vertices=vertices)

    def _part(self, rows: Array) -> "Columns":
        return self if len(rows) == len(self) else Columns(self.problem, self.packed[rows])

    def _enclosed(
        self,
        shape: tuple[int, ...],
        exactly: Callable[["Columns", int], Any],
        ask: Callable[["Geometry", Array], Enclosure],
    ) -> Enclosure:
        """A column with one entry of some shape for each region."""

        def exact_rows(rows: Array) -> Enclosure:
            part = self._part(rows)
            return Enclosure.of(
                np.array([exactly(part, row) for row in range(len(rows))], object).reshape(len(rows), *shape)
            )

        def prove(geometry: "Geometry", rows: Array) -> tuple[Enclosure, Array]:
            found = ask(geometry, self.packed[rows])
            return found, _is_proved(found)

        pieces, places = solved(self.problem, len(self), exact_rows, prove)
        found = Enclosure.concatenate([piece for _, piece in pieces])
        return _metered(self.problem, found if places is None else found[places])


def output_sums(problem: Problem, packed: Array) -> Array:
    """For any patterns, the outputs' integer forms, in the shape (patterns, outputs, coordinates + 1)."""
    sums = exact_forms(problem, packed, *_output_nodes(problem, len(packed)))
    return sums.reshape(len(packed), problem.network.outputs, problem.dimension + 1)


def _output_nodes(problem: Problem, regions: int) -> tuple[Array, Array]:
    rows, outputs = np.divmod(np.arange(regions * problem.network.outputs), problem.network.outputs)
    return rows, problem.neurons + outputs


def _enclosed_sides(problem: Problem) -> Enclosure:
    return Enclosure.of(domain_walls(problem.hull))


def _is_proved(found: Enclosure) -> Array:
    """For each row. Only an exact value may be infinite."""
    with np.errstate(all="ignore"):
        if np.isfinite(found.errors.sum() + found.values.sum()):
            return np.ones(len(found), bool)
        entries = np.isfinite(found.errors + found.values) | ((found.errors == 0) & np.isinf(found.values))
    return np.asarray(entries.all(axis=tuple(range(1, len(found.shape)))))


def _exact_polytope(cell: ExactCell, problem: Problem, with_vertices: bool) -> Polytopes:
    numbers, vertices = np.array(cell.walls, np.int64), cell.vertices if with_vertices else []
    order, bounded = np.argsort(numbers), cell.description.bounded and not problem.spare_dimensions
    incidences = np.array(cell.description.incidences if vertices else [], bool).reshape(len(vertices), len(order))
    return Polytopes(
        np.array([bounded]),
        Enclosure.of([cell.description.volume() if bounded else mpq(0)]),
        np.array([len(numbers)]),
        numbers[order],
        np.array([len(cell.vertices)]),
        Enclosure.of(np.array(vertices, object).reshape(len(vertices), problem.dimension)),
        np.packbits(incidences[:, order], axis=1, bitorder="little"),
    )


def _no_polytopes(dimension: int) -> Polytopes:
    counts, none = np.zeros(0, np.int64), Enclosure.of(np.zeros((0, dimension)))
    return Polytopes(counts > 0, none.sum(axis=1), counts, counts, counts, none, np.zeros((0, 1), np.uint8))
