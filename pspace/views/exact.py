"""Exact interior points of proper regions. Knowing the facets leaves only small linear programs."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from gmpy2 import mpq

from pspace.batch import Batch
from pspace.fence import domain_walls
from pspace.rationals import Array, Vector
from pspace.region import Region
from pspace.simplex import Polyhedron
from pspace.views.walls import walls


def interior_points(batch: Batch, engine: str) -> Iterator[Vector]:
    """For each region a point with few digits."""
    problem, found = batch.problem, walls(batch, engine)
    sides = domain_walls(problem.search_hull)
    for row, region in enumerate(batch):
        forms = _signed_forms(region)[found.neurons[found.rows == row]]
        # The simplex leaves one margin in every form, so forms of one size keep the point off the facets.
        forms = forms * mpq(1) / np.abs(forms[:, :-1]).max(axis=1, keepdims=True, initial=0)
        point = _cut(problem.root, forms).point()
        forms = np.concatenate([forms, sides])
        shorter = (tuple(mpq(int(x * 10 ** (2**k)), 10 ** (2**k)) for x in point) for k in count())
        point = next(near for near in shorter if (forms @ np.array([*near, 1], object) > 0).all())
        yield problem.hull.lift_point(problem.hull_point(point))


def _signed_forms(region: Region) -> Array:
    """Each neuron's form in the axes, signed so that it is not negative on the region."""
    forms = np.array(list(region.problem.neuron_forms(region.pattern)), object)
    signs = 2 * np.array(region.pattern, object)[:, None] - 1
    return np.asarray(forms.reshape(-1, len(region.problem.axes) + 1) * signs)


def _cut(cell: Polyhedron, forms: Array) -> Polyhedron:
    for form in forms:
        smaller = cell.cut(form, strict=True)
        assert smaller is not None
        cell = smaller
    return cell
