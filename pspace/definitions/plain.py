"""Exact values as JSON data, so that saving a state needs no pickle."""

import numbers
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from gmpy2 import mpq

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}


def to_json(value: Any) -> Any:
    """A value that JSON holds exactly as it is, and any other as a list that starts with its kind."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value) if int(value).bit_length() < 64 else ["int", hex(int(value))]
    if isinstance(value, numbers.Rational):
        kind = "Fraction" if isinstance(value, Fraction) else "mpq"
        return [kind, hex(int(value.numerator)), hex(int(value.denominator))]
    if isinstance(value, float):
        return ["float", value.hex()]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, np.ndarray):
        return ["array", value.dtype.str, list(value.shape), *map(to_json, value.flat)]
    if isinstance(value, Mapping):
        kind = "Counter" if isinstance(value, Counter) else "dict"
        return [kind, *(to_json(part) for item in value.items() for part in item)]
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            parts = map(to_json, value)
            return [kind, *(sorted(parts, key=repr) if kind.endswith("set") else parts)]
    raise TypeError(f"a {type(value).__name__} cannot be saved; use numbers, text, numpy arrays or containers of those")


def from_json(data: Any) -> Any:
    match data:
        case ["int", digits]:
            return int(digits, 16)
        case ["Fraction" | "mpq" as kind, numerator, denominator]:
            return (Fraction if kind == "Fraction" else mpq)(int(numerator, 16), int(denominator, 16))
        case ["float", digits]:
            return float.fromhex(digits)
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["array", dtype, shape, *entries]:
            return np.array([from_json(entry) for entry in entries], dtype).reshape(shape)
        case ["Counter" | "dict" as kind, *parts]:
            items = dict(zip(map(from_json, parts[::2]), map(from_json, parts[1::2]), strict=True))
            return Counter(items) if kind == "Counter" else items
        case [kind, *parts]:
            return _COLLECTIONS[kind](map(from_json, parts))
    return data
