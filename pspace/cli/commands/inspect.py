"""`pspace inspect`: what was read from a network file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from decimal import ROUND_CEILING, Context

from gmpy2 import mpz

from pspace.cli import output
from pspace.cli.viewing import add_view_options, in_parts, problems
from pspace.views.summary import Summary, inspect

BOUNDS = {
    "patterns": "the number of patterns",
    "zaslavsky": "Zaslavsky's bound, layer by layer",
    "montufar": "Montufar 2017",
    "serra": "Serra, Tjandraatmadja and Ramalingam 2018",
}
SHOWN = 8


def configure(parser: ArgumentParser) -> None:
    add_view_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each part of the domain")


def run(options: Namespace) -> int:
    for part, problem in in_parts(problems(options)):
        summary = inspect(problem.network, domain=problem.domain)
        if options.json:
            # As text, since these outgrow what most JSON readers take for a number.
            bounds = {name: str(mpz(bound)) for name, bound in summary.upper_bounds.items()}
            output.json_line({**({} if part is None else {"part": part}), **asdict(summary), "upper_bounds": bounds})
        else:
            output.table(_rows(summary), title=options.network + ("" if part is None else f", part {part}"))
    return 0


def _rows(summary: Summary) -> list[tuple[str, str, str]]:
    kinds = ["skip connections"] * summary.skip_connections + [f"{summary.leaky:,} leaky"] * bool(summary.leaky)
    groups = ["=".join(map(str, group[:SHOWN])) + "=..." * (len(group) > SHOWN) for group in summary.duplicates]
    return [
        ("shape", "-".join(map(str, summary.shape)), ""),
        ("neurons", f"{summary.neurons:,}", ", ".join(kinds)),
        ("weights", f"{summary.weights:,}", "not zero"),
        ("dimension", f"{summary.dimension:,}", "of the domain"),
        _found("dead", len(summary.dead), summary.dead),
        _found("always on", len(summary.always_on), summary.always_on),
        _found("unused", len(summary.unused), summary.unused),
        _found("duplicate", sum(len(group) - 1 for group in summary.duplicates), groups),
        *(("regions", f"at most {_rounded_up(bound)}", BOUNDS[name]) for name, bound in summary.upper_bounds.items()),
    ]


def _found(kind: str, count: int, neurons: Sequence[object]) -> tuple[str, str, str]:
    listed = ", ".join(map(str, neurons[:SHOWN])) + ", ..." * (len(neurons) > SHOWN)
    return kind, f"{count:,} found", listed and f"numbered {listed}"


def _rounded_up(bound: int) -> str:
    return f"{bound:,}" if bound < 10**15 else f"{Context(3, ROUND_CEILING, Emax=10**12).create_decimal(bound):e}"
