"""Matrices that hold convolutions, and are written out only if their entries are asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple, TypeVar

import numpy as np
from gmpy2 import mpq

from pspace.exact.convolution import Convolution
from pspace.exact.integers import common_denominator, times
from pspace.exact.matrix import THIN, Factor, Matrix
from pspace.exact.rationals import Array
from pspace.support.errors import InputError

T = TypeVar("T")

MOST_WRITTEN_OUT = 50_000_000


class Term(NamedTuple):
    """The product of these three. Only `right` may be an operator itself."""

    left: Matrix
    convolution: Convolution
    right: Matrix

    @property
    def denominator(self) -> int:
        return self.left.denominator * self.convolution.denominator * self.right.denominator


class Operator(Matrix):
    """The sum of `rest` and some `terms`. Its `denominator` makes every entry whole, as a matrix's does."""

    rest: Matrix
    terms: tuple[Term, ...]

    def __init__(self, rest: Matrix, terms: Sequence[Term], denominator: int) -> None:
        vars(self).update(shape=rest.shape, rest=rest, terms=tuple(terms), denominator=denominator)

    @staticmethod
    def sum_of(rest: Matrix, terms: Sequence[Term], denominator: int | None = None) -> Matrix:
        """A plain matrix if no term is left."""
        terms = [term for term in terms if term.left.size and term.right.size]
        return Operator(rest, terms, denominator or _common_denominator(rest, terms)) if terms else rest

    @staticmethod
    def convolving(convolution: Convolution, right: Matrix) -> Matrix:
        left = Matrix.selection(np.arange(convolution.height), convolution.height)
        return Operator.sum_of(Matrix.assemble((left.shape[0], right.shape[1]), []), [Term(left, convolution, right)])

    def __repr__(self) -> str:
        return f"<Operator of shape {self.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, (self.rest, self.terms, self.denominator)

    @property
    def rows(self) -> Array:
        return self._kept.rows

    @property
    def columns(self) -> Array:
        return self._kept.columns

    @property
    def integers(self) -> Array:
        return self._kept.numerators

    @cached_property
    def _kept(self) -> Matrix:
        return self.written_out()

    @property
    def may_write_out(self) -> bool:
        """Whatever needs one layer's entries soon needs those of all, so the limit is on the whole network."""
        return self._network_size <= MOST_WRITTEN_OUT

    @property
    def _network_size(self) -> int:
        return max(term.convolution.network_size for term in self.terms)

    def written_out(self) -> Matrix:
        if not self.may_write_out:
            raise InputError(
                f"this needs the network's convolutions written out, in {self._network_size:,} weights, which is past "
                f"the limit of {MOST_WRITTEN_OUT:,}"
            )
        blocks = [(0, 0, self.rest)] if self.rest.size else []
        for left, convolution, right in self.terms:
            shape = convolution.height, right.shape[0]
            middle = Matrix.summing(shape, *convolution.entries(), convolution.denominator)
            blocks.append((0, 0, left @ (middle @ right.written_out())))
        whole = Matrix.assemble(self.shape, blocks)
        numerators = _over(whole.numerators, whole.denominator, self.denominator)
        return Matrix(self.shape, whole.rows, whole.columns, numerators, self.denominator)

    @cached_property
    def size(self) -> int:
        return self.rest.size + sum(left.size + middle.size + right.size for left, middle, right in self.terms)

    @property
    def first_column(self) -> int:
        return min(self.rest.first_column, *(term.right.first_column for term in self.terms))

    def on_the_left(self, change: Callable[[Matrix], Matrix], denominator: int | None = None) -> Matrix:
        """This with a linear `change` to its rows."""
        terms = [term._replace(left=change(term.left)) for term in self.terms]
        return Operator.sum_of(change(self.rest), terms, denominator)

    def _on_the_right(self, change: Callable[[Matrix], Matrix], denominator: int) -> Matrix:
        terms = [term._replace(right=change(term.right)) for term in self.terms]
        return Operator.sum_of(change(self.rest), terms, denominator)

    def column_range(self, start: int, stop: int) -> Matrix:
        return self._on_the_right(lambda part: part.column_range(start, stop), self.denominator)

    def with_width(self, width: int) -> Matrix:
        return self._on_the_right(lambda part: part.with_width(width), self.denominator)

    def divided(self, divisor: int) -> Matrix:
        return self.on_the_left(lambda part: part.divided(divisor), self.denominator * divisor)

    def cleared(self, multiple: int) -> Matrix:
        return self.on_the_left(lambda part: _times(part, multiple), 1)

    def __matmul__(self, other: Matrix) -> Matrix:
        shape, denominator = (self.shape[0], other.shape[1]), self.denominator * other.denominator
        if isinstance(other, Operator):
            terms = [term._replace(right=term.right @ other) for term in self.terms]
            nested = Operator.sum_of(Matrix.assemble(shape, []), terms)
            return Matrix.assemble(shape, [(0, 0, self.rest @ other), (0, 0, nested)])
        if other.shape[1] <= THIN:
            return Matrix.over(self.numerators_times(other.dense_numerators()), denominator)
        return self._on_the_right(lambda part: part @ other, denominator)

    def __rmatmul__(self, other: Matrix) -> Matrix:
        return self.on_the_left(lambda part: other @ part, other.denominator * self.denominator)

    @classmethod
    def _assembled(cls, shape: tuple[int, int], blocks: Sequence[tuple[int, int, Matrix]]) -> Matrix:
        rests = [(top, left, block.rest if isinstance(block, Operator) else block) for top, left, block in blocks]
        alike: dict[tuple[Convolution, Matrix, int], list[tuple[int, int, Matrix]]] = {}
        for top, start, block in blocks:
            for left, convolution, right in block.terms if isinstance(block, Operator) else ():
                alike.setdefault((convolution, right, start), []).append((top, 0, left))
        terms = [
            Term(Matrix.assemble((shape[0], convolution.height), lefts), convolution, _moved(right, start, shape[1]))
            for (convolution, right, start), lefts in alike.items()
        ]
        denominator = math.lcm(*(block.denominator for *_, block in blocks))
        return Operator.sum_of(Matrix.assemble(shape, rests), terms, denominator)

    def lowest_terms(self) -> Matrix:
        """The least denominator divides that of the factors, and is a multiple of that of any product with integers.

        The two nearly always meet. If not, the entries must tell, unless they are too many.
        """
        most = math.lcm(self.rest.lowest_terms().denominator, *map(_enough_denominator, self.terms))
        probe = Matrix.over(np.random.default_rng(0).integers(256, size=(self.shape[1], 2)), 1)
        if not self.may_write_out or (self @ probe).lowest_terms().denominator == most:
            return Operator(self.rest, self.terms, most)
        return self.written_out().lowest_terms()

    def numerators_times(self, dense: Array) -> Array:
        integers, divisor = common_denominator(dense)
        common = _common_denominator(self.rest, self.terms)
        parts = [times(self.rest.numerators_times(integers), common // self.rest.denominator)] if self.rest.size else []
        for term in self.terms:
            convolved = term.convolution.numerators_times(term.right.numerators_times(integers))
            parts.append(times(term.left.numerators_times(convolved), common // term.denominator))
        total = _over(reduce(np.add, parts), common, self.denominator)
        return total if divisor == 1 else total * mpq(1, divisor)

    def _absolute(self) -> Matrix:
        """Its products may be rounded down to the `denominator`, which leaves them above the true absolute ones."""
        terms = [
            Term(left._absolute(), replace(middle, filters=_magnitudes(middle.filters)), right._absolute())
            for left, middle, right in self.terms
        ]
        return Operator(self.rest._absolute(), terms, self.denominator)

    def factorwise(self, prepare: Callable[[Factor], Callable[[T], T]], add: Callable[[T, T], T]) -> Callable[[T], T]:
        chains = [[prepare(self.rest)]] if self.rest.size else []
        for left, middle, right in self.terms:
            outer = [] if left.is_identity and left.denominator == 1 else [prepare(left)]
            chains.append([right.factorwise(prepare, add), prepare(middle), *outer])
        return lambda given: reduce(add, (reduce(lambda value, step: step(value), chain, given) for chain in chains))

    def reached(self, marks: Array) -> Array:
        return self.factorwise(lambda each: each.reached, or_)(marks)

    def transposed(self) -> Matrix:
        blocks = [(0, 0, self.rest.transposed())]
        for left, convolution, right in self.terms:
            places = np.flatnonzero((taps := convolution.taps.ravel()) >= 0)
            adding = Matrix.summing((right.shape[0], len(taps)), taps[places].astype(int), places, 0 * places + 1, 1)
            inner = Operator.convolving(convolution.transposed(), left.transposed())
            blocks.append((0, 0, right.transposed() @ (adding @ inner)))
        whole = Matrix.assemble(self.shape[::-1], blocks)
        return Operator(whole.rest, whole.terms, self.denominator) if isinstance(whole, Operator) else whole


def _magnitudes(integers: Array) -> Array:
    return abs(integers if integers.min() > -(2**63) else integers.astype(object))


def _common_denominator(rest: Matrix, terms: Sequence[Term]) -> int:
    return math.lcm(rest.denominator, *(term.denominator for term in terms))


def _enough_denominator(term: Term) -> int:
    """One that makes each entry whole. A filter's weights are all multiples of their greatest common divisor."""
    left, convolution, right = term
    divisors = np.gcd.reduce(convolution.filters, axis=2).ravel().astype(object)[left.columns // convolution.grid[2]]
    shared = 1 if isinstance(right, Operator) else math.gcd(*right.integers.tolist())
    return term.denominator // math.gcd(term.denominator, shared * math.gcd(*(left.numerators * divisors).tolist()))


def _over(numerators: Array, denominator: int, other: int) -> Array:
    """The numerators of the same numbers over another denominator, which must make them whole."""
    shared = math.gcd(denominator, other)
    if (divisor := denominator // shared) > 1:
        numerators = numerators >> divisor.bit_length() - 1 if divisor.bit_count() == 1 else numerators // divisor
    return times(numerators, other // shared)


def _times(matrix: Matrix, factor: int) -> Matrix:
    shared = math.gcd(factor, matrix.denominator)
    numerators = times(matrix.numerators, factor // shared)
    return Matrix(matrix.shape, matrix.rows, matrix.columns, numerators, matrix.denominator // shared)


def _moved(matrix: Matrix, start: int, width: int) -> Matrix:
    if not start and width == matrix.shape[1]:
        return matrix  # by which like terms are known
    return Matrix.assemble((matrix.shape[0], width), [(0, start, matrix)])
