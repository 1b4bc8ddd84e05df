"""Where compiled code is kept, and how functions get there."""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"fastmath": False, "error_model": "numpy"}


def inlined(function: F) -> F:
    """Compile a function that allocates nothing, to be copied into the compiled functions that call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    return cast(F, numba.njit(**options, **_OPTIONS)(function))


def compiled(function: F, variant: str = "") -> F:
    """Compile a function that Python calls, at its first call, and keep the code on disk.

    It must be in this package, and always get the same argument types. numba notices no edit to a callee in another
    file, so the folder is named for all the package's sources. Each `variant` of a closure has its own.
    """
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    if root := _writable_root():
        before = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(root / _sources_digest() / f"{function.__name__}{variant}")
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = before
    _announce_compilation().add(dispatcher)
    return cast(F, dispatcher)


@cache
def _sources_digest() -> str:
    digest = hashlib.sha256(f"{numba.__version__} {sys.version}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


@cache
def _writable_root() -> Path | None:
    """The first usable folder. In a shared one, another user could plant code, so it must be ours alone."""
    chosen = os.environ.get("PSPACE_CACHE_DIR")
    user = os.getuid() if hasattr(os, "getuid") else 0
    for root in (Path(chosen) if chosen else platformdirs.user_cache_path("pspace"), None):
        try:
            folder = root or Path(tempfile.gettempdir(), f"pspace-cache-{user}")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            if root or (stat.S_ISDIR(status.st_mode) and status.st_uid == user and not status.st_mode & 0o022):
                tempfile.TemporaryFile(dir=folder).close()
                return folder
        except OSError:
            continue
    return None


@cache
def _announce_compilation() -> set[Any]:
    """The set of functions whose compilation is announced on a terminal."""
    announced: set[Any] = set()

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"] in announced and sys.stderr and sys.stderr.isatty():
                print("pspace: compiling for this machine; later runs reuse the result", file=sys.stderr)

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
    return announced
