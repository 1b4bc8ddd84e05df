"""Ranges of patterns as streams of batches, from either engine."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from pspace.exact.rationals import Vector
from pspace.geometry.batch import Batch, joined
from pspace.geometry.columns import Meter
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.search.engines import Engine, filtered
from pspace.search.reference import Search
from pspace.support.fallbacks import Fallbacks
from pspace.support.pace import Pace

if TYPE_CHECKING:
    from pspace.search.engines import CompiledSearch, Kernel

BATCH_SECONDS = 0.02
WORKING_COPIES = 8
UNPROVED_FACES = (
    "floats cannot prove some regions of lower dimension, as at near-ties or on a box of 63 or more dimensions; "
    "definitions that see only proper regions do not need them"
)


class Portions:
    """Cuts batches into parts, and learns from the columns that were taken of each how large the next may be."""

    def __init__(self, memory: int, pace: Pace) -> None:
        self._memory, self._pace = memory, pace

    def of(self, batch: Batch) -> Iterator[Batch]:
        meter = batch.problem.derived(Meter)
        for rows in self._pace.slices(len(batch)):
            before = meter.bytes
            yield batch[rows]
            # Working a column out takes several times the memory of the result.
            self._pace.most = max(
                1, self._memory * (rows.stop - rows.start) // (WORKING_COPIES * (meter.bytes - before) + 1)
            )


class Stream:
    """The regions at positions from `start` up to `stop`, in order, the same from every engine.

    A batch comes about every `BATCH_SECONDS` or sooner, even if it is empty, so that a consumer can stop or split.
    If it `may_count`, some proper regions may be in no batch, and are added to `unlisted` instead.
    """

    def __init__(
        self,
        problem: Problem,
        start: int = 0,
        stop: int | None = None,
        *,
        lower_dimensional: bool = False,
        may_count: bool = False,
    ) -> None:
        self.problem = problem
        self.position = start  # every region before it is in a batch that has been yielded, or unlisted
        self.unlisted, self._may_count = 0, may_count and not problem.required
        self.stop = 1 << problem.neurons if stop is None else stop
        self.decisions = self.abstentions = 0  # the compiled filter's questions, and those that it passed on
        self._lower_dimensional = lower_dimensional
        self._compiled: CompiledSearch | None = None
        self._exact: Search | None = None
        self._objectives: tuple[Sequence[Vector], Sequence[Any]] = (), ()

    def __iter__(self) -> Iterator[Batch]:
        found = filtered(self.problem, lambda: self.position < self.stop, self._reference_batch, self._kernel_batches)
        with closing(found):
            for batch in found:
                if self.position >= self.stop:  # the last batch's columns can have this kernel
                    found.close()
                    self._compiled = None
                yield batch

    def skip_below(self, weights: Sequence[Vector], bars: Sequence[Any]) -> None:
        """Allow the search to leave out regions on which each of these mixes of the outputs stays below its bar.

        The bars may be raised at any time, but the weights must stay.
        """
        self._objectives = weights, bars
        if self._compiled:
            self._compiled.objectives = self._objectives

    def _reference_batch(self) -> Batch:
        self._exact = self._exact or Search(
            self.problem, self.position, self.stop, lower_dimensional=self._lower_dimensional
        )
        return self._exact_batch(self._exact)

    def _kernel_batches(self, kernel: "Kernel") -> Iterator[Batch]:
        self._exact = None
        self._compiled = kernel.search(self.position, self.stop, lower_dimensional=self._lower_dimensional)
        self._compiled.objectives, self._compiled.may_count = self._objectives, self._may_count
        self._compiled.is_long = self.problem.derived(Engine).exact_seconds == math.inf
        for batch in self._gathered(self._compiled_batches(self._compiled)):
            self.decisions, self.abstentions = kernel.decisions, kernel.abstentions
            yield batch
        self._compiled = None

    def _exact_batch(self, search: Search) -> Batch:
        found, deadline = [], time.monotonic() + BATCH_SECONDS
        for step in search.steps():
            if step:
                found.append(step)
            if time.monotonic() > deadline:
                break
        self.position = search.position
        packed = pack((position for position, _ in found), self.problem.neurons)
        return Batch(self.problem, packed, np.array([dimension for _, dimension in found], np.int32))

    def _compiled_batches(self, compiled: "CompiledSearch") -> Iterator[Batch]:
        for piece in compiled.pieces():
            if isinstance(piece, Search):
                self._exact = piece
                while piece.position < piece.stop:
                    with self.problem.derived(Fallbacks).timed(UNPROVED_FACES):
                        batch = self._exact_batch(piece)
                    yield batch
                self._exact = None
            else:
                self.position, self.unlisted = compiled.position, compiled.unlisted
                yield Batch(self.problem, *piece)
        self.position = self.stop
        yield Batch(self.problem, pack([], self.problem.neurons), np.zeros(0, np.int32))

    def _gathered(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Join the small batches that come between the kernel's returns."""
        waiting: list[Batch] = []
        deadline = time.monotonic() + BATCH_SECONDS
        for batch in batches:
            waiting.append(batch)
            if len(batch) > 1000 or time.monotonic() > deadline or self.position >= self.stop:
                yield joined(waiting)
                waiting, deadline = [], time.monotonic() + BATCH_SECONDS

    def split(self) -> tuple[int, int] | None:
        """Give up the largest branch not yet entered, and all after it. Returns that range, if there is one."""
        searches = [search for search in (self._compiled, self._exact) if search]
        for position in (position for search in searches for position in search.branches()):
            if self.position < position < self.stop:
                given, self.stop = (position, self.stop), position
                for search in searches:
                    search.stop = min(search.stop, position)
                return given
        return None
