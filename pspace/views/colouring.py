"""Which regions share a colour under each definition, and how many it counts."""

from collections.abc import Mapping
from contextlib import closing

import numpy as np

from pspace.counting.collector import Collector
from pspace.counting.partition import Cuts, partitioned
from pspace.counting.tally import Finding, Tally
from pspace.definitions import Definition
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch


def colourings(definitions: Mapping[str, Definition], regions: Batch) -> list[tuple[str, Array, Cuts]]:
    """For each definition: a title, a shade for each of a problem's `regions` or -1 if it is not counted, and its cuts.

    A class takes the shade of its first region, so one that two definitions share looks the same under both.
    """
    firsts_by_panel, cuts = zip(*(partitioned(each, regions) for each in definitions.values()), strict=True)
    # Early shades differ most, so they go to the definitions with the fewest classes.
    wanted = np.concatenate(sorted((np.unique(own[own >= 0]) for own in firsts_by_panel), key=len))
    rows, firsts = np.unique(wanted, return_index=True)
    shades = np.full(len(regions) + 1, -1)
    shades[rows[np.argsort(firsts)]] = np.arange(len(rows))
    titles = [
        f"{label}: {lower:,}" if lower == upper else f"{label}: {lower:,} to {upper:,}"
        for label, (lower, upper, *_) in _findings(definitions, regions).items()
    ]
    return list(zip(titles, (shades[own] for own in firsts_by_panel), cuts, strict=True))


def _findings(definitions: Mapping[str, Definition], regions: Batch) -> dict[str, Finding]:
    step = 1 + (1 << 22) // (regions.problem.neurons + 64)
    with closing(Tally(definitions, regions.problem)) as tally:
        while not tally.finished:
            collector = Collector(definitions, regions.problem, tally.plan())
            for start in range(0, len(regions), step):
                collector.consume(regions[start : start + step])
                tally.merge(collector.flush())
                tally.make_room()
            tally.end_pass()
        return tally.report()
