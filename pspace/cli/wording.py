"""Progress, durations and domains as text."""

import math

from pspace.model.domain import Domain
from pspace.runs import Progress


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
