"""Folded problems against the reference engine on written-out convolutions, and against the oracle."""

import re
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product, repeat

import numpy as np
import oracle
import pytest
from convolutional import (
    BODIES,
    WEIGHTS,
    WIDE_SHAPE,
    convolutional,
    fold_small_networks,
    image_ball,
    image_slice,
    images,
)
from gmpy2 import mpq
from networks import from_oracle

import pspace
from pspace.exact import operators
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing import tracer, windows
from pspace.geometry.stream import Stream
from pspace.model.domain import restricted
from pspace.model.patterns import pack, unpack
from pspace.model.problem import Problem
from pspace.search.descents import descents
from pspace.search.engines import Engine, is_folded
from pspace.search.folding import worth
from pspace.support import memory
from pspace.support.settings import check_size

WAYS = [{}, {"again": True}, {"coarsely": True}, {"again": True, "coarsely": True}]
CASES = [*product(BODIES, WEIGHTS)]


def both(body, weights, seed, domain, **shape):
    folded = Problem(convolutional(body, weights, seed, **shape), domain, "compiled")
    assert is_folded(folded)
    return folded, Problem(convolutional(body, weights, seed, operators=False, **shape), domain, "reference")


def whole(problem, *span, lower_dimensional=False):
    batches = list(Stream(problem, *span, lower_dimensional=lower_dimensional))
    packed, dimensions = zip(*((batch.packed, batch.dimensions) for batch in batches), strict=True)
    return pspace.Batch(problem, np.concatenate(packed), np.concatenate(dimensions))


def listed(batch):
    return [(row.tobytes(), dimension) for row, dimension in zip(batch.packed, batch.dimensions, strict=True)]


def assert_same_geometry(ours, theirs):
    for name in ("packed", "facet_counts", "vertex_counts", "facet_neurons", "neighbours"):
        assert getattr(ours, name).tolist() == getattr(theirs, name).tolist()
    assert (ours.enclosures.columns.walls.masks == theirs.enclosures.columns.walls.masks).all()
    names = ("functions", "volumes", "facet_forms")
    pairs = [(getattr(ours.enclosures, name), getattr(theirs.enclosures, name)) for name in names]
    for first, second in [*pairs, (ours.maxima(outputs=[1, -2]), theirs.maxima(outputs=[1, -2]))]:
        assert ((first.lower <= second.upper) & (second.lower <= first.upper)).all()


@pytest.mark.parametrize("seed", range(2 * len(CASES)))
def test_the_regions_are_those_of_the_reference(seed, monkeypatch):
    fold_small_networks(monkeypatch, **WAYS[seed % 4])
    flat = seed >= len(CASES)
    folded, plain = both(*CASES[seed % len(CASES)], seed, image_slice(seed, 2, "1/6" if flat else "1/3", flat=flat))
    expected = whole(plain, lower_dimensional=True)
    assert listed(whole(folded)) == listed(expected.proper())
    assert listed(whole(folded, lower_dimensional=True)) == listed(expected)


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_the_geometry_is_that_of_the_reference(seed, monkeypatch):
    fold_small_networks(monkeypatch, **WAYS[seed % 3])
    flat = seed % 2 == 0
    assert_same_geometry(
        *map(whole, both(*CASES[seed], seed, image_slice(seed, 2, "1/12" if flat else "1/6", flat=flat)))
    )


def small_ball(body, weights, seed):
    """The least of some wide balls that has a few regions."""
    network = convolutional(body, weights, seed, shape=WIDE_SHAPE)
    balls = (image_ball(seed, Fraction(3, 2) ** step / 800, flat=seed % 4 == 1) for step in range(20))
    return next(ball for ball in balls if len(whole(Problem(network, ball, "compiled"))) > 5)


@pytest.mark.parametrize("seed", [0, 6, 12, 18, 21, 27, 36])
def test_a_wide_ball_has_the_regions_of_the_reference(seed, monkeypatch):
    ball = small_ball(*CASES[seed], seed)
    fold_small_networks(monkeypatch, coarsely=seed == 0)
    folded, plain = both(*CASES[seed], seed, ball, shape=WIDE_SHAPE)
    stop = unpack(whole(folded).packed[:12][-1], folded.neurons) + 1
    expected = whole(plain, 0, stop, lower_dimensional=True)
    assert listed(whole(folded, 0, stop, lower_dimensional=True)) == listed(expected)
    assert listed(whole(folded, 0, stop)) == listed(expected.proper())


