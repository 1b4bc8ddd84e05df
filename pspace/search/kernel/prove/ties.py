"""Proofs for ties: that a wall is exactly a positive combination of some of the cell's walls.

Then it holds on the cell although its minimum is zero, which no error bound can show. The caller suggests which k
walls to combine. Floats prove that they are independent, and that the multipliers are positive if they exist. They do
exist if all k + 1 integer forms have rank k, that is, if every minor of order k + 1 is zero. Elimination shows that
these minors vanish modulo primes whose product passes Hadamard's bound on them, so they are zero.

On a face, the multipliers of pinned walls may have any sign. Residues are whole floats of at most p / 2 + 1 in size,
with p < 2 ** 23. So 256 products sum without rounding.
"""

from pspace.search.kernel.access import copy_floats, dot, is_on, is_pinned, leader_of, length_of, passes_on
from pspace.search.kernel.jit.machine import (
    Floats,
    Ints,
    Quad,
    keep_loop,
    lanes,
    load,
    multiply_add,
    registers,
    splat,
    store,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import EVERYWHERE, NO_FACET, OFF, Cell, Finding, Walk

PRIME_BITS = 22.9  # each prime is above 2 ** this
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number


@inline
def reduced(value: Quad, primes: Quad, inverses: Quad) -> Quad:
    """Lemma: for whole numbers below 2 ** 52 this is congruent to `value`, and at most p / 2 + 1 in size."""
    quotient = multiply_add(value, inverses, splat(ROUNDER)) - splat(ROUNDER)
    return multiply_add(quotient, -primes, value)


@inline
def line_of(w: Walk, wall: int) -> int:
    """A neuron's two walls share a line, since signs do not matter to rank."""
    return min(wall, w.first_neuron + (wall >> 1))


@inline
def second_line(w: Walk, line: int) -> int:
    """The test of an entry of a maximum is the difference of its line and this one. Any other has none, and gets -1."""
    leader = leader_of(w, line - 2 * w.first_neuron)
    return 2 * w.first_neuron + leader if leader >= 0 else -1


@routine
def name_of(w: Walk, line: int) -> int:
    """Lemma: under the current pattern, all tests with one name are multiples of one form.

    An entry that has no error is zero. One that is `copied` is a multiple of that neuron's form.
    """
    first, twins = 2 * w.first_neuron, w.residues.twins
    if second_line(w, line) < 0:
        return twins[line]
    entry, leader = line - first, second_line(w, line) - first
    for zero, other in ((entry, leader), (leader, entry)):
        if w.layers.forms[w.places[zero] + 8 * w.size] == 0.0:
            return twins[first + (w.copied[other] if w.copied[other] >= 0 else other)]
    low, high = min(w.copied[entry], w.copied[leader]), max(w.copied[entry], w.copied[leader])
    if low < 0:
        low, high = min(w.equals[entry], w.equals[leader]), max(w.equals[entry], w.equals[leader])
    return ~(low * w.neurons + high)


@inline
def form_of(w: Walk, line: int, group: int) -> Floats:
    return w.residues.forms + (line * w.residues.groups + group) * (4 * w.size)


@inline
def stamp_of(w: Walk, line: int) -> int:
    node = line - 2 * w.first_neuron
    return 0 if node < 0 else (w.layers + w.layer_of[node]).stamp


@inline
def filled_groups(w: Walk, line: int) -> int:
    return w.residues.stamps[2 * line + 1] if w.residues.stamps[2 * line] == stamp_of(w, line) else 0


@routine
def fill_line(w: Walk, line: int, groups: int) -> None:
    """Lemma: if the neurons that a line reads have the residues of their integer forms, then so has the line."""
    residues, size, sums = w.residues, w.size, registers(w)
    filled, gap, outputs = filled_groups(w, line), line - 2 * w.first_neuron - w.neurons, (w.layers + w.depth).width
    for group in range(filled, groups):
        primes = load(residues.primes + 4 * group)
        inverses, form = splat(1.0) / primes, form_of(w, line, group)
        weights, gains = residues.weights + 4 * group * residues.terms, residues.gains + 8 * group * w.neurons
        for k in range(size):
            store(form + 4 * k, splat(0.0))
            store(sums + 4 * k, splat(0.0))
        if gap >= 0:
            place = (w.function * residues.groups + group) * outputs + gap
            copy_floats(residues.subtrahends + place * (4 * size), form, 4 * size)
        added = 0
        for term in range(residues.starts[line], residues.starts[line + 1]):
            keep_loop()
            source, weight = residues.sources[term], load(weights + 4 * term)
            if source < 0:
                store(form + 4 * ~source, weight)
            elif passes_on(w, source):
                weight = reduced(weight * load(gains + 4 * (2 * source + is_on(w.pattern, source))), primes, inverses)
                earlier = form_of(w, 2 * w.first_neuron + source, group)
                for k in range(size):
                    store(sums + 4 * k, multiply_add(weight, load(earlier + 4 * k), load(sums + 4 * k)))
                added += 1
                if added & 127 == 0:
                    for k in range(size):
                        store(sums + 4 * k, reduced(load(sums + 4 * k), primes, inverses))
        for k in range(size):
            store(form + 4 * k, reduced(load(sums + 4 * k) + load(form + 4 * k), primes, inverses))
    residues.stamps[2 * line], residues.stamps[2 * line + 1] = stamp_of(w, line), max(filled, groups)


@routine
def fill_with_sources(w: Walk, line: int, groups: int) -> None:
    """Lemma: this gives a line the residues of its integer form. It fills only the stale lines that lead to it."""
    residues, path, top = w.residues, w.residues.path, 0
    path[0], path[1] = line, residues.starts[line]
    while top >= 0:
        line, term, earlier = path[top], path[top + 1], -1
        while earlier < 0 and term < residues.starts[line + 1]:
            source = residues.sources[term]
            if source >= 0 and passes_on(w, source) and filled_groups(w, 2 * w.first_neuron + source) < groups:
                earlier = 2 * w.first_neuron + source
            term += 1
        if earlier < 0:
            fill_line(w, line, groups)
            top -= 2
        else:
            path[top + 1], path[top + 2], path[top + 3] = term, earlier, residues.starts[earlier]
            top += 2


@routine
def last_is_dependent(w: Walk, lines: Ints, count: int, group: int) -> bool:
    """Lemma: if this is true, the last of `count` lines is a combination of the others modulo each prime of a group."""
    size, work, primes = w.size, w.residues.work, load(w.residues.primes + 4 * group)
    inverses, zero = splat(1.0) / primes, splat(0.0)
    for index in range(count):
        keep_loop()
        copy_floats(form_of(w, lines[index], group), work + 4 * size * index, 4 * size)
        second = second_line(w, lines[index])
        for k in range(size if second >= 0 else 0):
            keep_loop()
            entries = work + 4 * (size * index + k)
            store(entries, reduced(load(entries) - load(form_of(w, second, group) + 4 * k), primes, inverses))
    for index in range(count - 1):
        pivot_row, column = work + 4 * size * index, -1
        for k in range(size):
            column = k if lanes(abs(load(pivot_row + 4 * k)) > zero) == 15 else column
        if column < 0:
            return False
        pivot = load(pivot_row + 4 * column)
        for other in range(index + 1, count):
            keep_loop()
            row = work + 4 * size * other
            factor = -load(row + 4 * column)
            for k in range(size):
                combined = multiply_add(load(row + 4 * k), pivot, load(pivot_row + 4 * k) * factor)
                store(row + 4 * k, reduced(combined, primes, inverses))
    nonzero = 0
    for k in range(size):
        nonzero |= lanes(abs(load(work + 4 * (size * (count - 1) + k))) > zero)
    return nonzero == 0


@routine
def defect_of(w: Walk, cell: Cell, columns: Ints, count: int) -> float:
    """Lemma: if this is below 1/4, these columns' true walls are that close to the identity along the `directions`.

    For each direction, that is, their absolute differences from it add up to no more. So the walls are independent.
    """
    defect = 0.0
    for index in range(count):
        direction = w.directions + index * w.pitch
        off, length = 0.0, length_of(w, direction)
        for other in range(count):
            keep_loop()
            row = w.rows + cell.columns[columns[other]] * w.pitch
            off += abs(dot(w, row, direction) - (other == index)) - row[w.size] * length
        if not off < 0.25:
            return 1.0
        defect = max(defect, off)
    return defect


@routine
def multipliers_are_positive(w: Walk, cell: Cell, columns: Ints, count: int, wall: int, sign: float) -> bool:
    """Lemma: if this is true, these columns' walls are independent, and any combination equal to `wall` has `sign`.

    Along each direction, the wall's value is within ``defect * M`` of a multiplier, where M is the largest multiplier
    in size. No value is larger in size than `largest`, so M is less than twice that. Pinned walls may have any sign.
    """
    target, defect = w.rows + wall * w.pitch, defect_of(w, cell, columns, count)
    smallest, largest = 1e300, 0.0
    for index in range(count):
        keep_loop()
        direction = w.directions + index * w.pitch
        estimate, error = sign * dot(w, target, direction), -target[w.size] * length_of(w, direction)
        largest = max(largest, abs(estimate) + error)
        smallest = smallest if is_pinned(cell, columns[index]) else min(smallest, estimate - error)
    return defect < 0.25 and smallest > 2.0 * defect * largest


@routine
def is_tie(w: Walk, cell: Cell, columns: Ints, count: int, wall: int, sign: float) -> bool:
    """Lemma: if this is true, `wall` is exactly a combination of these columns' walls, with multipliers of `sign`."""
    residues, lines = w.residues, columns + w.size
    if count == 0 and w.rows[wall * w.pitch + w.size] == 0.0:
        return True  # a zero form without error
    if not multipliers_are_positive(w, cell, columns, count, wall, sign):
        return False
    for index in range(count):
        keep_loop()
        lines[index] = line_of(w, cell.columns[columns[index]])
    lines[count] = line_of(w, wall)
    bits, name = 0.0, name_of(w, lines[count])
    for index in range(count + 1):
        keep_loop()
        own, second = residues.bits[lines[index]], second_line(w, lines[index])
        bits += own if second < 0 else max(own, residues.bits[second]) + 1.0
        if index < count and name_of(w, lines[index]) == name:
            return True
    groups = int(bits / (4 * PRIME_BITS)) + 1
    if groups > residues.groups:
        residues.wanted_groups = groups
        return False
    for index in range(count + 1):
        for line in (lines[index], second_line(w, lines[index])):
            if line >= 0 and filled_groups(w, line) < groups:
                fill_with_sources(w, line, groups)
    group = 0
    while group < groups and last_is_dependent(w, lines, count + 1, group):
        group += 1
    return group == groups


@inline
def tie_finding(w: Walk, cell: Cell, columns: Ints, count: int, wall: int) -> Finding:
    """Lemma: after `is_tie`, the wall is zero just where all these are, so nowhere in the region if one is strict."""
    touches, tie = 1, EVERYWHERE
    for index in range(count):
        keep_loop()
        if not is_pinned(cell, columns[index]):
            touches &= 1 - w.strict[cell.columns[columns[index]]]
            tie = cell.columns[columns[index]] if tie == EVERYWHERE else NO_FACET
    return OFF if tie == EVERYWHERE else wall & 1, tie, touches
