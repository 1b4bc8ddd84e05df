"""An upper bound in any dimension: merge regions into cells, while the cells remain a complex.

Convex cells that tile the domain are face to face just when each facet of a cell borders one other cell (Gruber and
Ryshkov, "Facet-to-facet implies face-to-face"). So one merger forces others, in two ways. If a cell has regions on both
sides of the hyperplane of one of its facets, it must take in the region across that facet. And the regions across
facets of one cell with one form must be in one cell. Where nothing more is forced, the cells are a complex. A merger
fails if it forces one of two components.
"""

import random
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TypeAlias

from pspace_plugins.complexes.atlas import Atlas, Component, Form

Pair: TypeAlias = tuple[int, int]

ATTEMPTS = 8
STEPS_PER_REGION = 400


def merged(atlas: Atlas, cluster: list[Component]) -> dict[int, int]:
    """For each region of a cluster, a number for its cell. It depends on the cluster alone.

    No merger is undone, so their order matters. First come whole components, which succeed if those are a complex.
    Then come facets: from the last neuron to the first, the other way round, and in shuffled orders.
    """
    regions = Regions(atlas, sorted(cluster, key=min))
    pairs = [(a, b) for a, facets in enumerate(regions.facets) for _, b in facets if a < b and regions.akin(a, b)]
    pairs.sort(key=lambda pair: (regions.positions[pair[0]] ^ regions.positions[pair[1]]).bit_length())
    base, generator = Complex(regions), random.Random(0)
    for members in regions.components:
        base.merge(pairwise(members))
    best, orders = base, [pairs, pairs[::-1]]
    for attempt in range(ATTEMPTS):
        if len(best.members) == len(cluster) or regions.exhausted:
            break
        trial = base.copy()
        for pair in orders[attempt] if attempt < len(orders) else generator.sample(pairs, len(pairs)):
            if not trial.merge([pair]):
                trial.failed.add(pair)
        best = min(best, trial, key=lambda each: len(each.members))
    return dict(zip(regions.positions, best.cell_of, strict=True))


class Regions:
    """A cluster's regions by number, with the form of each facet and the number across it, negative if outside."""

    def __init__(self, atlas: Atlas, cluster: list[Component]) -> None:
        self.positions = [position for component in cluster for position in sorted(component)]
        numbers = {position: number for number, position in enumerate(self.positions)}
        self.components = [sorted(map(numbers.__getitem__, component)) for component in cluster]
        self._component_of = [k for k, members in enumerate(self.components) for _ in members]
        self.facets: list[list[tuple[Form, int]]] = [[] for _ in numbers]
        for near, form, far in atlas.facets(numbers):
            self.facets[numbers[near.position]].append((form, numbers.get(far.position, ~far.position)))
        self._atlas, self._crosses = atlas, dict[tuple[int, Form], bool]()
        self._steps = STEPS_PER_REGION * (len(numbers) + 100)

    @property
    def exhausted(self) -> bool:
        return self._steps < 0

    def spend(self, steps: int) -> None:
        self._steps -= steps
        self._atlas.work.spend(steps)

    def akin(self, a: int, b: int) -> bool:
        return min(a, b) >= 0 and self._component_of[a] == self._component_of[b]

    def crosses(self, region: int, form: Form) -> bool:
        if (region, form) not in self._crosses:
            shape = self._atlas[self.positions[region]]
            self._crosses[region, form] = form not in shape.forms and shape.crosses(form)
            self.spend(len(form))
        return self._crosses[region, form]


class Complex:
    """Between calls of `merge`, its cells are a complex."""

    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self.cell_of = list(range(len(regions.positions)))
        self.members = {region: [region] for region in self.cell_of}
        self.failed: set[Pair] = set()  # a merger that has failed would fail after any others too

    def copy(self) -> "Complex":
        other = Complex(self._regions)
        other.cell_of, other.members = [*self.cell_of], dict(self.members)
        return other

    def merge(self, pairs: Iterable[Pair]) -> bool:
        """Put each pair of regions in one cell, with all that this forces, or else change nothing."""
        before: dict[int, list[int]] = {}
        if self._close(pairs, before):
            return True
        self.members |= before
        for cell, members in before.items():
            for region in members:
                self.cell_of[region] = cell
        return False

    def _close(self, pairs: Iterable[Pair], before: dict[int, list[int]]) -> bool:
        """Facets are compared first, since a test of convexity takes linear programs."""
        unmatched: dict[int, None] = {}
        untested: dict[int, None] = {}
        while not self._regions.exhausted:
            for a, b in list(pairs):
                if not self._regions.akin(a, b) or (min(a, b), max(a, b)) in self.failed:
                    return False
                if self.cell_of[a] != self.cell_of[b]:
                    cell = self._unite(self.cell_of[a], self.cell_of[b], before)
                    unmatched[cell] = untested[cell] = None
            if not (waiting := unmatched or untested):
                return True
            cell, _ = waiting.popitem()
            pairs = ()
            if cell in self.members:
                pairs = self._matches(cell) if waiting is unmatched else self._dent(cell)
        return False

    def _unite(self, a: int, b: int, before: dict[int, list[int]]) -> int:
        small, large = sorted((a, b), key=lambda cell: len(self.members[cell]))
        for cell in (small, large):
            before.setdefault(cell, self.members[cell])
        for region in self.members[small]:
            self.cell_of[region] = large
        self.members[large] = self.members[large] + self.members.pop(small)
        return large

    def _boundary(self, cell: int) -> dict[Form, list[Pair]]:
        """By form, each region of a cell with one across that is not."""
        found: dict[Form, list[Pair]] = {}
        self._regions.spend(1 + len(self.members[cell]) // 2)
        for region in self.members[cell]:
            for form, far in self._regions.facets[region]:
                if far < 0 or self.cell_of[far] != cell:
                    found.setdefault(form, []).append((region, far))
        return found

    def _matches(self, cell: int) -> Iterator[Pair]:
        for facets in self._boundary(cell).values():
            yield from pairwise(far for _, far in facets)

    def _dent(self, cell: int) -> list[Pair]:
        """A merger that convexity forces. If there is one, some region on the boundary shows it."""
        boundary = self._boundary(cell)
        outer = sorted({region for facets in boundary.values() for region, _ in facets})
        for form, (pair, *_) in sorted(boundary.items(), key=lambda item: self._regions.akin(*item[1][0])):
            self._regions.spend(1 + len(outer) // 16)
            if self._regions.exhausted or any(self._regions.crosses(region, form) for region in outer):
                return [pair]
        return []
