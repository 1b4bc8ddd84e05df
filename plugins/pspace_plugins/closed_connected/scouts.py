"""A quick way to prove, for many classes at once, that all the open components of a class lie in one closed one.

A *scout* starts from each component but a class's first, and steers for a region of an earlier one. It crosses only
facets on which the network is proved to equal the class's function. So its arrival is a proof, and its failure says
nothing: hashes and distances only choose its way.
"""

from typing import Any

import numpy as np

import pspace

DIVE, SEARCH = (8, 2), (100, 64)  # for each try: the most steps, and the most facets of a region that are tested
GOALS = 32  # a scout steers for the nearest of so many members before its start
WAITING = 64  # the regions that it keeps for later steps
WORDS_AT_ONCE = 1 << 15


def linked(members: pspace.Batch, classes: Any, components: Any) -> Any:
    """For each class, whether scouts link it. `classes` rises from 0."""
    scouts, found = Scouts(members, classes, components), np.ones(classes[-1] + 1, bool)
    starts = scouts.starts
    for steps, tests in (DIVE, SEARCH):
        parts = np.array_split(starts, 1 + len(starts) * tests * members.packed.shape[1] // (16 * WORDS_AT_ONCE))
        starts = np.concatenate([scouts.lost(part, steps, tests) if len(part) else part for part in parts])
    found[classes[starts]] = False
    return found


class Scouts:
    """Each is named by the row of the member where it starts."""

    def __init__(self, members: pspace.Batch, classes: Any, components: Any) -> None:
        self._members, self._classes = members, classes
        _, firsts, places = np.unique(components, return_index=True, return_inverse=True)
        self._firsts, self._examples = firsts[places], np.searchsorted(classes, classes)
        self.starts = firsts[firsts != self._examples[firsts]]
        self._order = np.argsort(hashes := _hashes(members.packed))
        self._hashes = hashes[self._order]

    def lost(self, starts: Any, steps: int, tests: int) -> Any:
        """The scouts that do not arrive. Each goes on from the regions that it has reached nearest to its goal."""
        members, examples, goals = self._members, self._examples[starts], self._goals(starts)
        arrived = np.zeros(len(starts), bool)
        waiting, owners = members.packed[starts], np.arange(len(starts))
        seen, ranks = np.sort(_hashes(waiting) + owners.astype(np.uint64)), owners << 32
        for step in range(steps):
            taken = _leading(owners, 1 + step // 10)
            facets = members.others(waiting[taken]).facets
            packed, own = facets.neighbours.packed, owners[taken][facets.rows]
            new_ranks, marks = (
                own << 32 | distances(facets.neighbours, goals[own]),
                _hashes(packed) + own.astype(np.uint64),
            )
            rows = np.argsort(new_ranks)
            rows = rows[_leading(own[rows], tests)]
            rows = rows[seen.take(np.searchsorted(seen, marks[rows]), mode="clip") != marks[rows]]
            rows = rows[facets[rows].agree_with(members, examples[own[rows]])]
            rows = rows[np.unique(marks[rows], return_index=True)[1]]
            arrived[own[rows[self._is_earlier(packed[rows], starts[own[rows]])]]] = True
            seen = np.sort(np.append(seen, marks[rows]), kind="stable")
            waiting, ranks = np.concatenate([waiting[~taken], packed[rows]]), np.append(ranks[~taken], new_ranks[rows])
            kept = np.argsort(ranks)
            kept = kept[_leading(ranks[kept] >> 32, WAITING) & ~arrived[ranks[kept] >> 32]]
            if not len(kept):
                break
            waiting, ranks, owners = waiting[kept], ranks[kept], ranks[kept] >> 32
        return starts[~arrived]

    def _goals(self, starts: Any) -> Any:
        earlier = np.maximum(starts - 1 - np.arange(GOALS)[:, None], self._examples[starts])
        own, packed = self._members[starts], self._members.packed
        nearest = np.argmin([distances(own, packed[rows]) for rows in earlier], axis=0)
        return packed[earlier[nearest, np.arange(len(starts))]]

    def _is_earlier(self, packed: Any, starts: Any) -> Any:
        """Whether each region is in an earlier component of its scout's class."""
        rows = self._order.take(np.searchsorted(self._hashes, _hashes(packed)), mode="clip")
        same = (self._members.packed[rows] == packed).all(axis=1) & (self._classes[rows] == self._classes[starts])
        return same & (self._firsts[rows] < starts)


def _leading(owners: Any, most: int) -> Any:
    """Which are among the first few of their owner's, which lie together."""
    return np.append(np.ones(min(most, len(owners)), bool), owners[most:] != owners[:-most])


def distances(regions: pspace.Batch, goals: Any) -> Any:
    """How many neurons differ from some packed patterns. The first layer cuts everywhere, so it counts twice."""
    changes = (regions.packed ^ goals).view(np.uint64)
    first = np.packbits(np.arange(64 * changes.shape[1]) < regions.network.shape[1]).view(np.uint64)
    return (np.bitwise_count(changes) + np.bitwise_count(changes & first)).sum(axis=1, dtype=np.int64)


def _hashes(packed: Any) -> Any:
    words = packed.view(np.uint64)
    factors = np.random.default_rng(0).integers(1 << 63, size=words.shape[1], dtype=np.uint64) | np.uint64(1)
    return (words ^ words >> np.uint64(29)) @ factors
