"""A worker's half of a count: it turns regions into flushes, which the `Tally` merges."""

import time
from collections.abc import Generator, Mapping
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from pspace.counting.keys import KeyWindow, keys_of
from pspace.counting.spill import Piece
from pspace.counting.states import plain_states
from pspace.counting.store import dealt
from pspace.definitions.definition import Definition, Keyed, blamed
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.stream import Portions, Stream
from pspace.model.patterns import unpack
from pspace.model.problem import Problem
from pspace.support.pace import SLICE_SECONDS, Pace


class Wanted(NamedTuple):
    """The records that some definitions need."""

    window: KeyWindow
    whole_classes: bool  # or else one for each key is enough
    starts: tuple[int, ...]  # of the buckets that will hold them


class Flush(NamedTuple):
    sums: dict[str, Any]  # JSON data, as in a tally's saved state
    records: dict[str, list[Piece]]


class PassPlan(NamedTuple):
    """What one pass asks of collectors. It narrows as the pass goes on, but an older one still serves."""

    lower_dimensional: bool  # for the Stream
    sums: bool  # whether definitions on the plain protocol take part
    windows: dict[str, Wanted]  # by label
    flush_bytes: int


class Collector:
    """Turns regions into flushes. It touches no disk, and may be kept for many ranges of one pass."""

    def __init__(self, definitions: Mapping[str, Definition], problem: Problem, plan: PassPlan) -> None:
        self._plan = plan
        self._sums = plain_states(definitions if plan.sums else {})
        self._keys = {
            label: keys_of(cast(Keyed, definitions[label]), problem, window.kind)
            for label, (window, *_) in plan.windows.items()
        }
        self._records: dict[str, list[Array]] = {label: [] for label in plan.windows}
        self._accepted = dict.fromkeys(plan.windows, 0)
        self._bytes = self._regions = self._faces = 0
        self.halfway: list[int] = []  # the middle position of what `follow` has left of a batch, if that can be cut
        self._portions = Portions(16 * plan.flush_bytes, Pace())

    @property
    def full(self) -> bool:
        """Whether it must be flushed now, to stay within the memory budget."""
        return self._bytes >= self._plan.flush_bytes

    def follow(self, stream: Stream) -> Generator[int, None, None]:
        """Consume a stream, and yield positions: just the regions before one are consumed. The last is its end.

        One comes about every `SLICE_SECONDS` however slow a definition is, so it may lag behind ``stream.position``.
        """
        self._raise_bars(stream)
        for batch in stream:
            pause, done = time.monotonic() + SLICE_SECONDS, 0
            for part in self._portions.of(batch):
                self.consume(part)
                if (done := done + len(part)) < len(batch) and (self.full or time.monotonic() > pause):
                    position = partial(unpack, neurons=batch.problem.neurons)
                    self.halfway = [*map(position, batch.packed[(done + 1 + len(batch)) // 2 :][:1])]
                    yield position(batch.packed[done])
                    pause = time.monotonic() + SLICE_SECONDS
            self._raise_bars(stream)
            self.halfway = []
            yield stream.position

    def _raise_bars(self, stream: Stream) -> None:
        """Let the search skip the regions that no definition has a use for."""
        if self._keys or not self._sums.definitions:
            return
        bars = []
        for label, definition in self._sums.definitions.items():
            with blamed(definition):
                bar = label in self._sums.merged and definition._bar(self._sums.merged[label], stream.problem.network)
            if not bar:
                return
            bars.append(bar)
        stream.skip_below(*zip(*bars, strict=True))

    def consume(self, batch: Batch) -> None:
        """Take in regions that no other call gets in this pass."""
        proper = batch.proper()
        self._regions += len(proper)
        self._faces += len(batch) - len(proper)
        for label, definition in self._sums.definitions.items():
            if len(seen := batch if definition.lower_dimensional else proper):
                with blamed(definition):
                    self._sums.add(label, definition.consume(seen))
        self._sums.settle(batch.problem)
        for label, keys in self._keys.items():
            if not len(seen := batch if keys.definition.lower_dimensional else proper):
                continue
            with blamed(keys.definition):
                accepted = seen[keys.definition._mask(seen)]
            window, whole_classes, _ = self._plan.windows[label]
            records = keys.records(accepted, window)
            if not whole_classes:
                records = keys.thinned(records)
            self._accepted[label] += len(accepted)
            self._records[label].append(records)
            self._bytes += records.nbytes

    def flush(self) -> Flush:
        """All that was consumed since the last flush."""
        flush = Flush(
            {"regions": self._regions, "faces": self._faces, "sums": self._sums.save(), "accepted": self._accepted},
            {
                label: dealt(np.concatenate(parts), self._plan.windows[label].starts)
                for label, parts in self._records.items()
                if parts
            },
        )
        self._sums.forget()
        self._records = {label: [] for label in self._records}
        self._accepted = dict.fromkeys(self._accepted, 0)
        self._bytes = self._regions = self._faces = 0
        return flush
