"""Powers of a network, sawteeth and random networks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from gmpy2 import mpq

from pspace.build.chain import MAX_DEPTH, MAX_WIDTH, Neuron, chain, check_shape
from pspace.exact.matrix import Matrix
from pspace.model.input_ranges import InputRanges
from pspace.model.maxima import Maxima
from pspace.model.network import Layer, Network, checked_network
from pspace.support.arguments import whole
from pspace.support.errors import InputError


def power(network: Network, k: int) -> Network:
    """The sum of `k` copies of a network, each with its own inputs (Lemma B.3).

    From m proper or open connected regions it makes m^k. Affine regions may be fewer, since sums can coincide.
    """
    checked_network(network)
    k = whole(k, "the number of copies", 1, MAX_WIDTH)
    widths = np.array(network.shape[:-1])
    check_shape([*(k * width for width in network.shape[:-1]), network.outputs])
    # A layer's copies stand side by side, so copy c of a node is at `first + c * stride`.
    stride = np.repeat(widths, widths)
    first = np.arange(widths.sum()) + (k - 1) * np.repeat(widths.cumsum() - widths, widths)
    copies = np.arange(k)[:, None]

    def copied(weights: Matrix, row_stride: int) -> Matrix:
        shape = (weights.shape[0] + (k - 1) * row_stride, k * weights.shape[1])
        rows = weights.rows + copies * row_stride
        columns = first[weights.columns] + copies * stride[weights.columns]
        return Matrix.summing(shape, rows.ravel(), columns.ravel(), np.tile(weights.numerators, k), weights.denominator)

    def copies_of(layer: Layer) -> Layer:
        maxima = layer.maxima and Maxima.of_sizes(np.tile(layer.maxima.sizes, k))
        return Layer(copied(layer.weights, layer.width), layer.biases * k, layer.slopes * k, maxima)

    hidden = map(copies_of, network.hidden)
    output = Layer(copied(network.output.weights, 0), tuple(k * bias for bias in network.output.biases))
    ranges = InputRanges(network.input_ranges.sides * k) if network.input_ranges else None
    return Network(k * network.inputs, tuple(hidden), output, input_ranges=ranges)


def sawtooth(depth: int) -> Network:
    """The tent map, applied `depth` times: 2^depth slopes between 0 and 1, and two flat ends."""
    tent = {0: 2, 1: -4}
    if whole(depth, "the depth", 1, MAX_DEPTH) == 1:  # there is no later ReLU to flatten the right end
        return chain(1, [[Neuron({0: 1}, mpq(-halves, 2)) for halves in range(3)], [Neuron({**tent, 2: 2})]])
    folded = [{0: 1}, *[tent] * (depth - 1)]
    return chain(1, [*([Neuron(value), Neuron(value, mpq(-1, 2))] for value in folded), [Neuron(tent)]])


def random(shape: str | Sequence[int], *, seed: int = 0, decimals: int | None = None) -> Network:
    """Normal weights of variance 2 / fan-in and biases of variance 1/4, rounded to float32 or to some `decimals`.

    >>> random("4-16-16-1", seed=3)
    <Network 4-16-16-1>
    """
    if isinstance(shape, str):
        if not re.fullmatch(r"[0-9]{1,18}(-[0-9]{1,18})*", shape):
            raise InputError(f"{shape[:40]!r} is not a shape; give the inputs, widths and outputs, such as 4-16-16-1")
        shape = [int(width) for width in shape.split("-")]
    widths = [whole(width, "each width", 1) for width in shape]
    if len(widths) < 2:
        raise InputError("a shape needs the inputs and the outputs at least, such as 4-16-16-1")
    check_shape(widths)
    unit = None if decimals is None else 10 ** whole(decimals, "the number of decimals", 0, 15)
    # Unlike a Generator, a RandomState gives the same numbers in every version of numpy.
    generator = np.random.RandomState(whole(seed, "the seed", 0, 2**32 - 1))
    layers = []
    for before, width in pairwise(widths):
        rows = generator.standard_normal((width, before + 1)) * np.append(np.full(before, np.sqrt(2 / before)), 0.5)
        if unit is None:
            exact = Matrix.of(rows.astype(np.float32))
        else:
            exact = replace(Matrix.of(np.rint(rows * unit).astype(np.int64)), denominator=unit)
        layers.append((exact.column_range(0, before), exact.column_range(before, before + 1).dense()[:, 0]))
    return Network.from_layers(layers)
