"""Python's side of the compiled walk: it supplies memory, and takes each open question to the exact simplex."""

import random
import time
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pspace.kernel import layout
from pspace.kernel.plan import Plan
from pspace.kernel.residues import Lines
from pspace.kernel.workspace import Workspace, kernel_words
from pspace.patterns import pack, position_of, unpack
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.search import Node, Search, halves

FIRST_CAPACITY = 64
SLICE_SECONDS = 0.02
PROBE_SECONDS = 0.002


class Driver:
    """One compiled walk of a problem, for any purpose."""

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan = problem, plan
        self.abstentions = 0
        self._path = Path(problem)
        self._allocate(FIRST_CAPACITY)

    def _allocate(self, capacity: int) -> None:
        self.space = Workspace(self.plan, capacity)
        self.walk = self.space.walk
        self.space.residues.set(bits=np.zeros(2 * self.space.first_neuron + self.problem.neurons))
        self._unproved_ties = 0

    def begin(self, purpose: int, starts: Array, last: int, *, lower_dimensional: bool = False) -> None:
        """Go back to the root, to look for the packed patterns `starts`, or for all from there to position `last`."""
        self.space.restart()
        self.walk.set(purpose=purpose, start=kernel_words(starts), target=0, targets=len(starts), count=0, limit=64)
        self.walk.set(seeking=purpose != layout.SAMPLES, lower_dimensional=lower_dimensional)
        self.end_at(last)

    def end_at(self, last: int) -> None:
        self.walk.set(last=kernel_words(pack([last], self.problem.neurons)))

    def grow(self) -> None:
        """After CRAMPED, make more room. The walk must `begin` again."""
        decisions = self.walk["decisions"]
        self._allocate(2 * self.space.capacity)
        self.walk.set(decisions=decisions)

    def advance(self) -> int:
        """Run for a short while. Returns any status but UNDECIDED."""
        began = time.monotonic()
        while (status := self.space.advance()) == layout.UNDECIDED:
            if self._provide_residues():
                continue
            self.abstentions += 1
            node = self.exact_node()
            off, on = (
                half is not None and half.dimension == node.cell.dimension
                for half in halves(node.cell, self._path.form(len(node.bits)))
            )
            self.walk.set(verdict=layout.BOTH if on and off else layout.ON if on else layout.OFF)
            if on and not off and self.walk["lower_dimensional"]:
                return layout.TOUCHED
            if time.monotonic() > began + SLICE_SECONDS:
                return layout.BATCH_FULL
        if status == layout.BATCH_FULL:
            pace = SLICE_SECONDS / max(time.monotonic() - began, 1e-6)
            self.walk.set(limit=int(np.clip(self.walk["limit"] * min(pace, 8), 2, self.space.most_found)))
        return status

    def exact_node(self, strict_neurons: list[int] | None = None) -> Node:
        """The top cell, just before the neuron in question: its kept walls, and some others that only shape its rim."""
        bits = self.space.bits(self.walk["item"] - self.space.first_neuron)
        return self._path.node(bits, sorted({*self.space.wall_neurons(), *(strict_neurons or ())}))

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


