"""Counts that need only numbers, against the same counts by listing: products, kinks, faces, stops and kills."""

import json
import random
import time
from itertools import product
from math import comb

import numpy as np
import pytest
from networks import KINDS, random_layers, random_network
from processes import ending, eventually, started
from pspace_plugins.open_connected import OpenConnected

import pspace
from pspace.cli import subjects
from pspace.cli.main import main
from pspace.counting.factors import Factors
from pspace.definitions.registry import Registry
from pspace.exact.matrix import Matrix
from pspace.model.problem import Problem
from pspace.runs import coordinator, forecast, local
from pspace.runs.checkpoint import Checkpoint
from pspace.runs.work import Job
from pspace.search import arrangement
from pspace.support.digits import any_number_of_digits
from pspace.testing import check_definition

SHALLOW = ["activation", "proper", "convex", "open-connected"]
DOMAINS = [
    None,
    pspace.box([(-1, 1)]),
    pspace.box([(0, 1)]),
    pspace.box([(0, "inf"), (0, 0), ("-inf", "inf"), (-1, 0)]),
    pspace.polyhedron([[1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]], [1, 0, 1]),
    pspace.polyhedron([[0, 1, -1, 0], [0, -1, 1, 0]], [0, 0]),
    pspace.through([[0, 0, 1, 0], [1, 0, 1, 0], [0, 1, 1, 2]], [("-inf", "inf")]),
]


def count(network, definitions="proper", **settings):
    return pspace.count(network, definitions, **{"jobs": 1, "checkpoint": False} | settings)


def assert_as_listed(network, definitions, domain):
    assert Factors.of(Registry().choose(definitions), Problem(network, domain))
    assert count(network, definitions, domain=domain) == count(network, definitions, domain=domain, engine="reference")


def generic(inputs, neurons):
    return random_network((inputs, neurons, 1), 0), sum(comb(neurons, k) for k in range(inputs + 1))


def relus(inputs):
    identity = Matrix.selection(range(inputs), inputs)
    return pspace.Network.from_layers([(identity, [0] * inputs), ([[1] * inputs], [0])])


@pytest.mark.parametrize("kind", KINDS)
def test_one_hidden_layer_under_four_definitions(kind):
    for seed, domain in enumerate(DOMAINS):
        (weights, biases), _ = random_layers((4, 6, 1), seed, kind)
        weights[5], biases[5] = -weights[0], -biases[0]
        output = np.random.default_rng(seed).integers(-1, 2, (1 + seed % 2, 6))
        network = pspace.Network.from_layers([(weights, biases), (output, [0] * len(output))])
        assert_as_listed(network, SHALLOW, domain)
        assert_as_listed(random_network((4, 5, 1), seed, kind), ["activation"], domain)


@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias", "duplicated"])
def test_groups_that_read_disjoint_inputs(kind):
    for (seed, domain), deep in product(enumerate(DOMAINS), [False, True]):
        generator, layers = np.random.default_rng(seed), random_layers((4, 4, 3, 1) if deep else (4, 6, 1), seed, kind)
        before = np.array([0, 0, 1, 2])
        for weights, _ in layers[:-1]:
            groups = generator.integers(0, 3, len(weights))
            weights *= groups[:, None] == before
            before = groups
        assert_as_listed(pspace.Network.from_layers(layers), SHALLOW[: 2 if deep else 4], domain)


def test_a_domain_around_a_common_point_has_all_the_cells():
    (weights, biases), output = random_layers((200, 30, 1), 0)
    network = pspace.Network.from_layers([(weights, biases), output])
    assert count(network, SHALLOW, domain=pspace.box([(-1, 1)])).counts == dict.fromkeys(SHALLOW, 2**30)
    narrow = pspace.box([("-1/100", "1/100")])
    assert not arrangement.is_arrangement(Problem(network, narrow))
    assert not arrangement.is_arrangement(Problem(random_network((200, 30, 1), 0, "duplicated"), narrow))
    for sides, limit in product([(-1, 1), (0, 1)], [0, 1]):
        domain = pspace.polyhedron([[1, -1, 0, 0]], [limit], within=pspace.box([sides]))
        assert_as_listed(random_network((4, 7, 1), 0, "zero-bias"), SHALLOW, domain)


