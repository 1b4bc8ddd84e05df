"""Counting without listing: its pace, over that of listing the same regions."""

from functools import partial

from networks import random_network

import pspace
from benchmarks.measure import SEED, Listed, best_of, report
from benchmarks.speed import CUBE, spelled

SECONDS = 2.0  # a longer count is cut off here


def cases():
    """Name, network, domain, and the least gain."""

    def named(shape, domain, gain, kind="random"):
        name = f"{spelled(shape)}, {kind}, {'[-1,1]' if domain else 'R^n'}"
        return name, random_network(shape, SEED, kind), domain, gain

    for shape in [(2, 3000, 1), (4, 1000, 1), (6, 50, 1), (10, 28, 1)]:
        yield named(shape, None, 30)
    for kind in ["pruned", "ternary", "eight-bit", "one-ulp", "badly-scaled"]:
        yield named((5, 80, 1), None, 5, kind)
    yield "resonance-7", pspace.build.arrangement("resonance", 7), None, 30
    for shape, gain in [((2, 3000, 1), 15), ((3, 300, 1), 15), ((4, 200, 1), 15), ((6, 50, 1), 3), ((12, 22, 1), 3)]:
        yield named(shape, CUBE, gain)
    for shape in [(4, 48, 48, 1), (8, 16, 16, 1), (16, 12, 12, 1)]:
        yield named(shape, CUBE, 1.5)
    yield named((4, 32, 32, 1), None, 1)
    yield named((3, 48, 48, 48, 1), CUBE, 0.95)
    for kind in ["pruned", "ternary", "duplicated", "zero-bias"]:
        yield named((4, 32, 32, 1), CUBE, 0.9, kind)


def rate(network, domain, definition):
    count = partial(pspace.count, network, definition, domain=domain, jobs=1, checkpoint=False, engine="compiled")
    count(until=lambda so_far: any(lower > 200_000 for lower, _ in so_far.bounds.values()))  # which compiles
    seconds, result = best_of(2, partial(count, time_limit=SECONDS))
    (regions,) = result.counts.values() or (lower for lower, _ in result.bounds.values())
    return regions / seconds


def run():
    for name, network, domain, gain in cases():
        counting, listing = (rate(network, domain, definition) for definition in ("proper", Listed))
        report(f"{name}: counting / listing", counting / listing, at_least=gain, detail=f"{counting:,.0f}/s")
