"""Records within a memory and a disk budget, in buckets by the hash that is their first word.

Past both budgets, the range of hashes is narrowed. The caller then makes the records again for the rest of the range.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pspace.counting.spill import WORD, Contents, Disk, Piece, SpillBuffer, rows_of
from pspace.counting.workers import NO_WORKERS, Call, Deferred
from pspace.exact.rationals import Array

if TYPE_CHECKING:
    from pspace.counting.scratch import Scratch

END = 1 << 63  # every hash is less
BUCKETS = 32
CHUNK_BYTES = 16 << 20


class Budget(NamedTuple):
    """The bytes that a store may hold, and those of the rows that are worked on at once."""

    memory: int
    disk: int
    chunk: int


class Store:
    """The records whose hashes are from `low` up to `high`. Bucket k holds those from ``starts[k]`` on."""

    def __init__(self, width: int, starts: list[int], budget: Budget, disk: Disk) -> None:
        self.width, self.budget, self._disk = width, budget, disk
        self.starts, self.high = starts, END
        self.buffers = [self.new_buffer() for _ in starts]

    @property
    def chunk_rows(self) -> int:
        return max(16, self.budget.chunk // (8 * self.width))

    @property
    def low(self) -> int:
        return self.starts[0] if self.starts else self.high

    @property
    def size(self) -> int:
        return sum(buffer.size for buffer in self.buffers)

    @property
    def overfull(self) -> bool:
        return self.size > max(self.budget.memory, self.budget.disk)

    def new_buffer(self) -> SpillBuffer:
        return SpillBuffer(self.width, self._disk)

    def add(self, pieces: Iterable[Piece]) -> None:
        """Keep the rows that are in range. That is quick if they were `dealt` to the buckets as those are now."""
        low = self.low
        for piece in pieces:
            bucket = bisect_right(self.starts, piece.least)
            if low <= piece.least and piece.most < self.high and bucket == bisect_right(self.starts, piece.most):
                self.buffers[bucket - 1].add(piece)
            elif low <= piece.most and piece.least < self.high:
                rows = np.frombuffer(piece.data, WORD).reshape(-1, self.width)
                self.add(dealt(within(rows, low, self.high), self.starts))

    def spill(self, *extra: SpillBuffer) -> None:
        """Move to disk what is too much for the memory, with some buffers that are about to join."""
        buffers = [*self.buffers, *extra]
        held = sum(buffer.held for buffer in buffers)
        if held > self.budget.memory and self.budget.disk > self.budget.memory:
            for buffer in buffers:
                buffer.spill(in_background=self._disk.is_shared())
        elif held + sum(buffer.being_written for buffer in buffers) > 1.5 * self.budget.memory:
            for buffer in buffers:
                buffer.finish_writing()

    def narrow(self, scratch: "Scratch") -> bool:
        """Give up the highest hashes until the rest fit. Returns False if `low` alone has too many records."""
        while self.buffers:
            mixed = [k for k, buffer in enumerate(self.buffers) if buffer.least < buffer.most]
            largest = max(mixed, key=lambda k: self.buffers[k].size, default=None)
            crowded = self.overfull
            # Buckets are split early, while that is cheap, so that they are fine enough to give up one by one.
            if (
                largest is not None
                and len(self.buffers) < BUCKETS // 4
                and (crowded or len(self.buffers[largest]) > self.chunk_rows)
            ):
                self._split(largest, BUCKETS, scratch)
            elif not crowded:
                break
            elif len(self.buffers) > 1:
                self.buffers.pop().discard()
                self.high = self.starts.pop()
            elif (only := self.buffers[0]).least > self.low:
                self.buffers, self.high = [self.new_buffer()], only.least
                only.discard()
            else:
                return False
        self.spill()
        return True

    def drain(self, scratch: "Scratch", function: Callable[[Array], Any]) -> Iterator[Any]:
        """From the lowest hash up, yield the values of ``function(rows)`` for a chunk of buckets each.

        Those are then removed. It ends early at a bucket that has a single hash, and more rows than a chunk.
        """

        taken = 0  # the buckets that are in calls

        def calls() -> Iterator[tuple[int, Call]]:
            nonlocal taken
            while taken < len(self.buffers) and (buffers := self._chunk_from(taken, scratch)):
                taken += len(buffers)
                contents = (Deferred(buffer.contents()) for buffer in buffers)
                yield len(buffers), Call(_on_rows, function, self.width, *contents)

        workers = scratch.resources.workers if self.size > self.budget.chunk else NO_WORKERS
        for buckets, answer in workers.in_order(calls(), scratch.resources.chunks_away):
            yield answer.value
            self.remove(buckets)
            taken -= buckets
            scratch.poll()

    def remove(self, buckets: int | None = None) -> None:
        """Discard the first buckets, which raises `low`. By default all go, and it takes no more records."""
        for buffer in self.buffers[:buckets]:
            buffer.discard()
        del self.buffers[:buckets], self.starts[:buckets]

    def save(self, *, whole: bool = False) -> dict[str, Any]:
        return {"starts": self.starts, "high": self.high, "piles": [each.save(whole=whole) for each in self.buffers]}

    def restore(self, saved: dict[str, Any]) -> None:
        self.starts, self.high = [*saved["starts"]], saved["high"]
        self.buffers = [SpillBuffer(self.width, self._disk, each) for each in saved["piles"]]

    def _chunk_from(self, bucket: int, scratch: "Scratch") -> list[SpillBuffer]:
        """As many buckets as fit in a chunk together."""
        while len(first := self.buffers[bucket]) > self.chunk_rows and first.least < first.most:
            self._split(bucket, min(BUCKETS, 2 * len(first) // self.chunk_rows + 1), scratch)
        fitting = np.searchsorted(
            np.cumsum([len(buffer) for buffer in self.buffers[bucket:]]), self.chunk_rows, "right"
        )
        return self.buffers[bucket : bucket + int(fitting)]

    def _split(self, bucket: int, parts: int, scratch: "Scratch") -> None:
        buffer = self.buffers[bucket]
        with scratch.step("split", buffer.name) as step:
            smaller = step.store("parts", self.width, self._starts_within(bucket, parts), self.budget)
            for pieces in step.map("dealt", buffer, self.chunk_rows, dealt, lambda _: [smaller.starts], quick=True):
                smaller.add(pieces)
                self.spill(*smaller.buffers)
            step.hand_over("parts")
        self.starts[bucket : bucket + 1], self.buffers[bucket : bucket + 1] = smaller.starts, smaller.buffers
        buffer.discard()

    def _starts_within(self, bucket: int, parts: int) -> list[int]:
        buffer, rows = self.buffers[bucket], min(4 * parts, self.chunk_rows)
        places = range(0, len(buffer), max(rows, len(buffer) // 64))
        sample = np.sort(np.concatenate([buffer.read(slice(place, place + rows))[:, 0] for place in places]))
        quantiles = sample[np.arange(1, parts) * len(sample) // parts].tolist()
        # A hash that is the median, or fills a part, gets a bucket to itself. So every split makes progress.
        common = {int(sample[len(sample) // 2]), *(a for a, b in pairwise(quantiles) if a == b)}
        cuts = {*quantiles, *common, *(value + 1 for value in common)}
        start, end = [*self.starts, self.high][bucket : bucket + 2]
        return [start, *sorted(cut for cut in cuts if start < cut < end)]


def within(rows: Array, low: int, high: int) -> Array:
    """The rows whose hashes are from `low` up to `high`."""
    if (low, high) == (0, END):
        return rows
    return rows.compress((rows[:, 0] >= low) & (rows[:, 0] < high), axis=0)


def mixed(columns: list[Array] | Array) -> Array:
    """A hash of each row of some columns of words. A checkpoint among the joins holds these, so they may not change."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state ^= column
        for _ in range(2):
            state ^= state >> np.uint64(32)
            state *= np.uint64(0x9E3779B97F4A7C15)
    return state >> np.uint64(1)


