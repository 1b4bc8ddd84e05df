"""Rows of 64-bit words that start in memory and may move to disk.

A file only ever grows, and a save records its length. So whenever the process dies, the last save can be had again by
cutting each file back, as long as none that it names was deleted.
"""

import os
import sqlite3
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from io import FileIO
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pspace.counting import checksums
from pspace.exact.rationals import Array
from pspace.support.errors import CheckpointError, WriteError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

WORD = np.dtype("<u8")
BLOCK_BYTES = 1 << 20
SHORT_WRITE = 1 << 13
MOST_BLOCKS = 64  # to look through for each read
WRITERS = 4


class Disk:
    """The files of one tally, and the bytes that they may take."""

    def __init__(self, budget: int, folder: Callable[[], Path] | None, is_shared: Callable[[], bool] = bool) -> None:
        self.budget = budget
        self.is_shared = is_shared  # whether there are workers, who should not have to wait while it is written
        self.buffers: set[SpillBuffer] = set()  # those that have a file
        self._locate = folder
        self._folder: Path | None = None
        self._saved: set[str] = set()  # the names in the latest save
        self._pinned: set[str] = set()  # and also in the latest that was committed
        self._garbage: dict[str, int] = {}  # the sizes of pinned files that are no longer in use
        self._mapped = 0
        self._writers: ThreadPoolExecutor | None = None

    @property
    def room(self) -> int:
        used = sum(buffer.written for buffer in self.buffers) + sum(self._garbage.values()) + self._mapped
        return max(0, self.budget - used)

    @property
    def holds_garbage(self) -> bool:
        return sum(self._garbage.values()) > self.budget // 16

    def folder(self) -> Path:
        if self._folder is None:
            self._folder = self._locate() if self._locate else Path(tempfile.gettempdir())
            if self._locate and not self._pinned:
                self._sweep()
        return self._folder

    def can_keep(self, size: int) -> bool:
        return self._locate is not None and size <= self.budget

    def create(self, name: str) -> FileIO:
        """A new file. Without a folder of its own it has no name, and cannot outlive the process."""
        if not self._locate:
            return tempfile.TemporaryFile(buffering=0)
        return FileIO(self.folder() / name, "x+")

    def mapped(self, size: int, dtype: np.dtype[Any]) -> Array:
        """Zeros in a file that has no name."""
        # Writing every page first makes a full disk an error here, and not a signal later.
        with self.writing(), tempfile.TemporaryFile(dir=self.folder()) as file:
            for left in range(size * dtype.itemsize, 0, -(1 << 20)):
                file.write(bytes(min(left, 1 << 20)))
            file.flush()
            array = np.memmap(file, dtype, "r+").view(np.ndarray)
        self._mapped += array.nbytes
        weakref.finalize(array, self._unmap, array.nbytes)
        return array

    def in_background(self, work: Callable[[], None]) -> "Future[None]":
        from concurrent.futures import ThreadPoolExecutor

        self._writers = self._writers or ThreadPoolExecutor(WRITERS)
        return self._writers.submit(work)

    def reopen(self, name: str) -> FileIO:
        """A file of the save that is being restored."""
        self._saved.add(name)
        self._pinned.add(name)
        return FileIO(self.folder() / name, "r+")

    def release(self, name: str, size: int) -> None:
        if name in self._pinned:
            self._garbage[name] = size
        elif self._locate:
            with suppress(OSError):
                (self.folder() / name).unlink()

    def durable_copy(self, buffers: Sequence["SpillBuffer"]) -> bool:
        """Put all of some buffers safely on disk, if they fit. Returns whether they did."""
        unwritten = sum(buffer.held for buffer in buffers)
        # Scratch files and garbage are left out of the sum, because they go soon, and a lost pass does not come back.
        fits = not unwritten or sum(buffer.size for buffer in buffers) <= self.budget
        kept = fits and (self._locate is not None or not any(buffers))
        if kept:
            for buffer in buffers:
                buffer.spill()
            for buffer in buffers:
                buffer.sync()
        names = {buffer.name for buffer in buffers if buffer.written and kept}
        if names - self._saved and os.name == "posix":
            with self.writing():
                descriptor = os.open(self.folder(), os.O_RDONLY)
            with suppress(OSError):  # some network file systems cannot sync a folder
                os.fsync(descriptor)
            os.close(descriptor)
        self._saved = names
        self._pinned |= names
        return kept

    def adopt(self) -> None:
        """Once a save is restored, delete what a killed run wrote after it."""
        with self.writing():
            for buffer in self.buffers:
                buffer.trim()
            if self._folder:
                self._sweep()

    def committed(self) -> None:
        self._pinned = set(self._saved)
        garbage, self._garbage = self._garbage, {}
        for name, size in garbage.items():
            self.release(name, size)

    def close(self) -> None:
        for buffer in list(self.buffers):
            buffer.discard()
        if self._writers:
            self._writers.shutdown()
            self._writers = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise WriteError(
                f"cannot write records in {self._folder or 'a spill folder'}: {getattr(error, 'strerror', error)}; "
                "make room there, or give a smaller --disk"
            ) from error

    def _sweep(self) -> None:
        for path in (*self.folder().glob("*.records"), *self.folder().glob("*.spare")):
            if path.name not in self._pinned:
                path.unlink()

    def _unmap(self, size: int) -> None:
        self._mapped -= size


