"""What the kernel can be asked about a folded problem, in the patterns of the whole network."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from pspace.exact.rationals import Array, Vector
from pspace.model.patterns import pack, packed_of, pattern_order, unpack, words_of
from pspace.model.problem import Problem
from pspace.search.kernel.folds import Folds, Recent, StandInKernel
from pspace.search.kernel.parts import PartedKernel
from pspace.search.kernel.queries import CompiledSearch
from pspace.search.modular import ModularCircuit
from pspace.search.reference import Search
from pspace.support.errors import InputError

MOST_LISTED, PROBES_OF_A_CELL = 50_000, 64  # which take about as long

# Some rows of packed regions, the kernel of the whole stand-in that has them, and their patterns in that.
Group: TypeAlias = tuple[slice, StandInKernel, Array]


class FoldedKernel(PartedKernel):
    def __init__(self, problem: Problem, folds: Folds) -> None:
        assert folds.root
        self.problem, self._folds, self.root = problem, folds, StandInKernel(folds.root)
        self._kernels = Recent[StandInKernel]()

    def search(self, start: int, stop: int, *, lower_dimensional: bool) -> "FoldedSearch":
        self.decisions = self.abstentions = 0
        return FoldedSearch(self, start, stop, lower_dimensional=lower_dimensional)

    def below(self, kernel: StandInKernel, position: int, *, is_proper: bool = True) -> StandInKernel | None:
        fold = self._folds.below(kernel, position, is_proper=is_proper)
        return fold and self._kernels.recalled(id(fold), lambda: StandInKernel(fold), lambda _: 50_000 + fold.size)

    def groups(self, packed: Array, kernel: StandInKernel | None = None, first: int = 0) -> Iterator[Group]:
        """Of patterns in order. Those that lie in the cell of no whole stand-in are left out."""
        kernel = kernel or self.root
        places, neurons = kernel.problem.places, kernel.problem.neurons
        small = places.narrowed(packed)
        cuts = np.flatnonzero((small[1:] != small[:-1]).any(axis=1)) + 1
        if kernel.problem.is_whole:
            cuts = np.arange(places.rows_at_once, len(packed), places.rows_at_once)
        for start, stop in pairwise([0, *cuts.tolist(), len(packed)] if len(packed) else []):
            if kernel.problem.is_whole:
                yield slice(first + start, first + stop), kernel, small[start:stop]
                continue
            cell = unpack(small[start], neurons), True
            if cell in kernel.cells(lower_dimensional=False) and (inner := self.below(kernel, cell[0])):
                yield from self.groups(packed[start:stop], inner, first + start)

    def across(self, packed: Array, masks: Array) -> tuple[Array, Array]:
        """The pattern beyond each facet, whose region and mask are given, and whether it is proved.

        The stand-in's rounded weights suggest it. Lemma: no region but the neighbour agrees outside the mask.
        """
        found, order, proved = packed.copy(), pattern_order(packed), np.zeros(len(packed), bool)
        for rows, kernel, small in self.groups(packed[order]):
            stand_in, places = kernel.problem, kernel.problem.places
            marks = words_of(places.narrowed(masks[order[rows]]))
            if (words := stand_in.derived(ModularCircuit).across(words_of(small), marks, stand_in.axes)) is not None:
                found[order[rows]] = places.widened(packed_of(words))
        changes = found ^ packed
        likely = np.flatnonzero(changes.any(axis=1) & ~(changes & ~masks).any(axis=1))
        order = likely[pattern_order(found[likely])]
        for rows, kernel, small in self.groups(found[order]):
            if (kernel.problem.places.widened(small) == found[order[rows]]).all():
                proved[order[rows]] = kernel.has_regions(np.unique(small, axis=0))
        return found, proved

    def probes(self, generator: random.Random) -> Iterator[tuple[int, float]]:
        """Like `Kernel.probes`. Each takes one of the cells of a stand-in that is not whole, and folds there."""
        if (root := self.root).problem.is_whole:
            yield from ((root.problem.places.position(small), weight) for small, weight in root.probes(generator))
        while True:
            kernel: StandInKernel | None = root
            weight, seconds = 1.0, 0.0
            while kernel and not kernel.problem.is_whole:
                cells, chances = kernel.cells(lower_dimensional=False), kernel.chances.tolist()
                (drawn,) = generator.choices(range(len(cells)), chances)
                kernel, weight = self.below(kernel, cells[drawn][0]), weight / chances[drawn]
                seconds += weight * kernel.fold.seconds if kernel else 0.0
            if not kernel:
                raise InputError("the network's values on this domain are too large to sample in floats")
            self._folds.guesses.append(seconds)
            position, regions = _drawn(kernel, generator)
            yield kernel.problem.places.position(position), weight * regions


def _drawn(kernel: StandInKernel, generator: random.Random) -> tuple[int, float]:
    """A region in a whole stand-in's cell, and about how many there are. Most probes of a stand-in miss that cell."""
    start, stop = kernel.fold.within(kernel.fold.start, kernel.fold.stop)
    listed = pack([], kernel.problem.neurons)
    for packed, _, _ in kernel.regions(kernel.search(start, stop, lower_dimensional=False)):
        if len(listed := np.concatenate([listed, packed])) > MOST_LISTED:
            found = [each for each in islice(kernel.probes(generator), PROBES_OF_A_CELL) if start <= each[0] < stop]
            positions, weights = zip(*found, strict=True) if found else ((start,), (0.0,))
            return generator.choices(positions, weights if any(weights) else None)[0], sum(weights) / PROBES_OF_A_CELL
    return (unpack(generator.choice(listed), kernel.problem.neurons) if len(listed) else start), len(listed)


