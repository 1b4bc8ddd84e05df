"""One stage's way through the records: cut them into lots of whole classes, and have each worked on once."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pspace.counting import checksums
from pspace.counting.scratch import Resources, Scratch
from pspace.counting.spill import Disk, SpillBuffer, with_checksum
from pspace.counting.stages import Found, Place, rows_done
from pspace.counting.workers import Call, CallPace, CallResult, Deferred, Hurried
from pspace.exact.rationals import Array
from pspace.support.errors import BudgetError
from pspace.support.stopping import Stopped, give_up_if_asked

FIRST_LOT = 64  # records
SHIFT_SECONDS = 2.0
WORK_PER_RESUMPTION = 10
WORKER_MEMORY = 64 << 20  # what a worker may use, like its batches, however many there are


class Lot(NamedTuple):
    segment: int
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def name(self) -> str:
        return f"lot {self.segment} {self.start}"


class Sweep:
    """Each record is at all times uncut, in a lot that is begun, or done. A begun lot has a step in `scratch`."""

    def __init__(self, segments: list[SpillBuffer], scratch: Scratch, saved: dict[str, Any] | None = None) -> None:
        self._segments, self._scratch, self._workers = segments, scratch, scratch.resources.workers
        saved = saved or {"cut": [0] * len(segments), "begun": [], "checksums": [0] * len(segments)}
        self._cut: list[int] = saved["cut"]  # for each segment, the rows that were put in lots
        self._checksums: list[int] = saved["checksums"]  # and what the finished lots add to its checksum
        self._begun = {Lot(*lot): 0.0 for lot in saved["begun"]}  # each with the seconds of workers' time in it
        self._uncut = sum(max(0, len(segment) - cut) for segment, cut in zip(segments, self._cut, strict=True))
        self._waiting = [*self._begun]
        self._away: dict[Lot, int] = {}  # with their bytes
        self._too_large: set[Lot] = set()
        self._pace = CallPace(self._workers, FIRST_LOT)

    @property
    def rows_left(self) -> int:
        steps = self._scratch.inner
        done = sum(min(lot.rows, rows_done(steps[lot.name])) for lot in self._begun if lot.name in steps)
        return self._uncut + sum(lot.rows for lot in self._begun) - done

    def save(self) -> dict[str, Any]:
        return {"cut": self._cut, "begun": [*self._begun], "checksums": self._checksums}

    def run(self, stage: Call, take: Callable[[Found], None], *, growth: int, divisible: bool, last: bool) -> None:
        """Give `take` the value of ``stage.function(records, scratch, *stage.arguments)`` for each lot.

        The work on a lot takes `growth` times its memory. If it is `divisible`, it can itself use the workers. The
        `last` sweep over some segments discards them as it goes.
        """
        self._stage, self._take, self._last = stage, take, last
        memory, chunk, *_ = self._scratch.resources
        self._memory = max(min(memory, WORKER_MEMORY), memory // self._workers.places)
        try:
            while self._begun or self._uncut:
                if not (self._waiting or self._uncut) or not self._has_room():
                    self._workers.wait()
                    continue
                largest = min(chunk, self._memory // growth)
                lot = self._waiting.pop() if self._waiting else self._next_lot(largest)
                if self._workers.size and self._suits_a_worker(lot, largest, divisible):
                    self._send(lot)
                else:
                    with self._scratch.step(lot.name) as step:
                        found = with_checksum(stage.function, self._reader(lot)(), step, *stage.arguments)
                    self._finish(lot, *found)
                    self._scratch.poll()
        except Exception:
            for number in {lot.segment for lot in self._begun}:  # damaged records can fail in any way
                self._segments[number].verify()
            raise

    def _has_room(self) -> bool:
        if not self._away:
            return True
        return len(self._away) < self._workers.places and sum(self._away.values()) < 2 * self._scratch.resources.memory

    def _next_lot(self, largest: int) -> Lot:
        """Whole classes, in `largest` bytes if there are several."""
        number = next(k for k, segment in enumerate(self._segments) if self._cut[k] < len(segment))
        segment, start, (memory, chunk, *_) = self._segments[number], self._cut[number], self._scratch.resources
        if self._workers.size:
            size = min(largest, 2 * memory // self._workers.places) // (8 * segment.width)
            size = min(size, self._pace.size(self._uncut))
        else:
            size = chunk // (8 * segment.width)
        if (stop := min(start + max(1, size), len(segment))) < len(segment):
            place = Place.of(segment.read(slice(stop, stop + 1)))
            stop -= int(place.number[0])
            stop += int(place.size[0]) if stop == start else 0
        if not start < stop <= len(segment):
            raise segment.damaged()
        self._cut[number], self._uncut = stop, self._uncut - (stop - start)
        self._begun[lot := Lot(number, start, stop)] = 0.0
        return lot

    def _suits_a_worker(self, lot: Lot, largest: int, divisible: bool) -> bool:
        """Whether it fits, and would not keep one worker busy long after the others are done."""
        step = self._scratch.inner.get(lot.name)
        if lot in self._too_large or self._bytes(lot) > largest or (step and step.size > self._memory):
            return False
        left = self._uncut + sum(each.rows for each in self._begun)
        lopsided = lot.rows * self._workers.size > left and self._pace.is_slow(lot.rows)
        return not (
            divisible and lopsided and Place.of(self._reader(lot._replace(stop=lot.start + 1))()).size[0] == lot.rows
        )

    def _send(self, lot: Lot) -> None:
        step, chunk = self._scratch.inner.get(lot.name), self._scratch.resources.chunk
        # Shifts grow, so even a hook that begins again each time gets to its end.
        seconds = max(SHIFT_SECONDS, math.sqrt(2 * SHIFT_SECONDS * self._begun[lot]))
        self._away[lot] = self._bytes(lot) + (step.size if step else 0)
        arguments = [self._stage.function, Deferred(self._reader(lot)), *self._stage.arguments]
        call = Call(_shift, self._memory, chunk, seconds, Hurried, step and step.snapshot(), *arguments)
        self._workers.submit(call, partial(self._receive, lot))

    def _receive(self, lot: Lot, answer: CallResult) -> None:
        del self._away[lot]
        self._begun[lot] += answer.seconds
        if answer.value is None:
            self._too_large.add(lot)
        elif isinstance(answer.value, dict):
            self._scratch.inner.setdefault(lot.name, Scratch(self._scratch.resources)).restore(answer.value)
        else:
            self._pace.learn(lot.rows, self._begun[lot])
            self._finish(lot, *answer.value)
            return
        self._waiting.append(lot)

    def _finish(self, lot: Lot, checksum: int, found: Found) -> None:
        segment = self._segments[lot.segment]
        checksum = checksums.times(checksums.shift(8 * segment.width * (len(segment) - lot.stop)), checksum)
        checksum ^= self._checksums[lot.segment]
        others = any(each.segment == lot.segment and each != lot for each in self._begun)
        if whole := self._cut[lot.segment] == len(segment) and not others:
            segment.check(checksum)
        self._take(found)
        self._checksums[lot.segment] = checksum
        del self._begun[lot]
        if step := self._scratch.inner.pop(lot.name, None):
            step.clear()
        if whole and self._last:
            segment.discard()

    def _reader(self, lot: Lot) -> Callable[[], Array]:
        return self._segments[lot.segment].reader(slice(lot.start, lot.stop))

    def _bytes(self, lot: Lot) -> int:
        return 8 * self._segments[lot.segment].width * lot.rows


def _shift(
    memory: int,
    chunk: int,
    seconds: float,
    hurried: Callable[[], bool],
    snapshot: dict[str, Any] | None,
    function: Callable[..., Found],
    records: Array,
    *arguments: Any,
) -> tuple[int, Found] | dict[str, Any] | None:
    """A worker's turn at a lot, with no disk. It returns the records' checksum and what was found.

    After about so many `seconds` it returns its state so far instead, and None if the work does not fit a worker.
    """
    began = last = time.monotonic()
    longest = 0.0  # between two polls. To get going again may take as long

    def poll() -> None:
        nonlocal last, longest
        longest, last = max(longest, (now := time.monotonic()) - last), now
        if hurried() or now - began > max(seconds, WORK_PER_RESUMPTION * longest):
            raise Stopped

    def idle_poll() -> None:
        give_up_if_asked()
        if hurried():
            raise Stopped

    scratch = Scratch(Resources(memory, chunk, Disk(0, None), poll, idle_poll=idle_poll))
    try:
        if snapshot:
            scratch.restore(snapshot)
        return with_checksum(function, records, scratch, *arguments)
    except Stopped:
        return scratch.snapshot()
    except BudgetError:
        return None
    finally:
        scratch.clear()
