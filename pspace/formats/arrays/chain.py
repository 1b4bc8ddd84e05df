"""Arrays with no architecture, taken as a chain of dense layers with one activation between them."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array
from pspace.formats.arrays.layer_order import WHOLE_MODEL, Dense, check_chain, fits, in_order, listed
from pspace.formats.limits import check_weights
from pspace.model.network import Network
from pspace.support.errors import InputError, failing_as, reading, shown

# One word of a name tells the array's role, and the rest names its layer: fc1.weight, dense/kernel:0, W2, b_out.
_NAME = re.compile(r"(?is)(.*?)(?<![a-z])(?:(weights?|kernel|w)|bias(?:es)?|b)([^a-z]*|(?<=^[wb])_.*)")


def from_list(items: Sequence[Any], slope: mpq | None) -> Network:
    """From ``[(W, b), ...]`` or ``[W, b, W, b, ...]``. A bias may be None or left out."""
    layers: list[Dense] = []
    for index, item in enumerate(items):
        with reading(f"item {index}"):
            if _is_pair(item):
                layers.append(_dense(str(len(layers)), *item))
            elif (item is None or np.ndim(item := _array(item)) == 1) and layers and layers[-1].biases is None:
                layers[-1] = replace(layers[-1], biases=item)
            else:
                layers.append(_dense(str(len(layers)), item, None))
    if not layers:
        raise InputError("there are no arrays; give weights and biases, as in [W0, b0, W1, b1]")
    return _network(layers, slope)


def from_names(arrays: Mapping[Any, Any], slope: mpq | None, *, ordered: bool = True) -> Network:
    """From a state dict, or a checkpoint that holds one. `ordered` says that the keys are in the order of saving."""
    arrays = _state_dict(arrays)
    if arrays.keys() == set(positional := [f"arr_{k}" for k in range(len(arrays))]):
        return from_list([arrays[name] for name in positional], slope)
    own = [(f"W{k}", f"b{k}") for k in range(len(arrays) // 2)]
    if arrays.keys() == {name for pair in own for name in pair}:  # pspace's own format, in which ReLU is the default
        return _chain([_dense(weights, arrays[weights], arrays[biases]) for weights, biases in own], slope)
    layers, doubt = in_order(_named_layers(arrays), ordered)
    return _network(layers, slope, doubt)


def _state_dict(arrays: Mapping[Any, Any]) -> Mapping[str, Any]:
    """The one mapping with weights in it: a checkpoint also holds such things as an optimizer's state."""

    def has_weights(value: Any) -> bool:
        return isinstance(value, Mapping) and any(
            _NAME.fullmatch(str(name)) and np.ndim(entry) > 1
            for name, entry in value.items()
            if hasattr(entry, "shape")
        )

    inner = [name for name, value in arrays.items() if has_weights(value)]
    if has_weights(arrays) or not inner:
        return {str(name): value for name, value in arrays.items()}
    if len(inner) > 1:
        raise InputError(f"it holds several models, {' and '.join(map(shown, inner))}; save or pass one of them alone")
    return _state_dict(arrays[inner[0]])


def _named_layers(arrays: Mapping[str, Any]) -> list[Dense]:
    roles: dict[str, dict[bool, str]] = {}
    for name in arrays:
        match = _NAME.fullmatch(name)
        layer = roles.setdefault((match[1] + match[3]).strip("._/"), {}) if match else {}
        if not match or bool(match[2]) in layer:
            raise InputError(
                f"{shown(name)} is not the weights or biases of a dense layer, and bare weights do not say what it "
                f"does; {WHOLE_MODEL}"
            )
        layer[bool(match[2])] = name
    layers = []
    for layer_name, names in roles.items():
        if True not in names:
            raise InputError(f"the biases {shown(names[False])} have no weights; {WHOLE_MODEL}")
        dense = _dense(names[True], arrays[names[True]], arrays[names[False]] if False in names else None)
        layers.append(replace(dense.turned() if "kernel" in names[True] else dense, name=layer_name))
    return layers


def _network(layers: list[Dense], slope: mpq | None, doubt: str = "") -> Network:
    turned = [layer.turned() for layer in layers]
    if fits(turned) and fits(layers):
        doubt += "; each row is taken as a neuron, though columns would fit too"
    elif fits(turned):
        layers, doubt = turned, doubt + "; each column is a neuron, as only that fits"
    check_chain(layers)
    shape = "-".join(map(str, [layers[0].weights.shape[1], *(len(layer.weights) for layer in layers)]))
    if slope is None and len(layers) > 1 and fits(layers):
        raise InputError(
            f"bare weights do not say what lies between their layers. They fit the chain {shape}, of {listed(layers)}"
            f"{doubt}. If that is the model, add --activation relu or --activation leaky:SLOPE, "
            f'or in Python activation="relu"; otherwise {WHOLE_MODEL}'
        )
    unit = f"LeakyReLU of slope {slope}" if slope else "ReLU"
    note = f"bare weights: assumed {shape}, with {unit} between the layers {listed(layers)}{doubt}"
    return replace(_chain(layers, slope), notes=(note,))


def _chain(layers: list[Dense], slope: mpq | None) -> Network:
    check_weights(sum(layer.weights.size for layer in layers))
    network = Network.from_layers(
        (layer.weights, [0] * len(layer.weights) if layer.biases is None else layer.biases) for layer in layers
    )
    if not slope:
        return network
    return replace(network, hidden=tuple(replace(layer, slopes=(slope,) * layer.width) for layer in network.hidden))


def _dense(name: str, weights: Any, biases: Any) -> Dense:
    matrix, offsets = _array(weights), None if biases is None else _array(biases)
    if matrix.ndim != 2:
        raise InputError(
            f"{shown(name)} has the shape {matrix.shape}, but bare weights must be matrices of dense layers; "
            + WHOLE_MODEL
        )
    if offsets is not None and offsets.size not in (*offsets.shape, 1):
        raise InputError(f"the biases of {shown(name)} have the shape {offsets.shape}; give one for each neuron")
    return Dense(name, matrix, None if offsets is None else offsets.ravel())


def _is_pair(item: Any) -> bool:
    """Whether this is ``(W, b)``, and not a matrix of two rows."""
    return isinstance(item, list | tuple) and len(item) == 2 and _array(item[0]).ndim == 2


def _array(value: Any) -> Array:
    with failing_as("it is not an array of numbers"):
        if isinstance(value, list | tuple):
            return np.array(value, object)
        check_weights(int(np.prod(np.shape(value))))
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            from pspace.formats.torch.tensors import to_array

            return to_array(value)
        if (array := np.asarray(value)).dtype == object and array.ndim == 0:
            raise InputError(f"a {type(value).__name__} stands where an array or a tensor should")
        return array
