"""Files that are written whole or not at all."""

import contextlib
import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pspace.support.errors import InputError, WriteError
from pspace.support.stopping import handling


def output_format(path: str | os.PathLike[str], what: str, formats: Sequence[str]) -> str:
    """The format that a file's name ends in. Refuses a file that could not be written, before any work is spent."""
    if (kind := Path(path).suffix.lower().removeprefix(".")) not in formats:
        endings = f".{', .'.join(formats[:-1])} or .{formats[-1]}"
        raise InputError(f"{path}: cannot tell the {what}'s format; end its name in {endings}")
    if not os.access(Path(path).parent, os.W_OK):
        raise WriteError(f"{path}: cannot be written: its folder is missing or read-only")
    return kind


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
