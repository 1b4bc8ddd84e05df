"""A local worker process. It reads pickled orders from stdin, and writes pickled answers to stdout.

A message is a `PickledJob`, an `Order` of the last such job, or None, which hurries the task under way.
"""

import os
import pickle
import queue
import sys
import threading
from contextlib import suppress
from typing import IO, Any

from pspace.support.notes import listening
from pspace.support.subprocesses import serve_parent

PIPE_BYTES = 1 << 20


def main() -> None:
    orders, answers = serve_parent()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # large flushes then go in fewer pieces
            fcntl.fcntl(answers, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    from pspace.runs.work import Failure, PickledJob, Receiver, TaskRunner

    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    hurried, receiver = threading.Event(), Receiver()
    threading.Thread(target=_listen, args=(orders, inbox, hurried), daemon=True).start()

    def answer(value: object) -> None:
        pickle.dump(value, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    with suppress(BrokenPipeError), listening(lambda _: None):  # the first process has said it all
        try:
            while True:
                if isinstance(order := inbox.get(), PickledJob):
                    runner = TaskRunner(receiver.open(order))
                else:
                    answer(runner.carry_out(order, hurried.is_set))
        except BaseException as error:
            answer(Failure.of(error))
    os._exit(1)


def _listen(orders: IO[bytes], inbox: queue.SimpleQueue[Any], hurried: threading.Event) -> None:
    """Pass orders on. The pipe closes when the parent dies, however it dies, and that ends this process."""
    try:
        while True:
            if (order := pickle.load(orders)) is None:
                hurried.set()
            else:
                hurried.clear()
                inbox.put(order)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
