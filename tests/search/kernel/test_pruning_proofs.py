"""The relaxation and its guards against exact values, at corners and inner points of each cell that is relaxed."""

import random

import pytest
from gmpy2 import mpq
from kernel_harness import norm
from networks import random_network, with_skips_and_slopes
from test_kernel import CUBE
from test_proofs import fractions, network
from test_pruning import assert_bars_lose_nothing, assert_nothing_is_lost, conditions, under

from pspace.model.condition import Comparison
from pspace.search.kernel import memory

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = {
    "box": (network(*fractions((2, 4, 5, 3), 1)), CUBE),
    "chart": (network(*fractions((2, 3, 4, 3), 2)), None),
    "leaky": (network(*fractions((2, 3, 3, 3), 3), slope="-7/3"), CUBE),
    "skips": (with_skips_and_slopes(2), CUBE),
}


def assert_layer_is_bounded(cell, layer):
    for node in layer:
        form, error, low, high = cell.relaxed(node)
        for point in cell.points:
            truth = point.values[node]
            assert abs(truth - form @ point.columns[: len(form)]) + cell.slack * norm(form) <= error or not (
                form.any() or truth
            )
            assert low <= truth <= high or (cell.is_entered(node) and low * truth >= 0 and high * truth >= 0)


def assert_outputs_are_bounded(cell, layer):
    """Each generator gets the value that the lemma says exists. The error must also cover the next layer's rounding."""
    for node in layer:
        (form, error, _, _), (gain, shift, radius, generator) = cell.relaxed(node), cell.activation(node)
        for point in cell.points:
            value = point.values[node]
            gap = (value if value > 0 else value * cell.slope(node)) - gain * form @ point.columns[: len(form)] - shift
            if generator:
                point.columns[generator] = min(max(gap / radius, -1), 1)
                gap -= radius * point.columns[generator]
            spare = cell.slack * (abs(gain) * norm(form) + abs(shift) * cell.size + radius)
            assert abs(gap) + spare <= error


def assert_rows_are_lower_bounds(cell, node, item):
    for side, sign in enumerate((1, -1)):
        row, error = cell.row(2 * item + side)
        assert all(row @ point.columns[: cell.size] - error <= sign * point.values[node] for point in cell.points)


@pytest.mark.parametrize("generators", [1, 512])
@pytest.mark.parametrize("name", CASES)
def test_each_step_of_a_relaxation_holds(plain_kernel, monkeypatch, name, generators):
    monkeypatch.setattr(memory, "MOST_GENERATORS", generators)
    net, domain = CASES[name]
    cells = plain_kernel.watch_relaxations(
        random.Random(0), assert_layer_is_bounded, assert_outputs_are_bounded, assert_rows_are_lower_bounds
    )
    origin = net([0, 0])
    problem = under((Comparison((mpq(1),) * len(origin), -sum(origin)),), net, domain)
    for _ in plain_kernel.states(problem):
        if len(cells) > 8:
            break
    assert len(cells) > 2


@pytest.mark.parametrize("name", ["box", "chart"])
def test_eager_guards_lose_no_region(plain_kernel, name):
    plain_kernel.renew_guards_at_every_cut()
    net, domain = CASES[name]
    for condition in conditions(net, domain, 1):
        assert_nothing_is_lost(under(condition, net, domain))


def test_eager_guards_keep_what_reaches_a_bar(plain_kernel):
    plain_kernel.renew_guards_at_every_cut()
    assert_bars_lose_nothing(random_network((2, 4, 4, 3, 2), 1), CUBE)
