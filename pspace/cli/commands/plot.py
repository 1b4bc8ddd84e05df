"""`pspace plot`: a picture of the regions of a line or plane."""

from argparse import ArgumentParser, Namespace

from pspace.cli import inputs
from pspace.cli.viewing import add_engine_option, add_view_options
from pspace.views.picture import DPI, plot


def configure(parser: ArgumentParser) -> None:
    add_view_options(parser)
    inputs.add_condition_option(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .png, .svg or .pdf file")
    parser.add_argument(
        "-d",
        "--definition",
        action="append",
        metavar="NAME",
        help="colour by this definition (default: proper); repeat it, or say all, for panels side by side",
    )
    parser.add_argument(
        "--decision-boundary",
        action="store_true",
        help="draw where the highest output changes, or where a single output is zero",
    )
    parser.add_argument("--lowest-wins", action="store_true", help="the decision is the lowest output, as in ACAS Xu")
    parser.add_argument("--dpi", type=int, default=DPI, metavar="N", help=f"pixels an inch in a PNG (default: {DPI})")
    add_engine_option(parser)


def run(options: Namespace) -> int:
    network = inputs.load_network(options.network, options)
    plot(
        network,
        options.definition or "proper",
        domain=inputs.domains(options, network),
        path=options.output,
        dpi=options.dpi,
        decision_boundary=options.decision_boundary,
        lowest_wins=options.lowest_wins,
        plugins=options.plugin or (),
        engine=options.engine,
    )
    return 0
