"""The regions of a line or plane as polygons in the unit square. Which there are, and which touch, is exact."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.stream import Stream
from pspace.geometry.walls import Matcher, walls
from pspace.model.problem import Problem
from pspace.support.errors import InputError
from pspace.views import sketch
from pspace.views.floats import PRECISION, ROUNDING, FloatForms, output_nodes, sketched
from pspace.views.viewport import Viewport

MAX_REGIONS = 2_000_000
CHUNK_BYTES = 1 << 23
INSET = 10 * PRECISION  # moves a decision boundary that runs along a facet into the polygon


class Polygons(NamedTuple):
    """Polygon k has the `corners` from ``starts[k]`` up to ``starts[k + 1]``, as `sketch.clip` gives them."""

    corners: Array
    starts: Array

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def take(self, chosen: Array) -> "Polygons":
        sizes = np.diff(self.starts)[chosen]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        return Polygons(
            self.corners[np.arange(starts[-1]) + np.repeat(self.starts[chosen] - starts[:-1], sizes)], starts
        )

    def clipped(self, lines: Array, owners: Array, engine: str) -> "Polygons":
        """Each polygon cut by the lines that it owns. `owners` is sorted."""
        line_starts = np.searchsorted(owners, np.arange(len(self.starts)))
        return Polygons(
            *sketched(engine, sketch.clip)(self.corners, self.starts, np.ascontiguousarray(lines), line_starts)
        )

    def cuts(self) -> tuple[Array, Array]:
        """The edges that the last clipping made, in an array of shape (edges, 2, 2), and the line of each."""
        made = np.flatnonzero(self.corners[:, 2] >= 0)
        owners = self.owners[made]
        following = np.where(made + 1 == self.starts[owners + 1], self.starts[owners], made + 1)
        return self.corners[np.stack([made, following], axis=1), :2], self.corners[made, 2].astype(np.int64)


class Tiling:
    """All `regions` of a problem, a polygon for each of the `proper` ones, and the facets between those.

    Facet k is drawn from ``segments[k, 0]`` to ``segments[k, 1]``, is made by ``neurons[k]``, and parts the proper
    regions ``sides[k]``. A polygon or facet that is too small for floats may be missing.
    """

    def __init__(self, problem: Problem, *, lower_dimensional: bool) -> None:
        self.viewport = Viewport(problem)
        self.regions = _gathered(Stream(problem, lower_dimensional=lower_dimensional))
        self.proper = self.regions.proper()
        self._forms = FloatForms(problem, self.viewport.embedding)
        square = Polygons(np.array([[0, 0, -1], [1, 0, -1], [1, 1, -1], [0, 1, -1]], float), np.array([0, 4]))
        self.outline = square.clipped(
            _normalised(self.viewport.sides), np.zeros(len(self.viewport.sides), int), problem.engine
        )

        matcher, sortable = Matcher(problem), f"V{self.proper.packed.shape[1]}"
        order = self.proper.packed.view(sortable)[:, 0]
        parts = []
        for start, batch in self._chunks():
            found = walls(problem, batch.packed)
            later, across = matcher.earlier_neighbours(batch.packed, found)
            earlier = start + found.rows
            earlier[later] = np.searchsorted(order, across.view(sortable)[:, 0])
            lines = self._lines(batch, found.rows, found.neurons) * batch.signs(found.rows, found.neurons)
            parts.append((start + found.rows, earlier, found.neurons, lines))
        rows, earlier, neurons, lines = map(np.concatenate, zip(*parts, strict=True))
        self.polygons = self.outline.take(np.zeros(len(self.proper), int)).clipped(lines, rows, problem.engine)

        # Either side may draw a facet, since the other may be too thin to have a polygon.
        _, facet = np.unique(earlier * problem.neurons + neurons, return_inverse=True)
        later_rows = np.zeros(len(facet), int)
        later_rows[facet[rows != earlier]] = rows[rows != earlier]
        segments, made_by = self.polygons.cuts()
        drawn, first = np.unique(facet[made_by], return_index=True)
        self.segments, self.neurons = segments[first], neurons[made_by[first]]
        self.sides = np.stack([earlier[made_by[first]], later_rows[drawn]], axis=1)

    @cached_property
    def thin(self) -> Array:
        """The two ends of each region that is not proper."""
        regions = self.regions[self.regions.dimensions < self.regions.problem.dimension]
        return np.array([self.viewport.ends(region) for region in regions]).reshape(-1, 2, 2)

    def curves(self) -> tuple[Array, Array]:
        """On a line: the x of each polygon's corners in rising order, and the outputs there."""
        xs, outputs = [], []
        for start, batch in self._chunks():
            polygons = self.polygons.take(start + np.arange(len(batch)))
            forms = self._forms.precise(batch.patterns, *output_nodes(batch)).reshape(len(batch), -1, 3)
            xs.append(polygons.corners[:, 0])
            outputs.append(_values(forms, polygons))
        x, order = np.unique(np.concatenate(xs), return_index=True)
        return x, np.concatenate(outputs)[order]

    def decision_boundary(self, sign: int) -> Array:
        """Segments on which the highest of the outputs times `sign` changes hands. A single output competes with 0."""
        return np.concatenate([self._contests(start, batch, sign) for start, batch in self._chunks()])

    def _contests(self, start: int, batch: Batch, sign: int) -> Array:
        network = batch.problem.network
        polygons = self.polygons.take(start + np.arange(len(batch)))
        values, errors = (
            np.pad(part.reshape(len(batch), -1, 3), [(0, 0), (0, int(network.outputs == 1)), (0, 0)])
            for part in self._forms.estimate(batch.patterns, *output_nodes(batch))
        )
        with np.errstate(all="ignore"):
            # Only an output that comes near one favourite at some corner can lead anywhere in the polygon.
            errors = errors + ROUNDING * np.abs(values)
            scores, owners = sign * _values(values, polygons), polygons.owners
            favourite = scores.argmax(axis=1)[polygons.starts[owners]]
            doubt = (errors.sum(axis=2) + 2 * INSET * np.abs(values).max(axis=2))[owners]
            corners = np.arange(len(owners))
            beaten = scores + doubt < (scores - doubt)[corners, favourite, None]
            running = np.zeros(values.shape[:2], bool)
            corners, outputs = np.nonzero(~beaten)
            running[owners[corners], outputs] = True
            contested = np.flatnonzero(running.sum(axis=1) > 1)
            running = running[contested]
            rows, winners, losers = np.nonzero(
                running[:, :, None] & running[:, None] & ~np.eye(values.shape[1], dtype=bool)
            )
            rows = contested[rows]
            leads, doubts = values[rows, winners] - values[rows, losers], errors[rows, winners] + errors[rows, losers]

        def exact_leads(chosen: Array) -> Array:
            pairs = np.stack([winners[chosen], losers[chosen]], axis=1).ravel()
            forms = self._forms.exact(batch.patterns, rows[chosen].repeat(2), network.neurons + pairs % network.outputs)
            forms[pairs == network.outputs] = 0
            return np.asarray(forms[::2] - forms[1::2])

        lines = sign * _repaired(leads, doubts, exact_leads)
        lines[:, 2] -= INSET * lines.any(axis=1)
        _, firsts, owners = np.unique(rows * values.shape[1] + winners, return_index=True, return_inverse=True)
        return polygons.take(rows[firsts]).clipped(lines, owners, batch.problem.engine).cuts()[0]

    def _lines(self, batch: Batch, rows: Array, neurons: Array) -> Array:
        return _repaired(
            *self._forms.estimate(batch.patterns, rows, neurons),
            lambda chosen: self._forms.exact(batch.patterns, rows[chosen], neurons[chosen]),
        )

    def _chunks(self) -> Iterator[tuple[int, Batch]]:
        network = self.proper.problem.network
        step = 1 + CHUNK_BYTES // (network.neurons + 100 * network.outputs)
        return ((start, self.proper[start : start + step]) for start in range(0, len(self.proper), step))


