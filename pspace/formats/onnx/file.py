"""ONNX models: the file, and the walk through its graph."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx import ModelProto, TensorProto, inliner

from pspace.formats.files import call_strictly, damaged, read_bytes
from pspace.formats.limits import check_weights
from pspace.formats.onnx.extensions import EXTENSIONS
from pspace.formats.onnx.operators import operators_of
from pspace.formats.onnx.options import attribute_value
from pspace.formats.onnx.tensors import REAL_TYPES, to_array
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.tracer import Tensor, Tracer
from pspace.model.network import Network, Squash
from pspace.support.errors import InputError, failing_as, reading, shown

_OWN_DOMAINS = ("", "ai.onnx")
# These turn scores into a label. What is computed from a label and constants alone is a label too.
_DECISIONS = {("ai.onnx", "ArgMax"), ("ai.onnx", "ArgMin"), ("ai.onnx.ml", "Binarizer")}


def read_onnx(path: Path, relus_only: bool = False) -> Network:
    model = _parsed(read_bytes(path))
    graph = model.graph
    opsets = [entry.version for entry in model.opset_import if entry.domain in _OWN_DOMAINS]
    if not graph.output or not opsets:
        raise InputError(damaged("an ONNX model"))
    operators = EXTENSIONS | dict.fromkeys(_OWN_DOMAINS, operators_of(opsets[0]))

    check_weights(sum(math.prod(tensor.dims) for tensor in graph.initializer))
    weights = (tensor for tensor in graph.initializer if tensor.data_type != TensorProto.STRING)  # no class names
    values: dict[str, Value] = {tensor.name: to_array(tensor, path.parent) for tensor in weights}
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [entry for entry in graph.input if entry.name not in stored]  # old models list their weights here too
    tracer = Tracer([_input_shape(entry) for entry in inputs], scaled_ends=True, relus_only=relus_only)
    for entry, tensor in zip(inputs, tracer.inputs, strict=True):
        values[entry.name] = tensor
        if tensor.ndim > 1 and 1 < tensor.shape[0] < tensor.size:
            tracer.note(
                f"all {tensor.size} entries of {shown(entry.name)}, of shape {tensor.shape}, are inputs; "
                f"if {tensor.shape[0]} is a batch size, export the model with a batch of one"
            )
    _note_order(tracer, "inputs", [entry.name for entry in inputs])

    labels: dict[str, Any] = {}  # for each label, the node that decided it
    for index, node in _in_order(graph.node, {*stored, *values}):
        with reading(f"node {shown(node.name) if node.name else index}, a {shown(node.op_type)}"):
            if (decision := _decision(node, values, labels)) is not None:
                labels.update(dict.fromkeys(node.output, decision))
            elif operator := operators.get(node.domain, {}).get(node.op_type):
                values.update(zip(node.output, _run(node, operator, values, path.parent), strict=False))
            else:
                domain = "" if node.domain in _OWN_DOMAINS else f" of the domain {shown(node.domain)}"
                raise InputError(f"this operator{domain} is not supported; docs/operators.md lists those that are")
    return _network(tracer, [entry.name for entry in graph.output], values, labels)


def _in_order(nodes: Iterable[Any], given: set[str]) -> Iterator[tuple[int, Any]]:
    """The numbered nodes in the file's order, which is that of the layers, but each after those that it reads."""
    known = {"", *given}
    waiting: dict[str, list[tuple[int, Any]]] = {}
    for entry in enumerate(nodes):
        queue = [entry]
        for index, node in queue:
            if missing := next((name for name in node.input if name not in known), None):
                waiting.setdefault(missing, []).append((index, node))
                continue
            yield index, node
            known.update(node.output)
            queue.extend(freed for name in node.output for freed in waiting.pop(name, ()))
    for stuck in waiting.values():  # to be refused, with the name that they lack
        yield from stuck


def _decision(node: Any, values: dict[str, Value], labels: dict[str, Any]) -> Any:
    """The node that decided this one's result, if that is a label."""
    traced = any(isinstance(values.get(name), Tensor) for name in node.input)
    decision = next((labels[name] for name in node.input if name in labels), None)
    if decision is None:
        return node if traced and (node.domain or "ai.onnx", node.op_type) in _DECISIONS else None
    if traced or any(attribute.HasField("g") for attribute in node.attribute):  # a branch may read anything
        raise InputError("it goes on from a label, which jumps; cut the model off before it")
    return decision


def _network(tracer: Tracer, outputs: list[str], values: dict[str, Value], labels: dict[str, Any]) -> Network:
    """Labels are left out of the outputs. If there are no others, the scores take their place."""
    decisions = {name: labels[name] for name in outputs if name in labels}
    for name, decision in decisions.items():
        tracer.note(f"the output {shown(name)} is a label, so it is set aside with its {decision.op_type}")
    kept = [name for name in outputs if name not in labels] or [*{node.input[0]: 0 for node in decisions.values()}]
    _note_order(tracer, "outputs", kept)
    network = tracer.network([_named(values, name) for name in kept])
    if not decisions:
        return network
    return replace(
        network,
        set_aside=network.set_aside or " and ".join(sorted({node.op_type for node in decisions.values()})),
        squashes=network.squashes or (Squash(),) * network.outputs,
        gives_only_a_label=all(name in labels for name in outputs),
    )


def _note_order(tracer: Tracer, role: str, names: list[str]) -> None:
    if len(names) > 1:
        tracer.note(f"the {role} are joined in the order {', '.join(map(shown, names))}")


def _parsed(content: bytes) -> Any:
    with failing_as(damaged("an ONNX model")):
        model = ModelProto.FromString(content)
        return inliner.inline_local_functions(model) if model.functions else model


def _run(node: Any, operator: Callable[..., Any], values: dict[str, Value], folder: Path) -> list[Value]:
    operands = [_named(values, name) if name else None for name in node.input]
    with failing_as("its operands or attributes do not fit"):
        attributes = {attribute.name: attribute_value(attribute, folder) for attribute in node.attribute}
        attributes.pop("consumed_inputs", None)  # opset 1's hint on memory
        if node.op_type == "Split":
            attributes["num_outputs"] = len(node.output)
        if node.op_type == "BatchNormalization" and any(node.output[1:]):
            attributes["training_mode"] = 1  # before opset 14, only the outputs say so
        result = call_strictly(operator, *operands, **attributes)
    return result if isinstance(result, list) else [result]


def _named(values: dict[str, Value], name: str) -> Value:
    if name not in values:
        raise InputError(f"{shown(name)} is no input, dense weight or supported result of a node that can run before")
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
