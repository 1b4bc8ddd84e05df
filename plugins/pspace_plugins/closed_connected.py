"""Definition 5: a component, with an interior, of the set where the network equals one affine function."""

import pspace


class ClosedConnected(pspace.Components):
    """Regions with one function, joined wherever it holds."""

    name = "closed-connected"
    closed = True


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [ClosedConnected]
