"""Several regions at once, as numpy arrays."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array, vector
from pspace.exact.roots import SquareRoot
from pspace.geometry.agreement import agreements
from pspace.geometry.columns import Columns, output_sums
from pspace.geometry.coordinates import Coordinates
from pspace.geometry.fallback import EXACT_ROWS
from pspace.geometry.region import Region
from pspace.geometry.walls import across
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.model.patterns import as_text, bit_rows, bits_at, first_bits, packed_of, words_of
from pspace.model.problem import Problem
from pspace.search.polytopes import items_of
from pspace.support.errors import DomainError, InputError

Column = TypeVar("Column", Array, Enclosure)


class Batch:
    """Regions in pattern order. Iterate for `Region` objects, or read the columns, which are worked out when asked for.

    A column has a row for each region, or for each facet or vertex of one region after another. Counts are exact. The
    floats are in the domain's `coordinates`, and `enclosures` has their error bounds. `packed` holds the patterns as
    bytes, in the layout of `pspace.model.patterns`. Under a condition, some constant bits follow each.
    """

    def __init__(self, problem: Problem, packed: Array, dimensions: Array) -> None:
        self.problem = problem
        self.packed = packed
        self.dimensions = dimensions

    def __len__(self) -> int:
        return len(self.dimensions)

    def __iter__(self) -> Iterator[Region]:
        problem, dimensions = self.problem, self.dimensions.tolist()
        for start in range(0, len(self), EXACT_ROWS):
            part = self[start : start + EXACT_ROWS]
            proper = part.proper()
            columns, rows = proper.enclosures.columns, iter(proper.enclosures.column_rows().tolist())
            for pattern, dimension in zip(part.patterns, dimensions[start : start + EXACT_ROWS], strict=True):
                place = (columns, next(rows)) if dimension == problem.dimension else None
                yield Region(problem, tuple(pattern.tobytes()), dimension, place)

    def __getitem__(self, rows: Any) -> "Batch":
        """The regions that a slice, a mask or an array of indices picks."""
        return Batch(self.problem, self.packed[rows], self.dimensions[rows])

    def others(self, packed: Array) -> "Batch":
        """Other proper regions of the same network and domain, from patterns that `packed` gave."""
        return Batch(self.problem, packed, np.full(len(packed), self.problem.dimension, np.int32))

    def proper(self) -> "Batch":
        """The regions of full dimension. Only they have facets, vertices and the like."""
        full = self.dimensions == self.problem.dimension
        return self if full.all() else self[full]

    @property
    def network(self) -> Network:
        return self.problem.network

    @property
    def domain(self) -> Domain:
        return self.problem.domain

    @property
    def coordinates(self) -> Coordinates:
        return self.problem.derived(Coordinates)

    @cached_property
    def enclosures(self) -> "Enclosures":
        """The float columns, under the same names, each with proved error bounds."""
        return Enclosures(self.problem, self.packed, self.dimensions)

    @cached_property
    def patterns(self) -> Array:
        """A uint8 array of 0 and 1, with one column for each neuron."""
        return bit_rows(self.packed, self.network.neurons)

    @property
    def functions(self) -> Array:
        """In the shape (regions, outputs, coordinates + 1): each output's slopes, and then its value at the origin."""
        return self.enclosures.functions.values

    @property
    def interior_points(self) -> Array:
        """In the shape (regions, coordinates). Which point it is may depend on the engine."""
        return self.enclosures.interior_points.values

    @property
    def volumes(self) -> Array:
        """Euclidean, among the inputs, in the domain's dimension."""
        return self.enclosures.volumes.values

    @property
    def vertices(self) -> Array:
        """A row for each vertex. In the plane, a region's are counter-clockwise, and on a line from left to right."""
        return self.enclosures.vertices.values

    @property
    def facet_forms(self) -> Array:
        """A row for each facet, laid out as a function: its neuron's or side's form, signed to be positive inside."""
        return self.enclosures.facet_forms.values

    @property
    def bounded(self) -> Array:
        return self.enclosures.by_region(self.enclosures.columns.bounded)

    @property
    def vertex_counts(self) -> Array:
        return self.enclosures.by_region(self.enclosures.columns.polytopes.vertex_counts)

    @property
    def facet_counts(self) -> Array:
        """A side of the domain is a facet too."""
        return self.enclosures.by_region(self.enclosures.columns.facets[0])

    @cached_property
    def facet_neurons(self) -> Array:
        """For each facet, the first neuron to change across it. It is -1 where the domain or its condition ends."""
        counts, walls = self.enclosures.columns.facets
        return self.enclosures.by_item(np.where(self._are_shared, walls, -1), counts)

    @cached_property
    def neighbours(self) -> Array:
        """For each facet, the packed pattern of the region across it, or the region's own where there is none."""
        columns = self.enclosures.columns
        found = np.repeat(columns.packed, counts := columns.facets[0], axis=0)
        found[self._are_shared] = columns.neighbours[columns.shared]
        return self.enclosures.by_item(found, counts)

    @property
    def _are_shared(self) -> Array:
        """For each facet of the `columns`."""
        columns = self.enclosures.columns
        found: Array = columns.facets[1] < self.problem.neurons
        if self.problem.required:
            found[np.delete(np.flatnonzero(found), columns.shared)] = False
        return found

    @cached_property
    def facets(self) -> "Facets":
        """Those that the regions share with others. They take less time than the columns that have all facets."""
        columns = self.enclosures.columns
        counts = np.bincount(columns.walls.rows[columns.shared], minlength=len(columns))
        walls = self.enclosures.by_item(columns.shared, counts)
        return Facets(columns, walls, np.repeat(np.arange(len(self)), self.enclosures.by_region(counts)))

    @cached_property
    def incidences(self) -> Array:
        """Booleans with a row for each vertex. Column k says whether it is on facet k of its region."""
        polytopes = self.enclosures.columns.with_vertices
        widest = int(polytopes.facet_counts.max(initial=0))
        bits = np.unpackbits(polytopes.incidences, axis=1, count=widest, bitorder="little")
        return self.enclosures.by_item(bits.view(bool), polytopes.vertex_counts)

    def maxima(self, *, outputs: Any = None, inputs: Any = None, bias: object = 0) -> Enclosure:
        """On each closed region, the greatest value of ``outputs . f(x) + inputs . x + bias``. It may be infinite."""
        network, full = self.network, self.dimensions == self.problem.dimension
        weights = vector([0] * network.outputs if outputs is None else outputs)
        if len(weights) != network.outputs:
            raise InputError(f"there are {len(weights)} weights, but the network has {network.outputs} outputs")
        slopes = vector([0] * network.inputs if inputs is None else inputs)
        form, proper = self.coordinates.restricted(slopes, bias), self.proper().enclosures
        found = Enclosure(*np.zeros((2, len(self))))
        found[full] = proper.by_region(proper.columns.maxima(weights, form))
        if not full.all():
            mix, offset = np.array(weights, object), vector([bias])[0]
            optima = (
                region.maximize(mix @ region.function.weights + slopes, mix @ region.function.biases + offset)
                for region in self[~full]
            )
            found[~full] = Enclosure.of(np.array([optimum.value for optimum in optima], object))
        return found

    def minima(self, *, outputs: Any = None, inputs: Any = None, bias: object = 0) -> Enclosure:
        """The other end of the range that `maxima` has one end of."""
        outputs, inputs = (None if each is None else [-a for a in vector(each)] for each in (outputs, inputs))
        return -self.maxima(outputs=outputs, inputs=inputs, bias=-vector([bias])[0])


