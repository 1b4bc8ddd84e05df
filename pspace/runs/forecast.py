"""The rate of a running count, and estimates of its share done and time left."""

import math
import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from random import Random
from typing import NamedTuple

import numpy as np

from pspace.counting.factors import Factor
from pspace.counting.ranges import Range
from pspace.exact.rationals import Array
from pspace.model.patterns import unpack
from pspace.runs.local_workers import THREAD_NAME
from pspace.runs.work import Job
from pspace.search.arrangement import is_arrangement
from pspace.search.descents import HEAVIEST, descents, flat_descents, likely_factors, unconditioned
from pspace.support.errors import PspaceError
from pspace.support.memory import searching_within

FIRST_SAMPLE_AFTER = 2.0
SHORTEST_SAMPLING, LONGEST_SAMPLING = 0.08, 1.0
# All the sampling stays within these shares of the time so far and of the whole pass, and within these seconds.
SHARE_OF_PAST, SHARE_OF_PASS, MOST_SAMPLING = 0.05, 0.005, 120.0
MOST_FACTORS = 8  # in one sample
RATE_SECONDS = 20.0
PERIODS = 6  # of the latest half of a pass, whose rates show how much the rate changes
UNSEEN_CHANGE = 0.3  # what the rate may change by beyond that, as a logarithm
EASING = 0.25  # the time left takes this share of the time so far to follow a jump


class Outlook(NamedTuple):
    """Regions a second lately, and for this pass the share done and the seconds left, with their likely range."""

    rate: float
    share: float | None = None
    seconds_left: float | None = None
    low: float | None = None
    high: float | None = None


class _Moment(NamedTuple):
    time: float
    regions: int
    remaining: list[Range]


class _Descents:
    """Positions in order, with their weights."""

    def __init__(self, found: list[tuple[int, float]]) -> None:
        self.found = sorted(found)
        self._positions, weights = [at for at, _ in self.found], np.array([weight for _, weight in self.found])
        scaled = weights / weights.max()
        self.regions, scaled = float(scaled.mean() * weights.max()), scaled / scaled.sum()
        self._sums = np.cumsum([(0, 0), *zip(scaled, scaled**2, strict=True)], axis=0)

    def share_in(self, ranges: list[Range]) -> tuple[float, float]:
        """The share of the regions that lie in some ranges, and the relative standard error of their number."""
        ends = np.array([[bisect_left(self._positions, end) for end in each] for each in ranges], int).reshape(-1, 2)
        share, squares = (self._sums[ends[:, 1]] - self._sums[ends[:, 0]]).sum(axis=0).tolist()
        more = 1 / (len(self.found) + 1)  # one more descent might have landed there, so the share is never zero
        share, squares = (1 - more) * share + more, (1 - more) ** 2 * squares + more**2
        return share, math.sqrt(max(0.0, squares / share**2 - more))


