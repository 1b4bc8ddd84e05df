"""Install the example package, and run what the pages on definitions show."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("tutorial.md", "definitions.md"))


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a module in a folder with the tutorial's files, where the example package is installed."""
    pytest.importorskip("hatchling")
    pytest.importorskip("pip")
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    shutil.copytree(ROOT / "plugins/example", folder / "example")
    for name, code in re.findall(r"as `(\w+\.py)`[^\n]*\n\n```python\n(.*?)```", PAGES, re.DOTALL):
        (folder / name).write_text(code)
    path = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))

    def run(*words):
        environment = os.environ | {"PYTHONPATH": path}
        done = subprocess.run(
            [sys.executable, "-m", *words], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir", "--target", "site", "./example")
    return run


@pytest.mark.parametrize(("command", "shown"), re.findall(r"```console\n\$ ([^\n]*)\n(.*?)```", PAGES, re.DOTALL))
def test_commands_print_what_is_shown(python, command, shown):
    assert python(*shlex.split(command)) == shown


def test_the_tutorials_own_tests(python):
    assert "2 passed" in python("pytest", "test_mine.py")


def test_the_example_packages_own_tests(python):
    assert "11 passed" in python("pytest", "example")
