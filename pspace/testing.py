"""A check for authors of definitions, to call from their own tests."""

import copy
import io
import itertools
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from pspace.counting.collector import Collector, Flush
from pspace.counting.factors import Factors
from pspace.counting.tally import Finding, Tally
from pspace.definitions import Definition
from pspace.definitions.definition import blamed, check_problem
from pspace.definitions.measure import Measure
from pspace.definitions.registry import Registry, Request
from pspace.definitions.values import exact_value
from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import vector
from pspace.geometry.stream import Stream
from pspace.model.domain import Domain, box, restricted
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.runs import count
from pspace.support.errors import DomainError

__tracebackhide__ = True  # pytest then shows a failure at the caller's line

_HIDDEN_LAYERS: list[Any] = [
    ([[1, 0], [-1, 0], [0, 1], [1, 1], [1, -2]], [0, 0, 1, -2, 1]),
    ([[1, 1, -1, 0, 0], [0, -1, 1, -2, 0], [1, 0, 0, 1, -1]], [-1, -2, 0]),
]
# It has two outputs, bounded and unbounded regions, regions of lower dimension, and functions that recur.
SAMPLE = Network.from_layers([*_HIDDEN_LAYERS, ([[1, -1, 2], [0, 1, "1/3"]], [0, "1/2"])])
SAMPLE_BOX = box([(-5, 5)])

WHOLE_BATCHES = 1 << 14
ORDERS = 16  # in which the regions are tried, for a definition whose states hold floats


def check_definition(
    definition: Request, network: Network = SAMPLE, *, domain: Domain | None = None, where: str | None = None
) -> int | tuple[Any, Any]:
    """Return a definition's count, or its bounds, on a small network. Raise AssertionError if that is not dependable.

    Count and details must be the same for any batch size and order of merging, in a copy sent to a worker, and after
    a save and restore. No lower bound along the way may be above the count, and no state may hold a sum of floats.
    A network that `same_count_as` names must give the same count.

    A sum or an extreme returns the bounds on its value. A measure's `values` must agree with its `value`. With no
    network or domain given, a definition that needs a bounded domain is tried on a box.

    >>> check_definition("affine", Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])]))
    2
    """
    chosen = Registry().choose([definition], values=True)
    try:
        found = _check(chosen, Problem(network, restricted(network, domain, where)))
    except DomainError:
        if network is not SAMPLE or domain is not None:
            raise
        return check_definition(definition, domain=SAMPLE_BOX, where=where)
    if network is SAMPLE:
        _check(chosen, Problem(_skewed_sample(), restricted(SAMPLE, domain, where)))
    if found.measured.value:
        return found.measured.value
    assert found.upper is not None
    return found.lower if found.lower == found.upper else (found.lower, found.upper)


def _skewed_sample() -> Network:
    """The sample's regions, skewed so that no float holds their numbers. One of its classes has two components."""
    (weights, biases), middle = _HIDDEN_LAYERS
    skew, shift = np.array([vector(["103/97", "7/89"]), vector(["-5/83", "71/79"])]), vector(["3/73", "2/67"])
    last = np.outer(np.array(vector(["107/101", "-59/61"])), [1, -1, 1]), shift
    return Network.from_layers([(weights @ skew, weights @ np.array(shift) + biases), middle, last])


def _check(chosen: Mapping[str, Definition], problem: Problem) -> Finding:
    check_problem(chosen, problem)
    for label, definition in chosen.items():
        if isinstance(definition, Measure):
            _check_values(label, definition, problem)
        else:
            _check_floats(label, definition, problem)
    expected, _ = _run(chosen, problem, size=WHOLE_BATCHES)
    trials = {
        "in batches of one region": partial(_run, size=1),
        "in batches of seven regions": partial(_run, size=7),
        "when the regions are split among workers, and merged in another order": partial(_run, size=3, split=True),
        "after a save and restore": partial(_run, size=5, split=True, resume=True),
    }
    for circumstance, trial in trials.items():
        found, claimed = trial(chosen, problem)
        if not _alike(found, expected):
            raise AssertionError(f"{', '.join(chosen)} gives {expected}, but {found} {circumstance}")
        if claimed > found.lower:
            raise AssertionError(f"{', '.join(chosen)} gives {found}, but claimed at least {claimed} on the way")
    if Factors.of(chosen, problem):
        counts = count(problem.network, [*chosen.values()], domain=problem.domain, jobs=1, checkpoint=False).counts
        if [*counts.values()] != [expected.lower]:
            raise AssertionError(f"{', '.join(chosen)} gives {expected}, but {counts} by its same_count_as")
    return expected


def _alike(first: Finding, second: Finding) -> bool:
    """Bounds on a value need only overlap, since the engines' enclosures differ in their last digits."""
    ours, theirs = first.measured.value, second.measured.value
    if ours and theirs and ours[0] != ours[1] and theirs[0] != theirs[1]:
        meet = max(ours[0], theirs[0]) <= min(ours[1], theirs[1])  # type: ignore[type-var,operator]
        return bool(meet) and first._replace(measured=first.measured._replace(value=theirs)) == second
    return first == second


