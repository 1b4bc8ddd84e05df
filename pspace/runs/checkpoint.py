"""The checkpoint file: an SQLite database that each save changes in one transaction.

It has one table, ``parts(number, record, tally, checksum)``. Row 0 has the JSON of a `Header`, and row n that of
the nth count's `Entry`, with its tally. `checksum` is the SHA-256 of the other three. That count's spilled records are
in the folder ``PATH.spill/n``, and a live run holds ``PATH.lock``.
"""

import errno
import hashlib
import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pspace.counting.ranges import Range
from pspace.runs.lock import Lock, is_held, why_no_locks
from pspace.runs.result import Progress
from pspace.support.digits import any_number_of_digits
from pspace.support.errors import CheckpointError, WriteError

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"pspc")
BUSY_SECONDS = 20  # `pspace status` and a save may wait for each other

_CREATE = "CREATE TABLE IF NOT EXISTS parts (number INTEGER PRIMARY KEY, record TEXT, tally BLOB, checksum TEXT)"
_SELECT = "SELECT number, CAST(record AS BLOB), CAST(tally AS BLOB), checksum FROM parts ORDER BY number"


class Header(NamedTuple):
    """What a run counts, and how it was started."""

    identity: dict[str, Any]
    titles: list[str]  # one for each count
    command: list[str]  # empty for a call of the library
    directory: str
    saved_at: float
    question_only: bool  # every run that wrote this wanted an answer, and not the whole count
    version: str
    format: int = FORMAT  # of the entries' tallies


class Entry(NamedTuple):
    """How far one count has come."""

    progress: Progress
    remaining: list[Range]  # in the pass under way
    tally: bytes  # empty once it is complete


