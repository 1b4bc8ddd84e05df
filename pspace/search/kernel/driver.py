"""Python's side of the compiled walk: it supplies memory, and takes each open question to the exact simplex."""

import math
import time
from functools import cached_property

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import pack, position_of
from pspace.model.problem import Problem
from pspace.search.kernel import layout
from pspace.search.kernel.plan import Plan, plan_of
from pspace.search.kernel.residues import Lines
from pspace.search.kernel.workspace import Workspace, kernel_words
from pspace.search.reference import Node, halves

FIRST_CAPACITY = 64
FIRST_EFFORT = 128
SLICE_SECONDS = 0.02
BLURRED = 1e-10  # a relative error bound that has grown through the layers


class Driver:
    """One compiled walk of a problem, for any purpose."""

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan = problem, plan
        self.abstentions, self.effort = 0, FIRST_EFFORT
        self._seconds = self._blurred_seconds = 0.0
        self.path = Path(problem)
        self._allocate(FIRST_CAPACITY, FIRST_CAPACITY)

    def _allocate(self, cell_capacity: int, row_capacity: int) -> None:
        self.space = Workspace(self.plan, cell_capacity, row_capacity)
        self.walk = self.space.walk
        self.space.residues.set(bits=np.zeros(2 * self.space.first_neuron + self.problem.neurons))
        self._unproved_ties = 0

    def reset_statistics(self) -> None:
        self.abstentions = 0
        self.walk.set(decisions=0)

    def begin(self, purpose: int, starts: Array, last: int, *, lower_dimensional: bool = False) -> None:
        """Go back to the root, to look for the packed patterns `starts`, or for all from there to position `last`."""
        self.space.restart()
        self.walk.set(purpose=purpose, start=kernel_words(starts), target=0, targets=len(starts), count=0)
        self.effort = FIRST_EFFORT
        self.walk.set(seeking=purpose != layout.SAMPLES, lower_dimensional=lower_dimensional)
        self.end_at(last)

    def end_at(self, last: int) -> None:
        self.walk.set(last=kernel_words(pack([last], self.problem.neurons)))

    def renew(self) -> None:
        """After CRAMPED, make more room or turn to precise forms. The walk must `begin` again."""
        decisions = self.walk["decisions"]
        if self._is_blurred():
            self.plan = plan_of(self.problem, self.plan.frame, precise=True) or self.plan
            self._blurred_seconds = -math.inf
        self._allocate(*self.space.needed_capacities())
        self.walk.set(decisions=decisions)

    def _is_blurred(self) -> bool:
        """Whether loose error bounds have sent so much to the exact simplex that precise forms would be faster."""
        return self._blurred_seconds > 0.001 + self._seconds / 10

    def advance(self) -> int:
        """Run for a short while. Returns any status but UNDECIDED."""
        began = time.monotonic()
        self.walk.set(effort=self.effort)
        while (status := self.space.advance()) == layout.UNDECIDED:
            if self._provide_residues():
                continue
            if self._is_blurred():
                return layout.CRAMPED
            if self._judge() == layout.ON and self.walk["lower_dimensional"]:
                status = layout.TOUCHED
            if status == layout.TOUCHED or time.monotonic() > began + SLICE_SECONDS:
                break
        seconds = time.monotonic() - began
        self._seconds += seconds
        if status == layout.BATCH_FULL:
            pace = min(SLICE_SECONDS / max(seconds, 1e-6), 8)
            self.effort = int(min(self.effort, self.effort - self.walk["effort"]) * pace) + 1
        return layout.BATCH_FULL if status == layout.UNDECIDED else status

    def _judge(self) -> int:
        """Answer the kernel's question with the exact simplex."""
        began, node = time.monotonic(), self.exact_node()
        form = self.path.form(len(node.bits))
        off, on = (half is not None and half.dimension == node.cell.dimension for half in halves(node.cell, form))
        verdict = layout.BOTH if on and off else layout.ON if on else layout.OFF
        twins = (
            wall for neuron, wall in self.space.neuron_walls().items() if _proportional(form, self.path.form(neuron))
        )
        self.walk.set(verdict=verdict, tie=next(twins, layout.NO_FACET) if any(form) else layout.EVERYWHERE)
        self.abstentions += 1
        if not self.plan.precise and self.space.relative_error() > BLURRED:
            self._blurred_seconds += time.monotonic() - began
        return verdict

    def exact_node(self, strict_neurons: list[int] | None = None) -> Node:
        """The top cell, just before the neuron in question: its kept walls, and some others that only shape its rim."""
        bits = self.space.bits(self.walk["item"] - self.space.first_neuron)
        return self.path.node(bits, sorted({*self.space.neuron_walls(), *(strict_neurons or ())}))

    def _provide_residues(self) -> bool:
        """Build tables for more primes once ties have cost the exact simplex about what that takes."""
        residues = self.space.residues
        wanted = residues["wanted_groups"]
        residues.set(wanted_groups=0)
        if not wanted:
            return False
        self._unproved_ties += 1
        weights = sum(len(stage.weights.rows) for stage in self.problem.circuit.hidden)
        if self._unproved_ties * 20_000 < weights or wanted > self._lines.most_groups:
            return False
        residues.set(**self._lines.tables(min(wanted + residues["groups"] // 2, self._lines.most_groups)))
        return True

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.problem, self.plan.frame)


def _proportional(form: list[int], other: list[int]) -> bool:
    """Whether a form is a multiple of another that is not zero."""
    ours, theirs = next(pair for pair in zip(form, other, strict=True) if pair[1])
    return all(a * theirs == b * ours for a, b in zip(form, other, strict=True))


class Path:
    """Exact forms along a pattern. Successive patterns share their first layers, so those are kept."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._stages = problem, problem.circuit.hidden
        self._bits: tuple[int, ...] = ()
        self._layers: list[tuple[Array, Array]] = []  # each layer's nodes and sums
        self._forms: list[list[int]] = []

    def form(self, neuron: int) -> list[int]:
        return self._forms[neuron]

    def node(self, bits: tuple[int, ...], walls: list[int]) -> Node:
        """The prefix `bits`, whose cell is cut out by the neurons `walls` alone."""
        for index, stage in enumerate(self._stages):
            if stage.first > len(bits) or (
                index < len(self._layers) and bits[: stage.first] != self._bits[: stage.first]
            ):
                del self._layers[index:], self._forms[stage.first :]
            if index == len(self._layers) and stage.first <= len(bits):
                nodes = self._problem.seed
                if index:
                    previous = self._stages[index - 1]
                    nodes = previous.fire(*self._layers[-1], bits[previous.first : stage.first])
                self._layers.append((nodes, stage.weights.numerators_times(nodes)))
                self._forms += self._layers[-1][1].tolist()
        self._bits, cell = bits, self._problem.root
        for neuron in walls:
            form = self._forms[neuron]
            part = cell.cut(form, strict=True) if bits[neuron] else cell.cut([-a for a in form])
            assert part is not None
            cell = part
        position = position_of(bits) << (self._problem.neurons - len(bits))
        return Node(bits, position, cell, len(self._layers) - 1, *self._layers[-1])
