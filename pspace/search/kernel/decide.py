"""What an item does on a cell: the float simplex suggests an answer, which is then proved or withheld."""

import math

from pspace.search.kernel.jit.machine import Floats, load, multiply_add, splat, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BOTH, EVERYWHERE, NO_FACET, OFF, UNKNOWN, Cell, Walk
from pspace.search.kernel.prove.bounds import dot, is_inside, least_on_cell
from pspace.search.kernel.prove.ties import is_tie
from pspace.search.kernel.suggest.dictionary import (
    AT_OPTIMUM,
    NO_DICTIONARY,
    add_wall,
    copy_cell,
    copy_floats,
    cross_wall,
    descend,
    fill_window,
    listed_wall,
    locate,
    open_coordinate,
    wall_at,
)
from pspace.search.kernel.suggest.wide import decide_widely, is_wide

NOISE = 1e-13
# How far a new witness goes from a hyperplane towards a vertex. Round numbers would land on other hyperplanes.
STRIDE = 0.4142135623730951


@inline
def variable(w: Walk, cell: Cell, index: int) -> int:
    """The wall of column 1, 2 and so on, and then of each row."""
    return cell.columns[index] if index < w.size else wall_at(w, cell, index - w.size)


@inline
def ask_only(w: Walk, cell: Cell, item: int) -> None:
    """Put one item in the window."""
    items = w.queue + w.queue_capacity
    items[0] = items[1] = items[2] = items[3] = item
    fill_window(w, cell, items)
    cell.window_end = 0


@routine
def holds(w: Walk, cell: Cell, lane: int, wall: int) -> int:
    """At a wall's minimum: its side, if it is proved to hold on the whole cell, or else UNKNOWN."""
    if least_on_cell(w, cell, lane, wall) > 0.0:
        w.tie, w.touches = NO_FACET, 0
        if w.conic and cell.opened < w.size:  # it is zero where the chart does not reach
            w.tie, w.touches = (1 if cell.orthant[0] < 0.0 else 0) if cell.opened == 1 else NO_FACET, 1
        return wall & 1
    if is_tie(w, cell, lane, wall):
        return OFF if w.tie == EVERYWHERE else wall & 1
    return UNKNOWN


@routine
def find_centre(w: Walk, cell: Cell, lane: int, wall: int, point: Floats) -> bool:
    """Look for a witness on one side of a window item: the mean of the vertices farthest from each wall."""
    part, vertex = w.cells + w.cell_capacity, w.sides + 4 * w.pitch
    copy_cell(w, cell, part)
    column = add_wall(w, part, lane, wall & ~1, AT_OPTIMUM)
    if wall & 1:
        cross_wall(w, part, column)
    for k in range(w.pitch):
        point[k] = 0.0
    weights = 0.0
    for index in range(w.size + cell.rows):
        far_from = variable(w, cell, index) if index else wall
        for flipped in range(2 if far_from < 2 * w.size and w.offset > 0.0 else 1):
            ask_only(w, part, far_from >> 1)
            descend(w, part, 0, (far_from & 1) ^ 1 ^ flipped, -math.inf)
            locate(w, part, 1.0, 0, 0.0, vertex)
            weight = math.sqrt(index + flipped + 7.3)
            weights += weight
            for k in range(w.size):
                point[k] += weight * vertex[k]
    for k in range(w.size):
        point[k] /= weights + 0.01 * (1.0 - w.offset)
    return is_inside(w, cell, point, wall)


@routine
def decide_slowly(w: Walk, cell: Cell, lane: int, item: int) -> int:
    """Like `decide`, without relying on the cell's witness. A side that is left without one gets all zeros."""
    for side in range(2):
        descend(w, cell, lane, side, -math.inf)
        verdict = holds(w, cell, lane, 2 * item + side)
        if verdict != UNKNOWN:
            return verdict
    verdict = BOTH
    for side in range(2):
        point = w.sides + 2 * side * w.pitch
        if find_centre(w, cell, lane, 2 * item + side, point):
            continue
        copy_floats(cell.witness, point, w.pitch)
        if not dot(w, w.rows + (2 * item + side) * w.pitch, point) > 0.0:
            verdict = UNKNOWN
            for k in range(w.pitch):
                point[k] = 0.0
    return verdict


@routine
def decide_afresh(w: Walk, cell: Cell, item: int) -> int:
    """Like `decide_slowly`, with a new dictionary that has none of the rounding that the cell's has gathered."""
    if cell.missing >= 0:
        return UNKNOWN
    w.effort -= w.size * w.size
    fresh = w.cells + (w.cell_capacity + 2)
    copy_floats(cell.witness, fresh.witness, 5 * w.pitch)
    fresh.rows, fresh.missing, fresh.opened = 0, -1, w.size if w.offset > 0.0 else 0
    for j in range(w.size):
        fresh.columns[j] = 2 * j if w.offset > 0.0 else 2 * w.size
    while fresh.opened < cell.opened:
        open_coordinate(w, fresh, 1 if cell.orthant[fresh.opened] < 0.0 else 0)
    for index in range(cell.rows):
        wall = listed_wall(w, cell, index)[0]
        if wall != 2 * w.size:
            ask_only(w, fresh, wall >> 1)
            column = add_wall(w, fresh, 0, wall & ~1, AT_OPTIMUM)
            if wall & 1:
                cross_wall(w, fresh, column)
    ask_only(w, fresh, item)
    return decide_slowly(w, fresh, 0, item)


@inline
def decide(w: Walk, cell: Cell, lane: int, item: int) -> tuple[int, int]:
    """The verdict on a window item, and for BOTH a column that crosses it, if one is known. BOTH fills `sides`."""
    w.effort -= 1
    if is_wide(w):
        verdict = decide_widely(w, cell, item)
        return decide_afresh(w, cell, item) if verdict == UNKNOWN else verdict, NO_DICTIONARY
    row, witness = w.rows + 2 * item * w.pitch, cell.witness
    above, below = dot(w, row, witness), dot(w, row + w.pitch, witness)
    side, height = 1 if below > above else 0, max(above, below)
    column = descend(w, cell, lane, side, 4.0 * row[w.size] - NOISE)
    if column == AT_OPTIMUM:
        verdict = holds(w, cell, lane, 2 * item + side)
        if verdict != UNKNOWN:
            return verdict, column
    elif height > 0.0:  # the witness is on one side and a vertex on the other, so look between them
        point, objective, edge = w.sides + 2 * (1 - side) * w.pitch, cell.table + lane, max(column, 0)
        depth = abs(objective[0] + w.step * objective[4 * edge])
        locate(w, cell, 1.0, edge, w.step, point)
        share = splat((1.0 - STRIDE) * depth / (height + depth))
        scale = splat(1.0 if w.offset > 0.0 else 0.45)  # a facet's test may leave the chart, where entries reach 2
        for k in range(0, w.pitch, 4):
            store(point + k, multiply_add(load(witness + k) - load(point + k), share, load(point + k)) * scale)
        if is_inside(w, cell, point, 2 * item + 1 - side):
            copy_floats(witness, w.sides + 2 * side * w.pitch, w.pitch)
            return BOTH, column
    verdict = decide_slowly(w, cell, lane, item)
    return decide_afresh(w, cell, item) if verdict == UNKNOWN else verdict, AT_OPTIMUM
