"""The input domain of a VNN-LIB property."""

from collections.abc import Iterable
from pathlib import Path

from gmpy2 import mpq

from pspace.exact.rationals import Vector
from pspace.exact.simplex import Side
from pspace.formats.limits import check_weights
from pspace.formats.vnnlib.assertions import CONSTANT, Assertions, Constraint, intersection
from pspace.formats.vnnlib.syntax import read_commands
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.support.errors import DomainError, InputError


def read_domains(path: Path) -> list[Domain]:
    declared, asserted = read_commands(path)
    if not asserted:
        raise InputError("it asserts nothing, so it may be cut off; for all of R^n, give no domain")
    union, inputs = intersection(Assertions(declared.input_places(), closed=True).read(asserted)), declared.input_count
    check_weights(len(union) * inputs)
    found: dict[Domain, None] = {}
    reasons = []
    for constraints in union:
        try:
            found[closure(constraints, inputs, check=len(union) > 1)] = None
        except DomainError as reason:
            reasons.append(reason)
    if not found:
        raise reasons[0]
    return list(found)


def closure(constraints: Iterable[Constraint], inputs: int, check: bool) -> Domain:
    """Where some constraints on inputs hold weakly. Raises DomainError if the box is empty, or with `check` the set."""
    sides: list[Side] = [(None, None)] * inputs
    rows: list[Vector] = []
    for constraint in dict.fromkeys(constraints):
        form = dict(constraint.terms)
        constant = form.pop(CONSTANT, mpq(0))
        if len(form) == 1:
            ((index, slope),) = form.items()
            (lo, hi), end = sides[index], -constant / slope
            if slope > 0:
                lo = end if lo is None else max(lo, end)
            else:
                hi = end if hi is None else min(hi, end)
            if lo is not None and hi is not None and lo > hi:
                raise DomainError(f"the domain is empty: input {index} must be at least {lo} and at most {hi}")
            sides[index] = lo, hi
        elif form:
            check_weights((len(rows) + 1) * inputs)
            rows.append((*(form.get(index, mpq(0)) for index in range(inputs)), constant))
        elif constant < 0:
            raise DomainError("the domain is empty: one of its comparisons is false for all inputs")
    domain = Domain(tuple(sides), tuple(rows), declared=True)
    if check and rows:
        Hull.of(domain, inputs)
    return domain
