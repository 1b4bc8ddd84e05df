"""ONNX models: the file, and the walk through its graph."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, inliner

from pspace.errors import InputError
from pspace.network import Network
from pspace.readers.files import call_strictly, damaged, failing_as, read_bytes, reading, shown
from pspace.readers.limits import check_weights
from pspace.readers.onnx_operators import EARLY_OPERATORS, OPERATORS
from pspace.readers.onnx_tensors import REAL_TYPES, to_array
from pspace.readers.operations import Value
from pspace.readers.tracer import Tracer

_OWN_DOMAINS = ("", "ai.onnx")


def read_onnx(path: Path) -> Network:
    model = _parsed(read_bytes(path))
    graph = model.graph
    opsets = [entry.version for entry in model.opset_import if entry.domain in _OWN_DOMAINS]
    if not graph.output or not opsets:
        raise InputError(damaged("an ONNX model"))
    operators = OPERATORS | (EARLY_OPERATORS if opsets[0] < 7 else {})

    check_weights(sum(math.prod(tensor.dims) for tensor in graph.initializer))
    values: dict[str, Value] = {tensor.name: to_array(tensor, path.parent) for tensor in graph.initializer}
    inputs = [entry for entry in graph.input if entry.name not in values]  # old models list their weights here too
    tracer = Tracer([_input_shape(entry) for entry in inputs])
    for entry, tensor in zip(inputs, tracer.inputs, strict=True):
        values[entry.name] = tensor
        if tensor.ndim > 1 and 1 < tensor.shape[0] < tensor.size:
            tracer.note(
                f"all {tensor.size} entries of {shown(entry.name)}, of shape {tensor.shape}, are inputs; "
                f"if {tensor.shape[0]} is a batch size, export the model with a batch of one"
            )
    for role, entries in ("inputs", inputs), ("outputs", graph.output):
        if len(entries) > 1:
            tracer.note(f"the {role} are joined in the order {', '.join(shown(entry.name) for entry in entries)}")

    for index, node in enumerate(graph.node):
        with reading(f"node {shown(node.name) if node.name else index}, a {shown(node.op_type)}"):
            if node.domain not in _OWN_DOMAINS or node.op_type not in operators:
                raise InputError(
                    "this operator is not supported; pspace reads those that are piecewise linear, "
                    "as listed in docs/networks.md"
                )
            results = _run(node, operators[node.op_type], values, path.parent)
            values.update(zip(node.output, results, strict=False))
    return tracer.network([_named(values, entry.name) for entry in graph.output])


def _parsed(content: bytes) -> Any:
    with failing_as(damaged("an ONNX model")):
        model = ModelProto.FromString(content)
        return inliner.inline_local_functions(model) if model.functions else model


def _run(node: Any, operator: Callable[..., Any], values: dict[str, Value], folder: Path) -> list[Value]:
    operands = [_named(values, name) if name else None for name in node.input]
    with failing_as("its operands or attributes do not fit"):
        attributes = {attribute.name: _attribute(attribute, folder) for attribute in node.attribute}
        attributes.pop("consumed_inputs", None)  # opset 1's hint on memory
        if node.op_type == "Split":
            attributes["num_outputs"] = len(node.output)
        if node.op_type == "BatchNormalization" and any(node.output[1:]):
            attributes["training_mode"] = 1  # before opset 14, only the outputs say so
        result = call_strictly(operator, *operands, **attributes)
    return result if isinstance(result, list) else [result]


def _named(values: dict[str, Value], name: str) -> Value:
    if name not in values:
        raise InputError(f"{shown(name)} is no input, dense weight or supported result of an earlier node")
    return values[name]


def _input_shape(entry: Any) -> list[int]:
    """An open first axis is the batch, and gets the length 1."""
    kind = entry.type.tensor_type
    if kind.elem_type not in REAL_TYPES:
        raise InputError(f"the input {shown(entry.name)} is not a tensor of floats, so it has no linear regions")
    lengths = [max(axis.dim_value, 0) for axis in kind.shape.dim]
    if not kind.HasField("shape") or not all(lengths[1:]):
        raise InputError(f"the input {shown(entry.name)} has no fixed shape; export it with only the batch size open")
    return [length or 1 for length in lengths]


def _attribute(attribute: Any, folder: Path) -> Any:
    match attribute.type:
        case attribute.INT:
            return attribute.i
        case attribute.INTS:
            return list(attribute.ints)
        case attribute.FLOAT:
            return np.array(attribute.f, np.float32)
        case attribute.FLOATS:
            return np.array(attribute.floats, np.float32)
        case attribute.STRING:
            return attribute.s.decode()
        case attribute.TENSOR:
            return to_array(attribute.t, folder)
    raise InputError(f"its option {shown(attribute.name)} is not supported")
