"""Bounds on the layers that a cell has yet to reach, as a zonotope.

A node's *relaxed form* is a linear form, and then a coefficient for each *generator*. A generator is an unknown
function on the cell, with values from -1 to 1. The invariant is that of a form: at each point of the cell, the true
value is within the node's error bound of the relaxed form's, with `slack` times the relaxed form's norm to spare.
In a layer that the cell has entered, the forms themselves serve.
"""

from pspace.search.kernel.access import place_of
from pspace.search.kernel.jit.machine import (
    Floats,
    Quad,
    keep_loop,
    larger,
    load,
    multiply_add,
    smaller,
    splat,
    store,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell, Walk
from pspace.search.kernel.prove.layers import LEAST_ERROR, with_slack


@inline
def relaxed(w: Walk, cell: Cell, node: int) -> Floats:
    """Its entries are eight apart."""
    if w.layer_of[node] <= cell.layer:
        return w.layers.forms + w.places[node]
    return w.relaxation.forms + w.relaxation.places[node]


@routine
def bound_on_box(w: Walk, cell: Cell, index: int) -> None:
    """Lemma: if a layer's `errors` cover its distances from the truth, this gives it the invariant and true ranges."""
    r, layer = w.relaxation, w.layers + index
    for node in range(layer.first, layer.first + layer.width, 4):
        keep_loop()
        form = relaxed(w, cell, node)
        value = radius = norm = spread = splat(0.0)
        for k in range(w.size):
            entries = load(form + 8 * k)
            value = multiply_add(entries, splat(cell.middle[k]), value)
            radius, norm = multiply_add(abs(entries), splat(cell.radius[k]), radius), norm + abs(entries)
        for k in range(w.size, r.columns[index]):
            keep_loop()
            spread = spread + abs(load(form + 8 * k))
        error = load(form + 8 * w.size) if index <= cell.layer else load(r.errors + node)
        error = with_slack(error + splat(LEAST_ERROR), norm + spread, r.slack)
        store(r.errors + node, error)
        store(r.extents + node, norm + spread + error)
        store(r.spreads + node, spread + error)
        store(r.lows + node, value - (radius + spread + error))
        store(r.highs + node, value + (radius + spread + error))


@inline
def write_bounds(w: Walk, cell: Cell, node: int, item: int) -> None:
    """Lemma: on the cell, the node and its negative are at least the `dot` of this item's two walls."""
    form, row = relaxed(w, cell, node), w.rows + 2 * item * w.pitch
    for k in range(w.size):
        row[k], row[w.pitch + k] = form[8 * k], -form[8 * k]
    row[w.size] = row[w.pitch + w.size] = -w.relaxation.spreads[node]


@routine
def activate(w: Walk, index: int, count: int) -> int:
    """Lemma: within its error, a neuron's output is then its gain times its relaxed form, its shift, and a generator.

    The output less the gain times the input is affine on each side of zero, so it lies between its values at 0 and at
    the ends of the range. If no generator is left, the error takes its place. The neurons whose outputs are not zero
    follow the `count` earlier `sources`, and the new count is returned.
    """
    r, layer, zero, one = w.relaxation, w.layers + index, splat(0.0), splat(1.0)
    for node in range(layer.first, layer.first + layer.width, 4):
        keep_loop()
        low, high, leak = smaller(zero, load(r.lows + node)), larger(zero, load(r.highs + node)), load(w.slopes + node)
        gain = where(low < zero, multiply_add(one - leak, high / (high - low), leak), one)
        below, above = (leak - gain) * low, (one - gain) * high
        least, most = smaller(zero, smaller(below, above)), larger(zero, larger(below, above))
        store(r.gains + node, gain)
        store(r.shifts + node, (most + least) * splat(0.5))
        store(r.radii + node, (most - least) * splat(0.5))
        error = multiply_add(load(r.extents + node), splat(8.0 * w.size * r.slack), load(r.errors + node))
        store(r.errors + node, error * larger(abs(leak), one))
    return list_sources(w, index, count)


@routine
def list_sources(w: Walk, index: int, count: int) -> int:
    """The end of `activate`, once each node of a layer has its gain, shift and radius."""
    r, layer = w.relaxation, w.layers + index
    for node in range(layer.first, layer.first + layer.width):
        keep_loop()
        r.generators[node], is_unstable = 0, r.radii[node] != 0.0
        if is_unstable and r.used < r.most_columns:
            r.generators[node], r.used = r.used, r.used + 1
        elif is_unstable:
            r.errors[node] += r.radii[node]
        r.sources[count], count = node, count + (is_unstable | (r.gains[node] != 0.0))
    return count


@inline
def accumulate(entry: float, left: Quad, right: Quad, sums: tuple[Quad, Quad]) -> tuple[Quad, Quad]:
    return multiply_add(left, splat(entry), sums[0]), multiply_add(right, splat(entry), sums[1])


@inline
def load_eight(sums: Floats) -> tuple[Quad, Quad]:
    return load(sums), load(sums + 4)


@inline
def store_eight(sums: Floats, values: tuple[Quad, Quad]) -> None:
    store(sums, values[0])
    store(sums + 4, values[1])


@routine
def add_linear_parts(w: Walk, cell: Cell, index: int, start: int, stop: int, sums: Floats) -> None:
    """Add to a group's sums the relaxed forms of some `sources` of one layer, times their `products`."""
    r, entered, columns = w.relaxation, index <= cell.layer, w.relaxation.columns[index]
    forms, places = w.layers.forms if entered else r.forms, w.places if entered else r.places
    for k in range(0, 8 * (columns & ~3), 32):
        keep_loop()
        a, b, c, d = (
            load_eight(sums + k),
            load_eight(sums + k + 8),
            load_eight(sums + k + 16),
            load_eight(sums + k + 24),
        )
        for place in range(start, stop):
            keep_loop()
            form, (left, right) = forms + (places[r.sources[place]] + k), load_eight(r.products + 8 * place)
            a, b = accumulate(form[0], left, right, a), accumulate(form[8], left, right, b)
            c, d = accumulate(form[16], left, right, c), accumulate(form[24], left, right, d)
        store_eight(sums + k, a)
        store_eight(sums + k + 8, b)
        store_eight(sums + k + 16, c)
        store_eight(sums + k + 24, d)
    for k in range(8 * (columns & ~3), 8 * columns, 8):
        keep_loop()
        a = load_eight(sums + k)
        for place in range(start, stop):
            keep_loop()
            left, right = load_eight(r.products + 8 * place)
            a = accumulate(forms[places[r.sources[place]] + k], left, right, a)
        store_eight(sums + k, a)
    r.work += (stop - start) * (columns + 6) // 2


@inline
def add_the_rest(w: Walk, cell: Cell, weights: Floats, start: int, stop: int, node: int, direct: Floats) -> None:
    """Begin a group's sums and errors with all but the sources' relaxed forms, and leave the `products` for those."""
    r, sums, zero = w.relaxation, relaxed(w, cell, node), splat(0.0)
    errors, shifts = load_eight(direct + 8 * w.size), (zero, zero)
    for k in range(w.size, r.used):
        keep_loop()
        store_eight(sums + 8 * k, (zero, zero))
    for place in range(start, stop):
        keep_loop()
        source = r.sources[place]
        left, right = load_eight(weights + 8 * source)
        errors = accumulate(r.errors[source], abs(left), abs(right), errors)
        shifts = accumulate(r.shifts[source], left, right, shifts)
        store_eight(r.products + 8 * place, accumulate(r.gains[source], left, right, (zero, zero)))
        # Column 0, which stands for no generator, is written again below.
        store_eight(sums + 8 * r.generators[source], accumulate(r.radii[source], left, right, (zero, zero)))
    for k in range(w.size):  # the chart's form is 1 on the cell
        store_eight(sums + 8 * k, accumulate(cell.chart[k], shifts[0], shifts[1], load_eight(direct + 8 * k)))
    store_eight(r.errors + node, errors)


@routine
def relax_layer(w: Walk, cell: Cell, index: int, count: int) -> None:
    """Lemma: after `activate` on all the layers that it reads, this and `bound_on_box` give a layer the invariant."""
    r, layer, start, stop = w.relaxation, w.layers + index, 0, count
    r.columns[index] = r.used
    for group in range((layer.width + 7) >> 3):
        start = place_of(r.sources, count, layer.bands[2 * group], start)
        stop = place_of(r.sources, count, layer.bands[2 * group + 1], stop)
        weights = layer.weights + 8 * (group * (layer.first - layer.first_source) - layer.first_source)
        node, place = layer.first + 8 * group, start
        add_the_rest(w, cell, weights, start, stop, node, layer.direct + 8 * group * (w.size + 1))
        while place < stop:
            source = w.layer_of[r.sources[place]]
            end = place_of(r.sources, stop, (w.layers + (source + 1)).first, stop)
            add_linear_parts(w, cell, source, place, end, relaxed(w, cell, node))
            place = end
