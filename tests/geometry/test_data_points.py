"""Patterns and distances at data points, against plain passes in fractions."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from convolutional import BODIES, WEIGHTS, convolutional, images
from networks import KINDS, random_layers, random_network

import pspace
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.geometry import passes
from pspace.model.circuit import Circuit
from pspace.model.input_ranges import InputRanges
from pspace.model.network import Layer

NORMS = [1, 2, math.inf]
ABSOLUTE = pspace.Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
fractions = np.vectorize(lambda x: Fraction(*map(int, x.as_integer_ratio())), otypes=[object])


def neurons_at(network, point):
    """Each neuron's gradient, followed by its value."""
    nodes, found = np.column_stack([np.identity(len(point), object), fractions(point)]), []
    for layer in network.hidden:
        rows = fractions(layer.weights.dense()) @ nodes
        rows[:, -1] += fractions(np.array(layer.biases))
        slopes = fractions(np.array(layer.slopes or [0] * layer.width, object))
        nodes = np.vstack([nodes, rows * np.where(rows[:, -1] > 0, 1, slopes)[:, None]])
        found += list(rows)
    return found


def squared_distance(neurons, norm, moving):
    def square(slopes):
        return (slopes @ slopes) if norm == 2 else (max(abs(slopes)) if norm == 1 else sum(abs(slopes))) ** 2

    rows = [row for row in neurons if row[:-1][moving].any()]
    return min((row[-1] ** 2 / square(row[:-1][moving]) for row in rows), default=math.inf)


def assert_right(network, points, along=None, moving=slice(None)):
    exact = [neurons_at(network, point) for point in points]
    assert pspace.patterns_at(network, points).tolist() == [[int(row[-1] > 0) for row in rows] for rows in exact]
    for norm in NORMS:
        found = pspace.boundary_distances(network, points, norm=norm, along=along)
        for neurons, lower, upper in zip(exact, found.lower, found.upper, strict=True):
            true = squared_distance(neurons, norm, moving)
            if true in (0, math.inf):
                assert lower == upper == true
            else:
                assert Fraction(lower) ** 2 <= true <= Fraction(upper) ** 2
                assert upper - lower <= 1.001e-4 * upper


def awkward_points(layers, seed):
    """Random ones, whole ones, and ones that are a rounding away from a hyperplane."""
    generator, (weights, biases) = np.random.default_rng(seed), layers[0]
    points = generator.normal(size=(len(weights), weights.shape[1]))
    steps = (np.vecdot(points, weights) + biases) / np.maximum(np.vecdot(weights, weights), 1e-30)
    return np.vstack([points, generator.integers(-1, 2, points.shape), points - steps[:, None] * weights])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("seed", "numbers"), [(0, 1 << 18), (1, 8)])
def test_patterns_are_exact_and_distances_are_enclosed(kind, seed, numbers, monkeypatch):
    monkeypatch.setattr(passes, "NUMBERS", numbers)
    monkeypatch.setattr("pspace.geometry.data_points.NUMBERS", numbers * 8)
    layers = random_layers((3, 5, 6, 4, 1), seed, kind)
    network, points = pspace.Network.from_layers(layers), awkward_points(layers, seed)
    assert_right(network, points)
    assert_right(network, points[:8], pspace.box([(0, 1), (2, 2), (0, "inf")]), [0, 2])


def test_slopes_and_skip_connections():
    generator = np.random.default_rng(1)
    layers = [
        Layer(Matrix.of(generator.normal(size=(width, nodes))), vector(generator.normal(size=width)), vector(slopes))
        for width, nodes, slopes in [(3, 2, ["1/10", -30, 0]), (2, 5, [2, "1/3"]), (2, 7, []), (1, 9, [])]
    ]
    assert_right(pspace.Network(2, tuple(layers[:3]), layers[3]), generator.normal(size=(40, 2)))


def test_depth_that_uses_up_the_floats():
    assert_right(random_network((2, *[8] * 40, 1), 0), np.random.default_rng(0).normal(size=(2, 2)))


@pytest.mark.parametrize("weight", ["1e400", "1e-400", "1e200", "1e-200"])
def test_weights_outside_the_range_of_floats(weight):
    layers = [([[weight, 0], [0, weight]], [weight, 0]), ([[weight, "-" + weight]], [0]), ([[1]], [0])]
    assert_right(pspace.Network.from_layers(layers), np.array([[3.0, 3.5], [-1, 2], [1, -2], [0.25, 7]]))


def test_gradients_that_cancel_make_no_boundary():
    layers = [([[1], [1]], [0, 0]), ([["1/3", "-1/3"]], [0]), ([[1]], [0])]
    assert_right(pspace.Network.from_layers(layers), np.array([[5.0]]))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_along_a_slanted_slice(norm, dimension, monkeypatch):
    optimize, generator = pytest.importorskip("scipy.optimize"), np.random.default_rng(dimension)
    network, corners = random_network((5, 4, 4, 1), 1), generator.normal(size=(dimension + 1, 5))
    directions, points = (corners[1:] - corners[0]).T, generator.normal(size=(4, 5))

    def distance(row):
        if norm == 2:
            return abs(row[-1]) / np.linalg.norm(row[:-1] @ np.linalg.qr(directions)[0])
        sizes = np.identity(5) if norm == 1 else np.ones((5, 1))
        costs = np.r_[np.zeros(dimension), np.ones(sizes.shape[1])]
        limits = np.block([[directions, -sizes], [-directions, -sizes]])
        equation = [np.r_[row[:-1] @ directions, np.zeros(sizes.shape[1])]]
        return optimize.linprog(costs, limits, np.zeros(10), equation, [row[-1]], bounds=(None, None)).fun

    expected = [min(distance(row.astype(float)) for row in neurons_at(network, x) if row[:-1].any()) for x in points]
    for width in (1e-4, -1e-3):  # the second sends every nearest neuron to exact arithmetic
        monkeypatch.setattr("pspace.geometry.data_points.WIDTH", width)
        found = pspace.boundary_distances(network, points, norm=norm, along=pspace.through(corners))
        np.testing.assert_allclose(found.values, expected, rtol=1e-7)