class Forecast:
    """Samples the search tree in the background, more as the run grows longer. A short run pays nothing."""

    def __init__(self, job: Job) -> None:
        self._problem, self._memory, self._began = job.problem, job.memory, time.monotonic()
        self._factors, self._first_pass = job.factors, True
        self._sampler: threading.Thread | None = None
        self._sampled = 0.0  # seconds
        self._descents: _Descents | None = None
        self.begin_pass()

    def prepare(self) -> None:
        """Take another sample, if it is time."""
        age = time.monotonic() - self._began
        if age < FIRST_SAMPLE_AFTER or (self._sampler and self._sampler.is_alive()):
            return
        if self._left:
            length = age + self._left[1][0]
        else:  # a pass that has gone on without a time left needs a finer sample
            length = math.inf if time.monotonic() > self._pass_began + FIRST_SAMPLE_AFTER else age
        owed = min(SHARE_OF_PAST * age, SHARE_OF_PASS * length, MOST_SAMPLING) - self._sampled
        seconds = min(max(self._sampled / 2, SHORTEST_SAMPLING), LONGEST_SAMPLING)
        if owed >= seconds or not self._sampled:
            self._sampled += seconds
            self._sampler = threading.Thread(target=self._take_sample, args=(seconds,), name=THREAD_NAME)
            self._sampler.start()

    def begin_pass(self) -> None:
        self._pass_began = time.monotonic()
        self._history: deque[_Moment] = deque()
        self._left: tuple[float, Array] | None = None  # the time of the last outlook, and its three times left

    def outlook(self, remaining: Iterable[Range], regions: int, first_pass: bool) -> Outlook:
        """After the first pass, `regions` is the total."""
        if self._factors and first_pass != self._first_pass:  # positions have another meaning now
            self._first_pass, self._descents, self._sampled = first_pass, None, 0.0
        regions = min(regions, int(HEAVIEST))
        now, sample = _Moment(time.monotonic(), regions, [*remaining]), self._descents
        age = now.time - self._pass_began
        self._remember(now, age)

        conditioned = bool(self._problem.required)
        total = sample.regions if sample and (first_pass or conditioned) else regions

        def done(moment: _Moment) -> float:
            """The regions searched. Where those are not counted, the sample must say how many they were."""
            if first_pass and not conditioned:
                return moment.regions
            return total * (1 - sample.share_in(moment.remaining)[0]) if sample else 0.0

        def rate(early: _Moment, late: _Moment) -> float:
            return max(0.0, done(late) - done(early)) / (late.time - early.time) if late.time > early.time else 0.0

        lately = rate(self._moment(now.time - RATE_SECONDS), now)
        if not sample or not now.remaining:
            return Outlook(lately)
        part, error = sample.share_in(now.remaining)
        ahead = part * total
        share = done(now) / (done(now) + ahead)
        marks = [*(self._moment(now.time - age / 2 * k / PERIODS) for k in range(PERIODS, 0, -1)), now]
        if not (usual := rate(marks[0], now)):
            return Outlook(lately, share)
        rates = [rate(early, late) for early, late in pairwise(marks) if early is not late]
        change = math.hypot(UNSEEN_CHANGE, float(np.std(rates)) / usual)
        down, up = (math.hypot(math.log(factor), change) for factor in likely_factors(error))
        left = min(ahead / usual, HEAVIEST) * np.exp([0, -down, up])
        return Outlook(lately, share, *self._eased(left, now.time, age).tolist())

    def _remember(self, now: _Moment, age: float) -> None:
        """Keep the moments that the rates need, a few hundred at most."""
        history = self._history
        if not history or now.time - history[-1].time > age / 200:
            history.append(now)
        while len(history) > 2 and now.time - history[1].time > max(RATE_SECONDS, age / 2):
            history.popleft()

    def _moment(self, latest: float) -> _Moment:
        return next((moment for moment in reversed(self._history) if moment.time <= latest), self._history[0])

    def _eased(self, left: Array, now: float, age: float) -> Array:
        """Count down from the last times left, and move only part of the way to the new ones."""
        if self._left:
            then, last = self._left
            part = min(1.0, (now - then) / (EASING * min(age, left[0])))
            left = np.maximum(last - (now - then), last / 2) ** (1 - part) * left**part
        self._left = now, left
        return left

    def _take_sample(self, seconds: float) -> None:
        """Its descents are weighed so that their mean is about the sum of all the factors' regions."""
        seed, first_pass, samples, began = time.monotonic_ns() % 2**32, self._first_pass, [], time.thread_time()
        chosen = Random(seed).sample(self._trees, min(len(self._trees), MOST_FACTORS))
        for problem, start, _ in chosen:
            descend = flat_descents if self._factors and first_pass and is_arrangement(problem) else descents
            try:
                with searching_within(self._memory):
                    packed, weights = descend(problem, seconds / len(chosen), seed)
            except PspaceError:  # a limit, which the search itself reports
                return
            positions = [start + (unpack(row, problem.neurons) << len(self._problem.required)) for row in packed]
            samples.append((positions, weights))
        if self._descents:  # one descent of a large network takes far longer than asked. The first also loads it
            self._sampled += max(time.thread_time() - began - seconds, 0)
        scale = sum(len(weights) for _, weights in samples) * len(self._trees) / len(chosen)
        found = [
            (position, weight * (scale / len(weights)))
            for positions, weights in samples
            for position, weight in zip(positions, weights.tolist(), strict=True)
        ]
        if first_pass == self._first_pass:
            self._descents = _Descents([*(self._descents.found if self._descents else ()), *found])

    @cached_property
    def _trees(self) -> list[Factor]:
        """Those that are searched. A count that lists its regions has one."""
        return self._factors.factors if self._factors else [Factor(unconditioned(self._problem), 0, False)]
