"""Networks as files."""

import contextlib
import os
from pathlib import Path

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import MAX_DIGITS, SHORT_DIGITS, Array, spelled
from pspace.formats.limits import check_bytes, check_weights
from pspace.model.maxima import Maxima
from pspace.model.network import Network
from pspace.support.errors import InputError, NetworkError, reading
from pspace.support.files import whole_file
from pspace.support.notes import warn
from pspace.version import __version__


def save(network: Network, path: str | os.PathLike[str]) -> None:
    """Write a network, with the same neurons and exactly the same weights, as ``.json`` or ``.onnx``.

    JSON holds any rationals, in a chain of ReLU layers. ONNX also holds skip connections, slopes and maxima, but only
    floats.
    """
    if not isinstance(network, Network):
        raise NetworkError(f"expected a Network, not {type(network).__name__}; the network comes before the path")
    encode = {".json": _as_json, ".onnx": _as_onnx}.get(Path(path).suffix.lower())
    if encode is None:
        raise InputError(f"{os.fspath(path)}: the name must end in .json or .onnx")
    with reading(os.fspath(path), NetworkError):
        content = encode(network)
        check_bytes(len(content))  # what is written must open again
    with whole_file(path) as stream:
        stream.write(content)
    if network.input_ranges:
        warn(
            f"{os.fspath(path)}: it does not clamp its inputs, so it is the network only within the .nnet file's ranges"
        )


def _blocks(network: Network) -> list[dict[int, Matrix]]:
    """Each layer's weights on the layers that it reads. Source 0 is the inputs, and source k is hidden layer k - 1."""
    starts = np.cumsum([0, *network.shape[:-1]])
    found = []
    for index, layer in enumerate((*network.hidden, network.output)):
        sources = np.unique(np.searchsorted(starts, layer.weights.columns, "right") - 1).tolist() or [index]
        found.append({k: layer.weights.column_range(int(starts[k]), int(starts[k + 1])) for k in sources})
        for k in sources:
            if k and (maxima := network.hidden[k - 1].maxima):  # it reads each unit's nodes alike
                found[-1][k] @= Matrix.selection(maxima.starts, network.shape[k]).transposed()
    check_weights(sum(block.shape[0] * (block.shape[1] + 1) for blocks in found for block in blocks.values()))
    return found


def _as_json(network: Network) -> bytes:
    layers = []
    for index, (layer, blocks) in enumerate(zip((*network.hidden, network.output), _blocks(network), strict=True)):
        if any(layer.slopes) or layer.maxima or list(blocks) != [index]:
            feature = "leaky neurons" if any(layer.slopes) else "maxima" if layer.maxima else "a skip connection"
            raise NetworkError(f"layer {index} has {feature}, and JSON holds only a plain ReLU chain; write .onnx")
        weights = blocks[index]
        texts = {top: _json_number(mpq(top, weights.denominator)) for top in {0, *weights.numerators}}
        rows = ",\n".join(f"    [{', '.join(map(texts.__getitem__, row))}]" for row in weights.dense_numerators())
        layers.append(f'  {{"weights": [\n{rows}\n  ], "biases": [{", ".join(map(_json_number, layer.biases))}]}}')
    return "\n".join(['{"layers": [', ",\n".join(layers), "]}\n"]).encode()


def _json_number(value: mpq) -> str:
    text = spelled(value)
    if len(text) > MAX_DIGITS:
        raise NetworkError(f"a weight is longer than the limit of {MAX_DIGITS:,} digits")
    return f'"{text}"' if "/" in text or len(text) > SHORT_DIGITS else text


def _as_onnx(network: Network) -> bytes:
    from onnx import helper, numpy_helper

    nodes, shapes = [], []
    constants: dict[str, Matrix] = {}
    values = ["input", *(f"hidden{index}" for index in range(len(network.hidden)))]
    for index, (layer, blocks) in enumerate(zip((*network.hidden, network.output), _blocks(network), strict=True)):
        read = [values[k] for k in blocks]
        if len(read) > 1:
            nodes.append(helper.make_node("Concat", read, [f"read{index}"], axis=1))
            read = [f"read{index}"]
        lefts = np.cumsum([0, *(block.shape[1] for block in blocks.values())]).tolist()
        placed = [(0, left, block) for left, block in zip(lefts, blocks.values(), strict=False)]
        constants[f"weights{index}"] = Matrix.assemble((layer.width, lefts[-1]), placed)
        constants[f"biases{index}"] = Matrix.of([layer.biases])
        sums = "output" if layer is network.output else f"sums{index}"
        nodes.append(helper.make_node("Gemm", [*read, f"weights{index}", f"biases{index}"], [sums], transB=1))
        if any(layer.slopes):
            constants[f"slopes{index}"] = Matrix.of([layer.slopes])
            nodes.append(helper.make_node("PRelu", [sums, f"slopes{index}"], [values[index + 1]]))
        elif layer.maxima:
            shapes.append(numpy_helper.from_array(_by_units(index, layer.maxima), f"shape{index}"))
            nodes.append(helper.make_node("Reshape", [sums, f"shape{index}"], [f"units{index}"]))
            nodes.append(helper.make_node("ReduceMax", [f"units{index}"], [values[index + 1]], axes=[2], keepdims=0))
        elif layer is not network.output:
            nodes.append(helper.make_node("Relu", [sums], [values[index + 1]]))
    arrays = {name: _exact_floats(name, matrix) for name, matrix in constants.items()}
    with np.errstate(over="ignore"):
        kind = np.dtype("f4" if all((array.astype("f4") == array).all() for array in arrays.values()) else "f8")
    ends = [
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(kind), ["batch", width])]
        for name, width in (("input", network.inputs), ("output", network.outputs))
    ]
    tensors = [
        numpy_helper.from_array((array if name.startswith("weights") else array[0]).astype(kind), name)
        for name, array in arrays.items()
    ]
    model = helper.make_model_gen_version(
        helper.make_graph(nodes, "network", ends[0], ends[1], tensors + shapes),
        opset_imports=[helper.make_opsetid("", 16)],
        producer_name="pspace",
        producer_version=__version__,
    )
    return bytes(model.SerializeToString())


def _by_units(index: int, maxima: Maxima) -> Array:
    """The shape in which a batch of a layer's entries has a row for each unit."""
    if (maxima.sizes != maxima.sizes[0]).any():
        raise NetworkError(
            f"layer {index} has maxima of several sizes, as a padded pool does, which cannot be written; "
            'load the network with maxima="relu"'
        )
    return np.array([-1, len(maxima.sizes), maxima.sizes[0]], np.int64)


def _exact_floats(name: str, matrix: Matrix) -> Array:
    with contextlib.suppress(OverflowError):
        floats = matrix.floats()
        stored = Matrix.of(floats[None, matrix.rows, matrix.columns])
        if (stored.dense_numerators() * matrix.denominator == matrix.numerators * stored.denominator).all():
            return floats
    raise NetworkError(f"{name} has a number that no float holds exactly, so ONNX would round it; write .json")
