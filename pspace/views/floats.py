"""The affine forms of neurons and outputs under many patterns at once, as floats."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import groupby
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.model.circuit import Circuit
from pspace.model.hull import Hull
from pspace.model.problem import Problem
from pspace.search.engines import from_kernel
from pspace.views import sketch

ROUNDING = 2.0**-46  # a generous error for one product and its share of a sum
PRECISION = 1e-8  # a number whose estimated error is a larger share of it is worked out exactly


@cache
def sketched(engine: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `sketch`, compiled if the engine allows."""
    return from_kernel(engine, "jit.cache", lambda module: module.compiled_copy(function)) or np.errstate(all="ignore")(
        function
    )


def chart(hull: Hull) -> tuple[list[int], Matrix]:
    """The first inputs v that determine a point of the hull, and the map from ``(*v, 1)`` to ``(*hull point, 1)``."""
    lifted = Matrix.of(hull.lift_forms(np.identity(hull.dimension + 1, object)))
    columns = np.unique(lifted.columns)
    return columns[:-1].tolist(), lifted @ Matrix.selection(columns, lifted.shape[1]).transposed()


def rounded(exact: Array) -> Array:
    """The nearest floats to exact numbers, and NaN for those that are too large or too small to have one."""
    floats = np.empty(exact.size)
    for k, value in enumerate(exact.flat):
        try:
            floats[k] = near = float(value)
        except OverflowError:
            near = 0
        if value and abs(near) < 2.0**-1022:
            floats[k] = math.nan
    return floats.reshape(exact.shape)


def output_nodes(batch: Batch) -> tuple[Array, Array]:
    """The rows and nodes that ask `FloatForms` for every output of every region."""
    network = batch.problem.network
    rows, outputs = np.divmod(np.arange(len(batch) * network.outputs), network.outputs)
    return rows, network.neurons + outputs


class FloatForms:
    """A *node* is a neuron's number, or the number of neurons plus an output's. Forms are in the circuit's sources."""

    def __init__(self, problem: Problem, embedding: Matrix) -> None:
        self.engine, self.circuit = problem.engine, (circuit := Circuit(problem.network, embedding))
        self._stages = (*circuit.hidden, circuit.output)
        self._scales = np.repeat(
            np.array([stage.scale for stage in self._stages], object), [stage.width for stage in self._stages]
        )

    def estimate(self, patterns: Array, rows: Array, nodes: Array) -> tuple[Array, Array]:
        """The form of ``nodes[k]`` under ``patterns[rows[k]]``, and its likely error. Either may be NaN or infinite."""
        sources = self.circuit.sources
        found = sketched(self.engine, sketch.forms)(
            patterns, rows.astype(np.int64), nodes.astype(np.int64), *self._tables, sources
        )
        values, errors = found[:, :sources], ROUNDING * np.sqrt(found[:, sources:])
        if self._scales.min() < 2**53:
            # A coefficient is a whole multiple of one over its scale, which settles it if the error is much smaller.
            scales = np.where(self._scales < 2**53, self._scales, math.nan).astype(float)[nodes, None]
            with np.errstate(all="ignore"):
                settled = errors * scales < 0.01
                values, errors = np.where(settled, np.rint(values * scales) / scales, values), errors * ~settled
        return values, errors

    def precise(self, patterns: Array, rows: Array, nodes: Array) -> Array:
        """The same forms, with each number within PRECISION of its size. NaN is one outside the range of floats."""
        values, errors = self.estimate(patterns, rows, nodes)
        doubtful = np.flatnonzero(~((errors <= PRECISION * np.abs(values)) & np.isfinite(values)).all(axis=1))
        if len(doubtful):
            values[doubtful] = rounded(self.exact(patterns, rows[doubtful], nodes[doubtful]))
        return values

    def exact(self, patterns: Array, rows: Array, nodes: Array) -> Array:
        """What `estimate` estimates, as ``mpq``."""
        found = np.empty((len(rows), self.circuit.sources), object)
        for row, run in groupby(range(len(rows)), rows.__getitem__):
            stages = self.circuit.sums(np.identity(self.circuit.sources, object), patterns[row].tolist())
            sums: list[Array] = []
            for k in run:
                while len(sums) <= nodes[k]:
                    sums += list(next(stages))
                found[k] = sums[nodes[k]] * mpq(1, self._scales[nodes[k]])
        return found

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array, Array, Array]:
        """The arrays that `sketch.forms` takes, with the circuit's scales divided out."""
        circuit, entries = self.circuit, 0
        on_gains = [stage.scale * stage.on_gain for stage in circuit.hidden for _ in range(stage.width)]
        gains = np.array([1] * circuit.sources + on_gains, object)
        starts, readers, weights = [], [], []
        for stage in self._stages:
            matrix = stage.weights.transposed()
            starts.append(entries + np.searchsorted(matrix.rows, np.arange(len(gains) + 1)))
            readers.append(stage.first + matrix.columns)
            weights.append(rounded(matrix.numerators * gains[matrix.rows] * mpq(1, stage.scale)))
            entries += len(matrix.rows)
        slopes = [rounded(stage.off_gains * mpq(1, stage.on_gain)) for stage in self._stages]

        def with_squares(parts: list[Array]) -> Array:
            values = np.concatenate(parts)
            with np.errstate(over="ignore", under="ignore"):
                return np.stack([values, values**2 + sketch.TINY * (values != 0)])

        firsts = np.array([*(stage.first for stage in self._stages), len(self._scales)], np.int64)
        return (
            firsts,
            np.array(starts, np.int64),
            np.concatenate(readers, dtype=np.int64),
            with_squares(weights),
            with_squares(slopes),
        )
