"""The exceptions that pspace raises, each with the command's exit status, and the ways to say where an input is bad."""

from collections.abc import Iterator
from contextlib import contextmanager


class PspaceError(Exception):
    """The base of all of pspace's exceptions."""

    exit_status = 70


class InputError(PspaceError, ValueError):
    """An argument or file that cannot be used. The message says where, and what to try."""

    exit_status = 2


class NetworkError(InputError):
    """A network that cannot be read, or is not piecewise linear."""


class DomainError(InputError):
    """A domain that cannot be read, is empty, or does not fit the network."""


class CheckpointError(InputError):
    """A checkpoint that this run cannot use. The file is left as it was."""


class PluginLoadError(InputError):
    """A plugin that cannot be imported or registered."""


class PluginError(PspaceError):
    """A plugin raised while it ran. Its own exception is the ``__cause__``."""


class KernelError(PspaceError):
    """The kernel cannot be compiled or loaded here."""


class WriteError(PspaceError):
    """A file could not be written, as on a full disk."""

    exit_status = 74


class BudgetError(PspaceError):
    """The work does not fit the memory and disk budgets. The message says what it needs."""

    exit_status = 75


class PspaceWarning(UserWarning):
    """Something that pspace assumed, rounded or set aside. A command prints it on stderr."""


@contextmanager
def reading(place: object, kind: type[InputError] = InputError) -> Iterator[None]:
    """Put `place` in front of any complaint from inside."""
    try:
        yield
    except InputError as error:
        raise kind(f"{place}: {error}") from error.__cause__
    except OSError as error:
        raise kind(f"{place}: {error.strerror or error}; check the path") from None


@contextmanager
def failing_as(complaint: str) -> Iterator[None]:
    """Blame the input for whatever another library raises: on bad data, they raise nearly anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:200] if not isinstance(error, KeyError) else f"{error} is missing"
        raise InputError(f"{complaint} ({reason or type(error).__name__})") from error


def shown(value: object) -> str:
    """Something from an input, quoted, shortened and without control characters."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
