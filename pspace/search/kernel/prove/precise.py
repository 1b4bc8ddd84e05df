"""Forms as sums of two floats, for deep networks.

An error bound grows with the absolute weights at each layer, while the forms themselves grow with the signed ones.
After a dozen wide layers it says nothing. Carrying 106 bits through the layers makes it start from slack ** 2 instead.
"""

from pspace.search.kernel.access import is_on, place_of
from pspace.search.kernel.jit.machine import (
    Floats,
    Quad,
    fused_multiply_add,
    keep_loop,
    load,
    multiply_add,
    registers,
    splat,
    store,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import LayerForms, Walk


@inline
def two_sum(a: Quad, b: Quad) -> tuple[Quad, Quad]:
    """Lemma (Knuth): the two results add up to exactly ``a + b``, and the first is the rounded sum."""
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@inline
def two_product(a: Quad, a_low: Quad, b: Quad, b_low: Quad) -> tuple[Quad, Quad]:
    """Lemma: the results add up to the product of two pairs, but for `a_low * b_low` and the low part's rounding."""
    rounded = a * b
    return rounded, multiply_add(a, b_low, multiply_add(a_low, b, fused_multiply_add(a, b, -rounded)))


@routine
def add_sources_precisely(w: Walk, layer: LayerForms, count: int, before: Floats, after: Floats) -> None:
    """Lemma: that of `layers.add_sources`, for the two parts' sums and the error that is kept with the low part."""
    size, low, sums = w.size, layer.precise, registers(w)
    start, stop = 0, count
    for lane in range(0, layer.width, 4):
        group, place = lane >> 3, (lane >> 3) * 8 * (size + 1) + (lane & 4)
        weights = layer.weights + (8 * (group * (layer.first - layer.first_source) - layer.first_source) + (lane & 4))
        for k in range(size):
            store(sums + 8 * k, load(before + (place + 8 * k)))
            store(sums + (8 * k + 4), load(before + (place + 8 * k + low)))
        error = load(before + (place + 8 * size + low))
        start = place_of(w.scratch_ints, count, layer.bands[2 * group], start)
        stop = place_of(w.scratch_ints, count, layer.bands[2 * group + 1], stop)
        for index in range(start, stop):
            keep_loop()
            source = w.scratch_ints[index]
            form = w.layers.forms + w.places[source]
            weight, weight_low = load(weights + 8 * source), load(weights + (8 * source + layer.low_weights))
            if not is_on(w.pattern, source):
                weight, weight_low = two_product(
                    weight, weight_low, splat(w.slopes[source]), splat(w.slopes[w.neurons + source])
                )
            for k in range(size):
                product, missed = two_product(weight, weight_low, splat(form[8 * k]), splat(form[8 * k + low]))
                rounded, lost = two_sum(load(sums + 8 * k), product)
                store(sums + 8 * k, rounded)
                store(sums + (8 * k + 4), load(sums + (8 * k + 4)) + (missed + lost))
            error = multiply_add(abs(weight), splat(form[8 * size + low]), error)
        for k in range(size):
            rounded, lost = two_sum(load(sums + 8 * k), load(sums + (8 * k + 4)))
            store(after + (place + 8 * k), rounded)
            store(after + (place + 8 * k + low), lost)
        store(after + (place + 8 * size + low), error)
