"""A domain of one or two dimensions, placed exactly in the unit square."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix, inverse
from pspace.exact.rationals import Array
from pspace.geometry.domain_layer import domain_walls
from pspace.geometry.region import Region
from pspace.model.hull import Hull
from pspace.model.problem import Problem
from pspace.support.errors import DomainError
from pspace.views.floats import chart


class Axis(NamedTuple):
    """An input, or a parameter of a slice, and its range on the domain."""

    number: int
    lo: mpq
    hi: mpq


class Viewport:
    """The square's coordinates x and y run along the `axes`. On a line, nothing depends on y."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        hull, size = problem.hull, problem.dimension
        if size not in (1, 2):
            raise DomainError(
                f"a picture needs a domain of one or two dimensions, and this one has {size}; "
                + ("pin inputs, as in --box 0:1,0:1,0:0, or take a slice with --through" if size else "widen it")
            )
        # This has the same coordinates as `hull`, and places them among the parameters of a slice.
        own = Hull.of(replace(problem.domain, origin=None, directions=()), len(problem.domain.sides))
        indices, change = chart(own)
        sides = domain_walls(hull)
        corners = _corners(sides @ change.dense())
        self.axes = [Axis(index, min(values), max(values)) for index, values in zip(indices, corners.T, strict=True)]
        stretch = np.identity(size + 1, object)
        for k, (_, lo, hi) in enumerate(self.axes):
            stretch[k, k], stretch[k, -1] = hi - lo, lo
        to_hull = change.dense() @ stretch
        self._from_hull = inverse(Matrix.of(to_hull)).dense()[:-1]
        self._hull_sides = sides
        to_hull = to_hull if size == 2 else np.insert(to_hull, 1, 0, axis=1)
        self.embedding = hull.embedding @ Matrix.of(to_hull)  # from (x, y, 1) to the network's inputs
        self.sides: Array = sides @ to_hull

    def ends(self, region: Region) -> Array:
        """The two ends in the square of a region that is a segment or a point."""
        point = np.array([*region.cell.point(), mpq(1)], object)
        ends = [point, point]
        if region.dimension:
            direction = np.array([*region.cell.directions()[0], 0], object)
            walls = np.array([*self.problem.walls(region.pattern), *self._hull_sides], object)
            ends = _segment(point, direction, walls)
        placed: Array = (np.array(ends) @ self._from_hull.T).astype(float)
        return placed if self.problem.dimension == 2 else np.insert(placed, 1, 0.5, axis=1)


def _corners(sides: Array) -> Array:
    """The vertices of the segment or polygon on which no side is negative."""
    lines: Iterable[tuple[list[object], list[object]]] = [([0, 1], [1, 0])]
    if sides.shape[1] == 3:
        lines = [([-a * c / (a * a + b * b), -b * c / (a * a + b * b), 1], [-b, a, 0]) for a, b, c in sides]
    corners = [end for at, along in lines for end in _segment(np.array(at, object), np.array(along, object), sides)]
    if not corners:
        raise _unbounded()
    return np.array(corners)[:, :-1]


def _segment(point: Array, direction: Array, walls: Array) -> list[Array]:
    """The ends of the part of a line on which no wall is negative, or none if there is no such part."""
    values, slopes = walls @ point * mpq(1), walls @ direction
    lo = max(-values[slopes > 0] / slopes[slopes > 0], default=None)
    hi = min(-values[slopes < 0] / slopes[slopes < 0], default=None)
    if (values[slopes == 0] < 0).any():
        return []
    if lo is None or hi is None:
        raise _unbounded()
    return [point + lo * direction, point + hi * direction] if lo <= hi else []


def _unbounded() -> DomainError:
    return DomainError("a picture needs a bounded domain; give one such as --box -1:1")
