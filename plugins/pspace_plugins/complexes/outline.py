"""The boundary of a component in the plane.

A point is a positive multiple of ``(x, y, 1)`` in integers, and ``(x, y, 0)`` lies at infinity in that direction.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import pspace
from pspace_plugins.complexes.atlas import STEPS_PER_SHAPE, Atlas, Form

T = TypeVar("T", bound=Hashable)
Point: TypeAlias = tuple[int, ...]
Sector: TypeAlias = tuple[Point, Point]  # counter-clockwise from one direction to another


class Edge(NamedTuple):
    """A facet where the function changes. The component is on its left, where the `form` is positive."""

    form: Form
    start: Point
    end: Point
    far: pspace.Shape


class Outline:
    """A *corner* is a point inside the domain where three or more sectors with different functions meet.

    It is a vertex of every cell that holds it, so all angles there are below 180 degrees. A *notch* is a corner where
    the component's own angle is not. There is at most one such angle at a corner.
    """

    def __init__(self, atlas: Atlas, border: Collection[int]) -> None:
        """`border` is the members that have a neighbour in another component."""
        self._atlas, self.edges = atlas, list[Edge]()
        self._atlas.load(border)
        self.sides = self._atlas[min(border)].sides
        for near, form, far in self._atlas.facets(border):
            if far.function != near.function:
                self.edges.append(Edge(form, *_ends(form, [*near.forms, *self.sides]), far))
        leaving, arriving = defaultdict(list), defaultdict(list)
        for edge in self.edges:
            leaving[edge.start].append(edge)
            arriving[edge.end].append(edge)
        self.outermost = {point for point in (*leaving, *arriving) if not self._is_inside(point)}
        self.corners, self.notches = list[Point](), dict[Point, Sector]()
        for point in sorted(leaving.keys() - self.outermost):
            atlas.work.spend(STEPS_PER_SHAPE // 4)
            if not self._runs_on(point, leaving[point], arriving[point]):
                self.corners.append(point)
                if sector := _wide_sector(leaving[point], arriving[point]):
                    self.notches[point] = sector

    @property
    def holes(self) -> int:
        """One fewer than the connected pieces of its complement, in which all that is outside the domain is joined."""
        links = [tuple(() if end in self.outermost else end for end in (edge.start, edge.end)) for edge in self.edges]
        if self.outermost:
            return len(connected(links)) - 1
        least = self.corners[0]
        for point in self.corners:
            least = point if direction(least, point) < (0, 0, 0) else least
        return len(connected(links)) - (least not in self.notches)  # it is a notch if the component lies around it all

    def _is_inside(self, point: Point) -> bool:
        return all(dot(side, point) for side in ((0, 0, 1), *self.sides))

    def _runs_on(self, point: Point, leaving: list[Edge], arriving: list[Edge]) -> bool:
        """Whether the boundary is straight at a point, with one function all the way round on the other side."""
        if len(leaving) > 1 or leaving[0].form != arriving[0].form:
            return False
        first, last = arriving[0].far, leaving[0].far
        shape, behind = first, _opposite(arriving[0].form)
        while shape.function == first.function == last.function:
            if shape.position == last.position or not set(shape.facet_names).isdisjoint(last.facet_names):
                return True
            ((form, far),) = (
                (form, far)
                for form, far in zip(shape.forms, shape.neighbours, strict=True)
                if form != behind and not dot(form, point)
            )
            shape, behind = self._atlas[far], _opposite(form)
        return False


def dot(form: Sequence[int], point: Point) -> int:
    return form[0] * point[0] + form[1] * point[1] + form[2] * point[2]


def cross(a: Sequence[int], b: Sequence[int]) -> Point:
    """The line through two points, or the point on two lines."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], turn(a, b)


def turn(a: Sequence[int], b: Sequence[int]) -> int:
    """Positive if the direction b is to the left of the direction a."""
    return a[0] * b[1] - a[1] * b[0]


def direction(start: Point, end: Point) -> Point:
    return end[0] * start[2] - start[0] * end[2], end[1] * start[2] - start[1] * end[2], 0


def last_point(line: Form, forms: Iterable[Sequence[int]]) -> Point:
    """Where a line, with its positive side on the left, leaves the set on which no one of some forms is negative."""
    end: Point = line[1], -line[0], 0
    for form in forms:
        if turn(line, form) > 0 and dot(form, end) < 0:
            end = cross(line, form)
    divisor = math.gcd(*end)
    return tuple(a // divisor for a in end)


def connected(links: Iterable[Sequence[T]]) -> list[set[T]]:
    """The connected pieces of a graph."""
    piece_of: dict[T, set[T]] = {}
    for link in links:
        small, large = sorted((piece_of.setdefault(end, {end}) for end in link), key=len)
        if small is not large:
            large |= small
            piece_of |= dict.fromkeys(small, large)
    return list({id(piece): piece for piece in piece_of.values()}.values())


def _opposite(form: Form) -> Form:
    return tuple(-a for a in form)


def _ends(line: Form, forms: Sequence[Sequence[int]]) -> tuple[Point, Point]:
    return last_point(_opposite(line), forms), last_point(line, forms)


def _wide_sector(leaving: list[Edge], arriving: list[Edge]) -> Sector | None:
    """Each of the component's sectors at a point runs from an edge that leaves to the next that arrives."""
    ends = [(-edge.form[1], edge.form[0], 0) for edge in arriving]
    for start in ((edge.form[1], -edge.form[0], 0) for edge in leaving):
        if all(turn(start, end) <= 0 for end in ends):
            return start, next(end for end in ends if all(turn(end, other) >= 0 for other in ends))
    return None
