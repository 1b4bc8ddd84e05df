"""How fast a linear form can change along an affine hull, for a step of length 1 in some norm of the inputs."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.forms import hyperplane_of
from pspace.exact.matrix import Matrix, determinant, inverse
from pspace.exact.rationals import Array
from pspace.exact.roots import SquareRoot
from pspace.exact.vertices import DoubleDescription
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.support.errors import DomainError, InputError

NORMS = {"1": 1, "2": 2, "inf": math.inf}
MAX_CORNERS = 10_000


class Steepness:
    """The dual norm of a gradient that is restricted to the hull. The same steps serve enclosures and exact numbers."""

    def __init__(self, inputs: int, norm: Any, domain: Domain | None) -> None:
        if (name := str(norm).removesuffix(".0")) not in NORMS:
            raise InputError(f"there is no norm {norm!r} here; choose 1, 2 or inf")
        if not isinstance(domain, Domain | None):
            raise DomainError(f"expected a Domain, not {type(domain).__name__}; get one from pspace.through")
        self._norm, hull = NORMS[name], Hull.of(domain or Domain(), inputs)
        linear = hull.embedding.column_range(0, hull.dimension)
        self._moving, self._inputs, self.dimension = np.unique(linear.rows), inputs, hull.dimension
        self._exact: list[Array] = []  # on a slanted hull: its directions, and its unit ball in their coordinates
        if len(self._moving) > hull.dimension:
            directions = linear.dense_numerators()[self._moving]
            directions = directions * mpq(1) / abs(directions).max(axis=0)
            whole = Matrix.of(directions)
            ball = inverse(whole.transposed() @ whole).dense() if self._norm == 2 else _corners(whole, self._norm)
            self._exact = [directions, ball]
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


def _corners(directions: Matrix, norm: float) -> Array:
    """Columns u for which ``directions @ u`` has the norm 1. Every vertex of that ball is one, or the opposite."""
    rows, size = directions.dense_numerators(), directions.shape[1]
    planes = sorted(set(map(hyperplane_of, rows.tolist())))
    if (math.comb(len(planes), size - 1) if norm == 1 else math.comb(2 * len(planes), size // 2)) > MAX_CORNERS:
        raise DomainError(
            f"on this slanted hull of {size} dimensions, a ball in the norm {norm} may have over {MAX_CORNERS:,} "
            "vertices; choose the norm 2, or fewer dimensions"
        )
    if norm == math.inf:
        sides = [(*(sign * row), directions.denominator) for row in rows for sign in (1, -1)]
        return np.array(DoubleDescription(sides, size).vertices, object).T
    # The norm 1 bends only where an input does not move, so at a vertex size - 1 independent ones stay put.
    lines = [_normal(np.array(still, object).reshape(size - 1, size)) for still in combinations(planes, size - 1)]
    steps = (line * mpq(directions.denominator, abs(rows @ line).sum()) for line in lines if line.any())
    return np.array(list(steps), object).T


def _normal(rows: Array) -> Array:
    """Integers that are perpendicular to n - 1 rows of n integers. They are all zero if the rows are dependent."""
    minors = (determinant(Matrix.of(np.delete(rows, k, axis=1))) for k in range(rows.shape[1]))
    return np.array([(-1) ** k * int(minor) for k, minor in enumerate(minors)], object)
