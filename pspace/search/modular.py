"""A circuit modulo primes, under many patterns at once: fingerprints, residues that decide, and whole integer forms.

The circuit's scale is the same under every pattern, so two functions are equal just when their integer coefficients
are. No prime ever has to divide anything.
"""

import hashlib
import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pspace.exact.primes import primes_past, primes_up_to
from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit, Stage
from pspace.model.patterns import bit_rows, packed_of
from pspace.model.problem import Problem
from pspace.search.engines import from_kernel

if TYPE_CHECKING:
    from pspace.search.engines import Evaluator

ENTRIES_AT_ONCE = 1 << 17
WORTH_COMPILING = 20_000  # patterns
# The kernel goes forward, once for each source, and numpy goes back, once for each output, but this much more slowly.
KERNEL_LEAD = 8


class Band(NamedTuple):
    """The weights by which one stage reads a run of nodes, as a dense array."""

    nodes: slice
    weights: Array


class Reduced(NamedTuple):
    """A stage modulo a prime."""

    bands: list[Band]
    gains: Array  # a row for off, and a row for on


class Fingerprinter(NamedTuple):
    """Two primes, each with a fixed pseudo-random point and mix of the outputs."""

    primes: list[int]
    points: Array
    mixes: Array

    def without_constant(self) -> "Fingerprinter":
        return self._replace(points=np.column_stack([self.points[:, :-1], [0, 0]]))

    def joined(self, residues: Array) -> Array:
        """Fingerprints, from a row of residues for each prime."""
        both: Array = residues[0] * np.int64(self.primes[1])
        both += residues[1]
        return both.view(np.uint64)

    def fingerprints(self, forms: Array) -> Array:
        """From the outputs' integer forms, in the shape (patterns, outputs, sources)."""
        values = [mix @ (forms @ point.astype(object)).T % prime for prime, point, mix in zip(*self, strict=True)]
        return self.joined(np.array(values, np.int64))


