"""Definition 6: all proper regions with one affine function."""

import pspace


class Affine(pspace.Distinct):
    """Distinct affine functions."""

    name = "affine"
    paper_number = 6


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Affine]
