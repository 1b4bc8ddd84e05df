"""The compiled walk: the reference search's tree, in its order, wherever floats can prove each step.

It visits cells of full dimension, and their faces if it is asked to. It can be resumed after any return.
"""

from collections.abc import Callable
from functools import cache, partial

from pspace.search.kernel.contests import take_entry
from pspace.search.kernel.jit.cache import compiled
from pspace.search.kernel.jit.debug import DEBUG, address_of
from pspace.search.kernel.jit.machine import call_code, pointer_cast
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BATCH_FULL, CRAMPED, DONE, OPENING, PLAIN, WALKING, Cell, Walk
from pspace.search.kernel.prove.layers import enter_layer
from pspace.search.kernel.prove.maxima import enter_maxima
from pspace.search.kernel.pruning import can_skip
from pspace.search.kernel.route import backtrack, finish_region, has_more_layers
from pspace.search.kernel.steps import deserves_box, take_item
from pspace.search.kernel.verdicts import tighten_box

# Larger sizes and wide boxes share one compilation. The debug mode uses only that: its `registers` have bounds.
LARGEST_SPECIALISED = 0 if DEBUG else 21

FEWEST_COUNTED = 4  # neurons in a cell's queue. Fewer are quicker to list

loaded_sizes: set[int] = set()


@inline
def is_counted(w: Walk, cell: Cell) -> bool:
    """Whether the top cell's regions have now been counted, so that they need no visit."""
    if cell.layer + 1 < w.depth or cell.end - cell.next < FEWEST_COUNTED or cell.step != PLAIN:
        return False
    w.chances += 1
    return w.counter_code != 0 and call_code(w.counter_code, w.counter) != 0


@routine
def advance(w: Walk) -> int:
    """Walk until there is something for Python to do, and say what."""
    while w.top >= 0:
        cell = w.cells + w.top
        if w.full or w.effort <= 0:
            return BATCH_FULL
        if cell.rows + 2 >= w.row_capacity or w.top + 1 >= w.cell_capacity:
            return CRAMPED
        if (cell.unguarded and can_skip(w, cell)) or is_counted(w, cell):
            backtrack(w)
        elif cell.next < cell.end:
            status = take_item(w, cell) if cell.step == PLAIN else take_entry(w, cell)
            if status != WALKING:
                return status
        elif has_more_layers(w, cell):
            if deserves_box(w, cell, (w.layers + (cell.layer + 1)).width):
                tighten_box(w, cell)
            enter_layer(w, cell)
            cell.step = OPENING if (w.layers + cell.layer).has_maxima else PLAIN
            if cell.step == OPENING:
                enter_maxima(w, cell)
        else:
            finish_region(w, cell)
            backtrack(w)
    return DONE


def dimensions(size: int) -> dict[str, int]:
    """The fields of a `Walk` that follow from its size."""
    return {"size": size, "pitch": (size + 4) & ~3, "block": 4 * (size + 3), "always": 2 * size}


_as_walk = pointer_cast(Walk, lambda size: dimensions(size) | {"wide": 0} if size <= LARGEST_SPECIALISED else {})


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
    walk(address_of(finished))  # so that a failure to compile shows here
    loaded_sizes.add(size)
    return walk