class Piece(NamedTuple):
    """Some rows, with all that a buffer must know of them. So it can take them from a worker without reading them."""

    data: bytes
    least: int
    most: int
    checksum: int
    shift: int

    @staticmethod
    def of(rows: Array) -> list["Piece"]:
        """One piece, or none if there are no rows."""
        if not len(rows):
            return []
        data, firsts = np.ascontiguousarray(rows, WORD).tobytes(), rows[:, 0]
        return [Piece(data, int(firsts.min()), int(firsts.max()), zlib.crc32(data), checksums.shift(len(data)))]


class Contents(NamedTuple):
    """All of a buffer, on its way to a worker. If it was on disk, it has the `damage` that a wrong checksum shows."""

    blocks: list[bytes]
    checksum: int
    damage: CheckpointError | None


def rows_of(buffers: Sequence[Contents], width: int) -> Array:
    for blocks, checksum, damage in buffers:
        if damage and checksum != reduce(lambda so_far, block: zlib.crc32(block, so_far), blocks, 0):
            raise damage
    return np.frombuffer(b"".join(block for each in buffers for block in each.blocks), WORD).reshape(-1, width)


def with_checksum(function: Callable[..., Any], rows: Array, *arguments: Any) -> tuple[int, Any]:
    return zlib.crc32(rows.data), function(rows, *arguments)


