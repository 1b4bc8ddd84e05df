"""Arrays in the shapes that the compiled code reads."""

import math
from typing import Any

import numpy as np

from pspace.exact.rationals import Array


def aligned_zeros(*shape: int, dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line. Pages that are never written take no memory."""
    count = math.prod(shape)
    memory = np.zeros(count + 16, dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + count].reshape(shape)


def in_groups(matrices: Array, lanes: int = 8) -> Array:
    """The rows of each matrix in groups of `lanes`, each group stored column by column."""
    *stack, height, width = matrices.shape
    whole, rest = divmod(height, lanes)
    grouped = aligned_zeros(*stack, whole + (rest > 0), width, lanes, dtype=matrices.dtype)
    grouped[..., :whole, :, :] = matrices[..., : height - rest, :].reshape(*stack, whole, lanes, width).swapaxes(-1, -2)
    if rest:
        grouped[..., -1, :, :rest] = matrices[..., -rest:, :].swapaxes(-1, -2)
    return grouped


def bands_of(grouped: Array) -> Array:
    """For each group of a matrix, the range of the columns outside which it is zero."""
    read = np.pad(grouped.any(axis=2), [(0, 0), (0, 1)])
    first, end = read.argmax(axis=1), read.shape[1] - read[:, ::-1].argmax(axis=1)
    return np.column_stack([first, end * read.any(axis=1)])
