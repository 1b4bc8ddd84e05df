"""One count, from its last save to its end: hand out ranges, merge what comes back, and save."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pspace.counting.factor_tally import FactorTally, has_factors, other_factors
from pspace.counting.factors import Factors
from pspace.counting.ranges import Range, joined
from pspace.counting.tally import Tally
from pspace.definitions.definition import counts_every_region
from pspace.runs.checkpoint import Entry
from pspace.runs.checkpointer import Checkpointer
from pspace.runs.dispatcher import Dispatcher
from pspace.runs.forecast import Forecast
from pspace.runs.passes import PassWarning
from pspace.runs.result import Progress, Result
from pspace.runs.work import Job, Report, Task, WorkerPool
from pspace.search.points import glimpse, is_quick_to_glimpse
from pspace.support.errors import PspaceError
from pspace.support.notes import note
from pspace.support.stopping import STOPPED, Stop, Stopped, giving_up_when

POLL_SECONDS = 0.05
PROGRESS_SECONDS = 0.25
PLANNING_SECONDS = 1.0  # that even a stopped count may take to find its factors
GRACE_SECONDS = 0.3  # for workers to hand in what they have, after a stop
FEW_REGIONS, GLIMPSE_AFTER = 16, 1.0  # if a count is stopped with fewer, after so many seconds


@dataclass(frozen=True)
class Context:
    """What the counts of one run share."""

    pool: WorkerPool
    checkpointer: Checkpointer
    stop: Stop
    memory: int
    disk: int
    until: Callable[[Result], bool] | None
    progress: Callable[[int, Progress], None] | None


class _Answered(Exception):
    pass


def coordinate(number: int, job: Job, context: Context, *, first: bool) -> Result:
    """Find a job's factors, if it has any, and count. A count goes on as it began, and the reference engine lists."""
    entry, stop = context.checkpointer.entries.get(number), context.stop
    if has_factors(entry.tally) if entry else job.problem.engine != "reference":
        patience = time.monotonic() + PLANNING_SECONDS
        try:
            with giving_up_when(lambda: stop.reason and time.monotonic() > patience):
                job = replace(job, factors=Factors.of(job.definitions, job.problem))
        except Stopped:
            known = entry.progress.result if entry else Result({}, dict.fromkeys(job.definitions, (0, None)), False)
            return replace(known, stopped=stop.reason, checkpoint=context.checkpointer.path)
        if entry and not job.factors:
            raise other_factors()
    return Coordinator(number, job, context).run(first=first)


