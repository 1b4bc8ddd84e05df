"""Evaluate a circuit modulo primes under each of many patterns, and put integers together from their residues.

Patterns in order mostly differ in a few late neurons. So the sums of the last pattern are kept, and each neuron whose
node changes adds that change to the sums that read it. The sums are exact integers, and never drift.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit
from pspace.model.patterns import packed_rows, words_of
from pspace.search.kernel.jit.cache import compiled, leading_zeros
from pspace.search.kernel.jit.routines import inline

ONE, TOP, ALL = np.uint64(1), np.uint64(1 << 63), np.uint64((1 << 64) - 1)
MOST_RESIDUES = 1 << 25  # in the tables of an evaluator that has many primes


def _entries(circuit: Circuit) -> tuple[Array, Array]:
    """For each weight, the neuron or output that has it, and the source or neuron that it reads."""
    readers = np.concatenate([stage.weights.rows + stage.first for stage in circuit.stages])
    return readers, np.concatenate([stage.weights.columns for stage in circuit.stages])


def _runs(circuit: Circuit, targets: Array, read: Array) -> tuple[Array, Array]:
    """For each source and neuron, the first of the `targets` that read it, and the length of their run."""
    first, last = np.full((2, circuit.sources + circuit.neurons), [[targets.max(initial=0) + 1], [-1]])
    np.minimum.at(first, read, targets)
    np.maximum.at(last, read, targets)
    return first, np.maximum(0, last + 1 - first)


def evaluator_if_small(circuit: Circuit, primes: Sequence[int]) -> "Evaluator | None":
    _, lengths = _runs(circuit, *_entries(circuit))
    return Evaluator(circuit, primes) if len(primes) * (lengths.sum() + len(primes)) <= MOST_RESIDUES else None


class Evaluator:
    """The sums of a circuit's neurons, and then of its outputs or, given `mixes`, of one mix of them for each prime.

    The primes must be odd, below 2^30, and small enough that a sum of one product for each node fits in an int64.
    """

    def __init__(self, circuit: Circuit, primes: Sequence[int], mixes: Array | None = None) -> None:
        sources, neurons = circuit.sources, circuit.neurons
        self._sums = neurons + (circuit.output.width if mixes is None else 1)
        readers, read = _entries(circuit)
        targets = np.minimum(readers, self._sums - 1)
        first, lengths = _runs(circuit, targets, read)
        offsets = np.cumsum(lengths) - lengths
        stage_ends = [0] * sources + [stage.first + stage.width for stage in circuit.hidden for _ in range(stage.width)]
        runs = np.column_stack([first, offsets, lengths, stage_ends]).astype(np.uint64, order="C")
        self._source_runs, self._runs = runs[:sources], runs[sources:]

        self._primes = np.array(primes, np.int64)
        self._weights = np.zeros((len(primes), int(lengths.sum())), np.int32)
        self._gains = np.zeros((len(primes), neurons, 2), np.int64)  # by prime, neuron and bit
        numerators = np.concatenate([stage.weights.numerators for stage in circuit.stages])
        places = (offsets - first)[read] + targets
        for k, prime in enumerate(primes):
            weights, summed = (numerators % prime).astype(np.int64), np.zeros(self._weights.shape[1], np.int64)
            if mixes is not None:
                weights = weights * np.concatenate([np.ones(neurons, np.int64), mixes[k]])[readers] % prime
            np.add.at(summed, places, weights)
            self._weights[k] = summed % prime
            for stage in circuit.hidden:
                own = self._gains[k, stage.first : stage.first + stage.width]
                own[:, 0], own[:, 1] = stage.off_gains % prime, stage.on_gain % prime

        self._unit_stops = np.zeros(neurons, np.int64)  # at the first entry of a maximum, and -1 at the others
        if maxima := circuit.maxima:
            self._unit_stops[maxima.entries] = -1
            self._unit_stops[maxima.starts] = maxima.stops
        self._leaky = words_of(packed_rows(np.asarray(self._gains[None, :, :, 0].any(axis=1))))[0]
        self._plain = bool((self._gains <= 1).all())
        none = np.zeros(0, np.int64)
        self.coefficients(np.zeros((0, 1), np.uint64), none, none, [], 0)  # so that a failure to compile shows here

    def values(self, words: Array, rows: Array, nodes: Array, points: Array) -> Array:
        """Entry (p, k) is sum ``nodes[k]`` under ``words[rows[k]]`` at ``points[p]``, modulo prime p. `rows` rises."""
        return self._run(words, rows, nodes, [(p, 0, len(point)) for p, point in enumerate(points)], points)

    def coefficients(self, words: Array, rows: Array, nodes: Array, columns: Sequence[int], primes: int) -> Array:
        """Like `values`, for the first few primes: entry (p, c, k) is the coefficient of the source ``columns[c]``."""
        lanes = [(p, column, column + 1) for p in range(primes) for column in columns]
        ones = np.ones((primes, len(self._source_runs)), np.int64)
        return self._run(words, rows, nodes, lanes, ones).reshape(primes, len(columns), len(rows))

    def integers(self, residues: Array) -> Array:
        """The integers of least size that have some `coefficients` as their residues. These are overwritten."""
        primes = self._primes[: len(residues)].tolist()
        limbs = np.zeros((residues[0].size, math.prod(primes).bit_length() // 32 + 1), np.uint32)
        _combine(residues.reshape(len(primes), -1), self._primes, self._inverses, limbs)
        spelled, read = limbs.astype("<u4", copy=False).view(f"V{4 * limbs.shape[1]}")[:, 0].tolist(), int.from_bytes
        found = np.empty(len(limbs), object)
        found[:] = [read(each, "little", signed=True) for each in spelled]
        return found.reshape(residues.shape[1:])

    def across(self, words: Array, masks: Array, axes: Sequence[int]) -> Array:
        """The pattern beyond a facet of each region, given the neurons that are zero on it. All primes are used."""
        found, sums = words.copy(), np.empty((len(self._primes), self._sums), np.int64)
        tables = self._source_runs[list(axes)], self._runs, self._weights, self._gains, self._primes, self._inverses
        masks, digits = np.require(masks, np.uint64, ["C", "W", "A"]), np.empty(len(sums), np.int64)
        _cross(found, masks, self._unit_stops, *tables, sums, digits)
        return found

    @cached_property
    def _inverses(self) -> Array:
        """Of each earlier prime, modulo each prime."""
        primes, inverses = self._primes.tolist(), np.zeros((len(self._primes),) * 2, np.int64)
        for k, prime in enumerate(primes):
            inverses[k, :k] = [pow(earlier, -1, prime) for earlier in primes[:k]]
        return inverses

    def _run(self, words: Array, rows: Array, nodes: Array, lanes: list[tuple[int, int, int]], points: Array) -> Array:
        """A lane is one evaluation: the number of its prime, and the range of the sources that are not zero."""
        found = np.empty((len(lanes), len(rows)), np.int32)
        _evaluate(
            np.require(words, np.uint64, ["C", "W", "A"]),
            np.require(rows, np.int64, ["C", "W", "A"]),
            np.require(nodes, np.int64, ["C", "W", "A"]),
            np.array(lanes, np.int64).reshape(-1, 3),
            np.require(points, np.int64, ["C", "W", "A"]),
            self._source_runs,
            self._runs,
            self._weights,
            self._gains,
            self._plain,
            self._leaky,
            self._primes,
            np.empty((2, self._sums), np.int64),
            np.empty((len(self._runs), 2), np.int64),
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
    rows: Array,
    asked: Array,
    lanes: Array,
    points: Array,
    source_runs: Array,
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
    neurons, p_sums, q_sums = len(runs), sums[0], sums[1]
    for p_lane in range(0, len(lanes), 2):  # two at once share the search for the neurons that change
        q_lane = min(p_lane + 1, len(lanes) - 1)
        sums[:], nodes[:] = 0, 0
        for side in range(2):
            which, start, stop = lanes[q_lane if side else p_lane]
            for source in range(start, stop):
                first, offset, value = source_runs[source, 0], source_runs[source, 1], points[which, source]
                for k in range(source_runs[source, 2]):
                    sums[side, first + k] += value * weights[which, offset + k]
        p_index, q_index = lanes[p_lane, 0], lanes[q_lane, 0]
        p, p_weights, p_gains = primes[p_index], weights[p_index], gains[p_index]
        q, q_weights, q_gains = primes[q_index], weights[q_index], gains[q_index]
        p_inverse, q_inverse, done = 1 / p, 1 / q, 0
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
                    p_node = _reduced(p_sums[neuron], p, p_inverse) * p_gains[neuron, bit]
                    q_node = _reduced(q_sums[neuron], q, q_inverse) * q_gains[neuron, bit]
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
            while done < len(rows) and rows[done] == row:
                p_value = _reduced(p_sums[asked[done]], p, p_inverse)
                q_value = _reduced(q_sums[asked[done]], q, q_inverse)
                found[p_lane, done], found[q_lane, done] = p_value + p * (p_value < 0), q_value + q * (q_value < 0)
                done += 1


@inline
def _centred(value: Any, prime: Any) -> Any:
    """A `_reduced` value as the congruent number that is less than half the prime in size."""
    return value + prime * (np.int64(2 * value < -prime) - np.int64(2 * value > prime))


@inline
def _sign(sums: Any, neuron: int, less: int, primes: Any, inverses: Any, digits: Any) -> Any:
    """That of a sum, or of its difference from the sum `less` unless that is -1: of its last digit in `_combine`."""
    sign = 0
    for p in range(len(primes)):
        digit = _reduced(sums[p, neuron], primes[p], 1 / primes[p])
        if less >= 0:
            digit = _reduced(digit - sums[p, less], primes[p], 1 / primes[p])
        for earlier in range(p):
            digit = _reduced((digit - digits[earlier]) * inverses[p, earlier], primes[p], 1 / primes[p])
        digits[p] = _centred(digit, primes[p])
        sign = np.sign(digits[p]) if digits[p] else sign
    return sign


@inline
def _has(words: Any, row: int, neuron: int) -> Any:
    return words[row, neuron >> 6] & (TOP >> np.uint64(neuron & 63)) != 0


@compiled
def _cross(
    words: Array,
    masks: Array,
    unit_stops: Array,
    axes: Array,
    runs: Array,
    weights: Array,
    gains: Array,
    primes: Array,
    inverses: Array,
    sums: Array,
    digits: Array,
) -> None:
    """Each marked neuron is on just if it rises along an axis that leaves the region through the facet.

    The marked ones are multiples of the facet's form, so they all stay level along an axis that lies in it. Along any
    other, the first that does not tells which way leads out. In a maximum, the marked entry that rises most wins.
    """
    for row in range(len(words)):
        end: Any = 0
        outwards = 0
        for index in range(words.shape[1]):
            mask = masks[row, index]
            if mask:
                end = 64 * index + 1 + np.int64(leading_zeros(mask & (~mask + ONE)))
        for axis in range(len(axes)):
            for p in range(len(primes)):
                for neuron in range(end):
                    sums[p, neuron] = 0
                for k in range(axes[axis, 2]):
                    sums[p, axes[axis, 0] + k] = weights[p, axes[axis, 1] + k]
            for neuron in range(end):
                word, place = neuron >> 6, TOP >> np.uint64(neuron & 63)
                if unit_stops[neuron] > 0:
                    winner, best = neuron, -1
                    while not _has(words, row, winner):
                        winner += 1
                    for entry in range(neuron, unit_stops[neuron]):
                        if _has(masks, row, entry):
                            outwards = outwards or _sign(sums, entry, winner, primes, inverses, digits)
                            if best < 0 or outwards * _sign(sums, entry, best, primes, inverses, digits) >= 0:
                                best = entry
                    for entry in (winner, best if best >= 0 and outwards else winner):
                        words[row, entry >> 6] ^= TOP >> np.uint64(entry & 63)
                elif masks[row, word] & place and not unit_stops[neuron]:
                    sign = _sign(sums, neuron, -1, primes, inverses, digits)
                    outwards = outwards or (-sign if words[row, word] & place else sign)
                    if outwards:
                        words[row, word] = words[row, word] & ~place | place * np.uint64(sign * outwards > 0)
                bit = np.int64(words[row, word] & place != 0)
                for p in range(len(primes)):
                    if gains[p, neuron, bit] and sums[p, neuron]:
                        node = _reduced(sums[p, neuron], primes[p], 1 / primes[p]) * gains[p, neuron, bit]
                        node, first, offset = _reduced(node, primes[p], 1 / primes[p]), runs[neuron, 0], runs[neuron, 1]
                        for k in range(runs[neuron, 2]):
                            sums[p, first + k] += node * weights[p, offset + k]
            if outwards:
                break


@compiled
def _combine(digits: Array, primes: Array, inverses: Array, limbs: Array) -> None:
    """Garner's algorithm, from residues to limbs of 32 bits in two's complement.

    With each digit less than half its prime in size, the number is less than half their product.
    """
    for k in range(len(digits)):
        prime, inverse, own = primes[k], 1 / primes[k], digits[k]
        for earlier in range(k):
            factor, known = inverses[k, earlier], digits[earlier]
            for n in range(len(own)):
                own[n] = _reduced((np.int64(own[n]) - known[n]) * factor, prime, inverse)
        for n in range(len(own)):
            own[n] = _centred(own[n], prime)
    for n in range(len(limbs)):
        for k in range(len(digits) - 1, -1, -1):
            carry = np.int64(digits[k, n])
            for place in range(limbs.shape[1]):
                carry += np.int64(limbs[n, place]) * primes[k]
                limbs[n, place] = carry & 0xFFFFFFFF
                carry >>= 32
