"""`pspace inspect`, against the regions themselves and the bounds' formulas as published."""

import json
import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from convolutional import BODIES, convolutional, image_slice
from networks import KINDS, SMALL_CASES, random_network

import pspace
from pspace.cli.main import main
from pspace.exact import operators
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.model.network import Layer

SIDES = [(-1, 1), ("1/3", "1/2"), (0, "inf"), ("-inf", -1), ("-inf", "inf"), (2, 2)]


def assert_true_of_all_regions(network, domain):
    summary = pspace.inspect(network, domain=domain)
    patterns = np.array([region.pattern for region in pspace.regions(network, domain=domain, lower_dimensional=True)])
    assert not patterns[:, summary.dead].any()
    assert patterns[:, summary.always_on].all()
    assert len(patterns) <= min(summary.upper_bounds.values())
    # In the first layer, intervals miss nothing.
    first = patterns[:, : network.shape[1]]
    assert set(np.flatnonzero((first == first[0]).all(axis=0))) <= {*summary.dead, *summary.always_on}
    for region in pspace.regions(network, domain=domain):
        forms = np.concatenate(region.problem.circuit.forms(region.pattern))
        for one, *others in summary.duplicates:
            assert all((np.outer(forms[one], forms[k]) == np.outer(forms[k], forms[one])).all() for k in others)


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_found_is_true(kind):
    for seed, side in enumerate(SIDES):
        assert_true_of_all_regions(random_network((2, 4, 3, 3, 1), seed, kind), pspace.box([side, SIDES[seed - 1]]))


@pytest.mark.parametrize("side", SIDES)
def test_what_is_found_is_true_with_slopes_and_skips(side):
    generator = np.random.default_rng(SIDES.index(side))

    def layer(width, nodes):
        weights = generator.integers(-2, 3, (width, nodes)) * (generator.random((width, nodes)) < 0.5)
        slopes = generator.choice(["0", "-1", "1/2", "2"], width).tolist()
        return Layer(Matrix.of(weights), vector(generator.integers(-2, 3, width)), vector(slopes))

    for _ in range(30):
        network = pspace.Network(1, (layer(2, 1), layer(2, 3), layer(2, 5)), layer(1, 7))
        assert_true_of_all_regions(network, pspace.box([side]))


def test_each_kind_of_neuron_is_found():
    first = [[1, 0], [-2, 0], [0, 1], [0, 1], [1, 1]], [0, 0, -5, 5, 0]
    second = [[1, 0, 7, 1, 0], [3, 0, 0, 3, 0], [0, 0, 1, 0, -1]], [-5, -15, 0]
    summary = pspace.inspect(
        pspace.Network.from_layers([first, second, ([[1, 1, 1]], [0])]), domain=pspace.box([(-1, 1)])
    )
    assert (summary.dead, summary.always_on, summary.unused) == ((2, 7), (3,), (1, 4))
    assert summary.duplicates == ((0, 1), (5, 6))
    assert (summary.shape, summary.neurons, summary.weights) == ((2, 5, 3, 1), 8, 16)


@pytest.mark.parametrize("shape", [(2, 5), (4, 3, 6), (3, 4, 1, 5), (5, 6, 3, 7), (1, 3, 3, 3), (6, 2, 2, 4), (3,)])
def test_bounds_match_their_formulas(shape):
    inputs, *widths = shape

    def choices(limits):
        return sum(
            math.prod(map(math.comb, widths, js)) for js in product(*(range(n + 1) for n in widths)) if limits(js)
        )

    assert pspace.inspect(random_network((*shape, 1), 0)).upper_bounds == {
        "patterns": choices(lambda js: True),
        "zaslavsky": choices(lambda js: all(j <= inputs for j in js)),
        "montufar": choices(lambda js: all(j <= min(shape[: k + 2]) for k, j in enumerate(js))),
        "serra": choices(lambda js: all(j <= min([inputs, *np.subtract(widths, js)[:k]]) for k, j in enumerate(js))),
    }


def test_the_command(tmp_path, capsys):
    path = tmp_path / "[bold]net.json"
    path.write_text(json.dumps(SMALL_CASES[0]["network"]))
    assert main(["inspect", str(path)]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "[bold]net.json shape 2-3-2-1 neurons 5" in text
    assert "duplicate 1 found numbered 1=2" in text
    assert "at most 28" in text


def test_bounds_with_thousands_of_digits(tmp_path, capsys):
    path = str(tmp_path / "wide.npz")
    np.savez(path, W0=np.ones((15_000, 1)), b0=np.arange(15_000), W1=np.ones((1, 15_000)), b1=[0])
    assert main(["inspect", path]) == 0
    assert "at most 2.82e+4515" in capsys.readouterr().out
    assert main(["inspect", path, "--json"]) == 0
    bounds = json.loads(capsys.readouterr().out)["upper_bounds"]
    assert (len(bounds["patterns"]), bounds["serra"]) == (4516, "15001")


@pytest.mark.parametrize(("body", "weights"), [*product(BODIES, ["float32", "ternary"])])
def test_convolutions_are_not_written_out(body, weights, monkeypatch):
    network, plain = (convolutional(body, weights, 2, operators=kept) for kept in (True, False))
    for domain in (image_slice(2, 2, "1/9"), pspace.box([("1/3", "inf")])):
        expected = pspace.inspect(plain, domain=domain)
        with monkeypatch.context() as patch:
            patch.setattr(operators, "MOST_WRITTEN_OUT", 0)
            found = pspace.inspect(network, domain=domain)
        assert (found.upper_bounds, found.skip_connections) == (expected.upper_bounds, expected.skip_connections)
        for name in ("dead", "always_on", "unused", "duplicates"):
            assert set(getattr(found, name)) <= set(getattr(expected, name)) | set(expected.dead * (name == "unused"))
        if body not in ("averaged", "grouped", "linear"):  # no entry is a sum of several products
            assert replace(found, duplicates=()) == replace(expected, duplicates=())
            assert pspace.inspect(network, domain=domain) == expected
