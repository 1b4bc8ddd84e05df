"""Ranges of patterns, the units of work and of a checkpoint."""

from collections.abc import Iterable
from typing import TypeAlias

Range: TypeAlias = tuple[int, int]  # the positions from a start up to a stop


def joined(ranges: Iterable[Range]) -> list[Range]:
    """Disjoint ranges in order, with neighbours made one."""
    whole: list[Range] = []
    for start, stop in sorted(ranges):
        if whole and whole[-1][1] == start:
            start = whole.pop()[0]
        whole.append((start, stop))
    return whole
