"""A network as a product: groups of neurons that read disjoint inputs, which the domain does not tie together."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.counting.union_find import UnionFind
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.model.domain import Domain
from pspace.model.network import Layer, Network
from pspace.support.stopping import give_up_if_asked

MOST_WEIGHTS = 2 * 10**6  # in a network that is searched for groups


class Splitting(NamedTuple):
    """Groups of one neuron are known at once: how many cut the domain, and how many make a face of each codimension."""

    larger: list[tuple[Network, Domain, int]]  # each with its number of copies
    cuts: int
    faces: Counter[int]


def groups_of(network: Network, domain: Domain) -> Splitting | None:
    """For a fitted domain. None if there are fewer than two, or the weights are too many to look through."""
    if not network.hidden:
        return Splitting([], 0, Counter())
    weights = [layer.weights for layer in network.hidden]
    if domain.origin is not None or network.maxima or sum(each.size for each in weights) > MOST_WEIGHTS:
        return None
    inputs = network.inputs
    if np.bincount(weights[0].rows, minlength=1).max() == inputs:  # one neuron reads them all
        return None
    starts = np.cumsum([inputs, *(layer.width for layer in network.hidden)])
    readers = np.concatenate([each.rows + start for each, start in zip(weights, starts, strict=False)])
    read, sets = np.concatenate([each.columns for each in weights]), UnionFind(np.arange(starts[-1]))
    sets.join(readers, read)
    inequalities = [row for row in domain.rows if any(row[:-1])]
    for tied in (supports := [np.flatnonzero(np.array(row[:-1], object)) for row in inequalities]):
        sets.join(tied[1:], tied[:-1])
    roots = sets.roots(np.arange(starts[-1]))
    if len(set(roots[:inputs].tolist()).intersection(roots[inputs:].tolist())) < 2:
        return None
    entries, rows = _by_root(roots[readers]), _by_root(roots[[tied[0] for tied in supports]])
    numerators = np.concatenate([each.numerators for each in weights])
    biases = [bias for layer in network.hidden for bias in layer.biases]
    slopes = [slope for layer in network.hidden for slope in layer.slopes or (mpq(0),) * layer.width]
    copies, cuts, faces = Counter[_NeuronGroup](), 0, Counter[int]()
    for root, nodes in _by_root(roots).items():
        if root >= inputs or nodes[-1] < inputs:  # it has no input, or no neuron
            continue
        give_up_if_asked()
        columns, neurons, own = nodes[nodes < inputs], nodes[nodes >= inputs], entries[root]
        layers, widths = np.unique(np.searchsorted(starts, neurons, "right") - 1, return_counts=True)
        group = _NeuronGroup(
            tuple(domain.sides[k] for k in columns),
            tuple(tuple(inequalities[row][k] for k in (*columns, -1)) for row in rows.get(root, ())),
            tuple(widths.tolist()),
            tuple(weights[layer].denominator for layer in layers),
            tuple(np.searchsorted(nodes, readers[own]).tolist()),
            tuple(np.searchsorted(nodes, read[own]).tolist()),
            tuple(numerators[own].tolist()),
            tuple(biases[k - inputs] for k in neurons),
            tuple(slopes[k - inputs] for k in neurons),
        )
        if len(neurons) > 1 or group.rows:
            copies[group] += 1
            continue
        low, high = group.range_of_its_neuron()
        cuts += low < 0 < high
        faces[sum(lo != hi for lo, hi in group.sides)] += low == 0 < high
    return Splitting([(each.network(), Domain(each.sides, each.rows), n) for each, n in copies.items()], cuts, +faces)


class _NeuronGroup(NamedTuple):
    """Its nodes are numbered afresh, so copies are equal."""

    sides: tuple[Any, ...]
    rows: tuple[Any, ...]
    widths: tuple[int, ...]
    denominators: tuple[int, ...]  # for each layer
    readers: tuple[int, ...]  # for each weight
    read: tuple[int, ...]
    numerators: tuple[int, ...]
    biases: tuple[mpq, ...]
    slopes: tuple[mpq, ...]

    def range_of_its_neuron(self) -> Iterator[Any]:
        """Times its denominator."""
        for sign in (-1, 1):
            ends = [side[sign * top > 0] for side, top in zip(self.sides, self.numerators, strict=True)]
            if None in ends:
                yield sign * math.inf
            else:
                yield self.biases[0] * self.denominators[0] + sum(map(mul, ends, self.numerators))

    def network(self) -> Network:
        inputs, layers = len(self.sides), []
        readers, read, numerators = np.array(self.readers), np.array(self.read), np.array(self.numerators, object)
        ends = pairwise(np.cumsum([inputs, *self.widths]).tolist())
        for (start, stop), denominator in zip(ends, self.denominators, strict=True):
            own, neurons = (start <= readers) & (readers < stop), slice(start - inputs, stop - inputs)
            matrix = Matrix((stop - start, start), readers[own] - start, read[own], numerators[own], denominator)
            layers.append(Layer(matrix, self.biases[neurons], self.slopes[neurons] * any(self.slopes[neurons])))
        return Network(inputs, tuple(layers), Layer(Matrix.assemble((1, stop), []), (mpq(0),)))


def _by_root(roots: Array) -> dict[int, Array]:
    """The rising indices at which each root stands."""
    order = roots.argsort(kind="stable")
    found, firsts = np.unique(roots[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, firsts[1:]), strict=False))
