"""The greatest or least value of any region. Enclosures discard nearly all, and the rest are compared exactly."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pspace.definitions import plain
from pspace.definitions.measure import Measure, Measurement
from pspace.definitions.values import End, decimal_above, decimal_below, ends, exact_value
from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Vector, vector
from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.model.network import Network
from pspace.model.patterns import pack, unpack
from pspace.model.problem import Problem
from pspace.support.fallbacks import Fallbacks

MOST_CANDIDATES = 128  # that wait for an exact comparison, which a later region will most likely spare them
MANY_TIES = (
    "many regions tie for an extreme, as for the least value of an output with a ReLU; "
    "the bound so far may be all that you need"
)


class Candidate(NamedTuple):
    """A region that may win, with bounds on its value. For a `Minimum` they are on the value's negative."""

    lower: End
    upper: End
    position: int
    dimension: int


class Shortlist(NamedTuple):
    """The first of the `candidates` has the highest lower bound. The `witness` comes when all regions are in."""

    candidates: list[Candidate]
    witness: dict[str, Any] | None = None

    @staticmethod
    def of(candidates: Iterable[Candidate]) -> "Shortlist":
        """Without those that are sure to lose. Of two regions with one value, the earlier wins."""
        ranked = sorted(candidates, key=lambda each: (each.lower, -each.position), reverse=True)
        bar = (ranked[0].lower, -ranked[0].position) if ranked else ()
        kept: dict[int, Candidate] = {}
        for each in ranked:
            if (each.upper, -each.position) >= bar:
                kept.setdefault(each.position, each)
        return Shortlist(list(kept.values()))


class Extreme(Measure):
    """What `Maximum` and `Minimum` share."""

    _sign: ClassVar[int]

    def witness(self, region: Region) -> Mapping[str, Any]:
        """What to report of the region that wins, beside its pattern: numbers, text and tuples of those."""
        return {"point": region.interior_point}

    def objective(self, network: Network) -> Sequence[object] | None:
        """Weights on the outputs, if no region's value lies beyond what that mix of them reaches on its closure.

        The search may then skip regions that are proved not to win.
        """

    def consume(self, batch: Batch) -> Shortlist:
        batch, column = self._column(batch)
        if not len(batch):
            return Shortlist([])
        if not isinstance(column, Enclosure):
            return Shortlist([self._winner(batch, column)])
        column = column if self._sign > 0 else -column
        lower, upper = column.lower, column.upper
        leader = int(lower.argmax())
        may_win = upper > lower[leader]
        may_win[: leader + 1] = upper[: leader + 1] >= lower[leader]
        rows = np.flatnonzero(may_win).tolist()
        return Shortlist.of(_candidate(batch, row, exact_value(lower[row]), exact_value(upper[row])) for row in rows)

    def merge(self, first: Shortlist, second: Shortlist) -> Shortlist:
        return Shortlist.of([*first.candidates, *second.candidates])

    def restore(self, saved: Any) -> Shortlist:
        candidates, witness = super().restore(saved)
        return Shortlist([Candidate(*each) for each in candidates], witness)

    def _settled(self, state: Shortlist, problem: Problem, finished: bool) -> Shortlist:
        candidates = state.candidates
        if len(candidates) <= (0 if finished else MOST_CANDIDATES) or state.witness:
            return state
        candidates = sorted(candidates, key=lambda each: each.position)
        positions, dimensions = zip(*((each.position, each.dimension) for each in candidates), strict=True)
        batch = Batch(problem, pack(positions, problem.neurons), np.array(dimensions, np.int32))
        regions, winner = list(batch), candidates[0]
        if len(candidates) > 1 or winner.lower != winner.upper:
            with nullcontext() if finished else problem.derived(Fallbacks).timed(MANY_TIES):
                values = self._exact_values(batch, regions)
            for each, region, value in zip(candidates, regions, values, strict=True):
                lower, upper = self._turned(each.lower, each.upper)
                if value < lower or upper < value:  # then the true winner may have been discarded
                    raise ValueError(f"the value of {region} is outside the enclosure that values gave for it")
            winner = self._winner(batch, np.fromiter(values, object))
        if not finished:
            return Shortlist([winner])
        region = regions[positions.index(winner.position)]
        # As it would come back from a checkpoint, so that what cannot be saved fails in a short run too.
        return Shortlist([winner], plain.from_json(plain.to_json({"pattern": region.pattern, **self.witness(region)})))

    def _remembered(self, state: Shortlist) -> Shortlist:
        return Shortlist(state.candidates[:1])

    def _bar(self, state: Shortlist, network: Network) -> tuple[Vector, Any] | None:
        if not state.candidates or not self._keeps("objective", "value", "values"):
            return None
        weights, best = self.objective(network), state.candidates[0].lower
        return None if weights is None else (tuple(self._sign * weight for weight in vector(weights)), best)

    def _winner(self, batch: Batch, values: Any) -> Candidate:
        """From the exact values of regions in pattern order."""
        row = int(values.argmax() if self._sign > 0 else values.argmin())
        return _candidate(batch, row, *self._turned(*ends(exact_value(values[row]))))

    def _turned(self, lower: End | None, upper: End | None) -> tuple[End | None, End | None]:
        return (lower, upper) if self._sign > 0 else (None if upper is None else -upper, lower and -lower)

    def _measurement(self, state: Shortlist | None, finished: bool) -> Measurement:
        lower, upper, *_ = state.candidates[0] if state and state.candidates else (-math.inf, -math.inf)
        if lower != upper:
            lower, upper = decimal_below(lower), decimal_above(upper)
        if finished:
            return Measurement(self._turned(lower, upper), state.witness if state else None)
        return Measurement(self._turned(None if lower == -math.inf else lower, upper if lower == math.inf else None))


class Maximum(Extreme):
    """The greatest of the regions' values, with the first region that has it."""

    _sign = 1


class Minimum(Extreme):
    """The least of the regions' values, with the first region that has it."""

    _sign = -1


def _candidate(batch: Batch, row: int, lower: End, upper: End) -> Candidate:
    return Candidate(lower, upper, unpack(batch.packed[row], batch.problem.neurons), int(batch.dimensions[row]))
