"""The coordinator's half of a count. Workers fill a `Collector`, and one `Tally` merges their flushes.

    tally = Tally(definitions, problem, memory=..., disk=..., poll=...)
    while not tally.finished:
        plan = tally.plan()
        for start, stop in ranges that cover every pattern once:    # anywhere, in any order
            collector = Collector(definitions, problem, plan)
            for position in collector.follow(Stream(problem, start, stop, lower_dimensional=plan.lower_dimensional)):
                tally.merge(collector.flush())                      # now, or after any later position
                tally.make_room()
        tally.end_pass()
    tally.report()

`poll` takes no argument, and is called many times a second during long work. It may read `Tally.activity`, call
`report` and `save`, and raise to stop. After any exception a tally can report, save and close, and do nothing else.
"""

import json
import operator
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pspace.counting.classifier import Classifier
from pspace.counting.collector import Flush, PassPlan
from pspace.counting.ranges import Range
from pspace.counting.scratch import Resources
from pspace.counting.settlement import COMPARING, JOINING, SORTING, stages_of
from pspace.counting.spill import Disk
from pspace.counting.states import plain_states
from pspace.counting.store import CHUNK_BYTES
from pspace.counting.workers import NO_WORKERS, Workers
from pspace.definitions.definition import Definition, blamed, keyed_among, teams
from pspace.definitions.extremes import Extreme
from pspace.definitions.groups import Census
from pspace.definitions.measure import Measure, Measurement
from pspace.model.problem import Problem
from pspace.support.digits import any_number_of_digits
from pspace.support.errors import CheckpointError, InputError
from pspace.support.pace import Poll
from pspace.support.settings import check_size

DEFAULT_MEMORY = 512 << 20
DEFAULT_DISK = 20 << 30
LEAST_MEMORY = 1 << 20
WORK_PER_DETAILS = 50  # the details so far take at most about a fiftieth of the time


class Finding(NamedTuple):
    """What is proved of one count. `upper` is None until that definition is finished; equal bounds are a count.

    Where a value is `measured`, there is no count.
    """

    lower: int
    upper: int | None
    details: dict[str, Any]
    measured: Measurement = Measurement()


class Saved(NamedTuple):
    """If `keeps_pass`, the state holds all that was merged in this pass. If not, a restored tally begins it again."""

    state: bytes
    keeps_pass: bool


