"""The facets between proper regions, from either engine. Everything about facets and neighbours stands on this."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.forms import lowest_terms, opposite
from pspace.exact.rationals import Array
from pspace.model.patterns import bits_of, pack, position_of, unpack
from pspace.model.problem import Problem
from pspace.search.engines import filtered

if TYPE_CHECKING:
    from pspace.search.engines import Kernel


def facet_masks(problem: Problem, packed: Array) -> tuple[Array, Array]:
    """The inner facets of distinct proper regions in pattern order: for each, its region's row, and a packed mask.

    The mask marks the neurons that are zero on the facet. Two regions share a facet just when they list the same mask
    and their patterns agree outside it. The first marked neuron that is not zero on the whole region is its hyperplane.
    Rows come in order, and a region's masks in any order.
    """
    done = 0

    def exactly(row: int) -> tuple[Array, Array]:
        masks = _exact_masks(problem, bits_of(unpack(packed[row], problem.neurons), problem.neurons))
        return np.full(len(masks), row), pack(masks, problem.neurons)

    def next_exactly() -> tuple[Array, Array]:
        nonlocal done
        done += 1
        return exactly(done - 1)

    def the_rest(kernel: "Kernel") -> Iterator[tuple[Array, Array]]:
        for rows, masks, unproved in kernel.facets(packed[done:]):
            yield rows + done, masks
            yield from map(exactly, (unproved + done).tolist())

    pieces = [
        (np.zeros(0, np.int64), packed[:0]),
        *filtered(problem, lambda: done < len(packed), next_exactly, the_rest),
    ]
    rows, masks = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    order = np.argsort(rows, kind="stable") if (np.diff(rows) < 0).any() else slice(None)
    return rows[order], masks[order]


def _exact_masks(problem: Problem, pattern: tuple[int, ...]) -> list[int]:
    walls = list(map(lowest_terms, problem.walls(pattern)))
    closure, cutting = problem.root, []
    for wall in walls:
        if closure.cut(opposite(wall), strict=True) is not None:
            closure = closure.within([wall])
            cutting.append(wall)
    faces = {wall: closure.cut(opposite(wall)) for wall in cutting}
    facets = [wall for wall, face in faces.items() if face and face.dimension == len(problem.axes) - 1]
    return [position_of(wall == facet or not any(wall) for wall in walls) for facet in facets]
