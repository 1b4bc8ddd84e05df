"""Which regions a definition counts as one, for a problem whose regions are all in memory."""

import numpy as np

from pspace.batch import Batch
from pspace.rationals import Array
from pspace.shapes.adjacency import Joined
from pspace.shapes.cells import cached_cells
from pspace.shapes.closure import closed_components
from pspace.shapes.definition import Components, Count, Definition, Keyed, blamed
from pspace.shapes.keys import Window, keys_of
from pspace.shapes.pace import Pace
from pspace.shapes.piles import WORD, Disk, Pile
from pspace.shapes.store import CHUNK_BYTES, END
from pspace.shapes.workspace import Workspace

MEMORY = 1 << 30


def classes(definition: Definition, batch: Batch, engine: str = "auto") -> Array | None:
    """For each of a problem's regions, the first row that is counted as one with it, or -1 if it is not counted.

    It is None for a definition that does not sort regions into sets. Where `convex` has only bounds, the proper regions
    stand in for its cells.
    """
    if not isinstance(definition, Count | Keyed):
        return None
    rows = np.flatnonzero(definition.lower_dimensional | (batch.dimensions == batch.problem.dimension))
    if len(rows):
        with blamed(definition):
            rows = rows[definition._mask(batch[rows])]
    found = np.full(len(batch), -1)
    found[rows] = rows[_firsts(definition, batch[rows], engine)] if isinstance(definition, Keyed) else rows
    return found


def _firsts(definition: Keyed, batch: Batch, engine: str) -> Array:
    found = np.arange(len(batch))
    if isinstance(definition, Components) and definition.convexity and len(batch.problem.network.hidden) > 1:
        return found
    keys = keys_of(definition, batch.problem)
    records = keys.records(batch, Window((), 0, END))
    indices, firsts = keys.classes(records, Pace())
    if isinstance(definition, Components) and len(indices):
        space = Workspace(keys, engine, MEMORY, CHUNK_BYTES, Disk(0, None), lambda: None)
        members = Pile(keys.width, space.disk)
        members.append(np.column_stack([firsts.astype(WORD), records[indices, 1:]]))
        joined, merged = Joined(members, space), np.arange(len(indices))
        cell_at = cached_cells(batch.problem, engine, MEMORY)
        for name, _, _ in joined.split_classes() if definition.closed else ():
            least: dict[int, int] = {}
            for root, closed in sorted(closed_components(joined.placed(name), cell_at, space).items()):
                merged[root] = least.setdefault(closed, root)
        firsts = indices[merged[joined.forest.roots(np.arange(len(indices)))]]
    found[indices] = firsts
    return found
