"""The tests of a maximum's entries, the bounding box that rules most of them out, and bounds on a maximum to come.

Each entry's form has a scale of its own. Times its `entry_scales`, they all have that of their unit's largest.
"""

import math

from pspace.search.kernel.access import is_on, leader_of, listed_wall, note_tie, set_bit
from pspace.search.kernel.jit.machine import Floats, Ints, keep_loop
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import EVERYWHERE, OFF, ON, Cell, Walk
from pspace.search.kernel.prove.bounds import least_on_box
from pspace.search.kernel.prove.layers import INFLATION, LEAST_ERROR, write_form
from pspace.search.kernel.prove.relaxation import list_sources, relaxed


@inline
def leading_side(entry: int, leader: int) -> int:
    """The side of an entry's test on which the leader wins."""
    return ON if entry > leader else OFF


@inline
def is_zero(w: Walk, entry: int) -> bool:
    return w.layers.forms[w.places[entry] + 8 * w.size] == 0.0


@inline
def value_at(w: Walk, entry: int, point: Floats) -> float:
    """A guess."""
    form, value = w.layers.forms + w.places[entry], 0.0
    for k in range(w.size):
        value += form[8 * k] * point[k]
    return value * w.entry_scales[entry]


@routine
def favourite(w: Walk, items: Ints, count: int, point: Floats) -> int:
    """The entry that seems to win at a point, among some rising items."""
    leader, best = items[0] - w.first_neuron, -math.inf
    for index in range(count):
        keep_loop()
        value = value_at(w, items[index] - w.first_neuron, point)
        if value >= best:
            leader, best = items[index] - w.first_neuron, value
    return leader


@routine
def write_test(w: Walk, cell: Cell, entry: int, leader: int) -> bool:
    """Write the rows of an entry's test against a leader.

    Lemma: their error bounds hold. If this is true, the entry is below the leader on the whole closed cell.
    """
    early, late, test = min(entry, leader), max(entry, leader), w.registers
    first, second, norm = w.layers.forms + w.places[early], w.layers.forms + w.places[late], 0.0
    for k in range(w.size):
        test[8 * k] = first[8 * k] * w.entry_scales[early] - second[8 * k] * w.entry_scales[late]
        norm += abs(test[8 * k])
    error = first[8 * w.size] * w.entry_scales[early] + second[8 * w.size] * w.entry_scales[late]
    test[8 * w.size] = (error + norm * w.slack) * INFLATION + LEAST_ERROR if error > 0.0 else 0.0
    for k in range(w.size + 1 if w.equals[entry] == w.equals[leader] else 0):
        keep_loop()
        test[8 * k] = 0.0
    write_form(w, test, w.first_neuron + entry)
    w.leaders[entry] = leader
    return least_on_box(w, cell, w.rows + (2 * (w.first_neuron + entry) + leading_side(entry, leader)) * w.pitch) > 0.0


@routine
def nominate(w: Walk, cell: Cell, items: Ints, count: int) -> None:
    """Of some rising items, among which is a unit's winner, queue those that may win, unless the box settles the unit.

    Lemma: an entry that is left out is below another on the closed cell, or equals a later one throughout. Where
    facets are wanted, or openers, such a copy is queued too, or else noted as a tie of the winner.
    """
    leader, last_zero = favourite(w, items, count, cell.middle), -1
    for index in range(count):
        keep_loop()
        last_zero = items[index] - w.first_neuron if is_zero(w, items[index] - w.first_neuron) else last_zero
    end, is_settled, keeps_copies = cell.end, True, w.keeps_cells == 1 or cell.opened < w.size
    for index in range(count):
        entry = items[index] - w.first_neuron
        set_bit(w.pattern, entry, entry == leader)
        last = last_zero if is_zero(w, entry) else w.last_equals[entry]
        is_copy = entry < last
        if entry == leader or ((keeps_copies or not is_copy) and not write_test(w, cell, entry, leader)):
            w.queue[end], end = items[index], end + 1
            is_settled &= (entry == leader) | (is_copy & (leader == last))
    if not is_settled:
        cell.end = end
    for place in range(cell.end, end if w.keeps_cells else 0):
        keep_loop()
        if w.queue[place] != w.first_neuron + leader:
            note_tie(w, cell, w.queue[place] - w.first_neuron, EVERYWHERE)


@routine
def enter_maxima(w: Walk, cell: Cell) -> None:
    """After `enter_layer`, which gives a layer of maxima only its forms."""
    layer, items = w.layers + cell.layer, w.scratch_ints
    start = layer.first
    while start < layer.first + layer.width:
        for index in range(w.unit_stops[start] - start):
            keep_loop()
            items[index] = w.first_neuron + start + index
        nominate(w, cell, items, w.unit_stops[start] - start)
        start = w.unit_stops[start]
    for place in range(layer.queue_start, cell.end):
        keep_loop()
        w.queued[w.queue[place] - w.first_neuron] = layer.stamp
    layer.queue_end = cell.end


