"""A definition's options, which are the parameters of its ``__init__``."""

import inspect
import re
from fractions import Fraction
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.definitions.definition import Definition
from pspace.exact.rationals import rational
from pspace.support.errors import InputError, reading

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parameters(cls: type[Definition]) -> dict[str, inspect.Parameter]:
    _, *rest = inspect.signature(cls.__init__).parameters.values()
    return {each.name: each for each in rest if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def values(definition: Definition) -> dict[str, Any]:
    """The options that an instance was made with, defaults included."""
    positional, named = definition._arguments
    bound = inspect.signature(type(definition).__init__).bind(definition, *positional, **named)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[1:])


def spelled(definition: Definition) -> str:
    """A definition as ``NAME:OPTION=VALUE,...``."""
    options = ",".join(f"{name}={value}" for name, value in values(definition).items())
    return f"{definition.name}:{options}" if options else definition.name


def alike(first: Definition, second: Definition) -> bool:
    """Whether two definitions have one class and the same options. Their spellings may hide a difference."""
    pairs = zip(values(first).values(), values(second).values(), strict=False)
    return type(first) is type(second) and all(a is b or np.array_equal(a, b) for a, b in pairs)


def from_text(cls: type[Definition], text: str) -> dict[str, Any]:
    """The arguments in ``OPTION=VALUE,...``. Each takes the type of its annotation, or else of its default."""
    known = parameters(cls)
    arguments = {}
    for setting in filter(None, map(str.strip, text.split(","))):
        name, equals, value = map(str.strip, setting.partition("="))
        if name.replace("-", "_") not in known or not equals:
            offered = f"write OPTION=VALUE with one of {', '.join(known)}" if known else "it has no options"
            raise InputError(f"{cls.name} cannot take {setting!r}: {offered}")
        parameter = known[name.replace("-", "_")]
        with reading(f"the option {name} of {cls.name}"):
            arguments[parameter.name] = _converted(value, parameter)
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"{cls.name} needs an option: write {cls.name}:{name}=VALUE")
    return arguments


def _converted(text: str, parameter: inspect.Parameter) -> Any:
    kind = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
    # An annotation may be text, and may allow None.
    words = re.findall(r"\w+\b(?!\.)", kind.__name__ if isinstance(kind, type) else str(kind))
    name = " ".join(word for word in words if word not in ("Optional", "Union", "None", "NoneType"))
    if name == "bool":
        if text.lower() not in _TRUTHS:
            raise InputError(f"{text!r} is neither true nor false")
        return _TRUTHS[text.lower()]
    if name not in ("int", "float", "Fraction", "mpq"):
        return text
    number = rational(text)
    exact = Fraction(int(number.numerator), int(number.denominator))
    if name == "int" and exact.denominator != 1:
        raise InputError(f"{text!r} is not a whole number")
    if name == "float" and abs(exact) >= 1e308:
        raise InputError(f"{text!r} is too large")
    return {"int": int, "float": float, "Fraction": Fraction, "mpq": mpq}[name](exact)
