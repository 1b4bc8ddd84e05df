"""Exact numbers from whatever a user may give: integers, floats, fractions, decimals and text."""

import math
import numbers
import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Context, Decimal, Inexact
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq, mpz
from numpy.typing import NDArray

from pspace.support.errors import InputError

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = tuple[mpq, ...]

MAX_DIGITS = 10_000
MAX_EXPONENT = 10_000
SHORT_DIGITS = 80
_SURELY_NORMAL = 2.0**-120  # in float32 and float64

_DECIMAL = re.compile(r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+))?")
# What nearly all files hold, well within the limits. GMP reads it several times faster, but is lax about other text.
_PLAIN = re.compile(r"-?[0-9]{1,99}(?:\.[0-9]{1,99})?(?:[eE][+-]?[0-9]{1,3})?")


def rational(value: object) -> mpq:
    """The exact value of a number. A float is the dyadic number that it stores, and text is the decimal it spells.

    >>> rational("0.1"), rational("1/3"), rational(0.5)
    (mpq(1,10), mpq(1,3), mpq(1,2))
    """
    if isinstance(value, mpq):
        return value
    if isinstance(value, str):
        return mpq(value) if _PLAIN.fullmatch(value) else _parse(value)
    if isinstance(value, Decimal):
        return _parse(str(value))
    if isinstance(value, float | np.floating):
        if _SURELY_NORMAL < abs(float(value)) < math.inf:
            return mpq(*value.as_integer_ratio())
        if not np.isfinite(value):
            raise InputError(f"{value} is not a finite number")
        if (stored := np.asarray(value)).itemsize > 8 or not any(stored.tobytes()):
            return mpq(*value.as_integer_ratio())
        mantissa, exponent = binary_parts(stored)
        return int(mantissa) * mpq(2) ** int(exponent)
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return mpq(int(value.numerator), int(value.denominator))
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item") and not isinstance(value, np.generic):
        return rational(flat_entries(value)[0])  # an array or tensor with no axes
    raise InputError(f"{_shown(value)} is not a number")


def vector(values: Iterable[object]) -> Vector:
    """The exact values of several numbers. An array or tensor may have any shape, such as an image's."""
    entries = exact_entries(values)
    if entries.dtype == object:
        return tuple(entries)
    numerators, denominator = dyadic(entries)
    bottom = mpz(denominator)
    return tuple([mpq(top, bottom) for top in numerators.tolist()])


def exact_entries(values: Iterable[object]) -> Array:
    """Like `vector`, as a flat array: of the finite floats that were given, or else of rationals."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{_shown(values)} is not a list of numbers, such as [1, '1/3']")
    if hasattr(values, "tolist"):
        flat = values = flat_entries(values)
        if type(flat) is np.ndarray and flat.dtype.kind == "f" and flat.itemsize <= 8 and np.isfinite(flat).all():
            return flat
    return np.fromiter(map(rational, values), object)


def spelled(value: mpq) -> str:
    """A number, exactly: as a decimal if one of modest length will do, and otherwise as a fraction."""
    fraction = str(value)
    if len(fraction) <= SHORT_DIGITS:
        with suppress(Inexact):
            return str(Context(SHORT_DIGITS, traps=[Inexact]).divide(int(value.numerator), int(value.denominator)))
    return fraction


def binary_parts(floats: Array) -> tuple[Array, Array]:
    """Integers m and e such that each finite float of up to 64 bits is ``m * 2 ** e``.

    They are read from its bits, because a processor that flushes subnormals, as PyTorch can make it do, takes those
    for zero in every comparison and conversion.
    """
    kind = np.finfo(floats.dtype)
    bits = floats.view(floats.dtype.str.replace("f", "i")).astype(f"i{max(4, floats.itemsize)}", copy=False)
    biased = (bits >> kind.nmant) & ((1 << kind.nexp) - 1)
    mantissas = bits & ((1 << kind.nmant) - 1) | np.minimum(biased, 1) << kind.nmant
    return np.where(bits < 0, -mantissas, mantissas), np.maximum(biased, 1) + (kind.minexp - 1 - kind.nmant)


def dyadic(floats: Array) -> tuple[Array, int]:
    """Integers, in int64 if they fit, and the least power of two over which they are some floats of up to 64 bits."""
    if not np.isfinite(floats).all():
        place = np.argwhere(~np.isfinite(floats))[0]
        raise InputError(f"entry {place.tolist()} is {floats[tuple(place)]}, not a finite number")
    mantissas, exponents = binary_parts(floats)
    nonzero = mantissas != 0
    top = int(exponents.max(initial=-(1 << 20))) + np.finfo(floats.dtype).nmant + 1
    trailing_zeros = np.bitwise_count((mantissas & -mantissas) - 1)
    mantissas, exponents = mantissas >> trailing_zeros, (exponents + trailing_zeros) * nonzero
    shift = -int(exponents.min(initial=0))
    return np.left_shift(mantissas, exponents + shift, dtype=np.int64 if top + shift < 64 else object), 1 << shift


def flat_entries(array: Any) -> Any:
    """Those of an array, or of a tensor on any device. Floats keep their type, since widening may flush them."""
    if hasattr(array, "detach") and array.is_floating_point():
        array = (array if array.element_size() >= 4 else array.float()).numpy(force=True)
    if not (isinstance(array, np.ndarray) and array.dtype.kind == "f"):
        array = np.array(array.tolist(), object)
    return array.ravel() if type(array) is np.ndarray else array.flat


def _parse(text: str) -> mpq:
    if len(text) > MAX_DIGITS:
        raise InputError(f"{_shown(text)} is longer than the limit of {MAX_DIGITS:,} digits")
    top, slash, bottom = text.replace("\N{MINUS SIGN}", "-").partition("/")
    numerator, denominator = _decimal(top, text), _decimal(bottom, text) if slash else mpq(1)
    if not denominator:
        raise InputError(f"{_shown(text)} divides by zero")
    return numerator / denominator


def _decimal(part: str, text: str) -> mpq:
    match = _DECIMAL.fullmatch(part.strip())
    if not match:
        raise InputError(f"{_shown(text)} is not a finite number; write one like -2, 0.25, 1e-3 or 1/3")
    sign, whole, fraction, exponent = match.groups("")
    power = mpz(exponent.removeprefix("+") or 0)
    if abs(power) > MAX_EXPONENT:
        raise InputError(f"the exponent of {_shown(text)} is past the limit of {MAX_EXPONENT:,}")
    value = mpz(whole + fraction) * mpq(10) ** (int(power) - len(fraction))
    return -value if sign == "-" else value


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 40 else text[:37] + "..."
