"""The options of the commands that show one network on a domain."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from pspace.cli import inputs
from pspace.model.problem import ENGINES, Problem, in_turn


def add_view_options(parser: ArgumentParser) -> None:
    parser.add_argument("network", metavar="NET", help="a network file")
    inputs.add_network_options(parser)
    inputs.add_domain_options(parser)
    parser.add_argument("--plugin", action="append", metavar="FILE.py", help="load a plugin from a file")


def in_parts(parts: dict[int | None, Problem]) -> Iterator[tuple[int | None, Problem]]:
    """The items of `problems`, with the working memory of one at a time."""
    return zip(parts, in_turn(parts.values()), strict=True)


def add_engine_option(parser: ArgumentParser) -> None:
    parser.add_argument("--engine", choices=ENGINES, default="auto", help="all find the same regions")


def problems(options: Namespace) -> dict[int | None, Problem]:
    """The network on each part of the domain, by the part's number. An only part has None."""
    network = inputs.load_network(options.network, options)
    found = [
        Problem(network, domain, getattr(options, "engine", "auto")) for domain in inputs.domains(options, network)
    ]
    return {index if len(found) > 1 else None: problem for index, problem in enumerate(found)}
