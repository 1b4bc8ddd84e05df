"""`pspace definitions`: list what can be counted or measured."""

import argparse

from pspace.cli import output
from pspace.definitions.measure import Measure
from pspace.definitions.options import parameters
from pspace.definitions.registry import Registry


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help="also list a file's")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each definition")


def run(options: argparse.Namespace) -> int:
    rows = []
    for name, cls in Registry(options.plugin).definitions.items():
        defaults = {key: None if p.default is p.empty else str(p.default) for key, p in parameters(cls).items()}
        kind = "measure" if issubclass(cls, Measure) else "count"
        if options.json:
            output.json_line({"name": name, "kind": kind, "summary": cls.summary(), "options": defaults})
        settings = ",".join(f"{key}={'VALUE' if default is None else default}" for key, default in defaults.items())
        rows.append([f"{name}:{settings}" if settings else name, kind, cls.summary()])
    if not options.json:
        output.table(rows, headers=["definition", "kind", "what it gives"])
    return 0
