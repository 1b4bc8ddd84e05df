"""Every kind of worker covers each region once."""

import math
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from gmpy2 import mpq
from networks import random_network
from places import TESTS
from processes import ending, started, workers_of

import pspace
from pspace.cli.main import main
from pspace.counting.tally import Tally
from pspace.definitions.registry import Registry
from pspace.model.problem import Problem
from pspace.runs import local, remote
from pspace.runs.work import Job, Task, TaskRunner
from pspace.search.engines import Engine
from pspace.search.facets import facet_masks
from pspace.support import fallbacks

PLUGIN = TESTS / "runs_plugin.py"
NETWORK = random_network((2, 14, 14, 1), 1, "pruned")
SETTINGS = {"plugins": [PLUGIN], "engine": "reference", "checkpoint": False}


@pytest.fixture(scope="module")
def truth():
    total = sum(int("".join(map(str, region.pattern)), 2) for region in pspace.regions(NETWORK, engine="reference"))
    return {"patterns": total, **pspace.count(NETWORK, "all", jobs=1, engine="reference").counts}


@pytest.fixture(autouse=True)
def _early_workers(monkeypatch):
    monkeypatch.setattr(local, "ALONE_SECONDS", 0)
    monkeypatch.setattr(remote, "SHORT_SECONDS", 0)
    monkeypatch.setattr(remote, "LONG_SECONDS", 0.1)


def shared(folder):
    """Counts proper regions, and dawdles until so many `others` have taken part. Those call `then` for each region."""

    class Shared(pspace.Count):
        name = "shared"

        def __init__(self, others=1, then=lambda: None):
            self.others, self.then, self.parent = others, then, os.getpid()

        def accepts(self, region):
            if os.getpid() != self.parent:
                Path(folder, str(os.getpid())).touch()
                self.then()
            if len(os.listdir(folder)) < self.others:
                time.sleep(0.15)
            return True

    return Shared


def hooked(folder):
    """Counts the members of components. The first other process to do so dies, and all dawdle until a second comes."""

    class Hooked(pspace.Components):
        name = "hooked"

        def __init__(self):
            self.parent = os.getpid()

        def consume_component(self, group):
            if os.getpid() != self.parent:
                Path(folder, str(os.getpid())).touch()
                with suppress(FileExistsError):
                    Path(folder, "died").touch(exist_ok=False)
                    os._exit(1)
            if len(os.listdir(folder)) < 3:
                time.sleep(0.3)
            return {os.getpid(): len(group)}

        def count(self, state):
            return sum(state.total.values())

        def details(self, state):
            return {"others": len(state.total.keys() - {self.parent})}

    return Hooked


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("pause", [0, 0.002])
def test_any_splitting_covers_each_region_once(truth, engine, pause):
    problem, definitions = Problem(NETWORK, None, engine), Registry([PLUGIN]).choose(f"patterns:pause={pause}")
    tally, runner = Tally(definitions, problem), TaskRunner(Job(problem, definitions))
    waiting, tasks = [(0, 2**problem.neurons)], 0
    while waiting:
        start, stop = waiting.pop(-(tasks % 2))
        report = runner.advance(Task(tally.plan(), (start, stop), 0, splits=(tasks + 1) % 4))
        assert all(start <= first < last <= stop for first, last in report.left)
        tally.merge(report.flush)
        waiting, tasks = report.left + waiting, tasks + 1
    tally.end_pass()
    assert tally.report()["patterns"].lower == truth["patterns"]
    assert tasks > 2 or not pause


def test_ranges_that_are_left_unfinished_share_one_kernel():
    problem = Problem(random_network((4, 40, 40, 1), 0), None, "compiled")
    definitions = Registry().choose(["proper"])
    runner, plan = TaskRunner(Job(problem, definitions)), Tally(definitions, problem).plan()
    for start in range(5):
        assert runner.advance(Task(plan, (start, 2**80), 0)).left
    runner.close()
    assert len(problem.derived(Engine).idle) == 1


