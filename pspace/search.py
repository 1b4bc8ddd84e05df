"""The reference search: all 2^s activation patterns, depth first, in exact arithmetic and polynomial space.

A pattern's *position* is its bits read as a binary number, neuron 0 first. A prefix of a pattern describes a *cell*:
the inputs at which those neurons are on or off as it says. A neuron's pre-activation is affine on the cell of the
layers before it, so every cell is a polyhedron. Where a cell is empty, so are those of all longer prefixes, and the
search skips them. Its stack holds at most one cell for each neuron.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pspace.problem import Problem
from pspace.rationals import Array
from pspace.simplex import Form, Polyhedron


def halves(cell: Polyhedron, form: Form) -> tuple[Polyhedron | None, Polyhedron | None]:
    """The parts of a cell where a neuron is off (``form <= 0``) and on (``form > 0``). None is the empty set."""
    if not any(form[:-1]):
        return (None, cell) if form[-1] > 0 else (cell, None)
    on = cell.cut(form, strict=True)
    if on is None:
        return cell, None
    off = cell.cut([-a for a in form])
    return (None, cell) if off is None else (off, on)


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
        """The prefixes one bit longer that may lead to a region in range."""
        bits, position, cell, stage, nodes, sums = node
        stages = self.problem.circuit.hidden
        if stage < 0 or len(bits) == stages[stage].first + stages[stage].width:
            if stage >= 0:
                nodes = stages[stage].fire(nodes, sums, bits[stages[stage].first :])
            stage += 1
            sums = stages[stage].weights.numerators_times(nodes)
        span = 1 << (self.problem.neurons - len(bits) - 1)
        return [
            Node((*bits, bit), position + bit * span, half, stage, nodes, sums)
            for bit, half in enumerate(halves(cell, sums[len(bits) - stages[stage].first].tolist()))
            if half is not None and half.dimension >= self._least_dimension and position + (bit + 1) * span > self.start
        ]
