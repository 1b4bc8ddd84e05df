"""The rate of a running count, and estimates of its share done and time left."""

import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import unpack
from pspace.runs.estimation import HEAVIEST
from pspace.runs.local_workers import THREAD_NAME
from pspace.runs.ranges import Range
from pspace.runs.work import Job
from pspace.search.descents import descents

FIRST_SAMPLE_AFTER = 2.0
SAMPLING_SHARE = 0.005  # of the time so far, whenever that has grown fourfold
SHORTEST_SAMPLING, LONGEST_SAMPLING = 0.08, 2.0
RATE_SECONDS = 20.0


class Forecast:
    """Samples the search tree in the background, more as the run grows longer. A short run pays nothing."""

    def __init__(self, job: Job) -> None:
        self._job, self._began = job, time.monotonic()
        self._next_sample = FIRST_SAMPLE_AFTER
        self._sampler: threading.Thread | None = None
        # Positions in order, and their weights. The sampler replaces both at once.
        self._sample: tuple[list[int], Array] = [], np.zeros(0)
        self._history: deque[tuple[float, float]] = deque()

    def prepare(self) -> None:
        """Take another sample, if it is time."""
        age = time.monotonic() - self._began
        if age >= self._next_sample and not (self._sampler and self._sampler.is_alive()):
            self._next_sample = 4 * age
            seconds = min(max(SAMPLING_SHARE * age, SHORTEST_SAMPLING), LONGEST_SAMPLING)
            self._sampler = threading.Thread(target=self._take_sample, args=(seconds,), name=THREAD_NAME)
            self._sampler.start()

    def begin_pass(self) -> None:
        self._history.clear()

    def outlook(
        self, remaining: Iterable[Range], regions: int, first_pass: bool
    ) -> tuple[float, float | None, float | None]:
        """The rate, the share done and the seconds left. After the first pass, `regions` is the total."""
        done, ahead, (positions, weights) = float(regions), None, self._sample
        if positions:
            spans = (weights[bisect_left(positions, start) : bisect_left(positions, stop)] for start, stop in remaining)
            ahead = float(sum(span.sum() for span in spans)) / len(positions)
            if not first_pass:
                ahead *= regions / float(weights.mean())
                done -= ahead
        rate = self._rate(done) if first_pass or positions else 0.0
        if ahead is None or not done + ahead:
            return rate, None, None
        return rate, done / (done + ahead), ahead / rate if ahead and rate else None

    def _rate(self, done: float) -> float:
        now = time.monotonic()
        self._history.append((now, done))
        while len(self._history) > 2 and now - self._history[1][0] > RATE_SECONDS:
            self._history.popleft()
        then, before = self._history[0]
        return max(0.0, done - before) / (now - then) if now > then else 0.0

    def _take_sample(self, seconds: float) -> None:
        problem = self._job.problem
        packed, weights = descents(problem, seconds, time.monotonic_ns() % 2**32)
        positions = [*self._sample[0], *(unpack(row, problem.neurons) for row in packed)]
        weights = np.concatenate([self._sample[1], np.minimum(weights, HEAVIEST)])
        self._sample = sorted(positions), weights[sorted(range(len(positions)), key=positions.__getitem__)]
