"""All the facets of proper regions, those on the domain's boundary too."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.batch import Batch
from pspace.domain import Domain
from pspace.matrix import Matrix
from pspace.network import Layer, Network
from pspace.patterns import packed_width
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.views.walls import bit_counts, domain_walls, first_bits, walls


class Facets(NamedTuple):
    """The inequality that makes each facet of a batch's regions, by row and then as in `Region.inequalities`."""

    batch: Batch  # of the fenced problem
    rows: Array
    nodes: Array  # neurons of the fenced problem
    walls: Array  # the same as indices of the old neurons followed by the domain's inequalities
    strict: Array


class Fence:
    """A `problem` on a larger domain, where a new first layer has a neuron for each of the domain's inequalities.

    The old regions are those in which all of that layer is on. Their facets on the domain's boundary are now inner.
    """

    def __init__(self, problem: Problem) -> None:
        hull = problem.hull
        self.sides = domain_walls(hull)
        self.problem = problem
        if len(self.sides):
            *directions, origin = map(tuple, hull.embedding.dense().T)
            margins = [mpq(1) if lo is None or hi is None else hi - lo for lo, hi in hull.sides]
            wider = tuple(
                (None if lo is None else lo - margin, None if hi is None else hi + margin)
                for (lo, hi), margin in zip(hull.sides, margins, strict=True)
            )
            larger = Domain(wider, origin=origin, directions=tuple(directions))
            self.problem = Problem(_with_first_layer(problem.network, hull.lift_forms(self.sides)), larger)

    def facets(self, batch: Batch, engine: str) -> Facets:
        neurons, added = self.problem.neurons, len(self.sides)
        bits = np.zeros((len(batch), 8 * packed_width(neurons)), np.uint8)
        bits[:, added:neurons] = batch.patterns
        on = np.packbits(bits, axis=1)
        bits[:, :added] = 1
        fenced = Batch(self.problem, np.packbits(bits, axis=1), batch.dimensions)
        rows, nodes, masks = walls(fenced, engine)
        # Of several inequalities for one facet, a strict one says most.
        masks = masks & on[rows]
        strict = bit_counts(masks) > 0
        nodes = np.where(strict, first_bits(masks), nodes)
        indices = np.where(nodes < added, nodes + batch.problem.neurons, nodes - added)
        order = np.argsort(rows * neurons + indices, kind="stable")
        return Facets(fenced, rows[order], nodes[order], indices[order], strict[order])


def _with_first_layer(network: Network, forms: Array) -> Network:
    """The same function, with a first layer of neurons that nothing reads."""

    def moved(layer: Layer) -> Layer:
        old = layer.weights
        columns = old.columns + len(forms) * (old.columns >= network.inputs)
        return replace(layer, weights=replace(old, shape=(old.shape[0], old.shape[1] + len(forms)), columns=columns))

    first = Layer(Matrix.of(forms[:, :-1]), tuple(forms[:, -1]))
    return Network(network.inputs, (first, *map(moved, network.hidden)), moved(network.output))
