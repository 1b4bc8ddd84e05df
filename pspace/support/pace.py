"""Long work in short slices, so that a run can stop between them."""

import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

Poll: TypeAlias = Callable[[], None]

SLICE_SECONDS = 0.1


class Pace:
    """Learns how many items of one kind of work fit in some `seconds`, up to `most`."""

    def __init__(
        self, poll: Poll = lambda: None, most: int = 1 << 20, seconds: float = SLICE_SECONDS, first: int = 1
    ) -> None:
        self._poll, self.most, self._seconds, self._size = poll, max(1, most), seconds, first

    def slices(self, items: int, done: int = 0) -> Iterator[slice]:
        """Slices that cover ``range(done, items)``, each timed until the next is asked for."""
        while done < items:
            size, start = min(self._size, items - done), time.monotonic()
            yield slice(done, done + size)
            done += size
            affordable = size * self._seconds / max(time.monotonic() - start, 1e-6)
            self._size = max(1, int(min(affordable, max(self._size, 8 * size), self.most)))
            self._poll()
