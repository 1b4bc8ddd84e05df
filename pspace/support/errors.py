"""The exceptions that pspace raises. Each carries the exit status that the command gives for it."""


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
