"""The three spellings of an activation pattern: bits, a position, and a row of packed bytes.

All sort alike. A packed row has neuron 0 in the top bit of its first byte, and is padded to whole 64-bit words.
"""

from collections.abc import Iterable

import numpy as np

from pspace.exact.rationals import Array

_DIGITS, _BITS = bytes.maketrans(b"\0\1", b"01"), bytes.maketrans(b"01", b"\0\1")
_FIRST_BIT = np.array([8 - byte.bit_length() for byte in range(256)])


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


def as_text(rows: Array) -> Array:
    """Each row as one string of bytes. Packed patterns then sort in pattern order."""
    return np.ascontiguousarray(rows).view(f"S{rows.shape[1] * rows.itemsize}")[:, 0]


def pattern_order(packed: Array) -> Array:
    return np.argsort(as_text(packed), kind="stable")


def bits_of(position: int, neurons: int) -> tuple[int, ...]:
    return tuple(f"{position | 1 << neurons:b}"[1:].encode().translate(_BITS))


def position_of(bits: Iterable[int]) -> int:
    return int(bytes(iter(bits)).translate(_DIGITS) or b"0", 2)


def bit_rows(packed: Array, neurons: int) -> Array:
    """Packed rows as a uint8 array with a column for each neuron."""
    return np.unpackbits(packed, axis=-1, count=neurons)


def bits_at(packed: Array, rows: Array, neurons: Array) -> Array:
    """Whether ``neurons[k]`` is on in ``packed[rows[k]]``."""
    return np.asarray(packed[rows, neurons // 8] >> (7 - neurons % 8) & 1 == 1)


def packed_rows(bits: Array) -> Array:
    """The opposite of `bit_rows`."""
    packed = np.zeros((len(bits), packed_width(bits.shape[1])), np.uint8)
    packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1)
    return packed


def words_of(packed: Array) -> Array:
    """Packed rows as 64-bit numbers, which also sort alike."""
    return np.ascontiguousarray(packed).view(">u8").astype(np.uint64)


def packed_of(words: Array) -> Array:
    return words.astype(">u8", order="C").view(np.uint8)


def bit_counts(packed: Array) -> Array:
    counts: Array = np.bitwise_count(packed.view(np.uint64)).sum(axis=1)
    return counts


def first_bits(packed: Array) -> Array:
    """The first neuron that each row marks."""
    first_bytes = (packed != 0).argmax(axis=1)
    bits: Array = 8 * first_bytes + _FIRST_BIT[packed[np.arange(len(packed)), first_bytes]]
    return bits
