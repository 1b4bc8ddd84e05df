"""The choice between the reference search and the compiled walk."""

import math
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from pspace.errors import InputError, KernelError
from pspace.problem import Problem
from pspace.support.notes import note

if TYPE_CHECKING:
    from pspace.kernel.driver import Driver
    from pspace.kernel.plan import Plan

ENGINES = ("auto", "reference", "compiled")
PATIENCE = 0.15  # seconds of exact work on a problem after which loading numba is likely to pay
# Beyond these, a single exact step can take longer than that.
MANY_AXES, MANY_NEURONS = 24, 1000

T = TypeVar("T")

_failure: list[str] = []  # why the kernel is unusable in this process, once that is known


def with_kernel(load: Callable[[], T], engine: str) -> T | None:
    """What loading some compiled code gives. If that fails, `auto` says so once and gets None."""
    if not _failure or engine == "compiled":
        try:
            return load()
        except Exception as error:
            reason = f"the kernel cannot be compiled here ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
            if engine == "compiled":
                raise KernelError(f"{reason}; choose the engine auto or reference") from error
            _failure.append(reason)
            note(f"{reason}; going on in exact arithmetic, which is far slower")
    return None


def _load_walk(plan: "Plan") -> object:
    from pspace.kernel.walk import compiled_walk

    return compiled_walk(plan.frame.size)


@dataclass
class _State:
    """What all work on one problem shares."""

    exact_seconds: float = 0.0
    planned: bool = False
    plan: "Plan | None" = None
    idle: "list[Driver]" = field(default_factory=list)


class Choice:
    """Decides when work on a problem passes to the kernel."""

    def __init__(self, problem: Problem, engine: str) -> None:
        if engine not in ENGINES:
            raise InputError(f"there is no engine {engine!r}; choose from {', '.join(ENGINES)}")
        problem.engine_state = problem.engine_state or _State()
        self._problem, self._engine = problem, engine
        self._state: _State = problem.engine_state

    @contextmanager
    def exact_work(self) -> Iterator[None]:
        """Count a stretch of work that the kernel could have done."""
        began = time.monotonic()
        yield
        self._state.exact_seconds += time.monotonic() - began

    def expect_much_work(self) -> None:
        """Let `auto` turn to the kernel at once."""
        self._state.exact_seconds = math.inf

    def compiled(self) -> bool:
        """Whether the kernel should take over now, and can."""
        problem, state = self._problem, self._state
        if self._engine == "reference" or (self._engine == "auto" and not self._worthwhile()):
            return False
        if not state.planned:
            from pspace.kernel.frame import frame_of
            from pspace.kernel.plan import plan_of

            frame = frame_of(problem)
            plan = plan_of(problem, frame) if frame else None
            state.plan = plan if plan and with_kernel(partial(_load_walk, plan), self._engine) else None
            state.planned = True
        return state.plan is not None

    @contextmanager
    def driver(self) -> "Iterator[Driver]":
        """Borrow a compiled walk, which keeps its memory and tables for the next borrower."""
        from pspace.kernel.driver import Driver

        assert self._state.plan
        try:
            driver = self._state.idle.pop()
        except IndexError:
            driver = Driver(weakref.proxy(self._problem), self._state.plan)  # a cycle would delay the freeing
        try:
            yield driver
        except GeneratorExit:  # an abandoned stream. Any other exception may have left the driver anywhere
            self._state.idle.append(driver)
            raise
        self._state.idle.append(driver)

    def _worthwhile(self) -> bool:
        problem, state = self._problem, self._state
        if state.planned or len(problem.axes) > MANY_AXES or problem.neurons > MANY_NEURONS:
            return True
        loaded = getattr(sys.modules.get("pspace.kernel.walk"), "loaded_sizes", ())
        return len(problem.axes) + 1 in loaded or state.exact_seconds > PATIENCE
