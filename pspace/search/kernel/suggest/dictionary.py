"""A float simplex method on a cell's dictionary. It only suggests points and multipliers, so it may use tolerances.

Whatever its numbers become, a pivot only exchanges walls of the cell between `columns` and the rows.
"""

import math

from pspace.search.kernel.access import blocks, copy_floats, is_bare, is_coordinate_wall, is_pinned, slot, wall_at
from pspace.search.kernel.jit.machine import (
    Floats,
    Ints,
    as_ints,
    bits_of_float,
    float_of_bits,
    keep_loop,
    larger,
    least,
    load,
    multiply_add,
    quad,
    registers,
    smaller,
    splat,
    store,
    tagged,
    unsigned_max,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import MOST_WALLS, Cell, Walk

FLAT = 1e-13  # an objective's slope below this is noise
SMALLEST_PIVOT = 1e-11
LEEWAY = 1e-15  # among rows that block at once, this prefers the largest pivot
FAR = 1e30
SMALLEST_MULTIPLIER = 1e-9
AT_OPTIMUM, AT_VERTEX, NO_DICTIONARY = 0, -1, -2


@routine
def fill_window(w: Walk, cell: Cell, items: Ints) -> None:
    """Write four items in terms of the dictionary's columns, if the cell has one."""
    if is_bare(w, cell):
        return
    size, slopes, basic, window = w.size, w.scratch, w.scratch_ints, registers(w)
    a, b = w.rows + 2 * items[0] * w.pitch, w.rows + 2 * items[1] * w.pitch
    c, d = w.rows + 2 * items[2] * w.pitch, w.rows + 2 * items[3] * w.pitch
    for k in range(size):  # along each coordinate's walls, and along any other wall
        along = quad(a[k], b[k], c[k], d[k])
        store(slopes + 8 * k, along)
        store(slopes + (8 * k + 4), -along)
    store(slopes + 8 * size, splat(0.0))
    constant = load(slopes)
    for j in range(1, size):
        along = load(slopes + 4 * min(cell.columns[j], w.always))
        store(window + 4 * j, along)
        constant = constant - along
    count = 0
    for row in range(cell.rows):
        keep_loop()
        basic[count] = row
        count += is_coordinate_wall(w, wall_at(w, cell, row))
    store(window, splat(0.0))
    for index in range(count):
        keep_loop()
        entries, along = slot(w, cell, basic[index]), load(slopes + 4 * wall_at(w, cell, basic[index]))
        constant = constant - along
        for j in range(size):
            store(window + 4 * j, multiply_add(along, splat(entries[4 * j]), load(window + 4 * j)))
    store(window, multiply_add(constant, splat(w.offset), load(window)))
    copy_floats(window, cell.table, 4 * size)


@routine
def locate(w: Walk, cell: Cell, vertex: float, column: int, step: float, point: Floats) -> None:
    """Write `vertex` times the dictionary's vertex, plus `step` along a column. The point needs one spare entry."""
    size, offset = w.size, w.offset * vertex
    for k in range(0, w.pitch, 4):
        store(point + k, load(w.fixed + k) * splat(vertex))
    for j in range(1, size):
        wall = cell.columns[j]
        value = (step if j == column else 0.0) - offset
        point[wall >> 1 if is_coordinate_wall(w, wall) else w.pitch] = float_of_bits(
            bits_of_float(value) ^ (wall << 63)
        )
    for row in range(cell.rows):
        keep_loop()
        entries, wall = slot(w, cell, row), wall_at(w, cell, row)
        value = vertex * entries[0] + step * entries[4 * column] - offset
        point[wall >> 1 if is_coordinate_wall(w, wall) else w.pitch] = float_of_bits(
            bits_of_float(value) ^ (wall << 63)
        )
    if cell.missing >= 0:  # the chart's equation gives it
        for k in range(size):
            vertex -= cell.chart[k] * point[k]
        point[cell.missing] = cell.chart[cell.missing] * vertex


@inline
def exchange(w: Walk, cell: Cell, entries: Floats, bound: float, column: int, row: int, wall: int) -> None:
    """Pivot: the row `entries` goes to `bound` and becomes `column`, as `wall`. That column's wall takes over `row`."""
    size, table, pivot_row = w.size, cell.table, registers(w)
    inverse = splat(-1.0 / entries[4 * column])
    direction = splat(bound - 1.0)
    for j in range(size):
        pivot_row[j] = entries[4 * j]
    pivot_row[0] -= bound
    home, unit = table + ((row >> 2) + 1) * w.block, load(w.unit_quads + 4 * (row & 3))
    others = splat(1.0) - unit  # multiplying is far faster than the masked stores that a select would become
    slopes = multiply_add(load(home + 4 * column), others, unit)
    for j in range(size):
        store(home + 4 * j, load(home + 4 * j) * others)
    store(home + 4 * column, slopes)
    store(
        home + 4 * size,
        larger(splat(w.reach[cell.columns[column]]) * unit, larger(load(home + 4 * size) * others, splat(0.0))),
    )
    as_ints(home)[4 * size + 4 + (row & 3)] = cell.columns[column]
    cell.columns[column] = wall
    for index in range(blocks(cell)):
        keep_loop()
        block = table + index * w.block
        factor = load(block + 4 * column) * inverse
        for j in range(size):
            store(block + 4 * j, multiply_add(factor, splat(pivot_row[j]), load(block + 4 * j)))
        store(block + 4 * column, factor * direction)


@inline
def reverse_column(w: Walk, cell: Cell, column: int, distance: float) -> None:
    """Move `distance` along a column, and make it the slack of the opposite wall."""
    table = cell.table
    for index in range(blocks(cell)):
        keep_loop()
        block = table + index * w.block
        slopes = load(block + 4 * column)
        store(block, multiply_add(slopes, splat(distance), load(block)))
        store(block + 4 * column, -slopes)
    cell.columns[column] ^= 1


@inline
def blocking_step(w: Walk, cell: Cell, column: int) -> float:
    """How far a column can rise before a row reaches a bound, with that row as its tag. FAR or more if none does."""
    table, zero, shortest = cell.table, splat(0.0), splat(2 * FAR)
    for index in range(1, blocks(cell)):
        keep_loop()
        block = table + index * w.block
        slopes, values = load(block + 4 * column), load(block)
        room = larger(where(slopes < zero, values, load(block + 4 * w.size) - values), zero)
        # A row that does not block gives infinity, which its tag turns into NaN.
        steps = (room + splat(LEEWAY)) / where(abs(slopes) > splat(SMALLEST_PIVOT), abs(slopes), zero)
        shortest = smaller(tagged(steps, 4 * index - 4, w.tag_mask), shortest)
    return least(shortest)


@inline
def pivot(w: Walk, cell: Cell, column: int, blocked: float) -> None:
    """Take a `blocking_step`."""
    row = bits_of_float(blocked) & w.tag_mask
    entries, wall = slot(w, cell, row), wall_at(w, cell, row)
    rises = (entries[4 * column] > 0.0) & (w.reach[wall] == 2.0)  # even amid NaNs, only a box has opposite walls
    exchange(w, cell, entries, 2.0 * rises, column, row, wall ^ rises)


@routine
def descend(w: Walk, cell: Cell, lane: int, side: int, floor: float) -> tuple[int, float]:
    """Minimise an item of the window, or its negative if `side` is 1.

    Stops early with the column whose edge passes below `floor` and a step along it, or with AT_VERTEX if the vertex is
    below it.
    """
    objective, flip, tag_mask = as_ints(cell.table + lane), side << 63, w.tag_mask
    for _ in range(50 + 4 * w.size + 4 * cell.rows):
        value = float_of_bits(objective[0] ^ flip)
        if value < floor:
            return AT_VERTEX, 0.0
        steepest = 0  # as unsigned integers, negative floats are the largest, and grow with their size
        if cell.pinned:
            for j in range(1, w.size):
                steepest = unsigned_max(
                    steepest, 0 if is_pinned(cell, j) else (objective[4 * j] ^ flip) & ~tag_mask | j
                )
        else:
            for j in range(1, w.size):
                steepest = unsigned_max(steepest, (objective[4 * j] ^ flip) & ~tag_mask | j)
        slope, column = float_of_bits(steepest), steepest & tag_mask
        if not slope < -FLAT:
            break
        blocked = blocking_step(w, cell, column)
        step = min(blocked, w.reach[cell.columns[column]])
        if value + slope * step < floor:
            return column, min(step, (value + 1.0) / -slope)
        if not step < FAR:
            break
        if step < blocked:
            reverse_column(w, cell, column, 2.0)
        else:
            pivot(w, cell, column, blocked)
    return AT_OPTIMUM, 0.0


@inline
def ask_only(w: Walk, cell: Cell, item: int) -> None:
    """Put one item in the window."""
    items = w.queue + w.queue_capacity
    items[0] = items[1] = items[2] = items[3] = item
    fill_window(w, cell, items)
    cell.window_end = 0


@routine
def suggest_tie(w: Walk, cell: Cell, lane: int, wall: int, columns: Ints) -> int:
    """At a wall's minimum: list the columns that it seems to combine, with their `directions`. How many, or -1."""
    objective, sign, count = cell.table + lane, 1.0 - 2.0 * (wall & 1), 0
    for j in range(1, w.size):
        columns[count] = j
        multiplier = abs(objective[4 * j]) if is_pinned(cell, j) else sign * objective[4 * j]
        count += (multiplier > SMALLEST_MULTIPLIER) & (cell.columns[j] != w.always)
    if count > MOST_WALLS or not (abs(objective[0]) < 1e-6 or is_coordinate_wall(w, wall)):
        return -1
    suggest_directions(w, cell, columns, count)
    return count


@routine
def suggest_directions(w: Walk, cell: Cell, columns: Ints, count: int) -> None:
    """For each of some columns, a direction along which its wall rises by 1 and the other columns' stay."""
    for index in range(count):
        keep_loop()
        locate(w, cell, 0.0, columns[index], 1.0, w.directions + index * w.pitch)


@routine
def suggest_inner_point(w: Walk, cell: Cell, point: Floats, edge: Floats) -> None:
    """Go from the dictionary's vertex a part of the way along each edge. Each of the two needs a spare entry."""
    locate(w, cell, 1.0, 0, 0.0, point)
    for j in range(1, w.size):
        keep_loop()
        if not is_pinned(cell, j) and cell.columns[j] != w.always:
            step = min(blocking_step(w, cell, j), w.reach[cell.columns[j]])
            locate(w, cell, 0.0, j, step / (w.size + math.sqrt(j + 0.37)), edge)  # to no round place
            for k in range(0, w.pitch, 4):
                store(point + k, load(point + k) + load(edge + k))
