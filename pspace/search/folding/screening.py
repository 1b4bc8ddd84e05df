"""Which of a layer's neurons keep their bits on a whole cell."""

from typing import NamedTuple

import numpy as np

from pspace.exact.enclosure import ULP, Enclosure
from pspace.exact.fixed_point import FLOOR, INFLATION
from pspace.exact.rationals import Array
from pspace.model.maxima import Maxima
from pspace.search.folding.layers import Rows, classes


class Reach(NamedTuple):
    """Where the columns lie on a cell. None exceeds 1 in size.

    The first are the constant and the cube's coordinates, and lie in the convex hull of the true `points`. The others
    are the variables, each between its ends.
    """

    points: Enclosure
    lows: Array
    highs: Array

    def of(self, forms: Array, errors: Array) -> tuple[Array, Array]:
        """Lemma: these bound on the cell any forms whose 1-norms differ from those of `forms` by at most `errors`."""
        size, count = self.points.shape[1], forms.shape[1] - self.points.shape[1]
        forms = np.pad(forms, [(0, 0), (0, -count)]) if count < 0 else forms
        lows, highs, sizes = self.lows[: max(count, 0)], self.highs[: max(count, 0)], abs(forms)
        middles = forms[:, :size] @ self.points.values.T + (forms[:, size:] @ ((lows + highs) / 2))[:, None]
        radii = sizes[:, :size] @ self.points.errors.T + (sizes[:, size:] @ ((highs - lows) / 2))[:, None]
        rounding = (forms.shape[1] + 8) * ULP * sizes.sum(axis=1)
        radii = (radii + (errors + rounding)[:, None]) * INFLATION + FLOOR
        return (middles - radii).min(axis=1), (middles + radii).max(axis=1)


class Screening(NamedTuple):
    """A *unit* is a neuron, or the entries of a maximum. The *open* ones are those whose bits are not proved."""

    bits: Array  # of the neurons that are not in an open unit, and 0 for the others
    units: Array  # a row for each open unit, in order: its neurons that may be on, and then -1
    lows: Array  # bounds on each open unit's pre-activation, or on its largest
    highs: Array
    zeros: Array  # neurons that are zero throughout
    shadows: Array  # a row of entries that always equal a later one of their maximum, and a row of the last such


def screen_neurons(rows: Rows, forms: Array, reach: Reach, *, opens_first: bool) -> Screening:
    numbers = rows.numbers
    lows, highs = reach.of(forms, numbers.errors + numbers.float_slack * numbers.sizes)
    is_open = (rows.names > 0) & ~(lows > 0) & ~(highs < 0)
    is_open[0] |= opens_first
    units, zeros = np.flatnonzero(is_open), np.flatnonzero(rows.names == 0)
    # Exact weights that are negative, on outputs of ReLUs alone, as where a pool compares zero with one of those.
    may_be_negative = np.append(np.ones(reach.points.shape[1], bool), reach.lows != 0)[: forms.shape[1]]
    is_there = numbers.limbs[:, units].any(axis=0)
    is_never_on = (numbers.errors[units] == 0) & ~(is_there & (may_be_negative | ~(forms[units] < 0))).any(axis=1)
    highs = np.where(is_never_on, 0.0, highs[units])
    return Screening((lows > 0) & ~is_open, units[:, None], lows[units], highs, zeros, np.zeros((2, 0), int))


def screen_maxima(rows: Rows, forms: Array, reach: Reach, maxima: Maxima, *, opens_first: bool) -> Screening:
    """Lemma: an entry never wins if a later one has its name, or if another is larger on the whole cell."""
    numbers, entries, owners = rows.numbers, np.arange(len(forms)), maxima.spread(np.arange(len(maxima.starts)))
    lasts = entries[-1] - classes(np.column_stack([owners, rows.names])[::-1])[::-1]
    errors = numbers.errors + (numbers.float_slack + ULP) * numbers.sizes
    lows, highs = reach.of(forms, errors)
    leaders = maxima.spread(np.flatnonzero(maxima.winners(np.where(lasts == entries, lows + highs, -np.inf))))
    may_win = (lasts == entries) & ~(highs < lows[leaders])
    close = np.flatnonzero(may_win & (leaders != entries))
    leads, _ = reach.of(forms[leaders[close]] - forms[close], errors[leaders[close]] + errors[close])
    may_win[close[leads > 0]] = False
    counts = maxima.reduced(np.add, may_win.astype(int))
    is_open = counts > 1
    is_open[0] |= opens_first
    contenders, counts = np.flatnonzero(may_win & is_open[owners]), counts[is_open]
    units = np.full((len(counts), counts.max(initial=1)), -1)
    units[np.arange(units.shape[1]) < counts[:, None]] = contenders
    lows, highs = (maxima.reduced(np.maximum, ends)[is_open] for ends in (lows, highs))
    shadowed = np.flatnonzero((lasts != entries) & may_win[lasts])
    return Screening(may_win & ~is_open[owners], units, lows, highs, entries[:0], np.stack([shadowed, lasts[shadowed]]))
