"""Arrays of exact numbers as integers over one denominator, and quick products of those integers."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array, Vector, dyadic, rational

LIMB_BITS = 16
FEW_INTEGERS = 1 << 12  # such as biases, which are worth making machine words for the sake of the weights beside them
LONGEST_SUM = 1 << 21  # so many products of two limbs add up in a float64 without rounding, in any order


def scaled_to_integers(values: Array) -> tuple[Array, int]:
    """Like `common_denominator`, but the integers may be machine words."""
    if values.dtype.kind in "iu":  # all that takes words expects int64. In int8, abs(-128) is negative
        return values.astype(np.int64 if np.can_cast(values.dtype, np.int64) else object, copy=False), 1
    if values.dtype.kind == "f" and values.dtype.itemsize <= 8:
        return dyadic(values)
    exact = list(values.flat)
    if (kinds := set(map(type, exact))) <= {int}:
        return values, 1
    exact = exact if kinds == {mpq} else list(map(rational, exact))
    denominator = math.lcm(*{value.denominator for value in exact})
    scale = mpq(denominator)
    return np.array([int((value * scale).numerator) for value in exact], object).reshape(values.shape), denominator


def common_denominator(values: Array) -> tuple[Array, int]:
    """Python integers, in an object array of the same shape, and the least denominator that makes them `values`."""
    numerators, denominator = scaled_to_integers(values)
    return numerators.astype(object), denominator


class ScaledVector(Sequence[mpq]):
    """It stands for a tuple of rationals, which is made only if it is read. An image's takes as long as a count."""

    def __init__(self, numerators: Array, denominator: int) -> None:
        self.numerators, self.denominator = numerators, denominator

    @staticmethod
    def of(values: Sequence[mpq] | Array) -> "ScaledVector":
        if isinstance(values, ScaledVector):
            return values
        return ScaledVector(*common_denominator(values if isinstance(values, np.ndarray) else np.fromiter(values, "O")))

    @cached_property
    def _entries(self) -> Vector:
        return tuple(self.numerators * mpq(1, self.denominator))

    def __len__(self) -> int:
        return len(self.numerators)

    def __getitem__(self, index: Any) -> Any:
        return self._entries[index]

    def __iter__(self) -> Iterator[mpq]:
        return iter(self._entries)

    def __eq__(self, other: object) -> bool:
        return other == self._entries

    def __hash__(self) -> int:
        return hash(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)


def stacked(vectors: Sequence[Sequence[mpq] | Array]) -> tuple[Array, int]:
    """Vectors of one length as the rows of an array of integers, and their denominator."""
    rows = list(map(ScaledVector.of, vectors))
    common = math.lcm(*(row.denominator for row in rows))
    return np.stack([times(row.numerators, common // row.denominator) for row in rows]), common


def times(integers: Array, factor: int) -> Array:
    return integers if factor == 1 else integers * factor


def multiples(integers: Array, factor: int, terms: int = 1) -> Array:
    """Like `times`, for integers of any type. They are machine words if a sum of so many `terms` surely fits in one."""
    if integers.dtype != object or len(integers) < FEW_INTEGERS:
        largest = max(int(integers.max(initial=1)), -int(integers.min(initial=0)))
        if largest * factor * terms < 2**63:
            return integers.astype(np.int64, copy=False) * factor
    return times(integers.astype(object, copy=False), factor)
