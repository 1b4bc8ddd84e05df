"""The choice between the reference search and the compiled walk."""

import sys
import time
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from pspace.errors import InputError
from pspace.problem import Problem

if TYPE_CHECKING:
    from pspace.kernel.plan import Plan

ENGINES = ("auto", "reference", "compiled")
PATIENCE = 0.15  # seconds of exact work on a problem after which loading numba is likely to pay
# Beyond these, a single exact step can take longer than that.
MANY_AXES, MANY_NEURONS = 24, 1000

_plans: "WeakKeyDictionary[Problem, Plan | None]" = WeakKeyDictionary()
_exact_seconds: "WeakKeyDictionary[Problem, float]" = WeakKeyDictionary()


class Choice:
    """Decides when work on a problem passes to the kernel. Ask `plan` before each stretch of exact work."""

    def __init__(self, problem: Problem, engine: str) -> None:
        if engine not in ENGINES:
            raise InputError(f"there is no engine {engine!r}; choose from {', '.join(ENGINES)}")
        self._problem, self._engine = problem, engine

    def charge(self, began: float) -> None:
        """Count the exact work since a `time.monotonic` reading."""
        _exact_seconds[self._problem] = _exact_seconds.get(self._problem, 0.0) + time.monotonic() - began

    def plan(self) -> "Plan | None":
        """The kernel's plan, if the kernel should take over now."""
        problem = self._problem
        if self._engine == "reference" or (self._engine == "auto" and not self._worthwhile()):
            return None
        if problem not in _plans:
            from pspace.kernel.plan import plan_of

            _plans[problem] = plan_of(problem)
        return _plans[problem]

    def _worthwhile(self) -> bool:
        problem = self._problem
        if problem in _plans or len(problem.axes) > MANY_AXES or problem.neurons > MANY_NEURONS:
            return True
        loaded = getattr(sys.modules.get("pspace.kernel.walk"), "loaded_sizes", ())
        return len(problem.axes) + 1 in loaded or _exact_seconds.get(problem, 0.0) > PATIENCE
