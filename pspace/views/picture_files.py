"""What is checked of a picture before any work is spent on it."""

import os
from importlib.util import find_spec
from pathlib import Path

from pspace.support.errors import InputError, WriteError

FORMATS = ("png", "svg", "pdf")


def picture_format(path: str | os.PathLike[str] | None) -> str | None:
    """The format of a file, if there is one. Refuses a picture that could not be drawn, or not saved there."""
    kind = None if path is None else Path(path).suffix.lower().removeprefix(".")
    if kind not in (None, *FORMATS):
        raise InputError(f"{path}: cannot tell the picture's format; end its name in .png, .svg or .pdf")
    if path is not None and not os.access(Path(path).parent, os.W_OK):
        raise WriteError(f"{path}: cannot be written: its folder is missing or read-only")
    if not find_spec("matplotlib"):
        raise InputError(
            'pictures need matplotlib; run `pip install matplotlib`, or `pip install ".[plot]"` in a clone'
        )
    return kind
