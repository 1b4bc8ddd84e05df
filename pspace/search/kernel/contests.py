"""The steps by which a cell decides a maximum. The queue has the entries that may win, one unit after another.

A *survey* tests each of them against a favourite. Most often none beats it anywhere, and the unit is settled. Otherwise
each contender is crowned in a copy of the cell, which is then cut down to where it beats the others, if it ever does.
An entry that the favourite beats throughout needs no test there, as the winner beats the favourite.
"""

from pspace.search.kernel.access import copy_floats, is_opener, is_wide, note_grazing, note_tie, set_bit
from pspace.search.kernel.cuts import add_wall, copy_cell, cross_wall
from pspace.search.kernel.faces import find_interior, pin_item
from pspace.search.kernel.jit.machine import keep_loop
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import (
    BOTH,
    CHOOSING,
    CHOSEN,
    CUTTING,
    EMPTY,
    FOUND,
    LOST,
    NO_FACET,
    OFF,
    ON,
    OPENING,
    SURVEYING,
    TOUCHED,
    UNDECIDED,
    UNKNOWN,
    WALKING,
    Cell,
    Walk,
)
from pspace.search.kernel.prove.maxima import end_of_unit, favourite, leading_side, thin_maxima, write_test
from pspace.search.kernel.route import backtrack, sides_to_follow
from pspace.search.kernel.steps import deserves_box, examine, open_chart
from pspace.search.kernel.suggest.dictionary import ask_only
from pspace.search.kernel.verdicts import tighten_box

# What the survey says of an entry. One that is TIED cannot win, but facets must know where it equals the winner.
BEATEN, TIED, CONTENDING = range(3)


@routine
def crown(w: Walk, cell: Cell, leader: int, step: int) -> None:
    """Go back to the unit's first entry, to test them all against this one."""
    for place in range(cell.unit, cell.unit_end):
        keep_loop()
        set_bit(w.pattern, w.queue[place] - w.first_neuron, w.queue[place] == w.first_neuron + leader)
    cell.leader, cell.step, cell.next = leader, step, cell.unit


@routine
def open_unit(w: Walk, cell: Cell) -> None:
    """While a chart has coordinates to open there is no survey. Only a unit of two then has a choice of winner."""
    cell.unit, cell.unit_end, given = cell.next, end_of_unit(w, cell.next, cell.end), -1
    for place in range(cell.unit, cell.unit_end):
        keep_loop()
        w.standings[w.queue[place] - w.first_neuron] = CONTENDING
        given = w.queue[place] - w.first_neuron if w.allowed[w.queue[place]] == ON else given
    if cell.opened < w.size:
        crown(w, cell, given, CUTTING if given >= 0 else CHOOSING)
    else:
        crown(w, cell, favourite(w, w.queue + cell.unit, cell.unit_end - cell.unit, cell.witness), SURVEYING)


@routine
def has_rival(w: Walk, cell: Cell, place: int, entry: int, standing: int) -> bool:
    """Whether another entry, from a place in the queue on, has at least this standing."""
    while place < cell.unit_end:
        if w.queue[place] != w.first_neuron + entry and w.standings[w.queue[place] - w.first_neuron] >= standing:
            return True
        place += 1
    return False


@routine
def pose_test(w: Walk, cell: Cell, entry: int) -> bool:
    """Put an entry's test in the window. False if it needs no answer."""
    if entry == cell.leader or w.standings[entry] == BEATEN:
        return False
    if write_test(w, cell, entry, cell.leader):
        w.standings[entry] = BEATEN if cell.step == SURVEYING else w.standings[entry]
        return False
    if not is_wide(w):
        ask_only(w, cell, w.first_neuron + entry)
    cell.window_start = cell.next
    return True


@inline
def note_standing(w: Walk, cell: Cell, entry: int, verdict: int, tie: int, touches: int) -> None:
    """A later entry wins where it just touches the favourite, which may be on a face."""
    takes_a_face = touches & (verdict == ON)
    if verdict == leading_side(entry, cell.leader) and not (takes_a_face and w.lower_dimensional):
        w.standings[entry] = TIED if tie != NO_FACET and w.keeps_cells else BEATEN
        cell.grazed |= takes_a_face


@routine
def beat(w: Walk, cell: Cell, entry: int, verdict: int, tie: int, touches: int, column: int) -> int:
    """Cut the cell down to where its leader beats an entry. That part is FOUND or EMPTY, or else an UNKNOWN face."""
    item, side = w.first_neuron + entry, leading_side(entry, cell.leader)
    if verdict == BOTH:
        column = add_wall(w, cell, 0, 2 * item, column)
        copy_floats(w.sides + 2 * side * w.pitch, cell.witness, w.pitch)
        if side == OFF:
            cross_wall(w, cell, column)
        return FOUND
    shapes_a_face = verdict == ON and touches == 1 and w.lower_dimensional == 1
    if shapes_a_face or (tie != NO_FACET and w.keeps_cells):
        note_tie(w, cell, entry, tie)
    note_grazing(cell, verdict, tie, touches)
    if verdict == side or not shapes_a_face:
        return FOUND if verdict == side else EMPTY
    face = cell + 1  # if it is not proved, Python needs the cell as it is
    copy_cell(w, cell, face)
    outcome = pin_item(w, face, item)
    outcome = find_interior(w, face) if outcome == FOUND else outcome
    if outcome == FOUND:
        copy_cell(w, face, cell)
    return outcome


@inline
def pass_entry(w: Walk, cell: Cell) -> None:
    """Move on to the unit's next entry, or to what follows its last."""
    cell.next += 1
    if cell.next < cell.unit_end:
        return
    if cell.step == SURVEYING and has_rival(w, cell, cell.unit, cell.leader, TIED):
        crown(w, cell, -1, CHOOSING)
    else:
        cell.unguarded = w.prunes - cell.met if cell.step == CUTTING else cell.unguarded
        cell.step = OPENING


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
