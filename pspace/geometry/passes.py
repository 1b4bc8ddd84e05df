"""Forward and backward passes for many points at once, in enclosures on BLAS, and for one point exactly."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from pspace.exact.enclosure import TINY, ULP, Enclosure
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array, vector
from pspace.model.circuit import Circuit
from pspace.model.network import Layer, Network

NUMBERS = 1 << 18  # about the most in one working array


class Block:
    """Some `rows` of a layer, which has `first` neurons before it. They read only the nodes in `columns`."""

    def __init__(self, layer: Layer, rows: slice, first: int) -> None:
        matrix = layer.weights
        entries = slice(*np.searchsorted(matrix.rows, [rows.start, rows.stop]))
        self.neurons = slice(first + rows.start, first + rows.stop)
        self.nodes = slice(matrix.shape[1] + rows.start, matrix.shape[1] + rows.stop)
        self.columns, places = np.unique(matrix.columns[entries], return_inverse=True)
        self._places = places, matrix.rows[entries] - rows.start
        self.maxima = layer.maxima and layer.maxima.within(rows)
        try:
            values = (matrix.numerators[entries] / matrix.denominator).astype(float)
            self._entries = Enclosure(values, abs(values) * ULP + TINY)
        except OverflowError:
            self._entries = Enclosure(np.zeros(len(places)), np.full(len(places), np.inf))
        self.biases = Enclosure.of(np.array(layer.biases[rows], object))
        self._slopes = Enclosure.of(np.array(layer.slopes[rows] or 0, object))

    def weights(self) -> Enclosure:
        """With a row for each of the `columns`. They are not kept dense, as a convolution's would fill the memory."""
        dense = Enclosure(*np.zeros((2, len(self.columns), len(self.biases))))
        dense[self._places] = self._entries
        return dense

    def leaders(self, patterns: Array) -> Array:
        """For a block of maxima: each entry's winner, numbered within the block."""
        assert self.maxima
        return self.maxima.leaders(patterns[:, self.neurons])

    def gains(self, patterns: Array) -> Enclosure:
        """What each neuron multiplies its pre-activation by."""
        on = patterns[:, self.neurons]
        return Enclosure(np.where(on, 1.0, self._slopes.values), np.where(on, 0.0, self._slopes.errors))


class Passes:
    """Nodes are the inputs and then the neurons, as in a `Layer`."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.blocks = [block for layer in network.hidden for block in _blocks(layer, network.inputs)]

    def forward(self, given: Array, points: Enclosure) -> tuple[Array, Enclosure]:
        """The exact patterns of the `given` points, and their neurons' tests, up to their signs."""
        patterns = np.zeros((len(points), self.network.neurons), np.uint8)
        values = self._values(points, patterns, guess=True)
        proved = (abs(values.values) > values.errors) | (values.errors == 0)
        if len(doubtful := np.flatnonzero(~proved.all(axis=1))):
            patterns[doubtful] = [self._circuit.pattern_at(vector(given[row])) for row in doubtful]
            values[doubtful] = self._values(points[doubtful], patterns[doubtful], guess=False)
        return patterns, values

    def gradients(self, patterns: Array, neurons: Array) -> Enclosure:
        """Row k is the gradient of the test of ``neurons[k]`` under ``patterns[k]``, up to its sign."""
        shares = Enclosure(*np.zeros((2, len(neurons), self.network.inputs + self.network.neurons)))
        written = np.zeros(shares.shape[1], bool)
        for block in reversed(self.blocks):
            own = neurons[:, None] == np.arange(block.neurons.start, block.neurons.stop)
            if own.any() or written[block.nodes].any():
                found = shares[:, block.nodes] * block.gains(patterns)
                found.values[own], found.errors[own] = 1, 0
                if block.maxima:
                    found.values[own.any(axis=1), block.leaders(patterns)[own]] -= 1
                weights = block.weights()
                found = found @ Enclosure(weights.values.T, weights.errors.T)
                columns = np.s_[:, block.columns]
                shares[columns] = found + shares[columns] if written[block.columns].any() else found
                written[block.columns] = True
        return shares[:, : self.network.inputs]

    def exact_forms(self, pattern: Array, neurons: Array) -> Array:
        """Multiples of some neurons' tests, in integers. Going backwards, each costs only one pass."""
        circuit = self._circuit
        shares = np.zeros((circuit.sources + circuit.neurons, len(neurons)), object)
        for stage, transposed in zip(circuit.hidden[::-1], self._transposed[::-1], strict=True):
            own = np.arange(stage.first, stage.first + stage.width)
            found = stage.fire(shares[:0], shares[circuit.sources + own], pattern[own])
            found[own[:, None] == neurons] = 1
            if stage.maxima:
                places, columns = np.nonzero(own[:, None] == neurons)
                found[stage.maxima.leaders(pattern[own])[places], columns] -= 1
            shares[: circuit.sources + stage.first] += transposed.numerators_times(found)
        return shares[: circuit.sources].T

    def _values(self, points: Enclosure, patterns: Array, *, guess: bool) -> Enclosure:
        """The tests under some patterns, which are filled in on the way if they are to be guessed."""
        values = Enclosure(*np.zeros((2, *patterns.shape)))
        nodes = Enclosure(np.hstack([points.values, values.values]), np.hstack([points.errors, values.errors]))
        for block in self.blocks:
            found = nodes[:, block.columns] @ block.weights() + block.biases
            if guess:
                patterns[:, block.neurons] = block.maxima.winners(found.values) if block.maxima else found.values > 0
            nodes[:, block.nodes] = found * block.gains(patterns)
            if block.maxima:
                found = found - found[np.arange(len(points))[:, None], block.leaders(patterns)]
                found.errors[patterns[:, block.neurons] == 1] = 0
            values[:, block.neurons] = found
        return values

    @cached_property
    def _circuit(self) -> Circuit:
        inputs = self.network.inputs
        return Circuit(self.network, Matrix.selection(range(inputs), inputs + 1))

    @cached_property
    def _transposed(self) -> list[Matrix]:
        return [stage.weights.transposed() for stage in self._circuit.hidden]


def _blocks(layer: Layer, inputs: int) -> Iterator[Block]:
    step = 1 + NUMBERS // (1 + np.count_nonzero(np.bincount(layer.weights.columns)))
    starts = np.arange(0, layer.width, step)
    if layer.maxima:  # a block has whole units
        starts = np.unique(layer.maxima.starts[layer.maxima.unit_of(starts)])
    for start, stop in pairwise([*starts.tolist(), layer.width]):
        yield Block(layer, slice(start, stop), layer.weights.shape[1] - inputs)
