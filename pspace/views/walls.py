"""Which neuron makes each facet of a region."""

from typing import NamedTuple

import numpy as np

from pspace.batch import Batch
from pspace.hull import Hull
from pspace.rationals import Array
from pspace.stream import facets

_FIRST_BIT = np.array([8 - byte.bit_length() for byte in range(256)])


class Walls(NamedTuple):
    """The inner facets of a batch's regions, by row and then by neuron."""

    rows: Array
    neurons: Array  # the first that is zero on the facet but not on the region: the first to change across it
    masks: Array  # all those that are zero on it, packed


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


def domain_walls(hull: Hull) -> Array:
    """The domain's inequalities, as rows of exact forms that are not negative on it."""
    return np.array([*hull.side_forms(), *hull.rows], object).reshape(-1, hull.dimension + 1)
