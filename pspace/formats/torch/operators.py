"""The primitive operators to which torch reduces a forward pass, with the arguments of their ATen schemas."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from gmpy2 import mpq

from pspace.exact.rationals import rational
from pspace.formats.limits import check_weights
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.resizing import Interpolation, resize
from pspace.formats.tracing.tracer import Tensor
from pspace.formats.tracing.windows import Window, average_pool, convolve, convolve_transposed, max_pool
from pspace.support.errors import InputError

READ_ONLY_THE_SHAPE = {
    *(f"{kind}_like" for kind in ("empty", "full", "ones", "zeros")),
    *(f"new_{kind}" for kind in ("empty", "empty_strided", "full", "ones", "zeros")),
}
# These only move the entries of their first argument. Views move nothing, and are not listed.
MOVES = {
    *("clone", "repeat", "flip", "roll", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
    *("index", "_unsafe_index", "index_select", "gather", "take", "masked_select"),
    *(
        f"{kind}{rank}d"
        for kind in ("reflection_pad", "replication_pad", "upsample_nearest", "_upsample_nearest_exact")
        for rank in (1, 2, 3)
    ),
}
# These put together the entries of the arguments in the given places.
WRITES = {
    **dict.fromkeys(("cat", "stack", "zero"), (0,)),
    **dict.fromkeys(("copy", "fill", "slice_scatter", "select_scatter", "diagonal_scatter"), (0, 1)),
    **dict.fromkeys(("index_put", "masked_fill", "masked_scatter", "put"), (0, 2)),
    **dict.fromkeys(("index_add", "index_copy", "index_fill", "scatter", "scatter_add"), (0, 3)),
    "where": (1, 2),
}
SQUASHES = {"_log_softmax": "LogSoftmax", "sigmoid": "Sigmoid", "_softmax": "Softmax", "tanh": "Tanh"}


def as_value(number: Any) -> Value:
    return number if isinstance(number, Tensor) else np.asarray(number)


def added_at(name: str, x: Value, where: Sequence[Any], source: Value, alpha: Any = 1) -> Value:
    """`x` plus the entries of `source`, at the places that the arguments `where` of an accumulating write name."""
    places = torch.arange(x.size, device="cpu").reshape(x.shape)
    pick = {"index_add": torch.index_select, "index_put": torch.ops.aten.index, "scatter_add": torch.gather}[name]
    targets = pick(places, *where).numpy()
    tracer = ops.traced(x if isinstance(x, Tensor) else source).tracer
    ids = tracer.ids_of(ops.multiply(source, as_value(alpha)))
    ids = ids[tuple(map(slice, targets.shape))] if name == "scatter_add" else np.broadcast_to(ids, targets.shape)
    order = np.argsort(targets, axis=None)
    targets = targets.ravel()[order]
    turns = np.arange(len(targets)) - np.searchsorted(targets, targets)
    check_weights(x.size * (width := 2 + int(turns.max(initial=0))))
    taps = np.full((x.size, width), -1)
    taps[:, 0], taps[targets, 1 + turns] = tracer.ids_of(x).ravel(), ids.ravel()[order]
    return tracer.sums(taps.reshape(*x.shape, -1))


def _add(a: Value, b: Any, alpha: Any = 1) -> Value:
    return ops.add(a, ops.multiply(as_value(b), as_value(alpha)))


def _divide(a: Value, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode:
        raise InputError("rounding is not piecewise linear")
    return ops.divide(a, as_value(b))


def _add_product(bias: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    return _add(ops.multiply(bias, as_value(beta)), ops.matmul(a, b), alpha)


def _clamp(x: Value, lo: Any = None, hi: Any = None) -> Value:
    return ops.clip(x, None if lo is None else as_value(lo), None if hi is None else as_value(hi))


def _constant_pad(x: Value, amounts: Sequence[int], value: Any = 0) -> Value:
    pads = list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    return ops.pad(x, [(0, 0)] * (x.ndim - len(pads)) + pads, as_value(value))


def _window(
    rank: int, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False
) -> Window:
    sizes, strides, pads, dilations = (
        np.broadcast_to(numbers, rank).tolist() for numbers in (kernel, stride or kernel, padding, dilation)
    )
    return Window(sizes, strides, dilations, [(amount, amount) for amount in pads], ceil)


def _convolution(
    x: Value, w: Value, b: Any, stride: Any, padding: Any, dilation: Any, transposed: bool, extra: Any, groups: int
) -> Value:
    window = _window(w.ndim - 2, w.shape[2:], stride, padding, dilation)
    if transposed:
        return convolve_transposed(x, w, b, window, groups, np.broadcast_to(extra, w.ndim - 2).tolist())
    return convolve(x, w, b, window, groups)


def _interpolation(
    mode: str, x: Value, lengths: Sequence[int], align_corners: bool, *scales: Any, antialias: bool = False
) -> Value:
    cubic = mpq(-1, 2) if antialias else mpq(-3, 4)
    coordinates = "align_corners" if align_corners else "half_pixel"
    how = Interpolation(mode, coordinates, cubic=cubic, antialias=antialias, exclude_outside=antialias)
    given = [None if scale is None or align_corners else rational(scale) for scale in scales]
    return resize(x, lengths, how, given + [None] * (len(lengths) - len(given)))


def _cumulative_sum(x: Value, axis: int, dtype: Any = None) -> Value:
    check_weights(x.shape[axis] ** 2)
    return _times_along(x, np.tri(x.shape[axis], dtype=int).T, axis)


def _times_along(x: Value, matrix: Value, axis: int) -> Value:
    return ops.moveaxis(ops.matmul(ops.moveaxis(x, axis, -1), matrix), -1, axis)


def _pooled(pool: Callable[[Value], Value], x: Value, rank: int) -> Value:
    """Pooling keeps all the axes before the last `rank`, however many there are."""
    result = pool(ops.reshape(x, (1, -1, *x.shape[-rank:])))
    return ops.reshape(result, (*x.shape[:-rank], *result.shape[2:]))


def _max_pool(rank: int, x: Value, *sliding: Any) -> tuple[Value, Value]:
    window = _window(rank, *sliding)
    return _with_indices(_pooled(lambda planes: max_pool(planes, window), x, rank))


def _average_pool(
    rank: int,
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


def _adaptive_average_pool(x: Value, sizes: Sequence[int]) -> Value:
    for axis, size in enumerate(sizes, x.ndim - len(sizes)):
        length = x.shape[axis]
        shares = np.zeros((length, size), object)
        for k in range(size):
            start, stop = k * length // size, -(-(k + 1) * length // size)
            shares[start:stop, k] = mpq(1, stop - start)
        x = _times_along(x, shares, axis)
    return x


def _batch_norm(
    x: Value, scale: Any, shift: Any, mean: Any, variance: Any, training: bool, momentum: Any, epsilon: Any
) -> tuple[Value, Value, Value]:
    if training:
        raise InputError("normalizing by the batch's own statistics is not piecewise linear")
    return ops.batch_normalization(x, scale, shift, mean, variance, as_value(epsilon), axis=1), np.zeros(0), np.zeros(0)


def _with_indices(values: Value) -> tuple[Value, Value]:
    """Where a maximum lies is not piecewise linear, so nothing may read it."""
    return values, Tensor(ops.traced(values).tracer, np.full(values.shape, -1))


OPERATORS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: ops.rectify(x, ops.MINUS_ONE),
    "_adaptive_avg_pool2d": _adaptive_average_pool,
    "_adaptive_avg_pool3d": _adaptive_average_pool,
    "add": _add,
    "addcdiv": lambda x, a, b, value=1: _add(x, ops.divide(a, b), value),
    "addcmul": lambda x, a, b, value=1: _add(x, ops.multiply(a, b), value),
    "addmm": _add_product,
    "addmv": _add_product,
    "amax": ops.largest,
    "amin": ops.smallest,
    "avg_pool2d": partial(_average_pool, 2),
    "avg_pool3d": partial(_average_pool, 3),
    "baddbmm": _add_product,
    "bmm": ops.matmul,
    "clamp": _clamp,
    "clamp_max": lambda x, hi: _clamp(x, None, hi),
    "clamp_min": _clamp,
    "constant_pad_nd": _constant_pad,
    "convolution": _convolution,
    "cumsum": _cumulative_sum,
    "div": _divide,
    "dot": ops.matmul,
    "hardsigmoid": ops.hard_sigmoid,
    "hardtanh": lambda x, lo=-1, hi=1: _clamp(x, lo, hi),
    "leaky_relu": lambda x, slope: ops.rectify(x, as_value(slope)),
    "lerp": lambda a, b, weight: _add(a, ops.subtract(b, a), weight),
    "max.default": ops.largest,
    "max.dim": lambda x, axis, keep=False: _with_indices(ops.largest(x, [axis], keep)),
    "max_pool2d_with_indices": partial(_max_pool, 2),
    "max_pool3d_with_indices": partial(_max_pool, 3),
    "maximum": ops.maximum,
    "mean": lambda x, axes=None, keep=False, dtype=None: ops.mean(x, axes, keep),
    "min.default": ops.smallest,
    "min.dim": lambda x, axis, keep=False: _with_indices(ops.smallest(x, [axis], keep)),
    "minimum": ops.minimum,
    "mm": ops.matmul,
    "mul": lambda a, b: ops.multiply(a, as_value(b)),
    "mv": ops.matmul,
    "native_batch_norm": _batch_norm,
    "neg": ops.negative,
    "_prelu_kernel": ops.rectify,
    "relu": ops.rectify,
    "rsub": lambda a, b, alpha=1: _add(as_value(b), ops.negative(a), alpha),
    "sub": lambda a, b, alpha=1: _add(a, ops.negative(as_value(b)), alpha),
    "sum": lambda x, axes=None, keep=False, dtype=None: ops.total(x, axes, keep),
    "upsample_bicubic2d": partial(_interpolation, "cubic"),
    "_upsample_bicubic2d_aa": partial(_interpolation, "cubic", antialias=True),
    "_upsample_bilinear2d_aa": partial(_interpolation, "linear", antialias=True),
    **{f"upsample_{kind}": partial(_interpolation, "linear") for kind in ("linear1d", "bilinear2d", "trilinear3d")},
    **{name: lambda x, axis=-1, *_, title=title: ops.squash(x, title, axis) for name, title in SQUASHES.items()},
}
