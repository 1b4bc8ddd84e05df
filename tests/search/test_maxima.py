"""Maxima as units: both engines against the oracle and each other, with ties, and what is built on their regions."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import oracle
import pytest
from networks import KINDS, from_oracle, layers_with_maxima, using, with_maxima

import pspace
from pspace.geometry.stream import Stream
from pspace.model.domain import restricted
from pspace.model.knockouts import as_relus, by_winners
from pspace.model.problem import Problem
from pspace.search.descents import descents
from pspace.support.fallbacks import Fallbacks

ENGINES = ["reference", "compiled"]
CUBE, PLANE = pspace.box([(-1, 1)]), oracle.whole_space(2)
FULL = ["proper", "open-connected", "closed-connected", "affine"]
SMALL = [[(3, 3), 1], [3, [3, 3], 1], [(4,), 2, 1], [2, (3, 1), (3,), 2]]
LARGE = [
    [(3, 4, 5), 2],
    [6, [3, 4, 3], 3, 2],
    [(3, 2, 1), (3, 3), 2],
    [3, (4, 3), [2, 3], 2, 2],
    [5, [4, 4], (3, 3), 2],
]
DOMAINS = [None, CUBE, pspace.box([(0, "inf")]), pspace.polyhedron([[1, 1], [-1, 2]], [1, 0], within=CUBE)]


def counts(network, names=FULL, **settings):
    return pspace.count(network, names, jobs=1, checkpoint=False, **settings).counts


def whole(problem, **settings):
    """All regions in one batch."""
    packed, dimensions = zip(*((each.packed, each.dimensions) for each in Stream(problem, **settings)), strict=True)
    return pspace.Batch(problem, np.concatenate(packed), np.concatenate(dimensions))


def inside(region, point):
    values = [(np.dot(each.weights, point) + each.bias, each.strict) for each in region.inequalities]
    return all(value > 0 if strict else value >= 0 for value, strict in values)


@pytest.mark.parametrize("kind", ["random", "ternary", "pruned", "duplicated", "zero-bias"])
@pytest.mark.parametrize("plan", SMALL, ids=str)
def test_counts_are_the_oracles(plan, kind):
    for seed, side in enumerate([None, 2]):
        layers = layers_with_maxima(2, plan, seed + len(kind), kind)
        network, domain = from_oracle(layers), side and pspace.box([(-side, side)])
        expected, patterns = oracle.counts(layers, side, PLANE)[0], sorted(oracle.patterns(layers, side, PLANE))
        for engine in ENGINES:
            result = pspace.count(network, "all", domain=domain, engine=engine, jobs=1, checkpoint=False)
            assert {name: result.counts[name] for name in FULL} == expected
            lower, upper = result.bounds.get("convex") or [result.counts["convex"]] * 2
            assert expected["open-connected"] <= lower <= upper <= expected["proper"]
            found = pspace.regions(network, domain=domain, engine=engine, lower_dimensional=True)
            assert [region.pattern for region in found] == patterns
        assert min(pspace.inspect(network, domain=domain).upper_bounds.values()) >= len(patterns)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("plan", LARGE, ids=str)
def test_engines_agree(plan, kind):
    seed = KINDS.index(kind) + LARGE.index(plan)
    network, where = with_maxima(2, plan, seed, kind), [None, "y0 > y1", None, "y0 == 0", "y1 <= 1/4"][seed % 5]
    problem = Problem(network, restricted(network, DOMAINS[seed % 4], where), "compiled")
    ours, theirs = (whole(using(engine, problem), lower_dimensional=True) for engine in ENGINES)
    assert (ours.packed.tolist(), ours.dimensions.tolist()) == (theirs.packed.tolist(), theirs.dimensions.tolist())
    assert whole(problem).packed.tolist() == ours.proper().packed.tolist()
    if len(ours := ours.proper()[::3]):
        theirs = theirs.proper()[::3]
        for column in ("facet_counts", "facet_neurons", "neighbours"):
            assert np.array_equal(getattr(ours, column), getattr(theirs, column))
        assert np.array_equal(ours.facets.agree_with(ours), theirs.facets.agree_with(theirs))
        first, second = ours.enclosures.facet_forms, theirs.enclosures.facet_forms
        assert ((first.lower <= second.upper) & (second.lower <= first.upper)).all()
        assert [region.inequalities for region in ours] == [region.inequalities for region in theirs]
        assert [[f.neurons for f in region.facets] for region in ours] == [
            [f.neurons for f in r.facets] for r in theirs
        ]


@pytest.mark.parametrize("kind", ["random", "ternary", "duplicated"])
@pytest.mark.parametrize("plan", LARGE, ids=str)
def test_the_order_of_entries_changes_no_count_of_full_dimension(plan, kind):
    layers, generator, permuted = layers_with_maxima(2, plan, 3, kind), np.random.default_rng(0), []
    for weights, biases, slopes in layers:
        order = np.arange(len(biases))
        if isinstance(slopes, oracle.Sizes):
            order = np.concatenate([*map(generator.permutation, np.split(order, np.cumsum(slopes)[:-1]))])
        permuted.append(([weights[k] for k in order], [biases[k] for k in order], slopes))
    found = counts(network := from_oracle(layers), domain=CUBE, engine="compiled")
    assert counts(from_oracle(permuted), domain=CUBE, engine="compiled") == found
    relus = counts(as_relus(network), domain=CUBE, engine="compiled")
    assert relus["proper"] >= found["proper"]
    assert relus | {"proper": found["proper"]} == found


@pytest.mark.parametrize("engine", ENGINES)
def test_tangents_of_a_parabola_each_win_once(engine):
    """Comparisons among the losers would cut each interval again."""
    points = np.random.default_rng(0).permutation(40) - 20
    layers = [(2 * points[:, None], -(points**2), oracle.Sizes([40])), ([[0, 1]], [0], [0])]
    found = counts(from_oracle(layers), "all", domain=pspace.box([(-30, 30)]), engine=engine)
    assert set(found.values()) == {40}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_tie_goes_to_the_last(engine):
    layers = [([[1], [-1], [0], [0]], [0] * 4, oracle.Sizes([4])), ([[0, 1]], [0], [0])]
    found = pspace.regions(from_oracle(layers), domain=CUBE, engine=engine, lower_dimensional=True)
    assert [(each.pattern.index(1), each.dimension) for each in found] == [(3, 0), (1, 1), (0, 1)]
    patterns = ["0001", "0010", "0100", "0000", "0101"]
    assert [pspace.pattern_dimension(from_oracle(layers), each) for each in patterns] == [0, -1, 1, -1, -1]


@pytest.mark.parametrize("kind", ["random", "ternary", "pruned"])
@pytest.mark.parametrize("plan", LARGE[:3], ids=str)
def test_neighbours_are_the_oracles(plan, kind):
    layers = layers_with_maxima(2, [(3, 3), 1] if plan == LARGE[0] else plan, 5, kind)
    network, cells = from_oracle(layers), oracle.patterns(layers, 1, PLANE)
    walls = {
        each.pattern: [f for f, _ in cells[each.pattern] if any(f)] for each in pspace.regions(network, domain=CUBE)
    }
    expected = [(a, b) for a in walls for b in walls if a < b and oracle.share_a_facet(walls[a], walls[b])]
    for engine in ENGINES:
        assert sorted(pspace.adjacency(network, domain=CUBE, engine=engine)) == sorted(expected)
        found = pspace.partition(network, domain=CUBE, engine=engine)
        assert len(found.edges) == len(expected)
        assert found.areas.sum() == pytest.approx(4)


@pytest.mark.parametrize("kind", ["random", "ternary"])
@pytest.mark.parametrize("plan", LARGE, ids=str)
def test_points_lie_in_their_regions(plan, kind):
    """On a coarse grid, many are on ties."""
    network = with_maxima(2, plan, 1, kind)
    points = [(Fraction(x, 2), Fraction(y, 2)) for x in range(-2, 3) for y in range(-2, 3)]
    patterns, distances = pspace.patterns_at(network, points), pspace.boundary_distances(network, points)
    relus = as_relus(network)
    assert np.array_equal(by_winners(network, pspace.patterns_at(relus, points)), patterns)
    for point, pattern, distance in zip(points, patterns.tolist(), distances.values, strict=True):
        region = pspace.region_at(network, point)
        assert list(region.pattern) == pattern
        assert network(point) == relus(point) == tuple(np.dot(region.function.weights, point) + region.function.biases)
        assert [other for other in points if inside(region, other)] == [
            other for other, own in zip(points, patterns.tolist(), strict=True) if own == pattern
        ]
        gaps = [(np.dot(a.weights, point) + a.bias) / math.hypot(*a.weights) for a in region.inequalities]
        assert distance == pytest.approx(float(min(gaps, default=math.inf)), abs=1e-9)


@pytest.mark.parametrize("plan", LARGE, ids=str)
def test_what_depends_on_the_function_alone_is_that_of_the_relus(plan):
    network = with_maxima(2, [*plan[:-1], 1], 2)
    relus, names = as_relus(network), ["lipschitz", "max", "volume"]
    level = float(network([0, 0])[0]) + 0.01
    ours, theirs = (
        pspace.measure(each, names, domain=CUBE, where=f"y0 <= {level}", engine="compiled", jobs=1, checkpoint=False)
        for each in (network, relus)
    )
    for name in names:
        assert np.array(ours.values[name], float).mean() == pytest.approx(np.array(theirs.values[name], float).mean())
    assert pspace.equivalent(network, relus).answer
    assert pspace.occurs(network, pspace.region_at(network, ["1/7", "2/9"]).function).answer
    assert not pspace.equivalent(network, with_maxima(2, [*plan[:-1], 1], 3)).answer
    mesh = pspace.level_set(network, level, output=0, domain=CUBE, jobs=1, engine="reference")
    assert mesh.length > 0
    assert np.array_equal(pspace.patterns_at(network, mesh.vertices[mesh.faces].mean(axis=1)), mesh.regions.patterns)


def test_the_polygons_of_relus_in_pools_need_no_exact_arithmetic():
    layers = layers_with_maxima(2, [12, [4, 4, 4], 1], 0)
    layers[1][0][:] = np.pad(np.identity(12, int), [(0, 0), (2, 0)]).tolist()
    ours, theirs = (whole(Problem(from_oracle(layers), CUBE, engine)) for engine in ("compiled", "reference"))
    assert ours.volumes == pytest.approx(theirs.volumes)
    assert not ours.problem.derived(Fallbacks).seconds


def test_inspect_finds_entries_that_never_win():
    layers = [([[1], [-1], [0], [1], [1], [0]], [0, 0, -2, 5, 0, 4], oracle.Sizes([3, 3])), ([[0, 1, 1]], [0], [0])]
    found = pspace.inspect(from_oracle(layers), domain=CUBE)
    assert (found.dead, found.always_on, found.upper_bounds["patterns"]) == ((2, 4), (), 9)
    found = pspace.inspect(from_oracle(layers), domain=pspace.box([("1/2", "inf")]))
    assert (found.dead, found.always_on) == ((1, 2, 5), (0,))


def test_one_layer_of_maxima_is_no_arrangement():
    """The difference of these two is not convex, and one of its three pieces has a notch."""
    rows = [[0, 0], [1, 0], [0, 1], [0, 0], [1, 0], [1, 0]]
    network = from_oracle([(rows, [0] * 6, oracle.Sizes([3, 3])), ([[0, 0, 1, -1]], [0], [0])])
    assert pspace.more_than(network, 1).answer
    result = pspace.count(network, ["open-connected", "convex"], jobs=1, checkpoint=False)
    assert (result.bounds.get("convex") or [result.counts["convex"]])[0] > result.counts["open-connected"]


@pytest.mark.parametrize(("first", "domain"), [(8, CUBE), ((3,) * 8, None)])
def test_ranges_and_estimates_cover_the_regions(first, domain):
    problem = Problem(with_maxima(2, [first, [4, 4, 3, 3], (5, 5, 5), 1], 0), domain, "compiled")
    expected = whole(using("reference", problem)).packed.tolist()
    cuts = [0, *sorted(int(x * 2**problem.neurons) for x in np.random.default_rng(0).random(9)), 2**problem.neurons]
    cuts = sorted([*cuts, *(region.position + 1 for region in whole(problem)[::7])])
    parts = [whole(problem, start=a, stop=b).packed for a, b in pairwise(cuts) if a < b]
    assert np.concatenate(parts).tolist() == expected
    stream, found, given = Stream(problem), [], None
    for batch in stream:
        found += batch.packed.tolist()
        given = stream.split() if stream.stop == 2**problem.neurons else given
    assert found + (whole(problem, start=given[0]).packed.tolist() if given else []) == expected
    assert stream.decisions > 10 * stream.abstentions
    _, weights = descents(problem, 0.2, 0)
    assert weights.mean() == pytest.approx(len(expected), rel=0.3)