class CompiledSearch:
    """The regions of a range, like `Search`, in packed batches. Those of lower dimension come from a `Search`."""

    def __init__(self, problem: Problem, plan: Plan, start: int, stop: int, *, lower_dimensional: bool) -> None:
        self.problem, self.position, self.stop = problem, start, stop
        self.driver = Driver(problem, plan)
        self._lower_dimensional = lower_dimensional
        self._touching: list[tuple[int, ...]] = []  # prefixes on the current path whose next neuron has zeros there

    def branches(self) -> Iterator[int]:
        """The positions of the cells that wait on the stack, the largest branch first."""
        space = self.driver.space
        for neuron in space.cells["pending"][: max(space.walk["top"], 0)].tolist():
            yield position_of((*space.bits(neuron), 1)) << (self.problem.neurons - neuron - 1)

    def pieces(self) -> Iterator[tuple[Array, Array] | Search]:
        """Packed proper regions with their dimensions, and searches that the caller must exhaust before it goes on."""
        driver, neurons = self.driver, self.problem.neurons
        if self._lower_dimensional and driver.plan.frame.conic and self.position == 0:
            yield Search(self.problem, 0, 1, lower_dimensional=True)  # the origin's pattern
            self.position = 1
        status = layout.CRAMPED
        while self.position < self.stop:
            if status == layout.CRAMPED:
                start = pack([self.position], neurons)
                driver.begin(layout.REGIONS, start, self.stop - 1, lower_dimensional=self._lower_dimensional)
                self._touching = []
            status = driver.advance()
            packed, _ = driver.space.take_found()
            if status == layout.DONE:
                self.position = self.stop
            elif len(packed):
                self.position = unpack(packed[-1], neurons) + 1
            stop = self.stop
            yield packed, np.full(len(packed), self.problem.dimension, np.int32)
            if status == layout.TOUCHED:
                yield from self._below_touch()
            if status == layout.CRAMPED:
                driver.grow()
            elif self.stop != stop:
                driver.end_at(self.stop - 1)

    def _below_touch(self) -> Iterator[Search]:
        """The neuron in question is on throughout the cell's interior, but may be off on its rim."""
        bits = self.driver.space.bits(self.driver.walk["item"] - self.driver.space.first_neuron)
        self._touching = [prefix for prefix in self._touching if bits[: len(prefix) + 1] == (*prefix, 1)]
        strict = [*map(len, self._touching), *([bits.index(1)] if 1 in bits else [])]  # the last leaves out the origin
        self._touching.append(bits)
        end = position_of((*bits, 1)) << (self.problem.neurons - len(bits) - 1)
        if self.position < min(end, self.stop):
            node = self.driver.exact_node(strict)
            yield Search(self.problem, self.position, min(end, self.stop), lower_dimensional=True, root=node)
            self.position = min(end, self.stop)


def compiled_facets(problem: Problem, plan: Plan, packed: Array) -> Iterator[tuple[Array, Array]]:
    """Facet masks for sorted proper regions, with the row of each. Row ~k means that row k's were not proved."""
    driver, done = Driver(problem, plan), 0
    while done < len(packed):
        driver.begin(layout.FACETS, packed[done:], 0)
        status = layout.BATCH_FULL
        while status == layout.BATCH_FULL:
            status = driver.advance()
            masks, labels = driver.space.take_found()
            yield np.where(labels < 0, labels - done, labels + done).astype(np.int64), masks
        done += driver.walk["target"]
        if status == layout.CRAMPED:
            driver.grow()
        elif done < len(packed):
            raise ValueError("facets need distinct proper regions in pattern order")


def compiled_probes(problem: Problem, plan: Plan, generator: random.Random) -> Iterator[tuple[int, float]]:
    """Random subtrees, each as one of its regions, drawn by weight, and the sum of their weights.

    A single descent has a heavy tail. Following both sides of most cuts spends the samples where the tree is deep, and
    stays unbiased even as that chance changes, because each weight uses the chance in force at its cut.
    """
    driver, keep_both, origin = Driver(problem, plan), 0.0, pack([0], problem.neurons)
    state, tuned = generator.getrandbits(63), False
    while True:
        driver.begin(layout.SAMPLES, origin, (1 << problem.neurons) - 1)
        driver.walk.set(keep_both=keep_both, random=state, limit=driver.space.most_found)
        pieces, status, began = [], layout.BATCH_FULL, time.monotonic()
        while status == layout.BATCH_FULL:
            status = driver.advance()
            pieces.append(driver.space.take_found())
            driver.walk.set(keep_both=0.0)
        if status == layout.CRAMPED:  # the same choices again, or deep subtrees would be missed
            driver.grow()
            continue
        packed, weights = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
        sums, slow = np.cumsum(weights), time.monotonic() - began > PROBE_SECONDS
        keep_both, state = float(np.clip(keep_both + (-0.02 if slow else 0.02), 0, 1)), generator.getrandbits(63)
        tuned = tuned or slow or keep_both == 1
        if tuned:
            yield unpack(packed[np.searchsorted(sums, generator.random() * sums[-1])], problem.neurons), sums[-1]
