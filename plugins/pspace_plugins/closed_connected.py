"""Definition 5: a component, with an interior, of the set where the network equals one affine function.

For a function h, that set meets each closed proper region in a convex piece. The regions around any point are linked by
facets through that point. So a flood that crosses just the closed facets that meet the set covers one of its
components. One flood starts from each open component of h. They take turns, merge when they meet, and stop when at most
one is still running.
"""

from collections.abc import Iterator
from typing import Any

import pspace

SCHEMA = """
CREATE TABLE IF NOT EXISTS components (component INTEGER PRIMARY KEY, flood, size, example);
CREATE INDEX IF NOT EXISTS components_by_flood ON components (flood);
CREATE TABLE IF NOT EXISTS running (flood INTEGER PRIMARY KEY, size, turn);
CREATE INDEX IF NOT EXISTS running_by_turn ON running (turn);
CREATE TABLE IF NOT EXISTS reached (position BLOB PRIMARY KEY, component) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS frontier (flood, distance, position, PRIMARY KEY (flood, distance, position)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS members AS SELECT 0 AS listed, 0 AS queued;
"""


class ClosedConnected(pspace.Components):
    """Regions with one function, joined wherever it holds."""

    name = "closed-connected"
    paper_number = 5

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        require_whole_functions(cls)

    def select_groups(self, groups: pspace.Groups) -> Any:
        return groups.components > 1

    def consume_class(self, group: pspace.Group) -> int:
        """How many fewer closed components the function has than open ones."""
        return group.components - Floods(group).run()

    def count(self, state: pspace.Census) -> int:
        return state.components - (state.total or 0)

    lower_bound = count

    def partition(self, group: pspace.Group) -> Iterator[int]:
        if group.components == 1:
            return super().partition(group)
        floods = Floods(group)
        floods.run()
        return (floods.flood_of(component) for _, component in group.members())


def require_whole_functions(cls: type[pspace.Components]) -> None:
    """Floods and the bounds of `convex` hold only for the classes of all regions by their functions."""
    for method in ("key", "accepts", "select"):
        if getattr(cls, method) is not getattr(pspace.Components, method):
            raise pspace.PluginLoadError(
                f"{cls.__name__} cannot have its own {method}, since it extends closed-connected or convex"
            )


class Floods:
    """All state is in the group's database, so a stopped run goes on from its last pause."""

    def __init__(self, group: pspace.Group) -> None:
        self._group, self._execute = group, group.database.execute
        self._example = next(iter(group))
        self._width = len(self._example.pattern) // 8 + 1
        group.database.executescript(SCHEMA)
        for region, component in self._members("listed"):
            self._execute("INSERT INTO reached VALUES (?, ?)", [key := self._key(region), component])
            self._execute(
                "INSERT INTO components VALUES (:c, :c, 1, :key) "
                "ON CONFLICT (component) DO UPDATE SET size = size + 1, example = :key",
                {"c": component, "key": key},
            )
        self._goals = self._execute("SELECT component, example FROM components ORDER BY size DESC LIMIT 2").fetchall()

    def run(self) -> int:
        """The number of closed components."""
        for region, component in self._members("queued"):
            self._execute(
                "INSERT OR IGNORE INTO running SELECT flood, size, size FROM components WHERE component = ?",
                [component],
            )
            self._queue(component, region)
        while len(turns := self._execute("SELECT flood FROM running ORDER BY turn LIMIT 2").fetchall()) > 1:
            flood = turns[0]
            if row := self._execute("SELECT * FROM frontier WHERE flood = ? ORDER BY distance", flood).fetchone():
                self._execute("DELETE FROM frontier WHERE flood = ? AND distance = ? AND position = ?", row)
                self._execute("UPDATE running SET turn = turn + 1 WHERE flood = ?", flood)
                self._spread(row[0], self._group.region(int.from_bytes(row[2])))
            else:
                self._execute("DELETE FROM running WHERE flood = ?", flood)
            self._group.pause()
        return self._number("SELECT count(DISTINCT flood) FROM components")

    def flood_of(self, component: int) -> int:
        return self._number("SELECT flood FROM components WHERE component = ?", component)

    def _members(self, column: str) -> Iterator[tuple[pspace.Region, int]]:
        """Those that the loop with this name has yet to take."""
        for batch, components in self._group.batches(self._number(f"SELECT {column} FROM members")):
            yield from zip(batch, components.tolist(), strict=True)
            self._execute(f"UPDATE members SET {column} = {column} + ?", [len(batch)])
            self._group.pause()

    def _spread(self, flood: int, region: pspace.Region) -> None:
        for facet in region.facets:
            key = self._key(facet.neighbour)
            row = self._execute(
                "SELECT flood FROM reached NATURAL JOIN components WHERE position = ?", [key]
            ).fetchone()
            if row == (flood,) or not facet.agrees_with(self._example):
                continue
            if row:
                flood = self._merged(flood, row[0])
            else:
                self._execute("INSERT INTO reached VALUES (?, ?)", [key, flood])
                self._execute("UPDATE running SET size = size + 1 WHERE flood = ?", [flood])
                self._queue(flood, facet.neighbour)

    def _merged(self, *floods: int) -> int:
        rows = self._execute("SELECT flood, size FROM running WHERE flood IN (?, ?) ORDER BY size", floods)
        (smaller, size), (larger, _) = rows
        self._execute("UPDATE frontier SET flood = ? WHERE flood = ?", [larger, smaller])
        self._execute("UPDATE components SET flood = ? WHERE flood = ?", [larger, smaller])
        self._execute("UPDATE running SET size = size + ? WHERE flood = ?", [size, larger])
        self._execute("DELETE FROM running WHERE flood = ?", [smaller])
        return int(larger)

    def _queue(self, flood: int, region: pspace.Region) -> None:
        """Patterns like that of the largest other component go first. That only brings a meeting sooner."""
        (largest, goal), (_, other_goal) = self._goals
        distance = region.position ^ int.from_bytes(other_goal if self.flood_of(largest) == flood else goal)
        self._execute("INSERT INTO frontier VALUES (?, ?, ?)", [flood, distance.bit_count(), self._key(region)])

    def _key(self, region: pspace.Region) -> bytes:
        return region.position.to_bytes(self._width)

    def _number(self, query: str, *values: int) -> int:
        return int(self._execute(query, values).fetchone()[0])


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [ClosedConnected]
