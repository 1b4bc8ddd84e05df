"""The hooks that a plugin may implement. Mark each implementation with ``@pspace.hookimpl``."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from pspace.definitions import Definition
    from pspace.model.network import Network

hookimpl = pluggy.HookimplMarker("pspace")
hookspec = pluggy.HookspecMarker("pspace")


@hookspec
def pspace_definitions() -> "Iterable[type[Definition]]":
    """Return the classes that this plugin adds. Each needs a `name` that no other definition has."""
    raise NotImplementedError


@hookspec
def pspace_readers() -> "Mapping[str, Callable[[Path], Network]]":
    """Return a function from a path to a `Network` for each file ending, such as ``".net"``, that this plugin reads."""
    raise NotImplementedError
