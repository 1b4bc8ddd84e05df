"""Matrices in fixed point of any precision, with a proved bound on the error of each row.

`docs/folding.md` derives the bounds. Every sum of limbs is exact, so errors come only from the limbs that are left out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pspace.exact.convolution import Convolution
from pspace.exact.integers import LIMB_BITS
from pspace.exact.limbs import carry, from_limbs, limbs_for, to_limbs
from pspace.exact.rationals import Array

FLOOR, CEILING = 2.0**-500, 2.0**300  # of a bound that is not zero, so that no product of two leaves the normal floats
INFLATION = 1 + 2.0**-20  # covers the rounding of the bounds themselves, which are sums of at most 2^27 terms
DROPPED = 0.51  # limbs add up to less than this, in units of the next
NEGLIGIBLE = 2.0**-8  # the part of the error so far that a step may add
EXACT_BONUS = 80  # more bits that a matrix may take if that keeps it exact, since ties can be proved only then


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """The integers in `limbs` times ``2 ** exponent``, in the place of a true matrix.

    The 1-norm of each row's difference from the true one is at most its entry of `errors`. Both rows' norms are at
    most its entry of `sizes`. Whatever would make a bound too large for that raises OverflowError.
    """

    limbs: Array
    exponent: int
    errors: Array
    sizes: Array

    @staticmethod
    def of(numerators: Array, denominator: int, bits: int) -> "FixedPoint":
        """Exact numbers, to some `bits` below the largest."""
        largest = max(int(numerators.max(initial=0)), -int(numerators.min(initial=0)))
        lowest = largest.bit_length() - denominator.bit_length() - bits
        present, exponent = numerators.astype(bool).any(axis=1), 1 - denominator.bit_length()
        inexact = np.zeros(len(numerators))
        if denominator.bit_count() > 1:
            exponent = min(lowest, 0)
            shifted = numerators.astype(object) << -exponent
            numerators, inexact = shifted // denominator, (shifted % denominator).astype(bool).sum(axis=1)
        errors = _bound(inexact * _power(exponent), inexact > 0)
        found = FixedPoint(to_limbs(numerators), exponent, errors, np.where(present, CEILING, 0))
        found = found.measured(found.floats())
        return found if exponent >= lowest - EXACT_BONUS else found.truncated(lowest)

    @property
    def columns(self) -> int:
        return int(self.limbs.shape[2])

    def integers(self) -> Array:
        return from_limbs(self.limbs)

    def floats(self) -> Array:
        """Lemma: each is within `float_slack` times its own size, plus far less than `FLOOR`, of the number held.

        A limb that is not zero is at least twice as large as all below it, so no step amplifies the error so far.
        """
        total = np.zeros(self.limbs.shape[1:])
        for limb in self.limbs:
            total *= 2.0**-LIMB_BITS
            total += limb
        top = self.exponent + LIMB_BITS * (len(self.limbs) - 1)
        if top > math.log2(CEILING):
            raise OverflowError
        return np.asarray(np.ldexp(total, top, out=total))

    @property
    def float_slack(self) -> float:
        return len(self.limbs) * 2.0**-52

    def measured(self, floats: Array) -> "FixedPoint":
        """With the closer `sizes` that its `floats` show."""
        norms = abs(floats).sum(axis=1)
        present, unseen = self.sizes > 0, np.flatnonzero((norms == 0) & (self.errors == 0))
        present[unseen] = self.limbs[:, unseen].any(axis=(0, 2))
        return replace(self, sizes=_bound(norms + self.errors, present))

    def picked(self, rows: Array) -> "FixedPoint":
        """Row -1 is zero."""
        limbs, real = self.limbs.take(rows, axis=1), rows >= 0
        limbs[:, ~real] = 0
        return FixedPoint(limbs, self.exponent, self.errors[rows] * real, self.sizes[rows] * real)

    def truncated(self, exponent: int) -> "FixedPoint":
        """Without the limbs below ``2 ** exponent``. Lemma: a row in which those are all zero gains no error."""
        dropped = min((exponent - self.exponent) // LIMB_BITS, len(self.limbs) - 1)
        if dropped <= 0:
            return self
        exponent = self.exponent + LIMB_BITS * dropped
        lost = self.limbs[:dropped].any(axis=0).sum(axis=1) * DROPPED * _power(exponent)
        errors, sizes = (_bound(each + lost, each + lost > 0) for each in (self.errors, self.sizes))
        return FixedPoint(self.limbs[dropped:], exponent, errors, sizes)

    def with_units(self, rows: Array, columns: Array, least: Array, width: int) -> tuple["FixedPoint", Array]:
        """With `width` columns, and a power of two of some `least` size in each of some rows that were zero.

        Also returns the exponents of those powers.
        """
        places, shifts = np.divmod(np.maximum(np.frexp(least)[1] - self.exponent, 0), LIMB_BITS)
        places, shifts = places + (shifts == LIMB_BITS - 1), shifts % (LIMB_BITS - 1)  # 2^15 is no limb
        limbs = np.zeros((max(len(self.limbs), places.max(initial=0) + 1), len(self.sizes), width), np.int16)
        limbs[: len(self.limbs), :, : self.columns] = self.limbs
        limbs[places, rows, columns] = 1 << shifts
        exponents, sizes = self.exponent + LIMB_BITS * places + shifts, self.sizes.copy()
        sizes[rows] = _bound(np.ldexp(1.0, exponents), rows >= 0)
        return FixedPoint(limbs, self.exponent, self.errors, sizes), exponents


def total(terms: Sequence[FixedPoint], bits: int) -> FixedPoint:
    """Their sum. One with fewer columns is padded with zeros."""
    if len(terms) == 1:
        return terms[0]
    columns = max(term.columns for term in terms)
    errors, sizes = np.sum([(term.errors, term.sizes) for term in terms], axis=0)
    lowest = _useful_exponent(min(term.exponent for term in terms), errors, sizes, columns, bits)
    terms = [term.truncated(lowest) for term in terms]
    errors, sizes = np.sum([(term.errors, term.sizes) for term in terms], axis=0)
    errors, sizes, exponent = _bound(errors, errors > 0), _bound(sizes, sizes > 0), min(t.exponent for t in terms)
    limbs = np.empty((_limbs_needed(sizes, exponent), len(sizes), columns), np.int16)

    def sums(place: int, rows: slice) -> Array:
        found = np.zeros(limbs[0, rows].shape, np.int64)
        for term in terms:
            places, shift = divmod(term.exponent - exponent, LIMB_BITS)
            if 0 <= place - places < len(term.limbs):
                found[:, : term.columns] += term.limbs[place - places, rows].astype(np.int32) << shift
        return found

    for start in range(0, len(sizes), step := 1 + (1 << 15) // columns):
        rows = slice(start, start + step)
        carry((sums(place, rows) for place in range(len(limbs))), limbs[:, rows])
    return FixedPoint(limbs, exponent, errors, sizes)


class Multiplier:
    """A convolution, made ready for products of some `bits`."""

    def __init__(self, convolution: Convolution, bits: int) -> None:
        filters, self.convolution, self._bits = convolution.filters, convolution, bits
        weights = FixedPoint.of(filters.reshape(-1, filters.shape[2]), convolution.denominator, bits + LIMB_BITS)
        self._limbs, self._exponent = weights.limbs.reshape(-1, *filters.shape), weights.exponent
        self._errors = np.repeat(weights.errors, convolution.grid[2])
        self._magnitudes = _bound(abs(weights.floats()).reshape(filters.shape), filters.astype(bool))

    def times(self, values: FixedPoint) -> FixedPoint:
        """Lemma: the error is what the weights make of that of `values`, plus the weights' own, plus what is left out.

        Weights of one limb leave nothing out, so sums and differences of exact rows stay exact.
        """
        convolution, exponent = self.convolution, self._exponent + values.exponent
        errors, sizes = convolution.floats_times(self._magnitudes, np.column_stack([values.errors, values.sizes])).T
        present, dropped, guards, lost = sizes > 0, 0, 0, self._errors * values.sizes.max()
        if len(self._limbs) > 1:
            dropped = (_useful_exponent(exponent, errors, sizes, values.columns, self._bits) - exponent) // LIMB_BITS
        if dropped:
            # The products of one place add up to at most this many units of the next. Guards make that small.
            spill = self._limbs.shape[3] * min(len(self._limbs), len(values.limbs)) * 2.0 ** (LIMB_BITS - 2) * 1.01
            guards = min(dropped, math.ceil(math.log2(spill / 4) / LIMB_BITS))
            skipped = spill * 2.0 ** (-LIMB_BITS * guards) * (guards < dropped)
            lost = lost + values.columns * (DROPPED + skipped) * _power(exponent + LIMB_BITS * dropped)
        errors = _bound(errors + lost, present & (errors + lost > 0))
        sizes, exponent = _bound(sizes + errors, present), exponent + LIMB_BITS * dropped
        places = range(dropped - guards, dropped + _limbs_needed(sizes, exponent))
        return FixedPoint(convolution.limbs_times(self._limbs, values.limbs, places)[guards:], exponent, errors, sizes)


def _useful_exponent(present: int, errors: Array, sizes: Array, columns: int, bits: int) -> int:
    """That of a unit which adds little to the errors or is `bits` below the largest number, or the `present` one."""
    useful = math.frexp(max(errors.max() * NEGLIGIBLE, math.ldexp(sizes.max(), -bits), FLOOR) / columns)[1] - 1
    return present if present >= useful - EXACT_BONUS * (not errors.any()) else useful


def _limbs_needed(sizes: Array, exponent: int) -> int:
    return limbs_for(math.frexp(sizes.max(initial=FLOOR))[1] - exponent)


def _power(exponent: int) -> float:
    """At least ``2 ** exponent``."""
    return max(math.ldexp(1, exponent), FLOOR)


def _bound(rounded: Array, present: Array) -> Array:
    """An upper bound on a sum that was `rounded`, or zero where it has no terms."""
    if not rounded.max(initial=0) < CEILING:
        raise OverflowError
    return np.asarray((rounded * INFLATION + FLOOR) * present)
