"""`pspace count`."""

from argparse import ArgumentParser, Namespace

from pspace.cli.reporting import run_and_report
from pspace.cli.running import add_definition_option, add_run_options
from pspace.cli.subjects import add_subject_options


def configure(parser: ArgumentParser) -> None:
    add_definition_option(parser)
    add_subject_options(parser)
    add_run_options(parser)


def run(options: Namespace) -> int:
    return run_and_report(options.definition or ["proper"], options)[0]
