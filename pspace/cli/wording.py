"""Results, progress and durations as text and as JSON data."""

import json
import math
from collections.abc import Iterable
from typing import Any

from pspace.model.domain import Domain
from pspace.runs import Progress, Result


def findings_data(result: Result) -> dict[str, Any]:
    return {
        "counts": result.counts,
        "bounds": {label: {"lower": lower, "upper": upper} for label, (lower, upper) in result.bounds.items()},
        "complete": result.complete,
        "details": result.details,
        "seconds": round(result.seconds, 3),
    }


def finding(result: Result, label: str) -> str:
    """A count, or bounds that cannot be taken for one."""
    if label in result.counts:
        return f"{result.counts[label]:,}"
    lower, upper = result.bounds[label]
    return f"at least {lower:,}" if upper is None else f"{lower:,} to {upper:,}"


def details(result: Result, labels: Iterable[str]) -> list[str]:
    return [
        f"{label} {name.replace('_', ' ')}: {_detail(value)}"
        for label in labels
        for name, value in result.details.get(label, {}).items()
    ]


def progress_text(progress: Progress) -> str:
    parts = [f"{progress.regions:,} regions"]
    if progress.passes:
        parts.append(f"pass {progress.passes + 1}")
    parts.append(progress.activity or f"{progress.rate:,.0f}/s")
    if progress.workers > 1:
        parts.append(f"{progress.workers} workers")
    parts.append(f"{duration(progress.result.seconds)} spent")
    if progress.share is not None and not progress.activity:
        parts.append(f"about {min(progress.share, 0.99):.0%} done")
        if progress.seconds_left is not None:
            parts[-1] += f" with {duration(progress.seconds_left)} left"
    return ", ".join(parts)


def duration(seconds: float) -> str:
    for unit, size in (("years", 365 * 86400), ("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{roughly(seconds / size)} {unit}"
    return f"{roughly(round(seconds, 2))} s"


def roughly(number: float) -> str:
    """To two significant digits, or three from a hundred on."""
    if number < 100 or number >= 1e15:
        return f"{float(f'{number:.2g}'):g}"
    return f"{round(number, 2 - int(math.log10(number))):,.0f}"


def domain_text(domain: Domain) -> str:
    """A fitted domain in a few words."""
    if domain.origin is not None:
        return f"a slice of dimension {len(domain.directions)}"
    if domain.rows:
        return f"a polyhedron in R^{len(domain.sides)}"
    if set(domain.sides) == {(None, None)}:
        return f"R^{len(domain.sides)}"
    sides = [f"{'-inf' if lo is None else lo}:{'inf' if hi is None else hi}" for lo, hi in domain.sides]
    text = sides[0] if len(set(sides)) == 1 else ",".join(sides)
    return f"the box {text}" if len(text) <= 30 else f"a box in R^{len(sides)}"


def _detail(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_detail(each)}" for key, each in value.items())
    return f"{value:,}" if type(value) is int else value if isinstance(value, str) else json.dumps(value)
