"""What an item does on a cell: `suggest` offers an answer, and it is withheld unless `prove` accepts it."""

import math

from pspace.search.kernel.access import (
    clear_floats,
    copy_floats,
    dot,
    is_side_of_box,
    is_wide,
    listed_wall,
    variable,
    wall_at,
)
from pspace.search.kernel.cuts import add_wall, copy_cell, cross_wall, open_coordinate, remove_row
from pspace.search.kernel.jit.machine import Floats, load, multiply_add, splat, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BOTH, NO_FACET, UNKNOWN, Cell, Finding, Walk
from pspace.search.kernel.prove.bounds import is_inside, is_witnessed, least_on_box, least_on_cell
from pspace.search.kernel.prove.ties import is_tie, tie_finding
from pspace.search.kernel.suggest.dictionary import (
    AT_OPTIMUM,
    NO_DICTIONARY,
    ask_only,
    descend,
    fill_window,
    locate,
    suggest_tie,
)
from pspace.search.kernel.wide import decide_widely

NOISE = 1e-13
# How far a new witness goes from a hyperplane towards a vertex. Round numbers would land on other hyperplanes.
STRIDE = 0.4142135623730951


@inline
def untied(verdict: int) -> Finding:
    return verdict, NO_FACET, 0


@routine
def holds(w: Walk, cell: Cell, lane: int, wall: int) -> Finding:
    """At a wall's minimum: its side, if it is proved to hold on the whole cell, or else UNKNOWN."""
    if least_on_cell(w, cell, lane, wall) > 0.0:
        if w.conic and cell.opened < w.size:  # it is zero where the chart does not reach
            return wall & 1, (1 if cell.orthant[0] < 0.0 else 0) if cell.opened == 1 else NO_FACET, 1
        return untied(wall & 1)
    columns = w.scratch_ints
    count = suggest_tie(w, cell, lane, wall, columns)
    if count >= 0 and is_tie(w, cell, columns, count, wall, 1.0):
        return tie_finding(w, cell, columns, count, wall)
    return untied(UNKNOWN)


@routine
def find_centre(w: Walk, cell: Cell, lane: int, wall: int, point: Floats) -> bool:
    """Look for a witness on one side of a window item: the mean of the vertices farthest from each wall."""
    part, vertex = w.cells + w.cell_capacity, w.sides + 4 * w.pitch
    copy_cell(w, cell, part)
    column = add_wall(w, part, lane, wall & ~1, AT_OPTIMUM)
    if wall & 1:
        cross_wall(w, part, column)
    clear_floats(point, w.pitch)
    weights = 0.0
    for index in range(w.size + cell.rows):
        far_from = variable(w, cell, index) if index else wall
        for flipped in range(2 if is_side_of_box(w, far_from) else 1):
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
def decide_slowly(w: Walk, cell: Cell, lane: int, item: int) -> Finding:
    """Like `decide`, without relying on the cell's witness. A side that is left without one gets all zeros."""
    for side in range(2):
        descend(w, cell, lane, side, -math.inf)
        finding = holds(w, cell, lane, 2 * item + side)
        if finding[0] != UNKNOWN:
            return finding
    verdict = BOTH
    for side in range(2):
        point = w.sides + 2 * side * w.pitch
        if find_centre(w, cell, lane, 2 * item + side, point):
            continue
        copy_floats(cell.witness, point, w.pitch)
        if not is_witnessed(w, cell, 2 * item + side):
            verdict = UNKNOWN
            clear_floats(point, w.pitch)
    return untied(verdict)


@routine
def fresh_copy(w: Walk, cell: Cell) -> Cell:
    """The cell with a new dictionary, which has none of the rounding that its own has gathered."""
    w.effort -= w.size * w.size
    fresh = w.cells + (w.cell_capacity + 2)
    copy_floats(cell.witness, fresh.witness, w.pitch)
    copy_floats(cell.middle, fresh.middle, 4 * w.pitch)
    fresh.rows, fresh.missing, fresh.pinned, fresh.opened = 0, -1, 0, w.size if w.is_box else 0
    for j in range(w.size):
        fresh.columns[j] = 2 * j if w.is_box else w.always
    while fresh.opened < cell.opened:
        open_coordinate(w, fresh, 1 if cell.orthant[fresh.opened] < 0.0 else 0)
    for index in range(cell.rows):
        wall = listed_wall(w, cell, index)[0]
        if wall != w.always:
            ask_only(w, fresh, wall >> 1)
            column = add_wall(w, fresh, 0, wall & ~1, AT_OPTIMUM)
            if wall & 1:
                cross_wall(w, fresh, column)
    return fresh


