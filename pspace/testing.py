"""A check for authors of definitions, to call from their own tests."""

import itertools
import random
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

import cloudpickle

from pspace.counting.collector import Collector
from pspace.counting.tally import Finding, Tally
from pspace.definitions import Definition
from pspace.definitions.registry import Registry, Request
from pspace.geometry.stream import Stream
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.model.problem import Problem

# It has two outputs, bounded and unbounded regions, regions of lower dimension, and functions that recur.
SAMPLE = Network.from_layers(
    [
        ([[1, 0], [-1, 0], [0, 1], [1, 1], [1, -2]], [0, 0, 1, -2, 1]),
        ([[1, 1, -1, 0, 0], [0, -1, 1, -2, 0], [1, 0, 0, 1, -1]], [-1, -2, 0]),
        ([[1, -1, 2], [0, 1, "1/3"]], [0, "1/2"]),
    ]
)


def check_definition(
    definition: Request, network: Network = SAMPLE, *, domain: Domain | None = None
) -> int | tuple[int, int]:
    """Return a definition's count, or its bounds, on a small network. Raise AssertionError if that is not dependable.

    Count and details must be the same for any batch size and order of merging, in a copy sent to a worker, and after
    a save and restore. No lower bound along the way may be above the count.
    """
    __tracebackhide__ = True
    chosen, problem = Registry().choose([definition]), Problem(network, domain)
    expected, _ = _run(chosen, problem, size=1 << 14)
    trials = {
        "in batches of one region": partial(_run, size=1),
        "in batches of seven regions": partial(_run, size=7),
        "when the regions are split among workers, and merged in another order": partial(_run, size=3, split=True),
        "after a save and restore": partial(_run, size=5, split=True, resume=True),
    }
    for circumstance, trial in trials.items():
        found, claimed = trial(chosen, problem)
        if found != expected:
            raise AssertionError(f"{', '.join(chosen)} gives {expected}, but {found} {circumstance}")
        if claimed > found.lower:
            raise AssertionError(f"{', '.join(chosen)} gives {found}, but claimed at least {claimed} on the way")
    assert expected.upper is not None
    return expected.lower if expected.lower == expected.upper else (expected.lower, expected.upper)


def _run(
    definitions: Mapping[str, Definition], problem: Problem, *, size: int, split: bool = False, resume: bool = False
) -> tuple[Finding, int]:
    """The finding, and the highest lower bound before it."""
    claimed = 0
    with tempfile.TemporaryDirectory() as folder:
        start = partial(Tally, definitions, problem, folder=lambda: Path(folder))
        tally = start()
        try:
            while not tally.finished:
                flushes = list(_flushes(definitions, problem, tally, size, split))
                random.Random(0).shuffle(flushes)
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
) -> Iterator[bytes]:
    plan = tally.plan()
    copies = [cloudpickle.loads(cloudpickle.dumps(definitions)) for _ in range(2)] if split else [definitions]
    collectors = itertools.cycle([Collector(copy, problem, plan) for copy in copies])
    collector = next(collectors)
    for batch in Stream(problem, lower_dimensional=plan.lower_dimensional):
        for first in range(0, len(batch), size):
            collector.consume(batch[first : first + size])
            if split:
                yield collector.flush()
                collector = next(collectors)
    yield collector.flush()
