"""Both bounds in the plane, from the notches of a component.

A *cut* runs through a component from a notch to a corner, or to the end of the domain. If cuts that do not cross leave
no angle of 180 degrees or more at a corner, the pieces are convex. They are also face to face with those of the other
components, since no cut ends in the middle of a shared edge. By Euler's formula there are 1 - holes + cuts pieces.

Any other complex adds a graph to the component, which has an end at each notch. A connected part of the graph with t
ends adds at least t - 1 cells. Share that among the notches: each gets 2/3 or more, except for pairs whose only edge is
one segment between them, which get 1/2 each. So with r notches, and at most m such pairs at once, the component has at
least 1 - holes + (2 r - m) / 3 cells.
"""

import math
import random
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from pspace_plugins.complexes.outline import Outline, Point, Sector, connected, cross, direction, dot, last_point, turn
from pspace_plugins.complexes.witnesses import Witness, cells_needed
from pspace_plugins.complexes.work import Work

Cut: TypeAlias = tuple[Point, Point]

NEAREST = 64  # ends that are tried for a good cut, before any will do
ATTEMPTS = 8
MOST_WITNESSES = 256


class Diagonals:
    """`cuts` is None if a notch sees no end, as when it faces a line without corners."""

    def __init__(self, work: Work, outline: Outline) -> None:
        self._work, self._outline, self._notches = work, outline, outline.notches
        self.cuts: list[Cut] | None = None if self._notches else []
        self.lower = self.uncut = 1  # the cells are `uncut` more than the cuts
        if not self._notches:
            return
        self.uncut -= outline.holes
        self._ends = [*outline.corners, *sorted(outline.outermost)]
        self._places = np.array([_rounded(end) for end in self._ends])
        self._walls = Segments([(edge.form, edge.start, edge.end) for edge in outline.edges], 2 * len(self._ends))
        doubles = [
            (a, b) for a in self._notches for b in islice(self._by_distance(a), NEAREST) if self._is_double(a, b)
        ]
        doubles = sorted({(min(cut), max(cut)) for cut in doubles})
        pairs = sum(len(piece) // 2 for piece in connected(doubles))
        if len(self._ends) > NEAREST:
            pairs = len(self._notches) // 2
        self.lower = max(2, self.uncut + (2 * len(self._notches) - pairs + 2) // 3)
        self._search(doubles)

    def _search(self, doubles: list[Cut]) -> None:
        generator, notches = random.Random(0), list(self._notches)
        for attempt in range(ATTEMPTS if len(self._ends) <= NEAREST else 1):
            cuts = self._attempt(doubles, notches)
            if cuts is not None and (self.cuts is None or len(cuts) < len(self.cuts)):
                self.cuts = cuts
            if not attempt and not self._is_settled:
                self.lower = max(self.lower, cells_needed(self._work, self._witnesses()))
            if self._is_settled:
                break
            generator.shuffle(doubles)
            generator.shuffle(notches)

    @property
    def _is_settled(self) -> bool:
        return self.cuts is not None and self.uncut + len(self.cuts) == self.lower

    def _attempt(self, doubles: list[Cut], notches: list[Point]) -> list[Cut] | None:
        """First the cuts that settle two notches, then the best for each that is left. Last, drop the needless."""
        self._walls.forget_added()
        left, cuts = dict(self._notches), list[Cut]()

        def add(cut: Cut) -> None:
            cuts.append(cut)
            self._walls.add(*cut)
            for a, b in (cut, cut[::-1]):
                if a in left and (rest := _after(left.pop(a), [direction(a, b)])):
                    left[a] = rest

        for cut in doubles:
            if cut[0] in left and cut[1] in left and self._is_free(*cut):
                add(cut)
        for notch in notches:
            while notch in left:
                if not (end := next((end for end in self._choices(notch, left) if self._is_free(notch, end)), None)):
                    return None
                add((notch, end))
        return self._needed(cuts)

    def _choices(self, notch: Point, left: dict[Point, Sector]) -> Iterator[Point]:
        """The ends within a notch's sector: first those that settle it, and of those the ones that help another."""

        def merit(end: Point) -> tuple[bool, int]:
            there = 0 if end not in left else _merit(left[end], direction(end, notch))
            return _merit(sector, direction(notch, end)) < 2, -there

        sector, ends = left[notch], self._by_distance(notch)
        near = sorted([*islice(ends, NEAREST), *self._ways_out(notch, sector)], key=merit)
        self._work.spend(len(near))
        return (end for end in chain(near, ends) if _merit(sector, direction(notch, end)))

    def _ways_out(self, notch: Point, sector: Sector) -> Iterator[Point]:
        """Where some rays that would settle a notch leave the domain."""
        (a, b, _), (c, d, _) = sector
        first, second, inward = abs(a) + abs(b), abs(c) + abs(d), int(turn(*sector) == 0)
        for p, q in ((1, 1), (1, 4), (4, 1), (1, 256), (256, 1)):
            x = -p * second * a - q * first * c - inward * second * b
            y = -p * second * b - q * first * d + inward * second * a
            yield last_point(cross(notch, (x, y, 0)), self._outline.sides)

    def _needed(self, cuts: list[Cut]) -> list[Cut]:
        spokes: dict[Point, set[Point]] = {notch: set() for notch in self._notches}
        for a, b in (*cuts, *(cut[::-1] for cut in cuts)):
            spokes.get(a, set()).add(b)
        kept = []
        for cut in cuts:
            ends = [(a, b) for a, b in (cut, cut[::-1]) if a in spokes]
            if any(_after(self._notches[a], (direction(a, end) for end in spokes[a] - {b})) for a, b in ends):
                kept.append(cut)
            else:
                for a, b in ends:
                    spokes[a].remove(b)
        return kept

    def _is_double(self, a: Point, b: Point) -> bool:
        """Whether one cut settles two notches."""
        ends = ((a, b), (b, a))
        settles = b in self._notches and all(_merit(self._notches[p], direction(p, q)) == 2 for p, q in ends)
        return settles and self._is_free(a, b)

    def _is_free(self, a: Point, b: Point) -> bool:
        self._work.spend(4)
        return not self._walls.meet(a, b)

    def _by_distance(self, notch: Point) -> Iterator[Point]:
        self._work.spend(NEAREST // 8 + len(self._ends) // 64)
        distances = abs(self._places - _rounded(notch)).sum(axis=1)
        return map(self._ends.__getitem__, np.argsort(distances, kind="stable").tolist())

    def _witnesses(self) -> list[Witness]:
        """Any point of an edge serves. Those at the notches have the most conflicts."""
        edges = [edge for edge in self._outline.edges if edge.start in self._notches or edge.end in self._notches]
        return [
            Witness(point, edge.form, edge.far.function)
            for edge in edges[: MOST_WITNESSES // 2]
            for point in (edge.start, edge.end)
        ]


class Segments:
    """Each is a line and two ends. Rounding keeps order, so segments whose rounded boxes are apart do not meet."""

    def __init__(self, fixed: list[tuple[Point, Point, Point]], room: int) -> None:
        self._segments, self._fixed = fixed, len(fixed)
        self._boxes = np.array([_box(start, end) for _, start, end in fixed] + [[0.0] * 4] * room)

    def add(self, start: Point, end: Point) -> None:
        if len(self._segments) == len(self._boxes):
            self._boxes = np.concatenate([self._boxes, self._boxes])
        self._boxes[len(self._segments)] = _box(start, end)
        self._segments.append((cross(start, end), start, end))

    def forget_added(self) -> None:
        del self._segments[self._fixed :]

    def meet(self, start: Point, end: Point) -> bool:
        """Whether one on another line meets a segment between its ends. One on its line is met with such a one."""
        own, (left, bottom, right, top) = cross(start, end), _box(start, end)
        near = (self._boxes[: len(self._segments)] <= [-right, -top, -left, -bottom]).all(axis=1)
        return any(
            dot(line, start) * dot(line, end) < 0 and dot(own, a) * dot(own, b) <= 0
            for line, a, b in map(self._segments.__getitem__, np.flatnonzero(near).tolist())
        )


def _merit(sector: Sector, way: Point) -> int:
    """For a sector of 180 degrees or more: 0 if a direction is not inside, 2 if it leaves two below 180, and else 1."""
    return (turn(sector[0], way) > 0) + (turn(way, sector[1]) > 0)


def _after(sector: Sector, ways: Iterable[Point]) -> Sector | None:
    """What is left with 180 degrees or more, after cuts in some directions."""
    for way in ways:
        if (merit := _merit(sector, way)) == 2:
            return None
        if merit:
            sector = (way, sector[1]) if turn(sector[0], way) > 0 else (sector[0], way)
    return sector


def _rounded(point: Point) -> list[float]:
    """It is cut off far out, which also keeps order."""
    far = point[2] << 900
    return [max(-far, min(far, a)) / point[2] if far else 2.0**900 for a in point[:2]]


def _box(start: Point, end: Point) -> list[float]:
    """The least x and y, and the negatives of the greatest."""
    if not (start[2] and end[2]):
        return [-math.inf] * 4
    (a, b), (c, d) = _rounded(start), _rounded(end)
    return [min(a, c), min(b, d), -max(a, c), -max(b, d)]
