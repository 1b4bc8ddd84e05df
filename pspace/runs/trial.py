"""Time definitions by running them on a sample, with the collector and the tally of a real count."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from copy import copy
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from pspace.counting.collector import Collector
from pspace.counting.tally import DEFAULT_MEMORY, Tally
from pspace.definitions.definition import Definition, Keyed, keyed_among
from pspace.geometry.batch import Batch
from pspace.geometry.stream import Portions
from pspace.runs.sample import Sample
from pspace.support.errors import PluginError
from pspace.support.pace import Pace
from pspace.support.stopping import Stopped

T = TypeVar("T")

LEAST_SECONDS = 0.1  # or the fixed costs of a few regions would pass for their own
LAST_TRY = 0.2  # the share of its time that a trial's last and largest part of the sample should take
PARTS_OF_CLASSES = "A sample has only parts of classes, so the phases after the search are a rough guess."


class Later(NamedTuple):
    """The seconds of each phase after the search, and sentences on what the sample cannot tell of them."""

    seconds: dict[str, float]
    doubts: list[str]


class Trial:
    """One of the `teams` on a sample. Its figures are scaled up to the whole stream."""

    def __init__(self, team: Mapping[str, Definition], sample: Sample, seconds: float) -> None:
        self._team, self._sample, self._seconds = team, sample, max(seconds, LEAST_SECONDS)
        size, seconds, records = self._on_growing_parts(self._collect)
        self.seconds = seconds * self._scale(size)  # in one pass
        self.record_bytes = records * self._scale(size)

    def later(self) -> Later:
        """Each definition's hooks are timed apart, so that a slow one neither hides the others nor cuts them short."""
        keyed = keyed_among(self._team)
        phases, doubts = self._phases({label: _without_hooks(each) for label, each in keyed.items()})
        for label in (label for label, each in keyed.items() if each._hooks()):
            try:
                own, more = self._phases({label: keyed[label]})
            except PluginError as error:  # as it may, when it sees only part of a class
                own, more = {}, [f"The time leaves out the hooks of {label}, since on the sample {error}."]
            phases |= {phase: seconds for phase, seconds in own.items() if phase.endswith(f" {label}")}
            doubts += more
        return Later(phases, doubts)

    def _phases(self, team: Mapping[str, Definition]) -> Later:
        sample, classify = self._sample, partial(self._classify, team)
        size, _, (phases, ended) = self._on_growing_parts(partial(classify, self._seconds / 2))
        if sample.whole and size < sample.size:  # hooks may be far quicker on whole classes than on their parts
            _, (all_phases, all_ended) = classify(self._seconds, sample.part(sample.size))
            size, phases, ended = (sample.size, all_phases, True) if all_ended else (size, phases, ended)
        doubts = [] if sample.whole and size == sample.size else [PARTS_OF_CLASSES]
        if not ended:
            doubts.append(f"The sample was cut off while {[*phases][-1]}, so that may take far more time, or far less.")
        return Later({phase: seconds * self._scale(size) for phase, seconds in phases.items()}, doubts)

    def _scale(self, size: int) -> float:
        return self._sample.total / max(size, 1)

    def _on_growing_parts(self, work: Callable[[Batch], tuple[float, T]]) -> tuple[int, float, T]:
        """The size of the largest part that there is time for, and the seconds and the outcome of work on it."""
        size, enough = min(1, self._sample.size), LAST_TRY * self._seconds
        while True:
            began, part = time.monotonic(), self._sample.part(size)
            seconds, outcome = work(part)
            if time.monotonic() - began > enough or size == self._sample.size:
                began = time.monotonic()  # once more, since the first time may have compiled or loaded something
                seconds, outcome = min((seconds, outcome), work(part), key=lambda each: each[0])
            if (spent := time.monotonic() - began) > enough or size == self._sample.size:
                return size, seconds, outcome
            size = min(math.ceil(size * min(8, 1.5 * enough / max(spent, 1e-6))), self._sample.size)

    def _collect(self, part: Batch) -> tuple[float, int]:
        with closing(Tally(self._team, part.problem, disk=0)) as tally:
            return self._fill(self._team, tally, part)

    def _fill(self, team: Mapping[str, Definition], tally: Tally, part: Batch) -> tuple[float, int]:
        """The seconds that it takes, and the bytes of the records."""
        collector = Collector(team, part.problem, tally.plan())
        began = time.monotonic()
        for portion in Portions(DEFAULT_MEMORY // 8, Pace(first=16)).of(part):
            collector.consume(portion)
        tally.merge(flush := collector.flush())
        tally.make_room()
        return time.monotonic() - began, sum(len(piece.data) for pieces in flush.records.values() for piece in pieces)

    def _classify(
        self, team: Mapping[str, Definition], limit: float, part: Batch
    ) -> tuple[float, tuple[dict[str, float], bool]]:
        phases, ended, last = defaultdict[str, float](float), False, math.inf

        def poll() -> None:
            nonlocal last
            if (now := time.monotonic()) > last:
                phases[tally.activity] += now - last
                last = now
                if sum(phases.values()) > limit:
                    raise Stopped

        with closing(tally := Tally(team, part.problem, disk=0, poll=poll)), suppress(Stopped):
            self._fill(team, tally, part)
            last = time.monotonic()
            tally.end_pass()
            ended = True
        return sum(phases.values()), (phases, ended)


def _without_hooks(definition: Keyed) -> Keyed:
    idle = copy(definition)
    vars(idle)["select_groups"] = lambda groups: np.zeros(len(groups.sizes), bool)
    return idle
