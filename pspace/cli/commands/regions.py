"""`pspace regions`: every region as a line of JSON."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from pspace.cli.inputs import add_condition_option
from pspace.cli.viewing import add_engine_option, add_view_options, in_parts, problems
from pspace.geometry.stream import Stream
from pspace.views.records import FIELDS, Records


def configure(parser: ArgumentParser) -> None:
    add_record_options(parser, default_fields=FIELDS[:2])
    parser.add_argument("--lower-dimensional", action="store_true", help="write all activation regions")
    parser.add_argument("--limit", type=_limit, metavar="N", help="stop after N regions")
    add_engine_option(parser)


def add_record_options(parser: ArgumentParser, default_fields: Sequence[str]) -> None:
    add_view_options(parser)
    add_condition_option(parser)
    parser.add_argument(
        "--fields",
        type=_fields,
        default=default_fields,
        metavar="A,B",
        help=f"all, or any of {', '.join(FIELDS)} (default: {','.join(default_fields)})",
    )
    parser.add_argument("--floats", action="store_true", help='write floats, and not exact numbers such as "1/3"')


def run(options: Namespace) -> int:
    left = sys.maxsize if options.limit is None else options.limit
    for part, problem in in_parts(problems(options)):
        records = Records(problem, options.fields, floats=options.floats, part=part)
        batches = iter(Stream(problem, lower_dimensional=options.lower_dimensional))
        while left > 0 and (batch := next(batches, None)) is not None:
            for text in records.lines(batch[:left]):
                sys.stdout.buffer.write(text)
                sys.stdout.buffer.flush()
            left -= len(batch)
    return 0


def _fields(text: str) -> Sequence[str]:
    names = [name.strip().replace("-", "_") for name in text.split(",")]
    for name in names:
        if name not in (*FIELDS, "all"):
            raise ArgumentTypeError(f"there is no field {name!r}; choose all, or any of {', '.join(FIELDS)}")
    return FIELDS if "all" in names else list(dict.fromkeys(names))


def _limit(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of regions, such as 1000")
    return int(text)
