"""Join the members of classes across the facets that they share.

Two proper regions share a facet just when both list the same mask of vanishing neurons, and their patterns agree
outside it. So the two sides of a facet make the same record, and sorting finds the pair.
"""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pspace.errors import BudgetError
from pspace.patterns import pack, unpack
from pspace.rationals import Array
from pspace.shapes.keys import Keys
from pspace.shapes.pace import Pace, Pulse
from pspace.shapes.piles import WORD, Disk, Pile
from pspace.shapes.store import END, Budget, Store, sharing_a_hash
from pspace.stream import facets

LARGE_CLASS = 1 << 10  # most members of a larger one do touch another
STEP = 1 << 18  # members handled between two pulses


class Workspace(NamedTuple):
    """What the work on classes may use."""

    keys: Keys
    engine: str
    memory: int
    chunk: int  # the bytes of the rows that are worked on at once
    disk: Disk
    pulse: Pulse

    def too_small(self, task: str, needed: int) -> BudgetError:
        return BudgetError(
            f"{task} does not fit the budgets; run again with a --memory or --disk of at least {(needed >> 20) + 1}M"
        )


class Forest:
    """A union-find over ``range(size)``, for many pairs at once. The root of a set is its least member."""

    def __init__(self, size: int, space: Workspace) -> None:
        self.size, self.sets = size, size
        dtype = np.dtype(np.int32 if size < 1 << 31 else np.int64)
        self.disk_bytes = size * dtype.itemsize if size * dtype.itemsize > space.memory else 0
        if self.disk_bytes > space.disk.room:
            raise space.too_small(f"a class of {size:,} regions", 4 * self.disk_bytes)
        identity = (np.arange(start, min(size, start + STEP), dtype=dtype) for start in range(0, size, STEP))
        if not self.disk_bytes:
            self._parents: Array = np.arange(size, dtype=dtype)
            return
        # Writing every page first makes a full disk an error here, and not a signal later.
        with space.disk.writing(), tempfile.TemporaryFile(dir=space.disk.folder()) as file:
            for part in identity:
                file.write(part.data)
                space.pulse()
            file.flush()
            self._parents = np.memmap(file, dtype, "r+").view(np.ndarray)

    def roots(self, members: Array) -> Array:
        parents = self._parents
        found = parents[members]
        climbing = np.flatnonzero(parents[found] != found)
        while len(climbing):
            nodes = found[climbing]
            found[climbing] = parents[nodes] = above = parents[parents[nodes]]
            climbing = climbing[parents[above] != above]
        parents[members] = found
        return found

    def join(self, first: Array, second: Array) -> None:
        while len(first):
            first, second = self.roots(first), self.roots(second)
            apart = first != second
            first, second = np.maximum(first, second)[apart], np.minimum(first, second)[apart]
            np.minimum.at(self._parents, first, second)
            self.sets -= len(np.unique(first))


