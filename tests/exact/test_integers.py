"""The quick ways to multiply matrices and to make slices, against Python's own fractions."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from networks import random_network

import pspace
from pspace.exact import integers
from pspace.exact.limbs import inner_products
from pspace.exact.matrix import Matrix
from pspace.model.problem import Problem
from pspace.runs.identity import domain_data


def extremes(shape, bits, seed, density=1.0):
    """Integers of which many are at the ends of what so many bits hold."""
    generator = np.random.default_rng(seed)
    choices = [(1 << bits) - 1, -(1 << bits), 1 << bits >> 1, -1, int.from_bytes(generator.bytes(40)) >> (320 - bits)]
    picked = np.array(choices, object)[generator.integers(0, len(choices), shape)]
    return picked * (generator.random(shape) < density)


@pytest.mark.parametrize("density", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("shape", [(5, 100, 3), (2, 3, 4), (20, 20, 20), (0, 40, 2)])
@pytest.mark.parametrize("bits", [1, 15, 16, 47, 48, 63, 64, 100, 191, 192])
def test_products_are_exact(bits, shape, density):
    left, right = extremes(shape[:2], bits, 0, density), extremes(shape[1:], 192 - bits, 1)
    product, truth = Matrix.over(left, 3) @ Matrix.over(right, 5), Matrix.over(left @ right, 15)
    assert all(map(np.array_equal, product.__reduce__()[1], truth.__reduce__()[1]))
    assert set(map(type, product.numerators)) <= {int}


def test_the_longest_sum_of_limbs_is_not_rounded():
    limbs = np.full((1, 1, 2 * integers.LONGEST_SUM), 2.0**integers.LIMB_BITS - 1)
    half, square = limbs[..., 1 : integers.LONGEST_SUM], int(limbs.max()) ** 2
    assert inner_products(half, half).item() == half.size * square
    assert int(np.vecdot(limbs[..., 1:], limbs[..., 1:]).item()) != (limbs.size - 1) * square


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("power", range(5, 70, 2))
def test_floats_that_nearly_fill_a_machine_word(power, kind):
    values = np.array([[np.nextafter(kind(2.0**power), kind(0)), -(2.0**power), 0.25, 0]], kind)
    assert Matrix.of(values).dense()[0].tolist() == [Fraction(float(value)) for value in values[0]]


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_slice_is_the_same_from_floats_as_from_fractions(kind):
    points = np.random.default_rng(0).normal(size=(3, 64)).astype(kind) * (np.arange(64) % 3 > 0)
    exact = [[Fraction(float(x)) for x in point] for point in points]
    directions = tuple(tuple(b - a for a, b in zip(exact[0], point, strict=True)) for point in exact[1:])
    plain = pspace.Domain(((0, 1),), origin=tuple(exact[0]), directions=directions)
    network = random_network((64, 8, 4, 1), 0)
    first = network.hidden[0]
    truth = first.weights.dense() @ np.array([*directions, exact[0]], object).T
    truth[:, -1] += first.biases
    for domain in (pspace.through(points.reshape(3, 8, 8)), pspace.through(exact), plain):
        assert domain == plain == pickle.loads(pickle.dumps(domain))
        assert len({domain, plain}) == 1
        assert domain_data(domain) == domain_data(plain)
        stage = Problem(network, domain).circuit.hidden[0]
        assert (stage.weights.dense() / stage.scale).tolist() == truth.tolist()
        assert stage.scale == Matrix.of(truth).denominator
    assert "_limbs" in vars(first.weights).keys() - vars(pickle.loads(pickle.dumps(first.weights))).keys()


def test_points_are_independent_even_if_their_folded_columns_are_not():
    assert len(pspace.through([[0, 0, 0, 0], [1, 0, -1, 0], [0, 1, 0, -1]]).directions) == 2
    with pytest.raises(pspace.DomainError, match="lies on the slice"):
        pspace.through([[0, 0, 0, 0], [1, 2, 3, 4], [2, 4, 6, 8]])
    with pytest.raises(pspace.DomainError, match="lies on the slice"):
        pspace.through([[0], [1], [2]])
    with pytest.raises(pspace.DomainError, match="point 1: nan is not a finite number"):
        pspace.through(np.array([[0, 1], [np.nan, 2]]))


@pytest.mark.parametrize("kind", [np.int64, object])
@pytest.mark.parametrize(("step", "last", "divisor"), [(8, -2, 2), (8, 3, 1), (12, -9, 3), (12, 24, 12)])
def test_lowest_terms_looks_at_every_entry(step, last, divisor, kind):
    matrix = Matrix.over(np.array([[step] * 100 + [last]], kind), 48)
    assert matrix.lowest_terms().denominator == 48 // divisor
    assert matrix.lowest_terms().dense().tolist() == matrix.dense().tolist()
