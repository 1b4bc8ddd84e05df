"""A problem whose domain's walls are neurons, so that the kernel finds the facets on them too."""

from dataclasses import replace

import numpy as np
from gmpy2 import mpq

from pspace.domain import Domain
from pspace.engines import Choice
from pspace.hull import Hull
from pspace.matrix import Matrix
from pspace.network import Layer, Network
from pspace.patterns import pack, position_of
from pspace.problem import Problem
from pspace.rationals import Array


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

    def proved_facets(self, pattern: tuple[int, ...], engine: str) -> Array | None:
        """For each facet of a proper region, a row that marks the domain's walls and then the neurons zero on it.

        None if the kernel is not to be used, or abstains.
        """
        choice, neurons = Choice(self.problem, engine), self.problem.neurons
        if not choice.compiled():
            return None
        from pspace.kernel.tasks import compiled_facets

        packed = pack([position_of((1,) * len(self.sides) + pattern)], neurons)
        with choice.driver() as driver:
            rows, masks = map(np.concatenate, zip(*compiled_facets(driver, packed), strict=True))
        return None if (rows < 0).any() else np.unpackbits(masks, axis=1, count=neurons).astype(bool)


def domain_walls(hull: Hull) -> Array:
    """The domain's inequalities, as rows of exact forms that are not negative on it."""
    return np.array([*hull.side_forms(), *hull.rows], object).reshape(-1, hull.dimension + 1)


def _with_first_layer(network: Network, forms: Array) -> Network:
    """The same function, with a first layer of neurons that nothing reads."""

    def moved(layer: Layer) -> Layer:
        old = layer.weights
        columns = old.columns + len(forms) * (old.columns >= network.inputs)
        return replace(layer, weights=replace(old, shape=(old.shape[0], old.shape[1] + len(forms)), columns=columns))

    first = Layer(Matrix.of(forms[:, :-1]), tuple(forms[:, -1]))
    return Network(network.inputs, (first, *map(moved, network.hidden)), moved(network.output))
