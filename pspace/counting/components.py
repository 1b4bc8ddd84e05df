"""Join the members of classes across the facets that they share.

Two proper regions share a facet just when both list the same mask of vanishing neurons, and their patterns agree
outside it. So the two sides of a facet make the same record, and sorting finds the pair.
"""

from typing import Any

import numpy as np

from pspace.counting import shortcuts
from pspace.counting.keys import Keys
from pspace.counting.scratch import Scratch, too_small
from pspace.counting.spill import WORD, Piece, SpillBuffer
from pspace.counting.spread import spread
from pspace.counting.store import END, Budget, Store, dealt, mixed, within
from pspace.counting.union_find import UnionFind
from pspace.exact.rationals import Array


def components_of(members: SpillBuffer, keys: Keys, scratch: Scratch) -> UnionFind:
    """The components of some records whose first words name their classes. They are numbered in the buffer's order."""
    kind = np.int32 if len(members) < 1 << 31 else np.int64
    sets = UnionFind(scratch.array("parents", len(members), kind, counting=True))
    pending = None  # the members that may touch another, if that is known
    if scratch.once("in memory", lambda: members.size <= scratch.resources.chunk):
        records = members.whole()
        pending = shortcuts.may_touch(records, keys.problem, scratch)
        if int(np.count_nonzero(pending)) > shortcuts.LARGE_CLASS and scratch.once(
            "joined by flips", lambda: shortcuts.join_by_flips(records, pending, sets, spread(keys, scratch), scratch)
        ):
            return sets
    while (low := scratch.values.get("facets paired", 0)) < END:
        with scratch.step("facets", low) as step:
            store = _gathered_sides(members, pending, low, keys, step)
            while store.buffers:
                for pairs in store.drain(step, _pairs):
                    sets.join(*pairs)
                if store.buffers:
                    sets.join(*_pairs(store.buffers[0].whole()))
                    store.remove(1)
        scratch.values |= {"facets paired": store.high, "joined": len(members) * store.high // END}
    return sets


def _gathered_sides(members: SpillBuffer, pending: Array | None, low: int, keys: Keys, scratch: Scratch) -> Store:
    """The facets with hashes from `low` on, as far as they fit."""

    def make_room() -> None:
        if not store.narrow(scratch):
            raise too_small("the facets of one hash", 4 * store.size)

    def arguments(part: slice) -> list[Any]:
        return [keys, part.start, None if pending is None else pending[part].copy(), [*store.starts], store.high]

    memory, chunk, disk, *_ = scratch.resources
    store = scratch.store("sides", 2 * members.width + 1, [low], Budget(memory, 0, chunk))
    store.budget = Budget(memory, (disk.room + sum(buffer.written for buffer in store.buffers)) // 2, chunk)
    for pieces in scratch.map("members", members, keys.rows_for_facets(chunk), _sides, arguments):
        make_room()
        store.add(pieces)
        scratch.values["joined"] = scratch.values.get("members", 0) * (store.high - low) // END  # for the progress
    make_room()
    return store


def _sides(records: Array, keys: Keys, first: int, pending: Array | None, starts: list[int], high: int) -> list[Piece]:
    """A row for each facet: a hash, the member's number, its class, the mask, and the member's bits outside that."""
    rows, masks = keys.facets(records, np.arange(len(records)) if pending is None else np.flatnonzero(pending))
    owners = records.take(rows, axis=0)
    named = np.column_stack([owners[:, 0], masks, owners[:, 1:] & ~masks])
    sides = np.column_stack([mixed(named.T), (first + rows).astype(WORD), named])
    return dealt(within(sides, starts[0], high), starts)


def _pairs(sides: Array) -> tuple[Array, Array]:
    """The numbers of the two members at each facet that has both sides here."""
    order = np.argsort(sides[:, 0])
    hashes = sides[:, 0][order]
    matches = np.flatnonzero(hashes[1:] == hashes[:-1])
    first, second = sides.take(order[matches], axis=0), sides.take(order[matches + 1], axis=0)
    if (first[:, 2:] != second[:, 2:]).any():  # two facets have one hash
        ordered = sides[np.lexsort(sides[:, 2:].T)]
        matches = np.flatnonzero((ordered[1:, 2:] == ordered[:-1, 2:]).all(axis=1))
        first, second = ordered[matches], ordered[matches + 1]
    return first[:, 1].astype(np.int64), second[:, 1].astype(np.int64)