def test_a_power_is_counted_once():
    network, square = random_network((2, 5, 4, 1), 0, "ternary"), pspace.box([(-2, 2)])
    one = count(network, SHALLOW[:2], domain=square, engine="reference").counts
    assert count(pspace.build.power(network, 200), SHALLOW[:2], domain=square).counts == {
        name: number**200 for name, number in one.items()
    }


def test_faces_of_a_product_by_dimension():
    found = count(relus(300), SHALLOW, domain=pspace.box([(0, 1)]))
    assert found.counts == {"activation": 2**300, "proper": 1, "convex": 1, "open-connected": 1}
    assert found.details["activation"]["by_dimension"] == {str(k): comb(300, k) for k in range(301)}


def test_a_count_with_more_digits_than_python_prints(tmp_path, capsys, monkeypatch):
    path = "relus.json"
    monkeypatch.setattr(subjects, "load_network", lambda *_, **__: relus(15_000))
    words = ["count", path, "--box", "-1:1", "--checkpoint", str(tmp_path / "run")]
    assert [main([*words, "--json"]), main(words), main(["status", words[-1]]), main(["estimate", path])] == [0] * 4
    first, *others = capsys.readouterr().out.splitlines()
    with any_number_of_digits():
        assert json.loads(first)["counts"] == {"proper": 2**15_000}
        assert sum(f"{2**15_000:,}" in line for line in others) == 3


@pytest.mark.parametrize(("kind", "passes"), [("random", 1), ("ternary", 2), ("positive", 1)])
def test_faces_are_searched_for_only_where_there_may_be_some(kind, passes):
    (weights, biases), output = random_layers((3, 9, 1), 1, "random" if kind == "random" else "ternary")
    network = pspace.Network.from_layers([(abs(weights) if kind == "positive" else weights, biases), output])
    seen, real = [], arrangement.may_have_faces(Problem(network), count(network).counts["proper"])
    result = count(network, "activation", until=lambda so_far: seen.append(so_far.bounds["activation"][0]))
    assert result == count(network, "activation", engine="reference")
    assert (1 + real, max(seen) <= result.counts["activation"]) == (passes, True)


@pytest.mark.parametrize("engines", [["auto"], ["compiled", "reference"]])
def test_stopped_again_and_again(tmp_path, monkeypatch, engines):
    """Two factors, each with a pass for its cells and one for its faces."""
    monkeypatch.setattr(arrangement, "STEP_SECONDS", 0.0005)
    monkeypatch.setattr(local, "TASK_SECONDS", 0.0)
    (weights, biases), output = random_layers((6, 20, 1), 0, "ternary")
    weights[:10, :3] = weights[10:, 3:] = 0
    network, halves = pspace.Network.from_layers([(weights, biases), output]), []
    for rows, columns in (slice(10), slice(3, 6)), (slice(10, 20), slice(3)):
        half = pspace.Network.from_layers([(weights[rows, columns], biases[rows]), ([[1] * 10], [0])])
        halves.append(count(half, SHALLOW[:2], engine="reference").counts)
    truth, runs, result = {name: halves[0][name] * halves[1][name] for name in SHALLOW[:2]}, 0, None
    while not (result and result.complete):
        steps, engine = iter([False, True]), engines[runs % len(engines)]
        result = count(
            network, [*truth], checkpoint=tmp_path / "run", engine=engine, until=lambda _, s=steps: next(s, True)
        )
        runs += 1
        assert all(lower <= truth[name] for name, (lower, _) in result.bounds.items())
    assert (result.counts, runs > 2) == (truth, True)


def test_a_stop_while_the_factors_are_found_saves_no_listing(tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "PLANNING_SECONDS", 0.0)
    result = count(relus(100), checkpoint=tmp_path / "run", time_limit=0)
    assert (result.stopped, result.bounds) == ("the time limit", {"proper": (0, None)})
    assert count(relus(100), checkpoint=tmp_path / "run").counts == {"proper": 2**100}


