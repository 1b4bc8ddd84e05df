"""Decide whether a component is convex."""

from collections.abc import Collection

from pspace.shapes.cells import Cell, Cells, opposite
from pspace.shapes.pace import Pulse


def affordable(regions: int, dimensions: int) -> bool:
    """Each region costs exact linear programs. The limit is on the whole problem, so that no budget changes a bound."""
    return regions * max(2, dimensions) ** 2 <= 8_000


def is_convex(positions: Collection[int], cell_at: Cells, pulse: Pulse) -> bool:
    """Regions that are joined across facets make a convex set just when none reaches beyond an outer wall of it."""
    cells: list[Cell] = []
    outer: set[tuple[int, ...]] = set()
    for position in positions:
        cell = cell_at(position)
        new = {wall for wall, other in zip(cell.walls, cell.neighbours, strict=True) if other not in positions} - outer
        for tested, walls in ((cell, outer), *((earlier, new) for earlier in cells if new)):
            if any(tested.closure.cut(opposite(wall), strict=True) for wall in walls.difference(tested.walls)):
                return False
            pulse()
        cells.append(cell)
        outer |= new
    return True
