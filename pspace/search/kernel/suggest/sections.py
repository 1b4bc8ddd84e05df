"""A cell's facet on one wall, by clipping a polygon or a segment in floats."""

from pspace.search.kernel.access import listed_wall
from pspace.search.kernel.jit.machine import keep_loop, load, multiply_add, splat, store, total
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import CORNER_ROOM, MOST_CORNERS, Cell, Corner, Walk


@inline
def start_section(w: Walk, plane: int, steepest: int) -> int:
    """The plane between the sides of all coordinates but its steepest, with its positive side behind or to the left."""
    row, count = w.rows + plane * w.pitch, 2 * (w.size - 2)
    first = steepest % (w.size - 1) + 1
    second = first % (w.size - 1) + 1
    if w.size == 4 and row[steepest] > 0.0:
        first, second = second, first
    for index in range(count):
        corner = w.corners + index
        store(corner.point, splat(0.0))
        if w.size == 4:
            right, top = (index ^ index >> 1) & 1, index >> 1
            corner.point[first], corner.point[second] = 2.0 * right - 1.0, 2.0 * top - 1.0
            upright, level = 2 * first + right, 2 * second + top
            corner.before, corner.after = (level, upright) if index & 1 else (upright, level)
        else:
            right = index ^ ((row[steepest] > 0.0) == (steepest == 1))
            corner.point[first] = 2.0 * right - 1.0
            corner.before, corner.after = (plane, 2 * first + right) if index else (2 * first + right, plane)
        corner.point[0] = 1.0
        corner.point[steepest] = -total(load(row) * load(corner.point)) / row[steepest]
    return count


@inline
def put(corner: Corner, source: Corner) -> None:
    corner.before, corner.after = source.before, source.after
    store(corner.point, load(source.point))


@inline
def clip(w: Walk, wall: int, count: int) -> int:
    """Keep what is on a wall's positive side, and return the new number of corners."""
    row, lost, kept, spare = load(w.rows + wall * w.pitch), False, 0, w.corners + CORNER_ROOM
    for index in range(count):
        keep_loop()
        corner = w.corners + index
        corner.doubt = total(row * load(corner.point))
        lost |= corner.doubt < 0.0
    if not lost:
        return count
    for index in range(count):
        keep_loop()
        here, there = w.corners + index, w.corners + (index + 1 if index + 1 < count else 0)
        is_outside = here.doubt < 0.0
        put(spare + kept, here)
        kept += not is_outside
        if is_outside != (there.doubt < 0.0) and (w.size == 4 or index == 0):
            new, share = spare + kept, splat(here.doubt / (here.doubt - there.doubt))
            store(new.point, multiply_add(load(there.point) - load(here.point), share, load(here.point)))
            new.before, new.after = (wall, here.after) if is_outside else (here.after, wall)
            kept += 1
    for index in range(kept):
        keep_loop()
        put(w.corners + index, spare + index)
    return kept if kept <= MOST_CORNERS else 0


@routine
def suggest_section(w: Walk, cell: Cell, plane: int) -> int:
    """Fill in the walls of the `corners`, and return their number."""
    row, steepest = w.rows + plane * w.pitch, 1
    for k in range(2, w.size):
        steepest = k if abs(row[k]) > abs(row[steepest]) else steepest
    count = start_section(w, plane, steepest)
    for index in range(cell.rows - 1, -3, -1):  # the latest walls cut off the most
        keep_loop()
        wall = listed_wall(w, cell, index)[0] if index >= 0 else 2 * steepest - 1 - index
        if wall != plane:
            count = clip(w, wall, count)
    return count