@inline
def end_of_unit(w: Walk, place: int, end: int) -> int:
    """The place in the queue, up to `end`, after the entries of the unit at `place`."""
    stop = w.first_neuron + w.unit_stops[w.queue[place] - w.first_neuron]
    while place < end and w.queue[place] < stop:
        place += 1
    return place


@routine
def thin_maxima(w: Walk, cell: Cell) -> None:
    """`layers.thin_queue`, between two units."""
    place, end = cell.next, cell.end
    while place < end:
        stop = end_of_unit(w, place, end)
        nominate(w, cell, w.queue + place, stop - place)
        place = stop
    cell.next = end


@routine
def list_outranking(w: Walk, cell: Cell, walls: Ints) -> int:
    """List the positive walls of ReLUs that beat another in a pool, where that test is a wall. Returns how many.

    Lemma: none that the cell has kept is a facet. The test has cut the cell after both had their signs, so the other's
    node is not negative, and the winner is zero only where the test is. With it, a vertex would not be simple.
    """
    count = 0
    for index in range(cell.rows):
        keep_loop()
        entry = (listed_wall(w, cell, index)[0] >> 1) - w.first_neuron
        leader = leader_of(w, entry)
        if leader >= 0 and w.copied[entry] >= 0 and w.copied[leader] >= 0:
            walls[count], count = 2 * (w.first_neuron + w.copied[leader]), count + 1
    return count


@routine
def gap_range(w: Walk, cell: Cell, entry: int, leader: int) -> tuple[float, float]:
    """Lemma: after `bound_on_box`, an entry less the leader lies between these on the cell, in their unit's scale."""
    r, ours, theirs = w.relaxation, relaxed(w, cell, entry), relaxed(w, cell, leader)
    scale, other = w.entry_scales[entry], w.entry_scales[leader]
    value, radius = 0.0, r.errors[entry] * scale + r.errors[leader] * other + LEAST_ERROR
    for k in range(r.columns[w.layer_of[entry]]):
        keep_loop()
        gap = ours[8 * k] * scale - theirs[8 * k] * other
        value += gap * cell.middle[k] if k < w.size else 0.0
        radius += abs(gap) * cell.radius[k] if k < w.size else abs(gap)
    return value - radius, value + radius


@routine
def relax_unit(w: Walk, cell: Cell, start: int) -> float:
    """Lemma: a maximum exceeds the sum of its entries times the `gains` that this sets by 0 up to what is returned.

    It is at least that weighted mean. It is at most the leader, plus the ReLU of the gap to its nearest rival, which is
    relaxed as a neuron is, plus the most by which any other entry is above the leader.
    """
    r, leader, best = w.relaxation, start, -math.inf
    for entry in range(start, w.unit_stops[start]):
        keep_loop()
        middle, r.gains[entry] = (r.lows[entry] + r.highs[entry]) * w.entry_scales[entry], 0.0
        if middle > best:
            leader, best = entry, middle
    rival, low, high, others = leader, 0.0, 0.0, 0.0
    for entry in range(start, w.unit_stops[start]):
        least, most = gap_range(w, cell, entry, leader) if entry != leader else (0.0, 0.0)
        others = max(others, min(most, high))
        if most > high:
            rival, low, high = entry, min(least, 0.0), most
    gain = high / (high - low) if high > 0.0 else 0.0
    r.gains[rival] = gain
    r.gains[leader] = 1.0 - gain
    r.crossing += high > 0.0
    return max(-gain * low, (1.0 - gain) * high) + others


@routine
def activate_maxima(w: Walk, cell: Cell, index: int, count: int) -> int:
    """`relaxation.activate` for maxima. Only the sum of a unit's nodes is read, so any one may carry its generator."""
    r, layer = w.relaxation, w.layers + index
    start, end = layer.first, layer.first + layer.width
    waiting = start if index > cell.layer else end
    if index == cell.layer and cell.next < cell.end:
        waiting = w.queue[cell.next] - w.first_neuron
    while start < end:
        stop, largest, extent = w.unit_stops[start], start, 0.0
        excess = relax_unit(w, cell, start) if stop > waiting else 0.0
        for entry in range(start, stop):
            keep_loop()
            r.gains[entry] = r.gains[entry] if stop > waiting else is_on(w.pattern, entry)
            r.shifts[entry] = r.radii[entry] = 0.0
            r.errors[entry] += r.extents[entry] * (8.0 * w.size * r.slack)
            largest = entry if w.entry_scales[entry] == 1.0 else largest
            extent += r.extents[entry] * w.entry_scales[entry]
        r.shifts[largest] = r.radii[largest] = 0.5 * excess
        r.errors[largest] += (extent + excess) * (8.0 * w.size * r.slack) if excess != 0.0 else 0.0
        start = stop
    r.work += layer.width * (6 + r.columns[index])
    return list_sources(w, index, count)
