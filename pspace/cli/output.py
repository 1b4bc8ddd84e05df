"""How commands print. Results go to stdout, all else to stderr, and text from users is only ever text."""

import json
import os
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress

from pspace.support.digits import any_number_of_digits


def printable(text: str, keep: str = "") -> str:
    """Text with its control characters spelled out, but for those in `keep`, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() or letter in keep else ascii(letter)[1:-1] for letter in text)


def note(text: str) -> None:
    """Say something on stderr."""
    aside(f"pspace: {text}\n")


def aside(text: str) -> None:
    """Write to stderr. To lose that, as when a terminal hangs up, must not end a count, so a failure is dropped."""
    with suppress(OSError):
        print(printable(text, keep="\n"), end="", file=sys.stderr, flush=True)


def line(text: str = "") -> None:
    """Print one line of a result."""
    print(_encodable(printable(text)), flush=True)


@any_number_of_digits()
def json_line(value: object) -> None:
    """Print one JSON value on one line. Exact rationals become strings such as ``"1/3"``."""
    print(json.dumps(value, default=str, allow_nan=False), flush=True)


def table(
    rows: Sequence[Sequence[object]], *, headers: Sequence[str] = (), title: str = "", right: Collection[int] = ()
) -> None:
    """Print rows: a rich table on a terminal, and elsewhere aligned lines without the headers.

    Integers get thousands separators. The columns whose indices are in `right` are aligned to the right.
    """
    cells = [[f"{cell:,}" if type(cell) is int else _encodable(printable(str(cell))) for cell in row] for row in rows]
    if title:
        line(title)
    if sys.stdout.isatty():
        _rich_table(cells, headers, right)
        return
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[k]) if k in right else cell.ljust(widths[k]) for k, cell in enumerate(row))
        line("  ".join(padded).rstrip())


def abandon_stdout() -> None:
    """Drop output that cannot be written, or Python would try again at exit, and change the exit status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _rich_table(cells: list[list[str]], headers: Sequence[str], right: Collection[int]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.ROUNDED, show_header=bool(headers), border_style="dim")
    for k in range(len(cells[0]) if cells else len(headers)):
        # Folding, unlike the default ellipsis, never drops a digit.
        drawn.add_column(
            Text(headers[k] if headers else ""), justify="right" if k in right else "left", overflow="fold"
        )
    for row in cells:
        drawn.add_row(*(Text(cell, style="bold" if k in right else "") for k, cell in enumerate(row)))
    Console().print(drawn)


def _encodable(text: str) -> str:
    """A file name that the locale cannot spell must not lose a result."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
