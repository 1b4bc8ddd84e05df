"""A batch's columns among the network's inputs, with every number right to `PRECISION`. NaN is an abstention."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import TINY, ULP, Enclosure
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.model.hull import Hull
from pspace.model.problem import Problem
from pspace.search.exact_forms import exact_forms, exact_walls

PRECISION = 1e-8  # a number whose proved error is a larger share of it is worked out exactly


def chart(hull: Hull) -> tuple[list[int], Matrix]:
    """The first inputs v that determine a point of the hull, and the map from ``(*v, 1)`` to ``(*hull point, 1)``."""
    lifted = Matrix.of(hull.lift_forms(np.identity(hull.dimension + 1, object)))
    columns = np.unique(lifted.columns)
    return columns[:-1].tolist(), lifted @ Matrix.selection(columns, lifted.shape[1]).transposed()


def rounded(numerators: Array, denominators: Array | int) -> Array:
    """The nearest floats to fractions of Python integers, and NaN for those too large or too small to have one."""
    try:
        values = (numerators / denominators).astype(float)
    except OverflowError:
        values = Enclosure.of(numerators * mpq(1) / denominators).values
    return np.where(np.isfinite(values) & ((np.abs(values) > TINY) | (numerators == 0)), values, math.nan)


class InputFloats:
    """Forms are canonical on the domain's hull, as those of a `Region` are."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def points(self, batch: Batch) -> Array:
        """An interior point of each region."""
        points, ones = batch.enclosures.interior_points, np.ones((len(batch), 1))
        sources = Enclosure(np.hstack([points.values, ones]), np.hstack([points.errors, 0 * ones]))
        return self._embedding.spread(self._embedding.times(sources))

    def functions(self, batch: Batch) -> Array:
        """In the shape (regions, outputs, inputs + 1)."""
        found, network = batch.enclosures.functions, batch.network
        rows, outputs = np.divmod(np.arange(len(batch) * network.outputs), network.outputs)
        forms = Enclosure(found.values.reshape(len(rows), -1), found.errors.reshape(len(rows), -1))
        lifted = self._lifted(batch, rows, self._problem.neurons + outputs, forms, exact_forms)
        return lifted.reshape(len(batch), network.outputs, -1)

    def walls(self, batch: Batch, rows: Array, neurons: Array) -> Array:
        """The forms of some neurons in some regions, signed to be positive inside. `rows` is sorted."""
        return self._lifted(batch, rows, neurons, batch.enclosures.columns.wall_forms(rows, neurons), exact_walls)

    def _lifted(
        self, batch: Batch, rows: Array, nodes: Array, forms: Enclosure, exactly: Callable[..., Array]
    ) -> Array:
        values = self._chart.times(self._settled(forms, nodes))
        if len(loose := np.unique(np.flatnonzero(np.isnan(values)) // values.shape[1])):
            sums = exactly(self._problem, batch.packed, rows[loose], nodes[loose])
            values[loose] = self._chart.exactly_times(sums, self._scales[nodes[loose], None])
        return self._chart.spread(values)

    @np.errstate(all="ignore")
    def _settled(self, forms: Enclosure, nodes: Array) -> Enclosure:
        """A coefficient is a whole multiple of one over its scale, so a much smaller error leaves no doubt which."""
        if not np.isnan(scales := self._small_scales[nodes, None]).all():
            sure = (forms.errors + ULP * np.abs(forms.values)) * scales < 0.25
            values = np.where(sure, np.rint(forms.values * scales) / scales, forms.values)
            forms = Enclosure(values, np.where(sure, ULP * np.abs(values), forms.errors))
        if self._unbiased:
            forms = Enclosure(forms.values.copy(), forms.errors.copy())
            forms.values[nodes < self._unbiased, -1] = forms.errors[nodes < self._unbiased, -1] = 0
        return forms

    @cached_property
    def _scales(self) -> Array:
        return np.array([int(each.denominator) for each in self._problem.circuit.inverse_scales], object)

    @cached_property
    def _small_scales(self) -> Array:
        return np.where(self._scales < 2**53, self._scales, math.nan).astype(float)

    @cached_property
    def _unbiased(self) -> int:
        """How many nodes come before the first layer that has a bias. Their constants are zero."""
        circuit, constant = self._problem.circuit, self._problem.dimension
        biased = (each for each in circuit.stages if each.direct.column_range(constant, constant + 1).size)
        return next((stage.first for stage in biased), len(self._scales))

    @cached_property
    def _chart(self) -> "_Factor":
        hull = self._problem.hull
        return _Factor(Matrix.of(hull.lift_forms(np.identity(hull.dimension + 1, object))))

    @cached_property
    def _embedding(self) -> "_Factor":
        return _Factor(self._problem.hull.embedding.transposed())


class _Factor:
    """An exact matrix by which rows are multiplied. A product lacks the columns of zeros until it is `spread`."""

    def __init__(self, matrix: Matrix) -> None:
        self._width, self._used = matrix.shape[1], np.unique(matrix.columns)
        self._transposed = Matrix.selection(self._used, self._width) @ matrix.transposed()
        # On a box it only moves entries, which takes no arithmetic.
        moves = len(matrix.rows) == len(self._used) and set(matrix.numerators) <= {matrix.denominator}
        self._enclosed = None if moves else Enclosure.of(self._transposed.dense().T)

    def times(self, rows: Enclosure) -> Array:
        found = rows[:, self._transposed.columns] if self._enclosed is None else rows @ self._enclosed
        precise = (found.errors <= PRECISION * np.abs(found.values)) & np.isfinite(found.values)
        return np.where(precise, found.values, math.nan)

    def exactly_times(self, numerators: Array, denominators: Array) -> Array:
        if self._enclosed is None:
            return rounded(numerators[:, self._transposed.columns], denominators)
        return rounded(self._transposed.numerators_times(numerators.T).T, denominators * self._transposed.denominator)

    def spread(self, products: Array) -> Array:
        if len(self._used) == self._width:
            return products
        found = np.zeros((len(products), self._width))
        found[:, self._used] = products
        return found