@routine
def decide_afresh(w: Walk, cell: Cell, item: int) -> Finding:
    """Like `decide_slowly`, on a `fresh_copy`."""
    if cell.missing >= 0 or cell.pinned:
        return untied(UNKNOWN)
    fresh = fresh_copy(w, cell)
    ask_only(w, fresh, item)
    return decide_slowly(w, fresh, 0, item)


@inline
def decide(w: Walk, cell: Cell, lane: int, item: int) -> tuple[Finding, int]:
    """The finding on a window item, and for BOTH a column that crosses it, if one is known. BOTH fills `sides`."""
    w.effort -= 1
    if is_wide(w):
        verdict = decide_widely(w, cell, item)
        return decide_afresh(w, cell, item) if verdict == UNKNOWN else untied(verdict), NO_DICTIONARY
    row, witness = w.rows + 2 * item * w.pitch, cell.witness
    above, below = dot(w, row, witness), dot(w, row + w.pitch, witness)
    side, height = 1 if below > above else 0, max(above, below)
    column, step = descend(w, cell, lane, side, 4.0 * row[w.size] - NOISE)
    if column == AT_OPTIMUM:
        finding = holds(w, cell, lane, 2 * item + side)
        if finding[0] != UNKNOWN:
            return finding, column
    elif height > 0.0 and (cell.pinned == 0 or is_witnessed(w, cell, 2 * item + side)):
        # The witness is on one side and a vertex on the other, so look between them.
        point, objective, edge = w.sides + 2 * (1 - side) * w.pitch, cell.table + lane, max(column, 0)
        depth = abs(objective[0] + step * objective[4 * edge])
        locate(w, cell, 1.0, edge, step, point)
        share = splat((1.0 - STRIDE) * depth / (height + depth))
        scale = splat(1.0 if w.is_box else 0.45)  # a facet's test may leave the chart, where entries reach 2
        for k in range(0, w.pitch, 4):
            store(point + k, multiply_add(load(witness + k) - load(point + k), share, load(point + k)) * scale)
        if is_inside(w, cell, point, 2 * item + 1 - side):
            copy_floats(witness, w.sides + 2 * side * w.pitch, w.pitch)
            return untied(BOTH), column
    finding = decide_slowly(w, cell, lane, item)
    return decide_afresh(w, cell, item) if finding[0] == UNKNOWN else finding, AT_OPTIMUM


@routine
def tighten_box(w: Walk, cell: Cell) -> None:
    """Find the cell's bounding box, and forget the walls that it shows to be redundant.

    Lemma: a wall that is positive on a box around the cell does not touch it, so by convexity the others describe it.
    """
    offset, items = w.offset, w.queue + w.queue_capacity
    for first in range(w.is_box, w.size, 4):
        count = min(4, w.size - first)
        for lane in range(4):
            items[lane] = first + min(lane, count - 1)
        fill_window(w, cell, items)
        for side in range(2):
            for lane in range(count):
                descend(w, cell, lane, side, -math.inf)
                bound = least_on_cell(w, cell, lane, 2 * (first + lane) + side) - offset
                w.sides[4 * side + lane] = bound if bound > -1.0 else -1.0
        for lane in range(count):
            low, high = w.sides[lane], -w.sides[4 + lane]
            cell.middle[first + lane], cell.radius[first + lane] = (low + high) / 2, (high - low) / 2 + 2.0**-50
    for row in range(cell.rows - 1, -1, -1):
        wall = wall_at(w, cell, row)
        if (least_on_box(w, cell, w.rows + wall * w.pitch) > 0.0) & (wall > w.always):
            remove_row(w, cell, row)
    cell.cuts = cell.window_end = 0
