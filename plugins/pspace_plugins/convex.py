"""Definition 3: a cell of a smallest polyhedral complex on whose cells the network is affine.

No algorithm is known, so this proves bounds. Each cell lies in one open connected region, or *component*, and each
component of several proper regions adds to some of these totals:

- `needed`: the cells that it is proved to need, less one;
- `merged`: the cells saved by a complex whose cells are unions of proper regions;
- `cut`: the cells that cuts in the plane give it, less one. They are a complex only if all components have them, so
  `outlined` counts the regions of those that do, less one for each.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import pspace
from pspace_plugins.closed_connected import OfWholeFunctions
from pspace_plugins.complexes.examination import Examination
from pspace_plugins.complexes.signs import signs_of
from pspace_plugins.open_connected import kinks


class Convex(OfWholeFunctions):
    """Fewest convex pieces that meet face to face."""

    name = "convex"
    paper_number = 3

    def check(self, batch: pspace.Batch) -> None:
        if batch.domain.where:
            raise pspace.InputError("its bounds hold only on a whole domain, so it cannot take a condition")

    def same_count_as(self, batch: pspace.Batch) -> pspace.Network | None:
        return kinks(batch)

    def select_groups(self, groups: pspace.Groups) -> Any:
        several = (groups.sizes > 1) & (groups.sizes < groups.census.regions)
        return several & bool(several.any() and not components_are_cells(groups.census))

    def consume_component(self, group: pspace.Group) -> dict[str, int] | None:
        return Examination(group).totals() or None

    def restore(self, saved: Any) -> Any:
        """An older checkpoint has only the number of components that need a second cell."""
        return {"needed": saved} if isinstance(saved, int) else super().restore(saved)

    def count(self, state: pspace.Census) -> int | tuple[int, int]:
        return self.lower_bound(state), min(upper_bounds(state).values())

    def lower_bound(self, state: pspace.Census) -> int:
        return state.components + int((state.total or {}).get("needed", 0))

    def partition(self, group: pspace.Group) -> Iterator[int]:
        if best_complex(group.census) != "merged":
            return super().partition(group)
        # A cell's number is one of its component's alone.
        examination, numbers = Examination(group), dict[tuple[int, int], int]()
        cells = ((component, examination.cell_of(region.position)) for region, component in group.members())
        return (numbers.setdefault(cell, len(numbers)) for cell in cells)

    def cuts(self, group: pspace.Group) -> Iterator[Any]:
        if diagonals := best_complex(group.census) == "cut" and Examination(group).diagonals():
            for cut in diagonals.cuts or ():
                yield tuple((Fraction(x, scale), Fraction(y, scale)) for x, y, scale in cut)


def components_are_cells(census: pspace.Census) -> bool:
    """Whether the components are known to be a complex.

    With one hidden layer and no maxima, or on a line, the network bends only along whole hyperplanes.
    """
    network = census.network
    is_shallow = len(network.hidden) <= 1 and not network.maxima
    return is_shallow or census.dimensions <= 1 or signs_of(network).has_convex_outputs


def upper_bounds(finished: pspace.Census) -> dict[str, int]:
    """The number of cells of each complex that was found."""
    components, total = finished.components, finished.total or {}
    if components in (1, finished.regions) or components_are_cells(finished):
        return {"components": components}
    found = {"merged": finished.regions - total.get("merged", 0)}
    if total.get("outlined", 0) == finished.regions - components:
        found["cut"] = components + total.get("cut", 0)
    return found


def best_complex(finished: pspace.Census) -> str:
    bounds = upper_bounds(finished)
    return min(bounds, key=bounds.__getitem__)


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Convex]
