"""What a count has proved, and how far it has come."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pspace.counting.tally import Finding
from pspace.definitions import Bin, plain

_EXACT = ("values", "witnesses", "bins")  # the fields of a result that JSON cannot hold as they are


@dataclass(frozen=True)
class Result:
    """`counts` holds only finished, exact values. Each other definition is in `bounds`, as ``(lower, upper)``.

    `complete` says that the search finished, even if a definition has only bounds. Before that, an upper bound may be
    None. `stopped` says what interrupted the count, if anything did, and `checkpoint` where it was then saved.

    A sum or an extreme is in `values` instead, as proved exact bounds ``(lower, upper)``. Both are ``math.inf`` for an
    infinite value, and an end that is not known yet is None. A finished extreme has one of the `witnesses`, and a
    histogram has `bins`. Until the end, `details` and `bins` are those of the regions so far.
    """

    counts: dict[str, int]
    bounds: dict[str, tuple[int, int | None]]
    complete: bool
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    seconds: float = field(default=0.0, compare=False)  # over all the runs that it took
    stopped: str | None = None
    checkpoint: str | None = None
    values: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    witnesses: dict[str, dict[str, Any]] = field(default_factory=dict)
    bins: dict[str, list[Bin]] = field(default_factory=dict)

    @staticmethod
    def of(findings: Mapping[str, Finding], complete: bool, seconds: float) -> "Result":
        counted = {label: found for label, found in findings.items() if not found.measured.value}
        measured = {label: found.measured for label, found in findings.items()}
        return Result(
            {label: found.lower for label, found in counted.items() if found.lower == found.upper},
            {label: (found.lower, found.upper) for label, found in counted.items() if found.lower != found.upper},
            complete,
            {label: found.details for label, found in findings.items() if found.details},
            seconds,
            values={label: each.value for label, each in measured.items() if each.value},
            witnesses={label: dict(each.witness) for label, each in measured.items() if each.witness},
            bins={label: each.bins for label, each in measured.items() if each.bins is not None},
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
    activity_done: int = 0  # in regions or records
    activity_total: int | None = None
    faces: int = 0  # the regions of lower dimension found so far
    passes_expected: int | None = None  # in all, once the records prove too many for one
    seconds_left_low: float | None = None
    seconds_left_high: float | None = None

    def to_data(self) -> dict[str, Any]:
        exact = {name: plain.to_json(found) for name in _EXACT if (found := getattr(self.result, name))}
        rest = {name: found for name, found in vars(self.result).items() if name not in _EXACT}
        return {**vars(self), "result": rest | exact}

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Progress":
        bounds = {label: tuple(ends) for label, ends in data["result"]["bounds"].items()}
        exact = {name: plain.from_json(data["result"].get(name, {})) for name in _EXACT}
        exact["bins"] = {label: [Bin(*each) for each in bins] for label, bins in exact["bins"].items()}
        return Progress(**{**data, "result": Result(**{**data["result"], "bounds": bounds, **exact})})
