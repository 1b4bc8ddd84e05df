"""Which cells and regions a walk visits: a range, some targets or a sample, and only those that meet the condition."""

from pspace.search.kernel.access import is_on, set_bit
from pspace.search.kernel.jit.machine import Ints, keep_loop, trailing_zeros
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BOTH, OFF, ON, UNKNOWN, Cell, Walk
from pspace.search.kernel.recording import record_region


@inline
def precedes(w: Walk, pattern: Ints, other: Ints, length: int) -> bool:
    """Whether the first `length` bits of a pattern come before those of another."""
    for word in range(w.words):
        if pattern[word] != other[word]:
            neuron = 64 * word + trailing_zeros(pattern[word] ^ other[word])
            return neuron < length and is_on(other, neuron) == 1
    return False


@inline
def is_before_start(w: Walk, length: int) -> bool:
    """Whether all patterns that share the first `length` bits of the current one are to be skipped."""
    return w.seeking != 0 and precedes(w, w.pattern, w.start, length)


@inline
def has_more_layers(w: Walk, cell: Cell) -> bool:
    return cell.layer + 1 < w.depth - (0 if w.keeps_cells else cell.met)


@inline
def meets_condition(w: Walk, cell: Cell) -> bool:
    """Whether a region has the required bits. It is given them if the condition was `met` early."""
    for neuron in range(w.neurons - w.comparisons, w.neurons):
        keep_loop()
        required = 1 - w.allowed[w.first_neuron + neuron]
        if cell.met:
            set_bit(w.pattern, neuron, required)
        elif is_on(w.pattern, neuron) != required:
            return False
    return True


@routine
def finish_region(w: Walk, cell: Cell) -> None:
    """Visit a region if it is one of those asked for, and end the walk if no more are."""
    either_side = w.output.section_sizes.wanted  # from which a comparison may touch zero
    if w.top < 0 or not (either_side or meets_condition(w, cell)) or is_before_start(w, w.neurons):
        return
    if precedes(w, w.start if w.targets else w.last, w.pattern, w.neurons):
        w.top = -1
        return
    record_region(w, cell)
    w.visited += 1
    if not w.targets:
        w.seeking = 0
    elif w.visited < w.targets:
        w.start = w.start + w.words
    else:
        w.top = -1


@inline
def sides_to_follow(w: Walk, cell: Cell, neuron: int) -> int:
    """BOTH, ON or OFF for a neuron that cuts the cell, or UNKNOWN for neither."""
    if w.allowed[w.first_neuron + neuron] != BOTH:
        return w.allowed[w.first_neuron + neuron]
    if w.seeking:
        set_bit(w.pattern, neuron, 1)
        if precedes(w, w.pattern, w.start, neuron + 1):
            return UNKNOWN
        set_bit(w.pattern, neuron, 0)
        return ON if precedes(w, w.pattern, w.start, neuron + 1) else BOTH
    if w.sampling:
        w.random = w.random * 6364136223846793005 + 1442695040888963407
        cell.weight *= 2.0 / (1.0 + w.keep_both)
        if ((w.random >> 24) & (2**39 - 1)) >= w.keep_both * 2.0**39:
            return ON if w.random < 0 else OFF
    return BOTH


@inline
def backtrack(w: Walk) -> None:
    """Drop the top cell, and take up the next one that is not to be skipped."""
    w.top -= 1
    while w.top >= 0:
        neuron = (w.cells + w.top).pending
        set_bit(w.pattern, neuron, 1)
        if not is_before_start(w, neuron + 1):
            return
        w.top -= 1
