"""The decision boundary as segments to draw. It is placed with floats, and decides nothing."""

import numpy as np
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.columns import output_sums
from pspace.views.polygons import Polygons
from pspace.views.precision import PRECISION

INSET = 10 * PRECISION  # moves a boundary that runs along an edge into the polygon


@np.errstate(all="ignore")
def decision_boundary(batch: Batch, polygons: Polygons, sign: int) -> Array:
    """Where the highest of the outputs times `sign` changes hands, on some regions' polygons in the unit square."""
    functions = batch.enclosures.functions
    scores = Enclosure(sign * _as_scores(functions.values), _as_scores(functions.errors))
    running = _running(scores, polygons)
    contested = np.flatnonzero(running.sum(axis=1) > 1)
    pairs = running[contested, :, None] & running[contested, None] & ~np.eye(running.shape[1], dtype=bool)
    rows, winners, losers = np.nonzero(pairs)
    rows = contested[rows]

    leads = scores[rows, winners] - scores[rows, losers]
    sizes = np.abs(leads.values).max(axis=1, keepdims=True)
    lines = leads.values / np.where(sizes > 0, sizes, 1)
    if (rough := ~((leads.errors <= PRECISION * sizes) & np.isfinite(sizes)).all(axis=1)).any():
        owners, places = np.unique(rows[rough], return_inverse=True)
        sums = sign * _as_scores(output_sums(batch.problem, batch.packed[owners]))
        exact = sums[places, winners[rough]] - sums[places, losers[rough]]
        lines[rough] = exact * mpq(1) / np.maximum(np.abs(exact).max(axis=1, keepdims=True), 1)

    segments, drawn = _chords(polygons.take(rows), lines - [0, 0, INSET])
    # A winner's leads are together, so these are the winner's leads over every rival, for each segment.
    contests = rows * running.shape[1] + winners
    first, stop = (np.searchsorted(contests, contests[drawn], side) for side in ("left", "right"))
    for rival in range(running.shape[1] - 1):
        segments, kept = _clipped(segments, lines[np.minimum(first + rival, stop - 1)])
        first, stop = first[kept], stop[kept]
    return segments


def _as_scores(forms: Array) -> Array:
    """Functions as forms in x, y and 1, with a 0 for a single output to compete with."""
    forms = forms if forms.shape[2] == 3 else np.insert(forms, 1, 0, axis=2)
    return forms if forms.shape[1] > 1 else np.insert(forms, 1, 0, axis=1)


def _at(forms: Array, points: Array) -> Array:
    return np.asarray(forms[..., 0] * points[..., 0] + forms[..., 1] * points[..., 1] + forms[..., 2])


def _running(scores: Enclosure, polygons: Polygons) -> Array:
    """For each polygon, which scores may lead in it: only those that come near one favourite at some corner."""
    owners, firsts = polygons.owners, polygons.starts[:-1]
    values = _at(scores.values[owners], polygons.corners[:, None])
    doubts = (scores.errors.sum(axis=2) + 2 * INSET * np.abs(scores.values).max(axis=2))[owners]
    favourites = values[firsts].argmax(axis=1)[owners, None]
    beaten = values + doubts < np.take_along_axis(values - doubts, favourites, axis=1)
    return ~np.logical_and.reduceat(beaten, firsts)


def _chords(polygons: Polygons, lines: Array) -> tuple[Array, Array]:
    """The segments in which lines meet their polygons, and the numbers of the lines that do."""
    owners, following = polygons.owners, polygons.following
    values = _at(lines[owners], polygons.corners)
    crossed = np.flatnonzero((values >= 0) != (values[following] >= 0))
    points = _zeros(
        polygons.corners[crossed], polygons.corners[following[crossed]], values[crossed], values[following[crossed]]
    )
    # A line that enters a polygon also leaves it, even where rounding has dented it.
    return points.reshape(-1, 2, 2), owners[crossed[::2]]


def _clipped(segments: Array, lines: Array) -> tuple[Array, Array]:
    """The parts of segments on which their lines are not negative, and which segments have such a part."""
    values = _at(lines[:, None], segments)
    cuts = _zeros(segments[:, 0], segments[:, 1], values[:, 0], values[:, 1])
    kept = values.max(axis=1) >= 0
    return np.where(values[..., None] < 0, cuts[:, None], segments)[kept], kept


def _zeros(starts: Array, ends: Array, before: Array, after: Array) -> Array:
    """Where forms are zero, given their values at both ends of segments."""
    return np.asarray(starts + (before / (before - after))[:, None] * (ends - starts))
