"""Why a run should stop early: a signal, or its time limit."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from pspace.runs.settings import check_seconds

STOPPED = 75  # the exit status of a run that can be resumed
SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP") if hasattr(signal, name)]


class Stop:
    """A flag that the run polls. A handler only sets it, so a signal never lands inside a merge or a save."""

    def __init__(self, time_limit: float | None = None) -> None:
        seconds = math.inf if time_limit is None else check_seconds(time_limit, "the time limit")
        self._deadline = time.monotonic() + seconds
        self.signal: signal.Signals | None = None

    @property
    def reason(self) -> str | None:
        if self.signal:
            return self.signal.name
        return "the time limit" if time.monotonic() >= self._deadline else None

    def request(self, number: int) -> None:
        self.signal = self.signal or signal.Signals(number)


@contextmanager
def handling(handler: Callable[[int], None], *, politely: bool) -> Iterator[None]:
    """Send the stopping signals to a handler. `politely` leaves alone those that the program has its own use for."""

    def handle(number: int, _frame: FrameType | None) -> None:
        handler(number)

    replaced = {}
    if threading.current_thread() is threading.main_thread():
        for number in SIGNALS:
            present = signal.getsignal(number)
            under_nohup = number.name == "SIGHUP" and present == signal.SIG_IGN
            if present in (signal.SIG_DFL, signal.default_int_handler) or not (politely or under_nohup):
                replaced[number] = signal.signal(number, handle)
    try:
        yield
    finally:
        for number, before in replaced.items():
            signal.signal(number, before)
