"""When and where a run is saved."""

import time
from collections.abc import Callable
from pathlib import Path

from pspace.runs.checkpoint import FORMAT, Checkpoint, Entry, Header
from pspace.runs.identity import Identity
from pspace.runs.migrations import migrated
from pspace.version import __version__

USUAL_INTERVAL = 10.0
LONGEST_INTERVAL = 300.0
WORK_PER_SAVE = 100  # by default, saving takes about a hundredth of the time
HOW_TO_ACCEPT = "if the edit is harmless, add --accept-plugin-edits, or in Python accept_plugin_edits=True"


class Checkpointer:
    """Keeps a run's entries in the checkpoint that the user named. A failure to do so ends the run."""

    def __init__(
        self, checkpoint: Checkpoint | None, identity: Identity, header: Header, every: float | None, accept_edits: bool
    ) -> None:
        self.entries: dict[int, Entry] = {}
        self._checkpoint, self._identity, self._header, self._every = checkpoint, identity, header, every
        self._accept_edits = accept_edits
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

    def close(self, *, finished: bool, lost: Callable[[], object] = bool) -> None:
        """Let go of the checkpoint. `finished` says that all answers are reported, and `lost` that this is in vain."""
        if self._checkpoint:
            self._checkpoint.release()

    def _resume(self, checkpoint: Checkpoint) -> bool:
        checkpoint.claim()
        if not (stored := checkpoint.read()):
            return False
        header, entries = stored
        if difference := self._identity.difference(header.identity):
            raise checkpoint.refusal(f"is of {difference}; give another path, or see `pspace status` for its command")
        if not self._accept_edits and (edit := self._identity.edit(header.identity)):
            raise checkpoint.refusal(f"is of another version of {edit}; {HOW_TO_ACCEPT}. Or else give another path")
        self.entries = entries
        for number, entry in entries.items() if header.format < FORMAT else ():
            if entry.tally:
                tally = migrated(entry.tally, header.format, self._identity.definitions)
                self.record(number, entry._replace(tally=tally))
        self._header = self._header._replace(question_only=self._header.question_only and header.question_only)
        for number, entry in entries.items():
            if entry.progress.result.complete:
                checkpoint.remove_spill(number)  # left by a kill just after the last save
        return True
