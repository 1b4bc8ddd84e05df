"""How work on one component stays within memory, and gets further at each attempt however often it is stopped."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

import pspace

FEW_MEMBERS = 512  # so many are handled in memory, and without a pause
STEPS_PER_PAUSE = 2000  # a step is about ten microseconds


def lot(number: int) -> float:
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

    def gathered(self, name: str, pick: Callable[[list[int]], Iterable[int]]) -> Collection[int]:
        """The set of patterns that `pick` makes of the members' positions, which it gets a few at a time."""
        if len(self.group) <= FEW_MEMBERS:
            return set(pick(self._few))
        table = Table(self.group, name, self._neurons // 8 + 1)
        for positions in self._positions(table.members_seen):
            table.add(pick(positions), len(positions))
            self.group.pause()
        return table

    @cached_property
    def _few(self) -> list[int]:
        return [position for positions in self._positions(0) for position in positions]

    def _positions(self, start: int) -> Iterator[list[int]]:
        for batch, _ in self.group.batches(start):
            padding = 8 * batch.packed.shape[1] - self._neurons
            for first in range(0, len(batch), FEW_MEMBERS):
                yield [int.from_bytes(row.tobytes()) >> padding for row in batch.packed[first : first + FEW_MEMBERS]]


class Table(Collection[int]):
    """A set of numbers of `width` bytes in a group's database, with how many members have gone into it."""

    def __init__(self, group: pspace.Group, name: str, width: int) -> None:
        self._database, self._name, self._width = group.database, name, width
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {name} (number BLOB PRIMARY KEY) WITHOUT ROWID")
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {name}_seen AS SELECT 0 AS members")

    @property
    def members_seen(self) -> int:
        return self._value(f"SELECT members FROM {self._name}_seen")

    def add(self, numbers: Iterable[int], members: int) -> None:
        rows = [(number.to_bytes(self._width),) for number in numbers]
        self._database.executemany(f"INSERT OR IGNORE INTO {self._name} VALUES (?)", rows)
        self._database.execute(f"UPDATE {self._name}_seen SET members = members + ?", [members])

    def __len__(self) -> int:
        return self._value(f"SELECT count(*) FROM {self._name}")

    def __iter__(self) -> Iterator[int]:
        return (int.from_bytes(number) for (number,) in self._database.execute(f"SELECT * FROM {self._name}"))

    def __contains__(self, number: object) -> bool:
        query = f"SELECT count(*) FROM {self._name} WHERE number = ?"
        return isinstance(number, int) and bool(self._value(query, number.to_bytes(self._width)))

    def _value(self, query: str, *values: bytes) -> int:
        return int(self._database.execute(query, values).fetchone()[0])
