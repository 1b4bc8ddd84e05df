"""The three spellings of an activation pattern: bits, a position, and a row of packed bytes.

All sort alike. A packed row has neuron 0 in the top bit of its first byte, and is padded to whole 64-bit words.
"""

from collections.abc import Iterable

import numpy as np

from pspace.rationals import Array


def packed_width(neurons: int) -> int:
    """The bytes in a packed row."""
    return 8 * max(1, -(-neurons // 64))


def pack(positions: Iterable[int], neurons: int) -> Array:
    """Positions as the rows of a uint8 array."""
    width = packed_width(neurons)
    data = b"".join((position << (8 * width - neurons)).to_bytes(width) for position in positions)
    return np.frombuffer(data, np.uint8).reshape(-1, width)


def unpack(row: Array, neurons: int) -> int:
    """The position of a packed row."""
    return int.from_bytes(row.tobytes()) >> (8 * len(row) - neurons)


def bits_of(position: int, neurons: int) -> tuple[int, ...]:
    return tuple(map(int, f"{position | 1 << neurons:b}"[1:]))


def position_of(bits: Iterable[int]) -> int:
    return int("".join("1" if bit else "0" for bit in bits) or "0", 2)
