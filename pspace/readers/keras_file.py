"""Whole Keras models, in .h5 or .keras files, read without Keras."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pspace.errors import InputError
from pspace.network import Network
from pspace.readers.files import damaged, failing_as, import_extra, open_zip, read_bytes, reading, shown
from pspace.readers.keras_layers import Weights, apply_layer
from pspace.readers.limits import check_weights
from pspace.readers.operations import Value
from pspace.readers.tracer import Tracer

Config = dict[str, Any]
# The way to a layer through nested models: at each level its name, and its folder in a .keras file.
Trail = tuple[tuple[str, str], ...]

_MODELS = ("Sequential", "Functional", "Model")
_DAMAGED = damaged("a Keras model")


def read_keras(path: Path) -> Network:
    """Either format, told by its content: for some years Keras wrote HDF5 under any name."""
    content, h5py = read_bytes(path), import_extra("h5py", "keras")
    with failing_as(_DAMAGED):
        if content.startswith(b"PK"):
            with open_zip(content, "a Keras model") as archive:
                config, content = json.loads(archive.read("config.json")), archive.read("model.weights.h5")
            with h5py.File(io.BytesIO(content)) as file:
                return _network(config, lambda trail: _archive_weights(h5py, file, trail))
        with h5py.File(io.BytesIO(content)) as file:
            if "model_config" not in file.attrs:
                raise InputError("it holds no architecture; save the whole model, with `model.save('model.keras')`")
            return _network(json.loads(file.attrs["model_config"]), lambda trail: _h5_weights(h5py, file, trail))


def _archive_weights(h5py: Any, file: Any, trail: Trail) -> Weights:
    folder = "".join(f"layers/{place}/" for _, place in trail) + "vars"
    count = len(_member(h5py, file, folder)) if folder in file else 0
    return [_array(_member(h5py, file, f"{folder}/{k}")) for k in range(count)]


def _h5_weights(h5py: Any, file: Any, trail: Trail) -> Weights:
    """A nested model lists all its layers' weights, each under a name like ``.../layer/kernel:0``."""
    group = _member(h5py, file, f"model_weights/{trail[0][0]}")
    names = [name.decode() if isinstance(name, bytes) else name for name in group.attrs["weight_names"]]
    if len(trail) > 1:
        names = [name for name in names if name.split("/")[-2] == trail[-1][0]]
    return [_array(_member(h5py, group, name)) for name in names]


def _member(h5py: Any, group: Any, name: str) -> Any:
    for part in name.split("/"):
        if not isinstance(group.get(part, getlink=True), h5py.HardLink):
            raise InputError(f"its weights {shown(name)} are missing, or lie in another file")
        group = group[part]
    return group


def _array(dataset: Any) -> Any:
    if dataset.external or dataset.is_virtual:
        raise InputError(f"its weights {shown(dataset.name)} lie in another file")
    check_weights(dataset.size)
    return np.asarray(dataset)


def _network(model: Config, weights: Callable[[Trail], Weights]) -> Network:
    if model["class_name"] not in _MODELS:
        raise InputError(f"{shown(model['class_name'])} is a subclassed model, which is code; export it to ONNX")
    shapes = _input_shapes(model)
    if not all(shape and all(shape[1:]) for shape in shapes):
        raise InputError("its input has no fixed shape; build it with `keras.Input(shape)`")
    tracer = Tracer([(1, *shape[1:]) for shape in shapes])
    return tracer.network(_run_model(model, list(tracer.inputs), weights, ()))


def _layers(model: Config) -> list[Config]:
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])


def _input_shapes(model: Config) -> list[Any]:
    def declared(layer: Config) -> Any:
        return layer["config"].get("batch_shape") or layer["config"].get("batch_input_shape")

    if model["class_name"] == "Sequential":
        return [declared(_layers(model)[0]) or model["config"].get("build_input_shape")]
    named = {layer["config"]["name"]: layer for layer in _layers(model)}
    return [declared(named[name]) for name, _, _ in _references(model["config"]["input_layers"])]


def _run_model(model: Config, inputs: list[Value], weights: Callable[[Trail], Weights], trail: Trail) -> list[Value]:
    def run(layer: Config, folder: str, xs: list[Value]) -> list[Value]:
        name, kind = layer["config"]["name"], layer["class_name"]
        with reading(f"layer {shown(name)}, a {shown(kind)}"), failing_as("its input, weights or options do not fit"):
            here = (*trail, (name, folder))
            if kind in _MODELS:
                return _run_model(layer, xs, weights, here)
            return xs if kind == "InputLayer" else [apply_layer(layer, xs if len(xs) > 1 else xs[0], weights(here))]

    layers = list(_with_folders(_layers(model)))
    if model["class_name"] == "Sequential":
        for layer, folder in layers:
            inputs = run(layer, folder, inputs)
        return inputs

    # Each call of a layer is a node, and is run once those that it reads have been.
    calls = {layer["config"]["name"]: len(layer["inbound_nodes"]) for layer, _ in layers}
    done = {
        (name, 0): [x] for (name, _, _), x in zip(_references(model["config"]["input_layers"]), inputs, strict=True)
    }

    def results(references: Any) -> list[Value] | None:
        places = [((name, node if calls[name] > 1 else 0), k) for name, node, k in _references(references)]
        return [done[call][k] for call, k in places] if all(call in done for call, _ in places) else None

    while (outputs := results(model["config"]["output_layers"])) is None:
        before = len(done)
        for layer, folder in layers:
            name = layer["config"]["name"]
            if calls[name] > 1 and layer["class_name"] in _MODELS:
                raise InputError(f"the inner model {shown(name)} is called twice, which is not supported")
            for index, node in enumerate(layer["inbound_nodes"]):
                if (name, index) not in done and (xs := results(node)) is not None:
                    done[name, index] = run(layer, folder, xs)
        if len(done) == before:
            raise InputError(_DAMAGED)
    return outputs


def _with_folders(layers: list[Config]) -> Iterator[tuple[Config, str]]:
    """A .keras file numbers its folders by class, whatever the layers' names: dense, dense_1, p_re_lu."""
    seen: Counter[str] = Counter()
    for layer in layers:
        words = re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", layer["class_name"]).lower()
        yield layer, f"{words}_{seen[words]}" if seen[words] else words
        seen[words] += 1


def _references(value: Any) -> Iterator[tuple[str, int, int]]:
    """Each ``[layer, node, output]`` in a node's arguments, in the spelling of Keras 2 or 3."""
    if isinstance(value, list) and len(value) in (3, 4) and isinstance(value[0], str):
        yield value[0], value[1], value[2]
        _check_call_options(*value[3:])
    elif isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict) and "class_name" in value:
        if value["class_name"] not in ("__keras_tensor__", "__tuple__"):
            raise InputError("a layer is called on a constant, which is not supported; export the model to ONNX")
        yield from _references(value["config"].get("keras_history") or value["config"]["value"])
    elif isinstance(value, dict) and "args" in value:
        _check_call_options(value["kwargs"])
        yield from _references(value["args"])
    elif isinstance(value, dict):
        yield from _references([value[key] for key in sorted(value)])
    else:
        raise InputError(f"a layer is called on {shown(value)}, which is not supported; export the model to ONNX")


def _check_call_options(options: Config | None = None) -> None:
    for key, value in (options or {}).items():
        if value and not (isinstance(value, list) and not any(value)):
            raise InputError(f"a layer is called with {shown(key)}, which is not supported; export the model to ONNX")
