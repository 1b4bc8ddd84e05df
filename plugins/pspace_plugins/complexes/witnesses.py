"""A lower bound in any dimension: points on the boundary of a component, of which no two can share a cell.

Take a point on a facet where the function changes. In any complex, some cell of the component holds the point and a
piece of that facet. The cell is convex, so the facet's form is not negative on it. It also has a single cell across
that hyperplane. So two such points need two cells if the form of one is negative at the other, or if they have one form
and different components across. A component has such a pair if it is not convex, or a facet borders two others.
"""

from collections.abc import Collection, Iterator
from operator import mul
from typing import NamedTuple

from pspace_plugins.complexes.atlas import Atlas, Component, Form
from pspace_plugins.complexes.work import Work

STEPS_PER_WITNESS = 40


class Witness(NamedTuple):
    point: tuple[int, ...]
    form: Form
    function: tuple[int, ...]  # across the facet
    component: Component | None = None  # across the facet, if it is known


def witnesses_in(atlas: Atlas, members: Collection[int]) -> Iterator[Witness]:
    for near, form, far in atlas.facets(members):
        if far.function != near.function:
            atlas.work.spend(len(form) ** 2)
            yield Witness(near.point_on(form), form, far.function, atlas.component_of.get(far.position))


def cells_needed(work: Work, witnesses: list[Witness]) -> int:
    """The most witnesses in mutual conflict that a search of limited length finds."""
    conflicts = [0] * len(witnesses)
    alike: dict[Form, list[int]] = {}
    for number, witness in enumerate(witnesses):
        alike.setdefault(witness.form, []).append(number)
    for form, own in alike.items():
        beyond = [k for k, witness in enumerate(witnesses) if sum(map(mul, form, witness.point)) < 0]
        for a in own:
            for b in (*beyond, *(k for k in own if _differ(witnesses[a], witnesses[k]))):
                conflicts[a] |= 1 << b
                conflicts[b] |= 1 << a
        work.spend(1 + len(witnesses) // 8)
    return _clique(work, conflicts)


def _differ(a: Witness, b: Witness) -> bool:
    return a.function != b.function or bool(a.component and b.component and a.component != b.component)


def _clique(work: Work, conflicts: list[int]) -> int:
    """Branch and bound on sets of bits. A clique has at most one vertex of each colour."""
    best, limit = 1, work.steps + STEPS_PER_WITNESS * len(conflicts)
    stack = [(0, (1 << len(conflicts)) - 1, len(conflicts))]  # a clique's size, what could join it, and a bound
    while stack:
        size, candidates, bound = stack.pop()
        best = max(best, size)
        if not candidates and work.steps > limit:
            break
        if bound > best:
            work.spend(1 + candidates.bit_count() // 16)
            earlier = 0
            for vertex, colours in _coloured(conflicts, candidates):
                if size + colours > best:
                    stack.append((size + 1, earlier & conflicts[vertex], size + colours))
                earlier |= 1 << vertex
    return best


def _coloured(conflicts: list[int], left: int) -> Iterator[tuple[int, int]]:
    """Each of some vertices, with the number of colours that a greedy colouring has needed up to it."""
    colours = 0
    while free := left:
        colours += 1
        while free:
            vertex = free.bit_length() - 1
            left ^= 1 << vertex
            free &= left & ~conflicts[vertex]
            yield vertex, colours
