"""ONNX's operators, each as a function of its inputs and attributes.

The parameters bear ONNX's names, so an attribute that a later opset made an input is one parameter, and an attribute
that no parameter takes is refused.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.formats.limits import check_weights
from pspace.formats.onnx.images import IMAGE_OPERATORS, upsample
from pspace.formats.onnx.options import integers, only
from pspace.formats.onnx.tensors import REAL_TYPES, numpy_type
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.einsum import einsum
from pspace.formats.tracing.floats import converted
from pspace.formats.tracing.operations import UNIT, Value, constant, moved
from pspace.formats.tracing.tracer import Tensor
from pspace.support.errors import InputError, shown

_DEFAULT_SLOPE, _DEFAULT_EPSILON = np.array(0.01, np.float32), np.array(1e-5, np.float32)
_DEFAULT_HARD_SLOPE, _FLOAT_ZERO = np.array(0.2, np.float32), np.zeros(1, np.float32)


def _binary(apply: Callable[..., Value], a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    """Before opset 7, `axis` says where b's axes begin among a's."""
    return apply(a, ops.along(b, axis, a.ndim) if broadcast and axis is not None else b)


def _divide(a: Value, b: Value) -> Value:
    quotient = ops.divide(a, b)
    if isinstance(a, Tensor) or a.dtype.kind not in "iu":
        return quotient
    return np.array([math.trunc(value) for value in constant(quotient).flat], a.dtype).reshape(quotient.shape)


def _gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: Array = UNIT,
    beta: Array = UNIT,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Value:
    if a.ndim > 2 and a.size == a.shape[-1]:  # MATLAB leaves a row in the shape 1 x 1 x 1 x n
        a = ops.reshape(a, (1, -1))
    if (a.ndim, b.ndim) != (2, 2):
        raise InputError(f"it needs two matrices, but has the shapes {a.shape} and {b.shape}")
    product = ops.multiply(ops.matmul(ops.transpose(a) if transA else a, ops.transpose(b) if transB else b), alpha)
    return product if c is None else ops.add(product, ops.multiply(c, beta))


def _batch_normalization(
    x: Value,
    scale: Value,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: Array = _DEFAULT_EPSILON,
    momentum: object = None,
    spatial: int = 1,
    is_test: int = 1,
    training_mode: int = 0,
) -> Value:
    _check_inference(training_mode or not is_test)
    return ops.batch_normalization(x, scale, shift, mean, variance, epsilon, axis=1)


def _dropout(x: Value, ratio: object = None, training_mode: Any = False, *, is_test: int = 1, seed: int = 0) -> Value:
    _check_inference(constant(training_mode).any() or not is_test)
    return x


def _check_inference(training: object) -> None:
    if training:
        raise InputError("it is in training mode; export the model in evaluation mode")


def _clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    def end(value: Value | None, outward: int) -> Value | None:
        """The last finite float is how ONNX spells an open end."""
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            return None if (value == outward * np.finfo(value.dtype).max).all() else value
        return value

    return ops.clip(x, end(min, -1), end(max, 1))


def _pad(x: Value, pads: Any, value: Value | None = None, axes: Any = None, *, mode: str = "constant") -> Value:
    only("mode", mode, "constant", "reflect", "edge", "wrap")
    chosen, amounts = range(x.ndim) if axes is None else integers(axes), integers(pads)
    ends = [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        ends[axis] = before, after
    return ops.pad(x, ends, ops.ZERO if value is None else value, mode)


def _softmax_of_rows(name: str, x: Value, *, axis: int = 1) -> Value:
    """Before opset 13, a Softmax takes all axes from `axis` on together."""
    return ops.squash(x, name, range(axis % max(x.ndim, 1), x.ndim))


def _flatten(x: Value, *, axis: int = 1) -> Value:
    return ops.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _reshape(x: Value, shape: Any, *, allowzero: int = 0) -> Value:
    return ops.reshape(x, [n if n or allowzero else x.shape[axis] for axis, n in enumerate(integers(shape))])


def _slice(x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    firsts, index = integers(starts), [slice(None)] * x.ndim
    axes, steps = integers(axes) or range(len(firsts)), integers(steps) or [1] * len(firsts)
    for axis, start, end, step in zip(axes, firsts, integers(ends), steps, strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)  # unlike Python, ONNX clamps a backward start
    return moved(lambda entries: entries[tuple(index)], x)


def _gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    check_weights(indices.size * x.size // x.shape[axis])
    return moved(lambda entries: entries.take(constant(indices), axis), x)


def _split(x: Value, split: Any = None, *, axis: int = 0, num_outputs: int) -> list[Value]:
    length = x.shape[axis]
    sizes = integers(split) or [-(-length // num_outputs)] * num_outputs
    parts = np.split(np.arange(length), np.cumsum(sizes[:-1], dtype=np.int64))
    return [_gather(x, part, axis=axis) for part in parts]


def _expand(x: Value, shape: Any) -> Value:
    return moved(lambda entries: np.broadcast_to(entries, np.broadcast_shapes(x.shape, integers(shape))), x)


def _tile(x: Value, repeats: Any) -> Value:
    check_weights(x.size * math.prod(integers(repeats)))
    return moved(lambda entries: np.tile(entries, integers(repeats)), x)


def _cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return x if _is_computed(x) and to in REAL_TYPES else _converted(x, numpy_type(to))


def _cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return _converted(x, np.dtype(float) if _is_computed(like) else constant(like).dtype)


def _is_computed(x: Value) -> bool:
    return isinstance(x, Tensor) or x.dtype == object


def _converted(x: Value, dtype: np.dtype[Any]) -> Value:
    """A stored constant is converted as the model says. A computed number is real, and no float type rounds it."""
    if _is_computed(x) and dtype.kind == "f":
        return x
    if isinstance(x, Tensor) or (_is_computed(x) and np.any(x % 1)):
        raise InputError(f"rounding to {dtype.name} is not supported")
    return converted(x, dtype)


def _rounding(direction: Callable[[Any], int], x: Value) -> Value:
    """As in shape arithmetic, where a runtime's float32 must not have passed a whole number."""
    if isinstance(x, Tensor):
        raise InputError("rounding makes it jump, and pspace reads only continuous networks")
    whole = [int(direction(value)) for value in ops.exact(x).flat]
    if x.dtype == object and whole != [direction(np.float32(float(value))) for value in x.flat]:
        raise InputError("its result depends on the precision of floats; fold the model's constants first")
    return np.array(whole, object).reshape(x.shape)