class Tally:
    """The counts so far, within `memory` and `disk` bytes.

    `folder` gives the directory, this tally's alone, for files that a save refers to. It is called when the first is
    needed. Without one, files have no name and end with the process, and a pass that has records cannot be kept.
    `state` is that of an earlier `save`, with the same folder and any budgets; missing files raise CheckpointError.
    `make_room` and `end_pass` give their heavy work to any `workers`.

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
        poll: Poll = lambda: None,
        workers: Workers = NO_WORKERS,
    ) -> None:
        self._definitions, self._flush_bytes = definitions, min(memory // 64, 4 << 20)
        self._disk = Disk(disk, folder, lambda: workers.size > 0)
        self._sums, self._problem = plain_states(definitions), problem
        self._so_far: dict[str, dict[str, Any]] = {}
        self._next_details = 0.0
        groups = teams(keyed_among(definitions))
        resources = Resources(memory // 8, min(memory // 32, CHUNK_BYTES), self._disk, poll, workers)
        self._classifiers = {
            min(group): Classifier(group, problem, memory, 1 / len(groups), resources) for group in groups
        }
        self.activity = ""  # what `make_room` or `end_pass` is doing, if anything
        self._settling: Classifier | None = None
        self.passes = 0  # that have ended
        self.regions = 0  # proper ones, merged in the first pass
        self.faces = 0  # regions of lower dimension, likewise
        self.saved_all = True  # whether the last save had room for all the work so far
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
        return self._sums_done and not any(classifier.unfinished for classifier in self._classifiers.values())

    @property
    def ranges(self) -> list[Range]:
        """The positions that this pass must cover."""
        return [(0, 1 << self._problem.neurons)]

    @property
    def activity_progress(self) -> tuple[int, int | None]:
        """How many records the `activity` has dealt with, and of how many, if that is known."""
        return self._settling.settlement.progress() if self._settling else (0, None)

    @property
    def save_due(self) -> bool:
        """Whether the last save holds on to files that are no longer needed. Save soon, to stay within `disk`."""
        return self._disk.holds_garbage

    def passes_expected(self, share: float | None) -> int | None:
        """A guess at all the passes, given the `share` of this one that is merged. None while one may be enough."""
        left = max((each.passes_left(self.passes, share or 1.0) for each in self._classifiers.values()), default=0)
        return self.passes + left if self.passes or left > 1 else None

    def plan(self) -> PassPlan:
        windows = {label: each.wanted() for label, each in self._classifiers.items() if each.unfinished}
        served = [*windows, *([] if self._sums_done else self._sums.definitions)]
        lower_dimensional = any(self._definitions[label].lower_dimensional for label in served)
        return PassPlan(lower_dimensional, not self._sums_done, windows, self._flush_bytes)

    def merge(self, flush: Flush) -> None:
        """Take in a flush of this pass, whole or not at all. It is quick, and touches no disk: `make_room` does."""
        if not self._sums_done:
            self._add_sums(flush.sums)
        for label, pieces in flush.records.items():
            self._classifiers[label].add(pieces)

    def make_room(self) -> None:
        """Get back within the budgets: spill, drop repeats, or leave some keys to a later pass."""
        self._sums.settle(self._problem)
        self.activity = "making room"
        for classifier in self._classifiers.values():
            classifier.make_room()
        self.activity = ""

    def end_pass(self) -> None:
        """Count what was merged, once every pattern is covered. After a stop, restore the save and call it again.

        The cheapest stages come first, and each definition is finished as soon as the last that it needs has ended.
        Forget the covered ranges only after it returns. `passes` has then grown.
        """
        self._sums.settle(self._problem, finished=True)
        self._sums_done = True
        # By label, since a run may resume with its definitions in another order.
        keyed = sorted(keyed_among(self._definitions).items())
        for stage in dict.fromkeys([SORTING, COMPARING, JOINING, *(stages_of(*each)[-1] for each in keyed)]):
            for classifier in self._classifiers.values():
                if classifier.needs(stage):
                    self.activity, self._settling = stage, classifier
                    classifier.settle(stage)
        self.activity, self._settling = "", None
        for classifier in self._classifiers.values():
            classifier.next_pass()
        self.passes += 1

    def report(self, *, fresh: bool = True) -> dict[str, Finding]:
        """What is proved so far, by label. Unless `fresh`, details may lag, and it is cheap after every merge."""
        states = {label: (self._sums.merged.get(label), self._sums_done) for label in self._sums.definitions}
        for classifier in self._classifiers.values():
            for label in classifier.definitions:
                states[label] = classifier.census(label), label not in classifier.unfinished
        found = {
            label: _of_nothing(each) if self._sees_nothing(each, states[label][1]) else _finding(each, *states[label])
            for label, each in self._definitions.items()
        }
        unfinished = {label: state for label, (state, finished) in states.items() if not finished}
        if (began := time.monotonic()) >= self._next_details or fresh:
            self._so_far = {label: _details_so_far(self._definitions[label], unfinished[label]) for label in unfinished}
            self._next_details = began + WORK_PER_DETAILS * (time.monotonic() - began)
        return found | {label: found[label]._replace(details=self._so_far.get(label, {})) for label in unfinished}

    def save(self) -> Saved:
        """Make new records durable, and describe the whole. Call `committed` once the state is safely stored.

        Files stay as the last committed state needs them, whenever the process is killed.
        """
        buffers = [buffer for classifier in self._classifiers.values() for buffer in classifier.buffers]
        scratches = [classifier.scratch for classifier in self._classifiers.values()]
        size = sum(buffer.size for buffer in buffers) + sum(scratch.size for scratch in scratches)
        if keeps_scratch := self._disk.can_keep(size):
            buffers += [buffer for scratch in scratches for buffer in scratch.copy_to_buffers()]
        keeps_pass = self._disk.durable_copy(buffers)
        self.saved_all = keeps_pass and (keeps_scratch or not size)
        keeps_sums = keeps_pass or self._sums_done
        state = {
            "passes": self.passes,
            "sums_done": self._sums_done,
            "regions": self.regions if keeps_sums else 0,
            "faces": self.faces if keeps_sums else 0,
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

    def _sees_nothing(self, definition: Definition, finished: bool) -> bool:
        seen = self.regions + self.faces * definition.lower_dimensional
        return bool(self._problem.required) and finished and not seen

    def _add_sums(self, saved: dict[str, Any]) -> None:
        self._sums.add_saved(saved["sums"])
        self.regions += saved["regions"]
        self.faces += saved.get("faces", 0)
        for label, regions in saved["accepted"].items():
            self._classifiers[label].regions += regions

    def _restore(self, saved: dict[str, Any]) -> None:
        if self._classifiers.keys() - saved["classifiers"].keys():
            raise CheckpointError("the checkpoint mixes the records of definitions that differ; give another path")
        self.passes, self._sums_done = saved["passes"], saved["sums_done"]
        self._add_sums(saved)
        for label, classifier in self._classifiers.items():
            classifier.restore(saved["classifiers"][label])
        self._disk.adopt()


def check_budgets(memory: int | str | None, disk: int | str) -> tuple[int | None, int, int]:
    """In bytes: the memory for each worker's search, if it is limited, and the memory and the disk for a tally."""
    given = None if memory is None else check_size(memory, "the memory budget")
    memory, disk = DEFAULT_MEMORY if given is None else given, check_size(disk, "the disk budget")
    if memory < LEAST_MEMORY:
        raise InputError(f"the budgets are too small: give --memory {LEAST_MEMORY >> 20}M and --disk 0, or more")
    return given, memory, disk


