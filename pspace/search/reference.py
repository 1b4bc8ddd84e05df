"""The reference search: all 2^s activation patterns, depth first, in exact arithmetic and polynomial space.

A pattern's *position* is its bits read as a binary number, neuron 0 first. A prefix of a pattern describes a *cell*:
the inputs at which those neurons are on or off as it says. A neuron's pre-activation is affine on the cell of the
layers before it, so every cell is a polyhedron. Where a cell is empty, so are those of all longer prefixes, and the
search skips them. Its stack holds at most one cell for each neuron. The bits of a maximum are taken together, with a
cell for each entry that may win.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pspace.exact.forms import Form, lowest_terms, opposite
from pspace.exact.rationals import Array
from pspace.exact.simplex import Polyhedron
from pspace.model.maxima import Maxima
from pspace.model.patterns import position_of
from pspace.model.problem import Problem

Halves: TypeAlias = tuple[Polyhedron | None, Polyhedron | None]
Parts: TypeAlias = list[tuple[tuple[int, ...], Polyhedron]]  # more bits for a cell, each with the part that has them


def halves(cell: Polyhedron, form: Form) -> Halves:
    """The parts of a cell where a neuron is off (``form <= 0``) and on (``form > 0``). None is the empty set."""
    sign, constant = cell.sign(form)
    if constant:
        return (None, cell) if sign > 0 else (cell, None)
    if sign > 0:  # one part is not empty, so ask about the other first
        off = cell.cut(opposite(form))
        return (off, cell.cut(form, strict=True)) if off else (None, cell)
    on = cell.cut(form, strict=True)
    return (cell.cut(opposite(form)), on) if on else (cell, None)


def winnings(cell: Polyhedron, entries: Array) -> list[tuple[int, Polyhedron]]:
    """Each of some forms that is the last of the largest somewhere in a cell, with that part. The last comes first."""
    favourite, found = 0, []
    for entry in range(1, len(entries)):
        favourite = favourite if cell.sign((entries[favourite] - entries[entry]).tolist())[0] > 0 else entry
    for winner in reversed(range(len(entries))):
        part: Polyhedron | None = cell
        for loser in dict.fromkeys([favourite, *range(len(entries))]):  # the favourite puts most of them out
            if part and loser != winner:
                test = entries[min(winner, loser)] - entries[max(winner, loser)]
                part = halves(part, lowest_terms(test.tolist()))[loser > winner]
        found += [(winner, part)] if part else []
    return found


def cell_of(problem: Problem, prefix: Sequence[int]) -> Polyhedron | None:
    """The cell of one prefix or pattern, in the problem's axes."""
    cell: Polyhedron | None = problem.root
    for sense, form in zip(problem.circuit.senses(prefix), problem.neuron_forms(prefix), strict=False):
        if cell is not None:
            cell = halves(cell, form)[sense]
    return cell


class Node(NamedTuple):
    """A prefix whose cell is not empty."""

    bits: tuple[int, ...]
    position: int  # of the first pattern with this prefix
    cell: Polyhedron
    stage: int  # the layer of the last neuron in `bits`
    nodes: Array  # the forms of everything that this layer reads
    sums: Array  # the forms of its neurons
    # Forms that are known to be on or off throughout. Structured networks repeat them.
    settled: Mapping[tuple[int, ...], int] = {}


class Search:
    """The regions at positions from `start` up to `stop`, in order. `stop` may be lowered at any time."""

    def __init__(
        self, problem: Problem, start: int, stop: int, *, lower_dimensional: bool, root: Node | None = None
    ) -> None:
        self.problem, self.start, self.stop = problem, start, stop
        self._least_dimension = 0 if lower_dimensional else len(problem.axes)
        self.stack = [root or Node((), 0, problem.root, -1, problem.seed, problem.seed[:0])]

    @property
    def position(self) -> int:
        """Every region before this position has been yielded."""
        return min(max(self.stack[-1].position, self.start), self.stop) if self.stack else self.stop

    def branches(self) -> Iterator[int]:
        """The positions of the cells that wait on the stack, the largest branch first."""
        return (node.position for node in self.stack)

    def steps(self) -> Iterator[tuple[int, int] | None]:
        """Each region's position and dimension, and None after each other step, so that a caller can pause."""
        while self.position < self.stop:
            node = self.stack.pop()
            if len(node.bits) == self.problem.neurons:
                yield node.position, node.cell.dimension + self.problem.spare_dimensions
            else:
                self.stack += reversed(self.children(node))
                yield None

    def descent(self, node: Node, length: int, generator: random.Random) -> tuple[Node, float]:
        """A random prefix of at least some length, and one over its chance. That is 0 after a dead end."""
        weight = 1.0
        while weight and len(node.bits) < length:
            children = self.children(node)
            node, weight = generator.choice(children or [node]), weight * len(children)
        return node, weight

    def children(self, node: Node) -> list[Node]:
        """The longer prefixes that may lead to a region in range: up to the next cut, or the end of the layer."""
        bits, position, cell, stage, nodes, sums, _ = node
        stages = self.problem.circuit.hidden
        if stage < 0 or len(bits) == stages[stage].first + stages[stage].width:
            if stage >= 0:
                nodes = stages[stage].fire(nodes, sums, bits[stages[stage].first :])
            stage += 1
            sums = stages[stage].weights.numerators_times(nodes)
        done, settled, maxima = len(bits) - stages[stage].first, dict(node.settled), stages[stage].maxima
        parts = _by_winner(cell, sums, done, maxima) if maxima else _by_sign(cell, sums[done:], settled)
        free = self.problem.neurons - len(bits) - len(parts[0][0])
        children = [
            Node(bits + more, position | position_of(more) << free, part, stage, nodes, sums, settled)
            for more, part in parts
        ]
        return [
            child
            for child in children
            if child.cell.dimension >= self._least_dimension
            and child.position + (1 << free) > self.start
            and self.problem.admits(child.bits)
        ]


def _by_sign(cell: Polyhedron, sums: Array, settled: dict[tuple[int, ...], int]) -> Parts:
    """Up to the first neuron that cuts the cell. Those before it join the `settled`."""
    bits: list[int] = []
    for row in sums.tolist():
        if (form := lowest_terms(row)) not in settled:
            off, on = halves(cell, form)
            if off and on:
                return [((*bits, 0), off), ((*bits, 1), on)]
            settled[form] = 1 if on else 0
        bits.append(settled[form])
    return [(tuple(bits), cell)]


def _by_winner(cell: Polyhedron, sums: Array, done: int, maxima: Maxima) -> Parts:
    """From the entry `done` of a layer, up to the first maximum that has several winners in the cell."""
    bits, later = list[int](), maxima.starts >= done
    for start, stop in zip(maxima.starts[later].tolist(), maxima.stops[later].tolist(), strict=True):
        parts = [([int(k == won) for k in range(stop - start)], part) for won, part in winnings(cell, sums[start:stop])]
        if len(parts) > 1:
            return [((*bits, *own), part) for own, part in parts]
        bits += parts[0][0]
    return [(tuple(bits), cell)]
