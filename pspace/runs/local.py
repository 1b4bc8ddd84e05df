"""The workers of this machine: one thread at first, and more processes once the job proves long."""

import queue
import time
from functools import cached_property

from pspace.counting.collector import PassPlan
from pspace.counting.ranges import Range
from pspace.counting.workers import Call
from pspace.runs.local_workers import LocalWorker, ProcessWorker, Replies, ThreadWorker
from pspace.runs.work import Failure, Job, Order, Outcome, Task, WarmUp, portable
from pspace.support.errors import InputError
from pspace.support.notes import note
from pspace.support.settings import cores

TASK_SECONDS = 0.25
# By then the thread has compiled the kernel, so that processes load it from the cache.
ALONE_SECONDS = 0.7
# With more workers, the thread stands down and leaves this interpreter to the coordinator.
MOST_WITH_THREAD = 4
MOST_LOSSES = 10  # in a row, for each worker


class LocalPool:
    """A `WorkerPool` that splits on demand: while one worker is idle, the others are hurried, and so give work away."""

    def __init__(self, jobs: int | None) -> None:
        self._answers: Replies = queue.Queue()
        self._thread = ThreadWorker(self._answers)
        self._processes: set[ProcessWorker] = set()
        self._asked = jobs
        # The last gets the first range, which goes on from its last task.
        self._idle: list[LocalWorker] = [self._thread]
        self._busy: dict[LocalWorker, tuple[Job, Order, float]] = {}
        self._unhurried: set[LocalWorker] = set()
        self._worked = 0.0
        self._losses = 0

    @cached_property
    def _jobs(self) -> int:
        """A small count ends before it needs to know the cores."""
        return self._asked or cores()

    @cached_property
    def _wanted(self) -> int:
        return self._jobs - 1 if self._jobs <= MOST_WITH_THREAD else self._jobs

    @property
    def size(self) -> int:
        return min(self._jobs, 1 + len(self._processes)) if self._processes else 1

    @property
    def size_for_calls(self) -> int:
        return 0 if self._jobs == 1 else self._jobs if self._wanted else self.size

    def take(self, job: Job, plan: PassPlan, waiting: list[Range]) -> list[Range]:
        free = self._free(job, self._worked)
        taken = []
        while free and waiting:
            self._idle.remove(worker := free.pop())
            taken.append(waiting.pop(0))
            # The first tasks are short, so that an early answer comes early.
            self._give(worker, job, Task(plan, taken[-1], min(TASK_SECONDS, self._worked)))
        if free:
            self.hurry()
        return taken

    def call(self, job: Job, waiting: list[Call]) -> None:
        # A call may be long, so the time of the thread's own counts before it ends.
        _, order, began = self._busy.get(self._thread, (None, None, 0.0))
        free = self._free(job, self._worked + (time.monotonic() - began if isinstance(order, Call) else 0))
        while free and waiting:
            self._idle.remove(worker := free.pop())
            self._give(worker, job, waiting.pop(0))

    def outcome(self, seconds: float) -> Outcome | None:
        try:
            worker, answer = self._answers.get(timeout=seconds)
        except queue.Empty:
            return None
        job, task, began = self._busy.pop(worker, (None, None, 0.0))
        if isinstance(answer, BaseException):
            raise answer
        if isinstance(answer, Failure):
            # The thread has run this job, so a failure to begin it is the new process's own.
            if not isinstance(task, WarmUp):
                raise answer.exception()
            self._stop_starting(answer.message)
        elif answer is None:
            self._forget(worker)
        else:
            self._idle.append(worker)
            # A compilation holds up a task, but says nothing about the job's length.
            self._worked += min(time.monotonic() - began, ALONE_SECONDS if isinstance(task, Call) else TASK_SECONDS)
        if not job or not task or isinstance(task, WarmUp) or isinstance(answer, Failure):
            return None
        if answer and worker is not self._thread:
            self._losses = 0
        return Outcome(job, task, answer)

    def hurry(self) -> None:
        while self._unhurried:
            self._unhurried.pop().hurry()

    def close(self) -> None:
        workers: list[LocalWorker] = [*self._processes, self._thread]
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.wait()

    def _free(self, job: Job, worked: float) -> list[LocalWorker]:
        """The workers that could begin now. After enough work, this also starts one more."""
        if worked >= ALONE_SECONDS and len(self._processes) < self._wanted:
            self._start_process(job)
        ready = sum(not isinstance(order, WarmUp) for _, order, _ in self._busy.values()) + len(self._idle)
        standing_down = ready > 1 and ready > self._jobs
        return [worker for worker in self._idle if not (standing_down and worker is self._thread)]

    def _give(self, worker: LocalWorker, job: Job, task: Order) -> None:
        self._busy[worker] = job, task, time.monotonic()
        self._unhurried.add(worker)
        worker.give(job, portable(task, job) if isinstance(task, Call) else task)

    def _start_process(self, job: Job) -> None:
        """Start one process. It warms up, so that it holds no range while it loads its libraries."""
        try:
            _ = job.pickled
            worker = ProcessWorker(self._answers)
        except (InputError, OSError) as error:
            self._stop_starting(str(error))
            return
        self._processes.add(worker)
        self._give(worker, job, WarmUp())

    def _forget(self, worker: LocalWorker) -> None:
        worker.dismiss()
        worker.wait()
        self._processes -= {worker}
        self._idle = [other for other in self._idle if other is not worker]
        self._losses += 1
        if self._losses >= MOST_LOSSES * self._jobs:
            self._stop_starting("they keep dying, perhaps for lack of memory")

    def _stop_starting(self, reason: str) -> None:
        if self._wanted:
            note(f"going on without new worker processes: {reason}")
        self._wanted = 0
