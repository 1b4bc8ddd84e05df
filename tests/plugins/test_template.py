"""`plugins/example` works once it is copied and renamed, as its README says."""

import json
import os
import shutil
import sysconfig
import venv
from pathlib import Path

import pytest
from pages import install, python
from places import ROOT


@pytest.fixture
def copied(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(ROOT / "plugins/example", tmp_path / "my plugin", ignore=shutil.ignore_patterns(".*"))


def test_a_copy_with_other_names_installs_and_passes_its_tests(copied):
    (copied / "src/pspace_example.py").rename(copied / "src/shapes.py")
    for file in (copied / "pyproject.toml", copied / "tests/test_example.py"):
        file.write_text(file.read_text().replace("pspace_example", "shapes").replace("pspace-example", "my-regions"))
    install(copied)
    assert [path.name for path in Path("site").glob("*.py")] == ["shapes.py"]
    assert "bounded" in python("pspace", "definitions")
    assert "passed" in python("pytest", copied)


def tox_requirement(folder, **variables):
    """What tox would install as pspace."""
    pytest.importorskip("tox")
    environment = {name: value for name, value in os.environ.items() if name != "PSPACE_SOURCE"} | variables
    shown = python("tox", "config", "-e", "py", "-k", "deps", "--workdir", Path.cwd(), cwd=folder, env=environment)
    return next(line.strip() for line in shown.splitlines() if "pspace" in line)


def test_tox_in_the_clone_installs_the_clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tox_requirement(ROOT / "plugins/example") == f"pspace @ {ROOT.resolve().as_uri()}"


def test_tox_in_a_copy_installs_the_source_that_is_named(copied):
    assert tox_requirement(copied, PSPACE_SOURCE=".") == f"pspace @ {copied.resolve().as_uri()}"


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        ({"url": "file:///clone", "dir_info": {}}, "file:///clone"),
        ({"url": "file:///clone", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, "git+file:///clone@abc"),
    ],
)
def test_tox_in_a_copy_installs_pspace_from_where_the_user_did(copied, tmp_path, origin, url):
    venv.create(tmp_path / "venv", symlinks=True)
    folders = sysconfig.get_paths("venv", {"base": tmp_path / "venv"})
    (record := Path(folders["purelib"], "pspace-1.dist-info")).mkdir()
    (record / "direct_url.json").write_text(json.dumps(origin))
    assert tox_requirement(copied, PATH=folders["scripts"]) == f"pspace @ {url}"
