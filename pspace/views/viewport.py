"""A domain of one or two dimensions, placed exactly in the unit square, where floats can draw it whatever its size."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix, common_denominator
from pspace.exact.rationals import Vector, vector
from pspace.exact.vertices import DoubleDescription
from pspace.geometry.domain_layer import domain_walls
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.model.problem import Problem
from pspace.views.partition import check_bounded
from pspace.views.precision import chart


class Axis(NamedTuple):
    """An input, or a parameter of a slice, and its range on the domain."""

    number: int
    lo: mpq
    hi: mpq


class Viewport:
    """`problem` has the same regions as the one given, in coordinates that run from 0 to 1 along the `axes`."""

    def __init__(self, problem: Problem) -> None:
        check_bounded(problem, "a picture", "pin inputs, as in --box 0:1,0:1,0:0, or take a slice with --through")
        # This has the same coordinates as the problem's hull, and places them among the parameters of a slice.
        self._own = own = Hull.of(replace(problem.domain, origin=None, directions=()), len(problem.domain.sides))
        indices, change = chart(own)
        sides = domain_walls(problem.hull) @ change.dense()
        shape = DoubleDescription([common_denominator(side)[0].tolist() for side in sides], problem.dimension)
        corners = np.array(shape.vertices, object)
        lows, highs = corners.min(axis=0), corners.max(axis=0)
        self.axes = list(map(Axis, indices, lows, highs))
        self.outline = ((corners - lows) / (highs - lows)).astype(float)  # the domain's corners, in order
        stretch = np.diag([*(highs - lows), mpq(1)])
        stretch[:-1, -1] = lows
        *directions, origin = map(tuple, (problem.hull.embedding @ change @ Matrix.of(stretch)).dense().T)
        slanted = tuple(tuple(side) for side in sides[shape.facets] @ stretch if np.count_nonzero(side[:-1]) > 1)
        square = Domain(((mpq(0), mpq(1)),), slanted, origin, tuple(directions), where=problem.domain.where)
        self.problem = Problem(replace(problem.network, input_ranges=None), square, problem.engine)

    def placed(self, point: Vector) -> list[float]:
        """A point, given in the domain's coordinates, in the unit square."""
        parameters = self._own.lift_point(vector(point))
        return [float((parameters[number] - lo) / (hi - lo)) for number, lo, hi in self.axes]
