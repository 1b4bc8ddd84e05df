"""The parts of a tiny network's regions that meet a condition, by brute force on a square. It uses no pspace."""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

import oracle

SIDE = 2
SQUARE = [((sign * a, sign * b, SIDE), False) for a, b in ((1, 0), (0, 1)) for sign in (1, -1)]
# Each is a list of (weights on y0, y1, y2 and 1; strict).
CONDITIONS = {
    "y0 >= y1": [((1, -1, 0, 0), False)],
    "y0 > 0": [((1, 0, 0, 0), True)],
    "y1 == 0": [((0, 1, 0, 0), False), ((0, -1, 0, 0), False)],
    "-1 <= y0 < 1 and 2*y2 <= 1/3": [((1, 0, 0, 1), False), ((-1, 0, 0, 1), True), ((0, 0, -6, 1), False)],
    "argmax == 1": [((-1, 1, 0, 0), True), ((0, 1, -1, 0), False)],
    "y2 >= 0 and 2*y2 > 0": [((0, 0, 1, 0), False), ((0, 0, 1, 0), True)],
}


class Part(NamedTuple):
    constraints: list
    condition: list  # the last of those
    function: tuple

    @property
    def walls(self):
        return [form for form, _ in self.constraints if any(form[:-1])]

    @property
    def proper(self):
        return oracle.feasible([(wall, True) for wall in self.walls])

    @property
    def corners(self):
        return oracle.vertices(self.walls)

    def holds(self, point):
        return meets(self.constraints, point)


def meets(constraints, point):
    return all(at(form, point) > 0 if strict else at(form, point) >= 0 for form, strict in constraints)


def at(form, point):
    return sum(a * x for a, x in zip(form, (*point, 1), strict=True))


def parts(layers, comparisons=()):
    """By pattern, in order."""
    one, cells = (0, 0, 1), [((), SQUARE, [(1, 0, 0), (0, 1, 0)])]
    for depth, (weights, biases) in enumerate(layers, 1):
        rows = [list(map(Fraction, (*row, bias))) for row, bias in zip(weights, biases, strict=True)]
        cells = [(bits, cell, [oracle.combined(row, [*nodes, one]) for row in rows]) for bits, cell, nodes in cells]
        if depth < len(layers):
            cells = [each for cell in cells for each in _split(*cell)]
    found = {}
    for bits, cell, outputs in cells:
        condition = [(oracle.combined(row, [*outputs, one]), strict) for row, strict in comparisons]
        if oracle.feasible(cell + condition):
            found[bits] = Part(cell + condition, condition, tuple(outputs))
    return found


def _split(bits, cell, sums):
    for more in product((0, 1), repeat=len(sums)):
        pairs = list(zip(sums, more, strict=True))
        smaller = cell + [(form if bit else oracle.negated(form), bool(bit)) for form, bit in pairs]
        if oracle.feasible(smaller):
            yield bits + more, smaller, [form if bit else (0, 0, 0) for form, bit in pairs]


def touch(first, second):
    """Whether two proper parts share an edge, whose middle meets the condition."""
    ends = list(first.corners & second.corners)
    middle = [(a + b) / 2 for a, b in zip(*ends, strict=True)] if len(ends) == 2 else None
    return middle is not None and meets(first.condition, middle)
