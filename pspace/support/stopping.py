"""Why a run should stop early: a signal, or its time limit."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from pspace.support.settings import check_seconds

STOPPED = 75  # the exit status of a run that can be resumed
SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP") if hasattr(signal, name)]

_asked: ContextVar[Callable[[], object]] = ContextVar("asked", default=bool)


class Stopped(BaseException):
    """Unwinds work that is given up. It is no Exception, so that nothing takes it for a fault and goes on."""


@contextmanager
def giving_up_when(condition: Callable[[], object]) -> Iterator[None]:
    """Let this thread's longest steps, such as a compilation, raise Stopped once a condition holds."""
    token = _asked.set(condition)
    try:
        yield
    finally:
        _asked.reset(token)


def give_up_if_asked() -> None:
    if _asked.get()():
        raise Stopped


class Stop:
    """A flag that the run polls. A handler only sets it, so a signal never lands inside a merge or a save."""

    def __init__(self, time_limit: float | None = None) -> None:
        seconds = math.inf if time_limit is None else check_seconds(time_limit, "the time limit")
        self.deadline = time.monotonic() + seconds
        self.signal: signal.Signals | None = None

    @property
    def reason(self) -> str | None:
        if self.signal:
            return self.signal.name
        return "the time limit" if time.monotonic() >= self.deadline else None

    def request(self, number: int) -> None:
        self.signal = self.signal or signal.Signals(number)


@contextmanager
def handling(handler: Callable[[int], None], *, politely: bool, alarm: float = math.inf) -> Iterator[None]:
    """Send the stopping signals to a handler, and SIGALRM after `alarm` seconds.

    `politely` leaves alone those that the program has its own use for.
    """

    def take_over(number: int) -> None:
        undo.callback(signal.signal, number, signal.signal(number, lambda received, _: handler(received)))

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                present = signal.getsignal(number)
                under_nohup = number.name == "SIGHUP" and present == signal.SIG_IGN
                if present in (signal.SIG_DFL, signal.default_int_handler) or not (politely or under_nohup):
                    take_over(number)
            if alarm < 1e8 and hasattr(signal, "setitimer"):
                take_over(signal.SIGALRM)
                undo.callback(signal.setitimer, signal.ITIMER_REAL, 0)
                signal.setitimer(signal.ITIMER_REAL, alarm)
        yield
