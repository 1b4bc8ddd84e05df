"""What a count has proved, and how far it has come."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pspace.counting.tally import Finding


@dataclass(frozen=True)
class Result:
    """`counts` holds only finished, exact values. Each other definition is in `bounds`, as ``(lower, upper)``.

    `complete` says that the search finished, even if a definition has only bounds. Before that, an upper bound may be
    None. `stopped` says what interrupted the count, if anything did, and `checkpoint` where it was then saved.
    """

    counts: dict[str, int]
    bounds: dict[str, tuple[int, int | None]]
    complete: bool
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    seconds: float = field(default=0.0, compare=False)  # over all the runs that it took
    stopped: str | None = None
    checkpoint: str | None = None

    @staticmethod
    def of(findings: Mapping[str, Finding], complete: bool, seconds: float) -> "Result":
        return Result(
            {label: found.lower for label, found in findings.items() if found.lower == found.upper},
            {label: (found.lower, found.upper) for label, found in findings.items() if found.lower != found.upper},
            complete,
            {label: found.details for label, found in findings.items() if found.details},
            seconds,
        )


@dataclass(frozen=True)
class Progress:
    """A count under way. `share` and `seconds_left` are estimates for this pass, or None until there are some."""

    result: Result
    regions: int  # the proper regions found so far
    rate: float = 0.0  # regions a second, lately
    share: float | None = None
    seconds_left: float | None = None
    workers: int = 0
    passes: int = 0  # over the stream, that have ended
    activity: str = ""  # what is being done, if not streaming

    def to_data(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Progress":
        bounds = {label: tuple(ends) for label, ends in data["result"]["bounds"].items()}
        return Progress(**{**data, "result": Result(**{**data["result"], "bounds": bounds})})
