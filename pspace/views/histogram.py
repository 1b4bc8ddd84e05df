"""Names for a histogram's bins, and pictures of histograms."""

import math
import os
from collections.abc import Sequence

from pspace.definitions import Bin
from pspace.definitions.values import decimal_text
from pspace.support.files import whole_file
from pspace.support.notes import note

COLUMNS = 2
MOST_PANELS = 24
MOST_TICKS = 12


def bin_names(bins: Sequence[Bin]) -> list[str]:
    """Each as an interval, with as many digits as tell the edges apart."""
    edges = {edge for each in bins for edge in each[:2]}
    digits = 6
    while len({decimal_text(edge, digits) for edge in edges}) < len(edges):
        digits *= 2
    ends = [(decimal_text(each.lower, digits), decimal_text(each.upper, digits)) for each in bins]
    return [lower if lower == upper else f"{'(' if lower == '-inf' else '['}{lower}, {upper})" for lower, upper in ends]


def draw_histograms(panels: Sequence[tuple[str, Sequence[Bin]]], path: str | os.PathLike[str]) -> None:
    """A panel for each title and its bins. All bars have one width, so bins between powers make a logarithmic axis."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    from pspace.views.picture_files import picture_format

    if len(panels) > MOST_PANELS:
        note(f"{path} shows only the first {MOST_PANELS} of {len(panels):,} histograms")
        panels = panels[:MOST_PANELS]
    columns = min(len(panels), COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((5.5 * columns, 4 * rows), layout="constrained")
    for number, (title, bins) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.bar(range(len(bins)), [each.regions for each in bins], width=0.9, color="#1f6fd6")
        ticks = slice(None, None, 1 + len(bins) // MOST_TICKS)
        axes.set_xticks(range(len(bins))[ticks], bin_names(bins)[ticks], rotation=40, ha="right", fontsize=8)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set_ylabel("regions")
        axes.spines[["top", "right"]].set_visible(False)
    with whole_file(path) as file:
        figure.savefig(file, format=picture_format(path), dpi=180)