@pytest.mark.parametrize("body", ["pooled", "leaky", "concatenated"])
def test_a_wide_ball_has_the_geometry_that_it_has_unfolded(body, monkeypatch):
    """The reference would take minutes for this."""
    network, ball = convolutional(body, "float32", 2, shape=WIDE_SHAPE), small_ball(body, "float32", 2)
    plain = whole(Problem(network, ball, "compiled"))
    tops = plain.maxima(outputs=[1, -2])
    part = restricted(network, ball, f"y0 - 2 * y1 >= {mpq(np.sort(tops.values)[-3:-1].mean())}")
    high, asked = listed(whole(Problem(network, part, "compiled"))), {"domain": ball, "engine": "compiled", "jobs": 1}
    extremes = pspace.measure(network, "max:output=0", **asked).values

    fold_small_networks(monkeypatch)
    problem = Problem(network, ball, "compiled")
    assert is_folded(problem)
    assert problem.derived(Engine).folds.root.rounded.zonotope
    ours = whole(problem)
    assert ours.neighbours.tolist() == plain.neighbours.tolist()
    for first, second in [
        (ours.enclosures.functions, plain.enclosures.functions),
        (ours.maxima(outputs=[1, -2]), tops),
    ]:
        assert ((first.lower <= second.upper) & (second.lower <= first.upper)).all()
    assert listed(whole(Problem(network, part, "compiled"))) == high != []
    assert pspace.measure(network, "max:output=0", **asked).values == extremes


def test_a_box_on_which_most_neurons_change_is_not_folded(monkeypatch):
    fold_small_networks(monkeypatch)
    monkeypatch.setattr(worth, "MOST_VARIABLES", 20)
    network = convolutional("plain", "float32", 0, shape=WIDE_SHAPE)
    assert worth.is_worth_folding(Problem(network, image_ball(0, "1/100")))
    assert not worth.is_worth_folding(Problem(network, image_ball(0, 10)))


