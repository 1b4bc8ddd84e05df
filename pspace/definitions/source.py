"""Digests of a definition's code, by which checkpoints and workers notice an edited plugin."""

import ast
import hashlib
import inspect
import json
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial, partialmethod
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

_OURS = ("pspace", "pspace_plugins")  # their checkpoints must outlive a release
_IMPORTERS = {"import_module", "__import__"}


class _File(NamedTuple):
    digest: str
    imports: list[str]


# A loaded module keeps running its old code after an edit, so its file is read again only after a reload.
_as_loaded: WeakKeyDictionary[ModuleType, tuple[object, _File]] = WeakKeyDictionary()


def source_digest(cls: type) -> str:
    """Of the file of a definition's class, and those of the definitions that it extends. Checkpoints hold these."""
    inherited = "".join(getattr(base, "_source", "") for base in cls.__bases__)
    if cls.__module__.partition(".")[0] in _OURS:
        return inherited
    try:
        code = _content(sys.modules[cls.__module__].__file__ or "")
    except (KeyError, AttributeError, OSError):  # as in a notebook
        code = _described(_members(cls)).encode()
    return hashlib.sha256(f"{inherited} {cls.__qualname__} ".encode() + code).hexdigest()[:32]


def imported_code(cls: type) -> dict[str, str]:
    """By name, a digest of each module of the user's own that a class reaches, however indirectly.

    In a notebook, which has no file, each function and class that it names stands for itself.
    """
    found: dict[str, str] = {}
    bases = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in (*_OURS, "builtins")]
    packages = {base.__module__.partition(".")[0] for base in bases if "_source" in vars(base)}
    waiting: list[Any] = [*bases]
    seen: dict[object, Any] = {}  # it keeps each item alive, so that no id is used twice
    while waiting:
        item = waiting.pop()
        if (key := item if isinstance(item, str) else id(item)) in seen:
            continue
        seen[key] = item
        if isinstance(item, str):
            waiting += filter(None, [sys.modules.get(item) or _unloaded(item)])
        elif isinstance(item, ModuleType | ModuleSpec):
            name, path = _place(item)
            if path and name.partition(".")[0] not in _OURS and (name.partition(".")[0] in packages or _is_own(path)):
                file = _read(item)
                found[name] = file.digest
                waiting += [*file.imports, *_code_among(vars(item).values() if isinstance(item, ModuleType) else ())]
        elif item.__module__ != "__main__" or hasattr(sys.modules["__main__"], "__file__"):
            waiting.append(str(item.__module__))
        else:
            if isinstance(item, FunctionType):
                described = _described((item, item.__defaults__, *(item.__kwdefaults__ or {}).items()))
            else:  # Python adds attributes of its own to a class as it is used
                described = _described([member for member in _members(item) if not member[0].startswith("_")])
            name = f"__main__.{item.__qualname__}"
            found[name] = _digest((found.get(name, "") + described).encode())
            waiting += _named_by(item)
    return found


def module_digest(name: str) -> str | None:
    """What `imported_code` would give for a module in this process, if it can be imported here."""
    module = None if name.startswith("__main__") else sys.modules.get(name) or _unloaded(name)
    return _read(module).digest if module and _place(module)[1] else None


def _place(module: ModuleType | ModuleSpec) -> tuple[str, str | None]:
    if isinstance(module, ModuleSpec):
        return module.name, module.origin if module.has_location else None
    return module.__name__, vars(module).get("__file__")


def _unloaded(name: str) -> ModuleSpec | None:
    """A module that is imported only inside a function. Finding it must not run it, nor its package."""
    package = name.rpartition(".")[0]
    with suppress(ImportError, ValueError, AttributeError, KeyError):
        if not package:
            return find_spec(name)
        if (outer := _unloaded(package)) and outer.submodule_search_locations:
            return PathFinder.find_spec(name, list(outer.submodule_search_locations))
    return None


def _read(module: ModuleType | ModuleSpec) -> _File:
    if isinstance(module, ModuleSpec):
        return _parsed(module.origin or "", module.parent)
    if module not in _as_loaded or _as_loaded[module][0] is not module.__spec__:
        _as_loaded[module] = module.__spec__, _parsed(module.__file__ or "", module.__package__)
    return _as_loaded[module][1]


def _parsed(path: str, package: str | None) -> _File:
    content = b""
    with suppress(OSError):
        content = _content(path)
    return _file_with(content, package)


@lru_cache(32)
def _file_with(content: bytes, package: str | None) -> _File:
    names = []
    with suppress(SyntaxError, ValueError):  # an extension module has a digest, but shows no imports
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.Call) and _IMPORTERS & {vars(node.func).get(field) for field in ("id", "attr")}:
                names += [str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant)]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{base}.{alias.name}" for alias in node.names]
    chains = (name.split(".") for name in [*names, package or ""])
    return _File(_digest(content), [".".join(chain[: k + 1]) for chain in chains for k in range(len(chain))])


def _is_own(path: str) -> bool:
    """Whether a file is neither Python's nor that of a library from a registry."""
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return not any(map(Path(path).is_relative_to, libraries)) or Path(path) in _installed_from_source()


@cache
def _installed_from_source() -> set[Path]:
    """The files of the packages that were installed from a folder or a repository."""
    from importlib.metadata import distributions

    return {
        Path(str(file.locate()))
        for package in distributions()
        if json.loads(package.read_text("direct_url.json") or "{}").keys() & {"dir_info", "vcs_info"}
        and "conda" not in (package.read_text("INSTALLER") or "")
        for file in package.files or ()
    }


def _code_among(values: Any) -> list[Any]:
    """The modules, functions and classes among some values, also those inside a decorator such as a cache."""
    found = []
    for value in values:  # no attribute of an unknown object is asked for, since that may run its code
        if issubclass(kind := type(value), ModuleType | FunctionType | type):
            found.append(value)
        elif issubclass(kind, partial | partialmethod | cached_property):
            found += _code_among([value.func])
        elif issubclass(kind, property):
            found += _code_among([value.fget])
        elif issubclass(kind, MethodType | staticmethod | classmethod):
            found += _code_among([value.__func__])
        elif callable(value):
            found += _code_among([inspect.getattr_static(value, "__wrapped__", None)])
    return found


def _named_by(item: Any) -> Iterator[Any]:
    """The modules, functions and classes that a notebook's function or class uses."""
    if isinstance(item, type):
        yield from _code_among([*item.__bases__, *vars(item).values()])
        return
    codes = [item.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        for name in code.co_names:  # one that is no global may be that of a module which the function imports
            yield from _code_among([item.__globals__[name]]) if name in item.__globals__ else [name]
    yield from _code_among([*(item.__defaults__ or ()), *(item.__kwdefaults__ or {}).values()])
    with suppress(ValueError):  # a variable that is not yet set
        yield from _code_among(inspect.getclosurevars(item).nonlocals.values())


def _members(cls: type) -> tuple[Any, ...]:
    return tuple(item for item in vars(cls).items() if item[0] != "__firstlineno__")


def _content(path: str) -> bytes:
    return Path(path).read_bytes().replace(b"\r\n", b"\n")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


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
