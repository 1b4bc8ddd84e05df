"""From the kernel's coordinates and scales back to the domain's, with the error bounds kept true."""

import math
from functools import cached_property

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import ULP, Enclosure
from pspace.exact.matrix import Matrix, determinant
from pspace.exact.rationals import Array
from pspace.model.hull import Hull
from pspace.search.kernel.coordinates import KernelCoordinates, domain_rows

RANGE = 300  # in bits, of a factor that multiplies a form. Within it, nothing underflows that the error does not cover
AT_INFINITY = 2**62  # the number of a chart's wall on which the constant is zero, so that it is the last facet


class Conversion:
    def __init__(self, coordinates: KernelCoordinates, hull: Hull) -> None:
        self._coordinates, self._hull = coordinates, hull

    def forms(self, found: Array) -> Enclosure:
        """Each row ends in a bound on the sum of its errors, which has room for the rounding here."""
        inverse, largest = self._inverse
        if self._coordinates.is_box:  # einsum is quick on short rows, and wakes no threads
            values = np.empty((len(found), len(largest)))
            np.einsum("ij,j->ij", found[:, 1:-1], inverse[0], out=values[:, :-1])
            np.einsum("ij,j->i", found[:, :-1], inverse[1], out=values[:, -1])
        else:
            values = found[:, :-1] @ inverse[0]
        return Enclosure(values, np.einsum("i,j->ij", found[:, -1], largest))

    def points(self, found: Enclosure) -> Enclosure:
        if not self._coordinates.is_box:
            sources = found @ Enclosure(self._change.values.T, self._change.errors.T)
            return sources[:, :-1] / sources[:, -1:]
        (middle, radius), values, errors = self._cube, found.values[:, 1:], found.errors[:, 1:]
        errors = np.where((found.values[:, :1] == 1) & (found.errors[:, :1] == 0), errors + 4 * ULP, math.inf)
        on_side = abs(abs(values) - 1) <= errors  # so that all vertices on one side get one coordinate
        return Enclosure(np.where(on_side, np.sign(values), values), errors + on_side * errors) * radius + middle

    def constants(self, found: Enclosure) -> Enclosure:
        """What a chart's points would have to be divided by, to have 1 for the constant."""
        return found[:, 0] * self._change[-1, 0]

    @cached_property
    def unit_volume(self) -> mpq:
        """The signed volume of a unit cube where coordinate 0 is 1."""
        if self._coordinates.is_box:
            return mpq(math.prod(self._exact_cube[1]))
        change = self._coordinates.change.dense()
        return determinant(Matrix.of(change[:-1, 1:] / change[-1, 0]))

    def wall_numbers(self, neurons: int) -> Array:
        """For each of the kernel's walls, its number in `Polytopes`."""
        coordinates, rows = self._coordinates, np.concatenate(domain_rows(self._hull)).tolist()
        sides = {tuple(row): neurons + k for k, row in reversed(list(enumerate(rows)))}
        own = [sides.get(tuple(row), AT_INFINITY) for row in coordinates.coordinate_walls.tolist()]
        for k, neuron in enumerate(coordinates.openers):
            if neuron is not None:
                own[2 * k] = own[2 * k + 1] = neuron
        items = [AT_INFINITY, *(sides[tuple(row)] for row in coordinates.other_rows.tolist()), *range(neurons)]
        return np.concatenate([own, np.repeat(items, 2)])

    @cached_property
    def _change(self) -> Enclosure:
        return Enclosure.of(self._coordinates.change.dense())

    @cached_property
    def _exact_cube(self) -> tuple[Array, Array]:
        lows, highs = np.array(self._hull.sides, object).T
        return (lows + highs) / 2, (highs - lows) / 2

    @cached_property
    def _cube(self) -> list[Enclosure]:
        return [*map(Enclosure.of, self._exact_cube)]

    @cached_property
    def _inverse(self) -> tuple[list[Array], Array]:
        """What turns a form into the domain's coordinates, and the largest factor that each of those gets."""
        if not self._coordinates.is_box:
            inverse = _in_range(self._coordinates.chart_forms())
            return [inverse], abs(inverse).max(axis=0) * (1 + 8 * ULP)
        middle, radius = self._exact_cube
        slopes, constant = _in_range(1 / radius), _in_range(np.array([1, *(-middle / radius)], object))
        return [slopes, constant], np.append(slopes, abs(constant).max()) * (1 + 8 * ULP)


def true_scales(exponents: Array, scale: int) -> Array:
    """What turns float forms with these exponents into their stage's true ones, or NaN where that is out of range."""
    bits = scale.bit_length()
    powers = exponents - bits
    return np.where(abs(powers) < RANGE, np.ldexp(float(mpq(1 << bits, scale)), powers.clip(-RANGE, RANGE)), math.nan)


def _in_range(numbers: Array) -> Array:
    floats = Enclosure.of(numbers).values
    return np.where((numbers == 0) | ((abs(floats) > 2.0**-RANGE) & (abs(floats) < 2.0**RANGE)), floats, math.nan)
