"""The working state of a long step, which a checkpoint keeps, so that a resumed run goes on where the last one stopped.

A resumed step runs its code again from the top. Each value, array and store that it asks for comes back as it was
saved, and each loop over `slices`, `read` or `map` skips what it has done. A save can come at any poll, and a stop at
any poll or slow exact step, so the body of such a loop must change nothing before those, or be safe to repeat.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from pspace.counting import checksums
from pspace.counting.spill import BLOCK_BYTES, WORD, Disk, SpillBuffer, with_checksum
from pspace.counting.store import Budget, Store
from pspace.counting.workers import CALL_SECONDS, NO_WORKERS, Call, CallPace, Deferred, Workers
from pspace.exact.rationals import Array
from pspace.support.errors import BudgetError, WriteError
from pspace.support.pace import SLICE_SECONDS, Pace, Poll

T = TypeVar("T")

PAGE_BYTES = 4096
LEAST_DATABASE_BYTES = 4 << 20  # small beside the interpreter
_DATABASE = "database"


class Resources(NamedTuple):
    """What a step may use: `memory` for each large thing that it keeps, and `chunk` bytes of rows at a time."""

    memory: int
    chunk: int
    disk: Disk
    poll: Poll
    workers: Workers = NO_WORKERS
    idle_poll: Poll | None = None  # in place of `poll`, where a hook has kept nothing new

    @property
    def chunks_away(self) -> int:
        """How many chunks may be on their way to workers and back."""
        return max(2, 2 * self.memory // max(1, self.chunk))


def too_small(task: str, needed: int) -> BudgetError:
    return BudgetError(
        f"{task} does not fit the budgets; run again with a --memory or --disk of at least {(needed >> 20) + 1}M"
    )


class Scratch:
    """The state of one step, and of the steps within it. `values` is JSON data."""

    def __init__(self, resources: Resources, subject: Any = None) -> None:
        self.resources, self.subject, self.poll = resources, subject, resources.poll
        self.values: dict[str, Any] = {}
        self.inner: dict[str, Scratch] = {}
        self._savers: dict[str, Callable[[], Any]] = {}
        self._arrays: dict[str, Array] = {}
        self._stores: dict[str, Store] = {}
        self._database: sqlite3.Connection | None = None
        self._copies: dict[str, SpillBuffer] = {}  # of arrays and the database, as of the last save
        self._changes = 0  # to the database, as of the last pause

    @contextmanager
    def step(self, name: str, subject: Any = None) -> Iterator["Scratch"]:
        """The state of an inner step. It is kept if the step is interrupted, for the next with the same `subject`."""
        if name in self.inner and self.inner[name].subject != subject:
            self.inner.pop(name).clear()
        inner = self.inner.setdefault(name, Scratch(self.resources, subject))
        try:
            yield inner
        except BaseException:
            if inner._database:
                inner._database.rollback()
            raise
        self.inner.pop(name).clear()

    def once(self, name: str, compute: Callable[[], T]) -> T:
        if name not in self.values:
            self.values[name] = compute()
        return cast(T, self.values[name])

    def watch(self, name: str, save: Callable[[], Any]) -> Any:
        """Have each save call `save` for a value. Returns what it last gave, or None."""
        self._savers[name] = save
        return self.values.get(name)

    def slices(self, name: str, items: int, most: int = 1 << 20) -> Iterator[slice]:
        """Short slices of ``range(items)``, with a poll after each."""
        # Workers wait for each other at the end of a slice, and the wait for them polls.
        seconds = 4 * CALL_SECONDS if self.resources.workers.size else SLICE_SECONDS
        for part in Pace(self.poll, most, seconds).slices(items, self.values.get(name, 0)):
            yield part
            self.values[name] = part.stop

    def read(self, name: str, buffer: SpillBuffer, most: int) -> Iterator[tuple[int, Array]]:
        """A buffer in short slices: the number of the first row, and the rows."""
        for part in self.slices(name, len(buffer), most):
            rows, checksum = buffer.read_on(part, self.values.get(f"{name} checksum", 0))
            yield part.start, rows
            self.values[f"{name} checksum"] = checksum

    def map(
        self,
        name: str,
        buffer: SpillBuffer,
        most: int,
        function: Callable[..., T],
        arguments: Callable[[slice], list[Any]],
        *,
        quick: bool = False,
    ) -> Iterator[T]:
        """``function(rows, *arguments(part))`` for short parts of a buffer in order, from the workers.

        The calls for `most` rows take about a chunk of memory. If they are `quick`, even the first may have so many.
        """

        def call_for(part: slice) -> Call:
            return Call(with_checksum, function, Deferred(buffer.reader(part)), *arguments(part))

        workers, chunks = self.resources.workers, self.resources.chunks_away
        ahead = min(workers.places, 8 * chunks)
        most = max(1, most * min(chunks, ahead) // ahead)
        parts = CallPace(workers, most if quick else 1).map(
            self.values.get(name, 0), len(buffer), most, ahead, call_for
        )
        for part, (checksum, value) in parts:
            shift = checksums.shift(8 * buffer.width * (part.stop - part.start))
            so_far = checksums.times(shift, self.values.get(f"{name} checksum", 0)) ^ checksum
            if part.stop == len(buffer):
                buffer.check(so_far)
            yield value
            self.values |= {name: part.stop, f"{name} checksum": so_far}
            self.poll()

    def total(self, *names: str) -> int:
        """The sum of some values, here and in the steps within."""
        return int(sum(self.values.get(name, 0) for name in names) + sum(s.total(*names) for s in self.inner.values()))

    def array(self, name: str, size: int, dtype: Any, *, counting: bool = False) -> Array:
        """Zeros at first, or if `counting` the indices. One that is too large for the memory lies on disk."""
        if name not in self._arrays:
            kind, disk = np.dtype(dtype).newbyteorder("<"), self.resources.disk
            if size * kind.itemsize <= max(self.resources.memory, self.resources.chunk):
                array = np.zeros(size, kind)
            elif size * kind.itemsize > disk.room:
                raise too_small(f"a class of {size:,} regions", 4 * size * kind.itemsize)
            else:
                array = disk.mapped(size, kind)
            if name in self._copies:
                for start, rows in zip(range(0, array.nbytes, BLOCK_BYTES), self._copied(name), strict=True):
                    target = array.view(np.uint8)[start : start + BLOCK_BYTES]
                    target[:] = rows.view(np.uint8).ravel()[: len(target)]
            elif counting:
                for start in range(0, size, BLOCK_BYTES):
                    array[start : start + BLOCK_BYTES] = np.arange(start, min(size, start + BLOCK_BYTES))
            self._arrays[name] = array
        return self._arrays[name]

    def store(self, name: str, width: int, starts: list[int], budget: Budget) -> Store:
        store = self._stores.setdefault(name, Store(width, starts, budget, self.resources.disk))
        store.budget = budget
        return store

    def hand_over(self, name: str) -> Store:
        """A store that is to outlive this step."""
        return self._stores.pop(name)

    def database(self) -> sqlite3.Connection:
        """An SQLite database within the budgets. What is committed is kept."""
        if self._database is None:
            # One without a name stays in its cache while it can, and its file cannot outlive the process.
            database, memory = sqlite3.connect(""), max(self.resources.memory, LEAST_DATABASE_BYTES)
            database.executescript(
                f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA cache_size = {memory // PAGE_BYTES};"
                "PRAGMA journal_mode = MEMORY"
            )
            if _DATABASE in self._copies:
                with self._spare_file() as (file, spare):
                    file.writelines(rows.data for rows in self._copied(_DATABASE))
                    file.flush()
                    spare.backup(database)
            database.execute(
                f"PRAGMA max_page_count = {min((memory + self.resources.disk.room) // PAGE_BYTES, 1 << 30)}"
            )
            self._database = database
        return self._database

    def pause(self, *, commit: bool) -> None:
        """Poll, unless that could save half a transaction."""
        database, poll = self._database, self.resources.idle_poll or self.poll
        if database and commit:
            database.commit()
            if database.total_changes != self._changes:
                self._changes, poll = database.total_changes, self.poll
        if not (database and database.in_transaction):
            poll()

    @contextmanager
    def explaining_a_full_database(self, task: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if not self._database or error.sqlite_errorcode & 255 not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
            if self.resources.disk.room > shutil.disk_usage(tempfile.gettempdir()).free:
                raise WriteError(f"cannot write a temporary file: {error}; make room, or set TMPDIR") from error
            raise too_small(task, 8 * (self.resources.memory + self.resources.disk.room)) from error

    @property
    def size(self) -> int:
        """The bytes that a save would take."""
        sizes = {name: copy.size for name, copy in self._copies.items()}
        sizes |= {name: array.nbytes + 7 for name, array in self._arrays.items()}
        if self._database:
            sizes[_DATABASE] = PAGE_BYTES * self._database.execute("PRAGMA page_count").fetchone()[0]
        stored = sum(store.size for store in self._stores.values())
        return sum(sizes.values()) + stored + sum(inner.size for inner in self.inner.values())

    def copy_to_buffers(self, *, spill: bool = True) -> list[SpillBuffer]:
        """Bring the copies up to date. Returns all the buffers that `save` will name."""
        for name, blocks in self._working_state():
            if name in self._copies:
                self._copies[name].discard()
            self._copies[name] = copy = SpillBuffer(1, self.resources.disk)
            for block in blocks:
                copy.append(np.frombuffer(block + bytes(-len(block) % 8), WORD)[:, None])
                if spill:
                    copy.spill()
        stored = [buffer for store in self._stores.values() for buffer in store.buffers]
        within = [buffer for inner in self.inner.values() for buffer in inner.copy_to_buffers(spill=spill)]
        return [*self._copies.values(), *stored, *within]

    def save(self, *, whole: bool = False) -> dict[str, Any]:
        """JSON data that names the buffers, or else holds the `whole` of them."""
        return {
            "subject": self.subject,
            "values": self.values | {name: save() for name, save in self._savers.items()},
            "copies": {name: copy.save(whole=whole) for name, copy in self._copies.items()},
            "stores": {name: [store.width, store.save(whole=whole)] for name, store in self._stores.items()},
            "inner": {name: inner.save(whole=whole) for name, inner in self.inner.items()},
        }

    def snapshot(self) -> dict[str, Any]:
        """A save in memory, on its way to or from a worker."""
        self.copy_to_buffers(spill=False)
        return deepcopy(self.save(whole=True))

    def restore(self, saved: dict[str, Any]) -> None:
        """Take a save or a snapshot in place of this state. It stays as it is, since a call may be made again."""
        self.clear()
        self.subject, self.values = saved["subject"], deepcopy(saved["values"])
        self._copies = {name: SpillBuffer(1, self.resources.disk, copy) for name, copy in saved["copies"].items()}
        for name, (width, store) in saved["stores"].items():
            self.store(name, width, [], Budget(0, 0, 0)).restore(store)
        for name, inner in saved["inner"].items():
            self.inner.setdefault(name, Scratch(self.resources)).restore(inner)

    def clear(self) -> None:
        for inner in self.inner.values():
            inner.clear()
        for store in self._stores.values():
            store.remove()
        for copy in self._copies.values():
            copy.discard()
        if self._database:
            self._database.close()
        self.values, self.inner, self._savers, self._arrays, self._stores, self._copies = {}, {}, {}, {}, {}, {}
        self._database, self._changes = None, 0

    def _working_state(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """The arrays and the database as they are now, in blocks."""
        for name, array in self._arrays.items():
            data = array.view(np.uint8)
            yield name, (data[k : k + BLOCK_BYTES].tobytes() for k in range(0, len(data), BLOCK_BYTES))
        if self._database:
            with self._spare_file() as (file, spare):
                spare.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                self._database.backup(spare)
                yield _DATABASE, iter(partial(file.read, BLOCK_BYTES), b"")

    def _copied(self, name: str) -> Iterator[Array]:
        return self._copies[name].chunks(BLOCK_BYTES // 8)

    @contextmanager
    def _spare_file(self) -> Iterator[tuple[Any, sqlite3.Connection]]:
        """A file, also open as a database. Where an open file can lose its name, a kill leaves nothing behind."""
        disk, unlinks = self.resources.disk, os.name == "posix"
        with (
            disk.writing(),
            tempfile.NamedTemporaryFile(dir=disk.folder(), suffix=".spare", delete=not unlinks) as file,
            closing(sqlite3.connect(f"{Path(file.name).absolute().as_uri()}?nolock=1", uri=True)) as database,
        ):
            if unlinks:
                Path(file.name).unlink()
            yield file, database