@pytest.mark.parametrize("coarsely", [False, True])
def test_a_folded_search_skips_only_regions_below_the_bar(coarsely, monkeypatch):
    fold_small_networks(monkeypatch, coarsely=coarsely)
    folded, plain = both("plain", "float32", 6, image_slice(6, 2, 1))
    regions, mix = whole(plain), vector([1, -2])
    tops = regions.maxima(outputs=mix).lower
    bar = np.sort(tops)[-len(tops) // 8]
    (stream := Stream(folded)).skip_below([mix], [mpq(bar)])
    found = {row for batch in stream for row in listed(batch)}
    assert {row for row, top in zip(listed(regions), tops, strict=True) if top >= bar} <= found
    assert coarsely or len(found) < len(regions) / 2


def test_a_fold_keeps_within_the_memory_budget_or_is_refused(monkeypatch):
    fold_small_networks(monkeypatch)
    monkeypatch.setattr(memory, "UNCOUNTED", 0)
    monkeypatch.setattr("pspace.search.kernel.rounding.require_memory", lambda *_: None)
    monkeypatch.setattr("pspace.search.kernel.memory.require_memory", lambda *_: None)
    network, plane = convolutional("residual", "float32", 2), image_slice(2, 2, 1)
    expected = listed(whole(problem := Problem(network, plane, "compiled")))
    assert problem.derived(Engine).folds.root.stand_in.is_whole
    with memory.searching_within(1000), pytest.raises(pspace.BudgetError, match="folding this network needs") as error:
        whole(Problem(network, plane, "compiled"))
    least = check_size(re.search(r"--memory (\S+)", str(error.value))[1], "it")
    with memory.searching_within(least), pytest.warns(pspace.PspaceWarning, match="a larger --memory would help"):
        assert listed(whole(problem := Problem(network, plane, "compiled"))) == expected
    assert not problem.derived(Engine).folds.root.stand_in.is_whole


@pytest.mark.parametrize("again", [False, True])
def test_a_triangle_under_a_condition(again, monkeypatch):
    fold_small_networks(monkeypatch, again=again)
    corners, network = images(1, 3), convolutional("pooled", "float32", 1)
    triangle = replace(pspace.through(corners, [(0, "inf")]), rows=(vector([-3, -3, 2]),))
    level = network(corners[0] + (corners[1] + corners[2] - 2 * corners[0]) / 6)[0]
    domain = restricted(network, triangle, f"y0 >= {level}")
    ours, theirs = map(whole, both("pooled", "float32", 1, domain))
    assert 5 < len(ours) < len(whole(Problem(network, triangle)))
    assert_same_geometry(ours, theirs)


@pytest.mark.parametrize("where", ["y0 == {}", "2*y0 >= 2*{0} and y0 <= {0}", "y0 >= {0} and y0 <= {0} + 1e-30"])
def test_an_equation_needs_no_exact_steps_and_a_thin_strip_is_not_taken_for_one(where, monkeypatch):
    fold_small_networks(monkeypatch)
    corners, network = images(2, 3), convolutional("residual", "float32", 2)
    level = network(corners[0] + (corners[1] + corners[2] - 2 * corners[0]) / 6)[0]
    domain = restricted(network, pspace.through(corners, [(0, "1/3")]), where.format(level))
    folded, plain = both("residual", "float32", 2, domain)
    found = listed(whole(folded, lower_dimensional=True))
    assert found == listed(whole(plain, lower_dimensional=True))
    assert {dimension for _, dimension in found} == {2 if "1e-30" in where else 1}
    assert bool(folded.derived(Engine).idle[0].abstentions) == ("1e-30" in where)


@pytest.mark.parametrize("again", [False, True])
def test_ranges_splits_and_descents(again, monkeypatch):
    fold_small_networks(monkeypatch, again=again)
    folded, plain = both("residual", "float32", 2, image_slice(2, 2, "2/3"))
    assert folded.derived(Engine).folds.root.stand_in.is_whole != again
    expected, generator = whole(plain), np.random.default_rng(0)
    positions = [unpack(row, folded.neurons) for row in expected.packed]
    near = [position ^ 1 << int(generator.integers(folded.neurons)) for position in positions[::3]]
    cuts = sorted({0, *positions[::5], *near, 1 << folded.neurons})
    assert [row for span in pairwise(cuts) for row in listed(whole(folded, *span))] == listed(expected)

    monkeypatch.setattr("pspace.geometry.stream.BATCH_SECONDS", 0)
    monkeypatch.setattr("pspace.search.kernel.driver.FIRST_EFFORT", 8)
    found, waiting, streams = [], [(0, 1 << folded.neurons)], 0
    while waiting:
        streams += 1
        for batch in (stream := Stream(folded, *waiting.pop())):
            found += listed(batch)
            waiting += filter(None, [stream.split()])
    assert found == listed(expected)
    assert streams > 2

    for most_listed in (0, 1000):
        monkeypatch.setattr("pspace.search.kernel.folded.MOST_LISTED", most_listed)
        packed, weights = descents(folded, 0.4, 0)
        assert {row.tobytes() for row in packed[weights > 0]} <= {row for row, _ in found}
        assert len(found) / 3 < weights.mean() < 3 * len(found)


@pytest.mark.parametrize("definition", ["proper", "affine"])
def test_an_estimate_waits_for_folds_and_counts_their_time(definition, monkeypatch):
    fold_small_networks(monkeypatch, again=True)
    monkeypatch.setattr("pspace.runs.sample.PATIENCE", 0)
    network, plane = convolutional("residual", "float32", 2), image_slice(2, 2, "2/3")
    found = pspace.estimate(network, definition, domain=plane, seconds=0, jobs=1, engine="compiled")
    assert found.descents
    assert found.low <= pspace.count(network, domain=plane).counts["proper"]
    assert 0 < found.phases["folding"] <= found.seconds


@pytest.mark.parametrize("seed", range(6))
def test_a_convolution_and_a_pool_on_a_flat_background_against_the_oracle(seed, monkeypatch):
    fold_small_networks(monkeypatch, **WAYS[seed % 2])
    monkeypatch.setattr(tracer, "LARGE_CONVOLUTION", 0)
    generator = np.random.default_rng(seed)
    taps, bias, last = generator.choice([-1, 1, 2], 2), generator.integers(-1, 2, 1), np.array([[1], [-2]])
    (x,) = (recorder := tracer.Tracer([(1, 1, 7)])).inputs
    x = ops.rectify(windows.convolve(x, taps[None, None], bias, windows.Window([2]), 1))
    network = recorder.network([ops.matmul(windows.max_pool(x, windows.Window([3], [3])), last)])

    sliding = [[0] * k + taps.tolist() + [0] * (5 - k) for k in range(6)]
    layers = [
        (sliding, bias.tolist() * 6, [0] * 6),
        (np.identity(13, int)[7:].tolist(), [0] * 6, oracle.Sizes((3, 3))),
        ([[0] * 13 + [1, -2]], [0], [0]),
    ]
    points = [[0] * 7, [1] * 7, [0, 0, 0, 0, *generator.choice([-1, 1, 2], 2).tolist(), 0]]
    domain = pspace.through(points, [(-1, 1)])
    assert is_folded(Problem(network, domain, "compiled"))
    regions = pspace.regions(network, domain=domain, engine="compiled", lower_dimensional=True)
    assert [region.pattern for region in regions] == sorted(oracle.patterns(layers, Fraction(1), points))
    assert network(points[2]) == from_oracle(layers)(points[2])


@pytest.mark.parametrize(("silent", "regions"), [(0, 1), (1, 4), (2, 7)])
def test_a_layer_whose_weights_are_all_zero(silent, regions, monkeypatch):
    """As a last layer may be before training."""
    monkeypatch.setattr("pspace.search.engines.is_worth_folding", lambda _: True)
    layers = [([[1, 0], [0, 1]], [0, 0]), ([[2, 2]], [-1]), ([[1], [3]], [2, 0])]
    layers[silent] = 0 * np.array(layers[silent][0]), layers[silent][1]
    problem = Problem(network := pspace.Network.from_layers(layers), square := pspace.box([(-1, 1)]), "compiled")
    assert is_folded(problem)
    assert len(whole(problem)) == regions
    assert_same_geometry(whole(problem), whole(Problem(network, square, "reference")))


def test_a_flat_background_needs_no_exact_steps(monkeypatch):
    fold_small_networks(monkeypatch)
    folded, _ = both("pooled", "float32", 4, image_slice(4, 2, "4/5", flat=True))
    stream = Stream(folded)
    assert sum(map(len, stream)) > 10
    assert stream.abstentions <= 1


def test_a_stopped_count_of_a_folded_network_has_a_positive_bound(monkeypatch):
    fold_small_networks(monkeypatch)
    monkeypatch.setattr("pspace.runs.coordinator.GLIMPSE_AFTER", 0.0)
    network, plane = convolutional("residual", "float32", 2), image_slice(2, 2, 1)
    regions, nothing = len(whole(Problem(network, plane, "compiled"))), (pack([], network.neurons), np.zeros(0, int))
    monkeypatch.setattr("pspace.search.kernel.folded.FoldedSearch.pieces", lambda _: repeat(nothing))
    stopped = pspace.count(network, domain=plane, engine="compiled", time_limit=0.5, jobs=1, checkpoint=False)
    assert 1 < stopped.bounds["proper"][0] <= regions


def test_a_level_set_says_that_it_is_not_folded(monkeypatch):
    fold_small_networks(monkeypatch)
    with pytest.warns(pspace.PspaceWarning, match="takes all the neurons"):
        pspace.level_set(convolutional("residual", "float32", 2), 10**6, output=0, domain=image_slice(2, 2, "1/99"))


def test_precision_grows_for_channels_that_are_nearly_dead(monkeypatch):
    fold_small_networks(monkeypatch)
    monkeypatch.setattr("pspace.search.folding.fold.LEAST_BITS", 20)
    folded, plain = both("residual", "badly-scaled", 3, image_slice(3, 2, "1/2"))
    stream = Stream(folded)
    assert sum(map(len, stream)) == len(whole(plain)) > 5
    assert stream.abstentions == 0
    assert folded.derived(Engine).folds.root.stand_in.doubts.max() < 2.0**-40


def test_a_sparse_network_is_folded_and_a_dense_one_is_not(monkeypatch):
    monkeypatch.setattr(worth, "LARGE_SPARSE", 1000)
    places = np.arange(300)
    layers = [(np.ones((300, 2), int), -places), (Matrix.selection(places, 300), [1] * 300), (np.ones((1, 300)), [0])]
    sparse, square = pspace.Network.from_layers(layers), pspace.box([(0, 10)])
    assert is_folded(problem := Problem(sparse, square, "compiled"))
    assert len(whole(problem)) == 20
    assert not worth.is_worth_folding(Problem(sparse, pspace.box([(0, "inf")])))
    layers[1] = np.ones((300, 300)), [1] * 300
    assert not worth.is_worth_folding(Problem(pspace.Network.from_layers(layers), square))


def test_the_library_never_writes_out_a_network_past_the_limit(monkeypatch):
    fold_small_networks(monkeypatch)
    settings = {"domain": image_slice(5, 2, "1/3"), "jobs": 1, "checkpoint": False}
    network, plain = convolutional("pooled", "float32", 5), convolutional("pooled", "float32", 5, operators=False)
    monkeypatch.setattr(operators, "MOST_WRITTEN_OUT", 100)
    monkeypatch.setattr("pspace.search.exact_forms.MOST_TABLED", 0)
    expected = pspace.measure(plain, ["proper", "max:output=0"], engine="reference", **settings)
    found = pspace.measure(network, ["proper", "max:output=0"], engine="compiled", **settings)
    assert (found.counts, found.values) == (expected.counts, expected.values)
    assert pspace.estimate(network, domain=settings["domain"], engine="compiled").regions == found.counts["proper"]
    assert len(pspace.partition(network, domain=settings["domain"], engine="compiled")) == found.counts["proper"]
    with pytest.raises(pspace.InputError, match="convolutions written out"):
        pspace.merged(network)
    with pytest.raises(pspace.InputError, match="plot --decision-boundary"):
        pspace.level_set(network, output=0, domain=settings["domain"])
    with pytest.warns(pspace.PspaceWarning, match="needs a small bounded domain"):
        assert not is_folded(Problem(network, pspace.through(images(5, 2), [(0, "inf")]), "compiled"))
