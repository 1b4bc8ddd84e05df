"""`pspace verify`: the files that it reads and writes, and its exit statuses."""

import gzip
import json
import re
import signal
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from processes import ending, eventually, started

import pspace
from pspace.cli.main import main

HEAD = "(declare-const X_0 Real)\n(declare-const Y_0 Real)\n(declare-const Y_1 Real)\n(assert (<= -1 X_0 2))\n"
HEAD_2 = """(vnnlib-version <2.0>)
(declare-network f (declare-input X float32 [1, 1]) (declare-hidden H float32 [2] "h") (declare-output Y float32 [1,2]))
(assert (and (>= X[0, 0] -1.0) (<= X[0,0] 2.0)))
"""
# In raw units, y = 10 relu((x - 4) / 2) + 1 for x from 0 to 8.
NNET = "2,1,1,1,\n1,1,1,\n0,\n0,\n8,\n4,1,\n2,10,\n1,\n0,\n1,\n0,\n"


def save_model(name, *ending_in):
    """Before its ending, it gives relu(x) and 1 + relu(-x)."""
    arrays = {"A": [[1, -1]], "B": [[1, 0], [0, 1]], "b": [0, 1]}
    steps = [("MatMul", "A"), ("Relu",), ("MatMul", "B"), ("Add", "b"), *((each,) for each in ending_in)]
    nodes = [onnx.helper.make_node(kind, [f"v{k}", *more], [f"v{k + 1}"]) for k, (kind, *more) in enumerate(steps)]
    ends = [[onnx.helper.make_tensor_value_info(f"v{k}", 1, [1, n])] for k, n in ((0, 1), (len(steps), 2))]
    stored = [onnx.numpy_helper.from_array(np.array(values, np.float32), key) for key, values in arrays.items()]
    graph = onnx.helper.make_graph(nodes, "g", *ends, stored)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8), name)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Verifies a property's text, and returns the status, the output, the complaints and the result file."""
    monkeypatch.chdir(tmp_path)
    save_model("n.onnx")

    def written_and_run(text, *words, network="n.onnx", name="p.vnnlib"):
        Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
        return main(["verify", network, name, "-o", "result", *words]), *capsys.readouterr(), Path("result").read_text()

    return written_and_run


def test_answers_statuses_and_result_files(run):
    status, out, err, result = run(HEAD + "(assert (> Y_0 2))")
    assert (status, out.splitlines()[1].split()[0], err, result) == (0, "yes", "", "unsat\n")
    status, out, _, result = run(HEAD + "(assert (>= Y_0 2))", "--json")
    found = json.loads(out)
    assert (status, result) == (1, "sat\n((X_0 2.0)\n (Y_0 2.0)\n (Y_1 1.0))\n")
    assert [found[key] for key in ("answer", "witness", "outputs", "float32")] == [False, ["2"], ["2", "1"], [2.0]]
    status, out, _, result = run(HEAD + "(assert (= (* 3 Y_0) 1))")
    assert [row.split()[:2] for row in out.splitlines()[1:4]] == [["no", "an"], ["input", "1/3"], ["float32", "none"]]
    assert (status, result.splitlines()[1]) == (1, f"((X_0 {1 / 3})")
    status, _, _, result = run(HEAD_2 + "(assert (or (== Y[0,1] 2.0) (> Y[0, 0] 2.0)))")
    assert (status, result) == (1, "sat\nX float32 [1,1]\n-1.0\nY float32 [1,2]\n0.0\n2.0\n")


def test_a_property_as_people_save_it(run):
    text = HEAD + "; unsafe (if so\n(assert (and (>= Y_0 1e0) (<= Y_0 Y_1)))\n(check-sat)\n"
    expected = run(text)
    assert expected[0] == 1
    for saved in ("\ufeff" + text.replace("\n", "\r\n"), text.replace(" ", "\t"), text.replace("Y_", "Y_0_")):
        assert run(saved) == expected
    assert run(gzip.compress(text.encode()), name="p.vnnlib.gz")[::3] == expected[::3]


def test_outputs_go_by_their_numbers(run):
    status, _, err, result = run(HEAD.replace("(declare-const Y_0 Real)", "") + "(assert (>= Y_1 2))")
    assert (status, result) == (1, "sat\n((X_0 -1.0)\n (Y_0 0.0)\n (Y_1 2.0))\n")
    assert "declares only 1 of the network's 2 outputs" in err


