"""A network's maxima as ReLUs, by ``max(a, b) = b + relu(a - b)``. The function is the same, with finer regions."""

from dataclasses import replace

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.model.maxima import Maxima
from pspace.model.network import Layer, Network


def as_relus(network: Network) -> Network:
    """In each unit, adjacent entries meet in pairs, then their maxima in pairs, and so on. Each round is a layer."""
    if not network.maxima:
        return network
    room = network.inputs + network.neurons + 1  # for the new nodes, which are fewer, and last the constant
    nodes, count, hidden = Matrix.selection(range(network.inputs), room), network.inputs, list[Layer]()

    def sums_of(layer: Layer) -> Matrix:
        biases = Matrix.of(np.array(layer.biases, object)[:, None])
        return Matrix.assemble((layer.width, room), [(0, 0, layer.weights @ nodes), (0, room - 1, biases)])

    def layer_of(sums: Matrix) -> Layer:
        biases = sums.column_range(room - 1, room).dense()[:, 0]
        return Layer(sums.column_range(0, count).lowest_terms(), tuple(biases))

    def fired(sums: Matrix, like: Layer) -> Matrix:
        nonlocal count
        hidden.append(replace(layer_of(sums), slopes=like.slopes))
        count += sums.shape[0]
        return Matrix.selection(range(count - sums.shape[0], count), room)

    for layer in network.hidden:
        values = sums_of(layer)
        if layer.maxima:
            for firsts, kept in _rounds(layer.maxima):
                rises = fired(_sum(_picked(values, firsts), _picked(values, firsts + 1, -1)), layer)
                values = _picked(_sum(values, _placed(rises, firsts + 1, values.shape[0])), kept)
            values = _placed(values, layer.maxima.starts, layer.width)  # one node may stand for its unit's sum
        else:
            values = fired(values, layer)
        nodes = Matrix.assemble((nodes.shape[0] + layer.width, room), [(0, 0, nodes), (nodes.shape[0], 0, values)])
    return replace(network, hidden=tuple(hidden), output=layer_of(sums_of(network.output)))


def by_winners(network: Network, patterns: Array) -> Array:
    """The network's own patterns, from rows of bits of its `as_relus`."""
    found, done = [patterns[:, :0]], 0
    for layer in network.hidden:
        if not layer.maxima:
            found.append(patterns[:, done : (done := done + layer.width)])
            continue
        left = np.tile(np.arange(layer.width), (len(patterns), 1))
        for firsts, kept in _rounds(layer.maxima):
            bits = patterns[:, done : (done := done + len(firsts))]
            left[:, firsts + 1] = np.where(bits, left[:, firsts], left[:, firsts + 1])
            left = left[:, kept]
        found.append((layer.maxima.spread(left) == layer.maxima.entries).astype(patterns.dtype))
    return np.hstack(found)


def _rounds(units: Maxima) -> list[tuple[Array, Array]]:
    """For each round, among the values that are left: the first of each pair, and all the others."""
    rounds = []
    while (units.sizes > 1).any():
        places = units.entries - units.spread(units.starts)
        is_first = (places % 2 == 0) & (places + 1 < units.spread(units.sizes))
        rounds.append((np.flatnonzero(is_first), np.flatnonzero(~is_first)))
        units = Maxima.of_sizes((units.sizes + 1) // 2)
    return rounds


def _picked(matrix: Matrix, rows: Array, sign: int = 1) -> Matrix:
    selection = Matrix.selection(rows, matrix.shape[0])
    return replace(selection, integers=selection.integers * sign) @ matrix


def _placed(matrix: Matrix, rows: Array, height: int) -> Matrix:
    """Its rows in some rising places among zeros."""
    return Matrix.selection(rows, height).transposed() @ matrix


def _sum(first: Matrix, second: Matrix) -> Matrix:
    return Matrix.assemble(first.shape, [(0, 0, first), (0, 0, second)])
