"""What a compiled walk can be asked for: a range of regions, a list of target regions, or random probes."""

import random
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pspace.exact.forms import opposite
from pspace.exact.rationals import Array, Vector
from pspace.model.patterns import pack, position_of, unpack
from pspace.model.problem import Problem
from pspace.search.kernel import layout, walk
from pspace.search.kernel.coordinates import KernelCoordinates, coordinates_of, first_coordinates, most_reduced, reduced
from pspace.search.kernel.counting.cell_memory import counter_for
from pspace.search.kernel.driver import Driver
from pspace.search.kernel.geometry import Geometry
from pspace.search.kernel.rounding import RoundedProblem, round_problem
from pspace.search.kernel.stable import without_stable_neurons
from pspace.search.reference import Search
from pspace.support.stopping import give_up_if_asked

LOOSE = 1e-10  # an error that counts can bear, but that would leave few digits in the bound of a small volume
PROBE_SECONDS = 0.002
PROBE_EFFORT = 50_000  # after which a probe follows single descents


class CompiledSearch:
    """The regions of a range, like `Search`, in packed batches. A face that is not proved goes to a `Search`."""

    def __init__(self, driver: Driver, start: int, stop: int, *, lower_dimensional: bool) -> None:
        self.may_count, self.unlisted = False, 0  # as for a `Stream`
        self.is_long = False  # whether that is worth compiling for
        self.driver, self.problem, self.position, self.stop = driver, driver.problem, start, stop
        self._lower_dimensional = lower_dimensional
        self.objectives: tuple[Sequence[Vector], Sequence[Any]] = (), ()  # for `skip_below`, at any time

    def branches(self) -> Iterator[int]:
        """The positions of the cells that wait on the stack, the largest branch first."""
        memory = self.driver.memory
        for neuron in memory.cells["pending"][: max(memory.walk["top"], 0)].tolist():
            yield position_of((*memory.bits(neuron), 1)) << (self.problem.neurons - neuron - 1)

    def pieces(self) -> Iterator[tuple[Array, Array] | Search]:
        """Packed regions with their dimensions, and searches that the caller must exhaust before it goes on."""
        driver, neurons = self.driver, self.problem.neurons
        if self._lower_dimensional and driver.rounded.coordinates.conic:
            maxima = self.problem.circuit.maxima  # the origin's pattern is the first that there can be
            origin = sum(1 << (neurons - stop) for stop in maxima.stops.tolist()) if maxima else 0
            if self.position <= origin < self.stop:
                yield Search(self.problem, origin, origin + 1, lower_dimensional=True)
                self.position = origin + 1
        status, columns = layout.CRAMPED, ("patterns", "codimensions") if self._lower_dimensional else ("patterns",)
        while self.position < self.stop:
            skips_on_zonotope = self.objectives[0] and driver.rounded.zonotope
            if skips_on_zonotope and isinstance(driver, Kernel) and (whole := driver.whole):
                self.driver, driver, status = whole, whole, layout.CRAMPED  # only it can skip by the outputs
            if status == layout.CRAMPED:
                start = pack([self.position], neurons)
                driver.begin(columns, start, lower_dimensional=self._lower_dimensional)
                driver.end_at(self.stop - 1)
            driver.skip_below(*self.objectives)
            counter = counter_for(driver.memory, at_once=self.is_long) if self.may_count else None
            status = driver.advance()
            packed, *codimensions = driver.memory.take_columns()
            counted, after = counter.take() if counter else (0, 0)
            self.unlisted += counted
            listed = unpack(packed[-1], neurons) + 1 if len(packed) else 0
            self.position = self.stop if status == layout.DONE else max(self.position, listed, after)
            stop = self.stop
            yield packed, np.full(len(packed), self.problem.dimension - sum(codimensions), np.int32)
            if status == layout.TOUCHED and driver.memory.is_off_wanted():
                yield from self._below_touch()
            if status == layout.CRAMPED:
                driver.renew()
            elif self.stop != stop:
                driver.end_at(self.stop - 1)

    def _below_touch(self) -> Iterator[Search]:
        """The test in question is positive throughout the cell's interior, but may be zero on its rim."""
        node, memory = self.driver.exact_node(), self.driver.memory
        rim = node.cell.cut(opposite(self.driver.prefix.form(memory.neuron)))
        if (bits := memory.deciding_bits()) == node.bits:
            node = node._replace(bits=(bits := (*bits, 0)))
        start, end = ((position_of(bits) + k) << (self.problem.neurons - len(bits)) for k in range(2))
        start, end = max(start, self.position), min(end, self.stop)
        if rim and start < end and self.problem.admits(bits):
            yield Search(self.problem, start, end, lower_dimensional=True, root=node._replace(cell=rim))
            self.position = min(end, self.stop)


