"""How much work a component gets, and on what. That depends on the problem and the component alone."""

from itertools import islice

import pspace
from pspace_plugins.complexes.atlas import Atlas, Component
from pspace_plugins.complexes.diagonals import Diagonals
from pspace_plugins.complexes.merging import merged
from pspace_plugins.complexes.outline import Outline
from pspace_plugins.complexes.signs import signs_of
from pspace_plugins.complexes.witnesses import cells_needed, witnesses_in
from pspace_plugins.complexes.work import Work, ticket

# These keep the memory of a hook constant.
MOST_BORDER = 4096  # regions on the boundary of a component in the plane
MOST_WITNESSES = 1024

LEAST_SAMPLE = 32


def cost_of(census: pspace.Census) -> int:
    """That of one region's linear programs."""
    return 16 + census.dimensions * min(census.dimensions, census.network.neurons)


def is_merged(census: pspace.Census) -> bool:
    """A merger can spread through all regions, so they must fit in memory. In the plane, cuts soon do better."""
    return census.regions <= (256 if census.dimensions == 2 else 100_000 // cost_of(census))


def is_outlined(census: pspace.Census) -> bool:
    """Cuts are made for all components or for none. The search itself takes longer with more neurons."""
    return census.dimensions == 2 and census.regions <= 32_768 + 64 * census.network.neurons


def share_of(census: pspace.Census) -> float:
    """The share of the regions that are searched for witnesses."""
    return 1 if is_merged(census) else min(1, (32_768 / census.regions + 1 / 16) / cost_of(census))


class Examination:
    def __init__(self, group: pspace.Group) -> None:
        self._group, self._work = group, Work(group)
        self._atlas = Atlas(self._work, shared=is_merged(group.census))
        self._live = signs_of(group.census.network).live

    def totals(self) -> dict[str, int]:
        """What a component adds to those of `Convex`."""
        size, census = len(self._group), self._group.census
        found = {"merged": size - self._pruned_cells()}
        if diagonals := is_outlined(census) and self.diagonals():
            found["needed"] = diagonals.lower - 1
            if diagonals.cuts is not None:
                found |= {"outlined": size - 1, "cut": diagonals.uncut + len(diagonals.cuts) - 1}
        if is_merged(census):
            cells = self._cells(self._led_cluster())
            found["merged"] += len({position & self._live for position in cells}) - len(set(cells.values()))
        if (is_merged(census) or not diagonals) and (sample := self._sample()):
            witnesses = list(islice(witnesses_in(self._atlas, sample), MOST_WITNESSES))
            found["needed"] = max(found.get("needed", 0), cells_needed(self._work, witnesses) - 1)
        return {name: number for name, number in found.items() if number}

    def diagonals(self) -> Diagonals | None:
        border = self._work.border(MOST_BORDER + 1)
        return Diagonals(self._work, Outline(self._atlas, border)) if len(border) <= MOST_BORDER else None

    def cell_of(self, position: int) -> int:
        """A number for a region's cell, in the complex that the total `merged` describes."""
        if is_merged(self._group.census):
            return self._cells(list(self._atlas.cluster(position)))[position]
        return position & self._live

    def _cells(self, cluster: list[Component]) -> dict[int, int]:
        """The better of two complexes for a cluster."""
        pruned = {position: position & self._live for component in cluster for position in component}
        if len(set(pruned.values())) == len(cluster):
            return pruned
        return min(pruned, self._atlas.remembered(cluster, merged), key=lambda cells: len(set(cells.values())))

    def _pruned_cells(self) -> int:
        if self._live.bit_count() == self._group.census.network.neurons:
            return len(self._group)
        return self._work.distinct(self._live)

    def _sample(self) -> list[int]:
        """A few regions of a component show little, so a small one is examined either whole or not at all."""
        size, share = len(self._group), share_of(self._group.census)
        part = min(1, max(share, LEAST_SAMPLE / size), MOST_WITNESSES / size)
        sample = self._work.sample(part)
        return sample if sample and ticket(~min(sample)) * part < share else []

    def _led_cluster(self) -> list[Component]:
        """The component's cluster, unless that has one with a lower ticket to report on it. Most soon find one."""
        found: list[Component] = []
        for component in self._atlas.cluster(next(iter(self._group)).position):
            if found and _rank(component) < _rank(found[0]):
                return []
            found.append(component)
        return found


def _rank(component: Component) -> tuple[float, int]:
    return ticket(first := min(component)), first
