"""The choice of pivots in a tableau. Whatever they are, the tableau stays true."""

from pspace.search.kernel.counting.layout import CEILING, CellCounter, Tableau
from pspace.search.kernel.counting.rows import rates_of
from pspace.search.kernel.jit.machine import (
    bits_of_float,
    float_of_bits,
    keep_loop,
    larger,
    least,
    load,
    smaller,
    splat,
    store,
    tagged,
    where,
)
from pspace.search.kernel.jit.routines import inline

FLAT = 1e-12  # a slope below this is noise
TINY = 1e-200
ROUNDS = 2
SHARE = 0.4987654321  # of a chord. Its very middle would lie on round hyperplanes
COLUMN_TAGS, ROW_TAGS = 2**6 - 1, 2**20 - 1


@inline
def steepest_column(c: CellCounter, t: Tableau, place: int, sign: float, movable: int) -> tuple[int, bool]:
    """The column that lowers a row times a sign fastest, and whether it does at all."""
    steepest = tagged(rates_of(c, t, place, sign, movable, 0), 0, COLUMN_TAGS)
    for k in range(4, c.size, 4):
        steepest = smaller(tagged(rates_of(c, t, place, sign, movable, k), k, COLUMN_TAGS), steepest)
    rate = least(steepest)
    return bits_of_float(rate) & COLUMN_TAGS, rate < -FLAT


@inline
def first_in_the_way(c: CellCounter, t: Tableau, place: int, sign: float, column: int) -> tuple[int, float]:
    """Along that column, the place and the bound of the first wall before the row is zero, or else of that row.

    A pivot waits for this, and the next choice for the pivot. So as little as possible waits for the column.
    """
    table, zero, ceiling = t.table, splat(0.0), splat(CEILING)
    slope = table[place + 4 * column]
    own = bits_of_float(abs(table[place] / slope) + TINY) & ~ROW_TAGS | place
    shortest = splat(float_of_bits(own))
    for start in range(0, c.walls_end, 4 * c.size):
        keep_loop()
        values, slopes = load(table + start), load(table + (start + 4 * column))
        with_it = larger(where(splat(sign) > zero, values, ceiling - values), splat(TINY))
        against_it = larger(where(splat(sign) > zero, ceiling - values, values), splat(TINY))
        # A wall that does not block gives infinity, which its tag turns into NaN.
        room = where(slopes * splat(slope) > zero, with_it, against_it)
        steps = room / where(abs(slopes) > splat(FLAT), abs(slopes), zero)
        shortest = smaller(tagged(steps, start, ROW_TAGS), shortest)
    row = bits_of_float(least(shortest)) & ROW_TAGS
    return row, CEILING * ((table[row + 4 * column] * (slope * sign) < 0.0) & (row != place))


@inline
def centre(c: CellCounter, t: Tableau) -> None:
    """Move `origin` to the middle of its chord along each coordinate in turn. This spoils the tableau."""
    table, zero = t.table, splat(0.0)
    for _ in range(ROUNDS):
        for column in range(1, c.size):
            keep_loop()
            ahead = behind = splat(CEILING)
            for start in range(0, c.walls_end, 4 * c.size):
                keep_loop()
                below, slopes = load(table + start), load(table + (start + 4 * column))
                above, inverse = splat(CEILING) - below, splat(1.0) / (abs(slopes) + splat(FLAT))
                ahead = smaller(where(slopes < zero, below, above) * inverse, ahead)
                behind = smaller(where(slopes < zero, above, below) * inverse, behind)
            up, down = max(least(ahead), 0.0), max(least(behind), 0.0)
            step = SHARE * up - (1.0 - SHARE) * down
            c.origin[column] += step
            for start in range(0, c.walls_end, 4 * c.size):
                keep_loop()
                store(table + start, load(table + start) + load(table + (start + 4 * column)) * splat(step))
