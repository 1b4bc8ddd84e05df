"""pspace's JSON, .nnet, bare weights, scikit-learn and plugins' formats."""

import gzip
import itertools
import json
import random
import re
import subprocess
import sys
import zipfile
from fractions import Fraction

import numpy as np
import pytest
from networks import random_layers
from safetensors.numpy import save_file

import pspace
from pspace.formats import limits

pytestmark = pytest.mark.filterwarnings("ignore::pspace.PspaceWarning")

JSON = """{"layers": [
  {"weights": [[0.1, "1/3"], [-2, 1e-2]], "biases": [0, -0.5]},
  {"weights": [[1, 3]], "biases": [7]}
]}
"""
NNET = """// two inputs, two neurons, one output
2,2,1,2,
2,2,1,
0,
-10.0,-10.0,
10.0,10.0,
1.0,2.0,5.0,
2.0,3.0,10.0,
1.0e-01,2.0,
-1.0,0.5,
0.25,
-0.5,
1.0,-3.0,
0.125,
"""
LAYERS = random_layers((3, 4, 5, 2), seed=0)
POINT = [0.5, -1.25, 2]


def expected(layers):
    """The outputs at POINT, in plain fractions."""
    exact = np.frompyfunc(Fraction, 1, 1)
    x = exact(POINT)
    for index, (weights, biases) in enumerate(layers):
        x = exact(weights) @ (np.maximum(x, 0) if index else x) + exact(biases)
    return tuple(x)


