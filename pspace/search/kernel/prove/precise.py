"""Forms in fixed point, with as many limbs as a deep network needs. See `layout.LayerLimbs`.

An error bound grows with the absolute weights at each layer, while the forms themselves grow with the signed ones. So
the early layers must start from a far smaller error. Limbs are so short that their products add up without rounding.
"""

import math

from pspace.search.kernel.access import clear_floats, is_on, place_of
from pspace.search.kernel.jit.machine import (
    STRIP,
    Floats,
    Strip,
    add_outer,
    add_outer_of_singles,
    add_product,
    keep_loop,
    load,
    load_strip,
    load_tile,
    multiply_add,
    splat,
    store,
    store_strip,
    store_tile,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import LayerForms, LayerLimbs, Walk
from pspace.search.kernel.prove.ties import ROUNDER

GROWTH = 1.0 + 2.0**-19  # covers the rounding of an error bound, and of the weights in it
LEAST_BOUND = 2.0**-900  # an error bound is either zero or far above this
TAILS = -1  # in the place of a plane


@inline
def nearest_whole(value: Strip) -> Strip:
    return (value + ROUNDER) + -ROUNDER


@inline
def first_limb(w: Walk) -> int:
    return STRIP * (w.size + 3)


@inline
def list_sources(w: Walk, layer: LayerForms, plane: int, count: int) -> int:
    """Put in `scratch_ints` those that pass anything on, or keep those of `count` that have weights in a plane.

    The `lists` get the place of each one's form, and that of its weights.
    """
    limbs, first, span, listed = layer.limbs, layer.first_source, layer.first - layer.first_source, 0
    sources, pattern, slopes, lists, places = w.scratch_ints, w.pattern, w.slopes, limbs.lists, limbs.places
    for index in range(span if plane == TAILS else count):
        keep_loop()
        source = sources[listed] = first + index if plane == TAILS else sources[index]
        if plane == TAILS:
            listed += is_on(pattern, source) | (slopes[source] != 0.0)
        else:
            listed += limbs.lengths[(1 - is_on(pattern, source)) * span + source - first] > plane
    table = limbs.table
    for index in range(listed):
        keep_loop()
        source = sources[index]
        lists[2 * index] = places[source]
        lists[2 * index + 1] = (1 - is_on(pattern, source)) * table + STRIP * (source - first)
    return listed


@inline
def add_plane(w: Walk, layer: LayerForms, count: int, plane: int, is_limb: bool) -> None:
    """Add the products of `count` listed sources' limbs with one limb of the weights, three entries at a time.

    Or else those of their tails with the whole weights, and of their errors with the weights' sizes.
    """
    limbs, span, listed = layer.limbs, layer.first - layer.first_source, layer.limbs.lists
    first, step, start, stop = first_limb(w) if is_limb else STRIP, STRIP * w.size, 0, count
    for strip in range((layer.width + STRIP - 1) // STRIP):
        start = place_of(w.scratch_ints, count, limbs.bands[2 * strip], start)
        stop = place_of(w.scratch_ints, count, limbs.bands[2 * strip + 1], stop)
        weights, sums = limbs.weights + STRIP * span * strip, limbs.sums + strip * limbs.strip
        digits = limbs.digits + (plane * limbs.plane + STRIP // 2 * span * strip)
        for k in range(first, first + (min(limbs.read, limbs.levels - plane) if is_limb else 1) * step, 3 * STRIP):
            keep_loop()
            at, entries = sums + (k + plane * step if is_limb else k), limbs.all_forms + k
            tile = load_tile(at)
            for index in range(start, stop):
                keep_loop()
                form, place = entries + listed[2 * index], listed[2 * index + 1]
                if is_limb:
                    tile = add_outer_of_singles(tile, digits + (place >> 1), form)
                else:
                    tile = add_outer(tile, weights + place, form)
            store_tile(at, tile)
        if not is_limb:
            errors = load_strip(sums)
            for index in range(start, stop):
                keep_loop()
                sizes = abs(load_strip(weights + listed[2 * index + 1]))
                errors = add_product(errors, sizes, limbs.all_forms[listed[2 * index]])
            store_strip(sums, errors)


@inline
def carry_limbs(w: Walk, limbs: LayerLimbs, sums: Floats, direct: Floats, form: Floats) -> Strip:
    """Turn the sums for one coordinate of a strip into limbs and a tail, with its direct part. Return it in floats.

    Lemma: only the tail is rounded. The floats are off by less than 2 ** -51 of their size.
    """
    first, step, base, scale = first_limb(w) - STRIP, STRIP * w.size, limbs.base, limbs.weight_unit
    last, inverse = first + (limbs.count - 1) * step, 1.0 / base
    low = load_strip(sums) * 0.0
    for place in range(first + (limbs.levels - 1) * step, last, -step):
        keep_loop()
        low = add_product(low, load_strip(sums + place), scale) * inverse
    above = load_strip(sums + last) * scale
    whole = nearest_whole(above)
    low = (low + (above - whole)) + (load_strip(sums) + load_strip(direct))
    carried = nearest_whole(low)
    store_strip(form, low - carried)
    value = (low - carried) * base
    for place in range(last, first, -step):
        keep_loop()
        above = load_strip(sums + (place - step)) * scale
        whole_above = nearest_whole(above)
        total = (add_product(whole, above - whole_above, base) + load_strip(direct + place)) + carried
        carried, whole = nearest_whole(total * inverse), whole_above
        limb = add_product(total, carried, -base)
        store_strip(form + place, limb)
        value = add_product(limb, value, inverse)
    limb = whole + load_strip(direct + first) + carried
    store_strip(form + first, limb)
    return add_product(limb, value, inverse) * limbs.first_unit


@routine
def find_forms_in_limbs(w: Walk, layer: LayerForms) -> None:
    """Lemma: each error, in limbs and in floats, covers the distance from the true form, and is zero only if that has
    no terms. A form that outgrows its first limb gets an infinite error, so that no inexact sum of it is ever trusted.
    """
    limbs, size, zero = layer.limbs, w.size, splat(0.0)
    strips = (layer.width + STRIP - 1) // STRIP
    for strip in range(strips):
        clear_floats(limbs.sums + strip * limbs.strip, first_limb(w) + STRIP * size * limbs.levels)
    count = list_sources(w, layer, TAILS, 0)
    add_plane(w, layer, count, TAILS, False)
    for plane in range(limbs.planes):
        keep_loop()
        count = count if plane < limbs.shortest else list_sources(w, layer, plane, count)
        add_plane(w, layer, count, plane, True)
    for strip in range(strips):
        sums, fixed = limbs.sums + strip * limbs.strip, limbs.forms + strip * limbs.strip
        direct = limbs.direct + strip * (first_limb(w) + STRIP * size * limbs.count)
        for k in range(STRIP, STRIP * (size + 1), STRIP):
            keep_loop()
            store_strip(sums + k, carry_limbs(w, limbs, sums + k, direct + k, fixed + k))
        for lane in range(0, min(STRIP, layer.width - STRIP * strip), 4):
            keep_loop()
            form, norm = layer.forms + (((STRIP * strip + lane) >> 3) * 8 * (size + 1) + (lane & 4)), zero
            for k in range(size):
                norm = norm + abs(load(sums + (STRIP * (k + 1) + lane)))
            inherited = load(sums + lane) + load(direct + lane)
            units = multiply_add(inherited, splat(GROWTH), splat(limbs.lost))
            units = where(inherited < splat(LEAST_BOUND), zero, units)
            error = multiply_add(norm, splat(2.0**-51), units * splat(limbs.last_unit))
            fits = norm + error < splat(limbs.first_unit * limbs.base / 4.0)
            store(fixed + lane, where(fits, units, splat(math.inf)))
            store(form + 8 * size, where(fits, error, splat(limbs.wild_error)))
            for k in range(size):
                store(form + 8 * k, where(fits, load(sums + (STRIP * (k + 1) + lane)), zero))
