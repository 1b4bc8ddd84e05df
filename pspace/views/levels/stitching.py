"""From loose polygons to a mesh. Corners are joined by their names, and never by where they are."""

from typing import NamedTuple

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import as_text
from pspace.search.polytopes import items_of
from pspace.search.sections import HALF, Sections
from pspace.support.notes import note

MIXER = np.uint64(0x9E3779B97F4A7C15)
CHUNK_WORDS = 1 << 15  # so many stay in the processor's cache


class Stitched(NamedTuple):
    """The fields of a `Mesh`."""

    vertices: Array
    corners: Array
    sizes: Array
    regions: Array
    classes: Array


def stitched(found: Sections) -> Stitched:
    """The polygons that part two classes, in pattern order, each with its normal towards the later class."""
    sources = first_equal_rows(found.names)
    rows, classes = _parting(found, sources)
    order = np.lexsort([classes.max(axis=1), classes.min(axis=1), as_text(found.regions[rows])])
    rows, classes = rows[order], classes[order]
    sizes, items = found.sizes[rows], items_of(found.sizes, rows)
    if (turned := classes[:, 0] > classes[:, 1]).any():
        mirrors = np.repeat(2 * np.cumsum(found.sizes)[rows] - sizes - 1, sizes)
        items = np.where(np.repeat(turned, sizes), mirrors - items, items)
    used = np.zeros(len(sources), bool)
    used[sources := sources[items]] = True
    corners = (np.cumsum(used) - 1)[sources]
    return Stitched(found.points[used], corners, sizes, found.regions[rows], np.sort(classes, axis=1))


def _parting(found: Sections, vertices: Array) -> tuple[Array, Array]:
    """The polygons to keep, each with its own class and the one beyond it. Of two halves, it is the later class's."""
    halves, classes = np.flatnonzero(found.kinds == HALF), found.classes.copy()
    kept = found.kinds != HALF
    if len(halves):
        # A convex polygon is fixed by its least vertex and the two next to that.
        sizes, own = found.sizes[halves], vertices[items_of(found.sizes, halves)]
        starts = np.cumsum(sizes) - sizes
        least = np.minimum.reduceat(own, starts)
        places = np.flatnonzero(own == np.repeat(least, sizes)) - starts
        around = np.sort([own[starts + (places + step) % sizes] for step in (-1, 1)], axis=0)
        partners = halves[first_equal_rows(np.column_stack([least, *around]).astype(np.uint64))]
        second, first = halves[partners != halves], partners[partners != halves]
        # Beyond a half without a partner, all that tie on it go on tying, and the first of them wins.
        classes[halves, 1] = classes[halves].min(axis=1)
        classes[first, 1], classes[second, 1] = classes[second, 0], classes[first, 0]
        kept[halves] = classes[halves, 0] > classes[halves, 1]
        if (classes[halves, 0] == classes[halves, 1]).any():
            note("the set has parts where the outputs touch or stay level without crossing; the mesh leaves those out")
    return np.flatnonzero(kept), classes[kept]


def first_equal_rows(words: Array) -> Array:
    """For each row, the number of the first that equals it. A hash only suggests the answer."""
    hashes, step = np.zeros(len(words), np.uint64), 1 + CHUNK_WORDS // words.shape[1]
    chunks = [slice(start, start + step) for start in range(0, len(words), step)]
    factors = np.cumprod(np.full(words.shape[1], MIXER))
    for chunk in chunks:
        mixed = words[chunk] * MIXER
        hashes[chunk] = (mixed ^ mixed >> np.uint64(32)) @ factors
    firsts = _first_equal(hashes)
    if all((words.take(firsts[chunk], axis=0) == words[chunk]).all() for chunk in chunks):
        return firsts
    return _first_equal(as_text(words))


def _first_equal(keys: Array) -> Array:
    order, firsts = np.argsort(keys), np.empty(len(keys), np.int64)
    rising = keys[order]
    starts = np.flatnonzero(np.append(True, rising[1:] != rising[:-1])[: len(keys)])
    firsts[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    return firsts
