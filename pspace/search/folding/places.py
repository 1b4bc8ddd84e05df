"""Between the patterns of a network and those of its stand-in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import bit_rows, pack, packed_rows, position_of, unpack

BITS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class Places:
    """A stand-in's neuron k is the network's neuron ``kept[k]``. It covers the network's neurons up to `end`.

    Each of the others has its bit in `fixed`, unless it copies the bit of an earlier one. So order is preserved.
    """

    fixed: Array
    end: int
    kept: Array
    copies: Array  # a row of neurons, and a row of the stand-in's neurons whose bits they have
    zeros: Array  # as in a `Screening`
    shadows: Array

    @property
    def rows_at_once(self) -> int:
        return 1 + BITS_AT_ONCE // len(self.fixed)

    @property
    def free(self) -> int:
        """How many neurons it does not cover."""
        return len(self.fixed) - self.end

    @cached_property
    def numbers(self) -> Array:
        """For each of the network's neurons, the stand-in's neuron with the same form, or -1."""
        found = self._written(np.full((1, len(self.fixed)), -1), np.arange(len(self.kept))[None])[0]
        found[self.shadows[0]] = found[self.shadows[1]]
        return np.asarray(found)

    @cached_property
    def firsts(self) -> Array:
        """For each of the stand-in's neurons, the first of those. It names a wall."""
        return np.unique(self.numbers, return_index=True)[1][-len(self.kept) :]

    def bits(self, small: Array) -> Array:
        """From rows of the stand-in's bits to rows of the network's."""
        return self._written(np.tile(self.fixed, (len(small), 1)), small)

    def widened(self, packed: Array) -> Array:
        """The same for packed patterns."""
        return packed_rows(self.bits(bit_rows(packed, len(self.kept))))

    def narrowed(self, packed: Array) -> Array:
        return packed_rows(packed[:, self.kept >> 3] >> (7 - self.kept % 8).astype(np.uint8) & 1)

    def masks(self, masks: Array, patterns: Array) -> Array:
        """From the packed masks of some facets, with the packed patterns of their regions, both the stand-in's."""
        found = np.zeros((len(masks), len(self.fixed)), np.uint8)
        found[:, self.zeros] = 1
        self._written(found, bit_rows(masks, len(self.kept)))
        if self.shadows.size:
            equals, lasts = self.shadows
            winning = self.bits(bit_rows(patterns, len(self.kept)))[:, lasts]
            found[:, equals] = found[:, lasts] = found[:, lasts] | winning
        return packed_rows(found)

    def position(self, small: int) -> int:
        """The network's position at one of the stand-in's."""
        return unpack(self.widened(pack([small], len(self.kept)))[0], len(self.fixed))

    def ceiling(self, position: int) -> int:
        """The first of the stand-in's positions whose `position` is not before this one."""
        if position >> len(self.fixed):
            return 1 << len(self.kept)
        given = bit_rows(pack([position], len(self.fixed)), len(self.fixed))
        small = given[:, self.kept]
        if not len(unequal := np.flatnonzero(given != self.bits(small))):
            return position_of(small[0].tolist())
        shared = int(np.searchsorted(self.kept, unequal[0]))
        return position_of(small[0, :shared].tolist()) + int(given[0, unequal[0]]) << len(self.kept) - shared

    def _written(self, bits: Array, small: Array) -> Array:
        bits[:, self.kept], bits[:, self.copies[0]] = small, small[:, self.copies[1]]
        return bits
