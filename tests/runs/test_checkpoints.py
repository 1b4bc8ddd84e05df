"""Stop, run again and compare; and all that a checkpoint must refuse."""

import json
import os
import random
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from networks import SMALL_CASES, random_network, small_case
from places import TESTS
from processes import ending, eventually, is_worker, started, workers_of
from stress import stress

import pspace
from pspace.cli.main import main
from pspace.geometry import stream
from pspace.runs import automatic
from pspace.runs.checkpoint import Checkpoint

PLUGIN = TESTS / "runs_plugin.py"
NETWORK = random_network((2, 12, 12, 1), 2, "pruned")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def count(definitions="proper", network=NETWORK, **settings):
    return pspace.count(network, definitions, **{"jobs": 1, "engine": "reference", "plugins": [PLUGIN]} | settings)


@pytest.fixture(scope="module")
def truth():
    return count(["all", "patterns"], checkpoint=False)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(stream, "BATCH_SECONDS", 0.005)


@pytest.fixture
def network_file(tmp_path):
    pspace.save(NETWORK, path := tmp_path / "network.json")
    return str(path)


@pytest.fixture
def unfinished(tmp_path):
    assert not count("slow", checkpoint=tmp_path / "run", time_limit=0).complete
    return tmp_path / "run"


def saved_regions(path):
    stored = Checkpoint(path).read()
    return stored[1][1].progress.regions if stored and stored[1] else 0


def test_a_count_stopped_again_and_again_ends_right(truth, tmp_path):
    path, seen = tmp_path / "run", []
    while (result := count(["all", "patterns"], checkpoint=path, time_limit=0 if len(seen) < 8 else None)).stopped:
        assert (result.complete, result.checkpoint) == (False, str(path))
        assert result.counts.items() <= truth.counts.items()
        for label, (lower, upper) in result.bounds.items():
            assert upper is None
            assert lower <= (truth.counts.get(label) or truth.bounds[label][0])
        seen.append(saved_regions(path))
    assert (result.counts, result.bounds, result.complete) == (truth.counts, truth.bounds, True)
    assert seen == sorted(seen)
    assert seen[-1] > seen[0]
    assert os.listdir(tmp_path) == ["run"]


def test_a_kill_within_the_first_save_leaves_a_usable_path(truth, tmp_path):
    with closing(sqlite3.connect(tmp_path / "run")) as database:
        database.execute("PRAGMA auto_vacuum = FULL")
    assert (tmp_path / "run").stat().st_size > 0
    assert count(checkpoint=tmp_path / "run").counts["proper"] == truth.counts["proper"]


def test_a_finished_checkpoint_gives_its_result_without_counting(tmp_path, monkeypatch):
    result = count("all", checkpoint=tmp_path / "run")
    monkeypatch.setattr("pspace.runs.coordinator.Coordinator", None)
    assert count("all", checkpoint=tmp_path / "run") == result


def test_without_a_disk_only_finished_passes_are_kept(truth, tmp_path):
    settings = {"checkpoint": tmp_path / "run", "disk": 0}
    count("affine", until=lambda result: result.bounds["affine"][0] > 3, **settings)
    assert Checkpoint(tmp_path / "run").read()[1][1].remaining == [(0, 2**NETWORK.neurons)]
    assert os.listdir(tmp_path) == ["run"]
    assert count("affine", **settings).counts == {"affine": truth.counts["affine"]}


def test_the_file_does_not_grow(unfinished):
    sizes = {unfinished.stat().st_size for _ in range(3) if count("slow", checkpoint=unfinished, time_limit=0.1)}
    assert len(sizes) == 1


def test_until_stops_early_and_leaves_nothing(truth, state_folder):
    result = count(until=lambda result: result.bounds["proper"][0] > 5)
    assert (result.complete, result.stopped) == (False, None)
    assert 5 < result.bounds["proper"][0] < truth.counts["proper"]
    assert not state_folder.exists()


def test_a_stopped_run_saves_itself_resumes_and_cleans_up(truth, state_folder, caplog):
    stopped = count("all", time_limit=0)
    assert Path(stopped.checkpoint).parent == state_folder
    assert f"saving to {stopped.checkpoint}" in caplog.text
    count("all", until=lambda result: result.bounds["proper"][0] > 5)
    assert saved_regions(stopped.checkpoint) > 5, "a question keeps the count that it borrowed"
    assert count("all").counts.items() <= truth.counts.items()
    assert f"resuming from {stopped.checkpoint}" in caplog.text
    assert not os.listdir(state_folder)


def test_a_long_run_saves_itself(state_folder, monkeypatch):
    monkeypatch.setattr(automatic, "AUTOMATIC_AFTER", 0.05)
    seen = []
    assert count("slow:pause=0.003", progress=lambda _: seen.extend(state_folder.glob("*.checkpoint"))).complete
    assert seen
    assert not os.listdir(state_folder)


