"""A worker pool as a tally sees it, beside the ranges that the coordinator hands out itself."""

from collections import deque
from collections.abc import Callable

from pspace.counting.workers import Call, CallResult, Workers
from pspace.runs.work import Job, Outcome, WorkerPool


class Dispatcher(Workers):
    """Gives each call's answer to whoever made it. The outcomes of `ranges` wait until the tally can merge them."""

    def __init__(self, pool: WorkerPool, job: Job, wait: Callable[[], None]) -> None:
        self._pool, self._job, self._wait = pool, job, wait
        self._waiting: list[Call] = []
        self._unanswered: dict[Call, Callable[[CallResult], None]] = {}
        self.ranges: deque[Outcome] = deque()

    @property
    def size(self) -> int:
        return self._pool.size_for_calls

    @property
    def calls_out(self) -> int:
        return len(self._unanswered) - len(self._waiting)

    def submit(self, call: Call, then: Callable[[CallResult], None]) -> None:
        if not self.size:
            super().submit(call, then)
            return
        self._unanswered[call] = then
        self._waiting.append(call)
        self.hand_out()

    def wait(self) -> None:
        self._wait()

    def hand_out(self) -> None:
        self._pool.call(self._job, self._waiting)

    def receive(self, seconds: float) -> None:
        """Take the next outcome, if one comes within `seconds`."""
        outcome = self._pool.outcome(seconds)
        if not outcome or outcome.job is not self._job:  # an earlier count may have been answered early
            return
        if not isinstance(outcome.task, Call):
            self.ranges.append(outcome)
        elif isinstance(outcome.reply, CallResult):
            self._unanswered.pop(outcome.task)(outcome.reply)
        else:
            self._waiting.insert(0, outcome.task)
