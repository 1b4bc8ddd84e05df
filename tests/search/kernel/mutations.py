"""The mutation gate: take one term out of one of the kernel's proofs, and require a test to fail.

`python tests/search/kernel/mutations.py [NAME ...]` applies each mutation alone to a copy of the package.
"""

import importlib
import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from mutation_table import MUTATIONS

ROOT = Path(__file__).parents[3]
PATIENCE = 600  # seconds, after which a mutant is taken to loop, which does not count as a failed test


def places(text, root=ROOT):
    """The source files that hold a text, once for each time that they do."""
    return [path for path in sorted(root.glob("pspace/**/*.py")) for _ in range(path.read_text("utf-8").count(text))]


def _test_copy(folder, selection):
    os.chdir(folder)
    with open("log", "w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
    sys.path[:1] = [str(folder), str(folder / "tests"), str(folder / "tests/search/kernel")]
    assert Path(importlib.import_module("pspace").__file__).is_relative_to(folder)
    options = ["-q", "-x", "--tb=short", "--assert=plain", "-p", "no:cacheprovider"]
    files = sorted(map(str, Path("tests/search/kernel").glob("test_*proofs.py")))
    sys.exit(10 + pytest.main([*options, *files, "-k", f"not compiled and ({selection})"]))


def outcome(selection, old="", new=""):
    """Pytest's exit code, or None if it gave none, and its output."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for part in ("pspace", "tests"):
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "pyproject.toml", folder)
        if old:
            (path,) = places(old, folder)
            path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
        child = multiprocessing.get_context("fork").Process(target=_test_copy, args=(folder, selection))
        child.start()
        child.join(PATIENCE)
        child.kill()
        child.join()
        return child.exitcode - 10 if child.exitcode >= 10 else None, (folder / "log").read_text()


def main(names):
    if unknown := [name for name in names if name not in MUTATIONS]:
        sys.exit(f"there is no mutation {unknown[0]}; choose from {', '.join(MUTATIONS)}")
    chosen = {name: MUTATIONS[name] for name in names or MUTATIONS}
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for library in ("flint", "gmpy2", "numba.extending"):  # once, for all the forks
        importlib.import_module(library)
    code, log = outcome(" or ".join({f"({selection})" for _, _, selection in chosen.values()}))
    if code != pytest.ExitCode.OK:
        sys.exit(f"{log}\nthe tests fail without any mutation")
    survivors = []
    for name, (old, new, selection) in chosen.items():
        code, log = outcome(selection, old, new)
        # A mutant that is not even a program says nothing about the tests.
        if code == pytest.ExitCode.TESTS_FAILED and "NameError" not in log:
            print(f"{name}: {next(line for line in log.splitlines() if line.startswith('FAILED'))}", flush=True)
        else:
            survivors.append(name)
            print(f"{name}: SURVIVED, with exit code {code}", flush=True)
    print(f"{len(chosen) - len(survivors)} of {len(chosen)} mutations made a test fail")
    sys.exit(f"these did not: {' '.join(survivors)}" if survivors else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
