"""A network on a domain's hull, scaled so that all its arithmetic is in integers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gmpy2 import mpq

from pspace.exact.integers import ScaledVector, common_denominator
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array, Vector
from pspace.model.maxima import Maxima
from pspace.model.network import Layer, Network


@dataclass(frozen=True, eq=False)
class Stage:
    """A layer in integers. Its sums are `scale` times the true pre-activations, whatever the pattern.

    `direct` weighs the sources, which are the hull coordinates and the constant 1, and `reads` every earlier neuron.
    A neuron's node holds its sum times `on_gain` or, when it is off, times its entry of `off_gains`.
    """

    direct: Matrix
    reads: Matrix
    scale: int
    on_gain: int
    off_gains: Array
    first: int  # the number of neurons before this stage
    maxima: Maxima | None = None

    @property
    def width(self) -> int:
        return self.direct.shape[0]

    @cached_property
    def weights(self) -> Matrix:
        """Both, side by side. A walk that needs no exact step never asks for this."""
        sources = self.direct.shape[1]
        return Matrix.assemble((self.width, sources + self.first), [(0, 0, self.direct), (0, sources, self.reads)])

    @cached_property
    def transposed(self) -> Matrix:
        return self.weights.transposed()

    def fire(self, nodes: Array, sums: Array, bits: Sequence[int] | Array) -> Array:
        """`nodes` followed by this stage's, whose neurons are on where `bits` says: for all columns, or for each."""
        on = np.asarray(bits).reshape(self.width, -1)
        return np.concatenate([nodes, sums * np.where(on, np.array(self.on_gain, object), self.off_gains[:, None])])

    def tests(self, sums: Array, pattern: Sequence[int]) -> Array:
        """Its neurons' tests (see `maxima`), as far as the start of a pattern names the winners."""
        if not self.maxima:
            return sums
        bits, known = np.zeros(self.width, np.uint8), pattern[self.first : self.first + self.width]
        bits[: len(known)] = known
        own, leaders = self.maxima.entries, self.maxima.leaders(bits)
        return np.asarray(sums[np.minimum(own, leaders)] - sums[np.maximum(own, leaders)])


