"""Opening files within pspace's limits, and naming the place of whatever is wrong in them."""

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pspace.errors import InputError, PspaceError

MAX_BYTES = 1 << 29  # of a binary file, unpacked
MAX_TEXT_BYTES = 1 << 26
MAX_WEIGHTS = 20_000_000


def suffix_of(path: Path) -> str:
    """The ending that names the format, in lower case and without any ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """A whole file, unpacked if its name ends in ``.gz``."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read(limit + 1)
    check_size(len(content), limit)
    if not content:
        raise InputError("the file is empty; save or copy it again")
    return content


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8 text; save the file as UTF-8") from None


def read_json(path: Path) -> Any:
    """A JSON file, whose numbers are left as the text that spells them."""
    return json.loads(read_text(path), parse_float=str, parse_int=str, parse_constant=str)


def check_size(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(f"it holds more than the limit of {limit >> 20} MiB")


@contextmanager
def reading(place: object, kind: type[InputError] = InputError) -> Iterator[None]:
    """Put `place` in front of any complaint from inside."""
    try:
        yield
    except InputError as error:
        raise kind(f"{place}: {error}") from None
    except OSError as error:
        raise kind(f"{place}: {error.strerror or error}") from None
    except PspaceError:
        raise
    except Exception as error:
        raise kind(f"{place}: {error}") from error
