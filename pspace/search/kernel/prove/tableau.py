"""Proofs that flats meet a cell or miss it, from a tableau that knows how far its rounding has taken it.

The true forms take their values together on an affine space, and so do the tableau's rows. The invariant is that the
points of the two spaces correspond one to one, and that near the cell no form differs by more than the `drift` between
corresponding points. A pivot adds its own rounding to the drift, and does not magnify the earlier.
docs/without-listing.md derives the bounds.
"""

import math

from pspace.search.kernel.counting.layout import CEILING, CellCounter, Tableau
from pspace.search.kernel.counting.rows import place_of_row, rates_of
from pspace.search.kernel.jit.machine import (
    bit_count,
    keep_loop,
    lanes,
    larger,
    least,
    load,
    multiply_add,
    quad,
    registers,
    smaller,
    splat,
    store,
    total,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell

PIVOT_ROUNDING = 2.0**-47  # times a tableau's norm, this covers the pivot that made it and the one that follows
WIDEST_MARGIN = 2.0**-10
LARGEST_FORM = 0.95 * CEILING  # so that walls weigh about as much as coordinates in the choice of a pivot
COLUMN_RANGE = CEILING  # no column is larger in size on the cell


@routine
def load_row(c: CellCounter, t: Tableau, cell: Cell, row: int, wall: int) -> None:
    """Lemma: this writes a positive multiple of a wall that is below the ceiling on the cell, with its drift."""
    w, entries = c.walk, t.table + place_of_row(c, row)
    form, length = w.rows + wall * c.pitch, 2.0**-500
    for k in range(c.size + 1):
        length += abs(form[k])
    scale = LARGEST_FORM / length
    value = base = scale * form[0] * cell.chart[0]
    norm = 0.0
    for k in range(1, c.size):
        entries[4 * k] = slope = scale * form[k] if w.is_box else scale * form[k] * cell.chart[k] - base
        value, norm = value + slope * c.origin[k], norm + abs(slope)
    entries[0] = value
    t.norm = max(t.norm, norm + abs(value))
    t.drift = max(t.drift, 2.0 * (scale * abs(form[c.size]) + 2.0 * w.slack))


@inline
def load_constant(c: CellCounter, t: Tableau, row: int, value: float) -> None:
    entries = t.table + place_of_row(c, row)
    entries[0] = value
    for k in range(1, c.size):
        entries[4 * k] = 0.0


@inline
def load_coordinates(c: CellCounter, t: Tableau, cell: Cell) -> None:
    """Begin a tableau near `point`, whatever that holds. The columns are the coordinates, signed in a chart."""
    w = c.walk
    for k in range(1, c.size):
        origin = c.point[k] if w.is_box else c.point[k] * cell.chart[k]
        c.origin[k] = origin if abs(origin) <= 1.0 else 0.0
        load_constant(c, t, k - 1, w.offset + c.origin[k])
        t.table[place_of_row(c, k - 1) + 4 * k] = 1.0
    t.rising = t.falling = (1 << c.size) - 2
    t.held, t.norm, t.drift = 0, 3.0, 0.0


@inline
def account_for_rounding(t: Tableau) -> None:
    t.drift += PIVOT_ROUNDING * t.norm


@inline
def pivot(c: CellCounter, old: Tableau, new: Tableau, place: int, column: int, bound: float) -> None:
    """Lemma: this keeps the invariant. It moves along a column until a row is at a bound, and makes that the column.

    The bound is 0, or else the ceiling, from which the column then counts down. The two tableaux may be one.
    """
    size, source, target, row = c.size, old.table, new.table, registers(c)
    for k in range(1, size):
        row[k] = -source[place + 4 * k]
    row[0] = bound - source[place]
    entry, length, other = source[place + 4 * column], 1.0, 0.0  # two sums do not wait for each other
    for k in range(size):
        length, other = other + abs(row[k]), length
    divisor, sign, largest = splat(entry), splat(1.0 - bound), splat(0.0)
    for start in range(0, new.end, 4 * size):
        keep_loop()
        factor = load(source + (start + 4 * column)) / divisor
        for k in range(size):
            store(target + (start + 4 * k), multiply_add(factor, splat(row[k]), load(source + (start + 4 * k))))
        store(target + (start + 4 * column), factor * sign)
        largest = larger(abs(factor), largest)
    if bound != 0.0:
        target[place] = bound
    bit, is_wall = 1 << column, place < c.walls_end
    new.rising, new.falling = old.rising & ~bit | bit * is_wall, old.falling & ~bit
    new.held = old.held & ~bit | bit * (not is_wall)
    growth = (length + other) * max(-least(-largest), 1.0 / abs(entry))  # infinite before any NaN appears
    new.norm, new.drift = old.norm + growth, old.drift
    account_for_rounding(new)


@inline
def measure_norm(c: CellCounter, t: Tableau) -> None:
    """Replace the bound, which only grows in a pivot, by the largest norm that a row has."""
    largest = splat(1.0)
    for start in range(0, t.end, 4 * c.size):
        keep_loop()
        norms = others = splat(0.0)
        for k in range(c.size):
            norms, others = others + abs(load(t.table + (start + 4 * k))), norms
        largest = larger(norms + others, largest)
    t.norm = -least(-largest)


@inline
def margin_of(t: Tableau) -> float:
    """Lemma: a row keeps its sign, with the drift to spare, if it exceeds this and no column moves by more than that.

    Half of it is left for the rounding of the proofs themselves.
    """
    margin = 2.0 * t.drift * (1.0 + t.norm)
    return margin if margin < WIDEST_MARGIN else math.inf


@inline
def misses(c: CellCounter, t: Tableau, place: int, sign: float, movable: int) -> bool:
    """Lemma: if this is true, a hyperplane has this sign wherever the pinned ones are zero in the closed cell.

    So must the held ones be that are not `movable`.
    """
    sums = splat(0.0)
    for k in range(0, c.size, 4):
        sums = sums + rates_of(c, t, place, sign, movable, k)
    return sign * t.table[place] + COLUMN_RANGE * total(sums) > margin_of(t)


@inline
def has_room(c: CellCounter, t: Tableau) -> bool:
    """Lemma: if this is true, the pinned and held hyperplanes take all their signs inside the cell.

    So they are independent, and meet there. Every wall is clear of the point, but for those whose slacks are columns.
    """
    margin, close = splat(margin_of(t)), 0
    for start in range(0, c.walls_end, 4 * c.size):
        keep_loop()
        values = load(t.table + start)
        close += 8 - bit_count(lanes(values > margin) | lanes(splat(CEILING) - values > margin) << 4)
    return close == bit_count(t.rising & ~t.falling)


@inline
def ends_of_line(c: CellCounter, t: Tableau, column: int) -> tuple[float, float, float, float]:
    """Lemma: the flat is inside the cell between the middle two values of its column, and outside past the others."""
    margin, zero = splat(margin_of(t)), splat(0.0)
    outer_low = inner_low = inner_high = outer_high = splat(2.0 * COLUMN_RANGE)
    for start in range(0, c.walls_end, 4 * c.size):
        keep_loop()
        below, slopes = load(t.table + start), load(t.table + (start + 4 * column))
        above, inverse = splat(CEILING) - below, splat(1.0) / abs(slopes)
        ahead, behind = where(slopes < zero, below, above), where(slopes < zero, above, below)
        inner_high = smaller((ahead - margin) * inverse, inner_high)
        outer_high = smaller((ahead + margin) * inverse, outer_high)
        inner_low = smaller((behind - margin) * inverse, inner_low)
        outer_low = smaller((behind + margin) * inverse, outer_low)
    return -least(outer_low), -least(inner_low), least(inner_high), least(outer_high)


@inline
def are_apart(c: CellCounter, count: int) -> bool:
    """Lemma: if this is true, no two of the first intervals from `starts` to `stops` have a common point."""
    store(c.starts + count, splat(math.inf))
    store(c.stops + count, splat(math.inf))
    gaps = splat(1.0)
    for first in range(0, count, 4):
        keep_loop()
        starts, stops = load(c.starts + first), load(c.stops + first)
        for other in range(first + 1, min(first + 4, count)):  # with the earlier ones of its own quad
            keep_loop()
            gap = larger(starts - splat(c.stops[other]), splat(c.starts[other]) - stops)
            gaps = smaller(where(quad(0.0, 1.0, 2.0, 3.0) < splat(float(other - first)), gap, gaps), gaps)
        second = gaps
        for other in range(0, first, 2):
            keep_loop()
            gaps = smaller(larger(starts - splat(c.stops[other]), splat(c.starts[other]) - stops), gaps)
            second = smaller(larger(starts - splat(c.stops[other + 1]), splat(c.starts[other + 1]) - stops), second)
        gaps = smaller(gaps, second)
    return least(gaps) > 0.0


@inline
def misses_line(c: CellCounter, t: Tableau, column: int) -> bool:
    """Lemma: if this is true, a flat with one column misses the closed cell."""
    outer_low, _, _, outer_high = ends_of_line(c, t, column)
    return outer_low > outer_high


@routine
def points_on_line(c: CellCounter, t: Tableau, column: int) -> int:
    """Lemma: unless this is -1, a flat with one column meets the cell's interior, where so many candidates cross it.

    They do so at distinct points, and the others miss it in the closed cell.
    """
    outer_low, inner_low, inner_high, outer_high = ends_of_line(c, t, column)
    margin, endless = splat(margin_of(t)), splat(math.inf)
    for start in range(c.walls_end, t.end, 4 * c.size):
        keep_loop()
        values, slopes = load(t.table + start), load(t.table + (start + 4 * column))
        inverse = splat(1.0) / slopes
        low, high = -values * inverse - margin * abs(inverse), -values * inverse + margin * abs(inverse)
        first, second = multiply_add(slopes, splat(outer_low), values), multiply_add(slopes, splat(outer_high), values)
        # In place of its start, one that misses gets infinity, and one that is in doubt minus infinity.
        otherwise = where(larger(smaller(first, second), -larger(first, second)) > margin, endless, -endless)
        if_early = where(high < splat(inner_high), low, otherwise)
        store(c.crossings + start, where(low > splat(inner_low), if_early, otherwise))
        store(c.crossings + (start + 4), high)
    count, earliest = 0, math.inf
    for index in range(t.count):
        keep_loop()
        crossing = c.crossings + t.candidates[index]
        c.starts[count], c.stops[count] = crossing[0], crossing[4]
        count, earliest = count + (crossing[0] < math.inf), min(earliest, crossing[0])
    return count if inner_low < inner_high and earliest > -math.inf and are_apart(c, count) else -1
