"""What floats have proved of one bounded region. It spares exact work, and changes no answer."""

from functools import cached_property

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import TINY, ULP, Enclosure
from pspace.exact.rationals import Array, Vector


class Sketch:
    """Its `vertices`, each on just as many facets as there are dimensions, and those facets' `walls`."""

    def __init__(self, vertices: Enclosure, walls: Array) -> None:
        self.vertices, self.walls = vertices, walls

    @cached_property
    def middle(self) -> Enclosure:
        return self.vertices.sum(axis=0) * mpq(1, len(self.vertices))

    def reaches(self, form: Vector) -> bool | None:
        """Whether an exact form is positive somewhere, or None if floats cannot tell."""
        try:
            *slopes, constant = map(float, form)
        except OverflowError:
            return None
        values, rounding = self.vertices.values, (len(form) + 4) * ULP
        with np.errstate(all="ignore"):
            highest, sizes, errors = (values @ slopes).max() + constant, abs(values).max(axis=0), self.vertices.errors
            doubt = (errors.max(axis=0) * 2 + sizes * rounding + TINY) @ np.abs(slopes) + abs(constant) * rounding
            doubt += (sizes.sum() + errors.max() + 1) * len(form) * TINY  # for slopes and products that underflow
        return bool(highest > 0) if doubt < abs(highest) < np.inf else None
