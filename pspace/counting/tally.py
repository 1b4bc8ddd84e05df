"""All that a run needs to know about definitions: workers fill a `Collector`, and one `Tally` merges their flushes.

    tally = Tally(definitions, problem, memory=..., disk=..., pulse=...)
    while not tally.finished:
        plan = tally.plan()
        for start, stop in ranges that cover every pattern once:    # anywhere, in any order
            collector = Collector(definitions, problem, plan)
            for position in collector.follow(Stream(problem, start, stop, lower_dimensional=plan.lower_dimensional)):
                tally.merge(collector.flush())                      # now, or after any later position
                tally.make_room()
        tally.end_pass()
    tally.report()

`pulse` takes no argument, and is called many times a second during long work. It may read `Tally.activity`, call
`report` and `save`, and raise to stop. After any exception a tally can report, save and close, and do nothing else.
"""

import json
import operator
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from pspace.counting.classifier import Classifier
from pspace.counting.keys import Window, keys_of
from pspace.counting.piles import WORD, Disk
from pspace.counting.states import States
from pspace.definitions.definition import Definition, Keyed, blamed
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.stream import Stream
from pspace.model.patterns import unpack
from pspace.model.problem import Problem
from pspace.support.errors import InputError
from pspace.support.pace import SLICE_SECONDS, Pace, Pulse

DEFAULT_MEMORY = 512 << 20
DEFAULT_DISK = 20 << 30
LEAST_MEMORY = 1 << 20


class Plan(NamedTuple):
    """What one pass asks of collectors. It narrows as the pass goes on, but an older one still serves."""

    lower_dimensional: bool  # for the Stream
    sums: bool  # whether definitions on the plain protocol take part
    windows: dict[str, tuple[Window, bool]]  # by label: the keys wanted, and whether all their regions are
    flush_bytes: int


class Finding(NamedTuple):
    """What is proved of one count. `upper` is None until that definition is finished; equal bounds are a count."""

    lower: int
    upper: int | None
    details: dict[str, Any]


class Saved(NamedTuple):
    """If `keeps_pass`, the state holds all that was merged in this pass. If not, a restored tally begins it again."""

    state: bytes
    keeps_pass: bool


class Collector:
    """Turns regions into flushes. It touches no disk, and may be kept for many ranges of one pass."""

    def __init__(self, definitions: Mapping[str, Definition], problem: Problem, plan: Plan) -> None:
        self._plan = plan
        self._sums = _plain(definitions if plan.sums else {})
        self._keys = {label: keys_of(cast(Keyed, definitions[label]), problem) for label in plan.windows}
        self._records: dict[str, list[Array]] = {label: [] for label in plan.windows}
        self._accepted = dict.fromkeys(plan.windows, 0)
        self._bytes = self._regions = 0
        self._pace = Pace()

    @property
    def full(self) -> bool:
        """Whether it must be flushed now, to stay within the memory budget."""
        return self._bytes >= self._plan.flush_bytes

    def follow(self, stream: Stream) -> Generator[int, None, None]:
        """Consume a stream, and yield positions: just the regions before one are consumed. The last is its end.

        One comes about every `SLICE_SECONDS` however slow a definition is, so it may lag behind ``stream.position``.
        """
        for batch in stream:
            pause = time.monotonic() + SLICE_SECONDS
            for part in self._pace.slices(len(batch)):
                self.consume(batch[part])
                if part.stop < len(batch) and (self.full or time.monotonic() > pause):
                    yield unpack(batch.packed[part.stop], batch.problem.neurons)
                    pause = time.monotonic() + SLICE_SECONDS
            yield stream.position

    def consume(self, batch: Batch) -> None:
        """Take in regions that no other call gets in this pass."""
        proper = batch.proper()
        self._regions += len(proper)
        for label, definition in self._sums.definitions.items():
            if len(seen := batch if definition.lower_dimensional else proper):
                with blamed(definition):
                    self._sums.add(label, definition.consume(seen))
        for label, keys in self._keys.items():
            if not len(seen := batch if keys.definition.lower_dimensional else proper):
                continue
            with blamed(keys.definition):
                accepted = seen[keys.definition._mask(seen)]
            window, whole_classes = self._plan.windows[label]
            records = keys.records(accepted, window)
            if not whole_classes:
                records = keys.thinned(records)
            self._accepted[label] += len(accepted)
            self._records[label].append(records)
            self._bytes += records.nbytes

    def flush(self) -> bytes:
        """All that was consumed since the last flush."""
        parts = [records for label in self._records for records in self._records[label]]
        head = {
            "regions": self._regions,
            "sums": self._sums.save(),
            "accepted": self._accepted,
            "words": {label: sum(records.size for records in self._records[label]) for label in self._records},
        }
        self._sums.merged, self._records = {}, {label: [] for label in self._records}
        self._accepted = dict.fromkeys(self._accepted, 0)
        self._bytes = self._regions = 0
        text = json.dumps(head).encode()
        # The padding aligns the records.
        return b"".join([text.ljust(len(text) | 7), b"\n", *(part.data for part in parts)])


