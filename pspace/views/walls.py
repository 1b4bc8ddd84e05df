"""Which neuron makes each facet of a region."""

from typing import NamedTuple

import numpy as np

from pspace.batch import Batch
from pspace.fence import Fence
from pspace.patterns import packed_width
from pspace.rationals import Array
from pspace.stream import facets

_FIRST_BIT = np.array([8 - byte.bit_length() for byte in range(256)])


class Walls(NamedTuple):
    """The inner facets of a batch's regions, by row and then by neuron."""

    rows: Array
    neurons: Array  # the first that is zero on the facet but not on the region: the first to change across it
    masks: Array  # all those that are zero on it, packed


class Facets(NamedTuple):
    """The inequality that makes each facet of a batch's regions, by row and then as in `Region.inequalities`."""

    batch: Batch  # of the fenced problem
    rows: Array
    nodes: Array  # neurons of the fenced problem
    walls: Array  # the same as indices of the old neurons followed by the domain's inequalities
    strict: Array


def walls(batch: Batch, engine: str) -> Walls:
    """The walls of distinct proper regions in pattern order."""
    rows, masks = facets(batch, engine)
    cutting = masks
    if (bit_counts(masks) > 1).any():
        # A neuron that is zero on two facets of a region is zero on the whole region.
        owners, firsts, places, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
        everywhere = np.bitwise_and.reduceat(masks, firsts)
        for place in np.flatnonzero(counts == 1):
            forms = batch.problem.neuron_forms(batch.patterns[owners[place]].tolist())
            zeros = np.packbits([not any(form) for form in forms])
            everywhere[place, : len(zeros)] = zeros
        cutting = masks & ~everywhere[places]
    neurons = first_bits(cutting)
    order = np.argsort(rows * batch.problem.neurons + neurons, kind="stable")
    return Walls(rows[order], neurons[order], masks[order])


def all_facets(fence: Fence, batch: Batch, engine: str) -> Facets:
    """The facets of distinct proper regions in pattern order, those on the domain's boundary too."""
    neurons, added = fence.problem.neurons, len(fence.sides)
    bits = np.zeros((len(batch), 8 * packed_width(neurons)), np.uint8)
    bits[:, added:neurons] = batch.patterns
    on = np.packbits(bits, axis=1)
    bits[:, :added] = 1
    fenced = Batch(fence.problem, np.packbits(bits, axis=1), batch.dimensions)
    rows, nodes, masks = walls(fenced, engine)
    # Of several inequalities for one facet, a strict one says most.
    masks = masks & on[rows]
    strict = bit_counts(masks) > 0
    nodes = np.where(strict, first_bits(masks), nodes)
    indices = np.where(nodes < added, nodes + batch.problem.neurons, nodes - added)
    order = np.argsort(rows * neurons + indices, kind="stable")
    return Facets(fenced, rows[order], nodes[order], indices[order], strict[order])


def bit_counts(masks: Array) -> Array:
    counts: Array = np.bitwise_count(masks.view(np.uint64)).sum(axis=1)
    return counts


def first_bits(masks: Array) -> Array:
    """The first neuron that each packed row marks."""
    first_bytes = (masks != 0).argmax(axis=1)
    bits: Array = 8 * first_bytes + _FIRST_BIT[masks[np.arange(len(masks)), first_bytes]]
    return bits


def signs(batch: Batch, rows: Array, neurons: Array) -> Array:
    """A column of 1 for the neurons that are on in those regions, and -1 for the others."""
    return 2 * batch.patterns[rows, neurons, None].astype(np.int64) - 1
