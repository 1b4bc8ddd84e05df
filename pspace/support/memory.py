"""The memory that one worker's search may take."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from pspace.support.errors import BudgetError
from pspace.support.settings import size_text

UNCOUNTED = 16 << 20  # so little is allowed under any budget, like the interpreter itself

_budget: ContextVar[int | None] = ContextVar("memory", default=None)


@contextmanager
def searching_within(budget: int | None) -> Iterator[None]:
    """For this thread. With None, the limit is the machine's memory."""
    token = _budget.set(budget)
    try:
        yield
    finally:
        _budget.reset(token)


def allowed_memory(default: int) -> int:
    """For work that can make do with less."""
    budget = _budget.get()
    return default if budget is None else max(budget, UNCOUNTED)


def require_memory(needed: int, what: str) -> None:
    """Raises BudgetError if something that is about to be made would not fit."""
    budget = _budget.get()
    if needed <= UNCOUNTED or needed <= (_physical() if budget is None else budget):
        return
    size, fewer = size_text(needed), "take a domain of fewer dimensions, such as a slice"
    remedy = f"this machine has less, so {fewer}" if budget is None else f"give --memory {size} or more, or {fewer}"
    raise BudgetError(f"{what} needs about {size} of memory in each worker; {remedy}")


def _physical() -> float:
    with suppress(AttributeError, OSError, ValueError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return math.inf
