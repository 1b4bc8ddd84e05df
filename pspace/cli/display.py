"""A count's progress on stderr: a live line on a terminal, and a plain one now and then in a log."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from pspace.cli import output
from pspace.cli.results import finding, finished, so_far
from pspace.cli.wording import progress_text, share_done
from pspace.runs import Progress

if TYPE_CHECKING:
    from rich.live import Live

FIRST_LOG_LINE_AFTER = 10.0
LONGEST_LOG_SILENCE = 600.0


class Display:
    """Losing stderr, as when a terminal hangs up, must not end a count, so a failed write here is dropped."""

    def __init__(self, counts: int) -> None:
        self._counts = counts
        self._on_terminal = sys.stderr.isatty()
        self._began = time.monotonic()
        self._next_line = FIRST_LOG_LINE_AFTER
        self._live: Live | None = None
        self._announced: set[tuple[int, str]] = set()

    def note(self, text: str) -> None:
        self.clear()
        output.note(text)

    def show(self, index: int, progress: Progress) -> None:
        which = f"{index + 1} of {self._counts}: " if self._counts > 1 else ""
        for label in finished(progress.result):
            if (index, label) not in self._announced:
                self._announced.add((index, label))
                self.note(f"{which}{label} is finished: {finding(progress.result, label)}")
        text = "; ".join([which + progress_text(progress), *so_far(progress.result, progress.regions)])
        if self._on_terminal:
            with suppress(OSError):
                self._draw(text, share_done(progress))
        elif (age := time.monotonic() - self._began) >= self._next_line:
            self._next_line = age + min(age, LONGEST_LOG_SILENCE)
            self.note(text)

    def clear(self) -> None:
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.stop()

    def _draw(self, text: str, share: float | None) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        if not (live := self._live):  # a note from another thread may clear it at any time
            live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            live.start()
            self._live = live
        bar = ProgressBar(total=None if share is None else 1, completed=share or 0, width=60)
        live.update(Group(Text(output.printable(text)), bar), refresh=True)
