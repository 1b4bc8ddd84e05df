"""The facets between proper regions, from either engine. Everything about facets and neighbours stands on this."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.forms import lowest_terms, opposite
from pspace.exact.rationals import Array
from pspace.model.patterns import bits_of, pack, packed_rows, position_of, unpack
from pspace.model.problem import Problem
from pspace.search.engines import filtered
from pspace.support.fallbacks import Fallbacks

if TYPE_CHECKING:
    from pspace.search.engines import Kernel

UNPROVED = "floats cannot prove the facets of some regions, as at near-ties; weights with fewer digits may help"


def facet_masks(problem: Problem, packed: Array) -> tuple[Array, Array]:
    """The inner facets of distinct proper regions in pattern order: for each, its region's row, and a packed mask.

    The mask marks the neurons that are zero on the facet, and the entries that share a maximum there. Two regions share
    a facet just when they list the same mask and their patterns agree outside it. The first marked neuron whose test is
    not zero on the whole region is its hyperplane. Rows come in order, and a region's masks in any order.
    """
    done = 0

    def exactly(row: int) -> tuple[Array, Array]:
        masks = exact_masks(problem, bits_of(unpack(packed[row], problem.neurons), problem.neurons))
        return np.full(len(masks), row), pack(masks, problem.neurons)

    def next_exactly() -> tuple[Array, Array]:
        nonlocal done
        done += 1
        return exactly(done - 1)

    def the_rest(kernel: "Kernel") -> Iterator[tuple[Array, Array]]:
        for rows, masks, unproved in kernel.facets(packed[done:]):
            yield rows + done, masks
            for row in (unproved + done).tolist():
                with problem.derived(Fallbacks).timed(UNPROVED):
                    found = exactly(row)
                yield found

    pieces = [
        (np.zeros(0, np.int64), packed[:0]),
        *filtered(problem, lambda: done < len(packed), next_exactly, the_rest),
    ]
    rows, masks = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    order = np.argsort(rows, kind="stable") if (np.diff(rows) < 0).any() else slice(None)
    return rows[order], masks[order]


def without_winners(problem: Problem, packed: Array, masks: Array) -> Array:
    """Masks of facets, each given with its region, less the entries that win in that region."""
    return np.asarray(masks & ~(packed & problem.derived(_entries))) if problem.circuit.maxima else masks


def _entries(problem: Problem) -> Array:
    assert problem.circuit.maxima
    return packed_rows(problem.circuit.maxima.unit_of(np.arange(problem.neurons))[None] >= 0)


def exact_masks(problem: Problem, pattern: tuple[int, ...]) -> list[int]:
    walls = list(map(lowest_terms, problem.walls(pattern)))
    closure, cutting = problem.root, []
    for wall in walls:
        if closure.cut(opposite(wall), strict=True) is not None:
            closure = closure.within([wall])
            cutting.append(wall)
    faces = {wall: closure.cut(opposite(wall)) for wall in cutting}
    facets = [wall for wall, face in faces.items() if face and face.dimension == len(problem.axes) - 1]
    masks = np.array([[wall == facet or not any(wall) for wall in walls] for facet in facets], bool)
    if (maxima := problem.circuit.maxima) and facets:  # a winner's test is zero, but it may be alone
        is_shared = maxima.reduced(np.add, masks[:, maxima.entries].astype(int)) > 1
        masks[:, maxima.entries] &= maxima.spread(is_shared)
    return list(map(position_of, masks.tolist()))