def test_a_property_that_cannot_be_met_holds_with_a_note(run):
    status, _, err, _ = run(HEAD + "(assert (>= X_0 3))")
    assert (status, "can never be met" in err) == (0, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD[:-24], "asserts nothing"),
        (HEAD + "(assert (<= Y_2 0))", "line 5: 'Y_2' is not declared"),
        (HEAD + "(declare-const Y_2 Real)", "declares Y_2, but the network's outputs end at 1"),
        (HEAD + "(declare-const X_1 Real)", "declares 2 inputs, but the network has 1"),
        (HEAD.replace("X_0 Real", "X_0 Int"), "'X_0' has the type Int"),
        (HEAD.replace("Y_0", "Y_0_0").replace("Y_1", "Y_1_1"), "without a gap"),
        (HEAD + "(assert (<= (* Y_0 Y_1) 0))", "line 5: a product of variables is not linear"),
        (HEAD + "(assert (<= (exp Y_0) 0))", "line 5: 'exp' with these arguments is not linear"),
        (HEAD + "(assert (xor (<= Y_0 0) true))", "line 5: 'xor' with these arguments is no condition"),
        (HEAD + "(assert (not))", "line 5: 'not' with these arguments"),
        (HEAD + "(assert Y_0)", "line 5: 'Y_0' with these arguments"),
        (HEAD + "(assert (<= Y_0 nan))", "line 5: 'nan' is not declared"),
        (HEAD + "(assert (or (<= Y_0 1) (>= Y_0 2))", "line 5: this bracket is never closed"),
        (HEAD + "(assert (!= Y_0 1))" * 99, "more parts than the limit"),
        (HEAD + "(assert (distinct" + " Y_0" * 9999 + "))", "more parts than the limit"),
        (HEAD_2 + "(assert (<= Y[0,2] 0.0))", r"line 4: .* no entry of a tensor of shape \[1, 2\]"),
        (HEAD_2 + "(assert (<= H[0] 0.0))", "line 4: .* is a hidden node"),
        (HEAD_2.replace("[1,2]", "[1,3]"), "declares 3 outputs, but the network has 2"),
        (HEAD_2.replace("[1,2])", '[1] "b") (declare-output Z real [1] "a")'), "tied to the model by a name"),
        (HEAD_2.replace("hidden H", "hidden Y"), "have one name"),
        (HEAD_2 + "(declare-network g (equal-to f))", "several networks"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_property_gets_the_place_and_the_cause(text, message, run):
    status, out, err, result = run(text)
    assert (status, out, result) == (2, "", "error\n")
    assert re.search(f"p.vnnlib: .*{message}", err)


@pytest.mark.parametrize(
    ("last", "assertion", "status"),
    [
        ("Softmax", "(> Y_0 1)", 0),
        ("Softmax", "(>= Y_0 0.5)", 1),
        ("Softmax", "(or (>= Y_0 1) (> Y_0 Y_1))", 1),
        ("Softmax", "(>= Y_0 0.9)", 2),
        ("LogSoftmax", "(>= (- Y_0 Y_1) 0.5)", 1),
        ("Sigmoid", "(<= Y_0 0.5)", 1),
        ("Sigmoid", "(< Y_0 0.5)", 0),
        ("Tanh", "(>= Y_1 1)", 0),
        ("Tanh", "(> Y_0 0)", 1),
        ("Tanh", "(>= Y_0 0.99)", 2),
    ],
)
def test_a_property_is_about_the_outputs_after_what_was_set_aside(last, assertion, status, run):
    save_model("n.onnx", last)
    found, _, err, result = run(f"{HEAD}(assert {assertion})")
    assert (found, f"line 5: the model ends in {last}" in err) == (status, status == 2)
    if status == 1:
        x, *ys = map(float, re.findall(r"_\d (.*?)\)", result))
        (outputs,) = onnxruntime.InferenceSession("n.onnx").run(None, {"v0": np.array([[x]], np.float32)})
        assert ys == pytest.approx(outputs[0].tolist(), abs=1e-6)


def test_an_nnet_file_is_judged_in_its_own_units_and_ranges(run):
    Path("n.nnet").write_text(NNET)

    def verified(box, bar, *words):
        text = f"(declare-const X_0 Real) (declare-const Y_0 Real) (assert (<= {box})) (assert (>= Y_0 {bar}))"
        return run(text, *words, network="n.nnet")

    assert verified("0 X_0 8", 21)[::3] == (1, "sat\n((X_0 8.0)\n (Y_0 21.0))\n")
    assert verified("0 X_0 2", 2)[0] == 0
    assert verified("0 X_0 2", 2, "--normalized")[0] == 1
    status, _, err, _ = verified("0 X_0 9", 22)
    assert (status, "clamps that input" in err) == (2, True)


def test_a_time_limit_or_a_signal_leaves_it_open(run):
    pspace.save(pspace.build.sawtooth(60), "deep.json")
    text = "(declare-const X_0 Real) (declare-const Y_0 Real) (assert (<= 0 X_0 1)) (assert (> Y_0 1))"
    words = ["--engine", "reference", "-j", "1", "--json"]
    status, out, err, result = run(text, *words, "--time-limit", "0.1", network="deep.json")
    assert (status, json.loads(out)["answer"], result, "resumes it" in err) == (75, None, "timeout\n", True)
    with started("verify", "deep.json", "p.vnnlib", *words, "-o", "result", "--checkpoint", "saved") as process:
        eventually(Path("saved").exists)
        process.send_signal(signal.SIGTERM)
        status, (found,), _ = ending(process)
    assert (status, found["answer"], Path("result").read_text()) == (75, None, "unknown\n")
    assert main(["status", "saved"]) == 0
