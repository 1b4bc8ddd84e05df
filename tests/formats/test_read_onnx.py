"""ONNX models made here, held against onnxruntime and against counts worked out by hand."""

import gzip
from fractions import Fraction
from random import Random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pspace
from pspace.formats.tracing.floats import converted

RANDOM = np.random.default_rng(5)
LAST = 2**63 - 1


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def node(kind, inputs, outputs="y", **attributes):
    """Names are single letters, and "_" is an input that is left out."""
    return helper.make_node(kind, [name.strip("_") for name in inputs], list(outputs), **attributes)


def model(nodes, shape, opset=19, inputs="x", outputs="y", **constants):
    arrays = {name: np.asarray(value) for name, value in constants.items()}
    graph = helper.make_graph(
        nodes if isinstance(nodes, list) else [nodes],
        "test",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(a.astype(np.float32) if a.dtype == float else a, name) for name, a in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(proto):
        (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
        return pspace.load(tmp_path / "model.onnx")

    return saved_and_loaded


def assert_agrees(network, proto):
    session = pytest.importorskip("onnxruntime").InferenceSession(proto.SerializeToString())
    for _ in range(3):
        feed = {x.name: floats(*(n if isinstance(n, int) else 1 for n in x.shape)) for x in session.get_inputs()}
        ours = network(np.concatenate([x.ravel() for x in feed.values()]))
        theirs = np.concatenate([y.ravel() for y in session.run(None, feed)])
        np.testing.assert_allclose(np.array(ours, float), theirs, rtol=1e-4, atol=1e-4)


IMAGE = [1, 2, 5, 6]
NORMALIZATION = {"s": floats(2), "b": floats(2), "m": floats(2), "v": abs(floats(2))}
MODELS = {
    "gemm": model(node("Gemm", "xwb", alpha=0.3, beta=-2.0, transB=1), ["n", 3], w=floats(4, 3), b=floats(4)),
    "gemm-left": model(node("Gemm", "wxb", transA=1, transB=1), [1, 3], w=floats(3, 4), b=floats(4, 1)),
    "gemm-residual": model(node("Gemm", "xwx"), [1, 3], w=floats(3, 3)),
    "matmul-batched": model(node("MatMul", "xw"), [2, 1, 2, 3], w=floats(4, 3, 2)),
    "matmul-left": model(node("MatMul", "wx"), [2, 3, 2], w=floats(4, 3)),
    "matmul-vectors": model([node("MatMul", "wx", "a"), node("MatMul", "av")], [3], w=floats(2, 4, 3), v=floats(4)),
    "matmul-vector-left": model(node("MatMul", "vx"), [2, 3, 2], v=floats(3)),
    "constant-product": model([node("MatMul", "vw", "a"), node("MatMul", "xa")], [2], v=floats(2, 3), w=floats(3, 2)),
    "arithmetic": model(
        [
            node("Sub", "cx", "a"),
            node("Mul", "da", "b"),
            node("Div", "bc", "e"),
            node("Neg", "e", "f"),
            node("Sum", "fxd"),
        ],
        [1, 3],
        c=floats(2, 1),
        d=floats(3),
    ),
    "mean": model(node("Mean", "xzc"), [1, 3], inputs="xz", c=floats(3)),
    "batch-normalization": model(node("BatchNormalization", "xsbmv", epsilon=0.1), IMAGE, **NORMALIZATION),
    "batch-normalization-9": model(node("BatchNormalization", "xsbmv", momentum=0.9), [1, 2], 9, **NORMALIZATION),
    "global-pools": model([node("GlobalAveragePool", "x"), node("GlobalMaxPool", "x", "z")], IMAGE, outputs="yz"),
    **{
        kind: model(node(kind, "x", axes=[-1, 1], keepdims=0), IMAGE, 11)
        for kind in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
    },
    "reduce-all": model(node("ReduceMean", "x"), IMAGE),
    "reduce-none": model(node("ReduceSum", "x", noop_with_empty_axes=1), IMAGE),
    **{
        f"pad-{mode}": model(node("Pad", "xp", mode=mode), IMAGE, p=[0, 0, 1, 2, 0, 0, 2, 0])
        for mode in ("constant", "edge", "reflect", "wrap")
    },
    "pad-crop": model(node("Pad", "xpva"), IMAGE, p=[-1, 1, 2, -2], v=0.3, a=[-1, 2]),
    "pad-2": model(node("Pad", "x", pads=[0, 1, 0, 2], value=1.5), [1, 2], 9),
    "flatten": model([node("Flatten", "x", "a", axis=-1), node("Transpose", "a")], IMAGE),
    "reshape": model([node("Reshape", "xs", "a"), node("Transpose", "a", perm=[2, 0, 1])], IMAGE, s=[0, -1, 3]),
    "squeeze": model(
        [node("Unsqueeze", "xa", "b"), node("Squeeze", "b", "c"), node("MatMul", "cw")], IMAGE, a=[-1, 1], w=floats(6)
    ),
    "squeeze-11": model([node("Squeeze", "x", "a", axes=[0]), node("Unsqueeze", "a", axes=[1])], [1, 3], 11),
    "slice": model(node("Slice", "xseat"), IMAGE, s=[-1, 1], e=[-LAST, LAST], a=[3, -2], t=[-2, 2]),
    "slice-clamped": model(node("Slice", "xse_t"), [4], s=[-9], e=[-9], t=[-1]),
    "slice-1": model(node("Slice", "x", starts=[0, 1], ends=[1, 99]), IMAGE, 9),
    "gather": model(node("Gather", "xi", axis=2), IMAGE, i=[[0, -1], [2, 2]]),
    "concat": model([node("Relu", "x", "a"), node("Concat", "acx", axis=-1)], [1, 3], c=floats(1, 2)),
    "split": model([node("Split", "x", "ab", axis=2, num_outputs=2), node("Concat", "ba", axis=2)], IMAGE),
    "split-sizes": model([node("Split", "xs", "ab", axis=-1), node("Add", "ab")], IMAGE, s=[1, 5]),
    "expand-tile": model([node("Expand", "xs", "a"), node("Tile", "ar")], [1, 2], s=[3, 1], r=[1, 2]),
    "idle": model([node("Cast", "x", "a", to=1), node("Dropout", "ar", "bm"), node("Identity", "b")], [1, 2], r=0.5),
    "shape-arithmetic": model(
        [
            node("Shape", "x", "a"),
            node("Constant", "", "i", value_int=3),
            node("Gather", "ai", "b"),
            node("Neg", "b", "c"),
            node("Div", "cf", "d"),  # -6 / 4 is -1, not -2
            node("Unsqueeze", "do", "e"),
            node("Constant", "", "g", value_ints=[4]),
            node("Concat", "eg", "h", axis=0),
            node("Reshape", "xh", "j"),
            node("Transpose", "j"),
        ],
        ["batch", 2, 5, 6],
        f=4,
        o=[0],
    ),
    "where": model([node("Equal", "ij", "c"), node("Where", "cxk")], [1, 3], i=[1, 2, 3], j=2, k=floats(3)),
    "leaky": model([node("LeakyRelu", "x", "a"), node("LeakyRelu", "a", alpha=-3.0)], [1, 6]),
    "prelu": model(node("PRelu", "xs"), IMAGE, s=floats(2, 1, 1)),
    "abs": model(node("Abs", "x"), [1, 6]),
    "clip": model(node("Clip", "xab"), IMAGE, a=-0.3, b=0.5),
    "clip-above": model(node("Clip", "x_b"), IMAGE, b=0.5),
    "clip-crossed": model(node("Clip", "xba"), IMAGE, a=-0.3, b=0.5),
    "clip-6": model(node("Clip", "x", min=0.1), IMAGE, 9),
    "max": model(node("Max", "cxz"), [1, 5], inputs="xz", c=floats(2, 1)),
    "min": model(node("Min", "xzc"), [1, 5], inputs="xz", c=floats(5)),
    "hard-sigmoid": model(node("HardSigmoid", "x"), IMAGE),
    "hard-sigmoid-falling": model(node("HardSigmoid", "x", alpha=-2.0, beta=0.1), IMAGE),
    "einsum": model(node("Einsum", "wxv", equation="oc, ...chw, w -> ...ho"), IMAGE, w=floats(3, 2), v=floats(6)),
    **{
        f"depth-{mode}": model(node("DepthToSpace", "x", blocksize=2, mode=mode), [1, 8, 2, 3])
        for mode in ("DCR", "CRD")
    },
    "space-to-depth": model(node("SpaceToDepth", "x", blocksize=2), [1, 2, 4, 6]),
    **{
        f"{name}-{mode}": proto
        for mode in ("nearest", "linear")
        for name, proto in {
            "upsample-7": model(node("Upsample", "x", scales=[1.0, 1.0, 2.0, 1.5], mode=mode), IMAGE, 7),
            "upsample-9": model(node("Upsample", "xs", mode=mode), IMAGE, 9, s=[1, 1, 1.7, 3]),
            "resize-10": model(node("Resize", "xs", mode=mode), IMAGE, 10, s=[1, 1, 0.7, 2.5]),
            "resize-channels-last": model(node("Resize", "x_s", mode=mode), [1, 3, 10, 2], s=[1, 2, 0.7, 1]),
        }.items()
    },
    "resize-tf": model(
        node("Resize", "xees", coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor"),
        IMAGE,
        11,
        e=floats(0),
        s=[1, 2, 8, 4],
    ),
    **{
        policy: model(
            node("Resize", "x__s", mode="linear", axes=[3, 2], keep_aspect_ratio_policy=policy), IMAGE, s=[9, 3]
        )
        for policy in ("not_larger", "not_smaller")
    },
    "resize-computed": model(
        [
            *(node("Shape", "x", "a"), node("Cast", "a", "b", to=1), node("Mul", "bs", "c"), node("Floor", "c", "d")),
            *(node("Cast", "d", "e", to=7), node("Resize", "x__e")),
        ],
        IMAGE,
        s=[1, 1, 1.5, 0.75],
    ),
    "residual": model(
        [node("MatMul", "xw", "a"), node("Relu", "a", "b"), node("Add", "bx", "c"), node("Relu", "c")],
        [1, 4],
        w=floats(4, 4),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_operators_agree_with_onnxruntime(name, load):
    assert_agrees(load(MODELS[name]), MODELS[name])


@pytest.mark.parametrize("seed", range(90))
def test_sliding_windows_agree_with_onnxruntime(seed, load):
    random = np.random.default_rng(seed)
    kind, rank = ["Conv", "MaxPool", "AveragePool"][seed % 3], int(random.integers(1, 4))
    kernel, groups = random.integers(1, 4, rank), int(random.integers(1, 3))
    options = {"kernel_shape": kernel.tolist(), "strides": random.integers(1, kernel + 1).tolist()}
    if seed % 4 == 0:
        options["auto_pad"] = random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        options["pads"] = random.integers(0, np.tile(kernel, 2)).tolist()
        options["dilations"] = random.integers(1, 3, rank).tolist()
        options |= {} if kind == "Conv" else {"ceil_mode": int(random.integers(2))}
    options |= {"Conv": {"group": groups}, "AveragePool": {"count_include_pad": int(random.integers(2))}}.get(kind, {})
    constants = {"w": floats(4, 2 // groups, *kernel), "b": floats(4)} if kind == "Conv" else {}
    shape = [1, 2, *random.integers(5, 7, rank).tolist()]
    proto = model(node(kind, ["x", *constants], **options), shape, **constants)
    assert_agrees(load(proto), proto)


@pytest.mark.parametrize("seed", range(60))
def test_transposed_convolutions_agree_with_onnxruntime(seed, load):
    random = np.random.default_rng(seed)
    rank, groups = random.integers(1, 3, 2).tolist()
    kernel, dilations = random.integers(1, 4, (2, rank))
    strides = random.integers(1, kernel + 1 if seed % 3 == 1 else 4, rank)
    options = {"strides": strides, "dilations": dilations, "output_padding": random.integers(0, strides)}
    whole = 3 * strides + (kernel - 1) * dilations + 1 + options["output_padding"]
    options |= [{"pads": random.integers(0, 2, 2 * rank)}, {}, {"output_shape": whole - random.integers(0, 4, rank)}][
        seed % 3
    ]
    options = {name: value.tolist() for name, value in options.items()}
    if seed % 3 == 1 or seed % 6 == 2:
        options["auto_pad"] = random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    constants = {"w": floats(4, 3, *kernel), "b": floats(3 * groups)}
    proto = model(node("ConvTranspose", "xwb", group=groups, **options), [1, 4, *[4] * rank], **constants)
    assert_agrees(load(proto), proto)


@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize(
    "options",
    [
        *({"nearest_mode": way} for way in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")),
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
    ],
    ids=str,
)
def test_resizing_agrees_with_onnxruntime(coordinates, options, load):
    scales = [("x_s", [1.0, 1.0, *pair]) for pair in ((2, 3), (0.6, 0.5), (1.4, 1 / 3), (2.2, 1))]
    if coordinates == "half_pixel_symmetric" and options.get("nearest_mode") == "floor":
        scales = scales[:1]  # the others put a place just on an entry, and onnxruntime's rounding errors decide
    for operands, s in (*scales, *(("x__s", [1, 2, *pair]) for pair in ((7, 14), (1, 4), (15, 5)))):
        proto = model(node("Resize", operands, coordinate_transformation_mode=coordinates, **options), IMAGE, s=s)
        assert_agrees(load(proto), proto)


@pytest.mark.parametrize("name", ["residual", "shape-arithmetic", "arithmetic", "split"])
def test_nodes_may_come_in_any_order(name, load):
    for seed in range(5):
        proto = onnx.load_model_from_string(MODELS[name].SerializeToString())
        del proto.graph.node[:]
        proto.graph.node.extend(Random(seed).sample(list(MODELS[name].graph.node), len(MODELS[name].graph.node)))
        assert_agrees(load(proto), MODELS[name])


def test_layers_keep_the_order_of_the_file(load):
    nodes = [node("Relu", "x", "a"), node("Abs", "a"), node("LeakyRelu", "x", "z", alpha=2.0)]
    assert [layer.slopes for layer in load(model(nodes, [1], outputs="zy")).hidden] == [(), (-1,), (2,)]


def test_the_meanings_of_opset_6(load):
    add = model(node("Add", "xb", broadcast=1, axis=1), [1, 2, 2], 6, b=[10.0, 20.0])
    assert load(add)([1, 2, 3, 4]) == (11, 12, 23, 24)
    assert load(model(node("PRelu", "xs"), [1, 2, 2], 6, s=[2.0, 3.0]))([-1] * 4) == (-2, -2, -3, -3)
    gemm = model(node("Gemm", "xwb", broadcast=1, transB=1), [1, 1, 1, 2], 6, w=[[1.0, 2.0]], b=[3.0])
    assert load(gemm)([1, 1]) == (6,)


def test_folding_does_not_round(load):
    a, b, c = floats(3)
    nodes = [node("Mul", "ab", "p"), node("Mul", "xp", "q"), node("Div", "qc", "r"), node("Mul", "ra")]
    a_, b_, c_ = (Fraction(float(value)) for value in (a, b, c))
    assert load(model(nodes, [1], a=a, b=b, c=c))(["1/3"]) == (a_ * b_ / c_ * a_ / 3,)


def test_batch_normalization_rounds_once_and_says_so(load):
    variances, ones = abs(floats(200)), np.ones(200)
    network = load(model(node("BatchNormalization", "xoZZv", epsilon=0.25), [1, 200], o=ones, Z=0 * ones, v=variances))
    assert "rounded once" in network.notes[0]
    for gain, variance in zip(network(ones), variances, strict=True):
        below, above = ((gain + Fraction(np.nextafter(float(gain), way))) / 2 for way in (0, np.inf))
        assert gain == float(gain)
        assert below**2 <= 1 / (Fraction(float(variance)) + Fraction(1, 4)) <= above**2


@pytest.mark.parametrize(
    ("proto", "shape", "regions"),
    [
        (model(node("Abs", "x"), [2]), (2, 2, 2), 4),
        (model(node("Clip", "xab"), [2], a=0.0, b=1.0), (2, 4, 2), 9),
        (model(node("Clip", "x", min=0.0, max=float(np.finfo("f4").max)), [2], 9), (2, 2, 2), 4),
        (model(node("Clip", "xab"), [2], a=-np.inf, b=1.0), (2, 2, 2), 4),
        (model(node("MaxPool", "x", kernel_shape=[4]), [1, 1, 4]), (4, 4, 1), 4),
        (model(node("MaxPool", "x", kernel_shape=[2], strides=[2], pads=[1, 0]), [1, 1, 3]), (3, 1, 2), 2),
        (model([node("Relu", "x", "a"), node("Neg", "x")], [2]), (2, 2), 1),
    ],
)
def test_how_units_count_as_neurons(proto, shape, regions, load):
    network = load(proto)
    assert (network.shape, len(list(pspace.regions(network)))) == (shape, regions)


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax", "Sigmoid", "Tanh"])
def test_a_squashing_function_is_set_aside_only_at_the_end(kind, load):
    network = load(model([node(kind, "x", "a"), node("Flatten", "a", "b"), node("Identity", "b")], [1, 2]))
    assert (network.set_aside, network([3, -4])) == (kind, (3, -4))
    assert f"{kind} is set aside" in network.notes[0]
    with pytest.raises(pspace.NetworkError, match=f"node 1, a 'Relu'.* from a {kind}"):
        load(model([node(kind, "x", "a"), node("Relu", "a")], [1, 2]))


@pytest.mark.parametrize(
    ("kind", "after", "set_aside", "values"),
    [
        ("Tanh", [node("Mul", "as")], "scaled Tanh", (3, -4)),
        ("Tanh", [node("Add", "ao", "b"), node("Div", "bs", "c"), node("Sub", "sc")], "scaled Tanh", (3, -4)),
        ("Tanh", [node("Gemm", "ads")], "scaled Tanh", (-4, 3)),
        ("Tanh", [node("Sub", "oa")], "scaled Tanh", (3, -4)),
        ("Sigmoid", [node("Sub", "oa")], "Sigmoid", (-3, 4)),
        ("Sigmoid", [node("Sub", "sa")], "scaled Sigmoid", (3, -4)),
        ("Softmax", [node("Mul", "as")], "scaled Softmax", (3, -4)),
        (
            "Tanh",
            [node("Concat", "xa", "b", axis=0), node("Mul", "bs")],
            "scaled Tanh on outputs [2, 3]",
            (6, 20, 3, -4),
        ),
    ],
)
def test_a_scale_and_shift_are_set_aside_with_the_function(kind, after, set_aside, values, load):
    network = load(model([node(kind, "x", "a"), *after], [1, 2], s=[2.0, -5.0], o=1.0, d=[[0, 2.0], [3, 0]]))
    assert (network.set_aside, network([3, -4])) == (set_aside, values)


@pytest.mark.parametrize(
    "after",
    [
        [node("MatMul", "aw")],
        [node("Add", "ax")],
        [node("Sub", "aa")],
        [node("Mul", "az")],
        [node("Mul", "aw", "b"), node("Relu", "b")],
        [node("Neg", "a", "b"), node("Tanh", "b")],
        [node("Neg", "a", "b"), node("ReduceSum", "b")],
    ],
)
def test_nothing_else_may_follow_a_squashing_function(after, load):
    with pytest.raises(pspace.NetworkError, match="from a Tanh"):
        load(model([node("Tanh", "x", "a"), *after], [1, 2], w=floats(2, 2), z=[1.0, 0.0]))


@pytest.mark.parametrize("outputs", ["y", "ya"])
def test_a_label_is_set_aside(outputs, load):
    nodes = [node("Neg", "x", "a"), node("ArgMax", "a", "b"), node("Gather", "cb")]
    network = load(model(nodes, [2], outputs=outputs, c=[5.0, 7.0]))
    assert (network.set_aside, network([3, -4])) == ("ArgMax", (-3, 4))


def test_a_squashed_head_is_named(load):
    assert load(model([node("Tanh", "x", "a"), node("Concat", "xa", axis=0)], [1])).set_aside == "Tanh on outputs [1]"


def test_a_fixed_batch_is_pointed_out(load):
    assert "if 8 is a batch size" in load(model(node("Relu", "x"), [8, 2])).notes[0]


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (model(node("Elu", "x", name="[red]\x1b"), [2]), r"node '\[red\]\\x1b', a 'Elu'.* not supported"),
        (model(node("Relu", "x", domain="theirs"), [2]), "not supported"),
        (model(node("Relu", "x", leak=1), [2]), "'leak' is not supported"),
        (model(node("MaxPool", "x", kernel_shape=[1], novel=1), [1, 1, 2]), "'novel' is not supported"),
        (model(node("Pad", "xp", mode="mirror"), [2], p=[1, 1]), "'mirror' is not supported"),
        (model(node("CumSum", "xi"), [2], i=0), "not supported(?!.*linear)"),
        (model(node("Conv", "wx"), [1, 1, 2], w=floats(1, 1, 3)), "not supported(?!.*linear)"),
        (model(node("Einsum", "xx", equation="i,i"), [2]), "not piecewise linear"),
        (model([node("ArgMax", "x", "a"), node("Gather", "xa")], [2]), "from a label"),
        (model([node("Relu", "y", "a"), node("Add", "xa")], [2]), "'y' is no input"),
        (model(node("Floor", "x"), [2]), "jump"),
        (model([node("Mul", "ab", "c"), node("Floor", "c")], [2], a=0.7, b=10.0), "precision of floats"),
        (model(node("Resize", "x"), [2]), "either scales or sizes"),
        (model(node("Resize", "x__s"), [2], s=[10**12]), "past the limit"),
        (model(node("ConvTranspose", "xw", strides=[10**12]), [1, 1, 2], w=floats(1, 1, 1)), "past the limit"),
        (model(node("Mul", "xx"), [2]), "not piecewise linear"),
        (model(node("Div", "cx"), [2], c=1.0), "not piecewise linear"),
        (model(node("Div", "xc"), [2], c=0.0), "divides by zero"),
        (model(node("Cast", "x", to=TensorProto.INT64), [2]), "rounding to int64"),
        (model(node("Dropout", "xrt"), [2], r=0.5, t=True), "training mode"),
        (model(node("BatchNormalization", "xsbmv", "yij"), [1, 2], 9, **NORMALIZATION), "training mode"),
        (model(node("MaxPool", "x", "ay", kernel_shape=[2]), [1, 1, 2]), "'y' is no input"),
        (model([node("Softmax", "x", "a"), node("Gather", "ai")], [2], i=0), "from a Softmax"),
        (model(node("MatMul", "xw"), [1, 2], w=floats(3, 3)), r"\(1, 2\) and \(3, 3\) do not chain"),
        (model(node("MatMul", "xw"), [1], w=[[np.nan]]), "a weight is nan"),
        (model(node("Add", "xb"), [1], b=[np.inf]), "a weight is inf"),
        (model(node("Relu", "x"), ["batch", "width"]), "no fixed shape"),
        (model(node("Relu", "x"), [1, 10**12]), "past the limit"),
        (model(node("Expand", "xs"), [1], s=[10**6, 10**6]), "past the limit"),
        (model(node("Tile", "xs"), [1], s=[10**12]), "past the limit"),
        (model(node("Pad", "xp"), [1], p=[10**12, 0]), "past the limit"),
        (model(node("Conv", "xw"), [1, 3, 448, 448], w=floats(64, 3, 7, 7)), "past the limit"),
    ],
)
def test_refusals_name_their_cause(proto, message, load):
    with pytest.raises(pspace.NetworkError, match=f"model.onnx: .*{message}"):
        load(proto)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "INT16", "INT32", "INT64"])
def test_every_way_to_store_a_tensor(kind, raw, load):
    data_type, values = getattr(TensorProto, kind), [-3, 96] if "INT" in kind else [-0.375, 96]
    tensor = helper.make_tensor("w", data_type, [2], values)
    proto = model([node("Cast", "w", "c", to=TensorProto.FLOAT), node("Mul", "xc")], [2])
    proto.graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(tensor), "w") if raw else tensor)
    assert load(proto)([1, 1]) == tuple(values)


TINY = np.array([3, 2**31 + 5], np.uint32).view(np.float32)


def with_tensor(proto, *arguments, **options):
    proto.graph.initializer.append(helper.make_tensor("w", *arguments, **options))
    return proto


@pytest.mark.parametrize(
    "proto",
    [
        model(node("Mul", "xw"), [2], w=TINY),
        with_tensor(model(node("Mul", "xw"), [2]), TensorProto.FLOAT, [2], TINY.tolist()),
        with_tensor(model(node("Mul", "xw"), [2]), TensorProto.DOUBLE, [2], [5e-324, -1e-310]),
        with_tensor(model(node("Mul", "xw"), [2]), TensorProto.BFLOAT16, [2], b"\x01\0\x02\x80", raw=True),
        with_tensor(
            model([node("Cast", "w", "c", to=1), node("Mul", "xc")], [2]), TensorProto.DOUBLE, [2], [1e-40, -2e-45]
        ),
        model([node("Cast", "w", "c", to=TensorProto.DOUBLE), node("Mul", "xc")], [2], w=TINY),
        model([node("Constant", "", "c", value_floats=TINY.tolist()), node("Mul", "xc")], [2]),
        model([node("Abs", "w", "c"), node("Mul", "xc")], [2], w=TINY),
        model([node("Pad", "wp", "c"), node("Mul", "xc")], [2], w=TINY, p=[0, 0]),
        model([node("Pad", "wpv", "c"), node("Mul", "xc")], [2], w=TINY[:1], v=TINY[1], p=[0, 1]),
        model([node("Neg", "w", "a"), node("Concat", "aw", "c", axis=0), node("Mul", "xc")], [2], w=TINY[:1]),
        model(node("LeakyRelu", "x", alpha=1e-40), [2]),
        model(node("PRelu", "xw"), [2], w=TINY),
    ],
)
def test_subnormals_survive_a_processor_that_flushes_them(proto, load):
    torch, right = pytest.importorskip("torch"), load(proto)([-1, -1])
    torch.set_flush_denormal(True)
    try:
        network = load(proto)
    finally:
        torch.set_flush_denormal(False)
    assert all(right)
    assert network([-1, -1]) == right


def test_floats_are_converted_as_numpy_converts_them():
    wide = np.arange(-40, 40) * 2.0**-151 + [[0], [2.0**-126], [2.0**-200], [1]]
    narrow = wide.astype(np.float32)
    for values, dtype in (wide, np.float32), (narrow, np.float64), (narrow, np.float16), (wide, bool), (narrow, int):
        assert np.array_equal(converted(values, dtype), values.astype(dtype))


def test_a_local_function(load):
    proto = model(node("Twice", "x", domain="own"), [1])
    proto.functions.append(helper.make_function("own", "Twice", "a", "b", [node("Add", "aa", "b")], proto.opset_import))
    proto.opset_import.append(helper.make_opsetid("own", 1))
    assert load(proto)([3]) == (6,)


def test_gzip(tmp_path):
    (tmp_path / "MODEL.ONNX.GZ").write_bytes(gzip.compress(MODELS["residual"].SerializeToString()))
    assert_agrees(pspace.load(tmp_path / "MODEL.ONNX.GZ"), MODELS["residual"])


def test_external_data(tmp_path):
    (folder := tmp_path / "inner").mkdir()
    path, data = folder / "model.onnx", folder / "weights"
    copy = onnx.load_model_from_string(MODELS["gemm"].SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert_agrees(pspace.load(path), MODELS["gemm"])

    (tmp_path / "weights").write_bytes(data.read_bytes())
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(pspace.NetworkError, match="'weights', is cut off"):
        pspace.load(path)
    data.unlink()
    with pytest.raises(pspace.NetworkError, match="'weights', is missing"):
        pspace.load(path)
    data.symlink_to(tmp_path / "weights")
    for location in ("weights", "../weights", str(tmp_path / "weights")):
        copy.graph.initializer[0].external_data[0].value = location
        path.write_bytes(copy.SerializeToString())
        with pytest.raises(pspace.NetworkError, match="outside the model's folder"):
            pspace.load(path)


def test_a_file_cut_off_anywhere_is_refused(tmp_path):
    content = MODELS["gemm"].SerializeToString()
    for length in range(len(content)):
        (tmp_path / "cut.onnx").write_bytes(content[:length])
        with pytest.raises(pspace.NetworkError, match=r"cut\.onnx: .*(cut off|empty)"):
            pspace.load(tmp_path / "cut.onnx")


@pytest.mark.parametrize("name", ["gemm", "batch-normalization", "slice", "split", "shape-arithmetic", "clip", "max"])
def test_damaged_models_load_or_are_refused(name, tmp_path):
    random, refused = np.random.default_rng(1), 0
    for _ in range(100):
        content = bytearray(MODELS[name].SerializeToString())
        content[random.integers(len(content))] = random.choice([0, 1, 2, 3, 127, 255, random.integers(256)])
        (tmp_path / "fuzz.onnx").write_bytes(content)
        try:
            pspace.load(tmp_path / "fuzz.onnx")
        except pspace.NetworkError:
            refused += 1
    assert refused
