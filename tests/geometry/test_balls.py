from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest

import pspace
from pspace.exact.matrix import Matrix, determinant, inverse


def coordinates_of(domain, inputs):
    network = pspace.Network.from_layers([([[0] * inputs], [0])])
    return next(pspace.regions(network, domain=domain, engine="reference")).coordinates


def by_brute_force(directions, norm):
    """Every point of the ball where enough of its independent sides meet."""
    dimension, inputs = directions.shape
    if norm == 1:
        sides = np.array(list(product((1, -1), repeat=inputs)), object) @ directions.T
    else:
        sides = np.concatenate([directions.T, -directions.T])
    squares = (Matrix.of(np.array(rows, object)) for rows in combinations(set(map(tuple, sides)), dimension))
    points = (inverse(square).dense().sum(axis=1) for square in squares if determinant(square))
    return {tuple(point) for point in points if (sides @ point <= 1).all()}


@pytest.mark.parametrize("norm", [1, "inf"])
@pytest.mark.parametrize("seed", range(12))
def test_a_unit_ball_has_one_of_each_pair_of_vertices(seed, norm):
    """Small entries make some inputs stay put, and some move in step."""
    points = np.random.default_rng(seed).integers(-1, 3, (2 + seed % 3, 4)).astype(object) * Fraction(2, 3)
    coordinates = coordinates_of(pspace.through(points.tolist()), 4)
    found = coordinates.unit_ball(norm)
    both = [*map(tuple, found), *map(tuple, -found)]
    assert sorted(both) == sorted(by_brute_force(coordinates.directions, norm))


def test_the_unit_balls_of_a_box_and_of_a_point():
    square = coordinates_of(pspace.box([(0, 5), (1, 1), (0, 2)]), 3)
    assert sorted(square.unit_ball(1).tolist()) == [[0, 1], [1, 0]]
    assert sorted(square.unit_ball(float("inf")).tolist()) == [[1, -1], [1, 1]]
    assert not len(coordinates_of(pspace.box([(1, 1)]), 3).unit_ball(1))


@pytest.mark.parametrize(("norm", "message"), [(2, "choose 1 or inf"), (1, "too many"), ("inf", "too many")])
def test_a_ball_that_is_round_or_has_too_many_vertices_is_refused(norm, message):
    with pytest.raises(pspace.InputError, match=message):
        coordinates_of(pspace.box([(0, 1)]), 784).unit_ball(norm)
