"""The step by which a cell takes the next item of its queue: it is settled, or splits the cell, or makes a face."""

import math

from pspace.search.kernel.access import (
    clear_floats,
    copy_floats,
    is_neuron,
    is_opener,
    is_wide,
    note_grazing,
    note_tie,
    set_bit,
)
from pspace.search.kernel.cuts import add_wall, copy_cell, cross_wall, open_coordinate
from pspace.search.kernel.faces import find_interior, pin_item
from pspace.search.kernel.jit.machine import trailing_zeros
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import (
    BOTH,
    EMPTY,
    FOUND,
    NO_FACET,
    OFF,
    ON,
    TOUCHED,
    UNDECIDED,
    UNKNOWN,
    WALKING,
    Cell,
    Finding,
    Walk,
)
from pspace.search.kernel.prove.bounds import is_inside
from pspace.search.kernel.prove.layers import thin_queue
from pspace.search.kernel.route import backtrack, finish_region, has_more_layers, sides_to_follow
from pspace.search.kernel.suggest.dictionary import AT_OPTIMUM, NO_DICTIONARY, fill_window
from pspace.search.kernel.verdicts import decide, tighten_box, untied


@routine
def open_chart(w: Walk, cell: Cell, side: int) -> None:
    """Open the next coordinate, and step the witness to that side of it."""
    k, witness = cell.opened, cell.witness
    open_coordinate(w, cell, side)
    witness[k] = cell.orthant[k] / (w.size + math.sqrt(k + 0.37))
    if not is_inside(w, cell, witness, w.always):
        clear_floats(witness, w.pitch)


@inline
def split(w: Walk, cell: Cell, item: int, lane: int, column: int) -> bool:
    """Replace the top cell by its parts on the sides of an item, off on top. False if there are none to visit."""
    neuron, opens = item - w.first_neuron, is_opener(w, cell, item)
    followed = sides_to_follow(w, cell, neuron)
    if followed == UNKNOWN:
        return False
    if followed == BOTH and cell.next == cell.end and not has_more_layers(w, cell) and not w.keeps_cells:
        for bit in range(2):  # two regions, whose dictionaries nobody needs
            set_bit(w.pattern, neuron, bit)
            finish_region(w, cell)
        return False
    if not opens:
        column = add_wall(w, cell, lane, 2 * item, column)
    off, cell.unguarded = cell, w.prunes - cell.met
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


@inline
def renew_window(w: Walk, cell: Cell) -> bool:
    """Put the next items in the window. False if a new bounding box has thinned the queue instead."""
    left = cell.end - cell.next
    if cell.layer >= 0 and deserves_box(w, cell, 3 * left):  # each is asked in several parts
        tighten_box(w, cell)
        if cell.end + left + w.neurons + 4 < w.queue_capacity:
            thin_queue(w, cell)
            return False
    # The last window is a full one, since most cells are near the end of the queue.
    cell.window_start, cell.window_end = cell.next, cell.next + ((left - 1) & 3) + 1
    if not is_wide(w):
        fill_window(w, cell, w.queue + cell.next)
    return True


@inline
def examine(w: Walk, cell: Cell, item: int) -> tuple[Finding, int]:
    """Like `decide`, for any item that is next in the queue."""
    column = NO_DICTIONARY if is_wide(w) else AT_OPTIMUM
    if w.answer != UNKNOWN:
        verdict, w.answer, cell.grazed = w.answer, UNKNOWN, 1
        if w.lower_dimensional and verdict == ON and is_neuron(w, item):  # Python has searched any face
            note_tie(w, cell, item - w.first_neuron, NO_FACET)
        return (verdict, w.answer_tie, 0), column
    if is_opener(w, cell, item):  # nothing depends on its coordinate yet, so only a far row can keep it from cutting
        has_far_rows = w.first_far_row < w.first_neuron
        doubtful = has_far_rows and is_neuron(w, item) and not is_inside(w, cell, cell.witness, w.always)
        return untied(UNKNOWN if doubtful else BOTH), column
    finding, column = decide(w, cell, cell.next - cell.window_start, item)
    w.decisions += 1
    if is_neuron(w, item):
        return finding, column
    return untied(ON if finding[0] == ON else BOTH), column  # a row of the domain can always be kept as a wall


@inline
def settle(w: Walk, cell: Cell, item: int, side: int, tie: int) -> None:
    """Note that a neuron keeps to one side on the whole cell."""
    set_bit(w.pattern, item - w.first_neuron, 1 - side)
    if is_opener(w, cell, item):
        open_chart(w, cell, side)
    if tie != NO_FACET and w.keeps_cells:
        note_tie(w, cell, item - w.first_neuron, tie)


@inline
def is_first_on(w: Walk, neuron: int) -> bool:
    """For a neuron that is on."""
    word = 0
    while w.pattern[word] == 0:
        word += 1
    return 64 * word + trailing_zeros(w.pattern[word]) == neuron


@routine
def split_off_face(w: Walk, cell: Cell, item: int) -> int:
    """For a neuron that is on inside the top cell: put on top the face where it is off, if the cell has one."""
    neuron, face = item - w.first_neuron, cell + 1
    followed, outcome = sides_to_follow(w, cell, neuron), FOUND
    if followed == UNKNOWN:
        backtrack(w)
        return WALKING
    note_tie(w, cell, neuron, NO_FACET)
    if followed != ON:
        set_bit(w.pattern, neuron, 0)
        copy_cell(w, cell, face)
        outcome = pin_item(w, face, item)
        outcome = find_interior(w, face) if outcome == FOUND else outcome
        if outcome == FOUND:
            cell.pending, w.top = neuron, w.top + 1
            return WALKING
    set_bit(w.pattern, neuron, 1)
    if w.conic and cell.opened < w.size and outcome == EMPTY and is_first_on(w, neuron):
        return TOUCHED  # it is zero where the chart does not reach, and so are all neurons so far
    cell.ties -= outcome == EMPTY
    return TOUCHED if outcome == UNKNOWN else WALKING


@inline
def take_item(w: Walk, cell: Cell) -> int:
    """Deal with the next item of the queue. Returns WALKING, unless Python is needed."""
    item = w.queue[cell.next]
    needs_window = cell.next >= cell.window_end and w.answer == UNKNOWN and not is_opener(w, cell, item)
    if needs_window and not renew_window(w, cell):
        return WALKING
    (verdict, tie, touches), column = examine(w, cell, item)
    w.item, lane = item, cell.next - cell.window_start
    if verdict == UNKNOWN:
        return UNDECIDED
    cell.next += 1
    if verdict == BOTH:
        if not split(w, cell, item, lane, column):
            backtrack(w)
    elif is_neuron(w, item):
        settle(w, cell, item, verdict, tie)
        note_grazing(cell, verdict, tie, touches)
        if touches and w.lower_dimensional and verdict == ON:
            return split_off_face(w, cell, item)
    return WALKING
