"""The options that name a network, a domain or points, shared by all commands."""

import sys
from argparse import ArgumentParser, Namespace

from pspace.domain import Domain, box
from pspace.network import Network
from pspace.rationals import Vector, vector
from pspace.readers import load, load_domains


def add_network_options(parser: ArgumentParser) -> None:
    parser.add_argument("--output-relu", action="store_true")
    parser.add_argument("--normalized", action="store_true")


def add_domain_options(parser: ArgumentParser) -> None:
    parser.add_argument("--box")
    parser.add_argument("--domain")


def load_network(path: str, options: Namespace) -> Network:
    network = load(path, output_relu=options.output_relu, normalized=options.normalized)
    for note in network.notes:
        print(note, file=sys.stderr)
    return network


def domains(options: Namespace, network: Network) -> list[Domain]:
    if options.domain:
        return load_domains(options.domain)
    return [box([side.split(":") for side in options.box.split(",")]) if options.box else Domain()]


def read_points(text: str, inputs: int | None = None) -> list[Vector]:
    """Points typed as ``1,2;3,4``, or in a .npy or JSON file. `inputs` tells one image from a list of points."""
    return [vector(point.split(",")) for point in text.split(";")]
