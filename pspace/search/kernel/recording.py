"""Filling the columns that are wanted, at each region that the walk visits."""

from pspace.search.kernel.access import is_coordinate_wall, is_neuron, set_bit, variable, wall_at
from pspace.search.kernel.columns import Column
from pspace.search.kernel.cuts import copy_cell, remove_row
from pspace.search.kernel.jit.machine import keep_loop, mirrored_bytes
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BOTH, EVERYWHERE, UNKNOWN, Cell, Walk
from pspace.search.kernel.suggest.dictionary import FAR, ask_only, blocking_step, pivot
from pspace.search.kernel.verdicts import decide


@inline
def append(w: Walk, column: Column) -> int:
    """Add an entry to a column, and return its place among the values."""
    column.count += 1
    w.full |= column.count >= column.limit
    return (column.count - 1) * column.width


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
            if is_coordinate_wall(w, wall):
                rest.orthant[wall >> 1], rest.missing = 0.0, wall >> 1
            return decide(w, rest, 0, wall >> 1)[0][0]
    return UNKNOWN


@routine
def record_facets(w: Walk, cell: Cell) -> None:
    """Record all the facets of a region, or else none, and the region as unproved."""
    masks, owners, unproved = w.output.facet_masks, w.output.facet_owners, w.output.facets_unproved
    first_entry = masks.count
    for index in range(1, w.size + cell.rows):
        wall = variable(w, cell, index)
        item = w.openers[wall >> 1] if is_coordinate_wall(w, wall) else wall >> 1
        verdict = cuts_the_rest(w, cell, wall) if is_neuron(w, item) else wall & 1
        if verdict == BOTH:
            mask = masks.values + append(w, masks)
            for word in range(w.words):
                keep_loop()
                mask[word] = 0
            set_bit(mask, (item - w.first_neuron) ^ 7, 1)
            for tie in range(cell.ties):
                keep_loop()
                if w.ties[2 * tie + 1] == wall or w.ties[2 * tie + 1] == EVERYWHERE:
                    set_bit(mask, w.ties[2 * tie] ^ 7, 1)
            owners.values[append(w, owners)] = w.visited
        elif verdict != wall & 1:
            masks.count = owners.count = first_entry
            unproved.values[append(w, unproved)] = w.visited
            return


@inline
def record_region(w: Walk, cell: Cell) -> None:
    """Only a column that is declared with `reads_cell` may look at more of the cell than its weight."""
    output = w.output
    if output.patterns.wanted:
        packed = output.patterns.values + append(w, output.patterns)
        for word in range(w.words):
            keep_loop()
            packed[word] = mirrored_bytes(w.pattern[word])
    if output.weights.wanted:
        output.weights.values[append(w, output.weights)] = cell.weight
    if output.facet_masks.wanted:
        record_facets(w, cell)
