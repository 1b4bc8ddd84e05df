"""Files that list hyperplanes."""

import os
import re
from pathlib import Path

from pspace.exact.rationals import Vector, vector
from pspace.formats.files import json_list, parse_json, read_text, suffix_of
from pspace.support.errors import InputError, reading

_COMMENT = re.compile(r"(^|\s)#(\s.*)?$")  # the space tells it from a spreadsheet's #N/A


def read_hyperplanes(path: str | os.PathLike[str]) -> list[Vector]:
    """Rows ``a1 ... an b`` for ``a . x + b = 0``: a JSON list of lists, or lines of text with comments after '# '."""
    with reading(os.fspath(path)):
        text = read_text(Path(path))
        if suffix_of(Path(path)) == ".json":
            listed = enumerate(json_list(parse_json(text), "the hyperplanes"), 1)
            rows = {f"row {number}": json_list(row, f"row {number}") for number, row in listed}
        else:
            lines = enumerate((_COMMENT.sub("", line) for line in text.split("\n")), 1)
            rows = {f"line {number}": _cells(line) for number, line in lines if line.strip(" \t,;")}
        found: list[Vector] = []
        for place, row in rows.items():
            with reading(place):
                found.append(vector(row))
                if len(row) != len(found[0]):
                    raise InputError(f"it has {len(row)} numbers, but the first hyperplane has {len(found[0])}")
        if not found:
            raise InputError("it holds no hyperplanes; write one a line, as its coefficients and then its constant")
    return found


def _cells(line: str) -> list[str]:
    # One separator for a line, so that a decimal comma is refused, and not taken for two numbers.
    return [cell.strip(' \t"') for cell in line.split(";" if ";" in line else "," if "," in line else None)]
