"""Unbounded domains on which the first layer's walls leave directions open, against the exact search."""

from fractions import Fraction

import numpy as np
import pytest
from networks import random_layers, using, with_maxima

import pspace
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.geometry.stream import Stream
from pspace.model.network import Layer
from pspace.model.problem import Problem
from pspace.search.descents import descents
from pspace.search.engines import Engine
from pspace.search.kernel import coordinates

HALF_SPACE = pspace.polyhedron([[1, -1, 2]], [1])


def with_late_skips(widths, seed, kind):
    """Each layer reads the three inputs and all earlier neurons. The odd ones leak."""
    layers, nodes = [], 3
    for depth, width in enumerate([*widths, 1]):
        ((weights, biases),) = random_layers((nodes, width), [seed, depth], kind)
        slopes = vector([Fraction(1, 4)] * width) if depth % 2 and depth < len(widths) else ()
        layers.append(Layer(Matrix.of(weights), vector(biases), slopes))
        nodes += width
    return pspace.Network(3, tuple(layers[:-1]), layers[-1])


# Each with the depth of its openers, the length of a chart's prefix, and whether it has float columns.
CASES = {
    "pairs": (lambda *drawn: with_maxima(3, [(2,) * 5, 3, 1], *drawn), 0, 0, True),
    "pairs, then ReLUs": (lambda *drawn: with_maxima(3, [(2, 2), 4, 3, 1], *drawn), 1, 4, True),
    "pairs twice": (lambda *drawn: with_maxima(3, [(2, 2), (2, 2, 2), 1], *drawn), 1, 4, True),
    "a triple, then triples": (lambda *drawn: with_maxima(3, [(3,), (3, 3), 2, 1], *drawn), 1, 6, True),
    "unread winners": (lambda *drawn: with_maxima(4, [(2, 2, 2), 1], *drawn), 0, 0, False),
    "skips": (lambda *drawn: with_late_skips([2, 4, 3], *drawn), 1, 2, True),
    "later skips": (lambda *drawn: with_late_skips([1, 1, 3, 3], *drawn), 2, 2, True),
}


@pytest.fixture(autouse=True)
def chart_any_prefix(monkeypatch):
    monkeypatch.setattr(coordinates, "FEWEST_CHARTED", 1)


def whole(problem, **settings):
    packed, dimensions = zip(*((each.packed, each.dimensions) for each in Stream(problem, **settings)), strict=True)
    return pspace.Batch(problem, np.concatenate(packed), np.concatenate(dimensions))


@pytest.mark.parametrize("name", CASES)
def test_the_kernel_takes_them_and_estimates_them(name):
    make, *expected = CASES[name]
    problem = Problem(make(0, "random"), None, "compiled")
    regions = sum(map(len, stream := Stream(problem)))
    found = problem.derived(Engine).rounded.coordinates
    assert [found.depth, len(found.prefix), found.shows_nodes] == expected
    assert (stream.abstentions, stream.decisions > 0 or name == "unread winners") == (0, True)
    assert descents(problem, 0.2, 0)[1].mean() == pytest.approx(regions, rel=0.4)


@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias", "pruned"])
@pytest.mark.parametrize("name", CASES)
def test_engines_agree(name, kind):
    network = CASES[name][0](len(name), kind)
    problem = Problem(network, HALF_SPACE if network.inputs == 3 and kind == "pruned" else None, "compiled")
    ours, theirs = (whole(using(engine, problem), lower_dimensional=True) for engine in ("compiled", "reference"))
    assert (ours.packed.tolist(), ours.dimensions.tolist()) == (theirs.packed.tolist(), theirs.dimensions.tolist())
    assert whole(problem).packed.tolist() == theirs.proper().packed.tolist()
    ours, theirs = ours.proper()[::3], theirs.proper()[::3]
    for column in ("facet_counts", "facet_neurons", "neighbours"):
        assert np.array_equal(getattr(ours, column), getattr(theirs, column))
    for column in ("facet_forms", "functions"):
        first, second = getattr(ours.enclosures, column), getattr(theirs.enclosures, column)
        assert ((first.lower <= second.upper) & (second.lower <= first.upper)).all()
    assert np.array_equal(ours.enclosures.columns.polytopes.walls, theirs.enclosures.columns.polytopes.walls)
