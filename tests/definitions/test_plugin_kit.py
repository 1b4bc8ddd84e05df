"""What an author of plugins meets: loading, options, keys, the plain protocol, faults and the checking helper."""

import json
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from typing import Optional

import numpy as np
import oracle
import pytest
from gmpy2 import mpq, mpz
from networks import SMALL_CASES, small_case
from places import ROOT, TESTS

import pspace
from pspace.cli.main import main
from pspace.counting.keys import _canonical
from pspace.definitions import plain
from pspace.definitions.registry import Registry
from pspace.runs.identity import Identity
from pspace.testing import SAMPLE, check_definition

SAMPLE_PLUGIN = TESTS / "sample_plugin.py"
NETWORK = str(ROOT / "docs/examples/paper.json")
REGIONS = list(pspace.regions(SAMPLE, engine="reference"))
PLUGIN = """import pspace

class Mine(pspace.{base}):
    name = {name!r}
    {body}

@pspace.hookimpl
def pspace_definitions():
    return [Mine]
"""


def plugin(folder, file="mine.py", base="Count", name="mine", body=""):
    (folder / file).write_text(PLUGIN.format(base=base, name=name, body=body))
    return str(folder / file)


class Active(pspace.Count):
    name = "active"

    def __init__(self, least=1, share: Fraction | None = None, exactly=False, note=""):
        self.least, self.exactly = least, exactly

    def select(self, batch):
        active = batch.patterns.sum(axis=1)
        return active == self.least if self.exactly else active >= self.least


@pytest.mark.parametrize("case", SMALL_CASES[:4], ids=lambda case: case["name"])
def test_the_sample_plugin(case):
    names = {"my-activation": "activation", "my-affine": "affine", "my-open": "open-connected"}
    network, domain = small_case(case)
    result = pspace.count(network, list(names), domain=domain, plugins=[SAMPLE_PLUGIN])
    assert result.counts == {ours: case["counts"][theirs] for ours, theirs in names.items()}


def test_the_list_of_definitions(capsys):
    assert main(["definitions", "--json", "--plugin", str(SAMPLE_PLUGIN), "--plugin", str(SAMPLE_PLUGIN)]) == 0
    listed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [entry["name"] for entry in listed[:6]] == list(Registry().paper)
    assert {"name": "my-affine", "kind": "count", "summary": "Distinct affine functions", "options": {}} in listed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "No such file"),
        ("", "it has no hook"),
        ("def broken(:\n", "SyntaxError"),
        ("\nimport no_such_module\n", "mine.py, line 2"),
        ("raise SystemExit(0)", "SystemExit"),
        (PLUGIN.format(base="Count", name="proper", body=""), "'proper' is already defined by pspace_plugins.proper"),
        (PLUGIN.format(base="Count", name="a:b", body=""), "needs a name"),
        (PLUGIN.format(base="Components", name="m", body="lower_dimensional = True"), "only proper regions"),
        (PLUGIN.format(base="Components", name="m", body="closed = True"), "sets closed, which has no effect"),
        (PLUGIN.format(base="Count", name="m", body="").replace("[Mine]", "Mine"), "must return a list"),
        (PLUGIN.format(base="Count", name="m", body="").replace("[Mine]", "[int]"), "not a subclass"),
        (PLUGIN.format(base="Count", name="m", body="").replace("_definitions", "_definition"), "unknown hook"),
    ],
)
def test_a_plugin_that_cannot_be_loaded(source, message, tmp_path, capsys):
    if source is not None:
        (tmp_path / "mine.py").write_text(source)
    assert main(["count", NETWORK, "--plugin", str(tmp_path / "mine.py")]) == 2
    out, error = capsys.readouterr()
    assert not out
    assert message in error
    assert "mine.py" in error
    assert "Traceback" not in error


