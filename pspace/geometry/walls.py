"""Which neuron makes each facet of a region, and which region lies across it."""

from typing import NamedTuple

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import bit_counts, bit_rows, first_bits, packed_rows
from pspace.model.problem import Problem
from pspace.search.facets import facet_masks

WAITING_BYTES = 64 << 20


class Walls(NamedTuple):
    """The inner facets of some regions, by row and then by neuron."""

    rows: Array
    neurons: Array  # the first that is zero on the facet but not on the region: the first to change across it
    masks: Array  # all those that are zero on it, packed


def walls(problem: Problem, packed: Array) -> Walls:
    """The walls of distinct proper regions in pattern order."""
    rows, masks = facet_masks(problem, packed)
    cutting = masks
    if (bit_counts(masks) > 1).any():
        # A neuron that is zero on two facets of a region is zero on the whole region.
        owners, firsts, places, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
        everywhere = np.bitwise_and.reduceat(masks, firsts)
        for place in np.flatnonzero(counts == 1):
            (pattern,) = bit_rows(packed[owners[place], None], problem.neurons).tolist()
            everywhere[place] = packed_rows(np.array([[not any(form) for form in problem.neuron_forms(pattern)]]))
        cutting = masks & ~everywhere[places]
    neurons = first_bits(cutting)
    order = np.argsort(rows * problem.neurons + neurons, kind="stable")
    return Walls(rows[order], neurons[order], masks[order])


def across(problem: Problem, pattern: tuple[int, ...], forms: list[list[int]], masks: Array) -> Array:
    """The pattern beyond each of a region's walls, given their inward `forms` in the axes, as rows of bits.

    A neuron that is not zero on a facet has one sign on both sides. If just one is zero there, it flips. Of several,
    each is on if it rises along the outward normal.
    """
    marked = bit_rows(masks, problem.neurons).astype(bool)
    found: Array = np.array(pattern, bool) ^ marked
    if len(tied := np.flatnonzero(marked.sum(axis=1) > 1)):
        nodes = problem.seed @ np.array([(*(-a for a in forms[k][:-1]), 0) for k in tied], object).T
        for stage in problem.circuit.hidden:
            own, rises = slice(stage.first, stage.first + stage.width), stage.weights.numerators_times(nodes)
            found[tied, own] = np.where(marked[tied, own], rises.T > 0, found[tied, own])
            nodes = stage.fire(nodes, rises, found[tied, own].T)
    return found.astype(np.uint8)


class Matcher:
    """A faster way to `across` for one who sees all proper regions in order: it pairs the two sides of each facet.

    Where several neurons are zero on a facet, the earlier region waits in a table for the later one, if there is room.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._waiting: dict[bytes, bytes] = {}

    def earlier_neighbours(self, packed: Array, found: Walls) -> tuple[Array, Array]:
        """Which walls have an earlier region across them, and the packed patterns of those regions."""
        problem, own = self._problem, packed[found.rows]
        later = own[np.arange(len(own)), found.neurons // 8] & (128 >> found.neurons % 8) != 0
        others = own & ~found.masks
        room = WAITING_BYTES // (200 + 3 * own.shape[1])
        for wall in np.flatnonzero(bit_counts(found.masks) > 1).tolist():
            key = others[wall].tobytes() + found.masks[wall].tobytes()
            if not later[wall]:
                if len(self._waiting) < room:
                    self._waiting[key] = own[wall].tobytes()
            elif key in self._waiting:
                others[wall] = np.frombuffer(self._waiting.pop(key), np.uint8)
            else:
                (pattern,) = bit_rows(own[wall, None], problem.neurons).tolist()
                form = problem.walls(pattern)[found.neurons[wall]]
                others[wall] = packed_rows(across(problem, pattern, [form], found.masks[wall, None]))
        return later, others[later]
