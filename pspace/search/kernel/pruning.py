"""Skipping the cells on which a condition fails throughout, or on which every objective is negative.

Relaxing the rest of the network on a cell gives a linear bound for each comparison and objective: its *guard*. The
parts of the cell inherit the guards, and test them cheaply at each cut. They get new ones only where that should pay.
"""

import math

from pspace.search.kernel.access import dot, is_on, is_wide
from pspace.search.kernel.jit.machine import keep_loop
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell, Walk
from pspace.search.kernel.prove.bounds import least_on_box, least_on_cell
from pspace.search.kernel.prove.maxima import activate_maxima
from pspace.search.kernel.prove.relaxation import activate, bound_on_box, relax_layer, write_bounds
from pspace.search.kernel.prove.zonotope import least_on_zonotope
from pspace.search.kernel.suggest.dictionary import ask_only, descend, fill_window
from pspace.search.kernel.verdicts import tighten_box

GUARD_LEVELS = 32
CUTS_BETWEEN = 3  # one renewal of guards and the next
SHARE = 0.65  # of a cell's regions, that a part of it is likely to have
# Work is counted in about nanoseconds. Renewals are paid for by the cells that are skipped, and a tax on all cuts.
REGION_WORK, CREDIT_PER_CUT, FIRST_CREDIT, RESERVE = 300.0, 30.0, 3e6, 1e4


@inline
def simplex_work(w: Walk) -> int:
    return 6 * w.size * w.size


@routine
def least_of(w: Walk, cell: Cell, lane: int, wall: int) -> float:
    """Lemma: a wall in the window is at least this on the cell."""
    descend(w, cell, lane, wall & 1, -math.inf)
    return least_on_cell(w, cell, lane, wall)


@routine
def narrow_ranges(w: Walk, cell: Cell, count: int) -> None:
    """For the first `count` neurons in `unsure`, the simplex method tightens the end that is nearer to zero."""
    r, items = w.relaxation, w.queue + w.queue_capacity
    for first in range(0, count, 4):
        lanes = min(4, count - first)
        for lane in range(4):
            items[lane] = r.first_item + lane
            write_bounds(w, cell, r.unsure[first + min(lane, lanes - 1)], r.first_item + lane)
        fill_window(w, cell, items)
        for lane in range(lanes):
            keep_loop()
            neuron, wall = r.unsure[first + lane], 2 * (r.first_item + lane)
            side = 1 if r.lows[neuron] + r.highs[neuron] < 0.0 else 0
            seemed_to_cross = min(-r.lows[neuron], r.highs[neuron]) > r.spreads[neuron]
            near = least_of(w, cell, lane, wall + side)
            if side == 0 and near > r.lows[neuron]:
                r.lows[neuron] = near
            if side == 1 and -near < r.highs[neuron]:
                r.highs[neuron] = -near
            r.crossing -= seemed_to_cross & (near + r.spreads[neuron] > 0.0)
    r.work += simplex_work(w) * count
    cell.window_end = 0


@routine
def narrow_to_zonotope(w: Walk, cell: Cell, count: int) -> None:
    """Like `narrow_ranges`, on a wide box, whose cube is far larger than its image."""
    r, row = w.relaxation, w.rows + 2 * w.relaxation.first_item * w.pitch
    for index in range(count):
        neuron = r.unsure[index]
        write_bounds(w, cell, neuron, r.first_item)
        r.lows[neuron] = max(r.lows[neuron], least_on_zonotope(w, row))
        r.highs[neuron] = min(r.highs[neuron], -least_on_zonotope(w, row + w.pitch))
    r.work += count * w.size * w.zonotope.count // 16


@routine
def find_ranges(w: Walk, cell: Cell, index: int) -> None:
    """Those of a hidden layer, after `bound_on_box`. Of a neuron that is decided, only the sign matters."""
    r, layer, count = w.relaxation, w.layers + index, 0
    waiting = cell.next if index == cell.layer else cell.end
    for neuron in range(layer.first, layer.first + layer.width):
        keep_loop()
        if waiting < cell.end and w.queue[waiting] == w.first_neuron + neuron:
            waiting += 1
        elif index <= cell.layer:
            r.lows[neuron], r.highs[neuron] = is_on(w.pattern, neuron) - 1.0, is_on(w.pattern, neuron)
        nearer = min(-r.lows[neuron], r.highs[neuron])
        r.crossing += nearer > r.spreads[neuron]
        r.unsure[count], count = neuron, count + (nearer > 0.0)
    if not is_wide(w):
        narrow_ranges(w, cell, count)
    elif w.zonotope.is_reduced:
        narrow_to_zonotope(w, cell, count)
    r.work += 6 * layer.width


