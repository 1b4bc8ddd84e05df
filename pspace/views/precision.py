"""A batch's columns among the network's inputs, with every number right to `PRECISION`. NaN is an abstention."""

import math
from functools import cached_property

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import ULP, Enclosure
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.model.hull import Hull
from pspace.model.problem import Problem
from pspace.search.exact_forms import exact_forms

PRECISION = 1e-8  # a number whose proved error is a larger share of it is worked out exactly


def chart(hull: Hull) -> tuple[list[int], Matrix]:
    """The first inputs v that determine a point of the hull, and the map from ``(*v, 1)`` to ``(*hull point, 1)``."""
    lifted = Matrix.of(hull.lift_forms(np.identity(hull.dimension + 1, object)))
    columns = np.unique(lifted.columns)
    return columns[:-1].tolist(), lifted @ Matrix.selection(columns, lifted.shape[1]).transposed()


def rounded(exact: Array) -> Array:
    """The nearest floats to exact numbers, and NaN for those that are too large or too small to have one."""
    return _precise(Enclosure.of(exact))


class InputFloats:
    """Forms are canonical on the domain's hull, as those of a `Region` are."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def points(self, batch: Batch) -> Array:
        """An interior point of each region."""
        points, ones = batch.enclosures.interior_points, np.ones((len(batch), 1))
        return _precise(
            self._embedding(Enclosure(np.hstack([points.values, ones]), np.hstack([points.errors, 0 * ones])))
        )

    def functions(self, batch: Batch) -> Array:
        """In the shape (regions, outputs, inputs + 1)."""
        found, network = batch.enclosures.functions, batch.network
        rows, outputs = np.divmod(np.arange(len(batch) * network.outputs), network.outputs)
        forms = self._lifted(batch, rows, network.neurons + outputs, found[rows, outputs])
        return forms.reshape(len(batch), network.outputs, -1)

    def walls(self, batch: Batch, rows: Array, neurons: Array) -> Array:
        """The forms of some neurons in some regions, signed to be positive inside. `rows` is sorted."""
        forms = self._lifted(batch, rows, neurons, batch.enclosures.columns._forms(rows, neurons))
        return np.asarray(forms * batch.signs(rows, neurons))

    def _lifted(self, batch: Batch, rows: Array, nodes: Array, forms: Enclosure) -> Array:
        problem = self._problem
        values = _precise(self._chart(self._settled(forms, nodes)))
        if len(loose := np.flatnonzero(np.isnan(values).any(axis=1))):
            sums = exact_forms(problem, batch.packed, rows[loose], nodes[loose])
            values[loose] = rounded(problem.hull.lift_forms(sums) * problem.circuit.inverse_scales[nodes[loose], None])
        return values

    @np.errstate(all="ignore")
    def _settled(self, forms: Enclosure, nodes: Array) -> Enclosure:
        """A coefficient is a whole multiple of one over its scale, so a much smaller error leaves no doubt which."""
        if np.isnan(self._scales).all():
            return forms
        scales = self._scales[nodes, None]
        sure = (forms.errors + ULP * np.abs(forms.values)) * scales < 0.25
        values = np.where(sure, np.rint(forms.values * scales) / scales, forms.values)
        return Enclosure(values, np.where(sure, ULP * np.abs(values), forms.errors))

    @cached_property
    def _scales(self) -> Array:
        scales = mpq(1) / self._problem.circuit.inverse_scales
        return np.where(scales < 2**53, scales, math.nan).astype(float)

    @cached_property
    def _chart(self) -> "_Product":
        hull = self._problem.hull
        return _Product(Matrix.of(hull.lift_forms(np.identity(hull.dimension + 1, object))))

    @cached_property
    def _embedding(self) -> "_Product":
        return _Product(self._problem.hull.embedding.transposed())


class _Product:
    """Multiplies rows by an exact matrix. On a box it only moves entries, which takes no arithmetic."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        moves = set(matrix.numerators) <= {matrix.denominator} and len(set(matrix.columns)) == len(matrix.columns)
        self._enclosed = None if moves else Enclosure.of(matrix.dense())

    def __call__(self, rows: Enclosure) -> Enclosure:
        if self._enclosed is not None:
            return rows @ self._enclosed
        values, errors = np.zeros((2, len(rows), self._matrix.shape[1]))
        values[:, self._matrix.columns] = rows.values[:, self._matrix.rows]
        errors[:, self._matrix.columns] = rows.errors[:, self._matrix.rows]
        return Enclosure(values, errors)


def _precise(numbers: Enclosure) -> Array:
    return np.where(
        (numbers.errors <= PRECISION * np.abs(numbers.values)) & np.isfinite(numbers.values), numbers.values, math.nan
    )
