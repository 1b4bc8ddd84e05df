"""Estimates of a count's size, time, passes and disk, from a sample of its regions."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pspace.counting.factors import Factors, Product
from pspace.counting.tally import DEFAULT_DISK, check_budgets
from pspace.definitions.definition import Components, Count, Definition, Keyed, check_problem, keyed_among, teams
from pspace.definitions.registry import Registry, Request
from pspace.model.domain import Domain, restricted
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.runs.factor_sample import FactorSample, sample_of
from pspace.runs.passes import storage
from pspace.runs.sample import Sampler
from pspace.runs.trial import Trial
from pspace.search.descents import HEAVIEST, TooDeep, unconditioned
from pspace.search.engines import folding_seconds
from pspace.search.points import glimpse
from pspace.support.arguments import whole
from pspace.support.errors import InputError
from pspace.support.memory import searching_within
from pspace.support.settings import check_jobs, check_seconds

DEFAULT_SECONDS, LONGEST_SECONDS = 1.2, 3600
_PROPER = ""  # a label that no definition has


@dataclass(frozen=True)
class Estimate:
    """The likely number of proper regions, between `low` and `high`, and the likely `seconds` of the count.

    None of it is proved, except that `exact` says that the proper regions were few enough to count outright. `high`
    is None where the sample sets no limit. `unknown` says in sentences what else the sample cannot tell.
    """

    regions: int
    low: int
    high: int | None
    seconds: float
    jobs: int
    rate: float  # proper regions a second, on one worker in the first pass
    descents: int
    exact: bool
    faces: int | None  # the regions of lower dimension, if a definition sees them
    phases: dict[str, float]  # what the seconds are spent on
    passes: int
    disk: int  # the most bytes of records on disk at once
    one_pass: int  # the least memory or disk budget, in bytes, with which there is a single pass
    unknown: list[str]


def estimate(
    network: Network,
    definitions: Request | Iterable[Request] = "proper",
    *,
    domain: Domain | None = None,
    where: str | None = None,
    seconds: float = DEFAULT_SECONDS,
    jobs: int | None = None,
    seed: int = 0,
    engine: str = "auto",
    memory: int | str | None = None,
    disk: int | str = DEFAULT_DISK,
    plugins: Iterable[str | os.PathLike[str]] = (),
) -> Estimate:
    """Estimate what `count` would take with the same arguments, by running the definitions on a sample of regions.

    It spends about `seconds` on finding the sample, and up to as long again on each kind of work that follows.
    """
    problem = Problem(network, restricted(network, domain, where), engine)
    workers, seed = check_jobs(jobs), whole(seed, "the seed", 0)
    if (seconds := check_seconds(seconds, "the time to sample")) > LONGEST_SECONDS:
        raise InputError(f"the time to sample is past the limit of {LONGEST_SECONDS:,} seconds")
    given, memory, disk = check_budgets(memory, disk)
    check_problem(chosen := Registry(plugins).choose(definitions, values=True, problem=problem), problem)
    with searching_within(given):
        try:
            if engine != "reference" and (factors := Factors.of({**chosen, _PROPER: Count()}, problem)):
                return _of_numbers(factors, workers, seconds, seed)
            return _sampled(problem, chosen, workers, seconds, seed, memory, disk)
        except TooDeep as error:
            return _guessed(problem, workers, error.seconds, seed)


def _guessed(problem: Problem, workers: int, spent: float, seed: int) -> Estimate:
    least, likely = glimpse(problem, seed)
    seconds = min(likely * spent / workers, HEAVIEST)
    doubt = (
        f"No descent reached a region in {spent:.0f} seconds. The figures are guesses from the neurons that change "
        "sign among a few random points, and more seconds may give better ones."
    )
    phases = {"searching": seconds}
    return Estimate(
        likely, least, None, seconds, workers, 1 / spent, 0, False, None, phases, *storage([], 1, 1), [doubt]
    )


def _sampled(
    problem: Problem, chosen: dict[str, Definition], workers: int, seconds: float, seed: int, memory: int, disk: int
) -> Estimate:
    keyed, sampler = keyed_among(chosen), Sampler(problem, seconds, seed)
    trials = {", ".join(team): Trial(team, sampler.sample_for(team), seconds) for team in teams(chosen)}
    comparing = {names: trials[names] for names in map(", ".join, teams(keyed))}
    needs = storage([trial.record_bytes for trial in comparing.values()], memory, disk)

    first, proper = sampler.sample_for(chosen), sampler.proper
    # The regions that meet a condition lie in clumps, so their stretches miss the search between those.
    searcher = sampler if proper.whole or not problem.required else Sampler(unconditioned(problem), seconds, seed)
    work = defaultdict(float, {"searching": searcher.sample_for(chosen).seconds})
    work |= {f"running {names}": trial.seconds for names, trial in trials.items()}
    if folding := folding_seconds(searcher.problem, workers):
        work["folding"] = folding
    rate = proper.total / max(sum(work.values()), 1e-9)
    if needs.passes > 1:
        again = folding + searcher.sample_for(keyed).seconds + sum(trial.seconds for trial in comparing.values())
        work["further passes"] = min((needs.passes - 1) * again, HEAVIEST)
    unknown = [] if first.size or first.whole else ["No region of the sample meets the condition, but others may."]
    for later in map(Trial.later, comparing.values()):
        for phase, spent in later.seconds.items():
            work[phase] += spent
        unknown += later.doubts
    if needs.passes > 1:
        unknown += _doubts_on_passes(keyed.values())
    return Estimate(
        round(proper.total),
        sampler.low,
        sampler.high,
        sum(work.values()) / workers,
        workers,
        rate,
        sampler.descents,
        proper.whole,
        None if first is proper else round(first.total - proper.total),
        {phase: spent / workers for phase, spent in work.items()},
        *needs,
        [*dict.fromkeys(unknown)],
    )


def _of_numbers(factors: Factors, workers: int, seconds: float, seed: int) -> Estimate:
    """For a count that lists no regions."""
    samples = [sample_of(factor, seconds / len(factors.factors), seed) for factor in factors.factors]
    proper, asked = factors.products[_PROPER], [each for label, each in factors.products.items() if label != _PROPER]

    def value(product: Product, size: Callable[[FactorSample], int | None]) -> int:
        return product.value([Counter({0: size(sample) or 0}) for sample in samples]).total()

    own, regions = [samples[index] for index in proper.powers], value(proper, lambda each: each.regions)
    faces = [
        value(product, lambda each: each.regions + each.faces)
        - value(product._replace(has_faces=False), lambda each: each.regions)
        for product in asked
        if product.has_faces
    ]
    searched = {index for product in asked for index in product.powers}
    work = {"searching": sum(samples[index].seconds for index in searched)}
    if folding := sum(folding_seconds(factors.factors[index].problem, workers) for index in searched):
        work["folding"] = folding
    spent = sum(work.values())
    return Estimate(
        regions,
        value(proper, lambda each: each.low),
        value(proper, lambda each: each.high) if all(each.high for each in own) else None,
        spent / workers,
        workers,
        min(min(regions, HEAVIEST) / max(spent, 1e-6), HEAVIEST),
        sum(each.descents for each in own),
        all(each.exact for each in own),
        max(faces, default=None),
        {phase: seconds / workers for phase, seconds in work.items()},
        *storage([], 1, 1),
        [],
    )


def _doubts_on_passes(keyed: Iterable[Keyed]) -> list[str]:
    if any(isinstance(each, Components) or each._hooks() for each in keyed):
        return ["Each class must fit the budgets by itself, and a sample does not show the largest."]
    return ["If regions that lie far apart share their keys, there are fewer records and passes."]
