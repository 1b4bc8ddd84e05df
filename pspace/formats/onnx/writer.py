"""A network as an ONNX graph."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from pspace.exact.convolution import Convolution
from pspace.exact.matrix import Factor, Matrix
from pspace.exact.rationals import Array
from pspace.formats.limits import check_weights
from pspace.model.maxima import Maxima
from pspace.model.network import Network
from pspace.support.errors import NetworkError
from pspace.version import __version__


def as_onnx(network: Network, blocks: Sequence[dict[int, Matrix]]) -> bytes:
    """`blocks` has each layer's weights on the inputs and on the layers that it reads."""
    graph, values = _Graph(network), ["input", *(f"hidden{index}" for index in range(len(network.hidden)))]
    for index, (layer, own) in enumerate(zip((*network.hidden, network.output), blocks, strict=True)):
        sums = "output" if layer is network.output else f"sums{index}"
        biases = graph.numbers(f"biases{index}", Matrix.of([layer.biases]), (-1,))
        if network.has_operators:
            product, add = partial(graph.product, f"weights{index}"), partial(graph.node, "Add")
            terms = [weights.factorwise(product, add)(values[source]) for source, weights in own.items()]
            graph.node("Add", reduce(add, terms), biases, result=sums)
        else:
            read = [values[source] for source in own]
            read = [graph.node("Concat", *read, result=f"read{index}", axis=1)] if len(read) > 1 else read
            lefts = np.cumsum([0, *(block.shape[1] for block in own.values())]).tolist()
            placed = [(0, left, block) for left, block in zip(lefts, own.values(), strict=False)]
            weights = graph.numbers(f"weights{index}", Matrix.assemble((layer.width, lefts[-1]), placed))
            graph.node("Gemm", *read, weights, biases, result=sums, transB=1)
        if any(layer.slopes):
            slopes = graph.numbers(f"slopes{index}", Matrix.of([layer.slopes]), (-1,))
            graph.node("PRelu", sums, slopes, result=values[index + 1])
        elif layer.maxima:
            shape = graph.integers(f"shape{index}", _by_units(index, layer.maxima))
            units = graph.node("Reshape", sums, shape, result=f"units{index}")
            graph.node("ReduceMax", units, result=values[index + 1], axes=[2], keepdims=0)
        elif layer is not network.output:
            graph.node("Relu", sums, result=values[index + 1])
    return graph.serialized()


class _Graph:
    """Values go by their names. Each has a row for each point of a batch."""

    def __init__(self, network: Network) -> None:
        self._network, self._nodes = network, list[Any]()
        self._floats: dict[str, Array] = {}
        self._integers: dict[str, Array] = {}

    def node(self, kind: str, *read: str, result: str = "", **options: Any) -> str:
        result = result or f"{kind.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, read, [result], **options))
        return result

    def numbers(self, name: str, matrix: Matrix, shape: Sequence[int] = ()) -> str:
        with contextlib.suppress(OverflowError):
            floats = matrix.floats()
            stored = Matrix.of(floats[None, matrix.rows, matrix.columns])
            if (stored.dense_numerators() * matrix.denominator == matrix.numerators * stored.denominator).all():
                self._floats[name] = floats.reshape(shape or floats.shape)
                return name
        advice = "keep the model's own file, or save it with its normalizations fused into its convolutions"
        raise NetworkError(
            f"{name.partition('.')[0]} has a number that no float holds exactly, so ONNX would round it; "
            + (advice if self._network.has_operators else "write .json")
        )

    def integers(self, name: str, values: Any) -> str:
        self._integers[name] = np.asarray(values, getattr(values, "dtype", np.int64))
        return name

    def product(self, name: str, factor: Factor) -> Callable[[str], str]:
        step = self._convolved if isinstance(factor, Convolution) else self._multiplied
        return lambda read: step(f"{name}.{len(self._nodes)}", factor, read)  # type: ignore[arg-type]

    def _convolved(self, name: str, convolution: Convolution, read: str) -> str:
        """Its patches are gathered first, so that one kind of Conv serves any window. Tap -1 is an added zero."""
        filters, taps, groups = convolution.filters, convolution.taps, len(convolution.taps)
        rows = Matrix.over(filters.reshape(-1, filters.shape[2]), convolution.denominator)
        weights = self.numbers(name, rows, (*rows.shape, 1))
        padded = self.node("Pad", read, self.integers(f"{name}.pads", [0, 0, 0, 1]))
        patches = self.node("Gather", padded, self.integers(f"{name}.taps", np.concatenate(taps)), axis=1)
        return self.node("Flatten", self.node("Conv", patches, weights, group=groups))

    def _multiplied(self, name: str, matrix: Matrix, read: str) -> str:
        (height, width), length = matrix.shape, max(matrix.longest_sum, 1)
        if matrix.is_identity and matrix.denominator == 1:
            return read
        check_weights(height * (width if (is_dense := 2 * length > width) else length))
        if is_dense:
            return self.node("Gemm", read, self.numbers(name, matrix), transB=1)
        ranks = matrix.ranks
        taps = np.zeros((height, length), np.int64)
        taps[matrix.rows, ranks] = matrix.columns
        weights = self.numbers(name, Matrix(taps.shape, matrix.rows, ranks, matrix.integers, matrix.denominator))
        terms = self.node("Mul", self.node("Gather", read, self.integers(f"{name}.taps", taps), axis=1), weights)
        return self.node("ReduceSum", terms, self.integers(f"{name}.axes", [2]), keepdims=0)

    def serialized(self) -> bytes:
        with np.errstate(over="ignore"):
            kind = np.dtype("f4" if all((each.astype("f4") == each).all() for each in self._floats.values()) else "f8")
        first, last = (
            [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(kind), ["batch", width])]
            for name, width in (("input", self._network.inputs), ("output", self._network.outputs))
        )
        arrays = {name: each.astype(kind) for name, each in self._floats.items()} | self._integers
        tensors = [numpy_helper.from_array(each, name) for name, each in arrays.items()]
        model = helper.make_model_gen_version(
            helper.make_graph(self._nodes, "network", first, last, tensors),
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
