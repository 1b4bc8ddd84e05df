"""What the commands that count share: their options, signals and progress display."""

import sys
import time
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout

from pspace.cli.display import Display
from pspace.cli.subjects import Subject, load_subjects
from pspace.counting.tally import DEFAULT_DISK, DEFAULT_MEMORY
from pspace.definitions import Definition
from pspace.definitions.registry import Registry, Request
from pspace.model.problem import ENGINES, Problem
from pspace.runs import Result
from pspace.runs.run import Settings, run
from pspace.support.errors import PspaceError
from pspace.support.notes import listening
from pspace.support.stopping import SIGNALS, STOPPED, Stop, Stopped, handling

LOADING_GRACE = 1.0  # seconds past the time limit, so that a small count still takes a step


class StoppedEarly(PspaceError):
    """A signal or the time limit came before there was anything to save."""

    exit_status = STOPPED


def add_definition_option(parser: ArgumentParser, *more_flags: str) -> None:
    parser.add_argument(
        "-d",
        "--definition",
        *more_flags,
        action="append",
        metavar="NAME",
        help="what to count; repeat it for several: proper (the default), all, or another of `pspace definitions`. "
        "A plugin's options follow its name, as in NAME:OPTION=VALUE,...",
    )


def add_work_options(parser: ArgumentParser) -> _ArgumentGroup:
    """Those that decide how long a count takes."""
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE.py", help="load more definitions or file formats"
    )
    group = parser.add_argument_group("run")
    add = group.add_argument
    add("-j", "--jobs", type=int, metavar="N", help="local workers (default: one for each core)")
    add(
        "--memory", metavar="SIZE", help=f"for records (default: {DEFAULT_MEMORY >> 20}M), and for each worker's search"
    )
    add("--disk", default=f"{DEFAULT_DISK >> 30}G", metavar="SIZE", help="for spilled records (default: %(default)s)")
    add("--engine", choices=ENGINES, default="auto", help="all give the same result (default: auto)")
    return group


def add_run_options(parser: ArgumentParser) -> None:
    add = add_work_options(parser).add_argument
    add("--scheduler", metavar="ADDRESS", help="count on the Dask cluster at this address")
    add("--checkpoint", metavar="PATH", help="save to this file, and resume from it (default: automatic, after 30 s)")
    add("--checkpoint-every", type=float, metavar="SECONDS", help="the time between saves (default: about 10)")
    add("--accept-plugin-edits", action="store_true", help="resume although the plugins' code has changed harmlessly")
    add("--time-limit", type=float, metavar="SECONDS", help="save and exit with status 75 after this long")


def load_work(
    requests: Sequence[str], options: Namespace, check: Callable[[Mapping[str, Definition]], None] = lambda _: None
) -> tuple[dict[str, Definition], list[Subject]]:
    """The definitions come first, since a bad name is found sooner than a network is read. `check` may refuse them."""
    registry = Registry(options.plugin)
    check(definitions := registry.choose(requests, values=True))
    subjects = load_subjects(options)
    if options.where:
        definitions = registry.choose(requests, values=True, problem=Problem(subjects[0].network, subjects[0].domain))
    return definitions, subjects


def run_counts(
    subjects: Sequence[Subject] | Sequence[Problem],
    titles: list[str],
    definitions: Iterable[Request],
    options: Namespace,
    stop: Stop,
    report: Callable[[int, Result], None],
    until: Callable[[Result], bool] | None = None,
) -> None:
    """Count each subject in turn, and `report` its index and result. A result that is `stopped` is the last."""
    stdout = sys.stdout
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # what plugins print is no result
        with preparing(stop):
            chosen = Registry(options.plugin).choose(definitions, values=True)
            problems = [Problem(each.network, each.domain, options.engine) for each in subjects]
            executor = None
            if options.scheduler:
                from pspace.runs.remote import dask_client

                executor = stack.enter_context(dask_client(options.scheduler))
        display = Display(len(subjects))
        stack.callback(display.clear)
        stack.enter_context(listening(display.note))

        def deliver(index: int, result: Result) -> None:
            display.clear()
            if result.stopped:
                display.note(_stop_notice(result, len(subjects) - index - 1))
            with redirect_stdout(stdout):
                report(index, result)

        settings = Settings(
            options.jobs,
            executor,
            options.memory,
            options.disk,
            options.checkpoint,
            options.checkpoint_every,
            options.accept_plugin_edits,
            until,
            display.show,
            options.command_line,
        )
        with handling(stop.request, politely=False):
            run(problems, titles, chosen, settings, stop, deliver)


@contextmanager
def preparing(stop: Stop) -> Iterator[None]:
    """Let a signal or the time limit end the work before a count at once, with the status that it would give later.

    What plugins print meanwhile is no result, so it goes to stderr.
    """

    def interrupt(number: int) -> None:
        if number in SIGNALS:
            stop.request(number)
        raise Stopped

    alarm = max(stop.deadline - time.monotonic(), 0) + LOADING_GRACE
    try:
        with handling(interrupt, politely=False, alarm=alarm), redirect_stdout(sys.stderr):
            yield
    except Stopped:
        raise StoppedEarly(f"stopped by {stop.reason} before counting began") from None


def _stop_notice(result: Result, unstarted: int) -> str:
    more = f", with {unstarted} more to count after this" if unstarted else ""
    fate = f"saved in {result.checkpoint}; the same command resumes it" if result.checkpoint else "nothing was saved"
    return f"stopped by {result.stopped}{more}; {fate}"
