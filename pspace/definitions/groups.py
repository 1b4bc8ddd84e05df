"""What the hooks of a `Distinct` or `Components` see: a class of regions with one key, or a component of one."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pspace.definitions.shapes import Shape, shapes_at
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.model.network import Network


@dataclass(frozen=True)
class Census:
    """The state of a `Distinct` or `Components`. Until the count is finished, its numbers are lower bounds."""

    network: Network
    dimensions: int  # those of the domain that the search needs
    regions: int  # that were accepted
    keys: int
    _components: int | None
    total: Any  # what the definition's own hooks have returned, merged, or None

    @property
    def components(self) -> int:
        if self._components is None:
            raise AttributeError("only a pspace.Components joins regions, so only its census has components")
        return self._components


class Groups(NamedTuple):
    """Some classes or components, with an entry in each array for each. A `Distinct` has zeros for `components`."""

    census: Census
    sizes: Array  # their numbers of regions
    components: Array


class Group(ABC):
    """A class or a component. It may be larger than memory, so its regions are read a batch at a time.

    A hook that runs long keeps its state in `database` and calls `pause` often. After a stop it is called again on the
    same group, and finds the database as it was at a pause.
    """

    census: Census
    size: int  # its number of regions
    components: int  # 0 for a `Distinct`

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Region]:
        return (region for region, _ in self.members())

    def members(self, start: int = 0) -> Iterator[tuple[Region, int]]:
        """Each region from number `start` on, with a number for its component. The order is always the same."""
        for batch, components in self.batches(start):
            yield from zip(batch, components.tolist(), strict=True)

    @property
    @abstractmethod
    def key(self) -> Any:
        """What the definition's `key` gives for these regions."""

    @abstractmethod
    def batches(self, start: int = 0) -> Iterator[tuple[Batch, Array]]:
        """The `members`, many at a time. Between two, the run may save or stop, unless the database has changed."""

    @abstractmethod
    def region(self, position: int) -> Region:
        """The proper region with that `Region.position`, inside this group or not."""

    def shapes(self, positions: Collection[int]) -> Iterator[Shape]:
        """The same for many positions, in rising order, as integer forms."""
        return shapes_at(self.region(min(positions)).problem, positions) if positions else iter(())

    @property
    @abstractmethod
    def database(self) -> sqlite3.Connection:
        """This group's own SQLite database, which stays within the budgets and is saved with checkpoints."""

    @abstractmethod
    def pause(self) -> None:
        """Commit the database, and let the run show progress, save or stop."""