def test_ordinary_points_need_no_exact_arithmetic(monkeypatch):
    monkeypatch.setattr(Circuit, "__init__", None)
    images = np.random.default_rng(0).random((50, 1, 8, 8), np.float32)
    assert pspace.boundary_distances(random_network((64, 32, 32, 10), 0), images).shape == (50,)


def test_points_as_people_hold_them():
    network, images = random_network((4, 6, 5, 1), 0), np.random.default_rng(0).integers(-9, 9, (7, 2, 2))
    expected = [list(pspace.region_at(network, image).pattern) for image in images]
    forms = [images, images.tolist(), list(images), images.astype(np.float16), images.astype(str), images.astype(">f8")]
    for points in [*forms, np.asfortranarray(images), images.astype(np.longdouble)]:
        assert pspace.patterns_at(network, points).tolist() == expected
    assert pspace.patterns_at(network, images[0]).tolist() == expected[:1]
    assert pspace.patterns_at(network, []).shape == (0, 11)
    assert pspace.boundary_distances(network, images[:0]).shape == (0,)
    step = pspace.Network.from_layers([([[1]], [-(2**60)]), ([[1]], [0])])
    assert pspace.patterns_at(step, np.array([2**60, 2**60 + 1])).tolist() == [[0], [1]]


def test_tensors_even_where_subnormals_are_flushed():
    torch = pytest.importorskip("torch")
    points = torch.tensor([[1e-40], [-1e-40], [0], [2]], requires_grad=True)
    torch.set_flush_denormal(True)
    try:
        found = [pspace.patterns_at(ABSOLUTE, each).tolist() for each in (points, list(points))]
    finally:
        torch.set_flush_denormal(False)
    assert found == [[[1, 0], [0, 1], [0, 0], [1, 0]]] * 2
    assert pspace.boundary_distances(ABSOLUTE, points[3:].bfloat16()).values.tolist() == pytest.approx([2])


def test_nowhere_to_go_and_nothing_to_meet():
    assert pspace.boundary_distances(ABSOLUTE, [1], along=pspace.box([(0, 0)])).values.tolist() == [math.inf]
    assert pspace.boundary_distances(pspace.Network.from_layers([([[1]], [0])]), [1]).lower.tolist() == [math.inf]


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.zeros((3, 5)), {}, r"needs 20 numbers.*\(3, 5\)"),
        ([[0] * 20, [0] * 19], {}, "needs 20 numbers"),
        ([np.zeros(20), np.zeros(19)], {}, "one shape"),
        (np.array([[0] * 20, [np.nan] * 20]), {}, "point 1: nan is not a finite number"),
        ([[0] * 19 + [math.nan]], {}, "point 0: nan is not a finite number"),
        ([["one"] * 20], {}, "point 0: 'one'"),
        (None, {}, "needs 20 numbers"),
        (np.zeros(20), {"norm": 3}, "choose 1, 2 or inf"),
        (np.zeros(20), {"along": [(0, 1)]}, "expected a Domain"),
        (np.zeros(20), {"norm": 1, "along": pspace.through(np.random.default_rng(0).random((9, 20)))}, "the norm 2"),
    ],
)
def test_bad_input_is_named(points, options, message):
    with pytest.raises(pspace.InputError, match=message):
        pspace.boundary_distances(random_network((20, 2, 1), 0), points, **options)


def test_a_point_outside_the_ranges_of_a_file_is_refused():
    clamped = replace(ABSOLUTE, input_ranges=InputRanges(pspace.box([(-1, 1)]).sides))
    with pytest.raises(pspace.DomainError, match="point 1 leaves the range"):
        pspace.patterns_at(clamped, [1, 1.5])


@pytest.mark.parametrize("seed", range(len(BODIES)))
def test_convolutions_are_not_written_out(seed, monkeypatch):
    network, plain = (convolutional(BODIES[seed], WEIGHTS[seed % 5], seed, operators=kept) for kept in (True, False))
    points = np.vstack([images(seed, 2) + np.random.default_rng(seed).random(32) / 9, images(seed, 2, flat=True)])
    monkeypatch.setattr("pspace.exact.operators.MOST_WRITTEN_OUT", 0)
    expected = [list(pspace.region_at(plain, point).pattern) for point in points]
    assert pspace.patterns_at(network, points).tolist() == expected
    if not network.maxima:
        assert_right(plain, points[1:3])

    def assert_alike(**options):
        ours, theirs = (pspace.boundary_distances(each, points, **options) for each in (network, plain))
        assert ((ours.lower <= theirs.upper) & (theirs.lower <= ours.upper)).all()
        np.testing.assert_allclose(ours.values, theirs.values, rtol=2e-4)

    assert_alike()
    monkeypatch.setattr("pspace.geometry.data_points.MOST_GRADIENTS", -1)
    for norm in NORMS:
        assert_alike(norm=norm, along=pspace.through(images(9, 3)))
    assert_alike(along=pspace.box([(0, int(k % 3 == 0)) for k in range(32)]))
    monkeypatch.setattr("pspace.geometry.data_points.MOST_DIRECTIONS", 31)
    monkeypatch.setattr("pspace.geometry.data_points.MOST_PRODUCTS", 10)
    with pytest.raises(pspace.InputError, match="give along= a slice of at most 31"):
        pspace.boundary_distances(network, points)
