"""The one scheme by which primes are chosen for arithmetic with residues. Stored fingerprints depend on it."""

from collections.abc import Iterator

from gmpy2 import is_prime


def primes_up_to(limit: int) -> Iterator[int]:
    """From the largest down."""
    return filter(is_prime, range(limit, 1, -1))


def primes_past(bound: int, limit: int) -> list[int]:
    """The first of the `primes_up_to` a limit: at least one, and so many that their product is above a bound."""
    primes, chosen, product = primes_up_to(limit), list[int](), 1
    while not chosen or product <= bound:
        chosen.append(next(primes))
        product *= chosen[-1]
    return chosen
