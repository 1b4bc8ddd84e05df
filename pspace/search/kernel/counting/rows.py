"""Names for the places in a tableau. Suggestions and proofs both use them."""

from pspace.search.kernel.counting.layout import CellCounter, Tableau
from pspace.search.kernel.jit.machine import Quad, load, quad, smaller, splat
from pspace.search.kernel.jit.routines import inline


@inline
def place_of_row(c: CellCounter, row: int) -> int:
    return (row >> 2) * (4 * c.size) + (row & 3)


@inline
def lanes_of(c: CellCounter, columns: int, first: int) -> Quad:
    return load(c.lane_masks + 4 * ((columns >> first) & 15))


@inline
def rates_of(c: CellCounter, t: Tableau, place: int, sign: float, movable: int, first: int) -> Quad:
    """The least rate at which each of four columns can change a row times a sign. Of the held, only `movable` may."""
    entries, last = t.table + place, c.size - 1
    slopes = quad(
        entries[4 * first],
        entries[4 * min(first + 1, last)],
        entries[4 * min(first + 2, last)],
        entries[4 * min(first + 3, last)],
    )
    up, down = lanes_of(c, t.rising | movable, first), lanes_of(c, t.falling | movable, first)
    return smaller(slopes * (up * splat(sign)), slopes * (down * splat(-sign)))