def test_two_plugins_with_one_name_are_refused(tmp_path):
    with pytest.raises(pspace.PluginLoadError, match=r"b\.py.*already defined by.*a\.py"):
        Registry([plugin(tmp_path, "a.py"), plugin(tmp_path, "b.py")]).choose("proper")


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        ("Count", "def accepts(self, region): return 1 / 0", "line 5, in accepts"),
        ("Count", "def accepts(self, region): raise SystemExit(0)", "SystemExit"),
        ("Count", "def select(self, batch): return batch.dimensions", "booleans"),
        ("Distinct", "def key(self, region): return region.missing", "line 5, in key"),
        ("Distinct", "def key(self, region): return object()", "a key cannot hold"),
        ("Distinct", "def key(self, region): return float('nan')", "not a finite number"),
        ("Components", "def count(self, state): return 0.5", "integer"),
        ("Definition", "pass", "needs a method consume"),
        ("Definition", "def consume(self, batch): return object()", "the definition mine failed"),
    ],
)
def test_a_plugin_that_raises_is_named_and_gives_no_count(base, body, message, tmp_path, capsys):
    assert (
        main(["count", NETWORK, "-d", "proper", "-d", "mine", "--plugin", plugin(tmp_path, base=base, body=body)]) == 70
    )
    out, error = capsys.readouterr()
    assert not out
    assert message in error
    assert "the definition mine failed" in error


def test_options(monkeypatch):
    monkeypatch.setattr(Registry, "definitions", {"active": Active})
    active = Counter(sum(region.pattern) for region in REGIONS)
    assert pspace.count(SAMPLE, ["active: least=4, exactly=yes", Active(4, exactly=True)]).counts == {
        "active": active[4]
    }
    assert pspace.count(SAMPLE, ["active:least=0", Active(99)]).counts == {
        "active:least=0,share=None,exactly=False,note=": len(REGIONS),
        "active:least=99,share=None,exactly=False,note=": 0,
    }
    typed = Registry().choose("active:share=0.1,note=1")
    assert identity(typed) == identity({"active": Active(share=Fraction(1, 10), note="1")})
    assert identity(typed) != identity({"active": Active(share=Fraction(1, 11), note="1")})
    for request, message in [
        ("active:most=1", "one of least, share"),
        ("active:least", "OPTION=VALUE"),
        ("active:least=1.5", "not a whole number"),
        ("active:exactly=maybe", "neither true nor false"),
        ("passive", "choose from active"),
    ]:
        with pytest.raises(pspace.InputError, match=message):
            Registry().choose(request)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Optional[int], 3),  # noqa: UP045
        ("typing.Optional[fractions.Fraction]", Fraction(3)),
        ("Union[None, float]", 3.0),
        (None | int, 3),
        (str | float, "3"),
        (list[int], "3"),
    ],
)
def test_an_option_may_allow_none_in_any_spelling(monkeypatch, annotation, value):
    class Typed(pspace.Count):
        name = "typed"

        def __init__(self, given: annotation = None):
            self.given = given

    monkeypatch.setattr(Registry, "definitions", {"typed": Typed})
    given = Registry().choose("typed:given=3")["typed"].given
    assert (type(given), given) == (type(value), value)


def test_options_may_be_any_objects_in_the_library():
    assert pspace.count(SAMPLE, [Active(0, note=lambda: None)]).counts == {"active": len(REGIONS)}
    zeros = np.zeros(2000)  # printed with an ellipsis
    with pytest.raises(pspace.PluginLoadError, match="two definitions are named 'active'"):
        Registry().choose([Active(note=zeros), Active(note=np.where(np.arange(2000) == 1000, 1.0, zeros))])


def identity(definitions):
    return [(each["source"], each["options"]) for each in Identity([], definitions).data["definitions"].values()]


def test_an_edit_changes_a_plugins_identity(tmp_path):
    def identity_of(file, body):
        return identity(Registry([plugin(tmp_path, file, body=body)]).choose("mine"))

    assert identity_of("a.py", "x = 1") == identity_of("b.py", "x = 1") != identity_of("a.py", "x = 2")


def test_an_edit_changes_the_identity_of_a_class_with_no_file():
    def identity_of(body):
        cell = {"__name__": "notebook"}
        exec(PLUGIN.format(base="Count", name="mine", body=f"def accepts(self, region): return {body}"), cell)
        return identity(Registry().choose(cell["Mine"]))

    assert identity_of("region.bounded") == identity_of("region.bounded") != identity_of("region.proper")


