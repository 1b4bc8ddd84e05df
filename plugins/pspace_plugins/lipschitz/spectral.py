"""Spectral norms: enclosed for many matrices at once, and exact for one."""

from dataclasses import dataclass
from functools import lru_cache, total_ordering
from itertools import count
from typing import Any

import numpy as np
from gmpy2 import is_square, isqrt, mpq

import pspace

ULP = 2.0**-52  # twice the relative error of one rounding
TINY = 2.0**-480  # its square is more than a sum of squares can lose to underflow
FEW = 8  # so few contenders are enclosed tightly at once. An exact comparison may take a pass through a large network


def enclosed_spectral_norms(matrices: pspace.Enclosure) -> pspace.Enclosure:
    """The Frobenius norm bounds each. Only those that may be the largest of all are enclosed more tightly."""
    floats = matrices.values if matrices.shape[1] >= matrices.shape[2] else matrices.values.swapaxes(1, 2)
    with np.errstate(all="ignore"):
        lower, upper = _bounds(floats, 0)
        errors = _bounds(matrices.errors, 0)[1]  # no singular value moves further than this
        rows = np.flatnonzero(np.isfinite(upper + errors)) if floats.shape[2] > 1 else np.zeros(0, int)
        if len(rows):
            best = rows[upper[rows].argmax(), None]
            lower[best] = _bounds(floats[best], 10)[0]
        for squarings in (2, 10, 40):
            rows = rows[(upper + errors)[rows] >= (lower - errors)[rows].max(initial=0)]
            if len(rows) <= FEW * (squarings < 40):
                continue
            tighter = _bounds(floats[rows], squarings)
            lower[rows], upper[rows] = np.maximum(lower[rows], tighter[0]), tighter[1]
        middle = (lower + upper) / 2
        return pspace.Enclosure(middle, ((upper - lower) / 2 + errors + upper * ULP) * (1 + 4 * ULP))


def _bounds(matrices: Any, squarings: int) -> tuple[Any, Any]:
    """On the spectral norms of matrices of floats. Each squaring takes the square root of the bounds' ratio."""
    _, rows, columns = matrices.shape
    slack = (rows * columns + 8) * ULP
    frobenius = np.sqrt(np.einsum("rij,rij->r", matrices, matrices))
    upper = frobenius * (1 + slack) + TINY
    if not squarings:
        return np.maximum(frobenius * ((1 - slack) / max(1, min(rows, columns)) ** 0.5) - TINY, 0), upper
    exponents = np.frexp(upper)[1]
    # With a Frobenius norm below 1, the product's rounding errors have a norm below the slack.
    scaled = matrices * np.ldexp(1.0, -exponents)[:, None, None]
    least, most = _bounds(scaled.swapaxes(1, 2) @ scaled, squarings - 1)
    least, most = np.sqrt(np.maximum(least - slack, 0)) * (1 - slack), np.sqrt(most + slack) * (1 + slack)
    return np.ldexp(least, exponents), np.ldexp(most, exponents)


def spectral_norm(matrix: Any, squares: Any) -> "mpq | SingularValue":
    """Of an exact matrix, once each column is divided by the square root of its entry of `squares`."""
    if min(matrix.shape) == 1:
        largest = SingularValue((mpq(1), -(matrix * matrix / squares).sum()))
    else:
        from flint import fmpq, fmpq_mat

        left, right = (
            fmpq_mat([[fmpq(int(a.numerator), int(a.denominator)) for a in row] for row in part])
            for part in (matrix / squares, matrix.T)
        )
        _, factors = (left * right if len(matrix) < len(squares) else right * left).charpoly().factor()
        monic = ((factor / factor[factor.degree()]).coeffs() for factor, _ in factors)
        largest = max(SingularValue(tuple(mpq(int(a.p), int(a.q)) for a in reversed(each))) for each in monic)
    square = -largest.polynomial[1]
    if len(largest.polynomial) == 2 and is_square(square.numerator) and is_square(square.denominator):
        return mpq(isqrt(square.numerator), isqrt(square.denominator))
    return largest


@total_ordering
@dataclass(frozen=True)
class SingularValue:
    """The square root of the largest root of a monic irreducible `polynomial`, whose roots are real and not negative.

    Irreducible polynomials that differ share no root. So two of these are equal just when their polynomials are.
    """

    polynomial: tuple[mpq, ...]  # from the highest power down

    def bounds(self, bits: int = 100) -> tuple[mpq, mpq]:
        lower, upper = _largest_root(self.polynomial, bits)
        return lower and pspace.SquareRoot(lower).bounds(bits)[0], upper and pspace.SquareRoot(upper).bounds(bits)[1]

    def __lt__(self, other: Any) -> bool:
        if not isinstance(other, SingularValue):
            if other <= 0 or other == float("inf"):
                return bool(other > 0)
            other = SingularValue((mpq(1), -(mpq(other) ** 2)))
        for doublings in count() if self != other else ():
            ours, theirs = (_largest_root(each.polynomial, 100 << doublings) for each in (self, other))
            if ours[1] < theirs[0] or theirs[1] < ours[0]:
                return ours[1] < theirs[0]
        return False


@lru_cache(16)
def _largest_root(polynomial: tuple[mpq, ...], bits: int) -> tuple[mpq, mpq]:
    """By Newton's method from above. With real roots, the largest is from 1 to `degree` steps away."""
    degree, point = len(polynomial) - 1, -polynomial[1]  # the sum of the roots
    if degree == 1:
        return point, point
    grid = mpq(2) ** (point.numerator.bit_length() - point.denominator.bit_length() - bits - 32)
    while True:
        height = slope = mpq(0)
        for coefficient in polynomial:
            height, slope = height * point + coefficient, slope * point + height
        step = height / slope
        if degree * step * 2**bits <= point:
            return point - degree * step, point - step
        point = -((step - point) // grid) * grid
