"""Exact forms and residues, from the kernel and in plain arithmetic, against the network's own rational weights."""

import numpy as np
import pytest
from networks import KINDS, random_network, with_skips_and_slopes

import pspace
from pspace.exact.primes import primes_past
from pspace.model.circuit import RecentSums
from pspace.model.network import Layer
from pspace.model.patterns import packed_rows, words_of
from pspace.model.problem import Problem
from pspace.search import modular
from pspace.search.exact_forms import exact_forms
from pspace.search.modular import ModularCircuit

NETWORKS = [
    *(random_network((3, 5, 70, 3, 2), 1, kind) for kind in KINDS),
    *map(with_skips_and_slopes, range(4)),
    with_skips_and_slopes(0, width=24),
    random_network((40, 3, 2, 1), 0),
    random_network((2, 3), 0),
    pspace.Network.from_layers([([[0, 0]], [0]), ([[0]], [0])]),
]


def patterns(network, count=24):
    """Any pattern has forms. Each of these is the last with a few bits flipped."""
    flips = np.random.default_rng(0).random((count, network.neurons))
    return np.logical_xor.accumulate(flips < np.array([0.5] + [2 / (network.neurons + 1)] * (count - 1))[:, None])


def true_forms(network, bits):
    nodes, forms = np.eye(network.inputs, network.inputs + 1, dtype=int).astype(object), []
    for layer in (*network.hidden, network.output):
        sums = layer.weights.dense() @ nodes
        sums[:, -1] += layer.biases
        ons = [*bits[len(forms) :], *[1] * layer.width]
        gains = [1 if on else slope for on, slope in zip(ons, layer.slopes or [0] * layer.width, strict=False)]
        nodes, forms = np.concatenate([nodes, sums * np.array(gains, object)[:, None]]), [*forms, *sums]
    return np.array(forms)


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("network", NETWORKS)
def test_forms_of_any_nodes(network, engine):
    problem, bits = Problem(network, engine=engine), patterns(network)
    asked = np.random.default_rng(1).random((len(bits), network.neurons + network.outputs)) < 0.6
    asked[[0, 5, -1]] = False
    rows, nodes = (each[::-1] for each in np.nonzero(asked[::-1]))  # a row's nodes may come in any order
    rows = len(bits) - 1 - rows
    truth = np.array([true_forms(network, row) for row in bits])[rows, nodes]
    for in_axes, columns in [(False, slice(None)), (True, [*problem.axes, -1])]:
        found = exact_forms(problem, packed_rows(bits), rows, nodes, in_axes=in_axes)
        assert (found * problem.circuit.inverse_scales[nodes, None]).tolist() == truth[:, columns].tolist()
        assert set(map(type, found.flat)) == {int}
    assert (ModularCircuit in problem._derived) == (engine == "compiled" and problem.circuit.size > 0)
    assert exact_forms(problem, packed_rows(bits), rows[:0], nodes[:0]).shape == (0, network.inputs + 1)


@pytest.mark.parametrize("network", NETWORKS)
def test_the_engines_give_the_same_residues(network):
    words = words_of(packed_rows(patterns(network)))
    kernel, plain = (ModularCircuit(Problem(network, engine=engine)) for engine in ("compiled", "reference"))
    assert kernel._mixer
    for linear in (False, True):
        assert kernel.fingerprints(words, linear=linear).tolist() == plain.fingerprints(words, linear=linear).tolist()
    assert np.array_equal(*(np.concatenate(list(each.output_residues(words))) for each in (kernel, plain)))


def slope_from_residues(slope):
    """Through a leak, so that the bound must count the gain of a neuron that is off."""
    chain = pspace.Network.from_layers([([[1]], [0]), ([[1]], [0])])
    leaky = pspace.Network(1, (Layer(chain.hidden[0].weights, (0,), (slope,)),), chain.output)
    circuit = ModularCircuit(Problem(leaky, engine="compiled"))
    return circuit.forms(np.zeros((1, 1), np.uint64), np.array([0]), np.array([1]), [0])[0, 0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("bits", [0, 40, 500])
def test_there_are_just_enough_primes(bits, sign, monkeypatch):
    half = np.prod(primes_past(1 << bits, 1 << 30), dtype=object) // 2
    for slope in (half - 1, half, half + 1, 2 * half + 1):
        assert slope_from_residues(sign * slope) == sign * slope
    monkeypatch.setattr(modular, "primes_past", lambda bound, limit: primes_past(bound - 2, limit))
    assert slope_from_residues(sign * (half + 1)) == -sign * half


def test_tables_that_are_too_large_are_left_to_integers(monkeypatch):
    monkeypatch.setattr("pspace.search.kernel.modular.MOST_RESIDUES", 10)
    network = NETWORKS[0]
    problem, bits = Problem(network, engine="compiled"), patterns(network)
    found = exact_forms(problem, packed_rows(bits), np.arange(len(bits)), np.full(len(bits), network.neurons))
    assert problem.derived(ModularCircuit)._evaluator is None
    assert found.tolist() == [list(true_forms(network, row)[-2] * problem.circuit.output.scale) for row in bits]


def test_successive_patterns_share_their_early_stages():
    problem = Problem(random_network((2, 2, 2, 2, 1), 0))
    recent = RecentSums(problem.circuit, problem.seed)
    first, second = recent.up_to(6, (1, 0, 1, 1, 0, 1)), recent.up_to(6, (1, 0, 0, 1, 0, 1))
    assert [a is b for a, b in zip(first, second, strict=True)] == [True, True, False, False]
