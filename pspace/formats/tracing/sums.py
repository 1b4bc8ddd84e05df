"""Exact affine functions of a network's nodes, and their weighted sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pspace.exact.convolution import Convolution
from pspace.exact.matrix import Matrix
from pspace.exact.operators import Operator
from pspace.exact.rationals import Vector
from pspace.formats.limits import MAX_PRODUCTS, MAX_WEIGHTS, check_weights
from pspace.model.network import Layer
from pspace.support.errors import InputError

_NODES = MAX_WEIGHTS  # room for the inputs and every neuron to come
_PRODUCTS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Forms:
    """Row k is ``weights[k] . nodes + biases[k]``. The two are apart, so that adding a bias copies no weights."""

    weights: Matrix
    biases: Matrix

    @staticmethod
    def of_sources(inputs: int) -> "Forms":
        """The constant 1, and then the inputs."""
        return Forms(
            Matrix.assemble((1 + inputs, _NODES), [(1, 0, Matrix.selection(np.arange(inputs), inputs))]),
            Matrix.selection([0], 1 + inputs).transposed(),
        )

    @staticmethod
    def of_nodes(first: int, count: int) -> "Forms":
        return Forms(Matrix.selection(first + np.arange(count), _NODES), Matrix.assemble((count, 1), []))

    @staticmethod
    def sum_of_products(count: int, terms: Sequence[tuple[Matrix, "Forms"]]) -> "Forms":
        """The sum of ``factor @ forms``. A factor's entries need be sorted only by row, and may share a place."""
        return Forms(
            _sum((count, _NODES), [part for factor, forms in terms for part in _product(factor, forms.weights)]),
            _sum((count, 1), [part for factor, forms in terms for part in _product(factor, forms.biases)]),
        )

    def convolved(self, convolution: Convolution) -> "Forms":
        biases = Operator.convolving(convolution, self.biases) @ Matrix.selection([0], 1)
        return Forms(Operator.convolving(convolution, self.weights), biases.lowest_terms())

    def layer(self, nodes: int, slopes: Vector) -> Layer:
        return Layer(self.weights.with_width(nodes), tuple(self.biases.dense()[:, 0]), slopes)


def _sum(shape: tuple[int, int], parts: list[Matrix]) -> Matrix:
    parts = [part for part in parts if part.size]
    total = parts[0] if len(parts) == 1 else Matrix.assemble(shape, [(0, 0, part) for part in parts])
    return total if isinstance(total, Operator) else total.lowest_terms()


def _product(left: Matrix, right: Matrix) -> list[Matrix]:
    """Matrices that add up to the product. Most often one factor only picks, and no number need be multiplied."""
    if not right.size:
        return []
    if left.is_identity and left.denominator == 1:
        return [right]
    if isinstance(right, Operator):
        return [right.on_the_left(lambda part: _sum((left.shape[0], part.shape[1]), _product(left, part)))]
    if right.only_picks:
        return [left @ right]

    # Two dense factors have far more terms than sums, so take a share of the terms at a time.
    work = np.cumsum(np.bincount(right.rows, minlength=right.shape[0])[left.columns])
    total = int(work.max(initial=0))
    if total > MAX_PRODUCTS:
        raise InputError(f"folding its affine layers takes {total:,} products, past the limit of {MAX_PRODUCTS:,}")
    cuts = np.searchsorted(work, np.arange(_PRODUCTS_AT_ONCE, total, _PRODUCTS_AT_ONCE))
    parts: list[Matrix] = []
    for start, stop in pairwise([0, *cuts, len(work)]):
        rows, columns, numerators = left.rows[start:stop], left.columns[start:stop], left.numerators[start:stop]
        parts.append(replace(left, rows=rows, columns=columns, integers=numerators) @ right)
        check_weights(sum(len(part.rows) for part in parts))
    return parts
