"""Rows of 64-bit words that start in memory and may move to disk.

A file only ever grows, and a save records its length. So whenever the process dies, the last save can be had again by
cutting each file back, as long as none that it names was deleted.
"""

import os
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from pspace.errors import CheckpointError, WriteError
from pspace.rationals import Array

WORD = np.dtype("<u8")


class Disk:
    """The files of one tally, and the bytes that they may take."""

    def __init__(self, budget: int, folder: Callable[[], Path] | None) -> None:
        self.budget = budget
        self.piles: set[Pile] = set()  # those that have a file
        self._locate = folder
        self._folder: Path | None = None
        self._saved: set[str] = set()  # the names in the latest save
        self._pinned: set[str] = set()  # and also in the latest that was committed
        self._garbage: dict[str, int] = {}  # the sizes of pinned files that are no longer in use

    @property
    def room(self) -> int:
        return max(0, self.budget - sum(pile.written for pile in self.piles) - sum(self._garbage.values()))

    @property
    def holds_garbage(self) -> bool:
        return sum(self._garbage.values()) > self.budget // 16

    def folder(self) -> Path:
        if self._folder is None:
            self._folder = self._locate() if self._locate else Path(tempfile.gettempdir())
        return self._folder

    def create(self, *, named: bool) -> tuple[FileIO, str | None]:
        """A new file. One without a name cannot outlive the process."""
        if named and self._locate:
            if not self.piles and not self._pinned:
                self._sweep()
            name = f"{os.urandom(8).hex()}.records"
            return FileIO(self.folder() / name, "x+"), name
        return tempfile.TemporaryFile(buffering=0, dir=self.folder()), None

    def reopen(self, name: str) -> FileIO:
        """A file of the save that is being restored."""
        self._saved.add(name)
        self._pinned.add(name)
        return FileIO(self.folder() / name, "r+")

    def release(self, name: str, size: int) -> None:
        if name in self._pinned:
            self._garbage[name] = size
        else:
            with suppress(OSError):
                (self.folder() / name).unlink()

    def durable_copy(self, piles: Sequence["Pile"]) -> bool:
        """Put all of some piles safely on disk, if they fit. Returns whether they did."""
        unwritten = sum(pile.held for pile in piles)
        # Scratch files and garbage are left out of the sum, because they go soon, and a lost pass does not come back.
        fits = not unwritten or sum(pile.size for pile in piles) <= self.budget
        kept = fits and (self._locate is not None or not any(piles))
        if kept:
            for pile in piles:
                pile.spill()
            for pile in piles:
                pile.sync()
        names = {pile.name for pile in piles if pile.name and kept}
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
            for pile in self.piles:
                pile.trim()
            if self._folder:
                self._sweep()

    def committed(self) -> None:
        self._pinned = set(self._saved)
        garbage, self._garbage = self._garbage, {}
        for name, size in garbage.items():
            self.release(name, size)

    def close(self) -> None:
        for pile in list(self.piles):
            pile.discard()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteError(
                f"cannot write records in {self._folder or 'a spill folder'}: {error.strerror or error}; "
                "make room there, or give a smaller --disk"
            ) from error

    def _sweep(self) -> None:
        for path in self.folder().glob("*.records"):
            if path.name not in self._pinned:
                path.unlink()


class Pile:
    """Rows of `width` words, in the order they came. Only a `named` one can be saved."""

    def __init__(self, width: int, disk: Disk, *, named: bool = False) -> None:
        self.width, self._disk, self._named = width, disk, named
        self.least, self.most = 1 << 64, 0  # of the first words
        self.written = self._synced = self._checksum = 0
        self.name: str | None = None
        self._file: FileIO | None = None
        self._tail: list[bytes] = []  # many buffers that grow side by side would fragment the heap
        self.held = 0  # the bytes in memory

    def __len__(self) -> int:
        return self.size // (8 * self.width)

    @property
    def size(self) -> int:
        return self.written + self.held

    def append(self, rows: Array) -> None:
        if len(rows):
            self._tail.append(np.ascontiguousarray(rows, WORD).tobytes())
            self.held += len(self._tail[-1])
            self.least, self.most = min(self.least, int(rows[:, 0].min())), max(self.most, int(rows[:, 0].max()))

    def chunks(self, rows: int) -> Iterator[Array]:
        """All rows, so many at a time. The pile may spill meanwhile. Damage is noticed by the end."""
        checksum, checked, expected = 0, self.written, self._checksum
        for start in range(0, self.size, step := 8 * self.width * rows):
            data = b""
            if self._file and start < self.written:
                self._file.seek(start)
                data = self._file.read(min(step, self.written - start))
            if start < checked:
                checksum = zlib.crc32(data[: checked - start], checksum)
                if start + step >= checked and checksum != expected:
                    raise self._damaged("their checksum is wrong")
            data += self._joined_tail()[max(0, start - self.written) : max(0, start + step - self.written)]
            yield np.frombuffer(data, WORD).reshape(-1, self.width)

    def whole(self) -> Array:
        return np.concatenate([np.zeros((0, self.width), WORD), *self.chunks(len(self) or 1)])

    def spill(self) -> None:
        if not self._tail:
            return
        with self._disk.writing():
            if self._file is None:
                self._file, self.name = self._disk.create(named=self._named)
                self._disk.piles.add(self)
            self._file.seek(self.written)
            done, tail = 0, self._joined_tail()
            while done < self.held:
                done += self._file.write(tail[done : done + (1 << 20)])
        self._checksum = zlib.crc32(tail, self._checksum)
        self.written, self._tail, self.held = self.size, [], 0

    def sync(self) -> None:
        if self._file and self._synced < self.written:
            with self._disk.writing():
                os.fsync(self._file.fileno())
            self._synced = self.written

    def trim(self) -> None:
        if self._file:
            self._file.truncate(self.written)

    def discard(self) -> None:
        if self._file:
            self._disk.piles.remove(self)
            with suppress(OSError):
                self._file.close()
            if self.name:
                self._disk.release(self.name, self.written)
        self._file, self._tail, self.written, self.held = None, [], 0, 0

    def save(self) -> list[Any]:
        return [self.name, self.written, self._checksum, self.least, self.most]

    def restore(self, saved: list[Any]) -> None:
        name, self.written, self._checksum, self.least, self.most = saved
        if name is not None:
            self.name, self._synced = Path(name).name, self.written
            try:
                self._file = self._disk.reopen(self.name)
            except FileNotFoundError as error:
                raise self._damaged(error.strerror) from error
            except OSError as error:
                raise CheckpointError(f"cannot open the records in {error.filename}: {error.strerror}") from error
            self._disk.piles.add(self)
            if self._file.seek(0, os.SEEK_END) < self.written:
                raise self._damaged("the file is cut short")

    def _joined_tail(self) -> memoryview:
        if len(self._tail) > 1:
            self._tail = [b"".join(self._tail)]
        return memoryview(self._tail[0] if self._tail else b"")

    def _damaged(self, reason: str | None) -> CheckpointError:
        return CheckpointError(
            f"the records in {self._disk.folder() / (self.name or '')} are damaged: {reason}; "
            "put back a whole copy of that folder, or start afresh"
        )