@inline
def guard_wall(w: Walk, cell: Cell, index: int) -> int:
    """The wall that is positive only where a comparison fails, or for an objective its negative's lower bound."""
    item = w.relaxation.first_item + 4 + cell.guards * (w.comparisons + w.objectives) + index
    return 2 * item + (
        1 if index >= w.comparisons else 1 - w.allowed[w.first_neuron + w.neurons - w.comparisons + index]
    )


@routine
def renew_guards(w: Walk, cell: Cell) -> None:
    """Lemma: the guards of the cell's new level hold on it. The cells below it on the stack have lower levels."""
    r, first, end = w.relaxation, cell.layer, w.depth + (w.objectives > 0)
    r.used, r.work, r.crossing = w.size, 0, 0
    if cell.cuts and not is_wide(w):
        tighten_box(w, cell)
        r.work += simplex_work(w) * w.size
    for index in range(cell.layer + 1, end):
        first = min(first, w.layer_of[(w.layers + index).first_source])
    cell.guards += 1
    count, compared = 0, w.neurons - w.comparisons
    for index in range(first, end):
        layer, r.columns[index] = w.layers + index, w.size
        if index > cell.layer:
            relax_layer(w, cell, index, count)
        bound_on_box(w, cell, index)
        if layer.has_maxima:
            count = activate_maxima(w, cell, index, count)
        elif layer.first < compared:
            find_ranges(w, cell, index)
            count = activate(w, index, count)
        for node in range(max(layer.first, compared), layer.first + layer.width):
            write_bounds(w, cell, node, guard_wall(w, cell, node - compared) >> 1)


@inline
def exceeds(w: Walk, cell: Cell, wall: int) -> bool:
    """Lemma: if this is true, a wall is positive on the whole cell."""
    row = w.rows + wall * w.pitch
    if not dot(w, row, cell.witness) > 0.0:
        return False
    if least_on_box(w, cell, row) > 0.0:
        return True
    if is_wide(w):
        return least_on_zonotope(w, row) > 0.0
    if cell.due < 0 and w.relaxation.credit < RESERVE:  # old guards must leave some for new ones
        return False
    w.relaxation.credit -= simplex_work(w) / 2
    ask_only(w, cell, wall >> 1)
    descend(w, cell, 0, wall & 1, -row[w.size])
    return least_on_cell(w, cell, 0, wall) > 0.0


@routine
def is_guarded_off(w: Walk, cell: Cell) -> bool:
    """Lemma: if this is true, a comparison fails on the whole cell, or all objectives are negative on it."""
    for index in range(w.comparisons):
        if exceeds(w, cell, guard_wall(w, cell, index)):
            return True
    for index in range(w.objectives):
        if not exceeds(w, cell, guard_wall(w, cell, w.comparisons + index)):
            return False
    return w.objectives > 0


@inline
def holds_throughout(w: Walk, cell: Cell) -> bool:
    """Lemma: if this is true, every comparison holds strictly on the whole cell."""
    index = 0
    while index < w.comparisons and exceeds(w, cell, guard_wall(w, cell, index) ^ 1):
        index += 1
    return index == w.comparisons


@inline
def likely_regions(w: Walk, crossing: int) -> float:
    """In a cell that so many neurons cross. Each further one is taken to meet those before it half as often."""
    regions, term, chance = 1.0, 1.0, 1.0
    for k in range(min(crossing, w.size - 1)):
        term, chance = term * chance * (crossing - k) / (k + 1), chance / 2
        regions += term
    return regions


@inline
def deserves_guards(w: Walk, cell: Cell) -> bool:
    """A cell that is cut again and again must be larger than it seemed."""
    if cell.due > 0 or cell.guards + 1 >= GUARD_LEVELS or (w.comparisons > 0 and cell.layer + 1 == w.depth):
        return False
    is_large = cell.guards < 0 or cell.due < -4 * CUTS_BETWEEN or cell.likely >= cell.cost
    return is_large and w.relaxation.credit > 0.0


@routine
def can_skip(w: Walk, cell: Cell) -> bool:
    """For a cell that has been cut since it was last asked. It may also find that the condition is `met`."""
    r = w.relaxation
    if cell.layer < 0 or cell.opened < w.size:
        return False
    cell.unguarded, cell.likely, cell.due, r.credit = 0, cell.likely * SHARE, cell.due - 1, r.credit + CREDIT_PER_CUT
    skips = cell.guards >= 0 and is_guarded_off(w, cell)
    if not skips and deserves_guards(w, cell):
        renew_guards(w, cell)
        w.effort, r.credit = w.effort - (r.work >> 8), r.credit - r.work
        cell.likely, cell.cost, cell.due = REGION_WORK * likely_regions(w, r.crossing), r.work, CUTS_BETWEEN
        skips = is_guarded_off(w, cell)
        cell.met = not skips and w.objectives == 0 and holds_throughout(w, cell)
    if skips:
        r.credit += min(cell.likely, 64.0 * cell.cost)
    return skips
