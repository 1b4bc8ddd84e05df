"""The cells of one hidden layer in the whole space, counted by deletion and restriction, in exact arithmetic.

Hyperplane i adds a cell for each cell that the earlier ones make on it. Applying that again on each hyperplane leads to
a tree of flats, with one node for each cell. A node is a *set* of hyperplanes, each named by the first of those that
coincide with it on the flat so far. Its *position* has bit i - 1 for name i. Name 0 is the hyperplane at infinity.

So a count is a range of positions, as a listing is, though these say nothing of which neurons are on.
"""

import random
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from pspace.exact.forms import hyperplane_of, opposite, value_at
from pspace.exact.matrix import Matrix, independent_rows, inverse
from pspace.exact.simplex import Polyhedron
from pspace.model.problem import Problem
from pspace.support.stopping import give_up_if_asked

# The distinct hyperplanes on a flat, in order, each with its name.
Hyperplanes: TypeAlias = dict[tuple[int, ...], int]

STEP_SECONDS = 0.02
PROJECTED = range(12, 65)  # fewer neurons are quick to list, and more are slow to solve for


def is_arrangement(problem: Problem) -> bool:
    """Whether the proper regions are as many as the cells of their neurons' hyperplanes in the whole space."""
    if len(problem.network.hidden) != 1 or problem.required or problem.network.maxima:
        return False
    is_whole = len(problem.unbounded_coordinates) == problem.dimension and not problem.hull.rows
    return is_whole or problem.derived(_has_a_common_point)


def _has_a_common_point(problem: Problem) -> bool:
    """Whether one is found inside the domain, which then meets every cell. It is the one nearest to the middle."""
    hull, dimension = problem.hull, problem.dimension
    if not any(problem.network.hidden[0].biases) and hull.is_identity:
        point = np.zeros(dimension, object)
    elif hull.is_box and problem.neurons in PROJECTED and 2 * problem.neurons <= dimension:
        forms, middle = problem.circuit.hidden[0].direct, np.array(hull.sides, object).sum(axis=1) / 2
        slopes = forms.column_range(0, dimension)
        if len(independent_rows(gram := (slopes @ slopes.transposed()).dense_numerators())) < problem.neurons:
            return False
        values = forms @ Matrix.of(np.append(middle, 1)[:, None])
        point = middle - (slopes.transposed() @ (inverse(Matrix.of(gram)) @ values)).dense()[:, 0]
    else:
        return False
    sides = zip(point, hull.sides, strict=True)
    is_within = all((lo is None or lo < x) and (hi is None or x < hi) for x, (lo, hi) in sides)
    return is_within and all(value_at(row, tuple(point)) > 0 for row in hull.rows)


