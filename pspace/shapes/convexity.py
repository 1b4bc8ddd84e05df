"""Decide whether a component is convex."""

import random
from collections.abc import Iterator

from pspace.shapes.cells import Cell, cells, opposite
from pspace.shapes.pace import Pace
from pspace.shapes.workspace import Workspace


def affordable(regions: int, dimensions: int) -> bool:
    """Each region costs exact linear programs. The limit is on the whole problem, so that no budget changes a bound."""
    return regions * max(2, dimensions) ** 2 <= 8_000


def is_convex(positions: set[int], space: Workspace) -> bool:
    """Regions that are joined across facets make a convex set just when none reaches beyond an outer wall of it."""
    seen: list[Cell] = []
    outer: set[tuple[int, ...]] = set()
    for cell in _scattered(positions, space):
        new = {wall for wall, other in zip(cell.walls, cell.neighbours, strict=True) if other not in positions} - outer
        for tested, walls in ((cell, outer), *((earlier, new) for earlier in seen if new)):
            if any(tested.closure.cut(opposite(wall), strict=True) for wall in walls.difference(tested.walls)):
                return False
            space.pulse()
        seen.append(cell)
        outer |= new
    return True


def _scattered(positions: set[int], space: Workspace) -> Iterator[Cell]:
    """Regions that lie far apart tend to show a dent soonest."""
    order = random.Random(0).sample(sorted(positions), len(positions))
    for part in Pace(space.pulse, 64).slices(len(order)):
        yield from cells(space.keys.problem, sorted(order[part]), space.engine)
