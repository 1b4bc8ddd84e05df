"""What a few random points and the first layer prove, where the search is too slow to reach even one region."""

import math
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.integers import common_denominator
from pspace.exact.rationals import Array
from pspace.model.circuit import Stage
from pspace.model.problem import Problem
from pspace.search.descents import HEAVIEST

MOST_POINTS, PRODUCTS = 256, 2_000_000
QUICK_PRODUCTS = 10_000_000
STEPS = 2**20
MOST_APART = 900  # so that the bound is within the range of floats


class Glimpse(NamedTuple):
    least: int  # proper regions, proved
    likely: int  # a rough guess


def is_quick_to_glimpse(problem: Problem) -> bool:
    """Whether it would not hold up a stop. A circuit of operators is made at once, but any other may take long."""
    return problem.circuit.size < QUICK_PRODUCTS if problem.network.has_operators else "circuit" in vars(problem)


def glimpse(problem: Problem, seed: int = 0) -> Glimpse:
    """Lemma: two points of the domain at which some neuron has opposite signs lie next to different proper regions.

    The guess takes the neurons that change sign to be in general position.
    """
    if problem.required or problem.hull.rows or not problem.neurons:
        return Glimpse(*[int(not problem.required)] * 2)
    circuit = problem.circuit
    count = min(max(PRODUCTS // (circuit.size + 8 * (circuit.sources + circuit.neurons)), 2), MOST_POINTS)
    ends = [(lo if lo is not None else (hi or mpq(0)) - 1, hi) for lo, hi in problem.hull.sides]
    sides, _ = common_denominator(np.array([*((lo, lo + 2 if hi is None else hi) for lo, hi in ends), (1, 1)], object))
    # Near a box's corners, more neurons change sign.
    steps = (np.sin(np.random.default_rng(seed).uniform(0, np.pi / 2, (len(sides), count))) ** 2 * STEPS).astype(int)
    nodes, signs = sides[:, :1] * STEPS + (sides[:, 1:] - sides[:, :1]) * steps.astype(object), []
    for stage in circuit.hidden:
        sums = stage.weights.numerators_times(nodes)
        bits = stage.maxima.winners(sums.T).T if stage.maxima else sums > 0
        nodes = stage.fire(nodes, sums, bits)
        signs.append(bits[sums.astype(bool).all(axis=1) & (stage.maxima is None)].astype(bool))
    changes = [bits[bits.any(axis=1) & ~bits.all(axis=1)] for bits in signs]
    cutting, apart = _first_cuts(circuit.hidden[0], sides)
    least, likely, term = max(len({*map(bytes, np.concatenate(changes).T)}), 1 << apart), 1.0, 1.0
    # Later layers are taken to hide as many of their changes from the points as the first does.
    changing = sum(map(len, changes[1:])) * max(cutting, 1) // max(len(changes[0]), 1) + cutting
    for k in range(min(changing := min(changing, problem.neurons), problem.dimension)):
        likely += (term := term * (changing - k) / (k + 1))
    return Glimpse(least, max(least, math.ceil(min(likely, HEAVIEST))))


def _first_cuts(stage: Stage, sides: Array) -> tuple[int, int]:
    """How many neurons of the first layer cut a box, and the number of some of those that share no coordinate.

    Lemma: k such neurons take their signs independently, so there are at least 2^k proper regions.
    """
    if stage.maxima or not stage.direct.may_write_out:
        return 0, 0
    weights = stage.direct.written_out()
    middles = weights.numerators_times(sides[:, :1] + sides[:, 1:])
    reaches = weights.magnitudes_times(sides[:, 1:] - sides[:, :1])
    cutting, apart, is_read = np.flatnonzero(abs(middles) < reaches), 0, np.zeros(len(sides), bool)
    for start, stop in np.searchsorted(weights.rows, [cutting, cutting + 1]).T.tolist():
        if not is_read[columns := weights.columns[start:stop]].any():
            is_read[columns], is_read[-1], apart = True, False, apart + 1  # all may read the constant
    return len(cutting), min(apart, MOST_APART)
