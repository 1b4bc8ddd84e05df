"""Entering a layer: its neurons' forms on a cell, and the bounding box that settles most of them."""

import math

from pspace.search.kernel.access import is_on, note_tie, place_of, set_bit
from pspace.search.kernel.jit.machine import (
    Floats,
    Quad,
    keep_loop,
    lanes,
    load,
    multiply_add,
    registers,
    smaller,
    splat,
    store,
    trailing_zeros,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import EVERYWHERE, Cell, LayerForms, Walk
from pspace.search.kernel.prove.bounds import least_on_box
from pspace.search.kernel.prove.precise import LEAST_BOUND, find_forms_in_limbs

INFLATION = 1.0 + 2.0**-20  # covers the rounding of error bounds themselves
LEAST_ERROR = 2.0**-160  # covers underflow, and weights that were too small to keep


@routine
def thin_queue(w: Walk, cell: Cell) -> None:
    """Settle the queued neurons that the bounding box decides. Cells lower on the stack keep the longer queue.

    Lemma: a neuron that leaves the queue has the strict sign of its bit on the whole cell.
    """
    end = cell.end
    for index in range(cell.next, cell.end):
        item = w.queue[index]
        on = least_on_box(w, cell, w.rows + 2 * item * w.pitch) > 0.0
        off = least_on_box(w, cell, w.rows + (2 * item + 1) * w.pitch) > 0.0
        set_bit(w.pattern, item - w.first_neuron, 1 if on else 0)
        w.queue[end] = item
        end += not (on | off)
    cell.next, cell.end, cell.window_end = cell.end, end, 0


@routine
def add_sources(w: Walk, layer: LayerForms, count: int, before: Floats, after: Floats) -> None:
    """Add to a layer's forms the outputs of `count` neurons, rising in `scratch_ints`, times those in `scratch`.

    Lemma: each error grows by the sum of ``|weight| * error`` over these neurons, which also covers the rounding here.
    """
    size, sources, gains, sums = w.size, w.scratch_ints, w.scratch, registers(w)
    forms, places, group_size = w.layers.forms, w.places, 8 * (size + 1)
    start, stop = 0, count
    for group in range((layer.width + 7) >> 3):
        start = place_of(sources, count, layer.bands[2 * group], start)
        stop = place_of(sources, count, layer.bands[2 * group + 1], stop)
        weights = layer.weights + 8 * (group * (layer.first - layer.first_source) - layer.first_source)
        for k in range(0, group_size, 4):
            store(sums + k, load(before + (group * group_size + k)))
        for index in range(start, stop):
            keep_loop()
            form, gain = forms + places[sources[index]], splat(gains[index])
            left, right = load(weights + 8 * sources[index]) * gain, load(weights + (8 * sources[index] + 4)) * gain
            for k in range(size + 1):
                if k == size:
                    left, right = abs(left), abs(right)
                entry = splat(form[8 * k])
                store(sums + 8 * k, multiply_add(left, entry, load(sums + 8 * k)))
                store(sums + (8 * k + 4), multiply_add(right, entry, load(sums + (8 * k + 4))))
        for k in range(0, group_size, 4):
            store(after + (group * group_size + k), load(sums + k))


@inline
def list_source(w: Walk, count: int, neuron: int, wanted: bool) -> int:
    gain = 1.0 if is_on(w.pattern, neuron) else w.slopes[neuron]
    w.scratch_ints[count], w.scratch[count] = neuron, gain
    return count + (wanted & (gain != 0.0))


@inline
def find_forms(w: Walk, index: int) -> None:
    """Sibling cells differ only in the neurons that the last layer queued, so the others are summed once for all."""
    layer, previous = w.layers + index, w.layers + max(index - 1, 0)
    if layer.precise:
        find_forms_in_limbs(w, layer)
        return
    if layer.base_stamp != previous.stamp:
        count = 0
        for neuron in range(layer.first_source, layer.first):
            keep_loop()
            count = list_source(w, count, neuron, w.queued[neuron] != previous.stamp)
        add_sources(w, layer, count, layer.direct, layer.base)
        layer.base_stamp = previous.stamp
    count = 0
    for place in range(previous.queue_start, previous.queue_end if index else 0):
        keep_loop()
        count = list_source(w, count, w.queue[place] - w.first_neuron, True)
    add_sources(w, layer, count, layer.base, layer.forms)


@inline
def write_form(w: Walk, form: Floats, item: int) -> float:
    """Write a form as an item's rows with norm 1, and return their scale. One that may be zero gets all the error.

    Lemma: each row's error bound holds for a positive multiple of the wall's true form: the scale, unless that is 0.
    """
    size = w.size
    norm, error = 0.0, form[8 * size]
    for k in range(size):
        norm += abs(form[8 * k])
    scale = 1.0 / norm if norm > error else 0.0
    row = w.rows + 2 * item * w.pitch
    for k in range(size):
        row[k], row[w.pitch + k] = scale * form[8 * k], -scale * form[8 * k]
    row[size] = row[w.pitch + size] = -scale * error if norm > error else -1.0 if error > 0.0 else 0.0
    return scale


@inline
def write_rows(w: Walk, node: int) -> float:
    return write_form(w, w.layers.forms + w.places[node], w.first_neuron + node)


@inline
def enqueue(w: Walk, cell: Cell, neuron: int) -> None:
    write_rows(w, neuron)
    w.queue[cell.end], w.queued[neuron] = w.first_neuron + neuron, w.stamp
    cell.end += 1


@inline
def with_slack(error: Quad, norm: Quad, slack: float) -> Quad:
    """An error bound with room for the rounding to come. Zero stays zero: such a form has no terms at all.

    Lemma: otherwise it exceeds ``error + slack * norm``, even if both were rounded sums of 2 ** 27 terms. NaN,
    which comes of an infinite error, becomes infinite again.
    """
    grown = multiply_add(multiply_add(norm, splat(slack), error), splat(INFLATION), splat(LEAST_ERROR))
    return where(error < splat(LEAST_BOUND), splat(0.0), smaller(grown, splat(math.inf)))


@routine
def read_out(w: Walk) -> None:
    """Lemma: at a region, this gives the readout's forms error bounds like those of a layer."""
    layer = w.layers + w.depth
    find_forms(w, w.depth)
    for lane in range(0, layer.width, 4):
        keep_loop()
        forms, norm = w.layers.forms + w.places[w.neurons + lane], splat(0.0)
        for k in range(w.size):
            norm = norm + abs(load(forms + 8 * k))
        store(forms + 8 * w.size, with_slack(load(forms + 8 * w.size) * splat(w.readout_slack), norm, w.slack))


@routine
def enter_layer(w: Walk, cell: Cell) -> None:
    """Move a cell to its next layer. Neurons with one sign on its bounding box are settled, and the rest are queued.

    Lemma: if the earlier layers' error bounds hold, so do this one's, and a settled neuron has its bit on the cell.
    """
    cell.layer += 1
    size, layer, zero = w.size, w.layers + cell.layer, splat(0.0)
    find_forms(w, cell.layer)
    w.stamp += 1
    layer.stamp, layer.queue_start = w.stamp, cell.end
    cell.next, cell.window_end = cell.end, 0
    for start in range(0, layer.width, 32):
        on = unsure = signed = 0
        width = min(32, layer.width - start)
        for lane in range(0, width, 4):
            keep_loop()
            forms = layer.forms + (((start + lane) >> 3) * 8 * (size + 1) + (lane & 4))
            value = spread = norm = zero
            for k in range(size):
                entries = load(forms + 8 * k)
                value = multiply_add(entries, splat(cell.middle[k]), value)
                spread = multiply_add(abs(entries), splat(cell.radius[k]), spread)
                norm = norm + abs(entries)
            error = with_slack(load(forms + 8 * size), norm, w.slack)
            store(forms + 8 * size, error)
            on |= lanes(value > zero) << lane
            unsure |= lanes(abs(value) < spread + error) << lane
            signed |= lanes(error > zero) << lane
        if layer.has_maxima:  # `maxima.enter_maxima` does the rest
            continue
        neuron = layer.first + start
        word, shift = w.pattern + (neuron >> 6), neuron & 63
        word[0], word[1] = word[0] & ((1 << shift) - 1) | on << shift, (on >> 1) >> (63 - shift)
        unsure &= (1 << width) - 1
        zeros = ~signed & ((1 << width) - 1) if w.keeps_cells else 0  # facets must know which are zero throughout
        while zeros:
            note_tie(w, cell, neuron + trailing_zeros(zeros), EVERYWHERE)
            zeros &= zeros - 1
        while unsure:
            enqueue(w, cell, neuron + trailing_zeros(unsure))
            unsure &= unsure - 1
    layer.queue_end = cell.end
