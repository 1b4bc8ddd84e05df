"""Arrays of long integers as *limbs*: digits in base 2^16, from -2^15 up to 2^15, along a first axis, the lowest first.

Products of limbs add up in float64 without rounding, so a matrix product can carry any precision.
"""

from collections.abc import Iterable

import numpy as np

from pspace.exact.integers import LIMB_BITS, LONGEST_SUM
from pspace.exact.rationals import Array

HALF = 1 << LIMB_BITS - 1  # no limb is larger in size


def limbs_for(bits: int) -> int:
    """How many hold any integer of at most 2 ** bits in size."""
    return max(bits + 1, 0) // LIMB_BITS + 1


def to_limbs(integers: Array) -> Array:
    if integers.dtype == object and 4 * np.count_nonzero(present := integers.astype(bool)) < 3 * integers.size:
        limbs = to_limbs(integers[present])
        found = np.zeros((len(limbs), *integers.shape), np.int16)
        found[:, present] = limbs
        return found
    count = limbs_for(max(int(integers.max(initial=0)), -int(integers.min(initial=0))).bit_length())
    if count <= 4:
        digits = (integers.ravel().astype("<i8").view("<u8") + np.uint64(_offset(4))).view("<u2").reshape(-1, 4)
    else:
        offset, size = _offset(count), 2 * count
        spelled = b"".join([(each + offset).to_bytes(size) for each in integers.ravel().tolist()])
        digits = np.frombuffer(spelled, ">u2").reshape(-1, count)[:, ::-1]
    return np.array(digits[:, :count].T ^ np.uint16(HALF), np.int16, order="C").reshape(count, *integers.shape)


def from_limbs(limbs: Array) -> Array:
    """Python integers, in an object array."""
    found, present = np.zeros(limbs.shape[1:], object), limbs.any(axis=0)
    digits = (limbs[::-1, present].T.view(np.uint16) ^ np.uint16(HALF)).astype(">u2", order="C")
    rows = digits.view(f"V{2 * len(limbs)}").ravel().tolist()
    found[present] = np.fromiter(map(int.from_bytes, rows), object, len(rows)) - _offset(len(limbs))
    return found


def carry(sums: Iterable[Array | int], limbs: Array) -> None:
    """Fill `limbs` from whole numbers of any size up to 2^53, one array for each place.

    The last carry is dropped, so the result is right modulo the base to the power of the number of limbs.
    """
    rest = np.zeros(limbs.shape[1:], np.int64)
    for limb, each in zip(limbs, sums, strict=True):
        np.add(rest, each, out=rest, dtype=np.int64, casting="unsafe")
        limb[...] = rest  # which keeps the low bits
        rest += HALF
        rest >>= LIMB_BITS


def dense_product(first: Array, second: Array) -> Array:
    """Of two arrays of integers, as Python integers."""
    assert len(second) <= LONGEST_SUM
    left, right = to_limbs(first).astype(float), to_limbs(second).astype(float)
    sums = np.zeros((len(left) + len(right) + 2, len(first), second.shape[1]), np.int64)
    for place, limb in enumerate(right):
        parts = (left @ limb).astype(np.int64)
        sums[place : place + len(left)] += parts & 2 * HALF - 1
        sums[place + 1 : place + 1 + len(left)] += parts >> LIMB_BITS
    carry(sums, limbs := np.empty(sums.shape, np.int16))
    return from_limbs(limbs)


def inner_products(first: Array, second: Array) -> Array:
    """Of each row of one matrix of integers with each of another. Both are limbs as floats. It suits few results."""
    assert first.shape[-1] <= LONGEST_SUM
    # Unlike a matrix product, this wakes no threads.
    parts = np.vecdot(first[:, :, None, None], second).astype(np.int64)
    sums = np.zeros((first.shape[1], second.shape[1], len(first) + len(second) - 1), np.int64)
    for place, part in enumerate(parts):
        sums[:, :, place : place + len(second)] += part.transpose(0, 2, 1)
    return np.asarray(sums.astype(object) @ np.array([1 << LIMB_BITS * k for k in range(sums.shape[2])], object))


def _offset(count: int) -> int:
    """The number that makes every digit positive."""
    return int.from_bytes(HALF.to_bytes(2) * count)
