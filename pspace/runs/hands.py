"""The two kinds of local worker: a thread of this process, and a process of its own."""

import os
import pickle
import queue
import sys
import threading
from contextlib import suppress
from types import EllipsisType
from typing import IO, TypeAlias

from pspace.runs.work import Failure, Job, Parcel, Report, Task, Walker

THREAD_NAME = "pspace-stream"

# A report, what went wrong, or None from a worker that died.
Answer: TypeAlias = Report | Failure | BaseException | None
Answers: TypeAlias = queue.SimpleQueue[tuple["Hand", Answer]]


class ThreadHand:
    """Streams in a thread, so that the coordinator can stop and save during a compilation or a slow exact step."""

    def __init__(self, answers: Answers) -> None:
        self._inbox: queue.SimpleQueue[tuple[Job, Task] | None] = queue.SimpleQueue()
        self._hurried = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(answers,), name=THREAD_NAME)
        self._thread.start()

    def give(self, job: Job, task: Task) -> None:
        self._hurried.clear()
        self._inbox.put((job, task))

    def hurry(self) -> None:
        self._hurried.set()

    def dismiss(self) -> None:
        self.hurry()
        self._inbox.put(None)

    def wait(self) -> None:
        self._thread.join(0.1)  # if it is still busy, it ends by itself after this batch

    def _serve(self, answers: Answers) -> None:
        walker = None
        while order := self._inbox.get():
            job, task = order
            try:
                if not walker or walker.job is not job:
                    walker = Walker(job)
                answers.put((self, walker.advance(task, self._hurried.is_set)))
            except BaseException as error:
                answers.put((self, error))


class ProcessHand:
    """A fresh interpreter. Unlike multiprocessing's, it never imports the user's script, which so needs no guard."""

    def __init__(self, answers: Answers) -> None:
        import subprocess

        self._job: Job | None = None
        self._outbox: queue.SimpleQueue[Parcel | Task | EllipsisType | None] = queue.SimpleQueue()
        environment = {
            **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pspace.runs.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            process_group=0 if os.name == "posix" else None,  # Ctrl-C is for the coordinator alone
        )
        # Each pipe has a thread, so that a slow worker never blocks the coordinator.
        threading.Thread(target=self._write, args=(self._process.stdin,), daemon=True).start()
        threading.Thread(target=self._read, args=(self._process.stdout, answers), daemon=True).start()

    def give(self, job: Job, task: Task) -> None:
        if job is not self._job:
            self._job = job
            self._outbox.put(job.parcel)
        self._outbox.put(task)

    def hurry(self) -> None:
        self._outbox.put(None)

    def dismiss(self) -> None:
        self._process.kill()
        self._outbox.put(...)

    def wait(self) -> None:
        self._process.wait()

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while (order := self._outbox.get()) is not ...:
                pickle.dump(order, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()

    def _read(self, pipe: IO[bytes], answers: Answers) -> None:
        with suppress(Exception), pipe:  # an answer that was cut off can fail in any way
            while True:
                answers.put((self, pickle.load(pipe)))
        answers.put((self, None))


Hand: TypeAlias = ThreadHand | ProcessHand
