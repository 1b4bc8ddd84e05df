"""`pspace region`: the region that holds a point."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

import numpy as np

from pspace.cli import inputs
from pspace.cli.commands.regions import add_record_options
from pspace.cli.viewing import problems
from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.model.problem import Problem
from pspace.support.errors import DomainError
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
    if network.has_operators and not {"interior_point", "inequalities"} & set(options.fields):
        # The other fields take a few passes, and the kernel might write the convolutions out.
        parts = {part: Problem(network, problem.domain, "reference") for part, problem in parts.items()}
    points = inputs.read_points(options.at, network.inputs)
    found: list[tuple[int | None, Region]] = []
    for number, point in enumerate(points):
        before = len(found)
        for part, problem in parts.items():
            with suppress(DomainError):
                found.append((part, locate(problem, point)))
        if len(found) == before:
            which = f"point {number}" if len(points) > 1 else "the point"
            if network.input_ranges:
                network.input_ranges.check_point(point, f"--at: {which}")
            if options.where:
                raise DomainError(f"--at: {which} lies outside the domain, or does not meet the condition")
            raise DomainError(f"--at: {which} lies outside the domain; choose another, or leave the domain out")
    records = {
        part: Records(problem, options.fields, floats=options.floats, part=part) for part, problem in parts.items()
    }
    for part, region in found:
        batch = Batch(region.problem, region._packed, np.array([region.dimension], np.int32))
        sys.stdout.buffer.writelines(records[part].lines(batch))
    return 0
