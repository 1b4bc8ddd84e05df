"""Estimates of a count's size and time, from random descents of the search tree (Knuth's estimator)."""

import math
import time
from dataclasses import dataclass

import numpy as np

from pspace.exact.rationals import Array
from pspace.geometry.stream import Stream
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.model.patterns import unpack
from pspace.model.problem import Problem
from pspace.search.descents import descents
from pspace.search.engines import expect_much_work
from pspace.support.arguments import whole
from pspace.support.errors import InputError
from pspace.support.settings import check_jobs, check_seconds

DEFAULT_SECONDS, LONGEST_SECONDS = 1.2, 3600
TIMING_SHARE, STRETCHES = 0.25, 12
STANDARD_ERRORS = 3  # more than a normal 95% needs, since the weights have a long tail
HEAVIEST = 1e300  # a weight is cut to this, since floats end soon after


@dataclass(frozen=True)
class Estimate:
    """The likely number of proper regions, between `low` and `high`, and the likely `seconds` to count them.

    None of it is proved, unless `exact` says that the network was small enough to count outright. `high` is None
    where the sample sets no limit.
    """

    regions: int
    low: int
    high: int | None
    seconds: float
    jobs: int
    rate: float  # regions a second, on one worker
    descents: int
    exact: bool


def estimate(
    network: Network,
    *,
    domain: Domain | None = None,
    seconds: float = DEFAULT_SECONDS,
    jobs: int | None = None,
    seed: int = 0,
    engine: str = "auto",
) -> Estimate:
    """Spend about `seconds` to estimate the number of proper regions, and the time that `jobs` workers would take."""
    problem, workers, seed = Problem(network, domain, engine), check_jobs(jobs), whole(seed, "the seed", 0)
    if (seconds := check_seconds(seconds, "the time to sample")) > LONGEST_SECONDS:
        raise InputError(f"the time to sample is past the limit of {LONGEST_SECONDS:,} seconds")
    began, stream = time.monotonic(), Stream(problem)
    seen = len(next(iter(stream)))
    if stream.position == stream.stop:
        return _counted(seen, time.monotonic() - began, workers)

    expect_much_work(problem)
    packed, weights = descents(problem, seconds * (1 - TIMING_SHARE), seed)
    weights = np.minimum(weights, HEAVIEST)
    scaled = weights / weights.max()
    mean = float(scaled.mean() * weights.max())
    starts = packed[np.random.default_rng(seed).choice(len(packed), 1000, p=scaled / scaled.sum())]
    rate = _rate(problem, starts, seconds * TIMING_SHARE)

    spread = math.exp(STANDARD_ERRORS * float(scaled.std() / scaled.mean()) / math.sqrt(len(scaled)))
    unlimited = len(weights) < 2 or weights.max() == HEAVIEST
    regions, low, high = (min(max(round(x), seen, 1), 2**problem.neurons) for x in (mean, mean / spread, mean * spread))
    return Estimate(
        regions, low, None if unlimited else high, mean / rate / workers, workers, rate, len(weights), False
    )


def _counted(regions: int, seconds: float, workers: int) -> Estimate:
    return Estimate(regions, regions, regions, seconds, workers, regions / max(seconds, 1e-9), 0, True)


def _rate(problem: Problem, starts: Array, seconds: float) -> float:
    """Regions a second, in short stretches of the stream that begin at typical regions."""
    streams = (Stream(problem, unpack(start, problem.neurons)) for start in starts)
    next(iter(next(streams)))  # untimed, since it may compile
    began, found = time.perf_counter(), 0
    for stream in streams:
        stretch_end = time.perf_counter() + seconds / STRETCHES
        for batch in stream:
            found += len(batch)
            if found and time.perf_counter() > stretch_end:
                break
        if time.perf_counter() - began > seconds:
            break
    return found / (time.perf_counter() - began)
