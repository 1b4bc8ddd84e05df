"""The exact geometry of one proper region, from the forms of its facets. The columns fall back on this."""

import math
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.forms import Form, lowest_terms, value_at
from pspace.exact.matrix import common_denominator
from pspace.exact.rationals import Array, Vector
from pspace.exact.simplex import Polyhedron
from pspace.exact.vertices import DoubleDescription
from pspace.geometry.domain_layer import domain_walls
from pspace.model.problem import Problem
from pspace.support.errors import DomainError

FEW_DIMENSIONS = 6  # up to here, a region's vertices cost about as much as its facets alone
MOST_DIMENSIONS = 12


def has_few_vertices(problem: Problem) -> bool:
    return problem.dimension <= FEW_DIMENSIONS


def check_vertices(problem: Problem) -> None:
    if problem.dimension > MOST_DIMENSIONS:
        raise DomainError(
            f"a region in {problem.dimension} dimensions has some 2^{problem.dimension} vertices, so vertices and "
            f"volumes are limited to {MOST_DIMENSIONS} dimensions; pin some inputs, or take a slice"
        )


def integer_sides(problem: Problem) -> list[list[int]]:
    """The domain's inequalities in the axes."""
    return [common_denominator(form)[0].tolist() for form in domain_walls(problem.search_hull)]


class ExactCell:
    """The closure of a proper region in the problem's axes. Each of the `neurons` makes one of its inner facets."""

    def __init__(self, problem: Problem, neurons: list[int], forms: Array) -> None:
        self._problem, self.neurons = problem, neurons
        self.forms: list[list[int]] = forms.tolist()  # the neurons' integer sums, signed to be positive inside

    @cached_property
    def closure(self) -> Polyhedron:
        return self._problem.root.within(map(lowest_terms, self.forms))

    @cached_property
    def description(self) -> DoubleDescription:
        """Its forms are the domain's, and then the neurons'."""
        check_vertices(self._problem)
        forms = [*self._problem.derived(integer_sides), *map(lowest_terms, self.forms)]
        return DoubleDescription(forms, len(self._problem.axes))

    @property
    def walls(self) -> list[int]:
        """For each facet of the `description`: its neuron, or the number of neurons plus that of the domain's side."""
        sides, neurons = len(self._problem.derived(integer_sides)), self._problem.neurons
        return [neurons + k if k < sides else self.neurons[k - sides] for k in self.description.facets]

    @property
    def vertices(self) -> list[Vector]:
        return [] if self._problem.spare_dimensions else self.description.vertices

    @cached_property
    def bounded(self) -> bool:
        return not self._problem.spare_dimensions and self._problem.search_hull.bounds(self.forms)

    def volume(self) -> mpq:
        """In the coordinates."""
        if not self.bounded:
            raise DomainError("the region is unbounded, so its volume is infinite; give a bounded domain")
        return self.description.volume()

    def interior_point(self, middle: Enclosure | None = None) -> Vector:
        """A point with few digits, which depends on the region alone. `middle` may enclose the mean of its vertices.

        It is that mean, rounded to the coarsest of some decimal grids that leaves it inside. Where there are no
        vertices to be had cheaply, the simplex method's point takes its place.
        """
        forms = [*self.forms, *self._problem.derived(integer_sides)]
        ends = [] if middle is None else [middle.lower.tolist(), middle.upper.tolist()]
        for step in count():
            scale = 10 ** (2**step // 2)
            nearest = [[round(mpq(x) * scale) for x in end] for end in ends if all(map(math.isfinite, end))]
            if len(nearest) < 2 or nearest[0] != nearest[1]:
                nearest = [[round(x * scale) for x in self._middle]]
            point = (*map(int, nearest[0]), scale)
            if all(sum(map(int.__mul__, form, point)) > 0 for form in forms):
                break
        return tuple(mpq(x, scale) for x in point[:-1])

    def maximize(self, form: Form) -> tuple[Any, Vector | None]:
        """The greatest value of a form in the axes and a point that has it, or else infinity and None."""
        point = self.closure.maximize(form)
        return (math.inf, None) if point is None else (value_at(form, point), point)

    @cached_property
    def _middle(self) -> Vector:
        if has_few_vertices(self._problem) and self.description.bounded:
            return tuple(np.array(self.vertices, object).sum(axis=0) / len(self.vertices))
        # The simplex leaves one margin in every form, so forms of one size keep the point off the facets.
        forms = [[mpq(a, max(map(abs, form[:-1]))) for a in form] for form in self.forms]
        return self._problem.root.within(forms, strict=True).point()
