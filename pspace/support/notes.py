"""What pspace has to say while it works. It goes to the logger ``pspace``, unless a command is listening."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator

from pspace.support.errors import PspaceWarning

_listeners: list[Callable[[str], None]] = []


def note(text: str) -> None:
    """Tell the user something, from any thread."""
    for listener in _listeners[-1:] or [_log]:
        listener(text)


def warn(text: str) -> None:
    """Tell the user what a result rests on. In the library, it is a warning from the caller's line outside pspace."""
    if _listeners:
        note(text)
        return
    frame, level, package = sys._getframe(), 1, os.path.dirname(os.path.dirname(__file__)) + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith((package, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, PspaceWarning, stacklevel=level)


@contextlib.contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _log(text: str) -> None:
    import logging

    logging.getLogger("pspace").warning("pspace: %s", text)
