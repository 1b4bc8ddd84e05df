"""The polygons of a level set in exact arithmetic, whatever coincides on it."""

from collections.abc import Iterator
from functools import cmp_to_key

import numpy as np

from pspace.exact.integers import common_denominator
from pspace.exact.matrix import independent_rows
from pspace.exact.rationals import Array
from pspace.exact.vertices import DoubleDescription
from pspace.geometry.domain_layer import domain_walls
from pspace.model.patterns import bit_rows, packed_rows
from pspace.model.problem import Problem
from pspace.search.exact_forms import exact_forms
from pspace.search.sections import HALF, RIM, Sections, vertex_names


def exact_sections(problem: Problem, scores: Array, packed: Array) -> Sections:
    """The half polygons in some proper regions. A score is a row with a weight for each output, and then a constant."""
    neurons, size = problem.neurons, problem.dimension + 1
    nodes = neurons + problem.network.outputs
    sums = exact_forms(problem, packed, *np.divmod(np.arange(len(packed) * nodes), nodes)).reshape(-1, nodes, size)
    sides, one = common_denominator(domain_walls(problem.hull))[0], [0] * (size - 1) + [problem.circuit.output.scale]
    mixes, polygons, points, positive, labels = common_denominator(scores)[0], [], [], [], []
    for row, (forms, bits) in enumerate(zip(sums, bit_rows(packed, neurons), strict=True)):
        walls = np.concatenate([sides, np.where(bits[:, None], forms[:neurons], -forms[:neurons])])
        region = _ScoredRegion(walls, len(sides), mixes @ np.vstack([forms[neurons:], np.array(one, object)]))
        for winner, rival, corners in region.half_polygons():
            is_rim = (sides @ corners.T == 0).all(axis=1).any()
            polygons.append((row, winner, rival, RIM if is_rim else HALF, len(corners)))
            for corner in corners:
                points.append(corner[:-1] / corner[-1])
                positive.append(forms[:neurons] @ corner > 0)
                labels.append(region.equations(corner))
    table = np.array(polygons, np.int64).reshape(-1, 5)
    names = vertex_names(
        packed_rows(np.array(positive, bool).reshape(len(points), neurons)),
        [*np.array(labels, int).reshape(-1, size).T],
    )
    floats = np.array(points, float).reshape(-1, size - 1)
    return Sections(packed[table[:, 0]], table[:, 1:3], table[:, 3], table[:, 4], floats, names)


class _ScoredRegion:
    """Integer forms: the `walls`, which begin with so many `sides` of the domain, and the classes' `scores`.

    A point is held as integers, the last of which is their common denominator.
    """

    def __init__(self, walls: Array, sides: int, scores: Array) -> None:
        self._walls, self._sides, self._scores = walls, sides, scores

    def half_polygons(self) -> Iterator[tuple[int, int, Array]]:
        """Each class that wins in a part with an interior, a rival, and the corners of a facet where they tie."""
        scores, dimension = self._scores, self._walls.shape[1] - 1
        walls = [*filter(any, self._walls.tolist())]
        whole = DoubleDescription(walls, dimension)
        facets, heights = [walls[k] for k in whole.facets], scores @ _vertices(whole).T
        for winner, own in enumerate(scores):
            rivals = np.flatnonzero((scores != own).any(axis=1))
            if (heights[winner] < heights).all(axis=1).any() or winner > np.count_nonzero(rivals < winner):
                continue  # it is always beaten, or an earlier class has the same score
            gaps = own - scores[rivals]
            vertices = _vertices(DoubleDescription(facets + gaps.tolist(), dimension))
            ties = gaps @ vertices.reshape(-1, dimension + 1).T == 0
            if ties.all(axis=1).any():  # the part is empty or flat
                continue
            for index in np.unique(ties, axis=0, return_index=True)[1] if len(ties) else ():
                if ties[index].sum() >= dimension:
                    yield winner, rivals[index], _in_order(vertices[ties[index]], -gaps[index, :-1])

    def equations(self, corner: Array) -> list[int]:
        """The labels in a vertex's name."""
        zero, heights = np.flatnonzero(self._walls @ corner == 0), self._scores @ corner
        first, *others = np.flatnonzero(heights == heights.max()).tolist()
        neurons = len(self._walls) - self._sides
        labels = [*np.where(zero < self._sides, zero + neurons, zero - self._sides), *(~each for each in others)]
        forms = np.concatenate([self._walls[zero], self._scores[others] - self._scores[first]])
        return [~first, *(labels[k] for k in independent_rows(forms))]


def _vertices(description: DoubleDescription) -> Array:
    return np.array([common_denominator(np.array([*each, 1], object))[0] for each in description.vertices], object)


def _in_order(corners: Array, outward: Array) -> Array:
    """Counter-clockwise as seen from outside, or in the plane with the outside on the right."""
    steps = corners[:, :-1] * corners[0, -1] - corners[0, :-1] * corners[:, -1:]
    if len(outward) == 2:
        return corners if outward[0] * steps[1, 1] > outward[1] * steps[1, 0] else corners[::-1]
    turns = (np.cross(steps[:, None], steps) @ outward).tolist()
    return corners[[0, *sorted(range(1, len(corners)), key=cmp_to_key(lambda a, b: turns[b][a]))]]