def test_an_edited_plugin_starts_afresh(tmp_path, state_folder):
    plugin = Path(shutil.copy(PLUGIN, tmp_path))
    first = count("slow", plugins=[plugin], time_limit=0)
    plugin.write_text(plugin.read_text().replace("return True", "return False"))
    assert count("slow", plugins=[plugin], time_limit=0).checkpoint != first.checkpoint
    with pytest.raises(pspace.CheckpointError, match="plugin source of slow"):
        count("slow", plugins=[plugin], checkpoint=first.checkpoint)


def test_an_unusable_state_folder_costs_only_the_saving(truth, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PSPACE_STATE_DIR", str(tmp_path / "file" / "state"))
    assert count("all", checkpoint_every=0).bounds == truth.bounds
    assert caplog.text.count("not being saved") == 1
    assert count("all", time_limit=0).checkpoint is None


def _with_format(number):
    def change(path):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA user_version = {number}")

    return change


@pytest.mark.parametrize(
    ("change", "settings", "complaint"),
    [
        (None, {"network": random_network((2, 12, 12, 1), 3, "pruned")}, "another network"),
        (None, {"domain": pspace.box([(-1, 1)])}, "another domain"),
        (None, {"definitions": ["slow", "proper"]}, r"another set of definitions \(slow\)"),
        (None, {"definitions": "slow:pause=0.02"}, "other plugin options"),
        (_with_format(4), {}, "format 4, newer"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), {}, "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b'"remaining": [["0x', b'"remaining": [["1x')),
            {},
            "damaged",
        ),
        (lambda path: path.write_text("my thesis"), {}, "not a pspace checkpoint"),
        (lambda path: path.write_text("x"), {}, "not a pspace checkpoint"),
    ],
)
def test_a_wrong_checkpoint_is_refused_and_left_alone(unfinished, change, settings, complaint):
    if change:
        change(unfinished)
    before = unfinished.read_bytes()
    with pytest.raises(pspace.CheckpointError, match=complaint):
        count(**{"definitions": "slow", "checkpoint": unfinished} | settings)
    assert unfinished.read_bytes() == before
    assert os.listdir(unfinished.parent) == ["run"]


def test_damage_anywhere_is_refused_or_harmless(unfinished):
    whole, expected, generator = unfinished.read_bytes(), Checkpoint(unfinished).read(), random.Random(0)
    used = [place for place, byte in enumerate(whole) if byte]
    for place in [*range(120), *generator.sample(used, 300)]:
        unfinished.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << generator.randrange(8)]) + whole[place + 1 :])
        try:
            found = Checkpoint(unfinished).read()
        except pspace.CheckpointError:
            continue
        assert found == expected, place


@pytest.mark.parametrize("place", ["missing/run", "file/run", ".", "x" * 300])
def test_an_unwritable_path_is_refused_before_counting(tmp_path, monkeypatch, place):
    (tmp_path / "file").touch()
    monkeypatch.setattr("pspace.runs.coordinator.Coordinator", None)
    with pytest.raises(pspace.CheckpointError):
        count(checkpoint=tmp_path / place)


