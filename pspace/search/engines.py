"""The only door to the kernel: when a problem's work passes to it, and what happens where it cannot be used."""

import math
import sys
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from pspace.exact.rationals import Array
from pspace.model.problem import Problem
from pspace.search.folding.worth import is_worth_folding
from pspace.support.errors import BudgetError, InputError, KernelError
from pspace.support.fallbacks import Fallbacks
from pspace.support.memory import require_memory
from pspace.support.notes import warn

if TYPE_CHECKING:
    from pspace.search.kernel import charts, folded, geometry, parts, queries
    from pspace.search.kernel.counting.flat_memory import CompiledFlats as CompiledFlats
    from pspace.search.kernel.folds import Folds
    from pspace.search.kernel.modular import Evaluator as Evaluator
    from pspace.search.kernel.rounding import RoundedProblem
    from pspace.search.kernel.sections import SectionWalk as SectionWalk

    Kernel: TypeAlias = queries.Kernel | charts.ChartedKernel | folded.FoldedKernel
    CompiledSearch: TypeAlias = queries.CompiledSearch | charts.ChartedSearch | folded.FoldedSearch
    Geometry: TypeAlias = geometry.Geometry | parts.PartedGeometry

T = TypeVar("T")

PATIENCE = 0.15  # seconds of exact work on a problem after which loading numba is likely to pay
# Beyond these, a single exact step can take longer than that.
MANY_AXES, MANY_NEURONS = 24, 1000
EXACT_BYTES = 48  # for each coefficient of a form, at the least

_failure: list[str] = []  # why the kernel is unusable in this process, once that is known


def filtered(
    problem: Problem,
    unfinished: Callable[[], bool],
    exact_step: Callable[[], T],
    kernel_steps: Callable[["Kernel"], Iterator[T]],
) -> Generator[T, None, None]:
    """The results of some work: from exact steps, until the problem's engine lets the kernel do the rest."""
    engine = problem.derived(Engine)
    while unfinished() and not engine.uses_kernel():
        began = time.monotonic()
        with engine.timing():
            result = exact_step()
        engine.exact_seconds += time.monotonic() - began
        yield result
    if unfinished():
        kernel = engine.borrow()
        try:
            yield from kernel_steps(kernel)
        except GeneratorExit:  # abandoned between steps. Any other exception may have left the kernel anywhere
            engine.idle.append(kernel)
            raise
        engine.idle.append(kernel)


def expect_much_work(problem: Problem) -> None:
    """Let the engine `auto` turn to the kernel at once."""
    problem.derived(Engine).exact_seconds = math.inf


def is_folded(problem: Problem) -> bool:
    """Whether the kernel is in use, and walks stand-ins with few neurons. Then it has no `rounded` problem."""
    return problem.derived(Engine).uses_kernel() and problem.derived(Engine).folds is not None


def is_refolded(problem: Problem) -> bool:
    """Whether a folded problem's first stand-in only splits the domain into cells, which have folds of their own."""
    folds = problem.derived(Engine).folds
    return bool(folds and folds.root and not folds.root.stand_in.is_whole)


def search_clock(problem: Problem) -> float:
    """A clock that stands still while a problem is being folded."""
    folds = problem.derived(Engine).folds
    return time.monotonic() - (folds.seconds if folds else 0.0)


def folding_seconds(problem: Problem, workers: int) -> float:
    """About what a whole search spends on folds, by the probes so far. Each worker makes the first one."""
    folds = problem.derived(Engine).folds
    if not (folds and folds.root):
        return 0.0
    return workers * folds.root.seconds + sum(folds.guesses) / max(len(folds.guesses), 1)


def _may_write_out(problem: Problem) -> bool:
    """The kernel takes convolutions as matrices, unless it folds them."""
    if problem.network.may_write_out:
        return True
    warn(
        "with convolutions of this size, the kernel needs a small bounded domain, such as a slice through a few images "
        "or a smaller ball; going on in exact arithmetic, which is far slower"
    )
    return False


