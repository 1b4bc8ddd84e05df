"""Records a forward pass as weighted sums and neurons, and folds it exactly into a Network.

Every number that the pass computes has an id, and a tensor is an array of ids, so reshaping and slicing cost nothing.
Nothing is multiplied out before `Tracer.network`: a model past the limits is refused at once, and what no output
reads is left out.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.convolution import Convolution
from pspace.exact.integers import scaled_to_integers
from pspace.exact.matrix import Matrix, common_denominator
from pspace.exact.rationals import Array, rational, vector
from pspace.formats.limits import check_convolved, check_weights
from pspace.formats.tracing.sums import Forms
from pspace.model.maxima import Maxima
from pspace.model.network import Layer, Network, Squash
from pspace.support.errors import InputError

ONE = 0  # the id of the constant 1. The inputs follow it, and a negative id stands for no number.
_UNIT = np.array(1)
LARGE_CONVOLUTION = 1 << 16  # products. One with fewer is written out as a sparse matrix


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array of numbers that depend on the input."""

    tracer: "Tracer"
    ids: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    @property
    def ndim(self) -> int:
        return self.ids.ndim

    @property
    def size(self) -> int:
        return self.ids.size


@dataclass(frozen=True, eq=False)
class _Step:
    """The sums of ``weights * taps`` along the last axis: as they are, or through neurons."""

    taps: Array
    weights: Array
    reads: list[int]
    slopes: Array | None = None
    maxima: Maxima | None = None


class _Squashed(NamedTuple):
    """The number ``scale * y + shift``, where y has the id `origin` and is the result of the function `name`."""

    name: str
    origin: int
    group: int | None = None  # the first id among those that a Softmax takes together
    scale: mpq = mpq(1)
    shift: mpq = mpq(0)

    @property
    def is_complement(self) -> bool:
        """One minus a Sigmoid is the Sigmoid of the negative, as in a binary classifier's first probability."""
        return self.name == "Sigmoid" and (self.scale, self.shift) == (mpq(-1), mpq(1))

    @property
    def title(self) -> str:
        is_plain = (self.scale, self.shift) == (mpq(1), mpq(0))
        return self.name if is_plain or self.is_complement else f"scaled {self.name}"


