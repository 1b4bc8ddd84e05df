"""The exact numbers that measures work with: rationals, the two infinities, and irrationals that have `bounds`."""

import math
from decimal import Context
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import rational

End: TypeAlias = Any  # an mpq, or a float that is infinite

BITS = 200  # to which a number is cut where it cannot be kept exactly
DIGITS = 18  # in the bounds on an irrational result


def exact_value(value: Any) -> Any:
    """What a plugin gave, as an mpq if it is rational."""
    if isinstance(value, bool | np.bool):
        return mpq(int(value))
    if isinstance(value, float | np.floating) and math.isinf(value):
        return float(value)
    return value if hasattr(value, "bounds") else rational(value)


def ends(value: Any) -> tuple[End, End]:
    """Bounds on an `exact_value`. They are equal unless it is irrational."""
    if isinstance(value, mpq | float):
        return value, value
    lower, upper = value.bounds()
    return rational(lower), rational(upper)


def dyadic_below(number: mpq) -> mpq:
    """Sums of these stay short, whatever the denominators were."""
    unit = mpq(2) ** (number.numerator.bit_length() - number.denominator.bit_length() - BITS)
    return number // unit * unit


def last_place(number: mpq, digits: int) -> mpq:
    """The unit in the last of so many significant digits of a number that is not zero."""
    power = mpq(10) ** (number.numerator.num_digits() - number.denominator.num_digits() + 2)
    while power > abs(number):
        power /= 10
    return power / mpq(10) ** (digits - 1)


def decimal_below(number: End, digits: int = DIGITS) -> End:
    """The number rounded down to so many significant digits.

    >>> decimal_below(mpq(2, 3), 2), decimal_above(mpq(2, 3), 2)
    (mpq(33,50), mpq(67,100))
    """
    if isinstance(number, float) or not number:
        return number
    unit = last_place(number, digits)
    return number // unit * unit


def decimal_above(number: End, digits: int = DIGITS) -> End:
    return -decimal_below(-number, digits)


def decimal_text(number: End, digits: int) -> str:
    """To the nearest of so many significant digits, at any magnitude."""
    if isinstance(number, float) or not number:
        return str(number)
    nearest, context = _decimal_nearest(number, digits), Context(digits)
    shown = context.divide(int(nearest.numerator), int(nearest.denominator)).normalize(context)
    return format(shown, "f" if -4 <= shown.adjusted() < max(digits, 6) else "e")


def halfway_below(number: mpq, digits: int) -> mpq:
    """The nearest decimal of so many digits, less half a unit in its last place.

    True totals are often round, and seldom halfway. So bounds that differ a little nearly always get the same result.
    """
    if not number:
        return number
    nearest = _decimal_nearest(number, digits)
    return nearest - last_place(nearest, digits) / 2


def _decimal_nearest(number: mpq, digits: int) -> mpq:
    unit = last_place(number, digits)
    return (number + unit / 2) // unit * unit
