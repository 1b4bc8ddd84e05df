"""A digest of a definition's code, by which a checkpoint notices an edited plugin."""

import hashlib
import sys
from pathlib import Path
from types import CodeType
from typing import Any


def source_digest(cls: type) -> str:
    """Of a class's file and its bases'. It is empty for pspace's own, whose checkpoints must outlive a release."""
    inherited = "".join(getattr(base, "_source", "") for base in cls.__bases__)
    if cls.__module__.partition(".")[0] in ("pspace", "pspace_plugins"):
        return inherited
    try:
        code = Path(sys.modules[cls.__module__].__file__ or "").read_bytes().replace(b"\r\n", b"\n")
    except (KeyError, AttributeError, OSError):  # as in a notebook
        code = _described(tuple(item for item in vars(cls).items() if item[0] != "__firstlineno__")).encode()
    return hashlib.sha256(f"{inherited} {cls.__qualname__} ".encode() + code).hexdigest()[:32]


def _described(value: Any) -> str:
    """Code and constants as text that is the same in every process."""
    value = getattr(value, "__code__", value)
    if isinstance(value, CodeType):
        return _described((value.co_code, value.co_consts, value.co_names))
    if isinstance(value, tuple | list):
        return repr([_described(item) for item in value])
    if isinstance(value, frozenset | set):
        return repr(sorted(map(_described, value)))
    return type(value).__name__ if " at 0x" in repr(value) else repr(value)
