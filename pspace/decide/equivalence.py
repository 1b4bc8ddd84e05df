"""Do two networks compute one function? (Corollary 5.4)

The work is a stream of points, each of which is checked exactly. Where the points come from has no bearing on a no.
The stream ends only when the difference of the networks is proved to be zero, so floats have no bearing on a yes.
"""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import TypeAlias

import numpy as np
from gmpy2 import mpq

from pspace.decide.answer import Answer
from pspace.decide.counterexamples import CounterexampleSearch
from pspace.decide.guesses import Guess, meeting
from pspace.decide.merge import NEVER_OFF, NEVER_ON, Merged, Merger
from pspace.decide.parts import parts
from pspace.decide.points import between, center, scattered
from pspace.exact.forms import value_at
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array, Vector
from pspace.geometry.stream import Stream
from pspace.model.domain import Domain, refuse_condition
from pspace.model.hull import Hull
from pspace.model.input_ranges import InputRanges
from pspace.model.intervals import Intervals
from pspace.model.network import Network, checked_network
from pspace.model.problem import Problem
from pspace.support.blas import one_thread
from pspace.support.errors import DomainError, NetworkError
from pspace.support.stopping import Stop, Stopped, give_up_if_asked, giving_up_when

# Points to check, in hull coordinates, and None after each other step, so that the caller can give up.
Points: TypeAlias = Generator[Vector | None, None, None]

FIRST_POINTS = 2
HEAD_START = 1000  # the most steps of the counterexample search before the first search, which may have to compile


@dataclass(frozen=True)
class Equivalence(Answer):
    """After a no, `witness` is an exact input in the domain, and `outputs` are the two networks' there."""

    witness: Vector | None = None
    outputs: tuple[Vector, Vector] | None = None


def equivalent(
    first: Network,
    second: Network,
    *,
    domain: Domain | None = None,
    before_last_activation: bool = False,
    time_limit: float | None = None,
    engine: str = "auto",
) -> Equivalence:
    """Whether two networks give exactly the same outputs on the whole domain.

    One whose last Softmax, Sigmoid or Tanh was set aside is refused, unless `before_last_activation` is set.
    """
    stop = Stop(time_limit)
    check_comparable(first, second, before_last_activation, ["the first network", "the second network"])
    return compare(first, second, domain, stop, engine)


def check_comparable(first: Network, second: Network, before_last_activation: bool, names: list[str]) -> None:
    for name, network in zip(names, (first, second), strict=True):
        checked_network(network)
        if network.set_aside and not before_last_activation:
            raise NetworkError(
                f"{name} ends in a {network.set_aside}, which is not piecewise linear; to compare what comes before "
                "it, use --before-last-activation, or in Python before_last_activation=True"
            )
    for what, ours, theirs in (("inputs", first.inputs, second.inputs), ("outputs", first.outputs, second.outputs)):
        if ours != theirs:
            raise NetworkError(
                f"the {what} must agree in number, but {names[0]} has {ours} and {names[1]} has {theirs}"
            )


def common_ranges(first: Network, second: Network) -> InputRanges | None:
    """The input ranges on which to compare two networks if no domain is given."""
    ours, theirs = first.input_ranges, second.input_ranges
    if ours and theirs and ours.sides != theirs.sides:
        raise DomainError("the two .nnet files clamp their inputs to different ranges; give a domain within both")
    return ours or theirs


def compare(first: Network, second: Network, domain: Domain | None, stop: Stop, engine: str) -> Equivalence:
    if domain is None and (ranges := common_ranges(first, second)):
        domain = ranges.admit(None)
    problem = Problem(first, domain)
    refuse_condition(problem.domain, "equivalent")
    hull = problem.hull
    if second.input_ranges:
        second.input_ranges.admit(domain)
    proof = _Proof(first, second, hull, engine)
    with one_thread(), suppress(Stopped), giving_up_when(lambda: stop.reason):
        for point in proof.points():
            if point is not None:
                point = InputRanges(hull.sides).clamp(point)
                witness = hull.lift_point(point)
                outputs = (first(witness), second(witness))
                if outputs[0] != outputs[1] and all(value_at(row, point) >= 0 for row in hull.rows):
                    return Equivalence(False, "the outputs differ at an input", witness, outputs)
            give_up_if_asked()
        return Equivalence(True, proof.reason)
    return Equivalence(None, f"stopped by {stop.reason}", stopped=True)


