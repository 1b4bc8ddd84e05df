"""Counts may have more digits than Python converts to or from text by default."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def any_number_of_digits() -> Iterator[None]:
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        yield
    finally:
        sys.set_int_max_str_digits(limit)
