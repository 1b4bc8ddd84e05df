"""A whole VNN-LIB property, as the inputs and outputs that would violate it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from gmpy2 import mpq

from pspace.exact.forms import value_at
from pspace.exact.rationals import Vector
from pspace.formats.limits import check_weights
from pspace.formats.vnnlib.assertions import CONSTANT, Alternatives, Assertions, Constraint, intersection
from pspace.formats.vnnlib.domains import closure
from pspace.formats.vnnlib.syntax import Declarations, Numbering, has_gap, places_of, read_commands, subscripts
from pspace.model.condition import Comparison, Condition
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.model.squashes import translated
from pspace.support.errors import DomainError, InputError, reading, shown
from pspace.support.notes import warn

_CONTINUOUS = re.compile(r"real|b?float.*", re.IGNORECASE)


@dataclass(frozen=True)
class Property:
    """It is violated by an input in one of the domains of the `cases`, that meets one of that domain's conditions.

    A domain is closed, so a strict bound on the inputs is also a comparison in each condition. Comparisons are
    about the network's outputs, which come before whatever was set aside.
    """

    declared: Declarations
    cases: dict[Domain, list[Condition]]

    def violated_in(self, point: Vector, outputs: Vector) -> Domain | None:
        """The domain of a case that an input with these outputs meets, if it meets any."""
        for domain, conditions in self.cases.items():
            if _contains(domain, point) and any(all(_meets(c, point, outputs) for c in each) for each in conditions):
                return domain
        return None


def read_property(path: str | os.PathLike[str], network: Network) -> Property:
    with reading(path, DomainError):
        declared, asserted = read_commands(Path(path))
        _check_declarations(declared, network)
        if not asserted:
            raise InputError("it asserts nothing, so it may be cut off")
        places = declared.input_places() | _output_places(declared, network)
        unions = Assertions(places, closed=False).read(asserted)
        comparisons: dict[Constraint, Comparison] = {}
        for (line, _), union in zip(asserted, unions, strict=True):
            with reading(f"line {line}"):
                for constraint in chain.from_iterable(union):
                    if (constraint.strict or not _is_bound(constraint, network)) and constraint not in comparisons:
                        check_weights(len(comparisons) * (network.inputs + network.outputs))
                        comparisons[constraint] = _comparison(constraint, network)
        cases = _cases(unions, comparisons, network)
    if not cases:
        warn(f"{path}: what it asserts can never be met, so it holds whatever the weights are")
    return Property(declared, cases)


def _check_declarations(declared: Declarations, network: Network) -> None:
    if declared.input_count != network.inputs:
        raise InputError(f"the property declares {declared.input_count} inputs, but the network has {network.inputs}")
    declared.check_names(declared.outputs)
    for tensors in (declared.inputs, declared.outputs):
        for tensor in tensors:
            if not _CONTINUOUS.fullmatch(tensor.kind):
                raise InputError(f"{shown(tensor.name)} has the type {tensor.kind}, but pspace reasons in real numbers")
            if tensor.named_in_model and len(tensors) > 1:
                raise InputError(
                    f"{shown(tensor.name)} is tied to the model by a name, but pspace matches several tensors by their "
                    "order; declare them in the model's order, without those names"
                )


def _output_places(declared: Declarations, network: Network) -> Numbering:
    """Outputs are numbered after the inputs. A name such as Y_3 says which it is, whatever else is declared."""
    outputs, count = declared.outputs, sum(tensor.size for tensor in declared.outputs)
    is_flat = declared.version == 1 and all(len(subscripts(tensor)) == 1 for tensor in outputs)
    if is_flat and (count == network.outputs or not network.set_aside):  # or a label may be among those declared
        if outputs and subscripts(outputs[-1])[0] >= network.outputs:
            raise InputError(f"it declares {outputs[-1].name}, but the network's outputs end at {network.outputs - 1}")
        if count < network.outputs:
            warn(f"the property declares only {count} of the network's {network.outputs} outputs")
        return {tensor.name: (network.inputs + subscripts(tensor)[0], []) for tensor in outputs}
    if count != network.outputs:
        raise InputError(f"the property declares {count} outputs, but the network has {network.outputs}")
    if declared.version == 1 and has_gap(outputs):
        raise InputError(f"the outputs must be declared in one way, up to {outputs[-1].name} without a gap")
    return places_of(outputs, network.inputs)


def _is_bound(constraint: Constraint, network: Network) -> bool:
    """Whether it names no output."""
    return not constraint.terms or constraint.terms[-1][0] < network.inputs


def _comparison(constraint: Constraint, network: Network) -> Comparison:
    form, zero = dict(constraint.terms), mpq(0)
    row = tuple(form.get(number, zero) for number in range(network.inputs + network.outputs))
    inputs, outputs = row[: network.inputs], row[network.inputs :]
    comparison = Comparison(outputs, form.get(CONSTANT, zero), constraint.strict, inputs if any(inputs) else ())
    return translated(network, comparison)


def _cases(
    unions: list[Alternatives], comparisons: dict[Constraint, Comparison], network: Network
) -> dict[Domain, list[Condition]]:
    def bounds(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
        return tuple(each for each in constraints if _is_bound(each, network))

    def compared(constraints: Iterable[Constraint]) -> Condition:
        return tuple(comparisons[each] for each in dict.fromkeys(constraints) if each in comparisons)

    # An image's thousands of bounds are not copied into every alternative.
    common = [constraint for union in unions if len(union) == 1 for constraint in union[0]]
    shared_bounds, shared = bounds(common), compared(common)
    by_bounds: dict[tuple[Constraint, ...], list[Condition]] = {}
    alternatives = intersection([union for union in unions if len(union) != 1])
    check_weights(len(alternatives) * len(shared))
    for alternative in alternatives:
        condition = shared + compared(alternative)
        if all(_meets(each, (), ()) for each in condition if not (each.inputs or any(each.outputs))):
            by_bounds.setdefault(bounds(alternative), []).append(condition)
    check_weights(len(by_bounds) * network.inputs)
    cases: dict[Domain, list[Condition]] = {}
    for own_bounds, conditions in by_bounds.items():
        with suppress(DomainError):
            cases.setdefault(closure(shared_bounds + own_bounds, network.inputs, check=True), []).extend(conditions)
    if network.input_ranges:
        for domain in cases:
            network.input_ranges.admit(domain)
    return cases


def _meets(comparison: Comparison, point: Vector, outputs: Vector) -> bool:
    terms = chain(zip(comparison.outputs, outputs, strict=False), zip(comparison.inputs, point, strict=False))
    value = sum((weight * x for weight, x in terms if weight), comparison.bias)
    return value > 0 if comparison.strict else value >= 0


def _contains(domain: Domain, point: Vector) -> bool:
    sides = zip(point, domain.sides, strict=True)
    within = all((lo is None or lo <= x) and (hi is None or x <= hi) for x, (lo, hi) in sides)
    return within and all(value_at(row, point) >= 0 for row in domain.rows)
