"""Proper regions in integers, for hooks that compare the facets of many."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from pspace.exact.forms import lowest_terms, opposite
from pspace.exact.integers import common_denominator
from pspace.exact.rationals import Array
from pspace.geometry.cells import integer_sides
from pspace.geometry.columns import Columns
from pspace.geometry.fallback import EXACT_ROWS
from pspace.model.patterns import pack, position_of, unpack
from pspace.model.problem import Problem


class Shape:
    """A closed proper region, in the `Census.dimensions` coordinates that the search uses.

    A form is a slope for each coordinate and then a constant. The point u is a positive multiple of ``(*u, 1)``. Both
    are integers in lowest terms.
    """

    def __init__(self, position: int, columns: Columns, row: int) -> None:
        self.position, self._columns, self._row = position, columns, row

    @cached_property
    def function(self) -> tuple[int, ...]:
        """Equal for two regions just when their functions are."""
        return tuple(self._columns.output_sums[self._row].ravel().tolist())

    @cached_property
    def neighbours(self) -> list[int]:
        """The position of the region across each facet that it shares with another."""
        columns = self._columns
        return [unpack(row, columns.problem.network.neurons) for row in columns.neighbours[self._shared[0]]]

    @property
    def facet_names(self) -> list[bytes]:
        """For each of those facets, a name that only the region across it shares. They cost less than `neighbours`."""
        masks = self._columns.walls.masks[self._shared[0]]
        return [row.tobytes() for row in np.hstack([masks, self._columns.packed[self._row] & ~masks])]

    @cached_property
    def forms(self) -> list[tuple[int, ...]]:
        """For each of those facets, the form that is zero on it and positive inside."""
        forms = self._columns.cells[self._row].forms
        return [lowest_terms(forms[wall]) for wall in self._shared[1].tolist()]

    @property
    def sides(self) -> Sequence[Sequence[int]]:
        """The forms that are not negative on the domain, and those of its facets at which a condition ends."""
        problem = self._columns.problem
        forms = self._columns.cells[self._row].forms if problem.required else []
        ends = [lowest_terms(form) for wall, form in enumerate(forms) if wall not in self._shared[1]]
        return problem.derived(integer_sides) + list(map(list, ends))

    def crosses(self, form: Sequence[int]) -> bool:
        """Whether a form is negative somewhere on it."""
        return self._columns.cells[self._row].closure.cut(opposite(form), strict=True) is not None

    def point_on(self, form: Sequence[int]) -> tuple[int, ...]:
        """A point in the relative interior of the facet with that form. It depends on the region alone."""
        facet = self._columns.cells[self._row].closure.within([opposite(form)])
        return lowest_terms(common_denominator(np.array([*facet.point(), 1], object))[0].tolist())

    @cached_property
    def _shared(self) -> tuple[Array, Array]:
        return self._columns.shared_by(self._row)


def shapes_at(problem: Problem, positions: Iterable[int]) -> Iterator[Shape]:
    """In order of position. What is asked of one is worked out for several."""
    ordered, ending = sorted(set(positions)), position_of(problem.required)
    for start in range(0, len(ordered), EXACT_ROWS):
        part = ordered[start : start + EXACT_ROWS]
        columns = Columns(problem, pack((each << len(problem.required) | ending for each in part), problem.neurons))
        yield from (Shape(position, columns, row) for row, position in enumerate(part))
