"""A union-find that may lie on disk."""

import tempfile

import numpy as np

from pspace.rationals import Array
from pspace.shapes.workspace import Workspace

STEP = 1 << 18  # members handled between two pulses


class Forest:
    """A union-find over ``range(size)``, for many pairs at once. The root of a set is its least member."""

    def __init__(self, size: int, space: Workspace) -> None:
        self.size, self.sets = size, size
        dtype = np.dtype(np.int32 if size < 1 << 31 else np.int64)
        self.disk_bytes = size * dtype.itemsize if size * dtype.itemsize > space.memory else 0
        if self.disk_bytes > space.disk.room:
            raise space.too_small(f"a class of {size:,} regions", 4 * self.disk_bytes)
        identity = (np.arange(start, min(size, start + STEP), dtype=dtype) for start in range(0, size, STEP))
        if not self.disk_bytes:
            self._parents: Array = np.arange(size, dtype=dtype)
            return
        # Writing every page first makes a full disk an error here, and not a signal later.
        with space.disk.writing(), tempfile.TemporaryFile(dir=space.disk.folder()) as file:
            for part in identity:
                file.write(part.data)
                space.pulse()
            file.flush()
            self._parents = np.memmap(file, dtype, "r+").view(np.ndarray)

    def roots(self, members: Array) -> Array:
        parents = self._parents
        found = parents[members]
        climbing = np.flatnonzero(parents[found] != found)
        while len(climbing):
            nodes = found[climbing]
            found[climbing] = parents[nodes] = above = parents[parents[nodes]]
            climbing = climbing[parents[above] != above]
        parents[members] = found
        return found

    def join(self, first: Array, second: Array) -> None:
        while len(first):
            first, second = self.roots(first), self.roots(second)
            apart = first != second
            first, second = np.maximum(first, second)[apart], np.minimum(first, second)[apart]
            np.minimum.at(self._parents, first, second)
            self.sets -= 1 + int(np.count_nonzero(np.diff(np.sort(first)))) if len(first) else 0
