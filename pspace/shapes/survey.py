"""Count keys and components from records, one window of fingerprints in each pass."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pspace.problem import Problem
from pspace.rationals import Array
from pspace.shapes import convexity
from pspace.shapes.adjacency import Joined
from pspace.shapes.cells import Cells, cached_cells
from pspace.shapes.closure import closed_components
from pspace.shapes.definition import Census, Components, Keyed
from pspace.shapes.keys import Window, keys_of
from pspace.shapes.pace import Pace, Pulse
from pspace.shapes.piles import Disk, Pile
from pspace.shapes.store import CHUNK_BYTES, END, Budget, Store
from pspace.shapes.workspace import Workspace


class Survey:
    """The census for `definitions` that need the same records. It has a `share` of the budgets for them.

    Half of each budget is for records. The rest is for the copy of a bucket that is being split, and for joining.
    """

    def __init__(
        self, definitions: Mapping[str, Keyed], problem: Problem, memory: int, disk: Disk, share: float, engine: str
    ) -> None:
        self.definitions, self.activity = definitions, ""
        self.regions = 0
        self._keys = keys_of(next(iter(definitions.values())), problem)
        joining = [each for each in definitions.values() if isinstance(each, Components)]
        self.joins = bool(joining)
        self._closed = any(each.closed for each in joining)
        self._convexity = any(each.convexity for each in joining) and len(problem.network.hidden) > 1
        self._budget = Budget(int(memory * share / 2), int(disk.budget * share / 2), min(memory // 32, CHUNK_BYTES))
        self._share = share
        self._space = Workspace(self._keys, engine, memory // 8, self._budget.chunk, disk, lambda: None)
        self._settled: Counter[str] = Counter()  # the fields of a Census, for the keys before the window
        self._flooded: dict[str, int] = {}  # closed components that are found but not settled, by a member's pattern
        self._thinned_to: WeakKeyDictionary[Pile, int] = WeakKeyDictionary()
        self._glimpsed: WeakKeyDictionary[Pile, tuple[int, int]] = WeakKeyDictionary()
        self._most_keys = 0
        self._begin((), 0)

    @property
    def finished(self) -> bool:
        return self._store.low == END and not self._path

    @property
    def piles(self) -> list[Pile]:
        return self._store.piles

    def window(self) -> Window:
        return Window(self._path, self._store.low, self._store.high)

    def add(self, words: Array) -> None:
        self._store.add(words.reshape(-1, self._keys.width))

    def make_room(self, pulse: Pulse) -> None:
        store = self._store
        self.activity = "making room"
        if store.overfull and not self.joins:
            self._thin(pulse)
        if not store.narrow(pulse):
            pile = store.piles[-1]
            if self._holds_one_key(pile, pulse):
                raise self._space.too_small(
                    f"a class of {len(pile):,} regions or more", int(4 * pile.size / self._share)
                )
            self._leave_to_fresh_hashes(pile.least)
        self.activity = ""

    def settle(self, pulse: Pulse) -> None:
        """Count the window's keys from the lowest up. Each step leaves a state that can be saved."""
        store, space, pace = self._store, self._space._replace(pulse=pulse), Pace(pulse)
        cell_at = cached_cells(self._keys.problem, space.engine, space.memory)
        while store.piles:
            self.activity = "comparing keys"
            piles = store.lowest(pulse)
            if len(piles[0]) <= store.chunk_rows:
                found = self._count_chunk(np.concatenate([pile.whole() for pile in piles]), pace, cell_at, space)
            elif self._holds_one_key(piles[0], pulse):
                found = Counter(keys=1) + self._count_components(piles[0], 1, cell_at, space)
            else:
                self._leave_to_fresh_hashes(piles[0].least)
                break
            self._settled += found
            self._flooded = {}
            store.remove(len(piles))
            pulse()
        self.activity = ""

    def next_pass(self) -> None:
        self._begin(*self._next_window())

    def census(self) -> Census:
        """The counts. Until the survey is finished, each is a lower bound."""
        settled, more = self._settled, sum(map(self._fingerprints_in, self.piles))
        self._most_keys = max(self._most_keys, settled["keys"] + more)
        more = self._most_keys - settled["keys"]
        return Census(
            self._keys.problem.network,
            self.regions,
            settled["keys"] + more,
            settled["components"] + more,
            settled["closed_components"] + more,
            settled["not_convex"],
        )

    def save(self, keeps_pass: bool) -> dict[str, Any]:
        path, low = (self._path, self._store.low) if keeps_pass else self._next_window()
        return {
            "path": path,
            "low": low,
            "crowded": keeps_pass and self._crowded,
            "store": self._store.save() if keeps_pass else None,
            "settled": self._settled,
            "flooded": self._flooded,
            "most_keys": self._most_keys,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._begin(tuple(saved["path"]), saved["low"])
        self._crowded, self._settled = saved["crowded"], Counter(saved["settled"])
        self._flooded, self._most_keys = saved["flooded"], saved["most_keys"]
        if saved["store"]:
            self._store.restore(saved["store"])

    def _begin(self, path: tuple[int, ...], low: int) -> None:
        self._path, self._crowded = path, False
        self._store = Store(self._keys.width, low, self._budget, self._space.disk, named=True)

    def _next_window(self) -> tuple[tuple[int, ...], int]:
        path, low = self._path, self._store.low
        if self._crowded:
            return (*path, low), 0
        while path and low == END:
            path, low = path[:-1], path[-1] + 1
        return path, low

    def _leave_to_fresh_hashes(self, fingerprint: int) -> None:
        """End the window before its lowest fingerprint, which too many keys share."""
        self._store.stop_at(fingerprint)
        self._crowded = True

    def _thin(self, pulse: Pulse) -> None:
        """Drop repeated keys from the buckets that have doubled since they were last thinned."""
        store, pace = self._store, Pace(pulse)
        for bucket in range(len(store.piles)):
            while len(pile := store.piles[bucket]) > 2 * self._thinned_to.get(pile, 0):
                thinned = store.new_pile()
                for records in store.chunks(pile, pulse):
                    thinned.append(self._keys.thinned(records, pace))
                    store.spill(thinned)
                store.piles[bucket] = thinned
                self._thinned_to[thinned] = len(thinned) if 2 * len(thinned) > len(pile) else 0
                pile.discard()

    def _holds_one_key(self, pile: Pile, pulse: Pulse) -> bool:
        pace, last = Pace(pulse), np.zeros((0, pile.width), np.uint64)
        for records in self._store.chunks(pile, pulse):
            if self._keys.changes(np.concatenate([last, records]), pace).any():
                return False
            last = records[-1:]
        return True

    def _fingerprints_in(self, pile: Pile) -> int:
        """A lower bound on the keys in a bucket. It is worked out afresh only once the bucket has grown enough."""
        rows, distinct = self._glimpsed.get(pile, (0, 0))
        if min(len(pile), 2 * self._store.chunk_rows) > (2 * rows if rows > 1 << 14 else rows):
            hashes = np.sort(next(pile.chunks(self._store.chunk_rows))[:, 0])
            distinct = 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))
            self._glimpsed[pile] = len(pile), distinct
        return distinct

    def _count_chunk(self, records: Array, pace: Pace, cell_at: Cells, space: Workspace) -> Counter[str]:
        indices, firsts = self._keys.classes(records, pace)
        alone, classes = len(records) - len(indices), int(np.count_nonzero(indices == firsts))
        members = Pile(self._keys.width, space.disk)
        members.append(np.column_stack([firsts.astype(np.uint64), records[indices, 1:]]))
        found = Counter(keys=alone + classes, components=alone, closed_components=alone)
        return found + self._count_components(members, classes, cell_at, space)

    def _count_components(self, members: Pile, classes: int, cell_at: Cells, space: Workspace) -> Counter[str]:
        """For the `members` of some `classes`, which their first words name."""
        if not self.joins or not classes:
            return Counter()
        self.activity = "joining regions across facets"
        joined = Joined(members, space)
        found = Counter(components=joined.forest.sets, closed_components=joined.forest.sets)
        if self._closed and joined.forest.sets > classes:
            self.activity = "joining components through closed sets"
            for name, components, example in joined.split_classes():
                if example not in self._flooded:
                    self._flooded[example] = len(set(closed_components(joined.placed(name), cell_at, space).values()))
                found["closed_components"] -= components - self._flooded[example]
        if self._convexity and convexity.affordable(self.regions, len(self._keys.problem.axes)):
            self.activity = "testing convexity"
            parts = defaultdict(set)
            for position, root in joined.placed():
                parts[root].add(position)
            several = (part for part in parts.values() if len(part) > 1)
            found["not_convex"] = sum(not convexity.is_convex(part, space) for part in several)
        return found