def prepare(problem: Problem) -> RoundedProblem | None:
    """Load the walk for a problem, and return it in floats. None if the kernel's proofs do not cover it."""
    if not (coordinates := first_coordinates(problem)):
        return None
    if rounded := (coordinates.is_wide and _reduced(problem, coordinates)) or round_problem(problem, coordinates):
        walk.compiled_walk(rounded.coordinates.compiled_size)
    return rounded


def _reduced(problem: Problem, whole: KernelCoordinates) -> RoundedProblem | None:
    """A wide box in the few directions that its neurons read, or at least those that are not stable."""
    if fewer := reduced(problem, whole):
        return round_problem(problem, fewer)
    if (settled := without_stable_neurons(problem, most_reduced(problem))) and (fewer := reduced(settled, whole)):
        return (rounded := round_problem(settled, fewer)) and replace(rounded, settled=settled)
    return None


class Kernel(Driver):
    """What the engine lends out."""

    geometry_type = Geometry

    def search(self, start: int, stop: int, *, lower_dimensional: bool) -> CompiledSearch:
        self.reset_statistics()
        return CompiledSearch(self, start, stop, lower_dimensional=lower_dimensional)

    def visit(
        self, targets: Array, columns: tuple[str, ...], prepare: Callable[[int], None] = lambda done: None
    ) -> Iterator[tuple[int, list[Array]]]:
        """Pieces of some columns at packed regions, each after the row of `targets` that it calls region 0.

        That row is given to `prepare` whenever the walk begins, which may be in new memory.
        """
        done = 0
        while done < len(targets):
            self.begin(columns, targets[done:], targets=len(targets) - done)
            prepare(done)
            status = layout.BATCH_FULL
            while status == layout.BATCH_FULL:
                status = self.advance()
                yield done, self.memory.take_columns()
            done += self.walk["visited"]
            if status == layout.CRAMPED:
                self.renew()
            elif done < len(targets):
                raise ValueError("the targets must be distinct proper regions in pattern order")

    def facets(self, packed: Array) -> Iterator[tuple[Array, Array, Array]]:
        """The row of each facet's region, the facets' masks, and the rows whose facets were not proved."""
        for first, (owners, masks, unproved) in self.visit(packed, ("facet_owners", "facet_masks", "facets_unproved")):
            yield first + owners, masks, first + unproved

    def geometries(self) -> Iterator[Geometry]:
        """Those to ask in turn about regions: one in coordinates that have the constant, and one with precise forms."""
        for precise in (False, True) if self.rounded.likely_error < LOOSE else (True,):
            if precise not in self._geometries:
                self._geometries[precise] = self._geometry(precise)
            if (geometry := self._geometries[precise]) and geometry.is_current and not geometry.is_loose:
                yield geometry

    @cached_property
    def _geometries(self) -> dict[bool, Geometry | None]:
        return {}

    def _geometry(self, precise: bool) -> Geometry | None:
        own = self.rounded.coordinates
        if not own.shows_nodes:
            return None
        is_partial = own.conic or own.generators is not None
        if not (precise or is_partial):
            return self.geometry_type(weakref.proxy(self))
        kernel = self._in(coordinates_of(self.given, affine=True) if is_partial else own, precise)
        return self.geometry_type(kernel) if kernel else None

    @cached_property
    def whole(self) -> "Kernel | None":
        """One in all the coordinates of a wide box."""
        return self._in(coordinates_of(self.given, affine=True), False)

    def _judge(self) -> int:
        """Next to a zonotope's rim, floats in all the box's coordinates are far quicker than the exact simplex."""
        is_plain = self.rounded.zonotope and not self.problem.circuit.maxima
        if is_plain and (whole := self._unconditioned_whole):
            bits = self.memory.bits(self.memory.neuron)
            off, on = (whole._has_cell((*bits, bit)) for bit in (0, 1))
            if (off and on) or not (self.walk["keeps_cells"] or self.walk["lower_dimensional"]):  # or a tie may matter
                assert off or on  # the cell has full dimension
                verdict = layout.BOTH if on and off else layout.ON if on else layout.OFF
                self.walk.set(answer=verdict, answer_tie=layout.NO_FACET)
                return verdict
        return super()._judge()

    @cached_property
    def _unconditioned_whole(self) -> "Kernel | None":
        coordinates = coordinates_of(self.given, affine=True)
        rounded = coordinates and round_problem(self.given, coordinates)
        return Kernel(self.given, replace(rounded, required=())) if rounded else None

    def _has_cell(self, prefix: tuple[int, ...]) -> bool:
        """Whether a prefix has a cell of full dimension. The walk goes only as far as its first question below it."""
        neurons, status = self.problem.neurons, layout.CRAMPED
        start = pack([position_of(prefix) << neurons - len(prefix)], neurons)
        while status != layout.DONE:
            if status == layout.CRAMPED:
                self.begin(("patterns",), start, item=0)
            self.effort = 1
            status = self.advance()
            if len(found := self.memory.take_columns()[0]):
                return unpack(found[0], neurons) >> neurons - len(prefix) == position_of(prefix)
            if status == layout.CRAMPED:
                self.renew()
            elif status != layout.DONE and self.memory.neuron >= len(prefix):
                return self.memory.bits(len(prefix)) == prefix
        return False

    def _in(self, coordinates: KernelCoordinates | None, precise: bool) -> "Kernel | None":
        rounded = coordinates and round_problem(self.given, coordinates, precise=precise)
        return Kernel(self.given, rounded) if rounded else None

    def probes(self, generator: random.Random) -> Iterator[tuple[int, float]]:
        """Random subtrees, each as one of its regions, drawn by weight, and the sum of their weights.

        A single descent has a heavy tail. Following both sides of most cuts spends the samples where the tree is
        deep, and stays unbiased even as that chance changes, because each weight uses the chance at its cut.
        """
        problem, keep_both = self.problem, 0.0
        origin = pack([0], problem.neurons)
        state, tuned = generator.getrandbits(63), False
        while True:
            self.begin(("patterns", "weights"), origin, seeking=0, sampling=1, keep_both=keep_both, random=state)
            self.effort = PROBE_EFFORT
            pieces, status, began = [], layout.BATCH_FULL, time.monotonic()
            while status == layout.BATCH_FULL:
                give_up_if_asked()
                status = self.advance()
                pieces.append(self.memory.take_columns())
                self.walk.set(keep_both=0.0)
            if status == layout.CRAMPED:  # the same choices again, or deep subtrees would be missed
                self.renew()
                continue
            packed, weights = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
            sums, slow = np.cumsum(weights), time.monotonic() - began > PROBE_SECONDS
            keep_both, state = float(np.clip(keep_both + (-0.02 if slow else 0.02), 0, 1)), generator.getrandbits(63)
            tuned = tuned or slow or keep_both == 1
            if tuned:
                drawn = packed[np.searchsorted(sums, generator.random() * sums[-1])] if len(sums) else origin[0]
                yield unpack(drawn, problem.neurons), float(weights.sum())
