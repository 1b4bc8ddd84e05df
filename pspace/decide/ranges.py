"""Which signs a neuron takes on a domain, without a search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.decide.merge import Merged
from pspace.hull import Hull
from pspace.matrix import Matrix, common_denominator
from pspace.rationals import Array
from pspace.simplex import Polyhedron


class Ranges(NamedTuple):
    """An interval for each of some values: its two `ends`, which mean nothing where they are `endless`."""

    ends: Array
    endless: Array

    @staticmethod
    def of_sources(hull: Hull) -> "Ranges":
        """The sides, and then the constant 1."""
        sides = np.array([*hull.sides, (mpq(1), mpq(1))], object)
        endless = np.equal(sides, np.array(None)).astype(bool)
        return Ranges(np.where(endless, 0, sides), endless)

    def through(self, forms: Matrix) -> "Ranges":
        """The ranges of forms in these values. They are attained if the values are independent, as in a box."""
        ends, denominator = common_denominator(self.ends)
        table = np.hstack([ends, self.endless.astype(int).astype(object)])
        rising = replace(forms, numerators=np.maximum(forms.numerators, 0)).numerators_times(table)
        falling = replace(forms, numerators=np.minimum(forms.numerators, 0)).numerators_times(table[:, [1, 0, 3, 2]])
        scale = mpq(1, denominator * forms.denominator)
        return Ranges((rising + falling)[:, :2] * scale, (rising - falling)[:, 2:] > 0)

    def may_be_positive(self) -> Array:
        return np.asarray(self.endless[:, 1] | (self.ends[:, 1] > 0))

    def may_be_negative(self, *, or_zero: bool = False) -> Array:
        return np.asarray(self.endless[:, 0] | (self.ends[:, 0] <= 0 if or_zero else self.ends[:, 0] < 0))


def layer_ranges(merged: Merged, hull: Hull) -> Iterator[Ranges]:
    """Intervals that hold each layer's pre-activations."""
    nodes = Ranges.of_sources(hull)
    for layer in merged.hidden:
        sums = nodes.through(layer)
        yield sums
        endless = sums.endless & [False, True]
        ends = np.where(sums.endless, 0, np.maximum(sums.ends, 0))
        nodes = Ranges(np.vstack([nodes.ends, ends]), np.vstack([nodes.endless, endless]))


def parts(
    forms: Matrix, hull: Hull, *, or_zero: bool = False
) -> Iterator[tuple[int, Polyhedron | None, Polyhedron | None]]:
    """The rows of forms in the sources that change sign within the sides, with the domain's two parts for each.

    The first is where the form is negative, `or_zero`, and the second where it is positive. On a box neither is empty.
    """
    ranges = Ranges.of_sources(hull).through(forms)
    whole, dense = hull.polyhedron(), forms.dense_numerators()
    for row in np.flatnonzero(ranges.may_be_positive() & ranges.may_be_negative(or_zero=or_zero)).tolist():
        yield row, whole.cut(-dense[row], strict=not or_zero), whole.cut(dense[row], strict=True)
