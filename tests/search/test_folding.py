"""Folded problems against the reference engine on written-out convolutions, and against the oracle."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import oracle
import pytest
from convolutional import BODIES, WEIGHTS, convolutional, fold_small_networks, image_slice, images
from networks import from_oracle

import pspace
from pspace.exact import operators
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing import tracer, windows
from pspace.geometry.stream import Stream
from pspace.model.domain import restricted
from pspace.model.patterns import unpack
from pspace.model.problem import Problem
from pspace.search.descents import descents
from pspace.search.engines import Engine, is_folded
from pspace.search.folding import worth

WAYS = [{}, {"again": True}, {"coarsely": True}, {"again": True, "coarsely": True}]
CASES = [*product(BODIES, WEIGHTS)]


def both(body, weights, seed, domain):
    folded = Problem(convolutional(body, weights, seed), domain, "compiled")
    assert is_folded(folded)
    return folded, Problem(convolutional(body, weights, seed, operators=False), domain, "reference")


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

    packed, weights = descents(folded, 0.4, 0)
    assert {row.tobytes() for row in packed[weights > 0]} <= {row for row, _ in found}
    assert len(found) / 3 < weights.mean() < 3 * len(found)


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


def test_a_flat_background_needs_no_exact_steps(monkeypatch):
    fold_small_networks(monkeypatch)
    folded, _ = both("pooled", "float32", 4, image_slice(4, 2, "4/5", flat=True))
    stream = Stream(folded)
    assert sum(map(len, stream)) > 10
    assert stream.abstentions <= 1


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
    with pytest.warns(pspace.PspaceWarning, match="needs a small bounded domain"):
        assert not is_folded(Problem(network, pspace.through(images(5, 2), [(0, "inf")]), "compiled"))
