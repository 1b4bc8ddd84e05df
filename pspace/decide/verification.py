"""Does a VNN-LIB property hold?

Each case of the property is a search for one region, of any dimension, under a condition. The property holds if all of
them end with none. Floats only suggest witnesses, and every witness is checked exactly, wherever it came from.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle
from typing import Any, Literal, TypeAlias

import numpy as np

from pspace.counting.tally import DEFAULT_DISK
from pspace.decide.answer import Answer
from pspace.decide.disjunctions import joined
from pspace.decide.violations import STEPS, climb, in_float32
from pspace.definitions import Definition
from pspace.exact.rationals import Vector, vector
from pspace.formats.vnnlib.property import Property, read_property
from pspace.geometry.batch import Batch
from pspace.model.condition import Condition
from pspace.model.floats import FloatNetwork
from pspace.model.knockouts import as_relus
from pspace.model.network import Network, checked_network
from pspace.model.patterns import pack, unpack
from pspace.model.problem import Problem
from pspace.runs import Progress, Result
from pspace.runs.run import Settings, run
from pspace.search.folding.worth import is_worth_folding
from pspace.support.blas import one_thread
from pspace.support.stopping import Stop, Stopped, giving_up_when, handling

HEAD_START = 4  # the most domains that the search in floats tries before the exact one begins
FLOAT_SHARE = 0.1  # of the time after that
# With so many products in a pass, a climb takes a minute, and a folded search often seconds. So that goes first.
LARGE, LARGE_WAIT = 1 << 24, 60.0
GRACE_SECONDS = 2.0  # after a stop, for a witness in a region that is already found

FoundRegion: TypeAlias = tuple[int, int]  # a region's dimension and position


@dataclass(frozen=True)
class Verification(Answer):
    """After a no, `witness` is an exact input that violates the property, and `outputs` are the network's there.

    `float32` is an input of float32 numbers that is proved to violate it too, if one was found near the witness.
    """

    witness: Vector | None = None
    outputs: Vector | None = None
    float32: tuple[float, ...] | None = None
    checkpoint: str | None = None  # where a stopped search was saved


class Violation(Definition):
    """1 if any input meets the condition, and otherwise 0."""

    name = "violation"
    lower_dimensional = True

    def consume(self, batch: Batch) -> FoundRegion:
        row = int(batch.dimensions.argmax())
        return int(batch.dimensions[row]), unpack(batch.packed[row], batch.problem.neurons)

    def merge(self, first: FoundRegion, second: FoundRegion) -> FoundRegion:
        return max(first, second)

    def count(self, state: FoundRegion | None) -> int:
        return int(state is not None)

    def lower_bound(self, state: FoundRegion) -> int:
        return 1

    def details(self, state: FoundRegion | None) -> Mapping[str, Any]:
        return {"dimension": state[0], "position": hex(state[1])} if state else {}


def verify(
    network: Network,
    path: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    executor: Any = None,
    engine: str = "auto",
    checkpoint: str | os.PathLike[str] | Literal[False] | None = None,
    checkpoint_every: float | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Verification:
    """Whether the property in a VNN-LIB file holds: whether no real input meets all that it asserts.

    The keywords are those of `count`, and a stopped search resumes as a count does.
    """
    stop = Stop(time_limit)
    verifier = Verifier(network, read_property(path, checked_network(network)), stop, engine)
    show = (lambda _, now: progress(now)) if progress else None
    settings = Settings(
        jobs, executor, None, DEFAULT_DISK, checkpoint, checkpoint_every, False, verifier.is_refuted, show
    )
    definitions, titles = {Violation.name: Violation()}, verifier.titles(f"{network} under {path}")
    with handling(stop.request, politely=True):
        found = verifier.decide(
            lambda: run(verifier.problems, titles, definitions, settings, stop, verifier.take, True)
        )
    if stop.signal:
        signal.raise_signal(stop.signal)
    return found


class Verifier:
    """One question. Its `problems` are to be searched in turn for a `Violation`, until it `is_refuted`."""

    def __init__(self, network: Network, claim: Property, stop: Stop, engine: str) -> None:
        network = as_relus(network)  # only the function matters here
        self._network, self._claim, self._stop = network, claim, stop
        self.problems: list[Problem] = []
        self._conditions: list[list[Condition]] = []  # for each problem, those of all cases on its domain
        self._lasts: list[int] = []  # each domain's last problem
        searches = cache(partial(joined, network))  # domains share a network, which a checkpoint then digests once
        for domain, conditions in claim.cases.items():
            for searched, condition in searches(tuple(conditions)):
                self.problems.append(Problem(searched, replace(domain, where=condition), engine))
                self._conditions.append(conditions)
            self._lasts.append(len(self.problems) - 1)
        self._results: list[Result] = []
        self._refutation: Verification | None = None
        self._floats, self._random = FloatNetwork(network), np.random.default_rng(0)
        self._steps = self._climbs()
        is_large = sum(layer.weights.size for layer in network.hidden) > LARGE
        self._floats_first = not (is_large and all(map(is_worth_folding, self.problems)))
        self._next_step = 0.0
        self._last_tried: Vector = ()

    def titles(self, subject: str) -> list[str]:
        total = len(self.problems)
        return [subject + f" (search {number} of {total})" * (total > 1) for number in range(1, total + 1)]

    def decide(self, search: Callable[[], None]) -> Verification:
        """`search` runs the problems, with `is_refuted` as its ``until``, and has this `take` each result."""
        with one_thread(), suppress(Stopped):
            if self.problems:
                for _ in range(min(HEAD_START, len(self._claim.cases)) * (STEPS + 1) if self._floats_first else 0):
                    self._take_step()
                self._next_step = time.monotonic() + (0 if self._floats_first else LARGE_WAIT)
                if self._refutation is None:
                    search()
        if self._refutation is not None:
            return self._refutation
        if len(self._results) == len(self.problems) and all(
            each.counts == {Violation.name: 0} for each in self._results
        ):
            return Verification(True, "no input violates it")
        saved = self._results[-1].checkpoint if self._results else None
        return Verification(None, f"stopped by {self._stop.reason}", stopped=True, checkpoint=saved)

    def is_refuted(self, result: Result) -> bool:
        self._look_into(result)
        while self._next_step < time.monotonic() and (seconds := self._take_step()):
            self._next_step += seconds / FLOAT_SHARE
        return self._refutation is not None

    def take(self, _: int, result: Result) -> None:
        self._look_into(result)
        self._results.append(result)

    def _take_step(self) -> float:
        """One step of the search in floats, unless the question is closed. Returns its seconds."""
        if self._refutation is not None or self._stop.reason:
            return 0.0
        began = time.monotonic()
        with suppress(Stopped), giving_up_when(lambda: self._stop.reason):
            if (point := next(self._steps)) and point != self._last_tried:
                self._last_tried = point
                self._check(point)
        return time.monotonic() - began

    def _climbs(self) -> Iterator[Vector | None]:
        """In each domain that is still open, in turn and without end."""
        for index in cycle(self._lasts):
            if index >= len(self._results) or index == self._lasts[-1]:
                yield from climb(self._floats, self.problems[index].hull, self._conditions[index], self._random)

    def _look_into(self, result: Result) -> None:
        """If the search has found a region, find a witness: one that is well inside the violating set, or else any."""
        details = result.details.get(Violation.name, {})
        if self._refutation is not None or "position" not in details:
            return
        problem, patience = self.problems[len(self._results)], time.monotonic() + GRACE_SECONDS
        packed = pack([int(details["position"], 16)], problem.neurons)
        batch = Batch(problem, packed, np.array([details["dimension"]], np.int32))
        with giving_up_when(lambda: self._stop.reason and time.monotonic() > patience):
            inside = next(iter(batch)).interior_point
            start = problem.hull.coordinates(inside)
            deeper = climb(self._floats, problem.hull, self._conditions[len(self._results)], self._random, start)
            if not any(map(self._check, [*filter(None, deeper if self._floats_first else ()), inside])):
                raise AssertionError("the point of a region under the condition does not violate the property")

    def _check(self, point: Vector) -> bool:
        outputs = self._network(point)
        if (domain := self._claim.violated_in(point, outputs)) is None:
            return False
        rounded = in_float32(point, domain.sides)
        if rounded is not None and (near := vector(rounded)) != point:
            rounded = rounded if self._claim.violated_in(near, self._network(near)) else None
        floats = None if rounded is None else tuple(rounded.tolist())
        self._refutation = Verification(False, "an input violates it", point, outputs, floats)
        return True
