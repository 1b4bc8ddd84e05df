"""`pspace equivalent`: do two networks compute one function?"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from pspace.cli import answers, inputs
from pspace.cli.running import preparing
from pspace.cli.subjects import Subject, load_subjects
from pspace.cli.viewing import add_engine_option
from pspace.decide.equivalence import Equivalence, check_comparable, common_ranges, compare
from pspace.model.domain import Domain
from pspace.support.stopping import Stop, handling


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "The exit status is 0 for yes, 1 for no, and 75 if the time limit or a signal leaves it open."
    parser.add_argument("first", metavar="A", help="a network file")
    parser.add_argument("second", metavar="B", help="another, with as many inputs and outputs")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each domain")
    parser.add_argument(
        "--before-last-activation",
        action="store_true",
        help="compare what comes before a last Softmax, Sigmoid or Tanh",
    )
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="leave the question open after this long")
    parser.add_argument("--plugin", action="append", metavar="FILE.py", help="load more file formats")
    add_engine_option(parser)
    inputs.add_domain_options(parser)
    inputs.add_network_options(parser)


def run(options: Namespace) -> int:
    stop, found = Stop(options.time_limit), []
    options.networks = [options.first, options.second]
    with preparing(stop):
        subjects = load_subjects(options)
    check_comparable(subjects[0].network, subjects[-1].network, options.before_last_activation, options.networks)
    if not inputs.names_a_domain(options) and (ranges := common_ranges(subjects[0].network, subjects[1].network)):
        subjects[0] = replace(subjects[0], domain=Domain(ranges.sides))
    parts = len(subjects) // 2
    with handling(stop.request, politely=False):
        for first, second in zip(subjects[:parts], subjects[parts:], strict=True):
            found.append(compare(first.network, second.network, first.domain, stop, options.engine))
            _show(first, second, found[-1], options.json)
            if found[-1].stopped:
                break
    return answers.exit_status(found)


def _show(first: Subject, second: Subject, found: Equivalence, as_json: bool) -> None:
    rows = []
    if found.witness is not None and found.outputs is not None:
        ours, theirs = found.outputs
        apart = tuple(a - b for a, b in zip(ours, theirs, strict=True))
        rows = [("input", answers.listed(found.witness)), ("A", answers.listed(ours)), ("B", answers.listed(theirs))]
        rows.append(("A - B", answers.about(apart, 3)))
    other = {key: value for key, value in second.data().items() if key not in ("domain", "version")}
    data = {"witness": found.witness, "outputs": found.outputs, **first.data(), "other": other}
    answers.show(f"Is A = {first.title} the same as B = {second.path}?", found, rows, data if as_json else None)
