"""Which regions a definition counts as one, for a problem whose regions are all in memory."""

import numpy as np

from pspace.counting.keys import KeyWindow, keys_of
from pspace.counting.lots import ListedGroup, ManyClasses, recent_regions
from pspace.counting.scratch import Resources, Scratch
from pspace.counting.spill import Disk
from pspace.counting.store import END
from pspace.definitions.definition import Components, Count, Definition, Keyed, blamed
from pspace.definitions.groups import Census
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch

MEMORY = 1 << 30


def leaders(definition: Definition, batch: Batch) -> Array | None:
    """For each of a problem's regions, the first row that is counted as one with it, or -1 if it is not counted.

    It is None for a definition that does not sort regions into sets.
    """
    if not isinstance(definition, Count | Keyed):
        return None
    rows = np.flatnonzero(definition.lower_dimensional | (batch.dimensions == batch.problem.dimension))
    if len(rows):
        with blamed(definition):
            rows = rows[definition._mask(batch[rows])]
    found = np.full(len(batch), -1)
    found[rows] = rows[_leaders(definition, batch[rows])] if isinstance(definition, Keyed) else rows
    return found


def _leaders(definition: Keyed, batch: Batch) -> Array:
    problem, joins = batch.problem, isinstance(definition, Components)
    keys, scratch = keys_of(definition, problem), Scratch(Resources(MEMORY, MEMORY, Disk(0, None), lambda: None))
    lot = ManyClasses(keys.records(batch, KeyWindow((), 0, END)), keys, scratch, joins=joins)
    found = (lot.component_of if joins else lot.class_of).copy()
    if type(definition).partition is not Keyed.partition:
        (classes,), order = lot.listings(of_components=False), np.argsort(lot.class_of, kind="stable")
        census = Census(problem.network, len(problem.axes), len(batch), lot.classes, lot.components or None, None)
        ends, region = np.cumsum(classes.sizes), recent_regions(problem, MEMORY // 16)
        for index in np.flatnonzero(classes.sizes > 1).tolist():
            rows = order[ends[index] - classes.sizes[index] : ends[index]]
            with scratch.step("group") as step, blamed(definition):
                sets = list(definition.partition(ListedGroup(classes, index, census, keys, region, step)))
                _, firsts, places = np.unique(sets, return_index=True, return_inverse=True)
                found[rows] = rows[firsts[places]]
    return found
