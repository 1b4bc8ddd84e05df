"""Float proofs that a wall holds strictly: at a point, on a cell's bounding box, or on the whole cell.

Each row's error bound covers its distance from the true form, and has `slack` times its norm to spare for the rounding
here (see docs/filter.md). Every proof ends in a comparison that is false for NaN.
"""

from pspace.search.kernel.jit.machine import (
    Floats,
    Ints,
    Quad,
    keep_loop,
    lanes,
    larger,
    load,
    multiply_add,
    registers,
    smaller,
    splat,
    store,
    total,
    totals,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell, Walk
from pspace.search.kernel.suggest.dictionary import listed_wall

LARGEST_MULTIPLIER = 2.0**100  # so that nothing overflows
UNDERFLOW = 2.0**-200  # covers it where a zero form has no error to spare, and any multiple of ALWAYS_VALUE
ALWAYS_VALUE = 2.0**-400  # positive at a witness, but of no weight in a combination of walls


@inline
def dot(w: Walk, row: Floats, point: Floats) -> float:
    products = load(row) * load(point)
    for k in range(4, w.pitch, 4):
        products = multiply_add(load(row + k), load(point + k), products)
    return total(products)


@inline
def four_dots(w: Walk, walls: Ints, point: Floats, stride: int) -> Quad:
    """The `dot` of four walls' rows, if `stride` is 4. A larger one skips entries."""
    rows, pitch = w.rows, w.pitch
    a = b = c = d = splat(0.0)
    for k in range(0, pitch, stride):
        entries = load(point + k)
        a = multiply_add(load(rows + (walls[0] * pitch + k)), entries, a)
        b = multiply_add(load(rows + (walls[1] * pitch + k)), entries, b)
        c = multiply_add(load(rows + (walls[2] * pitch + k)), entries, c)
        d = multiply_add(load(rows + (walls[3] * pitch + k)), entries, d)
    return totals(a, b, c, d)


@inline
def least_on_box(w: Walk, cell: Cell, row: Floats) -> float:
    """A lower bound of a row on the cell's bounding box."""
    sums = splat(0.0)
    for k in range(0, w.pitch, 4):
        entries = load(row + k)
        sums = sums + multiply_add(entries, load(cell.middle + k), -abs(entries) * load(cell.radius + k))
    return total(sums)


@routine
def least_on_cell(w: Walk, cell: Cell, lane: int, wall: int) -> float:
    """A lower bound of a window item's wall on the cell, by weak duality.

    The wall is a constant, plus multiples of the columns' walls that are not negative, plus a remainder. Any
    multipliers will do: the dictionary suggests them, and the remainder comes from the rows and is bounded on the box.
    """
    objective, sign, sums = cell.table + lane, splat(1.0 - 2.0 * (wall & 1)), registers(w)
    for k in range(0, w.pitch, 4):
        store(sums + k, splat(0.0))
    for j in range(1, w.size):
        if w.size > 24 and w.offset > 0.0 and cell.columns[j] < 2 * w.size:
            continue  # bounding the remainder on the box does as well, and spares a wide one most rows
        multiplier = smaller(larger(sign * splat(objective[4 * j]), splat(0.0)), splat(LARGEST_MULTIPLIER))
        row = w.rows + cell.columns[j] * w.pitch
        for k in range(0, w.pitch, 4):
            store(sums + k, multiply_add(multiplier, load(row + k), load(sums + k)))
    constant, row = (1.0 - 2.0 * (wall & 1)) * objective[0], w.rows + wall * w.pitch
    constant = constant if abs(constant) < LARGEST_MULTIPLIER else 0.0
    for k in range(0, w.pitch, 4):
        remainder = multiply_add(load(sums + k), load(w.negated + k), load(row + k))
        store(sums + k, multiply_add(splat(-constant), load(cell.chart + k), remainder))
    rounding = abs(constant) * (w.slack * (w.size + 1)) + UNDERFLOW
    return constant + (least_on_box(w, cell, sums) - rounding)


@routine
def is_inside(w: Walk, cell: Cell, point: Floats, wall: int) -> bool:
    """Whether a point is strictly inside the cell, and `wall` too. Entries that points may not vary are put right."""
    zero, wrong = splat(0.0), 0
    for k in range(0, w.pitch, 4):
        varied, orthant = load(point + k) * load(w.free + k), load(cell.orthant + k)
        store(point + k, varied + load(w.fixed + k))
        wrong |= 15 & ~lanes(abs(varied) < splat(1.0))
        wrong |= lanes(abs(orthant) > zero) & ~lanes(varied * orthant > zero)
    for row in range(0, cell.rows, 4):
        keep_loop()
        wrong |= 15 & ~lanes(four_dots(w, listed_wall(w, cell, row), point, 4) > zero)
    for fence in range(w.first_fence, w.first_neuron):
        keep_loop()
        wrong |= not dot(w, w.rows + 2 * fence * w.pitch, point) > 0.0
    return (wrong == 0) & (dot(w, w.rows + wall * w.pitch, point) > 0.0)