@pytest.fixture
def load(tmp_path):
    def written_and_loaded(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pspace.load(tmp_path / name, **options)

    return written_and_loaded


def test_json_numbers_are_exact(load):
    assert load("n.json", JSON)([1, 1]) == (7 + Fraction(1, 10) + Fraction(1, 3),)


def test_output_relu(load):
    network = load("n.json", JSON.replace("[7]", "[-7]"), output_relu=True)
    assert (network.shape, network([0, 0])) == ((2, 2, 1, 1), (0,))


def test_nnet_in_raw_and_normalized_units(load):
    assert load("n.nnet", NNET, normalized=True)([1, 1]) == (Fraction("2.475"),)
    assert load("n.nnet", NNET)([3, 5]) == (Fraction("29.75"),)


def test_nnet_without_normalization(load):
    lines = NNET.replace(",\n", " \n").split("\n")
    lines[2], lines[4:8] = "2, 2, 1, 1", ["0"] * 4
    assert load("n.nnet", "\n".join(lines))([1, 1]) == (Fraction("2.475"),)


@pytest.mark.parametrize(("name", "text"), [("n.json", JSON), ("n.nnet", NNET)])
def test_text_as_people_save_it(name, text, load):
    clean = load(name, text)([3, 5])
    spaced = text.replace(",", " , ").replace("\n", "\t\n\n")
    for variant in ("\ufeff" + text, text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.strip(), spaced):
        assert load(name.upper(), variant)([3, 5]) == clean
    assert load(f"{name}.gz", gzip.compress(text.encode()))([3, 5]) == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("n.json", "", "empty"),
        ("n.json", JSON[:50], "line 2, column 36.*cut off"),
        ("n.json", JSON.encode("utf-16"), "save the file as UTF-8"),
        ("n.json", JSON.replace("0.1", "NaN"), "layer 0: row 0 of .weights.: 'NaN' is not a finite"),
        ("n.json", JSON.replace("0.1", "true"), "True is not a number"),
        ("n.json", JSON.replace("0.1", "0,1"), "row 1 of .weights. has 2 numbers, but row 0 has 3"),
        ("n.json", JSON.replace("0.1", "1e999999999"), "exponent.*limit"),
        ("n.json", JSON.replace("0.1", "1" * 20_000), "limit of 10,000 digits"),
        ("n.json", JSON.replace("[[1, 3]]", "[[1, 3, 4]]"), "layer 1 has 3 weights in a row, but layer 0 has 2"),
        ("n.json", JSON.replace("[0, -0.5]", "12"), '"biases" must be a list'),
        ("n.json", JSON.replace("[7]", '[7], "activation": "tanh"'), "layer 1: the key 'activation'"),
        ("n.json", JSON.replace("[7]", '[7], "biases": [8]'), "'biases' stands twice"),
        ("n.json", "[" * 10**6, "nested past the limit"),
        ("n.json", '{"layers": []}', "at least one layer"),
        ("n.json.gz", gzip.compress(JSON.encode())[:-9], "cut off"),
        ("n.nnet", NNET[:-7], "ends before bias 0 of layer 1"),
        ("n.nnet", NNET + "1,\n", "line 15 comes after the last bias"),
        ("n.nnet", NNET.replace("-1.0,0.5", "-1,0,0,5"), "line 10, row 1 of layer 0: found 4 numbers"),
        ("n.nnet", NNET.replace("0.25", "nan"), "line 11, bias 0 of layer 0: 'nan' is not a finite"),
        ("n.nnet", NNET.replace("2.0,3.0", "0,3.0"), "line 8: .*--normalized"),
        ("n.nnet", NNET.replace("\n2,2,1,\n", "\n2,2,\n"), "line 3: .*3 layer sizes"),
        ("n.nnet", NNET.replace("\n2,2,1,\n", "\n2,1e9,1,\n"), "past the limit"),
        ("n.npz", "PK", "cut off"),
        ("n.safetensors", "\x08\0\0\0\0\0\0\0{", "cut off"),
        ("n.onnx", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("n.txt", JSON, r"must end in one of \.json"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_files_get_the_file_the_place_and_the_cause(name, content, message, load):
    with pytest.raises(pspace.NetworkError, match=f"{re.escape(name)}: .*{message}"):
        load(name, content)


def test_missing_files_and_misplaced_options(tmp_path, load):
    for path in (tmp_path / "absent.onnx", tmp_path):
        with pytest.raises(pspace.NetworkError, match=re.escape(str(path))):
            pspace.load(path)
    with pytest.raises(pspace.NetworkError, match="leave that option out"):
        load("n.json", JSON, input_shape=[2])
    assert "only a .nnet file" in load("n.json", JSON, normalized=True).notes[0]
    with pytest.raises(pspace.NetworkError, match="give a path"):
        pspace.load(7)


def test_the_limits_on_size(tmp_path, load, monkeypatch):
    with pytest.raises(pspace.NetworkError, match="past the limit of 50,000,000"):
        pspace.load([np.broadcast_to(1.0, (10**6, 10**6))])
    monkeypatch.setattr(limits, "MAX_BYTES", 1 << 20)
    with pytest.raises(pspace.NetworkError, match="limit of 1 MiB"):
        load("n.json.gz", gzip.compress(b" " * (2 << 20)))
    with zipfile.ZipFile(tmp_path / "n.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("W0.npy", bytes(2 << 20))
    with pytest.raises(pspace.NetworkError, match="limit of 1 MiB"):
        pspace.load(tmp_path / "n.npz")


@pytest.mark.parametrize(("name", "text"), [("n.json", JSON), ("n.nnet", NNET)])
def test_fuzzed_text_loads_or_is_refused(name, text, load):
    chance, refused = random.Random(0), 0
    pieces = ["", "0", "-1", "1e99", "1/0", "[]", "[[]]", "{}", '""', "null", ",", "\n", "//", "]", "\0", "\u0663"]
    for _ in range(250):
        tokens = re.findall(r'"[^"]*"|\[[^][]*\]|[\w.-]+|\W', text)
        for _ in range(chance.randint(1, 2)):
            tokens[chance.randrange(len(tokens))] = chance.choice([*pieces, chance.choice(tokens)])
        try:
            network = load(name, "".join(tokens))
        except pspace.NetworkError:
            refused += 1
        else:
            assert len(network([1] * network.inputs)) == network.outputs
    assert 50 < refused < 250


def named(pattern, names, layers=LAYERS, words=("weight", "bias")):
    return {
        pattern.format(name=name, word=word): np.ascontiguousarray(array)
        for name, layer in zip(names, layers, strict=True)
        for word, array in zip(words, layer, strict=True)
    }


TURNED = [(weights.T, biases) for weights, biases in LAYERS]
NAMINGS = {
    "own": named("{word}{name}", range(3), words="Wb"),
    "positional": {f"arr_{k}": np.ascontiguousarray(a) for k, a in enumerate(a for layer in LAYERS for a in layer)},
    "from-one-by-columns": named("{word}{name}", (1, 2, 3), [(w, b[None]) for w, b in TURNED], "Wb"),
    "past-nine": named("net.{name}.{word}", (8, 10, 12)),
    "by-shape": named("{name}.{word}", ("stem", "middle", "head")),
    "families": named("{name}_{word}", ("hidden1", "hidden2", "final")),
    "kernels": named("{name}/{word}:0", ("dense", "dense_1", "dense_2"), TURNED, ("kernel", "bias")),
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_bare_weights(naming, tmp_path):
    arrays = dict(reversed(NAMINGS[naming].items()))
    np.savez_compressed(tmp_path / "n.npz", **arrays)
    save_file(arrays, tmp_path / "n.safetensors")
    for source in (tmp_path / "n.npz", tmp_path / "n.safetensors", arrays):
        network = pspace.load(source, activation="relu")
        assert network(POINT) == expected(LAYERS)
        assert naming == "own" or "assumed 3-4-5-2, with ReLU" in network.notes[0]


def test_lists_of_arrays():
    flat = [array for layer in LAYERS for array in layer]
    plain = json.loads(json.dumps(LAYERS, default=np.ndarray.tolist))
    for source in (LAYERS, TURNED, flat, plain, [array.tolist() for array in flat]):
        assert pspace.load(source, activation="relu")(POINT) == expected(LAYERS)
    unbiased = [(weights, 0 * biases) for weights, biases in LAYERS]
    for source in ([weights for weights, _ in LAYERS], [(weights, None) for weights, _ in LAYERS]):
        assert pspace.load(source, activation="relu")(POINT) == expected(unbiased)


def test_an_ambiguous_order_is_said_or_refused(tmp_path):
    layers = random_layers((3, 4, 4, 4, 1), seed=1)
    arrays = named("{name}.{word}", ("first", "zig", "alpha", "last"), layers)
    network = pspace.load(arrays, activation="relu")
    assert network(POINT) == expected(layers)
    assert "leave the order open" in network.notes[0]
    save_file(arrays, tmp_path / "n.safetensors")
    with pytest.raises(pspace.NetworkError, match=r"ambiguous: 'first', 'alpha', 'zig', 'last' or 'first', 'zig'"):
        pspace.load(tmp_path / "n.safetensors")


def test_unbiased_columns_are_not_read_backwards():
    (first, _), (last, _) = layers = random_layers((3, 4, 2), seed=3, kind="zero-bias")
    assert pspace.load({"W_in": first.T, "W_out": last.T}, activation="relu")(POINT) == expected(layers)


def test_square_weights_say_which_way_they_were_taken():
    layers = random_layers((3, 3, 3), seed=2)
    network = pspace.load(layers, activation="relu")
    assert network(POINT) == expected(layers)
    assert "columns would fit too" in network.notes[0]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (named("{word}{name}", range(3), TURNED, "Wb"), "transposed"),
        (NAMINGS["own"] | {"W1": np.full((5, 4), np.nan)}, r"layer 1: entry \[0, 0\] is nan"),
        (NAMINGS["own"] | {"W0": LAYERS[0][0] + 1j}, "not a number"),
        (NAMINGS["own"] | {"W0": LAYERS[0][0].astype(object)}, "not an array of numbers"),
        (NAMINGS["past-nine"] | {"log_std": np.ones(2)}, "'log_std' is not the weights"),
        (NAMINGS["past-nine"] | {"net.9.weight": np.ones(4)}, "'net.9.weight' has the shape"),
        (NAMINGS["past-nine"] | {"net.9.bias": np.ones(4)}, "'net.9.bias' have no weights"),
        (NAMINGS["by-shape"] | {"critic.weight": np.ones((1, 5))}, "'critic' cannot follow 'head'.*two heads"),
        ({}, "no arrays"),
    ],
)
def test_arrays_that_are_no_chain(arrays, message, tmp_path):
    np.savez(tmp_path / "n.npz", **arrays)
    with pytest.raises(pspace.NetworkError, match=f"n.npz: .*{message}"):
        pspace.load(tmp_path / "n.npz", activation="relu")


def test_a_checkpoint_of_two_models_is_refused():
    with pytest.raises(pspace.NetworkError, match="'model' and 'ema'"):
        pspace.load({"model": NAMINGS["past-nine"], "ema": NAMINGS["past-nine"]})


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_scikit_learn():
    models = pytest.importorskip("sklearn.neural_network")
    x = np.random.default_rng(0).normal(size=(30, 3))
    for activation, shape in ("relu", (3, 4, 4, 2)), ("identity", (3, 2)):
        model = models.MLPRegressor(hidden_layer_sizes=(4, 4), activation=activation, max_iter=3, random_state=0)
        network = pspace.load(model.fit(x, x[:, :2]))
        assert network.shape == shape
        np.testing.assert_allclose(np.array([network(row) for row in x], float), model.predict(x))
    model = models.MLPClassifier(hidden_layer_sizes=4, max_iter=3, random_state=0)
    with pytest.raises(pspace.NetworkError, match="call `fit`"):
        pspace.load(model)
    network = pspace.load(model.fit(x, x.argmax(1)))
    assert network.set_aside == "Softmax"
    assert [np.argmax(network(row)) for row in x] == model.predict(x).tolist()
    with pytest.raises(pspace.NetworkError, match="'tanh' is not piecewise linear"):
        pspace.load(model.set_params(activation="tanh"))


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_scikit_learn_pipelines():
    scalers = pytest.importorskip("sklearn.preprocessing")
    from sklearn.decomposition import PCA
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline

    def fitted(*steps):
        model = MLPRegressor(hidden_layer_sizes=4, max_iter=3, random_state=0)
        return make_pipeline(*steps, model).fit(x[:10], x[:10, 0])

    x = np.random.default_rng(0).normal([3, -1, 7], [2, 5, 0], size=(30, 3))
    for steps in (
        [scalers.StandardScaler()],
        [scalers.StandardScaler(with_mean=False), "passthrough", scalers.RobustScaler(with_scaling=False)],
        [make_pipeline(scalers.StandardScaler(with_std=False), scalers.MaxAbsScaler())],
        [scalers.MinMaxScaler((-1, 2))],
        [scalers.MinMaxScaler((-1, 0.5), clip=True)],
        [scalers.RobustScaler()],
    ):
        network = pspace.load(pipeline := fitted(*steps))
        np.testing.assert_allclose([float(*network(row)) for row in x], pipeline.predict(x))
    with pytest.raises(pspace.NetworkError, match="its PCA: this step is not supported"):
        pspace.load(fitted(PCA()))
    with pytest.raises(pspace.NetworkError, match="last step is a StandardScaler"):
        pspace.load(make_pipeline(scalers.StandardScaler()))


PLUGIN = """
import pspace

def read(path):
    return pspace.Network.from_layers([([[1]], [int(path.read_text())]), ([[1]], [0])])

@pspace.hookimpl
def pspace_readers():
    return {".kink": read}
"""


def test_a_plugin_adds_a_format(tmp_path, load):
    (plugin := tmp_path / "plugin.py").write_text(PLUGIN)
    assert load("n.KINK", "3", plugins=[plugin])([1]) == (4,)
    with pytest.raises(pspace.PluginError, match="a plugin's reader failed: ValueError"):
        load("n.kink", "three", plugins=[plugin])


def test_a_json_network_needs_no_heavy_import(tmp_path):
    (tmp_path / "n.json").write_text(JSON)
    code = "import sys, pspace; pspace.load('n.json'); print(*{'onnx', 'torch', 'numba', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == ""


def test_decimals_are_read_as_fractions_reads_them():
    wholes, parts = ["0", "-0", "7", "-012", "9" * 120], ["", ".0", ".050", "." + "3" * 120]
    for text in map("".join, itertools.product(wholes, parts, ["", "e0", "E+08", "e-09", "e-999", "e1000"])):
        assert pspace.box([(text, "inf")]).sides[0][0] == Fraction(text)


def test_too_many_unlike_denominators_are_refused(tmp_path):
    def written(count):
        layer = {"weights": [[f"1/{10**900 + k}" for k in range(count)]], "biases": [0]}
        (tmp_path / "net.json").write_text(json.dumps({"layers": [layer]}))
        return tmp_path / "net.json"

    assert pspace.load(written(10))([0] * 9 + [1]) == (Fraction(1, 10**900 + 9),)
    with pytest.raises(pspace.NetworkError, match="layer 0: the common denominator"):
        pspace.load(written(2000))


@pytest.mark.parametrize(("ending", "doubted"), [("0.25,\n", False), ("0.25\n", False), ("0.2", True), ("0.", True)])
def test_an_nnet_file_that_may_be_cut_in_its_last_number_says_so(ending, doubted, tmp_path):
    (tmp_path / "net.nnet").write_text("1,1,1,1,\n1,1,\n0,\n0,\n1,\n0,0,\n1,1,\n2,\n" + ending)
    assert any("cut off" in note for note in pspace.load(tmp_path / "net.nnet").notes) == doubted
