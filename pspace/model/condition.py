"""Conditions on a network's outputs. The search sees one as a last layer, whose neurons must keep given bits."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Vector
from pspace.model.network import Layer, Network
from pspace.support.errors import DomainError


@dataclass(frozen=True)
class Comparison:
    """``outputs . f(x) + inputs . x + bias > 0`` if `strict`, or else ``>= 0``. Empty `inputs` are all zero."""

    outputs: Vector
    bias: mpq
    strict: bool = False
    inputs: Vector = ()


Condition: TypeAlias = tuple[Comparison, ...]  # they all hold. An equation is two comparisons


def required_bits(condition: Condition) -> tuple[int, ...]:
    """A strict comparison's neuron must be on. A weak one's is negated, and must be off."""
    return tuple(int(comparison.strict) for comparison in condition)


def with_condition(network: Network, condition: Condition) -> Network:
    """The same function, with a last layer that has a neuron for each comparison, and that nothing reads."""
    if not condition:
        return network
    for comparison in condition:
        if len(comparison.outputs) != network.outputs or len(comparison.inputs) not in (0, network.inputs):
            raise DomainError(f"the condition is about a network with other inputs or outputs than {network}")
    output, signs = network.output, np.array(required_bits(condition), object) * 2 - 1
    mixes = np.array([each.outputs for each in condition], object) * signs[:, None]
    blocks = [(0, 0, Matrix.of(mixes) @ output.weights)]
    blocks += [
        (row, 0, Matrix.of(np.array([each.inputs], object) * signs[row]))
        for row, each in enumerate(condition)
        if each.inputs
    ]
    nodes = output.weights.shape[1]
    biases = mixes @ np.array(output.biases, object) + signs * [each.bias for each in condition]
    layer = Layer(Matrix.assemble((len(condition), nodes), blocks), tuple(map(mpq, biases)))
    wider = output.weights.with_width(nodes + len(condition))
    return replace(network, hidden=(*network.hidden, layer), output=replace(output, weights=wider))
