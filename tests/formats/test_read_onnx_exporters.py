"""Models as skl2onnx, onnxruntime's optimizer and torch write them, held against what they were made from."""

import numpy as np
import pytest
from test_read_onnx import IMAGE, assert_agrees, floats, model, node

import pspace

pytestmark = pytest.mark.filterwarnings("ignore")
onnxruntime = pytest.importorskip("onnxruntime")

X = np.random.default_rng(0).normal(2, 3, (30, 3)).astype(np.float32)
TARGETS = {
    "binary": np.arange(30) % 2,
    "three": np.arange(30) % 3,
    "named": np.array(["cat", "dog", "eel"] * 10),
    "multilabel": (X > 2).astype(int),
}


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize(
    ("target", "scaler"),
    [("binary", "Standard"), ("three", "MinMax"), ("named", "Robust"), ("multilabel", "MaxAbs"), ("three", "columns")],
)
def test_classifiers_of_skl2onnx(target, scaler, zipmap, tmp_path):
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn import compose, neural_network, pipeline, preprocessing

    columns = compose.make_column_transformer((preprocessing.StandardScaler(), [2, 0]), remainder="passthrough")
    first = columns if scaler == "columns" else getattr(preprocessing, f"{scaler}Scaler")()
    mlp = neural_network.MLPClassifier((4,), max_iter=5, random_state=0)
    fitted = pipeline.make_pipeline(first, mlp).fit(X, TARGETS[target])
    proto = skl2onnx.to_onnx(fitted, X[:1], options={id(mlp): {"zipmap": zipmap}})
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    network = pspace.load(tmp_path / "model.onnx")

    assert network.set_aside == ("Sigmoid" if target in ("binary", "multilabel") else "Softmax")
    assert "is a label" in network.notes[0]
    odds = np.exp(np.array([network(x) for x in X], float))
    ours = odds / (1 + odds if network.set_aside == "Sigmoid" else odds.sum(1, keepdims=True))
    np.testing.assert_allclose(ours, fitted.predict_proba(X), atol=1e-5)


def activated(first, shape, activation, **constants):
    return model([first, activation], shape, l=-0.2, h=0.4, **constants)


ACTIVATIONS = [node("Relu", "a"), node("LeakyRelu", "a", alpha=0.3), node("HardSigmoid", "a", alpha=0.7, beta=0.1)]
FUSED = [
    *(
        ("FusedGemm", activated(node("Gemm", "xwb", "a", transB=1), [1, 3], last, w=floats(9, 3), b=floats(9)))
        for last in ACTIVATIONS
    ),
    *(
        ("FusedConv", activated(node("Conv", "xwb", "a", pads=[1] * 4), IMAGE, last, w=floats(2, 2, 2, 2), b=floats(2)))
        for last in (*ACTIVATIONS, node("Clip", "alh"))
    ),
    *(
        (
            "FusedMatMul",
            model(
                [node("Transpose", "x", "a", perm=perm), node("MatMul", operands, "b"), node("Mul", "bs")],
                [3, 3, 3],
                w=floats(3, 3, 3),
                s=0.3,
            ),
        )
        for perm in ([0, 2, 1], [1, 0, 2], [1, 2, 0])
        for operands in ("aw", "wa")
    ),
]


@pytest.mark.parametrize(("kind", "proto"), FUSED, ids=[kind for kind, _ in FUSED])
def test_what_onnxruntime_fuses(kind, proto, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path := tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    assert kind.encode() in path.read_bytes()
    assert_agrees(pspace.load(path), proto)


@pytest.mark.parametrize(("opset", "mode"), [(9, "nearest"), (10, "nearest"), (11, "bilinear"), (17, "bicubic")])
def test_a_decoder_from_torch(opset, mode, tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn, x = torch.nn, torch.randn(1, 2, 2, 2)
    decoder = nn.Sequential(
        *(nn.ConvTranspose2d(2, 4, 2, 2, 1, 1), nn.Hardsigmoid(), nn.PixelShuffle(2)),
        *(nn.Upsample(scale_factor=1.5, mode=mode), nn.Upsample((10, 7 if opset > 10 else 18), mode=mode)),
    )
    torch.onnx.export(decoder, x, tmp_path / "model.onnx", opset_version=opset, dynamo=False)
    ours = np.array(pspace.load(tmp_path / "model.onnx")(x), float)
    np.testing.assert_allclose(ours, decoder(x).detach().ravel(), atol=1e-5)
