"""Counting the regions of a cell in the walk's last layer, which are the cells of an arrangement in a polytope.

If the hyperplanes are in general position there, the regions are as many as the sets of them that meet inside the cell
(Zaslavsky). Those sets are found depth first. The count is given up at anything that may be a tie, and the walk then
cuts the cell, as it does one that has too many hyperplanes. So it only ever counts a cell that holds no face.
"""

import math
from collections.abc import Callable
from functools import cache, partial

from pspace.search.kernel.access import dot, listed_wall
from pspace.search.kernel.counting.layout import GAPS_ROOM, HIGH_BIT, MOST_HYPERPLANES, CellCounter, Tableau
from pspace.search.kernel.counting.rows import place_of_row
from pspace.search.kernel.jit.cache import compiled
from pspace.search.kernel.jit.machine import bit_count, keep_loop, pointer_cast, trailing_zeros
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell
from pspace.search.kernel.prove.tableau import (
    account_for_rounding,
    has_room,
    load_constant,
    load_coordinates,
    load_row,
    measure_norm,
    misses,
    misses_line,
    pivot,
    points_on_line,
)
from pspace.search.kernel.prove.ties import line_of
from pspace.search.kernel.route import precedes
from pspace.search.kernel.suggest.tableau import centre, first_in_the_way, steepest_column
from pspace.search.kernel.walk import LARGEST_SPECIALISED, dimensions

MISSED, STUCK = 0, -1
CROWDED = 7  # from this size on, a witness is often very near a wall, and the middle of a bounding box outside the cell
# Work is in about nanoseconds. A try needs credit, which comes from the listing that was spared, or done in its place.
SHORT_TRY, LONG_TRY = 10**6, 2 * 10**8
FIRST_CREDIT, MOST_CREDIT = 10**6, 10**9
LISTING, EARNED = 400, 8  # for a region that is counted, and for a question that the walk answers itself


@routine
def reach(c: CellCounter, t: Tableau, moved: Tableau, place: int, releases: bool) -> int:
    """Move to a hyperplane, and give the column that it becomes. Or else it is proved to be MISSED, or this is STUCK.

    Unless it `releases` the held hyperplanes, it stays on them.
    """
    sign = math.copysign(1.0, t.table[place])
    for _ in range(8 * c.size + 40):
        movable = t.held * releases
        column, approaches = steepest_column(c, t, place, sign, movable)
        if misses(c, t, place, sign, movable):
            return MISSED
        if not approaches:
            return STUCK
        row, bound = first_in_the_way(c, t, place, sign, column)
        pivot(c, t, moved, row, column, bound)
        t, c.work = moved, c.work + 40 + (t.end >> 4)
        if row == place:
            return column
    return STUCK


@routine
def reach_line(c: CellCounter, plane: Tableau, line: Tableau, place: int) -> int:
    """Like `reach`, on a flat with two columns. One pivot makes the line, though its point may be outside the cell."""
    columns, end = plane.rising | plane.held, line.end
    first, second = trailing_zeros(columns), trailing_zeros(columns & (columns - 1))
    column = first if abs(plane.table[place + 4 * first]) > abs(plane.table[place + 4 * second]) else second
    c.work += 40 + (end >> 4)
    if misses(c, plane, place, math.copysign(1.0, plane.table[place]), plane.held):
        return MISSED
    for with_hyperplanes in range(2):
        line.end = end if with_hyperplanes else c.walls_end
        pivot(c, plane, line, place, column, 0.0)
        if not with_hyperplanes and misses_line(c, line, first + second - column):
            return MISSED
    return column


@inline
def add_power(c: CellCounter, power: int) -> None:
    if power < HIGH_BIT:
        c.low += 1 << power
    else:
        c.high += 1 << (power - HIGH_BIT)


@inline
def remember_miss(c: CellCounter, missing: int) -> None:
    """Note a set of hyperplanes that do not meet in the cell. Sets come after their subsets, so few are not minimal."""
    members = missing
    while members:
        gaps = c.gaps + GAPS_ROOM * trailing_zeros(members)
        if gaps[0] < c.remembered:
            gaps[0] += 1
            gaps[gaps[0]] = missing
        members &= members - 1


@inline
def excluded_by(c: CellCounter, number: int, members: int) -> int:
    """The hyperplanes that would complete a set that misses the cell, with one member and some of the others."""
    gaps, excluded = c.gaps + GAPS_ROOM * number, 0
    for index in range(1, gaps[0] + 1):
        rest = gaps[index] & ~members
        excluded |= rest if rest & (rest - 1) == 0 else 0
    return excluded


