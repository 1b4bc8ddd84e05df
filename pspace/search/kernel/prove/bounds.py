"""Float proofs that a wall holds strictly: at a point, on a cell's bounding box, or on the whole cell.

Each row's error bound covers its distance from the true form, and has `slack` times its norm to spare for the rounding
here (see docs/filter.md). Every proof ends in a comparison that is false for NaN.
"""

from pspace.search.kernel.access import (
    clear_floats,
    dot,
    four_dots,
    is_pinned,
    is_side_of_box,
    is_wide,
    length_of,
    listed_wall,
)
from pspace.search.kernel.jit.machine import (
    Floats,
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
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell, Walk
from pspace.search.kernel.prove.faces import is_inside_face
from pspace.search.kernel.prove.zonotope import is_in_zonotope, support

LARGEST_MULTIPLIER = 2.0**100  # so that nothing overflows
UNDERFLOW = 2.0**-200  # covers it where a zero form has no error to spare, and any multiple of ALWAYS_VALUE
ALWAYS_VALUE = 2.0**-400  # positive at a witness, but of no weight in a combination of walls


@inline
def least_on_box(w: Walk, cell: Cell, row: Floats) -> float:
    """Lemma: a row's true form is at least this on the cell's bounding box, whose middle has 1 for the error."""
    sums = splat(0.0)
    for k in range(0, w.pitch, 4):
        entries = load(row + k)
        sums = sums + multiply_add(entries, load(cell.middle + k), -abs(entries) * load(cell.radius + k))
    return total(sums)


@inline
def add_multiple(w: Walk, wall: int, suggested: float, sums: Floats) -> None:
    """Add a multiple of a wall's row. Whatever is suggested, even NaN, it lies between 0 and LARGEST_MULTIPLIER."""
    multiplier = smaller(larger(splat(suggested), splat(0.0)), splat(LARGEST_MULTIPLIER))
    row = w.rows + wall * w.pitch
    for k in range(0, w.pitch, 4):
        store(sums + k, multiply_add(multiplier, load(row + k), load(sums + k)))


@inline
def add_equation(w: Walk, wall: int, suggested: float, sums: Floats) -> None:
    """Like `add_multiple`, for a wall that is zero on the cell. Its opposite holds too, so any sign will do."""
    multiplier, row = smaller(splat(abs(suggested)), splat(LARGEST_MULTIPLIER)), w.rows + wall * w.pitch
    for k in range(0, w.pitch, 4):
        entries = load(row + k) * load(w.negated + k) if suggested < 0.0 else load(row + k)
        store(sums + k, multiply_add(multiplier, entries, load(sums + k)))


@inline
def least_by_duality(w: Walk, cell: Cell, wall: int, constant: float, sums: Floats) -> float:
    """Lemma: if `add_multiple` made `sums` of at most 2 * size walls of the cell, `wall` is at least this on the cell.

    The wall is the constant times the chart's form, which is 1, plus the sum, which is not negative, plus a remainder.
    The remainder's row has the errors of all these rows, and is bounded on the box.
    """
    row = w.rows + wall * w.pitch
    constant = constant if abs(constant) < LARGEST_MULTIPLIER else 0.0
    for k in range(0, w.pitch, 4):
        remainder = multiply_add(load(sums + k), load(w.negated + k), load(row + k))
        store(sums + k, multiply_add(splat(-constant), load(cell.chart + k), remainder))
    rounding = abs(constant) * (w.slack * (w.size + 1)) + UNDERFLOW
    return constant + (least_on_box(w, cell, sums) - rounding)


@routine
def least_on_cell(w: Walk, cell: Cell, lane: int, wall: int) -> float:
    """Lemma: a wall is at least this on the cell, whatever constant and multipliers the window's `lane` suggests."""
    objective, sign, sums = cell.table + lane, 1.0 - 2.0 * (wall & 1), registers(w)
    clear_floats(sums, w.pitch)
    for j in range(1, w.size):
        if is_pinned(cell, j):
            add_equation(w, cell.columns[j], sign * objective[4 * j], sums)
        elif w.size <= 24 or not is_side_of_box(w, cell.columns[j]):  # the remainder's bound on the box does as well
            add_multiple(w, cell.columns[j], sign * objective[4 * j], sums)
    return least_by_duality(w, cell, wall, sign * objective[0], sums)


@routine
def is_refuted(w: Walk, cell: Cell, multipliers: Floats, wall: int, sums: Floats) -> bool:
    """Lemma: if this is true, a wall is negative on a cell of a wide box, whatever the multipliers.

    They are those of the listed walls and then of this one. Their combination, `sums`, is negative on the whole box.
    """
    clear_floats(sums, w.pitch)
    for index in range(cell.rows + 1):
        if multipliers[index] > 0.0:
            add_multiple(w, listed_wall(w, cell, index)[0] if index < cell.rows else wall, multipliers[index], sums)
    greatest = sums[0] - sums[w.size] * (1.0 + cell.rows / w.size) + UNDERFLOW  # the slack is for a shorter sum
    if w.zonotope.is_reduced and greatest + (length_of(w, sums) - abs(sums[0]) - abs(sums[w.size])) < 0.0:
        return True  # even on the cube
    w.zonotope.reach = support(w, sums)
    return greatest + w.zonotope.reach < 0.0


@routine
def is_inside(w: Walk, cell: Cell, point: Floats, wall: int) -> bool:
    """Lemma: if this is true, the point is strictly inside the cell, the far rows, any zonotope and `wall`.

    No entry exceeds 1 in size, so a true form is at least its row's `dot` with the point. Entries that points may not
    vary are put right first. On a face, it is a point next to this one that is inside.
    """
    if cell.pinned:
        return is_inside_face(w, cell, point, wall)
    zero, wrong = splat(0.0), 0
    for k in range(0, w.pitch, 4):
        varied, orthant = load(point + k) * load(w.free + k), load(cell.orthant + k)
        store(point + k, varied + load(w.fixed + k))
        wrong |= 15 & ~lanes(abs(varied) < splat(1.0))
        wrong |= lanes(abs(orthant) > zero) & ~lanes(varied * orthant > zero)
    if is_wide(w) and (wrong != 0 or not is_in_zonotope(w, point)):
        return False
    for row in range(0, cell.rows, 4):
        keep_loop()
        wrong |= 15 & ~lanes(four_dots(w, listed_wall(w, cell, row), point) > zero)
    for far_row in range(w.first_far_row, w.first_neuron):
        keep_loop()
        wrong |= not dot(w, w.rows + 2 * far_row * w.pitch, point) > 0.0
    return (wrong == 0) & (dot(w, w.rows + wall * w.pitch, point) > 0.0)


@inline
def is_witnessed(w: Walk, cell: Cell, wall: int) -> bool:
    """Lemma: if this is true, a wall is positive at the point of the cell that its witness stands for."""
    positive = dot(w, w.rows + wall * w.pitch, cell.witness) > 0.0
    return positive and (cell.pinned == 0 or is_inside_face(w, cell, cell.witness, wall))
