"""One hidden layer in the whole space, counted by deletion and restriction, against listing and known numbers."""

import random
from itertools import combinations, pairwise, product
from math import comb, factorial

import pytest
from networks import KINDS, random_network

import pspace
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.search import arrangement
from pspace.search.descents import flat_descents
from pspace.search.flat_stream import FlatStream
from pspace.search.kernel.counting import flat_memory


def central(normals):
    return pspace.Network.from_layers([(normals, [0] * len(normals)), ([[1] * len(normals)], [0])])


def braid(n):
    return central([[(k == i) - (k == j) for k in range(n)] for i, j in combinations(range(n), 2)])


def counted(problem, start=0, stop=None):
    return sum(found[0] for found in FlatStream(problem, start, 1 << problem.neurons if stop is None else stop))


@pytest.mark.parametrize("kind", KINDS)
def test_both_engines_count_what_is_listed(kind):
    for seed, shape in enumerate([(1, 5, 1), (2, 9, 1), (3, 8, 1), (4, 7, 1), (6, 7, 1), (9, 4, 1), (2, 1, 1)]):
        network = random_network(shape, seed, kind)
        truth = sum(map(len, Stream(Problem(network, None, "reference"))))
        assert [counted(Problem(network, None, engine)) for engine in ("reference", "compiled")] == [truth] * 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bits", [6, 20])
def test_the_engines_agree_on_every_range_even_with_unlucky_primes(monkeypatch, kind, bits):
    monkeypatch.setattr(flat_memory, "MOST_PRIME_BITS", bits)
    monkeypatch.setattr(flat_memory, "EFFORT", 300)
    generator = random.Random(0)
    for seed, shape in enumerate([(2, 40, 1), (3, 22, 1), (5, 14, 1), (8, 12, 1)]):
        exact, compiled = (Problem(random_network(shape, seed, kind), None, each) for each in ("reference", "compiled"))
        cuts = [generator.getrandbits(shape[1]) >> generator.randrange(4) for _ in range(3)]
        cuts += [sum(1 << generator.randrange(shape[1] - 2) for _ in range(size)) for size in (1, 2, 3, shape[0])]
        ranges = [*pairwise(sorted({0, *cuts, 1 << shape[1]}))]
        parts = [counted(compiled, *ends) for ends in ranges]
        assert parts == [counted(exact, *ends) for ends in ranges]
        assert sum(parts) == counted(compiled)


@pytest.mark.parametrize(
    ("network", "cells"),
    [
        (braid(9), factorial(9)),
        (central([v for v in product((0, 1), repeat=6) if any(v)]), 1066044),  # the resonance arrangement
        (central([(1, *v) for v in product((0, 1), repeat=5)]), 94572),  # threshold functions
        (random_network((4, 100, 1), 0), sum(comb(100, k) for k in range(5))),
        (random_network((70, 71, 1), 0), 2**71 - 1),
        (random_network((200, 150, 1), 0), 2**150),
    ],
)
def test_known_numbers(network, cells):
    assert counted(Problem(network, None, "compiled")) == cells


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_a_stream_that_is_split_again_and_again_loses_nothing(monkeypatch, engine):
    monkeypatch.setattr(flat_memory, "EFFORT", 200)
    monkeypatch.setattr(arrangement, "STEP_SECONDS", 0.0002)
    problem, waiting, total, streams = Problem(braid(7), None, engine), [(0, 1 << 21)], 0, 0
    while waiting:
        stream, streams = FlatStream(problem, *waiting.pop()), streams + 1
        for found in stream:
            total += found[0]
            waiting += filter(None, [streams < 40 and stream.split()])
    assert (total, streams > 10) == (factorial(7), True)


def test_a_split_halves_the_work():
    stream = FlatStream(problem := Problem(random_network((4, 80, 1), 0), None, "compiled"), 0, 1 << 80)
    assert counted(problem, *stream.split()) == pytest.approx(counted(problem) / 2, rel=0.1)


def test_descents_estimate_the_cells_of_any_range():
    _, weights = flat_descents(Problem(random_network((3, 30, 1), 0)), 0.01, 0)
    assert set(weights) == {sum(comb(30, k) for k in range(4))}
    sets, generator = arrangement.Arrangement(problem := Problem(braid(6))), random.Random(0)
    probes = [sets.descent(generator) for _ in range(2000)]
    for stop in 1 << 12, 1 << 15:
        mean = sum(weight for position, weight in probes if position < stop) / len(probes)
        assert mean == pytest.approx(counted(problem, 0, stop), rel=0.12)
