"""How work on one component stays within memory, and gets further at each attempt however often it is stopped."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

import pspace

FEW_MEMBERS = 512  # so many are handled in memory, and without a pause
STEPS_PER_PAUSE = 2000  # a step is about ten microseconds


def ticket(number: int) -> float:
    """A number from 0 to 1 that looks random. It decides where to look for better bounds, and never what is true."""
    data = number.to_bytes(number.bit_length() // 8 + 1, signed=True)
    return int.from_bytes(hashlib.blake2b(data, digest_size=6).digest()) / 2**48


class Work:
    def __init__(self, group: pspace.Group) -> None:
        self.group, self.steps, self._due = group, 0, STEPS_PER_PAUSE
        self._neurons = group.census.network.neurons

    def spend(self, steps: int) -> None:
        """Count work of bounded size. A stop loses it, so it pauses only beyond where the last attempt did."""
        self.steps += steps
        if self.steps >= self._due:
            execute = self.group.database.execute
            execute("CREATE TABLE IF NOT EXISTS furthest AS SELECT 0 AS steps")
            if execute("UPDATE furthest SET steps = :now WHERE steps < :now", {"now": self.steps}).rowcount:
                self.group.pause()
            self._due = self.steps + STEPS_PER_PAUSE

    def sample(self, part: float) -> list[int]:
        """The members with a ticket below `part`, which must be few."""
        chosen = partial(filter, lambda position: ticket(position) < part)
        if len(self.group) <= FEW_MEMBERS:
            return list(chosen(self._few))
        self._gather("sample", chosen)
        return self._numbers("SELECT * FROM sample")

    def distinct(self, mask: int) -> int:
        """How many of the members differ in some bits."""
        masked = partial(map, mask.__and__)
        if len(self.group) <= FEW_MEMBERS:
            return len(set(masked(self._few)))
        self._gather("masked", masked)
        return int(self.group.database.execute("SELECT count(*) FROM masked").fetchone()[0])

    def border(self, most: int) -> list[int]:
        """So many of the members with a neighbour that is not one. Each other facet is met twice, and cancels."""
        execute = self.group.database.execute
        execute("CREATE TABLE IF NOT EXISTS unpaired (facet BLOB PRIMARY KEY, position)")
        for positions in self._unseen("unpaired"):
            for shape in self.group.shapes(positions):
                for facet in shape.facet_names:
                    if not execute("DELETE FROM unpaired WHERE facet = ?", [facet]).rowcount:
                        execute("INSERT INTO unpaired VALUES (?, ?)", [facet, self._bytes(shape.position)])
        return self._numbers(f"SELECT DISTINCT position FROM unpaired LIMIT {most}")

    def _gather(self, table: str, pick: Callable[[list[int]], Iterable[int]]) -> None:
        database = self.group.database
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} (number BLOB PRIMARY KEY) WITHOUT ROWID")
        for positions in self._unseen(table):
            database.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?)", zip(map(self._bytes, pick(positions))))

    def _unseen(self, table: str) -> Iterator[list[int]]:
        """The members that have yet to go into a table."""
        execute = self.group.database.execute
        execute(f"CREATE TABLE IF NOT EXISTS {table}_progress AS SELECT 0 AS members")
        for positions in self._positions(*execute(f"SELECT members FROM {table}_progress").fetchone()):
            yield positions
            execute(f"UPDATE {table}_progress SET members = members + ?", [len(positions)])
            self.group.pause()

    @cached_property
    def _few(self) -> list[int]:
        return [position for positions in self._positions(0) for position in positions]

    def _positions(self, start: int) -> Iterator[list[int]]:
        for batch, _ in self.group.batches(start):
            padding = 8 * batch.packed.shape[1] - self._neurons
            for first in range(0, len(batch), FEW_MEMBERS):
                yield [int.from_bytes(row.tobytes()) >> padding for row in batch.packed[first : first + FEW_MEMBERS]]

    def _bytes(self, position: int) -> bytes:
        return position.to_bytes(self._neurons // 8 + 1)

    def _numbers(self, query: str) -> list[int]:
        return [int.from_bytes(number) for (number,) in self.group.database.execute(query)]
