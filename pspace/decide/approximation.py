"""A merged network in floats, which only suggest points and so need no error bounds, and exactly modulo a prime."""

import math
from dataclasses import replace

import numpy as np

from pspace.decide.merge import Merged
from pspace.exact.matrix import Matrix
from pspace.exact.primes import primes_up_to
from pspace.exact.rationals import Array

LARGEST = 10**150  # numbers are cut off here, where their squares are still floats


class Approximation:
    """Arrays have a column for each point, and a row for each hull coordinate or neuron."""

    def __init__(self, merged: Merged) -> None:
        matrices = (*merged.hidden, merged.output)
        self._sources, self._neurons = merged.sources, len(merged.atoms)
        self._spans = [slice(span.start, span.stop) for span in merged.spans]
        # So small that a row's products of residues sum to under 2^53, in any order, without rounding.
        primes = primes_up_to(math.isqrt((1 << 50) // merged.output.shape[1]))
        self._prime = next(prime for prime in primes if all(matrix.denominator % prime for matrix in matrices))
        self._read: list[Array] = []
        self._floats: list[Array] = []
        self._residues: list[Array] = []
        for matrix in matrices:
            read, columns = np.unique(matrix.columns, return_inverse=True)
            limit, inverse = LARGEST * matrix.denominator, pow(matrix.denominator, -1, self._prime)
            narrow = Matrix((matrix.shape[0], len(read)), matrix.rows, columns, matrix.numerators, matrix.denominator)
            self._read.append(read)
            self._floats.append(replace(narrow, integers=np.clip(matrix.numerators, -limit, limit)).floats())
            residues = matrix.numerators * inverse % self._prime
            self._residues.append(replace(narrow, integers=residues, denominator=1).floats())

    @np.errstate(all="ignore")
    def sums(self, points: Array) -> Array:
        """The neurons' pre-activations."""
        nodes, sums = self._nodes(points), np.empty((self._neurons, points.shape[1]))
        for span, read, weights in zip(self._spans, self._read, self._floats, strict=False):
            np.matmul(weights, nodes[read], out=sums[span])
            np.maximum(sums[span], 0, out=nodes[self._sources :][span])
        return sums

    def gradients(self, factors: Array, on: Array) -> Array:
        """For each column, the gradient of the pre-activations' sum, weighed by `factors`, under the pattern `on`."""
        nodes = np.zeros((self._sources + self._neurons, on.shape[1]))
        for span, read, weights in reversed(list(zip(self._spans, self._read, self._floats, strict=False))):
            nodes[read] += weights.T @ (factors[span] + nodes[self._sources :][span] * on[span])
        return nodes[: self._sources - 1]

    def nonzero(self, on: Array, generator: np.random.Generator) -> Array:
        """The patterns under which the output is proved not to be the zero function. A few in a million are missed.

        Residues see a difference in the last bit as plainly as one in the first, where floats see only rounding.
        """
        nodes = self._nodes(generator.integers(self._prime, size=(self._sources - 1, on.shape[1])))
        for span, read, weights in zip(self._spans, self._read, self._residues, strict=False):
            np.multiply(self._reduced(weights @ nodes[read]), on[span], out=nodes[self._sources :][span])
        return np.asarray(self._reduced(self._residues[-1] @ nodes[self._read[-1]]).any(axis=0))

    def _nodes(self, points: Array) -> Array:
        nodes = np.empty((self._sources + self._neurons, points.shape[1]))
        nodes[: self._sources - 1], nodes[self._sources - 1] = points, 1
        return nodes

    def _reduced(self, values: Array) -> Array:
        return np.asarray(values - np.rint(values / self._prime) * self._prime)
