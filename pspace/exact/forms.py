"""A *form* is an affine function: exact numbers, one for each coordinate and then a constant."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

from gmpy2 import mpq

from pspace.exact.rationals import Vector

Form: TypeAlias = Any


def value_at(form: Form, point: Vector) -> mpq:
    return sum((a * x for a, x in zip(form[:-1], point, strict=True)), mpq(form[-1]))


def opposite(form: Form) -> Form:
    return [-a for a in form]


def lowest_terms(form: Iterable[int]) -> tuple[int, ...]:
    """The same for all positive multiples of an integer form."""
    entries = tuple(form)
    divisor = math.gcd(*entries)
    return entries if divisor <= 1 else tuple([a // divisor for a in entries])


def hyperplane_of(form: Iterable[int]) -> tuple[int, ...]:
    """The same for all multiples of an integer form, positive or negative."""
    entries = lowest_terms(form)
    return entries if next(filter(None, entries), 0) >= 0 else tuple(opposite(entries))
