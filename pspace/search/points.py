"""What a few random points prove about the number of regions, where the search is too slow to reach even one."""

import math
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.integers import common_denominator
from pspace.model.problem import Problem
from pspace.search.descents import HEAVIEST

MOST_POINTS, PRODUCTS = 256, 2_000_000
STEPS = 2**20


class Glimpse(NamedTuple):
    least: int  # proper regions, proved
    likely: int  # a rough guess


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
    changing = (found := np.concatenate(signs))[found.any(axis=1) & ~found.all(axis=1)]
    least, likely, term = len({*map(bytes, changing.T)}), 1.0, 1.0
    for k in range(min(len(changing), problem.dimension)):
        likely += (term := term * (len(changing) - k) / (k + 1))
    return Glimpse(least, max(least, math.ceil(min(likely, HEAVIEST))))
