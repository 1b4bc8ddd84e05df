"""The compiled walk: the reference search's tree, in its order, wherever floats can prove each step.

It visits cells of full dimension only, and can be resumed after any return.
"""

import math
from collections.abc import Callable
from functools import cache, partial

from pspace.search.kernel.decide import decide
from pspace.search.kernel.facets import record, record_facets
from pspace.search.kernel.jit.cache import compiled
from pspace.search.kernel.jit.machine import Ints, pointer_cast, trailing_zeros
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import (
    BATCH_FULL,
    BOTH,
    CRAMPED,
    DONE,
    FACETS,
    NO_FACET,
    OFF,
    ON,
    SAMPLES,
    TOUCHED,
    UNDECIDED,
    UNKNOWN,
    Cell,
    Walk,
)
from pspace.search.kernel.prove.bounds import is_inside
from pspace.search.kernel.prove.layers import enter_layer, set_bit, thin_queue, tighten_box
from pspace.search.kernel.prove.ties import is_on
from pspace.search.kernel.suggest.dictionary import (
    NO_DICTIONARY,
    add_wall,
    copy_cell,
    copy_floats,
    cross_wall,
    fill_window,
    open_coordinate,
)
from pspace.search.kernel.suggest.wide import is_wide

LARGEST_SPECIALISED = 21  # all larger sizes share one compilation

loaded_sizes: set[int] = set()


@inline
def precedes(w: Walk, pattern: Ints, other: Ints, length: int) -> bool:
    """Whether the first `length` bits of a pattern come before those of another."""
    for word in range(w.words):
        if pattern[word] != other[word]:
            neuron = 64 * word + trailing_zeros(pattern[word] ^ other[word])
            return neuron < length and is_on(other, neuron) == 1
    return False


@routine
def finish_region(w: Walk, cell: Cell) -> None:
    if w.seeking and precedes(w, w.pattern, w.start, w.neurons):
        return
    if w.purpose == FACETS:
        record_facets(w, cell)
        w.target, w.start = w.target + 1, w.start + w.words
        if w.target == w.targets:
            w.top = -1
    elif precedes(w, w.last, w.pattern, w.neurons):
        w.top = -1
    else:
        w.seeking = 0
        record(w, cell.weight)


@inline
def sides_to_follow(w: Walk, cell: Cell, neuron: int) -> int:
    """BOTH, ON or OFF for a neuron that cuts the cell, or UNKNOWN for neither."""
    if neuron < 0:  # a row of the domain
        return ON
    if w.seeking:
        set_bit(w.pattern, neuron, 1)
        if precedes(w, w.pattern, w.start, neuron + 1):
            return UNKNOWN
        set_bit(w.pattern, neuron, 0)
        return ON if precedes(w, w.pattern, w.start, neuron + 1) else BOTH
    if w.purpose == SAMPLES:
        w.random = w.random * 6364136223846793005 + 1442695040888963407
        cell.weight *= 2.0 / (1.0 + w.keep_both)
        if ((w.random >> 24) & (2**39 - 1)) >= w.keep_both * 2.0**39:
            return ON if w.random < 0 else OFF
    return BOTH


@routine
def open_chart(w: Walk, cell: Cell, side: int) -> None:
    """Open the next coordinate, and step the witness to that side of it."""
    k, witness = cell.opened, cell.witness
    open_coordinate(w, cell, side)
    witness[k] = cell.orthant[k] / (w.size + math.sqrt(k + 0.37))
    if not is_inside(w, cell, witness, 2 * w.size):
        for k in range(w.pitch):
            witness[k] = 0.0


@inline
def split(w: Walk, cell: Cell, item: int, lane: int, column: int) -> bool:
    """Replace the top cell by its parts on the sides of an item, off on top. False if there are none to visit."""
    neuron, opens = item - w.first_neuron, item == w.openers[cell.opened]
    followed = sides_to_follow(w, cell, neuron)
    if followed == UNKNOWN:
        return False
    if followed == BOTH and cell.next == cell.end and cell.layer + 1 == w.depth and w.purpose != FACETS:
        for bit in range(2):  # two regions, whose dictionaries nobody needs
            set_bit(w.pattern, neuron, bit)
            finish_region(w, cell)
        return False
    if not opens:
        column = add_wall(w, cell, lane, 2 * item, column)
    off = cell
    if followed == BOTH:
        off, cell.pending, w.top = cell + 1, neuron, w.top + 1
        copy_cell(w, cell, off)
    for side in range(1 if followed == OFF else 0, 1 if followed == ON else 2):
        part = off if side == OFF else cell
        if opens:
            open_chart(w, part, side)
        else:
            copy_floats(w.sides + 2 * side * w.pitch, part.witness, w.pitch)
            if side == OFF:
                cross_wall(w, part, column)
    if neuron >= 0:
        set_bit(w.pattern, neuron, 1 if followed == ON else 0)
    return True


