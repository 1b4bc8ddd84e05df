"""Join the open components of one function h wherever the closed set {f = h} connects them.

That set meets each closed proper region in a convex piece. The regions around any point are linked by facets through
that point. So a flood that crosses just the closed facets that meet the set covers one of its components.
"""

import heapq
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing

from pspace.errors import BudgetError, WriteError
from pspace.patterns import packed_width
from pspace.rationals import Array
from pspace.shapes.cells import Cell, Cells, opposite
from pspace.shapes.workspace import Workspace
from pspace.simplex import Polyhedron

BYTES_PER_FLOOD = 300
LEAST_MEMORY = 4 << 20  # small beside the interpreter, and enough for minutes of flooding
PAGE = 4096
SCHEMA = """
PRAGMA page_size = {}; PRAGMA cache_size = {}; PRAGMA max_page_count = {}; PRAGMA journal_mode = OFF;
CREATE TABLE reached (position BLOB PRIMARY KEY, flood) WITHOUT ROWID;
CREATE TABLE frontier (flood, distance, position, PRIMARY KEY (flood, distance, position)) WITHOUT ROWID;
"""


def closed_components(members: Iterable[tuple[int, int]], cell_at: Cells, space: Workspace) -> dict[int, int]:
    """From the position and open component of each region with one function, the closed component of each open one."""
    space = space._replace(memory=max(space.memory, LEAST_MEMORY))
    # A database without a name stays in its cache while it can, and its file cannot outlive the process.
    pages = (space.memory + space.disk.room) // PAGE
    with closing(sqlite3.connect("")) as database:
        try:
            database.executescript(SCHEMA.format(PAGE, space.memory // PAGE, min(pages, 1 << 30)))
            return _Floods(database, cell_at, space).run(members)
        except sqlite3.OperationalError as error:
            if space.disk.room > shutil.disk_usage(tempfile.gettempdir()).free:
                raise WriteError(f"cannot write a temporary file: {error}; make room, or set TMPDIR") from error
            raise space.too_small("following one function's closed set", 8 * pages * PAGE) from error


class _Floods:
    """One flood from each open component. They take turns, merge when they meet, and stop when one is left."""

    def __init__(self, database: sqlite3.Connection, cell_at: Cells, space: Workspace) -> None:
        self._execute, self._cell_at, self._space = database.execute, cell_at, space
        self._width = packed_width(space.keys.problem.neurons)
        self._merged_into: dict[int, int] = {}
        self._sizes: dict[int, int] = {}  # of the floods that are still running
        self._goals: list[tuple[int, int]] = []  # a flood and a position in it, for the two that start largest

    def run(self, members: Iterable[tuple[int, int]]) -> dict[int, int]:
        self._start(members)
        floods = list(self._sizes)
        function = self._cell_at(self._goals[0][1]).outputs
        turns = [(size, flood) for flood, size in self._sizes.items()]
        heapq.heapify(turns)
        while len(self._sizes) > 1:
            turn, flood = heapq.heappop(turns)
            if flood not in self._sizes:
                continue
            row = self._execute("SELECT * FROM frontier WHERE flood = ? ORDER BY distance LIMIT 1", [flood]).fetchone()
            if row is None:
                del self._sizes[flood]
                continue
            self._execute("DELETE FROM frontier WHERE flood = ? AND distance = ? AND position = ?", row)
            self._spread(flood, self._cell_at(int.from_bytes(row[2])), function)
            heapq.heappush(turns, (turn + 1, flood))
            self._space.pulse()
        return {flood: self._root(flood) for flood in floods}

    def _start(self, members: Iterable[tuple[int, int]]) -> None:
        examples = {}
        for position, flood in members:
            self._execute("INSERT INTO reached VALUES (?, ?)", [position.to_bytes(self._width), flood])
            self._sizes[flood], examples[flood] = self._sizes.get(flood, 0) + 1, position
            if len(examples) * BYTES_PER_FLOOD > self._space.memory:
                raise BudgetError(
                    f"one function has over {len(examples):,} open components to join; run again with more --memory"
                )
        self._goals = [(flood, examples[flood]) for flood in heapq.nlargest(2, examples, self._sizes.__getitem__)]
        for done, (position, flood) in enumerate(self._execute("SELECT * FROM reached")):
            self._queue(flood, int.from_bytes(position))
            if not done % 4096:
                self._space.pulse()

    def _spread(self, flood: int, cell: Cell, function: Array) -> None:
        differences = [form for form in (cell.outputs - function).tolist() if any(form)]
        piece = _where_zero(cell.closure, differences) if differences else None
        for wall, neighbour in zip(cell.walls, cell.neighbours, strict=True):
            self._space.pulse()
            key = neighbour.to_bytes(self._width)
            row = self._execute("SELECT flood FROM reached WHERE position = ?", [key]).fetchone()
            flood, other = self._root(flood), None if row is None else self._root(row[0])
            if other == flood or (piece and piece.cut(opposite(wall)) is None):
                continue
            if other is None:
                self._execute("INSERT INTO reached VALUES (?, ?)", [key, flood])
                self._queue(flood, neighbour)
                self._sizes[flood] += 1
            else:
                smaller, larger = sorted((flood, other), key=self._sizes.__getitem__)
                self._execute("UPDATE frontier SET flood = ? WHERE flood = ?", [larger, smaller])
                self._merged_into[smaller] = larger
                self._sizes[larger] += self._sizes.pop(smaller)

    def _queue(self, flood: int, position: int) -> None:
        """Patterns that are like the goal's go first. That only brings a meeting sooner."""
        (largest, goal), (_, other_goal) = self._goals
        distance = (position ^ (other_goal if self._root(largest) == flood else goal)).bit_count()
        self._execute("INSERT INTO frontier VALUES (?, ?, ?)", [flood, distance, position.to_bytes(self._width)])

    def _root(self, flood: int) -> int:
        while flood in self._merged_into:
            flood = self._merged_into[flood]
        return flood


def _where_zero(closure: Polyhedron, forms: list[list[int]]) -> Polyhedron:
    for form in (*forms, *map(opposite, forms)):
        smaller = closure.cut(form)
        assert smaller is not None  # a flood enters a region only where it meets the set
        closure = smaller
    return closure
