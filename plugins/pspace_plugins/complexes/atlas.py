"""The regions and components around one component, found by crossing facets."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias
from weakref import WeakKeyDictionary

import pspace
from pspace_plugins.complexes.work import Work

Form: TypeAlias = tuple[int, ...]
Component: TypeAlias = frozenset[int]  # the positions of its regions

STEPS_PER_SHAPE = 20


@dataclass
class _Known:
    shape: pspace.Shape
    component: Component | None = None
    cells: dict[int, int] | None = None  # of the cluster whose first region it is


# This only saves time. An entry lasts while pspace keeps its region, which it does within the memory budget.
_recent: WeakKeyDictionary[pspace.Region, _Known] = WeakKeyDictionary()


class Atlas:
    """`component_of` holds the components that this atlas was asked for, whatever others have found before."""

    def __init__(self, work: Work, *, shared: bool) -> None:
        """To be `shared` with other atlases pays if they explore the same components."""
        self.work, self._shared = work, shared
        self.component_of: dict[int, Component] = {}
        self._known: dict[int, _Known] = {}

    def __getitem__(self, position: int) -> pspace.Shape:
        if position not in self._known:
            self.load([position])
        return self._known[position].shape

    def load(self, positions: Collection[int]) -> None:
        """Shapes that are loaded together share their work."""
        group, missing = self.work.group, set(positions).difference(self._known)
        regions = {position: group.region(position) for position in missing if self._shared}
        self._known |= {position: known for position, region in regions.items() if (known := _recent.get(region))}
        for shape in group.shapes(missing.difference(self._known)):
            self._known[shape.position] = _Known(shape)
        _recent.update((region, self._known[position]) for position, region in regions.items())

    def facets(self, positions: Collection[int]) -> Iterator[tuple[pspace.Shape, Form, pspace.Shape]]:
        """Each facet of some regions, in order: the region, its form there, and the region across."""
        self.load(positions)
        self.load([far for position in positions for far in self[position].neighbours])
        for shape in map(self.__getitem__, sorted(positions)):
            self.work.spend(STEPS_PER_SHAPE)
            yield from ((shape, form, self[far]) for form, far in zip(shape.forms, shape.neighbours, strict=True))

    def cluster(self, start: int) -> Iterator[Component]:
        """The components that a chain of `partners` leads to from a region's own, which comes first.

        Between two clusters, a facet of a cell is a single facet of a region in any complex of unions of regions. So
        each cluster can take its cells from a different such complex.
        """
        found = {self._component(start): None}
        yield from (waiting := list(found))
        for component in waiting:
            for partner in self._partners(component):
                if partner not in found:
                    found[partner] = None
                    waiting.append(partner)
                    yield partner

    def remembered(
        self, cluster: list[Component], merge: Callable[["Atlas", list[Component]], dict[int, int]]
    ) -> dict[int, int]:
        """The cells that `merge` makes of a cluster. A picture asks for them again for each region."""
        known = self._known[min(map(min, cluster))]
        known.cells = known.cells or merge(self, cluster)
        return known.cells

    def _partners(self, component: Component) -> list[Component]:
        """The components with which it shares several facets that have one form."""
        across = defaultdict(list)
        for _, form, far in self.facets(component):
            if far.position not in component:
                across[form, far.function].append(far.position)
        shared = (Counter(map(self._component, regions)) for regions in across.values() if len(regions) > 1)
        return [partner for counts in shared for partner, facets in counts.items() if facets > 1]

    def _component(self, start: int) -> Component:
        if start not in self.component_of:
            self.load([start])
            component = self._known[start].component or self._flood(start)
            self.component_of |= dict.fromkeys(component, component)
        return self.component_of[start]

    def _flood(self, start: int) -> Component:
        reached, front = {start}, {start}
        while front:
            front = {far.position for near, _, far in self.facets(front) if far.function == near.function} - reached
            reached |= front
        component = frozenset(reached)
        for position in component:
            self._known[position].component = component
        return component
