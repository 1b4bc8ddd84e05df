"""Definition 4: a maximal open connected set on which the network is affine."""

import pspace


class OpenConnected(pspace.Components):
    """Regions with one function, joined across facets."""

    name = "open-connected"


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [OpenConnected]
