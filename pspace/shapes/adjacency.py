"""Join the members of classes across the facets that they share.

Two proper regions share a facet just when both list the same mask of vanishing neurons, and their patterns agree
outside it. So the two sides of a facet make the same record, and sorting finds the pair.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pspace.patterns import unpack
from pspace.rationals import Array
from pspace.shapes import shortcuts
from pspace.shapes.forest import STEP, Forest
from pspace.shapes.piles import WORD, Pile
from pspace.shapes.store import END, Budget, Store, mixed
from pspace.shapes.workspace import Workspace


class Joined:
    """The components of some `members`: records whose first words name their classes, numbered in the pile's order."""

    def __init__(self, members: Pile, space: Workspace) -> None:
        self._members, self._space = members, space
        self.forest, low = Forest(len(members), space), 0
        self._pending: Array | None = None  # the members that may touch another, if that is known
        if members.size <= space.chunk:
            records = members.whole()
            self._pending = shortcuts.may_touch(records, space)
            many = np.count_nonzero(self._pending) > shortcuts.LARGE_CLASS
            if many and shortcuts.join_by_flips(records, self._pending, self.forest, space):
                return
        budget = Budget(space.memory, (space.disk.room - self.forest.disk_bytes) // 2, space.chunk)
        while low < END:
            store = Store(2 * members.width + 1, low, budget, space.disk)
            for sides in self._sides():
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

    def _sides(self) -> Iterator[Array]:
        """For each facet of each member: a hash, the member's number, its class, the mask, and the bits outside it."""
        for numbers, records in self._numbered():
            wanted = np.arange(len(records)) if self._pending is None else np.flatnonzero(self._pending[numbers])
            for rows, masks in self._space.facets(records, wanted):
                owners = records.take(rows, axis=0)
                columns = [owners[:, 0], *masks.T, *(owners[:, 1:] & ~masks).T]
                yield np.column_stack([mixed(columns), numbers[rows].astype(WORD), *columns])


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
