"""Models that Keras 2 and 3 saved themselves, held against the outputs that they gave. See keras_models/make.py."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pspace

h5py = pytest.importorskip("h5py")

MODELS = [
    *(
        (version, name)
        for version in (2.13, 2, 3)
        for name in (
            *("dense", "images", "sequences", "branches", "nested", "softmax", "normalized", "constant_feature"),
            *("depthwise", "decoder", "arithmetic", "functions", "scaled_tanh"),
        )
    ),
    (3, "channels_first"),
]


def unpacked(version, name, folder):
    with zipfile.ZipFile(Path(__file__).with_name("keras_models") / f"keras{version}.zip") as archive:
        return Path(archive.extract(name, folder))


@pytest.mark.parametrize("ending", [".h5", ".keras"])
@pytest.mark.parametrize(("version", "name"), MODELS)
def test_outputs_agree_with_keras(version, name, ending, tmp_path):
    network = pspace.load(unpacked(version, name + ending, tmp_path))
    with np.load(unpacked(version, f"{name}.npz", tmp_path)) as recorded:
        ours = np.array([network(x) for x in recorded["x"]], float)
        assert network.set_aside == {"softmax": "Softmax", "scaled_tanh": "scaled Tanh"}.get(name)
        if name == "scaled_tanh":
            ours = 2 * np.tanh(ours)
        if name == "softmax":
            ours = np.exp(ours) / np.exp(ours).sum(1, keepdims=True)
        np.testing.assert_allclose(ours, recorded["y"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("version", [2.13, 2, 3])
@pytest.mark.parametrize("name", ["dense.keras", "nested.keras"])
def test_a_file_saved_on_windows(version, name, tmp_path):
    """There, the way to a layer is joined by backslashes, and so is the name of a single group."""
    with zipfile.ZipFile(path := unpacked(version, name, tmp_path)) as archive:
        archive.extractall(tmp_path)
    with h5py.File(tmp_path / "model.weights.h5") as old, h5py.File(tmp_path / "windows.h5", "w") as new:
        names = []
        old.visit(names.append)
        for group in (name for name in names if name.endswith("/vars")):
            old.copy(group, new.create_group(group.removesuffix("/vars").replace("/", "\\")))
    with zipfile.ZipFile(tmp_path / "windows.keras", "w") as archive:
        archive.write(tmp_path / "config.json", "config.json")
        archive.write(tmp_path / "windows.h5", "model.weights.h5")
    network = pspace.load(tmp_path / "windows.keras")
    with np.load(unpacked(version, path.stem + ".npz", tmp_path)) as recorded:
        np.testing.assert_allclose(np.array([*map(network, recorded["x"])], float), recorded["y"], rtol=1e-4, atol=1e-4)


def edited(version, name, folder, old, new):
    with h5py.File(path := unpacked(version, name, folder), "r+") as file:
        assert old in file.attrs["model_config"]
        file.attrs["model_config"] = file.attrs["model_config"].replace(old, new)
    return path


@pytest.mark.parametrize(
    ("version", "old", "new"), [(2, "math.truediv", "math.floordiv"), (3, "TrueDivide", "FloorDivide")]
)
def test_other_operations_are_refused(version, old, new, tmp_path):
    with pytest.raises(pspace.NetworkError, match=f"{new}.* not supported"):
        pspace.load(edited(version, "arithmetic.h5", tmp_path, old, new))


def test_a_subnormal_option_survives_a_processor_that_flushes_them(tmp_path):
    torch, path = pytest.importorskip("torch"), edited(2, "dense.h5", tmp_path, "0.10000000149011612", "1e-40")
    torch.set_flush_denormal(True)
    try:
        network = pspace.load(path)
    finally:
        torch.set_flush_denormal(False)
    assert network.hidden[0].slopes[0] == float(np.float32(1e-40)) != 0


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ({}, {"activation": "elu"}, "activation 'elu' is not supported"),
        ({}, {"activation": "tanh"}, "from a Tanh"),
        ({}, {"lora_rank": 2}, "option 'lora_rank' is not supported"),
        ({}, {"use_bias": False}, "more weights"),
        ({"class_name": "Lambda"}, {}, "a 'Lambda': this layer is not supported"),
        ({"module": "mine"}, {}, "a 'Dense': this layer is not supported"),
    ],
)
def test_refusals_name_their_cause(layer, options, message, tmp_path):
    path = unpacked(3, "softmax.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][1].update(layer)
        config["config"]["layers"][1]["config"].update(options)
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(pspace.NetworkError, match=f"softmax.h5: layer .*{message}"):
        pspace.load(path)


def test_weights_in_another_file_are_refused(tmp_path):
    path = unpacked(2, "softmax.h5", tmp_path)
    (tmp_path / "other").write_bytes(bytes(48))
    with h5py.File(path, "r+") as file:
        group = next(group for group in file["model_weights"].values() if len(group))
        del group[name := group.attrs["weight_names"][0]]
        group.create_dataset(name, (3, 4), "f4", external=[(tmp_path / "other", 0, 48)])
    with pytest.raises(pspace.NetworkError, match="in another file"):
        pspace.load(path)


def test_weights_alone_are_refused(tmp_path):
    with zipfile.ZipFile(unpacked(3, "dense.keras", tmp_path)) as archive:
        path = archive.extract("model.weights.h5", tmp_path)
    with pytest.raises(pspace.NetworkError, match="no architecture"):
        pspace.load(path)


@pytest.mark.parametrize("name", ["dense.h5", "dense.keras"])
def test_a_cut_off_file_is_refused(name, tmp_path):
    path = unpacked(3, name, tmp_path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(pspace.NetworkError, match="cut off"):
        pspace.load(path)


def test_a_missing_extra_gets_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(pspace.NetworkError, match="pip install h5py"):
        pspace.load(unpacked(3, "dense.keras", tmp_path))
