"""The classes and components of some records, and those groups as the hooks see them."""

import sqlite3
import time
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


def classes_of(records: Array, keys: Keys, scratch: Scratch) -> Array:
    """For each record, the name of its class."""
    class_of = np.arange(len(records))
    shared, firsts = keys.classes(records, scratch)
    class_of[shared] = firsts
    return class_of


def joined(records: Array, class_of: Array, keys: Keys, scratch: Scratch) -> Array:
    """For each record, the name of its component."""
    component_of = np.arange(len(records))
    if len(shared := np.flatnonzero(np.bincount(class_of)[class_of] > 1)):
        shared = shared[np.lexsort(records[shared, :0:-1].T)]  # the kernel finds facets fastest in pattern order
        members = SpillBuffer(keys.width, scratch.resources.disk)
        members.append(np.column_stack([class_of[shared].astype(WORD), records[shared, 1:]]))
        component_of[shared] = shared[components_of(members, keys, scratch).roots(np.arange(len(shared)))]
    return component_of


def listing_of(records: Array, class_of: Array, component_of: Array | None, of_components: bool) -> Listing:
    """All the classes, or all the components, of records in memory."""

    @cache
    def rows_by_group() -> tuple[Array, Array]:
        return np.argsort(group_of, kind="stable"), np.cumsum(sizes)

    def read(name: int, start: int) -> Iterator[tuple[Array, Array]]:
        order, ends = rows_by_group()
        for first in range(ends[name] - sizes[name] + start, ends[name], BATCH_ROWS):
            rows = order[first : min(first + BATCH_ROWS, ends[name])]
            yield records[rows], rows if component_of is None else component_of[rows]

    group_of = component_of if of_components and component_of is not None else class_of
    roots = group_of[:0] if component_of is None else group_of[component_of == np.arange(len(group_of))]
    sizes, components = (np.bincount(each, minlength=len(group_of)) for each in (group_of, roots))
    names = np.flatnonzero(sizes)
    return Listing(names, sizes[names], components[names], read)


def large_listings(
    members: SpillBuffer, roots: SpillBuffer, components: int, scratch: Scratch, of_components: bool
) -> Iterator[Listing]:
    """One class that may lie on disk, or its `components`. Each member's root is the first member of its component."""

    def read(sizes: Array | None, name: int, start: int) -> Iterator[tuple[Array, Array]]:
        """The whole class, or given the components' `sizes`, one of those."""
        seen, wanted = (start, size) if sizes is None else (0, sizes[name])
        for first in range(start if sizes is None else name, size, BATCH_ROWS):
            part = slice(first, min(first + BATCH_ROWS, size))
            found = roots.read(part)[:, 0].astype(np.int64) if components else np.arange(part.start, part.stop)
            own = np.arange(len(found)) if sizes is None else np.flatnonzero(found == name)
            rows = own[max(0, start - seen) :]
            yield members.read(part)[rows] if len(rows) else rows, found[rows]
            if (seen := seen + len(own)) >= wanted:
                return

    size = len(members)
    for name, buffer in {"members checked": members, "roots checked": roots}.items():
        for _ in scratch.read(name, buffer, NUMBERS_AT_ONCE) if buffer.written else ():
            pass
    if not of_components:
        yield Listing(np.array([0]), np.array([size]), np.array([components]), partial(read, None))
        return
    sizes = scratch.array("sizes", size, np.int32 if size < 1 << 31 else np.int64)
    for _, found in scratch.read("sizes summed", roots, NUMBERS_AT_ONCE):
        np.add.at(sizes, found[:, 0].astype(np.int64), 1)
    for first in range(0, size, NUMBERS_AT_ONCE):
        names = first + np.flatnonzero(sizes[first : first + NUMBERS_AT_ONCE])
        yield Listing(names, sizes[names], np.ones(len(names), int), partial(read, sizes))


def recent_regions(problem: Problem, memory: int) -> Callable[[int], Region]:
    """Regions by position, kept with their geometry within about so many bytes. Groups share neighbours."""
    axes, network = len(problem.axes), problem.network
    forms = (problem.neurons + network.outputs) * (axes + 1) * (64 + 8 * len(network.hidden))
    size = forms + 1000 * (axes + network.outputs) * (axes + 4)
    return lru_cache(memory // size)(lambda at: Region(problem, bits_of(at, network.neurons), problem.dimension))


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
