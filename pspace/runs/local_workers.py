"""The two kinds of local worker: a thread of this process, and a process of its own."""

import pickle
import queue
import threading
from contextlib import suppress
from types import EllipsisType
from typing import IO, TypeAlias

from pspace.counting.workers import Call, CallResult
from pspace.runs.work import Failure, Job, Order, PickledJob, Report, TaskRunner
from pspace.support.stopping import giving_up_when

THREAD_NAME = "pspace-stream"

# A result, what went wrong, or None from a worker that died.
Reply: TypeAlias = Report | CallResult | Failure | BaseException | None
# Not a SimpleQueue, whose timeout can be lost to a signal on Python 3.11.
Replies: TypeAlias = queue.Queue[tuple["LocalWorker", Reply]]


class ThreadWorker:
    """Streams in a thread, so that the coordinator can stop and save during a compilation or a slow exact step."""

    def __init__(self, answers: Replies) -> None:
        self._inbox: queue.SimpleQueue[tuple[Job, Order] | None] = queue.SimpleQueue()
        self._hurried, self._dismissed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(answers,), name=THREAD_NAME, daemon=True)
        self._thread.start()

    def give(self, job: Job, task: Order) -> None:
        self._hurried.clear()
        self._inbox.put((job, task))

    def hurry(self) -> None:
        self._hurried.set()

    def dismiss(self) -> None:
        self._dismissed.set()
        self.hurry()
        self._inbox.put(None)

    def wait(self) -> None:
        self._thread.join(0.1)  # if it is still busy, it ends by itself after this batch

    def _serve(self, answers: Replies) -> None:
        runner = None
        while order := self._inbox.get():
            job, task = order
            try:
                if not runner or runner.job is not job:
                    if runner:
                        runner.close()
                    runner = TaskRunner(job)
                with giving_up_when(self._dismissed.is_set):
                    answers.put((self, runner.carry_out(task, self._hurried.is_set)))
            except BaseException as error:
                answers.put((self, error))


class ProcessWorker:
    """Streams in a fresh interpreter."""

    def __init__(self, answers: Replies) -> None:
        from pspace.support.subprocesses import start

        self._job: Job | None = None
        self._outbox: queue.SimpleQueue[PickledJob | Order | EllipsisType | None] = queue.SimpleQueue()
        self._process = start("pspace.runs.worker")
        # Each pipe has a thread, so that a slow worker never blocks the coordinator.
        threading.Thread(target=self._write, args=(self._process.stdin,), daemon=True).start()
        threading.Thread(target=self._read, args=(self._process.stdout, answers), daemon=True).start()

    def give(self, job: Job, task: Order) -> None:
        if job is not self._job:
            self._job = job
            self._outbox.put(job.pickled)
        self._outbox.put(task)

    def hurry(self) -> None:
        self._outbox.put(None)

    def dismiss(self) -> None:
        self._process.kill()
        self._outbox.put(...)

    def wait(self) -> None:
        self._process.wait()

    def _write(self, pipe: IO[bytes]) -> None:
        # A call's records may fail to load. The worker then ends, and in the end the thread meets the error itself.
        with suppress(Exception), pipe:
            while (order := self._outbox.get()) is not ...:
                pickle.dump(order.loaded() if isinstance(order, Call) else order, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()

    def _read(self, pipe: IO[bytes], answers: Replies) -> None:
        with suppress(Exception), pipe:  # an answer that was cut off can fail in any way
            while True:
                answers.put((self, pickle.load(pipe)))
        answers.put((self, None))


LocalWorker: TypeAlias = ThreadWorker | ProcessWorker
