"""Has a network more than K regions?"""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.decide.answer import Answer
from pspace.decide.merge import Merger
from pspace.decide.parts import parts
from pspace.decide.points import scattered
from pspace.definitions import Components, Distinct
from pspace.definitions.registry import Registry, Request
from pspace.exact.matrix import Matrix
from pspace.model.circuit import Circuit
from pspace.model.domain import Domain, restricted
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.runs import Result, count
from pspace.support.arguments import whole
from pspace.support.errors import InputError
from pspace.support.stopping import Stop
from pspace.views.summary import inspect

SAMPLED_PER_DIMENSION = 16  # for a larger K, the search finds regions sooner than exact samples do


@dataclass(frozen=True)
class CountAnswer(Answer):
    """The number of regions is proved to be at least `lower`, and at most `upper` unless that is None."""

    lower: int = 1
    upper: int | None = None


def more_than(
    network: Network,
    k: int,
    definition: Request = "proper",
    *,
    domain: Domain | None = None,
    where: str | None = None,
    time_limit: float | None = None,
    **settings: Any,
) -> CountAnswer:
    """Whether there are more than `k` regions. It stops as soon as that is proved. `settings` are those of `count`."""
    started, stop = time.monotonic(), Stop(time_limit)
    domain = restricted(network, domain, where)
    question = Question(k, definition, settings.get("plugins", ()), conditioned=bool(domain.where))
    found = question.without_search(network, domain, stop)
    if found is not None:
        return found
    left = None if time_limit is None else max(0.0, started + time_limit - time.monotonic())
    result = count(network, [question.counted], domain=domain, time_limit=left, until=question.settled_by, **settings)
    return question.judge(result)


class Question:
    """The ways to answer `more_than`: first those that need no search, then a count of the definition `counted`."""

    def __init__(
        self, k: int, definition: Request, plugins: Iterable[str | os.PathLike[str]], *, conditioned: bool = False
    ) -> None:
        """A condition may leave no region, or pieces that lie apart, so then only a count of the definition serves."""
        registry = Registry(plugins)
        self.definition, *others = registry.choose([definition]).values()
        if others:
            raise InputError("ask about one definition at a time, not all")
        self.k, self._by_function = whole(k, "K", 0), isinstance(self.definition, Distinct | Components)
        # Under the paper's definitions by function, one region means that the network is affine. The last is cheapest.
        coarsest = self.k == 1 and self._by_function and self.definition.paper_number and not conditioned
        self.counted = registry.paper[-1] if coarsest else definition
        self._bounds_above = not coarsest or self.counted == self.definition.name

    def without_search(self, network: Network, domain: Domain | None, stop: Stop) -> CountAnswer | None:
        problem = Problem(network, domain)
        if problem.required or not self.definition.paper_number:
            return None
        if self.k == 0:
            return CountAnswer(True, "every network has a region")
        if self.k == 1 and len(network.hidden) == 1 and not network.maxima:
            return self._by_hyperplanes(problem, stop)
        if self.k <= min(network.neurons, SAMPLED_PER_DIMENSION * problem.dimension) and self._has_more_slopes(
            problem, stop
        ):
            return CountAnswer(True, "it has so many different slopes along one segment", self.k + 1)
        upper = min(inspect(network, domain=domain).upper_bounds.values())
        return CountAnswer(False, "its shape allows no more", 1, upper) if upper <= self.k else None

    def settled_by(self, result: Result) -> bool:
        return self.judge(result).answer is not None

    def judge(self, result: Result) -> CountAnswer:
        """What a count proves, whether it has finished or not."""
        ((lower, upper),) = (result.bounds | {name: (exact, exact) for name, exact in result.counts.items()}).values()
        if not self._bounds_above and upper != 1:
            upper = None
        if lower > self.k or (upper is not None and upper <= self.k):
            return CountAnswer(lower > self.k, "by a search", lower, upper)
        if result.complete:
            return CountAnswer(None, "only bounds are known for this definition, and K is between them", lower, upper)
        return CountAnswer(None, f"stopped by {result.stopped}", lower, upper, stopped=True)

    def _by_hyperplanes(self, problem: Problem, stop: Stop) -> CountAnswer:
        """Theorem 4.1. The definitions by function see only the hyperplanes whose neurons do not cancel."""
        if not self._by_function:
            layers, which = [problem.circuit.hidden[0].weights], "neuron's hyperplane"
        else:
            merger = Merger(problem.hull)
            layers, which = merger.depended_on(merger.outputs(problem.network)).hidden, "kink"
        for forms in layers:
            for _, off, on in parts(forms, problem.hull, or_zero=self.definition.lower_dimensional):
                if off and on:
                    return CountAnswer(True, f"a {which} divides the domain (Theorem 4.1)", 2)
                if stop.reason:
                    return CountAnswer(None, f"stopped by {stop.reason}", stopped=True)
        return CountAnswer(False, f"no {which} divides the domain (Theorem 4.1)", 1, 1)

    def _has_more_slopes(self, problem: Problem, stop: Stop) -> bool:
        """Each slope along a segment through the interior is that of some proper region's function."""
        start, end = map(problem.hull.lift_point, islice(scattered(problem.hull), 2))
        segment = Matrix.of([(b - a, a) for a, b in zip(start, end, strict=True)])
        circuit, samples = Circuit(problem.network, segment), 2 * self.k + 4
        slopes = set()
        for sample in range(samples):
            pattern = circuit.pattern_at((mpq(sample, samples),), (mpq(1),))
            *_, output = circuit.sums(np.array([[1], [0]], object), pattern)
            slopes.add(tuple(output[:, 0]))
            if len(slopes) > self.k or stop.reason:
                break
        return len(slopes) > self.k
