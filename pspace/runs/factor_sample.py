"""The likely size and time of one factor of a count that needs only numbers."""

import math
import random
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

from pspace.counting.factors import Factor, Numbers, numbers_in
from pspace.model.patterns import unpack
from pspace.runs.sample import Sampler
from pspace.search.arrangement import Arrangement, is_arrangement, may_have_faces
from pspace.search.descents import HEAVIEST, flat_descents, likely_factors
from pspace.search.engines import expect_much_work, is_folded

STRETCHES = 6
STRETCHES_SHARE = 0.3  # of the time to sample


class FactorSample(NamedTuple):
    """As in an `Estimate`, with the `seconds` of one worker."""

    regions: int
    low: int
    high: int | None
    exact: bool
    descents: int = 0
    faces: int = 0
    seconds: float = 0.0


def sample_of(factor: Factor, seconds: float, seed: int) -> FactorSample:
    if not is_arrangement(factor.problem):
        return _by_patterns(factor, seconds, seed)
    found = _counted(factor, 0.0, True) or _by_flats(factor, seconds, seed)
    if factor.has_faces and may_have_faces(factor.problem, found.regions):
        again = _by_patterns(factor, seconds, seed)
        return found._replace(faces=again.faces, seconds=found.seconds + again.seconds)
    return found


def _by_flats(factor: Factor, seconds: float, seed: int) -> FactorSample:
    expect_much_work(problem := factor.problem)
    packed, weights = flat_descents(problem, seconds * (1 - STRETCHES_SHARE), seed)
    scaled = weights / weights.max()
    regions = round(float(scaled.mean() * weights.max()))
    if scaled.min() == 1:  # as in general position. A float would lose the last digits
        regions = problem.derived(Arrangement).descent(random.Random(seed))[1]
    factors = likely_factors(float(scaled.std() / scaled.mean()) / math.sqrt(len(scaled)))
    low, high = (regions * round(each * 2**20) >> 20 for each in factors)
    rows = np.random.default_rng(seed).choice(len(packed), STRETCHES, p=scaled / scaled.sum())
    starts = [unpack(row, problem.neurons) for row in packed[rows]]
    found = FactorSample(regions, low, high if len(weights) > 1 else None, False, len(weights))
    return _timed(found, factor, starts, seconds, True)


def _by_patterns(factor: Factor, seconds: float, seed: int) -> FactorSample:
    sampler = Sampler(factor.problem, seconds * (1 - STRETCHES_SHARE), seed)
    proper, seen = sampler.proper, sampler.with_faces if factor.has_faces else sampler.proper
    faces = round(seen.total - proper.total)
    found = FactorSample(round(proper.total), sampler.low, sampler.high, proper.whole, sampler.descents, faces)
    if seen.whole or faces > proper.total or is_folded(factor.problem):  # faces and folds are always listed
        return found._replace(seconds=seen.seconds)
    return _timed(found, factor, sampler.starts[:STRETCHES], seconds, False)


def _timed(found: FactorSample, factor: Factor, starts: list[int], seconds: float, first_pass: bool) -> FactorSample:
    """The starts were drawn evenly, so the mean of their stretches' seconds for a region is the whole count's."""
    expect_much_work(factor.problem)
    each, stretches = seconds * STRETCHES_SHARE / STRETCHES, list[tuple[Numbers, float, bool]]()
    _stretch(factor, starts[0], 0.0, first_pass)  # which loads the code
    for start in starts:
        if sum(spent for _, spent, _ in stretches) <= 2 * STRETCHES * each:
            stretches.append(_stretch(factor, start, each, first_pass))
    sizes = np.array([float(min(max(numbers.total(), 1), HEAVIEST)) for numbers, _, _ in stretches])
    costs = [spent for _, spent, _ in stretches] / sizes
    # One that ends at once has mostly timed its own way down the tree.
    cost = float(np.average(costs, weights=np.minimum(sizes / np.median(sizes), 1)))
    found = found._replace(seconds=cost * min(found.regions + found.faces, HEAVIEST))
    counted = found.seconds < seconds / 2 and _counted(factor, seconds, first_pass)
    return counted._replace(descents=found.descents) if counted else found


def _counted(factor: Factor, seconds: float, first_pass: bool) -> FactorSample | None:
    numbers, spent, ended = _stretch(factor, 0, seconds, first_pass)
    proper = numbers[0]
    return FactorSample(proper, proper, proper, True, 0, numbers.total() - proper, spent) if ended else None


def _stretch(factor: Factor, start: int, seconds: float, first_pass: bool) -> tuple[Numbers, float, bool]:
    """The regions from a position on, the time that they took, and whether they are all."""
    stream, numbers = factor.stream(start, factor.stop - factor.start, first_pass), Counter[int]()
    began = time.monotonic()
    for found in numbers_in(stream):
        numbers += found
        if numbers and time.monotonic() > began + seconds:
            break
    return numbers, time.monotonic() - began, stream.position >= stream.stop