@posix
def test_a_full_disk_leaves_the_last_save_whole(truth, unfinished, network_file):
    import resource

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    before = saved_regions(unfinished)
    arguments = ["count", network_file, "--plugin", PLUGIN, "-d", "slow", "--checkpoint", unfinished]
    with started(
        *arguments, "--checkpoint-every", 0, preexec_fn=no_room, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    ) as process:
        status, printed, complaints = ending(process)
    assert (status, printed) == (74, [])
    assert "cannot write the checkpoint" in complaints
    assert saved_regions(unfinished) == before


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP"])
def test_a_signal_saves_and_prints_bounds(truth, tmp_path, network_file, name):
    path = tmp_path / "run"
    arguments = ["count", network_file, "--plugin", PLUGIN, "-d", "slow:pause=0.2", "--json", "--checkpoint", path]
    with started(
        *arguments, "--checkpoint-every", 0.05, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as process:
        seen = eventually(lambda: saved_regions(path))
        process.send_signal(getattr(signal, name))
        status, (found,), complaints = ending(process)
    assert (status, found["complete"], found["counts"], found["stopped"]) == (75, False, {}, name)
    assert seen <= found["bounds"]["slow"]["lower"] == saved_regions(path) < truth.counts["proper"]
    assert f"stopped by {name}" in complaints


def test_a_step_that_never_ends_does_not_hold_up_a_stop(network_file):
    arguments = ["count", network_file, "--plugin", PLUGIN, "-d", "slow:pause=100000", "--json", "--time-limit", 0.8]
    with started(*arguments) as process:
        assert ending(process)[0] == 75


@posix
def test_the_library_saves_and_then_lets_a_signal_act(tmp_path):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        count(
            "slow", checkpoint=tmp_path / "run", progress=lambda now: now.regions and signal.raise_signal(signal.SIGINT)
        )
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert saved_regions(tmp_path / "run")


@posix
def test_a_live_run_is_held_shows_its_status_and_takes_its_workers_with_it(tmp_path, network_file, capsys):
    path = str(tmp_path / "run")
    arguments = ["count", network_file, "--plugin", str(PLUGIN), "-d", "slow:pause=0.3", "--checkpoint", path]
    arguments += ["--jobs", "2", "--checkpoint-every", "0.1", "--engine", "reference"]
    with started(*arguments) as process:
        workers = eventually(lambda: saved_regions(path) and workers_of(process.pid))
        assert main(arguments) == 2
        assert "held by a live run" in capsys.readouterr().err
        assert main(["status", path, "--json"]) == 0
        status = json.loads(capsys.readouterr().out)
        assert (status["state"], status["bounds"]["slow"]["lower"]) == ("running", status["regions"])
        process.kill()
        eventually(lambda: not any(map(is_worker, workers)))
    assert main(["status", path]) == 0
    text = capsys.readouterr().out
    assert "stopped" in text
    assert "at least" in text
    assert f"pspace count {network_file} --plugin" in text


def test_one_checkpoint_covers_several_counts(truth, tmp_path, network_file, capsys):
    pspace.save(pspace.Network.from_layers([([[1]], [0]), ([[1]], [0])]), small := str(tmp_path / "small.json"))
    arguments = ["count", small, network_file, small, "--json", "--checkpoint", str(tmp_path / "run")]
    arguments += ["--engine", "reference"]
    assert main([*arguments, "--time-limit", "0"]) == 75
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["counts"], second["complete"]) == ({"proper": 2}, False)
    assert main(arguments) == 0
    results = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [result["counts"]["proper"] for result in results] == [2, truth.counts["proper"], 2]
    assert results[0] == first


@posix
def test_counts_survive_kills(tmp_path):
    phases = ["searching", "joining regions", "working out"]
    assert stress(6, 1, tmp_path, shape=(3, 8, 6, 1), engine="reference", phases=phases).total() == 6


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_every_release_finishes_a_checkpoint_of_format_1(tmp_path, monkeypatch, capsys, engine):
    """Its first count is finished, and its second is half done, with spilled records. Never make it anew."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("checkpoint_format_1"), tmp_path / "copy"))
    header, entries = Checkpoint("run.checkpoint").read()
    assert entries[2].remaining[0][0] > 0
    assert os.listdir("run.checkpoint.spill/2")
    assert main([*header.command[1:], "--json", "--engine", engine]) == 0
    for found in map(json.loads, capsys.readouterr().out.splitlines()):
        (case,) = (case for case in SMALL_CASES if f"{case['name']}.json" == found["network"])
        prefixes = {region.pattern[:6] for region in pspace.regions(small_case(case)[0], engine="reference")}
        assert found["counts"].items() >= (case["counts"] | {"prefixes": len(prefixes)}).items()
        assert found["details"]["activation"]["by_dimension"] == case["by_dimension"]
    assert found["network"] == "sharp-sat-5-models.json"


@pytest.mark.parametrize("memory", ["1M", "512M"])
@pytest.mark.parametrize(
    ("folder", "mark"),
    [
        ("checkpoint_format_1_settled", b'"not_convex": 1'),
        ("checkpoint_format_2", b'"database"'),
        ("checkpoint_format_2_settled", b'"components": 57'),
        ("checkpoint_format_2_second_pass", b'"passes": 1'),
    ],
)
def test_every_release_finishes_a_checkpoint_from_among_the_joins(folder, mark, memory, tmp_path):
    """They have settled floods and dents, or are in the middle of a flood or a later pass. Never make them anew."""
    path = shutil.copytree(TESTS / "runs" / folder, tmp_path / "copy") / "run.checkpoint"
    assert mark in Checkpoint(path).read()[1][1].tally
    (case,) = (case for case in SMALL_CASES if case["name"] == "bumps-3")
    result = count("all", small_case(case)[0], checkpoint=path, memory=memory)
    assert result.counts.items() >= case["counts"].items()
    lower, upper = result.bounds.get("convex") or (result.counts["convex"],) * 2
    assert 66 <= lower <= 4**3 + 3**3 <= upper <= 128
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(("disk", "said"), [(0, True), ("1M", False)])
def test_a_stop_says_when_the_disk_budget_loses_work(disk, said, tmp_path, caplog):
    assert count("affine", checkpoint=tmp_path / "run", disk=disk, time_limit=0).stopped
    assert ("give a larger --disk" in caplog.text) == said
