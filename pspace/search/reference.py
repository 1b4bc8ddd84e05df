"""The reference search: all 2^s activation patterns, depth first, in exact arithmetic and polynomial space.

A pattern's *position* is its bits read as a binary number, neuron 0 first. A prefix of a pattern describes a *cell*:
the inputs at which those neurons are on or off as it says. A neuron's pre-activation is affine on the cell of the
layers before it, so every cell is a polyhedron. Where a cell is empty, so are those of all longer prefixes, and the
search skips them. Its stack holds at most one cell for each neuron.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pspace.exact.forms import Form, lowest_terms, opposite
from pspace.exact.rationals import Array
from pspace.exact.simplex import Polyhedron
from pspace.model.patterns import position_of
from pspace.model.problem import Problem

Halves: TypeAlias = tuple[Polyhedron | None, Polyhedron | None]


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


def cell_of(problem: Problem, prefix: Sequence[int]) -> Polyhedron | None:
    """The cell of one prefix or pattern, in the problem's axes."""
    cell: Polyhedron | None = problem.root
    for bit, form in zip(prefix, problem.neuron_forms(prefix), strict=False):
        if cell is not None:
            cell = halves(cell, form)[bit]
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

    def children(self, node: Node) -> list[Node]:
        """The longer prefixes that may lead to a region in range: up to the next cut, or the end of the layer."""
        bits, position, cell, stage, nodes, sums, _ = node
        stages = self.problem.circuit.hidden
        if stage < 0 or len(bits) == stages[stage].first + stages[stage].width:
            if stage >= 0:
                nodes = stages[stage].fire(nodes, sums, bits[stages[stage].first :])
            stage += 1
            sums = stages[stage].weights.numerators_times(nodes)
        longer, settled = list(bits), dict(node.settled)
        for row in sums[len(bits) - stages[stage].first :].tolist():
            if (form := lowest_terms(row)) not in settled:
                off, on = halves(cell, form)
                if off and on:
                    parts = [((*longer, 0), off), ((*longer, 1), on)]
                    break
                settled[form] = 1 if on else 0
            longer.append(settled[form])
        else:
            parts = [(tuple(longer), cell)]
        free = self.problem.neurons - len(parts[0][0])
        children = [
            Node(prefix, position | position_of(prefix[len(bits) :]) << free, part, stage, nodes, sums, settled)
            for prefix, part in parts
        ]
        return [
            child
            for child in children
            if child.cell.dimension >= self._least_dimension
            and child.position + (1 << free) > self.start
            and self.problem.admits(child.bits)
        ]
