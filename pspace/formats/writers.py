"""Networks as files."""

import os
from pathlib import Path

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import MAX_DIGITS, SHORT_DIGITS, spelled
from pspace.formats.limits import check_bytes, check_weights
from pspace.model.network import Network
from pspace.support.errors import InputError, NetworkError, reading
from pspace.support.files import whole_file
from pspace.support.notes import warn


def save(network: Network, path: str | os.PathLike[str]) -> None:
    """Write a network, with the same neurons and exactly the same weights, as ``.json`` or ``.onnx``.

    JSON holds any rationals, in a chain of ReLU layers. ONNX also holds skip connections, slopes, maxima and
    convolutions, but only floats.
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
        first = int(np.searchsorted(starts, layer.weights.first_column, "right")) - 1
        parts = {k: layer.weights.column_range(int(starts[k]), int(starts[k + 1])) for k in range(first, index + 1)}
        nothing = Matrix.assemble((layer.width, network.shape[index]), [])
        found.append({k: part for k, part in parts.items() if part.size} or {index: nothing})
        for k in found[-1]:
            if k and (maxima := network.hidden[k - 1].maxima):  # it reads each unit's nodes alike
                found[-1][k] @= Matrix.selection(maxima.starts, network.shape[k]).transposed()
    return found


def _check_dense(blocks: list[dict[int, Matrix]]) -> None:
    check_weights(sum(block.shape[0] * (block.shape[1] + 1) for own in blocks for block in own.values()))


def _as_json(network: Network) -> bytes:
    layers, parts = [], list(zip((*network.hidden, network.output), found := _blocks(network), strict=True))
    for index, (layer, blocks) in enumerate(parts):
        if any(layer.slopes) or layer.maxima or list(blocks) != [index]:
            feature = "leaky neurons" if any(layer.slopes) else "maxima" if layer.maxima else "a skip connection"
            raise NetworkError(f"layer {index} has {feature}, and JSON holds only a plain ReLU chain; write .onnx")
    try:
        _check_dense(found)
    except InputError as error:
        raise NetworkError(f"{error}{'; write .onnx, which keeps convolutions' * network.has_operators}") from None
    for index, (layer, blocks) in enumerate(parts):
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
    from pspace.formats.onnx.writer import as_onnx

    blocks = _blocks(network)
    if not network.has_operators:
        _check_dense(blocks)
    return as_onnx(network, blocks)
