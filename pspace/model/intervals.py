"""Exact interval arithmetic: which signs a neuron may take on a domain, without a search."""

from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix, common_denominator
from pspace.exact.rationals import Array
from pspace.model.hull import Hull
from pspace.model.maxima import Maxima


class Intervals(NamedTuple):
    """An interval for each of some values: its two `ends`, which mean nothing where they are `endless`."""

    ends: Array
    endless: Array

    @staticmethod
    def of_sources(hull: Hull) -> "Intervals":
        """The sides, and then the constant 1."""
        sides = np.array([*hull.sides, (mpq(1), mpq(1))], object)
        endless = np.equal(sides, np.array(None)).astype(bool)
        return Intervals(np.where(endless, 0, sides), endless)

    def through(self, forms: Matrix) -> "Intervals":
        """The ranges of forms in these values. They are attained in a box, unless the forms are an `Operator`."""
        ends, denominator = common_denominator(self.ends)
        lows, highs = np.sort(np.where(self.endless, ends[:, ::-1], ends)).T[..., None]
        middles, radii = forms.numerators_times(lows + highs), forms.magnitudes_times(highs - lows)
        sums, denominator = np.hstack([middles - radii, middles + radii]) // 2, denominator * forms.denominator
        endless = forms.signs_times(self.endless) if self.endless.any() else np.zeros(sums.shape, bool)
        return Intervals(sums * mpq(1, denominator) if denominator > 1 else sums, endless)

    def with_neurons(self, sums: "Intervals", on_gain: int = 1, off_gains: Array | int = 0) -> "Intervals":
        """These values, followed by what neurons pass on from their `sums`. The gains are a `Stage`'s, or a ReLU's."""
        # The activation is extreme at an end, or at its kink. It runs off where an open end meets a slope.
        (left, right), ends = sums.endless.T, np.where(sums.endless, 0, sums.ends)
        lo = np.where(left, np.minimum(ends[:, 1], 0), ends[:, 0])
        hi = np.where(right, np.maximum(ends[:, 0], 0), ends[:, 1])
        points = np.stack([lo, hi, np.minimum(np.maximum(lo, 0), hi)])
        values = points * np.where(points > 0, np.array(on_gain, object), off_gains)
        runs_off = [left & (off_gains > 0), right | (left & (off_gains < 0))]
        return Intervals(
            np.concatenate([self.ends, np.stack([values.min(axis=0), values.max(axis=0)], axis=1)]),
            np.concatenate([self.endless, np.stack(runs_off, axis=1)]),
        )

    def with_maxima(self, sums: "Intervals", maxima: Maxima) -> tuple["Intervals", Array]:
        """Like `with_neurons`, and which entries may win. A unit's first node stands for the sum of them all."""
        ends = np.where(sums.endless, [sums.ends.min() - 1, sums.ends.max() + 1], sums.ends)
        found = Intervals(np.zeros_like(ends), np.zeros_like(sums.endless))
        found.ends[maxima.starts] = maxima.reduced(np.maximum, ends.T).T
        found.endless[maxima.starts, 0] = maxima.reduced(np.logical_and, sums.endless[:, 0])
        found.endless[maxima.starts, 1] = maxima.reduced(np.logical_or, sums.endless[:, 1])
        # The last of those with the highest lower end beats any that stays below it, or comes earlier and is no higher.
        surest = maxima.leaders(maxima.winners(ends[:, 0]))
        may_win = (ends[:, 1] > ends[surest, 0]) | ((ends[:, 1] == ends[surest, 0]) & (maxima.entries >= surest))
        return Intervals(*map(np.concatenate, zip(self, found, strict=True))), may_win

    def may_be_positive(self) -> Array:
        return np.asarray(self.endless[:, 1] | (self.ends[:, 1] > 0))

    def may_be_negative(self, *, or_zero: bool = False) -> Array:
        return np.asarray(self.endless[:, 0] | (self.ends[:, 0] <= 0 if or_zero else self.ends[:, 0] < 0))
