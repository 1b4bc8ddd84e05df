"""`pspace equivalent`, `pspace more-than` and `pspace build`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from places import ROOT

import pspace
from pspace import Network, build
from pspace.cli.main import main

EXAMPLES = ROOT / "docs" / "examples"
TWO_BOXES = """(declare-const X_0 Real) (declare-const Y_0 Real)
(assert (or (and (>= X_0 1) (<= X_0 2)) (and (>= X_0 -1) (<= X_0 1))))"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder of small files, and returns its status, output and complaints."""
    monkeypatch.chdir(tmp_path)
    for name in ("paper.json", "formula.cnf"):
        shutil.copy(EXAMPLES / name, name)
    pspace.save(Network.from_layers([([[1]], [0]), ([[1]], [0])]), "relu.json")
    pspace.save(Network.from_layers([([[1]], [0])]), "identity.json")
    pspace.save(build.sawtooth(60), "deep.json")
    pspace.save(build.random("3-4-3-1", seed=4, decimals=1), "open.json")
    Path("two.vnnlib").write_text(TWO_BOXES)
    Path("lines.txt").write_text("1 0 0\n0 1 0\n1 1 -1\n")
    return lambda line: (main(line.split()), *capsys.readouterr())


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "name", "count"),
    [
        ("sat formula.cnf -K 3 --depth 3", "proper", None),
        ("sharp-sat formula.cnf", "open-connected", 1 + 2 * 2**3),
        ("bumps 2 --epsilon 1/3", "open-connected", 17),
        ("power paper.json 2", "open-connected", 9),
        ("arrangement shi 3", "affine", 16),
        ("arrangement lines.txt", "activation", 7),
        ("sawtooth 3", "proper", 10),
        ("random 2-3-1 --seed 7 --decimals 3", "proper", 7),
        ("example zanotti", "closed-connected", 4),
    ],
)
def test_build(run, arguments, name, count):
    status, out, _ = run(f"build {arguments} -o net.json --json")
    network = pspace.load("net.json")
    assert (status, objects(out)[0]["shape"]) == (0, list(network.shape))
    if count is None:
        assert network.shape == (3, 15, 3, 2, 1)
    else:
        assert pspace.count(network, [name], engine="reference", jobs=1).counts == {name: count}


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("paper", build.example("max-min")),
        ("zanotti", build.example("zanotti")),
        ("random", build.random("2-12-12-12-1", seed=1, decimals=2)),
    ],
)
def test_the_samples_are_what_build_writes(name, network, tmp_path):
    pspace.save(network, tmp_path / "net.json")
    assert (tmp_path / "net.json").read_text() == (EXAMPLES / f"{name}.json").read_text()


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("build sat lines.txt -o net.json", 2, "lines.txt: line 1"),
        ("build sat missing.cnf -o net.json", 2, "missing.cnf"),
        ("build sharp-sat formula.cnf -o net.onnx", 2, "write .json"),
        ("build arrangement threshold 40 -o net.json", 2, "limit"),
        ("build arrangement plait -o net.json", 2, "choose from braid"),
        ("build bumps 2", 2, "-o"),
        ("build bumps 2 -o nowhere/net.json", 74, "nowhere/net.json"),
        ("equivalent paper.json relu.json", 2, "paper.json has 2 and relu.json has 1"),
        ("equivalent relu.json relu.json --time-limit -1", 2, "time limit"),
        ("more-than -1 paper.json", 2, "at least 0"),
        ("more-than 0 paper.json -d odd", 2, "no definition 'odd'"),
    ],
)
def test_bad_input(run, line, status, complaint):
    before = sorted(os.listdir())
    found, out, err = run(line)
    assert (found, out, sorted(os.listdir())) == (status, "", before)
    assert complaint in err
    assert "Traceback" not in err


def test_equivalent_gives_an_exact_witness(run):
    status, out, _ = run("equivalent relu.json identity.json --box -1/3:0 --json")
    (found,) = objects(out)
    assert (status, found["answer"], found["other"]["network"]) == (1, False, "identity.json")
    assert (found["witness"], found["outputs"]) == (["-1/6"], [["0"], ["-1/6"]])
    _, out, _ = run("equivalent relu.json identity.json --box -1:0")
    assert [line.split()[-1] for line in out.splitlines()[2:]] == ["-0.5", "0", "-0.5", "0.5"]


@pytest.mark.parametrize(
    ("line", "status", "answers"),
    [
        ("equivalent relu.json identity.json --box 0:inf", 0, [True]),
        ("equivalent relu.json identity.json --output-relu", 0, [True]),
        ("equivalent relu.json identity.json --domain two.vnnlib", 1, [True, False]),
        ("equivalent paper.json paper.json --time-limit 0", 75, [None]),
        ("more-than 4 paper.json", 0, [True]),
        ("more-than 5 paper.json", 1, [False]),
        ("more-than 4 paper.json -d convex", 1, [False]),
        ("more-than 35 open.json -d convex", 3, [None]),
        ("more-than 1 relu.json --domain two.vnnlib", 1, [False, True]),
        ("more-than 999999999999999 deep.json --time-limit 0.05 --jobs 1 --engine reference", 75, [None]),
    ],
)
def test_answers_and_exit_statuses(run, line, status, answers):
    found, out, _ = run(f"{line} --json")
    assert (found, [each["answer"] for each in objects(out)]) == (status, answers)
    found, out, _ = run(line)
    words = [row.split()[0] for row in out.splitlines() if row.split()[0] in ("yes", "no", "open")]
    assert (found, words) == (status, [{True: "yes", False: "no", None: "open"}[answer] for answer in answers])


@pytest.mark.usefixtures("run")
def test_a_closed_pipe_does_not_turn_no_into_yes():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "pspace", "equivalent", "relu.json", "identity.json"]
    status = subprocess.run(command, stdout=writing).returncode
    os.close(writing)
    assert status == 1


def test_a_second_definition_does_not_silently_replace_the_first(run):
    status, out, err = run("more-than 3 paper.json -d affine -d proper")
    assert (status, out) == (2, "")
    assert "one definition at a time" in err
