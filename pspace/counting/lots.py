"""A *lot* is the records that are sorted into classes and components together, and then shown to the hooks.

It is either a chunk of records in memory, or a single class that is too large for that.
"""

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pspace.counting.components import components_of
from pspace.counting.keys import Keys
from pspace.counting.scratch import Scratch
from pspace.counting.spill import WORD, SpillBuffer
from pspace.definitions.groups import Census, Group
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.model.patterns import bits_of
from pspace.model.problem import Problem
from pspace.support.pace import SLICE_SECONDS

BATCH_ROWS = 4096
NUMBERS_AT_ONCE = 1 << 18

# From a group's name and how many of its members to skip, to their records and the names of their components.
Reader: TypeAlias = Callable[[int, int], Iterator[tuple[Array, Array]]]


class Listing(NamedTuple):
    """Some of a lot's groups, in order. Each is named by the number of its first record."""

    names: Array
    sizes: Array
    components: Array
    read: Reader


class Lot(ABC):
    classes: int
    components: int  # 0 unless they were joined

    @abstractmethod
    def listings(self, of_components: bool) -> Iterator[Listing]:
        """All its classes, or all its components."""


class ManyClasses(Lot):
    """Records in memory. `class_of` and `component_of` give the name of each one's group."""

    def __init__(self, records: Array, keys: Keys, scratch: Scratch, *, joins: bool) -> None:
        self._records, self._joins = records, joins
        shared, firsts = keys.classes(records, scratch)
        self.class_of = np.arange(len(records))
        self.component_of = self.class_of.copy()
        self.class_of[shared] = firsts
        self.classes = len(records) - int(np.count_nonzero(shared != firsts))
        if joins and len(shared):
            shared = shared[np.lexsort(records[shared, :0:-1].T)]  # the kernel finds facets fastest in pattern order
            members = SpillBuffer(keys.width, scratch.resources.disk)
            members.append(np.column_stack([self.class_of[shared].astype(WORD), records[shared, 1:]]))
            self.component_of[shared] = shared[components_of(members, keys, scratch).roots(np.arange(len(shared)))]
        self.components = len(records) - int(np.count_nonzero(self.component_of[shared] != shared)) if joins else 0

    def listings(self, of_components: bool) -> Iterator[Listing]:
        @cache
        def rows_by_group() -> tuple[Array, Array]:
            return np.argsort(group_of, kind="stable"), np.cumsum(sizes)

        def read(name: int, start: int) -> Iterator[tuple[Array, Array]]:
            order, ends = rows_by_group()
            for first in range(ends[name] - sizes[name] + start, ends[name], BATCH_ROWS):
                rows = order[first : min(first + BATCH_ROWS, ends[name])]
                yield self._records[rows], self.component_of[rows]

        group_of = self.component_of if of_components else self.class_of
        roots = (self.component_of == np.arange(len(group_of))) & self._joins
        sizes, components = (np.bincount(each, minlength=len(group_of)) for each in (group_of, group_of[roots]))
        names = np.flatnonzero(sizes)
        yield Listing(names, sizes[names], components[names], read)


class OneClass(Lot):
    """A buffer of records that are known to have one key."""

    def __init__(self, buffer: SpillBuffer, keys: Keys, scratch: Scratch, *, joins: bool) -> None:
        self._buffer, self._scratch, self.classes, self.components = buffer, scratch, 1, 0
        self._sets = sets = components_of(buffer, keys, scratch) if joins else None
        if sets:
            for part in scratch.slices("roots counted", len(buffer), NUMBERS_AT_ONCE):
                roots = int(np.count_nonzero(sets.parents[part] == np.arange(part.start, part.stop)))
                scratch.values["components"] = scratch.values.get("components", 0) + roots
            self.components = scratch.values["components"]

    def listings(self, of_components: bool) -> Iterator[Listing]:
        size = len(self._buffer)
        if not (of_components and self._sets):
            yield Listing(np.array([0]), np.array([size]), np.array([self.components]), partial(self._read, None))
            return
        sizes = self._scratch.array("sizes", size, self._sets.parents.dtype)
        for part in self._scratch.slices("sizes summed", size, NUMBERS_AT_ONCE):
            np.add.at(sizes, self._sets.roots(np.arange(part.start, part.stop)), 1)
        for first in range(0, size, NUMBERS_AT_ONCE):
            names = first + np.flatnonzero(sizes[first : first + NUMBERS_AT_ONCE])
            yield Listing(names, sizes[names], np.ones(len(names), int), partial(self._read, sizes))

    def _read(self, sizes: Array | None, name: int, start: int) -> Iterator[tuple[Array, Array]]:
        """The whole class, or given the components' `sizes`, one of those. Its root is its least member."""
        seen, size = (start, len(self._buffer)) if sizes is None else (0, sizes[name])
        for first in range(start if sizes is None else name, len(self._buffer), BATCH_ROWS):
            numbers = np.arange(first, min(first + BATCH_ROWS, len(self._buffer)))
            roots = self._sets.roots(numbers) if self._sets else numbers
            own = np.arange(len(roots)) if sizes is None else np.flatnonzero(roots == name)
            rows = own[max(0, start - seen) :]
            yield self._buffer.read(slice(first, first + len(numbers)))[rows] if len(rows) else rows, roots[rows]
            if (seen := seen + len(own)) >= size:
                return


def recent_regions(problem: Problem, memory: int) -> Callable[[int], Region]:
    """Regions by position, kept with their geometry within about so many bytes. Many floods cross the same ones."""
    axes, network = len(problem.axes), problem.network
    forms = (problem.neurons + network.outputs) * (axes + 1) * (64 + 8 * len(network.hidden))
    size = forms + 1000 * (axes + network.outputs) * (axes + 4)
    return lru_cache(memory // size)(lambda at: Region(problem, bits_of(at, problem.neurons), problem.dimension))


class ListedGroup(Group):
    """Entry `index` of a listing."""

    def __init__(
        self,
        listing: Listing,
        index: int,
        census: Census,
        keys: Keys,
        region: Callable[[int], Region],
        scratch: Scratch,
    ) -> None:
        self._region = region
        self.census, self.size, self.components = census, int(listing.sizes[index]), int(listing.components[index])
        self._read, self._keys, self._scratch = partial(listing.read, int(listing.names[index])), keys, scratch

    @property
    def key(self) -> Any:
        records = next(records for records, _ in self._read(0) if len(records))
        (region,) = self._keys.batch(records[:1])
        return self._keys.definition.key(region)

    def batches(self, start: int = 0) -> Iterator[tuple[Batch, Array]]:
        due = time.monotonic() + SLICE_SECONDS  # a short reading is never cut off, since it would only begin again
        for records, components in self._read(start):
            if len(records):
                yield self._keys.batch(records), components if self.components else 0 * components
            if time.monotonic() > due:
                self._scratch.pause(commit=False)

    def region(self, position: int) -> Region:
        return self._region(position)

    @property
    def database(self) -> sqlite3.Connection:
        return self._scratch.database()

    def pause(self) -> None:
        self._scratch.pause(commit=True)
