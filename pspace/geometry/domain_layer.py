"""A problem whose domain's walls are neurons, so that the kernel finds the facets on them too."""

from dataclasses import replace

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.model.network import Layer, Network
from pspace.model.patterns import packed_rows
from pspace.model.problem import Problem


class DomainLayer:
    """A problem on a larger domain, where a new first layer has a neuron for each of the domain's inequalities.

    The old regions are those in which all of that layer is on. Their facets on the domain's boundary are now inner.
    """

    def __init__(self, problem: Problem) -> None:
        hull = problem.hull
        self.sides = domain_walls(hull)
        self._problem: Problem | None = None
        if len(self.sides):
            *directions, origin = map(tuple, hull.embedding.dense().T)
            margins = [mpq(1) if lo is None or hi is None else hi - lo for lo, hi in hull.sides]
            wider = tuple(
                (None if lo is None else lo - margin, None if hi is None else hi + margin)
                for (lo, hi), margin in zip(hull.sides, margins, strict=True)
            )
            larger = Domain(wider, origin=origin, directions=tuple(directions))
            network = _with_first_layer(problem.searched, hull.lift_forms(self.sides))
            self._problem = Problem(network, larger, problem.engine)

    def around(self, problem: Problem, patterns: Array) -> tuple[Problem, Array]:
        """The layered problem, and in it the packed patterns of some of the old one's regions."""
        ones = np.ones((len(patterns), len(self.sides)), np.uint8)
        required = np.tile(np.array(problem.required, np.uint8), (len(patterns), 1))
        return self._problem or problem, packed_rows(
            np.hstack([ones, patterns[:, : problem.network.neurons], required])
        )


def domain_walls(hull: Hull) -> Array:
    """The domain's inequalities, as rows of exact forms that are not negative on it."""
    return np.array([*hull.side_forms(), *hull.rows], object).reshape(-1, hull.dimension + 1)


def _with_first_layer(network: Network, forms: Array) -> Network:
    """The same function, with a first layer of neurons that nothing reads."""

    def moved(layer: Layer) -> Layer:
        old, inputs, nodes = layer.weights, network.inputs, layer.weights.shape[1]
        blocks = [(0, 0, old.column_range(0, inputs)), (0, inputs + len(forms), old.column_range(inputs, nodes))]
        return replace(layer, weights=Matrix.assemble((layer.width, nodes + len(forms)), blocks))

    first = Layer(Matrix.of(forms[:, :-1]), tuple(forms[:, -1]))
    return Network(network.inputs, (first, *map(moved, network.hidden)), moved(network.output))
