"""Keras's layers, each as a function of its input, its weights and its options.

The parameters bear Keras's names, and an option that no parameter takes is refused.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array
from pspace.formats.files import call_strictly
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.floats import converted
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.resizing import Interpolation, resize
from pspace.formats.tracing.windows import Window, average_pool, convolve, convolve_transposed, max_pool
from pspace.support.errors import InputError, shown

Weights = list[Array]  # a layer takes its own off the front
_LAST = "channels_last"
_LEAST_DEVIATION = mpq(float(np.float32(1e-7)))  # Keras's epsilon


def decoded(value: Any, tensor: Callable[[str, int, int], Value] | None = None) -> Any:
    """What Keras 2 or 3 wrote as JSON. `tensor` finds the output of a layer's call."""
    match value:
        case [str(name), int(node), int(output)] if tensor:
            return tensor(name, node, output)
        case list():
            return [decoded(item, tensor) for item in value]
        case {"class_name": "__keras_tensor__", "config": {"keras_history": reference}}:
            return decoded(reference, tensor)
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": entries}}:
            return entries
        case {"class_name": "__tuple__", "config": {"value": items}} | {"class_name": "__tuple__", "items": items}:
            return tuple(decoded(items, tensor))
        case {"class_name": "__slice__", "config": ends} | ({"start": _} as ends):
            return slice(ends["start"], ends["stop"], ends["step"])
        case {"class_name": "__ellipsis__"}:
            return ...
    return value


def number(value: Any) -> Array:
    """Keras computes with an option as a float32."""
    return converted(np.array(decoded(value), float), np.float32)


ACTIVATIONS: dict[str | None, Callable[[Value], Value]] = {
    None: lambda x: x,
    "linear": lambda x: x,
    "relu": ops.rectify,
    "relu6": lambda x: ops.clip(x, ops.ZERO, np.array(6)),
    "leaky_relu": lambda x: ops.rectify(x, number(0.2)),
    "hard_tanh": lambda x: ops.clip(x, np.array(-1), np.array(1)),
    "hard_sigmoid of Keras 2": lambda x: ops.hard_sigmoid(x, number(0.2)),
    "hard_sigmoid of Keras 3": ops.hard_sigmoid,
    "softmax": lambda x: ops.squash(x, "Softmax"),
    "log_softmax": lambda x: ops.squash(x, "LogSoftmax"),
    "sigmoid": lambda x: ops.squash(x, "Sigmoid"),
    "tanh": lambda x: ops.squash(x, "Tanh"),
}


def _activate(x: Value, activation: Any) -> Value:
    if isinstance(activation, dict) and activation.get("class_name") in ("ReLU", "LeakyReLU"):
        return apply_layer(activation, x, [])
    if isinstance(activation, dict) or activation not in ACTIVATIONS:
        name = activation.get("config") if isinstance(activation, dict) else activation
        raise InputError(f"the activation {shown(name)} is not supported; docs/operators.md lists those that are")
    return ACTIVATIONS[activation](x)


def _on_images(layer: Callable[..., Value], x: Value, /, *rest: Any, data_format: str = _LAST, **options: Any) -> Value:
    """Run a layer that expects the channels first."""
    if data_format != _LAST:
        return layer(x, *rest, **options)
    return ops.moveaxis(layer(ops.moveaxis(x, -1, 1), *rest, **options), 1, -1)


def _dense(x: Value, weights: Weights, *, units: int, use_bias: bool = True) -> Value:
    return ops.dense(x, weights.pop(0), weights.pop(0) if use_bias else None)


def _window(kernel_size: Sequence[int], strides: Any, padding: str, dilation_rate: Any = None) -> Window:
    if padding == "causal":
        return Window(kernel_size, strides, dilation_rate, [((kernel_size[0] - 1) * dilation_rate[0], 0)])
    return Window(kernel_size, strides or kernel_size, dilation_rate, {"valid": None, "same": "SAME_UPPER"}[padding])


def _transposed_window(
    kernel_size: Sequence[int], strides: Any, padding: str, dilation_rate: Any, output_padding: Any = None
) -> Window:
    spans, same = np.subtract(kernel_size, 1) * dilation_rate + 1, {"valid": False, "same": True}[padding]
    if output_padding is None:
        surplus = spans - strides if same else np.minimum(spans - strides, 0)
    else:
        surplus = spans // 2 * 2 * same - output_padding
    before = np.maximum(surplus, 0) // 2
    return Window(kernel_size, strides, dilation_rate, np.stack([before, surplus - before], 1).tolist())


