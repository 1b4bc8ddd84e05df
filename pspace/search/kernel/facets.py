"""The facets of a region, and the neurons that are zero on each."""

from pspace.search.kernel.decide import ask_only, decide, variable
from pspace.search.kernel.jit.machine import keep_loop, mirrored_bytes
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BOTH, EVERYWHERE, UNKNOWN, Cell, Walk
from pspace.search.kernel.prove.layers import set_bit
from pspace.search.kernel.suggest.dictionary import FAR, blocking_step, copy_cell, pivot, remove_row, wall_at


@inline
def record(w: Walk, label: float) -> None:
    """Pack the pattern for Python."""
    packed = w.found + w.count * w.words
    for word in range(w.words):
        keep_loop()
        packed[word] = mirrored_bytes(w.pattern[word])
    w.found_labels[w.count] = label
    w.count += 1


@routine
def cuts_the_rest(w: Walk, cell: Cell, wall: int) -> int:
    """The verdict on one of a cell's walls, in the cell of all the others. BOTH means that it is a facet."""
    rest = w.cells + (w.cell_capacity + 1)
    copy_cell(w, cell, rest)
    for column in range(1, w.size):
        if rest.columns[column] == wall:  # only a row can be removed
            blocked = blocking_step(w, rest, column)
            if not blocked < FAR:
                return UNKNOWN
            pivot(w, rest, column, blocked)
    for row in range(rest.rows):
        keep_loop()
        if wall_at(w, rest, row) == wall:
            ask_only(w, rest, wall >> 1)
            remove_row(w, rest, row)
            if wall < 2 * w.size:
                rest.orthant[wall >> 1], rest.missing = 0.0, wall >> 1
            return decide(w, rest, 0, wall >> 1)[0]
    return UNKNOWN


@routine
def record_facets(w: Walk, cell: Cell) -> None:
    """Record a mask for each facet of the target region, or a single record labelled ~target if that is not proved."""
    first_record = w.count
    for index in range(1, w.size + cell.rows):
        wall = variable(w, cell, index)
        item = w.openers[wall >> 1] if wall < 2 * w.size else wall >> 1
        verdict = cuts_the_rest(w, cell, wall) if item >= w.first_neuron else wall & 1
        if verdict == BOTH:
            mask = w.found + w.count * w.words
            for word in range(w.words):
                keep_loop()
                mask[word] = 0
            set_bit(mask, (item - w.first_neuron) ^ 7, 1)
            for tie in range(cell.ties):
                keep_loop()
                if w.ties[2 * tie + 1] == wall or w.ties[2 * tie + 1] == EVERYWHERE:
                    set_bit(mask, w.ties[2 * tie] ^ 7, 1)
            w.found_labels[w.count] = w.target
            w.count += 1
        elif verdict != wall & 1:
            w.count = first_record
            record(w, ~w.target)
            return