@inline
def hold_more(c: CellCounter, t: Tableau) -> None:
    """Move to a point that lies on more of the candidates, until one of them is out of reach."""
    members = t.pinned
    for index in range(t.count):
        keep_loop()
        members |= (t.table[t.candidates[index]] == 0.0) << (c.numbers[t.candidates[index]] & 63)
    for index in range(t.count):
        place = t.candidates[index]
        bit = 1 << (c.numbers[place] & 63)
        if t.table[place] != 0.0 and not excluded_by(c, c.numbers[place], members) & bit:
            if t.rising == 0 or reach(c, t, t, place, False) <= 0:
                return
            members |= bit


@routine
def open_flat(c: CellCounter, t: Tableau) -> bool:
    """Count the sets that add some held hyperplanes to the pinned ones, or all that a line has. False at a tie."""
    t.next, columns = t.count, t.rising | t.held
    if bit_count(columns) == 1:
        points = points_on_line(c, t, trailing_zeros(columns))
        c.low, c.work = c.low + 1 + points, c.work + 30 + 2 * t.count + (points * points >> 4)
        return points >= 0
    if bit_count(columns) > 2:  # a plane's lines are quicker to count one by one
        hold_more(c, t)
    measure_norm(c, t)
    held = others = 0
    for index in range(t.count):
        keep_loop()
        t.candidates[held] = c.items[others] = place = t.candidates[index]
        is_zero = t.table[place] == 0.0
        held, others = held + is_zero, others + 1 - is_zero
    for index in range(others):
        keep_loop()
        t.candidates[held + index] = c.items[index]
    t.next = t.kept = held
    add_power(c, held)
    return held == bit_count(t.held) and has_room(c, t)


@inline
def branch(c: CellCounter, t: Tableau, child: Tableau, place: int) -> None:
    """Give a tableau's child its candidates, and room for their rows and for that of the hyperplane to pin."""
    number = c.numbers[place]
    child.pinned = t.pinned | 1 << (number & 63)
    last, count, excluded = place, 0, excluded_by(c, number, child.pinned)
    for index in range(t.kept):
        keep_loop()
        child.candidates[count] = other = t.candidates[index]
        last, count = max(last, other), count + 1 - ((excluded >> (c.numbers[other] & 63)) & 1)
    child.count, child.end = count, (last & ~3) + 4 * c.size


@routine
def count_sets(c: CellCounter, limit: int) -> bool:
    """The sets whose last hyperplane is a given one are counted on it, among the earlier ones that cut this flat."""
    top, proved = 0, open_flat(c, c.tableaux)
    while proved and top >= 0 and c.work < limit:
        t, child = c.tableaux + top, c.tableaux + (top + 1)
        if t.next == t.count:
            top -= 1
            continue
        place = t.candidates[t.next]
        t.next += 1
        branch(c, t, child, place)
        column = reach_line(c, t, child, place) if top == c.size - 3 else reach(c, t, child, place, True)
        if column > 0:
            child.held &= ~(1 << column)
            t.candidates[t.kept] = place
            t.kept, top = t.kept + 1, top + 1
            proved = open_flat(c, child)
        else:
            proved = column == MISSED
            if c.remembered and top > 0:
                remember_miss(c, child.pinned)
    return proved and top < 0


@inline
def list_hyperplanes(c: CellCounter, cell: Cell) -> int:
    """Put the queue in `items`, those that pass nearest to the middle first, and say how many there are."""
    w, count, middle = c.walk, 0, c.point if c.size >= CROWDED else cell.middle
    first_line = 2 * w.first_neuron + (w.layers + cell.layer).first
    for index in range(cell.next, cell.end):
        item = w.queue[index]
        line, row = line_of(w, 2 * item), w.rows + 2 * item * c.pitch
        if first_line <= w.residues.twins[line] < line and not w.lower_dimensional:  # its twin makes the same cuts
            continue
        spread = 0.0
        for k in range(c.size):
            spread += (row[k] * cell.radius[k]) ** 2
        key, place = dot(c, row, middle) ** 2 / spread, count
        while place > 0 and c.keys[place - 1] > key:
            c.keys[place], c.items[place] = c.keys[place - 1], c.items[place - 1]
            place -= 1
        c.keys[place], c.items[place] = key, item
        count += 1
    return count


@inline
def pad(c: CellCounter, t: Tableau, rows: int) -> int:
    """Fill the last block with rows that are far from any bound."""
    while rows & 3:
        load_constant(c, t, rows, 1.0)
        rows += 1
    return rows