def _constant(**attributes: Any) -> Value:
    for name in attributes:
        if name not in ("value", "value_float", "value_floats", "value_int", "value_ints"):
            raise InputError(f"its option {shown(name)} is not supported")
    ((name, given),) = attributes.items()
    return np.asarray(given, np.int64 if name == "value_ints" else None)


def _range(start: Value, limit: Value, delta: Value) -> Value:
    if constant(start).dtype.kind != "i":
        raise InputError("a range of floats is not supported")
    numbers = range(*integers(start), *integers(limit), *integers(delta))
    check_weights(len(numbers))
    return np.array(numbers, np.int64)


def _on_integers(function: Callable[..., Any], *values: Value) -> Value:
    if any(constant(value).dtype.kind not in "biu" for value in values):
        raise InputError("it is supported only on integers, as in shape arithmetic")
    check_weights(math.prod(np.broadcast_shapes(*(value.shape for value in values))))
    with np.errstate(all="raise"):
        return np.asarray(function(*values))


def _where(condition: Value, a: Value, b: Value) -> Value:
    check_weights(math.prod(np.broadcast_shapes(condition.shape, a.shape, b.shape)))
    return moved(partial(np.where, constant(condition)), a, b)


def _product(x: Value, axes: Sequence[int] | None, keep: bool) -> Value:
    return _on_integers(lambda values: values.prod(tuple(axes) if axes else None, keepdims=keep), x)


