"""`pspace build`: write one of the paper's constructions, or a network of a known family."""

from argparse import ArgumentParser, Namespace
from inspect import signature

from pspace import build
from pspace.cli import inputs, output
from pspace.formats.writers import save


def configure(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(title="kinds", metavar="KIND", dest="kind", required=True)

    def kind(name: str, summary: str) -> ArgumentParser:
        """Its arguments must bear the names of the parameters of its function in `pspace.build`."""
        added = kinds.add_parser(name, help=summary, description=f"Write a network with {summary}.")
        added.add_argument("-o", "--output", metavar="FILE", required=True, help="a name that ends in .json or .onnx")
        added.add_argument("--json", action="store_true", help="describe what was written as a JSON object")
        return added

    sat = kind("sat", "more than K regions just when a formula is satisfiable (Lemma 5.3, Theorem 5.2)")
    sat.add_argument("-K", "-k", dest="k", type=int, default=1, help="the regions if it is not (default: 1)")
    sharp_sat = kind(
        "sharp-sat", "1 + k 2^n open connected regions, for a formula with n variables and k models (Lemma 5.6)"
    )
    for reduction, depth in ((sat, 2), (sharp_sat, 3)):
        reduction.add_argument("formula", metavar="FORMULA.cnf", help="a DIMACS file")
        reduction.add_argument(
            "--depth", type=int, default=depth, help="hidden layers (default and least: %(default)s)"
        )

    bumps = kind("bumps", "1 + 4^N open connected regions (Lemma B.2)")
    bumps.add_argument("n", metavar="N", type=int, help="the number of inputs")
    bumps.add_argument("--epsilon", default="1/4", help="the height of a bump, below 1/2 (default: 1/4)")

    power = kind("power", "m^K open connected regions, from one with m (Lemma B.3)")
    power.add_argument("network", metavar="NET", help="a network file")
    power.add_argument("k", metavar="K", type=int, help="the number of copies to add up")
    inputs.add_network_options(power)

    arrangement = kind("arrangement", "one region for each cell of a hyperplane arrangement (Theorem 4.2)")
    arrangement.add_argument(
        "hyperplanes",
        metavar="NAME|FILE",
        help=f"{', '.join(build.ARRANGEMENTS)}, or a file with a line 'a1 ... an b' for each hyperplane a . x + b = 0",
    )
    arrangement.add_argument("n", metavar="N", type=int, nargs="?", help="the order of a named arrangement")

    sawtooth = kind("sawtooth", "2^DEPTH + 2 regions on a line")
    sawtooth.add_argument("depth", metavar="DEPTH", type=int, help="the number of hidden layers")

    random = kind("random", "random weights")
    random.add_argument("shape", metavar="SHAPE", help="the inputs, widths and outputs, such as 4-16-16-1")
    random.add_argument("--seed", type=int, default=0, help="the same seed gives the same network (default: 0)")
    random.add_argument("--decimals", type=int, help="round to so many decimal places, and not to float32")

    example = kind("example", "a function from the paper's examples")
    example.add_argument("name", metavar="NAME", help=", ".join(build.EXAMPLES))


def run(options: Namespace) -> int:
    if options.kind == "power":
        options.network = inputs.load_network(options.network, options)
    make = getattr(build, options.kind.replace("-", "_"))
    network = make(**{name: getattr(options, name) for name in signature(make).parameters})
    save(network, options.output)
    if options.json:
        output.json_line({"file": options.output, "kind": options.kind, "shape": network.shape})
    else:
        output.line(f"{options.output}: {'-'.join(map(str, network.shape))}")
    return 0
