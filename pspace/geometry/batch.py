"""Several regions at once, as numpy arrays."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.geometry.region import Region
from pspace.model.patterns import bit_rows
from pspace.model.problem import Problem


class Batch:
    """Regions in pattern order. Iterate for `Region` objects, or read the arrays, which have one row for each.

    `packed` holds the patterns as bytes, in the layout of `pspace.model.patterns`.
    """

    def __init__(self, problem: Problem, packed: Array, dimensions: Array) -> None:
        self.problem = problem
        self.packed = packed
        self.dimensions = dimensions

    def __len__(self) -> int:
        return len(self.dimensions)

    def __iter__(self) -> Iterator[Region]:
        for pattern, dimension in zip(self.patterns, self.dimensions.tolist(), strict=True):
            yield Region(self.problem, tuple(pattern.tobytes()), dimension)

    def __getitem__(self, rows: Any) -> "Batch":
        """The regions that a slice, a mask or an array of indices picks."""
        return Batch(self.problem, self.packed[rows], self.dimensions[rows])

    @cached_property
    def patterns(self) -> Array:
        """A uint8 array of 0 and 1, with one column for each neuron."""
        return bit_rows(self.packed, self.problem.neurons)

    def signs(self, rows: Array, neurons: Array) -> Array:
        """A column of 1 for the neurons that are on in those regions, and -1 for the others."""
        return 2 * self.patterns[rows, neurons, None].astype(np.int64) - 1

    def proper(self) -> "Batch":
        """The regions of full dimension."""
        full = self.dimensions == self.problem.dimension
        return self if full.all() else self[full]