class Checkpoint:
    """The file at a path, and its lock and spill folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        self._spill = Path(f"{self.path}.spill")
        self._lock_path = Path(f"{self.path}.lock")
        self._lock: Lock | None = None

    @property
    def live(self) -> bool:
        return is_held(self._lock_path)

    @property
    def size(self) -> int:
        """The bytes of the file and its spilled records."""
        total = 0
        with suppress(OSError):
            for path in (self.path, *self._spill.rglob("*.records")):
                total += path.stat().st_size
        return total

    def claim(self) -> None:
        """Keep other runs away until `release`. Refuses a path that could not be saved to."""
        if not self.try_claim():
            raise self.refusal("is held by a live run; let it finish, or stop it first")

    def try_claim(self) -> bool:
        """Like `claim`, but False if a live run holds it."""
        if self._lock:
            return True
        if not os.path.isdir(self.path.parent):
            raise self.refusal("cannot be written: its folder does not exist")
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            raise self.refusal("is not a plain file; give the name of a file")
        if os.path.exists(self.path) and not os.access(self.path, os.R_OK | os.W_OK):
            raise self.refusal("cannot be written: permission denied; `pspace status` can still read it")
        self._check_locks()
        try:
            self._lock = Lock.take(self._lock_path)
        except (sqlite3.Error, OSError) as error:
            self._check_room()
            raise self.refusal(f"cannot be written ({error}); choose a folder that you may write to") from None
        return self._lock is not None

    def release(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None

    @any_number_of_digits()
    def read(self) -> tuple[Header, dict[int, Entry]] | None:
        """The last save, or None if there was none."""
        if not os.path.exists(self.path):
            return None
        self._check_locks()
        try:
            with self._connected("rw") as database:  # writable, to undo a save that was killed half-way
                database.execute("BEGIN")
                (application,), (version,), (pages,), (page_size,) = (
                    database.execute(f"PRAGMA {name}").fetchone()
                    for name in ("application_id", "user_version", "page_count", "page_size")
                )
                # The first save commits an empty header page before its transaction, and may be killed in between.
                if not application and pages <= 1 and self.path.stat().st_size == pages * page_size:
                    return None
                if application != APPLICATION_ID:
                    raise self.refusal("is not a pspace checkpoint, or is damaged; choose another path")
                if version > FORMAT:
                    raise self.refusal(f"has format {version}, newer than this pspace's {FORMAT}; upgrade pspace")
                if database.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                    raise self.damaged("its pages do not fit together")
                rows = database.execute(_SELECT).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 255
            if code not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                self._check_room()
                raise self.refusal(f"cannot be read: {error}") from None
            if code == sqlite3.SQLITE_NOTADB:
                raise self.refusal("is not a pspace checkpoint, or is damaged; choose another path") from None
            raise self.damaged(str(error)) from None
        if not rows or rows[0][0] or any(row[3] != _checksum(row[0], row[1] or b"", row[2] or b"") for row in rows):
            raise self.damaged("a checksum does not match")
        entries = {number: _entry(json.loads(record), tally) for number, record, tally, _ in rows[1:]}
        return Header(**{"format": 1, **json.loads(rows[0][1])}), entries

    def write(self, header: Header, entries: Mapping[int, Entry]) -> None:
        """Replace the header and some entries, or else leave the last save whole."""
        rows = [_row(0, header._asdict(), b"")]
        rows += [_row(number, _record(entry), entry.tally) for number, entry in entries.items()]
        try:
            with self._connected("rwc") as database:
                database.execute("PRAGMA auto_vacuum = FULL")
                database.execute("BEGIN IMMEDIATE")
                database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {FORMAT}")
                database.execute(_CREATE)
                database.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)", rows)
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise WriteError(
                f"cannot write the checkpoint {self.name}: {error}. Its last save is whole; make room, and resume"
            ) from None

    def spill_folder(self, number: int) -> Path:
        return self._spill / str(number)

    def remove_spill(self, number: int) -> None:
        shutil.rmtree(self.spill_folder(number), ignore_errors=True)
        with suppress(OSError):
            self._spill.rmdir()

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()
        shutil.rmtree(self._spill, ignore_errors=True)

    def refusal(self, fault: str) -> CheckpointError:
        return CheckpointError(f"the checkpoint {self.name} {fault}")

    def damaged(self, evidence: str) -> CheckpointError:
        return self.refusal(f"is damaged ({evidence}); restore a copy, or move it away to start again")

    def _check_locks(self) -> None:
        """SQLite would take a file system without locks for one on which the file is always locked."""
        if reason := why_no_locks(self.path.parent):
            raise self.refusal(f"is on a file system without working locks ({reason}); choose another folder")

    def _check_room(self) -> None:
        """After a failure, which SQLite does not explain: raise WriteError if the disk or the quota is full."""
        try:
            with tempfile.TemporaryFile(dir=self.path.parent) as file:
                file.write(bytes(1 << 16))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise WriteError(f"cannot use the checkpoint {self.name}: {error.strerror}; make room") from None

    @contextmanager
    def _connected(self, mode: str) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS, isolation_level=None)) as database:
            yield database


def _record(entry: Entry) -> dict[str, Any]:
    """Positions are in hexadecimal, since Python refuses long decimals."""
    return {"progress": entry.progress.to_data(), "remaining": [list(map(hex, ends)) for ends in entry.remaining]}


def _entry(record: dict[str, Any], tally: bytes) -> Entry:
    remaining = [(int(start, 16), int(stop, 16)) for start, stop in record["remaining"]]
    return Entry(Progress.from_data(record["progress"]), remaining, tally)


@any_number_of_digits()
def _row(number: int, record: dict[str, Any], tally: bytes) -> tuple[int, str, bytes, str]:
    text = json.dumps(record)
    return number, text, tally, _checksum(number, text.encode(), tally)


def _checksum(number: int, record: bytes, tally: bytes) -> str:
    digest = hashlib.sha256(b"%a %b " % (number, record))
    digest.update(tally)
    return digest.hexdigest()
