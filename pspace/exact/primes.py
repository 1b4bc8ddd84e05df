"""The one scheme by which primes are chosen for arithmetic with residues. Stored fingerprints depend on it."""

from collections.abc import Iterator

from gmpy2 import is_prime


def primes_up_to(limit: int) -> Iterator[int]:
    """From the largest down."""
    return filter(is_prime, range(limit, 1, -1))
