"""The built-in measures, against a separate exact computation."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
import oracle
import pytest
from gmpy2 import mpq
from networks import KINDS, random_layers, random_network
from pspace_plugins.lipschitz.spectral import enclosed_spectral_norms, spectral_norm

import pspace
from pspace.testing import check_definition

NORMS = {"lipschitz:norm=1": 1, "lipschitz:norm=2": 2, "lipschitz:norm=inf": math.inf}
ALL = ["volume", "max:output=1", "min:output=1", *NORMS, "volume-histogram", "facet-histogram"]
SLICES = {
    "box": oracle.whole_space(2),
    "skewed": [[1, 0], [3, 1], [0, 2]],
    "slanted": [[0, 1, 0, 0, 1], [1, 0, 2, 0, 1], [-1, 2, 1, 3, 1]],
}
ABSOLUTE = pspace.Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])


def fractions(numbers):
    return np.frompyfunc(lambda a: Fraction(*map(int, a.as_integer_ratio())), 1, 1)(np.array(numbers, object))


def length(vector, p):
    """For the norm 2, its square."""
    return max(map(abs, vector)) if p == math.inf else sum(abs(a) ** p for a in vector)


def forward(layers, point):
    for weights, biases in layers:
        sums = fractions(weights) @ point + fractions(biases)
        point = np.maximum(sums, 0)
    return sums


def steepest_ratio(slopes, directions, p):
    """The ratio is greatest on a line where enough inputs vanish, or have equal sizes."""
    normals = [*directions.T, *(a + sign * b for a, b in combinations(directions.T, 2) for sign in (1, -1))]
    lines = (
        [np.array([b, -a]) for a, b in normals]
        if len(directions) == 2
        else [a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]] for a, b in combinations(normals, 2)]
    )
    return max(length(slopes @ u, p) / length(u @ directions, p) for u in lines if u.any())


def exceeds(bound, slopes, directions, strictly):
    """Whether a bound is at or above the spectral norm: a quadratic form is then positive, by its pivots."""
    form = Fraction(bound) ** 2 * (directions @ directions.T) - slopes.T @ slopes
    while len(form):
        pivot = form[0, 0]
        if pivot < 0 or (pivot == 0 and (strictly or form[0].any())):
            return False
        form = form[1:, 1:] - np.outer(form[0, 1:], form[0, 1:]) / (pivot or 1)
    return True


def check_lipschitz(result, layers, pieces, directions):
    for label, p in NORMS.items():
        (lower, upper), witness = fractions(result.values[label]), result.witnesses[label]
        if p == 2:
            assert all(exceeds(upper, slopes, directions, False) for slopes in pieces)
            assert not all(exceeds(lower, slopes, directions, True) for slopes in pieces)
            assert upper - lower <= upper / 10**15
        else:
            assert lower == upper == max(steepest_ratio(slopes, directions, p) for slopes in pieces)
        point, step = fractions(witness["point"]), fractions(witness["direction"]) / 10**200
        assert np.linalg.matrix_rank(np.array([*directions, witness["direction"]], float)) == len(directions)
        ratio = length(forward(layers, point + step) - forward(layers, point), p) / length(step, p)
        assert lower**2 * (1 - Fraction(1, 10**12)) <= ratio <= upper**2 if p == 2 else ratio == lower


@pytest.mark.parametrize("where", SLICES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_measure_on_a_plane(kind, where):
    points = SLICES[where]
    layers = random_layers((len(points[0]), 4, 4, 3), len(where), kind)
    directions = fractions(points[1:]) - points[0]
    regions = oracle.proper_regions(oracle.as_chain(layers), 2, points)
    corners = [oracle.vertices(walls) for walls, _ in regions]
    heights = [np.dot(forms[1], (*v, 1)) for (_, forms), own in zip(regions, corners, strict=True) for v in own]
    (a, b), (_, c) = directions @ directions.T
    squares = [oracle.hull_area(own) ** 2 * (a * c - b * b) for own in corners]

    network, domain = pspace.Network.from_layers(layers), pspace.through(points, [(-2, 2)])
    result, other = (pspace.measure(network, ALL, domain=domain, jobs=1, engine=e) for e in ("compiled", "reference"))
    assert (result.witnesses, result.bins) == (other.witnesses, other.bins)
    assert result.values | {"volume": None} == other.values | {"volume": None}
    for lower, upper in fractions([result.values["volume"], other.values["volume"]]):
        assert lower**2 <= 256 * (a * c - b * b) <= upper**2
        assert upper - lower < lower / 10**6
    for label, truth in {"max": max(heights), "min": min(heights)}.items():
        assert result.values[label] == (truth, truth)
        assert forward(layers, fractions(result.witnesses[label]["point"]))[1] == truth
    check_lipschitz(result, layers, [np.array(forms)[:, :-1] for _, forms in regions], directions)
    assert {each.lower: each.regions for each in result.bins["facet-histogram"] if each.regions} == Counter(
        map(len, corners)
    )
    assert result.counts["volume-histogram"] == len(regions)
    for lower, upper, number in result.bins["volume-histogram"]:
        assert number == sum(lower**2 <= square < upper**2 for square in squares)


@pytest.mark.parametrize("kind", ["random", "ternary", "one-ulp", "badly-scaled"])
def test_lipschitz_on_an_unbounded_slice_of_three_dimensions(kind):
    points = [[0, 0, 0, 1], [1, 0, 2, 1], [0, 1, -1, 2], [2, 1, 1, 4]]
    layers = random_layers((4, 3, 2, 3), 5, kind)
    pieces = {
        tuple(form[:-1] for form in forms) for _, forms in oracle.proper_regions(oracle.as_chain(layers), None, points)
    }
    domain = pspace.through(points, [(None, None)])
    result = pspace.measure(pspace.Network.from_layers(layers), list(NORMS), domain=domain, jobs=1, engine="reference")
    check_lipschitz(result, layers, list(map(np.array, pieces)), fractions(points[1:]) - points[0])


@pytest.mark.parametrize("scale", [1e-170, 1e-30, 1, 1e30, 1e170])
@pytest.mark.parametrize("shape", [(1, 3), (3, 2), (3, 3)])
def test_enclosed_spectral_norms_hold_for_near_ties(shape, scale):
    generator = np.random.default_rng(0)
    rotations = np.linalg.qr(generator.normal(size=(30, 3, 3)))[0][:, : shape[0], : shape[1]]
    floats = scale * rotations * generator.choice([1, 1 + 1e-15, 1 - 1e-7, 0.9, 0.1, 0], (30, 1, shape[1]))
    errors = abs(floats) * generator.choice([0, 1e-13], (30, 1, 1))
    found = enclosed_spectral_norms(pspace.Enclosure(floats, errors))
    truths = fractions(floats) + fractions(errors * np.sign(floats))
    for truth, lower, upper in zip(truths, found.lower, found.upper, strict=True):
        assert upper == math.inf or exceeds(upper, truth, np.eye(shape[1], dtype=int), False)
        assert lower <= 0 or not exceeds(lower, truth, np.eye(shape[1], dtype=int), True)
    if 1e-100 < scale < 1e100:
        largest = np.linalg.norm(floats, 2, axis=(1, 2))
        assert (found.upper < found.lower.max())[largest < 0.5 * largest.max()].all()


def test_spectral_norms_compare_exactly():
    def norm(*rows):
        return spectral_norm(np.array(rows, object) * mpq(1), np.array([mpq(1)] * len(rows[0])))

    hair = mpq(1, 10**80)
    assert norm([1, 1], [0, 1]) == norm([1, 0, 0], [0, 0, 1], [0, 1, 1])  # the golden ratio
    assert norm([1, 1], [0, 1 - hair]) < norm([1, 1], [0, 1]) < norm([1, 1], [hair, 1])
    assert norm([3, -4], [4, 3]) == 5 < norm([5, hair], [0, 5]) < 5 + hair < math.inf
    assert norm([0, 0], [0, 0]) == 0 < norm([1, 1])


def test_infinite_values_and_zeros_are_exact():
    result = pspace.measure(ABSOLUTE, ["max", "min", "lipschitz"], jobs=1)
    assert result.values == {"max": (math.inf, math.inf), "min": (0, 0), "lipschitz": (1, 1)}
    assert result.witnesses["max"] == {"pattern": (0, 1)}
    point = pspace.measure(ABSOLUTE, ["max", *NORMS], domain=pspace.box([(3, 3)]), jobs=1)
    assert point.values == {"max": (3, 3)} | dict.fromkeys(NORMS, (0, 0))


def test_directions_that_the_search_leaves_out_still_count():
    network = pspace.Network.from_layers([([[1] * 16], [0]), ([[-2]], [1])])
    result = pspace.measure(network, ["max", "min", *NORMS], jobs=1)
    assert [lower for lower, _ in result.values.values()] == [1, -math.inf, 2, 8, 32]


def test_stops_and_workers_change_nothing(tmp_path):
    network, settings = random_network((2, 8, 8, 2), 3), {"domain": pspace.box([(-2, 2)]), "engine": "reference"}
    truth, stops = pspace.measure(network, ALL, jobs=1, **settings), 0
    while not (
        result := pspace.measure(network, ALL, jobs=1, time_limit=0, checkpoint=tmp_path / "run", **settings)
    ).complete:
        stops += 1
        for label, (lower, upper) in result.values.items():
            assert lower is None or lower <= truth.values[label][0]
            assert upper is None or upper >= truth.values[label][1]
            assert None in (lower, upper)
    assert stops > 1
    assert result == truth == pspace.measure(network, ALL, checkpoint=tmp_path / "run", **settings)
    assert pspace.measure(network, ALL, jobs=2, **settings) == truth


@pytest.mark.parametrize("name", ALL)
def test_a_measure_passes_the_check_for_plugins(name):
    assert check_definition(name)


@pytest.mark.parametrize(
    ("name", "inputs", "domain", "message"),
    [
        ("volume", 2, None, "volume is infinite"),
        ("volume-histogram", 2, pspace.box([(0, None)]), "volume is infinite"),
        ("volume", 13, pspace.box([(0, 1)]), "limited to 12 dimensions"),
        ("volume-histogram:base=1", 2, pspace.box([(0, 1)]), "base"),
        ("max:output=2", 2, None, "no output 2; its outputs are 0 to 1"),
        ("min:output=-1", 2, None, "no output -1"),
        ("lipschitz:norm=3", 2, None, "choose 1, 2 or inf"),
        ("lipschitz:norm=1", 300, pspace.through(np.random.default_rng(0).random((4, 300))), "too many vertices"),
        ("lipschitz:norm=inf", 300, pspace.through(np.random.default_rng(0).random((6, 300))), "too many vertices"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_the_run(name, inputs, domain, message, tmp_path):
    with pytest.raises(pspace.InputError, match=message):
        pspace.measure(random_network((inputs, 3, 2), 0), [name], domain=domain, checkpoint=tmp_path / "run")
    assert not list(tmp_path.iterdir())
