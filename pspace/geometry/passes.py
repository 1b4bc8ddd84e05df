"""Forward and backward passes for many points at once, in enclosures on BLAS, and for one point exactly."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.integers import common_denominator
from pspace.exact.matrix import Matrix
from pspace.exact.products import enclosing
from pspace.exact.rationals import Array, vector
from pspace.model.circuit import Circuit
from pspace.model.network import Layer, Network

NUMBERS = 1 << 18  # about the most in one working array


class Block:
    """A layer of a network with some `inputs`. It reads only the nodes in `columns`. Each point has a row."""

    def __init__(self, layer: Layer, inputs: int) -> None:
        start, stop = layer.weights.first_column, layer.weights.shape[1]
        self.columns, self.nodes = slice(start, stop), slice(stop, stop + layer.width)
        self.neurons, self.maxima = slice(stop - inputs, stop - inputs + layer.width), layer.maxima
        self._weights = layer.weights.column_range(start, stop)
        self._forward = enclosing(self._weights)
        self._biases = Enclosure.of(np.array(layer.biases, object))
        self._slopes = Enclosure.of(np.array(layer.slopes or 0, object))

    def sums(self, nodes: Enclosure) -> Enclosure:
        return _turned(self._forward(_turned(nodes[:, self.columns]))) + self._biases

    def speeds(self, speeds: Array) -> Array:
        """Upper bounds on how fast its sums change, from those on the nodes."""
        read = speeds[:, self.columns].T
        return _turned(self._forward(Enclosure(np.zeros(read.shape), read))).upper

    def shares(self, own: Enclosure) -> Enclosure:
        """A mix of its sums as one of the `columns`."""
        return _turned(self._backward(_turned(own)))

    @cached_property
    def _backward(self) -> Callable[[Enclosure], Enclosure]:
        return enclosing(self._weights.transposed())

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
        self.network, self.size = network, sum(layer.weights.size for layer in network.hidden)
        self.blocks = [Block(layer, network.inputs) for layer in network.hidden]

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
        blocks = [block for block in self.blocks if block.neurons.start <= neurons.max()]
        shares = Enclosure(*np.zeros((2, len(neurons), blocks[-1].nodes.stop)))
        written = np.zeros(shares.shape[1], bool)
        for block in reversed(blocks):
            own = neurons[:, None] == np.arange(block.neurons.start, block.neurons.stop)
            if own.any() or written[block.nodes].any():
                found = shares[:, block.nodes] * block.gains(patterns)
                found.values[own], found.errors[own] = 1, 0
                if block.maxima:
                    found.values[own.any(axis=1), block.leaders(patterns)[own]] -= 1
                found, columns = block.shares(found), np.s_[:, block.columns]
                shares[columns] = found + shares[columns] if written[block.columns].any() else found
                written[block.columns] = True
        return shares[:, : self.network.inputs]

    def exact_forms(self, pattern: Array, neurons: Array) -> Array:
        """Multiples of some neurons' tests, in integers."""
        maxima, forms = self.network.maxima, self._circuit.sums_backwards(pattern, neurons)
        if maxima and len(entries := np.flatnonzero(maxima.unit_of(neurons) >= 0)):
            forms[entries] -= self._circuit.sums_backwards(pattern, maxima.leaders(pattern)[neurons[entries]])
        return forms

    def tests_along(self, pattern: Array, point: Array, directions: Array) -> Enclosure:
        """For each neuron's test, up to its sign: its slope along some exact columns, and then its value at a point."""
        seed, denominator = common_denominator(np.block([[directions, point[:, None]], [0 * directions[:1], 1]]))
        stages = zip(self._circuit.hidden, self._circuit.tests(seed, tuple(pattern.tobytes())), strict=True)
        return Enclosure.concatenate([Enclosure.of(tests * mpq(1, each.scale * denominator)) for each, tests in stages])

    def _values(self, points: Enclosure, patterns: Array, *, guess: bool) -> Enclosure:
        """The tests under some patterns, which are filled in on the way if they are to be guessed."""
        values = Enclosure(*np.zeros((2, *patterns.shape)))
        nodes = Enclosure(np.hstack([points.values, values.values]), np.hstack([points.errors, values.errors]))
        for block in self.blocks:
            found = block.sums(nodes)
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


def _turned(rows: Enclosure) -> Enclosure:
    return Enclosure(rows.values.T, rows.errors.T)
