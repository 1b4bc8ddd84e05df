"""`pspace status`."""

import shlex
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from pspace.cli import output
from pspace.cli.results import findings_data, print_result
from pspace.cli.wording import duration, progress_text
from pspace.runs import Progress
from pspace.runs.automatic import state_folder
from pspace.runs.checkpoint import Checkpoint, Header
from pspace.support.errors import CheckpointError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", metavar="PATH", help="a checkpoint (default: all the automatic ones)")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each network and domain")


def run(options: Namespace) -> int:
    paths = sorted(state_folder().glob("*.checkpoint")) if options.path is None else [options.path]
    if not paths:
        output.note(f"there are no automatic checkpoints in {state_folder()}")
    status = 0
    for path in paths:
        try:
            _show(Checkpoint(path), options.json)
        except CheckpointError as error:  # one bad file must not hide the others
            output.note(f"error: {error}")
            status = error.exit_status
    return status


def _show(checkpoint: Checkpoint, as_json: bool) -> None:
    if not (stored := checkpoint.read()):
        raise checkpoint.refusal("holds no save yet" if checkpoint.path.exists() else "does not exist")
    header, entries = stored
    counts = [entries[number].progress if number in entries else None for number in range(1, len(header.titles) + 1)]
    finished = all(progress and progress.result.complete for progress in counts)
    state = "running" if checkpoint.live else "finished" if finished else "stopped"
    if as_json:
        run_data = {"checkpoint": checkpoint.name, "state": state, "saved_at": header.saved_at}
        for title, progress in zip(header.titles, counts, strict=True):
            output.json_line({"title": title, **_data(progress), **run_data, "resume": _resuming(header)})
        return
    output.line(f"{checkpoint.name}: {state}, saved {duration(max(0.0, time.time() - header.saved_at))} ago")
    labels = header.identity["definitions"]
    for title, progress in zip(header.titles, counts, strict=True):
        if not progress:
            output.line(f"{title}: nothing saved yet")
            continue
        result = progress.result
        summary = f"finished in {duration(result.seconds)}" if result.complete else progress_text(progress)
        print_result(result, f"{title}: {summary}", dict.fromkeys(labels))
    if not finished:
        output.line(f"to resume: {_resuming(header) or 'call pspace.count again, with the same arguments'}")


def _data(progress: Progress | None) -> dict[str, Any]:
    if not progress:
        return {"counts": {}, "bounds": {}, "complete": False}
    return findings_data(progress.result) | {name: each for name, each in vars(progress).items() if name != "result"}


def _resuming(header: Header) -> str | None:
    return f"cd {shlex.quote(header.directory)} && {shlex.join(header.command)}" if header.command else None
