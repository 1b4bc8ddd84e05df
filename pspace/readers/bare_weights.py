"""Arrays with no architecture, taken as a chain of dense layers with ReLU between them."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from pspace.errors import InputError
from pspace.network import Network
from pspace.rationals import Array
from pspace.readers.files import failing_as, reading, shown
from pspace.readers.limits import check_weights

# One word of a name tells the array's role, and the rest names its layer: fc1.weight, dense/kernel:0, W2, b_out.
_NAME = re.compile(r"(?is)(.*?)(?<![a-z])(?:(weights?|kernel|w)|bias(?:es)?|b)([^a-z]*|(?<=^[wb])_.*)")
_MOST_FAMILIES_TO_PERMUTE = 7
_WHOLE_MODEL = "load the model itself in Python, or export it to ONNX"


@dataclass(frozen=True, eq=False)
class _Dense:
    name: str
    weights: Array
    biases: Array | None

    @property
    def family(self) -> str:
        return re.sub(r"\d+", "#", self.name)

    def turned(self) -> "_Dense":
        return replace(self, weights=self.weights.T)

    def follows(self, other: "_Dense") -> bool:
        return bool(self.weights.shape[1] == len(other.weights))

    def fits_its_biases(self) -> bool:
        return self.biases is None or self.biases.size == len(self.weights)


def from_list(items: Sequence[Any]) -> Network:
    """From ``[(W, b), ...]`` or ``[W, b, W, b, ...]``. A bias may be None or left out."""
    layers: list[_Dense] = []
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
    return _network(layers)


def from_names(arrays: Mapping[Any, Any], *, ordered: bool = True) -> Network:
    """From a state dict, or a checkpoint that holds one. `ordered` says that the keys are in the order of saving."""
    arrays = _state_dict(arrays)
    if arrays.keys() == set(positional := [f"arr_{k}" for k in range(len(arrays))]):
        return from_list([arrays[name] for name in positional])
    own = [(f"W{k}", f"b{k}") for k in range(len(arrays) // 2)]
    if arrays.keys() == {name for pair in own for name in pair}:
        return _chain([_dense(weights, arrays[weights], arrays[biases]) for weights, biases in own])

    return _network(*_in_order(_named_layers(arrays), ordered))


def _in_order(layers: list[_Dense], ordered: bool) -> tuple[list[_Dense], str]:
    """The layers from first to last, and any doubt about that. A family is the names that differ only in numbers."""
    families: dict[str, list[_Dense]] = {}
    for layer in sorted(layers, key=lambda layer: [int(digits) for digits in re.findall(r"\d{1,18}", layer.name)]):
        families.setdefault(layer.family, []).append(layer)
    queues = {family: iter(members) for family, members in families.items()}
    saved = [next(queues[layer.family]) for layer in layers]
    if len(families) == 1:
        return saved, ""
    few = len(families) <= _MOST_FAMILIES_TO_PERMUTE
    orders = list(islice(_chains([], list(families.values())), 2)) if few else []
    if ordered and orders != [saved] and (_fits(saved) or _fits([layer.turned() for layer in saved]) or not orders):
        return saved, "; the names leave the order open, so it is the one in which they were saved"
    if len(orders) == 1:
        return orders[0], ""
    options = " or ".join(", ".join(shown(layer.name) for layer in order) for order in orders)
    raise InputError(
        f"the order of the layers is ambiguous: {options or 'their names and shapes do not settle it'}; "
        f"number them in their names, or {_WHOLE_MODEL}"
    )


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


def _named_layers(arrays: Mapping[str, Any]) -> list[_Dense]:
    roles: dict[str, dict[bool, str]] = {}
    for name in arrays:
        match = _NAME.fullmatch(name)
        layer = roles.setdefault((match[1] + match[3]).strip("._/"), {}) if match else {}
        if not match or bool(match[2]) in layer:
            raise InputError(
                f"{shown(name)} is not the weights or biases of a dense layer, and bare weights do not say what it "
                f"does; {_WHOLE_MODEL}"
            )
        layer[bool(match[2])] = name
    layers = []
    for layer_name, names in roles.items():
        if True not in names:
            raise InputError(f"the biases {shown(names[False])} have no weights; {_WHOLE_MODEL}")
        dense = _dense(names[True], arrays[names[True]], arrays[names[False]] if False in names else None)
        layers.append(replace(dense.turned() if "kernel" in names[True] else dense, name=layer_name))
    return layers


def _chains(start: list[_Dense], families: list[list[_Dense]]) -> Iterator[list[_Dense]]:
    """Every way to go on from `start` in which the shapes chain, and each family keeps its order."""
    if not families:
        yield start
    for index, (layer, *rest) in enumerate(families):
        if not start or layer.follows(start[-1]):
            yield from _chains([*start, layer], families[:index] + ([rest] if rest else []) + families[index + 1 :])


def _fits(layers: list[_Dense]) -> bool:
    return all(layer.fits_its_biases() for layer in layers) and all(b.follows(a) for a, b in pairwise(layers))


def _network(layers: list[_Dense], doubt: str = "") -> Network:
    turned = [layer.turned() for layer in layers]
    if _fits(turned) and _fits(layers):
        doubt += "; each row is taken as a neuron, though columns would fit too"
    elif _fits(turned):
        layers, doubt = turned, doubt + "; each column is a neuron, as only that fits"
    network = _chain(layers)
    names = ", ".join(shown(layer.name) for layer in layers)
    note = f"bare weights: assumed {'-'.join(map(str, network.shape))}, with ReLU between the layers {names}{doubt}"
    return replace(network, notes=(note,))


def _chain(layers: list[_Dense]) -> Network:
    check_weights(sum(layer.weights.size for layer in layers))
    return Network.from_layers(
        (layer.weights, [0] * len(layer.weights) if layer.biases is None else layer.biases) for layer in layers
    )


def _dense(name: str, weights: Any, biases: Any) -> _Dense:
    matrix, offsets = _array(weights), None if biases is None else _array(biases)
    if matrix.ndim != 2:
        raise InputError(
            f"{shown(name)} has the shape {matrix.shape}, but bare weights must be matrices of dense layers; "
            + _WHOLE_MODEL
        )
    if offsets is not None and offsets.size not in (*offsets.shape, 1):
        raise InputError(f"the biases of {shown(name)} have the shape {offsets.shape}; give one for each neuron")
    return _Dense(name, matrix, None if offsets is None else offsets.ravel())


def _is_pair(item: Any) -> bool:
    """Whether this is ``(W, b)``, and not a matrix of two rows."""
    return isinstance(item, list | tuple) and len(item) == 2 and _array(item[0]).ndim == 2


def _array(value: Any) -> Array:
    with failing_as("it is not an array of numbers"):
        if isinstance(value, list | tuple):
            return np.array(value, object)
        check_weights(int(np.prod(np.shape(value))))
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            from pspace.readers.torch_module import to_array

            return to_array(value)
        return np.asarray(value)
