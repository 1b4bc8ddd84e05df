"""Records a forward pass as weighted sums and neurons, and folds it exactly into a Network.

Every number that the pass computes has an id, and a tensor is an array of ids, so reshaping and slicing cost nothing.
Nothing is multiplied out before `Tracer.network`: a model past the limits is refused at once, and what no output
reads is left out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pspace.errors import InputError
from pspace.matrix import Matrix, common_denominator
from pspace.network import Layer, Network
from pspace.rationals import Array, vector
from pspace.readers.forms import Forms
from pspace.readers.limits import check_weights

ONE = 0  # the id of the constant 1. The inputs follow it, and a negative id stands for no number.
_UNIT = np.array(1)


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
    """The sums of ``weights * taps`` along the last axis: as they are, through neurons, or through `squash`."""

    taps: Array
    weights: Array
    reads: list[int]
    slopes: Array | None = None
    squash: str | None = None


class Tracer:
    """One forward pass, which starts from `inputs`."""

    def __init__(self, shapes: Sequence[Sequence[int]]) -> None:
        if not shapes or any(length < 1 for shape in shapes for length in shape):
            raise InputError("the model has no inputs")
        self._terms = sum(map(math.prod, shapes))
        check_weights(self._terms)
        self._starts = [0, 1 + self._terms]  # step k gives the ids from starts[k] on, and step 0 gives the inputs
        self._steps: dict[int, _Step] = {}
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
        return self._record(taps, finite(weights))

    def neurons(self, before: Tensor, slopes: Array) -> Tensor:
        """One new layer, with a neuron for each entry."""
        if not before.size:
            return before
        return self._record(before.ids[..., None], slopes=np.broadcast_to(finite(slopes), before.shape))

    def squashed(self, before: Tensor, name: str) -> Tensor:
        """The result of a function that is not piecewise linear. It may be an output, but nothing may read it."""
        return self._record(before.ids[..., None], squash=name)

    def network(self, outputs: Sequence[Tensor | Array]) -> Network:
        """The network that gives the entries of `outputs`, one tensor after another."""
        ids = np.concatenate([self.ids_of(output).ravel() for output in outputs])
        set_aside = self._set_aside(ids)
        last = _Step(ids[:, None], _UNIT, self._makers(ids))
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
                hidden.append(forms[number].layer(nodes, vector(step.slopes.flat) if step.slopes.any() else ()))
                forms[number] = Forms.of_nodes(nodes, step.slopes.size)
                nodes += step.slopes.size
            for read in step.reads:
                if last_reader[read] == number:
                    del forms[read]
        output = self._folded(last, forms).layer(nodes, ())
        return Network(inputs, tuple(hidden), output, tuple(self._notes), set_aside)

    def _record(
        self, taps: Array, weights: Array = _UNIT, slopes: Array | None = None, squash: str | None = None
    ) -> Tensor:
        shape = np.broadcast_shapes(taps.shape, weights.shape)
        self._terms += max(math.prod(shape), math.prod(shape[:-1]))
        check_weights(self._terms)
        reads = self._makers(taps)
        for read in reads:
            if read and (name := self._steps[read].squash):
                raise _not_at_the_end(name)
        self._steps[len(self._starts) - 1] = _Step(taps, weights, reads, slopes, squash)
        self._starts.append(self._starts[-1] + math.prod(shape[:-1]))
        return Tensor(self, np.arange(*self._starts[-2:]).reshape(shape[:-1]))

    def _maker(self, ids: Array) -> Array:
        """The step that gave each id, or -1."""
        return np.searchsorted(self._starts, ids, side="right") - 1

    def _makers(self, ids: Array) -> list[int]:
        return [int(step) for step in np.flatnonzero(np.bincount(self._maker(ids).ravel() + 1)[1:])]

    def _set_aside(self, ids: Array) -> str | None:
        squashed: dict[str, list[int]] = {}
        for number in self._makers(ids):
            if number and (name := self._steps[number].squash):
                places = np.flatnonzero(self._maker(ids) == number)
                if "Softmax" in name and len(set(ids[places])) < self._steps[number].taps.size:
                    raise _not_at_the_end(name)
                squashed.setdefault(name, []).extend(places.tolist())
        text = " and ".join(
            name if len(places) == len(ids) else f"{name} on outputs {sorted(places)}"
            for name, places in squashed.items()
        )
        if text:
            self.note(f"the last {text} is set aside: the regions are those of the network before it")
        return text or None

    def _folded(self, step: _Step, forms: dict[int, Forms]) -> Forms:
        numerators, denominator = common_denominator(step.weights.ravel())
        taps, places = np.broadcast_arrays(step.taps, np.arange(step.weights.size).reshape(step.weights.shape))
        count, width = math.prod(taps.shape[:-1]), taps.shape[-1]
        makers = np.where(numerators.astype(bool)[places], self._maker(step.taps), -1)
        terms = []
        for read in step.reads:
            kept, (start, stop) = makers == read, self._starts[read : read + 2]
            rows, columns = np.flatnonzero(kept) // width, taps[kept] - start
            terms.append(
                (Matrix((count, stop - start), rows, columns, numerators[places[kept]], denominator), forms[read])
            )
        return Forms.sum_of_products(count, terms)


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