@inline
def deserves_box(w: Walk, cell: Cell, questions: int) -> bool:
    """Whether a new bounding box is likely to spare more pivots than its own 2 * size problems take."""
    return cell.opened == w.size and not is_wide(w) and min(cell.cuts, 8) * questions >= 32 * w.size


@routine
def advance(w: Walk) -> int:
    """Walk until there is something for Python to do, and say what."""
    while w.top >= 0:
        cell = w.cells + w.top
        if w.count >= w.limit or w.effort <= 0:
            return BATCH_FULL
        if cell.rows + 2 >= w.row_capacity or w.top + 1 >= w.cell_capacity:
            return CRAMPED
        alive = True
        if cell.next < cell.end:
            item = w.queue[cell.next]
            verdict, column, lane = w.verdict, NO_DICTIONARY if is_wide(w) else 0, cell.next - cell.window_start
            opens = item == w.openers[cell.opened]
            if verdict != UNKNOWN:  # from Python
                w.verdict, w.touches = UNKNOWN, 0
            elif opens:  # nothing depends on its coordinate yet, so it cuts the cell unless a fence is in the way
                verdict = BOTH
                if item >= w.first_neuron > w.first_fence and not is_inside(w, cell, cell.witness, 2 * w.size):
                    w.item = item
                    return UNDECIDED
            else:
                if cell.next >= cell.window_end:
                    left = cell.end - cell.next
                    if cell.layer >= 0 and deserves_box(w, cell, 3 * left):  # each is asked in several parts
                        tighten_box(w, cell)
                        if cell.end + left + w.neurons + 4 < w.queue_capacity:
                            thin_queue(w, cell)
                            continue
                    # The last window is a full one, since most cells are near the end of the queue.
                    cell.window_start, cell.window_end, lane = cell.next, cell.next + ((left - 1) & 3) + 1, 0
                    if not is_wide(w):
                        fill_window(w, cell, w.queue + cell.next)
                verdict, column = decide(w, cell, lane, item)
                w.decisions += 1
                if item < w.first_neuron:
                    verdict = ON if verdict == ON else BOTH
                elif verdict == UNKNOWN:
                    w.item = item
                    return UNDECIDED
            cell.next += 1
            if verdict == BOTH:
                alive = split(w, cell, item, lane, column)
            elif item >= w.first_neuron:
                set_bit(w.pattern, item - w.first_neuron, 1 - verdict)
                if opens:
                    open_chart(w, cell, verdict)
                if w.tie != NO_FACET and w.purpose == FACETS:
                    w.ties[2 * cell.ties], w.ties[2 * cell.ties + 1] = item - w.first_neuron, w.tie
                    cell.ties += 1
                if w.touches and w.lower_dimensional and verdict == ON:
                    w.item = item
                    return TOUCHED
        elif cell.layer + 1 < w.depth:
            if deserves_box(w, cell, (w.layers + (cell.layer + 1)).width):
                tighten_box(w, cell)
            enter_layer(w, cell)
        else:
            finish_region(w, cell)
            alive = False
        while not alive and w.top >= 0:
            w.top -= 1
            if w.top >= 0:
                neuron = (w.cells + w.top).pending
                set_bit(w.pattern, neuron, 1)
                alive = not (w.seeking and precedes(w, w.pattern, w.start, neuron + 1))
    return DONE


def dimensions(size: int) -> dict[str, int]:
    """The fields of a `Walk` that follow from its size."""
    return {"size": size, "pitch": (size + 4) & ~3, "block": 4 * (size + 3)}


_as_walk = pointer_cast(Walk, lambda size: dimensions(size) if size <= LARGEST_SPECIALISED else {})


@cache
def _walk_of_size(size: int) -> Callable[[int], int]:
    def walk(address: int) -> int:
        return advance(_as_walk(address, size))

    walk.__qualname__ = f"walk_{size}"
    return compiled(walk, partial(_walk_of_size, size))


@cache
def compiled_walk(size: int) -> Callable[[int], int]:
    """`advance` for walks of one size, as a function of the walk's address."""
    walk, finished = _walk_of_size(min(size, LARGEST_SPECIALISED + 1)), Walk.allocate()
    finished["top"] = -1
    walk(finished.ctypes.data)  # so that a failure to compile shows here
    loaded_sizes.add(size)
    return walk