def _of_nothing(definition: Definition) -> Finding:
    """A plugin's methods are written for some regions, so none is asked."""
    measured = definition._measurement(None, True) if isinstance(definition, Measure) else Measurement()
    details = {"empty": True} if isinstance(definition, Extreme) else {}
    return Finding(0, None if measured.value else 0, details, measured)


def finding_of(definition: Definition, state: Any, finished: bool) -> Finding:
    found = _finding(definition, state, finished)
    return found if finished else found._replace(details=_details_so_far(definition, state))


def _finding(definition: Definition, state: Any, finished: bool) -> Finding:
    """Without the details of an unfinished one."""
    with blamed(definition):
        measured = definition._measurement(state, finished) if isinstance(definition, Measure) else Measurement()
        if measured.value:
            return Finding(0, None, _details(definition.details(state)) if finished else {}, measured)
        if not finished:
            return Finding(0 if state is None else operator.index(definition.lower_bound(state)), None, {}, measured)
        count = definition.count(state)
        lower, upper = map(operator.index, count if isinstance(count, Iterable) else (count, count))
        if lower > upper:
            raise ValueError(f"its lower bound {lower} is above its upper bound {upper}")
        return Finding(lower, upper, _details(definition.details(state)), measured)


@any_number_of_digits()
def _details(details: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(dict(details), default=_as_json)))


def _details_so_far(definition: Definition, state: Any) -> dict[str, Any]:
    """Its methods may be written for the final state alone. So they get copies, and their failures are dropped."""
    found: dict[str, Any] = {}
    for method in (definition._so_far, definition.details) if state is not None else ():
        with suppress(Exception):
            copy = replace(state, total=deepcopy(state.total)) if isinstance(state, Census) else deepcopy(state)
            found |= _details(method(copy))
    return found


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
