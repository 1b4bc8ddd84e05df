"""The bounds on which folding rests, against exact arithmetic, at precisions so low that each error term matters."""

import math
from itertools import product

import numpy as np
import pytest
from convolutional import BODIES, convolutional, fold_small_networks, image_slice
from gmpy2 import mpq

import pspace
from pspace.exact import fixed_point
from pspace.exact.convolution import Convolution
from pspace.exact.enclosure import Enclosure
from pspace.exact.fixed_point import FixedPoint, Multiplier, total
from pspace.exact.matrix import Matrix
from pspace.model.maxima import Maxima
from pspace.model.problem import Problem
from pspace.search.folding import layers
from pspace.search.folding.fold import Folder
from pspace.search.folding.layers import Rows, classes
from pspace.search.folding.screening import Reach, screen_maxima, screen_neurons
from pspace.search.kernel.coordinates import cube
from pspace.search.kernel.residues import IntegerForms
from pspace.search.kernel.rounding import round_problem

rational = np.frompyfunc(mpq, 1, 1)


@pytest.fixture(autouse=True)
def _no_bits_to_spare(monkeypatch):
    monkeypatch.setattr(fixed_point, "EXACT_BONUS", 0)


def assert_holds(found, truth):
    held = found.integers() * mpq(2) ** found.exponent
    assert (abs(held - truth).sum(axis=1) <= rational(found.errors)).all()
    assert (np.maximum(abs(held).sum(axis=1), abs(truth).sum(axis=1)) <= rational(found.sizes)).all()


def integers(generator, shape, limbs, worst):
    """The `worst` have large limbs of one sign, so that what is left out adds up."""
    digits = generator.integers(32000 if worst else -32768, 32768, (limbs, *shape)).astype(object)
    return sum(digit << 16 * place for place, digit in enumerate(digits))


@pytest.mark.parametrize("seed", range(120))
def test_fixed_point_products_and_sums_are_within_their_bounds(seed):
    generator, worst = np.random.default_rng(seed), seed % 2
    first, second, bits = generator.choice([3, 20, 45, 300], 3).tolist()
    taps, (ours, theirs) = int(generator.choice([1, 2, 3, 40])), generator.choice([1, 1, 2**70, 3, 7**30], 2).tolist()
    filters = integers(generator, (2, 2, taps), generator.integers(1, 7), worst)
    values = integers(generator, (5, 2), generator.integers(1, 7), worst)
    if seed % 3 == 0:
        filters[0, 0], values[0], values[1] = 1, 0, values[1] >> 60
    convolution = Convolution(filters, ours, generator.integers(-1, 5, (2, taps, 3)))
    truth = values * mpq(1, theirs)
    assert_holds(rounded := FixedPoint.of(values, theirs, first), truth)
    truth = Matrix.summing((12, 5), *convolution.entries(), ours).dense() @ truth
    assert_holds(found := Multiplier(convolution, second).times(rounded), truth)
    assert_holds(found.measured(found.floats()), truth)
    biases = integers(generator, (12, 1), 5, worst)
    truth[:, :1] += biases * mpq(1, 3 << seed)
    assert_holds(total([found, FixedPoint.of(biases, 3 << seed, first)], bits), truth)


@pytest.mark.parametrize("coarse", ["weights", "products"])
def test_fixed_point_products_bound_each_loss_alone(coarse):
    generator = np.random.default_rng(0)
    for bits in range(2, 34):
        filters, values = integers(generator, (1, 1, 3), 5, True), integers(generator, (3, 1), 5, True)
        multiplier = Multiplier(
            Convolution(filters, 1, np.arange(3).reshape(1, 3, 1)), bits if coarse == "weights" else 300
        )
        multiplier._bits = bits if coarse == "products" else 300
        assert_holds(multiplier.times(FixedPoint.of(values, 1, 300)), filters[0] @ values)


def test_fixed_point_bounds_survive_underflow_and_refuse_overflow():
    tiny, ones = np.array([[1, 0]], object), np.ones((1, 1, 1), object)
    found = Multiplier(Convolution(ones, 3 << 900, np.zeros((1, 1, 1), int)), 20).times(
        FixedPoint.of(tiny, 1 << 900, 20)
    )
    assert_holds(found, tiny * mpq(1, 3 << 1800))
    with pytest.raises(OverflowError):
        Multiplier(Convolution(ones << 200, 1, np.zeros((1, 1, 1), int)), 20).times(FixedPoint.of(tiny << 200, 1, 20))


