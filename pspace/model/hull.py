"""Coordinates on a domain's affine hull, in which the domain has full dimension."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from gmpy2 import mpq, mpz

from pspace.exact.forms import Form, value_at
from pspace.exact.integers import common_denominator, stacked
from pspace.exact.matrix import Matrix, independent_rows, inverse
from pspace.exact.rationals import Array, Vector
from pspace.exact.simplex import Polyhedron, Side
from pspace.model.domain import Domain
from pspace.support.errors import DomainError


@dataclass(frozen=True, eq=False)
class Hull:
    """The input at hull coordinates u is ``embedding @ (*u, 1)``. In the domain, u is within `sides` and `rows`."""

    embedding: Matrix
    sides: tuple[Side, ...]
    rows: tuple[Vector, ...]

    @staticmethod
    def of(domain: Domain, inputs: int) -> "Hull":
        domain = domain.fitted(inputs)
        if domain.origin is None:
            embedding = Matrix.selection(range(inputs), inputs + 1)
        else:
            columns, denominator = stacked([*domain.directions, domain.origin])
            embedding = Matrix.over(columns.T, denominator)
        hull = Hull(embedding, domain.sides, domain.rows)._without_pinned_sides()
        return hull._without_implicit_equations() if hull.rows else hull

    @property
    def dimension(self) -> int:
        return len(self.sides)

    def side_forms(self) -> list[Vector]:
        """The finite ends of the sides, as forms that are not negative on the domain."""
        zeros = (mpq(0),) * self.dimension
        return [
            (*zeros[:k], mpq(inward), *zeros[k + 1 :], -inward * end)
            for k, side in enumerate(self.sides)
            for end, inward in zip(side, (1, -1), strict=True)
            if end is not None
        ]

    def polyhedron(self, *, long_steps: bool = True) -> Polyhedron:
        """The domain, in hull coordinates."""
        whole = Polyhedron(self.sides, long_steps=long_steps)
        for row in self.rows:
            part = whole.cut(row)
            if part is None:
                raise DomainError("the domain is empty: no point meets all of its inequalities")
            whole = part
        return whole

    @cached_property
    def is_box(self) -> bool:
        """Whether every side has two ends. The `rows` may cut it further."""
        return all(lo is not None and hi is not None for lo, hi in self.sides)

    @cached_property
    def cube(self) -> tuple[Array, Array, int]:
        """A box's middle and half of each side's length, as integers, and their denominator."""
        ends, denominator = common_denominator(np.fromiter(chain.from_iterable(self.sides), object))
        return ends[1::2] + ends[::2], ends[1::2] - ends[::2], 2 * denominator

    def bounds(self, forms: Sequence[Form]) -> bool:
        """Whether the part of the domain where some forms are not negative, which must not be empty, is bounded."""
        if self.is_box:
            return True
        rays = [(*form[:-1], 0) for form in (*forms, *self.side_forms(), *self.rows)]
        return len(rays) > self.dimension and Polyhedron([(None, None)] * self.dimension).within(rays).dimension == 0

    def lift_sums(self, sums: Array, scale: int) -> list[Vector]:
        """Like `lift_forms`, for integer forms over a common denominator."""
        if not self.is_identity:
            sums, scale = self._chart.numerators_times(sums.T).T, scale * self._chart.denominator
        bottom = mpz(scale)
        return [tuple([mpq(top, bottom) for top in row]) for row in sums.tolist()]

    @cached_property
    def is_identity(self) -> bool:
        embedding = self.embedding
        square = embedding.shape[0] == self.dimension == len(embedding.rows)
        return (
            square
            and (embedding.rows == embedding.columns).all()
            and set(embedding.numerators) <= {embedding.denominator}
        )

    def lift_point(self, point: Vector) -> Vector:
        """The network's input at some hull coordinates."""
        if self.is_identity:
            return point
        sums = self.embedding.numerators_times(np.array([*point, 1], object)[:, None])[:, 0]
        return tuple(sums * mpq(1, self.embedding.denominator))

    def lift_forms(self, forms: Array) -> Array:
        """Forms in hull coordinates as forms in the network's inputs. Those that agree on the hull come out equal."""
        return np.asarray(self._chart.numerators_times(forms.T).T * mpq(1, self._chart.denominator))

    def lift_matrix(self, forms: Matrix) -> Matrix:
        """Like `lift_forms`, for sparse ones."""
        return forms if self.is_identity else forms @ self._chart.transposed()

    def coordinates(self, point: Vector) -> Vector:
        """The hull coordinates of an input. Raises DomainError unless it is in the domain."""
        if len(point) != self.embedding.shape[0]:
            raise DomainError(f"the point has {len(point)} coordinates, but there are {self.embedding.shape[0]} inputs")
        sums = self._chart.transposed().numerators_times(np.array([*point, 1], object)[:, None])[:-1, 0]
        found = tuple(sums * mpq(1, self._chart.denominator))
        within = all(
            (lo is None or lo <= u) and (hi is None or u <= hi) for u, (lo, hi) in zip(found, self.sides, strict=True)
        )
        if not within or self.lift_point(found) != point or any(value_at(row, found) < 0 for row in self.rows):
            raise DomainError("the point lies outside the domain")
        return found

    @cached_property
    def _chart(self) -> Matrix:
        """Column k is hull coordinate k as a form in the first inputs that determine it. The last column is 1."""
        inputs, columns = self.embedding.shape
        extended = _with_constant(self.embedding)
        linear = self.embedding.column_range(0, self.dimension)
        if len(linear.rows) == self.dimension == len(set(linear.rows)) and set(linear.numerators) <= {
            linear.denominator
        }:
            # Each coordinate is an input, as on a box: a wide one is spared a dense inverse.
            picks = Matrix.selection(linear.rows[np.argsort(linear.columns)], inputs + 1)
            offsets = (picks @ extended).column_range(self.dimension, columns)
            if not len(offsets.rows):
                return _with_constant(picks).transposed()
        dense = extended.dense()
        chosen = [*independent_rows(dense[:-1, :-1]), inputs]
        return (inverse(Matrix.of(dense[chosen])) @ Matrix.selection(chosen, inputs + 1)).transposed()

    def _without_pinned_sides(self) -> "Hull":
        free = [k for k, (lo, hi) in enumerate(self.sides) if lo is None or lo != hi]
        if len(free) == self.dimension:
            return self
        pins = Matrix.of([[lo if lo is not None and lo == hi else 0] for lo, hi in self.sides])
        spread = Matrix.selection(free, self.dimension).transposed()
        change = Matrix.assemble((self.dimension, len(free) + 1), [(0, 0, spread), (0, len(free), pins)])
        return self._substituted(change, tuple(self.sides[k] for k in free), list(self.rows))

    def _without_implicit_equations(self) -> "Hull":
        if self.polyhedron().dimension == self.dimension:
            return self._substituted(
                Matrix.selection(range(self.dimension), self.dimension + 1), self.sides, list(self.rows)
            )
        whole = self.polyhedron(long_steps=False)  # stored fingerprints are in the coordinates that Bland's rule gives
        change = Matrix.of([*whole.directions(), whole.point()]).transposed()
        return self._substituted(change, ((None, None),) * whole.dimension, [*self.side_forms(), *self.rows])

    def _substituted(self, change: Matrix, sides: tuple[Side, ...], rows: list[Vector]) -> "Hull":
        """In new coordinates v, where ``u = change @ (*v, 1)``. Rows that then always hold are left out."""
        square = _with_constant(change)
        moved = map(tuple, (Matrix.of(rows) @ square).dense() if rows else [])
        return Hull(self.embedding @ square, sides, tuple(row for row in moved if any(row[:-1]) or row[-1] < 0))


def _with_constant(affine: Matrix) -> Matrix:
    """An affine map that also passes on its constant 1."""
    rows, columns = affine.shape
    return Matrix.assemble((rows + 1, columns), [(0, 0, affine), (rows, 0, Matrix.selection([columns - 1], columns))])
