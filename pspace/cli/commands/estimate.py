"""`pspace estimate`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from dataclasses import asdict

from pspace.cli import output
from pspace.cli.running import add_definition_option, add_work_options, load_work
from pspace.cli.subjects import add_subject_options
from pspace.cli.wording import duration, roughly
from pspace.runs.estimation import DEFAULT_SECONDS, Estimate, estimate
from pspace.support.digits import any_number_of_digits
from pspace.support.settings import size_text

SHOWN_SHARE = 0.02  # of the time, below which a phase has no row


def configure(parser: ArgumentParser) -> None:
    add_definition_option(parser, "-m", "--measure")
    add_subject_options(parser)
    add = add_work_options(parser).add_argument
    add("--seconds", type=float, default=DEFAULT_SECONDS, help="to sample each kind of work (default: %(default)s)")
    add("--seed", type=int, default=0, help="of the random descents")


def run(options: Namespace) -> int:
    settings = {name: getattr(options, name) for name in ("seconds", "jobs", "seed", "engine", "memory", "disk")}
    with redirect_stdout(sys.stderr):  # what plugins print is no result
        definitions, subjects = load_work(options.definition or ["proper"], options)
    for subject in subjects:
        with redirect_stdout(sys.stderr):
            found = estimate(subject.network, definitions.values(), domain=subject.domain, **settings)
        if options.json:
            output.json_line({"estimate": asdict(found), **subject.data()})
        else:
            output.table(_rows(found), title=f"{subject.title}: an estimate, not a count")
            for sentence in found.unknown:
                output.line(sentence)
    return 0


@any_number_of_digits()
def _rows(found: Estimate) -> list[tuple[str, str]]:
    rows = [("proper regions", f"exactly {found.regions:,}" if found.exact else f"about {roughly(found.regions)}")]
    if not found.exact:
        ends = f"over {roughly(found.low)}" if found.high is None else f"{roughly(found.low)} to {roughly(found.high)}"
        rows.append(("likely range", f"{ends}, from {found.descents:,} random descents"))
    if found.faces is not None:
        rows.append(("of lower dimension", f"about {roughly(found.faces)} more" if found.faces else "none were met"))
    workers = f"{found.jobs} workers" if found.jobs > 1 else "1 worker"
    rate = f"at {roughly(found.rate)} regions/s each"
    rows.append(("time to count", f"about {duration(found.seconds)} on {workers}, {rate}"))
    least = max(SHOWN_SHARE * found.seconds, 0.1)
    phases = {phase: seconds for phase, seconds in found.phases.items() if seconds > least}
    if [*phases] != ["searching"]:
        rows += [(f"  {phase}", duration(seconds)) for phase, seconds in phases.items()]
    if found.one_pass:
        many = (
            f"about {roughly(found.passes)}; a --disk or --memory of about {size_text(found.one_pass)} would make it 1"
        )
        rows.append(("passes", many if found.passes > 1 else "probably 1"))
        rows.append(("disk", f"up to about {size_text(found.disk)} of records" if found.disk else "none"))
    return rows
