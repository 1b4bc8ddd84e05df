"""A checkpoint or a worker never mixes two versions of a plugin's code, unless the user says that it may."""

import importlib
import json
import os
import sys
from types import ModuleType

import pytest
from networks import random_network
from processes import ending, started

import pspace
from pspace.definitions.source import imported_code
from pspace.model.problem import Problem
from pspace.runs.work import Job, Receiver

NETWORK = random_network((2, 20, 12, 1), 2)
RULE = (
    "def passes(region):\n    return {}\nclass Mixin:\n    def accepts(self, region):\n        return passes(region)\n"
)
PLUGIN = """import importlib, time, pspace
{head}
class Mine({bases}pspace.Count):
    name = "mine"
    def select(self, batch):
        time.sleep(0.002 * len(batch))
        {inside}
        return super().select(batch)
    {member}
@pspace.hookimpl
def pspace_definitions():
    return [Mine]
"""
CALLING = "def accepts(self, region): return {}(region)"
WAYS = {
    "import": {"head": "import lab.rule", "member": CALLING.format("lab.rule.passes")},
    "from": {"head": "from lab.rule import passes", "member": CALLING.format("passes")},
    "mixin": {"head": "from lab import rule", "bases": "rule.Mixin, "},
    "indirect": {"head": "from lab import front", "member": CALLING.format("front.passes")},
    "late": {"member": "def accepts(self, region):\n        from lab import rule\n        return rule.passes(region)"},
    "late by name": {"member": CALLING.format("importlib.import_module('lab.rule').passes")},
    "by name": {"head": "rule = importlib.import_module('lab.rule')", "member": CALLING.format("rule.passes")},
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The user's own package, whose rule accepts every region."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").touch()
    (tmp_path / "lab/front.py").write_text("from .rule import passes\n")
    (rule := tmp_path / "lab/rule.py").write_text(RULE.format(True))
    yield rule
    restart()


def restart():
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]
    pspace.definitions.registry._module_from.cache_clear()


def write_plugin(folder, way):
    (folder / "mine.py").write_text(
        PLUGIN.format(**dict.fromkeys(["head", "bases", "inside", "member"], "") | WAYS[way])
    )


def count(**settings):
    return pspace.count(NETWORK, "mine", plugins=["mine.py"], jobs=1, engine="reference", **settings)


@pytest.mark.parametrize("way", WAYS)
def test_an_edited_helper_is_noticed(lab, tmp_path, way, caplog):
    write_plugin(tmp_path, way)
    assert count(time_limit=0, checkpoint="run").bounds["mine"][0] > 0
    automatic = count(time_limit=0).checkpoint
    lab.write_text(RULE.format(False))
    restart()
    with pytest.raises(pspace.CheckpointError, match=r"another version of lab\.rule.*--accept-plugin-edits"):
        count(checkpoint="run")
    assert count().counts == {"mine": 0}
    assert f"not resuming from {automatic}" in caplog.text
    assert os.path.exists(automatic)


@pytest.mark.parametrize("named", [[], ["--checkpoint", "run"]])
def test_an_edit_that_is_declared_harmless_loses_nothing(lab, tmp_path, named):
    def command(*more):
        with started("count", "net.json", *options, *more, env=os.environ | {"PYTHONPATH": path}) as process:
            return ending(process)

    write_plugin(tmp_path, "from")
    pspace.save(NETWORK, "net.json")
    path = os.pathsep.join(sys.path)
    options = ["--plugin", "mine.py", "-d", "mine", "--json", "--engine", "reference", "--jobs", 1, *named]
    status, (stopped,), _ = command("--time-limit", 0)
    lab.write_text(RULE.format(False))  # not harmless, so that the result shows what was kept
    (tmp_path / "mine.py").write_text((tmp_path / "mine.py").read_text() + "# a comment\n")
    assert (status, command("--accept-plugin-edits", "--time-limit", 0)[0]) == (75, 75)
    assert command()[1][0]["counts"] == {"mine": stopped["bounds"]["mine"]["lower"]} != {"mine": 0}


def test_a_digest_is_of_the_code_that_is_loaded(lab):
    class Mine(importlib.import_module("lab.rule").Mixin, pspace.Count):
        name = "mine"

    before = imported_code(Mine)
    pickled = Job(Problem(NETWORK), {}).pickled._replace(imports=before)
    lab.write_text(RULE.format(False))
    assert imported_code(Mine) == before
    assert not {"json", "pytest", "numpy", "pspace"} & set(before)
    Receiver().open(pickled)
    importlib.reload(sys.modules["lab.rule"])
    assert imported_code(Mine)["lab.rule"] != before["lab.rule"]
    with pytest.raises(pspace.InputError, match=r"another version of lab\.rule"):
        Receiver().open(pickled)


def test_a_notebooks_helpers_are_watched(lab, monkeypatch):
    def digests(limit, unrelated):
        monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
        cells = f"""import pspace
from lab import rule
def unused(): return {unrelated}
def inner(region): return region.dimension > {limit} and rule.passes(region)
def outer(region): return inner(region)
class Mine(pspace.Count):
    def accepts(self, region): return outer(region)
"""
        exec(cells, vars(notebook))
        return json.dumps(imported_code(notebook.Mine), sort_keys=True)

    assert digests(1, 1) == digests(1, 2) != digests(2, 1)
    assert "lab.rule" in digests(1, 1)


@pytest.mark.parametrize(
    ("cell", "member"),
    [
        ("@functools.cache\ndef helper(): return {}", ""),
        ("def helper(*, limit={}): return limit", ""),
        ("def inner(): return {}\nhelper = functools.partial(inner)", ""),
        ("def inner(): return {}\ndef helper(rule=inner): return rule()", ""),
        ("class Rule:\n    def limit(self): return {}\nhelper = Rule().limit", ""),
        ("def inner(self): return {}", "limit = property(inner)"),
        ("def inner(self): return {}", "limit = functools.cached_property(inner)"),
    ],
)
def test_a_notebooks_wrapped_helpers_are_watched(cell, member, monkeypatch):
    def digests(limit):
        monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
        mine = f"class Mine(pspace.Count):\n    def accepts(self, region): return helper()\n    {member}"
        exec(f"import functools, pspace\n{cell.format(limit)}\n{mine}", vars(notebook))
        return imported_code(notebook.Mine)

    assert digests(1) == digests(1) != digests(2)
