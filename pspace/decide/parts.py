"""The parts into which single hyperplanes divide a domain."""

from collections.abc import Iterator

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.simplex import Polyhedron
from pspace.model.hull import Hull
from pspace.model.intervals import Intervals


def parts(
    forms: Matrix, hull: Hull, *, or_zero: bool = False
) -> Iterator[tuple[int, Polyhedron | None, Polyhedron | None]]:
    """The rows of forms in the sources that change sign within the sides, with the domain's two parts for each.

    The first is where the form is negative, `or_zero`, and the second where it is positive. On a box neither is empty.
    """
    ranges = Intervals.of_sources(hull).through(forms)
    whole, dense = hull.polyhedron(), forms.dense_numerators()
    for row in np.flatnonzero(ranges.may_be_positive() & ranges.may_be_negative(or_zero=or_zero)).tolist():
        yield row, whole.cut(-dense[row], strict=not or_zero), whole.cut(dense[row], strict=True)
