"""Keras's layers, each as a function of its input, its weights and its options.

The parameters bear Keras's names, and an option that no parameter takes is refused.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array
from pspace.formats.files import call_strictly, shown
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.floats import converted
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.resizing import Interpolation, resize
from pspace.formats.tracing.windows import Window, average_pool, convolve, convolve_transposed, max_pool
from pspace.support.errors import InputError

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


def _dense(x: Value, weights: Weights, *, units: int, activation: Any = None, use_bias: bool = True) -> Value:
    return _activate(ops.dense(x, weights.pop(0), weights.pop(0) if use_bias else None), activation)


def _channels_first(operation: Callable[[Value], Value], x: Value, data_format: str) -> Value:
    if data_format != _LAST:
        return operation(x)
    return ops.moved(lambda a: np.moveaxis(a, 1, -1), operation(ops.moved(lambda a: np.moveaxis(a, -1, 1), x)))


def _window(kernel: Sequence[int], strides: Any, padding: str, dilations: Any = None) -> Window:
    if padding == "causal":
        return Window(kernel, strides, dilations, [((kernel[0] - 1) * dilations[0], 0)])
    return Window(kernel, strides or kernel, dilations, {"valid": None, "same": "SAME_UPPER"}[padding])


def _transposed_window(kernel: Sequence[int], strides: Any, padding: str, dilations: Any, extra: Any) -> Window:
    spans, same = np.subtract(kernel, 1) * dilations + 1, {"valid": False, "same": True}[padding]
    if extra is None:
        surplus = spans - strides if same else np.minimum(spans - strides, 0)
    else:
        surplus = spans // 2 * 2 * same - extra
    before = np.maximum(surplus, 0) // 2
    return Window(kernel, strides, dilations, np.stack([before, surplus - before], 1).tolist())


def _conv(
    x: Value,
    weights: Weights,
    transposed: bool = False,
    /,
    *,
    filters: int,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    dilation_rate: Sequence[int],
    output_padding: Any = None,
    data_format: str = _LAST,
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Value:
    kernel, bias = np.moveaxis(weights.pop(0), (-1, -2), (0, 1)), weights.pop(0) if use_bias else None
    sliding = kernel_size, strides, padding, dilation_rate
    window = _transposed_window(*sliding, output_padding) if transposed else _window(*sliding)
    apply = convolve_transposed if transposed else convolve
    return _activate(_channels_first(lambda t: apply(t, kernel, bias, window, groups), x, data_format), activation)


def _depthwise_conv(x: Value, weights: Weights, *, depth_multiplier: int, **options: Any) -> Value:
    *space, channels, _ = weights[0].shape
    weights[0] = weights[0].reshape(*space, 1, -1)
    return _conv(x, weights, **options | {"filters": channels * depth_multiplier, "groups": channels})


def _separable_conv(
    x: Value, weights: Weights, *, filters: int, activation: Any = None, use_bias: bool = True, **options: Any
) -> Value:
    x = _depthwise_conv(x, weights, use_bias=False, **options)
    pointwise = dict.fromkeys(("kernel_size", "strides", "dilation_rate"), [1] * (x.ndim - 2))
    options = pointwise | {"padding": "valid", "data_format": options.get("data_format", _LAST)}
    return _conv(x, weights, filters=filters, activation=activation, use_bias=use_bias, **options)


def _up_sampling(x: Value, _: Weights, *, size: Any, interpolation: str = "nearest", data_format: str = _LAST) -> Value:
    if interpolation not in ("nearest", "bilinear"):
        raise InputError(f"the interpolation {shown(interpolation)} is not supported")
    how = Interpolation(interpolation.removeprefix("bi"))
    return _channels_first(lambda t: resize(t, np.multiply(t.shape[2:], size).tolist(), how), x, data_format)


def _pooling(pool: Callable[[Value, Window], Value]) -> Callable[..., Value]:
    def layer(
        x: Value, _: Weights, *, pool_size: Any, padding: str, strides: Any = None, data_format: str = _LAST
    ) -> Value:
        return _channels_first(lambda t: pool(t, _window(pool_size, strides, padding)), x, data_format)

    return layer


def _global_pooling(reduce: Callable[[Value, Sequence[int], bool], Value]) -> Callable[..., Value]:
    def layer(x: Value, _: Weights, *, data_format: str = _LAST, keepdims: bool = False) -> Value:
        return reduce(x, range(1, x.ndim - 1) if data_format == _LAST else range(2, x.ndim), keepdims)

    return layer


def _zero_padding(x: Value, _: Weights, *, padding: Any, data_format: str = _LAST) -> Value:
    pads = [(0, 0), (0, 0), *np.reshape(padding, (x.ndim - 2, 2)).tolist()]
    return _channels_first(lambda t: ops.pad(t, pads), x, data_format)


def _cropping(x: Value, _: Weights, *, cropping: Any, data_format: str = _LAST) -> Value:
    return _zero_padding(x, [], padding=np.negative(cropping), data_format=data_format)


def _flatten(x: Value, _: Weights, *, data_format: str = _LAST) -> Value:
    return ops.reshape(x if data_format == _LAST else ops.moved(lambda a: np.moveaxis(a, 1, -1), x), (1, -1))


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


def _merging(merge: Callable[..., Value]) -> Callable[..., Value]:
    def layer(xs: list[Value], _: Weights) -> Value:
        if len({x.ndim for x in xs}) > 1:
            raise InputError("inputs of different ranks are not supported")
        return merge(*xs)

    return layer


def _unchanged(
    x: Value, _: Weights, *, rate: Any = 0, stddev: Any = 0, noise_shape: Any = None, data_format: str = _LAST
) -> Value:
    return x


_IN_EACH_RANK: dict[str, Callable[..., Value]] = {
    "AveragePooling": _pooling(lambda x, window: average_pool(x, window, count_padding=False)),
    "Conv": _conv,
    "Cropping": _cropping,
    "DepthwiseConv": _depthwise_conv,
    "GlobalAveragePooling": _global_pooling(ops.mean),
    "GlobalMaxPooling": _global_pooling(ops.largest),
    "MaxPooling": _pooling(max_pool),
    "SeparableConv": _separable_conv,
    "SpatialDropout": _unchanged,
    "UpSampling": _up_sampling,
    "ZeroPadding": _zero_padding,
}
_LAYERS: dict[str, Callable[..., Value]] = {
    **{f"{name}{rank}D": layer for name, layer in _IN_EACH_RANK.items() for rank in (1, 2, 3)},
    **{f"Conv{rank}DTranspose": lambda x, weights, **options: _conv(x, weights, True, **options) for rank in (1, 2, 3)},
    **dict.fromkeys(("AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise", "Identity"), _unchanged),
    "Activation": lambda x, _, *, activation: _activate(x, activation),
    "Add": _merging(ops.add),
    "Average": _merging(lambda *xs: ops.divide(ops.add(*xs), np.array(len(xs)))),
    "BatchNormalization": _batch_normalization,
    "Concatenate": lambda xs, _, *, axis: ops.concatenate(xs, axis),
    "Dense": _dense,
    "Flatten": _flatten,
    "LeakyReLU": _leaky_relu,
    "Maximum": _merging(ops.maximum),
    "Minimum": _merging(ops.minimum),
    "Normalization": _normalization,
    "PReLU": lambda x, weights, *, shared_axes=None: ops.rectify(x, weights.pop(0)),
    "Permute": lambda x, _, *, dims: ops.transpose(x, [0, *dims]),
    "ReLU": _relu,
    "Rescaling": _rescaling,
    "Reshape": lambda x, _, *, target_shape: ops.reshape(x, [1, *target_shape]),
    "Softmax": lambda x, _, *, axis: ops.squash(x, "Softmax"),
    "Subtract": _merging(ops.subtract),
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
    unused = list(weights)
    result = call_strictly(_LAYERS[layer["class_name"]], x, unused, **options)
    if unused:
        raise InputError("it has more weights than a plain layer, as when it is quantized; save it in float32")
    return result
