"""The compiled walk: the reference search's tree, in its order, wherever floats can prove each step.

It visits cells of full dimension, and their faces if it is asked to. It can be resumed after any return.
"""

import math
from collections.abc import Callable
from functools import cache, partial

from pspace.search.kernel.access import (
    clear_floats,
    copy_floats,
    is_neuron,
    is_on,
    is_opener,
    is_wide,
    note_grazing,
    note_tie,
    set_bit,
)
from pspace.search.kernel.contests import (
    CONTENDING,
    beat,
    crown,
    has_rival,
    note_standing,
    open_unit,
    pass_entry,
    pose_test,
)
from pspace.search.kernel.cuts import add_wall, copy_cell, cross_wall, open_coordinate
from pspace.search.kernel.faces import find_interior, pin_item
from pspace.search.kernel.jit.cache import compiled
from pspace.search.kernel.jit.debug import DEBUG, address_of
from pspace.search.kernel.jit.machine import Ints, call_code, keep_loop, pointer_cast, trailing_zeros
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import (
    BATCH_FULL,
    BOTH,
    CHOOSING,
    CHOSEN,
    CRAMPED,
    CUTTING,
    DONE,
    EMPTY,
    FOUND,
    LOST,
    NO_FACET,
    OFF,
    ON,
    OPENING,
    PLAIN,
    SURVEYING,
    TOUCHED,
    UNDECIDED,
    UNKNOWN,
    WALKING,
    Cell,
    Finding,
    Walk,
)
from pspace.search.kernel.prove.bounds import is_inside
from pspace.search.kernel.prove.layers import enter_layer, thin_queue
from pspace.search.kernel.prove.maxima import enter_maxima, leading_side, thin_maxima
from pspace.search.kernel.pruning import can_skip
from pspace.search.kernel.recording import record_region
from pspace.search.kernel.suggest.dictionary import AT_OPTIMUM, NO_DICTIONARY, fill_window
from pspace.search.kernel.verdicts import decide, tighten_box, untied

# Larger sizes and wide boxes share one compilation. The debug mode uses only that: its `registers` have bounds.
LARGEST_SPECIALISED = 0 if DEBUG else 21

FEWEST_COUNTED = 4  # neurons in a cell's queue. Fewer are quicker to list

loaded_sizes: set[int] = set()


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
def backtrack(w: Walk) -> None:
    """Drop the top cell, and take up the next one that is not to be skipped."""
    w.top -= 1
    while w.top >= 0:
        neuron = (w.cells + w.top).pending
        set_bit(w.pattern, neuron, 1)
        if not is_before_start(w, neuron + 1):
            return
        w.top -= 1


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


@inline
def choose_winner(w: Walk, cell: Cell, entry: int) -> None:
    """Replace the top cell by copies in which an entry wins, and on top, in which a later one does."""
    followed = OFF
    if w.standings[entry] == CONTENDING:
        followed = sides_to_follow(w, cell, entry) if has_rival(w, cell, cell.next, entry, CONTENDING) else ON
    if followed == BOTH:
        copy_cell(w, cell, cell + 1)
        cell.pending, w.top = entry, w.top + 1
        (cell + 1).next += 1
    if followed == OFF:
        cell.next += 1
    else:
        cell.step = LOST if followed == UNKNOWN else CHOSEN


@inline
def test_entry(w: Walk, cell: Cell, entry: int) -> int:
    """Against the cell's leader. Returns what `take_item` does."""
    w.item, ties, is_answered = w.first_neuron + entry, cell.ties, w.answer != UNKNOWN
    if is_opener(w, cell, w.first_neuron + cell.leader):  # in a unit of two, the test belongs to whichever loses
        w.openers[cell.opened] = w.item
    (verdict, tie, touches), column = examine(w, cell, w.item)
    if verdict == UNKNOWN:
        return UNDECIDED
    if cell.step == SURVEYING:
        cell.ties = ties
        note_standing(w, cell, entry, verdict, tie, touches | is_answered)
        return WALKING
    opens = is_opener(w, cell, w.item)
    outcome = FOUND if opens and verdict == BOTH else beat(w, cell, entry, verdict, tie, touches, column)
    if opens and outcome == FOUND:
        open_chart(w, cell, leading_side(entry, cell.leader))
    cell.step = cell.step if outcome == FOUND else LOST
    return WALKING if outcome != UNKNOWN else TOUCHED


@routine
def take_entry(w: Walk, cell: Cell) -> int:
    """`take_item` in a layer of maxima."""
    entry, left, status = w.queue[cell.next] - w.first_neuron, cell.end - cell.next, WALKING
    if cell.step == OPENING and deserves_box(w, cell, 3 * left):
        tighten_box(w, cell)
        if cell.end + left + w.neurons + 4 < w.queue_capacity:
            thin_maxima(w, cell)
    elif cell.step == OPENING:
        open_unit(w, cell)
    elif cell.step == CHOOSING:
        choose_winner(w, cell, entry)
    elif cell.step == CHOSEN:
        crown(w, cell, entry, CUTTING)
    elif cell.step == LOST:
        backtrack(w)
    else:
        status = test_entry(w, cell, entry) if pose_test(w, cell, entry) else WALKING
        if status == WALKING and cell.step != LOST:
            pass_entry(w, cell)
    return status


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
