"""A result as text and as JSON data."""

import json
import math
import sys
from collections.abc import Mapping
from numbers import Integral, Rational
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.cli import output
from pspace.definitions.values import End, decimal_above, decimal_below, decimal_text
from pspace.exact.rationals import rational, spelled
from pspace.runs import Result
from pspace.support.digits import any_number_of_digits

SHOWN_DIGITS = 12
LONGEST_EXACT = 24  # characters of a number that is shown exactly
SHOWN_ENTRIES = 12  # of a witness's point
LONGEST_PATTERN, SHOWN_BITS = 2000, 40  # a longer pattern would fill the screen
BAR = 40


def findings_data(result: Result) -> dict[str, Any]:
    measured = {
        "values": {label: _value_data(*ends) for label, ends in result.values.items()},
        "witnesses": {label: _witness_data(witness) for label, witness in result.witnesses.items()},
        "bins": {
            label: [{"lower": str(lower), "upper": str(upper), "regions": regions} for lower, upper, regions in bins]
            for label, bins in result.bins.items()
        },
    }
    return {
        "counts": result.counts,
        "bounds": {label: {"lower": lower, "upper": upper} for label, (lower, upper) in result.bounds.items()},
        **{name: found for name, found in measured.items() if found},
        "complete": result.complete,
        "details": result.details,
        "seconds": round(result.seconds, 3),
    }


def print_result(result: Result, title: str, summaries: Mapping[str, str | None]) -> None:
    """A row for each label, with its summary if it has one, and then all else that is known."""
    rows = [(label, finding(result, label), *[summary] * (summary is not None)) for label, summary in summaries.items()]
    headers = ("definition", "value", "what it is") if result.values else ("definition", "count", "what is counted")
    output.table(rows, headers=headers[: len(rows[0])], title=title, right={1})
    if not result.complete and (final := finished(result)):
        output.line(f"finished, and final: {', '.join(label for label in summaries if label in final)}")
    for label in summaries:
        for text in details(result, label):
            output.line(text)
        for name, part in result.witnesses.get(label, {}).items():
            output.line(f"{label} witness {name}: {_pattern_text(part) if name == 'pattern' else _part_text(part)}")
    for label, bins in result.bins.items():
        from pspace.views.histogram import bin_names

        longest = max((each.regions for each in bins), default=0) or 1
        bars = [_bar(each.regions / longest) for each in bins]
        cells = list(zip(bin_names(bins), (each.regions for each in bins), bars, strict=True))
        heading = label + " so far" * _unfinished(result, label)
        output.table(cells, headers=("values", "regions", ""), title=f"{heading}:", right={1})


@any_number_of_digits()
def finding(result: Result, label: str) -> str:
    """A count or a value, or bounds that cannot be taken for one."""
    if _is_empty(result, label):
        return "none"
    if label in result.values:
        return _value_text(*result.values[label])
    if label in result.counts:
        return f"{result.counts[label]:,}"
    lower, upper = result.bounds[label]
    return f"at least {lower:,}" if upper is None else f"{lower:,} to {upper:,}"


def details(result: Result, label: str) -> list[str]:
    if _is_empty(result, label):
        return [f"{label} has no value, since no region that it looks at meets the condition"]
    when = " so far" * _unfinished(result, label)
    return [
        f"{label} {name.replace('_', ' ')}{when}: {_detail(value)}"
        for name, value in result.details.get(label, {}).items()
    ]


def so_far(result: Result, regions: int) -> list[str]:
    """In few words, what each unfinished definition has that the number of regions does not say."""
    parts = []
    for label in (label for label in (*result.bounds, *result.values) if _unfinished(result, label)):
        if result.bounds.get(label) not in ((0, None), (regions, None)) and result.values.get(label) != (None, None):
            parts.append(f"{label} {finding(result, label)}")
        parts += (text if len(text) <= 60 else f"{text[:57]}..." for text in details(result, label))
    return parts


def finished(result: Result) -> list[str]:
    """The labels whose findings are final, though the run may go on for others."""
    return [label for label in (*result.counts, *result.bounds, *result.values) if not _unfinished(result, label)]


def _is_empty(result: Result, label: str) -> bool:
    """Whether it is the greatest or least of nothing."""
    return label in result.values and result.details.get(label) == {"empty": True}


def _unfinished(result: Result, label: str) -> bool:
    return None in (result.bounds.get(label) or result.values.get(label) or ())


def _value_text(lower: End | None, upper: End | None) -> str:
    if lower is None and upper is None:
        return "not known yet"
    if lower == upper:
        if isinstance(lower, float):
            return "infinite" if lower > 0 else "minus infinity"
        if exact := _short(lower):
            return exact
    least = None if lower is None else decimal_text(decimal_below(lower, SHOWN_DIGITS), SHOWN_DIGITS)
    most = None if upper is None else decimal_text(decimal_above(upper, SHOWN_DIGITS), SHOWN_DIGITS)
    return f"at most {most}" if least is None else f"at least {least}" if most is None else f"{least} to {most}"


def _short(number: Any) -> str | None:
    text = spelled(number)
    return text if len(text) <= LONGEST_EXACT else str(number) if len(str(number)) <= LONGEST_EXACT else None


def _value_data(lower: End | None, upper: End | None) -> dict[str, Any]:
    exact = {"exact": str(lower)} if lower == upper and lower is not None else {}
    return {"lower": _outwards(lower, -1), "upper": _outwards(upper, 1), **exact}


def _outwards(end: End | None, sign: int) -> float | str | None:
    """A number that bounds the end, whether it is read as a float or as a decimal. Past the floats' range, text."""
    if end is None or isinstance(end, float):
        return end and str(end)
    if end and not mpq(10) ** -300 < abs(end) < mpq(10) ** 300:
        return decimal_text(sign * decimal_above(sign * end, 17), 17)
    number = float(end)
    while any(sign * (rational(read) - end) < 0 for read in (number, repr(number))):
        number = math.nextafter(number, sign * math.inf)
    return number


def _witness_data(witness: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _pattern(part) if name == "pattern" else _part_data(part) for name, part in witness.items()}


def _part_data(part: Any) -> Any:
    if isinstance(part, tuple | list | np.ndarray):
        return list(map(_part_data, part))
    return part if part is None or isinstance(part, int) else str(part)


def _pattern(bits: tuple[int, ...]) -> str:
    return "".join(map(str, bits))


def _pattern_text(bits: tuple[int, ...]) -> str:
    if len(bits) <= LONGEST_PATTERN:
        return _pattern(bits)
    return f"{_pattern(bits[:SHOWN_BITS])} and {len(bits) - SHOWN_BITS:,} more bits, which --json gives"


def _part_text(part: Any) -> str:
    if isinstance(part, tuple | list | np.ndarray):
        more = [f"and {len(part) - SHOWN_ENTRIES:,} more"] * (len(part) > SHOWN_ENTRIES)
        return f"({', '.join([*map(_part_text, part[:SHOWN_ENTRIES]), *more])})"
    if isinstance(part, Rational) and not isinstance(part, Integral):
        return _short(rational(part)) or f"about {decimal_text(rational(part), SHOWN_DIGITS)}"
    return str(part)


def _bar(share: float) -> str:
    """A bin that is not empty has a mark."""
    block = "\N{FULL BLOCK}" if "utf" in (sys.stdout.encoding or "").lower() else "#"
    return block * math.ceil(share * BAR)


@any_number_of_digits()
def _detail(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_detail(each)}" for key, each in value.items())
    return f"{value:,}" if type(value) is int else value if isinstance(value, str) else json.dumps(value)
