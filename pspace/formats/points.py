"""Points from a .npy or JSON file, or as typed on a command line."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from pspace.exact.rationals import Array, Vector, vector
from pspace.formats.files import damaged, parse_json, read_bytes, read_text, suffix_of
from pspace.formats.limits import check_weights
from pspace.support.errors import DomainError, InputError, failing_as, reading, shown


def read_points(text: str, inputs: int) -> list[Vector]:
    """The points in a file, or in text like ``1,2;3,4``. A point may have any shape, such as an image's."""
    suffix = suffix_of(Path(text))
    with reading(text if suffix in (".npy", ".json") else shown(text), DomainError):
        if suffix == ".npy":
            content = read_bytes(Path(text))
            with failing_as(damaged("a .npy array of numbers")):
                values = np.lib.format.read_array(io.BytesIO(content))
        elif suffix == ".json":
            values = _nested(parse_json(read_text(Path(text))))
        elif text.lstrip().startswith("[") and ";" not in text:
            values = _nested(parse_json(text))
        elif suffix[1:].isalpha():
            raise InputError("points are read from .npy or .json files, or typed as in 1,2;3,4")
        else:
            typed = [point.strip(" ,()[]") for point in text.split(";") if point.strip()]
            values = _nested([point.split(",") if "," in point else point.split() for point in typed])
        check_weights(values.size)
        if values.size != inputs and not (values.ndim > 1 and len(values) and math.prod(values.shape[1:]) == inputs):
            found = f"{values.size}" if values.size in (0, *values.shape[-1:]) else f"the shape {values.shape}"
            raise InputError(f"a point needs {inputs} numbers, one for each input, but this has {found}")
        return [vector(point) for point in values.reshape(-1, inputs)]


def _nested(lists: Any) -> Array:
    values = np.array(lists, object)
    if any(isinstance(value, list | dict) for value in values.ravel()):
        raise InputError("expected a list of numbers, or a list of points that all have one length")
    return values
