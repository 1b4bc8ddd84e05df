"""`pspace count` and `pspace estimate`, as a user runs them."""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
from math import comb
from pathlib import Path

import pytest
from networks import random_layers
from places import ROOT, TESTS
from processes import started

import pspace
from pspace.cli.main import COMMANDS, main
from pspace.support import settings

PAPER = str(ROOT / "docs" / "examples" / "paper.json")
PLUGIN = str(TESTS / "runs_plugin.py")


@pytest.fixture
def cross(tmp_path):
    """relu(x) + relu(y), with its four quadrants."""
    path = tmp_path / "cross.json"
    path.write_text('{"layers": [{"weights": [[1,0],[0,1]], "biases": [0,0]}, {"weights": [[1,1]], "biases": [0]}]}')
    return str(path)


def printed(capsys, *arguments, status=0):
    assert main(arguments) == status
    return capsys.readouterr()


def test_json_says_what_was_counted(capsys):
    found = json.loads(
        printed(capsys, "count", PAPER, "-d", "all", "--engine", "reference", "--box", "-1:1,-inf:1/3", "--json").out
    )
    assert list(found["counts"].values()) == [7, 5, 4, 3, 3, 3]
    assert (found["bounds"], found["complete"]) == ({}, True)
    assert found["details"] == {"activation": {"by_dimension": {"2": 5, "1": 2}}}
    assert found["sha256"] == hashlib.sha256(Path(PAPER).read_bytes()).hexdigest()
    assert (found["shape"], found["version"]) == ([2, 3, 2, 1], pspace.__version__)
    assert found["domain"] == {"box": [["-1", "1"], ["-inf", "1/3"]]}


def test_bounds_are_not_shown_as_a_count(capsys, tmp_path):
    pspace.save(pspace.build.random("3-4-3-1", seed=4, decimals=1), path := str(tmp_path / "deep.json"))
    arguments = ["count", path, "-d", "convex", "--engine", "reference"]
    found = json.loads(printed(capsys, *arguments, "--json").out)
    assert (found["counts"], found["bounds"], found["complete"]) == ({}, {"convex": {"lower": 33, "upper": 37}}, True)
    assert " 33 to 37  " in printed(capsys, *arguments).out


def test_a_log_gets_plain_lines(capsys):
    out, err = printed(capsys, "count", PAPER, "-d", "all", "--engine", "reference")
    rows = {line.split()[0]: line for line in out.splitlines()[1:7]}
    assert " 4  " in rows["convex"]
    assert rows["affine"].endswith("3  Distinct affine functions")
    assert (out.isascii(), "\x1b" in out, err) == (True, False, "")


def test_each_network_is_counted_on_each_domain(capsys, cross):
    out = printed(capsys, "count", cross, "--ball", "-1,0;0,0", "--radius", "1/2", cross, "--json").out
    assert [json.loads(line)["counts"]["proper"] for line in out.splitlines()] == [2, 4, 2, 4]


def test_what_a_plugin_prints_stays_out_of_the_result(capsys, cross, tmp_path):
    text = Path(PLUGIN).read_text().replace("time.sleep(self.pause)", "print('chatter')") + "print('loading')\n"
    (plugin := tmp_path / "chatty.py").write_text(text)
    out, err = printed(capsys, "count", cross, "--plugin", str(plugin), "-d", "slow", "--json")
    assert json.loads(out)["counts"] == {"slow": 4}
    assert err.count("chatter") == 4


