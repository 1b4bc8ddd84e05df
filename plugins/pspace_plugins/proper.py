"""Definition 2: an activation region that has an interior."""

import pspace


class Proper(pspace.Count):
    """Activation regions of full dimension."""

    name = "proper"
    paper_number = 2


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Proper]
