"""The activation that bare weights need, the signs against a chain, and the notes that reach the user."""

import json
from fractions import Fraction

import numpy as np
import pytest
from safetensors.numpy import save_file

import pspace
from pspace.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::pspace.PspaceWarning")
# f(x) + 3 f(-x), for the activation f.
CHAIN = {"0.weight": np.array([[1.0], [-1.0]]), "2.weight": np.array([[1.0, 3.0]])}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("bare.npz", **CHAIN)


def layers(text):
    """From words like ``name:inputs:outputs``."""
    found = {}
    for name, inputs, outputs in (word.split(":") for word in text.split()):
        found |= {f"{name}.weight": np.ones((int(outputs), int(inputs))), f"{name}.bias": np.ones(int(outputs))}
    return found


@pytest.mark.parametrize("source", ["bare.npz", CHAIN, list(CHAIN.values())])
def test_the_activation_must_be_named(source):
    with pytest.raises(pspace.NetworkError, match=r"the chain 1-2-1.*--activation relu.*activation=\"relu\""):
        pspace.load(source)
    assert pspace.load(source, activation="relu")([2]) == (2,)
    assert pspace.load(source, activation="leaky:0.1")([2]) == (Fraction("1.4"),)
    assert pspace.load(source, activation="leaky:0.1", output_relu=True)([-1]) == (Fraction("2.9"),)


@pytest.mark.parametrize("activation", ["tanh", "leaky", "leaky:", "leaky:x", "relu:1", 3])
def test_other_activations_are_refused(activation):
    with pytest.raises(pspace.InputError, match="the activation"):
        pspace.load(CHAIN, activation=activation)


def test_own_names_mean_relu_unless_told_otherwise():
    own = {"W0": CHAIN["0.weight"], "b0": [0, 0], "W1": CHAIN["2.weight"], "b1": [0]}
    assert (pspace.load(own)([2]), pspace.load(own, activation="leaky:1/2")([2])) == ((2,), (-1,))


@pytest.mark.parametrize(
    "command",
    [
        "count bare.npz",
        "estimate bare.npz --engine reference --seconds 0",
        "inspect bare.npz",
        "regions bare.npz",
        "region bare.npz --at 1",
        "graph bare.npz",
        "more-than 1 bare.npz",
        "equivalent bare.npz bare.npz",
        "build power bare.npz 2 -o power.onnx",
    ],
)
def test_every_command_asks_for_it(command, capsys, recwarn):
    assert main(command.split()) == 2
    assert "--activation" in capsys.readouterr().err
    assert main([*command.split(), "--activation", "leaky:1/4"]) == 0
    assert capsys.readouterr().err.count("LeakyReLU of slope 1/4") == command.count("bare.npz")
    assert not recwarn


def test_a_file_keeps_the_activations_that_it_states(capsys):
    pspace.save(pspace.load([CHAIN["0.weight"], np.array([[-0.5, 2.5]])], activation="relu"), "relu.json")
    assert main(["count", "relu.json", "--activation", "relu"]) == 0
    assert main(["count", "relu.json", "--activation", "leaky:0.5"]) == 2
    assert "states its own activations" in capsys.readouterr().err
    assert main(["equivalent", "bare.npz", "relu.json", "--activation", "leaky:0.5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["answer"] is True


def test_notes_are_warnings_from_the_callers_line():
    with pytest.warns(pspace.PspaceWarning, match="bare.npz: bare weights: assumed 1-2-1") as caught:
        pspace.load("bare.npz", activation="relu")
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    "text",
    [
        "body:3:8 a:8:2 b:8:1",
        "body:2:8 a:8:2 b:8:1",
        "fc1:3:8 fc2:8:2 fc3:8:1",
        "fc:3:8 fc_mu:8:8 fc_logvar:8:8",
        "fc:3:8 policyHead:8:8 valueHead:8:1",
        "fc:3:8 head1:8:8 head2:8:2",
        "fc:3:8 heads.0:8:8 heads.1:8:2",
        "fc1:3:8 fc21:8:8 fc22:8:8",
        "0:3:8 1:8:7 3:7:1",
        "net.0:3:8 net.2:8:7 net.3:7:1",
        "enc1:4:3 enc2:3:2 dec2:2:3 dec1:3:4",
        "enc1:4:4 enc2:4:4 dec2:4:4 dec1:4:4",
        "fc2:4:4 fc1:4:4",
    ],
)
def test_what_speaks_against_a_chain_is_refused(text):
    with pytest.raises(pspace.NetworkError, match="no plain chain"):
        pspace.load(layers(text), activation="relu")
    if not text.startswith("fc2"):  # only the saved order speaks against that one
        save_file(layers(text), "n.safetensors")
        with pytest.raises(pspace.NetworkError, match=r"no plain chain|ambiguous"):
            pspace.load("n.safetensors", activation="relu")


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("0:3:8 2:8:8 5:8:1", "0 2 5"),
        ("layers.0:3:8 layers.1:8:8 layers.2:8:1", "layers.0 layers.1 layers.2"),
        ("0:4:4 10:4:4 2:4:4", "0 2 10"),
        ("out:7:1 fc1:3:8 fc2:8:7", "fc1 fc2 out"),
        ("body:3:8 head.0:8:8 head.2:8:1", "body head.0 head.2"),
        ("policy_net.0:3:8 policy_net.2:8:8 action_net:8:2", "policy_net.0 policy_net.2 action_net"),
        ("enc1:4:3 enc2:3:2 dec1:2:3 dec2:3:4", "enc1 enc2 dec1 dec2"),
    ],
)
def test_ordinary_chains_are_read(text, order):
    assert ", ".join(map(repr, order.split())) in pspace.load(layers(text), activation="relu").notes[0]
