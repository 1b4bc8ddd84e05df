"""What pspace has to say while it works. It goes to the logger ``pspace``, unless a command is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[str], None]] = []


def note(text: str) -> None:
    """Tell the user something, from any thread."""
    for listener in _listeners[-1:] or [_log]:
        listener(text)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _log(text: str) -> None:
    import logging

    logging.getLogger("pspace").warning("pspace: %s", text)
