"""How fast a linear form can change along an affine hull, for a step of length 1 in some norm of the inputs."""

import math
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.matrix import Matrix, inverse
from pspace.exact.rationals import Array
from pspace.exact.roots import SquareRoot
from pspace.geometry.balls import ball_vertices, checked_norm
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.support.errors import DomainError


class Steepness:
    """The dual norm of a gradient that is restricted to the hull. The same steps serve enclosures and exact numbers."""

    def __init__(self, inputs: int, norm: Any, domain: Domain | None) -> None:
        if not isinstance(domain, Domain | None):
            raise DomainError(f"expected a Domain, not {type(domain).__name__}; get one from pspace.through")
        self._norm, hull = checked_norm(norm), Hull.of(domain or Domain(), inputs)
        linear = hull.embedding.column_range(0, hull.dimension)
        self._moving, self._inputs, self.dimension = np.unique(linear.rows), inputs, hull.dimension
        self._exact: list[Array] = []  # on a slanted hull: its directions, and its unit ball in their coordinates
        if len(self._moving) > hull.dimension:
            directions = linear.dense_numerators()[self._moving]
            directions = directions * mpq(1) / abs(directions).max(axis=0)
            if self._norm == 2:
                whole = Matrix.of(directions)
                self._exact = [directions, inverse(whole.transposed() @ whole).dense()]
            else:
                self._exact = [directions, ball_vertices(directions.T, self._norm).T]
        self._enclosed = list(map(Enclosure.of, self._exact))
        self.numbers = self._exact[1].shape[1] if self._exact else 0  # that each gradient is turned into

    def directions(self) -> Array:
        """Exact columns that span the hull."""
        found = np.zeros((self._inputs, self.dimension), object)
        found[self._moving] = self._exact[0] if self._exact else np.identity(self.dimension, object)
        return found

    def of(self, gradients: Enclosure) -> Enclosure:
        return self.of_slopes(self._restricted(gradients, self._enclosed))

    def of_slopes(self, slopes: Enclosure) -> Enclosure:
        """From those along the `directions`."""
        if not self.dimension:
            return Enclosure.of(np.zeros(len(slopes)))
        found: Enclosure = self._powers(slopes, self._enclosed)
        return found.sqrt() if self._norm == 2 else found

    def exact_distances(self, values: Array, gradients: Array) -> Array:
        """Tight lower and upper bounds, in two rows, on the distances to the zeros of some exact forms."""
        bounds = np.full((2, len(values)), math.inf)
        slopes = self._restricted(gradients, self._exact)
        for k, power in enumerate(self._powers(slopes, self._exact) if self.dimension else ()):
            if power:
                ends = SquareRoot(values[k] ** 2 / power).bounds() if self._norm == 2 and values[k] else None
                lower, upper = map(Enclosure.of, ends or [abs(values[k]) / power] * 2)
                bounds[:, k] = max(lower.lower, 0), upper.upper
        return bounds

    def _restricted(self, gradients: Any, slant: list[Any]) -> Any:
        slopes = gradients[:, self._moving] if len(self._moving) < self._inputs else gradients
        return slopes @ slant[0] if slant else slopes

    def _powers(self, slopes: Any, slant: list[Any]) -> Any:
        """The steepness of each row, or in the norm 2 its square."""
        if slant:
            return (slopes @ slant[1] * slopes).sum(1) if self._norm == 2 else abs(slopes @ slant[1]).max(1)
        if self._norm == 2:
            return (slopes * slopes).sum(1)
        return abs(slopes).max(1) if self._norm == 1 else abs(slopes).sum(1)
