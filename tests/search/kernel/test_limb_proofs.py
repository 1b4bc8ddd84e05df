"""Forms in limbs against exact arithmetic. `test_proofs.py` has them in all layers of shallow networks."""

import random

import numpy as np
import pytest
from gmpy2 import mpq
from kernel_harness import norm
from networks import random_network, using, with_skips_and_slopes
from test_kernel import CUBE, listed
from test_proofs import HAIR, TWO, assert_error_bounds_hold, fractions, last_layer, network

import pspace
from pspace.geometry.stream import Stream
from pspace.model.patterns import position_of
from pspace.model.problem import Problem
from pspace.search.engines import Engine
from pspace.search.kernel import limbs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the emulator's NaNs and infinities

UNEVEN = pspace.box([("-1/3", "5/7")])  # no form on it is a sum of powers of two


def test_limbs_hold_where_each_layer_has_fewer(kernel, monkeypatch):
    for seed, net in enumerate(
        [network(*fractions((2, 9, 9, 9, 3), 0), slope="1/3"), *map(with_skips_and_slopes, (0, 1))]
    ):
        monkeypatch.setattr("pspace.search.kernel.rounding.planned_bits", lambda *_: ([150, 60, 10], 0))
        state = last_layer(kernel, Problem(net, CUBE), random.Random(seed).choices([0, 1, 1], k=net.neurons))
        assert len({layer.count for layer in state.rounded.limbs}) == 3
        assert_error_bounds_hold(state)


@pytest.mark.parametrize("bits", [[100, 100], [200, 60]])
def test_limbs_hold_in_a_long_sum_of_equal_terms(plain_kernel, monkeypatch, bits):
    monkeypatch.setattr("pspace.search.kernel.rounding.planned_bits", lambda *_: (bits, 0))
    net = network([["5/7", "9/11"]] * 300, [[mpq(3**k, 2**160)] * 300 + [0] for k in range(90, 96)])
    assert_error_bounds_hold(last_layer(plain_kernel, Problem(net, UNEVEN), [1] * 300))


def test_limbs_hold_where_an_error_is_inherited(plain_kernel):
    """Two equal forms are rounded apart, and their difference doubles from layer to layer."""
    first = [["1/3", "1/7"], [mpq(1, 3) + HAIR / 3, mpq(1, 7) - HAIR / 5], ["1/5", 1]]
    net = network(first, *[[[2, -1, 0, 0], [-1, 2, 0, 0], [0, 0, 1, 0]]] * 30)
    state = last_layer(plain_kernel, Problem(net, UNEVEN), [1] * net.neurons, precise=True)
    assert_error_bounds_hold(state)


def test_limbs_hold_only_what_fits(plain_kernel, monkeypatch):
    """With every neuron on, these forms triple at each layer. At the samples, they are off."""
    for depth, is_steep in [(40, False), (250, True)]:
        net = network([["1/99", -1]] * 9, *[[["3/8"] * 7 + [0, "3/8", 0]] * 9] * depth)
        monkeypatch.setattr(
            "pspace.search.kernel.rounding.planned_bits", lambda reads, *_: ([40] * (len(reads) - 2), 0)
        )
        state = last_layer(plain_kernel, Problem(net, CUBE), [1] * net.neurons)
        assert state.rounded.is_steep == is_steep
        assert [state.form_in_limbs(neuron) is None for neuron in (0, 9 * 38)] == [False, True]
        if is_steep:
            assert state.error_of(net.neurons - 1) == np.inf
            state.driver.memory.start_pruning()
            assert not state.w.prunes
        else:
            assert_error_bounds_hold(state)
        assert len(state.open_items) == 9


def test_limbs_hold_a_form_that_only_inherits_a_tiny_error(plain_kernel, monkeypatch):
    monkeypatch.setattr("pspace.search.kernel.rounding.planned_bits", lambda *_: ([1500, 30], 0))
    assert_error_bounds_hold(last_layer(plain_kernel, Problem(network([["1/3", 1]], [["1/7", 0]]), UNEVEN), [1, 1]))


def test_limbs_hold_the_doubts_of_a_stand_in(plain_kernel):
    errors = []
    for doubts in (None, np.array([2.0**-20, 0.0])):
        (problem := Problem(network([[1, "1/3"]], [[1, 1]]), CUBE)).doubts = doubts
        errors.append(last_layer(plain_kernel, problem, [1, 1], precise=True).error_of(1))
    assert errors[0] < 2.0**-40 < 2.0**-24 < errors[1]


def test_limbs_hold_no_large_weight(plain_kernel):
    problem = Problem(network([[1, "1/3"]], [[1, 1]], slope=TWO**40), CUBE)
    assert last_layer(plain_kernel, problem, [0, 0], precise=True) is None


def test_limbs_are_as_precise_as_planned(plain_kernel):
    net = random_network((2, *[16] * 40, 1), 0)
    problem = Problem(net, CUBE)
    state = last_layer(plain_kernel, problem, problem.circuit.pattern_at((mpq(0), mpq(0))))
    assert_error_bounds_hold(state)
    assert all(error < 1e-6 * norm(form) for form, error in map(state.form, state.entered))


@pytest.mark.parametrize(("width", "depth", "side"), [(32, 100, "0.1"), (12, 200, "3")])
def test_a_compiled_walk_of_any_depth(width, depth, side):
    problem = Problem(random_network((2, *[width] * depth, 1), 1), pspace.box([(0, side)]), "compiled")
    found = set(dict(listed(stream := Stream(problem))))
    assert (stream.abstentions, problem.derived(Engine).idle[0].rounded.precise) == (0, 0)
    points = [(mpq(side) * k / 9, mpq(side) * (k * k % 11) / 11) for k in range(1, 9)]
    sampled = {position_of(problem.circuit.pattern_at(point)) for point in points}
    assert sampled <= found
    assert len(sampled) > 3


def test_compiled_precision_grows_as_often_as_it_must(monkeypatch):
    problem = Problem(random_network((2, *[16] * 50, 1), 1), pspace.box([(-0.02, 0.02)]), "compiled")
    expected = listed(Stream(using("reference", problem)))

    def too_few_at_first(reads, slack, precise):
        return limbs.planned_bits(reads, slack, precise) if precise > 1 else ([], 0)

    monkeypatch.setattr("pspace.search.kernel.rounding.planned_bits", too_few_at_first)
    assert listed(Stream(problem)) == expected
    assert problem.derived(Engine).idle[0].rounded.precise > 1
