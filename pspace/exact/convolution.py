"""Weights that many rows share, and their products with a few columns, on BLAS."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from pspace.exact.integers import LONGEST_SUM
from pspace.exact.limbs import carry, from_limbs, limbs_for, to_limbs
from pspace.exact.rationals import Array
from pspace.support.errors import InputError
from pspace.support.stopping import give_up_if_asked

_GATHERED_AT_ONCE = 1 << 18
_FEW_COLUMNS = 48  # BLAS is slow on fewer


@dataclass(frozen=True, eq=False)
class Convolution:
    """A matrix with a row for each group g, filter f and position p, in that order.

    The row has the weight ``filters[g, f, k] / denominator`` on column ``taps[g, k, p]``, for each k. A tap of -1 is
    padding. So this covers any stride, dilation and padding, and also a dense matrix, which has a single position.
    """

    filters: Array
    denominator: int
    taps: Array
    network_size: int = 0  # the `size` of all its network's convolutions together

    @property
    def grid(self) -> tuple[int, int, int]:
        """The numbers of groups, filters and positions."""
        return len(self.filters), self.filters.shape[1], self.taps.shape[2]

    @property
    def height(self) -> int:
        return math.prod(self.grid)

    @property
    def size(self) -> int:
        """The number of products for each column."""
        return self.height * len(self.taps[0])

    @property
    def integers(self) -> Array:
        return self.filters

    @property
    def longest_sum(self) -> int:
        return int(self.filters.shape[2])

    def transposed(self) -> "Convolution":
        """Its rows are the entries of `taps`, so those with one tap have yet to be added."""
        taps = np.arange(self.height, dtype=np.int32).reshape(self.grid)
        return Convolution(self.filters.swapaxes(1, 2), self.denominator, taps, self.network_size)

    def reached(self, marks: Array) -> Array:
        """See `Matrix.reached`."""
        patches, reads = np.concatenate([marks, marks[:1] ^ marks[:1]])[self.taps][:, None], self.filters.astype(bool)
        reads = reads[:, :1] if (reads == reads[:, :1]).all() else reads
        patches = np.broadcast_to(patches, (*reads.shape, *patches.shape[3:]))
        found = np.bitwise_or.reduce(patches, axis=2, where=reads[..., None, None])
        return np.broadcast_to(found, (*self.grid, marks.shape[1])).reshape(self.height, -1)

    def weighted(self, weights: Array) -> Callable[[Array], Array]:
        return partial(self.floats_times, weights)

    def entries(self) -> tuple[Array, Array, Array]:
        """The row, column and numerator of each, by row. Two may share a place."""
        taps, filters = np.broadcast_arrays(self.taps.swapaxes(1, 2)[:, None], self.filters.astype(object)[:, :, None])
        kept = (taps >= 0) & self.filters.astype(bool)[:, :, None]
        return np.repeat(np.arange(self.height), kept.sum(axis=3).ravel()), taps[kept].astype(np.int64), filters[kept]

    def numerators_times(self, integers: Array) -> Array:
        weights, limbs = to_limbs(self.filters), to_limbs(integers)
        count = len(weights) + len(limbs) + limbs_for(self.filters.shape[2].bit_length())
        return from_limbs(self.limbs_times(weights, limbs, range(count)))

    def floats_times(self, weights: Array, values: Array) -> Array:
        """The product with float `values`, with float `weights` in the place of the filters."""
        found = np.zeros((*self.grid, values.shape[1]))
        for groups, positions, columns, patches in self._patches(values[None], weights.size):
            part = found[groups, :, positions]
            part[..., columns] = (weights[groups] @ patches).reshape(*part.shape[:-1], -1)
        return found.reshape(self.height, -1)

    def limbs_times(self, weights: Array, limbs: Array, places: range) -> Array:
        """The same in limbs. The product of limb i and limb j has place i + j, and only those in `places` are summed.

        Lemma: each place's sum has at most `LONGEST_SUM` products of at most 2^30 in size, so none is rounded.
        """
        taps, found = self.filters.shape[2], np.zeros((len(places), *self.grid, limbs.shape[2]), np.int16)
        if taps * min(len(weights), len(limbs)) > LONGEST_SUM:
            raise InputError(f"a sum of {taps:,} weights of so many digits is past the limit of exact products")
        falling = np.moveaxis(weights[::-1], 0, 2).astype(float, order="C").reshape(*self.grid[:2], -1)

        def sums(groups: slice, patches: Array, shape: tuple[int, ...]) -> Iterator[Array | int]:
            for place in places:
                first, stop = max(place + 1 - len(weights), 0), min(place + 1, len(limbs))
                shift = len(weights) - 1 - place
                ours = falling[groups, :, (first + shift) * taps : (stop + shift) * taps]
                yield (ours @ patches[:, first * taps : stop * taps]).reshape(shape) if first < stop else 0

        for groups, positions, columns, patches in self._patches(limbs, falling.size):
            part = found[:, groups, :, positions]
            own = np.empty((*part.shape[:-1], patches.shape[2] // part.shape[3]), np.int16)
            carry(sums(groups, patches, own.shape[1:]), own)
            part[..., columns] = own
        return found.reshape(len(places), self.height, -1)

    def _patches(self, limbs: Array, weights: int) -> Iterator[tuple[slice, slice, Array | slice, Array]]:
        """Some groups and positions, the columns that are not zero there, and their patches.

        Each group's are a matrix with a row for each limb and tap. They stay in the cache, unless `weights` would not.
        """
        (count, _, width), (groups, filters, positions) = limbs.shape, self.grid
        padded = np.concatenate([limbs, np.zeros((count, 1, width), limbs.dtype)], axis=1)
        is_there = padded.any(axis=0)
        room = max(_GATHERED_AT_ONCE, weights // groups) // (count * max(self.taps.shape[1], filters) * width) + 1
        along, across = min(max(room, _FEW_COLUMNS // width), positions), max(room // positions, 1)
        for group, position in product(range(0, groups, across), range(0, positions, along)):
            give_up_if_asked()
            own = slice(group, group + across), slice(position, position + along)
            taps = self.taps[own[0], :, own[1]]
            if not len(columns := np.flatnonzero(is_there.take(taps.ravel(), axis=0).any(axis=0))):
                continue
            patches, is_narrow = padded.take(taps, axis=1), len(columns) < 0.8 * width
            patches = (patches.take(columns, axis=-1) if is_narrow else patches).swapaxes(0, 1).astype(float, order="C")
            yield *own, columns if is_narrow else slice(None), patches.reshape(len(taps), count * taps.shape[1], -1)
