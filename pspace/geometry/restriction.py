"""Forms on a problem whose search leaves out some directions."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from pspace.exact.matrix import independent_rows
from pspace.exact.rationals import Vector
from pspace.model.problem import Problem


def in_axes(problem: Problem, form: Vector) -> Vector | None:
    """A form in the hull coordinates as one in the axes, or None if it has no bound along the spare directions."""
    return problem.derived(_restriction)(form) if problem.spare_dimensions else form


def _restriction(problem: Problem) -> Callable[[Vector], Vector | None]:
    columns, free, read = [*problem.axes, -1], problem.unbounded_coordinates, problem.readers_of_unbounded()

    @lru_cache(max(1, (1 << 16) // (problem.dimension + 1)))
    def restricted(form: Vector) -> Vector | None:
        if len(read) in independent_rows(np.concatenate([read, np.array(form, object)[None, free]])):
            return None
        return tuple(form[k] for k in columns)

    return restricted
