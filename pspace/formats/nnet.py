"""The .nnet text format of the ACAS Xu networks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array, vector
from pspace.exact.simplex import Side
from pspace.formats.files import read_text
from pspace.formats.limits import check_weights
from pspace.model.domain import box
from pspace.model.input_ranges import InputRanges
from pspace.model.network import Network
from pspace.support.errors import InputError, reading


class _NumberRows:
    """The lines that hold numbers, read one by one."""

    def __init__(self, text: str) -> None:
        bare = ((number, line.partition("//")[0].strip(", \t")) for number, line in enumerate(text.split("\n"), 1))
        self._rest: Iterator[tuple[int, str]] = ((number, line) for number, line in bare if line.strip())
        self.number = 0

    def words(self, what: str) -> list[str]:
        self.number, line = next(self._rest, (0, ""))
        if not self.number:
            raise InputError(f"it ends before {what}, so it is cut off; copy it again")
        return line.split(",") if "," in line else line.split()

    def take(self, what: str, length: int | None = None) -> Array:
        words = self.words(what)
        with reading(f"line {self.number}, {what}"):
            values = vector(words)
            if length not in (None, len(values)):
                raise InputError(f"found {len(values)} numbers between commas, but the header calls for {length}")
        return np.array(values, object)

    def sizes(self, what: str) -> list[int]:
        values = self.take(what)
        if any(value < 1 or value.denominator != 1 for value in values):
            raise InputError(f"line {self.number}, {what}: these must be positive whole numbers")
        return [int(value) for value in values]

    def ends(self, what: str, inputs: int) -> list[str]:
        """One for each input. A single one serves all, and some files keep those of inputs that were dropped."""
        words = [word.strip() for word in self.words(what)]
        if 1 < len(words) < inputs:
            raise InputError(f"line {self.number}, {what}: found {len(words)} numbers, but there are {inputs} inputs")
        return (words * inputs if len(words) == 1 else words)[:inputs]

    def finish(self) -> None:
        for number, _ in self._rest:
            raise InputError(f"line {number} comes after the last bias; check the layer sizes in the header")


def read_nnet(path: Path, normalized: bool) -> Network:
    """In the file's raw units, or with `normalized` in those that its first and last layers work in, unclamped."""
    text = read_text(path)
    lines = _NumberRows(text)
    depth, *counts = lines.sizes("the counts of layers, inputs, outputs and the widest layer")  # or of layers alone
    sizes = lines.sizes("the layer sizes")[: depth + 1]  # some writers repeat the last
    inputs = sizes[0]
    if len(sizes) <= depth or counts[:2] != [inputs, sizes[-1]][: len(counts)]:
        span = f", from {counts[0]} to {counts[1]}" if len(counts) > 1 else ""
        raise InputError(f"line {lines.number}: the line before calls for {depth + 1} layer sizes{span}")
    check_weights(sum(before * width for before, width in pairwise(sizes)))
    lines.words("the unused flag")
    least, greatest = lines.ends("the least inputs", inputs), lines.ends("the greatest inputs", inputs)
    with reading(f"the least and greatest inputs, up to line {lines.number}"):
        sides = () if normalized else box(zip(least, greatest, strict=True)).sides
    means, ranges = lines.take("the means"), lines.take("the ranges")
    ranges_line = lines.number
    weights, biases = [], []
    for layer, (before, width) in enumerate(pairwise(sizes)):
        weights.append(np.array([lines.take(f"row {k} of layer {layer}", before) for k in range(width)]))
        biases.append(np.concatenate([lines.take(f"bias {k} of layer {layer}", 1) for k in range(width)]))
    lines.finish()

    normalized_sides = None
    if not means.any() and not ranges.any():
        notes = ["its means and ranges are all 0, so nothing is normalized"]
    elif not means.any() and (ranges == 1).all():
        notes = []
    elif normalized:
        notes = ["inputs and outputs are in normalized units"]
    elif len(means) != len(ranges) or len(ranges) < inputs or not ranges[:inputs].all() or not ranges[-1]:
        raise InputError(
            f"line {ranges_line}: raw units need a mean and a range other than 0 for each input; "
            "correct them, or use --normalized"
        )
    else:
        notes = ["inputs and outputs are in raw units"]
        normalized_sides = tuple(map(_roughly_normalized, sides, means, ranges))
        weights[0] = weights[0] * (mpq(1) / ranges[:inputs])
        biases[0] = biases[0] - weights[0] @ means[:inputs]
        if len(ranges) > inputs:
            weights[-1], biases[-1] = weights[-1] * ranges[-1], biases[-1] * ranges[-1] + means[-1]
        if len(ranges) > inputs + 1:
            notes.append(
                "it has surplus means and ranges: the first are taken for the inputs, and the last for outputs"
            )
    if text[-1] in "0123456789.":
        notes.append("nothing follows its last digit; check that it is not cut off")
    # Writers that have no ranges fill both lines with zeros.
    clamps = set(sides) - {(None, None)} and set(sides) != {(mpq(0), mpq(0))}
    return replace(
        Network.from_layers(zip(weights, biases, strict=True)),
        notes=tuple(notes),
        input_ranges=InputRanges(sides, normalized_sides) if clamps else None,
    )


def _roughly_normalized(side: Side, mean: mpq, scale: mpq) -> Side:
    """With a margin, since the published properties round these ends outwards, and one goes a little past them."""
    lo, hi = (None if end is None else (end - mean) / scale for end in (side if scale > 0 else side[::-1]))
    return (lo, hi) if lo is None or hi is None else (lo - (hi - lo) / 32, hi + (hi - lo) / 32)
