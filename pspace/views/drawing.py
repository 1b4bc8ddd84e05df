"""Draw one tiling on matplotlib's axes."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from gmpy2 import mpq
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Transform

from pspace.counting.partition import Cuts
from pspace.exact.rationals import Array
from pspace.views.polygons import Polygons
from pspace.views.tiling import Tiling
from pspace.views.viewport import Axis

INK = "#16161d"
UNCOUNTED = "#f1f1f1"
THIN = "#00838f"
RIM = "#c2185b"
CUT = "#1b6e3c"
LAYERS = LinearSegmentedColormap.from_list("layers", ["#101828", "#173f8f", "#1f6fd6", "#b23ab0", "#e0561c"])
OUTPUTS = [INK, "#b3261e", "#1b6e3c", "#5b3cc4", "#9a6700", "#006d8f", "#b0207a", "#555555", "#4f6d00", "#7a3e1d"]
COLOURS = 480
SEGMENTS_A_PATH = 2000  # the raster backend slows down, and then fails, on much longer paths
LEGEND_LAYERS = 8


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        data = BytesIO()
        self.savefig(data, format="png", dpi=100)
        return data.getvalue()


class Panel:
    """Draws in the unit square, on axes that show the domain's own coordinates."""

    def __init__(self, axes: Axes, tiling: Tiling) -> None:
        self.axes, self.tiling = axes, tiling
        self.legend: dict[str, Any] = {}
        problem = tiling.regions.problem
        letter = "x" if problem.domain.origin is None else "u"
        labels, starts, lengths = zip(*(_shown(axis, letter) for axis in tiling.viewport.axes), strict=True)
        axes.set(xlim=(starts[0], starts[0] + lengths[0]), xlabel=labels[0])
        self._along = Affine2D().scale(lengths[0], 1).translate(starts[0], 0)
        if problem.dimension == 2:
            axes.set(ylim=(starts[1], starts[1] + lengths[1]), ylabel=labels[1], box_aspect=1)
            self._square: Transform = Affine2D().scale(*lengths).translate(*starts) + axes.transData
        else:
            self._square = self._along + axes.get_xaxis_transform()
        axes.tick_params(labelsize=8, length=2.5, color="#777777")
        axes.locator_params(nbins=5)
        axes.spines[:].set(color="#777777", linewidth=0.6)
        # Lines thin out as they multiply, so that the colours still show.
        lines = max(len(tiling.partition), 1) ** (1 / problem.dimension)
        self._width = float(np.clip(11 / lines**0.8, 0.06, 1.1))

    def fill(self, shades: Array) -> None:
        """Colour the proper regions by their numbers in the palette. Those with -1 are not counted."""
        slots = np.where(shades < 0, COLOURS, shades % COLOURS)
        order = np.argsort(slots, kind="stable")
        used, firsts = np.unique(slots[order], return_index=True)
        paths = [_outlines(self.tiling.polygons.take(group)) for group in np.split(order, firsts)[1:]]
        colours = [UNCOUNTED if slot == COLOURS else colour for slot, colour in zip(used, _palette(used), strict=True)]
        # Smoothed edges would leave a pale seam between neighbours.
        self._add(paths, facecolors=colours, linewidths=0, antialiaseds=False, zorder=1)
        if COLOURS in used:
            self.legend["not counted"] = Patch(facecolor=UNCOUNTED, edgecolor="#999999")
        if self.tiling.viewport.problem.domain.rows:  # the axes do not frame it
            outline = self.tiling.viewport.outline
            self._stroke(np.stack([outline, np.roll(outline, 1, axis=0)], axis=1), "#777777", 0.6, zorder=3)

    def boundaries(self, shades: Array) -> None:
        """Draw each facet in its layer's colour: faintly, where both sides count as one."""
        tiling = self.tiling
        widths = tiling.regions.problem.network.shape[1:-1]
        layers, inner = tiling.partition.edge_layers, np.equal(*shades[tiling.partition.edge_regions.T])
        named = np.linspace(0, len(widths) - 1, min(len(widths), LEGEND_LAYERS)).round()
        for layer in range(len(widths)):
            depth = layer / max(len(widths) - 1, 1)
            colour, width = LAYERS(depth), self._width * (1.25 - 0.6 * depth)
            self._stroke(tiling.segments[(layers == layer) & inner], colour, width / 2, alpha=0.25, zorder=2)
            self._stroke(tiling.segments[(layers == layer) & ~inner], colour, width, zorder=3 - depth / 2)
            if layer in named:
                self.legend[f"layer {layer}"] = Line2D([], [], color=colour, linewidth=1.6)

    def cuts(self, cuts: Cuts) -> None:
        """Draw the lines by which a definition divides regions further."""
        segments = np.array([[*map(self.tiling.viewport.placed, cut)] for cut in cuts])
        self._stroke(segments, CUT, 1.25 * self._width, zorder=2.4)
        if len(segments):
            self.legend["cut"] = Line2D([], [], color=CUT, linewidth=1.6)

    def rim(self) -> None:
        """Draw where the condition ends."""
        self._stroke(self.tiling.rim, RIM, 1.6, zorder=3.5)
        if len(self.tiling.rim):
            self.legend["edge of the condition"] = Line2D([], [], color=RIM, linewidth=1.6)

    def thin_regions(self, counted: Array) -> None:
        """Mark those of the regions of lower dimension that are `counted`."""
        ends = self.tiling.thin[counted]
        points = (ends[:, 0] == ends[:, 1]).all(axis=1)
        self._stroke(ends[~points], THIN, 2.6 * self._width, zorder=4)
        style: dict[str, Any] = {"color": THIN, "marker": "o", "markeredgecolor": "white", "markeredgewidth": 0.6}
        dots = Line2D(*ends[points, 0].T, linestyle="", markersize=1 + 5 * self._width, **style)
        dots.set(transform=self._square, zorder=4.5, clip_on=False, in_layout=False)
        self.axes.add_artist(dots)
        if len(ends):
            self.legend["lower-dimensional"] = Line2D([], [], linewidth=3, **style)

    def decision_boundary(self, segments: Array) -> None:
        self._stroke(segments, INK, 3.8, zorder=5)
        self._stroke(segments, "white", 1.6, zorder=6)
        self.legend["decision boundary" if len(segments) else "no decision boundary"] = (
            Line2D([], [], color=INK, lw=3.8),
            Line2D([], [], color="white", lw=1.6),
        )

    def curves(self) -> None:
        """On a line, the graph of each output."""
        x, outputs = self.tiling.curves()
        x = self._along.transform(np.stack([x, x], axis=1))[:, 0]
        for index, values in enumerate(outputs.T):
            (curve,) = self.axes.plot(x, values, color=OUTPUTS[index % len(OUTPUTS)], linewidth=1.8, zorder=7)
            if 1 < len(outputs.T) <= len(OUTPUTS):
                self.legend[f"output {index}"] = curve
        self.axes.set_ylabel("output")

    def _stroke(self, segments: Array, colour: Any, width: float, **style: Any) -> None:
        pieces = (segments[start : start + SEGMENTS_A_PATH] for start in range(0, len(segments), SEGMENTS_A_PATH))
        paths = [Path(piece.reshape(-1, 2), np.tile([Path.MOVETO, Path.LINETO], len(piece))) for piece in pieces]
        self._add(paths, facecolors="none", edgecolors=[colour], linewidths=width, capstyle="round", **style)

    def _add(self, paths: Sequence[Path], **style: Any) -> None:
        if paths:
            collection = PathCollection(paths, transform=self._square, in_layout=False, snap=False, **style)
            self.axes.add_collection(collection, autolim=False)


