"""The proper regions that the decision boundary crosses: those on which no output is the highest throughout."""

from typing import Any

import numpy as np

import pspace

MOST_VERTICES = 64
FEWEST_ROWS = 4  # in few dimensions, exact arithmetic on fewer takes less time than a call to the kernel


class Boundary(pspace.Count):
    """Regions that the decision boundary crosses."""

    name = "boundary"

    def __init__(self, lowest_wins: bool = False) -> None:
        self.lowest_wins = lowest_wins

    def check(self, batch: pspace.Batch) -> None:
        batch.network.ranking()

    def accepts(self, region: pspace.Region) -> bool:
        """If any score leads throughout, then so does each that leads at one interior point."""
        weights, biases = region.function
        scores = self._scores(region.network, np.array([*zip(*weights, strict=True), biases], object)).T
        leads = scores - scores[(scores @ (*region.interior_point, 1)).argmax()]
        return any(region.reaches(lead[:-1], lead[-1]) for lead in leads if lead.any())

    def select(self, batch: pspace.Batch) -> Any:
        """Floats prove that a region is crossed, or that it is clear. Exact arithmetic does the rest."""
        crossed, clear, by_vertices = np.zeros((3, len(batch)), bool)
        # A region has about 2^d vertices, and a maximum for one rival costs as much as a few of them.
        if 2**batch.coordinates.dimension <= min(4 * batch.network.outputs + 4, MOST_VERTICES):
            by_vertices = batch.bounded
        for rows, prove in ((by_vertices, self._by_vertices), (~by_vertices, self._by_maxima)):
            if rows.any():
                crossed[rows], clear[rows] = prove(batch if rows.all() else batch[rows])
        doubtful = ~(crossed | clear)
        crossed[doubtful] = [self.accepts(region) for region in batch[doubtful]]
        return crossed

    def _by_vertices(self, batch: pspace.Batch) -> tuple[Any, Any]:
        vertices, counts = batch.enclosures.vertices, batch.vertex_counts
        beaten = self._beaten(batch, np.repeat(np.arange(len(batch)), counts), vertices)
        starts = np.cumsum(counts) - counts
        crossed = np.logical_or.reduceat(beaten, starts).all(axis=1)
        return crossed, ~crossed & np.logical_and.reduceat((~beaten).sum(axis=1) == 1, starts)

    def _by_maxima(self, batch: pspace.Batch) -> tuple[Any, Any]:
        """Each region has a favourite, which may lead at one point. Every rival is held against it."""
        beaten = self._beaten(batch, np.arange(len(batch)), batch.enclosures.interior_points)
        favourites, surely_leads = beaten.argmin(axis=1), (~beaten).sum(axis=1) == 1
        mixes = self._scores(batch.network, np.identity(batch.network.outputs, np.int8)).T
        crossed, clear = np.zeros((2, len(batch)), bool)
        for favourite in np.unique(favourites).tolist():
            rows = np.flatnonzero(favourites == favourite)
            if len(rows) < FEWEST_ROWS and 2**batch.coordinates.dimension <= MOST_VERTICES:
                continue
            clear[rows] = True
            for rival in np.delete(mixes, favourite, axis=0):
                most = batch[rows].maxima(outputs=rival - mixes[favourite])
                crossed[rows], clear[rows] = surely_leads[rows] & (most.lower > 0), clear[rows] & (most.upper <= 0)
                rows = rows[~crossed[rows]]
        return crossed, clear

    def _beaten(self, batch: pspace.Batch, rows: Any, points: pspace.Enclosure) -> Any:
        """For a point in each of some regions, which scores are proved not to be the highest there."""
        functions = batch.enclosures.functions[rows]
        outputs = (functions[:, :, :-1] @ points[:, :, None])[:, :, 0] + functions[:, :, -1]
        values, errors = (self._scores(batch.network, part) for part in (outputs.values, outputs.errors))
        scores = pspace.Enclosure(values, abs(errors))
        return scores.upper < scores.lower.max(axis=1, keepdims=True)

    def _scores(self, network: pspace.Network, outputs: Any) -> Any:
        """From a column for each output. The highest score wins, and a single output competes with zero."""
        sign = network.ranking() * (-1 if self.lowest_wins else 1)
        return sign * (outputs if network.outputs > 1 else np.hstack([np.zeros_like(outputs), outputs]))


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Boundary]