class FoldedSearch:
    """It serves in the place of a `CompiledSearch`, but lists all the regions that it does not skip."""

    may_count, is_long, unlisted = False, False, 0

    def __init__(self, kernel: FoldedKernel, start: int, stop: int, *, lower_dimensional: bool) -> None:
        self._kernel, self.position, self.stop, self._lower_dimensional = kernel, start, stop, lower_dimensional
        self.objectives: tuple[Sequence[Vector], Sequence[Any]] = (), ()
        self._waiting: list[tuple[StandInKernel, list[tuple[int, bool]]]] = []  # the cells to come, the next one last
        self._current: tuple[StandInKernel, CompiledSearch] | None = None

    def branches(self) -> Iterator[int]:
        for kernel, cells in self._waiting:
            inside = [start for small, _ in cells if (start := kernel.problem.places.position(small)) < self.stop]
            yield from inside[(len(inside) - 1) // 2 :][:1]
        if self._current:
            yield from map(self._current[0].problem.places.position, self._current[1].branches())

    def pieces(self) -> Iterator[tuple[Array, Array] | Search]:
        yield from self._entered(self._kernel.root)
        while self._waiting and self.position < self.stop:
            kernel, cells = self._waiting[-1]
            if not cells:
                self._waiting.pop()
                continue
            (small, is_proper), places = cells.pop(), kernel.problem.places
            start = places.position(small)
            self.position, end = min(max(self.position, start), self.stop), start + (1 << places.free)
            yield pack([], self._kernel.problem.neurons), np.zeros(0, np.int32)  # a fold takes a while
            if self.position < self.stop and (inner := self._kernel.below(kernel, small, is_proper=is_proper)):
                yield from self._entered(inner)
            elif self.position < self.stop:
                end = min(end, self.stop)
                yield Search(self._kernel.problem, self.position, end, lower_dimensional=self._lower_dimensional)
                self.position = min(end, self.stop)
        self.position = self.stop

    def _entered(self, kernel: StandInKernel) -> Iterator[tuple[Array, Array]]:
        start, stop = kernel.fold.within(self.position, known_stop := self.stop)
        if not kernel.problem.is_whole:
            cells = kernel.cells(lower_dimensional=self._lower_dimensional)
            self._waiting.append((kernel, [cell for cell in reversed(cells) if start <= cell[0] < stop]))
            return
        places, decisions, abstentions = kernel.problem.places, self._kernel.decisions, self._kernel.abstentions
        self._current = kernel, (search := kernel.search(start, stop, lower_dimensional=self._lower_dimensional))
        search.objectives = kernel.problem.with_lower_bars(*self.objectives)
        for small, dimensions, _ in kernel.regions(search):
            self._kernel.decisions = decisions + kernel.decisions
            self._kernel.abstentions = abstentions + kernel.abstentions
            for first in range(0, len(small) or 1, places.rows_at_once):
                rows = slice(first, first + places.rows_at_once)
                if len(packed := places.widened(small[rows])):
                    self.position = unpack(packed[-1], len(places.fixed)) + 1
                yield packed, dimensions[rows]
            search.objectives = kernel.problem.with_lower_bars(*self.objectives)
            if self.stop != known_stop:
                search.stop = kernel.fold.within(0, known_stop := self.stop)[1]
        self._current = None
