"""`pspace count`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import redirect_stdout

from pspace.cli import output
from pspace.cli.running import add_run_options, preparing, run_counts
from pspace.cli.subjects import Subject, add_subject_options, load_subjects
from pspace.cli.wording import details, finding, findings_data
from pspace.definitions import Definition
from pspace.definitions.registry import Registry
from pspace.runs import Result
from pspace.support.stopping import STOPPED, Stop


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
    stop, status = Stop(options.time_limit), 0
    with preparing(stop), redirect_stdout(sys.stderr):
        definitions = Registry(options.plugin).choose(options.definition or "proper")
        subjects = load_subjects(options)

    def report(index: int, result: Result) -> None:
        nonlocal status
        status = STOPPED if result.stopped else 0
        try:
            if options.json:
                stopping = {"stopped": result.stopped, "checkpoint": result.checkpoint} if result.stopped else {}
                output.json_line(findings_data(result) | stopping | subjects[index].data())
            else:
                _print(subjects[index], result, definitions)
        except OSError:
            if not result.stopped:  # a hang-up may have taken the terminal, and the status must still say "resume"
                raise
            output.abandon_stdout()

    pairs, titles = [(each.network, each.domain) for each in subjects], [each.title for each in subjects]
    run_counts(pairs, definitions.values(), options, report, titles=titles, stop=stop)
    return status


def _print(subject: Subject, result: Result, definitions: Mapping[str, Definition]) -> None:
    rows = [(label, finding(result, label), definition.summary()) for label, definition in definitions.items()]
    title = subject.title + ("" if result.complete else ": unfinished")
    output.table(rows, headers=("definition", "count", "what is counted"), title=title, right={1})
    for text in details(result, definitions):
        output.line(text)