def test_keys_and_components_of_some_regions():
    class Signs(pspace.Components):
        name = "signs"

        def accepts(self, region):
            return not region.bounded

        def key(self, region):
            return region.function.weights[0][0] > 0

    class Unbounded(pspace.Distinct):
        name = "unbounded"
        accepts = Signs.accepts

    class Shapes(pspace.Distinct):
        name = "shapes"
        lower_dimensional = True

        def key(self, region):
            return region.dimension, region.bounded

    outer, key = [region for region in REGIONS if not region.bounded], Signs().key
    assert check_definition(Signs) == len(oracle.components(outer, lambda a, b: key(a) == key(b) and b in a.neighbours))
    assert check_definition(Unbounded) == len({region.function for region in outer})
    assert check_definition(Shapes) == len(set(map(Shapes().key, pspace.regions(SAMPLE, lower_dimensional=True))))


def test_keys_are_equal_just_when_their_values_are():
    equal = [
        [1, 1.0, True, mpq(1), mpz(1), Fraction(1), Decimal(1), np.int8(1), np.float32(1), np.True_],
        [0, -0.0],
        [0.5, mpq(1, 2)],
        [0.1],
        [mpq(1, 10), Decimal("0.1")],
        [10**5000],
        [float("inf"), np.float32("inf")],
        ["1", np.str_("1")],
        [b"1"],
        ["inf"],
        [None],
        ["None"],
        [(1,), [1], np.array([1])],
        [((1,),)],
        [(1, 2), pspace.Function(1, 2)],
        [("a", "b")],
        [("a','b",)],
        [frozenset([1, 2]), {2.0, 1}],
    ]
    spellings = [set(map(_canonical, group)) for group in equal]
    assert [len(group) for group in spellings] == [1] * len(equal)
    assert len(set().union(*spellings)) == len(equal)


def test_states_survive_json():
    state = {
        (1, "int"): [None, True, -(10**30), 0.1, float("inf"), b"\0", ["int", "0x1"]],
        Fraction(1, 3): (mpq(-2, 3), {1, 2}, frozenset(), Counter(a=2)),
        2: np.arange(6, dtype=np.uint8).reshape(2, 3),
    }
    assert repr(plain.from_json(json.loads(json.dumps(plain.to_json(state), allow_nan=False)))) == repr(state)


def test_a_histogram_on_the_plain_protocol():
    class OnTimes(pspace.Definition):
        name = "on-times"

        def consume(self, batch):
            return batch.patterns.sum(axis=0)

        def count(self, state):
            return state.min(), state.max()

        def details(self, state):
            return {"by_neuron": state}

    times = [sum(bits) for bits in zip(*(region.pattern for region in REGIONS), strict=True)]
    assert check_definition(OnTimes) == (min(times), max(times))
    assert pspace.count(SAMPLE, [OnTimes]).details == {"on-times": {"by_neuron": times}}


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"consume": lambda self, batch: 1}, "in batches of one region"),
        ({"consume": lambda self, batch: batch.patterns[-1].sum(), "merge": lambda self, a, b: b}, "another order"),
        ({"consume": lambda self, batch: len(batch), "lower_bound": lambda self, state: 2 * state}, "claimed at least"),
        (
            {"consume": lambda self, batch: len(batch), "save": lambda self, state: state * (state != 10)},
            "save and restore",
        ),
    ],
)
def test_the_helper_catches_a_faulty_definition(methods, message):
    with pytest.raises(AssertionError, match=message):
        check_definition(type("Faulty", (pspace.Definition,), {"name": "faulty", **methods}))


def test_histograms_of_unlike_lengths_are_not_broadcast():
    with pytest.raises(TypeError, match=r"shapes \(1,\) and \(3,\)"):
        pspace.Definition().merge({"on": np.bincount([0])}, {"on": np.bincount([1, 2])})


def test_two_sums_do_not_pass_for_bounds():
    class Halves(pspace.Definition):
        name = "halves"

        def consume(self, batch):
            return np.array([len(batch), 2 * len(batch)])

    with pytest.raises(pspace.PluginError, match="needs a method count"):
        pspace.count(SAMPLE, [Halves], jobs=1)
