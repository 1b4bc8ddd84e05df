"""`pspace verify`: does a VNN-LIB property hold?"""

import os
from argparse import ArgumentParser, Namespace
from functools import partial

from pspace.cli import answers
from pspace.cli.inputs import add_network_options, load_network
from pspace.cli.running import StoppedEarly, add_run_options, preparing, run_counts
from pspace.decide.verification import Verification, Verifier, Violation
from pspace.exact.rationals import vector
from pspace.formats.vnnlib.property import read_property
from pspace.formats.vnnlib.results import assignment_at, write_result
from pspace.model.network import Network
from pspace.support.stopping import Stop, handling
from pspace.version import __version__


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "A property holds if no real input meets all that it asserts. The exit status is 0 if it holds, "
        "1 if it is violated, and 75 if the time limit or a signal leaves it open."
    )
    parser.add_argument("network", metavar="NET", help="a network file")
    parser.add_argument("property", metavar="PROPERTY", help="a VNN-LIB file, of version 1 or 2")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("-o", "--result", metavar="FILE", help="also write VNN-COMP's result file")
    add_network_options(parser)
    add_run_options(parser)


def run(options: Namespace) -> int:
    stop = Stop(options.time_limit)

    def record(word: str, *assignment: str) -> None:
        if options.result is not None:
            write_result(options.result, word, assignment)

    def open_word() -> str:
        return "unknown" if stop.signal else "timeout"

    if options.result is not None and (os.path.isfile(options.result) or not os.path.exists(options.result)):
        record("unknown")  # so that a kill leaves no older answer, and a bad path is found before the search
    try:
        with preparing(stop):
            network = load_network(options.network, options)
            claim = read_property(options.property, network)
            verifier = Verifier(network, claim, stop, options.engine)
        titles = verifier.titles(f"{options.network} under {options.property}")
        search = partial(run_counts, verifier.problems, titles, [Violation], options, stop)
        with handling(stop.request, politely=False):
            found = verifier.decide(lambda: search(verifier.take, verifier.is_refuted))
    except Exception as error:
        record(open_word() if isinstance(error, StoppedEarly) else "error")
        raise
    if found.witness is None:
        record("unsat" if found.answer else open_word())
    elif options.result is not None:
        record("sat", *assignment_at(vector(found.float32 or found.witness), network, claim.declared))
    _show(found, network, options)
    return answers.exit_status([found])


def _show(found: Verification, network: Network, options: Namespace) -> None:
    rows: list[tuple[str, str]] = []
    data: dict[str, object] | None = None
    if found.witness is not None and found.outputs is not None:
        in_float32 = ",".join(map(repr, found.float32)) if found.float32 else "none near it was found to violate it"
        before = f" (before the {network.set_aside})" if network.set_aside else ""
        rows = [("input", answers.listed(found.witness)), ("float32", in_float32)]
        rows.append(("outputs", answers.about(found.outputs, 9) + before))
    if options.json:
        data = {"witness": found.witness, "outputs": found.outputs, "float32": found.float32}
        data |= {"checkpoint": found.checkpoint, "network": options.network, "property": options.property}
        data |= {"notes": network.notes, "version": __version__}
    answers.show(f"Does {options.property} hold for {options.network}?", found, rows, data)
