"""VNN-COMP's result file: a word, and after `sat` a value for each variable, in the form of the property's version."""

import os
from collections.abc import Sequence
from itertools import islice

import numpy as np

from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array, Vector
from pspace.formats.vnnlib.syntax import Declarations
from pspace.model.network import Network
from pspace.support.files import whole_file


def write_result(path: str | os.PathLike[str], word: str, assignment: Sequence[str] = ()) -> None:
    with whole_file(path) as stream:
        stream.write("".join(f"{line}\n" for line in (word, *assignment)).encode())


def assignment_at(point: Vector, network: Network, declared: Declarations) -> list[str]:
    """The lines that give an input, and the model's outputs there, as the nearest floats."""
    inputs, outputs = _nearest(point).tolist(), _model_outputs(network, _nearest(network(point)))
    if declared.version == 1:
        pairs = [f"({name}_{k} {x})" for name, values in (("X", inputs), ("Y", outputs)) for k, x in enumerate(values)]
        return ("(" + "\n ".join(pairs) + ")").split("\n")
    lines, values = [], map(repr, inputs + outputs)
    for tensor in declared.inputs + declared.outputs * bool(outputs):
        lines += [f"{tensor.name} {tensor.kind} [{','.join(map(str, tensor.shape))}]", *islice(values, tensor.size)]
    return lines


@np.errstate(all="ignore")
def _model_outputs(network: Network, before: Array) -> list[float]:
    """What was set aside is applied in floats. There are none if it is not known."""
    if not network.set_aside:
        return list(before.tolist())
    found = []
    for output, (name, scale, shift, group) in zip(before, network.squashes, strict=False):
        z = output - np.logaddexp.reduce(before[list(group)]) if group else output
        squashed = {"Softmax": np.exp(z), "Exp": np.exp(z), "Tanh": np.tanh(z), "Sigmoid": 1 / (1 + np.exp(-z))}
        found.append(float(scale) * float(squashed.get(name, z)) + float(shift))
    return found


def _nearest(values: Vector) -> Array:
    return Enclosure.of(np.array(values, object)).values
