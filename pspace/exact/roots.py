"""Square roots of rationals, which Euclidean lengths and volumes on a slanted slice are."""

from dataclasses import dataclass
from functools import total_ordering
from typing import Any

from gmpy2 import is_square, isqrt, mpq

from pspace.exact.rationals import rational


def square_root(square: mpq) -> "mpq | SquareRoot":
    """A rational wherever there is one.

    >>> square_root(mpq(9, 4)), square_root(mpq(2)) + square_root(mpq(8))
    (mpq(3,2), SquareRoot(square=mpq(18,1)))
    """
    if is_square(square.numerator) and is_square(square.denominator):
        return mpq(isqrt(square.numerator), isqrt(square.denominator))
    return SquareRoot(square)


@total_ordering
@dataclass(frozen=True)
class SquareRoot:
    """The irrational root of a positive `square`. It compares exactly, and adds to a rational multiple of itself."""

    square: mpq

    def bounds(self, bits: int = 200) -> tuple[mpq, mpq]:
        """Rationals on either side, which agree to about so many bits."""
        bottom = self.square.denominator << bits
        top = isqrt(self.square.numerator * bottom << bits)
        return mpq(top, bottom), mpq(top + 1, bottom)

    def __float__(self) -> float:
        return float(self.bounds()[0])

    def __str__(self) -> str:
        return f"sqrt({self.square})"

    def __lt__(self, other: Any) -> bool:
        if isinstance(other, SquareRoot):
            return self.square < other.square
        return bool(other > 0 and (other == float("inf") or self.square < rational(other) ** 2))

    def __add__(self, other: Any) -> "SquareRoot":
        if isinstance(other, SquareRoot) and isinstance(ratio := square_root(other.square / self.square), mpq):
            return SquareRoot(self.square * (1 + ratio) ** 2)
        return NotImplemented if other else self

    __radd__ = __add__
