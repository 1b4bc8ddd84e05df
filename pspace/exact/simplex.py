"""The exact judge: is a system of strict and weak linear inequalities solvable, and in how many dimensions?

This is the simplex method for variables with bounds. It looks for a point that meets every inequality with a margin of
delta, a positive infinitesimal. If there is none, the last row of the tableau is a Farkas certificate: the inequalities
in it either contradict each other, or can only hold as equations. Weak ones are then pinned, and the search goes on.
What remains is a point of the relative interior. Bland's rule picks the pivots, so the method cannot cycle.

On a wide box that rule takes a pivot for each coordinate that changes ends, and thousands in all. So there the first
steps are *long steps* of the dual simplex method, for an objective of our choice. Any of them leaves a valid tableau.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import TypeAlias

from gmpy2 import mpq

from pspace.exact.forms import Form
from pspace.exact.rationals import Vector
from pspace.support.stopping import give_up_if_asked

Side: TypeAlias = tuple[mpq | None, mpq | None]  # None is an open end
Perturbed: TypeAlias = tuple[mpq, mpq]  # a + b delta, which tuples order correctly

ZERO, ONE = mpq(0), mpq(1)
LEAST_WIDE = 16  # coordinates
NUDGE = mpq(1, 2**40)
LONG_STEPS = 20  # for each row, before Bland's rule takes over


class Polyhedron:
    """A non-empty set that linear inequalities describe. It is immutable: `cut` returns a new one."""

    def __init__(self, sides: Sequence[Side], *, long_steps: bool = True) -> None:
        """A box whose sides have lo < hi."""
        # The variables are the coordinates, then the value of each inequality's form.
        self._lower: list[Perturbed | None] = [None if lo is None else (lo, ONE) for lo, _ in sides]
        self._upper: list[Perturbed | None] = [None if hi is None else (hi, -ONE) for _, hi in sides]
        self._value: list[Perturbed] = [
            lo or hi or (ZERO, ZERO) for lo, hi in zip(self._lower, self._upper, strict=True)
        ]
        self._strict: frozenset[int] = frozenset()
        self._pinned: frozenset[int] = frozenset()
        self._columns = list(range(len(sides)))  # the non-basic variables
        self._rows: dict[int, list[mpq]] = {}  # how each basic variable changes with them
        self._is_wide = long_steps and len(sides) >= LEAST_WIDE and all(self._lower) and all(self._upper)
        if self._is_wide:  # the objective comes after the coordinates. It has no bounds, and only its row is read
            self._lower.append(None)
            self._upper.append(None)
            self._value.append((ZERO, ZERO))
            self._rows[len(sides)] = [-ONE] * len(sides)

    @property
    def dimension(self) -> int:
        # A pinned basic variable depends on pinned columns alone, so these are a basis of the equations.
        return sum(variable not in self._pinned for variable in self._columns)

    def sign(self, form: Form) -> tuple[int, bool]:
        """A form's sign at one point of the set, and whether the form is constant on the set."""
        value, row = self._express(form)
        constant = all(variable in self._pinned for variable, slope in zip(self._columns, row, strict=True) if slope)
        return (value > (ZERO, ZERO)) - (value < (ZERO, ZERO)), constant

    def cut(self, form: Form, *, strict: bool = False) -> "Polyhedron | None":
        """The part where ``form >= 0``, or ``form > 0`` if strict. None if that is empty."""
        (value, row), new = self._express(form), len(self._value)
        part = object.__new__(Polyhedron)
        part._lower, part._upper, part._value = [*self._lower, (ZERO, ONE)], [*self._upper, None], [*self._value, value]
        part._columns, part._rows = [*self._columns], {**self._rows, new: row}
        part._pinned, part._strict, part._is_wide = self._pinned, self._strict, self._is_wide
        if strict:
            part._strict |= {new}
        return part if part._solve() else None

    def within(self, forms: Iterable[Form], *, strict: bool = False) -> "Polyhedron":
        """The `cut` by several forms, which is known not to be empty."""
        part = self
        for form in forms:
            smaller = part.cut(form, strict=strict)
            assert smaller is not None
            part = smaller
        return part

    def point(self) -> Vector:
        """A point of the relative interior."""
        delta = ONE
        for (real, margin), lower, upper in zip(self._value, self._lower, self._upper, strict=True):
            for bound, inward in ((lower, 1), (upper, -1)):
                while bound and inward * (real - bound[0] + (margin - bound[1]) * delta) < 0:
                    delta /= 2
        return tuple(real + margin * delta for real, margin in self._value[: len(self._columns)])

    def maximize(self, form: Form) -> Vector | None:
        """A point of the closure at which a form is greatest, or None if it has no bound."""
        part = copy(self)
        part._value, part._columns, part._rows = [*self._value], [*self._columns], {**self._rows}
        if self._is_wide:
            part._aim_at(form)
        while True:
            give_up_if_asked()
            slopes = dict(zip(part._columns, part._express(form)[1], strict=True))
            if not (helpful := [v for v, slope in slopes.items() if slope and part._value[v] != part._end(v, slope)]):
                return tuple(real for real, _ in part._value[: len(part._columns)])
            entering = min(helpful)
            column, rise = part._columns.index(entering), 1 if slopes[entering] > 0 else -1
            speeds = {entering: rise * ONE} | {v: rise * row[column] for v, row in part._rows.items() if row[column]}
            steps = [
                (((end[0] - part._value[v][0]) / speed, (end[1] - part._value[v][1]) / speed), v, end)
                for v, speed in speeds.items()
                if (end := part._end(v, speed))
            ]
            if not steps:
                return None
            (real, margin), leaving, end = min(steps)
            if leaving == entering:
                part._move(column, (rise * real, rise * margin))
            else:
                part._pivot(leaving, column, end)

    def directions(self) -> list[Vector]:
        """A basis of the directions in the affine hull."""
        return [
            tuple(mpq(self._rows[k][column] if k in self._rows else int(k == free)) for k in range(len(self._columns)))
            for column, free in enumerate(self._columns)
            if free not in self._pinned
        ]

    def _express(self, form: Form) -> tuple[Perturbed, list[mpq]]:
        """A form's present value, and how it changes with the non-basic variables."""
        row = [form[variable] if variable < len(self._columns) else ZERO for variable in self._columns]
        real, margin = form[-1] + ZERO, ZERO
        for coordinate, weight in enumerate(form[:-1]):
            if weight:
                real += weight * self._value[coordinate][0]
                margin += weight * self._value[coordinate][1]
                if coordinate in self._rows:
                    row = [a + weight * b for a, b in zip(row, self._rows[coordinate], strict=True)]
        return (real, margin), row

    def _aim_at(self, form: Form) -> None:
        """Take a form as the objective, go to its best corner of the box, and come back by long steps."""
        size = len(self._columns)
        for column, variable in enumerate(self._columns):
            if variable > size and variable not in self._pinned:  # some coordinate changes with it
                basic = next(basic for basic, row in self._rows.items() if basic < size and row[column])
                self._pivot(basic, column, self._value[basic])
        nudge = max(map(abs, form[:-1])) * NUDGE or ONE  # among equal costs, long steps would go in circles
        self._rows[size] = self._express([weight - nudge for weight in form])[1]
        for column, slope in enumerate(self._rows[size]):
            if slope:
                self._move_to_end(column, slope)
        self._solve()

    def _long_step(self, basic: int, bound: Perturbed, rise: int) -> bool:
        """Send the columns that cost the objective least to their ends, until one can bring `basic` to its bound."""
        row, objective = self._rows[basic], self._rows[len(self._columns)]
        helpful = [
            (abs(objective[column] / slope), column)
            for column, (variable, slope) in enumerate(zip(self._columns, row, strict=True))
            if slope and self._value[variable] != self._end(variable, rise * slope)
        ]
        for _, column in sorted(helpful):
            end, value = self._end(variable := self._columns[column], rise * row[column]), self._value[variable]
            if not end or rise * (self._value[basic][0] + row[column] * (end[0] - value[0]) - bound[0]) >= 0:
                self._pivot(basic, column, bound)
                break
            self._move_to_end(column, rise * row[column])
        return bool(helpful)

    def _solve(self) -> bool:
        long_steps = LONG_STEPS * len(self._rows) * self._is_wide
        while violated := self._first_violated():
            give_up_if_asked()
            basic, bound, rise = violated
            if (long_steps := long_steps - 1) >= 0 and self._long_step(*violated):
                continue
            slopes = [
                (variable, rise * slope)
                for variable, slope in zip(self._columns, self._rows[basic], strict=True)
                if slope
            ]
            helpful = [v for v, slope in slopes if self._value[v] != self._end(v, slope)]
            if helpful:
                self._pivot(basic, self._columns.index(min(helpful)), bound)
                continue
            # Nothing can help. So these inequalities hold together only as equations, if at all.
            tight = [variable for variable, _ in slopes]
            if self._value[basic][0] != bound[0] or not self._strict.isdisjoint([basic, *tight]):
                return False
            self._pinned |= {basic, *tight}
            self._lower[basic] = self._upper[basic] = (bound[0], ZERO)
            for variable in tight:
                self._lower[variable] = self._upper[variable] = pin = (self._value[variable][0], ZERO)
                self._move(self._columns.index(variable), (ZERO, pin[1] - self._value[variable][1]))
        return True

    def _end(self, variable: int, direction: mpq) -> Perturbed | None:
        return (self._upper if direction > 0 else self._lower)[variable]

    def _first_violated(self) -> tuple[int, Perturbed, int] | None:
        for basic in sorted(self._rows):
            if (lower := self._lower[basic]) and self._value[basic] < lower:
                return basic, lower, 1
            if (upper := self._upper[basic]) and self._value[basic] > upper:
                return basic, upper, -1
        return None

    def _move(self, column: int, step: Perturbed) -> None:
        """Add `step` to a non-basic variable. The basic ones follow."""
        for variable, slope in [(self._columns[column], ONE), *((v, row[column]) for v, row in self._rows.items())]:
            if slope:
                real, margin = self._value[variable]
                self._value[variable] = (real + slope * step[0], margin + slope * step[1])

    def _move_to_end(self, column: int, direction: mpq) -> None:
        end, value = self._end(variable := self._columns[column], direction), self._value[variable]
        assert end
        self._move(column, (end[0] - value[0], end[1] - value[1]))

    def _pivot(self, basic: int, column: int, bound: Perturbed) -> None:
        """Bring `basic` to its bound by moving the variable of `column`, and exchange the two."""
        inverse = ONE / self._rows[basic][column]
        real, margin = self._value[basic]
        self._move(column, ((bound[0] - real) * inverse, (bound[1] - margin) * inverse))
        solved = [-slope * inverse for slope in self._rows.pop(basic)]
        solved[column] = inverse
        for variable, row in self._rows.items():
            if factor := row[column]:
                self._rows[variable] = [a + factor * b for a, b in zip(row, solved, strict=True)]
                self._rows[variable][column] = factor * inverse
        self._rows[self._columns[column]], self._columns[column] = solved, basic
