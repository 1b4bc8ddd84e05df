"""The exact comparison of many patterns' affine functions, or of their linear parts, by their residues."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.problem import Problem
from pspace.search.modular import Block, ModularCircuit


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
        """The neurons that have a path of non-zero slopes to an output."""
        sources = self._circuit.sources
        live = np.zeros((len(bits), sources + self._circuit.neurons), bool)
        passing = np.ones((len(bits), self._circuit.output.width), bool)
        for stage, blocks in zip(reversed(self._circuit.stages), reversed(self._links), strict=True):
            if stage is not self._circuit.output:
                own = slice(stage.first, stage.first + stage.width)
                passing = live[:, sources:][:, own] & (bits[:, own] | stage.off_gains.astype(bool))
            for nodes, links in blocks:
                live[:, nodes] |= passing.any(axis=1, keepdims=True) if links.all() else passing @ links
        return live[:, sources:]

    @cached_property
    def _links(self) -> list[list[Block]]:
        """Where each stage reads neurons."""
        every = (self._modular.blocks(each, np.ones(len(each.weights.rows), bool)) for each in self._circuit.stages)
        return [[block for block in blocks if block.nodes.start >= self._circuit.sources] for blocks in every]
