"""Definition 6: all proper regions with one affine function."""

import pspace


class Affine(pspace.Distinct):
    """Distinct affine functions."""

    name = "affine"


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Affine]