def test_a_listing_that_was_stopped_goes_on_as_a_listing(tmp_path):
    network, truth = generic(3, 30)
    assert not count(network, checkpoint=tmp_path / "run", engine="reference", time_limit=0).complete
    assert count(network, checkpoint=tmp_path / "run", engine="compiled").counts == {"proper": truth}


@pytest.mark.parametrize(("inputs", "neurons", "end"), [(4, 330, "inf"), (3, 500, "1")])
def test_through_random_kills(tmp_path, inputs, neurons, end):
    (network, truth), generator = generic(inputs, neurons), random.Random(0)
    truth = truth if end == "inf" else count(network, domain=pspace.box([(-1, 1)])).counts["proper"]
    pspace.save(network, path := tmp_path / "network.json")
    words = ["count", path, "--box", f"-{end}:{end}", "--json", "-j", "2"]
    words += ["--checkpoint", tmp_path / "run", "--checkpoint-every", "0.02"]

    def saved():
        stored = Checkpoint(tmp_path / "run").read()
        return stored[1][1].progress.regions if stored and stored[1] else 0

    for _ in range(2):
        enough = min(saved() + truth // 20, truth)
        with started(*words):
            eventually(lambda enough=enough: saved() >= enough)
            time.sleep(generator.uniform(0, 0.05))
    with started(*words) as process:
        status, (line,), _ = ending(process)
    assert (status, line["counts"]) == (0, {"proper": truth})


def test_a_huge_arrangement_stops_and_answers_questions():
    network, truth = generic(8, 300)
    result = count(network, time_limit=0.3, engine="compiled")
    assert (result.stopped, 0 < result.bounds["proper"][0] < truth) == ("the time limit", True)
    assert pspace.more_than(network, 10**7, "convex", jobs=1, checkpoint=False).answer is True
    found = pspace.estimate(network, seconds=0.2, jobs=1, engine="compiled")
    assert (found.regions, found.exact) == (truth, False)
    assert found.seconds == pytest.approx(truth / found.rate)


def test_the_estimate_of_a_power():
    network, truth = generic(2, 6)
    found = pspace.estimate(pspace.build.power(network, 500), "activation", seconds=5)
    assert (found.regions, found.exact, found.faces) == (truth**500, True, 0)


def test_the_share_done_is_that_of_the_cells():
    problem = Problem(generic(3, 40)[0])
    seer = forecast.Forecast(Job(problem, {}, Factors.of(Registry().choose("proper"), problem)))
    while not seer._descents or len(seer._descents.found) < 500:
        seer._take_sample(0.05)
    done = generic(3, 32)[1]
    assert seer.outlook([(1 << 32, 1 << 40)], done, True).share == pytest.approx(done / generic(3, 40)[1], abs=0.06)


class Spare(pspace.Count):
    """The regions but one."""

    name = "spare"

    def count(self, state):
        return sum(state.values()) - 1


class FirstOn(pspace.Count):
    """The regions on which the first neuron is on."""

    name = "first-on"

    def accepts(self, region):
        return region.pattern[0]


class Large(OpenConnected):
    """Twice the components."""

    name = "large"

    def count(self, state):
        return 2 * state.components


class Mistaken(pspace.Distinct):
    """Functions, taken for regions."""

    name = "mistaken"

    def same_count_as(self, batch):
        return batch.network


def test_a_plugin_is_counted_without_listing_only_while_that_is_right():
    assert count(relus(100), Spare).counts == {"spare": 2**100 - 1}
    assert count(relus(3), [FirstOn, "proper"]).counts == {"first-on": 4, "proper": 8}
    assert count(relus(3), Large).counts == {"large": 16}
    with pytest.raises(AssertionError, match="by its same_count_as"):
        check_definition(Mistaken)


def test_merged_is_the_same_function_on_the_domain():
    for seed, domain in enumerate(DOMAINS):
        network = random_network((4, 8, 4, 2), seed, "duplicated")
        fewer = pspace.merged(network, domain=domain)
        assert fewer.neurons < network.neurons
        for region in pspace.regions(network, domain=domain, engine="reference"):
            assert fewer(region.interior_point) == network(region.interior_point)
