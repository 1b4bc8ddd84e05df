"""Keep some definitions' records within their budgets, and count them, one window of fingerprints in each pass."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pspace.counting.collector import Wanted
from pspace.counting.counts import Counts
from pspace.counting.keys import KeyWindow, keys_of
from pspace.counting.scratch import Resources, Scratch, too_small
from pspace.counting.settlement import COMPARING, Settlement, stages_of
from pspace.counting.spill import Piece, SpillBuffer
from pspace.counting.spread import spread
from pspace.counting.store import END, Budget, Store
from pspace.definitions.definition import Components, Keyed
from pspace.definitions.groups import Census
from pspace.model.problem import Problem


class Classifier:
    """The census for `definitions` that need the same records. It has a `share` of the budgets for them.

    Half of each budget is for records. The rest is for the copy of a bucket that is being split, and for joining.
    """

    def __init__(
        self, definitions: Mapping[str, Keyed], problem: Problem, memory: int, share: float, resources: Resources
    ) -> None:
        self.definitions, self.regions = definitions, 0
        self._keys, self._share = keys_of(next(iter(definitions.values())), problem), share
        self._stages = {label: stages_of(label, each) for label, each in definitions.items()}
        self._whole_classes = any(stages[-1] != COMPARING for stages in self._stages.values())
        self._budget = Budget(int(memory * share / 2), int(resources.disk.budget * share / 2), resources.chunk)
        self.scratch, self._counts = Scratch(resources), Counts(definitions)
        self.unfinished, self._most_keys = self._counts.unfinished, 0
        self._begin((), 0)

    @property
    def buffers(self) -> list[SpillBuffer]:
        return [*self._store.buffers, *self.settlement.buffers]

    def wanted(self) -> Wanted:
        window = KeyWindow(self._path, self._store.low, self._store.high, self._keys.kind)
        return Wanted(window, self._whole_classes, tuple(self._store.starts))

    def passes_left(self, passes: int, share: float) -> int:
        """With this one, of which a `share` is merged. Windows are like the earlier ones, or narrow as this one has."""
        end = END if self._path else self._keys.fingerprints_end
        if passes and self._first:
            width = self._first / passes
        else:
            width = end if self._store.high >= end else share * (self._store.high - self._first)
        return max(1, math.ceil((end - self._first) / max(1, width))) if self.unfinished else 0

    def add(self, pieces: Iterable[Piece]) -> None:
        self._store.add(pieces)

    def make_room(self) -> None:
        if not self._whole_classes and self._store.overfull:
            self._thin()
        if not self._store.narrow(self.scratch):
            buffer = self._store.buffers[-1]
            with self.scratch.step("crowded", [buffer.name, len(buffer)]) as step:
                if spread(self._keys, step).all_equal(buffer, step):
                    raise too_small(f"a class of {len(buffer):,} regions or more", int(4 * buffer.size / self._share))
            self.settlement.give_up_from(buffer.least)

    def needs(self, stage: str) -> bool:
        return any(stage in self._stages[label] for label in self.unfinished)

    def settle(self, stage: str) -> None:
        """Take the window's records through a stage. In the last window, that finishes those who need no later one."""
        self.settlement.run(stage)
        if self._next_window() == ((), END):
            for label in [label for label in self.unfinished if self._stages[label][-1] == stage]:
                del self.unfinished[label]

    def next_pass(self) -> None:
        self.settlement.discard()
        self._begin(*self._next_window())

    def census(self, label: str) -> Census:
        """With the keys that a look at the records proves."""
        if label in self.unfinished:
            seen = self._counts.keys[label] + sum(map(self._fingerprints_in, self._store.buffers))
            self._most_keys = max(self._most_keys, seen)
        return self._counted(label)

    def _counted(self, label: str) -> Census:
        keys = max(self._counts.keys[label], self._most_keys if label in self.unfinished else 0)
        return Census(
            self._keys.problem.network,
            len(self._keys.problem.axes) if self.regions else 0,  # the axes may take long to find
            self.regions,
            keys,
            keys + self._counts.components[label] if isinstance(self.definitions[label], Components) else None,
            self._counts.totals.merged.get(label),
        )

    def save(self, keeps_pass: bool, keeps_scratch: bool) -> dict[str, Any]:
        """Without its pass, a definition that is unfinished goes back to where it was before this window."""
        counts = self._counts.save()
        before = counts | {label: self._before[label] for label in self.unfinished}
        this_pass = {"counts": counts, "store": self._store.save(), "settlement": self.settlement.save()}
        return {
            "keys": self._keys.kind,
            "path": self._path,
            "low": self._first,
            "most_keys": self._most_keys,
            "before": before,
            "pass": this_pass if keeps_pass else None,
            "scratch": self.scratch.save() if keeps_scratch and keeps_pass else None,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._keys, self._most_keys = self._keys.as_saved(saved.get("keys")), saved["most_keys"]
        self._begin(tuple(saved["path"]), saved["low"])
        self._before = saved["before"]
        self._counts.restore(saved["pass"]["counts"] if saved["pass"] else self._before)
        if saved["pass"]:
            self._store.restore(saved["pass"]["store"])
            self.settlement.restore(saved["pass"]["settlement"])
        if saved["scratch"]:
            self.scratch.restore(saved["scratch"])

    def _begin(self, path: tuple[int, ...], low: int) -> None:
        self._path, self._first, self._before = path, low, self._counts.save()
        self._store = Store(self._keys.width, [low], self._budget, self.scratch.resources.disk)
        self.settlement = Settlement(self._store, self._keys, self.scratch, self._counts, self._counted)
        self.scratch.clear()

    def _next_window(self) -> tuple[tuple[int, ...], int]:
        path, low = self._path, self._store.high
        if self.settlement.crowded:
            return (*path, low), 0
        while path and low == END:
            path, low = path[:-1], path[-1] + 1
        return path, low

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
                            kept.add(Piece.of(spread(self._keys, chunk).thinned(records, chunk)))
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
