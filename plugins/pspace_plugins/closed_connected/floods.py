"""The closed components of one function h, within the memory budget.

The set where the network equals h meets each closed proper region in a convex piece. The regions around any point are
linked by facets through that point. So a flood that crosses just the closed facets that meet the set covers one of its
components. One flood starts from each open component of h. They take turns, merge when they meet, and stop when at most
one is still running.
"""

from typing import Any

import numpy as np

import pspace
from pspace_plugins.closed_connected.scouts import distances

# A flood is named after one of its components. Its `turn` is its first size plus the regions that it has spread from.
SCHEMA = """
CREATE TABLE IF NOT EXISTS parts (component INTEGER PRIMARY KEY, flood);
CREATE INDEX IF NOT EXISTS parts_by_flood ON parts (flood);
CREATE TABLE IF NOT EXISTS floods (flood INTEGER PRIMARY KEY, turn);
CREATE INDEX IF NOT EXISTS floods_by_turn ON floods (turn);
CREATE TABLE IF NOT EXISTS flooded (pattern BLOB PRIMARY KEY, component) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS shore (flood, distance, pattern, PRIMARY KEY (flood, distance, pattern)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS listed AS SELECT 0 AS members;
"""
FEWEST, MOST = 4, 512  # regions that floods spread from in one round


class Floods:
    """All state is in the group's database, so a stopped run goes on from its last pause."""

    def __init__(self, group: pspace.Group) -> None:
        self._group, self._database = group, group.database
        self._database.executescript(SCHEMA)
        self._example, components = next(group.batches())
        self._first = int(components[0])
        # The first component's flood steers for another component, and all others for the first.
        others = (batch.packed[own != self._first] for batch, own in group.batches())
        self._goals = np.stack([self._example.packed[0], next(each[0] for each in others if len(each))])

    def run(self) -> int:
        """The number of closed components."""
        self._list_members()
        while len(turns := self._rows("SELECT * FROM floods ORDER BY turn LIMIT ?", MOST // FEWEST)) > 1:
            level, taken = turns[0][1] + turns[0][1] // 16 + FEWEST, list[Any]()
            for flood, turn in turns:
                if (share := min(level - turn, MOST - len(taken))) > 0:
                    taken += self._take(flood, share)
            if taken:
                self._spread(np.array([flood for flood, _, _ in taken]), b"".join(key for _, _, key in taken))
            self._group.pause()
        return int(self._rows("SELECT count(DISTINCT flood) FROM parts")[0][0])

    def flood_of(self, component: int) -> int:
        return int(self._rows("SELECT flood FROM parts WHERE component = ?", component)[0][0])

    def _list_members(self) -> None:
        for batch, components in self._group.batches(self._rows("SELECT members FROM listed")[0][0]):
            sizes = np.column_stack(np.unique(components, return_counts=True))
            self._database.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?)", sizes[:, [0, 0]].tolist())
            self._database.executemany(
                "INSERT INTO floods VALUES (?, ?) ON CONFLICT (flood) DO UPDATE SET turn = turn + excluded.turn",
                sizes.tolist(),
            )
            self._reach(batch, components)
            self._rows("UPDATE listed SET members = members + ?", len(batch))
            self._group.pause()

    def _take(self, flood: int, most: int) -> list[Any]:
        """The next regions on a flood's shore. One that has none left is done."""
        rows = self._rows("SELECT * FROM shore WHERE flood = ? ORDER BY distance LIMIT ?", flood, most)
        self._database.executemany("DELETE FROM shore WHERE flood = ? AND distance = ? AND pattern = ?", rows)
        self._rows("UPDATE floods SET turn = turn + ? WHERE flood = ?", len(rows), flood)
        if not rows:
            self._rows("DELETE FROM floods WHERE flood = ?", flood)
        return rows

    def _spread(self, floods: Any, patterns: bytes) -> None:
        facets = self._example.others(np.frombuffer(patterns, np.uint8).reshape(len(floods), -1)).facets
        facets = facets[facets.agree_with(self._example)]
        floods, new, meetings = floods[facets.rows], dict[bytes, int](), set[tuple[int, int]]()
        for row, (key, flood) in enumerate(zip(_keys(facets.neighbours), floods.tolist(), strict=True)):
            known = self._rows("SELECT component FROM flooded WHERE pattern = ?", key)
            meetings.add((flood, known[0][0] if known else int(floods[new.setdefault(key, row)])))
        rows = np.array([*new.values()], int)
        self._reach(facets.neighbours[rows], floods[rows])
        for pair in sorted(meetings):
            self._merge(*map(self.flood_of, pair))

    def _reach(self, regions: pspace.Batch, floods: Any) -> None:
        keys, goals = _keys(regions), self._goals[(floods == self.flood_of(self._first)).astype(int)]
        self._database.executemany("INSERT INTO flooded VALUES (?, ?)", zip(keys, floods.tolist(), strict=True))
        shore = zip(floods.tolist(), distances(regions, goals).tolist(), keys, strict=True)
        self._database.executemany("INSERT INTO shore VALUES (?, ?, ?)", shore)

    def _merge(self, *floods: int) -> None:
        if floods[0] != floods[1]:
            (smaller, turn), (larger, _) = self._rows(
                "SELECT * FROM floods WHERE flood IN (?, ?) ORDER BY turn", *floods
            )
            self._rows("UPDATE shore SET flood = ? WHERE flood = ?", larger, smaller)
            self._rows("UPDATE parts SET flood = ? WHERE flood = ?", larger, smaller)
            self._rows("UPDATE floods SET turn = turn + ? WHERE flood = ?", turn, larger)
            self._rows("DELETE FROM floods WHERE flood = ?", smaller)

    def _rows(self, query: str, *values: Any) -> list[Any]:
        return self._database.execute(query, values).fetchall()


def _keys(regions: pspace.Batch) -> list[bytes]:
    return list(np.ascontiguousarray(regions.packed).view(f"V{regions.packed.shape[1]}")[:, 0].tolist())
