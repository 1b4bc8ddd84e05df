"""A network in plain floats, against its exact values."""

import numpy as np
import pytest
from convolutional import BODIES, convolutional
from networks import with_skips_and_slopes

from pspace import Network
from pspace.model.floats import FloatNetwork


def assert_values_and_gradients(network, seed):
    points, step = np.random.default_rng(seed).normal(size=(network.inputs, 2)), 2.0**-30
    sums = FloatNetwork(network).sums(points)
    factors = np.zeros_like(sums)
    factors[-1], some = 1, slice(None, None, 1 + network.inputs // 8)
    gradients = FloatNetwork(network).gradients(factors, sums)
    for point, outputs, gradient in zip(points.T, sums[network.neurons :].T, gradients.T, strict=True):
        exact = network(point)
        assert outputs == pytest.approx(list(map(float, exact)))
        rises = [float(network(point + move)[-1] - exact[-1]) / step for move in step * np.identity(len(point))[some]]
        assert gradient[some] == pytest.approx(rises, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_skips_and_slopes(seed):
    assert_values_and_gradients(with_skips_and_slopes(seed), seed)


@pytest.mark.parametrize("body", BODIES)
def test_convolutions_and_pools(body):
    assert_values_and_gradients(convolutional(body, "float32", 0), 0)


def test_a_weight_beyond_the_floats_gives_no_number():
    network = Network.from_layers([([["1e400"]], [0]), ([[1]], [0])])
    assert np.isnan(FloatNetwork(network).sums(np.ones((1, 3)))[-1]).all()
