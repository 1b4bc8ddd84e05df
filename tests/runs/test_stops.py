"""Stops at awkward moments, automatic checkpoints side by side, and messages that name the true cause."""

import errno
import gc
import json
import os
import re
import signal
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest
from networks import random_network
from places import ROOT, TESTS
from processes import ending, eventually, started, workers_of

import pspace
from pspace.cli.main import main
from pspace.exact import matrix
from pspace.model.problem import Problem
from pspace.runs import automatic, checkpoint
from pspace.runs.coordinator import Coordinator
from pspace.search.engines import Engine
from pspace.support import subprocesses
from pspace.support.stopping import Stopped, giving_up_when

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
PLUGIN = TESTS / "runs_plugin.py"
NETWORK = random_network((2, 12, 12, 1), 2, "pruned")


def count(definitions="proper", network=NETWORK, **settings):
    return pspace.count(network, definitions, **{"jobs": 1, "engine": "reference", "plugins": [PLUGIN]} | settings)


@pytest.mark.parametrize("every", [None, 0])
@pytest.mark.parametrize(
    ("owner", "method"),
    [(Coordinator, "run"), (pspace.runs.local.LocalPool, "close"), (checkpoint.Checkpoint, "remove")],
)
def test_a_signal_at_the_very_end_loses_no_result(monkeypatch, state_folder, owner, method, every):
    def signalling(*arguments, **settings):
        found = original(*arguments, **settings)
        signal.raise_signal(signal.SIGINT)
        return found

    truth, original = count(checkpoint=False), getattr(owner, method)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, signalling)
        with pytest.raises(KeyboardInterrupt):
            count(checkpoint_every=0 if method == "remove" else every)
    signal.signal(signal.SIGINT, before)
    monkeypatch.setattr("pspace.runs.coordinator.Coordinator", None)
    assert count() == truth
    assert not os.listdir(state_folder)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_stop_in_a_hook_keeps_its_work_and_the_finished_definitions(jobs, tmp_path, capsys):
    class Endless(pspace.Components):
        name = "endless"

        def select_groups(self, groups):
            return groups.sizes == groups.census.regions

        def consume_class(self, group):
            execute = group.database.execute
            execute("CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS steps")
            (found,) = execute("SELECT steps FROM progress").fetchone()
            while not found:
                execute("UPDATE progress SET steps = steps + 1")
                (tmp_path / "begun").touch()
                group.pause()
            return 7

        def count(self, state):
            return state.total

    def stop_in_the_hook(now):
        if (tmp_path / "begun").exists():
            seen.append(now)
            signal.raise_signal(signal.SIGINT)

    constant = pspace.Network.from_layers([([[1, 0], [0, 1]], [0, 0]), ([[0, 0]], [0])])
    requests, seen, settings = [Endless, "affine", "open-connected"], [], {"checkpoint": tmp_path / "run", "jobs": jobs}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        count(requests, constant, progress=stop_in_the_hook, **settings)
    signal.signal(signal.SIGINT, before)
    assert (seen[0].activity, seen[0].activity_done, seen[0].activity_total) == ("working out endless", 0, 4)
    assert main(["status", str(tmp_path / "run"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["counts"] == seen[0].result.counts == {"affine": 1, "open-connected": 1}
    assert count(requests, constant, time_limit=20, **settings).counts["endless"] == 7


def test_regions_of_lower_dimension_are_progress(tmp_path):
    result = count("activation", checkpoint=tmp_path / "run", network=pspace.build.bumps(2))
    progress = checkpoint.Checkpoint(tmp_path / "run").read()[1][1].progress
    assert (progress.regions, progress.faces, result.counts["activation"]) == (32, 17, 49)


def test_the_time_limit_ends_a_load_that_never_would(tmp_path):
    os.mkfifo(tmp_path / "net.json")
    with started("count", tmp_path / "net.json", "--time-limit", 0.1) as process:
        status, _, complaint = ending(process)
    assert (status, "the time limit before counting began" in complaint) == (75, True)


def test_a_long_elimination_gives_the_same_answer_apart_and_can_be_given_up(monkeypatch):
    rows = np.array([[1, 2, 3], [2, 4, 6], [0, 1, 5], [1, 3, 8], [0, 0, 2]], object)
    monkeypatch.setattr(matrix, "_LONG_ELIMINATION", 0)
    assert matrix.independent_rows(rows) == [0, 2, 4]
    assert matrix.independent_rows(np.array([[1, 1], [1, 1 + matrix._PRIME], [0, 1]], object)) == [0, 1]
    square = matrix.Matrix.of(rows[[0, 2, 4]])
    assert ((matrix.inverse(square) @ square).dense() == np.identity(3)).all()
    with giving_up_when(lambda: True), pytest.raises(Stopped):
        subprocesses.call_apart(time.sleep, 10**6)


def test_products_are_the_same_in_short_runs(monkeypatch):
    generator = np.random.default_rng(0)
    left, right = (generator.integers(-1, 2, shape) * generator.integers(0, 9, shape) for shape in ((30, 9), (9, 7)))
    left[[0, 11]], right[4] = 0, 0
    monkeypatch.setattr(matrix, "_PRODUCTS_AT_ONCE", 20)
    assert ((matrix.Matrix.of(left) @ matrix.Matrix.of(right)).dense() == left @ right).all()
    assert (matrix.Matrix.of(left).numerators_times(right.astype(object)) == left @ right).all()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_reaches_the_workers_too(tmp_path, number):
    pspace.save(NETWORK, path := tmp_path / "net.json")
    arguments = ["count", path, "--plugin", PLUGIN, "-d", "patterns:pause=0.3", "--jobs", 2, "--engine", "reference"]
    with started(*arguments, "--json") as process:
        (worker,) = eventually(lambda: workers_of(process.pid))
        eventually(lambda: worker.num_threads() > 1)
        worker.send_signal(number)
        time.sleep(0.5)
        process.send_signal(number)
        assert ending(process)[0] == 75


@pytest.mark.parametrize(("sent", "requeued"), [("USR1", True), ("TERM", False), (None, False)])
def test_the_slurm_script_requeues_only_when_its_time_is_up(tmp_path, sent, requeued):
    """scancel sends SIGTERM, and a budget that is too small gives status 75 with no signal."""
    (script,) = re.findall(r"```sh\n(#!/bin/bash.*?)```", (ROOT / "docs/long-runs.md").read_text(), re.S)
    waiting = 'trap "exit 75" USR1 TERM; touch begun; while true; do sleep 0.05; done'
    for name, text in {"pspace": waiting if sent else "exit 75", "scontrol": "touch requeued"}.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    with started("-c", script, command=["bash"], cwd=tmp_path, env=environment) as job:
        if sent:
            eventually((tmp_path / "begun").exists)
            job.send_signal(getattr(signal, f"SIG{sent}"))
        assert (job.wait(), (tmp_path / "requeued").exists()) == (75, requeued)


def test_a_finished_part_of_a_union_frees_its_kernel(tmp_path, monkeypatch):
    def watched(self, **settings):
        result = run(self, **settings)
        drivers.extend(map(weakref.ref, self._job.problem.derived(Engine).idle))
        alive.append(sum(each() is not None for each in drivers))
        return result

    run, drivers, alive = Coordinator.run, [], []
    monkeypatch.setattr(Coordinator, "run", watched)
    pspace.save(NETWORK, path := str(tmp_path / "net.json"))
    centres = ";".join(f"{k},0" for k in range(8))
    gc.disable()
    try:
        assert main(["count", path, "--ball", centres, "--radius", "1", "--engine", "compiled", "-j", "1"]) == 0
    finally:
        gc.enable()
    assert len(drivers) >= 4
    assert max(alive) <= 2


def test_a_problem_is_freed_without_the_collector():
    problem = Problem(NETWORK, None, "compiled")
    assert sum(map(len, pspace.geometry.stream.Stream(problem)))
    driver = weakref.ref(problem.derived(Engine).idle[0])
    del problem
    assert driver() is None


def test_short_automatic_checkpoints_do_not_buffer_up_and_long_ones_stay(state_folder, monkeypatch):
    monkeypatch.setattr(automatic, "ALLOWANCES", [automatic.Allowance(30, 3, 1 << 20)])
    precious = checkpoint.Checkpoint(count("slow", time_limit=0).checkpoint)
    header, entries = precious.read()
    object.__setattr__(entries[1].progress.result, "seconds", 86400.0)
    precious.write(header, entries)
    paths = [count("slow", random_network((2, 12, 12, 1), seed), time_limit=0).checkpoint for seed in range(6)]
    assert set(map(str, state_folder.iterdir())) == {precious.name, *paths[-3:]}
    monkeypatch.setattr(automatic, "ALLOWANCES", [automatic.Allowance(30, 3, 0)])
    last = count("affine", time_limit=0).checkpoint
    assert set(map(str, state_folder.iterdir())) <= {precious.name, last, f"{last}.spill"}


def test_two_equal_counts_run_at_once(state_folder):
    def second(_):
        if not inner and list(state_folder.glob("*.checkpoint")):
            inner.append(count("slow:pause=0.003", time_limit=0))
            inner.append(count("slow:pause=0.003"))

    inner = []
    assert count("slow:pause=0.003", checkpoint_every=0, progress=second).counts == inner[1].counts
    assert inner[0].checkpoint
    assert not os.listdir(state_folder)


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("fcntl.lockf", refuse)
    with pytest.raises(pspace.CheckpointError, match="without working locks"):
        count(checkpoint=tmp_path / "run")
    assert count(checkpoint_every=0).complete
    assert "not being saved" in caplog.text


def test_a_whole_checkpoint_on_a_full_disk_is_not_called_damaged(tmp_path):
    """A save was killed half-way, and undoing it needs to write."""
    import resource

    pspace.save(NETWORK, network := tmp_path / "net.json")
    path = tmp_path / "run"
    assert count("slow", checkpoint=path, time_limit=0).stopped
    killed = "d.execute('PRAGMA cache_size = 1'); d.execute('UPDATE parts SET tally = zeroblob(99999)'); os._exit(0)"
    subprocess.run(
        [sys.executable, "-c", f"import os, sqlite3; d = sqlite3.connect({str(path)!r}); {killed}"], check=True
    )
    arguments = ["count", network, "--plugin", PLUGIN, "-d", "slow", "--checkpoint", path]
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
    with started(*arguments, **limited, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}) as process:
        status, _, complaint = ending(process)
    assert (status, "make room" in complaint, "damaged" in complaint) == (74, True, False)
    assert checkpoint.Checkpoint(path).read()[1][1].progress.regions
