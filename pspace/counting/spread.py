"""Keys whose slow methods are shared out among the workers, for a class that is too large to leave to one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pspace.counting.keys import Keys
from pspace.counting.scratch import Scratch
from pspace.counting.workers import Call, CallPace
from pspace.exact.rationals import Array


def spread(keys: Keys, scratch: Scratch) -> Keys:
    return _SpreadKeys(keys, scratch) if scratch.resources.workers.size else keys


class _SpreadKeys(Keys):
    def __init__(self, keys: Keys, scratch: Scratch) -> None:
        super().__init__(keys.definition, keys.problem, keys.kind)
        self._keys, self._workers = keys, scratch.resources.workers
        self._comparing, self._finding = CallPace(self._workers), CallPace(self._workers)

    def _fingerprints(self, records: Array) -> Array:
        return self._keys._fingerprints(records)

    def _exact(self, records: Array) -> Iterator[bytes]:
        return self._keys._exact(records)

    def _differ(self, records: Array) -> Array:
        def call_for(part: slice) -> Call:
            return Call(_differ, self._keys, records[part.start : part.stop + 1])

        parts = self._map(self._comparing, len(records) - 1, call_for)
        return np.concatenate([np.zeros(0, bool), *(found for _, found in parts)])

    def facets(self, records: Array, rows: Array) -> tuple[Array, Array]:
        if not len(rows):
            return self._keys.facets(records, rows)
        rows = rows[np.lexsort(records[rows, :0:-1].T)]
        parts = list(self._map(self._finding, len(rows), lambda part: Call(_facets, self._keys, records[rows[part]])))
        return (
            np.concatenate([rows[part][owners] for part, (owners, _) in parts]),
            np.concatenate([masks for _, (_, masks) in parts]),
        )

    def _map(self, pace: CallPace, items: int, call_for: Callable[[slice], Call]) -> Iterator[tuple[slice, Any]]:
        return pace.map(0, items, items, self._workers.places, call_for)


def _differ(keys: Keys, records: Array) -> Array:
    return keys._differ(records)


def _facets(keys: Keys, records: Array) -> tuple[Array, Array]:
    return keys.facets(records, np.arange(len(records)))
