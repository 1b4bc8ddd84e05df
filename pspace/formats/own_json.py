"""pspace's own JSON, for networks and for domains."""

from dataclasses import replace
from operator import add
from pathlib import Path
from typing import Any

from pspace.exact.rationals import Vector, rational
from pspace.formats.files import json_list, json_object, parse_json, read_text
from pspace.formats.limits import check_denominators
from pspace.model.domain import Domain, box, polyhedron, through
from pspace.model.hull import Hull
from pspace.model.network import Network
from pspace.support.errors import InputError, reading


def read_json_network(path: Path) -> Network:
    layers = []
    text = read_text(path)
    document = json_object(parse_json(text), required=("layers",))
    for index, entry in enumerate(json_list(document["layers"], '"layers"')):
        with reading(f"layer {index}"):
            layer = json_object(entry, required=("weights", "biases"))
            weights, biases = _rows(layer["weights"], '"weights"'), _numbers(layer["biases"], '"biases"')
            if "/" in text:  # decimals cannot pass the limit
                check_denominators([*weights, biases])
            layers.append((weights, biases))
    return Network.from_layers(layers)


def read_json_domains(path: Path) -> list[Domain]:
    """One object, or a list of them for a union."""
    document = parse_json(read_text(path))
    if not isinstance(document, list) or not document:
        return [_domain(document)]
    found = []
    for index, entry in enumerate(document):
        with reading(f"domain {index}"):
            found.append(_domain(entry))
    return found


def _domain(entry: Any) -> Domain:
    fields = json_object(entry, optional=("box", "A", "b", "origin", "directions"))
    if not fields or ("A" in fields) != ("b" in fields):
        raise InputError('give a "box" of [lo, hi] pairs, or "A" and "b" for A x <= b, or all three')
    if ("origin" in fields) != ("directions" in fields):
        raise InputError('a slice needs both an "origin" and "directions"')
    sides = [json_list(side, "a side") for side in json_list(fields.get("box", []), '"box"')]
    is_point = fields.get("directions") == []  # it has no parameters, and so no sides
    within = box(sides) if "box" in fields and (sides or not is_point) else None
    domain = polyhedron(_rows(fields.get("A", []), '"A"'), _numbers(fields.get("b", []), '"b"'), within=within)
    if "origin" in fields:
        origin, directions = _numbers(fields["origin"], '"origin"'), _rows(fields["directions"], '"directions"')
        if directions and len(directions[0]) != len(origin):
            raise InputError(f'"origin" has {len(origin)} numbers, but a direction has {len(directions[0])}')
        with reading('"directions"'):
            through([origin, *(map(add, origin, direction) for direction in directions)])  # refuses dependent ones
        domain = replace(domain, origin=origin, directions=tuple(directions))
    if domain.rows:  # refuses an empty one, while the file can still be named
        Hull.of(domain, len(domain.rows[0]) - 1 if domain.origin is None else len(domain.origin))
    return domain


def _rows(value: Any, what: str) -> list[Vector]:
    rows = [_numbers(row, f"row {index} of {what}") for index, row in enumerate(json_list(value, what))]
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(f"row {index} of {what} has {len(row)} numbers, but row 0 has {len(rows[0])}")
    return rows


def _numbers(value: Any, what: str) -> Vector:
    entries = json_list(value, what)
    with reading(what):
        return tuple(map(rational, entries))
