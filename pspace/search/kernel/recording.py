"""Filling the columns that are wanted, at each region that the walk visits."""

import math

from pspace.search.kernel.access import (
    copy_floats,
    dot,
    is_coordinate_wall,
    is_neuron,
    is_on,
    is_wide,
    listed_wall,
    set_bit,
    variable,
    wall_at,
)
from pspace.search.kernel.columns import Column, IntColumn
from pspace.search.kernel.cuts import copy_cell, remove_row
from pspace.search.kernel.faces import find_interior, pin_item
from pspace.search.kernel.jit.machine import Ints, keep_loop, load, mirrored_bytes, multiply_add, splat, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BOTH, EVERYWHERE, FOUND, UNKNOWN, Cell, Walk
from pspace.search.kernel.prove.bounds import is_inside, least_on_box, least_on_cell
from pspace.search.kernel.prove.layers import read_out, write_rows
from pspace.search.kernel.prove.maxima import list_outranking
from pspace.search.kernel.prove.sections import prove_section
from pspace.search.kernel.suggest.dictionary import FAR, ask_only, blocking_step, descend, locate, pivot
from pspace.search.kernel.suggest.sections import suggest_section
from pspace.search.kernel.verdicts import decide, fresh_copy

FIRST_SHARE = 2.0**-44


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


@inline
def mark(w: Walk, mask: Ints, neuron: int) -> None:
    """An entry of a maximum is marked with the winner that it equals."""
    set_bit(mask, neuron ^ 7, 1)
    if w.leaders[neuron] >= 0:
        set_bit(mask, w.leaders[neuron] ^ 7, 1)


@routine
def record_facets(w: Walk, cell: Cell) -> None:
    """Record all the facets of a region, or else none, and the region as unproved."""
    masks, owners, unproved = w.output.facet_masks, w.output.facet_owners, w.output.facets_unproved
    first_entry = masks.count
    for index in range(1, w.size + cell.rows):
        wall = variable(w, cell, index)
        item = w.openers[wall >> 1] if is_coordinate_wall(w, wall) else wall >> 1
        may_cut = is_neuron(w, item) and not least_on_box(w, cell, w.rows + wall * w.pitch) > 0.0
        verdict = cuts_the_rest(w, cell, wall) if may_cut else wall & 1
        if verdict == BOTH:
            mask = masks.values + append(w, masks)
            for word in range(w.words):
                keep_loop()
                mask[word] = 0
            mark(w, mask, item - w.first_neuron)
            for tie in range(cell.ties):
                keep_loop()
                if w.ties[2 * tie + 1] == wall or w.ties[2 * tie + 1] == EVERYWHERE:
                    mark(w, mask, w.ties[2 * tie])
            owners.values[append(w, owners)] = w.visited
        elif verdict != wall & 1:
            masks.count = owners.count = first_entry
            unproved.values[append(w, unproved)] = w.visited
            return


@routine
def record_forms(w: Walk) -> None:
    column, has_readout = w.output.forms, False
    while w.asked[0] == w.visited:
        if w.asked[1] >= w.neurons and not has_readout:
            read_out(w)
            has_readout = True
        form, entry = w.layers.forms + w.places[w.asked[1]], column.values + append(w, column)
        for k in range(w.size + 1):
            entry[k] = form[8 * k]
        w.asked = w.asked + 2


@routine
def record_agreements(w: Walk, cell: Cell) -> None:
    """The column must have room for all that is asked about one region."""
    column, readout, part = w.output.agreements, w.layers + w.depth, w.cells + (w.cell_capacity + 1)
    w.function = -1
    while w.asked[0] == w.visited:
        if w.asked[2] != w.function:
            w.function, w.stamp = w.asked[2], w.stamp + 1
            readout.direct = w.functions + w.function * ((readout.width + 7) >> 3) * 8 * (w.size + 1)
            readout.stamp, readout.base_stamp = w.stamp, -1
            read_out(w)
        copy_cell(w, cell, part)
        outcome, gap = pin_item(w, part, w.first_neuron + w.asked[1]), w.neurons
        while outcome == FOUND and gap < w.neurons + readout.width:
            write_rows(w, gap)
            outcome, gap = pin_item(w, part, w.first_neuron + gap), gap + 1
        column.values[append(w, column)] = find_interior(w, part) if outcome == FOUND else outcome
        w.asked = w.asked + 3


@routine
def record_minimum(w: Walk, cell: Cell) -> None:
    """Duality gives the lower bound. The upper one is the value at a point between the best vertex and the witness."""
    entry, wall = w.output.minima.values + append(w, w.output.minima), 2 * (w.first_neuron + w.neurons)
    vertex, point, row = w.sides, w.sides + 2 * w.pitch, w.rows + wall * w.pitch
    read_out(w)
    entry[2], entry[3] = math.inf, write_rows(w, w.neurons)
    if entry[3] == 0.0 and row[w.size] == 0.0:  # it has no terms, as where an output's ReLU is off
        entry[0], entry[1], entry[2], entry[3] = 0.0, 0.0, 0.0, 1.0
        return
    if is_wide(w):
        cell = fresh_copy(w, cell)
    ask_only(w, cell, wall >> 1)
    descend(w, cell, 0, 0, -math.inf)
    locate(w, cell, 1.0, 0, 0.0, vertex)
    entry[0], entry[1] = dot(w, row, vertex) - row[w.size], least_on_cell(w, cell, 0, wall)
    share = FIRST_SHARE
    while share <= 1.0:
        for k in range(0, w.pitch, 4):
            store(point + k, multiply_add(load(cell.witness + k) - load(vertex + k), splat(share), load(vertex + k)))
        if is_inside(w, cell, point, w.always):
            entry[2] = -dot(w, row + w.pitch, point)
            return
        share *= 16.0


