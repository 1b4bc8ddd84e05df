"""The closed polyhedra on which regions are counted."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.integers import ScaledVector, stacked
from pspace.exact.matrix import independent_rows
from pspace.exact.rationals import Array, Vector, exact_entries, rational, vector
from pspace.exact.simplex import Side
from pspace.model.condition import Condition
from pspace.model.network import Network, checked_network
from pspace.support.errors import DomainError, reading


@dataclass(frozen=True)
class Domain:
    """The parameters u within `sides` for which ``row[:-1] . u + row[-1] >= 0`` in each of the `rows`.

    The parameters are the network's inputs, unless there is an `origin`: then the input is
    ``origin + sum(u[i] * directions[i])``, and the directions are independent. A single side serves all parameters,
    unless the sides were `declared` one by one, as in a property.

    A condition `where` cuts regions down further, but has no say in what full dimension is. It is empty if there is
    none, and `condition` is the text that it was read from.
    """

    sides: tuple[Side, ...] = ((None, None),)
    rows: tuple[Vector, ...] = ()
    origin: Sequence[mpq] | None = None
    directions: tuple[Sequence[mpq], ...] = ()
    declared: bool = field(default=False, compare=False, repr=False)
    where: Condition = field(default=(), repr=False)
    condition: str = field(default="", compare=False, repr=False)

    def fitted(self, inputs: int) -> "Domain":
        """This domain with one side for each parameter, checked against a network's number of inputs."""
        if self.origin is not None and len(self.origin) != inputs:
            raise DomainError(f"the domain's points have {len(self.origin)} coordinates, but there are {inputs} inputs")
        parameters = inputs if self.origin is None else len(self.directions)
        if self.declared and len(self.sides) != parameters:
            raise DomainError(f"the property declares {len(self.sides)} inputs, but the network has {inputs}")
        if len(self.sides) not in (1, parameters):
            raise DomainError(
                f"the box has {len(self.sides)} sides, but needs {parameters}: "
                "give one LO:HI for each input, or a single one for all"
            )
        for row in self.rows:
            if len(row) != parameters + 1:
                raise DomainError(f"an inequality has {len(row) - 1} coefficients, but there are {parameters} inputs")
        return replace(self, sides=self.sides * parameters if len(self.sides) == 1 else self.sides)


def restricted(network: Network, domain: Domain | None, where: str | None = None) -> Domain:
    """The domain, or the network's default, cut down to the inputs at which the outputs meet any condition."""
    checked_network(network)
    if not isinstance(domain, Domain | None):
        raise DomainError(f"expected a Domain, not {type(domain).__name__}; get one from pspace.box")
    domain = domain or (network.input_ranges.admit(None) if network.input_ranges else Domain())
    if where is None:
        return domain
    if not isinstance(where, str):
        raise DomainError(f'a condition must be text, such as where="y0 >= y1", not {type(where).__name__}')
    from pspace.model.condition_text import parsed

    added = parsed(where, network)
    text = " and ".join(filter(None, [domain.condition, " ".join(where.split())]))
    return replace(domain, where=domain.where + added, condition=text)


def refuse_condition(domain: Domain, what: str) -> None:
    if domain.where:
        raise DomainError(f"{what} cannot take a condition on the outputs; give a domain without one")


def box(sides: Iterable[Sequence[object]]) -> Domain:
    """One ``(lo, hi)`` for each input, or a single one for all. An end may be infinite or None, and lo may equal hi.

    >>> box([("1/3", "inf")]).sides
    ((mpq(1,3), None),)
    """
    read = tuple(_side(index, side) for index, side in enumerate(sides))
    if not read:
        raise DomainError("a box needs at least one side")
    return Domain(read)


