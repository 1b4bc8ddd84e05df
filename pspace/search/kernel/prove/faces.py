"""Proofs that a face has points. A float point is hardly ever on the face's flat, but it proves one that is near."""

import math

from pspace.search.kernel.access import dot, is_flat, is_pinned, is_side_of_box, length_of, variable
from pspace.search.kernel.jit.machine import Floats, Ints, keep_loop, larger, load, multiply_add, smaller, splat, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell, Walk
from pspace.search.kernel.prove.ties import defect_of


@routine
def leverage_of(w: Walk, cell: Cell, pinned: Ints, count: int) -> float:
    """Lemma: if this is finite, the pinned walls are independent, and it is a true `Cell.leverage`.

    Along the suggested `directions` the walls are within 1/4 of the identity. So they take any values r after steps
    along those directions that add up to at most 4/3 of the sum of r's absolute values.
    """
    longest = 0.0
    for index in range(count):
        keep_loop()
        direction = w.directions + index * w.pitch
        for k in range(0, w.pitch, 4):
            store(direction + k, load(direction + k) * load(w.free + k))
        longest = max(longest, length_of(w, direction))
    return 2.0 * longest if defect_of(w, cell, pinned, count) < 0.25 else math.inf


@inline
def distance_to_flat(w: Walk, cell: Cell, point: Floats) -> float:
    """Lemma: all pinned walls are zero at some point whose entries are at most this far from the given one's."""
    residuals = 0.0
    for j in range(1, w.size):
        keep_loop()
        if is_pinned(cell, j):
            row = w.rows + cell.columns[j] * w.pitch
            residuals += abs(dot(w, row, point)) - 2.0 * row[w.size]
    return cell.leverage * residuals


@inline
def holds_near(w: Walk, wall: int, point: Floats, distance: float) -> bool:
    """Lemma: if this is true, a wall is positive wherever each entry is within `distance` of the point's."""
    row = w.rows + wall * w.pitch
    return dot(w, row, point) > distance * length_of(w, row)


@routine
def is_inside_face(w: Walk, cell: Cell, point: Floats, wall: int) -> bool:
    """Lemma: if this is true, `wall`, the far rows and all walls but the flat ones are positive at a point of the flat.

    The face then has the flat's dimension. Entries that are out of their range are put right first.
    """
    for k in range(0, w.pitch, 4):
        within = smaller(larger(load(point + k), splat(-1.0)), splat(1.0))
        store(point + k, multiply_add(within, load(w.free + k), load(w.fixed + k)))
    distance = distance_to_flat(w, cell, point)
    inside = holds_near(w, wall, point, distance)
    for index in range(1, w.size + cell.rows):
        keep_loop()
        if not is_flat(w, cell, index):
            own = variable(w, cell, index)
            inside &= holds_near(w, own, point, distance)
            inside &= not is_side_of_box(w, own) or holds_near(w, own ^ 1, point, distance)
    for far_row in range(w.first_far_row, w.first_neuron):
        keep_loop()
        inside &= holds_near(w, 2 * far_row, point, distance)
    return inside
