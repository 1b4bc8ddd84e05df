"""What would have to be true of the neurons in which two networks differ, for the networks to be the same."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.decide.merge import NEVER_OFF, NEVER_ON, Fact, Merged, Merger
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array


class Clause(NamedTuple):
    """At least one of the `neurons` is `on`, or if that is false, off."""

    neurons: tuple[int, ...]
    on: bool = True


class Guess(NamedTuple):
    """A fact about a neuron of some `layer`, which holds on every region but those that meet all the `exceptions`."""

    layer: int
    neuron: int
    fact: Fact
    exceptions: tuple[Clause, ...]


def guesses(merger: Merger, merged: Merged, differing: Array, samples: Array) -> list[Guess]:
    """That each differing neuron has a twin, or else one sign. `samples` has the pre-activations at some points."""
    found = []
    for layer, span in enumerate(merged.spans):
        single = [neuron for neuron in span if differing[neuron] and merged.atoms[neuron] not in merger.facts]
        for pair in _lookalikes(single, samples):
            if twin := _twin(merged, layer, *pair):
                found.append(twin)
                single = [neuron for neuron in single if neuron not in pair]
        for neuron in single:
            found.append(Guess(layer, neuron, NEVER_ON, (Clause((neuron,)),)))
            found.append(Guess(layer, neuron, NEVER_OFF, (Clause((neuron,), on=False),)))
    return found


def _lookalikes(neurons: list[int], samples: Array) -> list[tuple[int, int]]:
    """Pairs whose samples are all but proportional, and closer to each other than to any third."""
    if len(neurons) < 2:
        return []
    with np.errstate(all="ignore"):
        directions = np.nan_to_num(samples[neurons] / np.linalg.norm(samples[neurons], axis=1, keepdims=True))
        cosines = directions @ directions.T - 2 * np.identity(len(neurons))
    nearest = cosines.argmax(axis=1)
    return [
        (neurons[k], neurons[other])
        for k, other in enumerate(nearest)
        if k < other and nearest[other] == k and cosines[k, other] > 1 - 1e-6
    ]


def _twin(merged: Merged, layer: int, first: int, second: int) -> Guess | None:
    """That `second` is a multiple of `first`, if their forms are, but for their weights on some neurons."""
    ours, theirs = (_entries(merged.hidden[layer], neuron - merged.spans[layer].start) for neuron in (first, second))
    ratios = Counter(mpq(theirs[column], ours[column]) for column in ours.keys() & theirs.keys())
    ratio = max(ratios, key=ratios.__getitem__, default=mpq(0))
    unlike = sorted(column for column in ours | theirs if theirs.get(column, 0) - ratio * ours.get(column, 0))
    if ratio <= 0 or unlike[0] < merged.sources:
        return None
    causes = Clause(tuple(column - merged.sources for column in unlike))
    return Guess(layer, second, Fact(0, ratio, int(merged.atoms[first])), (causes, Clause((first, second))))


def _entries(forms: Matrix, row: int) -> dict[int, int]:
    start, stop = np.searchsorted(forms.rows, [row, row + 1])
    return dict(zip(forms.columns[start:stop].tolist(), forms.numerators[start:stop], strict=True))


def meeting(clauses: tuple[Clause, ...], on: Array) -> Array:
    """Which columns of a table of bits, with a row for each neuron, meet all the clauses."""
    return np.asarray(np.all([(on[list(clause.neurons)] == clause.on).any(axis=0) for clause in clauses], axis=0))
