"""What `pspace count` and `pspace measure` share: a run over the subjects, with each result printed as it comes."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence

from pspace.cli import output
from pspace.cli.results import findings_data, print_result
from pspace.cli.running import load_work, preparing, run_counts
from pspace.cli.subjects import Subject
from pspace.definitions import Definition
from pspace.runs import Result
from pspace.support.stopping import STOPPED, Stop

Results = list[tuple[Subject, Result]]


def run_and_report(
    requests: Sequence[str], options: Namespace, check: Callable[[Mapping[str, Definition]], None] = lambda _: None
) -> tuple[int, Results]:
    """The exit status, and those results that have histograms. `check` may refuse the definitions before the run."""
    stop, status = Stop(options.time_limit), 0
    histograms: Results = []
    with preparing(stop):
        definitions, subjects = load_work(requests, options, check)

    def report(index: int, result: Result) -> None:
        nonlocal status
        status, subject = STOPPED if result.stopped else 0, subjects[index]
        histograms.extend([(subject, result)] * bool(result.bins))
        try:
            if options.json:
                stopping = {"stopped": result.stopped, "checkpoint": result.checkpoint} if result.stopped else {}
                output.json_line(findings_data(result) | stopping | subject.data())
            else:
                summaries = {label: definition.summary() for label, definition in definitions.items()}
                print_result(result, subject.title + ("" if result.complete else ": unfinished"), summaries)
        except OSError:
            if not result.stopped:  # a hang-up may have taken the terminal, and the status must still say "resume"
                raise
            output.abandon_stdout()

    run_counts(subjects, [each.title for each in subjects], definitions.values(), options, stop, report)
    return status, histograms
