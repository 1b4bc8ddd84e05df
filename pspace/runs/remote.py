"""Workers behind a `concurrent.futures` executor, such as a Dask cluster's."""

import queue
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager, suppress
from typing import Any

from pspace.counting.collector import PassPlan
from pspace.counting.ranges import Range
from pspace.counting.workers import Call, CallResult
from pspace.runs.work import Failure, Job, Outcome, PickledJob, Receiver, Report, Task, TaskRunner, portable
from pspace.support.errors import InputError, PspaceError
from pspace.support.stopping import STOPPED

# A submitted task cannot be hurried, so tasks are short, and split, while work is scarce.
LONG_SECONDS, SHORT_SECONDS = 1.0, 0.1
TASKS_PER_WORKER = 2  # one waits its turn, which hides the round trip
MOST_SPLITS = 8
MOST_ATTEMPTS = 5
CONNECT_SECONDS = 30

_worker = threading.local()


class ExecutorError(PspaceError):
    """The executor takes or finishes no more work. What it did finish is saved."""

    exit_status = STOPPED


def carry_out(pickled: PickledJob, task: Task | Call) -> Report | CallResult | Failure:
    """Carry out a task in an executor's worker. It keeps no results, so it can be run twice."""
    try:
        receiver = vars(_worker).setdefault("receiver", Receiver())
        with closing(TaskRunner(receiver.open(pickled))) as runner:
            return runner.carry_out(task)
    except (Exception, SystemExit) as error:
        return Failure.of(error)


class ExecutorPool:
    """A `WorkerPool` on an executor, which stays the caller's."""

    def __init__(self, executor: Executor, size: int) -> None:
        self.size = size
        self._executor = executor
        self._out: dict[Future[Report | CallResult | Failure], tuple[Job, Task | Call]] = {}
        self._done: queue.Queue[Future[Report | CallResult | Failure]] = queue.Queue()
        self._attempts: Counter[Range | Call] = Counter()

    @property
    def size_for_calls(self) -> int:
        return max(self.size, 1)

    def take(self, job: Job, plan: PassPlan, waiting: list[Range]) -> list[Range]:
        places = TASKS_PER_WORKER * max(self.size, 1)
        unfilled = places - len(self._out) - len(waiting)
        # A small reserve replaces the ranges that end, so that most tasks can be long.
        splits = min(max(unfilled + self.size, 0), MOST_SPLITS)
        taken = []
        while waiting and len(self._out) < places:
            self._submit(job, Task(plan, waiting[0], SHORT_SECONDS if unfilled > 0 else LONG_SECONDS, splits))
            taken.append(waiting.pop(0))
        return taken

    def call(self, job: Job, waiting: list[Call]) -> None:
        while waiting:
            self._submit(job, waiting[0])
            del waiting[0]

    def outcome(self, seconds: float) -> Outcome | None:
        try:
            future = self._done.get(timeout=seconds)
        except queue.Empty:
            return None
        job, task = self._out.pop(future)
        work = task.range if isinstance(task, Task) else task
        if loss := "it was cancelled" if future.cancelled() else future.exception():
            self._attempts[work] += 1
            if self._attempts[work] >= MOST_ATTEMPTS:
                raise ExecutorError(f"the executor lost one task {MOST_ATTEMPTS} times: {loss!r}")
            return Outcome(job, task, None)
        self._attempts.pop(work, None)
        if isinstance(answer := future.result(), Failure):
            raise answer.exception()
        return Outcome(job, task, answer)

    def hurry(self) -> None:
        pass

    def close(self) -> None:
        for future in self._out:
            future.cancel()

    def _submit(self, job: Job, task: Task | Call) -> None:
        order = portable(task.loaded(), job) if isinstance(task, Call) else task
        try:
            future = self._executor.submit(carry_out, self._shipped(job), order)
        except InputError:
            raise
        except Exception as error:
            raise ExecutorError(f"the executor takes no more work: {error}") from error
        self._out[future] = job, task
        future.add_done_callback(self._done.put)

    def _shipped(self, job: Job) -> Any:
        return job.pickled


class DaskPool(ExecutorPool):
    """An `ExecutorPool` that follows a cluster as it grows and shrinks, and sends each job to it once."""

    def __init__(self, client: Any) -> None:
        super().__init__(client.get_executor(pure=False), 0)
        self._client = client
        self._stored: tuple[Job, Any] | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        super().close()

    def call(self, job: Job, waiting: list[Call]) -> None:
        import dask

        if waiting:  # a chunk of records is more than Dask likes to see in a task
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
                super().call(job, waiting)

    def _shipped(self, job: Job) -> Any:
        if not self._stored or self._stored[0] is not job:
            # The result of a task, unlike scattered data, is made again if its workers are lost.
            self._stored = job, self._client.submit(PickledJob, *job.pickled, pure=False)
        return self._stored[1]

    def _watch(self) -> None:
        while not self._closed.is_set():
            with suppress(Exception):  # a lost scheduler shows in the tasks
                self.size = sum(self._client.nthreads().values())
            self._closed.wait(1)


def pool_on(executor: Any, jobs: int | None, cores: int) -> ExecutorPool:
    if hasattr(executor, "get_executor"):
        return DaskPool(executor)
    if not hasattr(executor, "submit"):
        raise InputError(f"executor must be a Dask Client or a concurrent.futures executor, not {executor!r}")
    return ExecutorPool(executor, jobs or getattr(executor, "_max_workers", cores))


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    """A client of the scheduler at an address."""
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask; run `pip install ".[dask]"` in a clone of pspace') from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        yield client
    finally:
        with suppress(Exception):
            client.close(timeout=1)
