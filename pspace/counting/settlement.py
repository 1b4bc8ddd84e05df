"""From the records of one window to its counts, in stages. The cheapest come first, and each takes all the records."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pspace.counting import stages
from pspace.counting.components import components_of
from pspace.counting.counts import Counts
from pspace.counting.keys import Keys, keys_of
from pspace.counting.lots import NUMBERS_AT_ONCE, large_listings
from pspace.counting.scratch import Scratch
from pspace.counting.spill import WORD, SpillBuffer
from pspace.counting.spread import spread
from pspace.counting.stages import Found
from pspace.counting.store import BUCKETS, Store
from pspace.counting.sweep import Sweep
from pspace.counting.workers import Call
from pspace.definitions.definition import Components, Keyed, blamed
from pspace.definitions.groups import Census, Groups

SORTING, COMPARING, JOINING = "sorting records", "comparing keys", "joining regions across facets"
SIDES_PER_RECORD = 64  # a generous guess at the bytes of a region's facets, over those of its record


def stages_of(label: str, definition: Keyed) -> list[str]:
    joins, hooks = isinstance(definition, Components), bool(definition._hooks())
    return [SORTING, COMPARING, *[JOINING] * joins, *[f"working out {label}"] * hooks]


@dataclass
class _LargeClass:
    """One that is more than a chunk. It stays with the coordinator, which sends parts of its work to the workers."""

    members: SpillBuffer
    roots: SpillBuffer  # for each member, the number of the first in its component
    components: int = 0


class Settlement:
    """A stage reads the `_segments`, which hold whole classes, and may write others for the next one."""

    def __init__(
        self, store: Store, keys: Keys, scratch: Scratch, counts: Counts, census: Callable[[str], Census]
    ) -> None:
        self._store, self._keys, self._scratch, self._counts, self._census = store, keys, scratch, counts, census
        self.crowded = False  # whether the window ends at a fingerprint that too many keys share
        self._ended: list[str] = []  # stages
        self._segments: list[SpillBuffer] = []
        self._output: list[SpillBuffer] = []
        self._large: list[_LargeClass] = []
        self._total = self._most_done = 0
        self._begin_stage()

    @property
    def buffers(self) -> list[SpillBuffer]:
        return [*self._segments, *self._output, *(b for each in self._large for b in (each.members, each.roots))]

    def progress(self) -> tuple[int, int]:
        """How many records the stage under way has dealt with, and of how many."""
        if SORTING not in self._ended:
            left = sum(map(len, self._store.buffers))
        else:
            left = self._sweep.rows_left + sum(len(each.members) for each in self._large[self._large_done :])
        if step := self._scratch.inner.get("large class"):
            left -= min(stages.rows_done(step), step.subject[1])
        self._total = max(self._total, left)
        self._most_done = max(self._most_done, self._total - left)  # an inner step takes its share with it
        return self._most_done, self._total

    def run(self, stage: str) -> None:
        """Carry out a stage, unless that is done. All before it must be."""
        if stage in self._ended:
            return
        plans = {label: stages_of(label, each) for label, each in self._counts.unfinished.items()}
        ending = [label for label, plan in plans.items() if plan[-1] == stage]
        later = any(each not in (*self._ended, stage) for plan in plans.values() for each in plan)
        self.progress()
        if stage == SORTING:
            self._sort(later and any(map(self._wants_singles, plans)))
        elif stage == COMPARING:
            self._large_done = len(self._large)  # sorting had to compare those
            compare = Call(stages.compare, self._keys, later)
            self._sweep.run(compare, self._take, growth=4, divisible=True, last=True)
        elif stage == JOINING:
            self._join(ending, keep=later)
        else:
            self._show(*ending, last=not later)
        if stage in (SORTING, COMPARING, JOINING):
            self._segments, self._output = self._output, []
        self._ended.append(stage)
        self._begin_stage()

    def give_up_from(self, fingerprint: int) -> None:
        """End the window before its lowest fingerprint, and leave that to fresh hashes."""
        self._store.remove()
        self._store.high, self.crowded = fingerprint, True

    def discard(self) -> None:
        for buffer in self.buffers:
            buffer.discard()

    def save(self) -> dict[str, Any]:
        return {
            "crowded": self.crowded,
            "ended": self._ended,
            "segments": [buffer.save() for buffer in self._segments],
            "output": [buffer.save() for buffer in self._output],
            "large": [[each.members.save(), each.roots.save(), each.components] for each in self._large],
            "stage": [self._sweep.save(), self._large_done, self._total],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        records, roots = (partial(SpillBuffer, width, self._scratch.resources.disk) for width in (self._keys.width, 1))
        self.crowded, self._ended = saved["crowded"], saved["ended"]
        self._segments, self._output = [*map(records, saved["segments"])], [*map(records, saved["output"])]
        self._large = [_LargeClass(records(members), roots(own), n) for members, own, n in saved["large"]]
        self._begin_stage(*saved["stage"])

    def _begin_stage(self, sweep: dict[str, Any] | None = None, large_done: int = 0, total: int = 0) -> None:
        self._sweep, self._large_done, self._total = Sweep(self._segments, self._scratch, sweep), large_done, total
        self._most_done = 0

    def _sort(self, singles: bool) -> None:
        store = self._store
        whole_classes = any(len(stages_of(*each)) > 2 for each in self._counts.unfinished.items())
        while store.buffers:
            for found in store.drain(self._scratch, partial(stages.sort, singles=singles)):
                self._take(found)
            if not store.buffers:
                break
            with self._step_for(members := store.buffers[0]) as step:
                equal = spread(self._keys, step).all_equal(members, step)
            if not equal:
                self.give_up_from(members.least)
                break
            self._take(Found(keys=1))
            if whole_classes:
                self._large.append(_LargeClass(members, SpillBuffer(1, step.resources.disk)))
                store.buffers[0] = store.new_buffer()
            store.remove(1)

    def _join(self, labels: list[str], *, keep: bool) -> None:
        take = partial(self._take, labels=labels)
        join = Call(stages.join, self._keys, keep)
        self._sweep.run(join, take, growth=SIDES_PER_RECORD, divisible=True, last=True)
        for large, step in self._large_classes():
            sets, size = components_of(large.members, self._keys, step), len(large.members)
            roots = step.store("roots", 1, [0], self._store.budget)
            for part in step.slices("roots listed", size, NUMBERS_AT_ONCE):
                found = sets.roots(numbers := np.arange(part.start, part.stop))
                step.values["components"] = step.values.get("components", 0) + int(np.count_nonzero(found == numbers))
                if keep:
                    roots.buffers[0].append(found.astype(WORD)[:, None])
                    self._store.spill(*self.buffers, *roots.buffers)
            large.components, (large.roots,) = step.values["components"], step.hand_over("roots").buffers
            take(Found(components=large.components - 1))

    def _show(self, label: str, *, last: bool) -> None:
        definition, census = self._counts.unfinished[label], self._census(label)
        take = partial(self._take, labels=[label])
        keys, joins = keys_of(definition, self._keys.problem, self._keys.kind), isinstance(definition, Components)
        counts = census.regions, census.keys, census._components
        self._sweep.run(Call(stages.show, keys, label, counts), take, growth=1, divisible=False, last=last)
        for large, step in self._large_classes():
            listings = partial(large_listings, large.members, large.roots, large.components * joins, step)
            take(Found(0, (large.components - 1) * joins, stages.shown(listings, step, keys, label, counts)))

    def _wants_singles(self, label: str) -> bool:
        """Whether a definition's hooks are to see the classes of one region."""
        definition, one = self._counts.unfinished[label], np.ones(1, int)
        if not definition._hooks():
            return False
        with blamed(definition):
            groups = Groups(self._census(label), one, one * isinstance(definition, Components))
            return bool(len(definition._chosen(groups)))

    def _large_classes(self) -> Iterator[tuple[_LargeClass, Scratch]]:
        for large in self._large[self._large_done :]:
            with self._step_for(large.members) as step:
                yield large, step
            self._large_done += 1
            self._scratch.poll()

    def _step_for(self, members: SpillBuffer) -> AbstractContextManager[Scratch]:
        return self._scratch.step("large class", [members.name, len(members)])

    def _take(self, found: Found, labels: Iterable[str] = ()) -> None:
        """Its components count for some `labels`."""
        self._counts.add(found, labels)
        memory, disk, chunk = self._store.budget
        for piece in found.records:
            # Short segments can go soon after they are read, so two stages' records take little more than one's.
            if not self._output or self._output[-1].size >= max(chunk, max(memory, disk) // BUCKETS):
                self._output.append(self._store.new_buffer())
            self._output[-1].add(piece)
            self._store.spill(*self.buffers)