@routine
def load_walls(c: CellCounter, t: Tableau, cell: Cell) -> int:
    """Begin a tableau at `point`, and say how many rows it has."""
    w, rows = c.walk, c.size - 1
    load_coordinates(c, t, cell)
    if not w.is_box:
        load_row(c, t, cell, rows, 1 if cell.orthant[0] < 0.0 else 0)
        rows += 1
    for index in range(cell.rows):
        if listed_wall(w, cell, index)[0] != w.always:
            load_row(c, t, cell, rows, listed_wall(w, cell, index)[0])
            rows += 1
    for far_row in range(w.first_far_row, w.first_neuron):
        load_row(c, t, cell, rows, 2 * far_row)
        rows += 1
    rows = pad(c, t, rows)
    c.walls_end = place_of_row(c, rows)
    return rows


@inline
def choose_point(c: CellCounter, t: Tableau, cell: Cell) -> None:
    w, length = c.walk, 2.0**-500
    for k in range(c.size):
        length += cell.witness[k] * cell.chart[k]
    for k in range(c.size):
        c.point[k] = cell.witness[k] / length
    if c.size >= CROWDED:
        load_walls(c, t, cell)
        centre(c, t)
        c.point[0] = cell.chart[0]
        for k in range(1, c.size):
            c.point[k] = c.origin[k] * (1.0 if w.is_box else cell.chart[k])
            c.point[0] -= 0.0 if w.is_box else cell.chart[0] * c.origin[k]


@routine
def load_cell(c: CellCounter, t: Tableau, cell: Cell) -> None:
    choose_point(c, t, cell)
    rows, t.count = load_walls(c, t, cell), list_hyperplanes(c, cell)
    for index in range(t.count):
        load_row(c, t, cell, rows + index, 2 * c.items[index])
        t.candidates[index] = place_of_row(c, rows + index)
        c.numbers[t.candidates[index]], c.gaps[GAPS_ROOM * index] = index, 0
    t.pinned, c.remembered = 0, GAPS_ROOM - 1 if t.count < 64 else 0
    t.end = place_of_row(c, pad(c, t, rows + t.count))
    account_for_rounding(t)
    c.work, c.low, c.high = 50 + t.end, 0, 0


@inline
def is_in_range(c: CellCounter, length: int) -> bool:
    """Whether the walk wants all patterns that share the first `length` bits of the current one."""
    w, first, last = c.walk, c.ends, c.ends + c.walk.words
    for word in range(w.words):
        keep_loop()
        known = min(max(length - 64 * word, 0), 64)
        free = 0 if known == 64 else -1 << known
        first[word], last[word] = w.pattern[word] & ~free, w.pattern[word] | free
    return not (precedes(w, first, w.start, w.neurons) or precedes(w, w.last, last, w.neurons))


@inline
def adjust_most(c: CellCounter, count: int, counted: bool) -> None:
    """Larger cells take less time for each region, and most take far less than their number of hyperplanes allows."""
    if count <= c.most and c.work > LONG_TRY // 3:
        c.most = count - 1 - (count >> 4)
    elif counted and 4 * count > 3 * c.most and count <= c.most and c.work < LONG_TRY // 50:
        c.most = min(c.most + 1 + (c.most >> 5), MOST_HYPERPLANES)


@routine
def count_top_cell(c: CellCounter) -> int:
    """1 if the walk's top cell has been counted. All its patterns must be in the walk's range."""
    w = c.walk
    cell = w.cells + w.top
    length, count = w.queue[cell.next] - w.first_neuron, cell.end - cell.next
    this_try = ((w.stamp << 16) + w.top << 16) + cell.rows
    c.credit += EARNED
    if count > max(c.most, c.most_tried) or c.credit < 0 or this_try == c.last_try:
        return 0
    if cell.pinned or cell.opened < c.size or not is_in_range(c, length):
        return 0
    load_cell(c, c.tableaux, cell)
    counted = count_sets(c, LONG_TRY if count <= c.most else SHORT_TRY)
    w.effort -= c.work >> 7
    c.last_try, c.credit = this_try, c.credit - c.work
    adjust_most(c, count, counted)
    if not counted:
        c.credit += 0 if c.failures else 4 * c.work  # one near-tie fails in a half too, and in a half of that
        c.failures += 1
        return 0
    c.credit = MOST_CREDIT if c.high else min(c.credit + LISTING * min(c.low, MOST_CREDIT), MOST_CREDIT)
    c.total_high += c.high + (c.low >> HIGH_BIT)
    c.total_low += c.low & ((1 << HIGH_BIT) - 1)
    for word in range(w.words):
        keep_loop()
        c.prefix[word] = w.pattern[word]
    c.length, w.seeking = length, 0
    return 1


_as_counter = pointer_cast(CellCounter, lambda size: dimensions(size) if size <= LARGEST_SPECIALISED else {})


@cache
def counter_of_size(size: int) -> Callable[[int], int]:
    def counter(address: int) -> int:
        return count_top_cell(_as_counter(address, size))

    counter.__qualname__ = f"counter_{size}"
    return compiled(counter, partial(counter_of_size, size))
