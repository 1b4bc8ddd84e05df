"""How a tally has its heavy work done: as calls, which any worker can make, any number of times."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from pspace.support.pace import SLICE_SECONDS

T = TypeVar("T")

CALL_SECONDS = 0.5
SHORTEST_CALL_SECONDS = 0.03  # a shorter one is not worth sending
CALLS_PER_WORKER = 2  # one waits its turn


class Hurried:
    """As an argument, this class stands for the worker's function that says whether the run wants to stop."""


class Deferred(NamedTuple):
    """An argument that must be read from disk. The thread that sends or makes the call does that."""

    read: Callable[[], Any]


class Call:
    """A module's function with arguments that it leaves as they are. `Keys` among them are made again in a worker."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def loaded(self) -> "Call":
        return Call(self.function, *(each.read() if isinstance(each, Deferred) else each for each in self.arguments))

    def make(self) -> "CallResult":
        began = time.monotonic()
        return CallResult(self.function(*self.loaded().arguments), time.monotonic() - began)


class CallResult(NamedTuple):
    value: Any
    seconds: float


class Workers:
    """With no workers, as here, each call is made on the spot."""

    @property
    def size(self) -> int:
        return 0

    @property
    def places(self) -> int:
        """The calls that should be under way at once."""
        return max(1, CALLS_PER_WORKER * self.size)

    def submit(self, call: Call, then: Callable[[CallResult], None]) -> None:
        """`then` gets the answer at most once: in `submit` or `wait`, or after a stop and before its save."""
        then(call.make())

    def wait(self) -> None:
        """Wait a moment for an answer. This is a poll."""

    def in_order(self, calls: Iterator[tuple[T, Call]], ahead: int) -> Iterator[tuple[T, CallResult]]:
        """The answers to some tagged calls. Up to `ahead` are under way, and a stop loses those."""
        line: deque[tuple[T, list[CallResult]]] = deque()
        while True:
            for tag, call in islice(calls, min(ahead, self.places) - len(line)):
                line.append((tag, []))
                self.submit(call, line[-1][1].append)
            if not line:
                return
            while not line[0][1]:
                self.wait()
            tag, (answer,) = line.popleft()
            yield tag, answer


NO_WORKERS = Workers()


class CallPace:
    """Learns how many items of one kind of work to give to a call. Calls shrink near the end, so all end together."""

    def __init__(self, workers: Workers, first: int = 1) -> None:
        self._workers, self._first, self._tried = workers, first, first
        self._items = self._seconds = 0.0

    def size(self, left: int) -> int:
        workers, rate = self._workers.size, self._items / max(self._seconds, 1e-6)
        if not rate:
            return self._first
        if not workers:
            return math.ceil(min(self._tried, rate * SLICE_SECONDS))
        fair = max(left / self._workers.places, rate * SHORTEST_CALL_SECONDS)
        return math.ceil(min(self._tried, rate * CALL_SECONDS, fair))

    def is_slow(self, items: int) -> bool:
        """Whether so many may take long enough to be worth sharing out."""
        return items > self._tried or items * self._seconds > 4 * SHORTEST_CALL_SECONDS * self._items

    def learn(self, items: int, seconds: float) -> None:
        memory = 1 - 1 / self._workers.places
        self._items, self._seconds = memory * self._items + items, memory * self._seconds + seconds
        self._tried = max(self._tried, 8 * items)

    def map(
        self, start: int, stop: int, most: int, ahead: int, call_for: Callable[[slice], Call]
    ) -> Iterator[tuple[slice, Any]]:
        """Slices that cover a range, in order, each with the value of its call."""

        def calls(start: int) -> Iterator[tuple[slice, Call]]:
            while start < stop:
                part = slice(start, start := min(stop, start + min(max(1, most), self.size(stop - start))))
                yield part, call_for(part)

        for part, answer in self._workers.in_order(calls(start), ahead):
            self.learn(part.stop - part.start, answer.seconds)
            yield part, answer.value
