"""The commands of a VNN-LIB file, and the variables that it declares."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pspace.formats.files import read_text
from pspace.formats.limits import MAX_NESTING, check_weights
from pspace.support.errors import InputError, reading, shown

Expression: TypeAlias = "str | list[Expression]"
Command: TypeAlias = tuple[int, list[Expression]]  # with the line on which it opens
Numbering: TypeAlias = dict[str, tuple[int, list[int]] | None]  # by name: the number of the first entry, and the shape

_TOKEN = re.compile(r';[^\n]*|[()\n]|"[^"\n]*"|[^\s();\[]+(?:[ \t]*\[[^\]()\n]{0,200}\])?|\S')
_ENTRY = re.compile(r"([^\s\[]+)\s*(?:\[((?:\s*[0-9]{1,9}\s*,)*\s*[0-9]{0,9})\s*\])?")
_NUMBERED = re.compile(r"[XYxy]_?[0-9]{1,9}(?:_[0-9]{1,9})*")
_SILENT_COMMANDS = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")


class DeclaredTensor(NamedTuple):
    """A declaration. In version 1, each is of a single number."""

    name: str
    kind: str
    shape: list[int]
    named_in_model: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Declarations:
    version: int
    inputs: list[DeclaredTensor]
    outputs: list[DeclaredTensor]
    hidden: list[DeclaredTensor]

    @property
    def input_count(self) -> int:
        return sum(tensor.size for tensor in self.inputs)

    def check_names(self, read: list[DeclaredTensor]) -> None:
        """The tensors that are `read` need names of their own."""
        uses = Counter(tensor.name for tensor in (*self.inputs, *self.outputs, *self.hidden))
        if any(uses[tensor.name] > 1 for tensor in read):
            raise InputError("two of its tensors have one name")

    def input_places(self) -> Numbering:
        """The other tensors have no place."""
        return {tensor.name: None for tensor in (*self.outputs, *self.hidden)} | places_of(self.inputs, 0)


def read_commands(path: Path) -> tuple[Declarations, list[Command]]:
    """What a file declares, and what it asserts."""
    commands = _commands(read_text(path))
    declared = _declared([(line, command) for line, command in commands if command[0] != "assert"])
    return declared, [(line, ["and", *arguments]) for line, (head, *arguments) in commands if head == "assert"]


def places_of(tensors: list[DeclaredTensor], first: int) -> Numbering:
    """Entries are numbered in row-major order, one tensor after another."""
    places: Numbering = {}
    for tensor in tensors:
        places[tensor.name], first = (first, tensor.shape), first + tensor.size
    return places


def number_of(token: str, places: Numbering) -> int | None:
    """The entry that a token names, or None if its tensor has no place."""
    name, indices = _entry(token)
    if name not in places:
        raise InputError(f"{shown(token)} is not declared")
    if not (place := places[name]):
        return None
    first, shape = place
    if len(indices) != len(shape) or any(k >= length for k, length in zip(indices, shape, strict=True)):
        raise InputError(f"{shown(token)} is no entry of a tensor of shape {shape}")
    return first + reduce(lambda flat, pair: flat * pair[1] + pair[0], zip(indices, shape, strict=True), 0)


def subscripts(tensor: DeclaredTensor) -> tuple[int, ...]:
    """The numbers in a name of version 1, such as X_0_3."""
    return tuple(map(int, tensor.name[1:].removeprefix("_").split("_")))


def has_gap(tensors: list[DeclaredTensor]) -> bool:
    """Whether some sorted names of version 1 fail to be the entries of one array."""
    grid = product(*(range(min(end, len(tensors)) + 1) for end in subscripts(tensors[-1])))
    return any(subscripts(tensor) != next(grid, None) for tensor in tensors)


def _commands(text: str) -> list[Command]:
    commands: list[Command] = []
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


def _declared(commands: list[Command]) -> Declarations:
    numbered: dict[str, dict[str, DeclaredTensor]] = {"X": {}, "Y": {}}
    inputs, outputs, hidden = list[DeclaredTensor](), list[DeclaredTensor](), list[DeclaredTensor]()
    for line, command in commands:
        with reading(f"line {line}"):
            match command:
                case ["declare-const", str(name), str(kind)] if _NUMBERED.fullmatch(name):
                    numbered[name[0].upper()][name] = DeclaredTensor(name, kind, [])
                case ["declare-const", *_]:
                    raise InputError("declare inputs as (declare-const X_0 Real), and outputs as Y_0, Y_1, ...")
                case ["declare-network", str(), *members] if not inputs:
                    for member in members:
                        tensor = _tensor(member)
                        {"declare-input": inputs, "declare-output": outputs}.get(str(member[0]), hidden).append(tensor)
                case ["declare-network", *_]:
                    raise InputError("pspace does not read a property of several networks; declare one")
                case ["vnnlib-version", str(version)] if version.lstrip("<").startswith(("1.", "2.")):
                    pass
                case [head, *_] if head not in _SILENT_COMMANDS:
                    raise InputError(f"{shown(head)} is not a command of VNN-LIB 1 or 2, or has the wrong arguments")
    xs, ys = (sorted(tensors.values(), key=subscripts) for tensors in numbered.values())
    if xs and (inputs or has_gap(xs)):
        raise InputError(f"the inputs must be declared in one way, from X_0 to {xs[-1].name} without a gap")
    declared = Declarations(1 if xs else 2, xs or inputs, outputs + ys, hidden)
    if not declared.input_count:
        raise InputError("it declares no inputs, such as (declare-const X_0 Real)")
    declared.check_names(declared.inputs)
    check_weights(declared.input_count)
    return declared


def _tensor(declaration: Expression) -> DeclaredTensor:
    match declaration:
        case ["declare-input" | "declare-hidden" | "declare-output", str(name), str(kind), *more] if "[" in kind:
            return DeclaredTensor(name, *_entry(kind), named_in_model=bool(more))
    raise InputError("declare each tensor with its type and shape, as in (declare-input X float32 [1, 5])")


def _entry(token: str) -> tuple[str, list[int]]:
    match = _ENTRY.fullmatch(token)
    if not match:
        raise InputError(f"{shown(token)} is neither a number nor a variable such as X_0 or X[0, 1]")
    return match[1], [int(index) for index in (match[2] or "").replace(",", " ").split()]
