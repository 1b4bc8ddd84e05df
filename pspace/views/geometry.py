"""The affine forms and interior points of many regions at once, as floats. NaN is an abstention."""

from functools import cached_property

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.domain_layer import domain_walls
from pspace.geometry.walls import walls
from pspace.model.problem import Problem
from pspace.views import sketch
from pspace.views.floats import ROUNDING, FloatForms, chart, output_nodes, rounded, sketched

MARGIN = 1000  # how many times its estimated error a point must be from each facet


class InputForms:
    """Forms in the network's inputs, canonical on the domain's hull as those of a `Region` are."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._inputs, change = chart(problem.hull)
        self._forms = FloatForms(problem, problem.hull.embedding @ change)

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


class Centres:
    """The centres of the largest balls in proper regions, in coordinates where a box is the unit cube."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        hull = problem.search_hull
        self._change = np.identity(hull.dimension + 1, object)
        for k, (lo, hi) in enumerate(hull.sides):
            self._change[k, -1] = (hi or 0) if lo is None else lo
            self._change[k, k] = 1 if lo is None or hi is None else hi - lo
        self._embedding = problem.hull.embedding @ Matrix.of(problem.seed) @ Matrix.of(self._change)
        self._forms = FloatForms(problem, self._embedding)

    @cached_property
    def _sides(self) -> Array:
        sides = domain_walls(self.problem.search_hull)
        return rounded((Matrix.of(sides) @ Matrix.of(self._change)).dense())

    @cached_property
    def _lift(self) -> Array:
        return rounded(self._embedding.dense())

    def points(self, batch: Batch) -> Array:
        """An input for each region."""
        rows, neurons, _ = walls(self.problem, batch.packed)
        values, errors = self._forms.estimate(batch.patterns, rows, neurons)
        sides = np.tile(self._sides, (len(batch), 1))
        owners = np.concatenate([rows, np.repeat(np.arange(len(batch)), len(self._sides))])
        order = np.argsort(owners, kind="stable")
        owners, forms = owners[order], np.concatenate([values * batch.signs(rows, neurons), sides])[order]
        errors = np.concatenate([errors, 0 * sides])[order] + ROUNDING * np.abs(forms)
        with np.errstate(all="ignore"):
            unit_forms = forms / np.linalg.norm(forms[:, :-1], axis=1, keepdims=True)
            points = sketched(self.problem.engine, sketch.centres)(
                unit_forms, np.searchsorted(owners, np.arange(len(batch) + 1))
            )
            points = np.hstack([points, np.ones((len(batch), 1))])
            inside = np.vecdot(forms, points[owners]) > MARGIN * np.vecdot(errors, np.abs(points[owners]))
            points[owners[~inside]] = np.nan
            return np.asarray(np.vecdot(points[:, None], self._lift))