def joined(batches: Sequence[Batch]) -> Batch:
    """One or more batches of one problem, as one."""
    packed, dimensions = zip(*((batch.packed, batch.dimensions) for batch in batches), strict=True)
    return Batch(batches[0].problem, np.concatenate(packed), np.concatenate(dimensions))


class Facets:
    """`Region.facets` for a batch, one region after another. `rows` gives each facet's region."""

    def __init__(self, columns: Columns, walls: Array, rows: Array) -> None:
        self._columns, self._walls, self.rows = columns, walls, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> "Facets":
        """Those that a slice, a mask or an array of indices picks."""
        return Facets(self._columns, self._walls[chosen], self.rows[chosen])

    @property
    def neurons(self) -> Array:
        """The first neuron to change across each. In a maximum, it is the first entry to catch up with the winner."""
        return np.asarray(self._columns.walls.neurons[self._walls])

    @property
    def bits(self) -> Array:
        """Whether the neighbour comes earlier in pattern order. Unless that neuron is in a maximum, this is its bit."""
        packed, rows = self._columns.packed, self._columns.walls.rows[self._walls]
        found = bits_at(packed, rows, self.neurons)
        if maxima := self._columns.problem.circuit.maxima:
            entries = np.flatnonzero(maxima.unit_of(self.neurons) >= 0)
            changes = first_bits(packed[rows[entries]] ^ self[entries].neighbours.packed)
            found[entries] = bits_at(packed, rows[entries], changes)
        return found

    @cached_property
    def neighbours(self) -> Batch:
        """The region across each."""
        problem, (rows, _, masks) = self._columns.problem, self._columns.walls
        packed = across(problem, self._columns.packed[rows[self._walls]], masks[self._walls])
        return Batch(problem, packed, np.full(len(self), problem.dimension, np.int32))

    def agree_with(self, others: Batch, rows: Any = 0) -> Array:
        """Whether the network equals the function of one of the `others` at some point of each closed facet.

        `rows` says which of them: one number for all facets, or an array with one for each.
        """
        rows, valid = np.asarray(rows), range(len(others))
        if rows.shape not in ((), (len(self),)) or any(row not in valid for row in {*rows.ravel().tolist()}):
            raise InputError(f"rows must be one number, or one for each of {len(self)} facets, below {len(others)}")
        used, chosen = np.unique(np.broadcast_to(rows, len(self)).astype(int), return_inverse=True)
        return agreements(self._columns, self._walls, others.problem, others.packed[used], chosen)


