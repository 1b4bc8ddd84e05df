"""How the commands that ask a question print their answers, and turn them into an exit status."""

from collections.abc import Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context
from typing import Any

from pspace.cli import output
from pspace.decide.answer import Answer, OpenQuestionError
from pspace.exact.rationals import Vector, spelled
from pspace.support.stopping import STOPPED

WORDS = {True: "yes", False: "no", None: "open"}


def show(question: str, found: Answer, rows: Sequence[tuple[str, str]], data: dict[str, Any] | None) -> None:
    """Print an answer with some rows of evidence, or if there is `data`, as JSON."""
    try:
        if data is not None:
            output.json_line({"answer": found.answer, "reason": found.reason, **data})
        else:
            output.table([(WORDS[found.answer], found.reason), *rows], title=question)
    except BrokenPipeError:
        output.abandon_stdout()  # the exit status must still give the answer


def listed(values: Vector) -> str:
    return ",".join(map(spelled, values))


def about(values: Vector, digits: int) -> str:
    """To so many digits, also past the range of floats."""
    context = Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX)
    return "about " + ", ".join(f"{context.divide(int(x.numerator), int(x.denominator)):g}" for x in values)


def exit_status(answers: Sequence[Answer]) -> int:
    """For the parts of a domain together: no if any part says no, and yes only if all say yes."""
    if any(found.answer is False for found in answers):
        return 1
    if any(found.stopped for found in answers):
        return STOPPED
    return 0 if all(found.answer for found in answers) else OpenQuestionError.exit_status
