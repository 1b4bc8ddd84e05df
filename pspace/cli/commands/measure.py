"""`pspace measure`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from pspace.cli.reporting import run_and_report
from pspace.cli.running import add_run_options
from pspace.cli.subjects import add_subject_options
from pspace.definitions import Definition, Histogram
from pspace.definitions.measure import Measure
from pspace.definitions.registry import Registry
from pspace.support.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-m",
        "-d",
        "--measure",
        action="append",
        metavar="NAME",
        help="what to measure; repeat it for several: volume, max:output=K, min:output=K, lipschitz:norm=1|2|inf, "
        "volume-histogram, facet-histogram, or another of `pspace definitions`",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="also draw the histograms in a .png, .svg or .pdf file")
    add_subject_options(parser)
    add_run_options(parser)


def run(options: Namespace) -> int:
    if not options.measure:
        names = [name for name, cls in Registry(options.plugin).definitions.items() if issubclass(cls, Measure)]
        raise InputError(f"say what to measure with -m NAME; choose from {', '.join(names)}")
    if options.output is None:
        return run_and_report(options.measure, options)[0]
    from pspace.views.histogram import draw_histograms
    from pspace.views.picture_files import picture_format

    def check(definitions: Mapping[str, Definition]) -> None:
        if not any(isinstance(each, Histogram) for each in definitions.values()):
            raise InputError("-o draws histograms, but none was asked for; add one, such as -m volume-histogram")
        picture_format(options.output)

    status, results = run_and_report(options.measure, options, check)
    panels = [
        (f"{subject.title}\n{label}{'' if result.complete else ', unfinished'}", bins)
        for subject, result in results
        for label, bins in result.bins.items()
    ]
    draw_histograms(panels, options.output)
    return status
