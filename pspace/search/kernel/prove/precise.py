"""Forms in fixed point, with as many limbs as a deep network needs. See `layout.LayerLimbs`.

An error bound grows with the absolute weights at each layer, while the forms themselves grow with the signed ones. So
the early layers must start from a far smaller error. Limbs are so short that their products add up without rounding.
"""

import math

from pspace.search.kernel.access import clear_floats, is_on, place_of
from pspace.search.kernel.jit.machine import (
    Floats,
    Quad,
    add_product,
    keep_loop,
    load,
    load_octet,
    multiply_add,
    splat,
    store,
    store_octet,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import LayerForms, Walk
from pspace.search.kernel.prove.ties import ROUNDER

GROWTH = 1.0 + 2.0**-19  # covers the rounding of an error bound, and of the weights in it
LEAST_BOUND = 2.0**-900  # an error bound is either zero or far above this


@inline
def nearest_whole(value: Quad) -> Quad:
    return (value + splat(ROUNDER)) - splat(ROUNDER)


@routine
def add_plane(w: Walk, layer: LayerForms, count: int, plane: int) -> None:
    """Add the products of one limb of the weights with `count` neurons in `scratch_ints`, down to the last limb.

    The plane after the weights' last limb has their bounds, and multiplies the errors.
    """
    limbs, span, listed = layer.limbs, layer.first - layer.first_source, 0
    sources, places, rows = limbs.lists, limbs.lists + span, limbs.lists + 2 * span
    is_error = plane == limbs.planes
    for index in range(count):
        keep_loop()
        source = w.scratch_ints[index]
        table, own = 1 - is_on(w.pattern, source), source - layer.first_source
        sources[listed], places[listed] = source, limbs.places[source] + (0 if is_error else 8)
        rows[listed] = table * limbs.table + 8 * own
        listed += is_error | (limbs.lengths[table * span + own] > plane)
    groups, start, stop, forms = (layer.width + 7) >> 3, 0, listed, limbs.all_forms
    for group in range(groups if listed else 0):
        start = place_of(sources, listed, layer.bands[2 * group], start)
        stop = place_of(sources, listed, layer.bands[2 * group + 1], stop)
        weights, sums = limbs.weights + 8 * span * (plane * groups + group), limbs.forms + group * limbs.group
        if is_error:
            a = load_octet(sums)
            for index in range(start, stop):
                keep_loop()
                a = add_product(a, load_octet(weights + rows[index]), forms[places[index]])
            store_octet(sums, a)
        for k in range(0, 0 if is_error else 8 * (limbs.count - plane) * w.size, 48):  # the last may reach spare ones
            keep_loop()
            at, entries = sums + (8 + 8 * plane * w.size + k), forms + k
            a, b, c = load_octet(at), load_octet(at + 8), load_octet(at + 16)
            d, e, f = load_octet(at + 24), load_octet(at + 32), load_octet(at + 40)
            for index in range(start, stop):
                keep_loop()
                form, row = entries + places[index], load_octet(weights + rows[index])
                a, b, c = add_product(a, row, form[0]), add_product(b, row, form[8]), add_product(c, row, form[16])
                d, e, f = add_product(d, row, form[24]), add_product(e, row, form[32]), add_product(f, row, form[40])
            store_octet(at, a)
            store_octet(at + 8, b)
            store_octet(at + 16, c)
            store_octet(at + 24, d)
            store_octet(at + 32, e)
            store_octet(at + 40, f)


@inline
def carry_limbs(w: Walk, layer: LayerForms, sums: Floats, direct: Floats) -> Quad:
    """Turn the sums for one coordinate of four neurons into limbs, add their direct part, and return it in floats.

    Lemma: this loses at most half of the last limb's unit. The floats are off by less than 2 ** -51 of their size.
    """
    limbs, step, carried = layer.limbs, 8 * w.size, splat(0.0)
    base, inverse, scale = splat(limbs.base), splat(1.0 / limbs.base), splat(limbs.weight_unit)
    value, whole = carried, nearest_whole(load(sums + (limbs.count - 1) * step) * scale)
    for place in range((limbs.count - 1) * step, 0, -step):
        keep_loop()
        above = load(sums + (place - step)) * scale
        whole_above = nearest_whole(above)
        total = (multiply_add(above - whole_above, base, whole) + load(direct + place)) + carried
        carried, whole = nearest_whole(total * inverse), whole_above
        limb = multiply_add(carried, -base, total)
        store(sums + place, limb)
        value = multiply_add(value, inverse, limb)
    store(sums, whole + load(direct) + carried)
    return multiply_add(value, inverse, load(sums)) * splat(limbs.first_unit)


@routine
def find_forms_in_limbs(w: Walk, layer: LayerForms, count: int) -> None:
    """From the outputs of `count` neurons, rising in `scratch_ints`.

    Lemma: each error, in limbs and in floats, covers the distance from the true form, and is zero only if that has no
    terms. A form that outgrows its first limb gets an infinite error, so that no inexact sum of it is ever trusted.
    """
    limbs, size, zero = layer.limbs, w.size, splat(0.0)
    clear_floats(limbs.forms, ((layer.width + 7) >> 3) * limbs.group)
    for plane in range(limbs.planes + 1):
        add_plane(w, layer, count, plane)
    for lane in range(0, layer.width, 4):
        keep_loop()
        place, form = (lane >> 3) * limbs.group + (lane & 4), layer.forms + ((lane >> 3) * 8 * (size + 1) + (lane & 4))
        sums, direct, norm = limbs.forms + place, limbs.direct + place, zero
        for k in range(size):
            keep_loop()
            store(form + 8 * k, carry_limbs(w, layer, sums + (8 + 8 * k), direct + (8 + 8 * k)))
            norm = norm + abs(load(form + 8 * k))
        inherited = load(sums) + load(direct)
        units = where(inherited < splat(LEAST_BOUND), zero, multiply_add(inherited, splat(GROWTH), splat(limbs.lost)))
        error = multiply_add(norm, splat(2.0**-51), units * splat(limbs.last_unit))
        fits = norm + error < splat(limbs.first_unit * limbs.base / 4.0)
        store(sums, where(fits, units, splat(math.inf)))
        store(form + 8 * size, where(fits, error, splat(limbs.wild_error)))
        for k in range(size):
            store(form + 8 * k, where(fits, load(form + 8 * k), zero))
