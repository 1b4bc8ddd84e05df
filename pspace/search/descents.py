"""Random descents of the search tree, from which its size is estimated."""

import math
import random
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.search.arrangement import Arrangement
from pspace.search.engines import filtered, is_refolded
from pspace.search.reference import Node, Search
from pspace.support.stopping import Stopped, give_up_if_asked, giving_up_when

if TYPE_CHECKING:
    from pspace.search.engines import Kernel

HEAVIEST = 1e300  # a weight is cut to this, since floats end soon after
MOST_FLAT_DESCENTS = 5000


class TooDeep(Exception):
    """Not even one descent has ended in so many `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


def descents(problem: Problem, seconds: float, seed: int, patience: float = math.inf) -> tuple[Array, Array]:
    """Independent random probes of the tree, for about `seconds`: for each, a proper region, packed, and a weight.

    The mean of the weights, counting those outside a range as zero, is an unbiased estimate of the proper regions in
    that range. Under a condition, a probe may find no region, and then weighs nothing. The time that loading the kernel
    takes is not counted. Raises TooDeep if the kernel's first probe takes longer than `patience`.
    """
    generator, probes, spent = random.Random(seed), list[tuple[int, float]](), 0.0

    def exact_descent() -> tuple[int, float]:
        nonlocal spent
        began, search = time.monotonic(), Search(problem, 0, 1 << problem.neurons, lower_dimensional=False)
        node, weight = search.descent(search.stack[0], problem.neurons, generator)
        spent += time.monotonic() - began
        return node.position, weight

    def kernel_probes(kernel: "Kernel") -> Iterator[tuple[int, float]]:
        probes.clear()  # the single descents so far would only add variance
        found = kernel.probes(generator)
        began, is_patient = time.monotonic(), patience == math.inf or is_refolded(problem)  # a few folds surely end
        try:
            with nullcontext() if is_patient else giving_up_when(lambda: time.monotonic() > began + patience):
                first = next(found)
        except Stopped:
            give_up_if_asked()
            raise TooDeep(patience) from None
        yield first
        deadline = time.monotonic() + seconds - spent
        while time.monotonic() < deadline:
            yield next(found)

    for probe in filtered(problem, lambda: spent < seconds or not probes, exact_descent, kernel_probes):
        probes.append(probe)
    positions, weights = zip(*probes, strict=True)
    return pack(positions, problem.neurons), np.minimum(weights, HEAVIEST)


def flat_descents(problem: Problem, seconds: float, seed: int) -> tuple[Array, Array]:
    """Like `descents`, for the sets of an arrangement."""
    arrangement, generator, probes = problem.derived(Arrangement), random.Random(seed), list[tuple[int, int]]()
    deadline = time.monotonic() + seconds
    while not probes or (time.monotonic() < deadline and len(probes) < MOST_FLAT_DESCENTS):
        probes.append(arrangement.descent(generator))
    positions, weights = zip(*probes, strict=True)
    return pack(positions, problem.neurons), np.array([float(min(weight, HEAVIEST)) for weight in weights])


def unconditioned(problem: Problem) -> Problem:
    """The problem whose tree is searched, whichever of its leaves then meet the condition."""
    return Problem(problem.network, replace(problem.domain, where=()), problem.engine) if problem.required else problem


def likely_factors(error: float) -> tuple[float, float]:
    """What a mean of weights with this relative standard error is multiplied by, for the ends of its likely range.

    The weights have a long tail. A sample that misses it gives too low a mean and too low an error, so the range
    reaches much further up than down. A larger error than about a half comes from one weight, which more likely
    made the mean too high. On ACAS Xu, this covers about 9 in 10 samples of 100 descents, and 19 in 20 of 400.
    """
    capped = min(error, 0.55)
    return math.exp(-2.5 * error), math.exp(2.5 * capped + 5 * capped**2)


def faces_per_region(problem: Problem, seconds: float, seed: int) -> float | None:
    """About how many regions of lower dimension there are for each proper one. None if the time is too short to tell.

    Most of them may lie in a few large subtrees, which stretches of the stream would miss. So a beam of weighted cells
    goes down the tree in exact arithmetic (Rubinstein's stochastic enumeration), twice as wide each time.
    """
    generator, deadline = random.Random(seed), time.monotonic() + seconds
    search = Search(problem, 0, 1 << problem.neurons, lower_dimensional=True)
    width, totals = 2, [0.0, 0.0]  # of proper regions and of the others, as are the two halves of the beam
    while True:
        beam, found = [(search.stack[0], 1.0)], [0.0, 0.0]
        while beam:
            halves: list[list[tuple[Node, float]]] = [[], []]
            for node, weight in beam:
                if time.monotonic() > deadline:
                    return totals[1] / totals[0] if totals[0] else None
                if len(node.bits) == problem.neurons:
                    found[node.cell.dimension < len(problem.axes)] += weight
                    continue
                for child in search.children(node):
                    halves[child.cell.dimension < len(problem.axes)].append((child, weight))
            beam = [each for half in halves for each in _resampled(half, width, generator)]
        totals, width = [total + width * more for total, more in zip(totals, found, strict=True)], 2 * width


def _resampled(cells: list[tuple[Node, float]], width: int, generator: random.Random) -> list[tuple[Node, float]]:
    """At most `width` of them, evenly spaced by weight, with the same weight in all."""
    if len(cells) <= width:
        return cells
    sums = np.cumsum([weight for _, weight in cells])
    step = min(float(sums[-1]), HEAVIEST) / width
    drawn = np.bincount(np.searchsorted(sums, (np.arange(width) + generator.random()) * step)).tolist()
    return [(node, times * step) for (node, _), times in zip(cells, drawn, strict=False) if times]
