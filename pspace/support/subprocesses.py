"""Fresh interpreters, for work that would hold this one for too long, or that should outlive it."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar, cast

from pspace.support.stopping import give_up_if_asked

T = TypeVar("T")

POLL_SECONDS = 0.05
PR_SET_PDEATHSIG = 1


def start(module: str, *arguments: str, stderr: int | None = None) -> "subprocess.Popen[bytes]":
    """Run a module, with pipes to it and from it. Unlike multiprocessing, this never imports the user's script."""
    environment = {
        **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=environment,
        process_group=0 if os.name == "posix" else None,  # Ctrl-C is for the parent alone
    )


def serve_parent(*, outlives: bool = False) -> tuple[IO[bytes], IO[bytes]]:
    """In a started module: take the two pipes, so that no other code reads or prints on them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a scheduler may send it to every process of a job
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if sys.platform == "linux" and not outlives:  # this works even inside a long call that holds the GIL
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
    return orders, answers


def call_apart(function: Callable[..., T], *arguments: Any, outlives: bool = False) -> T:
    """Call a function in another process, while this thread can still be stopped. Raises OSError if that fails.

    A stop ends that process, unless it `outlives` its caller.
    """
    order, answers = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL), list[bytes]()
    process = start(__name__, *["outlive"] * outlives, stderr=subprocess.DEVNULL)
    exchange = threading.Thread(target=lambda: answers.append(process.communicate(order)[0]), daemon=True)
    exchange.start()
    try:
        while exchange.is_alive():
            give_up_if_asked()
            exchange.join(POLL_SECONDS)
    finally:
        if not outlives:
            process.kill()
    if process.returncode:
        raise ChildProcessError(f"a subprocess ended with status {process.returncode}")
    return cast(T, pickle.loads(answers[0]))


if __name__ == "__main__":
    orders, answers = serve_parent(outlives="outlive" in sys.argv)
    function, arguments = pickle.load(orders)
    result = function(*arguments)
    with suppress(BrokenPipeError), answers:
        pickle.dump(result, answers, pickle.HIGHEST_PROTOCOL)
    os._exit(0)
