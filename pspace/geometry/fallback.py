"""How a column is shared out: the kernel proves the rows that it can, and exact arithmetic does the rest."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.problem import Problem
from pspace.search.engines import filtered
from pspace.support.fallbacks import Fallbacks

if TYPE_CHECKING:
    from pspace.search.engines import Geometry, Kernel

T = TypeVar("T")
# From some rows to the kernel's answer and which of them it proves, or None if it cannot be asked.
Prove = Callable[["Geometry", Array], tuple[T, Array] | None]

EXACT_ROWS = 128  # regions whose exact forms are worked out together
UNPROVED = (
    "floats cannot prove the geometry of some regions, as where more walls than dimensions meet in a vertex; "
    "small random changes to the biases remove such ties"
)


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
    done = 0

    def exact_step() -> None:
        nonlocal done
        rows = np.arange(done, min(done + min(done + 1, EXACT_ROWS), count))
        pieces.append((rows, exactly(rows)))
        done += len(rows)

    list(filtered(problem, lambda: done < count, exact_step, lambda _: iter(())))
    answers, unproved = proved(problem, np.arange(done, count), prove)
    pieces += answers
    for start in range(0, len(unproved), EXACT_ROWS):
        with problem.derived(Fallbacks).timed(UNPROVED):
            pieces.append((rows := unproved[start : start + EXACT_ROWS], exactly(rows)))
    rows = np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in pieces)])
    if len(rows) == count:
        return pieces or [(rows, exactly(rows))], None
    places = np.zeros(count, np.int64)
    np.maximum.at(places, rows, np.arange(len(rows)))
    return pieces, places
