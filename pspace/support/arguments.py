"""Checks on the plain arguments of library calls."""

from numbers import Integral

from pspace.support.errors import InputError


def whole(value: object, what: str, least: int, most: int | None = None) -> int:
    """An integer within its range. `what` names it in the complaint."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{what} must be a whole number, at least {least}, not {value!r}")
    if most is not None and int(value) > most:
        raise InputError(f"{what} is past the limit of {most:,}")
    return int(value)
