"""Sort records into classes and components, and count those, one window of fingerprints in each pass."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pspace.counting.keys import KeyWindow, keys_of
from pspace.counting.lots import ListedGroup, Lot, ManyClasses, OneClass, recent_regions
from pspace.counting.scratch import Resources, Scratch, too_small
from pspace.counting.spill import Disk, SpillBuffer
from pspace.counting.states import States
from pspace.counting.store import CHUNK_BYTES, END, Budget, Store
from pspace.definitions.definition import Components, Keyed, blamed
from pspace.definitions.groups import Census, Groups
from pspace.exact.rationals import Array
from pspace.model.problem import Problem
from pspace.support.pace import Poll


class Classifier:
    """The census for `definitions` that need the same records. It has a `share` of the budgets for them.

    Half of each budget is for records. The rest is for the copy of a bucket that is being split, and for joining.
    """

    def __init__(
        self, definitions: Mapping[str, Keyed], problem: Problem, memory: int, disk: Disk, share: float, poll: Poll
    ) -> None:
        self.definitions, self.activity, self.regions = definitions, "", 0
        self._keys, self._share = keys_of(next(iter(definitions.values())), problem), share
        self._joins = any(isinstance(each, Components) for each in definitions.values())
        self.needs_whole_classes = self._joins or any(each._hooks() for each in definitions.values())
        self._budget = Budget(int(memory * share / 2), int(disk.budget * share / 2), min(memory // 32, CHUNK_BYTES))
        self.scratch = Scratch(Resources(memory // 8, self._budget.chunk, disk, poll))
        # What is known of the keys before the window: their number, their components, and what the hooks made of them.
        self._settled, self._totals = Counter[str](), States(definitions)
        self._most_keys = 0
        self._begin((), 0)

    @property
    def finished(self) -> bool:
        return self._store.low == END and not self._path

    @property
    def buffers(self) -> list[SpillBuffer]:
        return self._store.buffers

    def window(self) -> KeyWindow:
        return KeyWindow(self._path, self._store.low, self._store.high, self._keys.kind)

    def passes_left(self, share: float) -> int:
        """With this one, of which a `share` is merged. A window that has begun to narrow goes on at the same rate."""
        if self.finished:
            return 0
        if self._store.high == END:
            return 1
        return math.ceil((END - self._first) / max(1, share * (self._store.high - self._first)))

    def add(self, words: Array) -> None:
        self._store.add(words.reshape(-1, self._keys.width))

    def make_room(self) -> None:
        self.activity = "making room"
        if self._store.overfull and not self.needs_whole_classes:
            self._thin()
        if not self._store.narrow(self.scratch):
            buffer = self.buffers[-1]
            with self.scratch.step("crowded", [buffer.name, len(buffer)]) as step:
                if self._keys.all_equal(buffer, step):
                    raise too_small(f"a class of {len(buffer):,} regions or more", int(4 * buffer.size / self._share))
            self._leave_to_fresh_hashes(buffer.least)
        self.activity = ""

    def settle(self) -> None:
        """Count the window's keys from the lowest up, a lot at a time."""
        while self.buffers:
            self.activity = "comparing keys"
            buffers = self._next_lot()
            with self.scratch.step("lot", [buffer.name for buffer in buffers]) as step:
                if not (lot := self._sorted(buffers, step)):
                    self._leave_to_fresh_hashes(buffers[0].least)
                    break
                self._totals.add_saved(self._shown_to_hooks(lot, step).save())
            self._settled.update(keys=lot.classes, components=lot.components)
            self._store.remove(len(buffers))
            self.scratch.poll()
        self.activity = ""

    def next_pass(self) -> None:
        self._begin(*self._next_window())

    def census(self, label: str) -> Census:
        self._most_keys = max(self._most_keys, self._settled["keys"] + sum(map(self._fingerprints_in, self.buffers)))
        components = self._settled["components"] + self._most_keys - self._settled["keys"]
        return Census(
            self._keys.problem.network,
            len(self._keys.problem.axes) if self.regions else 0,  # the axes may take long to find
            self.regions,
            self._most_keys,
            components if isinstance(self.definitions[label], Components) else None,
            self._totals.merged.get(label),
        )

    def save(self, keeps_pass: bool, keeps_scratch: bool) -> dict[str, Any]:
        path, low = (self._path, self._store.low) if keeps_pass else self._next_window()
        return {
            "keys": self._keys.kind,
            "path": path,
            "low": low,
            "crowded": keeps_pass and self._crowded,
            "store": self._store.save() if keeps_pass else None,
            "scratch": self.scratch.save() if keeps_scratch else None,
            "settled": self._settled,
            "totals": self._totals.save(),
            "most_keys": self._most_keys,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._keys = self._keys.as_saved(saved.get("keys"))
        self._begin(tuple(saved["path"]), saved["low"])
        self._crowded, self._settled, self._most_keys = saved["crowded"], Counter(saved["settled"]), saved["most_keys"]
        self._totals.add_saved(saved["totals"])
        if saved["store"]:
            self._store.restore(saved["store"])
        if saved["scratch"]:
            self.scratch.restore(saved["scratch"])

    def _begin(self, path: tuple[int, ...], low: int) -> None:
        self._path, self._first, self._crowded = path, low, False
        self._store = Store(self._keys.width, [low], self._budget, self.scratch.resources.disk)
        self.scratch.clear()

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

    def _next_lot(self) -> list[SpillBuffer]:
        """A lot that was begun stays as it is, even if the budgets have changed."""
        if begun := self.scratch.inner.get("lot"):
            return self.buffers[: len(begun.subject)]
        return self._store.lowest(self.scratch)

    def _sorted(self, buffers: list[SpillBuffer], scratch: Scratch) -> Lot | None:
        """None for a buffer that has one fingerprint but several keys, and is too large to sort."""
        few = scratch.once("few", lambda: len(buffers[0]) <= self._store.chunk_rows)
        if not few and not self._keys.all_equal(buffers[0], scratch):
            return None
        self.activity = "joining regions across facets" if self._joins else self.activity
        if few:
            records = np.concatenate([buffer.whole() for buffer in buffers])
            return ManyClasses(records, self._keys, scratch, joins=self._joins)
        return OneClass(buffers[0], self._keys, scratch, joins=self._joins)

    def _shown_to_hooks(self, lot: Lot, scratch: Scratch) -> States:
        states = States(self.definitions)
        states.add_saved(scratch.watch("totals", states.save) or {})
        region = recent_regions(self._keys.problem, scratch.resources.memory)
        for label, definition in self.definitions.items():
            for hook, of_components in definition._hooks():
                self.activity, census = f"working out {label}", self.census(label)
                for number, listing in enumerate(lot.listings(of_components)):
                    listing = listing._replace(components=listing.components * isinstance(definition, Components))
                    with blamed(definition):
                        chosen = definition._chosen(Groups(census, listing.sizes, listing.components))
                    cursor = f"{label} {of_components} {number}"
                    for index in chosen[chosen >= scratch.values.get(cursor, 0)].tolist():
                        with (
                            scratch.step("group", [cursor, index]) as step,
                            blamed(definition),
                            step.explaining_a_full_database(f"the database of {label}"),
                        ):
                            group = ListedGroup(listing, index, census, self._keys, region, step)
                            if (state := hook(group)) is not None:
                                states.add(label, state)
                        scratch.values[cursor] = index + 1
                        scratch.poll()
        return states

    def _thin(self) -> None:
        """Drop repeated keys from the buckets that have doubled since they were last thinned."""
        store, thinned_to = self._store, self.scratch.values.setdefault("thinned to", {})
        for bucket in range(len(store.buffers)):
            while len(buffer := store.buffers[bucket]) > 2 * thinned_to.get(buffer.name, 0):
                with self.scratch.step("thinning", buffer.name) as step:
                    kept = step.store("kept", buffer.width, [0], store.budget)
                    while (start := step.values.get("done", 0)) < len(buffer):
                        with step.step("chunk") as chunk:
                            part = slice(
                                start, chunk.values.setdefault("stop", min(len(buffer), start + store.chunk_rows))
                            )
                            records, checksum = buffer.read_on(part, step.values.get("checksum", 0))
                            kept.add(self._keys.thinned(records, chunk))
                        step.values.update(done=part.stop, checksum=checksum)
                        store.spill(*kept.buffers)
                        step.poll()
                    (thinned,) = step.hand_over("kept").buffers
                store.buffers[bucket] = thinned
                thinned_to.pop(buffer.name, None)
                thinned_to[thinned.name] = len(thinned) if 2 * len(thinned) > len(buffer) else 0
                buffer.discard()

    def _fingerprints_in(self, buffer: SpillBuffer) -> int:
        """A lower bound on the keys in a bucket. It is worked out afresh only once the bucket has grown enough."""
        rows, distinct = buffer.glimpse
        if min(len(buffer), 2 * self._store.chunk_rows) > (2 * rows if rows > 1 << 14 else rows):
            hashes = np.sort(next(buffer.chunks(self._store.chunk_rows))[:, 0])
            distinct = 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))
            buffer.glimpse = len(buffer), distinct
        return distinct
