"""Networks whose regions are known: the paper's constructions, and families for tests and benchmarks."""

from pspace.build.arrangements import ARRANGEMENTS, arrangement
from pspace.build.dimacs import Formula, read_dimacs
from pspace.build.examples import EXAMPLES, example
from pspace.build.families import power, random, sawtooth
from pspace.build.reductions import bumps, sat, sharp_sat

__all__ = [
    "ARRANGEMENTS",
    "EXAMPLES",
    "Formula",
    "arrangement",
    "bumps",
    "example",
    "power",
    "random",
    "read_dimacs",
    "sat",
    "sawtooth",
    "sharp_sat",
]
