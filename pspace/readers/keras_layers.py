"""Keras's layers, each as a function of its input, its weights and its options.

The parameters bear Keras's names, and an option that no parameter takes is refused.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pspace.errors import InputError
from pspace.rationals import Array
from pspace.readers import operations as ops
from pspace.readers.files import call_strictly, shown
from pspace.readers.operations import Value
from pspace.readers.windows import Window, average_pool, convolve, max_pool

Weights = list[Array]  # a layer takes its own off the front
_LAST = "channels_last"


def _number(value: Any) -> Array:
    """Keras computes with an option as a float32."""
    return np.array(value, np.float32)


_ACTIVATIONS: dict[str | None, Callable[[Value], Value]] = {
    None: lambda x: x,
    "linear": lambda x: x,
    "relu": ops.rectify,
    "relu6": lambda x: ops.clip(x, ops.ZERO, np.array(6)),
    "leaky_relu": lambda x: ops.rectify(x, _number(0.2)),
    "hard_tanh": lambda x: ops.clip(x, np.array(-1), np.array(1)),
    "softmax": lambda x: ops.squash(x, "Softmax"),
    "log_softmax": lambda x: ops.squash(x, "LogSoftmax"),
    "sigmoid": lambda x: ops.squash(x, "Sigmoid"),
    "tanh": lambda x: ops.squash(x, "Tanh"),
}


def _activate(x: Value, activation: Any) -> Value:
    if isinstance(activation, dict) and activation.get("class_name") in ("ReLU", "LeakyReLU"):
        return apply_layer(activation, x, [])
    if isinstance(activation, dict) or activation not in _ACTIVATIONS:
        name = activation.get("config") if isinstance(activation, dict) else activation
        raise InputError(f"the activation {shown(name)} is not supported; pspace reads those in docs/networks.md")
    return _ACTIVATIONS[activation](x)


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


def _conv(
    x: Value,
    weights: Weights,
    *,
    filters: int,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    dilation_rate: Sequence[int],
    data_format: str = _LAST,
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Value:
    kernel, bias = np.moveaxis(weights.pop(0), (-1, -2), (0, 1)), weights.pop(0) if use_bias else None
    window = _window(kernel_size, strides, padding, dilation_rate)
    return _activate(_channels_first(lambda t: convolve(t, kernel, bias, window, groups), x, data_format), activation)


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


def _flatten(x: Value, _: Weights, *, data_format: str = _LAST) -> Value:
    return ops.reshape(x if data_format == _LAST else ops.moved(lambda a: np.moveaxis(a, 1, -1), x), (1, -1))


def _batch_normalization(
    x: Value, weights: Weights, *, axis: Any, epsilon: float, center: bool = True, scale: bool = True
) -> Value:
    gamma, beta = weights.pop(0) if scale else None, weights.pop(0) if center else None
    return ops.batch_normalization(
        x, gamma, beta, weights.pop(0), weights.pop(0), _number(epsilon), np.array(axis).item()
    )


def _relu(x: Value, _: Weights, *, max_value: Any = None, negative_slope: float = 0, threshold: float = 0) -> Value:
    if threshold:
        raise InputError("a threshold makes it jump, so it is not piecewise linear")
    if max_value is not None and not negative_slope:
        return ops.clip(x, ops.ZERO, _number(max_value))
    return ops.clip(ops.rectify(x, _number(negative_slope)), None, None if max_value is None else _number(max_value))


def _leaky_relu(x: Value, _: Weights, *, alpha: float | None = None, negative_slope: float = 0.3) -> Value:
    return ops.rectify(x, _number(negative_slope if alpha is None else alpha))


def _rescaling(x: Value, _: Weights, *, scale: float, offset: float = 0) -> Value:
    return ops.add(ops.multiply(x, _number(float(scale))), _number(float(offset)))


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
    "GlobalAveragePooling": _global_pooling(ops.mean),
    "GlobalMaxPooling": _global_pooling(ops.largest),
    "MaxPooling": _pooling(max_pool),
    "SpatialDropout": _unchanged,
    "ZeroPadding": _zero_padding,
}
_LAYERS: dict[str, Callable[..., Value]] = {
    **{f"{name}{rank}D": layer for name, layer in _IN_EACH_RANK.items() for rank in (1, 2, 3)},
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
        raise InputError("this layer is not supported; pspace reads those listed in docs/networks.md")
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
