"""Files that are written whole or not at all."""

import contextlib
import os
import shutil
import signal
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pspace.support.errors import WriteError
from pspace.support.stopping import handling


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary stream that becomes `path` when the block ends. After an exception or a signal, `path` is as it was.

    An OSError becomes a WriteError. A pipe or a device cannot be replaced, so it is written to directly.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".pspace-{os.urandom(6).hex()}.part")
        with handling(partial(_end_without, draft), politely=True):
            try:
                with draft.open("xb") as stream:
                    if target.exists():
                        shutil.copymode(target, draft)
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WriteError(f"{os.fspath(path)}: cannot be written: {error.strerror or error}") from None


def _end_without(draft: Path, number: int) -> None:
    """Do what the signal would have done. Most end the process at once, and run no ``finally``."""
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    draft.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
