"""The tensors that an ONNX model stores, in itself or in files beside it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from pspace.errors import InputError
from pspace.rationals import Array
from pspace.readers.files import damaged, failing_as, from_bfloat16, reading, shown
from pspace.readers.limits import check_bytes, check_weights

FLOAT16, BFLOAT16 = 10, 16
REAL_TYPES = (1, 11, FLOAT16, BFLOAT16)
# For each TensorProto.DataType, its layout and the field that holds it when raw_data does not.
_TYPES = {
    1: ("<f4", "float_data"),
    2: ("u1", "int32_data"),
    3: ("i1", "int32_data"),
    4: ("<u2", "int32_data"),
    5: ("<i2", "int32_data"),
    6: ("<i4", "int32_data"),
    7: ("<i8", "int64_data"),
    9: ("?", "int32_data"),
    FLOAT16: ("<f2", "int32_data"),
    11: ("<f8", "double_data"),
    12: ("<u4", "uint64_data"),
    13: ("<u8", "uint64_data"),
}
_EXTERNAL = 1


def numpy_type(data_type: int) -> np.dtype[Any]:
    if data_type not in _TYPES:
        raise InputError(f"ONNX's element type {data_type} is not supported; export the model in float32")
    return np.dtype(_TYPES[data_type][0])


def to_array(tensor: Any, folder: Path) -> Array:
    with reading(f"tensor {shown(tensor.name)}"), failing_as(damaged("a tensor")):
        stored_as = FLOAT16 if tensor.data_type == BFLOAT16 else tensor.data_type
        dtype, shape = numpy_type(stored_as), list(tensor.dims)
        if min(shape, default=0) < 0:
            raise InputError(f"it has the shape {shape}")
        check_weights(math.prod(shape))
        if tensor.data_location == _EXTERNAL:
            values = np.frombuffer(_external_bytes(tensor, folder, math.prod(shape) * dtype.itemsize), dtype)
        elif tensor.HasField("raw_data"):
            values = np.frombuffer(tensor.raw_data, dtype)
        else:  # a 16-bit float is listed as the integer with its bits
            listed = getattr(tensor, _TYPES[stored_as][1])
            values = np.array(listed, "<u2" if stored_as == FLOAT16 else dtype).view(dtype)
        return (from_bfloat16(values) if tensor.data_type == BFLOAT16 else values).reshape(shape)


def _external_bytes(tensor: Any, folder: Path, size: int) -> bytes:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location, where = fields["location"], (folder / fields["location"]).resolve()
    if not where.is_relative_to(folder.resolve()):
        raise InputError(f"its data, {shown(location)}, lies outside the model's folder; copy it beside the model")
    if not where.is_file():
        raise InputError(f"its data, {shown(location)}, is missing; keep that file beside the model, under that name")
    check_bytes(size)
    with where.open("rb") as file:
        file.seek(int(fields.get("offset", 0)))
        content: bytes = file.read(size)
    if len(content) != size or int(fields.get("length", size)) != size:
        raise InputError(f"its data, {shown(location)}, is cut off or belongs to another model; copy it again")
    return content
