"""The pruned search against the reference, which skips nothing."""

import random
from dataclasses import replace

import numpy as np
import pytest
from gmpy2 import mpq
from networks import KINDS, random_network, using, with_skips_and_slopes
from test_kernel import CUBE, DOMAINS, listed

import pspace
from pspace.counting.collector import Collector
from pspace.exact.rationals import vector
from pspace.geometry.stream import Stream
from pspace.model.condition import Comparison
from pspace.model.problem import Problem


def conditions(network, domain, seed):
    """Each passes through a point of the domain. One is also at the greatest value, where a bound has no room."""
    chance, regions = random.Random(seed), list(pspace.regions(network, domain=domain))

    def through_a_point(strict):
        weights = vector(chance.choice([-2, -1, 1, 3]) for _ in range(network.outputs))
        return Comparison(weights, -np.dot(weights, network(chance.choice(regions).interior_point)), strict)

    first = through_a_point(False)
    yield (first,)
    yield first, Comparison(tuple(-weight for weight in first.outputs), -first.bias)
    yield through_a_point(True), through_a_point(False)
    if domain is CUBE:
        yield Comparison(first.outputs, mpq(1000)), first
        top = max(np.dot(first.outputs, network(vertex)) for region in regions for vertex in region.vertices)
        yield (Comparison(first.outputs, -top),)
        yield (Comparison(first.outputs, -top, strict=True),)


def under(condition, network, domain):
    return Problem(network, replace(domain or pspace.Domain(), where=condition), "compiled")


def assert_nothing_is_lost(problem):
    expected = listed(Stream(using("reference", problem), lower_dimensional=True))
    assert listed(Stream(problem, lower_dimensional=True)) == expected
    assert listed(Stream(problem)) == [entry for entry in expected if entry[1] == problem.dimension]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("domain", ["everywhere", "cube", "orthant", "huge", "cut cube", "slice"])
def test_a_condition_loses_no_region(kind, domain):
    seed = 11 * KINDS.index(kind) + len(domain)
    network = random_network((3, 3, 3, 3, 2), seed, kind)
    for condition in conditions(network, DOMAINS[domain], seed):
        assert_nothing_is_lost(under(condition, network, DOMAINS[domain]))


@pytest.mark.parametrize("seed", range(6))
def test_skips_and_slopes_lose_no_region(seed):
    network, domain = with_skips_and_slopes(seed), [CUBE, None][seed % 2]
    for condition in conditions(network, domain, seed):
        assert_nothing_is_lost(under(condition, network, domain))


@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias"])
def test_a_large_search_skips_most_cells_and_no_region(kind):
    """An unpruned search of the network with the comparison as one more neuron is what it must equal."""
    network = random_network((3, 16, 16, 16, 1), 5, kind)
    samples = sorted(network(point)[0] for point in np.random.default_rng(0).uniform(-1, 1, (100, 3)))
    problem = under((Comparison((mpq(1),), -samples[95], strict=True),), network, CUBE)
    pruned, whole = Stream(problem), Stream(Problem(problem.searched, CUBE, "compiled"))
    found, everything = (np.concatenate([batch.patterns for batch in stream]) for stream in (pruned, whole))
    assert len(found)
    assert found.tolist() == everything[everything[:, -1] == 1, :-1].tolist()
    assert pruned.decisions < whole.decisions / 2


@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias"])
@pytest.mark.parametrize("names", [["max:output=1"], ["min:output=0"], ["max:output=0", "min:output=0"]])
def test_an_extreme_and_its_place_do_not_depend_on_skipping(kind, names, monkeypatch):
    """A count beside the extreme needs every region."""
    network, seen, consume = random_network((3, 24, 24, 24, 2), 3, kind), [], Collector.consume
    monkeypatch.setattr(Collector, "consume", lambda self, batch: seen.append(len(batch)) or consume(self, batch))
    pruned = pspace.measure(network, names, domain=CUBE, engine="compiled", jobs=1)
    visited = sum(seen)
    whole = pspace.measure(network, [*names, "proper"], domain=CUBE, engine="compiled", jobs=1)
    assert (pruned.values, pruned.witnesses) == (whole.values, whole.witnesses)
    assert visited < whole.counts["proper"] or kind == "zero-bias"  # on a cone, the outputs have no chart


@pytest.mark.parametrize("domain", ["everywhere", "cube", "orthant", "huge", "polyhedron", "slice"])
@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias"])
def test_a_bar_loses_no_region_that_reaches_it(kind, domain):
    assert_bars_lose_nothing(random_network((3, 4, 4, 3, 2), len(kind + domain), kind), DOMAINS[domain])


def assert_bars_lose_nothing(network, domain):
    problem = Problem(network, domain, "compiled")
    regions = [region for batch in Stream(using("reference", problem)) for region in batch]
    weights = [vector([1, -1]), vector([0, "1/3"])]
    bars = [sorted(np.dot(mix, network(region.interior_point)) for region in regions)[-2:][0] for mix in weights]

    def reaches(region, mix, bar):
        slopes, biases = region.function
        slope, bias = np.dot(mix, np.array(slopes, object)), np.dot(mix, biases) - bar
        best = region.maximize(slope)
        return best is None or best[0] + bias >= 0

    stream = Stream(problem)
    stream.skip_below(weights, bars)
    wanted = {region.position for region in regions if any(map(reaches, [region] * 2, weights, bars))}
    assert wanted <= {position for position, _ in listed(stream)} <= {region.position for region in regions}