def _check_values(label: str, definition: Measure, problem: Problem) -> None:
    """A wrong enclosure can discard the true maximum in every trial alike, so each is held against the exact value."""
    if type(definition).value is Measure.value:
        return
    for whole in filter(len, Stream(problem, lower_dimensional=definition.lower_dimensional)):
        with blamed(definition):
            batch, column = definition._column(whole)
            values = definition._exact_values(batch)
        bounds = (column.lower, column.upper) if isinstance(column, Enclosure) else (column, column)
        for region, value, lower, upper in zip(batch, values, *bounds, strict=True):
            if value < exact_value(lower) or exact_value(upper) < value:
                raise AssertionError(f"{label} has the value {value} on {region}, but values gives {lower} to {upper}")


def _check_floats(label: str, definition: Definition, problem: Problem) -> None:
    """A state may pick among the floats of single regions or groups, as a maximum does, but may not compute with them.

    Comparing results is not enough: on a small network, sums in two orders often agree, above all once rounded.
    """
    given, merged = _Floats(), _Floats()
    watched = copy.copy(definition)
    for method in ("consume", "consume_class", "consume_component"):
        if hasattr(definition, method):
            setattr(watched, method, partial(given.in_result_of, getattr(definition, method)))
    vars(watched)["merge"] = partial(merged.in_result_of, definition.merge)

    expected, _ = _run({label: watched}, problem, size=1)
    picked = given.values.copy()
    if picked:  # the network may have only one group that gives a float, and then nothing is ever added to it
        with suppress(Exception):  # a merge may insist on disjoint regions
            watched.merge(given.example, copy.deepcopy(given.example))
    orders = [partial(_run, size=1, split=True, seed=seed) for seed in range(ORDERS if picked else 0)]
    for trial in [partial(_run, size=WHOLE_BATCHES), *orders]:
        found, _ = trial({label: watched}, problem)
        if computed := (given.values | merged.values) - picked:
            raise AssertionError(
                f"{label} computes the float {min(computed)} from several regions, so its rounding depends on their "
                "order; keep integers or fractions in the state, and turn them into floats in details()"
            )
        if trial in orders and found != expected:
            raise AssertionError(f"{label} gives {expected}, but {found} when its floats are merged in another order")


class _Floats:
    """The finite floats that were seen in states. Whole numbers in float64 are left out, since they add exactly."""

    def __init__(self) -> None:
        self.values: set[float] = set()
        self.example: Any = None  # the first state that held one

    def in_result_of(self, method: Callable[..., Any], *arguments: Any) -> Any:
        state, visit = method(*arguments), self._visit

        class Walker(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: Any) -> Any:  # pickle shows it every part of an object of any class
                return visit(part)

        Walker(io.BytesIO()).dump(state)
        if self.values and self.example is None:
            self.example = copy.deepcopy(state)
        return state

    def _visit(self, part: Any) -> int | None:
        """None has pickle look inside the part."""
        if isinstance(part, float | complex | np.generic | np.ndarray) and np.asarray(part).dtype.kind in "fc":
            numbers = np.ravel([np.real(part), np.imag(part)])
            for number in map(float, numbers[np.isfinite(numbers) & (numbers != 0)]):
                if not (numbers.itemsize >= 8 and number.is_integer() and abs(number) < 2**40):
                    self.values.add(number)
            return 0
        return 0 if callable(part) else None


def _run(
    definitions: Mapping[str, Definition],
    problem: Problem,
    *,
    size: int,
    split: bool = False,
    resume: bool = False,
    seed: int = 0,
) -> tuple[Finding, int]:
    """The finding, and the highest lower bound before it."""
    claimed = 0
    with tempfile.TemporaryDirectory() as folder:
        start = partial(Tally, definitions, problem, folder=lambda: Path(folder))
        tally = start()
        try:
            while not tally.finished:
                flushes = list(_flushes(definitions, problem, tally, size, split))
                random.Random(seed).shuffle(flushes)
                for done, flush in enumerate(flushes):
                    tally.merge(flush)
                    tally.make_room()
                    claimed = max(claimed, *(finding.lower for finding in tally.report().values()))
                    if resume and not done & (done + 1):
                        with closing(tally):
                            state = tally.save().state
                        tally = start(state=state)
                tally.end_pass()
            return next(iter(tally.report().values())), claimed
        finally:
            tally.close()


def _flushes(
    definitions: Mapping[str, Definition], problem: Problem, tally: Tally, size: int, split: bool
) -> Iterator[Flush]:
    plan = tally.plan()
    copies = [cloudpickle.loads(cloudpickle.dumps(definitions)) for _ in range(2)] if split else [definitions]
    collectors = itertools.cycle([Collector(each, problem, plan) for each in copies])
    collector = next(collectors)
    for batch in Stream(problem, lower_dimensional=plan.lower_dimensional):
        for first in range(0, len(batch), size):
            collector.consume(batch[first : first + size])
            if split:
                yield collector.flush()
                collector = next(collectors)
    yield collector.flush()