class Tally:
    """The counts so far, within `memory` and `disk` bytes. Budgets that are too small raise InputError at once.

    `folder` gives the directory, this tally's alone, for files that a save refers to. It is called when the first is
    needed. Without one, files have no name and end with the process, and a pass that has records cannot be kept.
    `state` is that of an earlier `save`, with the same folder and any budgets; missing files raise CheckpointError.

    Methods may raise PluginError, WriteError (a full disk) and BudgetError (save, and resume with larger budgets).
    """

    def __init__(
        self,
        definitions: Mapping[str, Definition],
        problem: Problem,
        *,
        memory: int = DEFAULT_MEMORY,
        disk: int = DEFAULT_DISK,
        folder: Callable[[], Path] | None = None,
        state: bytes | None = None,
        pulse: Pulse = lambda: None,
    ) -> None:
        if memory < LEAST_MEMORY or disk < 0:
            raise InputError(f"the budgets are too small: give --memory {LEAST_MEMORY >> 20}M and --disk 0, or more")
        self._definitions, self._flush_bytes = definitions, min(memory // 64, 4 << 20)
        self._disk = Disk(disk, folder)
        self._sums = _plain(definitions)
        groups = _sharing_records(definitions)
        self._classifiers = {
            min(group): Classifier(group, problem, memory, self._disk, 1 / len(groups), pulse) for group in groups
        }
        self.passes = 0  # that have ended
        self.regions = 0  # proper ones, merged in the first pass
        self._sums_done = False
        if state is not None:
            try:
                self._restore(json.loads(state))
            except BaseException:
                self.close()
                raise

    @property
    def finished(self) -> bool:
        """Whether no more passes are needed."""
        return self._sums_done and all(classifier.finished for classifier in self._classifiers.values())

    @property
    def activity(self) -> str:
        """What `make_room` or `end_pass` is doing, for a progress display. It is empty at other times."""
        return next((classifier.activity for classifier in self._classifiers.values() if classifier.activity), "")

    @property
    def save_due(self) -> bool:
        """Whether the last save holds on to files that are no longer needed. Save soon, to stay within `disk`."""
        return self._disk.holds_garbage

    def plan(self) -> Plan:
        windows = {
            label: (classifier.window(), classifier.needs_whole_classes)
            for label, classifier in self._classifiers.items()
            if not classifier.finished
        }
        served = [*windows, *([] if self._sums_done else self._sums.definitions)]
        lower_dimensional = any(self._definitions[label].lower_dimensional for label in served)
        return Plan(lower_dimensional, not self._sums_done, windows, self._flush_bytes)

    def merge(self, flush: bytes) -> None:
        """Take in a flush of this pass, whole or not at all. It is quick, and touches no disk: `make_room` does."""
        offset = flush.index(b"\n") + 1
        head = json.loads(flush[:offset])
        if not self._sums_done:
            self._add_sums(head)
        for label, words in head["words"].items():
            self._classifiers[label].add(np.frombuffer(flush, WORD, words, offset))
            offset += 8 * words

    def make_room(self) -> None:
        """Get back within the budgets: spill, drop repeats, or leave some keys to a later pass."""
        for classifier in self._classifiers.values():
            classifier.make_room()

    def end_pass(self) -> None:
        """Count what was merged, once every pattern is covered. After a stop, restore the save and call it again.

        Forget the covered ranges only after it returns. `passes` has then grown.
        """
        self._sums_done = True
        for classifier in self._classifiers.values():
            classifier.settle()
        for classifier in self._classifiers.values():
            classifier.next_pass()
        self.passes += 1

    def report(self) -> dict[str, Finding]:
        """What is proved so far, by label. It is cheap enough to ask after every merge."""
        states = {label: (self._sums.merged.get(label), self._sums_done) for label in self._sums.definitions}
        for classifier in self._classifiers.values():
            states |= {label: (classifier.census(label), classifier.finished) for label in classifier.definitions}
        return {label: _finding(definition, *states[label]) for label, definition in self._definitions.items()}

    def save(self) -> Saved:
        """Make new records durable, and describe the whole. Call `committed` once the state is safely stored.

        Files stay as the last committed state needs them, whenever the process is killed.
        """
        piles = [pile for classifier in self._classifiers.values() for pile in classifier.piles]
        scratches = [classifier.scratch for classifier in self._classifiers.values()]
        size = sum(pile.size for pile in piles) + sum(scratch.size for scratch in scratches)
        if keeps_scratch := self._disk.can_keep(size):
            piles += [pile for scratch in scratches for pile in scratch.copy_to_piles()]
        keeps_pass = self._disk.durable_copy(piles)
        keeps_sums = keeps_pass or self._sums_done
        state = {
            "passes": self.passes,
            "sums_done": self._sums_done,
            "regions": self.regions if keeps_sums else 0,
            "accepted": {label: classifier.regions for label, classifier in self._classifiers.items() if keeps_sums},
            "sums": self._sums.save() if keeps_sums else {},
            "classifiers": {
                label: classifier.save(keeps_pass, keeps_scratch) for label, classifier in self._classifiers.items()
            },
        }
        return Saved(json.dumps(state).encode(), keeps_pass)

    def committed(self) -> None:
        """The last `save` has replaced the one before, so files that only that one needed can go."""
        self._disk.committed()

    def close(self) -> None:
        """Close all files, and delete those that the last save does not need. The folder is the caller's to remove."""
        for classifier in self._classifiers.values():
            classifier.scratch.clear()
        self._disk.close()

    def _add_sums(self, saved: dict[str, Any]) -> None:
        self._sums.add_saved(saved["sums"])
        self.regions += saved["regions"]
        for label, regions in saved["accepted"].items():
            self._classifiers[label].regions += regions

    def _restore(self, saved: dict[str, Any]) -> None:
        self.passes, self._sums_done = saved["passes"], saved["sums_done"]
        self._add_sums(saved)
        for label, classifier in self._classifiers.items():
            classifier.restore(saved["classifiers"][label])
        self._disk.adopt()


def _plain(definitions: Mapping[str, Definition]) -> States:
    """The states of the definitions on the plain protocol."""
    return States({label: each for label, each in definitions.items() if not isinstance(each, Keyed)})


def _sharing_records(definitions: Mapping[str, Definition]) -> list[dict[str, Keyed]]:
    """The keyed definitions, in groups that need the same records."""
    groups: dict[str | None, dict[str, Keyed]] = {}
    for label, definition in definitions.items():
        if isinstance(definition, Keyed):
            groups.setdefault(None if definition._by_function() else label, {})[label] = definition
    return list(groups.values())


def _finding(definition: Definition, state: Any, finished: bool) -> Finding:
    with blamed(definition):
        if not finished:
            return Finding(0 if state is None else operator.index(definition.lower_bound(state)), None, {})
        count = definition.count(state)
        lower, upper = map(operator.index, count if isinstance(count, Iterable) else (count, count))
        if lower > upper:
            raise ValueError(f"its lower bound {lower} is above its upper bound {upper}")
        return Finding(lower, upper, json.loads(json.dumps(dict(definition.details(state)), default=_as_json)))


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