class _Proof:
    """Cancels neurons, learns facts that let more of them cancel, and searches what is left."""

    def __init__(self, first: Network, second: Network, hull: Hull, engine: str) -> None:
        self.first, self.second, self.hull, self.engine = first, second, hull, engine
        self.merger = Merger(hull)
        self.reason = "all neurons cancel, with no search"
        self.head_start = min(HEAD_START, 2 * (first.neurons + second.neurons))

    def points(self) -> Points:
        yield from chain([center(self.hull)], islice(scattered(self.hull), FIRST_POINTS))
        facts = self.merger.facts
        while True:
            known = len(facts)
            merged, differing = self.merger.difference(self.first, self.second)
            self._learn_from_ranges(merged, differing)
            if len(facts) > known:
                yield None
            elif not merged.hidden:
                yield from _off_zero(center(self.hull), merged.output.dense_numerators())
                return
            elif len(merged.hidden) == 1 and facts.keys().isdisjoint(merged.atoms.tolist()):
                yield from self._hyperplanes(merged)
            else:
                searcher = CounterexampleSearch(self.merger, merged, differing, self.hull)
                steps = searcher.steps()
                yield from islice(steps, self.head_start)
                self.head_start = 0
                yield from _alongside(self._searches(merged, searcher), steps)
                if len(facts) == known:
                    return

    def _learn_from_ranges(self, merged: Merged, differing: Array) -> None:
        # Passing a neuron through makes later forms dense, so only the first that differ are worth it.
        agreed, nodes = True, Intervals.of_sources(self.hull)
        for span, layer in zip(merged.spans, merged.hidden, strict=True):
            ranges = nodes.through(layer)
            nodes = nodes.with_neurons(ranges)
            for atom in merged.atoms[span][~ranges.may_be_positive()].tolist():
                self.merger.facts.setdefault(atom, NEVER_ON)
            for atom in merged.atoms[span][~ranges.may_be_negative() & differing[span] & agreed].tolist():
                self.merger.facts.setdefault(atom, NEVER_OFF)
            agreed &= not differing[span].any()

    def _hyperplanes(self, merged: Merged) -> Points:
        """Theorem 4.1: one layer of atoms has a kink along each hyperplane that meets the interior."""
        for neuron, below, above in parts(merged.hidden[0], self.hull):
            if below and above:
                yield from _around_kink(merged.hidden[0], neuron, below.point(), above.point(), self.hull)
            self.merger.facts[int(merged.atoms[neuron])] = NEVER_OFF if above else NEVER_ON
            yield None

    def _searches(self, merged: Merged, searcher: CounterexampleSearch) -> Points:
        """Ends with new facts, or else with the proof that the difference is zero on every region."""
        self.reason = "all neurons cancel, but for some that, by a search, do not matter"
        known = len(self.merger.facts)
        for layer in range(len(merged.hidden)):
            standing = [guess for guess in searcher.guesses if guess.layer == layer and guess in searcher.standing]
            if standing:
                yield from self._sweep(merged, standing, searcher)
            if len(self.merger.facts) > known:
                return
        self.reason = "the difference is zero on every region"
        for batch in Stream(merged.problem(self.hull, self.engine)):
            for region in batch:
                forms = np.array([(*row, bias) for row, bias in zip(*region.function, strict=True)], object)
                if forms.any():
                    yield from _off_zero(region.interior_point, forms)
                yield None
            yield None

    def _sweep(self, merged: Merged, standing: list[Guess], searcher: CounterexampleSearch) -> Points:
        """Look for exceptions in the regions of just the neurons concerned. Guesses that have none are facts."""
        concerned = {neuron for guess in standing for clause in guess.exceptions for neuron in clause.neurons}
        cone = self.merger.cone(merged.atoms[sorted(concerned)])
        rows = np.flatnonzero(np.isin(merged.atoms, cone.atoms))  # both list their atoms in one order
        for batch in Stream(cone.problem(self.hull, self.engine)):
            on = np.zeros((len(merged.atoms), len(batch)), bool)
            on[rows] = batch.patterns.T
            for guess in list(standing):
                for region in batch[np.flatnonzero(meeting(guess.exceptions, on))[:1]]:
                    standing.remove(guess)
                    searcher.hints.append(region.interior_point)
                    yield region.interior_point
            if not standing:
                return
            yield None
        self.merger.facts.update((int(merged.atoms[guess.neuron]), guess.fact) for guess in standing)


def _alongside(search: Points, searcher: Iterator[Vector | None]) -> Points:
    """All of a search, with a third of the time given to a counterexample search."""
    owed, resumed = 0.0, time.monotonic()
    for point in search:
        owed += (time.monotonic() - resumed) / 2
        yield point
        while owed > 0:
            started = time.monotonic()
            yield next(searcher)
            owed -= time.monotonic() - started
        resumed = time.monotonic()


def _off_zero(point: Vector, forms: Array) -> Points:
    """Unless the forms are all zero: `point` and ever nearer neighbours, which are no roots if it is one."""
    if forms.any():
        slopes = forms[np.flatnonzero(forms.any(axis=1))[0], :-1]
        for halvings in count():
            yield point
            yield tuple(x + np.sign(slope) * mpq(1, 2**halvings) for x, slope in zip(point, slopes, strict=True))


def _around_kink(forms: Matrix, neuron: int, below: Vector, above: Vector, hull: Hull) -> Points:
    """Endless triples on lines across one hyperplane. If no other meets the middle one, they are not all roots."""
    for halvings, elsewhere in enumerate(scattered(hull), 1):
        start = between(below, elsewhere, mpq(1, 2**halvings))
        values = forms.numerators_times(np.array([(*start, 1), (*above, 1)], object).T)
        if values[neuron, 0] < 0:
            crossings = {
                row: before / (before - after) for row, (before, after) in enumerate(values) if before != after
            }
            middle = crossings.pop(neuron)
            gap = min(abs(middle - other) for other in (0, 1, *crossings.values()))
            yield from (between(start, above, middle + step) for step in (-gap, 0, gap))
