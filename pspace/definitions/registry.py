"""Find plugins, and turn what a user asks for into definitions."""

import hashlib
import math
import os
import re
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import pluggy

from pspace.definitions import Definition, Sum, hookspecs
from pspace.definitions.definition import check_problem
from pspace.definitions.extremes import Extreme
from pspace.definitions.options import alike, from_text, spelled
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.support.errors import InputError, PluginLoadError
from pspace.support.notes import warn

Request: TypeAlias = str | type[Definition] | Definition

_recent_manager: dict[object, pluggy.PluginManager] = {}  # of the installed plugins alone


class Registry:
    """The installed plugins, and those in some Python `files`."""

    def __init__(self, files: Iterable[str | os.PathLike[str]] = ()) -> None:
        files = [files] if isinstance(files, str | os.PathLike) else list(files)
        plugins = _installed_plugins()
        # Registering takes as long as a small count. A reloaded plugin has other members, so it is registered anew.
        members = tuple((id(each), *map(id, getattr(each, "__dict__", {}).values())) for each in plugins.values())
        if files or (manager := _recent_manager.get(members)) is None:
            manager = pluggy.PluginManager("pspace")
            manager.add_hookspecs(hookspecs)
            for origin, plugin in plugins.items():
                with _loading(origin):
                    _register(manager, plugin, origin)
            if not files:
                _recent_manager.clear()
                _recent_manager[members] = manager
        self._manager = manager
        for file in files:
            with _loading(str(file)):
                path = Path(file).expanduser()
                module = _module_from(path.resolve(), path.read_bytes())
                _register(self._manager, module, str(file))
                if not self._manager.get_hookcallers(module):
                    raise PluginLoadError(
                        "it has no hook; add a function pspace_definitions(), marked with @pspace.hookimpl, "
                        "that returns a list of its classes"
                    )

    @cached_property
    def definitions(self) -> dict[str, type[Definition]]:
        """Every definition by its name, the paper's first."""
        found = self._gather("pspace_definitions", lambda classes: {_name_of(cls): cls for cls in _unique(classes)})
        return dict(sorted(found.items(), key=lambda item: item[1].paper_number or math.inf))

    @property
    def paper(self) -> list[str]:
        """The names that `all` stands for, from the finest definition to the coarsest."""
        return [name for name, cls in self.definitions.items() if cls.paper_number]

    @cached_property
    def readers(self) -> dict[str, Callable[[Path], Network]]:
        """The plugins' readers, by lower-case file ending with its dot."""
        return self._gather(
            "pspace_readers", lambda readers: {f".{end.lower().lstrip('.')}": read for end, read in readers.items()}
        )

    def choose(
        self, requests: Request | Iterable[Request], *, values: bool = False, problem: Problem | None = None
    ) -> dict[str, Definition]:
        """Definitions by the labels of their results, in the order asked. Repeats are dropped.

        A request is a class, an instance, ``"all"``, or ``"NAME[:OPTION=VALUE,...]"``. The label is the name, with the
        options only where they tell two apart. The result survives cloudpickle, with plugin files by value.
        A definition whose result is a value, and not a count, is refused unless the caller takes `values`.
        If the `problem` has a condition, ``"all"`` leaves out those that refuse it.
        """
        chosen: dict[str, Definition] = {}
        for request in requests if isinstance(requests, Iterable) and not isinstance(requests, str) else [requests]:
            for one in self._all(problem) if request == "all" else [request]:
                definition = self._instance(one)
                if isinstance(definition, Sum | Extreme) and not values:
                    raise InputError(f"{definition.name} gives a value, not a count of regions; use `pspace measure`")
                first = chosen.setdefault(spelled(definition), definition)
                if first is not definition and not alike(first, definition):
                    raise PluginLoadError(f"two definitions are named {definition.name!r}; rename one")
        if not chosen:
            raise InputError(f"no definition was asked for; choose from {', '.join(self.definitions)}, or all")
        uses = Counter(definition.name for definition in chosen.values())
        return {text if uses[each.name] > 1 else each.name: each for text, each in chosen.items()}

    def _all(self, problem: Problem | None) -> list[str]:
        if not problem or not problem.required:
            return self.paper
        refusing = []
        for name in self.paper:
            try:
                check_problem({name: self._instance(name)}, problem)
            except InputError:
                refusing.append(name)
        if refusing:
            warn(f"all leaves out {' and '.join(refusing)}, which cannot be counted under a condition")
        return [name for name in self.paper if name not in refusing]

    def _instance(self, request: Request) -> Definition:
        if isinstance(request, Definition):
            _name_of(type(request))
            return request
        if isinstance(request, str):
            name, _, options = request.partition(":")
            if name not in self.definitions:
                raise InputError(
                    f"there is no definition {name!r}; choose from {', '.join(self.definitions)}, or all. "
                    "One from a file needs --plugin FILE.py"
                )
            cls = self.definitions[name]
        else:
            name, cls, options = _name_of(request), request, ""
        arguments = from_text(cls, options)
        with _loading(name):
            return cls(**arguments)

    def _gather(self, hook: str, named: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """What all plugins offer through a hook. Each is called by itself, so that a fault can be laid at its door."""
        found: dict[str, Any] = {}
        origins: dict[str, str] = {}
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            origin = implementation.plugin_name
            with _loading(origin):
                for name, offered in named(implementation.function()).items():
                    if _gives_way(found.get(name)):
                        del found[name]
                    elif name in found and _gives_way(offered):
                        continue
                    if found.setdefault(name, offered) is not offered:
                        raise PluginLoadError(f"{name!r} is already defined by {origins[name]}; rename one of them")
                    origins[name] = origin
        return found


def _register(manager: pluggy.PluginManager, plugin: object, origin: str) -> None:
    if not manager.is_registered(plugin):
        manager.register(plugin, origin)
        manager.check_pending()


def _installed_plugins() -> dict[str, object]:
    found = {}
    for entry in _installed(tuple((folder, _modified(folder)) for folder in sys.path)):
        with _loading(entry.value):
            found[entry.value] = entry.load()
    return found


@lru_cache(1)
def _installed(_folders: tuple[tuple[str, int | None], ...]) -> list[EntryPoint]:
    """The scan is slow, so it is repeated only when a folder on the import path changes."""
    return list(entry_points(group="pspace"))


def _gives_way(offered: object) -> bool:
    """The built-in plugins that are not the paper's have everyday names, which a user's own definition may take."""
    is_definition = isinstance(offered, type) and issubclass(offered, Definition)
    return is_definition and offered.__module__.startswith("pspace_plugins.") and not vars(offered)["paper_number"]


def _modified(folder: str) -> int | None:
    try:
        return os.stat(folder or ".").st_mtime_ns
    except OSError:
        return None


def _unique(classes: Any) -> list[type[Definition]]:
    if not isinstance(classes, Iterable):
        raise PluginLoadError(f"pspace_definitions() must return a list of classes, not {classes!r}")
    listed = list(dict.fromkeys(classes))
    for name, uses in Counter(map(_name_of, listed)).items():
        if uses > 1:
            raise PluginLoadError(f"two of its definitions are named {name!r}; rename one")
    return listed


def _name_of(cls: Any) -> str:
    if not (isinstance(cls, type) and issubclass(cls, Definition)):
        raise PluginLoadError(f"{cls!r} is not a subclass of pspace.Definition, such as a pspace.Count")
    name = getattr(cls, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]*", name) or name == "all":
        raise PluginLoadError(f"{cls.__name__} needs a name of letters, digits and dashes, such as name = 'my-regions'")
    return name


@cache
def _module_from(path: Path, source: bytes) -> ModuleType:
    """Run a file as a module. Workers may have no such file, so its classes are pickled by value."""
    import cloudpickle

    module = ModuleType(f"pspace_plugin_{hashlib.sha256(os.fsencode(path) + source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    cloudpickle.register_pickle_by_value(module)
    return module


@contextmanager
def _loading(origin: str) -> Iterator[None]:
    try:
        yield
    except (InputError, pluggy.PluginValidationError) as error:
        raise PluginLoadError(f"cannot load the plugin {origin}: {error}") from error
    except (Exception, SystemExit) as error:
        ours = str(Path(__file__).parents[1]) + os.sep
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.name == "<module>" or frame.name.startswith("pspace_")]
        place = next((f" ({f.filename}, line {f.lineno})" for f in theirs if not f.filename.startswith(ours)), "")
        raise PluginLoadError(f"cannot load the plugin {origin}: {type(error).__name__}: {error}{place}") from error
