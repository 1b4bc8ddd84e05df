"""The CRC-32 of some bytes from those of their parts, so that only workers need to read the parts.

A checksum is a polynomial over GF(2) with the constant term in its highest bit. To append n bytes multiplies it by
x^(8n), modulo the CRC's own polynomial, and adds the checksum of those bytes.
"""

from functools import cache

_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31


def shift(size: int) -> int:
    """The factor for appending so many bytes."""
    factor = _ONE
    for bit in range(size.bit_length()):
        if size >> bit & 1:
            factor = times(factor, _squared(bit + 3))
    return factor


def times(factor: int, checksum: int) -> int:
    product = 0
    for bit in f"{factor:032b}".rstrip("0"):
        if bit == "1":
            product ^= checksum
        checksum = checksum >> 1 ^ _POLYNOMIAL if checksum & 1 else checksum >> 1
    return product


@cache
def _squared(often: int) -> int:
    """x^(2^often)."""
    return times(_squared(often - 1), _squared(often - 1)) if often else _ONE >> 1
