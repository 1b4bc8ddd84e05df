"""What a VNN-LIB file asserts, as alternatives that are each a conjunction of linear constraints."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain, combinations, pairwise, product
from typing import NamedTuple, TypeAlias

from gmpy2 import mpq

from pspace.exact.rationals import MAX_DIGITS, rational
from pspace.formats.limits import MAX_UNION, check_weights
from pspace.formats.vnnlib.syntax import Command, Expression, Numbering, number_of
from pspace.support.errors import InputError, reading, shown

CONSTANT = -1
_WAYS = {">=": (1,), ">": (1,), "<=": (-1,), "<": (-1,), "=": (1, -1), "==": (1, -1)}

Linear: TypeAlias = dict[int, mpq]  # the coefficients of variables, and the constant under CONSTANT


class Constraint(NamedTuple):
    """The sorted items of a form that is positive if `strict`, and otherwise not negative."""

    terms: tuple[tuple[int, mpq], ...]
    strict: bool


Alternatives: TypeAlias = list[tuple[Constraint, ...]]


@dataclass(frozen=True)
class Assertions:
    """Reads formulas exactly. If `closed`, it reads only where they apply, as closed polyhedra of inputs.

    Then a comparison that names a tensor with no place is part of the claim, and counts as true.
    """

    places: Numbering
    closed: bool

    def read(self, commands: list[Command]) -> list[Alternatives]:
        found = []
        for line, formula in commands:
            with reading(f"line {line}"):
                found.append(self._union(formula, True))
        return found

    def _union(self, formula: Expression, truth: bool) -> Alternatives:
        """Where a formula has some truth value."""
        match formula:
            case ["and" | "or" as word, *parts] if parts:
                return _joined([self._union(part, truth) for part in parts], together=(word == "and") == truth)
            case [str(sign), *sides] if sign in _WAYS and len(sides) > 1:
                return _joined([self._compared(sign, a, b, truth) for a, b in pairwise(sides)], together=truth)
            case ["!=" | "not" | "=>" | "distinct", *_] if self.closed and set(self._numbers(formula)) == {None}:
                return [()]
            case _ if self.closed:
                advice = "gives no closed polyhedron; bound the inputs with <=, >= and =, joined by `and` and `or`"
            case ["not", part]:
                return self._union(part, not truth)
            case ["=>", *premises, conclusion] if premises:
                return self._union(["or", ["not", ["and", *premises]], conclusion], truth)
            case ["!=", _, _] | ["distinct", _, _, *_]:
                _check_parts(math.comb(len(formula) - 1, 2))
                return self._union(["or", *(["=", a, b] for a, b in combinations(formula[1:], 2))], not truth)
            case "true" | "false":
                return [()] if (formula == "true") == truth else []
            case _:
                advice = "is no condition; compare with <, <=, >, >=, = and !=, joined by `and`, `or`, `not` and `=>`"
        raise InputError(f"{shown(formula if isinstance(formula, str) else formula[0])} with these arguments {advice}")

    def _compared(self, sign: str, left: Expression, right: Expression, truth: bool) -> Alternatives:
        if self.closed and None in self._numbers([sign, left, right]):
            return [()]
        gap, strict = _sum([self._form(left), _scaled(self._form(right), -1)]), sign in "<>" and not self.closed
        ways = _WAYS[sign] if truth else [-way for way in _WAYS[sign]]
        constraints = [Constraint(tuple(sorted(_scaled(gap, way).items())), strict == truth) for way in ways]
        return [tuple(constraints)] if truth else [(constraint,) for constraint in constraints]

    def _numbers(self, expression: Expression) -> list[int | None]:
        if isinstance(expression, str):
            return [number_of(expression, self.places)] if expression[0].isalpha() else []
        return [number for argument in expression[1:] for number in self._numbers(argument)]

    def _form(self, term: Expression) -> Linear:
        if isinstance(term, str):
            if not term[0].isalpha():
                return {CONSTANT: rational(term)}
            if (number := number_of(term, self.places)) is None:
                raise InputError(f"{shown(term)} is a hidden node; export the network with that node as an output")
            return {number: mpq(1)}
        match term[0], [self._form(argument) for argument in term[1:]]:
            case "+", [_, *_] as terms:
                return _sum(terms)
            case "-", [only]:
                return _scaled(only, -1)
            case "-", [first, *rest]:
                return _sum([first, _scaled(_sum(rest), -1)])
            case "*", [_, *_] as factors:
                return reduce(_product, factors)
            case "/", [top, bottom] if bottom.keys() == {CONSTANT} and bottom[CONSTANT]:
                return _scaled(top, 1 / bottom[CONSTANT])
        raise InputError(f"{shown(term[0])} with these arguments is not linear; use +, -, and * or / with a number")


def intersection(unions: list[Alternatives]) -> Alternatives:
    _check_parts(math.prod(map(len, unions)))
    check_weights(math.prod(map(len, unions)) * len(unions))
    return _distinct(tuple(chain.from_iterable(choice)) for choice in product(*unions))


def _joined(unions: list[Alternatives], *, together: bool) -> Alternatives:
    if len(unions) == 1:
        return unions[0]
    return intersection(unions) if together else _distinct(chain.from_iterable(unions))


def _distinct(parts: Iterable[tuple[Constraint, ...]]) -> Alternatives:
    found = list(dict.fromkeys(parts))
    _check_parts(len(found))
    return found


def _check_parts(count: int) -> None:
    if count > MAX_UNION:
        raise InputError(f"it is a union of more parts than the limit of {MAX_UNION:,}")


def _product(a: Linear, b: Linear) -> Linear:
    a, b = (a, b) if b.keys() <= {CONSTANT} else (b, a)
    if not b.keys() <= {CONSTANT}:
        raise InputError("a product of variables is not linear; multiply by numbers only")
    return _scaled(a, b.get(CONSTANT, mpq(0)))


def _scaled(form: Linear, factor: mpq | int) -> Linear:
    return {index: _bounded(value * factor) for index, value in form.items()}


def _sum(forms: Iterable[Linear]) -> Linear:
    total: Linear = {}
    for form in forms:
        for index, value in form.items():
            total[index] = _bounded(total.get(index, 0) + value)
    return {index: value for index, value in total.items() if value}


def _bounded(value: mpq) -> mpq:
    if value.numerator.bit_length() + value.denominator.bit_length() > 12 * MAX_DIGITS:
        raise InputError(f"its arithmetic gives a number far past the limit of {MAX_DIGITS:,} digits")
    return value
