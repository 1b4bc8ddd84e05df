"""The small problem that the kernel walks in the place of a large one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.fixed_point import FixedPoint
from pspace.exact.integers import common_denominator
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array, Vector, rational
from pspace.model.circuit import RecentSums
from pspace.model.domain import Domain
from pspace.model.maxima import Maxima
from pspace.model.network import Layer, Network
from pspace.model.problem import Problem
from pspace.search.folding.places import Places
from pspace.search.reference import Node, Search


class Cube(NamedTuple):
    """A box around a bounded domain. If that is no box, its sides become rows, and the `extra_walls` touch no region.

    A fold's first columns are the constant and the distances from the box's middle, each over a power of two that is
    no less than its radius. All are times a `unit` of at most 1 that makes the inputs' weights dyadic.
    """

    domain: Domain
    inputs: Matrix  # the network's, as forms in those columns
    to_columns: Matrix  # from the hull coordinates and the constant
    points: Enclosure  # one that encloses all
    unit: mpq
    extra_walls: int

    @staticmethod
    def around(problem: Problem) -> "Cube":
        hull, size = problem.hull, problem.dimension
        domain = Domain(hull.sides, hull.rows)
        if not hull.is_box:
            ends = [[_extreme(problem, axis, sign) for sign in (-1, 1)] for axis in range(size)]
            domain = Domain(tuple((2 * lo - hi, 2 * hi - lo) for lo, hi in ends), (*hull.side_forms(), *hull.rows))
        lows, highs = np.array(domain.sides, object).T
        middles, radii = (lows + highs) / 2, (highs - lows) / 2
        constant_first = Matrix.selection([size, *range(size)], size + 1)
        powers = np.array([mpq(2) ** (r.numerator.bit_length() - r.denominator.bit_length() + 1) for r in radii])
        inputs = (hull.embedding @ (_rescaling(powers, middles, mpq(1)) @ constant_first.transposed())).lowest_terms()
        unit = mpq(1 << inputs.denominator.bit_length() - 1, inputs.denominator)
        inputs = replace(inputs, denominator=1 << inputs.denominator.bit_length() - 1)
        to_columns = constant_first @ _rescaling(1 / powers, -middles / powers, unit)
        reach = Enclosure.of(np.append(0, radii / powers)[None]).upper
        points = Enclosure(np.eye(1, size + 1), reach) * unit
        return Cube(domain, inputs, to_columns, points, unit, 0 if hull.is_box else 2 * size)


def _rescaling(scales: Array, shifts: Array, unit: mpq) -> Matrix:
    """Each coordinate times its scale, plus its shift, and then the constant. All are times a `unit`."""
    size, (numerators, denominator) = len(scales), common_denominator(np.array([*scales, 1, *shifts]) * unit)
    rows, columns = np.r_[: size + 1, :size], np.r_[: size + 1, [size] * size]
    return Matrix.summing((size + 1, size + 1), rows, columns, numerators, denominator)


def _extreme(problem: Problem, axis: int, sign: int) -> mpq:
    point = problem.hull.polyhedron().maximize([sign * (k == axis) for k in range(problem.dimension + 1)])
    assert point is not None
    return point[axis]


class Kept(NamedTuple):
    """The neurons that a stand-in has of one layer, or its outputs."""

    stage: int
    neurons: Array  # within the layer
    sums: FixedPoint  # over the columns
    maxima: Maxima | None = None


class StandIn(Problem):
    """A network of the neurons that a fold kept, on the cube. Its `circuit` has rounded weights, for the kernel alone.

    Under any pattern, a neuron's true form is its weights times the true forms that it reads, plus a form whose 1-norm
    in the cube's coordinates is at most its entry of `doubts`. The outputs' entries come last. Whatever the kernel
    cannot prove is settled by `recent_sums`, which are the true network's.
    """

    doubts: Array

    def __init__(self, problem: Problem, cube: Cube, layers: Sequence[Kept], variables: Array, places: Places) -> None:
        """For each neuron, `variables` has the column in which its node is a term, and the exponent of that term."""
        self.places, self.extra_walls, self.is_whole = places, cube.extra_walls, not places.free
        self.recent_sums = TrueSums(problem, places, [(kept.stage, kept.neurons) for kept in layers[:-1]])
        self.to_columns, true = cube.to_columns, (*problem.network.hidden, problem.network.output)
        built, doubts = list[Layer](), list[Array]()
        for kept in layers:
            integers, doubt = _with_a_constant(kept.sums)
            layer = self._layer(integers, kept.sums.exponent, variables, sum(map(len, doubts)))
            slopes = true[kept.stage].slopes if kept.stage < len(true) - 1 else ()
            built.append(replace(layer, slopes=slopes and tuple(slopes[k] for k in kept.neurons), maxima=kept.maxima))
            doubts.append(doubt)
        self._searched = network = Network(problem.dimension, tuple(built[:-1]), built[-1])
        if required := problem.required * self.is_whole:
            output = replace(network.output, weights=network.output.weights.with_width(built[-2].weights.shape[1]))
            network = Network(problem.dimension, network.hidden[:-1], output)
        super().__init__(network, cube.domain, "compiled")
        self.condition = problem.condition * self.is_whole
        self.required, self.neurons, self.doubts = required, self._searched.neurons, np.concatenate(doubts)

    def _layer(self, integers: Array, exponent: int, variables: Array, before: int) -> Layer:
        """From rows over the columns, times a power of two, to weights on the coordinates and the neurons `before`."""
        size, (columns, exponents) = self.to_columns.shape[0] - 1, variables[:, :before]
        # A layer that reads nothing has only the constant's column.
        direct = _scaled(integers[:, : size + 1], exponent).with_width(size + 1) @ self.to_columns
        read, top = np.flatnonzero(columns < integers.shape[1]), int(exponents.max(initial=0))
        reads = _scaled(integers[:, columns[read]] << (top - exponents[read]).astype(object), exponent - top)
        blocks = [(0, 0, direct.column_range(0, size)), (0, size, reads @ Matrix.selection(read, before))]
        return Layer(Matrix.assemble((len(integers), size + before), blocks), tuple(direct.dense()[:, size]))

    @property
    def searched(self) -> Network:
        return self._searched

    def neuron_forms(self, pattern: Sequence[int]) -> Iterator[list[int]]:
        """The true ones."""
        found = self.recent_sums.up_to(self.neurons - 1, tuple(pattern))
        for stage, (_, sums) in zip(self.circuit.hidden, found, strict=True):
            yield from stage.tests(sums, pattern).tolist()

    def own_numbers(self, nodes: Array) -> Array:
        """Those of some of the true network's neurons and outputs. One that is not kept has a negative number."""
        return np.asarray(np.append(self.places.numbers, self.neurons + np.arange(self.network.outputs))[nodes])

    def with_lower_bars(self, weights: Sequence[Vector], bars: Sequence[Any]) -> tuple[Sequence[Vector], list[Any]]:
        """Lemma: a mix of the true outputs is below its bar wherever that of the stand-in's is below the new one."""
        doubts = np.array([*map(mpq, self.doubts[self.neurons :])] if weights else [])
        pairs = zip(bars, (abs(np.array(mix)) @ doubts for mix in weights), strict=True)
        return weights, [bar if abs(bar) == math.inf else rational(bar) - doubt for bar, doubt in pairs]

    def output_errors(self, nodes: Array) -> Enclosure:
        """Around zero, what the outputs' doubts may add to the forms of some nodes, in the hull coordinates."""
        doubts = self.doubts[nodes] * (nodes >= self.neurons)
        change, largest = self.to_columns, np.zeros(self.dimension + 1, object)
        np.maximum.at(largest, change.columns, abs(change.numerators))
        return Enclosure(0 * doubts, doubts)[:, None] * Enclosure.of(largest * mpq(1, change.denominator))