def sharing_a_hash(hashes: Array) -> Array:
    """The indices of the hashes that occur more than once, ordered by hash and then by index."""
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return np.zeros(0, np.int64)
    # Sorting indices is far slower than sorting values, so a table of low bits first rules most of them out.
    table = np.zeros(16 << min(18, len(repeated).bit_length()), bool)
    low_bits = np.uint64(len(table) - 1)
    table[repeated & low_bits] = True
    likely = np.flatnonzero(table[(hashes & low_bits).view(np.int64)])
    likely = likely[np.argsort(hashes[likely], kind="stable")]
    same = hashes[likely[1:]] == hashes[likely[:-1]]
    return likely.compress(np.append(same, False) | np.append(False, same))


def dealt(rows: Array, starts: Sequence[int]) -> list[Piece]:
    """Rows in pieces, one for each of the buckets with these `starts` that gets any."""
    if len(starts) <= 1:
        return Piece.of(rows)
    buckets = np.searchsorted(np.array(starts[1:], WORD), rows[:, 0], "right").astype(np.uint16)
    ordered = rows.take(np.argsort(buckets, kind="stable"), axis=0)
    ends = np.cumsum(np.bincount(buckets)).tolist()
    return [piece for start, end in pairwise([0, *ends]) for piece in Piece.of(ordered[start:end])]


def _on_rows(function: Callable[[Array], Any], width: int, *buffers: Contents) -> Any:
    return function(rows_of(buffers, width))
