"""A matrix's products with columns of floats: exact modulo a prime, or enclosed. An operator is not written out."""

from collections.abc import Callable
from operator import add

import numpy as np

from pspace.exact.enclosure import ULP, Enclosure
from pspace.exact.fixed_point import FLOOR
from pspace.exact.matrix import Factor, Matrix, Product, quotients
from pspace.exact.rationals import Array

WHOLE = 1 << 53  # floats hold every integer up to this


def reduced(values: Array, prime: int) -> Array:
    """Whole floats of at most ``WHOLE - prime`` in size, as congruent ones of at most ``prime / 2 + 2``."""
    multiples = values * (1 / prime)
    np.rint(multiples, out=multiples)
    multiples *= prime
    return np.subtract(values, multiples, out=multiples)


def modulo(matrix: Matrix, prime: int) -> Product:
    """From `reduced` columns to their `reduced` product with a matrix of integers, for a prime below 2^30."""
    try:
        return matrix.factorwise(lambda each: _factor_modulo(each, prime), lambda a, b: reduced(a + b, prime))
    except ZeroDivisionError:
        return _factor_modulo(matrix.written_out(), prime)


def _factor_modulo(factor: Factor, prime: int) -> Product:
    """Lemma: no partial sum exceeds `WHOLE`, since values that are too large for that are taken digit by digit."""
    if not factor.denominator % prime:
        raise ZeroDivisionError
    residues = (factor.integers % prime).astype(np.int64, copy=False)
    if factor.denominator > 1:
        residues *= pow(factor.denominator, -1, prime)
        residues -= residues // prime * prime
    weights = reduced(residues.astype(float), prime)
    product, norm = factor.weighted(weights), int(abs(weights).max(initial=0)) * factor.longest_sum
    room = WHOLE // (norm + 2 * prime)
    base = 1 << room.bit_length() - 1
    assert base > 2

    def times(values: Array, size: int) -> Array:
        if size <= room:
            return reduced(product(values), prime) if norm > 1 else product(values)
        high = np.rint(values / base)
        return reduced(times(high, size // base + 1) * base + product(values - high * base), prime)

    return lambda values: times(values, prime // 2 + 3)


def enclosing(matrix: Matrix) -> Callable[[Enclosure], Enclosure]:
    """From columns to their product with a matrix. A sum whose terms are all exactly zero has no error."""
    return matrix.factorwise(_factor_enclosing, add)


def _factor_enclosing(factor: Factor) -> Callable[[Enclosure], Enclosure]:
    """Lemma: the slack covers three roundings of each weight, those of a sum in any order, and those of the bound.

    Both factors of each term of the bound are raised to `FLOOR`, which covers any underflow.
    """
    try:
        weights = quotients(factor.integers, factor.denominator)
    except OverflowError:
        return lambda given: Enclosure.unknown(factor.height, given.shape[1])
    product, slack = factor.weighted(weights), (factor.longest_sum + 8) * ULP
    bound = factor.weighted((abs(weights) + FLOOR) * factor.integers.astype(bool))

    @np.errstate(all="ignore")
    def times(given: Enclosure) -> Enclosure:
        values = np.ascontiguousarray(given.values)
        sizes = abs(values) + given.errors
        errors = given.errors + sizes * slack + FLOOR * (sizes != 0)
        return Enclosure(product(values), bound(np.ascontiguousarray(errors)))

    return times
