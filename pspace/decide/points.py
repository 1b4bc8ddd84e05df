"""Exact points of a domain, in hull coordinates."""

import random
from collections.abc import Iterator

from gmpy2 import mpq

from pspace.exact.forms import value_at
from pspace.exact.rationals import Vector
from pspace.model.hull import Hull


def center(hull: Hull) -> Vector:
    """A point of the interior."""
    if hull.rows:
        return hull.polyhedron().point()
    corner = hull.polyhedron().point()
    return tuple(
        x if lo is None or hi is None else (lo + hi) / 2 for x, (lo, hi) in zip(corner, hull.sides, strict=True)
    )


def between(start: Vector, end: Vector, share: mpq) -> Vector:
    return tuple(a + share * (b - a) for a, b in zip(start, end, strict=True))


def scattered(hull: Hull) -> Iterator[Vector]:
    """Points all over the interior, in short numbers, without end, and always the same ones."""
    generator, middle = random.Random(0), center(hull)
    while True:
        reach = mpq(2) ** generator.randint(-1, 4)
        spans = [
            (x - reach if lo is None else lo, x + reach if hi is None else hi)
            for x, (lo, hi) in zip(middle, hull.sides, strict=True)
        ]
        point = tuple(lo + (hi - lo) * mpq(generator.randint(1, 999), 1000) for lo, hi in spans)
        while any(value_at(row, point) <= 0 for row in hull.rows):
            point = between(middle, point, mpq(1, 2))
        yield point
