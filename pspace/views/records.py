"""Regions as lines of JSON."""

from collections.abc import Iterator, Sequence
from decimal import Context
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from gmpy2 import mpq

from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.domain_layer import DomainLayer
from pspace.geometry.walls import walls
from pspace.model.patterns import bit_counts, first_bits, packed_rows
from pspace.model.problem import Problem
from pspace.views import exact
from pspace.views.floats import rounded
from pspace.views.geometry import Centres, InputForms

FIELDS = ("pattern", "dimension", "interior_point", "inequalities", "function")
CHUNK_NUMBERS = 1 << 18
EXACT_COST = 256  # the floats that take as long as one exact number


class Records:
    """Writes the `fields` of a problem's regions, after the number of the domain's `part` if it has one."""

    def __init__(self, problem: Problem, fields: Sequence[str], *, floats: bool, part: int | None) -> None:
        self.problem, self.fields, self.floats = problem, fields, floats
        members = [f'"part":{part}'] * (part is not None) + [f'"{field}":%b' for field in fields]
        self._template = ("{" + ",".join(members) + "}\n").encode()

    def lines(self, batch: Batch) -> Iterator[bytes]:
        """The lines of a batch, in pieces of bounded size."""
        network = self.problem.network
        numbers = network.neurons // 8 + 8
        if not {"pattern", "dimension"}.issuperset(self.fields):
            numbers += (network.inputs + 1) * (network.outputs + 2 * self.problem.dimension)
            numbers *= 1 if self.floats else EXACT_COST
        step = 1 + CHUNK_NUMBERS // numbers
        for start in range(0, len(batch), step):
            part = batch[start : start + step]
            columns = [self._column(part, field) for field in self.fields]
            yield b"".join(map(self._template.__mod__, zip(*columns, strict=True)))

    def _column(self, batch: Batch, field: str) -> list[bytes]:
        if field == "pattern":
            quotes = np.full((len(batch), 1), ord('"'), np.uint8)
            letters = np.hstack([quotes, batch.patterns + ord("0"), quotes])
            return list(letters.view(f"S{letters.shape[1]}")[:, 0].tolist())
        if field == "dimension":
            return _items(batch.dimensions)
        texts = np.full(len(batch), b"", object)
        proper = batch.dimensions == self.problem.dimension
        if self.floats and proper.any():
            texts[proper] = self._float_texts(batch.proper(), field)
        left = texts == b""
        for rows, values in ((left & proper, _of_proper), (left & ~proper, _by_region)):
            if rows.any():
                texts[rows] = [self._text(value, field) for value in values(batch[rows], field)]
        return list(texts.tolist())

    def _text(self, value: Any, field: str) -> bytes:
        if field == "function":
            value = value._asdict()
        elif field == "inequalities":
            value = [inequality._asdict() for inequality in value]
        return orjson.dumps(value, default=_nearest if self.floats else str)

    def _float_texts(self, batch: Batch, field: str) -> list[bytes]:
        """A text for each proper region, or an empty one where floats abstain."""
        rows = np.arange(len(batch))
        if field == "interior_point":
            numbers = self._centres.points(batch)
            texts = _items(numbers)
        elif field == "function":
            numbers = self._forms.of_outputs(batch)
            parts = zip(_items(numbers[..., :-1]), _items(numbers[..., -1]), strict=True)
            texts = list(map(b'{"weights":%b,"biases":%b}'.__mod__, parts))
        else:
            layered, rows, nodes, names, strict = _all_facets(batch)
            numbers = self._layered_forms.of_nodes(layered, rows, nodes) * layered.signs(rows, nodes)
            endings = self._endings[strict.astype(int), np.minimum(names, self.problem.neurons)].tolist()
            members = zip(_items(numbers[:, :-1]), _items(numbers[:, -1]), endings, strict=True)
            each = list(map(b'{"weights":%b,"bias":%b,%b}'.__mod__, members))
            starts = np.searchsorted(rows, np.arange(len(batch) + 1)).tolist()
            texts = [b"[%b]" % b",".join(each[start:stop]) for start, stop in pairwise(starts)]
        for row in rows[np.nonzero(~np.isfinite(numbers))[0]]:
            texts[row] = b""
        return texts

    @cached_property
    def _endings(self) -> Array:
        names = [*(b"%d" % neuron for neuron in range(self.problem.neurons)), b"null"]
        return np.array([[b'"strict":%b,"neuron":%b' % (s, n) for n in names] for s in (b"false", b"true")], object)

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self.problem)

    @cached_property
    def _forms(self) -> InputForms:
        return InputForms(self.problem)

    @cached_property
    def _layered_forms(self) -> InputForms:
        no_patterns = np.zeros((0, self.problem.neurons), np.uint8)
        return InputForms(self.problem.derived(DomainLayer).around(self.problem, no_patterns)[0])


def _all_facets(batch: Batch) -> tuple[Batch, Array, Array, Array, Array]:
    """The facets of proper regions, those on the domain's boundary too, by row and then as in `Region.inequalities`.

    It gives the regions in the layered problem. Then for each facet come its row, the neuron there that makes it, that
    neuron's number among the old neurons followed by the domain's inequalities, and whether it is strict.
    """
    layer = batch.problem.derived(DomainLayer)
    layered, added = Batch(*layer.around(batch.problem, batch.patterns), batch.dimensions), len(layer.sides)
    rows, nodes, masks = walls(layered.problem, layered.packed)
    # Of several inequalities for one facet, a strict one says most.
    masks = masks & packed_rows(layered.patterns * (np.arange(layered.problem.neurons) >= added))[rows]
    strict = bit_counts(masks) > 0
    nodes = np.where(strict, first_bits(masks), nodes)
    numbers = np.where(nodes < added, nodes + batch.problem.neurons, nodes - added)
    order = np.argsort(rows * layered.problem.neurons + numbers, kind="stable")
    return layered, rows[order], nodes[order], numbers[order], strict[order]


def _of_proper(batch: Batch, field: str) -> Iterator[Any]:
    return exact.interior_points(batch) if field == "interior_point" else _by_region(batch, field)


def _by_region(batch: Batch, field: str) -> Iterator[Any]:
    return (getattr(region, field) for region in batch)


def _items(array: Array) -> list[bytes]:
    """The JSON text of each item along the first axis. One call formats them all."""
    if not len(array):
        return []
    text = orjson.dumps(np.ascontiguousarray(array + 0), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]  # + 0 drops -0.0
    closing, opening = b"]" * (array.ndim - 1), b"[" * (array.ndim - 1)
    return text.replace(closing + b"," + opening, closing + b"\n" + opening).split(b"\n")


def _nearest(value: mpq) -> float | orjson.Fragment:
    """A float, or as many digits if the number is outside their range. JSON itself has no range."""
    (near,) = rounded(np.array([value], object)).tolist()
    if near == near:
        return float(near)
    return orjson.Fragment(f"{Context(17).divide(int(value.numerator), int(value.denominator)):e}")
