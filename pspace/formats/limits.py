"""The sizes past which a file is refused. Those of single numbers are in `pspace.exact.rationals`."""

from collections.abc import Iterable

from gmpy2 import lcm, mpz

from pspace.exact.rationals import Vector
from pspace.support.errors import InputError

MAX_BYTES = 256 << 20  # of a file, unpacked
MAX_WEIGHTS = 50_000_000  # a large convolution's count once, with each entry of its windows
MAX_CONVOLVED = 1_000_000_000  # multiplications in the convolutions of one forward pass
MAX_PRODUCTS = 200_000_000  # multiplications to fold one affine operator into those before it
MAX_DENOMINATOR_DIGITS = 50_000  # of a layer's common denominator
MAX_NESTING = 100
MAX_UNION = 10_000


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"it holds more than the limit of {MAX_BYTES >> 20} MiB, unpacked")


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise InputError(f"it needs {count:,} or more numbers, which is past the limit of {MAX_WEIGHTS:,}")


def check_convolved(count: int) -> None:
    if count > MAX_CONVOLVED:
        raise InputError(
            f"its convolutions take {count:,} or more multiplications, which is past the limit of {MAX_CONVOLVED:,}"
        )


def check_denominators(rows: Iterable[Vector]) -> None:
    """A matrix is held over one denominator, so many unlike ones would make each of its entries enormous."""
    common = mpz(1)
    for denominator in {value.denominator for row in rows for value in row}:
        common = lcm(common, denominator)
        if common.num_digits() > MAX_DENOMINATOR_DIGITS:
            raise InputError(
                f"the common denominator of its fractions is past the limit of {MAX_DENOMINATOR_DIGITS:,} digits; "
                "write them as decimals, or with fewer different denominators"
            )
