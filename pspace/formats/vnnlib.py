"""The input domain of a VNN-LIB property, in version 1 or 2.

A comparison that names an output is part of what the property claims, not of where, and counts as true.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain, pairwise, product
from pathlib import Path
from typing import TypeAlias

from gmpy2 import mpq

from pspace.exact.rationals import MAX_DIGITS, Vector, rational
from pspace.exact.simplex import Side
from pspace.formats.files import read_text
from pspace.formats.limits import MAX_NESTING, MAX_UNION, check_weights
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.support.errors import DomainError, InputError, reading, shown

Expression: TypeAlias = "str | list[Expression]"
Linear: TypeAlias = dict[int, mpq]  # the coefficients of inputs, and the constant under _CONSTANT
Constraint: TypeAlias = tuple[tuple[int, mpq], ...]  # the items of a form that is at least zero
Alternatives: TypeAlias = list[tuple[Constraint, ...]]

_CONSTANT = -1
_TOKEN = re.compile(r';[^\n]*|[()\n]|"[^"\n]*"|[^\s();\[]+(?:[ \t]*\[[^\]()\n]{0,200}\])?|\S')
_ENTRY = re.compile(r"([^\s\[]+)\s*(?:\[((?:\s*[0-9]{1,9}\s*,)*\s*[0-9]{0,9})\s*\])?")
_NUMBERED = re.compile(r"([XYxy])_?([0-9]{1,9}(?:_[0-9]{1,9})*)")
_SIGNS = {">=": (1,), ">": (1,), "<=": (-1,), "<": (-1,), "=": (1, -1), "==": (1, -1)}
_SILENT_COMMANDS = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")


@dataclass
class _Variables:
    """For each input tensor its first input and its shape, and the names of all other tensors."""

    inputs: dict[str, tuple[int, list[int]]]
    others: set[str]
    count: int

    def index(self, token: str) -> int | None:
        """The input that a token names, or None for an output."""
        name, indices = _entry(token)
        if name in self.others:
            return None
        if name not in self.inputs:
            raise InputError(f"{shown(token)} is not declared")
        first, shape = self.inputs[name]
        if len(indices) != len(shape) or any(k >= length for k, length in zip(indices, shape, strict=True)):
            raise InputError(f"{shown(token)} is no entry of a tensor of shape {shape}")
        return first + reduce(lambda flat, pair: flat * pair[1] + pair[0], zip(indices, shape, strict=True), 0)


def read_vnnlib(path: Path) -> list[Domain]:
    commands = _commands(read_text(path))
    variables = _declared([(line, command) for line, command in commands if command[0] != "assert"])
    asserted = []
    for line, (head, *arguments) in commands:
        if head == "assert":
            with reading(f"line {line}"):
                asserted.append(_union(["and", *arguments], variables))
    if not asserted:
        raise InputError("it asserts nothing, so it may be cut off; for all of R^n, give no domain")
    union = _intersection(asserted)
    check_weights(len(union) * variables.count)
    found: dict[Domain, None] = {}
    reasons = []
    for constraints in union:
        try:
            found[_domain(constraints, variables.count, check=len(union) > 1)] = None
        except DomainError as reason:
            reasons.append(reason)
    if not found:
        raise reasons[0]
    return list(found)


def _commands(text: str) -> list[tuple[int, list[Expression]]]:
    """The outermost lists, each with the line on which it opens."""
    commands: list[tuple[int, list[Expression]]] = []
    opened: list[list[Expression]] = []
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token == "(":
            if len(opened) == MAX_NESTING:
                raise InputError(f"line {line} is nested past the limit of {MAX_NESTING} levels")
            inner: list[Expression] = []
            opened[-1].append(inner) if opened else commands.append((line, inner))
            opened.append(inner)
        elif token.startswith(";"):
            continue
        elif not opened:
            raise InputError(f"line {line}: {shown(token)} stands outside all brackets; a comment starts with ';'")
        elif token != ")":
            opened[-1].append(token)
        elif not (closed := opened.pop()) or not isinstance(closed[0], str):
            raise InputError(f"line {line}: a bracket must open with a word, such as `assert`, or a sign, such as <=")
    if opened:
        raise InputError(f"line {commands[-1][0]}: this bracket is never closed, so the file may be cut off")
    return commands


def _declared(commands: list[tuple[int, list[Expression]]]) -> _Variables:
    numbered: dict[str, list[int]] = {}
    tensors: list[tuple[str, list[int]]] = []
    others: set[str] = set()
    for line, command in commands:
        with reading(f"line {line}"):
            match command:
                case ["declare-const", str(name), str()] if parts := _NUMBERED.fullmatch(name):
                    if parts[1] in "Xx":
                        numbered[name] = [int(index) for index in parts[2].split("_")]
                    else:
                        others.add(name)
                case ["declare-const", *_]:
                    raise InputError("declare inputs as (declare-const X_0 Real), and outputs as Y_0, Y_1, ...")
                case ["declare-network", str(), *members] if not tensors:
                    tensors = [_tensor(member) for member in members if member[0] == "declare-input"]
                    others |= {_tensor(member)[0] for member in members if member[0] != "declare-input"}
                case ["declare-network", *_]:
                    raise InputError("a property of several networks has no single domain; declare one")
                case ["vnnlib-version", str(version)] if version.lstrip("<").startswith(("1.", "2.")):
                    pass
                case [head, *_] if head not in _SILENT_COMMANDS:
                    raise InputError(f"{shown(head)} is not a command of VNN-LIB 1 or 2, or has the wrong arguments")
    if numbered:
        order = sorted(numbered, key=numbered.__getitem__)
        ends = numbered[order[-1]]
        grid = product(*(range(min(end, len(order)) + 1) for end in ends))
        if tensors or any(tuple(numbered[name]) != next(grid, None) for name in order):
            raise InputError(f"the inputs must be declared in one way, from X_0 to {order[-1]} without a gap")
        tensors = [(name, []) for name in order]
    inputs, count = {}, 0
    for name, shape in tensors:
        inputs[name], count = (count, shape), count + math.prod(shape)
    if not count:
        raise InputError("it declares no inputs, such as (declare-const X_0 Real)")
    if len(inputs) < len(tensors) or others & inputs.keys():
        raise InputError("two of its tensors have one name")
    check_weights(count)
    return _Variables(inputs, others, count)


def _tensor(declaration: Expression) -> tuple[str, list[int]]:
    match declaration:
        case ["declare-input" | "declare-hidden" | "declare-output", str(name), str(kind), *_] if "[" in kind:
            return name, _entry(kind)[1]
    raise InputError("declare each tensor with its type and shape, as in (declare-input X float32 [1, 5])")


def _entry(token: str) -> tuple[str, list[int]]:
    match = _ENTRY.fullmatch(token)
    if not match:
        raise InputError(f"{shown(token)} is neither a number nor a variable such as X_0 or X[0, 1]")
    return match[1], [int(index) for index in (match[2] or "").replace(",", " ").split()]


def _union(condition: Expression, variables: _Variables) -> Alternatives:
    """The parts of the input space on which a condition can hold."""
    match condition:
        case ["and", *parts] if parts:
            return _intersection([_union(part, variables) for part in parts])
        case ["or", *parts] if parts:
            return _distinct(chain.from_iterable(_union(part, variables) for part in parts))
        case ["!=" | "not" | "=>" | "distinct", *_] if set(_indices(condition, variables)) == {None}:
            return [()]
        case [str(sign), *sides] if sign in _SIGNS and len(sides) > 1:
            if None in _indices(condition, variables):
                if len(sides) == 2:
                    return [()]
                return _union(["and", *([sign, a, b] for a, b in pairwise(sides))], variables)
            forms = [_form(side, variables) for side in sides]
            gaps = (_sum([_scaled(a, way), _scaled(b, -way)]) for a, b in pairwise(forms) for way in _SIGNS[sign])
            return [tuple(tuple(sorted(gap.items())) for gap in gaps)]
    raise InputError(
        f"{shown(condition if isinstance(condition, str) else condition[0])} with these arguments gives no closed "
        "polyhedron; bound the inputs with <=, >= and =, joined by `and` and `or`"
    )


def _indices(expression: Expression, variables: _Variables) -> list[int | None]:
    if isinstance(expression, str):
        return [variables.index(expression)] if expression[0].isalpha() else []
    return [index for argument in expression[1:] for index in _indices(argument, variables)]


def _form(term: Expression, variables: _Variables) -> Linear:
    if isinstance(term, str):
        index = variables.index(term) if term[0].isalpha() else None
        return {_CONSTANT: rational(term)} if index is None else {index: mpq(1)}
    match term[0], [_form(argument, variables) for argument in term[1:]]:
        case "+", [_, *_] as terms:
            return _sum(terms)
        case "-", [only]:
            return _scaled(only, -1)
        case "-", [first, *rest]:
            return _sum([first, _scaled(_sum(rest), -1)])
        case "*", [_, *_] as factors:
            return reduce(_product, factors)
        case "/", [top, bottom] if bottom.keys() == {_CONSTANT} and bottom[_CONSTANT]:
            return _scaled(top, 1 / bottom[_CONSTANT])
    raise InputError(f"{shown(term[0])} with these arguments is not linear; use +, -, and * or / with a number")


def _product(a: Linear, b: Linear) -> Linear:
    a, b = (a, b) if b.keys() <= {_CONSTANT} else (b, a)
    if not b.keys() <= {_CONSTANT}:
        raise InputError("a product of inputs is not linear, so the domain is not a polyhedron")
    return _scaled(a, b.get(_CONSTANT, mpq(0)))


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


def _intersection(unions: list[Alternatives]) -> Alternatives:
    _check_parts(math.prod(map(len, unions)))
    check_weights(math.prod(map(len, unions)) * len(unions))
    return _distinct(tuple(chain.from_iterable(choice)) for choice in product(*unions))


def _distinct(parts: Iterable[tuple[Constraint, ...]]) -> Alternatives:
    found = list(dict.fromkeys(parts))
    _check_parts(len(found))
    return found


def _check_parts(count: int) -> None:
    if count > MAX_UNION:
        raise InputError(f"the domain is a union of more parts than the limit of {MAX_UNION:,}")


def _domain(constraints: tuple[Constraint, ...], inputs: int, check: bool) -> Domain:
    """Raises DomainError if the box is empty, or with `check` if the polyhedron is."""
    sides: list[Side] = [(None, None)] * inputs
    rows: list[Vector] = []
    for constraint in dict.fromkeys(constraints):
        form = dict(constraint)
        constant = form.pop(_CONSTANT, mpq(0))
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
