"""Formulas in conjunctive normal form, and the DIMACS files that hold them."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from pspace.formats.files import read_text
from pspace.support.errors import InputError, reading, shown

_HEADER = re.compile(r"p cnf ([0-9]{1,18}) ([0-9]{1,18})", re.IGNORECASE)
_COMMENT = re.compile(r"^\s*c.*|(?<=\s)c(\s.*)?$", re.IGNORECASE)
_LITERAL = re.compile(r"[+-]?[0-9]{1,18}")


class Formula(NamedTuple):
    """All of the `clauses` hold. In a clause, k stands for variable k and -k for its negation, counting from 1."""

    variables: int
    clauses: tuple[tuple[int, ...], ...]


def read_dimacs(path: str | os.PathLike[str]) -> Formula:
    """The formula in a DIMACS CNF file, which may be gzipped."""
    with reading(os.fspath(path)):
        return _parse(read_text(Path(path)))


def _parse(text: str) -> Formula:
    header, ended = None, False
    clauses: list[tuple[int, ...]] = []
    literals: list[int] = []
    for number, line in enumerate(text.split("\n"), 1):
        words = _COMMENT.sub("", line).replace("\N{MINUS SIGN}", "-").split()
        if not words:
            continue
        if header is None:
            header = _HEADER.fullmatch(" ".join(words))
            if header is None:
                raise InputError(
                    f"line {number}: expected 'p cnf VARIABLES CLAUSES', not {shown(line)}; comments start with c"
                )
        elif ended or words == ["%"]:  # SATLIB ends its files with "%" and a stray "0"
            ended = True
            if words not in (["%"], ["0"]):
                raise InputError(f"line {number}: there is more after the % that ends the formula; remove one of them")
        else:
            for word in words:
                if literal := _literal(word, int(header[1]), number):
                    literals.append(literal)
                else:
                    clauses.append(tuple(literals))
                    literals.clear()
    if header is None:
        raise InputError("there is no line 'p cnf VARIABLES CLAUSES'; is this a DIMACS CNF file?")
    if literals:
        raise InputError("the last clause does not end with 0, so the file may be cut off; if it is whole, add the 0")
    if len(clauses) != int(header[2]):
        raise InputError(
            f"the header promises {int(header[2]):,} clauses, but there are {len(clauses):,}; "
            "check that the file is whole and that each clause ends with one 0, or correct the header"
        )
    return Formula(int(header[1]), tuple(clauses))


def _literal(word: str, variables: int, line: int) -> int:
    if not _LITERAL.fullmatch(word):
        raise InputError(f"line {line}: {shown(word)} is not a literal; write a clause like '1 -3 0'")
    if abs(int(word)) > variables:
        raise InputError(f"line {line}: literal {word} is past the header's {variables:,} variables")
    return int(word)
