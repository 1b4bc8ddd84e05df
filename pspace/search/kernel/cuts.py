"""Changing a cell. The proofs rely on these routines to keep its list of walls whole, and its chart true."""

import math

from pspace.search.kernel.access import (
    blocks,
    copy_floats,
    is_bare,
    is_pinned,
    is_side_of_box,
    is_wide,
    listed_wall,
    slot,
    wall_at,
)
from pspace.search.kernel.jit.machine import Floats, as_ints, keep_loop, load, splat, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell, Walk
from pspace.search.kernel.suggest.dictionary import NO_DICTIONARY, descend, exchange, reverse_column


@routine
def copy_cell(w: Walk, cell: Cell, copy: Cell) -> None:
    copy.rows, copy.layer, copy.next, copy.end = cell.rows, cell.layer, cell.next, cell.end
    copy.window_start, copy.window_end, copy.opened = cell.window_start, cell.window_end, cell.opened
    copy.missing, copy.cuts, copy.ties, copy.weight = cell.missing, cell.cuts, cell.ties, cell.weight
    copy.grazed, copy.pinned, copy.leverage = cell.grazed, cell.pinned, cell.leverage
    if w.prunes:
        copy.guards, copy.due, copy.cost, copy.likely = cell.guards, cell.due, cell.cost, cell.likely
    copy.unguarded, copy.met, copy.step = cell.unguarded, cell.met, cell.step
    if cell.step:
        copy.unit, copy.unit_end, copy.leader = cell.unit, cell.unit_end, cell.leader
    if is_wide(w):
        for index in range(cell.rows + 3):
            copy.walls[index] = cell.walls[index]
    if is_bare(w, copy):
        copy_floats(cell.witness, copy.witness, w.pitch)
        return
    copy_floats(cell.witness, copy.witness, 6 * w.pitch)
    source, target = cell.table, copy.table
    for block in range(blocks(cell)):
        keep_loop()
        copy_floats(source + block * w.block, target + block * w.block, w.block)


@inline
def list_wall(w: Walk, cell: Cell, wall: int) -> None:
    """Add a wall to the list, which must then get one more of the `rows`."""
    for lane in range(4 if cell.rows & 3 == 0 else 0):
        listed_wall(w, cell, cell.rows + lane)[0] = w.always
    listed_wall(w, cell, cell.rows)[0] = wall


@inline
def new_row(w: Walk, cell: Cell, wall: int, listed: int) -> Floats:
    """Append a row of zeros for `wall`, and add `listed` to the list of walls."""
    entries = slot(w, cell, cell.rows)
    if cell.rows & 3 == 0:
        for j in range(w.size):
            store(entries + 4 * j, splat(0.0))
        store(entries + 4 * w.size, splat(math.inf))
    as_ints(entries)[4 * w.size + 4] = wall
    list_wall(w, cell, listed)
    cell.rows += 1
    return entries


@routine
def add_wall(w: Walk, cell: Cell, lane: int, wall: int, column: int) -> int:
    """Cut the cell with a window item's positive `wall`. `column` is an edge that crosses it, if one is known.

    Returns the column that the wall becomes, or no more than 0 if it becomes the last row.
    """
    if is_bare(w, cell):
        list_wall(w, cell, wall)
        cell.rows += 1
        return NO_DICTIONARY
    objective = cell.table + lane
    if column <= 0 and column != NO_DICTIONARY:
        column, _ = descend(w, cell, lane, 0 if objective[0] > 0.0 else 1, 0.0)
    entries = new_row(w, cell, wall, wall)
    if column > 0:
        exchange(w, cell, objective, 0.0, column, cell.rows - 1, wall)
    else:
        for j in range(w.size):
            entries[4 * j] = objective[4 * j]
    cell.cuts += 1
    return column


@routine
def cross_wall(w: Walk, cell: Cell, column: int) -> None:
    """Pass to the other side of the wall that `add_wall` just made `column`."""
    listed_wall(w, cell, cell.rows - 1)[0] ^= 1
    if is_bare(w, cell):
        return
    entries = slot(w, cell, cell.rows - 1)
    if column > 0:
        reverse_column(w, cell, column, 0.0)
    else:
        as_ints(entries)[4 * w.size + 4] ^= 1
        for j in range(w.size):
            entries[4 * j] = -entries[4 * j]


@routine
def open_coordinate(w: Walk, cell: Cell, side: int) -> None:
    """Give the chart's next coordinate a sign. No wall depends on it yet, so the cell becomes a pyramid over itself."""
    k, sign = cell.opened, 1.0 - 2.0 * side
    if k == 0:
        new_row(w, cell, side, w.always)[0] = 1.0
    else:
        cell.columns[k] = 2 * k + side
        for index in range(1, blocks(cell)):
            keep_loop()
            block = cell.table + index * w.block
            store(block + 4 * k, -load(block))
    cell.chart[k] = cell.orthant[k] = sign
    cell.opened, cell.window_end = k + 1, 0


@routine
def flatten_row(w: Walk, cell: Cell, wall: int) -> bool:
    """Mark a wall that is zero on a whole face, so that it never becomes a column. False if it is not a row."""
    for row in range(cell.rows):
        keep_loop()
        entries, own = slot(w, cell, row), wall_at(w, cell, row)
        if own == wall or (own == wall ^ 1 and is_side_of_box(w, wall)):
            for j in range(1, w.size):
                entries[4 * j] = entries[4 * j] if is_pinned(cell, j) else 0.0
            entries[0], entries[4 * w.size] = 0.0 if own == wall else 2.0, 0.0
            return True
    return False


@routine
def remove_row(w: Walk, cell: Cell, row: int) -> None:
    """Forget the wall whose slack a row is."""
    size, wall = w.size, wall_at(w, cell, row)
    entries, last = slot(w, cell, row), slot(w, cell, cell.rows - 1)
    if not is_bare(w, cell):
        for j in range(size + 2):
            as_ints(entries)[4 * j] = as_ints(last)[4 * j]
        for j in range(size):
            last[4 * j] = 0.0
        last[4 * size] = math.inf
    listed, place = max(wall, w.always), 0  # a chart lists ALWAYS once, for its coordinates
    for other in range(cell.rows):
        keep_loop()
        place = other if listed_wall(w, cell, other)[0] == listed else place
    listed_wall(w, cell, place)[0] = listed_wall(w, cell, cell.rows - 1)[0]
    listed_wall(w, cell, cell.rows - 1)[0] = w.always
    cell.rows -= 1