def _kernel_and_bias(weights: Weights, use_bias: bool) -> tuple[Array, Array | None]:
    return np.moveaxis(weights.pop(0), (-1, -2), (0, 1)), weights.pop(0) if use_bias else None


def _conv(x: Value, weights: Weights, *, filters: int, groups: int = 1, use_bias: bool = True, **window: Any) -> Value:
    return convolve(x, *_kernel_and_bias(weights, use_bias), _window(**window), groups)


def _conv_transpose(
    x: Value, weights: Weights, *, filters: int, groups: int = 1, use_bias: bool = True, **window: Any
) -> Value:
    return convolve_transposed(x, *_kernel_and_bias(weights, use_bias), _transposed_window(**window), groups)


def _depthwise_conv(x: Value, weights: Weights, *, depth_multiplier: int, **options: Any) -> Value:
    *space, channels, _ = weights[0].shape
    weights[0] = weights[0].reshape(*space, 1, -1)
    return _conv(x, weights, **options | {"filters": channels * depth_multiplier, "groups": channels})


def _separable_conv(x: Value, weights: Weights, *, filters: int, use_bias: bool = True, **options: Any) -> Value:
    x = _depthwise_conv(x, weights, use_bias=False, **options)
    return convolve(x, *_kernel_and_bias(weights, use_bias), Window([1] * (x.ndim - 2)), 1)


def _up_sampling(x: Value, _: Weights, *, size: Any, interpolation: str = "nearest") -> Value:
    if interpolation not in ("nearest", "bilinear"):
        raise InputError(f"the interpolation {shown(interpolation)} is not supported")
    return resize(x, np.multiply(x.shape[2:], size).tolist(), Interpolation(interpolation.removeprefix("bi")))


def _pooling(
    pool: Callable[..., Value], x: Value, _: Weights, /, *, pool_size: Any, padding: str, strides: Any = None
) -> Value:
    return pool(x, _window(pool_size, strides, padding))


def _zero_padding(x: Value, _: Weights, *, padding: Any) -> Value:
    return ops.pad(x, [(0, 0), (0, 0), *np.reshape(padding, (x.ndim - 2, 2)).tolist()])


def _flatten(x: Value, _: Weights, *, data_format: str = _LAST) -> Value:
    return ops.reshape(x if data_format == _LAST else ops.moveaxis(x, 1, -1), (1, -1))


def _batch_normalization(
    x: Value, weights: Weights, *, axis: Any, epsilon: float, center: bool = True, scale: bool = True
) -> Value:
    gamma, beta = weights.pop(0) if scale else None, weights.pop(0) if center else None
    return ops.batch_normalization(
        x, gamma, beta, weights.pop(0), weights.pop(0), number(epsilon), np.array(axis).item()
    )


def _normalization(
    x: Value, weights: Weights, *, axis: Any = (), invert: bool = False, mean: Any = None, variance: Any = None
) -> Value:
    kept = {range(x.ndim)[k] for k in np.ravel(axis)}
    shape = [length if k in kept else 1 for k, length in enumerate(x.shape)]
    inner = [x.shape[k] for k in sorted(kept)]
    stored = (weights.pop(0), weights.pop(0)) if mean is None else (number(mean), number(variance))
    del weights[:1]  # the count of the samples that it was adapted to
    center, spread = (
        (part if part.size == math.prod(inner) else np.broadcast_to(part, inner)).reshape(shape) for part in stored
    )
    if (squares := ops.exact(spread)).min() < 0:
        raise InputError("a variance is negative")
    ops.traced(x).tracer.note(
        f"Normalization: each {'' if invert else '1 / '}sqrt(variance) is rounded once, to float64"
    )
    floored = [max(mpq(square), _LEAST_DEVIATION**2) for square in squares.flat]
    gain = np.array([ops.nearest_root(square if invert else 1 / square) for square in floored]).reshape(spread.shape)
    return ops.add(ops.multiply(x, gain), center) if invert else ops.multiply(ops.subtract(x, center), gain)


def _relu(x: Value, _: Weights, *, max_value: Any = None, negative_slope: float = 0, threshold: float = 0) -> Value:
    if threshold:
        raise InputError("a threshold makes it jump, and pspace reads only continuous networks")
    if max_value is not None and not negative_slope:
        return ops.clip(x, ops.ZERO, number(max_value))
    return ops.clip(ops.rectify(x, number(negative_slope)), None, None if max_value is None else number(max_value))


