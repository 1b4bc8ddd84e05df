"""Conditions as people type them, and as they are restated before a last Softmax, Sigmoid or Tanh."""

import itertools
import random

import numpy as np
import onnx
import pytest
from gmpy2 import mpq
from onnx import helper, numpy_helper, reference

import pspace
from pspace.model.condition_text import MAX_CHARACTERS, MAX_COMPARISONS, MAX_NESTING, parsed

THREE = pspace.Network.from_layers([(np.identity(3), [0, 0, 0])])
GRID = list(itertools.product(map(mpq, ["-1", "0", "1/10", "1/3", "1"]), repeat=3))


def meets(condition, outputs):
    values = [(sum(map(mpq.__mul__, each.outputs, outputs)) + each.bias, each.strict) for each in condition]
    return all(value > 0 if strict else value >= 0 for value, strict in values)


@pytest.mark.parametrize(
    ("texts", "meaning"),
    [
        (
            ["y0 >= y1", "Y_0>=Y_1", "y[0] ≥ y[ 1 ]", "y₁ ⩽ y_{0}", "(y0) => +y1", "\ufeffy0\u00a0- y1 >= 0\r\n"],
            lambda a, b, c: a >= b,
        ),
        (["y0 == 0.1", "y0 = 1e-1", "10y0 = 1", "y0/.1 == 1.", "y0 = 1E\u22121"], lambda a, b, c: 10 * a == 1),
        (
            ["0 <= y0 < 1", "1 > y0 >= -0", "(0 <= y0) & (y0 < 1)", "y0>=0 AND y0<1", "y0>=0&&y0<1"],
            lambda a, b, c: 0 <= a < 1,
        ),
        (["y0 >= y1 and 2*y2 < 2/3", "y0 ≥ y1 ∧ y2 \u00d7 3 < 1"], lambda a, b, c: a >= b and 3 * c < 1),
        (["1 - 2(y0 - y1)/3*3 - y2 > --y0", "\u22123y0 + 2·y1 - y2 > -1"], lambda a, b, c: 1 + 2 * b > 3 * a + c),
        (["1/3y0 <= y1", "y0/(1 + 2) <= y1"], lambda a, b, c: a <= 3 * b),
        (["argmax == 1", "argmax(y) = 1", "1 == ArgMax"], lambda *y: np.argmax(y) == 1),
        (["argmin == 2"], lambda *y: np.argmin(y) == 2),
        (["argmin() == 0 and y0 - y0 >= 0"], lambda *y: np.argmin(y) == 0),
    ],
)
def test_a_condition_means_what_it_says(texts, meaning):
    for text in texts:
        condition = parsed(text, THREE)
        assert [meets(condition, y) for y in GRID] == [meaning(*y) for y in GRID], text


@pytest.mark.parametrize(
    ("text", "marked", "reason"),
    [
        ("y0 >= y3", "y3", "outputs are y0 to y2"),
        ("y > 0", "y", "which output"),
        ("1 + y0*y1 > 0", "y0*y1", "not linear"),
        ("1/y0 > 0", "1/y0", "not linear"),
        ("y0**2 > 1", "**", "not linear"),
        ("y0² > 1", "²", "not linear"),
        ("abs(y0) > 1", "abs", "not linear"),
        ("y0 > 1/(2 - 2)", "1/(2 - 2)", "divides by zero"),
        ("y0 > 0 or y1 > 0", "or", "only by `and`"),
        ("y0 != 0", "!=", "negated"),
        ("y0 > 0,5", ",", "with a point"),
        ("y0 > 1 y1 > 2", "y1", "missing"),
        ("y0 > 1 000", "000", "missing"),
        ("y0 > 0 and", "", "missing"),
        ("y0 > 0 and y1", "y1", "not compared"),
        ("(y0 > 0", "", r"a \) is missing"),
        ("y0 > 0)", ")", "opens"),
        ("(y0 > 0) + 1 > 0", "(y0 > 0)", "not a number"),
        ("1 < 2", "1 < 2", "no output"),
        ("x0 > 0", "x0", "domain"),
        ("z0 > 0", "z0", "write y"),
        ("y0 < inf", "inf", "not understood"),
        ("y[-1] > 0", "[", "not understood"),
        ("__import__('os')", "__import__", "not understood"),
        ("argmax == 3", "3", "from 0 to 2"),
        ("argmax == 1/2", "1/2", "from 0 to 2"),
        ("argmax >= 1", ">=", "=="),
        ("argmax + 1 == 2", "argmax", "alone"),
        ("y0 > 1e99999", "1e99999", "limit"),
        ("y0 > 1e9999*1e9999*1e9999", "1e9999*1e9999*1e9999", "digits"),
        ("y0 > 0 and " * 30 + "y9 > 0", "y9", "no such output"),
    ],
)
def test_a_complaint_points_at_its_place(text, marked, reason):
    with pytest.raises(pspace.DomainError, match=reason) as caught:
        pspace.regions(THREE, where=text)
    _, line, marks = str(caught.value).split("\n")
    assert line[marks.index("^") : len(marks)] == marked


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        (" ", "empty"),
        (True, "must be text"),
        ("y0 > " + "0" * MAX_CHARACTERS, "limit"),
        ("y0 > " + "(" * (MAX_NESTING + 1) + "0" + ")" * (MAX_NESTING + 1), "limit"),
        (" and ".join(["y0 > 0"] * (MAX_COMPARISONS + 1)), "limit"),
    ],
    ids=range(5),
)
def test_what_is_past_a_limit_is_refused(where, reason):
    with pytest.raises(pspace.DomainError, match=reason):
        pspace.regions(THREE, where=where)


