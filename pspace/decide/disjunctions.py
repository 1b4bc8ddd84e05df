"""One search for an `or` of comparisons, by means of a few more neurons."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.model.condition import Comparison, Condition, with_condition
from pspace.model.network import Layer, Network

# Any positive number is right. Under a small one, the added neurons are on, and divide regions, only near a violation.
BAND = mpq(1, 2**20)


def joined(network: Network, conditions: Sequence[Condition]) -> list[tuple[Network, Condition]]:
    """Fewer cases, that the same inputs meet. Those with one comparison beside what all share become one case."""
    common = set(conditions[0]).intersection(*conditions)
    shared = tuple(each for each in conditions[0] if each in common)
    cases, groups = [], {False: list[Comparison](), True: list[Comparison]()}
    for condition in conditions:
        match [each for each in condition if each not in common]:
            case []:
                return [(network, shared)]
            case [only]:
                groups[only.strict].append(only)
            case _:
                cases.append((network, condition))
    for group in filter(None, groups.values()):
        cases.append(_any_of(network, group, shared) if len(group) > 1 else (network, (*shared, *group)))
    return cases


def _any_of(network: Network, comparisons: list[Comparison], shared: Condition) -> tuple[Network, Condition]:
    """The network gets one more output: the greatest of ``relu(g + BAND)``, over the comparisons' values g."""
    wider = with_condition(network, tuple(replace(each, bias=each.bias + BAND, strict=True) for each in comparisons))
    layers, nodes = list(wider.hidden), wider.inputs + wider.neurons
    entrants = [[node] for node in range(nodes - len(comparisons), nodes)]  # each is a sum of nodes
    while len(entrants) > 1:
        # max(a, b) is a + relu(b - a).
        first, second = entrants[::2], entrants[1::2]
        gaps = [(0, 0, _sums(second, nodes, 1)), (0, 0, _sums(first[: len(second)], nodes, -1))]
        layers.append(Layer(Matrix.assemble((len(second), nodes), gaps), (mpq(0),) * len(second)))
        entrants = [[*each, nodes + k] if k < len(second) else each for k, each in enumerate(first)]
        nodes += len(second)
    blocks = [(0, 0, network.output.weights), (network.outputs, 0, _sums(entrants, nodes, 1))]
    output = Layer(Matrix.assemble((network.outputs + 1, nodes), blocks), (*network.output.biases, mpq(0)))
    reached = Comparison((*(mpq(0),) * network.outputs, mpq(1)), -BAND, comparisons[0].strict)
    condition = (*(replace(each, outputs=(*each.outputs, mpq(0))) for each in shared), reached)
    return Network(network.inputs, tuple(layers), output), condition


def _sums(rows: list[list[int]], nodes: int, sign: int) -> Matrix:
    columns = np.concatenate(rows)
    places = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return Matrix((len(rows), nodes), places, columns, np.full(len(columns), sign, object))