def polyhedron(matrix: Any, limits: Any, *, within: Domain | None = None) -> Domain:
    """The points x with ``matrix @ x <= limits``, inside the box `within` if one is given."""
    rows, ends = [_point(f"row {index}", row) for index, row in enumerate(matrix)], _point("the limits", limits)
    if len(rows) != len(ends):
        raise DomainError(f"the polyhedron has {len(rows)} rows but {len(ends)} limits")
    added = tuple((*(-a for a in row), end) for row, end in zip(rows, ends, strict=True))
    outer = _in_inputs(within)
    return replace(outer, rows=outer.rows + added)


def ball(center: Iterable[object], radius: object, *, within: Domain | None = None) -> Domain:
    """The points within `radius` of `center` in every coordinate, inside the box `within` if one is given."""
    middle, (reach,) = _point("the center", center), _point("the radius", [radius])
    if reach < 0:
        raise DomainError(f"the radius {reach} is negative")
    outer = _in_inputs(within).fitted(len(middle))
    sides = [
        (x - reach if lo is None else max(lo, x - reach), x + reach if hi is None else min(hi, x + reach))
        for x, (lo, hi) in zip(middle, outer.sides, strict=True)
    ]
    for index, (lo, hi) in enumerate(sides):
        if lo > hi:
            raise DomainError(f"the ball lies outside the box in input {index}; widen the box, or leave it out")
    return replace(outer, sides=tuple(sides))


def through(points: Iterable[Iterable[object]], sides: Iterable[Sequence[object]] | None = None) -> Domain:
    """The slice ``p0 + u1 (p1 - p0) + u2 (p2 - p0) + ...`` through independent points.

    The u lie in the box `sides`, by default 0 to 1 each: a segment for two points, a parallelogram for three.
    """
    corners = [_point(f"point {index}", point, exact_entries) for index, point in enumerate(points)]
    if not corners or any(len(corner) != len(corners[0]) for corner in corners):
        raise DomainError("a slice needs points with one number of coordinates")
    rows, denominator = stacked(corners)
    steps = rows[1:] - rows[0]
    if not _are_independent(steps):
        raise DomainError("one of the points lies on the slice through the others; leave it out")
    origin, *directions = (ScaledVector(row, denominator) for row in (rows[0], *steps))
    return replace(box([(0, 1)] if sides is None else sides), origin=origin, directions=tuple(directions))


def _are_independent(rows: Array) -> bool:
    """Long rows are first shortened by adding their columns in groups, which cannot raise their rank."""
    folded = np.array([rows[:, k :: len(rows)].sum(axis=1) for k in range(len(rows))], object)
    return any(len(independent_rows(columns)) == len(rows) for columns in (folded, rows.T))


def _in_inputs(within: Domain | None) -> Domain:
    """A slice's sides and rows are in its own parameters, so those in the inputs cannot join them."""
    if not isinstance(within, Domain | None) or (within and within.origin is not None):
        raise DomainError("`within` must be a box, ball or polyhedron, as in within=pspace.box([(0, 1)])")
    return within or Domain()


def _point(what: str, coordinates: Any, read: Callable[[Any], Any] = vector) -> Any:
    with reading(what, DomainError):
        return read(coordinates)


def _side(index: int, side: Sequence[object]) -> Side:
    if isinstance(side, str) or not hasattr(side, "__len__") or len(side) != 2:
        raise DomainError(f"side {index} of the box is {side!r}; give a list of (lo, hi) pairs, such as [(-1, 1)]")
    with reading(f"side {index} of the box", DomainError):
        lo, hi = _end(side[0], -1), _end(side[1], 1)
    if lo is not None and hi is not None and lo > hi:
        raise DomainError(f"side {index} of the box is empty: lo = {side[0]} is above hi = {side[1]}; swap them")
    return lo, hi


def _end(value: object, outward: int) -> mpq | None:
    if isinstance(value, str):
        sign = "" if outward > 0 else "-"
        endless = value.strip().lower().removeprefix("+") in (f"{sign}inf", f"{sign}infinity")
    else:
        endless = value is None or (isinstance(value, float | np.floating) and value == outward * math.inf)
    return None if endless else rational(value)
