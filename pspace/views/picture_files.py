"""What is checked of a picture before any work is spent on it."""

import os
from importlib.util import find_spec

from pspace.support.errors import InputError
from pspace.support.files import output_format

FORMATS = ("png", "svg", "pdf")


def picture_format(path: str | os.PathLike[str] | None) -> str | None:
    """The format of a file, if there is one. Refuses a picture that could not be drawn, or not saved there."""
    kind = None if path is None else output_format(path, "picture", FORMATS)
    if not find_spec("matplotlib"):
        raise InputError(
            'pictures need matplotlib; run `pip install matplotlib`, or `pip install ".[plot]"` in a clone'
        )
    return kind
