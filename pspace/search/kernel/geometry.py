"""The geometry that the kernel proves, in the domain's coordinates. An error that is not finite is an abstention."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.enclosure import ULP, Enclosure
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array, Vector
from pspace.model.patterns import bits_at
from pspace.search.kernel.conversion import Conversion, true_scales
from pspace.search.kernel.layout import FOUND, UNKNOWN
from pspace.search.kernel.polytopes import Survey, Surveyor
from pspace.search.kernel.rounding import FloatLayer, round_direct, round_readout
from pspace.search.polytopes import Polytopes

if TYPE_CHECKING:
    from pspace.search.kernel.queries import Kernel

LOOSE_VOLUME = 2.4e-7  # a larger relative error would leave a batch's sum of volumes short of six digits
LOOSE_REGIONS = 5000
MOST_SURVEYED = 6  # dimensions in which a chart's maxima are taken over the vertices


class Geometry:
    """Each method takes distinct proper regions, packed and in pattern order."""

    def __init__(self, kernel: "Kernel") -> None:
        self._kernel, self._problem, self._rounded = kernel, kernel.problem, kernel.rounded
        self._coordinates, self._circuit = kernel.rounded.coordinates, kernel.problem.circuit
        self._size = self._coordinates.size
        self._conversion = Conversion(self._coordinates, self._problem.hull)
        self._looseness = 0  # the regions with loose volumes, less the others
        self._objective: tuple[tuple[Vector, Vector], FloatLayer, Array] | None = None

    @property
    def is_loose(self) -> bool:
        """Whether precise forms had better be asked at once."""
        return self._looseness > LOOSE_REGIONS

    @property
    def is_current(self) -> bool:
        """False once the kernel has turned to precise forms, which may be scaled otherwise."""
        return self._kernel.rounded is self._rounded

    def forms(self, packed: Array, rows: Array, nodes: Array) -> Enclosure:
        """The true forms of some neurons, and of outputs numbered after them, by rising row."""
        layer, scales = self._outputs
        forms = self._conversion.forms(
            np.einsum("ij,i->ij", self._raw_forms(packed, rows, nodes, layer), scales[nodes])
        )
        rows = np.maximum(nodes - self._problem.neurons + 1, 0)
        return forms if self._kernel.is_whole else forms + self._direct[rows]

    def witnesses(self, packed: Array) -> Enclosure:
        points = self._column(packed, "witnesses")
        errors = np.where(points[:, self._size, None] > 0, np.zeros(self._size), math.inf)
        return self._conversion.points(Enclosure(points[:, : self._size], errors))

    def grazed(self, packed: Array) -> Array:
        """False where no neuron that has not cut a region is zero on a facet, or takes a corner from it."""
        return self._column(packed, "grazed").astype(bool)

    def maxima(self, packed: Array, outputs: Vector, form: Vector) -> Enclosure:
        """Of a sum of the outputs, with some weights, and a form."""
        if not self._kernel.is_whole or not (self._coordinates.is_box or self._size - 1 <= MOST_SURVEYED):
            return Enclosure(*np.full((2, len(packed)), math.inf))
        layer, scale = self._negated_objective(outputs, form)
        if not self._coordinates.is_box:
            found = self._maxima_at_vertices(packed, layer)
            scaled = found * Enclosure(scale, scale * 2 * ULP)
            infinite = (found.values == math.inf) & (found.errors == 0)
            return Enclosure(np.where(infinite, math.inf, scaled.values), np.where(infinite, 0.0, scaled.errors))
        minima = self._column(packed, "minima", lambda _: self._kernel.memory.set_readout(layer))
        guess, lower, upper, row_scale = minima.T
        with np.errstate(all="ignore"):
            errors = np.maximum(abs(guess - lower), abs(upper - guess)) * (1 + 8 * ULP) + abs(guess) * 8 * ULP
            factors = scale / np.where(row_scale > 0, row_scale, math.nan)
            return Enclosure(-guess * factors, errors * factors)

    def polytopes(self, packed: Array, *, vertices: bool) -> tuple[Polytopes, Array] | None:
        """Also which of them are proved. None if the regions have no vertices."""
        if not self._kernel.is_whole:
            return None
        found, unit = self._survey(packed, vertices), abs(self._conversion.unit_volume)
        points, bases, counts = found.points, found.bases, found.vertex_counts - found.ray_counts
        if vertices and found.ray_counts.any():
            finite = ~_is_ray(found)
            points, bases = points[finite], bases[finite]
        corners = self._conversion.points(Enclosure(points[:, 0], points[:, 1]))
        if vertices and self._size <= 3:
            order = _from_the_left(corners, counts[counts > 0])
            corners, bases = corners[order], bases[order]
        volumes = Enclosure(found.volumes[:, 0], (found.volumes[:, 1] - found.volumes[:, 0]) * (1 + ULP)) * unit
        incidences = bases.astype("<i8").view(np.uint8).reshape(-1, 8)
        walls = self._with_losers(packed, found.facet_counts, found.facet_numbers)
        result = Polytopes(found.ray_counts == 0, volumes, found.facet_counts, walls, counts, corners, incidences)
        own = volumes[(counts > 0) & result.bounded]
        is_loose = not self._rounded.precise and own.errors.sum() > LOOSE_VOLUME * own.values.sum()
        self._looseness += len(packed) if is_loose else -len(packed)
        return result, (counts > 0) & (not is_loose)

    def agreements(self, packed: Array, asked: Array, functions: Array) -> tuple[Array, Array]:
        """Whether the network equals a function somewhere on a facet, and whether that answer is proved.

        `asked` has a row for each question, in order: a region, the facet's neuron, and a function. The `functions` are
        the circuit's integer forms, in the shape (functions, outputs, sources).
        """
        kernel, (layer, exponents) = self._kernel, self._gaps
        negated = self._circuit.output.direct.dense_numerators() - functions  # what reads the input cancels
        in_coordinates = Matrix.of(negated.reshape(-1, self._circuit.sources)) @ self._coordinates.change
        floats = round_direct(self._rounded, in_coordinates, exponents)

        def prepare(done: int) -> None:
            self._ask(asked, done, layer)
            kernel.memory.allocate_column("agreements", len(asked))
            kernel.subtract(negated, floats)

        while True:
            found = np.nan_to_num(self._column(packed, "agreements", prepare), nan=UNKNOWN)
            if not (self.is_current and kernel.provide_residues(int(np.count_nonzero(found == UNKNOWN)))):
                return found == FOUND, found != UNKNOWN

    def _with_losers(self, packed: Array, counts: Array, walls: Array) -> Array:
        """A chart numbers the test of a unit of two as its second entry, but a wall has the number of the loser."""
        if maxima := not self._coordinates.is_box and self._circuit.maxima:
            (entries,), rows = np.nonzero(maxima.unit_of(walls) >= 0), np.repeat(np.arange(len(packed)), counts)
            walls[entries] -= bits_at(packed, rows[entries], walls[entries])
        return walls

    def _ask(self, asked: Array, done: int, readout: FloatLayer) -> None:
        """Hand over the questions about the regions from `done` on."""
        rest = np.concatenate([asked[np.searchsorted(asked[:, 0], done) :], np.full((1, asked.shape[1]), -1)])
        rest[:-1, 0] -= done
        self._kernel.walk.set(asked=rest)
        self._kernel.memory.set_readout(readout)

    def _column(self, packed: Array, name: str, prepare: Callable[[int], None] = lambda done: None) -> Array:
        found = np.concatenate([each for _, (each,) in self._kernel.visit(packed, (name,), prepare)])
        return found if self.is_current else found * math.nan

    def _raw_forms(self, packed: Array, rows: Array, nodes: Array, readout: FloatLayer) -> Array:
        asked = np.column_stack([rows, nodes])
        return self._column(packed, "forms", lambda done: self._ask(asked, done, readout))[:, : self._size + 1]

    def _survey(self, packed: Array, vertices: bool) -> Survey:
        visited = self._kernel.visit(packed, ("wall_counts", "witnesses", "walls", "wall_rows"))
        pieces = [self._surveyor.survey(*columns, vertices=vertices) for _, columns in visited]
        return Survey(*map(np.concatenate, zip(*pieces, strict=True)))

    def _maxima_at_vertices(self, packed: Array, negated: FloatLayer) -> Enclosure:
        found, size, rows = self._survey(packed, True), self._size, np.arange(len(packed))
        forms = self._raw_forms(packed, rows, np.full(len(rows), self._problem.neurons), negated)
        owners, points = np.repeat(rows, found.vertex_counts), Enclosure(found.points[:, 0], found.points[:, 1])
        heights = (Enclosure(-forms[owners, :size], forms[owners, size:].repeat(size, axis=1)) * points).sum(axis=1)
        values, is_ray = heights / self._conversion.constants(points), _is_ray(found)
        lower, upper = np.full((2, len(rows)), -math.inf)
        np.maximum.at(lower, owners, np.where(is_ray, np.where(heights.lower > 0, math.inf, -math.inf), values.lower))
        np.maximum.at(upper, owners, np.where(is_ray, np.where(heights.upper < 0, -math.inf, math.inf), values.upper))
        return Enclosure.between(lower, np.where(found.vertex_counts > 0, upper, math.inf))

    @cached_property
    def _surveyor(self) -> Surveyor:
        numbers, turn = self._conversion.wall_numbers(self._problem.neurons), self._conversion.unit_volume
        return Surveyor(self._size, numbers, is_box=self._coordinates.is_box, orientation=1 if turn > 0 else -1)

    @cached_property
    def _outputs(self) -> tuple[FloatLayer, Array]:
        """The outputs as a readout, and for each node what turns its float form into the true one."""
        layer, exponents = self._kernel.readout(self._circuit.output.weights)
        stages = (*self._circuit.hidden, self._circuit.output)
        each = np.split(np.append(self._rounded.exponents, exponents), [stage.first for stage in stages[1:]])
        return layer, np.concatenate([true_scales(own, stage.scale) for own, stage in zip(each, stages, strict=True)])

    @cached_property
    def _gaps(self) -> tuple[FloatLayer, Array]:
        """The part of the outputs that reads neurons."""
        output = self._circuit.output
        return round_readout(self._rounded, Matrix.of(np.zeros((output.width, self._size), int)), output.reads)

    @cached_property
    def _direct(self) -> Enclosure:
        """Zeros, and then the part of each output that reads the input."""
        output = self._circuit.output
        direct = output.weights.column_range(0, self._circuit.sources).dense() / output.scale
        return Enclosure.of(np.concatenate([0 * direct[:1], direct]))

    def _negated_objective(self, outputs: Vector, form: Vector) -> tuple[FloatLayer, Array]:
        if self._objective is None or self._objective[0] != (outputs, form):
            output = self._circuit.output
            weights = (Matrix.of(np.array([outputs], object)) @ output.weights).dense()
            weights[0, : len(form)] += np.array(form, object) * output.scale
            layer, exponents = self._kernel.readout(Matrix.of(-weights))
            self._objective = (outputs, form), layer, true_scales(exponents, output.scale)
        return self._objective[1:]


def _is_ray(found: Survey) -> Array:
    """A chart's wall at infinity has the bit after the last facet's."""
    return np.asarray(found.bases >> np.repeat(found.facet_counts, found.vertex_counts) != 0)


def _from_the_left(vertices: Enclosure, counts: Array) -> Array:
    """An order that starts each polygon at its leftmost vertex, or the lower of those that may be."""
    starts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
    if not len(counts):
        return owners
    x, error = vertices.values[:, 0], vertices.errors[:, 0]
    heights = np.where(x - error <= np.minimum.reduceat(x + error, starts)[owners], vertices.values[:, -1], math.inf)
    places = np.arange(len(x)) - starts[owners]
    firsts = np.maximum.reduceat(places * (heights == np.minimum.reduceat(heights, starts)[owners]), starts)
    return np.asarray(starts[owners] + (places + firsts[owners]) % counts[owners])
