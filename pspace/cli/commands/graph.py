"""`pspace graph`: which regions share a facet, as an edge list."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext

import numpy as np

from pspace.cli.inputs import add_condition_option
from pspace.cli.viewing import add_engine_option, add_view_options, in_parts, problems
from pspace.geometry.stream import Stream
from pspace.support.files import whole_file
from pspace.views.graph import edges


def configure(parser: ArgumentParser) -> None:
    add_view_options(parser)
    add_condition_option(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write the edges here (default: standard output)")
    add_engine_option(parser)


def run(options: Namespace) -> int:
    parts = problems(options)
    with whole_file(options.output) if options.output else nullcontext(sys.stdout.buffer) as file:
        for part, problem in in_parts(parts):
            prefix = b"" if part is None else b"%d:" % part
            for pairs in edges(Stream(problem)):
                letters = np.empty((len(pairs), 2, len(prefix) + problem.network.neurons + 1), np.uint8)
                letters[..., : len(prefix)] = list(prefix)
                letters[..., len(prefix) : -1] = pairs + ord("0")
                letters[..., -1] = list(b" \n")
                file.write(letters.data)
                file.flush()
    return 0
