"""Sparse matrices of exact rationals."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from operator import add
from typing import Any, TypeAlias, TypeVar

import numpy as np
from gmpy2 import mpq

from pspace.exact.convolution import Convolution
from pspace.exact.integers import LONGEST_SUM, multiples, scaled_to_integers
from pspace.exact.integers import common_denominator as common_denominator
from pspace.exact.limbs import inner_products, to_limbs
from pspace.exact.rationals import Array
from pspace.support.errors import InputError
from pspace.support.stopping import give_up_if_asked

T = TypeVar("T")
Product: TypeAlias = Callable[[Array], Array]  # with some columns
Factor: TypeAlias = "Matrix | Convolution"  # a matrix that is no `Operator`

_PRODUCTS_AT_ONCE, _GATHERED_AT_ONCE = 1 << 17, 1 << 12
_FEW_PRODUCTS = 1 << 10  # they take less time than finding out which are zero
THIN, _LONG = 16, 32  # the sides of a factor, such as a slice's embedding, by which limbs multiply best
_MOST_LIMBS = 12
_LONG_ELIMINATION = 2e9  # bit operations, roughly: about half a second
_PRIME = 2**61 - 1


@dataclass(frozen=True, eq=False)
class Matrix:
    """Entry ``(rows[k], columns[k])`` is ``numerators[k] / denominator``, and all others are zero.

    Entries are sorted by row and column, and none is zero. Numerators are Python integers in an object array: one
    shared denominator spares a gcd for each operation. They are made when first read, from `integers`, which may be
    machine words. Rounding for the kernel, and a product with a slice, never need them.
    """

    shape: tuple[int, int]
    rows: Array
    columns: Array
    integers: Array
    denominator: int = 1

    @property
    def numerators(self) -> Array:
        if self.integers.dtype != object:
            object.__setattr__(self, "integers", self.integers.astype(object))
        return self.integers

    @property
    def size(self) -> int:
        """The number of entries. For an `Operator`, the number of products that it takes for each column."""
        return len(self.rows)

    @property
    def height(self) -> int:
        return self.shape[0]

    @property
    def first_column(self) -> int:
        """All columns before it are zero."""
        return int(self.columns.min(initial=self.shape[1]))

    @property
    def only_picks(self) -> bool:
        """Whether each row's numerators are zero but for at most one 1."""
        return len(self.rows) <= self.shape[0] and bool(np.diff(self.rows).all() and (self.integers == 1).all())

    @property
    def is_identity(self) -> bool:
        """But for the denominator."""
        return self.shape == (len(self.rows),) * 2 and np.array_equal(self.rows, self.columns) and self.only_picks

    @staticmethod
    def of(values: Any) -> "Matrix":
        """From a two-dimensional array or nested sequence of anything that `rational` takes."""
        dense = np.asarray(values) if isinstance(values, np.ndarray) else np.array(values, dtype=object)
        if dense.ndim != 2:
            raise InputError("a matrix must be a list of rows of one length")
        return Matrix.over(*scaled_to_integers(dense))

    @staticmethod
    def over(numerators: Array, denominator: int) -> "Matrix":
        """From a two-dimensional array of integers."""
        nonzero = numerators.astype(bool)
        rows, columns = nonzero.nonzero()
        entries = numerators[nonzero].astype(np.int64 if numerators.dtype.kind == "i" else object, copy=False)
        return Matrix((len(numerators), numerators.shape[1]), rows, columns, entries, denominator)

    @staticmethod
    def summing(shape: tuple[int, int], rows: Array, columns: Array, numerators: Array, denominator: int) -> "Matrix":
        """From entries in any order. Those in one place are added."""
        places = rows.astype(np.int64) * shape[1] + columns
        order = places.argsort(kind="stable")
        places, sums = places[order], numerators[order]
        if not (fresh := places[1:] != places[:-1]).all():
            (firsts,) = np.concatenate([[True], fresh]).nonzero()
            order, sums = order[firsts], np.add.reduceat(sums, firsts)
        if not (nonzero := sums.astype(bool)).all():
            order, sums = order[nonzero], sums[nonzero]
        return Matrix(shape, rows[order], columns[order], sums, denominator)

    @staticmethod
    def selection(columns: Any, width: int) -> "Matrix":
        """The matrix whose row i picks coordinate ``columns[i]`` from a vector of `width`."""
        count = len(columns)
        return Matrix((count, width), np.arange(count), np.asarray(columns, np.int64), np.ones(count, object))

    @staticmethod
    def assemble(shape: tuple[int, int], blocks: Sequence[tuple[int, int, "Matrix"]]) -> "Matrix":
        """The sum of blocks, each given with the row and column of its top left corner."""
        kind = next((type(block) for *_, block in blocks if type(block) is not Matrix), Matrix)
        return kind._assembled(shape, blocks)

    @classmethod
    def _assembled(cls, shape: tuple[int, int], blocks: Sequence[tuple[int, int, "Matrix"]]) -> "Matrix":
        if not blocks:
            return Matrix(shape, *np.zeros((3, 0), np.int64))
        if len(blocks) == 1:
            ((top, left, only),) = blocks
            return Matrix(shape, only.rows + top, only.columns + left, only.integers, only.denominator)
        denominator = math.lcm(*(block.denominator for _, _, block in blocks))
        rows = np.concatenate([block.rows + top for top, _, block in blocks])
        columns = np.concatenate([block.columns + left for _, left, block in blocks])
        scaled = [multiples(block.integers, denominator // block.denominator, len(blocks)) for *_, block in blocks]
        return Matrix.summing(shape, rows, columns, np.concatenate(scaled), denominator)

    def column_range(self, start: int, stop: int) -> "Matrix":
        """Columns `start` up to `stop`."""
        if (start, stop) == (0, self.shape[1]):
            return self
        kept = (self.columns >= start) & (self.columns < stop)
        shape, picked = (self.shape[0], stop - start), slice(None) if kept.all() else kept
        return Matrix(shape, self.rows[picked], self.columns[picked] - start, self.integers[picked], self.denominator)

    def with_width(self, width: int) -> "Matrix":
        """With zero columns added or dropped at the end."""
        return replace(self, shape=(self.shape[0], width))

    def divided(self, divisor: int) -> "Matrix":
        return replace(self, denominator=self.denominator * divisor)

    @property
    def may_write_out(self) -> bool:
        return True

    def written_out(self) -> "Matrix":
        """A plain matrix, also for an `Operator`."""
        return self

    def transposed(self) -> "Matrix":
        return Matrix.summing(self.shape[::-1], self.columns, self.rows, self.integers, self.denominator)

    def lowest_terms(self) -> "Matrix":
        """The same matrix with the smallest denominator, which makes its fields canonical."""
        integers = self.integers
        divisor = math.gcd(self.denominator, *integers[:64].tolist())
        if divisor > 1 and len(integers) > 64:  # a power of two, as with floats, is settled by the bits that are set
            rest = [int(np.bitwise_or.reduce(integers))] if divisor.bit_count() == 1 else integers.tolist()
            divisor = math.gcd(divisor, *rest)
        if divisor == 1:
            return self
        return Matrix(self.shape, self.rows, self.columns, self.numerators // divisor, self.denominator // divisor)

    def cleared(self, multiple: int) -> "Matrix":
        """This matrix times a multiple of its denominator."""
        factor = multiple // self.denominator
        integers = self.integers if factor == 1 else multiples(self.integers, factor)
        return Matrix(self.shape, self.rows, self.columns, integers)

    def __matmul__(self, other: "Matrix") -> "Matrix":
        (height, inner), width, denominator = self.shape, other.shape[1], self.denominator * other.denominator
        if max(height, 1) * max(inner, 1) * max(width, 1) <= _FEW_PRODUCTS:
            return Matrix.over(self.dense_numerators() @ other.dense_numerators(), denominator)
        if self.is_identity:
            return other.divided(self.denominator)
        if other.only_picks:
            picked = np.full(inner, -1)
            picked[other.rows] = other.columns
            columns = picked[self.columns]
            kept = slice(None) if (columns >= 0).all() else columns >= 0
            entries = self.integers if np.diff(other.columns).min(initial=1) > 0 else self.numerators  # none are added
            return Matrix.summing((height, width), self.rows[kept], columns[kept], entries[kept], denominator)
        is_thin = width <= THIN and inner >= _LONG and len(other.rows) >= inner
        if is_thin and self._limbs is not None and other._limbs is not None:
            return Matrix.over(inner_products(self._limbs, other._limbs.transpose(0, 2, 1).copy()), denominator)
        starts = np.searchsorted(other.rows, np.arange(other.shape[0] + 1))
        shape, all_lengths, parts = (height, width), np.diff(starts)[self.columns], []
        for run in _runs_of_rows(self.rows, all_lengths):
            lengths = all_lengths[run]
            ours = np.repeat(np.arange(run.start, run.stop), lengths)
            theirs = np.arange(len(ours)) + np.repeat(starts[self.columns[run]] - np.cumsum(lengths) + lengths, lengths)
            products = self.numerators[ours] * other.numerators[theirs]
            part = Matrix.summing(shape, self.rows[ours], other.columns[theirs], products, 1)
            parts.append((part.rows, part.columns, part.numerators))
        rows, columns, numerators = map(np.concatenate, zip(*parts, strict=True))
        return Matrix(shape, rows, columns, numerators, denominator)

    @cached_property
    def _limbs(self) -> Array | None:
        """The numerators of a fairly dense matrix. They are kept, as a first layer meets many slices."""
        cells = self.shape[0] * self.shape[1]
        if not 0 < cells <= min(8 * len(self.rows), LONGEST_SUM) or len(limbs := to_limbs(self.integers)) > _MOST_LIMBS:
            return None
        return self.spread(limbs.astype(float))

    def spread(self, values: Array) -> Array:
        """For each row of floats, one for each entry, a dense matrix with those in their places. It may be a view."""
        if len(self.rows) == self.shape[0] * self.shape[1]:
            return values.reshape(len(values), *self.shape)
        dense = np.zeros((len(values), *self.shape))
        dense[:, self.rows, self.columns] = values
        return dense

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self.shape, self.rows, self.columns, self.integers, self.denominator)

    def numerators_times(self, dense: Array) -> Array:
        """``denominator * self @ dense``, for a two-dimensional object array. Its zero rows cost nothing."""
        product = np.zeros((self.shape[0], dense.shape[1]), object)
        if _FEW_PRODUCTS < self.size <= self.shape[0] and np.diff(self.rows).all():  # as beside a convolution
            read = dense[self.columns]
            product[self.rows] = read if self.only_picks else self.numerators[:, None] * read
            return product
        needed = np.flatnonzero(np.count_nonzero(dense, axis=1)[self.columns])
        for run in _runs_of_rows(self.rows[needed], dense.shape[1]) if len(needed) else ():
            used = needed[run]
            rows = self.rows[used]
            firsts = np.flatnonzero(np.concatenate(([True], rows[1:] != rows[:-1])))
            product[rows[firsts]] = np.add.reduceat(self.numerators[used, None] * dense[self.columns[used]], firsts)
        return product

    def magnitudes_times(self, sizes: Array) -> Array:
        """At least `numerators_times` with the absolute values of the entries, for integers that are not negative."""
        return self._absolute().numerators_times(sizes)

    def _absolute(self) -> "Matrix":
        return replace(self, integers=abs(self.numerators))

    def factorwise(self, prepare: Callable[[Factor], Callable[[T], T]], add: Callable[[T, T], T]) -> Callable[[T], T]:
        """The product with this in any arithmetic, given how to multiply by each factor of an `Operator`, and add."""
        return prepare(self)

    def in_floats(self, convert: Callable[[Array, int], Array] | None = None) -> Product:
        """With no bound on the error. `convert` turns each factor's numerators and denominator into its weights."""
        return self.factorwise(lambda each: each.weighted((convert or quotients)(each.integers, each.denominator)), add)

    def reached(self, marks: Array) -> Array:
        """For each row, the bitwise or of the rows of `marks` that it reads. An `Operator` may count too many."""
        found, (rows, starts, read) = np.zeros((self.shape[0], marks.shape[1]), marks.dtype), self._reads
        if len(rows):
            found[rows] = np.bitwise_or.reduceat(marks.take(read, axis=0), starts)
        return found

    @cached_property
    def _reads(self) -> tuple[Array, Array, Array]:
        """The rows that have entries, and where each starts in a list of columns. If all are alike, they share it."""
        (rows, starts), columns = np.unique(self.rows, return_index=True), np.unique(self.columns)
        return (rows, starts[:1], columns) if self.size == len(rows) * len(columns) else (rows, starts, self.columns)

    def signs_times(self, signs: Array) -> Array:
        """Whether each row may be negative, and whether it may be positive, from two such columns for what it reads."""
        negative, positive = signs.T[:, :, None].astype(float)
        total = self.in_floats(lambda integers, _: integers.astype(bool).astype(float))(positive + negative)
        excess = self.in_floats(lambda integers, _: np.sign(integers).astype(float))(positive - negative)
        return np.hstack([total > excess, total > -excess]) | ~(total < 2.0**52)  # these count paths

    @property
    def ranks(self) -> Array:
        """Of each entry, within its row."""
        return np.asarray(np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows))

    @property
    def longest_sum(self) -> int:
        return int(np.bincount(self.rows, minlength=1).max())

    def weighted(self, weights: Array) -> Product:
        """The product with floats, with some `weights` in the place of the `integers`."""
        height, start, stop = self.shape[0], self.first_column, int(self.columns.max(initial=0)) + 1
        if 8 * len(weights) >= height * (stop - start) > 0:
            dense = np.zeros((height, stop - start))
            dense[self.rows, self.columns - start] = weights
            return lambda values: dense @ values[start:stop]
        padded = np.append(weights, 0)
        parts = [(rows, taps, padded[places][:, None]) for rows, taps, places in self._like_rows]

        def product(values: Array) -> Array:
            found = np.zeros((height, values.shape[1]))
            for rows, taps, own in parts:
                read = values.take(taps, axis=0)
                found[rows] = (own * read if taps.shape[1] == 1 else own @ read)[:, 0]
            return found

        return product

    @cached_property
    def _like_rows(self) -> list[tuple[Array, Array, Array]]:
        """A few rows of about one length at a time, with their columns and their entries, which are padded with -1."""
        lengths, found = np.bincount(self.rows, minlength=self.shape[0]), []
        starts, kinds = np.cumsum(lengths) - lengths, np.frexp(lengths - 0.5)[1] + (lengths > 0)
        for kind in np.unique(kinds[lengths > 0]):
            own = np.flatnonzero(kinds == kind)
            ranks = np.arange(lengths[own].max())
            for rows in np.array_split(own, min(len(own), 1 + len(own) * len(ranks) // _GATHERED_AT_ONCE)):
                places = starts[rows, None] + np.minimum(ranks, lengths[rows, None] - 1)
                found.append((rows, self.columns[places], np.where(ranks < lengths[rows, None], places, -1)))
        return found

    def dense_numerators(self) -> Array:
        dense = np.zeros(self.shape, object)
        dense[self.rows, self.columns] = self.numerators
        return dense

    def dense_rows(self, rows: Array) -> Array:
        """The `integers` of some distinct rows."""
        dense, places = np.zeros((len(rows), self.shape[1]), self.integers.dtype), np.full(self.shape[0], -1)
        places[rows] = np.arange(len(rows))
        kept = places[self.rows] >= 0
        dense[places[self.rows[kept]], self.columns[kept]] = self.integers[kept]
        return dense

    def dense(self) -> Array:
        """Every entry, as an object array of ``mpq``."""
        return np.asarray(self.dense_numerators() * mpq(1, self.denominator))

    def floats(self) -> Array:
        """Every entry, rounded to the nearest float64. Raises OverflowError past that range."""
        dense = np.zeros(self.shape)
        dense[self.rows, self.columns] = self.numerators / self.denominator
        return dense


def quotients(integers: Array, denominator: int) -> Array:
    """As floats, each rounded at most three times. Raises OverflowError past their range."""
    try:
        return np.asarray(integers.astype(float) / float(denominator))
    except OverflowError:
        return np.asarray((integers.astype(object) / denominator).astype(float))


def _runs_of_rows(rows: Array, products: Array | int) -> Iterator[slice]:
    """Entries in runs of whole rows, given each entry's products. numpy holds the GIL, and all products, for a run."""
    if (len(rows) * products if isinstance(products, int) else products.sum()) <= _PRODUCTS_AT_ONCE:
        yield slice(0, len(rows))
        return
    done = np.cumsum(np.broadcast_to(products, rows.shape))
    starts = np.searchsorted(rows, rows[np.searchsorted(done, np.arange(0, done[-1], _PRODUCTS_AT_ONCE))])
    for start, stop in pairwise([*np.unique(starts).tolist(), len(rows)]):
        give_up_if_asked()
        yield slice(start, stop)


def independent_rows(rows: Array) -> list[int]:
    """The indices of the rows that are no combination of earlier ones."""
    if not rows.size:
        return []
    from flint import nmod_mat

    columns = Matrix.of(rows.T)
    rank = min(rows.shape)  # at most. Rows that are independent modulo a prime are independent
    leading = columns.column_range(0, rank).dense_numerators() % _PRIME
    if nmod_mat(leading.tolist(), _PRIME).rank() == rank:
        return list(range(rank))
    return _eliminate(_pivot_columns, columns)


def inverse(square: Matrix) -> Matrix:
    """The inverse of an invertible matrix."""
    return _eliminate(_inverse, square)


def quotient(rows: Matrix, square: Matrix) -> Matrix:
    """``rows @ inverse(square)``, which is quick where the result has short entries."""
    present, places = np.unique(rows.rows, return_inverse=True)
    short = Matrix((len(present), rows.shape[1]), places, rows.columns, rows.integers)
    solution, denominator = _in_flint(square.transposed()).solve(_in_flint(short.transposed())).numer_denom()
    entries = np.array([*map(int, solution.entries())], object).reshape(short.shape[::-1]).T
    found = Matrix.over(entries * square.denominator, int(denominator) * rows.denominator)
    return replace(found, shape=rows.shape, rows=present[found.rows])


def determinant(square: Matrix) -> mpq:
    size = square.shape[0]
    if len(square.rows) == size and (square.rows == square.columns).all():  # as for any box, however wide
        return mpq(math.prod(square.numerators), square.denominator**size)
    return mpq(int(_in_flint(square).det()), square.denominator**size)


def _eliminate(function: Callable[[Matrix], T], matrix: Matrix) -> T:
    """FLINT holds the GIL until it is done, so a large matrix goes to another process, or no stop would be heard."""
    bits = max(map(int.bit_length, matrix.numerators), default=0)
    if min(matrix.shape) ** 2 * len(matrix.rows) * bits * (1 + bits // 256) > _LONG_ELIMINATION:
        from pspace.support.subprocesses import call_apart

        with suppress(OSError):
            return call_apart(function, matrix)
    return function(matrix)


def _pivot_columns(matrix: Matrix) -> list[int]:
    echelon, _, rank = _in_flint(matrix).rref()
    found = [-1]
    for step in range(rank):
        found.append(next(column for column in range(found[-1] + 1, matrix.shape[1]) if echelon[step, column]))
    return found[1:]


def _inverse(square: Matrix) -> Matrix:
    """FLINT's own reduces each entry, which takes several times as long."""
    size = square.shape[0]
    beside = Matrix.assemble((size, 2 * size), [(0, 0, square), (0, size, Matrix.selection(range(size), size))])
    echelon, denominator, _ = _in_flint(beside).rref()
    entries = np.array([[*map(int, row[size:])] for row in echelon.tolist()], object).reshape(size, size)
    return Matrix.over(entries if denominator > 0 else -entries, abs(int(denominator))).lowest_terms()


def _in_flint(matrix: Matrix) -> Any:
    """The numerators, for FLINT's exact linear algebra. It is imported late, as a small count has no need of it."""
    from flint import fmpz_mat

    return fmpz_mat(*matrix.shape, matrix.dense_numerators().ravel().tolist())