@routine
def record_wall(w: Walk, cell: Cell, wall: int, always: bool) -> None:
    """A wall that is positive on the bounding box adds nothing to the others."""
    walls, rows, row = w.output.walls, w.output.wall_rows, w.rows + wall * w.pitch
    if always or not least_on_box(w, cell, row) > 0.0:
        walls.values[append(w, walls)] = wall
        copy_floats(row, rows.values + append(w, rows), w.pitch)


@routine
def record_walls(w: Walk, cell: Cell) -> None:
    """A chart's coordinates come first."""
    first, counts = w.output.walls.count, w.output.wall_counts
    for k in range(0 if w.is_box else w.size):
        keep_loop()
        record_wall(w, cell, 2 * k + (cell.orthant[k] < 0.0), True)
    outranking = list_outranking(w, cell, w.scratch_ints)
    for index in range(cell.rows):
        wall = listed_wall(w, cell, index)[0]
        is_needed = wall != w.always
        for place in range(outranking):
            keep_loop()
            is_needed &= wall != w.scratch_ints[place]
        if is_needed:
            record_wall(w, cell, wall, False)
    for wall in range(2, w.always if w.is_box else 0):
        keep_loop()
        record_wall(w, cell, wall, False)
    for far_row in range(w.first_far_row, w.first_neuron):
        record_wall(w, cell, 2 * far_row, True)
    counts.values[append(w, counts)] = w.output.walls.count - first


@routine
def record_geometry(w: Walk, cell: Cell) -> None:
    output = w.output
    if output.grazed.wanted:
        output.grazed.values[append(w, output.grazed)] = cell.grazed
    if output.forms.wanted:
        record_forms(w)
    if output.agreements.wanted:
        record_agreements(w, cell)
    if output.witnesses.wanted:
        point = output.witnesses.values + append(w, output.witnesses)
        copy_floats(cell.witness, point, w.pitch)
        point[w.size] = 1.0 if is_inside(w, cell, point, w.always) else 0.0
    if output.minima.wanted:
        record_minimum(w, cell)
    if output.walls.wanted:
        record_walls(w, cell)
    if output.facet_masks.wanted:
        record_facets(w, cell)


@inline
def record_pattern(w: Walk, column: IntColumn) -> Ints:
    packed = column.values + append(w, column)
    for word in range(w.words):
        keep_loop()
        packed[word] = mirrored_bytes(w.pattern[word])
    return packed


@routine
def record_section(w: Walk, cell: Cell, wall: int) -> None:
    """Record a cell's facet on a wall, or that it is not proved, or nothing if there is none. -1 is no known wall."""
    output = w.output
    count, patterns = suggest_section(w, cell, wall) if wall >= 0 else 0, output.corner_patterns
    first = patterns.count
    for _ in range(count):
        record_pattern(w, patterns)
    if not prove_section(w, cell, wall, count, patterns.values + first * w.words):
        patterns.count, count = first, 0
        if w.comparisons > 1 and wall >= 0 and cuts_the_rest(w, cell, wall) == wall & 1:
            return
    record_pattern(w, output.section_patterns)
    output.section_walls.values[append(w, output.section_walls)] = wall
    output.section_sizes.values[append(w, output.section_sizes)] = count
    for index in range(count):
        keep_loop()
        corner, walls = w.corners + index, output.corner_walls.values + append(w, output.corner_walls)
        walls[0], walls[1] = corner.before, corner.after
        store(output.corner_points.values + append(w, output.corner_points), load(corner.point))


@routine
def record_sections(w: Walk, cell: Cell) -> None:
    """A comparison is zero on a facet if it has cut the cell, or is tied to one wall, or is zero throughout."""
    compared = w.neurons - w.comparisons
    for index in range(cell.ties - 1, -1, -1):
        keep_loop()
        if w.ties[2 * index] < compared:  # theirs are the last
            break
        if w.comparisons > 1 or w.ties[2 * index + 1] >= 0:
            record_section(w, cell, w.ties[2 * index + 1] if w.comparisons == 1 else -1)
            return
    for neuron in range(compared, w.neurons):
        keep_loop()
        if is_on(w.pattern, neuron):  # it fails
            return
    for index in range(cell.rows):
        keep_loop()
        if listed_wall(w, cell, index)[0] >> 1 >= w.first_neuron + compared:
            record_section(w, cell, listed_wall(w, cell, index)[0])


@inline
def record_region(w: Walk, cell: Cell) -> None:
    """Only a column that is declared with `reads_cell` may look at more of the cell than its weight and its pins."""
    output = w.output
    if output.patterns.wanted:
        record_pattern(w, output.patterns)
    if output.codimensions.wanted:
        pins, count = cell.pinned, 0
        while pins:
            pins, count = pins & (pins - 1), count + 1
        output.codimensions.values[append(w, output.codimensions)] = count
    if output.weights.wanted:
        output.weights.values[append(w, output.weights)] = cell.weight
    if w.size <= 4 and output.section_sizes.wanted:  # other sizes are compiled without it
        record_sections(w, cell)
    if w.targets:
        record_geometry(w, cell)
