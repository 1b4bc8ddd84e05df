"""The attributes of ONNX nodes, and the constant inputs that later opsets made of them."""

from pathlib import Path
from typing import Any

from onnx.helper import get_attribute_value

from pspace.formats.onnx.tensors import stored_floats, to_array
from pspace.formats.tracing.operations import constant
from pspace.support.errors import InputError, shown


def attribute_value(attribute: Any, folder: Path) -> Any:
    match attribute.type:
        case attribute.INT | attribute.INTS | attribute.STRINGS:
            return get_attribute_value(attribute)
        case attribute.FLOAT:
            return stored_floats(attribute, "f", 1).reshape(())
        case attribute.FLOATS:
            return stored_floats(attribute, "floats", len(attribute.floats))
        case attribute.STRING:
            return attribute.s.decode()
        case attribute.TENSOR:
            return to_array(attribute.t, folder)
    raise InputError(f"its option {shown(attribute.name)} is not supported")


def integers(values: Any) -> list[int]:
    return [] if values is None else [int(value) for value in constant(values).ravel()]


def only(name: str, value: object, *supported: object) -> None:
    if value not in supported:
        raise InputError(f"{name} = {shown(value)} is not supported")
