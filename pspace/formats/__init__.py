"""Networks and domains from files, and from other libraries' objects. A reader is imported only when it is needed."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from gmpy2 import mpq

from pspace.formats.arrays.activation import check_stated, slope_of
from pspace.formats.files import suffix_of
from pspace.model.domain import Domain
from pspace.model.knockouts import as_relus
from pspace.model.network import Network
from pspace.support.errors import DomainError, InputError, NetworkError, PluginError, reading
from pspace.support.notes import warn

MAXIMA = ("winner", "relu")
_NETWORK_READERS = {
    ".json": "own_json.read_json_network",
    ".onnx": "onnx.file.read_onnx",
    ".nnet": "nnet.read_nnet",
    **dict.fromkeys((".h5", ".hdf5", ".keras"), "keras.file.read_keras"),
}
_WEIGHT_READERS = {
    ".npz": "arrays.files.read_npz",
    ".safetensors": "arrays.files.read_safetensors",
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".bin", ".pth.tar", ".pt.tar", ".ckpt.tar"), "arrays.files.read_torch"),
}


def load(
    source: object,
    *,
    activation: str | None = None,
    output_relu: bool = False,
    normalized: bool = False,
    input_shape: Sequence[int] | None = None,
    maxima: str = "winner",
    plugins: Iterable[str | os.PathLike[str]] = (),
) -> Network:
    """The exact network in a file, a ``torch.nn.Module``, a scikit-learn MLP, a state dict or a list of arrays.

    Bare weights need an `activation`, "relu" or "leaky:SLOPE". `output_relu` adds a ReLU to each output. `normalized`
    reads a .nnet file in its normalized units, and `input_shape` is that of one sample for a module. A maximum of
    three or more entries is one unit, whose state is its winner, unless `maxima` is "relu". `plugins` are Python files
    that add formats. What was assumed, rounded or set aside is in the network's ``notes``, and each note is also a
    `PspaceWarning`.

    >>> load({"W0": [[1], [-1]], "b0": [0, 0], "W1": [[1, 1]], "b1": [0]})
    <Network 1-2-1>
    """
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    slope = None if activation is None else slope_of(activation)
    if maxima not in MAXIMA:
        raise InputError(f"maxima must be {' or '.join(map(repr, MAXIMA))}, not {maxima!r}")
    relus_only = maxima == "relu"
    added = _added_readers(plugins) if path else {}
    with reading(path or f"the {type(source).__name__}", NetworkError):
        if input_shape is not None and not _is_a(source, "torch.nn", "Module"):
            raise InputError("only a torch.nn.Module takes an input_shape; leave that option out")
        if path:
            network = _from_file(path, slope, normalized, relus_only, added)
        else:
            network = _from_object(source, slope, input_shape, relus_only)
        network = as_relus(network) if relus_only else network  # a plugin's reader, or the caller, may give maxima
        if slope is not None:
            check_stated(network, slope)
        if normalized and not (path and suffix_of(path) == ".nnet"):  # no error: it may be compared with such a file
            network = replace(network, notes=(*network.notes, "read as it is: only a .nnet file has normalized units"))
        if output_relu and network.set_aside:
            raise InputError(f"it ends in {network.set_aside}, so a ReLU cannot be added; leave that option out")
        if output_relu:
            network = replace(network.with_output_relu(), notes=(*network.notes, "a ReLU is added to each output"))
    for text in network.notes:
        warn(f"{source}: {text}" if path else text)
    return network


def holds_bare_weights(path: str | os.PathLike[str]) -> bool:
    """Whether a file's name is that of a format with arrays and no architecture."""
    return suffix_of(Path(path)) in _WEIGHT_READERS


def load_domains(path: str | os.PathLike[str]) -> list[Domain]:
    """The domains in a VNN-LIB or JSON file: one, or each part of a union."""
    from pspace.formats.own_json import read_json_domains
    from pspace.formats.vnnlib.domains import read_domains

    file = Path(path)
    with reading(file, DomainError):
        return read_json_domains(file) if suffix_of(file) == ".json" else read_domains(file)


def _added_readers(plugins: Iterable[str | os.PathLike[str]]) -> dict[str, Callable[[Path], Network]]:
    from pspace.definitions.registry import Registry

    return Registry(plugins).readers


def _from_plugin(read: Callable[[Path], Network], path: Path) -> Network:
    try:
        network = read(path)
    except InputError:
        raise
    except Exception as error:
        raise PluginError(f"{path}: a plugin's reader failed: {type(error).__name__}: {error}") from error
    if not isinstance(network, Network):
        raise PluginError(f"{path}: a plugin's reader gave a {type(network).__name__}, not a pspace.Network")
    return network


def _from_file(
    path: Path, slope: mpq | None, normalized: bool, relus_only: bool, added: dict[str, Callable[[Path], Network]]
) -> Network:
    path.stat()  # a missing file is the user's to mend, whatever its name and whoever reads it
    if endings := [ending for ending in added if path.name.lower().endswith(ending)]:
        return _from_plugin(added[max(endings, key=len)], path)
    suffix, readers = suffix_of(path), _NETWORK_READERS | _WEIGHT_READERS
    if suffix not in readers:
        known = ", ".join([*readers, *added])
        raise InputError(f"the name does not tell its format; it must end in one of {known}")
    module, _, name = readers[suffix].rpartition(".")
    read: Callable[..., Network] = getattr(import_module(f"pspace.formats.{module}"), name)
    if suffix in _WEIGHT_READERS:
        return read(path, slope)
    return read(path) if suffix == ".json" else read(path, normalized if suffix == ".nnet" else relus_only)


def _from_object(source: object, slope: mpq | None, input_shape: Sequence[int] | None, relus_only: bool) -> Network:
    from pspace.formats.arrays.chain import from_list, from_names

    if isinstance(source, Network):
        return source
    if _is_a(source, "torch.nn", "Module"):
        from pspace.formats.torch.module import from_module

        return from_module(source, input_shape, relus_only)
    if _is_a(source, "sklearn.neural_network", "MLPRegressor", "MLPClassifier") or _is_a(
        source, "sklearn.pipeline", "Pipeline"
    ):
        from pspace.formats.sklearn_model import from_sklearn

        return from_sklearn(source)
    if isinstance(source, Mapping):
        return from_names(source, slope)
    if isinstance(source, list | tuple):
        return from_list(source, slope)
    raise InputError("give a path, a torch.nn.Module, a scikit-learn MLP or Pipeline, a state dict or a list of arrays")


def _is_a(source: object, module: str, *classes: str) -> bool:
    """An object of a library that was never imported cannot exist, so there is no need to import it."""
    return module in sys.modules and isinstance(source, tuple(getattr(sys.modules[module], name) for name in classes))
