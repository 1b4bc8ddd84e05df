"""The exact comparison of many patterns' affine functions, or of their linear parts, by their residues."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import bit_rows, packed_rows
from pspace.model.problem import Problem
from pspace.search.modular import ModularCircuit

ALL = np.uint64(2**64 - 1)


class Residues:
    """Fingerprints, which tell most functions apart quickly, and exact keys, which tell all apart.

    With `linear`, functions that differ by a constant count as one.
    """

    def __init__(self, problem: Problem, *, linear: bool = False) -> None:
        self._circuit, self._modular, self._linear = problem.circuit, problem.derived(ModularCircuit), linear

    def fingerprints(self, words: Array) -> Array:
        return self._modular.fingerprints(words, linear=self._linear)

    def exact(self, words: Array) -> Iterator[Array]:
        """Runs of rows, one for each pattern, that are equal just when the functions are."""
        for found in self._modular.output_residues(words):
            yield (found[..., :-1] if self._linear else found).reshape(len(found), -1)

    def changes(self, words: Array, asked: Array) -> Array:
        """For each of the rows `asked`, in order, whether the next row has another function."""
        found, bits = np.zeros(len(asked), bool), self._modular.bits
        for part in self._modular.parts(len(asked), 1):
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

    def _live(self, bits: Array) -> Array:
        """The neurons that have a path of non-zero slopes to an output. Inside, a word holds 64 patterns' bits."""
        on = packed_rows(bits.T).view(np.uint64)
        live, passing = np.zeros_like(on), np.full((self._circuit.output.width, on.shape[1]), ALL)
        for stage, (read, starts, readers) in zip(reversed(self._circuit.stages), reversed(self._links), strict=True):
            if stage is not self._circuit.output:
                own = slice(stage.first, stage.first + stage.width)
                passing = live[own] & (on[own] | ALL * stage.off_gains.astype(bool)[:, None])
            if len(read):
                live[read] |= np.bitwise_or.reduceat(passing[readers], starts)
        return bit_rows(live.view(np.uint8), len(bits)).T.view(bool)

    @cached_property
    def _links(self) -> list[tuple[Array, Array, Array]]:
        """For each stage: the neurons that it reads, and where each one's readers start in a list of them all."""
        found = []
        for stage in self._circuit.stages:
            order = np.argsort(stage.reads.columns)
            read, starts = np.unique(stage.reads.columns[order], return_index=True)
            dense = len(order) == stage.width * len(read)  # then one list serves all
            found.append(
                (read, starts[:1], np.arange(stage.width)) if dense else (read, starts, stage.reads.rows[order])
            )
        return found
