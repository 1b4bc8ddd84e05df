"""Which regions a definition counts as one, for a problem whose regions are all in memory."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from pspace.counting.keys import KeyWindow, keys_of
from pspace.counting.lots import ListedGroup, classes_of, joined, listing_of, recent_regions
from pspace.counting.scratch import Resources, Scratch
from pspace.counting.spill import Disk
from pspace.counting.store import END
from pspace.definitions.definition import Components, Count, Definition, Keyed, blamed
from pspace.definitions.groups import Census, Group, Groups
from pspace.exact.rationals import Array, Vector
from pspace.geometry.batch import Batch

MEMORY = 1 << 30
Cuts = list[tuple[Vector, Vector]]


def partitioned(definition: Definition, batch: Batch) -> tuple[Array, Cuts]:
    """For each of a problem's regions, the first row that is counted as one with it, or -1; and the definition's cuts.

    A definition that does not sort regions into sets has each that it sees on its own.
    """
    rows = np.flatnonzero(definition.lower_dimensional | (batch.dimensions == batch.problem.dimension))
    with blamed(definition):
        if len(rows) and isinstance(definition, Count | Keyed):
            rows = rows[definition._mask(batch[rows])]
    firsts = np.full(len(batch), -1)
    firsts[rows] = rows
    if not isinstance(definition, Keyed):
        return firsts, []
    groups = _Sorted(definition, batch[rows])
    with blamed(definition):
        cuts = groups.cuts()
        firsts[rows] = rows[groups.leaders()]
    return firsts, cuts


class _Sorted:
    """The classes and components of all the regions that a definition accepts."""

    def __init__(self, definition: Keyed, batch: Batch) -> None:
        problem, self._definition, joins = batch.problem, definition, isinstance(definition, Components)
        self._keys, self._region = keys_of(definition, problem), recent_regions(problem, MEMORY // 16)
        self._scratch = Scratch(Resources(MEMORY, MEMORY, Disk(0, None), lambda: None))
        self._records = records = self._keys.records(batch, KeyWindow((), 0, END))
        self._class_of = classes_of(records, self._keys, self._scratch)
        self._component_of = joined(records, self._class_of, self._keys, self._scratch) if joins else None
        keys, components = (0 if of is None else len(np.unique(of)) for of in (self._class_of, self._component_of))
        self._census = Census(problem.network, len(problem.axes), len(batch), keys, components or None, None)

    def cuts(self) -> Cuts:
        """It also leaves the hooks' total in the census: whether a group is cut may depend on all the others."""
        definition = self._definition
        if not isinstance(definition, Components) or type(definition).cuts is Components.cuts:
            return []
        states = (hook(group) for hook, kind in definition._hooks() for group in self._groups(kind, definition._chosen))
        if found := [state for state in states if state is not None]:
            self._census = replace(self._census, total=reduce(definition.merge, found))
        groups = self._groups(True, definition._chosen) if self._keys.problem.dimension == 2 else ()
        return [cut for group in groups for cut in definition.cuts(group)]

    def leaders(self) -> Array:
        class_of = self._class_of
        found = (class_of if self._component_of is None else self._component_of).copy()
        if type(self._definition).partition is not Keyed.partition:
            order = np.argsort(class_of, kind="stable")
            shared, start = order[np.bincount(class_of)[class_of[order]] > 1], 0
            for group in self._groups(False, lambda groups: np.flatnonzero(groups.sizes > 1)):
                rows, start = shared[start : start + len(group)], start + len(group)
                sets = list(self._definition.partition(group))
                _, firsts, places = np.unique(sets, return_index=True, return_inverse=True)
                found[rows] = rows[firsts[places]]
        return found

    def _groups(self, of_components: bool, choose: Callable[[Groups], Any]) -> Iterator[Group]:
        listing = listing_of(self._records, self._class_of, self._component_of, of_components)
        for index in choose(Groups(self._census, listing.sizes, listing.components)).tolist():
            with self._scratch.step("group") as step:
                yield ListedGroup(listing, index, self._census, self._keys, self._region, step)
