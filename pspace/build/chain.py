"""Chains of ReLU layers, written down one neuron at a time, and the limits on their size."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.formats.limits import MAX_WEIGHTS
from pspace.model.network import Network
from pspace.support.errors import InputError

MAX_DEPTH = 1_000
MAX_WIDTH = 1_000_000


class Neuron(NamedTuple):
    """Whole weights, by their place in the layer before, and a bias."""

    weights: Mapping[int, int]
    bias: int | mpq = 0

    def __neg__(self) -> "Neuron":
        return Neuron({place: -weight for place, weight in self.weights.items()}, -self.bias)


def chain(inputs: int, layers: Sequence[Sequence[Neuron]]) -> Network:
    """The network with a ReLU after each of the layers but the last."""
    built = []
    for before, layer in zip([inputs, *map(len, layers)], layers, strict=False):
        entries = [(row, *entry) for row, neuron in enumerate(layer) for entry in neuron.weights.items()]
        rows, columns, weights = np.array(entries, np.int64).reshape(-1, 3).T
        matrix = Matrix.summing((len(layer), before), rows, columns, weights.astype(object), 1)
        built.append((matrix, [neuron.bias for neuron in layer]))
    return Network.from_layers(built)


def check_shape(shape: Sequence[int]) -> None:
    """Refuse, before it is built, a chain that is past the limits. Zero weights count, since files hold them."""
    if len(shape) - 2 > MAX_DEPTH:
        raise InputError(f"the network would have more than the limit of {MAX_DEPTH:,} hidden layers")
    if max(shape) > MAX_WIDTH:
        raise InputError(f"the network would have a layer wider than the limit of {MAX_WIDTH:,}; build a smaller one")
    weights = sum((before + 1) * width for before, width in pairwise(shape))
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"the network would have {weights:,} weights, past the limit of {MAX_WEIGHTS:,}; build a smaller one"
        )
