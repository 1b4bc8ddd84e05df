"""Proofs about the part of the walk's cube that a wide box fills: its image, a zonotope. See `layout.Zonotope`.

The absolute values of a coordinate's generators add up to 1. So the rounded generators, and the rounded sums here, are
off by less than half of `slack` in each coordinate. A row's error bound has that to spare.
"""

from pspace.search.kernel.access import four_dots_of, length_of, list_slopes
from pspace.search.kernel.jit.machine import (
    Floats,
    keep_loop,
    larger,
    load,
    multiply_add,
    smaller,
    splat,
    store,
    total,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Walk


@routine
def support(w: Walk, row: Floats) -> float:
    """Lemma: this is the greatest value of a row's linear part on the zonotope. It leaves the row's `slopes`."""
    z, sums = w.zonotope, splat(0.0)
    if not z.is_reduced:
        for k in range(0, w.pitch, 4):
            store(z.slopes + k, load(row + k) * load(w.free + k))
            sums = sums + abs(load(z.slopes + k))
        return total(sums)
    used, generators, length = w.scratch_ints, z.generators, z.count
    count = list_slopes(w, row, used)
    for j in range(0, length, 16):
        a = b = c = d = splat(0.0)
        for index in range(count):
            keep_loop()
            entries, entry = generators + (used[index] * length + j), splat(row[used[index]])
            a, b = multiply_add(load(entries), entry, a), multiply_add(load(entries + 4), entry, b)
            c, d = multiply_add(load(entries + 8), entry, c), multiply_add(load(entries + 12), entry, d)
        store(z.slopes + j, a)
        store(z.slopes + (j + 4), b)
        store(z.slopes + (j + 8), c)
        store(z.slopes + (j + 12), d)
        sums = sums + ((abs(a) + abs(b)) + (abs(c) + abs(d)))
    return total(sums)


@inline
def least_on_zonotope(w: Walk, row: Floats) -> float:
    """Lemma: a row's true form is at least this on the whole box."""
    return row[0] + row[w.size] - support(w, row)


@routine
def move_anchor(w: Walk, share: float) -> None:
    """Lemma: whatever `preimage` is suggested, the anchor becomes a `share` (0 to 1) of a point of the zonotope."""
    z = w.zonotope
    z.share = share
    for j in range(0, z.count, 4):
        store(z.preimage + j, smaller(larger(load(z.preimage + j), splat(-1.0)), splat(1.0)))
    for k in range(0, w.pitch, 4):
        image = four_dots_of(z.generators + k * z.count, z.preimage, z.count) if z.is_reduced else load(z.preimage + k)
        store(z.anchor + k, image * splat(share))


@inline
def is_in_zonotope(w: Walk, point: Floats) -> bool:
    """Lemma: if this is true of a point of the cube, it is the rounded image of a point of the box.

    It is either the anchor, or near it. The zonotope is convex, and holds the ellipsoid that `whitening` takes to the
    unit ball. So it holds the anchor plus what its share leaves of that ellipsoid.
    """
    z, offset, squares = w.zonotope, w.zonotope.offset, splat(0.0)
    if not z.is_reduced:
        return True
    for k in range(0, w.pitch, 4):
        store(offset + k, (load(point + k) - load(z.anchor + k)) * load(w.free + k))
    for k in range(0, w.pitch, 4):
        keep_loop()
        whitened = four_dots_of(z.whitening + k * w.pitch, offset, w.pitch)
        squares = multiply_add(whitened, whitened, squares)
    room = 1.0 - z.share - z.blur
    return ((room > 0.0) & (total(squares) < room * room)) or length_of(w, offset) == 0.0
