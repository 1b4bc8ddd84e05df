"""Evaluate a circuit at one point, modulo two primes, under each of many patterns.

Patterns in order mostly differ in a few late neurons. So the sums of the last pattern are kept, and each neuron whose
node changes adds that change to the sums that read it. The sums are exact integers, and never drift.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit
from pspace.model.patterns import packed_rows, words_of
from pspace.search.kernel.jit.cache import compiled, leading_zeros
from pspace.search.kernel.jit.routines import inline

ONE, TOP, ALL = np.uint64(1), np.uint64(1 << 63), np.uint64((1 << 64) - 1)


class Fingerprinter:
    """Each of the two `probes` is a prime, a point, and a mix of the outputs.

    The primes must be below 2^30, and small enough that a sum of one product for each node fits in an int64.
    """

    def __init__(self, circuit: Circuit, probes: Sequence[tuple[int, Array, Array]]) -> None:
        sources, neurons, stages = circuit.sources, circuit.neurons, (*circuit.hidden, circuit.output)
        # The sums are each neuron's, and then the mix of the outputs. A neuron is read by one run of them.
        readers = np.concatenate([stage.weights.rows + stage.first for stage in stages])
        read = np.concatenate([stage.weights.columns for stage in stages]) - sources
        targets, inner = np.minimum(readers, neurons), read >= 0
        first, last = np.full(neurons, neurons + 1), np.zeros(neurons, np.int64)
        np.minimum.at(first, read[inner], targets[inner])
        np.maximum.at(last, read[inner], targets[inner])
        lengths = np.maximum(0, last + 1 - first)
        offsets = np.cumsum(lengths) - lengths
        stage_ends = [stage.first + stage.width for stage in circuit.hidden for _ in range(stage.width)]
        self._runs = np.column_stack([first, offsets, lengths, stage_ends]).astype(np.uint64, order="C")

        self._primes = np.array([prime for prime, _, _ in probes], np.int64)
        self._weights = np.zeros((2, int(lengths.sum())), np.int32)
        self._constants = np.zeros((2, neurons + 1), np.int64)
        self._gains = np.zeros((neurons, 2, 2), np.int64)  # by neuron, bit and probe
        for k, (prime, point, mix) in enumerate(probes):
            weights = np.concatenate([stage.weights.numerators % prime for stage in stages]).astype(np.int64)
            weights = weights * np.concatenate([np.ones(neurons, np.int64), mix])[readers] % prime
            np.add.at(self._constants[k], targets[~inner], weights[~inner] * point[read[~inner]] % prime)
            self._constants[k] %= prime
            summed = np.zeros(self._weights.shape[1], np.int64)
            np.add.at(summed, (offsets - first)[read[inner]] + targets[inner], weights[inner])
            self._weights[k] = summed % prime
            for stage in circuit.hidden:
                own = self._gains[stage.first : stage.first + stage.width, :, k]
                own[:, 0], own[:, 1] = stage.off_gains % prime, stage.on_gain % prime

        self._leaky = words_of(packed_rows(np.asarray(self._gains[None, :, 0].any(axis=2))))[0]
        self._plain = bool((self._gains <= 1).all())
        self(np.zeros((0, 1), np.uint64))  # so that a failure to compile shows here

    def __call__(self, words: Array) -> Array:
        """Both residues in one number, for each row of words."""
        found = np.empty(len(words), np.uint64)
        _evaluate(
            np.require(words, np.uint64, ["C", "W", "A"]),
            self._runs,
            self._weights,
            self._gains,
            self._plain,
            self._leaky,
            self._primes,
            self._constants.copy(),
            np.zeros((len(self._runs), 2), np.int64),
            found,
        )
        return found


@inline
def _reduced(value: Any, prime: Any, inverse: Any) -> Any:
    """A number congruent to `value`, and smaller in size than the prime. Rounding can only choose which."""
    return value - np.int64(np.rint(value * inverse)) * prime


@compiled
def _evaluate(
    words: Array,
    runs: Array,
    weights: Array,
    gains: Array,
    plain: bool,
    leaky: Array,
    primes: Array,
    sums: Array,
    nodes: Array,
    found: Array,
) -> None:
    p, q, neurons = primes[0], primes[1], len(runs)
    p_inverse, q_inverse = 1 / p, 1 / q
    p_sums, q_sums, p_weights, q_weights = sums[0], sums[1], weights[0], weights[1]
    for row in range(len(words)):
        stale: Any = neurons if row else 0  # from this neuron on, sums may have changed
        for word in range(words.shape[1]):
            now = words[row, word]
            before = words[row - 1, word] if row else np.uint64(0)
            todo = now ^ before
            if todo and stale == neurons:
                stale = np.int64(runs[64 * word + np.int64(leading_zeros(todo)), 3])
            if stale < min(neurons, 64 * word + 64):
                todo |= (now | leaky[word]) & (ALL >> np.uint64(max(0, stale - 64 * word)))
            while todo:
                place = leading_zeros(todo)
                todo ^= TOP >> place
                neuron, bit = np.uint64(64 * word) + place, (now >> (np.uint64(63) - place)) & ONE
                p_node = _reduced(p_sums[neuron], p, p_inverse) * gains[neuron, bit, 0]
                q_node = _reduced(q_sums[neuron], q, q_inverse) * gains[neuron, bit, 1]
                if not plain:
                    p_node, q_node = _reduced(p_node, p, p_inverse), _reduced(q_node, q, q_inverse)
                p_change, q_change = np.int32(p_node - nodes[neuron, 0]), np.int32(q_node - nodes[neuron, 1])
                nodes[neuron, 0], nodes[neuron, 1] = p_node, q_node
                first, offset, length = runs[neuron, 0], runs[neuron, 1], runs[neuron, 2]
                if length == ONE:
                    p_sums[first] += np.int64(p_change) * np.int64(p_weights[offset])
                    q_sums[first] += np.int64(q_change) * np.int64(q_weights[offset])
                    continue
                for k in range(length):
                    p_sums[first + k] += np.int64(p_change) * np.int64(p_weights[offset + k])
                for k in range(length):
                    q_sums[first + k] += np.int64(q_change) * np.int64(q_weights[offset + k])
        p_value, q_value = _reduced(p_sums[neurons], p, p_inverse), _reduced(q_sums[neurons], q, q_inverse)
        found[row] = (p_value + p * (p_value < 0)) * q + q_value + q * (q_value < 0)