def test_a_plugins_fault_is_named_and_prints_no_count(capsys, cross):
    out, err = printed(capsys, "count", cross, "--plugin", PLUGIN, "-d", "proper", "-d", "slow:pause=-1", status=70)
    assert not out
    assert "runs_plugin.py" in err
    assert "the definition slow failed" in err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("missing.json", "missing.json"),
        ("-d propper", "no definition 'propper'"),
        ("--box 0:1,0:1,0:1", "cross.json"),
        ("--jobs 0", "at least 1"),
        ("--jobs 1000000", "limit"),
        ("--memory lots", "512M"),
        ("--memory 512", "too small"),
        ("--disk -1", "512M"),
        ("--time-limit nan", "seconds"),
        ("--time-limit -1", "seconds"),
        ("--checkpoint-every -0.5", "seconds"),
        ("--plugin missing.py", "missing.py"),
        ("--engine fast", "choose from"),
    ],
)
def test_bad_input_is_refused_before_any_count(capsys, cross, tmp_path, arguments, complaint):
    out, err = printed(capsys, "count", cross, *arguments.split(), "--checkpoint", str(tmp_path / "run"), status=2)
    assert complaint in err
    assert (out, "Traceback" in err, os.listdir(tmp_path)) == ("", False, ["cross.json"])


def test_sizes_are_read_as_people_type_them():
    assert {settings.check_size(size, "") for size in ("1.5G", "1536m", "1536 MiB", "1536MB", 1536 << 20)} == {3 << 29}


@pytest.mark.parametrize(
    ("slurm", "groups", "files", "jobs"),
    [
        ("", "0::/", {"cpu.max": "max 100000"}, 8),
        ("3", "0::/", {"cpu.max": "max 100000"}, 3),
        ("64", "0::/", {"cpu.max": "150000 100000"}, 2),
        ("", "0::/a/b/c", {"a/cpu.max": "500 100", "a/b/cpu.max": "300 100", "a/b/c/cpu.max": "max 100"}, 3),
        (
            "",
            "2:cpu,cpuacct:/a\n0::/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            4,
        ),
        ("", "1:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "-1", "cpu/a/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_the_default_jobs_are_the_cores_granted(monkeypatch, tmp_path, slurm, groups, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    monkeypatch.setattr(settings, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(settings, "OWN_CGROUPS", tmp_path / "own")
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert settings.check_jobs(None) == jobs


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(capsys, command):
    assert f"usage: pspace {command}" in printed(capsys, command, "--help").out


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_failed_write_exits_74_and_a_closed_pipe_is_quiet(cross):
    with open("/dev/full", "w") as full, started("count", cross, stdout=full) as process:
        assert "cannot write" in process.stderr.read()
        assert process.wait() == 74
    with started("count", cross) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_and_a_table_with_names_as_text(cross, tmp_path):
    odd = Path(cross).rename(tmp_path / "[red]\x1b[31m.json")
    ours, theirs = os.openpty()
    arguments = ["count", odd.name, "--plugin", PLUGIN, "-d", "slow:pause=0.2", "-j", 1]
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1", "COLUMNS": "100"}
    with started(*arguments, stdout=theirs, stderr=theirs, cwd=tmp_path, env=environment) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        assert process.wait() == 0
    for part in ("regions, ", "spent", "╭", "what is counted", r"[red]\x1b[31m.json"):
        assert part in shown.decode()


def test_a_small_count_imports_nothing_heavy(cross):
    script = "import sys; from pspace.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, "count", cross], text=True).split()
    assert "pspace.runs" in modules
    assert not {"numba", "rich", "onnx", "distributed", "cloudpickle"} & set(modules)


def test_an_estimate_is_near_zaslavskys_number(capsys, tmp_path):
    network = pspace.Network.from_layers(random_layers((3, 44, 1), 0))
    pspace.save(network, path := str(tmp_path / "generic.json"))
    truth = sum(comb(44, k) for k in range(4))
    found = pspace.estimate(network, seconds=1, jobs=2, engine="compiled")
    assert truth / 3 < found.regions < truth * 3
    assert found.low <= found.regions <= found.high
    assert found.seconds == pytest.approx(found.regions / found.rate / 2, rel=0.01)
    assert (
        "an estimate, not a count" in printed(capsys, "estimate", path, "--seconds", "0", "--engine", "reference").out
    )


def test_a_small_network_is_counted_outright(capsys, cross):
    found = json.loads(printed(capsys, "estimate", cross, "--json").out)["estimate"]
    assert (found["regions"], found["low"], found["high"], found["exact"]) == (4, 4, 4, True)
