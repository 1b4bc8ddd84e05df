"""The proof that some corners are all those of a cell's facet, and of every neuron's sign at each.

It is for a cube of two or three dimensions. See docs/level-sets.md.
"""

from pspace.search.kernel.access import clear_floats, dot, is_coordinate_wall, is_neuron, is_on, listed_wall, set_bit
from pspace.search.kernel.jit.machine import Floats, Ints, keep_loop, larger, load, smaller, splat, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import EVERYWHERE, NO_FACET, Cell, Corner, Walk
from pspace.search.kernel.prove.bounds import least_on_box

MOST_CORNER_DOUBT = 2.0**-16
LARGEST_NORM = 4.0  # of a row with at most four coefficients


@inline
def minor(a: Floats, b: Floats, i: int, j: int) -> float:
    return a[i] * b[j] - a[j] * b[i]


@inline
def triple(a: Floats, c: Floats, b: Floats, i: int, j: int, k: int) -> float:
    """The determinant of three rows, in three columns."""
    return c[j] * minor(a, b, i, k) - c[i] * minor(a, b, j, k) - c[k] * minor(a, b, i, j)


@inline
def with_row(w: Walk, row: Floats, bound: float, shift: float) -> tuple[float, float]:
    """Lemma: if minors are at most `bound` in size and off by at most `shift`, these hold with one more row."""
    error, norm = -row[w.size], 0.0
    for k in range(w.size):
        norm += abs(row[k])
    return bound * (norm + error), shift * (norm + error) + bound * error


@inline
def place_corner(w: Walk, plane: int, corner: Corner) -> bool:
    """Lemma: if this is true, a corner's walls meet in one point, within `doubt` of its own, and turn left there.

    Both points are in the cube, and on no side but those among the walls. By Cramer's rule, the coordinates are ratios
    of minors. The rows' spare errors cover the rounding.
    """
    a, b, c = w.rows + corner.before * w.pitch, w.rows + corner.after * w.pitch, w.rows + plane * w.pitch
    point = corner.point
    clear_floats(point, w.pitch)
    bound, shift = with_row(w, a, 1.0, 0.0)
    bound, shift = with_row(w, b, bound, shift)
    if w.size == 4:
        bound, shift = with_row(w, c, bound, shift)
        turn, point[3] = triple(a, c, b, 1, 2, 3), -triple(a, c, b, 0, 1, 2)
        point[1], point[2] = -triple(a, c, b, 0, 2, 3), triple(a, c, b, 0, 1, 3)
    else:
        turn, point[1], point[2] = minor(a, b, 1, 2), -minor(a, b, 0, 2), minor(a, b, 0, 1)
    corner.doubt = 3.0 * shift / turn
    proved = (turn > 0.0) & (corner.doubt < MOST_CORNER_DOUBT)
    sides = 0
    for wall in (corner.before, corner.after, plane):
        sides |= 1 << wall if is_coordinate_wall(w, wall) else 0
    for k in range(1, w.size):
        own = (sides >> 2 * k) & 3
        point[k] = point[k] / turn if own == 0 else 2.0 * own - 3.0
        proved &= (own != 0) | (abs(point[k]) + corner.doubt < 1.0)
    point[0] = point[w.size] = 1.0
    return proved


@inline
def enclose(w: Walk, count: int, box: Cell) -> None:
    """Lemma: this gives `box` a middle and a radius that hold the true corners."""
    for k in range(0, w.pitch, 4):
        low = high = load(w.corners.point + k)
        for index in range(count):
            keep_loop()
            point, reach = load((w.corners + index).point + k), splat((w.corners + index).doubt) * load(w.free + k)
            low, high = smaller(point - reach, low), larger(point + reach, high)
        store(box.middle + k, (low + high) * splat(0.5))
        store(box.radius + k, (high - low) * splat(0.5))


@routine
def tie_of(w: Walk, cell: Cell, wall: int) -> int:
    for index in range(cell.ties):
        keep_loop()
        if w.first_neuron + w.ties[2 * index] == wall >> 1:
            return w.ties[2 * index + 1]
    return NO_FACET


@routine
def has_signs(w: Walk, cell: Cell, plane: int, count: int, wall: int, patterns: Ints) -> bool:
    """Lemma: if this is true, at each corner a wall is positive, or is zero throughout or a multiple of one there.

    Where it is zero, its neuron's bit is cleared in the corner's pattern.
    """
    for index in range(count):
        keep_loop()
        corner, tie = w.corners + index, wall
        if wall != plane and wall != corner.before and wall != corner.after:
            if dot(w, w.rows + wall * w.pitch, corner.point) > LARGEST_NORM * corner.doubt:
                continue
            tie = tie_of(w, cell, wall)
        if tie != plane and tie != corner.before and tie != corner.after and tie != EVERYWHERE:
            return False
        if is_neuron(w, wall >> 1):
            set_bit(patterns + index * w.words, ((wall >> 1) - w.first_neuron) ^ 7, 0)
    return True


@routine
def prove_section(w: Walk, cell: Cell, plane: int, count: int, patterns: Ints) -> bool:
    """Lemma: if this is true, the `corners` are all those of a region's facet on `plane`, in order.

    Their walls must be the cell's.
    Each is a true vertex. It shares an edge with the next, whose other end it is since both turn left, and the first
    edge does not come again. The packed `patterns`, which were the region's, are left with the positive neurons.
    A neuron that was never queued has one strict sign on the closed region, or is zero throughout.
    """
    proved, box = count >= w.size - 1, w.cells + w.cell_capacity
    for index in range(count):
        keep_loop()
        corner, following = w.corners + index, w.corners + (index + 1 if index + 1 < count else 0)
        if w.size == 4:
            proved &= (corner.after == following.before) & ((index == 0) | (corner.before != w.corners.before))
        else:
            proved &= (count == 2) & ((corner.before if index else corner.after) == plane)
        proved &= place_corner(w, plane, corner)
    if not proved:
        return False
    enclose(w, count, box)
    for index in range(cell.rows):
        keep_loop()
        wall = listed_wall(w, cell, index)[0]
        if not is_neuron(w, wall >> 1) and not has_signs(w, cell, plane, count, wall, patterns):
            return False
    for depth in range(w.depth):
        for place in range((w.layers + depth).queue_start, (w.layers + depth).queue_end):
            keep_loop()
            wall = 2 * w.queue[place] + 1 - is_on(w.pattern, w.queue[place] - w.first_neuron)
            is_clear = least_on_box(w, box, w.rows + wall * w.pitch) > 0.0
            if not is_clear and not has_signs(w, cell, plane, count, wall, patterns):
                return False
    return True
