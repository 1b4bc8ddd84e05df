"""`pspace count`."""

from argparse import ArgumentParser, Namespace

from pspace.cli.reporting import run_and_report
from pspace.cli.running import add_run_options
from pspace.cli.subjects import add_subject_options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-d",
        "--definition",
        action="append",
        metavar="NAME",
        help="what to count; repeat it for several: proper (the default), all, or another of `pspace definitions`. "
        "A plugin's options follow its name, as in NAME:OPTION=VALUE,...",
    )
    add_subject_options(parser)
    add_run_options(parser)


def run(options: Namespace) -> int:
    return run_and_report(options.definition or ["proper"], options)[0]
