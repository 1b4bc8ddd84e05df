"""Passing from a cell to the part of it where some items are zero.

In a walk of `lower_dimensional` regions that part leaves out the strict walls. In any other, it is closed.
"""

import math

from pspace.search.kernel.access import (
    WIDE,
    copy_floats,
    dot,
    is_flat,
    is_on,
    is_pinned,
    is_side_of_box,
    is_wide,
    variable,
)
from pspace.search.kernel.cuts import add_wall, flatten_row
from pspace.search.kernel.jit.machine import Floats, keep_loop, load, multiply_add, splat, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import EMPTY, FOUND, UNKNOWN, Cell, Walk
from pspace.search.kernel.prove.bounds import is_inside, least_on_cell
from pspace.search.kernel.prove.faces import distance_to_flat, holds_near, leverage_of
from pspace.search.kernel.prove.ties import is_tie
from pspace.search.kernel.suggest.dictionary import (
    AT_OPTIMUM,
    ask_only,
    descend,
    locate,
    suggest_directions,
    suggest_inner_point,
    suggest_tie,
)
from pspace.search.kernel.verdicts import NOISE, STRIDE

THIN = 1e-11  # a wall that stays below this is suspected of being zero
NO_WALL = -1


@inline
def is_left_out(w: Walk, wall: int) -> bool:
    """Whether a wall's hyperplane is no part of the set. Even a closed one leaves out a chart's wall 0, at infinity."""
    return w.strict[wall] == 1 and (w.lower_dimensional == 1 or wall == 0)


@routine
def pin_tie(w: Walk, cell: Cell, wall: int, sign: float) -> int:
    """At the least value of `sign` times a wall in the window, pin the walls that it is a positive combination of.

    Lemma: if this is FOUND, the cell has become its part where the wall is zero. If it is EMPTY, there is no such part.
    """
    columns = w.scratch_ints
    count = suggest_tie(w, cell, 0, wall if sign > 0.0 else wall ^ 1, columns)
    if count < 0 or not is_tie(w, cell, columns, count, wall, sign):
        return UNKNOWN
    for index in range(count):
        keep_loop()
        if is_left_out(w, cell.columns[columns[index]]) and not is_pinned(cell, columns[index]):  # see `pin_item`
            return EMPTY
        cell.pinned |= 1 << columns[index]
    return FOUND


@routine
def pin_item(w: Walk, cell: Cell, item: int) -> int:
    """Lemma: that of `pin_tie`, for any item. Only `find_interior` shows that the part is not empty."""
    if w.size >= WIDE or is_wide(w) or cell.rows + 2 >= w.row_capacity:
        return UNKNOWN
    ask_only(w, cell, item)
    w.effort -= 1
    for side in range(2):
        wall = 2 * item + side
        if descend(w, cell, 0, side, 4.0 * w.rows[wall * w.pitch + w.size] - NOISE)[0] == AT_OPTIMUM:
            return EMPTY if least_on_cell(w, cell, 0, wall) > 0.0 else pin_tie(w, cell, wall, 1.0)
    column = add_wall(w, cell, 0, 2 * item, AT_OPTIMUM)
    if column <= 0:
        return UNKNOWN
    cell.pinned |= 1 << column  # this wall may be a strict one, but it now stands for an equation
    return FOUND


@inline
def strict_tie(w: Walk, index: int) -> int:
    """The wall of one of the `ties`, if it takes a part of the rim from a region, or else ALWAYS."""
    neuron = w.ties[2 * index]
    sense = is_on(w.pattern, neuron) == 1 or 0 <= w.leaders[neuron] < neuron
    return 2 * (w.first_neuron + neuron) if w.lower_dimensional and sense else w.always


@inline
def is_thin(w: Walk, wall: int, point: Floats) -> bool:
    return wall != w.always and not dot(w, w.rows + wall * w.pitch, point) > THIN


@routine
def thin_wall(w: Walk, cell: Cell, point: Floats) -> int:
    """A wall that must be positive inside a face, but is not clearly so at a point."""
    for index in range(cell.ties * w.lower_dimensional):
        keep_loop()
        if is_thin(w, strict_tie(w, index), point):
            return strict_tie(w, index)
    for index in range(1, w.size + cell.rows):
        keep_loop()
        wall = variable(w, cell, index)
        for side in range(0 if is_flat(w, cell, index) else 2 if is_side_of_box(w, wall) else 1):
            if is_thin(w, wall ^ side, point):
                return wall ^ side
    return NO_WALL


@routine
def accept_witness(w: Walk, cell: Cell, point: Floats) -> int:
    """Lemma: if this is FOUND, the face is not empty, and has one dimension fewer for each pinned column."""
    pinned, count = w.scratch_ints, 0
    for j in range(1, w.size):
        pinned[count] = j
        count += is_pinned(cell, j)
    suggest_directions(w, cell, pinned, count)
    cell.leverage = leverage_of(w, cell, pinned, count)
    inside = is_inside(w, cell, point, w.always)
    distance = distance_to_flat(w, cell, point)
    for index in range(cell.ties * w.lower_dimensional):
        keep_loop()
        inside &= holds_near(w, strict_tie(w, index), point, distance)
    copy_floats(point, cell.witness, w.pitch)
    return FOUND if inside else UNKNOWN


@routine
def find_interior(w: Walk, cell: Cell) -> int:
    """Give a face a witness. Each wall that is not positive at a first guess is either made so, or proved to be zero.

    Lemma: a wall that is a negative combination of others is zero on the whole face, and so are they.
    """
    point, vertex = w.sides, w.sides + 2 * w.pitch
    suggest_inner_point(w, cell, point, vertex)
    for _ in range(4 * (w.size + cell.rows)):
        wall = thin_wall(w, cell, point)
        if wall == NO_WALL:
            return accept_witness(w, cell, point)
        w.effort -= 1
        ask_only(w, cell, wall >> 1)
        descend(w, cell, 0, 1 - (wall & 1), -math.inf)
        locate(w, cell, 1.0, 0, 0.0, vertex)
        if dot(w, w.rows + wall * w.pitch, vertex) > 4.0 * THIN:
            for k in range(0, w.pitch, 4):
                store(point + k, multiply_add(load(vertex + k) - load(point + k), splat(STRIDE), load(point + k)))
            continue
        outcome = pin_tie(w, cell, wall, -1.0)
        if outcome != FOUND:
            return outcome
        if is_left_out(w, wall):
            return EMPTY
        if not flatten_row(w, cell, wall):
            return UNKNOWN
    return UNKNOWN
