"""Compiled code is checked before it runs, and no count depends on having it."""

import os
import signal
import subprocess
import sys

import pytest
from networks import random_network
from processes import ending, eventually, started

import pspace

# The fingerprints' kernel is the quickest to compile.
SCRIPT = """
import numba, numpy, pspace
from pspace.model.problem import Problem
from pspace.counting.residues import Residues
network, words = pspace.build.random("2-5-5-1"), numpy.eye(1, dtype="u8") << 60
kernel, plain = (Residues(Problem(network, engine=engine)) for engine in ("auto", "reference"))
print(kernel.fingerprints(words) == plain.fingerprints(words))
"""
COMMAND = [sys.executable, "-P", "-c", SCRIPT]


def compiles(folder, **settings):
    environment = os.environ | {"PSPACE_CACHE_DIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        COMMAND, capture_output=True, text=True, env=environment | settings.pop("env", {}), **settings
    )
    assert done.stdout == "[ True]\n", done.stderr
    return "compiling" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_code_outlives_a_stop_and_is_used_only_while_whole_and_on_its_processor(tmp_path):
    with started(command=COMMAND, env=os.environ | {"PSPACE_CACHE_DIR": str(tmp_path)}) as process:
        assert "compiling" in process.stderr.readline()
        eventually(lambda: list(tmp_path.glob("*.lock")))
        process.send_signal(signal.SIGKILL)
    (file,) = eventually(lambda: list(tmp_path.glob("*.code")))
    assert not compiles(tmp_path)
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]):
        file.write_bytes(damaged)
        assert compiles(tmp_path)
    assert not compiles(tmp_path)
    assert compiles(tmp_path, env={"NUMBA_CPU_NAME": "generic"})
    assert len(list(tmp_path.glob("*.code"))) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_full_disk_costs_only_the_cache(tmp_path):
    import resource

    no_room = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))}
    assert compiles(tmp_path, env={"TMPDIR": str(tmp_path)}, **no_room)
    assert not list(tmp_path.rglob("*.code"))


@pytest.mark.parametrize("fault", ["no compiler", "no numba"])
def test_auto_counts_exactly_where_the_kernel_cannot_compile(tmp_path, fault):
    pspace.save(network := random_network((2, 30, 20, 1), 0), path := tmp_path / "net.json")
    (tmp_path / "numba.py").write_text("raise ImportError('no numba here')")
    broken = (
        {"NUMBA_DISABLE_JIT": "1"}
        if fault == "no compiler"
        else {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    )
    with started("count", path, "-d", "affine", "--json", env=os.environ | broken) as process:
        status, (found,), notes = ending(process)
    assert (status, found["counts"]) == (0, pspace.count(network, "affine", engine="compiled").counts)
    assert notes.count("cannot be compiled") == 1
    with started("count", path, "--engine", "compiled", env=os.environ | broken) as process:
        status, _, notes = ending(process)
    assert (status, "choose the engine auto" in notes) == (70, True)
