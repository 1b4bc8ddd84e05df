"""The count of a range of an arrangement's sets, from either engine."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pspace.model.problem import Problem
from pspace.search.arrangement import Arrangement
from pspace.search.engines import Engine, from_kernel, wants_compiled_flats

if TYPE_CHECKING:
    from pspace.search.engines import CompiledFlats


class _Idle(list["CompiledFlats"]):
    """The compiled counters of a problem that no stream is using."""

    def __init__(self, problem: Problem) -> None:
        self.declined = False


class FlatStream:
    """Like a `Stream`, with the number of its cells, by codimension, in place of each batch."""

    def __init__(self, problem: Problem, start: int, stop: int) -> None:
        self.problem, self.position, self.stop = problem, start, stop
        self._arrangement = problem.derived(Arrangement)

    def __iter__(self) -> Iterator[Counter[int]]:
        arrangement, idle, compiled = self._arrangement, self.problem.derived(_Idle), None
        exact: Iterator[tuple[int, int]] = iter(())
        exact_stop = None
        try:
            while self.position < self.stop:
                compiled = compiled or self._borrow(idle)
                if compiled and (step := compiled.step(self.position, self.stop)):
                    exact_stop = None
                else:
                    if exact_stop != self.stop:
                        exact, exact_stop = arrangement.sets(self.position, self.stop), self.stop
                    began, step = time.monotonic(), next(exact)
                    self.problem.derived(Engine).exact_seconds += time.monotonic() - began
                sets, self.position = step
                yield Counter({0: arrangement.copies * sets})
        except GeneratorExit:  # abandoned between steps. Any other exception may have left the counter anywhere
            pass
        idle += filter(None, [compiled])

    def _borrow(self, idle: _Idle) -> "CompiledFlats | None":
        arrangement = self._arrangement
        if idle.declined or arrangement.is_independent or not wants_compiled_flats(self.problem):
            return None
        try:
            return idle.pop()
        except IndexError:
            found = from_kernel(
                self.problem.engine, "counting.flat_memory", lambda module: module.compiled_flats(arrangement)
            )
            idle.declined = not found
            return found

    def split(self) -> tuple[int, int] | None:
        """Give up about half of what is left. Returns that range, if there is one."""
        if (middle := self._arrangement.middle(self.position, self.stop)) is None:
            return None
        given, self.stop = (middle, self.stop), middle
        return given