def _gathered(stream: Stream) -> Batch:
    packed, dimensions, total = [], [], 0
    for batch in stream:
        packed.append(batch.packed)
        dimensions.append(batch.dimensions)
        if (total := total + len(batch)) > MAX_REGIONS:
            raise InputError(f"a picture holds at most {MAX_REGIONS:,} regions, and there are more; narrow the domain")
    return Batch(stream.problem, np.concatenate(packed), np.concatenate(dimensions))


def _values(forms: Array, polygons: Polygons) -> Array:
    """At each corner, the values of its polygon's forms."""
    own = forms[polygons.owners]
    return np.asarray(own[..., 0] * polygons.corners[:, :1] + own[..., 1] * polygons.corners[:, 1:2] + own[..., 2])


def _repaired(forms: Array, errors: Array, exact: Callable[[Array], Array]) -> Array:
    """Forms scaled to a largest coefficient of 1. Those too rough to draw are asked of `exact`, by their indices."""
    with np.errstate(all="ignore"):
        sizes = np.abs(forms).max(axis=1)
        rough = np.flatnonzero(~((errors.max(axis=1) <= PRECISION * sizes) & np.isfinite(sizes)))
        lines: Array = forms / np.where(sizes > 0, sizes, 1)[:, None]
    lines[rough] = _normalised(exact(rough))
    return lines


def _normalised(exact: Array) -> Array:
    return np.array([form / mpq(max(abs(form)) or 1) for form in exact], float).reshape(-1, 3)