def test_a_hash_makes_no_rows_alike():
    a, b = np.random.default_rng(0).integers(1 << 64, size=2, dtype=np.uint64)
    assert classes(np.array([[b, 0], [0, a], [b, 0]], np.uint64)).tolist() == [0, 1, 0]


def test_only_opposite_weights_cancel_rows_that_are_alike():
    rows = Rows.of(Matrix.over(np.array([[1], [1], [2]]), 3), 20)
    found = layers._product_with(Matrix.of([[1, -1, 0], [1, -2, 0], [1, 0, -1], [2, -1, 0]]), 20)(rows)
    assert found.names[0] == 0
    assert len({0, *found.names[1:]}) == 4


@pytest.mark.parametrize("seed", range(20))
def test_the_reach_of_forms_holds_their_values(seed):
    generator = np.random.default_rng(seed)
    points = Enclosure(generator.uniform(-0.9, 0.9, (3, 3)), np.full((3, 3), 0.1 * (seed % 2)))
    lows = generator.uniform(-1, 0, 2)
    reach = Reach(points, lows, lows + (seed % 4 > 1))
    forms, errors = generator.normal(size=(30, 5)), generator.random(30) * (seed % 3 == 2)
    forms[:15, 0] -= forms[:15] @ [*points.values[0], *lows] / points.values[0, 0]  # so that only rounding is left
    lower, upper = map(rational, reach.of(forms, errors))
    for point, signs, ends in product(range(3), product((-1, 1), repeat=3), product(*zip(*reach[1:], strict=True))):
        place = np.append(rational(points.values[point]) + rational(points.errors[point]) * signs, rational(ends))
        values, doubts = rational(forms) @ place, rational(errors) * abs(place).max()
        assert (lower <= values - doubts).all()
        assert (values + doubts <= upper).all()


def screened(numerators, errors, maxima=None):
    """On a line from -1 to 1, with a variable from 0 to 1 and another from -1 to 1."""
    numbers, names = Rows.of(Matrix.of(numerators), 60)
    rows = Rows(FixedPoint(numbers.limbs, numbers.exponent, np.array(errors, float), numbers.sizes + errors), names)
    reach = Reach(Enclosure(np.array([[1.0, 0]]), np.array([[0, 1.0]])), np.array([0, -1.0]), np.ones(2))
    if maxima:
        return screen_maxima(rows, numbers.floats(), reach, Maxima.of_sizes(np.array(maxima)), opens_first=False)
    return screen_neurons(rows, numbers.floats(), reach, opens_first=False)


def test_screening_closes_only_the_neurons_that_it_must():
    rows = [[2, 1, 0, 0], [3, 1, 0, 0], [-2, 1, 0, 0], [0, 0, 0, 0], [0, 0, -1, 0], [0, 0, -2, 0], [0, 0, 0, -1]]
    found = screened(rows, [0, 2, 0, 0, 0, 0.5, 0])
    assert found.bits.tolist() == [True, *[False] * 6]
    assert (found.units.ravel().tolist(), found.zeros.tolist()) == ([1, 4, 5, 6], [3])
    assert (found.highs > 0).tolist() == [True, False, True, True]


def test_screening_closes_only_the_maxima_that_it_must():
    low, high = [0, 5, 0, 0], [1, 5, 0, 0]
    found = screened([high, low, high, [2, 5, 0, 0], low, high, low], [0, 0, 0, 2.5, 0, 0, 1.5], [3, 2, 2])
    assert np.flatnonzero(found.bits).tolist() == [2]
    assert (found.units.tolist(), found.shadows.tolist()) == ([[3, 4], [5, 6]], [[0], [2]])


def coarse(body, monkeypatch, side="1/7"):
    fold_small_networks(monkeypatch, coarsely=True)
    problem = Problem(convolutional(body, "float32", 3), image_slice(3, 2, side, flat=body == "grouped"))
    folder = Folder(problem)
    return problem, folder, folder.fold(folder.cube.points, 0)


