"""Exact interior points and inequalities of proper regions. Knowing the facets leaves only small linear programs."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from gmpy2 import mpq

from pspace.batch import Batch
from pspace.rationals import Array, Vector
from pspace.region import Inequality, Region
from pspace.simplex import Polyhedron
from pspace.views.fence import Fence
from pspace.views.walls import domain_walls, walls


def interior_points(batch: Batch, engine: str) -> Iterator[Vector]:
    """For each region a point with few digits."""
    problem, found = batch.problem, walls(batch, engine)
    sides = domain_walls(problem.search_hull)
    for row, region in enumerate(batch):
        forms = _signed_forms(region)[found.neurons[found.rows == row]]
        # The simplex leaves one margin in every form, so forms of one size keep the point off the facets.
        forms = forms * mpq(1) / np.abs(forms[:, :-1]).max(axis=1, keepdims=True, initial=0)
        point = _cut(problem.root, forms, np.ones(len(forms), bool)).point()
        forms = np.concatenate([forms, sides])
        shorter = (tuple(mpq(int(x * 10 ** (2**k)), 10 ** (2**k)) for x in point) for k in count())
        point = next(near for near in shorter if (forms @ np.array([*near, 1], object) > 0).all())
        yield problem.hull.lift_point(problem.hull_point(point))


def inequalities(batch: Batch, fence: Fence, engine: str) -> Iterator[tuple[Inequality, ...]]:
    """The same as `Region.inequalities`."""
    problem, found = batch.problem, fence.facets(batch, engine)
    for row, region in enumerate(batch):
        own, strict = found.walls[found.rows == row], found.strict[found.rows == row]
        bits, inner = np.array(region.pattern, int), own < problem.neurons
        in_axes = _signed_forms(region)
        cell = _cut(problem.root, in_axes[own[inner]], strict[inner])
        if any(cell.cut(-form) for form in in_axes[bits == 1]):
            yield region.inequalities  # a strict one takes away less than a facet
            continue
        neurons = np.concatenate(problem.circuit.forms(region.pattern))[: problem.neurons]
        forms = np.concatenate([neurons * (2 * bits - 1).astype(object)[:, None], fence.sides])[own]
        yield tuple(
            Inequality(tuple(form[:-1]), form[-1], is_strict, wall if wall < problem.neurons else None)
            for form, is_strict, wall in zip(problem.hull.lift_forms(forms), strict.tolist(), own.tolist(), strict=True)
        )


def _signed_forms(region: Region) -> Array:
    """Each neuron's form in the axes, signed so that it is not negative on the region."""
    forms = np.array(list(region.problem.neuron_forms(region.pattern)), object)
    signs = 2 * np.array(region.pattern, object)[:, None] - 1
    return np.asarray(forms.reshape(-1, len(region.problem.axes) + 1) * signs)


def _cut(cell: Polyhedron, forms: Array, strict: Array) -> Polyhedron:
    for form, is_strict in zip(forms, strict.tolist(), strict=True):
        smaller = cell.cut(form, strict=is_strict)
        assert smaller is not None
        cell = smaller
    return cell
