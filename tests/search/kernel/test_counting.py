"""The compiled count of each cell's last layer, against the listing of the same regions."""

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from math import comb

import numpy as np
import pytest
from networks import KINDS, random_layers, random_network, with_skips_and_slopes
from test_kernel import CUBE, DOMAINS

import pspace
from pspace.geometry.stream import Stream
from pspace.model.maxima import Maxima
from pspace.model.problem import Problem
from pspace.search.kernel import driver
from pspace.search.kernel.counting import cell_memory


@pytest.fixture(autouse=True)
def _counting_from_the_start(monkeypatch):
    monkeypatch.setattr(cell_memory, "CHANCES", 0)


def numbers(problem, *ends, **settings):
    """By dimension, and how many of them were not listed."""
    stream = Stream(problem, *ends, **settings)
    found = Counter(dimension for batch in stream for dimension in batch.dimensions.tolist())
    return found + Counter({problem.dimension: stream.unlisted}), stream.unlisted


def share_counted(network, domain, *, faces=False):
    problem = Problem(network, domain, "compiled")
    found, unlisted = numbers(problem, may_count=True, lower_dimensional=faces)
    assert (found, 0) == numbers(problem, lower_dimensional=faces)
    return unlisted / found.total()


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_network_on_every_kind_of_domain(kind, domain):
    small = kind in ("one-ulp", "badly-scaled")  # their listing needs much exact arithmetic
    for seed, shape in enumerate([(3, 7, 1), (3, 3, 6, 1)] if small else [(3, 24, 1), (3, 6, 14, 1), (3, 4, 4, 12, 1)]):
        share_counted(random_network(shape, seed, kind), DOMAINS[domain], faces=seed % 2 == KINDS.index(kind) % 2)


@pytest.mark.parametrize("domain", ["everywhere", "cube", "orthant", "polyhedron", "cut cube", "slice", "pinned"])
@pytest.mark.parametrize("faces", [False, True])
def test_most_regions_in_general_position_are_not_listed(domain, faces):
    assert share_counted(random_network((3, 6, 50, 1), 1), DOMAINS[domain], faces=faces) > 0.6


def test_a_wide_box_is_listed():
    assert share_counted(random_network((70, 6, 1), 0), CUBE) == 0


def test_maxima_before_the_last_layer_and_in_it():
    for seed, domain in enumerate([CUBE, None]):
        network = random_network((3, 6, 20, 1), seed)
        for index in range(2):
            hidden = [*network.hidden]
            hidden[index] = replace(hidden[index], maxima=Maxima.of_sizes([2] * (hidden[index].width // 2)))
            assert (share_counted(replace(network, hidden=tuple(hidden)), domain) > 0) == (index == 0)


def test_duplicated_neurons_do_not_stop_the_counting():
    assert share_counted(random_network((3, 100, 1), 0, "duplicated"), CUBE) > 0.6


def test_one_tie_is_cut_out():
    (weights, biases), output = random_layers((3, 60, 1), 0)
    weights[0], biases[0] = weights[1] + weights[2], biases[1] + biases[2]
    assert share_counted(pspace.Network.from_layers([(weights, biases), output]), CUBE) > 0.9


def test_skips_and_slopes():
    for seed in range(6):
        share_counted(with_skips_and_slopes(seed, 7), CUBE, faces=seed > 2)


def test_more_dimensions():
    for kind in "random", "ternary", "pruned", "eight-bit":
        for seed, shape in enumerate([(24, 11, 1), (24, 4, 8, 1)]):
            assert share_counted(random_network(shape, seed, kind), CUBE) > 0.9 or kind != "random"


@pytest.mark.parametrize("neurons", [40, 42])
def test_hyperplanes_near_a_common_point_are_counted_at_once(neurons):
    (weights, biases), output = random_layers((40, neurons, 1), 0)
    problem = Problem(pspace.Network.from_layers([(weights, biases / 10**4), output]), CUBE, "compiled")
    assert numbers(problem, may_count=True)[0] == {40: sum(comb(neurons, k) for k in range(41))}


def test_ranges_and_splits_lose_nothing(monkeypatch):
    monkeypatch.setattr(driver, "SLICE_SECONDS", 1e-4)
    monkeypatch.setattr(driver, "FIRST_CAPACITY", 8)
    problem, generator = Problem(random_network((3, 8, 70, 1), 0), CUBE, "compiled"), random.Random(0)
    regions = np.concatenate([batch.packed for batch in Stream(problem)])
    cuts = [int.from_bytes(generator.choice(regions).tobytes()) >> (128 - 78) for _ in range(6)]
    for ends in pairwise(sorted({0, *cuts, *(cut >> 60 << 60 for cut in cuts), 1 << 78})):
        assert numbers(problem, *ends, may_count=True)[0] == numbers(problem, *ends)[0]
    waiting, total = [(0, 1 << 78)], 0
    while waiting:
        for batch in (stream := Stream(problem, *waiting.pop(), may_count=True)):
            total += len(batch)
            waiting += filter(None, [stream.split()])
        total += stream.unlisted
    assert total == len(regions)
