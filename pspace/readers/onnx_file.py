"""ONNX models: the file, its tensors, and the walk through its graph."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, TensorProto, ValueInfoProto, helper, inliner, numpy_helper

from pspace.errors import InputError
from pspace.network import Network
from pspace.rationals import Array
from pspace.readers.files import call_strictly, damaged, failing_as, read_bytes, reading, shown
from pspace.readers.limits import check_bytes, check_weights
from pspace.readers.onnx_operators import EARLY_OPERATORS, OPERATORS
from pspace.readers.operations import Value
from pspace.readers.tracer import Tracer

_OWN_DOMAINS = ("", "ai.onnx")
_REAL_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def read_onnx(path: Path) -> Network:
    content = read_bytes(path)
    with failing_as(damaged("an ONNX model")):
        model = onnx.load_model_from_string(content)
        model = inliner.inline_local_functions(model) if model.functions else model
    graph = model.graph
    opsets = [entry.version for entry in model.opset_import if entry.domain in _OWN_DOMAINS]
    if not graph.output or not opsets:
        raise InputError(damaged("an ONNX model"))
    operators = OPERATORS | (EARLY_OPERATORS if opsets[0] < 7 else {})

    check_weights(sum(math.prod(tensor.dims) for tensor in graph.initializer))
    values: dict[str, Value] = {tensor.name: _array(tensor, path.parent) for tensor in graph.initializer}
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


def _run(node: NodeProto, operator: Callable[..., Any], values: dict[str, Value], folder: Path) -> list[Value]:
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


def _input_shape(entry: ValueInfoProto) -> list[int]:
    """An open first axis is the batch, and gets the length 1."""
    kind = entry.type.tensor_type
    if kind.elem_type not in _REAL_TYPES:
        raise InputError(f"the input {shown(entry.name)} is not a tensor of floats, so it has no linear regions")
    lengths = [max(axis.dim_value, 0) for axis in kind.shape.dim]
    if not kind.HasField("shape") or not all(lengths[1:]):
        raise InputError(f"the input {shown(entry.name)} has no fixed shape; export it with only the batch size open")
    return [length or 1 for length in lengths]


def _attribute(attribute: AttributeProto, folder: Path) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.TENSOR:
        return _array(value, folder)
    if attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        return np.array(value, np.float32)
    return value.decode() if attribute.type == AttributeProto.STRING else value


def _array(tensor: TensorProto, folder: Path) -> Array:
    with reading(f"tensor {shown(tensor.name)}"), failing_as(damaged("a tensor")):
        check_weights(math.prod(tensor.dims))
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.raw_data = _external_bytes(tensor, folder)
            tensor.data_location = TensorProto.DEFAULT
        values = numpy_helper.to_array(tensor)
    if values.dtype == object:
        raise InputError(f"tensor {shown(tensor.name)} holds text, not numbers")
    return values.astype(float) if tensor.data_type == TensorProto.BFLOAT16 else values


def _external_bytes(tensor: TensorProto, folder: Path) -> bytes:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location, where = fields["location"], (folder / fields["location"]).resolve()
    if not where.is_relative_to(folder.resolve()):
        raise InputError(f"its data, {shown(location)}, lies outside the model's folder; copy it beside the model")
    if not where.is_file():
        raise InputError(f"its data, {shown(location)}, is missing; keep that file beside the model, under that name")
    size = math.prod(tensor.dims) * np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type)).itemsize
    check_bytes(size)
    with where.open("rb") as file:
        file.seek(int(fields.get("offset", 0)))
        content: bytes = file.read(max(size, 0))
    if len(content) != size or int(fields.get("length", size)) != size:
        raise InputError(f"its data, {shown(location)}, is cut off or belongs to another model; copy it again")
    return content
