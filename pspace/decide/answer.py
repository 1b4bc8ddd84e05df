"""Yes, no or open."""

from dataclasses import dataclass, field

from pspace.support.errors import PspaceError


class OpenQuestionError(PspaceError):
    """An `Answer` that is neither yes nor no was used as a truth value."""

    exit_status = 3


@dataclass(frozen=True)
class Answer:
    """`answer` is True or False if that is proved, and otherwise None. `reason` says how, or why not.

    It can stand in an ``if``, where an open question raises `OpenQuestionError` rather than pass for no.
    `stopped` says that a time limit or a signal left it open, so that more time may answer it.
    """

    answer: bool | None
    reason: str
    stopped: bool = field(default=False, kw_only=True)

    def __bool__(self) -> bool:
        if self.answer is None:
            raise OpenQuestionError(f"the question is still open: {self.reason}")
        return self.answer
