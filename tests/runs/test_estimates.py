"""Estimates before a count, against real counts and known numbers."""

import json
import time
from math import comb

import pytest
from gmpy2 import mpq
from networks import random_network
from places import TESTS

import pspace
from pspace.cli.main import main
from pspace.model.condition import Comparison
from pspace.model.problem import Problem
from pspace.search.descents import faces_per_region
from pspace.support.settings import check_size, size_text

PLUGIN = str(TESTS / "runs_plugin.py")
SMALL = random_network((2, 6, 1), 0)  # 22 regions
LARGE, REGIONS = random_network((3, 90, 1), 0), sum(comb(90, k) for k in range(4))


def walls(inputs):
    """Each input has the signs -, 0 and +, so there are 3^n activation regions, and 2^n proper ones."""
    weights = [[sign * (k == j) for j in range(inputs)] for k in range(inputs) for sign in (1, -1)]
    return pspace.Network.from_layers([(weights, [0] * 2 * inputs), ([[1] * 2 * inputs], [0])])


class Hooked(pspace.Distinct):
    """Distinct functions, each of which takes a while."""

    name = "hooked"

    def __init__(self, pause=0.0, fails=False):
        self.pause, self.fails = pause, fails

    def consume_class(self, group):
        time.sleep(self.pause)
        assert not self.fails


class Joined(pspace.Components):
    """As open-connected, which needs no records with one hidden layer."""

    name = "joined"


class FewKeys(pspace.Distinct):
    """The states of the first neuron."""

    name = "few"

    def key(self, region):
        return region.pattern[0]


@pytest.mark.parametrize(("definition", "disk"), [("affine", 0), (Joined, "2M")])
def test_the_passes_are_those_of_a_real_count(definition, disk):
    settings, seen = {"memory": "1M", "disk": disk, "jobs": 1, "engine": "compiled"}, []
    found = pspace.estimate(LARGE, definition, seconds=0.5, **settings)

    class Watching(pspace.Distinct if definition == "affine" else pspace.Components):
        name = "watching"

        def select(self, batch):
            seen.append(len(batch))
            return batch.dimensions == 3

    assert pspace.count(LARGE, Watching, checkpoint=False, **settings).counts == {"watching": REGIONS}
    assert sum(seen) > 2 * REGIONS
    assert found.passes * REGIONS / found.regions == pytest.approx(sum(seen) / REGIONS, abs=1.5)
    assert found.one_pass == pytest.approx(2 * 24 * found.regions, rel=0.01)
    assert found.disk == (disk and 1 << 20)
    assert found.phases["further passes"] > found.phases["searching"]
    assert found.seconds == pytest.approx(sum(found.phases.values()))


def test_keys_that_repeat_need_no_second_pass():
    assert pspace.estimate(LARGE, FewKeys, memory="1M", disk=0, seconds=0.5, engine="compiled").passes == 1


def test_a_slow_plugin_shows_as_slow():
    found = pspace.estimate(LARGE, "slow:pause=0.01", plugins=[PLUGIN], seconds=0.1, jobs=2, engine="compiled")
    assert found.phases["running slow"] >= 0.01 * found.regions / 2
    assert (found.passes, found.disk, found.faces, found.unknown) == (1, 0, None, [])


def test_a_slow_hook_shows_as_slow_and_is_called_a_guess():
    found = pspace.estimate(LARGE, Hooked(0.002), seconds=0.2, jobs=1, engine="compiled")
    assert found.seconds >= 0.001 * found.regions
    assert len(found.unknown) == 1


def test_a_hook_that_outlasts_the_sample_or_fails_on_it_is_reported():
    assert "cut off while working out hooked" in pspace.estimate(SMALL, Hooked(0.1), seconds=0).unknown[-1]
    assert "leaves out the hooks of hooked" in pspace.estimate(SMALL, Hooked(fails=True), seconds=0).unknown[-1]


def test_a_slow_hook_does_not_hide_the_next():
    phases = pspace.estimate(SMALL, [Hooked(0.1), Hooked(0.11)], seconds=0, jobs=1).phases
    assert sum(seconds > 2 for seconds in phases.values()) == 2


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("network", [SMALL, LARGE])
def test_a_condition_that_nothing_meets_still_takes_its_search(network, engine):
    never = pspace.Domain(where=(Comparison((mpq(0),), mpq(-1)),))
    found = pspace.estimate(network, "all", domain=never, seconds=0, engine=engine)
    assert (found.regions, found.faces, found.passes) == (0, 0, 1)
    assert found.phases["searching"] > 0
    assert found.exact or (found.high is None and "meets the condition" in found.unknown[0])


def test_a_condition_leaves_fewer_regions():
    half = pspace.Domain(where=(Comparison((mpq(0),), mpq(0), inputs=(mpq(1), mpq(0), mpq(0))),))
    truth = pspace.count(LARGE, domain=half, jobs=1, engine="compiled").counts["proper"]
    found = pspace.estimate(LARGE, "affine", domain=half, seconds=0.3, engine="compiled")
    assert truth < 0.7 * REGIONS
    assert found.regions == pytest.approx(truth, rel=0.4)


def test_faces_are_counted_outright_or_estimated():
    assert pspace.estimate(walls(2), "activation", seconds=10).faces == 3**2 - 2**2
    ratio = faces_per_region(Problem(walls(8), None, "reference"), 0.5, 0)
    assert ratio == pytest.approx(1.5**8 - 1, rel=0.5)
    assert faces_per_region(Problem(SMALL, None, "reference"), 0.2, 0) == 0


def test_the_command_takes_what_count_takes(capsys, tmp_path):
    pspace.save(SMALL, path := str(tmp_path / "small.json"))
    words = ["estimate", path, "--box", "-1:1", "-d", "all", "-m", "volume", "--seconds", "0", "--engine", "reference"]
    assert main([*words, "--plugin", PLUGIN, "-d", "slow:pause=0", "--memory", "1M", "--disk", "0", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["estimate"]
    assert (found["passes"], found["disk"]) == (1, 0)
    assert "running proper, volume, slow" in found["phases"]
    assert main(words) == 0
    assert "an estimate, not a count" in capsys.readouterr().out
    for bad, message in (("--memory", "1K"), "too small"), (("-d", "nothing"), "no definition"):
        assert main([*words, *bad]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("size", [1, 1025, 1 << 20, (5 << 30) + 1, 123 << 30, 999 << 40])
def test_a_size_that_is_advised_is_enough(size):
    assert size <= check_size(size_text(size), "it") <= max(1.11 * size, 1024)
