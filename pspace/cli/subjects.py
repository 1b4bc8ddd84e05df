"""The networks and domains that a command line names, each with what is said about it."""

import hashlib
import os
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, replace
from typing import Any

from pspace.cli.inputs import add_condition_option, add_domain_options, add_network_options, domains, load_network
from pspace.cli.wording import domain_text
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.runs.identity import domain_data
from pspace.support.errors import DomainError, reading
from pspace.version import __version__


@dataclass(frozen=True)
class Subject:
    """One network on one fitted domain."""

    path: str
    sha256: str | None
    network: Network
    domain: Domain
    part: str  # which part of a union the domain is, as the end of the title

    @property
    def title(self) -> str:
        where = f" where {self.domain.condition}" if self.domain.where else ""
        return f"{self.path} ({_shape_text(self.network)}) on {domain_text(self.domain)}{self.part}{where}"

    def data(self) -> dict[str, Any]:
        """The fields of a JSON line that say what was counted."""
        return {
            "network": self.path,
            "sha256": self.sha256,
            "shape": self.network.shape,
            "notes": self.network.notes,
            "domain": domain_data(replace(self.domain, where=())),
            **({"where": self.domain.condition} if self.domain.where else {}),
            "version": __version__,
        }


def add_subject_options(parser: ArgumentParser) -> None:
    parser.add_argument("networks", nargs="+", metavar="NET", help="a network file")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each network and domain")
    add_condition_option(parser)
    add_domain_options(parser)
    add_network_options(parser)


def load_subjects(options: Namespace) -> list[Subject]:
    """All of them at once, so that a bad last file is found before a long first count."""
    subjects = []
    for path in options.networks:
        network = load_network(path, options)
        digest = _file_digest(path) if options.json else None
        with reading(path, DomainError):
            found = [domain.fitted(network.inputs) for domain in domains(options, network)]
        for number, domain in enumerate(found, 1):
            part = f" ({number} of {len(found)})" if len(found) > 1 else ""
            subjects.append(Subject(path, digest, network, domain, part))
    return subjects


def _shape_text(network: Network) -> str:
    if len(network.hidden) > 8:
        return f"{network.inputs} inputs, {network.neurons:,} neurons"
    return "-".join(map(str, network.shape))


def _file_digest(path: str) -> str | None:
    """None for a pipe, which cannot be read twice."""
    if not os.path.isfile(path := os.path.expanduser(path)):
        return None
    with reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
