"""Installed plugins are registered once for many counts, and again when they change."""

import importlib
import sys

from pspace.definitions.registry import Registry

SOURCE = """import pspace

@pspace.hookimpl
def pspace_definitions():
    return [type("Mine", (pspace.Count,), {{"name": "{}"}})]
"""


def test_an_install_a_reload_and_a_file_all_show(tmp_path, monkeypatch):
    assert Registry()._manager is Registry()._manager
    (record := tmp_path / "reloaded-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: reloaded\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pspace]\nreloaded = reloaded_plugin\n")
    (module := tmp_path / "reloaded_plugin.py").write_text(SOURCE.format("first"))
    (file := tmp_path / "loose.py").write_text(SOURCE.format("loose"))
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert "first" in Registry().definitions
        module.write_text(SOURCE.format("the-second"))
        importlib.reload(sys.modules["reloaded_plugin"])
        assert {"the-second", "loose"} <= Registry([file]).definitions.keys()
        assert {"first", "the-second", "loose"} & Registry().definitions.keys() == {"the-second"}
    del sys.modules["reloaded_plugin"]
    assert "the-second" not in Registry().definitions
