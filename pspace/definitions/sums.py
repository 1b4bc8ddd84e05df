"""Sums over the regions. Every addition is exact, so their order does not matter."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gmpy2 import lcm, mpq

from pspace.definitions.measure import Measure, Measurement
from pspace.definitions.values import End, decimal_above, decimal_below, decimal_text, dyadic_below, ends, halfway_below
from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array, binary_parts
from pspace.geometry.batch import Batch
from pspace.support.fallbacks import Fallbacks

LONGEST_DENOMINATOR = 1 << 20  # in bits. Without a limit, a sum of fractions could grow with every region
LIMB = 18  # bits of a mantissa, so that 2^35 of them add up in a float without rounding


class Total(NamedTuple):
    """Bounds on the finite terms of a sum, and their `exact` total while there is one."""

    lower: mpq = mpq(0)
    upper: mpq = mpq(0)
    exact: mpq | None = mpq(0)
    denominator: int = 1  # common to all terms. Unlike the total's own, it only grows, and alike in any order
    enclosed: bool = False  # whether the bounds rest on enclosures, whose last digits depend on the engine
    infinity: int = 0  # the sign of the infinite terms

    def plus(self, other: "Total") -> "Total":
        if self.infinity * other.infinity < 0:
            raise ValueError("its values include both infinities, which have no sum")
        exact, denominator = None, 1
        if self.exact is not None and other.exact is not None:
            common = lcm(self.denominator, other.denominator)
            if common.bit_length() <= LONGEST_DENOMINATOR:
                exact, denominator = self.exact + other.exact, int(common)
        lower, upper, enclosed = self.lower + other.lower, self.upper + other.upper, self.enclosed or other.enclosed
        return Total(lower, upper, exact, denominator, enclosed, self.infinity or other.infinity)


class Sum(Measure):
    """The sum of the regions' values."""

    nonnegative: ClassVar[bool] = False  # if no value is negative, an unfinished sum is a lower bound
    digits: ClassVar[int] = 9  # to which the bounds agree, unless terms cancel

    def consume(self, batch: Batch) -> Total:
        batch, column = self._column(batch)
        if self.nonnegative and (column.upper < 0 if isinstance(column, Enclosure) else column < 0).any():
            raise ValueError("it is marked nonnegative, but has a negative value")
        if not isinstance(column, Enclosure):
            return _of_floats(column) if column.dtype == float else _of_exact(column.tolist())
        wide = self._too_wide(column)
        middle, reach = _of_floats(column.values[~wide]), _of_floats(column.errors[~wide]).upper
        total = Total(middle.lower - reach, middle.upper + reach, None, 1, True, middle.infinity)
        if not wide.any():
            return total
        reason = f"floats cannot prove enough digits of {self.name} for some regions; a smaller domain may help"
        with batch.problem.derived(Fallbacks).timed(reason):
            return total.plus(_of_exact(self._exact_values(batch[wide])))

    def merge(self, first: Total, second: Total) -> Total:
        return first.plus(second)

    def restore(self, saved: Any) -> Total:
        return Total(*super().restore(saved))

    def _too_wide(self, column: Enclosure) -> Array:
        """The fewest rows whose exact values leave the rest narrow enough."""
        with np.errstate(all="ignore"):
            wide: Array = ~np.isfinite(column.values + column.errors) & (column.errors != 0) | np.isnan(column.values)
            errors = np.where(wide, 0, column.errors)
            least = np.maximum(abs(column.values) - column.errors, 0)
            # Errors go both ways, and the other half of the width is left for rounding the bounds.
            allowed = (least[np.isfinite(least)] * 10.0**-self.digits / 4).sum()
            if errors.sum() > allowed and type(self).value is not Measure.value:
                order = np.argsort(errors)
                wide[order[np.cumsum(errors[order]) > allowed]] = True
        return wide

    def _measurement(self, state: Total | None, finished: bool) -> Measurement:
        lower, upper = self._bounds(state or Total())
        return Measurement((lower, upper) if finished else (lower if self.nonnegative else None, None))

    def _so_far(self, state: Total) -> dict[str, Any]:
        return {} if self.nonnegative else {"sum": decimal_text(self._bounds(state)[0], self.digits)}

    def _bounds(self, state: Total) -> tuple[End, End]:
        lower: End
        upper: End
        if state.infinity:
            lower = upper = state.infinity * math.inf
        elif state.exact is not None:
            lower = upper = state.exact
        elif state.enclosed:
            lower, upper = halfway_below(state.lower, self.digits + 2), -halfway_below(-state.upper, self.digits + 2)
        else:
            lower, upper = decimal_below(state.lower), decimal_above(state.upper)
        return max(lower, mpq(0)) if self.nonnegative else lower, upper


def _of_exact(values: list[Any]) -> Total:
    totals = [Total()]
    for value in values:
        if isinstance(value, float):
            totals.append(Total(infinity=1 if value > 0 else -1))
            continue
        lower, upper = ends(value)
        exact = lower if lower == upper else None
        totals.append(Total(dyadic_below(lower), -dyadic_below(-upper), exact, int(lower.denominator)))
    while len(totals) > 1:  # in pairs, so that few of the additions are of long numbers
        totals = [*map(Total.plus, totals[::2], totals[1::2]), *totals[len(totals) & ~1 :]]
    return totals[0]


def _of_floats(floats: Array) -> Total:
    """Mantissas with one exponent are added as integers."""
    finite = np.isfinite(floats)
    mantissas, exponents = binary_parts(floats[finite])
    least, total = int(exponents.min(initial=0)), 0
    for shift in range(0, 3 * LIMB, LIMB):
        limbs = mantissas >> shift if shift == 2 * LIMB else mantissas >> shift & (1 << LIMB) - 1
        sums = np.bincount(exponents - least, limbs)
        total += sum(int(sums[place]) << place + shift for place in np.flatnonzero(sums).tolist())
    exact = total * mpq(2) ** least
    return Total(exact, exact, exact).plus(_of_exact(np.unique(floats[~finite]).tolist()))
