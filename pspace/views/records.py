"""Regions as lines of JSON."""

import math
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
from pspace.geometry.inequalities import Inequality
from pspace.geometry.walls import walls
from pspace.model.patterns import bit_counts, first_bits, packed_rows
from pspace.model.problem import Problem
from pspace.views.precision import InputFloats, rounded

FIELDS = ("pattern", "dimension", "interior_point", "inequalities", "function")
CHUNK_NUMBERS = 1 << 18
EXACT_COST = 256  # the floats that take as long as one exact number


class Records:
    """Writes the `fields` of a problem's regions, after the number of the domain's `part` if it has one."""

    def __init__(self, problem: Problem, fields: Sequence[str], *, floats: bool, part: int | None) -> None:
        self.problem, self.fields, self.floats = problem, fields, floats
        members = [f'"part":{part}'] * (part is not None) + [f'"{field}":%b' for field in fields]
        self._floats = InputFloats(problem)
        self._sides: dict[int, bytes] = {}
        self._template = ("{" + ",".join(members) + "}\n").encode()

    def lines(self, batch: Batch) -> Iterator[bytes]:
        """The lines of a batch, in pieces of bounded size."""
        network = self.problem.network
        facets = 2 * len(self.problem.axes) + 1 if "inequalities" in self.fields else 0  # axes may take long to find
        rows = {"interior_point": 1, "function": network.outputs, "inequalities": facets}
        numbers = network.neurons // 8 + 8
        if forms := sum(rows.get(field, 0) for field in self.fields):
            numbers = (numbers + (network.inputs + 1) * forms) * (1 if self.floats else EXACT_COST)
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
        if (left := texts == b"").any():
            texts[left] = [self._text(getattr(region, field), field) for region in batch[left]]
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
            numbers = self._floats.points(batch)
            texts = list(map(b"[%b]".__mod__, _items(numbers)))
        elif field == "function":
            numbers = self._floats.functions(batch)
            parts = zip(_items(numbers[..., :-1]), _items(numbers[..., -1]), strict=True)
            texts = list(map(b'{"weights":[[%b]],"biases":[%b]}'.__mod__, parts))
        else:
            owners, names, strict = _all_facets(batch)
            inner = names < self.problem.neurons
            rows, numbers = owners[inner], self._floats.walls(batch, owners[inner], names[inner])
            endings = self._endings[strict[inner].astype(int), names[inner]].tolist()
            members = zip(_items(numbers[:, :-1]), _items(numbers[:, -1]), endings, strict=True)
            placed = np.empty(len(names), object)
            placed[inner] = list(map(b'{"weights":[%b],"bias":%b,%b}'.__mod__, members))
            placed[~inner] = [self._side(name) for name in names[~inner].tolist()]
            each = placed.tolist()
            starts = np.searchsorted(owners, np.arange(len(batch) + 1)).tolist()
            texts = [b"[%b]" % b",".join(each[start:stop]) for start, stop in pairwise(starts)]
        for row in rows[np.flatnonzero(np.isnan(numbers)) // math.prod(numbers.shape[1:])]:
            texts[row] = b""
        return texts

    @cached_property
    def _endings(self) -> Array:
        names = [b"%d" % k for k in range(self.problem.network.neurons)] + [b"null"] * len(self.problem.required)
        return np.array([[b'"strict":%b,"neuron":%b' % (s, n) for n in names] for s in (b"false", b"true")], object)

    def _side(self, name: int) -> bytes:
        """The text of one of the domain's inequalities."""
        if name not in self._sides:
            form = self.problem.derived(DomainLayer).sides[name - self.problem.neurons, None]
            ((*weights, bias),) = self.problem.hull.lift_forms(form)
            self._sides[name] = orjson.dumps(Inequality(tuple(weights), bias, False, None)._asdict(), default=_nearest)
        return self._sides[name]


def _all_facets(batch: Batch) -> tuple[Array, Array, Array]:
    """The facets of proper regions, those on the domain's boundary too, by row and then as in `Region.inequalities`.

    Each has its row, its number among the neurons followed by the domain's inequalities, and whether it is strict. The
    batch's own facets do not say which neurons are zero on a side of the domain, and a strict one there takes it away.
    """
    layer = batch.problem.derived(DomainLayer)
    layered, added = Batch(*layer.around(batch.problem, batch.patterns), batch.dimensions), len(layer.sides)
    rows, nodes, masks = walls(layered.problem, layered.packed)
    # Of several inequalities for one facet, a strict one says most.
    maxima = layered.network.maxima
    senses = packed_rows(maxima.senses(layered.patterns)) if maxima else layered.packed
    masks = masks & (senses & packed_rows(np.arange(layered.problem.neurons)[None] >= added))[rows]
    strict = bit_counts(masks) > 0
    nodes = np.where(strict, first_bits(masks), nodes)
    numbers = np.where(nodes < added, nodes + batch.problem.neurons, nodes - added)
    order = np.argsort(rows * layered.problem.neurons + numbers, kind="stable")
    return rows[order], numbers[order], strict[order]


def _items(array: Array) -> list[bytes]:
    """The JSON text of each item along the first axis, less the brackets at its ends. One call formats them all."""
    if not len(array):
        return []
    text = orjson.dumps(np.ascontiguousarray(array + 0), option=orjson.OPT_SERIALIZE_NUMPY)  # + 0 drops -0.0
    return text[array.ndim : -array.ndim].split(b"]" * (array.ndim - 1) + b"," + b"[" * (array.ndim - 1))


def _nearest(value: mpq) -> float | orjson.Fragment:
    """A float, or as many digits if the number is outside their range. JSON itself has no range."""
    (near,) = rounded(np.array([int(value.numerator)], object), int(value.denominator)).tolist()
    if near == near:
        return float(near)
    return orjson.Fragment(f"{Context(17).divide(int(value.numerator), int(value.denominator)):e}")