class TrueSums(RecentSums):
    """The sums of some neurons of some stages, from the network itself and so without error."""

    def __init__(self, problem: Problem, places: Places, layers: list[tuple[int, Array]]) -> None:
        self._problem, self._places, self._layers = problem, places, layers
        self._firsts = np.cumsum([0, *(len(neurons) for _, neurons in layers)])
        self._last = (), []

    def up_to(self, node: int, bits: tuple[int, ...]) -> list[tuple[Array, Array]]:
        count, (known, found) = int(np.searchsorted(self._firsts, node, "right")), self._last
        bits = bits[: self._firsts[count - 1]]
        if count > len(found) or bits != known[: len(bits)]:
            places, small = self._places, np.zeros((1, self._firsts[-1]), np.uint8)
            small[0, : len(bits)] = bits
            true = self._problem.recent_sums.up_to(places.kept[node], tuple(places.bits(small).tobytes()))
            found = [(true[0][0], true[stage][1][neurons]) for stage, neurons in self._layers[:count]]
            self._last = bits, found
        return found[:count]


class StandInSearch(Search):
    """The reference search of a stand-in, with the true sums."""

    problem: StandIn

    def children(self, node: Node) -> list[Node]:
        stages = self.problem.circuit.hidden
        if len(node.bits) == stages[node.stage].first + stages[node.stage].width:
            _, sums = self.problem.recent_sums.up_to(len(node.bits), node.bits)[-1]
            node = node._replace(stage=node.stage + 1, sums=sums)
        return super().children(node)


def _with_a_constant(sums: FixedPoint) -> tuple[Array, Array]:
    """The integers and their errors. A row with an error gets a constant of that size, so it never looks exact."""
    integers, doubts = sums.integers(), sums.errors.copy()
    for row in np.flatnonzero(doubts):
        least = 1 << max(math.frexp(doubts[row])[1] - sums.exponent, 0)
        if abs(integers[row, 0]) < least:
            integers[row, 0], doubts[row] = least, math.ldexp(4.0, least.bit_length() - 1 + sums.exponent)
    return integers, doubts


def _scaled(integers: Array, exponent: int) -> Matrix:
    return Matrix.over(integers << max(exponent, 0), 1 << max(-exponent, 0))
