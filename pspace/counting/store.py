"""Records within a memory and a disk budget, in buckets by the hash that is their first word.

Past both budgets, the range of hashes is narrowed. The caller then makes the records again for the rest of the range.
"""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pspace.counting.spill import WORD, Disk, SpillBuffer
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

    def add(self, rows: Array) -> None:
        """Keep the rows that are in range."""
        _deal(within(rows, self.low, self.high), self.starts, self.buffers)

    def spill(self, *extra: SpillBuffer) -> None:
        """Move to disk what is too much for the memory, with some buffers that are about to join."""
        buffers = [*self.buffers, *extra]
        held = sum(buffer.held for buffer in buffers)
        if held > self.budget.memory and self.budget.disk > self.budget.memory:
            for buffer in buffers:
                buffer.spill()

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

    def lowest(self, scratch: "Scratch") -> list[SpillBuffer]:
        """The first few buckets, which fit in one chunk together, or else a single one that holds a single hash."""
        while len(first := self.buffers[0]) > self.chunk_rows and first.least < first.most:
            self._split(0, min(BUCKETS, 2 * len(first) // self.chunk_rows + 1), scratch)
        fitting = np.searchsorted(np.cumsum([len(buffer) for buffer in self.buffers]), self.chunk_rows, "right")
        return self.buffers[: max(1, int(fitting))]

    def remove(self, buckets: int) -> None:
        """Discard the first buckets, which raises `low`."""
        for buffer in self.buffers[:buckets]:
            buffer.discard()
        del self.buffers[:buckets], self.starts[:buckets]

    def stop_at(self, high: int) -> None:
        """Discard all records, and take no more. `low` becomes `high`."""
        self.remove(len(self.buffers))
        self.high = high

    def save(self) -> dict[str, Any]:
        return {"starts": self.starts, "high": self.high, "piles": [buffer.save() for buffer in self.buffers]}

    def restore(self, saved: dict[str, Any]) -> None:
        self.starts, self.high = saved["starts"], saved["high"]
        self.buffers = [self.new_buffer() for _ in self.starts]
        for buffer, state in zip(self.buffers, saved["piles"], strict=True):
            buffer.restore(state)

    def _split(self, bucket: int, parts: int, scratch: "Scratch") -> None:
        buffer = self.buffers[bucket]
        with scratch.step("split", buffer.name) as step:
            smaller = step.store("parts", self.width, self._starts_within(bucket, parts), self.budget)
            for _, rows in step.read("dealt", buffer, self.chunk_rows):
                smaller.add(rows)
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


def mixed(columns: list[Array]) -> Array:
    """A hash of each row of some columns of words."""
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


def _deal(rows: Array, starts: list[int], buffers: list[SpillBuffer]) -> None:
    if len(buffers) == 1:
        buffers[0].append(rows)
    elif len(rows):
        buckets = np.searchsorted(np.array(starts[1:], WORD), rows[:, 0], "right").astype(np.uint16)
        dealt = rows.take(np.argsort(buckets, kind="stable"), axis=0)
        ends = np.cumsum(np.bincount(buckets, minlength=len(buffers))).tolist()
        for buffer, (start, end) in zip(buffers, pairwise([0, *ends]), strict=True):
            buffer.append(dealt[start:end])
