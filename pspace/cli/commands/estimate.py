"""`pspace estimate`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from pspace.cli import output
from pspace.cli.subjects import add_subject_options, load_subjects
from pspace.cli.wording import duration, roughly
from pspace.model.problem import ENGINES
from pspace.runs.estimation import DEFAULT_SECONDS, Estimate, estimate


def configure(parser: ArgumentParser) -> None:
    add_subject_options(parser)
    add = parser.add_argument
    add("--seconds", type=float, default=DEFAULT_SECONDS, help="how long to sample (default: %(default)s)")
    add("-j", "--jobs", type=int, metavar="N", help="the workers to give the time for (default: one for each core)")
    add("--seed", type=int, default=0, help="of the random descents")
    add("--engine", choices=ENGINES, default="auto")
    add("--plugin", action="append", metavar="FILE.py", help="load more file formats")


def run(options: Namespace) -> int:
    settings = {name: getattr(options, name) for name in ("seconds", "jobs", "seed", "engine")}
    for subject in load_subjects(options):
        found = estimate(subject.network, domain=subject.domain, **settings)
        if options.json:
            output.json_line({"estimate": asdict(found), **subject.data()})
        elif found.exact:
            output.line(f"{subject.title}: exactly {found.regions:,} proper regions; no estimate was needed")
        else:
            output.table(_rows(found), title=f"{subject.title}: an estimate, not a count")
    return 0


def _rows(found: Estimate) -> list[tuple[str, str]]:
    interval = f"over {roughly(found.low)}" if found.high is None else f"{roughly(found.low)} to {roughly(found.high)}"
    workers = f"{found.jobs} workers" if found.jobs > 1 else "1 worker"
    return [
        ("proper regions", f"about {roughly(found.regions)}"),
        ("likely range", f"{interval}, from {found.descents:,} random descents"),
        ("time to count", f"about {duration(found.seconds)} on {workers}, at {roughly(found.rate)} regions/s each"),
    ]
