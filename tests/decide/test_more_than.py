import numpy as np
import pytest
from networks import SMALL_CASES, random_layers, random_network, small_case

import pspace
from pspace import Network, build
from pspace.decide import OpenQuestionError, threshold

SIX = ["activation", "proper", "convex", "open-connected", "closed-connected", "affine"]
CHEAP_CASES = [case for case in SMALL_CASES if case["counts"]["activation"] <= 25]


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(threshold, "count", None)


@pytest.mark.parametrize("case", CHEAP_CASES[:30], ids=lambda case: case["name"])
def test_on_each_side_of_the_known_counts(case):
    network, domain = small_case(case)
    for name, count in case["counts"].items():
        for k in {1, count - 1, count}:
            found = pspace.more_than(network, k, name, domain=domain, engine="reference", jobs=1)
            assert found.answer is (count > k)
            assert found.lower <= count <= (found.upper or count)


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize(
    "domain",
    [
        None,
        pspace.box([(0, 1)]),
        pspace.box([(1, "inf"), (-1, 0)]),
        pspace.box([(-1, 1), (0, 0)]),
        pspace.box([(1, 1)]),
        pspace.polyhedron([[-1, 0], [0, -1], [1, 1]], [0, 0, 1]),
        pspace.through([(0, 0), (1, 1)]),
    ],
    ids=["everywhere", "square", "strip", "pinned", "point", "triangle", "segment"],
)
def test_one_hidden_layer_needs_no_search(domain):
    for seed in range(40):
        (weights, biases), last = random_layers((2, 2, 1 + seed % 2), seed, "ternary")
        if seed % 3 == 0:  # two neurons on one hyperplane, which may cancel
            weights[1], biases[1] = weights[0] * (-1) ** seed, biases[0] * (-1) ** seed
        network = Network.from_layers([(weights, biases), last])
        regions = list(pspace.regions(network, domain=domain, lower_dimensional=True, engine="reference"))
        proper = [region for region in regions if region.proper]
        counts = dict.fromkeys(SIX, len({region.function for region in proper}))
        for name, count in (counts | {"activation": len(regions), "proper": len(proper)}).items():
            assert pspace.more_than(network, 1, name, domain=domain).answer is (count > 1), (seed, name)


@pytest.mark.usefixtures("no_search")
def test_a_neuron_of_slope_one_has_a_hyperplane_but_no_kink():
    plain = random_network((2, 1, 1), 0)
    layer = type(plain.output)(plain.hidden[0].weights, plain.hidden[0].biases, pspace.exact.rationals.vector([1]))
    network = Network(2, (layer,), plain.output)
    assert pspace.more_than(network, 1, "proper")
    assert not pspace.more_than(network, 1, "affine")


@pytest.mark.parametrize("name", SIX)
def test_it_stops_as_soon_as_the_answer_is_proved(name):
    found = pspace.more_than(build.sawtooth(50), 100, name, engine="reference", jobs=1)
    assert (found.answer, found.upper) == (True, None)
    assert found.lower > 100


@pytest.mark.usefixtures("no_search")
def test_thresholds_that_the_shape_decides():
    assert pspace.more_than(build.sawtooth(50), 0)
    assert not pspace.more_than(build.sawtooth(50), 4**50)


@pytest.mark.usefixtures("no_search")
def test_slopes_on_a_segment_spare_a_wide_network_its_search():
    assert pspace.more_than(random_network((30, 200, 10, 1), 0), 20, "closed-connected")


def test_bounds_leave_the_question_open():
    network = build.random("3-4-3-1", seed=4, decimals=1)
    found = pspace.more_than(network, 35, "convex")
    assert (found.answer, found.stopped, found.lower, found.upper) == (None, False, 33, 37)
    with pytest.raises(OpenQuestionError, match="only bounds"):
        bool(found)
    assert pspace.more_than(network, 32, "convex")
    assert not pspace.more_than(network, 37, "convex")


def test_a_time_limit_leaves_the_question_open():
    found = pspace.more_than(build.sawtooth(50), 2**49, time_limit=0.05, engine="reference", jobs=1, checkpoint=False)
    assert (found.answer, found.stopped) == (None, True)


def test_a_definition_of_ones_own():
    class Bounded(pspace.Count):
        name = "bounded"

        def accepts(self, region):
            return region.bounded

    triangle = build.arrangement(np.array([[1, 0, 0], [0, 1, 0], [1, 1, -1]]))
    assert pspace.more_than(triangle, 0, Bounded)
    assert not pspace.more_than(triangle, 1, Bounded)


@pytest.mark.parametrize(
    ("k", "name", "complaint"),
    [(-1, "proper", "at least 0"), (1.5, "proper", "whole"), (1, "all", "one definition"), (0, "odd", "no definition")],
)
def test_bad_questions_are_refused(k, name, complaint):
    with pytest.raises(pspace.InputError, match=complaint):
        pspace.more_than(build.sawtooth(2), k, name)