@pytest.mark.parametrize("body", BODIES)
def test_a_stand_in_is_within_its_doubts_under_any_pattern(body, monkeypatch):
    problem, _, stand_in = coarse(body, monkeypatch, 1)
    generator, places = np.random.default_rng(0), stand_in.places
    change = cube(stand_in).change.dense()
    for _ in range(6):
        small = generator.integers(0, 2, stand_in.neurons).astype(np.uint8)
        if maxima := stand_in.network.maxima:
            small[maxima.entries] = maxima.winners(generator.random(len(maxima.entries)))
        forms = np.concatenate(problem.circuit.forms(places.bits(small[None])[0]))
        forms, nodes = forms[[*places.kept, -2, -1]], np.identity(3, object)[:2]
        for layer in (*stand_in.network.hidden, stand_in.network.output):
            own = np.arange(len(nodes) - 2, len(nodes) - 2 + layer.width)
            missed = forms[own] - layer.weights.dense() @ nodes - np.outer(layer.biases, [0, 0, 1])
            assert (abs(missed @ change).sum(axis=1) <= rational(stand_in.doubts[own])).all()
            gains = np.where(small.take(own, mode="clip"), 1, np.array(layer.slopes or 0, object))
            nodes = np.vstack([nodes, forms[own] * gains[:, None]])
        assert (abs(missed) <= rational(stand_in.output_errors(own).errors)).all()


@pytest.mark.parametrize("body", BODIES)
def test_a_stand_in_has_the_bits_that_it_leaves_out(body, monkeypatch):
    problem, _, stand_in = coarse(body, monkeypatch)
    assert stand_in.neurons < problem.neurons
    for point in product([mpq(k, 35) for k in range(6)], repeat=2):
        bits = np.array([problem.circuit.pattern_at(point)], np.uint8)
        assert (stand_in.places.bits(bits[:, stand_in.places.kept]) == bits).all()


def test_the_first_columns_give_the_inputs_and_lie_within_the_points_of_the_cube():
    box = pspace.box([("1/3", "1/2"), (-5, "7/255"), (0, 4)])
    problem = Problem(pspace.Network.from_layers([(np.identity(3), [0] * 3), ([[1, 1, 1]], [0])]), box)
    around = Folder(problem).cube
    for corner in product(*box.sides):
        columns = around.to_columns.dense() @ np.array([*corner, 1])
        assert (around.inputs.dense() @ columns).tolist() == list(corner)
        assert ((around.points.lower <= columns) & (columns <= around.points.upper) & (abs(columns) <= 1)).all()


def test_a_bar_is_lowered_by_the_doubts_of_its_outputs(monkeypatch):
    _, _, stand_in = coarse("residual", monkeypatch, 1)
    first, second = map(mpq, stand_in.doubts[-2:])
    _, bars = stand_in.with_lower_bars([(mpq(1), mpq(-2))] * 2, [mpq(5), -math.inf])
    assert bars == [5 - first - 2 * second, -math.inf]
    assert first > 0 < second


def test_the_kernel_is_told_of_the_doubts(monkeypatch):
    _, _, stand_in = coarse("pooled", monkeypatch)
    rounded = round_problem(stand_in, coordinates := cube(stand_in))
    forms, doubtful = IntegerForms(stand_in, coordinates), stand_in.doubts > 0
    first = forms.count - len(doubtful)
    for layer, stage in zip(rounded.layers, stand_in.circuit.hidden, strict=True):
        for row, neuron in enumerate(range(stage.first, stage.first + stage.width)):
            error = mpq(layer.direct[row // 8, -1, row % 8]) * mpq(2) ** int(rounded.exponents[neuron])
            assert error >= mpq(stand_in.doubts[neuron]) * stage.scale
            if doubtful[neuron]:
                assert row in stage.direct.rows
            doubtful[neuron] |= doubtful[stage.reads.columns[stage.reads.rows == row]].any()
    assert (doubtful & (stand_in.doubts == 0)).any()
    assert (forms.bits[first:][doubtful] > 4 * math.log2(2**23) * forms.most_groups).all()
