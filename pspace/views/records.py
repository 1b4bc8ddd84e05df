"""Regions as lines of JSON."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Context
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from gmpy2 import mpq

from pspace.batch import Batch
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.region import Region
from pspace.views.floats import rounded
from pspace.views.geometry import Centres, Fenced, Functions

FIELDS = ("pattern", "dimension", "interior_point", "inequalities", "function")
CHUNK_NUMBERS = 1 << 18


class Records:
    """Writes the `fields` of a problem's regions, after the number of the domain's `part` if it has one."""

    def __init__(
        self, problem: Problem, fields: Sequence[str], *, floats: bool, part: int | None, engine: str = "auto"
    ) -> None:
        self.problem, self.fields, self.floats, self.engine = problem, fields, floats, engine
        members = [f'"part":{part}'] * (part is not None) + [f'"{field}":%b' for field in fields]
        self._template = ("{" + ",".join(members) + "}\n").encode()

    def line(self, region: Region) -> bytes:
        """One region, from exact arithmetic."""
        return self._template % tuple(self._exact(region, field) for field in self.fields)

    def lines(self, batch: Batch) -> Iterator[bytes]:
        """The lines of a batch, in pieces of bounded size."""
        network = self.problem.network
        numbers = network.neurons // 8 + 8
        if not {"pattern", "dimension"}.issuperset(self.fields):
            if not self.floats:
                yield from map(self.line, batch)
                return
            numbers += (network.inputs + 1) * (network.outputs + 2 * len(self.problem.axes))
        step = 1 + CHUNK_NUMBERS // numbers
        for start in range(0, len(batch), step):
            part = batch[start : start + step]
            columns = [self._column(part, field) for field in self.fields]
            yield b"".join(map(self._template.__mod__, zip(*columns, strict=True)))

    def _exact(self, region: Region, field: str) -> bytes:
        value: Any = getattr(region, field)
        if field == "pattern":
            value = "".join(map(str, value))
        elif field == "function":
            value = value._asdict()
        elif field == "inequalities":
            value = [inequality._asdict() for inequality in value]
        return orjson.dumps(value, default=_nearest if self.floats else str)

    def _column(self, batch: Batch, field: str) -> list[bytes]:
        if field == "pattern":
            quotes = np.full((len(batch), 1), ord('"'), np.uint8)
            letters = np.hstack([quotes, batch.patterns + ord("0"), quotes])
            return list(letters.view(f"S{letters.shape[1]}")[:, 0].tolist())
        if field == "dimension":
            return _items(batch.dimensions)
        in_bulk: dict[str, Callable[[Batch], list[bytes]]] = {
            "interior_point": self._points,
            "inequalities": self._inequalities,
            "function": self._functions,
        }
        served = np.flatnonzero((batch.dimensions == self.problem.dimension) | (field == "function"))
        texts = np.full(len(batch), b"", object)
        if len(served):
            texts[served] = in_bulk[field](batch if len(served) == len(batch) else batch[served])
        missing = np.flatnonzero(texts == b"")
        texts[missing] = [self._exact(region, field) for region in batch[missing]]
        return list(texts.tolist())

    # Each of these gives an empty text where it abstains.

    def _points(self, batch: Batch) -> list[bytes]:
        points = self._centres.points(batch)
        return _where_finite(_items(points), points, np.arange(len(batch)))

    def _functions(self, batch: Batch) -> list[bytes]:
        forms = self._outputs.of_outputs(batch)
        parts = zip(_items(forms[..., :-1]), _items(forms[..., -1]), strict=True)
        return _where_finite(list(map(b'{"weights":%b,"biases":%b}'.__mod__, parts)), forms, np.arange(len(batch)))

    def _inequalities(self, batch: Batch) -> list[bytes]:
        rows, forms, strict, neurons = self._fenced.inequalities(batch)
        endings = self._endings[strict.astype(int), neurons].tolist()
        parts = zip(_items(forms[:, :-1]), _items(forms[:, -1]), endings, strict=True)
        each = list(map(b'{"weights":%b,"bias":%b,%b}'.__mod__, parts))
        starts = np.searchsorted(rows, np.arange(len(batch) + 1)).tolist()
        return _where_finite([b"[%b]" % b",".join(each[a:b]) for a, b in pairwise(starts)], forms, rows)

    @cached_property
    def _endings(self) -> Array:
        names = [*(b"%d" % neuron for neuron in range(self.problem.neurons)), b"null"]
        return np.array(
            [[b'"strict":%b,"neuron":%b' % (s, name) for name in names] for s in (b"false", b"true")], object
        )

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self.problem, self.engine)

    @cached_property
    def _outputs(self) -> Functions:
        return Functions(self.problem)

    @cached_property
    def _fenced(self) -> Fenced:
        return Fenced(self.problem, self.engine)


def _items(array: Array) -> list[bytes]:
    """The JSON text of each item along the first axis. One call formats them all."""
    if not len(array):
        return []
    text = orjson.dumps(np.ascontiguousarray(array + 0), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]  # + 0 drops -0.0
    closing, opening = b"]" * (array.ndim - 1), b"[" * (array.ndim - 1)
    return text.replace(closing + b"," + opening, closing + b"\n" + opening).split(b"\n")


def _where_finite(texts: list[bytes], numbers: Array, rows: Array) -> list[bytes]:
    """Empty the texts in those `rows` whose `numbers` are not all finite."""
    for row in rows[np.nonzero(~np.isfinite(numbers))[0]]:
        texts[row] = b""
    return texts


def _nearest(value: mpq) -> float | orjson.Fragment:
    """A float, or as many digits if the number is outside their range. JSON itself has no range."""
    (near,) = rounded(np.array([value], object)).tolist()
    if near == near:
        return float(near)
    return orjson.Fragment(f"{Context(17).divide(int(value.numerator), int(value.denominator)):e}")
