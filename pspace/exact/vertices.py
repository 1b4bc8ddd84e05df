"""The vertices, facets and volume of a polyhedron of full dimension, by the double description method in integers.

A point u is held as a *generator*: a positive multiple of ``(*u, 1)``. One that ends in 0 is a ray. A set of generators
or of forms is held as the bits of an integer.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from operator import mul

from gmpy2 import mpq

from pspace.exact.forms import lowest_terms, opposite
from pspace.exact.rationals import Vector
from pspace.support.stopping import give_up_if_asked

Integers = tuple[int, ...]


class DoubleDescription:
    """The set where no one of some integer `forms` is negative. It must have an interior."""

    def __init__(self, forms: Sequence[Sequence[int]], dimension: int) -> None:
        self._dimension = dimension
        self._lines = [tuple(int(i == k) for k in range(dimension + 1)) for i in range(dimension + 1)]
        self._generators: list[tuple[Integers, int]] = []  # each with the forms that are zero on it
        for number, form in enumerate([self._lines[-1], *forms]):  # form 0 keeps the last entry from being negative
            give_up_if_asked()
            self._cut(form, 1 << number)
        self._on = [
            sum(1 << k for k, (_, zeros) in enumerate(self._generators) if zeros >> number & 1)
            for number in range(len(forms) + 1)
        ]

    @property
    def bounded(self) -> bool:
        return not self._lines and not self._on[0]

    @cached_property
    def facets(self) -> list[int]:
        """The numbers of the forms that make facets. Of several for one facet, it is the first."""
        largest = _largest(self._on) if self._dimension else []
        return sorted(number - 1 for number in map(self._on.index, largest) if number)

    @cached_property
    def vertices(self) -> list[Vector]:
        """Counter-clockwise in the plane, and otherwise in lexicographic order."""
        return [self._point(k) for k in self._order]

    @property
    def incidences(self) -> list[list[bool]]:
        """For each of the `vertices`, whether it is on each of the `facets`."""
        return [[bool(self._on[facet + 1] >> k & 1) for facet in self.facets] for k in self._order]

    def volume(self) -> mpq:
        """Of a bounded one."""
        from flint import fmpz_mat

        total = mpq(0)
        for simplex in self._simplices((1 << len(self._generators)) - 1, {}):
            corners = [self._generators[k][0] for k in simplex]
            total += mpq(abs(int(fmpz_mat(corners).det())), math.prod(corner[-1] for corner in corners))
            give_up_if_asked()
        return total / math.factorial(self._dimension)

    def _cut(self, form: Sequence[int], bit: int) -> None:
        def value(vector: Integers) -> int:
            return int(sum(map(mul, form, vector)))

        def where_zero(inside: Integers, other: Integers) -> Integers:
            ours, theirs = value(inside), value(other)
            return lowest_terms([ours * b - theirs * a for a, b in zip(inside, other, strict=True)])

        if line := next(filter(value, self._lines), None):  # half of it is left, as a generator
            self._lines.remove(line)
            line = line if value(line) > 0 else tuple(opposite(line))
            self._lines = [where_zero(line, other) for other in self._lines]
            moved = [(where_zero(line, generator), zeros | bit) for generator, zeros in self._generators]
            self._generators = [*moved, (line, bit - 1)]
            return
        values, masks = [value(each) for each, _ in self._generators], [zeros for _, zeros in self._generators]
        above, below = ([k for k, at in enumerate(values) if sign * at > 0] for sign in (1, -1))
        kept = [(each, zeros | bit * (not at)) for (each, zeros), at in zip(self._generators, values, strict=True)]
        kept, least = [each for each, at in zip(kept, values, strict=True) if at >= 0], self._dimension - 1
        for i, j in product(above, below):
            common = masks[i] & masks[j]
            # Two generators share an edge just when no third is on every form that both are on.
            if common.bit_count() >= least - len(self._lines) and sum(mask & common == common for mask in masks) == 2:
                kept.append((where_zero(self._generators[i][0], self._generators[j][0]), common | bit))
        self._generators = kept

    def _point(self, k: int) -> Vector:
        *tops, bottom = self._generators[k][0]
        return tuple(mpq(top, bottom) for top in tops)

    @cached_property
    def _order(self) -> list[int]:
        finite = [] if self._lines else [k for k, (generator, _) in enumerate(self._generators) if generator[-1]]
        points = {k: self._point(k) for k in finite}
        order = sorted(finite, key=points.__getitem__)
        if self._dimension != 2 or len(order) < 3:
            return order
        # The others lie to the right of the first, or straight above it, so their slopes from it rise in turn.
        x, y = points[order[0]]
        slopes = {k: (points[k][1] - y) / (points[k][0] - x) if points[k][0] != x else math.inf for k in order[1:]}
        return [order[0], *sorted(slopes, key=slopes.__getitem__)]

    def _simplices(self, face: int, facets_of: dict[int, list[int]]) -> Iterator[list[int]]:
        """A triangulation: the face's first vertex, joined to the simplices of each facet that it is not on."""
        apex = face & -face
        if face == apex:
            yield [apex.bit_length() - 1]
            return
        if face not in facets_of:
            facets_of[face] = _largest([face & on for on in self._on if face & on != face])
        for facet in facets_of[face]:
            if not facet & apex:
                yield from ([apex.bit_length() - 1, *rest] for rest in self._simplices(facet, facets_of))


def _largest(sets: list[int]) -> list[int]:
    """The distinct ones that lie in no other."""
    distinct = set(sets)
    return [each for each in distinct if not any(each & other == each != other for other in distinct)]
