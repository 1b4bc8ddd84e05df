"""Whole Keras models, in .h5 or .keras files, read without Keras."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pspace.formats.files import damaged, import_extra, open_zip, read_bytes
from pspace.formats.keras.layers import Weights, apply_layer, decoded
from pspace.formats.keras.operations import apply_operation, is_operation
from pspace.formats.limits import check_weights
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.tracer import Tracer
from pspace.model.network import Network
from pspace.support.errors import InputError, failing_as, reading, shown

Config = dict[str, Any]
# The way to a layer through nested models: at each level its name, its class, and how many of that class precede it.
LayerPlace = tuple[str, str, int]
Trail = tuple[LayerPlace, ...]

_MODELS = ("Sequential", "Functional", "Model")
_OLD_FOLDER = "_layer_checkpoint_dependencies"  # what Keras 2.13 has for "layers"
_DAMAGED = damaged("a Keras model")


class _NotRunYet(Exception):
    """A call reads a layer that has yet to run."""


def read_keras(path: Path, relus_only: bool = False) -> Network:
    """Either format, told by its content: for some years Keras wrote HDF5 under any name."""
    content, h5py = read_bytes(path), import_extra("h5py", "keras")
    with failing_as(_DAMAGED):
        if content.startswith(b"PK"):
            with open_zip(content, "a Keras model") as archive:
                metadata = json.loads(archive.read("metadata.json")) if "metadata.json" in archive.namelist() else {}
                config, content = _config(archive.read("config.json"), metadata), archive.read("model.weights.h5")
            with h5py.File(io.BytesIO(content)) as file:
                return _network(config, _archive_weights(h5py, file), relus_only)
        with h5py.File(io.BytesIO(content)) as file:
            if "model_config" not in file.attrs:
                raise InputError("it holds no architecture; save the whole model, with `model.save('model.keras')`")
            config = _config(file.attrs["model_config"], file.attrs)
            return _network(config, lambda trail: _h5_weights(h5py, file, trail), relus_only)


def _config(text: str | bytes, metadata: Any) -> Any:
    """The architecture, with `hard_sigmoid` marked by its version: Keras 3 changed its slope."""
    version = metadata.get("keras_version", "?")
    marked = f"hard_sigmoid of Keras {(version.decode() if isinstance(version, bytes) else str(version))[:1]}"

    def with_mark(found: Config) -> Config:
        return found | {"activation": marked} if found.get("activation") == "hard_sigmoid" else found

    return json.loads(text, object_hook=with_mark)


def _archive_weights(h5py: Any, file: Any) -> Callable[[Trail], Weights]:
    """A .keras file numbers its folders by class, whatever the layers' names: dense, dense_1, p_re_lu."""
    names: list[str] = []
    file.visit(names.append)  # which follows no link to another file
    datasets = {name.replace("\\", "/"): name for name in names if isinstance(file[name], h5py.Dataset)}  # from Windows
    counts = Counter(str(folder) for path in datasets for folder in PurePosixPath(path).parents)

    def weights(trail: Trail) -> Weights:
        folder = ""
        for _, kind, earlier in trail:
            old = folder + _OLD_FOLDER in counts
            words = re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
            folder = first = f"{folder}{_OLD_FOLDER if old else 'layers'}/{words}"
            number = 0
            for _ in range(earlier):
                number += 2 if old and folder in counts else 1  # Keras 2.13 counts a layer with weights twice
                folder = f"{first}_{number}"
            folder += "/"
        return [_array(file[datasets[f"{folder}vars/{k}"]]) for k in range(counts[f"{folder}vars"])]

    return weights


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


def _network(model: Config, weights: Callable[[Trail], Weights], relus_only: bool) -> Network:
    if model["class_name"] not in _MODELS:
        raise InputError(f"{shown(model['class_name'])} is a subclassed model, which is code; export it to ONNX")
    shapes = _input_shapes(model)
    if not all(shape and all(shape[1:]) for shape in shapes):
        raise InputError("its input has no fixed shape; build it with `keras.Input(shape)`")
    tracer = Tracer([(1, *shape[1:]) for shape in shapes], scaled_ends=True, relus_only=relus_only)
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
    def run(layer: Config, place: LayerPlace, xs: list[Any], keywords: Config | None = None) -> list[Value]:
        name, kind, _ = place
        with reading(f"layer {shown(name)}, a {shown(kind)}"), failing_as("its input, weights or options do not fit"):
            here = (*trail, place)
            if keywords is not None:
                return [apply_operation(layer, xs, keywords)]
            if kind in _MODELS:
                return _run_model(layer, xs, weights, here)
            return xs if kind == "InputLayer" else [apply_layer(layer, xs if len(xs) > 1 else xs[0], weights(here))]

    layers = list(_with_places(_layers(model)))
    if model["class_name"] == "Sequential":
        for layer, place in layers:
            inputs = run(layer, place, inputs)
        return inputs

    # Each call of a layer is a node, and is run once those that it reads have been.
    calls = {layer["config"]["name"]: len(layer["inbound_nodes"]) for layer, _ in layers}
    sources = _references(model["config"]["input_layers"])
    done = {(name, 0): [x] for (name, _, _), x in zip(sources, inputs, strict=True)}

    def result(name: str, node: int, output: int) -> Value:
        if (call := (name, node if calls[name] > 1 else 0)) not in done:
            raise _NotRunYet
        return done[call][output]

    while True:
        with suppress(_NotRunYet):
            return [result(*reference) for reference in _references(model["config"]["output_layers"])]
        before = len(done)
        for layer, place in layers:
            name = layer["config"]["name"]
            if calls[name] > 1 and layer["class_name"] in _MODELS:
                raise InputError(f"the inner model {shown(name)} is called twice, which is not supported")
            for index, node in enumerate(layer["inbound_nodes"]):
                if (name, index) in done:
                    continue
                with suppress(_NotRunYet):
                    if is_operation(layer):
                        done[name, index] = run(layer, place, *_arguments(node, result))
                    else:
                        done[name, index] = run(layer, place, [result(*reference) for reference in _references(node)])
        if len(done) == before:
            raise InputError(_DAMAGED)


def _with_places(layers: list[Config]) -> Iterator[tuple[Config, LayerPlace]]:
    seen: Counter[str] = Counter()
    for layer in layers:
        yield layer, (layer["config"]["name"], layer["class_name"], seen[layer["class_name"]])
        seen[layer["class_name"]] += 1


def _arguments(node: Any, result: Callable[[str, int, int], Value]) -> tuple[list[Any], Config]:
    """What an operation is called with. Keras 2 writes the first argument apart, with the keywords after each part."""

    def first(part: Any) -> tuple[Any, Config]:
        if not isinstance(part[0], str):
            parts = [*map(first, part)]
            return [value for value, _ in parts], parts[0][1]
        return decoded(part[2]) if part[0] == "_CONSTANT_VALUE" else result(*part[:3]), dict(*part[3:])

    if isinstance(node, dict):
        arguments, keywords = decoded(node["args"], result), node["kwargs"]
    else:
        value, keywords = first(node)
        arguments = [value]
    return arguments, {key: decoded(value, result) for key, value in keywords.items()}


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