class Joined:
    """The components of some `members`: records whose first words name their classes, numbered in the pile's order."""

    def __init__(self, members: Pile, space: Workspace) -> None:
        self._members, self._space = members, space
        self.forest, low = Forest(len(members), space), 0
        budget = Budget(space.memory, (space.disk.room - self.forest.disk_bytes) // 2, space.chunk)
        while low < END:
            store = Store(2 * members.width + 1, low, budget, space.disk)
            for sides in self._sides(max(256, store.chunk_rows // 8)):
                store.add(sides)
                if not store.narrow(space.pulse):
                    raise space.too_small("the facets of one hash", 4 * store.size)
            while store.piles:
                piles = store.lowest(space.pulse)
                self.forest.join(*_pairs(np.concatenate([pile.whole() for pile in piles])))
                store.remove(len(piles))
                space.pulse()
            low = store.high

    def split_classes(self) -> list[tuple[int, int, str]]:
        """For each class with several components: its name, their number, and one member's pattern as text."""
        components: Counter[int] = Counter()
        examples: dict[int, str] = {}
        for numbers, records in self._numbered():
            roots = records[self.forest.roots(numbers) == numbers]
            names, firsts, counts = np.unique(roots[:, 0], return_index=True, return_counts=True)
            for name, first, count in zip(names.tolist(), firsts.tolist(), counts.tolist(), strict=True):
                if count > 1 or len(records) < len(self._members):
                    components[name] += count
                    examples.setdefault(name, roots[first, 1:].tobytes().hex())
        return [(name, count, examples[name]) for name, count in components.items() if count > 1]

    def placed(self, name: int | None = None) -> Iterator[tuple[int, int]]:
        """The position and the root of each member, or of each in one class."""
        keys = self._space.keys
        for numbers, records in self._numbered():
            chosen = slice(None) if name is None else records[:, 0] == name
            roots = self.forest.roots(numbers[chosen]).tolist()
            for done, (row, root) in enumerate(zip(keys.batch(records[chosen]).packed, roots, strict=True), 1):
                yield unpack(row, keys.problem.neurons), root
                if not done % 4096:
                    self._space.pulse()

    def _numbered(self) -> Iterator[tuple[Array, Array]]:
        done = 0
        for records in self._members.chunks(max(16, min(STEP, self._space.chunk // (8 * self._members.width)))):
            yield np.arange(done, done + len(records)), records
            done += len(records)
            self._space.pulse()

    def _sides(self, at_once: int) -> Iterator[Array]:
        """For each facet of each member: a hash, the member's number, its class, the mask, and the bits outside it."""
        space, pace = self._space, Pace(self._space.pulse, at_once)
        for numbers, records in self._numbered():
            order = np.lexsort(records[:, :0:-1].T)
            if len(records) == len(self._members):
                order = order[_may_touch(records, space)[order]]
            for part in pace.slices(len(order)):
                rows, packed = facets(space.keys.batch(records[order[part]]), space.engine)
                chosen, masks = order[part][rows], np.ascontiguousarray(packed).view(">u8").astype(WORD)
                owners = records.take(chosen, axis=0)
                columns = [owners[:, 0], *masks.T, *(owners[:, 1:] & ~masks).T]
                yield np.column_stack([_mixed(columns), numbers[chosen].astype(WORD), *columns])


def _may_touch(records: Array, space: Workspace) -> Array:
    """Which members of whole classes may share a facet with another. It takes far less time than finding facets.

    The first layer's neurons have the same hyperplanes everywhere, and a facet lies in at most one of those.
    """
    _, classes, sizes = np.unique(records[:, 0], return_inverse=True, return_counts=True)
    possible: Array = sizes[classes] > LARGE_CLASS
    small, problem = np.flatnonzero(~possible), space.keys.problem
    stage, hyperplanes = problem.circuit.hidden[0], Counter[tuple[int, ...]]()
    for neuron, form in enumerate(stage.weights.dense_numerators().tolist()):
        divisor = math.gcd(*form) * (1 if form > [0] * len(form) else -1) or 1
        hyperplanes[tuple(a // divisor for a in form)] += 1 << (problem.neurons - 1 - neuron)
    names, *words = records[small].T.copy()
    for others in pack((hyperplanes.total() - own for own in hyperplanes.values()), problem.neurons).view(">u8"):
        if np.count_nonzero(~possible) <= len(records) // 8:
            return np.ones(len(records), bool)  # too few are left to repay the search
        rest = [word & mask for word, mask in zip(words, others, strict=True) if mask]
        possible[small[sharing_a_hash(_mixed([names, *rest]))]] = True
        space.pulse()
    return possible


def _mixed(columns: list[Array]) -> Array:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed ^= column
        for _ in range(2):
            mixed ^= mixed >> np.uint64(32)
            mixed *= np.uint64(0x9E3779B97F4A7C15)
    return mixed >> np.uint64(1)


def _pairs(sides: Array) -> tuple[Array, Array]:
    """The numbers of the two members at each facet that has both sides here."""
    order = np.argsort(sides[:, 0])
    hashes = sides[:, 0][order]
    matches = np.flatnonzero(hashes[1:] == hashes[:-1])
    first, second = sides.take(order[matches], axis=0), sides.take(order[matches + 1], axis=0)
    if (first[:, 2:] != second[:, 2:]).any():  # two facets have one hash
        ordered = sides[np.lexsort(sides[:, 2:].T)]
        matches = np.flatnonzero((ordered[1:, 2:] == ordered[:-1, 2:]).all(axis=1))
        first, second = ordered[matches], ordered[matches + 1]
    return first[:, 1].astype(np.int64), second[:, 1].astype(np.int64)
