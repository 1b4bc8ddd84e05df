"""The sizes past which a file is refused. Those of single numbers are in `pspace.rationals`."""

from pspace.errors import InputError

MAX_BYTES = 256 << 20  # of a file, unpacked
MAX_WEIGHTS = 50_000_000  # a convolution's count at each of its positions
MAX_PRODUCTS = 200_000_000  # multiplications to fold one affine operator into those before it
MAX_NESTING = 100
MAX_UNION = 10_000


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"it holds more than the limit of {MAX_BYTES >> 20} MiB, unpacked")


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise InputError(f"it needs {count:,} or more numbers, which is past the limit of {MAX_WEIGHTS:,}")
