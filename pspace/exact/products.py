"""A matrix's products with columns of floats that are exact modulo a prime. An operator is not written out."""

import numpy as np

from pspace.exact.matrix import Factor, Matrix, Product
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
