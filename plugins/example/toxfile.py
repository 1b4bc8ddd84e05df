"""Tell tox where to install pspace from, since it is not on PyPI. tox loads this file by itself."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tox.plugin import impl
from tox.report import HandledError

# An installer records the folder, file or git URL that a package came from (PEP 610).
ORIGIN = "from importlib.metadata import distribution; print(distribution('pspace').read_text('direct_url.json') or '')"


def source() -> str:
    """PSPACE_SOURCE, or the clone around this folder, or the origin of the pspace that is installed."""
    if given := os.environ.get("PSPACE_SOURCE"):
        path = Path(given).expanduser()
        return path.resolve().as_uri() if path.exists() else given
    for folder in Path(__file__).resolve().parents:
        if (folder / "pspace" / "testing.py").exists() and (folder / "pyproject.toml").exists():
            return folder.as_uri()
    for python in filter(None, [shutil.which("python"), shutil.which("python3"), sys.executable]):
        if text := subprocess.run([python, "-I", "-c", ORIGIN], capture_output=True, text=True).stdout.strip():
            origin = json.loads(text)
            git = origin.get("vcs_info")
            return f"{git['vcs']}+{origin['url']}@{git['commit_id']}" if git else origin["url"]
    raise HandledError("pspace is not installed here; set PSPACE_SOURCE to a clone of it, or to git+URL")


@impl
def tox_add_core_config() -> None:
    # With a URL after its name, pip never looks for pspace in an index.
    os.environ["PSPACE_REQUIREMENT"] = f"pspace @ {source()}"
