"""The functions, inequalities and interior points of many regions at once, as floats. NaN is an abstention."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.batch import Batch
from pspace.circuit import Circuit
from pspace.domain import Domain
from pspace.matrix import Matrix
from pspace.network import Layer, Network
from pspace.patterns import packed_width
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.views.floats import ROUNDING, FloatForms, chart, output_nodes, rounded
from pspace.views.walls import first_bits, signs, walls

MARGIN = 1000  # how many times its estimated error a point must be from each facet


class Inequalities(NamedTuple):
    """One for each facet, ordered as in `Region.inequalities`."""

    rows: Array
    forms: Array  # weights and then a bias
    strict: Array
    neurons: Array  # -1 for a side of the domain


class Functions:
    """Forms in the network's inputs, canonical on the domain's hull as those of a `Region` are."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._inputs, change = chart(problem.hull)
        self._forms = FloatForms(Circuit(problem.network, problem.hull.embedding @ change))

    def of_nodes(self, batch: Batch, rows: Array, nodes: Array) -> Array:
        values = self._forms.precise(batch.patterns, rows, nodes)
        if len(self._inputs) == self.problem.network.inputs:
            return values
        spread = np.zeros((len(rows), self.problem.network.inputs + 1))
        spread[:, [*self._inputs, -1]] = values
        return spread

    def of_outputs(self, batch: Batch) -> Array:
        """An array of shape (regions, outputs, inputs + 1)."""
        return self.of_nodes(batch, *output_nodes(batch)).reshape(len(batch), self.problem.network.outputs, -1)


class Fenced:
    """A problem on a larger domain, where a new first layer has a neuron for each of the domain's inequalities.

    The old regions are those in which all of that layer is on. Their facets on the domain's boundary are now inner.
    """

    def __init__(self, problem: Problem, engine: str) -> None:
        hull, network, self.engine = problem.hull, problem.network, engine
        sides = [*hull.side_forms(), *hull.rows]
        self.fence = len(sides)
        if sides:
            *directions, origin = map(tuple, hull.embedding.dense().T)
            margins = [mpq(1) if lo is None or hi is None else hi - lo for lo, hi in hull.sides]
            wider = tuple(
                (None if lo is None else lo - margin, None if hi is None else hi + margin)
                for (lo, hi), margin in zip(hull.sides, margins, strict=True)
            )
            larger = Domain(wider, origin=origin, directions=tuple(directions))
            problem = Problem(_with_first_layer(network, hull.lift_forms(np.array(sides, object))), larger)
        self.functions = Functions(problem)

    def inequalities(self, batch: Batch) -> Inequalities:
        """Those of proper regions."""
        problem, fence = self.functions.problem, self.fence
        bits = np.zeros((len(batch), 8 * packed_width(problem.neurons)), np.uint8)
        bits[:, fence : problem.neurons] = batch.patterns
        on = np.packbits(bits, axis=1)
        bits[:, :fence] = 1
        fenced = Batch(problem, np.packbits(bits, axis=1), batch.dimensions)
        rows, neurons, masks = walls(fenced, self.engine)
        # Of several inequalities for one facet, a strict one says most.
        masks = masks & on[rows]
        strict = masks.any(axis=1)
        neurons = np.where(strict, first_bits(masks), neurons)
        order = np.argsort(rows * problem.neurons + (neurons - fence) % max(problem.neurons, 1), kind="stable")
        rows, neurons = rows[order], neurons[order]
        forms = self.functions.of_nodes(fenced, rows, neurons) * signs(fenced, rows, neurons)
        return Inequalities(rows, forms, strict[order], np.maximum(neurons - fence, -1))


class Centres:
    """The centres of the largest balls in proper regions, in coordinates where a box is the unit cube."""

    def __init__(self, problem: Problem, engine: str) -> None:
        self.problem, self.engine = problem, engine
        hull = problem.search_hull
        self._change = np.identity(hull.dimension + 1, object)
        for k, (lo, hi) in enumerate(hull.sides):
            self._change[k, -1] = (hi or 0) if lo is None else lo
            self._change[k, k] = 1 if lo is None or hi is None else hi - lo
        self._embedding = problem.hull.embedding @ Matrix.of(problem.seed) @ Matrix.of(self._change)
        self._forms = FloatForms(Circuit(problem.network, self._embedding))

    @cached_property
    def _sides(self) -> Array:
        hull = self.problem.search_hull
        sides = np.array([*hull.side_forms(), *hull.rows], object).reshape(-1, hull.dimension + 1)
        return rounded((Matrix.of(sides) @ Matrix.of(self._change)).dense())

    @cached_property
    def _lift(self) -> Array:
        return rounded(self._embedding.dense())

    def points(self, batch: Batch) -> Array:
        """An input for each region."""
        from pspace.kernel import sketch

        rows, neurons, _ = walls(batch, self.engine)
        values, errors = self._forms.estimate(batch.patterns, rows, neurons)
        sides = np.tile(self._sides, (len(batch), 1))
        owners = np.concatenate([rows, np.repeat(np.arange(len(batch)), len(self._sides))])
        order = np.argsort(owners, kind="stable")
        owners, forms = owners[order], np.concatenate([values * signs(batch, rows, neurons), sides])[order]
        errors = np.concatenate([errors, 0 * sides])[order] + ROUNDING * np.abs(forms)
        with np.errstate(all="ignore"):
            unit_forms = forms / np.linalg.norm(forms[:, :-1], axis=1, keepdims=True)
            points = sketch.centres(unit_forms, np.searchsorted(owners, np.arange(len(batch) + 1)))
            points = np.hstack([points, np.ones((len(batch), 1))])
            inside = np.vecdot(forms, points[owners]) > MARGIN * np.vecdot(errors, np.abs(points[owners]))
            points[owners[~inside]] = np.nan
            return np.vecdot(points[:, None], self._lift) + 0.0


def _with_first_layer(network: Network, forms: Array) -> Network:
    """The same function, with a first layer of neurons that nothing reads."""

    def moved(layer: Layer) -> Layer:
        old = layer.weights
        columns = old.columns + len(forms) * (old.columns >= network.inputs)
        return replace(layer, weights=replace(old, shape=(old.shape[0], old.shape[1] + len(forms)), columns=columns))

    first = Layer(Matrix.of(forms[:, :-1]), tuple(forms[:, -1]))
    return Network(network.inputs, (first, *map(moved, network.hidden)), moved(network.output))
