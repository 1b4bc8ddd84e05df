"""Exact interior points of proper regions. Knowing the facets leaves only small linear programs."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Vector
from pspace.geometry.batch import Batch
from pspace.geometry.domain_layer import domain_walls
from pspace.geometry.walls import walls


def interior_points(batch: Batch) -> Iterator[Vector]:
    """For each region a point with few digits."""
    problem, found = batch.problem, walls(batch.problem, batch.packed)
    sides = domain_walls(problem.search_hull)
    for row, region in enumerate(batch):
        forms = np.array(problem.walls(region.pattern), object).reshape(-1, len(problem.axes) + 1)[
            found.neurons[found.rows == row]
        ]
        # The simplex leaves one margin in every form, so forms of one size keep the point off the facets.
        forms = forms * mpq(1) / np.abs(forms[:, :-1]).max(axis=1, keepdims=True, initial=0)
        point = problem.root.within(forms, strict=True).point()
        forms = np.concatenate([forms, sides])
        shorter = (tuple(mpq(int(x * 10 ** (2**k)), 10 ** (2**k)) for x in point) for k in count())
        point = next(near for near in shorter if (forms @ np.array([*near, 1], object) > 0).all())
        yield problem.hull.lift_point(problem.hull_point(point))
