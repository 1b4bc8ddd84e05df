"""A network in plain floats, with no bounds on their errors. What is found with it is only ever a suggestion."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from pspace.exact.matrix import Product
from pspace.exact.rationals import Array
from pspace.model.network import Layer, Network


class FloatNetwork:
    """Arrays have a column for each point. Those of sums have a row for each neuron, and then for each output."""

    def __init__(self, network: Network) -> None:
        self.inputs, self.neurons, self._height = network.inputs, network.neurons, network.neurons + network.outputs
        self._layers: list[_FloatLayer] = []
        with suppress(OverflowError):
            self._layers = [_FloatLayer(layer, network.inputs) for layer in (*network.hidden, network.output)]

    @np.errstate(all="ignore")
    def sums(self, points: Array) -> Array:
        """The pre-activations and the outputs. All are NaN if a weight is beyond the range of floats."""
        nodes, sums = np.empty((2, self.inputs + self._height, points.shape[1]))  # the allocator keeps one block best
        nodes[: self.inputs], sums = points, sums[self.inputs :]
        for layer in self._layers:
            own = np.add(layer.times(nodes[layer.read]), layer.biases, out=sums[layer.rows])
            np.multiply(own, layer.gains(own), out=nodes[self.inputs :][layer.rows])
        return sums if self._layers else np.full_like(sums, np.nan)

    @np.errstate(all="ignore")
    def gradients(self, factors: Array, sums: Array) -> Array:
        """At each point that has these `sums`, the gradient of their total when they are weighed by `factors`."""
        shares = np.zeros((self.inputs + self._height, sums.shape[1]))
        for layer in reversed(self._layers):
            passed = shares[self.inputs :][layer.rows] * layer.gains(sums[layer.rows])
            shares[layer.read] += layer.transposed_times(factors[layer.rows] + passed)
        return shares[: self.inputs]


class _FloatLayer:
    """It has some `rows` of the sums. Its products are those of its weights on the nodes that it may `read`."""

    def __init__(self, layer: Layer, inputs: int) -> None:
        first, nodes = layer.weights.first_column, layer.weights.shape[1]
        self.read, self.rows = slice(first, nodes), slice(nodes - inputs, nodes - inputs + layer.width)
        self._weights, self._maxima = layer.weights.column_range(first, nodes), layer.maxima
        self.times = self._weights.in_floats()
        self.biases, self._slopes = (np.array(each, float)[:, None] for each in (layer.biases, layer.slopes))

    @cached_property
    def transposed_times(self) -> Product:
        return self._weights.transposed().in_floats()

    def gains(self, sums: Array) -> Array:
        """What each neuron multiplies its pre-activation by."""
        on = self._maxima.winners(sums.T).T if self._maxima else sums > 0
        return np.where(on, 1, self._slopes) if len(self._slopes) else on
