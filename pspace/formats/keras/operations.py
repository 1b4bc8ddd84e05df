"""What a functional Keras model does to tensors between its layers, as in ``x + y`` or ``x / 255``.

Keras 3 saves such a step as an operation of `keras.ops`, and Keras 2 as a layer that wraps a TensorFlow function.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pspace.formats.files import call_strictly
from pspace.formats.keras.layers import ACTIVATIONS, decoded, number
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.tracer import Tensor
from pspace.support.errors import InputError, shown

_WRAPPERS = ("TFOpLambda", "SlicingOpLambda")


def _value(operand: Any) -> Value:
    return operand if isinstance(operand, Tensor) else number(operand)


def _binary(apply: Callable[..., Value], /, x: Any = None, y: Any = None, *, x1: Any = None, x2: Any = None) -> Value:
    return apply(_value(x if x1 is None else x1), _value(y if x2 is None else x2))


def _reduction(reduce: Callable[..., Value], /, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    axes = range(x.ndim) if axis is None else np.ravel(axis).tolist()
    return reduce(x, axes, keepdims) if axes else x


def _clip(x: Value, clip_value_min: Any, clip_value_max: Any) -> Value:
    return ops.clip(x, number(clip_value_min), number(clip_value_max))


def _item(x: Value, key: Any) -> Value:
    parts = key if isinstance(key, list | tuple) else [key]
    if any(isinstance(part, Tensor | list | tuple) for part in parts):
        raise InputError("only numbers and slices are supported as indices")
    return ops.moved(lambda entries: entries[tuple(parts)], x)


# Each under its name in Keras 3, and then its names in TensorFlow.
_SPELLINGS: dict[str, Callable[..., Value]] = {
    "Absolute Abs math.abs": lambda x: ops.rectify(x, ops.MINUS_ONE),
    "Add math.add __operators__.add": partial(_binary, ops.add),
    "Clip": lambda x, *, x_min, x_max: _clip(x, x_min, x_max),
    "clip_by_value": _clip,
    "Concatenate concat": lambda xs, axis=0: ops.concatenate([*map(_value, xs)], axis),
    "Divide TrueDivide math.divide math.truediv": partial(_binary, ops.divide),
    "ExpandDims expand_dims": lambda x, axis: ops.moved(lambda entries: np.expand_dims(entries, axis), x),
    "GetItem": _item,
    "__operators__.getitem": lambda x, slice_spec: _item(x, slice_spec),
    "LeakyRelu": lambda x, *, negative_slope: ops.rectify(x, number(negative_slope)),
    "nn.leaky_relu": lambda x, alpha=0.2: ops.rectify(x, number(alpha)),
    "Matmul linalg.matmul": lambda a, b: ops.matmul(_value(a), _value(b)),
    "Max math.reduce_max": partial(_reduction, ops.largest),
    "Maximum math.maximum": partial(_binary, ops.maximum),
    "Mean math.reduce_mean": partial(_reduction, ops.mean),
    "Min math.reduce_min": partial(_reduction, ops.smallest),
    "Minimum math.minimum": partial(_binary, ops.minimum),
    "Multiply math.multiply": partial(_binary, ops.multiply),
    "Negative math.negative": ops.negative,
    "Relu nn.relu": ACTIVATIONS["relu"],
    "Relu6 nn.relu6": ACTIVATIONS["relu6"],
    "Reshape": lambda x, *, newshape: ops.reshape(x, newshape),
    "reshape": ops.reshape,
    "Sigmoid math.sigmoid": ACTIVATIONS["sigmoid"],
    "Softmax nn.softmax": lambda x, axis=-1: ops.squash(x, "Softmax", axis),
    "Subtract math.subtract": partial(_binary, ops.subtract),
    "Sum math.reduce_sum": partial(_reduction, ops.total),
    "Tanh math.tanh": ACTIVATIONS["tanh"],
}
_OPERATIONS = {name: operation for names, operation in _SPELLINGS.items() for name in names.split()}


def is_operation(layer: dict[str, Any]) -> bool:
    """An .h5 file names no modules. There, an operation of Keras 3 differs from a layer in having no `trainable`."""
    if layer["class_name"] in _WRAPPERS:
        return True
    if layer.get("module"):
        return bool(layer["module"].startswith("keras.src.ops"))
    return isinstance(layer["inbound_nodes"][0], dict) and not layer["config"].keys() & {"trainable", "dtype", "layers"}


def apply_operation(layer: dict[str, Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Value:
    name, options = layer["class_name"], layer["config"]
    if name in _WRAPPERS:
        name, options = options["function"], {}
    if name not in _OPERATIONS:
        raise InputError(f"the operation {shown(name)} is not supported; docs/operators.md lists those that are")
    options = {key: decoded(value) for key, value in options.items()} | keywords
    given = {key: value for key, value in options.items() if key != "name" and value is not None}
    return call_strictly(_OPERATIONS[name], *arguments, **given)