def test_any_text_is_read_or_refused():
    generator, read = random.Random(0), 0
    words = ["y0", "y1", "argmax", ".5", "==", " and ", *"10e+-*/()<[y "]
    for _ in range(5000):
        text = "".join(generator.choices(words, k=generator.randint(1, 6)))
        try:
            read += bool(parsed(text, THREE))
        except pspace.DomainError:
            continue
    assert read


SOFTMAX, TANH, SIGMOID = ([(name, "x", {})] for name in ("Softmax", "Tanh", "Sigmoid"))
ORDERS = ["y0 >= y1", "argmax == 1", "2*y0 < 2*y1"]


@pytest.mark.parametrize(
    ("shape", "steps", "kept", "refused"),
    [
        ([1, 3], SOFTMAX, [*ORDERS, "y0 > 0", "y1 >= 1", "y0 <= -1"], ["y0 >= 1/2", "y0 >= 2*y1", "y0 > y1 + 1/10"]),
        ([1, 2], SOFTMAX, [*ORDERS, "y0 >= 1/2", "y1 < 0.5", "y0 + y1 >= 1"], ["y0 > 0.9"]),
        ([2, 3], SOFTMAX, ["y0 > y2", "y3 > y5"], ["y0 > y3", "argmax == 0"]),
        ([2, 3], [("Softmax", "x", {"axis": 0})], ["y0 > y3", "y1 > 1/2"], ["y0 > y1 + 1/5"]),
        ([1, 3], [("Softmax", "x", {"axis": 0})], ["y0 >= y1", "y0 > y1", "y0 > 0.9"], []),
        ([1, 3], [("LogSoftmax", "x", {})], [*ORDERS, "y0 + y1 > 2*y2 + 1/2", "y0 < 0"], ["y0 > -1", "y0 + y1 > y2"]),
        ([1, 3], TANH, [*ORDERS, "y0 >= 0", "y0 + y1 < 0", "-1 < y2 < 1"], ["y0 > 1/2", "y0 + y1 > y2"]),
        ([1, 3], SIGMOID, [*ORDERS, "y0 >= 1/2", "y0 + y1 > 1", "y0 > 0"], ["y0 > 0.4", "y0 + y1 > 3/2"]),
        (
            [1, 3],
            [*TANH, ("Mul", "v0 scales", {}), ("Add", "v1 ones", {})],
            ["y0 > 1", "y1 > 1", "y0 > y1", "y2 >= 5"],
            ["y0 > 0", "y0 > y2", "argmax == 0"],
        ),
        (
            [1, 2],
            [*SIGMOID, ("Sub", "one v0", {}), ("Tanh", "x", {}), ("Concat", "x v0 v1 v2", {"axis": 1})],
            ["y0 + 2*y1 > 1/3", "y2 > y5", "y4 >= 1/2", "2*y2 - 1 > y7", "y2 + y4 >= 1"],
            ["y0 > y2"],
        ),
    ],
)
def test_a_condition_is_restated_exactly_or_refused(shape, steps, kept, refused, tmp_path):
    network, run = modelled(shape, steps, tmp_path)
    points = np.random.default_rng(0).integers(-8, 9, (100, network.inputs)) / 4
    plain = pspace.Network.from_layers([(np.identity(network.outputs), [0] * network.outputs)])
    for text in kept:
        ours, theirs = parsed(text, network), parsed(text, plain)
        for point in points:
            outputs = run(point)
            # Where a comparison is an equation, rounding would decide it.
            values = [(round(outputs @ np.array(c.outputs, float) + float(c.bias), 12), c.strict) for c in theirs]
            assert meets(ours, network(point)) == all(v > 0 if strict else v >= 0 for v, strict in values), text
    for text in refused:
        with pytest.raises(pspace.DomainError, match=r"set aside.*write z0"):
            parsed(text, network)
    assert parsed("z0 > 1/7", network) == parsed("y0 > 1/7", plain)


def test_a_label_is_not_taken_for_a_score(tmp_path):
    network, _ = modelled([1, 3], [("ArgMax", "x", {"axis": 1})], tmp_path)
    assert parsed("argmax == 1", network) == parsed("argmax == 1", THREE)
    with pytest.raises(pspace.DomainError, match="ArgMax"):
        parsed("y0 == 1", network)


def test_an_old_softmax_takes_all_later_axes_together(tmp_path):
    assert parsed("y0 > y5", modelled([1, 2, 3], SOFTMAX, tmp_path, opset=11)[0])
    with pytest.raises(pspace.DomainError):
        parsed("y0 > y5", modelled([1, 2, 3], SOFTMAX, tmp_path)[0])


def modelled(shape, steps, folder, opset=13):
    """The network of an ONNX model whose step k gives vk, and a function that runs the model in float64."""
    nodes = [helper.make_node(op, read.split(), [f"v{k}"], **more) for k, (op, read, more) in enumerate(steps)]
    constants = {"scales": [2.0, -2.0, 3.0], "ones": [1.0] * 3, "one": 1.0}
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("x", onnx.TensorProto.DOUBLE, shape)],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    onnx.save(model := helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), folder / "model.onnx")
    evaluator = reference.ReferenceEvaluator(model)
    return pspace.load(folder / "model.onnx"), lambda x: evaluator.run(None, {"x": x.reshape(shape)})[0].ravel()
