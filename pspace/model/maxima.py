"""Maxima as units. Each entry of a maximum is a neuron, and the one that is on is its *winner*.

The winner is the largest entry, or the last of several. It passes its pre-activation on and the others pass on zero, so
a pattern gives forms just as it does for ReLUs, and the maximum is the sum of its unit's nodes. Whatever reads one of
those must weigh them all alike.

A pattern's inequalities compare the losers with their winners. A loser's *test* is the earlier of the two less the
later. It is positive if the loser is the later one, and its *sense* is then 1. Otherwise it is at most zero, as is the
test of a winner, which is zero. Any other neuron's test is its pre-activation, and its sense is its bit.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import bits_at


@dataclass(frozen=True, eq=False)
class Maxima:
    """Unit k has the neurons from ``starts[k]`` up to ``stops[k]``. Arrays have the neurons along their last axis."""

    starts: Array
    stops: Array

    @staticmethod
    def of_sizes(sizes: Any) -> "Maxima":
        """One unit after another, as in a layer."""
        stops = np.cumsum(sizes, dtype=np.int64)
        return Maxima(stops - sizes, stops)

    @staticmethod
    def among(layers: Iterable[tuple[int, "Maxima | None"]]) -> "Maxima | None":
        """Those of some layers, each given with its width, numbered among all their neurons."""
        first, found = 0, []
        for width, own in layers:
            found += [np.stack([own.starts, own.stops]) + first] if own else []
            first += width
        return Maxima(*np.hstack(found)) if found else None

    @property
    def sizes(self) -> Array:
        return np.asarray(self.stops - self.starts)

    @cached_property
    def entries(self) -> Array:
        """The neurons of one unit after another."""
        return np.asarray(np.arange(self.sizes.sum()) + self.spread(self.starts - self._firsts))

    def fills(self, width: int) -> bool:
        """Whether the units are all the neurons of a layer, and none is empty."""
        return bool((self.sizes > 0).all()) and np.array_equal(self.entries, np.arange(width))

    def within(self, neurons: slice) -> "Maxima":
        """Some whole units of a layer, numbered from the first."""
        return Maxima.of_sizes(self.sizes[(self.starts >= neurons.start) & (self.stops <= neurons.stop)])

    def spread(self, values: Array) -> Array:
        """From a value for each unit to one for each of the `entries`."""
        return np.repeat(values, self.sizes, axis=-1)

    def reduced(self, function: np.ufunc, values: Array) -> Array:
        """From a value for each of the `entries` to one for each unit."""
        return np.asarray(function.reduceat(values, self._firsts, axis=-1))

    def unit_of(self, neurons: Any) -> Array:
        """The number of each neuron's unit, or -1."""
        units = np.searchsorted(self.starts, neurons, "right") - 1
        return np.where(neurons < self.stops[units], units, -1)

    def winners(self, values: Array) -> Array:
        """The bits of the `entries`, given their values."""
        is_largest = ~(values < self.spread(self.reduced(np.maximum, values)))  # all of them, beside a NaN
        return np.asarray(self.entries == self.spread(self.reduced(np.maximum, self.entries * is_largest)))

    def leaders(self, bits: Array) -> Array:
        """For each neuron, the winner of its unit. It is the neuron itself where there is none."""
        found = np.broadcast_to(np.arange(bits.shape[-1]), bits.shape).copy()
        winners = self.spread(self.reduced(np.maximum, np.where(bits[..., self.entries], self.entries, -1)))
        found[..., self.entries] = np.where(winners < 0, self.entries, winners)
        return found

    def leaders_in(self, packed: Array, rows: Array, neurons: Array) -> Array:
        """Entry k is the leader of ``neurons[k]`` in the packed pattern ``packed[rows[k]]``."""
        units = self.unit_of(neurons)
        found, waiting = np.where(units < 0, neurons, self.starts[units]), np.flatnonzero(units >= 0)
        while len(waiting := waiting[~bits_at(packed, rows[waiting], found[waiting])]):
            found[waiting] += 1
        return found

    def senses(self, bits: Array) -> Array:
        found = bits.copy()
        found[..., self.entries] = self.entries > self.leaders(bits)[..., self.entries]
        return found

    @cached_property
    def _firsts(self) -> Array:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)
