"""Ways to find fewer facets when whole classes are in memory. A record's first word names its class."""

import math
from collections import Counter

import numpy as np

from pspace.patterns import pack
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.shapes.forest import Forest
from pspace.shapes.store import mixed, sharing_a_hash
from pspace.shapes.workspace import Workspace

LARGE_CLASS = 1 << 10  # most members of a larger one do touch another


def may_touch(records: Array, space: Workspace) -> Array:
    """Which members of whole classes may share a facet with another. It takes far less time than finding facets.

    The first layer's neurons have the same hyperplanes everywhere, and a facet lies in at most one of those. So its two
    sides agree on the neurons of all the other hyperplanes.
    """
    _, classes, sizes = np.unique(records[:, 0], return_inverse=True, return_counts=True)
    possible: Array = sizes[classes] > LARGE_CLASS
    small, hyperplanes = np.flatnonzero(~possible), _hyperplanes(space.keys.problem)
    all_others = (sum(hyperplanes) - own for own in hyperplanes or [0])
    names, *words = records[small].T.copy()
    for others in pack(all_others, space.keys.problem.neurons).view(">u8"):
        if np.count_nonzero(~possible) <= len(records) // 8:
            return np.ones(len(records), bool)  # too few are left to repay the search
        rest = [word & mask for word, mask in zip(words, others, strict=True) if mask]
        possible[small[sharing_a_hash(mixed([names, *rest]))]] = True
        space.pulse()
    return possible


def join_by_flips(records: Array, pending: Array, forest: Forest, space: Workspace) -> bool:
    """Join regions from one side of a facet alone. Returns whether that has found every component.

    Outside a facet's mask, a region agrees with the neighbour there and with no other. So a member that has our pattern
    with the mask flipped is that neighbour. The facets of a sample of the `pending` members then join most of a class,
    and the rest of its largest component needs none: any facet that leads out of it is found from the other side.
    """
    hashes = mixed(list(records.T))
    order = np.argsort(hashes)
    table, problem = hashes[order], space.keys.problem
    if (table[1:] == table[:-1]).any():
        return False
    first_layer = pack([sum(_hyperplanes(problem))], problem.neurons).view(">u8")
    unsure = np.zeros(len(records), bool)  # members with a facet across which some marked neuron may keep its bit

    def join(chosen: Array) -> None:
        for rows, masks in space.facets(records, np.flatnonzero(chosen)):
            flipped = records.take(rows, axis=0)
            flipped[:, 1:] ^= masks
            others = order.take(np.searchsorted(table, mixed(list(flipped.T))), mode="clip")
            found = (records.take(others, axis=0) == flipped).all(axis=1)
            forest.join(rows[found], others[found])
            tied = (np.bitwise_count(masks).sum(axis=1) > 1) & (masks & ~first_layer).any(axis=1)
            unsure[rows[tied & ~found]] = True

    sample = pending & (hashes >> np.uint64(61) == 0)
    join(sample)
    if 4 * np.count_nonzero(unsure) > np.count_nonzero(sample):
        return False
    outside = ~_in_largest_component(records[:, 0], forest)
    join(pending & outside & ~sample)
    return not (unsure & outside).any()


def _in_largest_component(names: Array, forest: Forest) -> Array:
    """Which members are in the largest component of their class, or in one of them."""
    roots = forest.roots(np.arange(len(names)))
    sizes = np.bincount(roots)
    ranked = np.flatnonzero(sizes)
    ranked = ranked[np.argsort(-sizes[ranked])]
    return np.isin(roots, ranked[np.unique(names[ranked], return_index=True)[1]])


def _hyperplanes(problem: Problem) -> list[int]:
    """For each hyperplane of the first layer, the position of the pattern that marks its neurons."""
    found: Counter[tuple[int, ...]] = Counter()
    for neuron, form in enumerate(problem.circuit.hidden[0].weights.dense_numerators().tolist()):
        if any(form):
            divisor = math.gcd(*form) * (1 if form > [0] * len(form) else -1)
            found[tuple(a // divisor for a in form)] += 1 << (problem.neurons - 1 - neuron)
    return list(found.values())
