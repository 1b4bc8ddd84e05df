"""A level or a decision, as classes of which the one with the highest score wins, or the first of several."""

from itertools import combinations

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array, rational
from pspace.model.condition import Comparison
from pspace.model.network import Network
from pspace.model.squashes import translated
from pspace.support.arguments import whole
from pspace.support.errors import InputError, reading


def level_scores(network: Network, level: object, output: int | None) -> Array:
    """Class 1 is above the level. A score has a weight for each of the network's outputs, and then a constant."""
    if output is None and network.outputs > 1:
        raise InputError(
            f"the network has {network.outputs} outputs; name one with --of K or output=K, "
            "or ask for the decision boundary"
        )
    if (chosen := whole(0 if output is None else output, "the output", 0)) >= network.outputs:
        raise InputError(f"there is no output {chosen}; the network's are numbered 0 to {network.outputs - 1}")
    with reading("the level"):
        height = rational(level)
    above = _restated(network, {chosen: 1}, -height)
    return np.array([0 * above, above])


def decision_scores(network: Network, lowest_wins: bool) -> Array:
    """A single output decides by its sign, or after a Sigmoid by its side of 1/2."""
    sign = -1 if lowest_wins else 1
    if network.outputs == 1:
        return sign * level_scores(network, "1/2" if network.set_aside == "Sigmoid" else 0, 0)
    leads = [_restated(network, {k: 1, 0: -1}) for k in range(1, network.outputs)]
    scores = np.array([0 * leads[0], *leads])
    for first, second in combinations(range(1, network.outputs), 2) if network.set_aside else ():
        if (_restated(network, {second: 1, first: -1}) != scores[second] - scores[first]).any():
            raise InputError(f"the model ends in {network.set_aside}, which changes the order of its outputs")
    return np.asarray(sign * scores)


def _restated(network: Network, weights: dict[int, int], bias: object = 0) -> Array:
    """A score with the sign of a sum of the model's outputs, even if their last function was set aside."""
    outputs = tuple(mpq(weights.get(k, 0)) for k in range(network.outputs))
    found = translated(network, Comparison(outputs, rational(bias)))
    return np.array([*found.outputs, found.bias], object)