def test_a_task_always_gets_somewhere(monkeypatch):
    monkeypatch.setattr("pspace.geometry.stream.BATCH_SECONDS", 0)
    problem, definitions = Problem(NETWORK, None, "reference"), Registry().choose("proper")
    task = Task(Tally(definitions, problem).plan(), (2**problem.neurons // 3, 2**problem.neurons), 0)
    assert TaskRunner(Job(problem, definitions)).advance(task).left[0][0] > task.range[0]


def be_impatient():
    fallbacks.SLOW_SECONDS = fallbacks.SLOW_SHARE = 0.0


@pytest.mark.parametrize("is_local", [True, False])
def test_a_fallback_in_other_processes_reaches_the_user_once(tmp_path, monkeypatch, is_local):
    """This process never finds its own exact steps worth a word."""
    monkeypatch.setattr(fallbacks, "SLOW_SECONDS", math.inf)
    first = replace(NETWORK.hidden[0], slopes=(mpq(1, 2**99),) * 14)
    network, definition = replace(NETWORK, hidden=(first, NETWORK.hidden[1])), shared(tmp_path)(1, be_impatient)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        executor = None if is_local else pool
        with pytest.warns(pspace.PspaceWarning, match="leaky slope") as caught:
            pspace.count(network, definition, jobs=2, executor=executor, engine="compiled", checkpoint=False)
    assert sum("leaky slope" in str(each.message) for each in caught) == 1


def test_a_small_count_starts_no_process_and_leaves_no_thread(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(local, "ProcessWorker", None)
    before = set(threading.enumerate())
    assert pspace.count(pspace.Network.from_layers([([[1]], [0]), ([[1]], [0])]), jobs=8).counts == {"proper": 2}
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("with_thread", [4, 0])
def test_local_workers_share_the_work(truth, tmp_path, monkeypatch, with_thread):
    monkeypatch.setattr(local, "MOST_WITH_THREAD", with_thread)
    result = pspace.count(NETWORK, ["all", "patterns", shared(tmp_path)], jobs=2, **SETTINGS)
    assert result.counts == truth | {"shared": truth["proper"]}
    assert len(result.details["patterns"]["processes"]) > 1
    assert not workers_of(os.getpid())


def test_a_dead_workers_range_is_run_again(truth, tmp_path):
    def die_if_first():
        if len(os.listdir(tmp_path)) == 1:
            os._exit(1)

    result = pspace.count(NETWORK, ["patterns", shared(tmp_path)(2, die_if_first)], jobs=2, **SETTINGS)
    assert result.counts == {"patterns": truth["patterns"], "shared": truth["proper"]}
    assert len(os.listdir(tmp_path)) == 2


def test_hooks_run_on_the_workers_and_a_dead_ones_lot_is_run_again(truth, tmp_path, monkeypatch):
    monkeypatch.setattr("pspace.counting.sweep.FIRST_LOT", 4)
    result = pspace.count(NETWORK, ["open-connected", hooked(tmp_path)], jobs=2, **SETTINGS)
    assert result.counts == {"open-connected": truth["open-connected"], "hooked": truth["proper"]}
    assert (tmp_path / "died").exists()
    assert result.details["hooked"]["others"]


@pytest.mark.parametrize("memory", ["1M", "512M"])
def test_the_workers_find_the_facets_of_one_large_class(memory, monkeypatch):
    def noting(problem, packed):
        rows[threading.current_thread() is threading.main_thread()] += len(packed)
        return facet_masks(problem, packed)

    rows, network = [0, 0], pspace.build.bumps(6)
    monkeypatch.setattr("pspace.counting.keys.facet_masks", noting)
    with ThreadPoolExecutor(2) as executor:
        result = pspace.count(network, "open-connected", executor=executor, memory=memory, checkpoint=False)
    assert result.counts == {"open-connected": 4**6 + 1}
    assert rows[0] > 500
    assert rows[1] == 0


def test_a_plugins_traceback_comes_home_from_a_worker(tmp_path):
    def divide_badly():
        return 1 // 0

    with pytest.raises(pspace.PluginError, match="shared failed: ZeroDivisionError") as caught:
        pspace.count(NETWORK, shared(tmp_path)(2, divide_badly), jobs=2, **SETTINGS)
    assert "in divide_badly" in str(caught.value.__cause__)
    assert not workers_of(os.getpid())


def test_a_definition_that_cannot_be_sent_is_counted_here(truth, caplog):
    class Locked(pspace.Count):
        name = "locked"
        lock = threading.Lock()

    assert pspace.count(NETWORK, Locked, jobs=2).counts == {"locked": truth["proper"]}
    assert "cannot be sent to another process" in caplog.text


def test_a_script_needs_no_main_guard(truth, tmp_path):
    pspace.save(NETWORK, tmp_path / "network.json")
    (tmp_path / "script.py").write_text(
        "import os, time, pspace\n"
        "PARENT = os.getpid()\n"
        "class Mine(pspace.Count):\n"
        "    name = 'mine'\n"
        "    def accepts(self, region):\n"
        "        if os.getpid() != PARENT:\n"
        "            print('a plugin may print')\n"
        "            open('helped', 'w').close()\n"
        "        time.sleep(0 if os.path.exists('helped') else 0.15)\n"
        "        return True\n"
        "print(pspace.count(pspace.load('network.json'), Mine, jobs=2, engine='reference').counts['mine'])\n"
    )
    with started("script.py", command=[sys.executable], cwd=tmp_path) as process:
        status, printed, complaints = ending(process)
    assert (status, printed) == (0, [truth["proper"]]), complaints
    assert (tmp_path / "helped").exists()


@pytest.mark.parametrize(
    "pool", [lambda: ThreadPoolExecutor(3), lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))]
)
def test_any_executor_serves(truth, pool):
    with pool() as executor:
        assert pspace.count(NETWORK, ["all", "patterns"], executor=executor, **SETTINGS).counts == truth
        assert executor.submit(abs, -1).result() == 1


class Unreliable(Executor):
    """Does each task at once, and loses the results of those whose numbers `loses` picks."""

    def __init__(self, loses):
        self.loses, self.tasks = loses, 0

    def submit(self, function, *arguments):
        future, result = Future(), function(*arguments)
        self.tasks += 1
        if self.loses(self.tasks):
            future.set_exception(ConnectionError("gone"))
        else:
            future.set_result(result)
        return future


def test_lost_results_are_made_again(truth):
    executor = Unreliable(lambda task: task in (1, 3, 4))
    assert pspace.count(NETWORK, ["all", "patterns"], executor=executor, **SETTINGS).counts == truth


def test_a_broken_executor_loses_nothing(truth, tmp_path):
    settings = SETTINGS | {"checkpoint": tmp_path / "run"}
    with pytest.raises(pspace.PspaceError, match="lost one task") as caught:
        pspace.count(NETWORK, "patterns:pause=0.002", executor=Unreliable(lambda task: task > 1), **settings)
    assert caught.value.exit_status == 75
    assert pspace.count(NETWORK, "patterns:pause=0.002", jobs=1, **settings).counts["patterns"] == truth["patterns"]


def test_dask_counts_and_survives_losing_a_worker(truth, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    shape = {"n_workers": 2, "threads_per_worker": 1, "local_directory": str(tmp_path / "dask")}
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    (marks := tmp_path / "marks").mkdir()

    def die_once():
        try:
            (marks / "died").touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    with distributed.LocalCluster(**shape, **loopback) as cluster, distributed.Client(cluster) as client:
        result = pspace.count(NETWORK, ["all", "patterns", shared(marks)(1, die_once)], executor=client, **SETTINGS)
        assert result.counts == truth | {"shared": truth["proper"]}
        assert (marks / "died").exists()

        (marks := tmp_path / "hooks").mkdir()
        result = pspace.count(NETWORK, hooked(marks), executor=client, **SETTINGS)
        assert (result.counts, (marks / "died").exists()) == ({"hooked": truth["proper"]}, True)

        pspace.save(NETWORK, path := tmp_path / "network.json")
        assert main(["count", str(path), "--engine", "reference", "--scheduler", cluster.scheduler_address]) == 0
        assert f"proper  {truth['proper']}" in capsys.readouterr().out