class Coordinator:
    """In a pass, each pattern is at all times waiting, out with a worker, or merged into the tally, and only one."""

    def __init__(self, number: int, job: Job, context: Context) -> None:
        checkpointer = context.checkpointer
        entry = checkpointer.entries.get(number)
        self._number, self._job, self._context = number, job, context
        self._dispatcher = Dispatcher(context.pool, job, self._wait)
        state = entry.tally if entry else None
        if job.factors:
            self._tally: Tally = FactorTally(job.factors, job.definitions, job.problem, state)
        else:
            self._tally = Tally(
                job.definitions,
                job.problem,
                memory=context.memory,
                disk=context.disk,
                folder=partial(checkpointer.spill_folder, number) if checkpointer.able else None,
                state=state,
                poll=self._poll,
                workers=self._dispatcher,
            )
        self._waiting = list(entry.remaining) if entry else self._tally.ranges
        self._out: set[Range] = set()
        self._began = time.monotonic() - (entry.progress.result.seconds if entry else 0)
        self._forecast = Forecast(job)
        self._pass_warning = PassWarning(job.definitions, job.problem, context.memory, context.disk)
        self._gathered = False
        self._next_progress = time.monotonic() + PROGRESS_SECONDS

    def run(self, *, first: bool) -> Result:
        """Count until the end, a stop, or an answer. A run's `first` count takes a step however soon it is stopped."""
        checkpointer = self._context.checkpointer
        try:
            if not first:
                self._poll()
            while not self._tally.finished:
                self._cover()
                self._work(self._tally.end_pass)
                self._waiting = self._tally.ranges
                self._forecast.begin_pass()
                if not self._tally.finished:
                    self._check_answer()
                    if checkpointer.path:
                        self._save()
            result = self._result()
            checkpointer.record(
                self._number, Entry(Progress(result, self._tally.regions, faces=self._tally.faces), [], b"")
            )
            if checkpointer.path:
                checkpointer.save()
                self._tally.committed()
            return result
        except _Answered:
            self._context.pool.hurry()
            if checkpointer.path:
                self._save()
            return self._result()
        except Stopped:
            if checkpointer.path or self._has_begun:
                self._save()
            if checkpointer.path and not self._tally.saved_all:
                note("--disk has no room to save the step under way, so it will begin again; give a larger --disk")
            return replace(
                self._glimpsed(self._result()), stopped=self._context.stop.reason, checkpoint=checkpointer.path
            )
        except PspaceError as error:
            if error.exit_status == STOPPED and (checkpointer.path or self._has_begun):
                self._save()
            raise
        finally:
            self._tally.close()

    def _glimpsed(self, result: Result) -> Result:
        """Where the search has not got far, a few points may prove more regions than it has found."""
        problem, definitions = self._job.problem, self._job.definitions
        plain = [label for label in result.bounds if counts_every_region(definitions[label])]
        parts = [problem, *(factor.problem for factor in self._job.factors.factors)] if self._job.factors else [problem]
        if problem.required or not plain or self._tally.regions >= FEW_REGIONS or result.seconds < GLIMPSE_AFTER:
            return result
        ready = max(filter(is_quick_to_glimpse, parts), key=lambda part: part.neurons, default=None)
        least = glimpse(ready).least if ready else 1  # no factor has more regions than the whole
        raised = {label: (max(result.bounds[label][0], least), result.bounds[label][1]) for label in plain}
        return replace(result, bounds=result.bounds | raised)

    @property
    def _has_begun(self) -> bool:
        """Whether this run has anything to lose."""
        untouched = joined([*self._waiting, *self._out]) == self._tally.ranges and not self._tally.regions
        return bool(self._context.checkpointer.entries) or not untouched

    def _cover(self) -> None:
        pool, plan = self._context.pool, self._tally.plan()
        self._check_answer()
        while self._waiting or self._out:
            self._out.update(pool.take(self._job, plan, self._waiting))
            if self._context.stop.reason:
                self._gather()
                self._merge()
                if self._waiting or self._out:
                    raise Stopped
                return
            self._dispatcher.receive(POLL_SECONDS)
            while self._merge():
                self._work(self._tally.make_room)
                plan = self._tally.plan()
                if self._waiting or self._out:
                    self._check_answer()
            self._attend()

    def _wait(self) -> None:
        """Wait for the tally's calls. After a stop, it may still use those that come in time."""
        if not self._context.stop.reason:
            self._dispatcher.hand_out()
            self._dispatcher.receive(POLL_SECONDS)
            self._dispatcher.hand_out()
            self._last_poll = time.monotonic()
            self._attend()
        elif self._gathered:
            raise Stopped
        else:
            self._gather()

    def _gather(self) -> None:
        """Give the workers one chance to hand in what they have."""
        if self._gathered:
            return
        self._gathered, dispatcher, deadline = True, self._dispatcher, time.monotonic() + GRACE_SECONDS
        self._context.pool.hurry()
        while (len(self._out) > len(dispatcher.ranges) or dispatcher.calls_out) and time.monotonic() < deadline:
            dispatcher.receive(max(0, deadline - time.monotonic()))

    def _merge(self) -> bool:
        """Account for the ranges that have come back, and say if there were any."""
        ranges = self._dispatcher.ranges
        if not ranges:
            return False
        while ranges:
            _, task, report = ranges.popleft()
            assert isinstance(task, Task)
            left = [task.range]
            if isinstance(report, Report):
                self._tally.merge(report.flush)
                self._job.fallbacks.tell(report.slow_reasons)
                left = report.left
            self._out.remove(task.range)
            self._waiting = [*left[:1], *self._waiting, *reversed(left[1:])]
        return True

    def _check_answer(self) -> None:
        if self._context.until and self._context.until(self._result(fresh=False)):
            raise _Answered

    def _work(self, step: Callable[[], None]) -> None:
        """Do the tally's own work. It stops at its next poll, or in the middle of a step if that is far off."""
        self._last_poll = time.monotonic()
        try:
            with giving_up_when(
                lambda: self._context.stop.reason and time.monotonic() > self._last_poll + GRACE_SECONDS
            ):
                step()
        except Stopped:
            self._gather()
            self._merge()
            raise

    def _poll(self) -> None:
        self._last_poll = time.monotonic()
        if self._context.stop.reason:
            raise Stopped
        self._attend()

    def _attend(self) -> None:
        """Save and show progress, when it is time."""
        checkpointer, show = self._context.checkpointer, self._context.progress
        self._job.fallbacks.tell()
        if checkpointer.due or (checkpointer.path and self._tally.save_due):
            self._save()
        if time.monotonic() >= self._next_progress and (show or checkpointer.path):
            progress = self._progress(fresh=False)
            if self._tally.regions or self._tally.faces:  # or else the kernel may still be compiling
                self._forecast.prepare()
            if not self._job.factors:
                self._pass_warning.check(progress)
            if show:
                show(self._number - 1, progress)
            self._next_progress = time.monotonic() + PROGRESS_SECONDS

    def _save(self) -> None:
        checkpointer, began = self._context.checkpointer, time.monotonic()
        if not checkpointer.able:
            return
        saved = self._tally.save()
        remaining = joined([*self._waiting, *self._out]) if saved.keeps_pass else self._tally.ranges
        checkpointer.record(self._number, Entry(self._progress(), remaining, saved.state))
        if checkpointer.save(began):
            self._tally.committed()

    def _result(self, *, fresh: bool = True) -> Result:
        return Result.of(self._tally.report(fresh=fresh), self._tally.finished, time.monotonic() - self._began)

    def _progress(self, *, fresh: bool = True) -> Progress:
        tally = self._tally
        outlook = self._forecast.outlook([*self._waiting, *self._out], tally.regions, not tally.passes)
        return Progress(
            self._result(fresh=fresh),
            tally.regions,
            outlook.rate,
            outlook.share,
            outlook.seconds_left,
            self._context.pool.size,
            tally.passes,
            tally.activity,
            *tally.activity_progress,
            faces=tally.faces,
            passes_expected=tally.passes_expected(outlook.share),
            seconds_left_low=outlook.low,
            seconds_left_high=outlook.high,
        )
