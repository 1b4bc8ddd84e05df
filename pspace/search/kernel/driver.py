"""Python's side of the compiled walk: it supplies memory, and takes each open question to the exact simplex."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pspace.exact.forms import hyperplane_of, opposite
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array, Vector, vector
from pspace.model.patterns import pack, position_of
from pspace.model.problem import Problem
from pspace.search.kernel import layout, obstacles
from pspace.search.kernel.budget import FIRST_CAPACITY
from pspace.search.kernel.memory import MOST_OBJECTIVES, WalkMemory, kernel_words
from pspace.search.kernel.residues import IntegerForms, first_twins, subtrahends
from pspace.search.kernel.rounding import FloatLayer, RoundedProblem, round_problem, round_readout
from pspace.search.kernel.units import equal_neurons, equality_fields
from pspace.search.reference import Node, halves
from pspace.support.fallbacks import Fallbacks

FIRST_EFFORT = 128
SLICE_SECONDS = 0.02
SHALLOW, MOST_PRECISE = 12, 4  # with no more layers than that, one step of precision is all that can help
LOOSEST = 1e-5  # a relative error bound that is to blame for an abstention
BLURRED = 1e-10  # a relative error bound that has grown through the layers


class Driver:
    """One compiled walk of a problem, whichever regions it visits and whatever it records."""

    def __init__(self, problem: Problem, rounded: RoundedProblem) -> None:
        self.given, self.rounded = problem, rounded
        self.problem = problem = rounded.settled or problem
        self.abstentions, self.effort = 0, FIRST_EFFORT
        self._seconds = self._blurred_seconds = 0.0
        self._is_deep = len(problem.circuit.hidden) > SHALLOW
        self.prefix, self._bars = ExactPrefix(problem), list[Any]()
        self._subtrahends = np.zeros((0, 0, 0), object)
        self._equals: Array | None = None  # they are sought at the first tie
        self._met_a_zero = False  # whether the last question was about a form that is exactly zero
        self._allocate(FIRST_CAPACITY, FIRST_CAPACITY)

    def _allocate(self, cell_capacity: int, row_capacity: int) -> None:
        for name in ("memory", "walk"):  # so that the old and the new are not there at once
            vars(self).pop(name, None)
        self.memory = WalkMemory(self.rounded, cell_capacity, row_capacity)
        self.memory.describe_maxima(self.problem.circuit)
        self.walk = self.memory.walk
        lines = 2 * self.memory.first_neuron + self.problem.neurons + self.rounded.outputs
        self.memory.residues.set(bits=np.zeros(lines), twins=first_twins(self.problem, lines))
        self._describe_equals()
        self._unproved_ties = 0

    def _describe_equals(self) -> None:
        equals = np.arange(self.problem.neurons) if self._equals is None else self._equals
        self.walk.set(**equality_fields(self.problem.circuit, equals))
        twins = self.memory.residues["twins"][2 * self.memory.first_neuron :]
        twins[: len(equals)] = twins[equals]

    @property
    def decisions(self) -> int:
        return int(self.walk["decisions"])

    def reset_statistics(self) -> None:
        self.abstentions = 0
        self.walk.set(decisions=0)

    def begin(self, columns: tuple[str, ...], starts: Array, **fields: float) -> None:
        """Go back to the root, to record `columns` at all regions from the first packed pattern of `starts` on.

        Other `fields` of the walk may narrow these down, to `targets` or by `sampling`, and so may `end_at`.
        """
        self.memory.restart()
        self.memory.want(columns)
        self.effort = FIRST_EFFORT
        self.walk.set(start=kernel_words(starts), last=np.full(self.memory.words, -1, np.int64))
        self.walk.set(**{"seeking": 1, "targets": 0, "sampling": 0, "lower_dimensional": 0} | fields)
        self.walk.set(prunes=0, objectives=0, counter_code=0)
        if self.rounded.required and not self.walk["targets"]:
            self.memory.start_pruning()

    def skip_below(self, weights: Sequence[Vector], bars: Sequence[Any]) -> None:
        """Let the walk skip cells where each of these mixes of the outputs stays below its bar.

        Call it after `begin`, and again with the same weights to raise the bars. A bar is exact, or else infinite.
        """
        usable = 0 < len(weights) <= MOST_OBJECTIVES and self.is_whole and math.inf not in map(abs, bars)
        if not usable or (self.walk["objectives"] and self._bars == [*bars]):
            return
        output, self._bars = self.problem.circuit.output, [*bars]
        gaps = (Matrix.of(np.array(weights, object)) @ output.weights).dense()
        gaps[:, self.problem.dimension] -= np.array(vector(bars), object) * output.scale
        self.memory.set_readout(self.readout(Matrix.of(gaps))[0])
        if not self.walk["objectives"]:  # or else the guards from lower bars still hold
            self.walk.set(objectives=len(weights))
            self.memory.start_pruning()

    @property
    def is_whole(self) -> bool:
        """False if some direction changes no neuron, and so has no coordinate."""
        return self.rounded.coordinates.size == self.problem.circuit.sources

    def readout(self, weights: Matrix) -> tuple[FloatLayer, Array]:
        """A layer with weights like the output stage's, and its exponents. It reads the input only if `is_whole`."""
        coordinates, sources = self.rounded.coordinates, self.problem.circuit.sources
        direct = Matrix.of(np.zeros((weights.shape[0], coordinates.size), int))
        if self.is_whole:
            direct = weights.column_range(0, sources) @ coordinates.change
        return round_readout(self.rounded, direct, weights.column_range(sources, weights.shape[1]))

    def end_at(self, last: int) -> None:
        self.walk.set(last=kernel_words(pack([last], self.problem.neurons)))

    def renew(self) -> None:
        """After CRAMPED, make more room or turn to precise forms. The walk must `begin` again."""
        decisions = self.walk["decisions"]
        if self._is_blurred():
            if finer := round_problem(self.problem, self.rounded.coordinates, precise=self.rounded.precise + 1):
                self.rounded = replace(finer, required=self.rounded.required)  # which may leave out the condition
            is_last = not (finer and self._is_deep) or self.rounded.precise >= MOST_PRECISE
            self._seconds, self._blurred_seconds = 0.0, -math.inf if is_last else 0.0
        self._allocate(*self.memory.needed_capacities())
        self.walk.set(decisions=decisions)

    def _is_blurred(self) -> bool:
        """Whether loose error bounds have sent so much to the exact simplex that precise forms would be faster."""
        return self._blurred_seconds > 0.001 + self._seconds / 10

    def advance(self) -> int:
        """Run for a short while. Returns any status but UNDECIDED."""
        began = time.monotonic()
        self.walk.set(effort=self.effort)
        while (status := self.memory.advance()) == layout.UNDECIDED:
            if self.provide_residues():
                continue
            if self._is_blurred():
                return layout.CRAMPED
            with self.given.derived(Fallbacks).timed(self._reason()):
                verdict = self._judge()
            if verdict == layout.ON and self.walk["lower_dimensional"]:
                status = layout.TOUCHED
            if status == layout.TOUCHED or time.monotonic() > began + SLICE_SECONDS:
                break
        if status == layout.TOUCHED:
            self.provide_residues()  # for the next such face
        seconds = time.monotonic() - began
        self._seconds += seconds
        if status == layout.BATCH_FULL:
            pace = min(SLICE_SECONDS / max(seconds, 1e-6), 8)
            self.effort = int(min(self.effort, self.effort - self.walk["effort"]) * pace) + 1
        return layout.BATCH_FULL if status == layout.UNDECIDED else status

    def _reason(self) -> str:
        if self._met_a_zero:
            return obstacles.ZERO_FORMS
        if self.memory.relative_error() > LOOSEST:
            return obstacles.BLURRED_FORMS
        return obstacles.WIDE_TIES if self.rounded.coordinates.is_wide else obstacles.NEAR_TIES

    def _judge(self) -> int:
        """Answer the kernel's question with the exact simplex."""
        began, node = time.monotonic(), self.exact_node()
        form = self.prefix.form(self.memory.neuron)
        off, on = (half is not None and half.dimension == node.cell.dimension for half in halves(node.cell, form))
        verdict = layout.BOTH if on and off else layout.ON if on else layout.OFF
        plane, walls = hyperplane_of(form), self.memory.neuron_walls()
        twins = (wall for neuron, wall in walls.items() if hyperplane_of(self.prefix.form(neuron)) == plane)
        self.walk.set(answer=verdict, answer_tie=next(twins, layout.NO_FACET) if any(form) else layout.EVERYWHERE)
        self.abstentions += 1
        self._met_a_zero = not any(form)  # which no precision would prove
        if any(form) and (self._is_deep or not self.rounded.precise) and self.memory.relative_error() > BLURRED:
            self._blurred_seconds += time.monotonic() - began
        return verdict

    def exact_node(self) -> Node:
        """The top cell, at the neuron in question or its maximum: its kept walls, and those that shape its faces."""
        bits, walls, maxima = self.memory.deciding_bits(), {*self.memory.neuron_walls()}, self.problem.circuit.maxima
        length = self.memory.neuron
        if maxima and (unit := maxima.unit_of(length)) >= 0:
            length = int(maxima.starts[unit])
        if self.walk["lower_dimensional"]:
            walls |= {neuron for neuron in self.memory.tied_neurons() if neuron < self.memory.neuron}
            senses = self.problem.circuit.senses(bits[:length])
            walls |= {senses.index(1)} if 1 in senses else set()  # it leaves out the origin of a cone
        return self.prefix.node(bits, sorted(walls), length)

    def provide_residues(self, ties: int = 1) -> bool:
        """Find the equal neurons, or build tables for more primes once ties have cost about what that takes."""
        residues = self.memory.residues
        wanted = residues["wanted_groups"]
        residues.set(wanted_groups=0)
        if not wanted:
            return False
        if self._equals is None and self.problem.doubts is None:  # rounded weights may be equal by chance
            self._equals = self.problem.derived(_equal_neurons)
            self._describe_equals()
            if (self._equals < np.arange(len(self._equals))).any():
                return True
        self._unproved_ties += ties
        weights = sum(len(stage.weights.rows) for stage in self.problem.circuit.hidden)
        if self._unproved_ties * 20_000 < weights or wanted > self._integer_forms.most_groups:
            return False
        groups = min(wanted + residues["groups"] // 2, self._integer_forms.most_groups)
        residues.set(**self._integer_forms.tables(groups), subtrahends=subtrahends(self._subtrahends, groups))
        self._describe_equals()
        return True

    def subtract(self, integers: Array, floats: Array) -> None:
        """Give the walk its `functions`, negated: as integer forms in the sources, and as the readout's parts."""
        self._subtrahends = integers[..., self.rounded.coordinates.columns]
        self.walk.set(functions=floats)
        self.memory.residues.set(subtrahends=subtrahends(self._subtrahends, self.memory.residues["groups"]))

    @cached_property
    def _integer_forms(self) -> IntegerForms:
        return IntegerForms(self.problem, self.rounded.coordinates)


def _equal_neurons(problem: Problem) -> Array:
    return equal_neurons(problem.circuit)


class ExactPrefix:
    """Exact cells and forms along a pattern."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def form(self, neuron: int) -> list[int]:
        """A neuron's test under the bits of the last `node`."""
        return list(self._forms[neuron])

    def node(self, bits: tuple[int, ...], walls: list[int], length: int) -> Node:
        """The first `length` of some bits, with the cell that the neurons `walls` alone cut out under them all."""
        circuit, cell = self._problem.circuit, self._problem.root
        stages, senses = self._problem.recent_sums.up_to(min(length, circuit.neurons - 1), bits), circuit.senses(bits)
        tests = [stage.tests(sums, bits) for stage, (_, sums) in zip(circuit.hidden, stages, strict=False)]
        self._forms = np.concatenate(tests)
        for neuron in walls:
            form = self.form(neuron)
            part = cell.cut(form, strict=True) if senses[neuron] else cell.cut(opposite(form))
            assert part is not None
            cell = part
        position = position_of(bits[:length]) << (circuit.neurons - length)
        return Node(bits[:length], position, cell, len(stages) - 1, *stages[-1])
