"""Definition 4: a maximal open connected set on which the network is affine."""

import pspace


class OpenConnected(pspace.Components):
    """Regions with one function, joined across facets."""

    name = "open-connected"
    paper_number = 4


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [OpenConnected]
