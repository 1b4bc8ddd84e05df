"""The .nnet text format of the ACAS Xu networks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from gmpy2 import mpq

from pspace.errors import InputError
from pspace.network import Network
from pspace.rationals import Array, vector
from pspace.readers.files import read_text, reading
from pspace.readers.limits import check_weights


class _Lines:
    """The lines that hold numbers, read one by one."""

    def __init__(self, text: str) -> None:
        bare = ((number, line.partition("//")[0].strip(", \t")) for number, line in enumerate(text.split("\n"), 1))
        self._rest: Iterator[tuple[int, str]] = ((number, line) for number, line in bare if line.strip())
        self.number = 0

    def take(self, what: str, *lengths: int) -> Array:
        """The next line, which must have one of the `lengths` if any is given."""
        self.number, line = next(self._rest, (0, ""))
        if not self.number:
            raise InputError(f"it ends before {what}, so it is cut off; copy it again")
        with reading(f"line {self.number}, {what}"):
            values = vector(line.split(",") if "," in line else line.split())
            if lengths and len(values) not in lengths:
                raise InputError(f"found {len(values)} numbers between commas, but the header calls for {lengths[0]}")
        return np.array(values, object)

    def sizes(self, what: str, *lengths: int) -> list[int]:
        values = self.take(what, *lengths)
        if any(value < 1 or value.denominator != 1 for value in values):
            raise InputError(f"line {self.number}, {what}: these must be positive whole numbers")
        return [int(value) for value in values]

    def finish(self) -> None:
        for number, _ in self._rest:
            raise InputError(f"line {number} comes after the last bias; check the layer sizes in the header")


def read_nnet(path: Path, normalized: bool) -> Network:
    """In the file's raw units, or with `normalized` in those that its first and last layers work in."""
    text = read_text(path)
    lines = _Lines(text)
    depth, inputs, outputs, *_ = lines.sizes("the counts of layers, inputs, outputs and the widest layer", 4, 3)
    sizes = lines.sizes("the layer sizes")[: depth + 1]  # some writers repeat the last
    if len(sizes) <= depth or (sizes[0], sizes[-1]) != (inputs, outputs):
        raise InputError(
            f"line {lines.number}: the line before calls for {depth + 1} layer sizes, from {inputs} to {outputs}"
        )
    check_weights(sum(before * width for before, width in pairwise(sizes)))
    lines.take("the unused flag", 1)
    lines.take("the least inputs", inputs, inputs + 1, 1)
    lines.take("the greatest inputs", inputs, inputs + 1, 1)
    means, ranges = lines.take("the means", inputs + 1, inputs, 1), lines.take("the ranges", inputs + 1, inputs, 1)
    ranges_line = lines.number
    weights, biases = [], []
    for layer, (before, width) in enumerate(pairwise(sizes)):
        weights.append(np.array([lines.take(f"row {k} of layer {layer}", before) for k in range(width)]))
        biases.append(np.concatenate([lines.take(f"bias {k} of layer {layer}", 1) for k in range(width)]))
    lines.finish()

    if not means.any() and not ranges.any():
        note = "its means and ranges are all 0, so nothing is normalized"
    elif normalized:
        note = "inputs and outputs are in normalized units"
    elif len(means) != len(ranges) or len(ranges) < inputs or not ranges.all():
        raise InputError(
            f"line {ranges_line}: raw units need a mean and a range other than 0 for each input; "
            "correct them, or use --normalized"
        )
    else:
        note = "inputs and outputs are in raw units, and inputs are not clamped to the file's least and greatest"
        weights[0] = weights[0] * (mpq(1) / ranges[:inputs])
        biases[0] = biases[0] - weights[0] @ means[:inputs]
        if len(ranges) > inputs:
            weights[-1], biases[-1] = weights[-1] * ranges[-1], biases[-1] * ranges[-1] + means[-1]
    doubts = ["nothing follows its last digit; check that it is not cut off"] if text[-1] in "0123456789." else []
    return replace(Network.from_layers(zip(weights, biases, strict=True)), notes=(note, *doubts))
