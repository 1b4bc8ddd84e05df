"""Definition 1: the inputs that share one activation pattern."""

import pspace


class Activation(pspace.Count):
    """Activation patterns that occur, in any dimension."""

    name = "activation"
    paper_number = 1
    lower_dimensional = True


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Activation]
