"""The compiled count of an arrangement in the whole space: `search.arrangement`, modulo a small prime.

Each hyperplane on a flat gets a key, which is the same for multiples of a row, and which is an index into a table. So
different keys prove that two hyperplanes differ, and only those with equal keys are compared. The prime is *unlucky*
if two that differ on a flat above a line are the same modulo it. The count must then go on with another.
"""

from pspace.search.kernel.counting.layout import Flat, FlatCounter
from pspace.search.kernel.jit.cache import compiled
from pspace.search.kernel.jit.machine import (
    Floats,
    Quad,
    keep_loop,
    load,
    multiply_add,
    pointer_cast,
    quad,
    splat,
    store,
    where,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.prove.flats import are_independent, are_one, are_parallel, pivot_coordinate, restrict_rows
from pspace.search.kernel.prove.ties import reduced

DONE, PAUSED, UNLUCKY = range(3)


@inline
def store_keys(a: FlatCounter, keys: Floats, tops: Quad, bottoms: Quad) -> None:
    """Four quotients modulo the prime. One by zero gets a key that no other has."""
    prime, inverse, table = splat(a.prime), splat(1.0 / a.prime), a.inverses
    store(keys, reduced(bottoms, prime, inverse))
    inverses = quad(table[int(keys[0])], table[int(keys[1])], table[int(keys[2])], table[int(keys[3])])
    quotients = reduced(reduced(tops, prime, inverse) * inverses, prime, inverse)
    store(keys, where(abs(inverses) > splat(0.0), quotients, splat((a.prime + 1.0) / 2)))


@inline
def key_points(a: FlatCounter, plane: Flat, index: int, coordinate: int) -> None:
    """The keys of the points in which the earlier lines of a plane meet one. Equal ones mean equal modulo the prime."""
    pivots = plane.rows + coordinate * a.pitch
    first, second = plane.rows + (coordinate == 0) * a.pitch, plane.rows + (1 + (coordinate <= 1)) * a.pitch
    pivot, first_factor, second_factor = splat(pivots[index]), splat(-first[index]), splat(-second[index])
    for j in range(0, index, 4):
        keep_loop()
        tops = multiply_add(load(first + j), pivot, load(pivots + j) * first_factor)
        store_keys(a, a.keys + j, tops, multiply_add(load(second + j), pivot, load(pivots + j) * second_factor))


@inline
def key_rows(a: FlatCounter, flat: Flat, size: int, count: int) -> None:
    for j in range(0, count, 4):
        keep_loop()
        tops = bottoms = splat(0.0)
        for k in range(size):
            keep_loop()
            entries = load(flat.rows + (k * a.pitch + j))
            tops = multiply_add(entries, splat(a.mixes[2 * k]), tops)
            bottoms = multiply_add(entries, splat(a.mixes[2 * k + 1]), bottoms)
        store_keys(a, a.keys + j, tops, bottoms)


@inline
def count_keys(a: FlatCounter, count: int) -> int:
    distinct, stamp, latest, keys = 0, a.stamp, a.latest, a.keys
    for j in range(count):
        keep_loop()
        slot = latest + int(keys[j])
        distinct += slot[0] != stamp
        slot[0] = stamp
    return distinct


@routine
def compare_earlier(a: FlatCounter, child: Flat, size: int, j: int, name: int, entry: int) -> int:
    """For a row whose key is not new: 1 if it is a new hyperplane, 0 if it is not, and -1 if the prime is unlucky."""
    while entry >= a.stamp:
        other = entry - a.stamp
        if size == 2 or are_parallel(a, child, size, other, j):
            if a.is_conclusive or are_one(a, a.top + 1, child.names[other], name):
                return 0
            if size > 2:
                return -1
        entry = a.earlier[other]
    return 1


@inline
def keep_distinct(a: FlatCounter, flat: Flat, size: int, count: int, has_rows: bool) -> bool:
    """Of the next flat's rows, which have `size` coordinates, keep the first of each hyperplane. False if unlucky."""
    child, distinct, stamp = flat + 1, 0, a.stamp
    latest, keys, earlier, names, kept_names = a.latest, a.keys, a.earlier, flat.names, child.names
    for j in range(count):
        keep_loop()
        slot = latest + int(keys[j])
        entry = slot[0]
        if entry >= stamp:
            is_new = compare_earlier(a, child, size, j, names[j], entry)
            if is_new < 0:
                return False
            if is_new == 0:
                continue
        for k in range(size if has_rows and distinct < j else 0):
            keep_loop()
            child.rows[k * a.pitch + distinct] = child.rows[k * a.pitch + j]
        earlier[distinct], slot[0], kept_names[distinct] = entry, stamp + distinct, names[j]
        distinct += 1
    child.count = distinct
    return True


@routine
def enter(a: FlatCounter) -> None:
    """Narrow the top flat's hyperplanes to those in range, and count the sets that need no more restriction."""
    flat, size, start, last = a.flats + a.top, a.size - a.top, a.start[a.top], a.last[a.top]
    first, end = 0, flat.count
    while flat.at_start and first < end and flat.names[first] < start:
        first += 1
    while flat.at_last and end > first and flat.names[end - 1] > last:
        end -= 1
    flat.next, flat.end = first, end
    if size == 2:
        a.singles, flat.next = a.singles + end - first, end
    elif first == 0:
        together = min(end - flat.at_last, size)
        if together <= 2 or size <= 4 or not are_independent(a, flat, size, together):
            together = min(max(together, 1), 2)
        a.blocks[together - 1] += 1
        flat.next, a.effort = together, a.effort - size * size


@routine
def advance(a: FlatCounter) -> int:
    while a.top >= 0:
        flat, child, size = a.flats + a.top, a.flats + (a.top + 1), a.size - a.top
        index = flat.next
        if index >= flat.end:
            a.top -= 1
            continue
        if a.effort <= 0:
            return PAUSED
        name, coordinate = flat.names[index], pivot_coordinate(a, flat, size, index)
        at_start, at_last = flat.at_start & (name == a.start[a.top]), flat.at_last & (name == a.last[a.top])
        a.path[a.top], a.unchanged = name, min(a.unchanged, a.top)
        a.stamp, a.effort = a.stamp + a.pitch, a.effort - (index + 8) * (size - 2)
        if size == 3:
            key_points(a, flat, index, coordinate)
            if a.is_conclusive and not (at_start | at_last):
                a.singles, flat.next = a.singles + count_keys(a, index), index + 1
                continue
            keep_distinct(a, flat, 2, index, False)
            if not (at_start | at_last):
                a.singles, flat.next = a.singles + child.count, index + 1
                continue
        else:
            restrict_rows(a, flat, size, index, coordinate)
            key_rows(a, child, size - 1, index)
            if not keep_distinct(a, flat, size - 1, index, True):
                return UNLUCKY
        flat.next, child.at_start, child.at_last, a.top = index + 1, at_start, at_last, a.top + 1
        enter(a)
    return DONE


_as_counter = pointer_cast(FlatCounter, lambda _: {})


@compiled
def count_flats(address: int, begins: int) -> int:
    a = _as_counter(address, 0)
    if begins:
        enter(a)
    return advance(a)
