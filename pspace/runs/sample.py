"""Typical regions of a problem, in stretches of its stream, and what they say of the whole."""

import math
import time
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pspace.definitions.definition import Definition, no_regions
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch, joined
from pspace.geometry.stream import Stream
from pspace.model.patterns import packed_width, unpack
from pspace.model.problem import Problem
from pspace.search.descents import HEAVIEST, descents, faces_per_region, likely_factors
from pspace.search.engines import expect_much_work, search_clock

STRETCHES = 12
STRETCHES_SHARE = 0.25  # of the time to sample; the descents take the rest
PATIENCE = 5.0  # seconds for one descent, beyond a few times those to sample
MOST_BYTES = 32 << 20  # of the patterns in a sample


class Sample(NamedTuple):
    """Disjoint `stretches` of a stream, in order. It has about `total` regions, and its search takes `seconds`."""

    stretches: list[Batch]
    total: float
    seconds: float
    whole: bool  # whether the stretches are the whole stream

    @property
    def size(self) -> int:
        return sum(map(len, self.stretches))

    def part(self, size: int) -> Batch:
        """So many regions, as far as may be the same number from the front of each stretch."""
        ranks = np.concatenate([np.arange(len(stretch)) for stretch in self.stretches])
        return joined(self.stretches)[np.sort(np.argsort(ranks, kind="stable")[:size])]


class Sampler:
    """The `proper` regions number from `low` to `high`, most likely. `high` is None where the sample sets no limit."""

    low: int
    high: int | None

    def __init__(self, problem: Problem, seconds: float, seed: int) -> None:
        self.problem, self._seconds, self._seed = problem, seconds, seed
        self.descents, self.starts = 0, list[int]()
        self._none = no_regions(problem)
        self.proper = self._whole(0.0, lower_dimensional=False) or self._descend()
        if self.proper.whole:
            self.low, self.high = self.proper.size, self.proper.size

    def sample_for(self, definitions: Mapping[str, Definition]) -> Sample:
        """Of the stream that some definitions see."""
        return self.with_faces if any(each.lower_dimensional for each in definitions.values()) else self.proper

    @cached_property
    def with_faces(self) -> Sample:
        if self.proper.whole and (whole := self._whole(self._seconds / 2, lower_dimensional=True)):
            return whole
        stretches, cost = self._stretches(lower_dimensional=True)
        if (faces := faces_per_region(self.problem, self._seconds / 2, self._seed)) is None:
            proper = sum(len(stretch.proper()) for stretch in stretches)
            faces = (sum(map(len, stretches)) - proper) / max(proper, 1)
        total = min(self.proper.total * (1 + faces), HEAVIEST)
        return Sample(stretches, total, max(total * cost, self.proper.seconds), False)

    def _descend(self) -> Sample:
        expect_much_work(problem := self.problem)
        packed, weights = descents(
            problem, self._seconds * (1 - STRETCHES_SHARE), self._seed, PATIENCE + 4 * self._seconds
        )
        self.descents = len(weights)
        if not weights.any():  # under a condition
            self.low, self.high = 0, None
            return self._whole(self._seconds, lower_dimensional=False) or Sample([self._none], 0, 0.0, False)
        self._draw_starts(packed, scaled := weights / weights.max())
        stretches, cost = self._stretches(lower_dimensional=False)
        mean, seen = float(scaled.mean() * weights.max()), sum(map(len, stretches))
        error = float(scaled.std() / scaled.mean()) / math.sqrt(len(scaled))
        factors = likely_factors(math.hypot(error, 1 / len(scaled)))  # a few descents may agree by chance
        total, self.low, high = (min(max(round(mean * factor), seen), 2**problem.neurons) for factor in (1, *factors))
        self.high = None if len(weights) < 2 or weights.max() == HEAVIEST else high
        # Only the whole stream has whole classes, so it is worth a little more time.
        whole = total * cost < self._seconds / 2 and self._whole(self._seconds, lower_dimensional=False)
        return whole or Sample(stretches, total, total * cost, False)

    def _draw_starts(self, packed: Array, weights: Array) -> None:
        rows = np.random.default_rng(self._seed).choice(len(packed), STRETCHES, p=weights / weights.sum())
        self.starts = [unpack(row, self.problem.neurons) for row in packed[rows]]

    def _whole(self, seconds: float, *, lower_dimensional: bool) -> Sample | None:
        began, deadline, batches = search_clock(self.problem), time.monotonic() + seconds, []
        stream = Stream(self.problem, lower_dimensional=lower_dimensional)
        for batch in stream:
            batches.append(batch)
            if time.monotonic() >= deadline or self._too_many(batches, 1):
                break
        if stream.position < stream.stop:
            return None
        seconds, found = search_clock(self.problem) - began, joined(batches)
        if len(found) and not lower_dimensional:
            self._draw_starts(found.packed, np.ones(len(found)))
        stretches = [found[rows] for rows in np.array_split(np.arange(len(found)), STRETCHES)]
        return Sample(stretches, len(found), seconds, True)

    def _stretches(self, *, lower_dimensional: bool) -> tuple[list[Batch], float]:
        """They begin at regions that were drawn evenly, so the mean of their seconds for a region is the stream's."""
        seconds, ends = self._seconds * STRETCHES_SHARE, [*sorted(self.starts), 1 << self.problem.neurons]
        if not self.starts:
            return [self._none], 0.0
        found: dict[int, tuple[Batch, float]] = {}
        spent = 0.0
        for start in self.starts:
            if start not in found and (spent <= 1.5 * seconds or not found):
                began, stop = time.monotonic(), next(end for end in ends if end > start)
                stream = Stream(self.problem, start, stop, lower_dimensional=lower_dimensional)
                found[start] = self._stretch(stream, seconds / STRETCHES)
                spent += time.monotonic() - began
        costs, sizes = zip(*((found[at][1], len(found[at][0])) for at in self.starts if at in found), strict=True)
        # One that runs into the next at once has mostly timed its own way down the tree.
        cost = np.average(costs, weights=np.minimum(sizes, np.median(sizes)))
        return [found[start][0] for start in sorted(found)], float(cost)

    def _stretch(self, stream: Stream, seconds: float) -> tuple[Batch, float]:
        """Some regions, and the seconds for each. The first batch, which has the way down, counts only if it is all."""
        batches, times = list[Batch](), [search_clock(self.problem)]
        deadline = time.monotonic() + seconds
        for batch in stream:
            if batches or len(batch):
                batches.append(batch)
                times.append(search_clock(self.problem))
                if len(batches) > 1 and (time.monotonic() > deadline or self._too_many(batches, STRETCHES)):
                    break
        skipped = int(any(map(len, batches[1:])))
        return joined(batches), (times[-1] - times[skipped]) / sum(map(len, batches[skipped:]))

    def _too_many(self, batches: list[Batch], stretches: int) -> bool:
        return sum(map(len, batches)) * packed_width(self.problem.neurons) * stretches > MOST_BYTES
