"""Files that hold arrays and no architecture: .npz, .safetensors and PyTorch's. None of them runs code."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array
from pspace.formats.arrays.chain import from_list, from_names
from pspace.formats.files import damaged, import_extra, open_zip, read_bytes
from pspace.model.network import Network
from pspace.support.errors import InputError, failing_as, reading, shown

_SAFETENSORS_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1"}
# What checkpoints often hold beside the weights. None of it is called: see `_stand_in`.
_BYSTANDERS = (
    *("argparse.Namespace", "types.SimpleNamespace", "numpy.dtype", "numpy.ndarray"),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"{module}.{name}" for module in ("pathlib", "pathlib._local") for name in ("PosixPath", "WindowsPath")),
)


def read_npz(path: Path, slope: mpq | None) -> Network:
    arrays = {}
    with open_zip(read_bytes(path), "a .npz archive") as archive:
        for name in archive.namelist():
            with reading(shown(name)), failing_as("it is not an array of numbers"), archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
    return from_names(arrays, slope)


def read_safetensors(path: Path, slope: mpq | None) -> Network:
    from safetensors import deserialize

    content = read_bytes(path)
    with failing_as(damaged("a safetensors file")):
        tensors = dict(deserialize(content))  # type: ignore[no-untyped-call]
        arrays = {name: _safetensor(name, tensors[name]) for name in sorted(tensors)}
    return from_names(arrays, slope, ordered=False)


def _safetensor(name: str, tensor: dict[str, Any]) -> Array:
    if tensor["dtype"] == "BF16":
        halves = np.frombuffer(tensor["data"], "<u2").reshape(tensor["shape"])
        return (halves.astype(np.uint32) << 16).view(np.float32)  # NumPy lacks the type: it is a float32's upper half
    if tensor["dtype"] not in _SAFETENSORS_TYPES:
        raise InputError(f"{shown(name)} has the type {tensor['dtype']}, which is not supported; save it as float32")
    return np.frombuffer(tensor["data"], _SAFETENSORS_TYPES[tensor["dtype"]]).reshape(tensor["shape"])


def _stand_in(name: str) -> type:
    """A class to unpickle in place of another, which drops all that it is given."""

    def ignore(*_: object) -> None:
        pass

    return type(name, (), {"__init__": ignore, "__setstate__": ignore})


def read_torch(path: Path, slope: mpq | None) -> Network:
    content = read_bytes(path)
    advice = "save `model.state_dict()`, export the model to ONNX, or pass it to `pspace.load` in Python"
    if content.startswith(b"PK"):
        with open_zip(content, "a PyTorch file") as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise InputError(f"it is a TorchScript program, which pspace does not run; {advice}")
    torch = import_extra("torch", "torch")
    with failing_as(damaged("a PyTorch file")):
        try:
            with torch.serialization.safe_globals([(_stand_in(name), name) for name in _BYSTANDERS]):
                saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError(f"it is damaged, or holds more than weights, and could then run code; {advice}") from None
    if isinstance(saved, Mapping):
        return from_names(saved, slope)
    return from_list(saved if isinstance(saved, list | tuple) else [saved], slope)
