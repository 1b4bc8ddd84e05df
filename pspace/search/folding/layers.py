"""A layer's weights applied to a few columns in fixed point, keeping track of the rows that are truly equal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from gmpy2 import mpq

from pspace.exact.convolution import Convolution
from pspace.exact.fixed_point import FixedPoint, Multiplier, total
from pspace.exact.integers import ScaledVector, times
from pspace.exact.limbs import to_limbs
from pspace.exact.matrix import Matrix
from pspace.exact.operators import Operator
from pspace.exact.rationals import Array
from pspace.model.network import Layer


class Rows(NamedTuple):
    """Two rows with one name are equal in truth, as they are on an image's flat background. Name 0 is a zero row."""

    numbers: FixedPoint
    names: Array

    @staticmethod
    def of(matrix: Matrix, bits: int) -> "Rows":
        """Each row's entries are rounded side by side and then spread, since a wide box's are nearly all zeros."""
        at = matrix.rows, matrix.ranks
        entries, columns = np.zeros((2, matrix.shape[0], at[1].max(initial=0) + 1), object)
        entries[at], columns[at] = matrix.numerators, matrix.columns
        numbers = FixedPoint.of(entries, matrix.denominator, bits)
        limbs = np.zeros((len(numbers.limbs), *matrix.shape), np.int16)
        limbs[:, matrix.rows, matrix.columns] = numbers.limbs[:, at[0], at[1]]
        return _named(replace(numbers, limbs=limbs), _exact_classes(np.hstack([entries, columns])))

    def picked(self, rows: Array) -> "Rows":
        """Row -1 is zero."""
        return Rows(self.numbers.picked(rows), self.names[rows] * (rows >= 0))

    def only(self, kept: Array) -> "Rows":
        """With zeros in the place of the other rows."""
        return self.picked(np.where(kept, np.arange(len(kept)), -1))


Blocks: TypeAlias = Sequence[Rows | None]  # the inputs, and then the nodes of each layer that is still to be read


def added(terms: Sequence[Rows], bits: int) -> Rows:
    if len(terms) == 1:
        return terms[0]
    return _named(total([term.numbers for term in terms], bits), classes(np.column_stack([t.names for t in terms])))


def classes(rows: Array) -> Array:
    """For each row of integers, an equal one's number. It is the first's, unless a hash leaves the row on its own."""
    hashes = rows.astype(np.uint64) @ np.random.default_rng(0).integers(1 << 64, size=rows.shape[1], dtype=np.uint64)
    _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    found = firsts[places]
    shared = np.flatnonzero(found != np.arange(len(rows)))
    unequal = shared[(rows[shared] != rows[found[shared]]).any(axis=1)]
    found[unequal] = unequal
    return np.asarray(found)


class FixedLayer:
    """A layer that reads blocks of nodes, which begin at some `starts`. Column 0 stands for the constant `unit`."""

    def __init__(self, layer: Layer, starts: Sequence[int], unit: mpq, bits: int) -> None:
        self.reads: set[int] = set()
        self._starts, self._bits, self._width = starts, bits, layer.width
        self._terms = self._prepared(layer.weights)
        biases = ScaledVector.of(layer.biases)
        tops, bottom = times(biases.numerators, int(unit.denominator)), biases.denominator * int(unit.numerator)
        self._biases = [Rows.of(Matrix.over(tops[:, None], bottom), bits)] if any(layer.biases) else []
        self.slopes: Callable[[Rows], Rows] | None = None
        if any(layer.slopes):
            slopes, places = ScaledVector.of(layer.slopes), np.arange(layer.width)
            diagonal = Matrix.summing((layer.width,) * 2, places, places, slopes.numerators, slopes.denominator)
            self.slopes = _product_with(diagonal, bits)

    def sums(self, blocks: Blocks) -> Rows:
        terms = [term(blocks) for term in self._terms] + self._biases
        return added(terms, self._bits) if terms else Rows.of(Matrix.assemble((self._width, 1), []), self._bits)

    def _prepared(self, weights: Matrix) -> list[Callable[[Blocks], Rows]]:
        """Functions whose results add up to the product with some weights."""
        bits, found = self._bits, list[Callable[[Blocks], Rows]]()

        def reading(block: int, product: Callable[[Rows], Rows]) -> Callable[[Blocks], Rows]:
            self.reads.add(block)
            return lambda blocks: product(_there(blocks[block]))

        def convolving(left: Matrix, convolution: Convolution, right: Matrix) -> Callable[[Blocks], Rows]:
            outer, middle, terms = _product_with(left, bits), _Convolver(convolution, bits), self._prepared(right)
            return lambda blocks: outer(middle(added([term(blocks) for term in terms], bits)))

        if isinstance(weights, Operator):
            found, weights = [convolving(*term) for term in weights.terms], weights.rest
        spans = list(pairwise(self._starts))
        for block in np.unique(np.searchsorted(self._starts, weights.columns, "right") - 1).tolist():
            found.append(reading(block, _product_with(weights.column_range(*spans[block]), bits)))
        return found