def _reduction(
    reduce: Callable[..., Value], x: Value, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    return x if noop_with_empty_axes and not integers(axes) else reduce(x, integers(axes), bool(keepdims))


OPERATORS: dict[str, Callable[..., Value | list[Value]]] = {
    **IMAGE_OPERATORS,
    "Abs": lambda x: ops.rectify(x, ops.MINUS_ONE),
    "Add": partial(_binary, ops.add),
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Ceil": partial(_rounding, math.ceil),
    "Clip": _clip,
    "Concat": lambda *values, axis=1: ops.concatenate(values, axis),
    "Constant": _constant,
    "ConstantOfShape": lambda shape, *, value=_FLOAT_ZERO: _expand(value.reshape(()), shape),
    "Div": partial(_binary, _divide),
    "Dropout": _dropout,
    "Einsum": lambda *operands, equation: einsum(equation, *operands),
    "Equal": partial(_on_integers, np.equal),
    "Expand": _expand,
    "Flatten": _flatten,
    "Floor": partial(_rounding, math.floor),
    "Gather": _gather,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: ops.mean(x, range(2, x.ndim), keep=True),
    "GlobalMaxPool": lambda x: ops.largest(x, range(2, x.ndim), keep=True),
    "HardSigmoid": lambda x, *, alpha=_DEFAULT_HARD_SLOPE, beta=ops.HALF: ops.hard_sigmoid(x, alpha, beta),
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, *, alpha=_DEFAULT_SLOPE: ops.rectify(x, alpha),
    "LogSoftmax": lambda x, *, axis=-1: ops.squash(x, "LogSoftmax", axis),
    "MatMul": ops.matmul,
    "Max": ops.maximum,
    "Mean": lambda *values: ops.divide(ops.add(*values), np.array(len(values))),
    "Min": ops.minimum,
    "Mod": lambda a, b, *, fmod=0: _on_integers(np.fmod if fmod else np.mod, a, b),
    "Mul": partial(_binary, ops.multiply),
    "Neg": ops.negative,
    "PRelu": ops.rectify,
    "Pad": _pad,
    "Range": _range,
    "ReduceMax": partial(_reduction, ops.largest),
    "ReduceMean": partial(_reduction, lambda x, axes, keep: ops.mean(ops.traced(x), axes, keep)),
    "ReduceMin": partial(_reduction, ops.smallest),
    "ReduceProd": partial(_reduction, _product),
    "ReduceSum": partial(_reduction, ops.total),
    "Relu": lambda x: ops.rectify(x),
    "Reshape": _reshape,
    "Shape": lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Sigmoid": lambda x: ops.squash(x, "Sigmoid"),
    "Size": lambda x: np.array(x.size, np.int64),
    "Slice": _slice,
    "Softmax": lambda x, *, axis=-1: ops.squash(x, "Softmax", axis),
    "Split": _split,
    "Squeeze": lambda x, axes=None: moved(lambda entries: entries.squeeze(tuple(integers(axes)) or None), x),
    "Sub": partial(_binary, ops.subtract),
    "Sum": ops.add,
    "Tanh": lambda x: ops.squash(x, "Tanh"),
    "Tile": _tile,
    "Transpose": lambda x, *, perm=None: ops.transpose(x, perm),
    "Unsqueeze": lambda x, axes: moved(lambda entries: np.expand_dims(entries, integers(axes)), x),
    "Where": _where,
}


def operators_of(opset: int) -> dict[str, Callable[..., Value | list[Value]]]:
    """With what differs in old opsets, beyond attributes."""
    operators = dict(OPERATORS)
    if opset < 13:
        operators |= {name: partial(_softmax_of_rows, name) for name in ("Softmax", "LogSoftmax")}
    if opset < 11:
        operators["Resize"] = upsample
    if opset < 7:
        operators["PRelu"] = lambda x, slope: ops.rectify(x, ops.along(slope, 1, x.ndim) if slope.ndim == 1 else slope)
    return operators
