"""Conversion between float types that keeps subnormal numbers, even where the processor is set to flush them."""

from fractions import Fraction

import numpy as np
from numpy.typing import DTypeLike

from pspace.exact.matrix import common_denominator
from pspace.exact.rationals import Array

_LEAST_NORMAL = 2.0**-126  # of a float32, the only type whose subnormals another type holds and a processor flushes


def converted(values: Array, dtype: DTypeLike) -> Array:
    """``values.astype(dtype)``, as IEEE 754 has it."""
    result = values.astype(dtype)
    if values.dtype.kind != "f" or values.dtype == result.dtype:
        return result
    small = np.abs(values) < _LEAST_NORMAL
    numerators, denominator = common_denominator(values[small])
    if result.dtype == np.float32:
        steps = np.array([round(Fraction(abs(top) << 149, denominator)) for top in numerators], np.uint32)
        result.view(np.uint32)[small] = steps | np.signbit(values[small]).astype(np.uint32) << 31
    else:
        result[small] = numerators != 0 if result.dtype == bool else numerators / denominator
    return result
