"""The options that say how to read a network and name a domain, shared by all commands."""

from argparse import ArgumentParser, Namespace

from pspace.formats import MAXIMA, holds_bare_weights, load, load_domains
from pspace.formats.points import read_points as read_points
from pspace.model.domain import Domain, ball, box, restricted, through
from pspace.model.network import Network
from pspace.support.errors import DomainError, reading, shown


def add_network_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("network")
    group.add_argument(
        "--activation",
        metavar="relu|leaky:SLOPE",
        help="what lies between the layers of bare weights, as in a .pt file",
    )
    group.add_argument("--output-relu", action="store_true", help="add a ReLU to each output")
    group.add_argument("--normalized", action="store_true", help="read a .nnet file in its normalized units")
    group.add_argument(
        "--maxima",
        choices=MAXIMA,
        default=MAXIMA[0],
        help="count a maximum of three or more entries by its winner (the default), or as the ReLUs that make it",
    )


def add_domain_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "domain",
        "All of R^n by default, or a .nnet file's input ranges. "
        "POINTS are typed as in '1,2;3,4', or are in a .npy or .json file.",
    )
    group.add_argument(
        "--box",
        metavar="LO:HI,...",
        help="one side for each input, or one for all; it also cuts a --ball, or bounds the parameters of --through",
    )
    shape = group.add_mutually_exclusive_group()
    shape.add_argument("--domain", metavar="FILE", help="the inputs of a VNN-LIB property, or a JSON polyhedron")
    shape.add_argument("--ball", metavar="POINTS", help="the L-infinity ball around each point; needs --radius")
    shape.add_argument(
        "--through",
        metavar="POINTS",
        action="extend",
        nargs="+",
        help="the segment, plane or higher slice through the points",
    )
    group.add_argument("--radius", metavar="R", help="the radius of --ball")


def add_condition_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        metavar="CONDITION",
        help="only the inputs whose outputs meet it, as in 'y0 >= y1 and 2*y2 < 1/3', 'y0 == 0' or 'argmax == 3'",
    )


def load_network(path: str, options: Namespace) -> Network:
    """The network in a file. Its notes go to stderr."""
    plugins, activation = getattr(options, "plugin", None) or (), options.activation
    if not holds_bare_weights(path) and any(map(holds_bare_weights, getattr(options, "networks", ()))):
        activation = None  # it is meant for the others
    return load(
        path,
        activation=activation,
        output_relu=options.output_relu,
        normalized=options.normalized,
        maxima=options.maxima,
        plugins=plugins,
    )


def names_a_domain(options: Namespace) -> bool:
    return any(given is not None for given in (options.box, options.domain, options.ball, options.through))


def domains(options: Namespace, network: Network) -> list[Domain]:
    """The domains that the options name, each checked against the network, and under every condition."""
    found = _whole_domains(options, network)
    for text in getattr(options, "where", None) or ():
        found = [restricted(network, domain, text) for domain in found]
    return found


def _whole_domains(options: Namespace, network: Network) -> list[Domain]:
    if (options.ball is None) != (options.radius is None):
        raise DomainError("--ball and --radius go together, as in --ball 0,0 --radius 0.1")
    if options.domain is not None and options.box is not None:
        raise DomainError("give --box or --domain, not both")
    with reading("--box", DomainError):
        within = None if options.box is None else _box(options.box)
    if options.domain is not None:
        place, found = options.domain, load_domains(options.domain)
    elif options.ball is not None:
        with reading(place := "--ball", DomainError):
            found = [
                ball(center, options.radius, within=within) for center in read_points(options.ball, network.inputs)
            ]
    elif options.through:
        with reading(place := "--through", DomainError):
            points = [point for text in options.through for point in read_points(text, network.inputs)]
            found = [through(points, within.sides if within else None)]
    elif within:
        place, found = "--box", [within]
    else:
        return [restricted(network, None)]
    with reading(place, DomainError):
        for domain in found:
            domain.fitted(network.inputs)
            if network.input_ranges:
                network.input_ranges.admit(domain)
    return found


def _box(text: str) -> Domain:
    sides = text.strip().removesuffix(",").split(",")
    for side in sides:
        if side.count(":") != 1:
            raise DomainError(f"{shown(side)} is not LO:HI; write a box as in -1:1 or 0:0.5,1/3:inf")
    return box([side.split(":") for side in sides])
