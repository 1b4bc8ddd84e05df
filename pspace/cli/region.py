"""`pspace region`: the region that holds a point."""

import sys
from argparse import ArgumentParser, Namespace

from pspace.cli import inputs
from pspace.cli.regions import add_record_options
from pspace.cli.subject import problems
from pspace.errors import DomainError
from pspace.views.point import locate
from pspace.views.records import FIELDS, Records


def configure(parser: ArgumentParser) -> None:
    add_record_options(parser, default_fields=FIELDS)
    parser.add_argument(
        "--at", required=True, metavar="POINT", help="an input such as 0.5,-1, or a .npy or JSON file of one or more"
    )


def run(options: Namespace) -> int:
    parts = problems(options)
    network = next(iter(parts.values())).network
    points = inputs.read_points(options.at, network.inputs)
    for number, point in enumerate(points):
        outside = []
        for part, problem in parts.items():
            try:
                region = locate(problem, point)
            except DomainError as error:
                outside.append(error)
                continue
            records = Records(problem, options.fields, floats=options.floats, part=part)
            sys.stdout.buffer.write(records.line(region))
        if len(outside) == len(parts):
            which = f", point {number}" if len(points) > 1 else ""
            raise DomainError(f"--at{which}: {outside[0]}; choose another, or leave the domain out")
    return 0
