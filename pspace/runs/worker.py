"""A local worker process. It reads pickled orders from stdin, and writes pickled answers to stdout.

An order is a `Parcel`, a `Task` of the last parcel, or None, which hurries the task under way.
"""

import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from typing import IO, Any

PR_SET_PDEATHSIG = 1
PIPE_BYTES = 1 << 20


def main() -> None:
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Plugins must not read or print on the wire.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if sys.platform == "linux":
        _use_linux(answers)

    from pspace.runs.work import Failure, Parcel, Receiver, Walker

    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    hurried, receiver = threading.Event(), Receiver()
    threading.Thread(target=_listen, args=(orders, inbox, hurried), daemon=True).start()

    def answer(value: object) -> None:
        pickle.dump(value, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    with suppress(BrokenPipeError):
        try:
            while True:
                if isinstance(order := inbox.get(), Parcel):
                    walker = Walker(receiver.open(order))
                else:
                    answer(walker.advance(order, hurried.is_set))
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


def _use_linux(answers: IO[bytes]) -> None:
    """Die with the parent even inside a long call that holds the GIL, and send large flushes in fewer pieces."""
    import ctypes
    import fcntl

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
    with suppress(OSError):
        fcntl.fcntl(answers, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


if __name__ == "__main__":
    main()