class SpillBuffer:
    """Rows of `width` words, in the order they came. It begins with those that were `saved`, if any."""

    def __init__(self, width: int, disk: Disk, saved: list[Any] | Contents | None = None) -> None:
        self.width, self._disk = width, disk
        self.name = f"{os.urandom(8).hex()}.records"
        self.least, self.most = 1 << 64, 0  # of the first words
        self.glimpse = (0, 0)  # at some length, how many different first words it had at least
        self.written = self._synced = self._checksum = 0
        self._file: FileIO | None = None
        self._tail: list[bytes] = []  # many buffers that grow side by side would fragment the heap
        self.held = 0  # the bytes in memory
        self._write: tuple[Future[None], int] | None = None  # the last in the background, and its bytes
        self._seeking = threading.Lock()
        if isinstance(saved, Contents):
            self.append(rows_of([saved], width))
            if BLOCK_BYTES < self.held <= disk.room:
                self.spill()
        elif saved:
            self._restore(saved)

    def __len__(self) -> int:
        return self.size // (8 * self.width)

    @property
    def size(self) -> int:
        return self.written + self.held

    @property
    def being_written(self) -> int:
        """The bytes that count as written, but are still in memory."""
        return self._write[1] if self._write and not self._write[0].done() else 0

    def append(self, rows: Array) -> None:
        for piece in Piece.of(rows):
            self.add(piece)

    def add(self, piece: Piece) -> None:
        self._tail.append(piece.data)
        self.held += len(piece.data)
        self._checksum = checksums.times(piece.shift, self._checksum) ^ piece.checksum
        self.least, self.most = min(self.least, piece.least), max(self.most, piece.most)

    def read(self, part: slice) -> Array:
        """Some rows, which are not checked for damage."""
        return self.reader(part)()

    def reader(self, part: slice) -> Callable[[], Array]:
        """`read` for later, in any thread."""

        def read() -> Array:
            stored = memoryview(self._read_file(start, min(stop, written)))
            blocks = [stored, *held] if stored else held
            return np.frombuffer(blocks[0] if len(blocks) == 1 else b"".join(blocks), WORD).reshape(-1, self.width)

        start, stop, written = 8 * self.width * part.start, 8 * self.width * part.stop, self.written
        if len(self._tail) > MOST_BLOCKS and stop > written:
            self._tail = [b"".join(self._tail)]
        held = [
            memoryview(block)[max(0, start - first) : stop - first]
            for block, first in zip(self._tail, accumulate(map(len, self._tail), initial=written), strict=False)
            if first < stop and start < first + len(block)
        ]
        return read

    def contents(self) -> Callable[[], Contents]:
        """A function that gives them, in any thread."""
        written, tail, checksum = self.written, [*self._tail], self._checksum
        damage = self.damaged() if written else None
        return lambda: Contents([self._read_file(0, written), *tail], checksum, damage)

    def check(self, checksum: int) -> None:
        """Hold the checksum of all rows, as they were read, against that of the rows as they came."""
        if checksum != self._checksum:
            raise self.damaged()

    def verify(self) -> None:
        """Read all that is on disk, to look for damage."""
        for _ in self.chunks(BLOCK_BYTES // 8) if self.written else ():
            pass

    def read_on(self, part: slice, checksum: int) -> tuple[Array, int]:
        """Some rows, and the checksum up to them from that of the rows before. Damage is noticed at the last row."""
        rows = self.read(part)
        checksum = zlib.crc32(rows.data, checksum)
        if part.stop >= len(self):
            self.check(checksum)
        return rows, checksum

    def chunks(self, rows: int) -> Iterator[Array]:
        """All rows, so many at a time. The buffer may spill meanwhile."""
        checksum = 0
        for start in range(0, len(self), rows):
            chunk, checksum = self.read_on(slice(start, start + rows), checksum)
            yield chunk

    def whole(self) -> Array:
        return rows_of([self.contents()()], self.width)

    def spill(self, *, in_background: bool = False) -> None:
        def write() -> None:
            with self._disk.writing(), self._seeking:
                file.seek(start)
                for block in blocks:
                    done = 0
                    while done < len(block):
                        done += file.write(memoryview(block)[done : done + BLOCK_BYTES])
            blocks.clear()

        if not self._tail:
            return
        self.finish_writing()
        if self._file is None:
            with self._disk.writing():
                self._file = self._disk.create(self.name)
            self._disk.buffers.add(self)
        file, start = self._file, self.written
        blocks = [*self._tail] if self.held > SHORT_WRITE * len(self._tail) else [b"".join(self._tail)]
        if in_background:
            self._write = self._disk.in_background(write), self.held
        else:
            write()
        self.written, self._tail, self.held = self.size, [], 0

    def finish_writing(self) -> None:
        """A write that failed raises here, each time."""
        if write := self._write:
            write[0].result()

    def sync(self) -> None:
        self.finish_writing()
        if self._file and self._synced < self.written:
            with self._disk.writing():
                os.fsync(self._file.fileno())
            self._synced = self.written

    def trim(self) -> None:
        if self._file:
            self._file.truncate(self.written)

    def discard(self) -> None:
        def close(file: FileIO) -> None:
            with suppress(OSError), self._seeking:
                file.close()

        if self._file:
            self._disk.buffers.remove(self)
            with suppress(WriteError):
                self.finish_writing()
            if os.name == "posix" and self._write:  # there the slow part of deleting a file waits until it is closed
                self._disk.release(self.name, self.written)
                self._disk.in_background(partial(close, self._file))
            else:
                close(self._file)
                self._disk.release(self.name, self.written)
        self._file, self._write, self._tail, self.written, self.held = None, None, [], 0, 0

    def save(self, *, whole: bool = False) -> list[Any] | Contents:
        """Where its rows are on disk, as JSON data; or for another process, the `whole` of them."""
        return self.contents()() if whole else [self.name, self.written, self._checksum, self.least, self.most]

    def _restore(self, saved: list[Any]) -> None:
        name, self.written, self._checksum, self.least, self.most = saved
        self.name, self._synced = Path(name or self.name).name, self.written
        if self.written:
            try:
                self._file = self._disk.reopen(self.name)
            except FileNotFoundError as error:
                raise self.damaged(error.strerror) from error
            except OSError as error:
                raise CheckpointError(f"cannot open the records in {error.filename}: {error.strerror}") from error
            self._disk.buffers.add(self)
            if self._file.seek(0, os.SEEK_END) < self.written:
                raise self.damaged("the file is cut short")

    def damaged(self, reason: str | None = "their checksum is wrong") -> CheckpointError:
        return CheckpointError(
            f"the records in {self._disk.folder() / self.name} are damaged: {reason}; "
            "put back a whole copy of that folder, or start afresh"
        )

    def _read_file(self, start: int, stop: int) -> bytes:
        if not (file := self._file) or start >= stop:
            return b""
        self.finish_writing()
        with self._seeking:
            file.seek(start)
            return file.read(stop - start)