def _outlines(polygons: Polygons) -> Path:
    """One path around many polygons, which draws much faster than one for each."""
    starts, ends = polygons.starts[:-1], polygons.starts[1:]
    codes = np.full(len(polygons.corners), Path.LINETO)
    codes[starts] = Path.MOVETO
    points = polygons.corners
    return Path(np.insert(points, ends, points[starts], axis=0), np.insert(codes, ends, Path.CLOSEPOLY))


def _palette(slots: Array) -> list[tuple[float, ...]]:
    """Light colours, spread so that any first few differ most: hues step by the golden angle, in the Oklab space."""
    hue = 4.2 + slots * np.pi * (3 - 5**0.5)
    depth = (0.45 + slots * 2**0.5) % 1
    lightness = 0.925 - 0.1 * depth + 0.03 * np.cos(hue - 1.8)  # a dark yellow would look muddy
    chroma = 0.05 + 0.05 * depth + 0.015 * np.cos(hue - 1.8) - 0.01 * (slots * 3**0.5 % 1)
    lab = np.stack([lightness, chroma * np.cos(hue), chroma * np.sin(hue)])
    cones = np.array([[1, 0.39634, 0.21580], [1, -0.10556, -0.06385], [1, -0.08948, -1.29149]]) @ lab
    to_rgb = np.array([[4.07674, -3.30771, 0.23097], [-1.26844, 2.60976, -0.34132], [-0.00420, -0.70342, 1.70761]])
    return list(map(tuple, np.clip(to_rgb @ cones**3, 0, 1).T ** (1 / 2.2)))


def _shown(axis: Axis, letter: str) -> tuple[str, float, float]:
    """An axis's label, start and length. One that floats cannot resolve is shown from 0 to 1."""
    index, lo, hi = axis
    name = f"${letter}_{{{index + (letter == 'u')}}}$"
    size = max(abs(lo), abs(hi))
    if mpq(10) ** -100 < size < 10**100 and (hi - lo) * 10**9 > size:
        return name, float(lo), float(hi - lo)
    return f"{name}, as a share of its range", 0, 1
