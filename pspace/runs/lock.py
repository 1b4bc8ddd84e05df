"""A lock that says that a run is alive. It ends with its process, however that ends."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

PATIENCE = 0.3  # longer than `is_held` keeps the file


class Lock:
    """An exclusive transaction on an empty database: that works wherever the checkpoint itself does."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path, self._connection = path, connection

    @staticmethod
    def take(path: Path) -> "Lock | None":
        """The lock, or None if another run holds it."""
        while True:
            connection = sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)
            opened = _inode(path)
            try:
                connection.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                connection.close()
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    return None
                raise
            if opened is not None and opened == _inode(path):
                return Lock(path, connection)
            connection.close()  # the last holder removed the file while we waited for it

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._connection.close()


def is_held(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def why_no_locks(folder: Path) -> str | None:
    """The system's complaint, if a new file in a folder cannot be locked."""
    if os.name == "posix":
        import fcntl

        with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return error.strerror
    return None


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
