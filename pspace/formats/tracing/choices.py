"""A choice between two values by the sign of a third, as in ``where(h > 0, h, h / 8)``, read as neurons."""

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.sums import Forms
from pspace.formats.tracing.tracer import Tensor, Tracer
from pspace.support.errors import InputError


class ChoosingTracer(Tracer):
    def choose(self, test: Array, above: Array, below: Array) -> Value:
        """`above` where `test` is positive, and `below` where it is negative. All three are ids, of one shape.

        The two must differ by a multiple of `test`. They then agree where it is zero, and the choice is continuous.
        """
        switch, high, low = Tensor(self, test), Tensor(self, above), Tensor(self, below)
        tests, highs, lows, gaps = self._rows([test, above, below, self.ids_of(ops.subtract(high, low))])
        rise, fall = _multiples(highs, tests), _multiples(lows, tests)
        if rise is not None and fall is not None and rise.all():  # a leaky ReLU, with no skip connection
            return ops.multiply(ops.rectify(switch, (fall / rise).reshape(test.shape)), rise.reshape(test.shape))
        bend = _multiples(gaps, tests)
        if bend is None:
            raise InputError(
                "its two branches do not differ by a multiple of what is compared, so it may jump; "
                "write it with relu, clamp, maximum or minimum"
            )
        return ops.add(low, ops.multiply(ops.rectify(switch), bend.reshape(test.shape)))

    def _rows(self, tensors: list[Array]) -> list[Matrix]:
        """For each tensor, its entries as rows of weights on the inputs and neurons, by their ids, and then a bias."""
        copies = [self._steps[self._makers(self.sums(ids.reshape(-1, 1)).ids)[0]] for ids in tensors]
        needed = {read for copy in copies for read in copy.reads}
        for number in reversed(self._steps):
            if number in needed and self._steps[number].slopes is None:
                needed.update(self._steps[number].reads)
        forms = {0: Forms.of_sources(self._starts[1] - 1)}
        for number in sorted(needed - {0}):
            if (step := self._steps[number]).slopes is None:
                forms[number] = self._folded(step, forms)
            else:
                forms[number] = Forms.of_nodes(self._starts[number], step.taps.size)
        found = [self._folded(copy, forms) for copy in copies]
        count, nodes = found[0].weights.shape
        return [Matrix.assemble((count, nodes + 1), [(0, 0, one.weights), (0, nodes, one.biases)]) for one in found]


def _multiples(rows: Matrix, of: Matrix) -> Array | None:
    """The factor that makes each row from the same row of another matrix, if all have one."""
    factors = np.full(rows.shape[0], mpq(0))
    factors[np.setdiff1d(np.arange(len(factors)), of.rows)] = mpq(1)  # any will do for a row of zeros
    kept = np.isin(of.rows, rows.rows)
    if not (np.array_equal(rows.rows, of.rows[kept]) and np.array_equal(rows.columns, of.columns[kept])):
        return None
    ours, theirs = rows.numerators, of.numerators[kept]
    firsts = np.searchsorted(rows.rows, rows.rows)
    if (ours * theirs[firsts] != theirs * ours[firsts]).any():
        return None
    firsts = np.unique(firsts)
    factors[rows.rows[firsts]] = ours[firsts] * mpq(of.denominator, rows.denominator) / theirs[firsts]
    return factors
