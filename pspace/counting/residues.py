"""The affine functions of many patterns at once, modulo primes.

The circuit's scale is the same under every pattern, so two functions are equal just when their integer coefficients
are. No prime ever has to divide anything.
"""

import hashlib
import math
import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pspace.exact.primes import primes_up_to
from pspace.exact.rationals import Array
from pspace.model.circuit import Stage
from pspace.model.patterns import bit_rows, packed_of
from pspace.model.problem import Problem
from pspace.search.engines import from_kernel

if TYPE_CHECKING:
    from pspace.search.engines import Fingerprinter

ENTRIES_AT_ONCE = 1 << 17
WORTH_COMPILING = 20_000  # patterns


class Block(NamedTuple):
    """The weights by which one stage reads a run of nodes, as a dense array."""

    nodes: slice
    weights: Array


class Reduced(NamedTuple):
    """A stage modulo a prime."""

    blocks: list[Block]
    gains: Array  # a row for off, and a row for on


class Residues:
    """Fingerprints, which tell most functions apart quickly, and exact keys, which tell all apart."""

    def __init__(self, problem: Problem) -> None:
        self._engine, self._circuit = problem.engine, (circuit := problem.circuit)
        self._stages = (*circuit.hidden, circuit.output)
        self._nodes = circuit.sources + circuit.neurons
        # A sum of one product of residues for each node or output must fit in an int64.
        self._prime_limit = min(1 << 30, math.isqrt((1 << 62) // (self._nodes + circuit.output.width)))
        self._reductions: dict[int, list[Reduced]] = {}
        self._fingerprinted = 0

    def fingerprints(self, words: Array) -> Array:
        """A mix of the outputs at one point, modulo two primes. Checkpoints hold these, so they must never change."""
        self._fingerprinted += len(words)
        if ("numba" in sys.modules or self._fingerprinted > WORTH_COMPILING) and self._fingerprinter:
            return self._fingerprinter(words)
        return self.plain_fingerprints(words)

    def plain_fingerprints(self, words: Array) -> Array:
        found = np.zeros(len(words), np.int64)
        for part in self._parts(len(words), 1):
            bits = self._bits(words[part])
            for prime, point, mix in self._probes:
                found[part] = found[part] * prime + self._coefficients(bits, mix[None], prime)[:, 0] @ point % prime
        return found.astype(np.uint64)

    def exact(self, words: Array) -> Iterator[Array]:
        """Runs of rows, one for each pattern, that are equal just when the functions are."""
        outputs = np.identity(self._circuit.output.width, np.int64)
        for part in self._parts(len(words), len(outputs) * len(self._deciding_primes)):
            bits = self._bits(words[part])
            residues = [self._coefficients(bits, outputs, prime) for prime in self._deciding_primes]
            yield np.concatenate(residues, axis=1).reshape(len(bits), -1)

    def changes(self, words: Array, asked: Array) -> Array:
        """For each of the rows `asked`, in order, whether the next row has another function."""
        found = np.zeros(len(asked), bool)
        for part in self._parts(len(asked), 1):
            # The function depends on the live neurons alone, and which are live depends on later live ones alone.
            ours, theirs = words[asked[part]], words[asked[part] + 1]
            found[part] = (self._bits(ours ^ theirs) & self._live(self._bits(ours))).any(axis=1)
        needed = np.zeros(len(words), bool)
        needed[asked[found]] = needed[asked[found] + 1] = True
        changed: list[Any] = [found[:0]]
        last: list[Array] = []
        for keys in self.exact(words[needed]):
            changed.append(np.diff(np.concatenate([*last, keys]), axis=0).any(axis=1))
            last = [keys[-1:]]
        found[found] = np.concatenate(changed)[np.cumsum(needed)[asked[found]] - 1]
        return found

    def _parts(self, patterns: int, copies: int) -> Iterator[slice]:
        step = max(1, ENTRIES_AT_ONCE // (copies * self._nodes))
        return (slice(start, start + step) for start in range(0, patterns, step))

    def _bits(self, words: Array) -> Array:
        return bit_rows(packed_of(words), self._circuit.neurons).view(bool)

    def _live(self, bits: Array) -> Array:
        """The neurons that have a path of non-zero slopes to an output."""
        sources = self._circuit.sources
        live = np.zeros((len(bits), self._nodes), bool)
        passing = np.ones((len(bits), self._circuit.output.width), bool)
        for stage, blocks in zip(reversed(self._stages), reversed(self._links), strict=True):
            if stage is not self._circuit.output:
                own = slice(stage.first, stage.first + stage.width)
                passing = live[:, sources:][:, own] & (bits[:, own] | stage.off_gains.astype(bool))
            for nodes, links in blocks:
                live[:, nodes] |= passing.any(axis=1, keepdims=True) if links.all() else passing @ links
        return live[:, sources:]

    def _coefficients(self, bits: Array, mixes: Array, prime: int) -> Array:
        """For each pattern and each mix of the outputs, the coefficients of the sources, by the chain rule."""
        sources = self._circuit.sources
        slopes = np.zeros((len(bits), len(mixes), self._nodes), np.int64)
        for stage, (blocks, gains) in zip(reversed(self._stages), reversed(self._reduced(prime)), strict=True):
            passed = mixes
            if stage is not self._circuit.output:
                own = slice(stage.first, stage.first + stage.width)
                passed = slopes[:, :, sources:][:, :, own] % prime * np.where(bits[:, None, own], gains[1], gains[0])
                if gains.max() > 1:
                    passed %= prime
            for nodes, weights in blocks:
                slopes[:, :, nodes] += passed @ weights
        return slopes[:, :, :sources] % prime

    def _reduced(self, prime: int) -> list[Reduced]:
        if prime not in self._reductions:
            self._reductions[prime] = [
                Reduced(
                    self._blocks(stage, (stage.weights.numerators % prime).astype(np.int32)),
                    np.array([stage.off_gains % prime, [stage.on_gain % prime] * stage.width], np.int64),
                )
                for stage in self._stages
            ]
        return self._reductions[prime]

    def _blocks(self, stage: Stage, entries: Array) -> list[Block]:
        """Some values in the places of a stage's weights: a block for the sources, and one for the neurons."""
        rows, columns, blocks = stage.weights.rows, stage.weights.columns, []
        for kept in (columns < self._circuit.sources, columns >= self._circuit.sources):
            if kept.any():
                start, stop = int(columns[kept].min()), int(columns[kept].max()) + 1
                dense = np.zeros((stage.width, stop - start), entries.dtype)
                dense[rows[kept], columns[kept] - start] = entries[kept]
                blocks.append(Block(slice(start, stop), dense))
        return blocks

    @cached_property
    def _links(self) -> list[list[Block]]:
        """Where each stage reads neurons."""
        every = (self._blocks(stage, np.ones(len(stage.weights.rows), bool)) for stage in self._stages)
        return [[block for block in blocks if block.nodes.start >= self._circuit.sources] for blocks in every]

    @cached_property
    def _deciding_primes(self) -> list[int]:
        """Primes whose product is larger than any difference of two coefficients, so that their residues decide."""
        sizes = np.ones(self._circuit.sources, object)
        for stage in self._stages:
            sums = np.zeros(stage.width, object)
            np.add.at(sums, stage.weights.rows, abs(stage.weights.numerators) * sizes[stage.weights.columns])
            sizes = np.concatenate([sizes, sums * max(stage.on_gain, *abs(stage.off_gains))])
        primes, chosen, product = primes_up_to(self._prime_limit), list[int](), 1
        while not chosen or product <= 2 * max(sums):
            chosen.append(next(primes))
            product *= chosen[-1]
        return chosen

    @cached_property
    def _probes(self) -> list[tuple[int, Array, Array]]:
        """Two primes, each with a fixed pseudo-random point and mix of the outputs."""
        sources, probes = self._circuit.sources, []
        for prime in islice(primes_up_to(self._prime_limit), 2):
            noise = hashlib.shake_128(str(prime).encode()).digest(4 * (sources + self._circuit.output.width))
            values = np.frombuffer(noise, "<u4").astype(np.int64) % (prime - 1) + 1
            probes.append((prime, values[:sources], values[sources:]))
        return probes

    @cached_property
    def _fingerprinter(self) -> "Fingerprinter | None":
        return from_kernel(
            self._engine, "fingerprints", lambda module: module.Fingerprinter(self._circuit, self._probes)
        )
