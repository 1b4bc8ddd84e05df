"""Opening files within pspace's limits, and what else the readers share."""

import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pspace.formats.limits import MAX_BYTES, MAX_NESTING, check_bytes, check_weights
from pspace.support.errors import InputError, failing_as, shown

if TYPE_CHECKING:
    from zipfile import ZipFile

_Result = TypeVar("_Result")


def call_strictly(operator: Callable[..., _Result], /, *operands: object, **options: object) -> _Result:
    """Call an operator with a file's options. One that it does not take is refused, as it could change the meaning."""
    try:
        return operator(*operands, **options)
    except TypeError as error:
        if unknown := re.search("unexpected keyword argument '(.*?)'", str(error)):
            raise InputError(f"its option {shown(unknown[1])} is not supported") from None
        raise


def damaged(kind: str) -> str:
    return f"it is cut off, damaged or not {kind}; save or copy it again"


def suffix_of(path: Path) -> str:
    """The ending that names the format, in lower case and without any ``.gz``. That of a ``.pth.tar`` is both."""
    name = Path(path.name.lower().removesuffix(".gz"))
    return "".join(name.suffixes[-2:]) if name.suffix == ".tar" else name.suffix


def read_bytes(path: Path) -> bytes:
    """A whole file, unpacked if its name ends in ``.gz``."""
    check_bytes(size := path.stat().st_size)
    with path.open("rb") as file:
        content = file.read(size or MAX_BYTES + 1)  # a pipe or device has no size
    if path.suffix.lower() == ".gz":
        with failing_as(damaged("gzip data")), gzip.open(io.BytesIO(content)) as packed:
            content = packed.read(MAX_BYTES + 1)
    check_bytes(len(content))
    if not content:
        raise InputError("the file is empty; save or copy it again")
    if content.startswith(b"version https://git-lfs"):
        raise InputError("this is only a Git LFS pointer; fetch the file with `git lfs pull`")
    return content


def read_text(path: Path) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
    check_weights(text.count(","))
    return text


def open_zip(content: bytes, kind: str) -> "ZipFile":
    """An archive whose members unpack to no more than the limit."""
    from zipfile import ZipFile

    with failing_as(damaged(kind)):
        archive = ZipFile(io.BytesIO(content))
    check_bytes(sum(member.file_size for member in archive.infolist()))
    return archive


def parse_json(text: str) -> Any:
    """JSON whose numbers are left as the text that spells them."""
    try:
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        rest = text[error.pos :][:12]
        raise InputError(
            f"line {error.lineno}, column {error.colno}, at {shown(rest) if rest else 'the end'}: {error.msg}; "
            "it is cut off, or is not plain JSON, which has no comments and no comma before a closing bracket"
        ) from None
    except RecursionError:
        raise InputError(f"it is nested past the limit of {MAX_NESTING} levels") from None


def json_list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{what} must be a list in square brackets")
    return value


def json_object(value: Any, required: tuple[str, ...] = (), optional: tuple[str, ...] = ()) -> dict[str, Any]:
    """An object with no keys but these: any other could change what the file means."""
    known = ", ".join(f'"{key}"' for key in required + optional)
    if not isinstance(value, dict) or not all(key in value for key in required):
        raise InputError(f"expected an object in curly brackets with {known}")
    if unknown := [key for key in value if key not in required + optional]:
        raise InputError(f"the key {shown(unknown[0])} is not part of the format, which has only {known}; remove it")
    return value


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'reading it needs {module}; run `pip install {module}`, or `pip install ".[{extra}]"` in a clone of pspace'
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {shown(key)} stands twice in one object; keep one")
    return found