class _Convolver:
    def __init__(self, convolution: Convolution, bits: int) -> None:
        self._multiplier, self._taps, filters = Multiplier(convolution, bits), convolution.taps, convolution.filters
        alike = _exact_classes(filters[:, 0]) if filters.shape[1] == 1 else np.arange(filters[:, :, 0].size)
        self._filters = alike.reshape(len(filters), -1, 1)
        self._subtracts = (filters.shape[2] == 2) & (filters.astype(bool).all(axis=2, keepdims=True))
        if self._subtracts.any():
            self._subtracts &= filters.astype(object).sum(axis=2, keepdims=True) == 0

    def __call__(self, rows: Rows) -> Rows:
        """Lemma: equal filters give equal rows on patches with equal names, and a row less its equal is zero."""
        patches = np.append(rows.names, 0)[self._taps]
        alike = classes(patches.swapaxes(1, 2).reshape(-1, patches.shape[1])).reshape(len(patches), 1, -1)
        found = _named(self._multiplier.times(rows.numbers), (self._filters * alike.size + alike).ravel())
        cancels = self._subtracts & (patches[:, :1] == patches[:, -1:])
        return found.only(~cancels.ravel()) if cancels.any() else found


def _product_with(matrix: Matrix, bits: int) -> Callable[[Rows], Rows]:
    """A dense matrix is a convolution with one position. A sparse one is a few, whose groups are runs of like rows."""
    height, width = matrix.shape
    if matrix.denominator == 1 and matrix.only_picks:
        picks = _places(matrix.rows, matrix.columns, height)
        return (lambda rows: rows) if matrix.is_identity else (lambda rows: rows.picked(picks))
    lengths = np.bincount(matrix.rows, minlength=height)
    if lengths.max() > 2 and 4 * matrix.size >= height * width:
        taps = np.arange(width).reshape(1, -1, 1)
        return _Convolver(Convolution(matrix.dense_numerators()[None], matrix.denominator, taps), bits)
    kinds, parts = np.frexp(lengths - 1)[1], []  # rows of about one length go together
    ranks = matrix.ranks
    for kind in np.unique(kinds[matrix.rows]):
        own, entries = np.flatnonzero((kinds == kind) & (lengths > 0)), kinds[matrix.rows] == kind
        places, shape = _places(own, np.arange(len(own)), height), (len(own), lengths[own].max())
        filters, taps, at = np.zeros(shape, object), np.full(shape, -1), (places[matrix.rows[entries]], ranks[entries])
        filters[at], taps[at] = matrix.numerators[entries], matrix.columns[entries]
        run = math.gcd(len(own), *(np.flatnonzero((filters[1:] != filters[:-1]).any(axis=1)) + 1).tolist())
        taps = taps.reshape(-1, run, shape[1]).swapaxes(1, 2)
        parts.append((_Convolver(Convolution(filters[::run, None], matrix.denominator, taps), bits), places))
    if len(parts) == 1 and lengths.all():
        return parts[0][0]
    return lambda rows: added([convolver(rows).picked(places) for convolver, places in parts], bits)


def _places(rows: Array, values: Array, height: int) -> Array:
    found = np.full(height, -1)
    found[rows] = values
    return found


def _exact_classes(integers: Array) -> Array:
    return classes(to_limbs(integers).swapaxes(0, 1).reshape(len(integers), -1))


def _named(numbers: FixedPoint, names: Array) -> Rows:
    return Rows(numbers, (names + 1) * (numbers.sizes > 0))


def _there(block: Rows | None) -> Rows:
    assert block is not None
    return block
