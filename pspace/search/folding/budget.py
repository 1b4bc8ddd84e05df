"""How many columns a fold has room for. The bytes are measured ones, with some to spare."""

from collections.abc import Sequence

import numpy as np

from pspace.exact.integers import LIMB_BITS
from pspace.exact.matrix import Matrix
from pspace.exact.operators import Operator
from pspace.model.network import Layer
from pspace.support.memory import allowed_memory, require_memory

DEFAULT_ROOM = 512 << 20  # for the columns, unless the user has given a budget
ROOM_FOR_A_NEURON = 2560  # in the place of that, if it comes to more. A fold with few columns has very few regions
PARAMETER_BYTES, NEURON_BYTES = 28, 100  # whatever the columns
FLOAT_BYTES, WORKING_COPIES = 16, 3  # for each number of the layer in work: its floats, and its copies in limbs
CACHE_SHARE = 1 / 8  # of the room, for each of the two caches of stand-ins


def room() -> int:
    return allowed_memory(DEFAULT_ROOM)


def most_columns(layers: Sequence[Layer], inputs: int, bits: int, least: int) -> list[int]:
    """From each layer on. Raises BudgetError unless there is room for some `least` number in all layers."""
    limb_bytes, widths = 2 * (bits / LIMB_BITS + 1), np.array([inputs, *(layer.width for layer in layers)])
    # A block of nodes is held from its own layer up to the last that reads it.
    held = np.minimum.accumulate([layer.weights.first_column for layer in reversed(layers)])[::-1]
    ends = np.cumsum(widths)[:-1]
    oldest = np.append(0, ends)[np.searchsorted(ends, held, "right")]
    each = limb_bytes * np.maximum(ends - oldest, 0) + (FLOAT_BYTES + WORKING_COPIES * limb_bytes) * widths[1:]
    each = np.maximum.accumulate(each[::-1])[::-1]
    fixed = sum(PARAMETER_BYTES * parameters(layer.weights) + NEURON_BYTES * layer.width for layer in layers)
    require_memory(int((fixed + least * each[0]) / (1 - 2 * CACHE_SHARE)), "folding this network")
    default = max(DEFAULT_ROOM, ROOM_FOR_A_NEURON * int(widths.sum()))
    left = allowed_memory(default + fixed) * (1 - 2 * CACHE_SHARE) - fixed
    return [max(int(left / size), least) for size in each]


def parameters(weights: Matrix) -> int:
    if not isinstance(weights, Operator):
        return weights.size
    return weights.rest.size + sum(term.convolution.filters.size + parameters(term.right) for term in weights.terms)
