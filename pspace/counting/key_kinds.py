"""Find out whether a definition's own `key` only hands on a region's function, or its linear part."""

import dis
from types import CodeType, FunctionType
from typing import Any, Literal

from pspace.definitions.definition import Keyed
from pspace.geometry.region import Function

KeyKind = Literal["function", "linear", "other"]


class _Opaque:
    """It can be passed on, and nothing else."""

    __slots__ = ()
    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __str__ = __format__ = None  # type: ignore[assignment]


class _DummyRegion(_Opaque):
    __slots__ = ()
    function = Function(_Opaque(), _Opaque())  # type: ignore[arg-type]


def key_kind(definition: Keyed) -> KeyKind:
    """What a key tells apart, from one call on a dummy region.

    That call speaks for all only if the code cannot tell the dummy from a region. So it may have no branch, handler
    or inner function, and no name but those of a function and its parts: it is given no globals, and an opaque `self`.
    """
    if type(definition).key is Keyed.key:
        return "function"
    method = getattr(definition.key, "__func__", None)
    if not isinstance(method, FunctionType) or not _is_straight(method.__code__):
        return "other"
    try:
        parts = _parts(FunctionType(method.__code__, {"__builtins__": {}})(_Opaque(), _DummyRegion()))
    except Exception:
        return "other"
    weights, biases = map(id, _DummyRegion.function)
    return "linear" if parts == {weights} else "function" if parts == {weights, biases} else "other"


def _is_straight(code: CodeType) -> bool:
    return (
        set(code.co_names) <= {"function", "weights", "biases"}
        and not (code.co_exceptiontable or any(step.is_jump_target for step in dis.get_instructions(code)))
        and not any(isinstance(constant, CodeType) for constant in code.co_consts)
    )


def _parts(key: Any) -> set[int]:
    return set().union(*map(_parts, key)) if isinstance(key, tuple | list) else {id(key)}
