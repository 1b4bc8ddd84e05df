"""The checkpoints that pspace names, finds and clears away by itself, in the user's state folder."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import platformdirs

from pspace.runs.checkpoint import Checkpoint, Header
from pspace.runs.checkpointer import HOW_TO_ACCEPT, Checkpointer
from pspace.runs.identity import Identity
from pspace.support.errors import CheckpointError, WriteError
from pspace.support.notes import note

AUTOMATIC_AFTER = 30.0
FORMAT_WITH_MAXIMA = 3  # before it, every maximum was read as ReLUs


class Allowance(NamedTuple):
    """How many stopped automatic checkpoints that hold under `seconds` of work are kept, and in how many bytes."""

    seconds: float
    checkpoints: int
    size: int


ALLOWANCES = [Allowance(AUTOMATIC_AFTER, 8, 64 << 20), Allowance(3600, 100, 10 << 30)]  # more work is always kept


class AutomaticCheckpointer(Checkpointer):
    """Keeps a run in the user's state folder once it proves long. If it cannot begin to, it says so, and goes on."""

    def __init__(self, identity: Identity, header: Header, every: float | None, accept_edits: bool) -> None:
        super().__init__(None, identity, header, every, accept_edits)
        self._given_up = False
        self._is_question = header.question_only
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        if every is None:
            self._next_save = time.monotonic() + AUTOMATIC_AFTER

    @property
    def able(self) -> bool:
        return not self._given_up

    def open(self) -> None:
        """Resume the stopped checkpoint of this run that holds the most work, if there is one."""
        for checkpoint, header, _ in sorted(self._of_this_run(), key=lambda stopped: -stopped.seconds):
            if not self._accept_edits and (edit := self._identity.edit(header.identity)):
                note(f"not resuming from {checkpoint.name}, which is of another version of {edit}; {HOW_TO_ACCEPT}")
            elif checkpoint.try_claim():
                self._checkpoint = checkpoint
                if self._resume(checkpoint):
                    note(f"resuming from {checkpoint.name}")
                return
        for checkpoint, header, _ in _stopped() if self._identity.has_maxima else ():
            if header.format < FORMAT_WITH_MAXIMA and header.identity["domains"] == self._identity.data["domains"]:
                note(f"not resuming from {checkpoint.name}, which is of {self._identity.difference(header.identity)}")

    def spill_folder(self, number: int) -> Path:
        if self._checkpoint or self.save():  # spilled files belong to a checkpoint, or a kill would orphan them
            return super().spill_folder(number)
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="pspace-")
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def save(self, began: float | None = None) -> bool:
        if self._checkpoint or self._given_up:
            return super().save(began)
        try:
            state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            self._checkpoint = self._new_checkpoint()
            super().save(began)
        except (OSError, CheckpointError, WriteError) as error:
            super().close(finished=False)
            self._checkpoint, self._given_up = None, True
            note(f"this run is not being saved, since {error}. To save it, name a checkpoint")
            return False
        note(f"saving to {self._checkpoint.name}; if this run is stopped, the same command resumes it")
        return True

    def close(self, *, finished: bool, lost: Callable[[], object] = bool) -> None:
        # A question that is answered early must not discard a count that it borrowed.
        if self._checkpoint and finished and not lost() and (self._header.question_only or not self._is_question):
            self._checkpoint.remove()
            self._unsaved = set(self.entries)
        elif self._checkpoint:
            _remove_surplus()
        # This is asked last, since a signal may have come during the removal.
        if finished and lost() and self._unsaved:
            with suppress(WriteError):
                self.save()
        if self._scratch:
            self._scratch.cleanup()
        super().close(finished=finished)

    def _of_this_run(self) -> Iterator["_Resumable"]:
        for path in _automatic(self._identity.family):
            try:
                stopped = _Resumable.at(path)
            except CheckpointError:
                if path.name.startswith(self._identity.name):
                    raise
            else:
                if stopped and not self._identity.difference(stopped.header.identity):
                    yield stopped

    def _new_checkpoint(self) -> Checkpoint:
        """Equal counts may run at once, and each gets its own."""
        for copy in count(1):
            checkpoint = Checkpoint(state_folder() / f"{self._identity.name}{f'-{copy}' * (copy > 1)}.checkpoint")
            if checkpoint.try_claim():
                if not checkpoint.path.exists():
                    break
                checkpoint.release()
        return checkpoint


class _Resumable(NamedTuple):
    """An automatic checkpoint that no run holds, and the work in it."""

    checkpoint: Checkpoint
    header: Header
    seconds: float

    @staticmethod
    def at(path: Path) -> "_Resumable | None":
        checkpoint = Checkpoint(path)
        if checkpoint.live or not (stored := checkpoint.read()):
            return None
        return _Resumable(checkpoint, stored[0], sum(entry.progress.result.seconds for entry in stored[1].values()))


def _automatic(prefix: str = "") -> list[Path]:
    with suppress(OSError):
        return sorted(state_folder().glob(f"{prefix}*.checkpoint"))
    return []


def _stopped() -> list[_Resumable]:
    """All that can be read."""
    found: list[_Resumable] = []
    for path in _automatic():
        with suppress(CheckpointError, WriteError):
            found += filter(None, [_Resumable.at(path)])
    return found


def _remove_surplus() -> None:
    """Delete the oldest stopped checkpoints that are past their `ALLOWANCES`. One that cannot be read stays."""
    found = sorted(_stopped(), key=lambda stopped: -stopped.header.saved_at)
    for allowance in ALLOWANCES:
        size = 0
        for place, stopped in enumerate([each for each in found if each.seconds < allowance.seconds], 1):
            found.remove(stopped)
            size += stopped.checkpoint.size
            if place >= allowance.checkpoints or size > allowance.size:
                _discard(stopped)


def _discard(stopped: _Resumable) -> None:
    checkpoint = stopped.checkpoint
    with suppress(CheckpointError, WriteError), ExitStack() as stack:
        stack.callback(checkpoint.release)
        if checkpoint.try_claim() and (stored := checkpoint.read()) and stored[0] == stopped.header:
            checkpoint.remove()
            note(f"removed the old automatic checkpoint {checkpoint.name}; name a checkpoint to keep it")


def state_folder() -> Path:
    return Path(os.environ.get("PSPACE_STATE_DIR") or platformdirs.user_state_path("pspace"))
