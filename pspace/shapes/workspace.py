"""What the work on classes of regions shares."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pspace.errors import BudgetError
from pspace.rationals import Array
from pspace.shapes.keys import Keys
from pspace.shapes.pace import Pace, Pulse
from pspace.shapes.piles import WORD, Disk
from pspace.stream import facets


class Workspace(NamedTuple):
    """The keys, the budgets, and the `pulse` to call between steps."""

    keys: Keys
    engine: str
    memory: int
    chunk: int  # the bytes of the rows that are worked on at once
    disk: Disk
    pulse: Pulse

    def too_small(self, task: str, needed: int) -> BudgetError:
        return BudgetError(
            f"{task} does not fit the budgets; run again with a --memory or --disk of at least {(needed >> 20) + 1}M"
        )

    def facets(self, records: Array, rows: Array) -> Iterator[tuple[Array, Array]]:
        """The facets of some rows of records, a few at a time: for each its row, and its mask as words."""
        rows = rows[np.lexsort(records[rows, :0:-1].T)]
        # A region has a dozen facets or so, and each makes a record twice as wide as its own.
        for part in Pace(self.pulse, max(256, self.chunk // (128 * self.keys.width))).slices(len(rows)):
            owners, masks = facets(self.keys.batch(records[rows[part]]), self.engine)
            yield rows[part][owners], np.ascontiguousarray(masks).view(">u8").astype(WORD)
