"""The compiled method for wide boxes, against the reference, the oracle, and the simplex method in all coordinates."""

import numpy as np
import oracle
import pytest
from networks import KINDS, random_layers, random_network
from test_kernel import assert_engines_agree, compiled, listed

import pspace
from pspace.geometry.stream import Stream
from pspace.search.engines import Engine
from pspace.search.kernel import coordinates

UNIT, BALL = pspace.box([("1/64", 1)]), pspace.box([("0.45", "0.55")])


@pytest.fixture
def all_wide(monkeypatch):
    monkeypatch.setattr(coordinates, "LEAST_WIDE", 0)


def method_of(problem):
    rounded = problem.derived(Engine).rounded
    return "settled" if rounded.settled else "reduced" if rounded.zonotope else "whole"


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_agrees_in_each_kind_of_coordinates(all_wide, kind):
    methods, seed = set(), KINDS.index(kind)
    cut = pspace.polyhedron([[1, -1, 0, 2, 0, 1, 0, 0]], [1], within=UNIT)
    for shape, domain in [((8, 3, 4, 1), UNIT), ((8, 3, 2, 2, 1), cut), ((4, 4, 3, 1), UNIT), ((12, 8, 5, 1), BALL)]:
        problem = compiled(random_network(shape, seed, kind), domain)
        assert_engines_agree(problem)
        methods.add(method_of(problem))
    assert kind != "random" or methods == {"settled", "reduced", "whole"}


@pytest.mark.parametrize("kind", ["random", "ternary", "duplicated"])
def test_the_oracle_agrees(all_wide, kind):
    for seed in range(3):
        layers = [
            (np.round(4 * a).astype(int), np.round(4 * b).astype(int))
            for a, b in random_layers((4, 2, 2, 1), seed, kind)
        ]
        layers = [(a.tolist(), b.tolist()) for a, b in layers]
        expected = oracle.proper_regions(oracle.as_chain(layers), 1, oracle.whole_space(4))
        assert len(listed(Stream(compiled(pspace.Network.from_layers(layers), pspace.box([(-1, 1)]))))) == len(expected)


def flat_background(shape, seed):
    """Most pixels have no weight, as at the rim of an image, and the others come in equal blocks."""
    (weights, biases), *later = random_layers((shape[0] // 8, *shape[1:]), seed, "eight-bit")
    weights = np.pad(weights.repeat(4, axis=1), [(0, 0), (shape[0] // 2, 0)]) / 4
    return pspace.Network.from_layers([(weights, biases), *later])


@pytest.mark.parametrize(
    ("network", "domain", "method"),
    [
        (random_network((64, 7, 6, 1), 0), UNIT, "reduced"),
        (random_network((64, 5, 9, 1), 1, "duplicated"), UNIT, "reduced"),
        (random_network((64, 6, 6, 1), 2, "ternary"), UNIT, "reduced"),
        (flat_background((64, 6, 6, 1), 3), UNIT, "reduced"),
        (random_network((64, 40, 20, 1), 4), pspace.box([("0.46", "0.54")]), "settled"),
    ],
)
def test_the_simplex_method_agrees_on_many_regions(network, domain, method, monkeypatch):
    problem = compiled(network, domain)
    found = listed(stream := Stream(problem))
    assert (method_of(problem), stream.abstentions) == (method, 0)
    assert len(found) > 50
    monkeypatch.setattr(coordinates, "MOST_REDUCED", 0)
    assert listed(Stream(compiled(network, domain))) == found
    monkeypatch.setattr(coordinates, "LEAST_WIDE", 99)
    assert listed(Stream(compiled(network, domain))) == found


@pytest.mark.parametrize(("shape", "domain"), [((8, 4, 6, 2), UNIT), ((16, 12, 8, 2), BALL)])
def test_conditions_measures_and_definitions(all_wide, shape, domain):
    network = random_network(shape, 5)
    middle = network([0.5] * shape[0])
    results = []
    for engine in ("reference", "compiled"):
        given = {"domain": domain, "engine": engine, "jobs": 1}
        counts = pspace.count(network, ["activation", "affine", "open-connected"], **given).counts
        where = pspace.count(network, ["proper"], where=f"y0 >= {middle[0]}", **given).counts
        greatest = pspace.measure(network, ["max:output=1"], **given).values["max"]
        results.append((counts, where, pytest.approx(float(greatest[0]))))
    assert results[0] == (*results[1][:2], results[1][2].expected)


@pytest.mark.parametrize("bits", [10, 30, 60])
def test_a_condition_that_holds_only_near_a_corner(bits):
    """The zonotope cannot settle it, so it goes to the kernel in all coordinates, which must not take it for met."""
    network = pspace.Network.from_layers([([[1] * 64], [0]), ([[1]], [0])])
    given = {"domain": pspace.box([(-1, 1)]), "where": f"y0 > {(64 << bits) - 1}/{1 << bits}", "jobs": 1}
    assert pspace.count(network, "proper", engine="compiled", **given).counts == {"proper": 1}


def test_a_condition_that_just_fails_everywhere():
    """The kernel in all coordinates turns to precise forms over it, and must still find the cells where it fails."""
    layers = [(np.identity(4, int).repeat(16, axis=1), [0] * 4), ([[0] * 4], [2]), ([[1]], [0])]
    given = {"domain": pspace.box([(-1, 1)]), "where": f"y0 <= {2**51 - 1}/{2**50}", "jobs": 1}
    assert pspace.count(pspace.Network.from_layers(layers), "proper", engine="compiled", **given).counts["proper"] == 0
