"""A definition's own key: when it is compared as the default key is, and that no count depends on that."""

import json
from contextlib import closing

import numpy as np
import pytest
from networks import random_network

import pspace
from pspace.counting import keys
from pspace.counting.collector import Collector
from pspace.counting.key_kinds import key_kind
from pspace.counting.tally import Tally
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem

weights = 0  # a global with the name of a part
STAIRS = pspace.Network.from_layers([([[1, 1]] * 6, [0, -1, -2, -3, -4, -5]), ([[1, -1, 1, -1, 1, -1]], [0])])


def distinct(key):
    return type("Own", (pspace.Distinct,), {"name": "own", "key": key, "weights": 1})()


def unpacked(self, region):
    slopes, _ = region.function
    return [(slopes,)]


def with_a_handler(self, region):
    try:
        return region.function.weights[0][0]
    except:  # noqa: E722
        return region.function.weights


def with_a_match(self, region):
    match region.function.weights:
        case [row, *_]:
            return row[0]
    return region.function.weights


KEYS = [
    ("linear", lambda self, region: region.function.weights),
    ("linear", lambda self, region: region.function[0]),
    ("linear", unpacked),
    ("function", lambda self, region: region.function),
    ("function", lambda self, region: (region.function.biases, region.function.weights)),
    ("other", lambda self, region: region.function.biases),
    ("other", lambda self, region: region.function.weights[0]),
    ("other", lambda self, region: (region.function.weights, region.pattern[0])),
    ("other", lambda self, region: region.function[weights]),
    ("other", lambda self, region: region.function[self.weights]),
    ("other", lambda self, region: region.function[type(region.function.weights) is tuple]),
    ("other", lambda self, region: region.function[not region.function.weights]),
    ("other", lambda self, region: region.function[f"{region.function.biases}" > "<"]),
    ("other", lambda self, region: region.function[region.function.biases == (0,)]),
    ("other", lambda self, region: region.function[region.function.biases in {(0,)}]),
    ("other", lambda self, region: ()),
    ("other", with_a_handler),
    ("other", with_a_match),
]


@pytest.mark.parametrize(("kind", "key"), KEYS)
def test_a_key_is_recognised_only_if_it_hands_on_the_function(kind, key):
    definition = distinct(key)
    assert key_kind(definition) == kind
    truth = {repr(key(definition, region)) for region in pspace.regions(STAIRS, engine="reference")}
    assert pspace.count(STAIRS, definition, jobs=1).counts == {"own": len(truth)}


@pytest.mark.parametrize("bits", [1, 63])
@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize(
    "domain", [None, pspace.through([[1, 0, 2], [0, 1, 1], [2, 2, -1]], [(-3, 3)]), pspace.box([(1, 1)])]
)
def test_linear_parts_are_counted_exactly(domain, engine, bits, monkeypatch):
    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    for seed in range(3):
        network = random_network((3, 5, 3, 1 + seed % 2), seed, "ternary")
        truth = {region.function.weights for region in pspace.regions(network, domain=domain, engine="reference")}
        found = pspace.count(network, distinct(KEYS[0][1]), domain=domain, engine=engine, jobs=1)
        assert found.counts == {"own": len(truth)}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("before", ["linear", "other"])
def test_a_count_goes_on_with_the_hashes_that_it_began_with(before, named, tmp_path):
    """A state that names no kind, as in format 1, has hashes of text. An accepted edit can change the kind too."""
    quick, slow = distinct(KEYS[0][1]), distinct(lambda self, region: tuple(region.function.weights))
    first, second = (quick, slow) if before == "linear" and named else (slow, quick)
    problem = Problem(STAIRS, engine="reference")
    regions = [batch[[row]] for batch in Stream(problem) for row in range(len(batch))]

    def consume(tally, definition, batches):
        collector = Collector({"own": definition}, problem, tally.plan())
        for batch in batches:
            collector.consume(batch)
        tally.merge(collector.flush())

    with closing(Tally({"own": first}, problem, folder=lambda: tmp_path)) as tally:
        consume(tally, first, regions[:3])
        state = json.loads(tally.save().state)
        tally.committed()
    if not named:
        del state["classifiers"]["own"]["keys"]
    with closing(Tally({"own": second}, problem, folder=lambda: tmp_path, state=json.dumps(state).encode())) as tally:
        consume(tally, second, regions[3:])
        tally.end_pass()
        assert tally.report()["own"][:2] == (2, 2)


def test_the_text_of_keys_never_changes():
    """Checkpoints hold its hashes."""
    key = (1, True, -0.5, np.float32(2), -np.inf, "é", None, b"a", [np.arange(2), {2, 1}], np.int8(10))
    assert keys._canonical(key) == "(1,1,-1/2,2,-inf,'\\xe9',None,b'a',((0,1),{1,2}),10)"
    assert keys._canonical(10**5000) == "1" + "0" * 5000


class WithFaces(pspace.Distinct):
    """Its instances see more regions than its class says."""

    name = "a"

    def __init__(self):
        self.lower_dimensional = True


@pytest.mark.parametrize("name", ["a", "z"])  # before and after `affine`
@pytest.mark.parametrize("order", [1, -1])
def test_an_instance_that_sees_faces_shares_no_records(name, order):
    network, own = random_network((2, 5, 3, 1), 2, "ternary"), type("Own", (WithFaces,), {"name": name})()
    functions = [
        {each.function for each in pspace.regions(network, lower_dimensional=faces)} for faces in (False, True)
    ]
    counts = pspace.count(network, ["affine", own][::order]).counts
    assert counts == {"affine": len(functions[0]), name: len(functions[1])}


def test_a_save_in_which_it_did_share_them_is_refused():
    problem, shared, apart = Problem(STAIRS), WithFaces(), WithFaces()
    shared.lower_dimensional = False
    state = Tally({"a": shared, "b": shared}, problem).save().state
    with pytest.raises(pspace.CheckpointError, match="mixes the records"):
        Tally({"a": apart, "b": shared}, problem, state=state)


def test_an_instance_cannot_join_faces():
    with pytest.raises(pspace.InputError, match="a: it cannot be lower_dimensional"):
        pspace.count(STAIRS, type("Own", (pspace.Components,), {"name": "a", "__init__": WithFaces.__init__}))
