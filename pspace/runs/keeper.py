"""When and where a run is saved."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from pspace.errors import CheckpointError, WriteError
from pspace.runs.checkpoint import Checkpoint, Entry, Header
from pspace.runs.identity import Identity
from pspace.version import __version__

AUTOMATIC_AFTER = 30.0
USUAL_INTERVAL = 10.0
LONGEST_INTERVAL = 300.0
WORK_PER_SAVE = 100  # by default, saving takes about a hundredth of the time


class Keeper:
    """Keeps a run's entries in the checkpoint that the user named. A failure to do so ends the run."""

    def __init__(self, checkpoint: Checkpoint | None, identity: Identity, header: Header, every: float | None) -> None:
        self.entries: dict[int, Entry] = {}
        self._checkpoint, self._identity, self._header, self._every = checkpoint, identity, header, every
        self._unsaved: set[int] = set()
        self._next_save = time.monotonic() + (USUAL_INTERVAL if every is None else every)

    @property
    def due(self) -> bool:
        return self.able and time.monotonic() >= self._next_save

    @property
    def able(self) -> bool:
        """Whether there is any use in trying to save."""
        return self._checkpoint is not None

    @property
    def path(self) -> str | None:
        return self._checkpoint.name if self._checkpoint else None

    def open(self) -> None:
        """Take up what was saved. A new checkpoint is written at once, which proves that it can be."""
        if self._checkpoint and not self._resume(self._checkpoint):
            self.save()

    def spill_folder(self, number: int) -> Path:
        assert self._checkpoint
        folder = self._checkpoint.spill_folder(number)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def record(self, number: int, entry: Entry) -> None:
        self.entries[number] = entry
        self._unsaved.add(number)

    def save(self, began: float | None = None) -> bool:
        """Store the recorded entries, and say if they were. `began` is when the caller started to prepare them."""
        if not self._checkpoint:
            return False
        began = began or time.monotonic()
        header = self._header._replace(identity=self._identity.data, saved_at=time.time(), version=__version__)
        self._checkpoint.write(header, {number: self.entries[number] for number in self._unsaved})
        for number in self._unsaved:
            if self.entries[number].progress.result.complete:
                self._checkpoint.remove_spill(number)
        self._unsaved.clear()
        cost = time.monotonic() - began
        usual = min(max(USUAL_INTERVAL, WORK_PER_SAVE * cost), LONGEST_INTERVAL)
        # However short the interval, the count gets half of the time.
        self._next_save = time.monotonic() + max(cost, usual if self._every is None else self._every)
        return True

    def close(self, *, finished: bool) -> None:
        """Let go of the checkpoint. `finished` says that the run's answers have been delivered."""
        if self._checkpoint:
            self._checkpoint.release()

    def _resume(self, checkpoint: Checkpoint) -> bool:
        checkpoint.claim()
        if not (stored := checkpoint.read()):
            return False
        header, entries = stored
        if difference := self._identity.difference(header.identity):
            raise checkpoint.refusal(f"is of {difference}; give another path, or see `pspace status` for its command")
        self.entries = entries
        self._header = self._header._replace(question_only=self._header.question_only and header.question_only)
        for number, entry in entries.items():
            if entry.progress.result.complete:
                checkpoint.remove_spill(number)  # left by a kill just after the last save
        return True


class AutomaticKeeper(Keeper):
    """Keeps a run in the user's state folder once it proves long. If it cannot begin to, it says so, and goes on."""

    def __init__(self, identity: Identity, header: Header, every: float | None, notify: Callable[[str], None]) -> None:
        super().__init__(None, identity, header, every)
        self._notify = notify
        self._given_up = False
        self._is_question = header.question_only
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        if every is None:
            self._next_save = time.monotonic() + AUTOMATIC_AFTER

    @property
    def able(self) -> bool:
        return not self._given_up

    def open(self) -> None:
        with suppress(OSError):
            family = self._identity.family
            if any(name.startswith(family) for name in os.listdir(state_folder())) and self._place().path.exists():
                self._checkpoint = self._place()
                if self._resume(self._checkpoint):
                    self._notify(f"resuming from {self._checkpoint.name}")

    def spill_folder(self, number: int) -> Path:
        if self._checkpoint or self.save():  # spilled files belong to a checkpoint, or a kill would orphan them
            return super().spill_folder(number)
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="pspace-")
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def save(self, began: float | None = None) -> bool:
        if self._checkpoint or self._given_up:
            return super().save(began)
        self._checkpoint = checkpoint = self._place()
        try:
            checkpoint.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            checkpoint.claim()
            if checkpoint.read():
                raise checkpoint.refusal("was written by another run meanwhile")
            super().save(began)
        except (OSError, CheckpointError, WriteError) as error:
            checkpoint.release()
            self._checkpoint, self._given_up = None, True
            self._notify(f"this run is not being saved, since {error}. To save it, name a checkpoint")
            return False
        self._notify(f"saving to {checkpoint.name}; if this run is stopped, the same command resumes it")
        return True

    def close(self, *, finished: bool) -> None:
        # A question that is answered early must not discard a count that it borrowed.
        if self._checkpoint and finished and (self._header.question_only or not self._is_question):
            self._checkpoint.remove()
        if self._scratch:
            self._scratch.cleanup()
        super().close(finished=finished)

    def _place(self) -> Checkpoint:
        return Checkpoint(state_folder() / f"{self._identity.name}.checkpoint")


def state_folder() -> Path:
    return Path(os.environ.get("PSPACE_STATE_DIR") or platformdirs.user_state_path("pspace"))
