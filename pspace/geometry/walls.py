"""Which neuron makes each facet of a region, and which region lies across it."""

from typing import NamedTuple

import numpy as np

from pspace.exact.rationals import Array
from pspace.geometry.fallback import EXACT_ROWS
from pspace.model.patterns import bit_counts, bit_rows, first_bits, packed_of, packed_rows, words_of
from pspace.model.problem import Problem
from pspace.search.engines import Engine, is_folded
from pspace.search.facets import facet_masks, without_winners
from pspace.search.modular import ModularCircuit


class Walls(NamedTuple):
    """The inner facets of some regions, by row and then by neuron."""

    rows: Array
    neurons: Array  # the first whose test is zero on the facet but not on the region
    masks: Array  # packed, as `facet_masks` gives them


def walls(problem: Problem, packed: Array) -> Walls:
    """The walls of distinct proper regions in pattern order."""
    rows, masks = facet_masks(problem, packed)
    cutting = without_winners(problem, packed[rows], masks) if problem.circuit.maxima else masks
    if (bit_counts(cutting) > 1).any():
        # A neuron that is zero on two facets of a region is zero on the whole region.
        owners, firsts, places, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
        everywhere = np.bitwise_and.reduceat(masks, firsts)
        for place in np.flatnonzero(counts == 1):
            (pattern,) = bit_rows(packed[owners[place], None], problem.neurons).tolist()
            everywhere[place] = packed_rows(np.array([[not any(form) for form in problem.neuron_forms(pattern)]]))
        cutting = cutting & ~everywhere[places]
    neurons = first_bits(cutting)
    order = np.argsort(rows * problem.neurons + neurons, kind="stable")
    return Walls(rows[order], neurons[order], masks[order])


def across(problem: Problem, packed: Array, masks: Array) -> Array:
    """The packed pattern beyond each of some facets, given its region's pattern and its mask.

    A neuron that is not zero on a facet has one sign on both sides. If just one is zero there, it flips. Of several,
    each is on if it rises on the way out. Of the entries that share a maximum there, the one that rises most wins.
    """
    found, tied = packed ^ masks, np.flatnonzero(bit_counts(without_winners(problem, packed, masks)) > 1)
    if len(tied) and is_folded(problem):
        found[tied], proved = problem.derived(Engine).folded_across(packed[tied], masks[tied])
        tied = tied[~proved]
    elif len(tied) and problem.derived(Engine).uses_kernel():
        words = problem.derived(ModularCircuit).across(words_of(packed[tied]), words_of(masks[tied]), problem.axes)
        if words is not None:
            found[tied] = packed_of(words)
            return np.asarray(found)
    for start in range(0, len(tied), EXACT_ROWS):
        rows = tied[start : start + EXACT_ROWS]
        found[rows] = _across_exactly(problem, *(bit_rows(each[rows], problem.neurons) for each in (packed, masks)))
    return np.asarray(found)


def _across_exactly(problem: Problem, patterns: Array, masks: Array) -> Array:
    """Marked neurons stay level along an axis that lies in the facet. Along any other, the first shows the way out."""
    pending = np.arange(len(patterns))
    for axis in problem.axes:
        nodes, outwards = problem.circuit.seed([axis] * len(pending)), np.zeros(len(pending), int)
        for stage in problem.circuit.hidden:
            own, rises = slice(stage.first, stage.first + stage.width), stage.weights.numerators_times(nodes)
            bits, marked = patterns[pending, own], masks[pending, own]
            gaps = rises.T - np.take_along_axis(rises.T, stage.maxima.leaders(bits), 1) if stage.maxima else rises.T
            signs = np.sign(gaps).astype(int) * marked
            leading = np.take_along_axis(np.where(bits, -signs, signs), abs(signs).argmax(axis=1)[:, None], 1)[:, 0]
            outwards = np.where(outwards, outwards, leading)
            moves = marked * outwards[:, None] != 0
            if stage.maxima:
                bits = stage.maxima.winners(np.where(moves | bits, gaps * outwards[:, None].astype(object), -1))
            else:
                bits = np.where(moves, signs * outwards[:, None] > 0, bits)
            patterns[pending, own] = bits
            nodes = stage.fire(nodes, rises, bits.T)
        if not len(pending := pending[outwards == 0]):
            break
    return packed_rows(patterns)
