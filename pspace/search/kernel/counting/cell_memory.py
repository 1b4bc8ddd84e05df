"""Python's side of the counter of cells: its arrays, its limits, and what it has counted."""

import math
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from pspace.model.patterns import position_of
from pspace.search.kernel.arrays import aligned_zeros
from pspace.search.kernel.counting.cells import FIRST_CREDIT, counter_of_size
from pspace.search.kernel.counting.layout import GAPS_ROOM, HIGH_BIT, MOST_HYPERPLANES, CellCounter, Tableau
from pspace.search.kernel.jit.cache import code_of
from pspace.search.kernel.jit.debug import row_addresses
from pspace.search.kernel.memory import Structure, WalkMemory
from pspace.search.kernel.walk import LARGEST_SPECIALISED

LARGEST_SIZE = 63  # a tableau has a bit for each column
MOST_WORK = 10**8  # on one cell, in about nanoseconds
BEYOND_A_POINT = 8  # so many more hyperplanes than can have a common point may still be counted quickly
CHANCES = 10_000

_codes: dict[int, int] = {}
_counters: "WeakKeyDictionary[WalkMemory, CellMemory]" = WeakKeyDictionary()


@cache
def most_hyperplanes(size: int) -> int:
    """As many as take `MOST_WORK` if all their flats of one dimension or more meet the cell."""
    count = 1
    while count < MOST_HYPERPLANES:
        if sum(math.comb(count + 1, k) for k in range(size - 1)) * (100 + 4 * count) > MOST_WORK:
            break
        count += 1
    return count


class CellMemory:
    """A counter for one walk."""

    def __init__(self, memory: WalkMemory) -> None:
        size, most = memory.size, most_hyperplanes(memory.size)
        blocks = (memory.first_neuron + memory.row_capacity + MOST_HYPERPLANES) // 4 + 3
        self._neurons, self.counter = memory.neurons, Structure(CellCounter)
        self._tables, self._candidates = (
            aligned_zeros(size, blocks * size * 4),
            aligned_zeros(size, MOST_HYPERPLANES + 1),
        )
        tableaux = Tableau.allocate(size)
        tableaux["table"], tableaux["candidates"] = row_addresses(self._tables), row_addresses(self._candidates)
        places = self._tables.shape[1]
        self.counter.set(
            size=size,
            pitch=memory.pitch,
            walk=memory.walk.memory,
            tableaux=tableaux,
            lane_masks=(np.arange(16)[:, None] >> np.arange(4) & 1).astype(float),
            point=aligned_zeros(memory.pitch),
            origin=np.zeros(size),
            items=np.zeros(MOST_HYPERPLANES + 1, np.int64),
            crossings=aligned_zeros(places),
            numbers=np.zeros(places, np.int64),
            gaps=np.zeros((MOST_HYPERPLANES, GAPS_ROOM), np.int64),
            registers=aligned_zeros(8 * memory.pitch),
            ends=np.zeros(2 * memory.words, np.int64),
            prefix=np.zeros(memory.words, np.int64),
            most=most,
            most_tried=size + BEYOND_A_POINT,
            credit=FIRST_CREDIT,
            **{name: aligned_zeros(MOST_HYPERPLANES + 8) for name in ("starts", "stops", "keys")},
        )
        memory.walk.set(counter=self.counter.memory)

    def take(self) -> tuple[int, int]:
        """The regions that it has counted since the last call, and the position after them, or 0 if there are none."""
        counter, length = self.counter, self.counter["length"]
        if not (regions := counter["total_low"] + (counter["total_high"] << HIGH_BIT)):
            return 0, 0
        counter.set(total_low=0, total_high=0)
        prefix = np.unpackbits(counter["prefix"].view(np.uint8), count=length, bitorder="little").tobytes()
        return regions, position_of(prefix) + 1 << (self._neurons - length)


def counter_for(memory: WalkMemory, *, at_once: bool = False) -> CellMemory | None:
    """Let a walk count cells until it next begins, once it has had so many chances that loading the code will pay."""
    size = memory.size
    if size > LARGEST_SIZE or memory.rounded.coordinates.is_wide:  # the cube of a zonotope holds more than the domain
        return None
    if size not in _codes and memory.walk["chances"] < (1 if at_once else CHANCES):
        return None
    if size not in _codes:
        _codes[size] = code_of(counter_of_size(min(size, LARGEST_SPECIALISED + 1)))
    if memory not in _counters:
        _counters[memory] = CellMemory(memory)
    memory.walk.set(counter_code=_codes[size])
    return _counters[memory]