def section_walk(problem: Problem, winner: int) -> "SectionWalk | None":
    """The kernel's walk along the border of a class, or None if it cannot be used."""
    return from_kernel(problem.engine, "sections", lambda sections: sections.whole_walk(problem, winner))


def wants_compiled_flats(problem: Problem) -> bool:
    """Whether the kernel should take over the count of an arrangement in the whole space."""
    if problem.engine != "auto":
        return problem.engine == "compiled"
    return (
        "pspace.search.kernel.counting.flat_memory" in sys.modules or problem.derived(Engine).exact_seconds > PATIENCE
    )


def from_kernel(engine: str, module: str, load: Callable[[Any], T]) -> T | None:
    """What `load` makes of a module of the kernel, or None under the reference engine.

    If that fails, as where numba cannot compile, the engine `auto` says so once and gets None too.
    """
    if engine == "compiled" or (engine == "auto" and not _failure):
        try:
            return load(import_module(f"pspace.search.kernel.{module}"))
        except (InputError, BudgetError):  # a limit
            raise
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            reason = f"the kernel cannot be compiled here ({type(error).__name__}: {first_line})"
            if engine == "compiled":
                raise KernelError(f"{reason}; choose the engine auto or reference") from error
            _failure.append(reason)
            warn(f"{reason}; going on in exact arithmetic, which is far slower")
    return None


class Engine:
    """What all work on one problem shares. An `idle` kernel keeps its memory and tables for the next borrower."""

    def __init__(self, problem: Problem) -> None:
        self._problem: Problem = weakref.proxy(problem)  # a cycle would put off the freeing of the kernels
        self.exact_seconds, self._decided = 0.0, False
        self.rounded: RoundedProblem | None = None
        self.folds: Folds | None = None  # in the place of `rounded`
        self.idle: list[Kernel] = []
        self._obstacle: str | None = None

    def uses_kernel(self) -> bool:
        """Whether the kernel should take over now, and can."""
        problem = self._problem
        if not self._decided and self.wants_kernel():
            if is_worth_folding(problem):
                self.folds = from_kernel(problem.engine, "folds", lambda folds: folds.prepare(problem))
            if not self.folds and _may_write_out(problem):
                self.rounded = from_kernel(problem.engine, "queries", lambda queries: queries.prepare(problem))
                if not (self.rounded or _failure):
                    self._obstacle = from_kernel(problem.engine, "obstacles", lambda found: found.obstacle(problem))
            if not (self.rounded or self.folds):
                require_memory(EXACT_BYTES * problem.neurons * (len(problem.axes) + 1), "the exact search")
            self._decided = True
        return self.rounded is not None or self.folds is not None

    def timing(self) -> AbstractContextManager[None]:
        """For an exact step. It is a fallback if the kernel is wanted, but cannot take the problem."""
        return self._problem.derived(Fallbacks).timed(self._obstacle) if self._obstacle else nullcontext()

    def borrow(self) -> "Kernel":
        from pspace.search.kernel import queries

        with suppress(IndexError):
            return self.idle.pop()
        if self.folds:
            from pspace.search.kernel.folded import FoldedKernel

            return FoldedKernel(self._problem, self.folds)
        assert self.rounded
        if self.rounded.coordinates.prefix:
            from pspace.search.kernel.charts import ChartedKernel

            return ChartedKernel(self._problem, self.rounded)
        return queries.Kernel(self._problem, self.rounded)

    def folded_across(self, packed: Array, masks: Array) -> tuple[Array, Array]:
        """See `FoldedKernel.across`."""
        found = cast("folded.FoldedKernel", kernel := self.borrow()).across(packed, masks)
        self.idle.append(kernel)
        return found

    def wants_kernel(self) -> bool:
        problem = self._problem
        if problem.engine != "auto":
            return problem.engine == "compiled"
        if len(problem.axes) > MANY_AXES or problem.neurons > MANY_NEURONS:
            return True
        loaded = getattr(sys.modules.get("pspace.search.kernel.walk"), "loaded_sizes", ())
        return len(problem.axes) + 1 in loaded or self.exact_seconds > PATIENCE
