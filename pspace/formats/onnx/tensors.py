"""The tensors that an ONNX model stores, in itself or in files beside it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from pspace.exact.rationals import Array
from pspace.formats.files import damaged
from pspace.formats.limits import check_bytes, check_weights
from pspace.support.errors import InputError, failing_as, reading, shown

REAL_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_NUMPY_TYPES = (
    *(TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64, TensorProto.BOOL),
)


def numpy_type(data_type: int) -> np.dtype[Any]:
    if data_type not in _NUMPY_TYPES:
        raise InputError(f"ONNX's element type {data_type} is not supported; export the model in float32")
    return np.dtype(helper.tensor_dtype_to_np_dtype(data_type))


def to_array(tensor: Any, folder: Path) -> Array:
    with reading(f"tensor {shown(tensor.name)}"), failing_as(damaged("a tensor")):
        halved = tensor.data_type == TensorProto.BFLOAT16  # a type that NumPy lacks: the upper half of a float32
        dtype, shape = numpy_type(TensorProto.FLOAT16 if halved else tensor.data_type), list(tensor.dims)
        if min(shape, default=0) < 0:
            raise InputError(f"it has the shape {shape}")
        check_weights(math.prod(shape))
        if tensor.data_location == TensorProto.EXTERNAL:
            content = _external_bytes(tensor, folder, math.prod(shape) * dtype.itemsize)
            tensor = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=content)
        if tensor.data_type == TensorProto.FLOAT and not tensor.HasField("raw_data"):
            return stored_floats(tensor, "float_data", len(tensor.float_data)).reshape(shape)
        values = numpy_helper.to_array(tensor)
        return values.astype(np.float32) if halved else values


def stored_floats(message: Any, name: str, count: int) -> Array:
    """A field of float32s, taken from its bytes: protobuf widens them in a way that may flush subnormals to zero."""
    alone = type(message)()
    alone.CopyFrom(message)
    alone.DiscardUnknownFields()
    for field, _ in alone.ListFields():
        if field.name != name:
            alone.ClearField(field.name)
    content = np.frombuffer(alone.SerializeToString(), np.uint8)
    if not content.size:
        return np.zeros(count, np.float32)
    # A tensor packs its numbers after one header, and an attribute puts a byte before each.
    numbers = content[-4 * count :] if isinstance(message, TensorProto) else content.reshape(count, 5)[:, 1:]
    return np.frombuffer(numbers.tobytes(), "<f4")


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