class Arrangement:
    """Distinct integer `rows` of full column rank. Each set stands for so many `copies` of a cell.

    If the hyperplanes have a common point, their cells are opposite pairs, and the first serves as the one at infinity.
    """

    def __init__(self, problem: Problem) -> None:
        forms = problem.circuit.hidden[0].direct.dense_numerators()
        infinity = (*[0] * problem.dimension, 1)
        rows = np.array([*dict.fromkeys([infinity, *map(hyperplane_of, filter(any, forms.tolist()))])], object)
        columns = independent_rows(rows[1:].T)
        self.copies = 2 if columns and problem.dimension not in columns else 1
        rows = rows[1:, columns] if self.copies == 2 else rows[:, columns or [-1]]
        self.rows = np.array([*map(hyperplane_of, rows.tolist())], object)
        self.end = 1 << (len(rows) - 1)  # of the positions
        self.root: Hyperplanes = {tuple(row): name for name, row in enumerate(self.rows.tolist())}
        self.depth = self.rows.shape[1] - 1  # the most names in a set
        self.is_independent = len(rows) == self.depth + 1  # so that every position is a set

    def sets(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """For a short stretch after another, how many sets it has, and the position after it."""
        if self.is_independent:
            yield max(min(stop, self.end) - start, 0), stop
            return
        found, deadline = 0, time.monotonic() + STEP_SECONDS
        stack = [(self.root, iter(self.root.items()), 0)]
        while stack:
            hyperplanes, untried, base = stack[-1]
            row, name = next(untried, ((), -1))
            if name < 0:
                stack.pop()
                continue
            if (position := base + position_of_set([name])) >= stop:
                break
            if position > start and time.monotonic() > deadline:
                yield found, position
                found, deadline = 0, time.monotonic() + STEP_SECONDS
            if name == 0 or len(row) == 2:
                found += position >= start
            elif base + (1 << name) > start:
                restriction = restricted(hyperplanes, row)
                stack.append((restriction, iter(restriction.items()), position))
        yield found, stop

    def descent(self, generator: random.Random) -> tuple[int, int]:
        """A random set's position, and a weight whose mean is the number of cells.

        Each hyperplane is chosen as often as it would be in general position, so there all weights are the same.
        """
        if self.is_independent:
            return generator.randrange(self.end), self.copies * self.end
        hyperplanes, position, above, below = self.root, 0, self.copies, 1
        for depth in range(self.depth, 0, -1):
            count = len(hyperplanes)
            drawn = generator.randrange(total := most_sets(count - 1, depth))
            index = bisect_left(range(count), drawn + 1, key=lambda index: most_sets(index, depth))
            row, name = [*hyperplanes.items()][index]
            position, above = position + position_of_set([name]), above * total
            if not index:
                break
            below *= most_sets(index - 1, depth - 1)
            hyperplanes = restricted(hyperplanes, row) if depth > 1 else {}
        return position, (2 * above + below) // (2 * below)

    def middle(self, start: int, stop: int) -> int | None:
        """A position that leaves about half of a range's work on each side, if there is enough of it."""
        firsts, lasts = names_in(start, self.depth - 1), names_in(min(stop, self.end) - 1, self.depth - 1)
        for depth, (first, last) in enumerate(zip([*firsts, 0], lasts, strict=False)):
            if first != last:
                power = self.depth - depth
                name = max(first + 1, round(last * ((1 + (min(first, last) / last) ** power) / 2) ** (1 / power)))
                return position if start < (position := position_of_set([*lasts[:depth], name])) < stop else None
        return None


def may_have_faces(problem: Problem, cells: int) -> bool:
    """False if an arrangement with so many cells is proved to have no activation region of lower dimension.

    That is so in general position, which alone gives the most cells. It is also so if all neurons are on at some point,
    or all strictly off: a small step away from it, or towards it, takes any point off all the hyperplanes.
    """
    arrangement = problem.derived(Arrangement)
    forms = [form for form in problem.neuron_forms([0] * problem.neurons) if any(form[:-1])]
    if cells == most_sets(len(forms), arrangement.depth + arrangement.copies - 1):
        return False
    for walls in forms, map(opposite, forms):
        cell: Polyhedron | None = problem.root
        for wall in walls:
            give_up_if_asked()
            cell = cell and cell.cut(wall, strict=True)
        if cell:
            return False
    return True


def restricted(hyperplanes: Hyperplanes, row: tuple[int, ...]) -> Hyperplanes:
    """Those before one of them, on it."""
    give_up_if_asked()
    coordinate, pivot = next((k, entry) for k, entry in enumerate(row) if entry)
    found: Hyperplanes = {}
    for other, name in hyperplanes.items():
        if other == row:
            break
        factor = other[coordinate]
        entries = [a * pivot - b * factor for a, b in zip(other, row, strict=True)]
        del entries[coordinate]
        found.setdefault(hyperplane_of(entries), name)
    return found


@lru_cache(2**14)
def most_sets(names: int, depth: int) -> int:
    """The number of sets of at most `depth` among some names."""
    total = term = 1
    for size in range(min(depth, names)):
        term = term * (names - size) // (size + 1)
        total += term
    return total


def position_of_set(names: Iterable[int]) -> int:
    return sum(1 << name >> 1 for name in names)


def names_in(position: int, most: int) -> list[int]:
    """The largest names of a position's set."""
    names: list[int] = []
    while position and len(names) < most:
        names.append(position.bit_length())
        position -= 1 << (names[-1] - 1)
    return names
