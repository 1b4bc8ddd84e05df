"""Suggestions for boxes of many dimensions, where a simplex method needs hundreds of pivots for a few walls.

The point sought is the one nearest to the box's middle that is inside some walls. But for the box's sides, it is a
combination of the walls' normals, which `project` finds. With them, it is such a combination, clipped. Newton's method
finds those multipliers, and each of its steps is a projection too. If there is no point, they become a refutation.
"""

import math

from pspace.search.kernel.access import clear_floats, copy_floats, dot, four_dots, list_slopes
from pspace.search.kernel.jit.machine import (
    Floats,
    bits_of_float,
    keep_loop,
    least,
    load,
    multiply_add,
    smaller,
    splat,
    store,
    tagged,
    total,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Projection, Walk

DEPENDENT = 1e-12  # a normal is taken to depend on others if they leave less than this of its square
SMALLEST_RATIO = 1e-9
ROUGH_STEPS = 4
MOST_CHANGES = 64  # for each generator, after which a sum of them is made afresh, without its rounding errors
FIRST_DAMPING, LEAST_DAMPING = 0.05, 1e-11


@inline
def add_scaled(source: Floats, factor: float, target: Floats, count: int) -> None:
    for k in range(0, count, 4):
        keep_loop()
        store(target + k, multiply_add(load(source + k), splat(factor), load(target + k)))


@routine
def direction_of(w: Walk, row: Floats, direction: Floats) -> None:
    """How the point moves with the multiplier of a row."""
    p, pitch = w.projection, w.pitch
    if not w.zonotope.is_reduced:
        for k in range(0, pitch, 4):
            store(direction + k, load(p.metric + k) * load(row + k))
        return
    used, metric, scale = w.scratch_ints, p.metric, splat(p.scale)
    count = list_slopes(w, row, used)
    for k in range(0, pitch, 4):
        keep_loop()
        sums = splat(0.0)
        for index in range(count):
            keep_loop()
            sums = multiply_add(load(metric + (used[index] * pitch + k)), splat(row[used[index]]), sums)
        store(direction + k, sums * scale)


@routine
def release(w: Walk, p: Projection, leaving: int) -> None:
    """Take a wall out of the active ones. The last takes its place."""
    last, own = p.actives - 1, p.inverse + leaving * p.pitch
    for a in range(p.actives):
        keep_loop()
        if a != leaving:
            add_scaled(own, -own[a] / own[leaving], p.inverse + a * p.pitch, p.actives)
    copy_floats(p.inverse + last * p.pitch, own, p.actives)
    for a in range(last):
        keep_loop()
        row = p.inverse + a * p.pitch
        row[leaving], row[last] = row[last], 0.0
    copy_floats(p.directions + last * w.pitch, p.directions + leaving * w.pitch, w.pitch)
    p.places[leaving], p.active_walls[leaving] = p.places[last], p.active_walls[last]
    p.amounts[leaving], p.products[leaving], p.actives = p.amounts[last], p.products[last], last


@inline
def find_ratios(p: Projection) -> float:
    """Write the entering wall in terms of the active ones, as far as it can be. Returns the square of that part."""
    clear_floats(p.ratios, p.actives + 1)
    square = 0.0
    for a in range(p.actives):
        keep_loop()
        add_scaled(p.inverse + a * p.pitch, p.products[a], p.ratios, p.actives)
    for a in range(p.actives):
        keep_loop()
        square += p.ratios[a] * p.products[a]
    return square


@inline
def admit(w: Walk, p: Projection, place: int, amount: float, pivot: float) -> None:
    """Make the entering wall active."""
    new, row = p.actives, p.inverse + p.actives * p.pitch
    clear_floats(row, new + 1)
    p.ratios[new], inverse = -1.0, 1.0 / pivot
    for a in range(new + 1):
        keep_loop()
        if new & 3 == 0:
            store(p.inverse + (a * p.pitch + new), splat(0.0))
        add_scaled(p.ratios, p.ratios[a] * inverse, p.inverse + a * p.pitch, new + 1)
    copy_floats(p.entering, p.directions + new * w.pitch, w.pitch)
    p.places[new], p.active_walls[new], p.amounts[new], p.actives = place, p.walls[place], amount, new + 1


@routine
def enforce(w: Walk, p: Projection, place: int, shortfall: float) -> bool:
    """Raise a wall by so much, while the active ones stay or are released. False if they contradict it."""
    row, amount = w.rows + p.walls[place] * w.pitch, 0.0
    direction_of(w, row, p.entering)
    square = dot(w, row, p.entering)
    for a in range(0, p.actives, 4):
        keep_loop()
        store(p.products + a, four_dots(w, p.active_walls + a, p.entering))
    while True:
        pivot, leaving = square - find_ratios(p), -1
        step = shortfall / pivot if pivot > DEPENDENT * square and p.actives < w.size - 1 else math.inf
        for a in range(p.actives):
            keep_loop()
            if p.ratios[a] > SMALLEST_RATIO and p.amounts[a] < step * p.ratios[a]:
                step, leaving = p.amounts[a] / p.ratios[a], a
        if not step < math.inf:
            clear_floats(p.amounts, p.actives)
            add_scaled(p.ratios, -1.0, p.amounts, p.actives)
            p.trial[place] = 1.0
            return False
        add_scaled(p.ratios, -step, p.amounts, p.actives)
        amount, shortfall = amount + step, shortfall - step * pivot
        if leaving < 0:
            admit(w, p, place, amount, pivot)
            return True
        release(w, p, leaving)


@routine
def project(w: Walk, margin: float, point: Floats) -> bool:
    """Goldfarb and Idnani's method: the point nearest to `origin`, in the metric, where the walls reach `margin`.

    It leaves its multipliers in `trial`. If it finds no point, they are those of the contradiction.
    """
    p, steps, found = w.projection, 0, True
    clear_floats(p.trial, p.count)
    p.actives = 0
    while found:
        copy_floats(p.origin, point, w.pitch)
        for a in range(p.actives):
            keep_loop()
            add_scaled(p.directions + a * w.pitch, p.amounts[a], point, w.pitch)
        values = splat(math.inf)
        for place in range(0, p.count, 4):
            keep_loop()
            values = smaller(tagged(four_dots(w, p.walls + place, point), place, w.tag_mask), values)
        lowest, steps = least(values), steps + 1
        w.effort -= (p.count * w.pitch) >> 14
        if not lowest < margin / 2:
            break
        place = min(bits_of_float(lowest) & w.tag_mask, p.count - 1)
        found = steps < 4 * p.count + 8 and p.actives < p.count and enforce(w, p, place, margin - lowest)
    for a in range(p.actives):
        keep_loop()
        p.trial[p.places[a]] += max(p.amounts[a], 0.0)
    return found


@inline
def start_newton(w: Walk) -> None:
    """At the middle of the box, where nothing is clipped."""
    p = w.projection
    copy_floats(w.fixed, p.origin, w.pitch)
    p.steps, p.best = 0, math.inf
    p.metric, p.scale = p.gram if w.zonotope.is_reduced else w.free, 1.0


@routine
def clipped_sums(w: Walk, factor: float) -> tuple[float, float, float]:
    """Write the `preimage` of so many times the slopes, unclipped. The sums are those of `dual_value`."""
    z, p, zero = w.zonotope, w.projection, splat(0.0)
    squares = sizes = lengths = zero
    for j in range(0, z.count, 4):
        slopes = load(z.slopes + j)
        entries = slopes * load(p.weights + j) * splat(factor)
        store(z.preimage + j, entries)
        inside = abs(entries) < splat(1.0)
        squares = squares + where(inside, slopes * entries, zero)
        sizes = sizes + where(inside, zero, abs(slopes))
        lengths = lengths + where(inside, zero, load(p.lengths + j))
    return total(squares), total(sizes), total(lengths)


@inline
def dual_value(sums: tuple[float, float, float], factor: float, need: float, share: float) -> float:
    """What Newton's method minimises, at a multiple of multipliers with this `need`, in a `share` of the box."""
    squares, sizes, lengths = sums
    return share * (factor * (squares / 2 + sizes) - lengths / 2) - factor * need


@inline
def is_progress(w: Walk, need: float) -> bool:
    """Whether the trial multipliers, whose slopes are known, improve on the last step's."""
    p = w.projection
    if p.steps == 0:
        return True
    value = dual_value(clipped_sums(w, 1.0), 1.0, need, w.zonotope.share)
    improves, p.best = value < p.best, min(p.best, value)
    return improves


@routine
def stretch(w: Walk, need: float, share: float) -> None:
    """Improve the `factor`. The multipliers' length matters far less to the point than a projection can see."""
    p = w.projection
    for attempt in range(8):
        squares, sizes, lengths = clipped_sums(w, p.factor)
        change = (need / share - sizes) / squares if squares > 0.0 else 0.0
        if 0.9 < change < 1.1 or attempt == 7:
            break
        p.factor *= min(max(change, 0.4), 4.0)
    p.best, p.unclipped = dual_value((squares, sizes, lengths), p.factor, need, share), 1.0 - lengths / p.length


@routine
def take_step(w: Walk, need: float) -> float:
    """Keep a multiple of the trial multipliers, and suggest its `preimage`. Returns the share of the box to work in."""
    z, p = w.zonotope, w.projection
    depth = need / z.reach
    share = (1.0 + depth) / 2 if 1.0 - depth < 1.5 * (1.0 - z.share) and depth > 0.0 else z.share
    p.factor = 1.0 if p.steps else 1.0 / (share * math.sqrt(1.0 - (depth / share) ** 4))  # if the slopes are normal
    p.steps += 1
    if share > z.share or p.steps <= ROUGH_STEPS:
        stretch(w, need, share)
    p.damping = FIRST_DAMPING * (1.0 - share) if p.steps <= ROUGH_STEPS + 1 else max(p.damping / 4.0, LEAST_DAMPING)
    clear_floats(p.multipliers, p.count)
    add_scaled(p.trial, p.factor, p.multipliers, p.count)
    return share


@routine
def shorten_step(w: Walk, is_feasible: bool) -> None:
    """Go back towards the last step's multipliers, and all the way if rounding has spoilt the projection."""
    p = w.projection
    kept, p.damping = 0.3 if is_feasible else 0.0, p.damping * (3.0 if is_feasible else 1e3)
    p.best = p.best if is_feasible else math.inf
    for place in range(p.count):
        keep_loop()
        p.trial[place] = kept * p.trial[place] + (1.0 - kept) * p.multipliers[place]


@routine
def find_curvature(w: Walk) -> None:
    """Make the metric that of the generators that are not clipped. Few have changed since the last time."""
    z, p, column = w.zonotope, w.projection, w.projection.entering
    if p.changes > MOST_CHANGES * z.count:
        clear_floats(p.free_gram, w.size * w.pitch)
        clear_floats(p.free_weights, z.count)
        p.changes = 0
    for j in range(z.count):
        weight = p.weights[j] if abs(z.preimage[j]) < 1.0 else 0.0
        if weight != p.free_weights[j]:
            change, p.free_weights[j], p.changes = weight - p.free_weights[j], weight, p.changes + 1
            for k in range(w.pitch):
                keep_loop()
                column[k] = z.generators[k * z.count + j]
            for k in range(1, w.size):
                keep_loop()
                if column[k] != 0.0:  # a convolution's neuron reads few inputs
                    add_scaled(column, column[k] * change, p.free_gram + k * w.pitch, w.pitch)
    copy_floats(p.free_gram, p.curvature, w.size * w.pitch)
    add_scaled(p.gram, p.damping, p.curvature, w.size * w.pitch)


@routine
def linearise(w: Walk, row: Floats) -> None:
    """Set up the next projection, around the multiple of a row that has given the anchor.

    Which entries are clipped is as good as random, so the first steps just scale the metric down.
    """
    z, p = w.zonotope, w.projection
    if not z.is_reduced:
        p.metric = p.curvature
        for k in range(0, w.pitch, 4):
            inside = abs(load(z.preimage + k)) < splat(1.0)
            store(p.curvature + k, where(inside, splat(z.share), splat(p.damping)) * load(w.free + k))
    elif p.steps > ROUGH_STEPS:
        find_curvature(w)
        p.metric, p.scale = p.curvature, z.share
    else:
        p.scale = z.share * (p.unclipped + p.damping)
    direction_of(w, row, p.entering)
    copy_floats(w.fixed, p.origin, w.pitch)
    add_scaled(z.anchor, 1.0, p.origin, w.pitch)
    add_scaled(p.entering, -p.factor, p.origin, w.pitch)