class Tracer:
    """One forward pass, which starts from `inputs`. With `scaled_ends`, a squashed number may be scaled and shifted.

    With `relus_only`, a maximum of any number of entries is made of ReLUs.
    """

    def __init__(self, shapes: Sequence[Sequence[int]], scaled_ends: bool = False, relus_only: bool = False) -> None:
        if not shapes or any(length < 1 for shape in shapes for length in shape):
            raise InputError("the model has no inputs")
        self._terms = sum(map(math.prod, shapes))
        check_weights(self._terms)
        self._starts = [0, 1 + self._terms]  # step k gives the ids from starts[k] on, and step 0 gives the inputs
        self._steps: dict[int, _Step] = {}
        self._convolutions: set[_Step] = set()  # the large ones
        self._products = 0  # that those take
        self._scaled_ends, self.relus_only = scaled_ends, relus_only
        self._squashed: dict[int, _Squashed] = {}
        self._notes: list[str] = []
        ends = np.cumsum([1, *map(math.prod, shapes)])
        self.inputs = [
            Tensor(self, np.arange(*span).reshape(shape)) for span, shape in zip(pairwise(ends), shapes, strict=True)
        ]

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)

    def ids_of(self, value: Tensor | Array) -> Array:
        """The ids of a tensor, or new ones for constants."""
        return value.ids if isinstance(value, Tensor) else self.sums(np.array([ONE]), value[..., None]).ids

    def sums(self, taps: Array, weights: Array = _UNIT) -> Tensor:
        """The sums along the last axis of the numbers with the ids `taps`, times `weights`. The two broadcast."""
        result = self._record(taps, finite(weights))
        if self._squashed and (read := np.isin(taps, list(self._squashed))).any():
            read, taps, weights = np.broadcast_arrays(read, taps, weights)
            for place in map(tuple, np.argwhere(read.any(-1))):
                self._squashed[int(result.ids[place])] = self._scaled(taps[place], weights[place])
        return result

    def convolution(self, taps: Array, filters: Array) -> Tensor:
        """Like `sums`, for taps with the axes (groups, 1, positions, k) and filters with (groups, filters, 1, k)."""
        if filters.size * taps.shape[2] < LARGE_CONVOLUTION or self._squashed or (taps < 0).all():
            return self.sums(taps, filters)
        used = (taps >= 0).any(axis=(0, 1, 2))
        taps, filters = taps[..., used], finite(filters)[..., used]
        result = self._record(taps, filters, numbers=taps.size + filters.size + filters[..., 0].size * taps.shape[2])
        self._convolutions.add(self._steps[len(self._starts) - 2])
        self._products += filters.size * taps.shape[2]
        check_convolved(self._products)
        return result

    def neurons(self, before: Tensor, slopes: Array) -> Tensor:
        """One new layer, with a neuron for each entry."""
        if not before.size:
            return before
        return self._record(self._unsquashed(before), slopes=np.broadcast_to(finite(slopes), before.shape))

    def maxima(self, taps: Array) -> Tensor:
        """One new layer, with a unit for the ids along each last axis. Constants go last, so that they win a tie."""
        fixed = [number for number, step in self._steps.items() if step.taps.shape == (1,) and step.taps[0] == ONE]
        taps = np.take_along_axis(taps, np.isin(self._maker(taps), fixed).argsort(kind="stable"), -1)
        present, nodes = taps >= 0, np.full(taps.shape, -1)
        nodes[present] = self.neurons(Tensor(self, taps[present]), np.array(0)).ids
        if taps.size:
            number = len(self._starts) - 2
            self._steps[number] = replace(self._steps[number], maxima=Maxima.of_sizes(present.sum(-1).ravel()))
        return self.sums(nodes)

    def squashed(self, before: Tensor, name: str, axes: tuple[int, ...]) -> Tensor:
        """The result of a function that is not piecewise linear. It may be an output, but feeds no neuron."""
        result = self._record(self._unsquashed(before))
        firsts = np.broadcast_to(result.ids.min(axes, keepdims=True, initial=self._starts[-1]), result.shape)
        for origin, first in zip(result.ids.ravel().tolist(), firsts.ravel().tolist(), strict=True):
            self._squashed[origin] = _Squashed(name, origin, first if "Softmax" in name else None)
        return result

    def network(self, outputs: Sequence[Tensor | Array]) -> Network:
        """The network that gives the entries of `outputs`, one tensor after another."""
        ids = np.concatenate([self.ids_of(output).ravel() for output in outputs])
        ends = {place: self._squashed[output] for place, output in enumerate(ids.tolist()) if output in self._squashed}
        set_aside, signs = self._set_aside(ends, len(ids)), np.ones((len(ids), 1), int)
        for place, end in ends.items():
            ids[place], signs[place] = end.origin, -1 if end.is_complement else 1
        last = _Step(ids[:, None], signs, self._makers(ids))
        last_reader = dict.fromkeys(last.reads, len(self._starts))
        for number in reversed(self._steps):
            if number in last_reader:
                last_reader.update({read: number for read in self._steps[number].reads if read not in last_reader})

        inputs = nodes = self._starts[1] - 1
        forms = {0: Forms.of_sources(inputs)}
        hidden: list[Layer] = []
        for number in sorted(last_reader.keys() - {0}):
            step = self._steps[number]
            forms[number] = self._folded(step, forms)
            if step.slopes is not None:
                tops, bottom = common_denominator(step.slopes.ravel())
                layer = forms[number].layer(nodes, tuple(mpq(top, bottom) for top in tops) if tops.any() else ())
                hidden.append(replace(layer, maxima=step.maxima))
                forms[number] = Forms.of_nodes(nodes, step.slopes.size)
                nodes += step.slopes.size
            for read in step.reads:
                if last_reader[read] == number:
                    del forms[read]
        output = self._folded(last, forms).layer(nodes, ())
        return Network(inputs, tuple(hidden), output, tuple(self._notes), set_aside, squashes=_squashes(ends, len(ids)))

    def _record(self, taps: Array, weights: Array = _UNIT, slopes: Array | None = None, *, numbers: int = 0) -> Tensor:
        shape = np.broadcast_shapes(taps.shape, weights.shape)
        self._terms += numbers or max(math.prod(shape), math.prod(shape[:-1]))
        check_weights(self._terms)
        self._steps[len(self._starts) - 1] = _Step(taps, weights, self._makers(taps), slopes)
        self._starts.append(self._starts[-1] + math.prod(shape[:-1]))
        return Tensor(self, np.arange(*self._starts[-2:]).reshape(shape[:-1]))

    def _maker(self, ids: Array) -> Array:
        """The step that gave each id, or -1."""
        return np.searchsorted(self._starts, ids, side="right") - 1

    def _makers(self, ids: Array) -> list[int]:
        return [int(step) for step in np.flatnonzero(np.bincount(self._maker(ids).ravel() + 1)[1:])]

    def _unsquashed(self, before: Tensor) -> Array:
        """The taps of a step that takes each entry as it is."""
        if self._squashed and (read := before.ids[np.isin(before.ids, list(self._squashed))]).size:
            raise _not_at_the_end(self._squashed[read[0]].name)
        return before.ids[..., None]

    def _scaled(self, taps: Array, weights: Array) -> _Squashed:
        """A sum that reads a squashed number. Unless it is one-to-one in that number alone, it has other regions."""
        terms = [
            (tap, weight) for tap, weight in zip(taps.tolist(), vector(weights), strict=True) if weight and tap >= 0
        ]
        first = next(self._squashed[tap] for tap in [*dict(terms), *taps.tolist()] if tap in self._squashed)
        scale = shift = mpq(0)
        for tap, weight in terms:
            if (term := self._squashed.get(tap)) and term.origin == first.origin:
                scale, shift = scale + weight * term.scale, shift + weight * term.shift
            elif (value := self._constant(tap)) is not None:
                shift += weight * value
            else:
                raise _not_at_the_end(first.name)
        if not scale or not self._scaled_ends:
            raise _not_at_the_end(first.name)
        return first._replace(scale=scale, shift=shift)

    def _constant(self, tap: int) -> mpq | None:
        """The value of an id that `ids_of` gave to a constant."""
        step = self._steps.get(number := bisect_right(self._starts, tap) - 1)
        if step is None or step.taps.shape != (1,) or step.taps[0] != ONE:
            return None
        return rational(step.weights.flat[tap - self._starts[number]])

    def _set_aside(self, ends: dict[int, _Squashed], outputs: int) -> str | None:
        squashed: dict[str, list[int]] = {}
        for place, end in sorted(ends.items(), key=lambda item: item[1].origin):
            squashed.setdefault(end.title, []).append(place)
        origins = np.unique([end.origin for end in ends.values()])
        for number, count in zip(*np.unique(self._maker(origins), return_counts=True), strict=True):
            name = self._squashed[self._starts[number]].name
            if "Softmax" in name and count < self._steps[number].taps.size:
                raise _not_at_the_end(name)
        text = " and ".join(
            name if len(places) == outputs else f"{name} on outputs {sorted(places)}"
            for name, places in squashed.items()
        )
        if text:
            self.note(f"the last {text} is set aside: the regions are those of the network before it")
        return text or None

    def _folded(self, step: _Step, forms: dict[int, Forms]) -> Forms:
        if step in self._convolutions:
            return self._convolved(step, forms)
        numerators, denominator = common_denominator(step.weights.ravel())
        taps, places = np.broadcast_arrays(step.taps, np.arange(step.weights.size).reshape(step.weights.shape))
        count, width = math.prod(taps.shape[:-1]), taps.shape[-1]
        makers = np.where(numerators.astype(bool)[places], self._maker(step.taps), -1)
        terms = []
        for read in step.reads:
            kept, (start, stop) = makers == read, self._starts[read : read + 2]
            rows, columns = np.flatnonzero(kept) // width, taps[kept] - start
            # Two taps may read one place, as at the edge of a resized image.
            weights = Matrix.summing((count, stop - start), rows, columns, numerators[places[kept]], denominator)
            terms.append((weights, forms[read]))
        return Forms.sum_of_products(count, terms)

    def _convolved(self, step: _Step, forms: dict[int, Forms]) -> Forms:
        read = np.flatnonzero(np.bincount(step.taps[step.taps >= 0]))
        taps = np.where(step.taps < 0, -1, np.searchsorted(read, step.taps))[:, 0].swapaxes(1, 2)
        filters, denominator = scaled_to_integers(step.weights[:, :, 0])
        convolution = Convolution(filters, denominator, taps.astype(np.int32, order="C"), self._products)
        return self._folded(_Step(read[:, None], _UNIT, step.reads), forms).convolved(convolution)


def _squashes(ends: dict[int, _Squashed], outputs: int) -> tuple[Squash, ...]:
    members: dict[int, dict[int, int]] = {}
    for place, end in ends.items():
        if end.group is not None:
            members.setdefault(end.group, {}).setdefault(end.origin, place)
    groups: dict[int | None, tuple[int, ...]] = {group: tuple(places.values()) for group, places in members.items()}
    found = {
        place: Squash(end.name)
        if end.is_complement
        else Squash(end.name, end.scale, end.shift, groups.get(end.group, ()))
        for place, end in ends.items()
    }
    return tuple(found.get(place, Squash()) for place in range(outputs)) if ends else ()


def finite(values: Array) -> Array:
    """`values`, if all of them are finite real numbers."""
    if values.dtype.kind not in "iufO":
        raise InputError(f"values of the type {values.dtype} are not real numbers")
    check_weights(values.size)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"a weight is {values[~np.isfinite(values)][0]}; the training may have diverged")
    return values


def _not_at_the_end(name: str) -> InputError:
    return InputError(
        f"it goes on from a {name}, which is not piecewise linear and can be set aside only at the very end; "
        f"cut the model off before the {name}"
    )
