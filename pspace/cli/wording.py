"""Progress, durations and domains as text."""

import math
from collections.abc import Callable
from decimal import MAX_EMAX, Context

from pspace.model.domain import Domain
from pspace.runs import Progress
from pspace.support.digits import any_number_of_digits


@any_number_of_digits()
def progress_text(progress: Progress) -> str:
    parts = [f"{progress.regions:,} regions" + f" and {progress.faces:,} of lower dimension" * bool(progress.faces)]
    if expected := progress.passes_expected:
        parts.append(f"pass {progress.passes + 1} of about {roughly(expected)}")
    elif progress.passes:
        parts.append(f"pass {progress.passes + 1}")
    if progress.rate and not progress.activity:
        parts.append(f"{progress.rate:,.0f}/s")
    if progress.workers > 1:
        parts.append(f"{progress.workers} workers")
    parts.append(f"{duration(progress.result.seconds)} spent")
    if progress.activity and progress.activity_total:
        parts.append(f"{progress.activity}: {progress.activity_done:,} of {progress.activity_total:,}")
    elif progress.activity:
        parts.append(progress.activity)
    elif progress.share is not None:
        parts.append(f"about {min(progress.share, 0.99):.0%} of {'this pass' if expected else 'the search'} done")
        if progress.seconds_left_low is not None and progress.seconds_left_high is not None:
            parts[-1] += f" with {span(progress.seconds_left_low, progress.seconds_left_high)} left"
    return ", ".join(parts)


def share_done(progress: Progress) -> float | None:
    """Of the phase under way."""
    if not progress.activity:
        return progress.share
    return progress.activity_done / progress.activity_total if progress.activity_total else None


def duration(seconds: float) -> str:
    unit, size = _unit(seconds)
    return f"{roughly(round(seconds / size, 2))} {unit}"


def span(low: float, high: float) -> str:
    """A range of seconds, rounded outwards to so few digits that it seldom changes."""
    (least, low_unit), (most, unit) = _coarsely(low, math.floor), _coarsely(high, math.ceil)
    return f"{least}{f' {low_unit}' * (low_unit != unit)} to {most} {unit}"


def _coarsely(seconds: float, rounded: Callable[[float], int]) -> tuple[str, str]:
    unit, size = _unit(seconds)
    step = 10 ** int(math.log10(max(seconds / size / 3, 1)))
    return roughly(rounded(seconds / size / step) * step), unit


def _unit(seconds: float) -> tuple[str, int]:
    units = ("years", 365 * 86400), ("days", 86400), ("h", 3600), ("min", 60)
    return next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))


def roughly(number: float) -> str:
    """To two significant digits, or three from a hundred on."""
    if number > 1e300:  # a count may be past the range of floats
        return f"{Context(2, Emax=MAX_EMAX).create_decimal(number):g}"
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
