"""The exact comparison of many patterns' affine functions, or of their linear parts, by their residues."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.geometry.columns import output_sums
from pspace.geometry.fallback import EXACT_ROWS
from pspace.model.patterns import bit_rows, packed_of, packed_rows, words_of
from pspace.model.problem import Problem
from pspace.search.folded_circuits import FoldedCircuits, keeps_operators, stand_ins
from pspace.search.modular import ModularCircuit

ALL = np.uint64(2**64 - 1)


class Residues:
    """Fingerprints, which tell most functions apart quickly, and exact keys, which tell all apart.

    With `linear`, functions that differ by a constant count as one.
    """

    def __init__(self, problem: Problem, *, linear: bool = False) -> None:
        self._problem, self._modular, self._linear = problem, problem.derived(ModularCircuit), linear

    def fingerprints(self, words: Array) -> Array:
        problem, fingerprinter = self._problem, self._modular.fingerprinter
        if not keeps_operators(problem):
            return self._modular.fingerprints(words, linear=self._linear)
        found, left, packed = np.zeros(len(words), np.uint64), np.ones(len(words), bool), packed_of(words)
        for rows, stand_in, small in stand_ins(problem, packed):
            modular = problem.derived(FoldedCircuits).for_fingerprints(stand_in)
            found[rows], left[rows] = modular.fingerprints(words_of(small), linear=self._linear), False
        if left.any():
            fingerprinter = fingerprinter.without_constant() if self._linear else fingerprinter
            found[left] = fingerprinter.fingerprints(output_sums(problem, packed[left]))
        return found

    def exact(self, words: Array) -> Iterator[Array]:
        """Runs of rows, one for each pattern, that are equal just when the functions are."""
        is_large = len(words) and keeps_operators(self._problem)
        for found in (self._reduced_sums if is_large else self._modular.output_residues)(words):
            yield (found[..., :-1] if self._linear else found).reshape(len(found), -1)

    def changes(self, words: Array, asked: Array) -> Array:
        """For each of the rows `asked`, in order, whether the next row has another function."""
        found, bits = np.zeros(len(asked), bool), self._modular.bits
        for part in self._modular.parts(len(asked), 1, least=64):
            # The function depends on the live neurons alone, and which are live depends on later live ones alone.
            ours, theirs = words[asked[part]], words[asked[part] + 1]
            found[part] = (bits(ours ^ theirs) & self._live(bits(ours))).any(axis=1)
        needed = np.zeros(len(words), bool)
        needed[asked[found]] = needed[asked[found] + 1] = True
        changed: list[Any] = [found[:0]]
        last: list[Array] = []
        for keys in self.exact(words[needed]):
            changed.append(np.diff(np.concatenate([*last, keys]), axis=0).any(axis=1))
            last = [keys[-1:]]
        found[found] = np.concatenate(changed)[np.cumsum(needed)[asked[found]] - 1]
        return found

    def _reduced_sums(self, words: Array) -> Iterator[Array]:
        """The `output_residues`, from the exact forms."""
        primes = np.array(self._modular.deciding_primes(slice(self._problem.neurons, None)), object)
        for start in range(0, len(words), EXACT_ROWS):
            sums = output_sums(self._problem, packed_of(words[start : start + EXACT_ROWS]))
            yield (sums[:, None] % primes[:, None, None]).astype(np.int64)

    def _live(self, bits: Array) -> Array:
        """The neurons that have a path of non-zero slopes to an output. Inside, a word holds 64 patterns' bits."""
        on, (outputs, *hidden) = packed_rows(bits.T).view(np.uint64), self._problem.derived(_backwards)
        live = np.zeros_like(on)
        live[outputs.read] = outputs.readers.reached(np.full((outputs.readers.shape[1], on.shape[1]), ALL))
        for readers, read, own, leaks in hidden:
            live[read] |= readers.reached(live[own] & (on[own] | leaks))
        return bit_rows(live.view(np.uint8), len(bits)).T.view(bool)


class _Links(NamedTuple):
    """A layer's weights on the neurons that it may `read`, transposed. Its `own` neurons that leak have a full word."""

    readers: Matrix
    read: slice
    own: slice
    leaks: Array


def _backwards(problem: Problem) -> list[_Links]:
    network, found = problem.searched, []
    for layer in (network.output, *reversed(network.hidden)):
        start, stop = max(layer.weights.first_column, network.inputs), layer.weights.shape[1]
        read, leaks = slice(start - network.inputs, stop - network.inputs), np.array(layer.slopes or [0], bool)
        own = slice(read.stop, read.stop + layer.width)
        found.append(_Links(layer.weights.column_range(start, stop).transposed(), read, own, ALL * leaks[:, None]))
    return found
