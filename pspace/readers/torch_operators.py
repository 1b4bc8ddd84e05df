"""The primitive operators to which torch reduces a forward pass, with the arguments of their ATen schemas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.errors import InputError
from pspace.readers import operations as ops
from pspace.readers.operations import Value
from pspace.readers.tracer import Tensor
from pspace.readers.windows import Window, average_pool, convolve, max_pool

# These only move the entries of their first argument.
MOVES = {
    *("alias", "clone", "detach", "view", "_unsafe_view", "expand", "repeat", "squeeze", "unsqueeze"),
    *("t", "transpose", "permute", "flip", "roll", "unfold", "diagonal", "pixel_shuffle", "pixel_unshuffle"),
    *("select", "slice", "split", "split_with_sizes", "unbind", "index", "index_select", "gather"),
    *(f"{kind}{rank}d" for kind in ("reflection_pad", "replication_pad", "upsample_nearest") for rank in (1, 2, 3)),
}
# These only move the entries of all their arguments.
JOINS = {"cat", "stack", "copy_"}


def _value(number: Any) -> Value:
    return number if isinstance(number, Tensor) else np.asarray(number)


def _add(a: Value, b: Any, alpha: Any = 1) -> Value:
    return ops.add(a, ops.multiply(_value(b), _value(alpha)))


def _divide(a: Value, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode:
        raise InputError("rounding is not piecewise linear")
    return ops.divide(a, _value(b))


def _add_product(bias: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    return _add(ops.multiply(bias, _value(beta)), ops.matmul(a, b), alpha)


def _clamp(x: Value, lo: Any = None, hi: Any = None) -> Value:
    return ops.clip(x, None if lo is None else _value(lo), None if hi is None else _value(hi))


def _constant_pad(x: Value, amounts: Sequence[int], value: Any = 0) -> Value:
    pads = list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    return ops.pad(x, [(0, 0)] * (x.ndim - len(pads)) + pads, _value(value))


def _window(rank: int, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> Window:
    sizes, strides, pads, dilations = (
        np.broadcast_to(numbers, rank).tolist() for numbers in (kernel, stride or kernel, padding, dilation)
    )
    return Window(sizes, strides, dilations, [(amount, amount) for amount in pads], ceil)


def _convolution(
    x: Value, w: Value, b: Value | None, stride: Any, padding: Any, dilation: Any, transposed: bool, _: Any, groups: int
) -> Value:
    if transposed:
        raise InputError("a transposed convolution is not supported")
    return convolve(x, w, b, _window(w.ndim - 2, w.shape[2:], stride, padding, dilation, False), groups)


def _pooled(pool: Callable[[Value], Value], x: Value, rank: int) -> Value:
    """Pooling keeps all the axes before the last `rank`, however many there are."""
    result = pool(ops.reshape(x, (1, -1, *x.shape[-rank:])))
    return ops.reshape(result, (*x.shape[:-rank], *result.shape[2:]))


def _max_pool(rank: int) -> Callable[..., tuple[Value, Value]]:
    def operator(
        x: Value, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False
    ) -> Any:
        window = _window(rank, kernel, stride, padding, dilation, ceil)
        return _with_indices(_pooled(lambda planes: max_pool(planes, window), x, rank))

    return operator


def _average_pool(rank: int) -> Callable[..., Value]:
    def operator(
        x: Value,
        kernel: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil: bool = False,
        count_padding: bool = True,
        divisor: Any = None,
    ) -> Value:
        if divisor is not None:
            raise InputError("divisor_override is not supported")
        window = _window(rank, kernel, stride, padding, 1, ceil)
        return _pooled(lambda planes: average_pool(planes, window, count_padding), x, rank)

    return operator


def _adaptive_average_pool(x: Value, sizes: Sequence[int]) -> Value:
    for axis, size in enumerate(sizes, x.ndim - len(sizes)):
        length = x.shape[axis]
        shares = np.zeros((length, size), object)
        for k in range(size):
            start, stop = k * length // size, -(-(k + 1) * length // size)
            shares[start:stop, k] = mpq(1, stop - start)
        swap = [*range(x.ndim)]
        swap[axis], swap[-1] = swap[-1], swap[axis]
        x = ops.transpose(ops.matmul(ops.transpose(x, swap), shares), swap)
    return x


def _batch_norm(
    x: Value, scale: Any, shift: Any, mean: Any, variance: Any, training: bool, momentum: Any, epsilon: Any
) -> tuple[Value, Value, Value]:
    if training:
        raise InputError("normalizing by the batch's own statistics is not piecewise linear")
    return ops.batch_normalization(x, scale, shift, mean, variance, _value(epsilon), axis=1), np.zeros(0), np.zeros(0)


def _with_indices(values: Value) -> tuple[Value, Value]:
    """Where a maximum lies is not piecewise linear, so nothing may read it."""
    return values, Tensor(ops.traced(values).tracer, np.full(values.shape, -1))


OPERATORS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: ops.rectify(x, ops.MINUS_ONE),
    "_adaptive_avg_pool2d": _adaptive_average_pool,
    "_adaptive_avg_pool3d": _adaptive_average_pool,
    "add": _add,
    "addmm": _add_product,
    "addmv": _add_product,
    "amax": lambda x, axes=(), keep=False: ops.largest(x, axes, keep),
    "amin": lambda x, axes=(), keep=False: ops.smallest(x, axes, keep),
    "avg_pool2d": _average_pool(2),
    "avg_pool3d": _average_pool(3),
    "bmm": ops.matmul,
    "clamp": _clamp,
    "clamp_max": lambda x, hi: _clamp(x, None, hi),
    "clamp_min": _clamp,
    "constant_pad_nd": _constant_pad,
    "convolution": _convolution,
    "div": _divide,
    "dot": ops.matmul,
    "fill": lambda x, value: _value(value),
    "hardtanh": lambda x, lo=-1, hi=1: _clamp(x, lo, hi),
    "leaky_relu": lambda x, slope: ops.rectify(x, _value(slope)),
    "_log_softmax": lambda x, axis, widen: ops.squash(x, "LogSoftmax"),
    "max.default": lambda x: ops.largest(x, None),
    "max.dim": lambda x, axis, keep=False: _with_indices(ops.largest(x, [axis], keep)),
    "max_pool2d_with_indices": _max_pool(2),
    "max_pool3d_with_indices": _max_pool(3),
    "maximum": ops.maximum,
    "mean": lambda x, axes=None, keep=False: ops.mean(x, axes, keep),
    "min.default": lambda x: ops.smallest(x, None),
    "min.dim": lambda x, axis, keep=False: _with_indices(ops.smallest(x, [axis], keep)),
    "minimum": ops.minimum,
    "mm": ops.matmul,
    "mul": lambda a, b: ops.multiply(a, _value(b)),
    "mv": ops.matmul,
    "native_batch_norm": _batch_norm,
    "neg": ops.negative,
    "_prelu_kernel": ops.rectify,
    "relu": ops.rectify,
    "rsub": lambda a, b, alpha=1: _add(_value(b), ops.negative(a), alpha),
    "sigmoid": lambda x: ops.squash(x, "Sigmoid"),
    "_softmax": lambda x, axis, widen: ops.squash(x, "Softmax"),
    "sub": lambda a, b, alpha=1: _add(a, ops.negative(_value(b)), alpha),
    "sum": lambda x, axes=None, keep=False: ops.total(x, axes, keep),
    "tanh": lambda x: ops.squash(x, "Tanh"),
}
