"""Where compiled code is kept, and how functions get there."""

import hashlib
import inspect
import os
import pickle
import pkgutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.cpython.unsafe.numbers import leading_zeros as leading_zeros

from pspace.search.kernel.jit.debug import DEBUG
from pspace.support.errors import WriteError
from pspace.support.files import whole_file
from pspace.support.notes import note

F = TypeVar("F", bound=Callable[..., Any])

_CHECKSUM_BYTES = 32
_ROOM = 1 << 19  # more than any function's code takes


def compiled(function: F, remake: Callable[[], Any] | None = None) -> F:
    """Compile a function that Python calls, at its first call, and keep the code on disk.

    Its file is named for its own source and all the kernel's, so it must call nothing else. It needs a qualified
    name of its own. A closure needs `remake`, which can be pickled, and gives the result of this call in another
    process.
    """
    name = f"{function.__module__}.{function.__qualname__}"
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, fastmath=False, error_model="numpy", boundscheck=DEBUG)(
        function
    )
    dispatcher._cache = _CodeFile(
        name, inspect.getsource(inspect.getmodule(function) or function), remake or partial(pkgutil.resolve_name, name)
    )
    return cast(F, dispatcher)


def code_of(function: Callable[[int], int]) -> int:
    """The address of a `compiled` function from an integer to an integer, for `call_code`."""
    dispatcher, signature = cast(Any, function), (numba.int64,)
    dispatcher.compile(signature)
    found = dispatcher.overloads[signature]
    return int(found.library.get_pointer_to_function(found.fndesc.llvm_func_name))


class _CodeFile(caching.NullCache):  # type: ignore[misc]
    """Stands in for numba's cache, which has no checksum and notices no edit to a callee in another file.

    Missing code is compiled by another process, which finishes even if this one is stopped. If that fails too,
    numba is told of a miss, and compiles here.
    """

    def __init__(self, name: str, own_source: str, remake: Callable[[], Any]) -> None:
        self._name, self._own_source, self._remake = name, own_source, remake

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        machine = context.codegen().magic_tuple()  # the processor's name and features
        key = f"{_sources_digest()} {DEBUG} {machine} {signature} {self._own_source}"
        name = f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.code"
        path = next((folder / name for folder in _folders() if _read(folder / name) or _has_room(folder)), None)
        code = _read(path) if path else None
        if code is None:
            from pspace.support.subprocesses import call_apart

            fate = "later runs reuse the result" if path else "no cache folder has room to keep the result"
            note(f"compiling for this machine, which can take twenty seconds; {fate}")
            try:
                code = call_apart(_compile, self._remake, signature, path, outlives=bool(path))
            except OSError:
                return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))


def _compile(remake: Callable[[], Any], signature: Any, path: Path | None) -> bytes:
    from filelock import FileLock

    with ExitStack() as stack:
        if path:
            with suppress(OSError, NotImplementedError):  # the lock only spares work
                stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=120))
            if stored := _read(path):
                return stored
        dispatcher = remake()
        dispatcher._cache = caching.NullCache()
        dispatcher.compile(signature)
        code = bytes(serialize.dumps(dispatcher.overloads[signature]._reduce()))
        if path:
            with suppress(WriteError), whole_file(path) as file:
                file.write(_checksum(path, code) + code)
        return code


def _read(path: Path) -> bytes | None:
    """The code in a file, if that is whole."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    code = content[_CHECKSUM_BYTES:]
    return code if content[:_CHECKSUM_BYTES] == _checksum(path, code) else None


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


@cache
def _sources_digest() -> str:
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {sys.version}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _folders() -> Iterator[Path]:
    """The user's cache, and then a temporary folder. Another user could plant code there, so it must be ours alone."""
    yield Path(os.environ.get("PSPACE_CACHE_DIR") or platformdirs.user_cache_path("pspace"))
    user = os.getuid() if hasattr(os, "getuid") else 0
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"pspace-cache-{user}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == user and not status.st_mode & 0o022:
            yield folder


def _has_room(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_ROOM))
        return True
    return False
