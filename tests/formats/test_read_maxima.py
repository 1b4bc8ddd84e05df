"""How the readers give maxima: as units, or as the ReLUs that earlier releases made of them."""

import json

import numpy as np
import pytest
from test_read_onnx import assert_agrees, model, node

import pspace
from pspace.cli.main import main
from pspace.model.knockouts import as_relus
from pspace.runs.checkpoint import Checkpoint
from pspace.runs.identity import _network_digest

WEIGHTS = np.random.RandomState(0).randint(-8, 9, (3, 36)) / 8
LAYER = [node("Gemm", "xWB", "h"), node("Reshape", "hS", "i")]


def after_a_layer(nodes, shape, **constants):
    return model([*LAYER, *nodes], [1, 2], W=WEIGHTS[:2], B=WEIGHTS[2], S=shape, **constants)


# Each with the sizes of its units, and the digest of its ReLUs, by which stored checkpoints know it.
MODELS = {
    "maxout": (after_a_layer([node("ReduceMax", "iA")], [9, 4], A=[1]), [4] * 9, "18cf9e6079ca"),
    "minimum": (after_a_layer([node("ReduceMin", "iA")], [3, 12], A=[0]), [3] * 12, "feba91075db7"),
    "padded": (
        after_a_layer([node("MaxPool", "i", kernel_shape=[3, 3], strides=[3, 3], pads=[1] * 4)], [1, 1, 6, 6]),
        [4, 6, 6, 9],
        "2dbdcb5f65fd",
    ),
    "constant": (
        after_a_layer([node("Split", "i", "ab", num_outputs=2), node("Max", "acb")], [36], c=0.25),
        [3] * 18,
        "d56f0ec95786",
    ),
    "pairs": (after_a_layer([node("MaxPool", "i", kernel_shape=[2], strides=[2])], [1, 1, 36]), None, "272adfc1a2b8"),
}


def saved(name, folder):
    (path := folder / f"{name}.onnx").write_bytes(MODELS[name][0].SerializeToString())
    return str(path)


@pytest.mark.parametrize("name", MODELS)
def test_a_maximum_is_a_unit_or_the_relus_that_it_was(name, tmp_path):
    (proto, sizes, digest), path = MODELS[name], saved(name, tmp_path)
    network, relus = pspace.load(path), pspace.load(path, maxima="relu")
    assert (network.maxima and network.maxima.sizes.tolist(), relus.maxima) == (sizes, None)
    assert _network_digest(relus).startswith(digest)
    assert (_network_digest(network) == _network_digest(relus)) == (sizes is None)
    for each in (network, relus, pspace.load(network, maxima="relu")):
        assert_agrees(each, proto)


def test_a_constant_wins_a_tie(tmp_path):
    (path := tmp_path / "max.onnx").write_bytes(model(node("Max", "cxx"), [1], c=0.5).SerializeToString())
    assert pspace.patterns_at(pspace.load(path), [[0], [0.5], [1]]).tolist() == [[0, 0, 1], [0, 0, 1], [0, 1, 0]]


def test_a_pool_after_relus_on_a_flat_background():
    """Most windows hold only zeros, or equal numbers. Counting by winner is as if a hook had watched torch."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = (
        torch.nn.Conv2d(1, 2, 3),
        torch.nn.ReLU(),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Linear(18, 2),
    )
    module, images = torch.nn.Sequential(*layers), np.zeros((3, 8, 8))
    images[:, :3, :3] = np.random.default_rng(0).integers(8, size=(3, 3, 3)) / 4
    network, plane = pspace.load(module, input_shape=(1, 8, 8)), pspace.through(images.reshape(3, -1), [(0, 1)])
    assert network.shape == (64, 72, 72, 2)
    assert _network_digest(as_relus(network)) == _network_digest(
        pspace.load(module, input_shape=(1, 8, 8), maxima="relu")
    )
    found = [list(pspace.regions(network, domain=plane, engine=engine)) for engine in ("compiled", "reference")]
    assert found[0] == found[1]
    points = torch.tensor(np.array([region.interior_point for region in found[0]], float)).reshape(-1, 1, 8, 8)
    windows = module.double()[:2](points).unfold(2, 2, 2).unfold(3, 2, 2).reshape(len(points), 18, 4)
    winners = np.array([region.pattern[72:] for region in found[0]]).reshape(-1, 18, 4).argmax(axis=2)
    assert np.array_equal(winners, 3 - windows.flip(2).argmax(2))


def test_a_checkpoint_of_relus_resumes_with_the_option_that_its_refusal_names(tmp_path, capsys):
    command = ["count", saved("maxout", tmp_path), "--box", "-1:1", "--json", "--checkpoint", str(tmp_path / "run")]
    assert main([*command, "--maxima", "relu"]) == 0
    relus = json.loads(capsys.readouterr().out)["counts"]
    assert main(command) == 2
    assert "--maxima relu" in capsys.readouterr().err
    assert main([*command, "--maxima", "relu"]) == 0
    assert json.loads(capsys.readouterr().out)["counts"] == relus
    assert main(command[:-2]) == 0
    assert json.loads(capsys.readouterr().out)["counts"]["proper"] < relus["proper"]


def test_an_automatic_checkpoint_from_before_maxima_were_units_is_pointed_out(tmp_path, state_folder, caplog):
    path, box = saved("maxout", tmp_path), pspace.box([(-1, 1)])
    state_folder.mkdir(exist_ok=True)
    pspace.count(pspace.load(path, maxima="relu"), domain=box, checkpoint=state_folder / "old.checkpoint")
    caplog.set_level("INFO")
    pspace.count(pspace.load(path), domain=box)
    assert "--maxima relu" not in caplog.text
    header, _ = (checkpoint := Checkpoint(state_folder / "old.checkpoint")).read()
    checkpoint.write(header._replace(format=1), {})
    pspace.count(pspace.load(path), domain=pspace.box([(0, 1)]))
    assert "--maxima relu" not in caplog.text
    pspace.count(pspace.load(path), domain=box)
    assert "old.checkpoint" in caplog.text
    assert "--maxima relu" in caplog.text


def test_another_reading_is_refused(tmp_path):
    with pytest.raises(pspace.InputError, match="'winner' or 'relu', not 'pairs'"):
        pspace.load(saved("maxout", tmp_path), maxima="pairs")


def test_saving_keeps_the_units(tmp_path):
    network = pspace.load(saved("maxout", tmp_path))
    pspace.save(network, tmp_path / "copy.onnx")
    assert _network_digest(pspace.load(tmp_path / "copy.onnx")) == _network_digest(network)
    with pytest.raises(pspace.InputError, match="has maxima, and JSON holds only"):
        pspace.save(network, tmp_path / "copy.json")
    with pytest.raises(pspace.InputError, match=r'several sizes.*maxima="relu"'):
        pspace.save(pspace.load(saved("padded", tmp_path)), tmp_path / "copy.onnx")