def _leaky_relu(x: Value, _: Weights, *, alpha: float | None = None, negative_slope: float = 0.3) -> Value:
    return ops.rectify(x, number(negative_slope if alpha is None else alpha))


def _rescaling(x: Value, _: Weights, *, scale: Any, offset: Any = 0) -> Value:
    return ops.add(ops.multiply(x, number(scale)), number(offset))


def _merging(merge: Callable[..., Value], xs: list[Value], _: Weights, /) -> Value:
    if len({x.ndim for x in xs}) > 1:
        raise InputError("inputs of different ranks are not supported")
    return merge(*xs)


def _unchanged(x: Value, _: Weights, *, rate: Any = 0, stddev: Any = 0, noise_shape: Any = None) -> Value:
    return x


# Each {} stands for the rank.
_ON_IMAGES: dict[str, Callable[..., Value]] = {
    "AveragePooling{}D": partial(_pooling, partial(average_pool, count_padding=False)),
    "Conv{}D": _conv,
    "Conv{}DTranspose": _conv_transpose,
    "Cropping{}D": lambda x, _, *, cropping: _zero_padding(x, [], padding=np.negative(cropping)),
    "DepthwiseConv{}D": _depthwise_conv,
    "GlobalAveragePooling{}D": lambda x, _, *, keepdims=False: ops.mean(x, range(2, x.ndim), keepdims),
    "GlobalMaxPooling{}D": lambda x, _, *, keepdims=False: ops.largest(x, range(2, x.ndim), keepdims),
    "MaxPooling{}D": partial(_pooling, max_pool),
    "SeparableConv{}D": _separable_conv,
    "SpatialDropout{}D": _unchanged,
    "UpSampling{}D": _up_sampling,
    "ZeroPadding{}D": _zero_padding,
}
_LAYERS: dict[str, Callable[..., Value]] = {
    **{name.format(rank): partial(_on_images, layer) for name, layer in _ON_IMAGES.items() for rank in (1, 2, 3)},
    **dict.fromkeys(("AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise", "Identity"), _unchanged),
    "Activation": lambda x, _, *, activation: _activate(x, activation),
    "Add": partial(_merging, ops.add),
    "Average": partial(_merging, lambda *xs: ops.divide(ops.add(*xs), np.array(len(xs)))),
    "BatchNormalization": _batch_normalization,
    "Concatenate": lambda xs, _, *, axis: ops.concatenate(xs, axis),
    "Dense": _dense,
    "Flatten": _flatten,
    "LeakyReLU": _leaky_relu,
    "Maximum": partial(_merging, ops.maximum),
    "Minimum": partial(_merging, ops.minimum),
    "Normalization": _normalization,
    "PReLU": lambda x, weights, *, shared_axes=None: ops.rectify(x, weights.pop(0)),
    "Permute": lambda x, _, *, dims: ops.transpose(x, [0, *dims]),
    "ReLU": _relu,
    "Rescaling": _rescaling,
    "Reshape": lambda x, _, *, target_shape: ops.reshape(x, [1, *target_shape]),
    "Softmax": lambda x, _, *, axis: ops.squash(x, "Softmax", axis),
    "Subtract": partial(_merging, ops.subtract),
}
# Options that bear only on training or bookkeeping.
_IDLE = {"name", "trainable", "dtype", "batch_input_shape", "seed", "momentum", "synchronized", "renorm_momentum"}
_IDLE_ENDINGS = ("_initializer", "_regularizer", "_constraint")


def apply_layer(layer: dict[str, Any], x: Any, weights: Weights) -> Value:
    """The output of the layer that a Keras config describes."""
    if layer["class_name"] not in _LAYERS or not (layer.get("module") or "keras").startswith(("keras", "tf_keras")):
        raise InputError("this layer is not supported; docs/operators.md lists those that are")
    options = {
        key: value
        for key, value in layer["config"].items()
        if value is not None and key not in _IDLE and not key.endswith(_IDLE_ENDINGS)
    }
    if options.get("renorm") is False:
        del options["renorm"]
    kind, unused = layer["class_name"], list(weights)
    # These layers end in an activation, whose neurons come in the order of the layer's own data format.
    activation = options.pop("activation", None) if kind == "Dense" or "Conv" in kind else None
    result = _activate(call_strictly(_LAYERS[kind], x, unused, **options), activation)
    if unused:
        raise InputError("it has more weights than a plain layer, as when it is quantized; save it in float32")
    return result
