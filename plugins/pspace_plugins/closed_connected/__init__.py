"""Definition 5: a component, with an interior, of the set where the network equals one affine function."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import pspace
from pspace_plugins.closed_connected.floods import Floods
from pspace_plugins.closed_connected.scouts import linked


class OfWholeFunctions(pspace.Components):
    """Floods and the bounds of `convex` hold only for the classes of all regions by their functions."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for method in ("key", "accepts", "select"):
            if getattr(cls, method) is not getattr(pspace.Components, method):
                raise pspace.PluginLoadError(
                    f"{cls.__name__} cannot have its own {method}, since it extends closed-connected or convex"
                )


class ClosedConnected(OfWholeFunctions):
    """Regions with one function, joined wherever it holds."""

    name = "closed-connected"
    paper_number = 5

    def check(self, batch: pspace.Batch) -> None:
        if batch.domain.where:
            raise pspace.InputError("its floods need a whole domain, so it cannot take a condition")

    def select_groups(self, groups: pspace.Groups) -> Any:
        return groups.components > 1

    def consume_classes(self, members: pspace.Batch, classes: Any, components: Any) -> tuple[int, Any]:
        whole = linked(members, classes, components)
        return len(np.unique(components[whole[classes]])) - int(whole.sum()), whole

    def consume_class(self, group: pspace.Group) -> int:
        """How many fewer closed components the function has than open ones."""
        return group.components - Floods(group).run()

    def count(self, state: pspace.Census) -> int:
        return state.components - (state.total or 0)

    lower_bound = count

    def partition(self, group: pspace.Group) -> Iterator[int]:
        if group.components == 1:
            return super().partition(group)
        floods = Floods(group)
        floods.run()
        return (floods.flood_of(component) for _, component in group.members())


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [ClosedConnected]