class Circuit:
    """The `hidden` stages of a network and its `output` stage.

    Nodes are rows of an object array. Seed the sources with a point to get values, or with the identity to get forms.
    """

    def __init__(self, network: Network, embedding: Matrix) -> None:
        self.sources = embedding.shape[1]
        self.neurons, self.maxima = network.neurons, network.maxima
        self._layers, self._embedding = (*network.hidden, network.output), embedding

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """A folded problem may never ask for them."""
        stages: list[Stage] = []
        for layer in self._layers:
            stages.append(self._scaled(layer, self._embedding, stages))
        return tuple(stages)

    @cached_property
    def hidden(self) -> tuple[Stage, ...]:
        return self.stages[:-1]

    @cached_property
    def output(self) -> Stage:
        return self.stages[-1]

    @cached_property
    def size(self) -> int:
        """The weights that are not 0."""
        return sum(stage.direct.size + stage.reads.size for stage in self.stages)

    def _scaled(self, layer: Layer, embedding: Matrix, earlier: list[Stage]) -> Stage:
        inputs = embedding.shape[0]
        first = layer.weights.shape[1] - inputs
        weights, biases = layer.weights, ScaledVector.of(layer.biases)
        on_sources = [(0, self.sources - 1, Matrix.over(biases.numerators[:, None], biases.denominator))]
        least_read = weights.first_column - inputs
        if least_read < 0:
            on_sources.append((0, 0, weights.column_range(0, inputs) @ embedding))
        on_neurons = []
        for stage in (stage for stage in earlier if stage.first + stage.width > least_read):
            part = weights.column_range(inputs + stage.first, inputs + stage.first + stage.width)
            if part.size:
                on_neurons.append((0, stage.first, part.divided(stage.scale * stage.on_gain)))
        direct = Matrix.assemble((layer.width, self.sources), on_sources).lowest_terms()
        reads = Matrix.assemble((layer.width, first), on_neurons).lowest_terms()
        scale = math.lcm(direct.denominator, reads.denominator)
        off_gains, on_gain = np.zeros(layer.width, object), 1
        if layer.slopes:
            off_gains, on_gain = common_denominator(np.fromiter(layer.slopes, object))
        return Stage(direct.cleared(scale), reads.cleared(scale), scale, on_gain, off_gains, first, layer.maxima)

    @cached_property
    def inverse_scales(self) -> Array:
        """For each neuron and then each output, the rational that makes its integer sum its true value."""
        return np.array([each for stage in self.stages for each in [mpq(1, stage.scale)] * stage.width], object)

    @cached_property
    def norm_bounds(self) -> Array:
        """For each neuron and then each output, at least the 1-norm of its integer form, whatever the pattern."""
        sizes, bounds = np.ones(self.sources, object), []
        for stage in self.stages:
            sums = stage.weights.magnitudes_times(sizes[:, None])[:, 0]
            sizes = np.concatenate([sizes, sums * max(stage.on_gain, *abs(stage.off_gains))])
            bounds.append(sums * (2 if stage.maxima else 1))  # which covers the difference of two entries
        return np.concatenate(bounds)

    def seed(self, columns: Sequence[int]) -> Array:
        """The sources as forms in some of them, with the others held at zero."""
        seed = np.zeros((self.sources, len(columns)), object)
        seed[list(columns), np.arange(len(columns))] = 1
        return seed

    def sums(self, seed: Array, pattern: Sequence[int]) -> Iterator[Array]:
        """Each hidden stage's sums under a pattern, and then the output's. Bits are read only as they are needed."""
        nodes = seed
        for stage in self.hidden:
            sums = stage.weights.numerators_times(nodes)
            yield sums
            nodes = stage.fire(nodes, sums, pattern[stage.first : stage.first + stage.width])
        yield self.output.weights.numerators_times(nodes)

    def sums_backwards(self, pattern: Array, nodes: Array) -> Array:
        """The forms of the sums of some neurons or outputs. Each takes one column, however many sources there are."""
        shares = np.zeros((self.sources + self.neurons, len(nodes)), object)
        for stage in (stage for stage in reversed(self.stages) if stage.first <= nodes.max()):
            own, found = np.arange(stage.first, stage.first + stage.width), np.zeros((stage.width, len(nodes)), object)
            if stage is not self.output:
                found = stage.fire(shares[:0], shares[self.sources + own], pattern[own])
            found[own[:, None] == nodes] = 1
            shares[: self.sources + stage.first] += stage.transposed.numerators_times(found)
        return shares[: self.sources].T

    def tests(self, seed: Array, pattern: Sequence[int]) -> Iterator[Array]:
        """Each hidden stage's `Stage.tests` under a pattern."""
        return (stage.tests(sums, pattern) for stage, sums in zip(self.hidden, self.sums(seed, pattern), strict=False))

    def senses(self, pattern: Sequence[int]) -> Sequence[int]:
        """For the start of a pattern: 1 where a neuron's test is positive, and 0 where it is not."""
        if not self.maxima:
            return pattern
        bits = np.array([*pattern, *[0] * (self.neurons - len(pattern))], np.uint8)
        return tuple(self.maxima.senses(bits)[: len(pattern)].tobytes())

    def forms(self, pattern: Sequence[int]) -> list[Array]:
        """The exact pre-activations of each hidden stage, and then the outputs, as forms in the hull coordinates."""
        sums = self.sums(np.identity(self.sources, object), pattern)
        return [rows * mpq(1, stage.scale) for rows, stage in zip(sums, self.stages, strict=True)]

    def pattern_at(self, point: Vector, direction: Vector | None = None) -> tuple[int, ...]:
        """The pattern at some hull coordinates, or an infinitesimal step from there along `direction`."""
        columns = [(*point, mpq(1))] if direction is None else [(*point, mpq(1)), (*direction, mpq(0))]
        denominator = math.lcm(*(int(x.denominator) for column in columns for x in column))
        seed = np.array([[int(x * denominator) for x in column] for column in columns], object).T
        pattern: list[int] = []
        for sums, stage in zip(self.sums(seed, pattern), self.hidden, strict=False):
            if stage.maxima:
                pattern += stage.maxima.winners(np.fromiter(sums.tolist(), object)).astype(int).tolist()
            else:
                pattern += [int(row > [0] * len(columns)) for row in sums.tolist()]
        return tuple(pattern)


class RecentSums:
    """A circuit's sums under one pattern after another. Successive patterns share early stages, so those are kept."""

    def __init__(self, circuit: Circuit, seed: Array) -> None:
        self._stages, self._seed = circuit.stages, seed
        self._last: tuple[tuple[int, ...], list[tuple[Array, Array]]] = (), []  # replaced whole, as threads share it

    def up_to(self, node: int, bits: tuple[int, ...]) -> list[tuple[Array, Array]]:
        """The nodes that each stage reads, and its sums, up to the stage of a neuron or output. `bits` reach there."""
        (known, kept), found = self._last, list[tuple[Array, Array]]()
        shared = 0
        for index, stage in enumerate(self._stages):
            if stage.first > node:
                break
            own = slice(self._stages[index - 1].first if index else 0, stage.first)
            if shared == index < len(kept) and bits[own] == known[own]:
                found.append(kept[index])
                shared += 1
            else:
                nodes = self._stages[index - 1].fire(*found[-1], bits[own]) if index else self._seed
                found.append((nodes, stage.weights.numerators_times(nodes)))
        if shared < len(found):
            self._last = bits, found
        return found
