"""The time that goes to exact arithmetic in the place of the kernel, and telling the user once that is much."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pspace.support.notes import warn

SLOW_SECONDS, SLOW_SHARE = 2.0, 0.2  # of exact work for one reason, and of all the time, after which the user is told

_of_the_run: ContextVar["Fallbacks | None"] = ContextVar("fallbacks", default=None)


class Fallbacks:
    """A *reason* is a sentence that says why some work is exact, and what would help."""

    def __init__(self, _owner: object = None) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._under_way: dict[int, tuple[str, float]] = {}  # by thread
        self._began, self._told = time.monotonic(), set[str]()

    @contextmanager
    def timed(self, reason: str) -> Iterator[None]:
        """Time a step. In a run, it is the coordinator that tells the user, even while the step goes on."""
        book, thread, began = _of_the_run.get() or self, threading.get_ident(), time.monotonic()
        book._under_way[thread] = reason, began
        try:
            yield
        finally:
            book._under_way.pop(thread, None)
            book.seconds[reason] += time.monotonic() - began
        if book is self:
            self.tell()

    @contextmanager
    def for_a_run(self) -> Iterator[None]:
        """Take this thread's steps, whichever problem they belong to."""
        token = _of_the_run.set(self)
        try:
            yield
        finally:
            _of_the_run.reset(token)

    def slow_reasons(self) -> list[str]:
        now, seconds = time.monotonic(), dict(self.seconds)
        for reason, began in list(self._under_way.values()):
            seconds[reason] = seconds.get(reason, 0.0) + now - began
        enough = max(SLOW_SECONDS, SLOW_SHARE * (now - self._began))
        return [reason for reason, spent in seconds.items() if spent > enough]

    def tell(self, elsewhere: Iterable[str] = ()) -> None:
        """Each slow reason once, with those from other processes."""
        for reason in (*elsewhere, *self.slow_reasons()):
            if reason not in self._told:
                self._told.add(reason)
                warn(f"much of the work is in exact arithmetic, which is far slower, because {reason}")
