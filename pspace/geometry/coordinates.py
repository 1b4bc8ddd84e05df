"""The coordinates in which a batch's columns are given."""

from functools import cached_property
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import determinant
from pspace.exact.rationals import Array, Vector, vector
from pspace.exact.roots import SquareRoot, square_root
from pspace.geometry.balls import ball_vertices, checked_norm
from pspace.model.problem import Problem
from pspace.support.errors import InputError


class Coordinates:
    """The input at coordinates u is ``origin + u @ directions``, and the domain has full dimension in them.

    They are the inputs themselves, less any that the box pins, or a slice's own parameters.
    """

    def __init__(self, problem: Problem) -> None:
        self._hull, self._outputs = problem.hull, problem.network.outputs
        self.dimension = problem.dimension

    @cached_property
    def origin(self) -> Array:
        """Exact numbers, one for each input."""
        return self._hull.embedding.column_range(self.dimension, self.dimension + 1).dense()[:, 0]

    @cached_property
    def directions(self) -> Array:
        """Exact numbers, with a row for each coordinate and a column for each input."""
        return self._hull.embedding.column_range(0, self.dimension).dense().T

    @cached_property
    def unit_volume(self) -> mpq | SquareRoot:
        """The Euclidean volume, among the inputs, of the coordinates' unit cube."""
        linear = self._hull.embedding.column_range(0, self.dimension)
        return square_root(determinant(linear.transposed() @ linear))

    @cached_property
    def bounded(self) -> bool:
        """Whether the domain is."""
        return self._hull.bounds([])

    def unit_ball(self, norm: str | float) -> Array:
        """Exact rows: the vertices of the steps whose length among the inputs is at most 1, in the norm 1 or inf.

        Of two opposite vertices, it gives one.
        """
        return ball_vertices(self.directions, checked_norm(norm, ("1", "inf")))

    def to_inputs(self, points: Any) -> Array:
        """Float inputs, for coordinates along the last axis of an array."""
        return np.asarray(np.asarray(points, float) @ self.directions.astype(float) + self.origin.astype(float))

    def restricted(self, weights: Any, bias: object = 0) -> Vector:
        """``weights . x + bias`` as an exact form in the coordinates."""
        given, embedding = np.array(vector(weights), object), self._hull.embedding
        if len(given) != embedding.shape[0]:
            raise InputError(f"there are {len(given)} weights, but the network has {embedding.shape[0]} inputs")
        if self._hull.is_identity:
            return (*given, *vector([bias]))
        *slopes, constant = self._transposed.numerators_times(given[:, None])[:, 0] * mpq(1, embedding.denominator)
        return (*slopes, constant + vector([bias])[0])

    @cached_property
    def _transposed(self) -> Any:
        return self._hull.embedding.transposed()
