"""Exact numbers of regions by their values."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.definitions.measure import Bin, Measure, Measurement
from pspace.definitions.values import End, exact_value
from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array, Vector, rational, vector
from pspace.geometry.batch import Batch
from pspace.support.errors import InputError

MOST_BINS = 10_000


class Histogram(Measure):
    """The regions, counted in bins by their values.

    The bins lie between the `edges` if there are any, or else between the powers of a `base`, or else between the
    multiples of a `width`. Each includes its lower edge. With none of these, each whole number has a bin.
    """

    edges: Sequence[Any] | None = None
    base: Any = None
    width: Any = None

    def consume(self, batch: Batch) -> dict[Any, int]:
        batch, column = self._column(batch)
        scale, found = self._scale(), Counter[Any]()
        doubtful = np.ones(len(batch), bool)
        if isinstance(column, Enclosure) or column.dtype == float:
            found, doubtful = scale.counted(Enclosure.of(column))
        rest = self._exact_values(batch[doubtful]) if isinstance(column, Enclosure) else column[doubtful]
        found.update(scale.bin_of(exact_value(value)) for value in rest)
        return _checked(found)

    def merge(self, first: dict[Any, int], second: dict[Any, int]) -> dict[Any, int]:
        return _checked(super().merge(first, second))

    def lower_bound(self, state: dict[Any, int]) -> int:
        return sum(state.values())

    def _check(self, batch: Batch) -> None:
        self._scale()
        super()._check(batch)

    def _scale(self) -> "Scale":
        if self.edges is not None:
            edges = vector(self.edges)
            if not 0 < len(edges) < MOST_BINS or any(a >= b for a, b in pairwise(edges)):
                raise InputError(f"the edges of a histogram must rise, and number from 1 to {MOST_BINS - 1:,}")
            return Scale(edges, None, None)
        base, width = (None if given is None else rational(given) for given in (self.base, self.width))
        if (width is not None and width <= 0) or (base is not None and base < mpq(101, 100)):
            raise InputError("the width of a histogram's bins must be positive, and their base at least 1.01")
        return Scale((), base, width)

    def _measurement(self, state: dict[Any, int] | None, finished: bool) -> Measurement:
        state, scale = state or {}, self._scale()
        inner = [index for index in state if isinstance(index, int)] + list(range(len(scale.edges) - 1))
        indices = sorted({*state, *(range(min(inner), max(inner) + 1) if inner else ())})
        return Measurement(bins=[Bin(*scale.ends(index), state.get(index, 0)) for index in indices])


class Scale(NamedTuple):
    """Bin k lies between edges k and k + 1. The indices -inf and inf are for the values beyond all such bins."""

    edges: Vector
    base: mpq | None
    width: mpq | None

    @property
    def whole(self) -> bool:
        return not (self.edges or self.base or self.width)

    def edge(self, index: int) -> mpq:
        return self.edges[index] if self.edges else self.base**index if self.base else (self.width or mpq(1)) * index

    def ends(self, index: Any) -> tuple[End, End]:
        if isinstance(index, int):
            return self.edge(index), self.edge(index + (not self.whole))
        if self.edges:
            return (index, self.edges[0]) if index < 0 else (self.edges[-1], index)
        return (mpq(0), mpq(0)) if self.base and index < 0 else (index, index)

    def bin_of(self, value: Any) -> int | float:
        if self.edges:
            place = bisect_right(self.edges, value)
            return -math.inf if place == 0 else math.inf if place == len(self.edges) else place - 1
        if self.base and value < 0:
            raise ValueError("a negative value lies between no two powers; give the histogram edges, or a width")
        if isinstance(value, float) or (self.base and value == 0):
            return value or -math.inf
        if self.whole and not (isinstance(value, mpq) and int(value.denominator) == 1):
            raise ValueError("its values are not all whole numbers; give the histogram edges, a base or a width")
        low, high = -1, 1
        while value < self.edge(low) or not value < self.edge(high):
            low, high = 2 * low, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if value < self.edge(middle) else (middle, high)
        return low

    def counted(self, column: Enclosure) -> tuple[Counter[Any], Array]:
        """The numbers of values that are proved to be in each bin, and which are left in doubt."""
        lower, upper = column.lower, column.upper
        indices: list[Any] = [-math.inf, *range(len(self.edges) - 1), math.inf]
        first, last = 0, len(self.edges) - 1
        if not self.edges:
            usable = np.isfinite(lower) & np.isfinite(upper) & ((lower > 0) | (self.base is None))
            if self.whole:
                usable &= (lower == upper) & (lower == np.floor(lower))
            if not usable.any():
                return Counter(), ~usable
            # True values reach at least this far, so a wide enclosure cannot make for too many bins.
            least, most = sorted(int(self.bin_of(rational(end))) for end in (upper[usable].min(), lower[usable].max()))
            first, last = least, min(most, least + MOST_BINS) + 1
            indices = [None, *range(first, last), None]
        floors, ceilings = _float_edges(self, first, last)
        places = np.searchsorted(ceilings, lower, "right")
        sure = upper < np.append(floors, math.inf)[places]
        if not self.edges:
            sure &= usable & (places > 0) & (places < len(ceilings))
        numbers = np.bincount(places[sure]).tolist()
        return Counter({indices[place]: number for place, number in enumerate(numbers) if number}), ~sure


@lru_cache(64)
def _float_edges(scale: Scale, first: int, last: int) -> tuple[Array, Array]:
    """Floats below and above each of some edges. Those above are in order."""
    edges = Enclosure.of(np.array([scale.edge(index) for index in range(first, last + 1)], object))
    return edges.lower, np.maximum.accumulate(edges.upper)


def _checked(state: dict[Any, int]) -> dict[Any, int]:
    inner = [index for index in state if isinstance(index, int)]
    if inner and max(inner) - min(inner) >= MOST_BINS:
        raise ValueError(
            f"its values spread over more than {MOST_BINS:,} bins; give it edges, a base or a larger width"
        )
    return dict(state)
