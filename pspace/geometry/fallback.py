"""How a column is shared out: the kernel proves the rows that it can, and exact arithmetic does the rest."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.problem import Problem
from pspace.search.engines import filtered
from pspace.support.notes import note

if TYPE_CHECKING:
    from pspace.search.engines import Geometry, Kernel

T = TypeVar("T")
# From some rows to the kernel's answer and which of them it proves, or None if it cannot be asked.
Prove = Callable[["Geometry", Array], tuple[T, Array] | None]

EXACT_ROWS = 128  # regions whose exact forms are worked out together
SLOW_SECONDS = 3.0  # of exact work for the kernel, after which the user is told


class ExactWork:
    """The time that has gone to a problem's regions on which the kernel abstained."""

    def __init__(self, _: Problem) -> None:
        self.seconds = 0.0

    @contextmanager
    def timed(self, subject: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        before, self.seconds = self.seconds, self.seconds + time.thread_time() - began
        if before <= SLOW_SECONDS < self.seconds:
            note(f"floats cannot prove {subject}; those are done in exact arithmetic, which is far slower")


def proved(problem: Problem, rows: Array, prove: Prove[T]) -> tuple[list[tuple[Array, T]], Array]:
    """The kernel's answers for some rows, each with the rows asked, and the rows left unproved."""
    pieces = []

    def ask(kernel: "Kernel") -> Iterator[None]:
        nonlocal rows
        for geometry in kernel.geometries():
            if not (answer := prove(geometry, rows)):
                break
            pieces.append((rows, answer[0]))
            if not len(rows := rows[~answer[1]]):
                break
        yield

    list(filtered(problem, lambda: len(rows) > 0, lambda: None, ask))
    return pieces, rows


def solved(
    problem: Problem, count: int, exactly: Callable[[Array], T], prove: Prove[T]
) -> tuple[list[tuple[Array, T]], Array | None]:
    """Answers for some rows each, and where each row's last is among them all, unless that is the row itself."""
    pieces: list[tuple[Array, T]] = []
    done, spent = 0, problem.derived(ExactWork)

    def exact_step() -> None:
        nonlocal done
        rows = np.arange(done, min(done + min(done + 1, EXACT_ROWS), count))
        pieces.append((rows, exactly(rows)))
        done += len(rows)

    list(filtered(problem, lambda: done < count, exact_step, lambda _: iter(())))
    answers, unproved = proved(problem, np.arange(done, count), prove)
    pieces += answers
    for start in range(0, len(unproved), EXACT_ROWS):
        with spent.timed("the geometry of some regions, as where more walls than dimensions meet in a vertex"):
            pieces.append((rows := unproved[start : start + EXACT_ROWS], exactly(rows)))
    rows = np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in pieces)])
    if len(rows) == count:
        return pieces or [(rows, exactly(rows))], None
    places = np.zeros(count, np.int64)
    np.maximum.at(places, rows, np.arange(len(rows)))
    return pieces, places
