"""Ways to find fewer facets when whole classes are in memory. A record's first word names its class."""

from collections import Counter

import numpy as np

from pspace.counting.keys import Keys
from pspace.counting.scratch import Scratch
from pspace.counting.store import mixed, sharing_a_hash
from pspace.counting.union_find import UnionFind
from pspace.exact.forms import hyperplane_of
from pspace.exact.rationals import Array
from pspace.geometry.walls import across
from pspace.model.patterns import pack, packed_of, words_of
from pspace.model.problem import Problem
from pspace.search.facets import without_winners

LARGE_CLASS = 1 << 10  # most members of a larger one do touch another
FEW_FLIPS = 12  # looking up more neighbours of a region takes longer than finding its facets


def may_touch(records: Array, problem: Problem, scratch: Scratch) -> Array:
    """Which members of whole classes may share a facet with another. It takes far less time than finding facets.

    The first layer's neurons have the same hyperplanes everywhere, and a facet lies in at most one of those. So its two
    sides agree on the neurons of all the other hyperplanes.
    """
    possible, hyperplanes = scratch.array("may touch", len(records), bool), _hyperplanes(problem)
    _, classes, sizes = np.unique(records[:, 0], return_inverse=True, return_counts=True)
    possible |= sizes[classes] > (LARGE_CLASS if hyperplanes else 1)
    small = np.flatnonzero(sizes[classes] <= LARGE_CLASS)
    all_others = words_of(pack((sum(hyperplanes) - own for own in hyperplanes or [0]), problem.neurons))
    names, *words = records[small].T.copy()
    for part in scratch.slices("hyperplanes", len(all_others), 1):
        if np.count_nonzero(~possible) <= len(records) // 8:
            possible[:] = True  # too few are left to repay the search
            break
        rest = [word & mask for word, mask in zip(words, all_others[part.start], strict=True) if mask]
        possible[small[sharing_a_hash(mixed([names, *rest]))]] = True
    return possible


def join_by_flips(records: Array, pending: Array, sets: UnionFind, keys: Keys, scratch: Scratch) -> bool:
    """Join regions from one side of a facet alone, unless a sample shows that this would be slower. Says if it did.

    The facets of a sample of the `pending` members join most of a class, and the rest of its largest component needs
    none: any facet that leads out of it is found from the other side. Outside a facet's mask, a region agrees with the
    neighbour there and with no other. So a member that has our pattern with the mask flipped is that neighbour. Failing
    that, a marked neuron may keep its bit, and it takes a pass through the network to tell.
    """
    hashes = mixed(list(records.T))
    order = np.argsort(hashes)
    table, problem, maxima = hashes[order], keys.problem, keys.problem.network.maxima
    if (table[1:] == table[:-1]).any():
        return False
    first_layer = words_of(pack([sum(_hyperplanes(problem))], problem.neurons))
    unsure, outside = scratch.array("unsure", len(records), bool), scratch.array("outside", len(records), bool)

    def join_to(rows: Array, words: Array) -> Array:
        wanted = np.column_stack([records[rows, 0], words])
        rising = np.argsort(sought := mixed(list(wanted.T)))  # a search in order stays in the processor's cache
        others = np.empty_like(rising)
        others[rising] = order.take(np.searchsorted(table, sought[rising]), mode="clip")
        found: Array = (records.take(others, axis=0) == wanted).all(axis=1)
        sets.join(rows[found], others[found])
        return found

    def join(name: str, chosen: Array) -> None:
        for part in scratch.slices(name, len(chosen), keys.rows_for_facets(scratch.resources.chunk)):
            rows, masks = keys.facets(records, chosen[part])
            words = records.take(rows, axis=0)[:, 1:]
            zeros = words_of(without_winners(problem, packed_of(words), packed_of(masks))) if maxima else masks
            tied = (np.bitwise_count(zeros).sum(axis=1) > 1) & (masks & ~first_layer).any(axis=1)
            tied &= ~join_to(rows, words ^ masks)
            unsure[rows[tied]] = True
            if name == "rest":
                join_to(rows[tied], words_of(across(problem, packed_of(words[tied]), packed_of(masks[tied]))))

    def join_in_last_layer() -> None:
        flips = _flips_in_last_layer(records, problem) * pending[:, None]
        for part in scratch.slices("last layer", len(records)):
            while (left := flips[part]).any():
                rows, words = np.nonzero(left)
                bits, others = left[rows, words] & -left[rows, words], records[part][rows, 1:]
                left[rows, words] ^= bits
                others[np.arange(len(rows)), words] ^= bits
                join_to(part.start + rows, others)
        sample[:] = pending & (hashes >> np.uint64(61) == 0) & ~_in_largest_component(records[:, 0], sets)

    def sample_serves() -> bool:
        scratch.once("joined in the last layer", join_in_last_layer)
        join("drawn", np.flatnonzero(sample))
        outside[:] = pending & (unsure | ~sample) & ~_in_largest_component(records[:, 0], sets)
        return bool(4 * np.count_nonzero(unsure) <= np.count_nonzero(sample))

    sample = scratch.array("sampled", len(records), bool)
    if serves := scratch.once("sample serves", sample_serves):
        join("rest", np.flatnonzero(outside))
    return bool(serves)


def _flips_in_last_layer(records: Array, problem: Problem) -> Array:
    """For each member, some neurons that are on. If one's flip gives another member, the two share a facet.

    Regions that differ in just one neuron of the last layer are cells of one arrangement, with one hyperplane between.
    """
    width = 0 if problem.required else problem.circuit.hidden[-1].width
    flips: Array = records[:, 1:] & words_of(pack([(1 << width) - 1], problem.neurons))
    _, firsts, classes = np.unique(records[:, 0], return_index=True, return_inverse=True)
    for own in flips.T:
        np.bitwise_and.at(shared := own[firsts], classes, own)
        own &= ~shared[classes]
    flips[np.bitwise_count(flips).sum(axis=1) > FEW_FLIPS] = 0
    return flips


def _in_largest_component(names: Array, sets: UnionFind) -> Array:
    """Which members are in the largest component of their class, or in one of them."""
    roots = sets.roots(np.arange(len(names)))
    sizes = np.bincount(roots)
    ranked = np.flatnonzero(sizes)
    ranked = ranked[np.argsort(-sizes[ranked])]
    return np.isin(roots, ranked[np.unique(names[ranked], return_index=True)[1]])


def _hyperplanes(problem: Problem) -> list[int]:
    """For each hyperplane of the first layer, the position of the pattern that marks its neurons."""
    if problem.network.has_operators or problem.circuit.hidden[0].maxima:  # a convolution has too many
        return []
    found: Counter[tuple[int, ...]] = Counter()
    for neuron, form in enumerate(problem.circuit.hidden[0].weights.dense_numerators().tolist()):
        if any(form):
            found[hyperplane_of(form)] += 1 << (problem.neurons - 1 - neuron)
    return list(found.values())
