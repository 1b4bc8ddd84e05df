"""How many passes a count's records will take within its budgets, and a note when that is many."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pspace.definitions.definition import Definition, keyed_among, teams
from pspace.model.patterns import packed_width
from pspace.model.problem import Problem
from pspace.runs.result import Progress
from pspace.runs.sample import Sampler
from pspace.runs.trial import Trial
from pspace.support.notes import note
from pspace.support.settings import size_text

FILLING = 0.9  # of a window's room, since it narrows by whole buckets
MANY_PASSES = 3
SAMPLE_SECONDS = 0.1


class Storage(NamedTuple):
    """What some records need."""

    passes: int
    disk: int  # the most bytes of them that are on disk at once, if the run saves
    one_pass: int  # the least --memory or --disk for a single pass


def storage(records: Sequence[float], memory: int, disk: int) -> Storage:
    """`records` has the bytes of each team that keeps any. They share half of the larger budget equally."""
    one_pass, budget = math.ceil(2 * len(records) * max(records, default=0)), max(memory, disk)
    passes = 1 if one_pass <= budget else math.ceil(one_pass / FILLING / budget)
    return Storage(passes, min(disk, round(sum(min(size, budget / 2 / len(records)) for size in records))), one_pass)


class PassWarning:
    """Says that a count will need many passes, as soon as it has a share done, and again if that triples."""

    def __init__(self, definitions: Mapping[str, Definition], problem: Problem, memory: int, disk: int) -> None:
        self._teams = teams(keyed_among(definitions))
        self._problem, self._budgets = problem, (memory, disk)
        # For each team and proper region: the most that a record takes, until a sample is worth its time.
        self._bytes = [16.0 + packed_width(problem.neurons)] * len(self._teams)
        self._sampled, self._worth_saying = False, MANY_PASSES

    def check(self, progress: Progress) -> None:
        if not progress.share:
            return
        scale = 1 if progress.passes else 1 / progress.share
        if not self._sampled:
            if self._storage((progress.regions + progress.faces) * scale).passes < MANY_PASSES:
                return
            self._sampled, sampler = True, Sampler(self._problem, SAMPLE_SECONDS, 0)
            trials = (Trial(team, sampler.sample_for(team), SAMPLE_SECONDS) for team in self._teams)
            self._bytes = [trial.record_bytes / sampler.proper.total for trial in trials]
        if (needs := self._storage(progress.regions * scale)).passes >= self._worth_saying:
            self._worth_saying, passes = MANY_PASSES * needs.passes, float(f"{needs.passes:.2g}")
            note(
                f"by an early estimate, this count needs about {passes:,g} passes over the regions, since its "
                f"records do not fit the budgets. With a --disk or --memory of about {size_text(needs.one_pass)} it "
                "would need one. A stopped run can resume with other budgets"
            )

    def _storage(self, regions: float) -> Storage:
        return storage([size * regions for size in self._bytes], *self._budgets)