class ModularCircuit:
    """Patterns are rows of words. Checkpoints depend on `fingerprints` and `output_residues`, so neither may change."""

    def __init__(self, problem: Problem, circuit: Circuit | None = None) -> None:
        """A smaller `circuit` with the same sources and outputs has the problem's primes, and so its fingerprints."""
        self._engine, self._circuit, self._outputs = problem.engine, circuit or problem.circuit, problem.network.outputs
        self._nodes = self._circuit.sources + self._circuit.neurons
        # A sum of one product of residues for each node or output must fit in an int64.
        terms = problem.circuit.sources + problem.neurons + self._outputs
        self._prime_limit = min(1 << 30, math.isqrt((1 << 62) // terms))
        self._reductions: dict[int, list[Reduced]] = {}
        self._patterns = 0

    def fingerprints(self, words: Array, *, linear: bool = False) -> Array:
        """A mix of the outputs at one point, modulo two primes. With `linear`, the constant source is zero there."""
        primes, points, mixes = chosen = self.fingerprinter.without_constant() if linear else self.fingerprinter
        if self._is_worth_compiling(len(words)) and self._mixer:
            found = self._mixer.values(words, *self._each(words, 1), points)
        else:
            found = np.zeros((2, len(words)), np.int64)
            for part in self.parts(len(words), 1):
                for values, prime, point, mix in zip(found, primes, points, mixes, strict=True):
                    values[part] = self._coefficients(self.bits(words[part]), mix[None], prime)[:, 0] @ point % prime
        return chosen.joined(found)

    def output_residues(self, words: Array) -> Iterator[Array]:
        """Runs of the outputs' coefficients, by pattern, prime, output and source, modulo enough primes to decide."""
        circuit, outputs = self._circuit, self._circuit.output.width
        if not len(words):
            return
        primes = self.deciding_primes(slice(circuit.neurons, None))
        forward = self._is_worth_compiling(len(words)) and circuit.sources <= KERNEL_LEAD * outputs
        for part in self.parts(len(words), outputs * len(primes)):
            if forward and self._evaluator:
                rows, nodes = self._each(words[part], outputs)
                found = self._evaluator.coefficients(words[part], rows, nodes, range(circuit.sources), len(primes))
                yield found.reshape(*found.shape[:2], -1, outputs).transpose(2, 0, 3, 1)
            else:
                bits, each = self.bits(words[part]), np.identity(outputs, np.int64)
                yield np.stack([self._coefficients(bits, each, prime) for prime in primes], axis=1)

    def forms(self, words: Array, rows: Array, nodes: Array, columns: Sequence[int]) -> Array | None:
        """The `columns` of the integer sum at ``nodes[k]`` under ``words[rows[k]]``, or None without the kernel."""
        if not self._evaluator:
            return None
        primes = self.deciding_primes(np.unique(nodes))
        return self._evaluator.integers(self._evaluator.coefficients(words, rows, nodes, columns, len(primes))).T

    def across(self, words: Array, masks: Array, axes: Sequence[int]) -> Array | None:
        """The pattern beyond each facet, whose region and mask are given, or None without the kernel."""
        return self._evaluator.across(words, masks, axes) if self._evaluator else None

    def parts(self, patterns: int, copies: int, least: int = 1) -> Iterator[slice]:
        """Slices so short that some `copies` of all their nodes take little memory."""
        step = max(least, ENTRIES_AT_ONCE // (copies * self._nodes))
        return (slice(start, start + step) for start in range(0, patterns, step))

    def bits(self, words: Array) -> Array:
        return bit_rows(packed_of(words), self._circuit.neurons).view(bool)

    def _bands(self, stage: Stage, entries: Array) -> list[Band]:
        """Some values in the places of a stage's weights: a band for the sources, and one for the neurons."""
        rows, columns, bands = stage.weights.rows, stage.weights.columns, []
        for kept in (columns < self._circuit.sources, columns >= self._circuit.sources):
            if kept.any():
                start, stop = int(columns[kept].min()), int(columns[kept].max()) + 1
                dense = np.zeros((stage.width, stop - start), entries.dtype)
                dense[rows[kept], columns[kept] - start] = entries[kept]
                bands.append(Band(slice(start, stop), dense))
        return bands

    @cached_property
    def fingerprinter(self) -> Fingerprinter:
        sources, primes = self._circuit.sources, list(islice(primes_up_to(self._prime_limit), 2))
        size = 4 * (sources + self._outputs)
        noise = np.array([np.frombuffer(hashlib.shake_128(str(p).encode()).digest(size), "<u4") for p in primes])
        values = noise % (np.array(primes)[:, None] - 1) + 1
        return Fingerprinter(primes, values[:, :sources], values[:, sources:])

    def _each(self, words: Array, outputs: int) -> tuple[Array, Array]:
        """The rows and nodes that ask for some outputs of every pattern."""
        nodes = np.empty((len(words), outputs), np.int64)
        nodes[:] = self._circuit.neurons + np.arange(outputs)
        return np.arange(nodes.size) // outputs, nodes.ravel()

    def _coefficients(self, bits: Array, mixes: Array, prime: int) -> Array:
        """For each pattern and each mix of the outputs, the coefficients of the sources, by the chain rule."""
        sources = self._circuit.sources
        slopes = np.zeros((len(bits), len(mixes), self._nodes), np.int64)
        for stage, (bands, gains) in zip(reversed(self._circuit.stages), reversed(self._reduced(prime)), strict=True):
            passed = mixes
            if stage is not self._circuit.output:
                own = slice(stage.first, stage.first + stage.width)
                passed = slopes[:, :, sources:][:, :, own] % prime * np.where(bits[:, None, own], gains[1], gains[0])
                if gains.max() > 1:
                    passed %= prime
            for nodes, weights in bands:
                slopes[:, :, nodes] += passed @ weights
        return slopes[:, :, :sources] % prime

    def _reduced(self, prime: int) -> list[Reduced]:
        if prime not in self._reductions:
            self._reductions[prime] = [
                Reduced(
                    self._bands(stage, (stage.weights.numerators % prime).astype(np.int32)),
                    np.array([stage.off_gains % prime, [stage.on_gain % prime] * stage.width], np.int64),
                )
                for stage in self._circuit.stages
            ]
        return self._reductions[prime]

    def deciding_primes(self, nodes: Array | slice) -> list[int]:
        """Their product is above the gap between any two values of a coefficient of those sums, so residues decide."""
        return primes_past(2 * self._circuit.norm_bounds[nodes].max(initial=0), self._prime_limit)

    def _is_worth_compiling(self, patterns: int) -> bool:
        self._patterns += patterns
        return "numba" in sys.modules or self._patterns > WORTH_COMPILING

    @cached_property
    def _mixer(self) -> "Evaluator | None":
        primes, _, mixes = self.fingerprinter
        return from_kernel(self._engine, "modular", lambda module: module.Evaluator(self._circuit, primes, mixes))

    @cached_property
    def _evaluator(self) -> "Evaluator | None":
        primes = self.deciding_primes(slice(None))
        return from_kernel(self._engine, "modular", lambda module: module.evaluator_if_small(self._circuit, primes))
