"""ONNX's operators on images: convolution, pooling and resizing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array, vector
from pspace.formats.onnx.options import integers, only
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.resizing import COORDINATES, ROUNDINGS, Interpolation, resize
from pspace.formats.tracing.windows import Window, average_pool, convolve, convolve_transposed, max_pool
from pspace.support.errors import InputError

_DEFAULT_CUBIC = np.array(-0.75, np.float32)


def _window(
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> Window:
    only("auto_pad", auto_pad, "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad not in ("NOTSET", "") and any(pads):
        raise InputError("it has both pads and auto_pad, which ONNX forbids")
    ends = list(zip(pads[: len(kernel_shape)], pads[len(kernel_shape) :], strict=True))
    if auto_pad == "VALID":
        only("with auto_pad = 'VALID', ceil_mode", ceil_mode, 0)  # runtimes and the specification disagree on it
    return Window(kernel_shape, strides, dilations, auto_pad if "SAME" in auto_pad else ends, bool(ceil_mode))


def _conv(x: Value, w: Value, b: Value | None = None, *, group: int = 1, **window: Any) -> Value:
    return convolve(x, w, b, _window(**{"kernel_shape": w.shape[2:], **window}), group)


def _max_pool(x: Value, *, storage_order: int = 0, **window: Any) -> Value:
    return max_pool(x, _window(**window))


def _average_pool(x: Value, *, count_include_pad: int = 0, **window: Any) -> Value:
    return average_pool(x, _window(**window), bool(count_include_pad))


def _conv_transpose(
    x: Value,
    w: Value,
    b: Value | None = None,
    *,
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **options: Any,
) -> Value:
    window = _window(**{"kernel_shape": w.shape[2:], **options})
    if output_shape or isinstance(window.pads, str):
        strides, _, spans = window.steps(x.shape)
        spread = np.multiply(x.shape[2:], strides)
        surplus = spread - strides + spans + (output_padding or 0) - (output_shape[-len(spans) :] or spread)
        if not output_shape and (surplus < 0).any():  # runtimes and the specification disagree on it
            raise InputError("auto_pad with a kernel shorter than its stride is not supported; give it pads")
        before = np.maximum(surplus + (window.pads != "SAME_UPPER"), 0) // 2
        window = replace(window, pads=np.stack([before, surplus - before], 1).tolist())
    return convolve_transposed(x, w, b, window, group, output_padding)


def _resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: Array = _DEFAULT_CUBIC,
    exclude_outside: int = 0,
    extrapolation_value: object = None,  # like `roi`, it bears only on tf_crop_and_resize
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    only("mode", mode, "nearest", "linear", "cubic")
    only("coordinate_transformation_mode", coordinate_transformation_mode, *COORDINATES)
    only("nearest_mode", nearest_mode, *ROUNDINGS)
    chosen = axes or range(x.ndim)
    lengths, factors = list(x.shape), [mpq(1)] * x.ndim
    resized = _lengths_and_scales([x.shape[axis] for axis in chosen], scales, integers(sizes), keep_aspect_ratio_policy)
    for axis, length, factor in zip(chosen, *resized, strict=True):
        lengths[axis], factors[axis] = length, factor
    (cubic,) = vector(ops.exact(cubic_coeff_a).flat)
    how = Interpolation(
        mode, coordinate_transformation_mode, nearest_mode, cubic, bool(antialias), bool(exclude_outside)
    )
    if mode == "nearest":
        # A place that lies just on an entry may be rounded off it. At a halfway place, onnxruntime allows for that.
        how = replace(how, picks_in_float32=nearest_mode in ("floor", "ceil") and "_symmetric" not in how.coordinates)
        factors = [*map(_intended, factors)]
    return resize(x, lengths, how, factors)


def _intended(scale: mpq) -> mpq:
    """The short fraction that a stored scale stands for. Its last bit must not decide which entry is nearest."""
    short = Fraction(int(scale.numerator), int(scale.denominator)).limit_denominator(1000)
    return mpq(short.numerator, short.denominator) if float(np.float32(float(short))) == float(scale) else scale


def _lengths_and_scales(
    old: list[int], scales: Value | None, sizes: list[int], policy: str
) -> tuple[Sequence[int], Sequence[mpq]]:
    factors = () if scales is None else vector(ops.exact(scales).flat)
    if bool(factors) == bool(sizes):
        raise InputError("it needs either scales or sizes")
    if factors:  # ONNX finds a shape in float32, where 10 * 0.7 is 7
        return [int(np.float32(float(factor)) * n) for factor, n in zip(factors, old, strict=True)], factors
    ratios = [mpq(new, n) for new, n in zip(sizes, old, strict=True)]
    only("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return sizes, ratios
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [int(ratio * n + mpq(1, 2)) for n in old], [ratio] * len(old)


def upsample(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    """Also the Resize of opset 10, which rounds up along an axis that shrinks."""
    mode = "linear" if mode == "bilinear" else mode
    for axis, scale in zip(range(x.ndim), ops.constant(scales).reshape(-1, 1), strict=True):
        rounding = "ceil" if scale < 1 else "floor"
        x = _resize(
            x, None, scale, axes=[axis], mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=rounding
        )
    return x


def _depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    """Channels become blocks of pixels. In the mode CRD, neighbouring ones share a block."""
    only("mode", mode, "DCR", "CRD")
    batch, _, height, width = x.shape
    split = (-1, blocksize, blocksize) if mode == "CRD" else (blocksize, blocksize, -1)
    order = (0, 1, 4, 2, 5, 3) if mode == "CRD" else (0, 3, 4, 1, 5, 2)
    blocks = ops.transpose(ops.reshape(x, (batch, *split, height, width)), order)
    return ops.reshape(blocks, (batch, -1, height * blocksize, width * blocksize))


def _space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    only("mode", mode, "DCR", "CRD")
    batch, channels, height, width = x.shape
    blocks = ops.reshape(x, (batch, channels, height // blocksize, blocksize, width // blocksize, blocksize))
    order = (0, 1, 3, 5, 2, 4) if mode == "CRD" else (0, 3, 5, 1, 2, 4)
    return ops.reshape(ops.transpose(blocks, order), (batch, -1, height // blocksize, width // blocksize))


IMAGE_OPERATORS: dict[str, Callable[..., Value]] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "MaxPool": _max_pool,
    "Resize": _resize,
    "SpaceToDepth": _space_to_depth,
    "Upsample": upsample,
}
