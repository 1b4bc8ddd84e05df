import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from convolutional import convolutional, images
from gmpy2 import mpq
from networks import KINDS, SMALL_CASES, random_network, small_case
from onnx.reference import ReferenceEvaluator
from questions import tangled_network

import pspace
from pspace import Network, build
from pspace.exact import operators
from pspace.formats.tracing import tracer
from pspace.support.files import whole_file


def contents(network):
    layers = (*network.hidden, network.output)
    return [
        (layer.weights.dense().tolist(), layer.biases, [*layer.slopes] if any(layer.slopes) else []) for layer in layers
    ]


def reopened(network, path):
    pspace.save(network, path)
    return pspace.load(path)


def test_json_holds_any_rationals(tmp_path):
    for case in SMALL_CASES:
        network, _ = small_case(case)
        assert contents(reopened(network, tmp_path / "net.json")) == contents(network), case["name"]


@pytest.mark.parametrize("suffix", [".json", ".onnx"])
@pytest.mark.parametrize("kind", KINDS)
def test_floats_come_back_unchanged(kind, suffix, tmp_path):
    network = random_network((3, 5, 4, 2), 0, kind)
    assert contents(reopened(network, tmp_path / f"net{suffix}")) == contents(network)


def test_json_has_plain_numbers_where_they_are_exact(tmp_path):
    pspace.save(Network.from_layers([([[2, "0.1", "1/3", 2.0**-30, 10**100]], [0])]), tmp_path / "net.json")
    row = [2, 0.1, "1/3", 2.0**-30, str(10**100)]
    assert json.loads((tmp_path / "net.json").read_text()) == {"layers": [{"weights": [row], "biases": [0]}]}


@pytest.mark.parametrize("network", [build.bumps(2), tangled_network((2, 3, 3, 2), 1)], ids=["chain", "tangled"])
def test_onnxruntime_computes_the_same(network, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    assert contents(reopened(network, tmp_path / "net.onnx")) == contents(network)
    points = np.random.default_rng(0).integers(-8, 17, (200, 2)).astype(np.float32) / 16
    (outputs,) = runtime.InferenceSession(tmp_path / "net.onnx").run(None, {"input": points})
    assert outputs.tolist() == [list(network(point)) for point in points]


@pytest.mark.parametrize(
    ("network", "name", "complaint"),
    [
        (build.bumps(2, epsilon="1/3"), "net.onnx", "write .json"),
        (Network.from_layers([([[10**400]], [0])]), "net.onnx", "write .json"),
        (Network.from_layers([([[mpq(1, 2**1100)]], [0])]), "net.onnx", "write .json"),
        (Network.from_layers([([[mpq(1, 3**30_000)]], [0])]), "net.json", "digits"),
        (tangled_network((2, 3, 1), 1), "net.json", "write .onnx"),
        (build.bumps(2), "net.txt", "must end in"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(network, name, complaint, tmp_path):
    (tmp_path / name).write_text("earlier work")
    with pytest.raises(pspace.InputError, match=complaint):
        pspace.save(network, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier work"]


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "net.json").write_text("earlier work")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(pspace.WriteError, match="No space"):
        pspace.save(build.bumps(2), tmp_path / "net.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier work"]


def test_an_interruption_leaves_nothing(tmp_path):
    def interrupted():
        with whole_file(tmp_path / "out") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_ends_the_process_and_leaves_nothing(tmp_path, name):
    (tmp_path / "out").write_text("earlier work")
    code = f"""
import signal, pspace.support.files
signal.signal(signal.{name}, signal.SIG_DFL)
with pspace.support.files.whole_file("out") as stream:
    stream.write(b"half")
    signal.raise_signal(signal.{name})
"""
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=False)
    assert ended.returncode == -getattr(signal, name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier work"]


def test_a_link_and_its_targets_mode_are_kept(tmp_path):
    (tmp_path / "target").touch(0o600)
    (tmp_path / "link").symlink_to("target")
    with whole_file(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "target").read_bytes(), (tmp_path / "target").stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()))
    reader.start()
    with whole_file(pipe) as stream:
        stream.write(b"through")
    reader.join()
    assert (received, pipe.is_fifo()) == ([b"through"], True)


@pytest.mark.parametrize("body", ["plain", "residual", "pooled", "grouped", "linear", "concatenated", "leaky"])
def test_convolutions_are_saved_as_convolutions(body, tmp_path, monkeypatch):
    monkeypatch.setattr(operators, "MOST_WRITTEN_OUT", 0)
    monkeypatch.setattr(tracer, "LARGE_CONVOLUTION", 0)
    network, points = convolutional(body, "ternary" if body in ("residual", "linear") else "float32", 1), images(0, 3)
    pspace.save(network, path := tmp_path / "net.onnx")
    assert (loaded := pspace.load(path)).has_operators
    assert [loaded(point) for point in points] == [network(point) for point in points]
    assert (pspace.patterns_at(loaded, points) == pspace.patterns_at(network, points)).all()
    onnx.checker.check_model(path, full_check=True)
    (found,) = ReferenceEvaluator(str(path)).run(None, {"input": points.astype(np.float32)})
    np.testing.assert_allclose(found, np.array([network(point) for point in points], float), rtol=1e-3, atol=1e-4)


def test_convolutions_that_cannot_be_saved_are_refused_unwritten(tmp_path, monkeypatch):
    network = convolutional("plain", "thirds", 1)
    pspace.save(network, tmp_path / "net.json")
    assert pspace.load(tmp_path / "net.json")(images(0, 1)[0]) == network(images(0, 1)[0])
    monkeypatch.setattr(operators.Operator, "written_out", None)
    with pytest.raises(pspace.NetworkError, match=r"no float holds exactly.*keep the model's own file"):
        pspace.save(network, tmp_path / "net.onnx")
    monkeypatch.setattr("pspace.formats.limits.MAX_WEIGHTS", 1000)
    with pytest.raises(pspace.NetworkError, match=r"limit of 1,000; write \.onnx"):
        pspace.save(network, tmp_path / "net.json")
