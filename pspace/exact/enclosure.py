"""Floats with proved error bounds, and arithmetic that keeps the bounds true."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pspace.exact.rationals import Array

ULP = 2.0**-52  # twice the relative error of one rounding
TINY = 2.0**-1000  # more than a sum can lose to underflow, even where the processor flushes subnormals


# An overflow gives an infinite or undefined error, which `lower` and `upper` take for no bound at all.
_quiet = np.errstate(all="ignore")


@dataclass(frozen=True, eq=False)
class Enclosure:
    """Each true number is within its entry of `errors` from its entry of `values`. An error of 0 means it is exact.

    >>> from gmpy2 import mpq
    >>> third = Enclosure.of(mpq(1, 3))
    >>> bool(third.lower < mpq(1, 3) < third.upper), float((third - third).values)
    (True, 0.0)
    """

    values: Array
    errors: Array

    __array_ufunc__ = None  # so that an array on the left leaves the arithmetic to this class

    @staticmethod
    def of(numbers: Any) -> "Enclosure":
        """Around exact numbers, in an array of any shape. Floats are taken as exact."""
        if isinstance(numbers, Enclosure):
            return numbers
        exact = np.asarray(numbers)
        if exact.dtype.kind == "f":
            return Enclosure(exact.astype(float), np.zeros(exact.shape))
        pairs = np.array([_nearest(number) for number in exact.astype(object).flat], float).reshape(*exact.shape, 2)
        return Enclosure(pairs[..., 0], pairs[..., 1])

    @staticmethod
    def unknown(*shape: int) -> "Enclosure":
        return Enclosure(np.zeros(shape), np.full(shape, math.inf))

    @staticmethod
    def concatenate(parts: Sequence["Enclosure"]) -> "Enclosure":
        if len(parts) == 1:
            return parts[0]
        return Enclosure(
            np.concatenate([each.values for each in parts]), np.concatenate([each.errors for each in parts])
        )

    @staticmethod
    @_quiet
    def between(lower: Array, upper: Array) -> "Enclosure":
        middle = np.where(lower == upper, lower, lower / 2 + upper / 2)
        reach = np.maximum(upper - middle, middle - lower) * (1 + ULP) + TINY
        return Enclosure(middle, np.where(lower == upper, 0.0, reach))

    @property
    @_quiet
    def lower(self) -> Array:
        ends = np.where(self.errors == 0, self.values, np.nextafter(self.values - self.errors, -math.inf) - TINY)
        return np.where(np.isnan(ends), -math.inf, ends)

    @property
    def upper(self) -> Array:
        return 0.0 - (-self).lower

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Enclosure":
        return Enclosure(self.values[index], self.errors[index])

    def __setitem__(self, index: Any, entries: "Enclosure") -> None:
        self.values[index], self.errors[index] = entries.values, entries.errors

    def __neg__(self) -> "Enclosure":
        return Enclosure(-self.values, self.errors)

    def __abs__(self) -> "Enclosure":
        return Enclosure(abs(self.values), self.errors)

    @_quiet
    def __add__(self, other: Any) -> "Enclosure":
        other = Enclosure.of(other)
        return _rounded(self.values + other.values, self.errors + other.errors, self._size + other._size, 1)

    def __sub__(self, other: Any) -> "Enclosure":
        return self + -Enclosure.of(other)

    def __rsub__(self, other: Any) -> "Enclosure":
        return (-self).__add__(other)

    @_quiet
    def __mul__(self, other: Any) -> "Enclosure":
        return self._product(Enclosure.of(other), np.multiply, 1)

    @_quiet
    def __matmul__(self, other: Any) -> "Enclosure":
        return self._product(Enclosure.of(other), np.matmul, self.shape[-1])

    __radd__, __rmul__ = __add__, __mul__

    @_quiet
    def __truediv__(self, other: Any) -> "Enclosure":
        other = Enclosure.of(other)
        least, inverse = abs(other).lower, 1 / other.values
        inherited = np.where(least > 0, other.errors / least * abs(inverse), math.inf)
        return self * _rounded(inverse, inherited, abs(inverse) + TINY, 1)

    @_quiet
    def sum(self, axis: int | tuple[int, ...] | None = None) -> "Enclosure":
        values = self.values.sum(axis)
        return _rounded(values, self.errors.sum(axis), self._size.sum(axis), self.values.size // max(values.size, 1))

    def max(self, axis: int | tuple[int, ...] | None = None) -> "Enclosure":
        return Enclosure.between(self.lower.max(axis), self.upper.max(axis))

    @_quiet
    def sqrt(self) -> "Enclosure":
        """Of numbers that are known not to be negative."""
        return Enclosure.between(np.sqrt(np.maximum(self.lower, 0)) * (1 - ULP), np.sqrt(self.upper) * (1 + ULP))

    @property
    def _size(self) -> Array:
        return np.asarray(abs(self.values) + self.errors)

    def _product(self, other: "Enclosure", multiply: Callable[[Array, Array], Array], terms: int) -> "Enclosure":
        inherited = multiply(abs(self.values), other.errors) + multiply(self.errors, other._size)
        # A product of sizes may underflow, so whether any term is there at all is asked separately.
        present = multiply(np.sign(self._size), np.sign(other._size))
        size = multiply(self._size, other._size) + TINY * present
        return _rounded(multiply(self.values, other.values), inherited, size, terms)


def _rounded(values: Array, inherited: Array, size: Array, terms: int) -> Enclosure:
    """Sums of so many `terms`, whose absolute values add up to at most `size`. One with no terms is exactly zero."""
    slack = (terms + 4) * ULP
    return Enclosure(values, inherited * (1 + slack) + size * slack + TINY * (size != 0))


def _nearest(number: Any) -> tuple[float, float]:
    try:
        value = float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf, math.inf
    if abs(value) < TINY:
        return (value, 2 * TINY) if number else (0.0, 0.0)
    return value, 0.0 if value == number else abs(value) * ULP + TINY
