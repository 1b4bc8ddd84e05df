"""Definition 3: a cell of a smallest polyhedral complex on whose cells the network is affine."""

import random
from collections.abc import Iterator
from typing import Any, TypeAlias

import pspace
from pspace_plugins.closed_connected import require_whole_functions

# Each region costs exact linear programs. The limit is on the whole problem, so that no budget changes a bound.
MOST_WORK = 8_000

Form: TypeAlias = tuple[Any, ...]  # exact weights, and then a bias


class Convex(pspace.Components):
    """Fewest convex pieces that meet face to face."""

    name = "convex"
    paper_number = 3

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        require_whole_functions(cls)

    def select_groups(self, groups: pspace.Groups) -> Any:
        census = groups.census
        affordable = census.regions * max(2, census.dimensions) ** 2 <= MOST_WORK
        return (groups.sizes > 1) & affordable & (not is_arrangement(census))

    def consume_component(self, group: pspace.Group) -> int:
        """A cell lies in one open connected region, and one that is not convex takes a second."""
        return 0 if is_convex(group) else 1

    def count(self, state: pspace.Census) -> int | tuple[int, int]:
        # Failing that, the proper regions are such a complex. No algorithm is known that finds a smallest.
        return state.components if components_are_cells(state) else (self.lower_bound(state), state.regions)

    def lower_bound(self, state: pspace.Census) -> int:
        return state.components + (state.total or 0)

    def partition(self, group: pspace.Group) -> Iterator[int]:
        return super().partition(group) if components_are_cells(group.census) else iter(range(len(group)))


def is_arrangement(census: pspace.Census) -> bool:
    """Whether the network can only bend along whole hyperplanes, as with one hidden layer or on a line."""
    return len(census.network.hidden) <= 1 or census.dimensions <= 1


def components_are_cells(finished: pspace.Census) -> bool:
    """Whether the open connected regions are known to be a complex already. A single one is the whole domain."""
    return is_arrangement(finished) or finished.components == 1


def is_convex(component: pspace.Group) -> bool:
    """Regions that are joined across facets make a convex set just when none reaches beyond an outer facet of it."""
    database, positions = component.database, {region.position for region in component}
    database.execute("CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS tested")
    (tested,) = database.execute("SELECT tested FROM progress").fetchone()
    seen: list[tuple[pspace.Region, set[Form]]] = []
    outer: set[Form] = set()
    # Regions that lie far apart tend to show a dent soonest.
    for region in map(component.region, random.Random(0).sample(sorted(positions), len(positions))):
        own = {beyond(facet) for facet in region.facets if facet.neighbour.position not in positions}
        if len(seen) >= tested:
            trials = [(region, outer - own), *((earlier, own - outer - theirs) for earlier, theirs in seen)]
            if any(each.reaches(form[:-1], form[-1]) for each, forms in trials for form in forms):
                return False
            database.execute("UPDATE progress SET tested = tested + 1")
            component.pause()
        seen.append((region, own))
        outer |= own
    return True


def beyond(facet: pspace.Facet) -> Form:
    """The form that is positive on the far side of a facet, scaled alike for all facets in one hyperplane."""
    weights, bias, *_ = facet.inequality
    largest = max(map(abs, weights))
    return tuple(-a / largest for a in (*weights, bias))


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Convex]