class Enclosures:
    """A batch's float columns with their error bounds."""

    def __init__(self, problem: Problem, packed: Array, dimensions: Array) -> None:
        self._problem, self._packed, self._dimensions = problem, packed, dimensions

    @cached_property
    def functions(self) -> Enclosure:
        problem = self._problem
        if (self._dimensions == problem.dimension).all():
            return self.by_region(self.columns.functions)
        return Enclosure.of(output_sums(problem, self._packed) * mpq(1, problem.circuit.output.scale))

    @cached_property
    def interior_points(self) -> Enclosure:
        """Each encloses a point that is strictly inside."""
        return self.by_region(self.columns.interior_points)

    @cached_property
    def vertices(self) -> Enclosure:
        return self.by_item(self.columns.with_vertices.vertices, self.columns.polytopes.vertex_counts)

    @cached_property
    def facet_forms(self) -> Enclosure:
        return self.by_item(self.columns.facet_forms, self.columns.facets[0])

    @cached_property
    def volumes(self) -> Enclosure:
        polytopes, unit = self.columns.polytopes, self._problem.derived(Coordinates).unit_volume
        if not polytopes.bounded.all():
            raise DomainError(
                "a region is unbounded, so its volume is infinite; give a bounded domain, or use batch[batch.bounded]"
            )
        if isinstance(unit, SquareRoot):
            lower, upper = map(Enclosure.of, unit.bounds())
            return self.by_region(polytopes.volumes * Enclosure.between(lower.lower, upper.upper))
        return self.by_region(polytopes.volumes if unit == mpq(1) else polytopes.volumes * unit)

    @cached_property
    def columns(self) -> Columns:
        if (self._dimensions != self._problem.dimension).any():
            raise InputError("only proper regions have this column; take it from batch.proper()")
        return Columns(self._problem, self._packed if self._order is None else self._packed[self._order[0]])

    def column_rows(self) -> Array:
        return np.arange(len(self._packed)) if self._order is None else self._order[1]

    def by_region(self, column: Column) -> Column:
        """A column of the `columns`, for this batch's rows."""
        return column if self._order is None else column[self._order[1]]

    def by_item(self, column: Column, counts: Array) -> Column:
        """The same for one that has some `counts` of rows for each region."""
        return column if self._order is None else column[items_of(counts, self._order[1])]

    @cached_property
    def _order(self) -> tuple[Array, Array] | None:
        """None if the rows are distinct and in order. Else the rows that are, and each row's place among those."""
        words = words_of(self._packed)
        rows = words[:, 0] if words.shape[1] == 1 else as_text(packed_of(words))
        if (rows[1:] > rows[:-1]).all():
            return None
        _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
        return firsts, places
