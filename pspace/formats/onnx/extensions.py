"""Operators outside ONNX's own domain: those that onnxruntime fuses, and those that skl2onnx writes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.formats.onnx.operators import OPERATORS
from pspace.formats.onnx.options import only
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.operations import UNIT, ZERO, Value

# The activations that may be fused, with the names of their parameters.
_FUSED = {
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
    **dict.fromkeys(("Identity", "Relu", "Sigmoid", "Tanh"), ()),
}


def _fused_gemm(*operands: Value, activation: str = "Identity", **options: Any) -> Any:
    only("activation", activation, *_FUSED)
    own = {name: options.pop(key) for name in _FUSED[activation] if (key := f"activation_{name}") in options}
    return OPERATORS[activation](OPERATORS["Gemm"](*operands, **options), **own)


def _fused_conv(
    x: Value,
    w: Value,
    b: Value | None = None,
    z: Value | None = None,
    *,
    activation: str = "Identity",
    activation_params: Any = (),
    **options: Any,
) -> Any:
    only("activation", activation, *_FUSED)
    own = dict(zip(_FUSED[activation], map(np.asarray, activation_params), strict=True))
    sums: Any = OPERATORS["Conv"](x, w, b, **options)
    return OPERATORS[activation](sums if z is None else ops.add(sums, z), **own)


def _fused_matmul(
    a: Value,
    b: Value,
    *,
    alpha: Array = UNIT,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def arranged(x: Value, batch: int, transposed: int) -> Value:
        x = ops.moveaxis(x, 0, -2) if batch else x
        return ops.moveaxis(x, -2, -1) if transposed and x.ndim > 1 else x

    return ops.multiply(ops.matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB)), alpha)


def _scaler(x: Value, *, offset: Array = ZERO, scale: Array = UNIT) -> Value:
    axis = min(1, x.ndim - 1)
    return ops.multiply(ops.subtract(x, ops.along(offset, axis, x.ndim)), ops.along(scale, axis, x.ndim))


def _features(x: Value, indices: Value) -> Any:
    return OPERATORS["Gather"](x if x.ndim > 1 else ops.reshape(x, (1, -1)), ops.reshape(indices, (-1,)), axis=-1)


EXTENSIONS: dict[str, dict[str, Callable[..., Any]]] = {
    "ai.onnx.ml": {
        "ArrayFeatureExtractor": _features,
        "Scaler": _scaler,
        "ZipMap": lambda x, *, classlabels_int64s=(), classlabels_strings=(): x,
    },
    "com.microsoft": {
        "FusedConv": _fused_conv,
        "FusedGemm": _fused_gemm,
        "FusedMatMul": _fused_matmul,
        "TransposeMatMul": _fused_matmul,
    },
}
