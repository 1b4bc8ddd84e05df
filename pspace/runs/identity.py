"""What a run counts, in a form that is the same on every machine and in every release."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from gmpy2 import mpq

from pspace.definitions import Definition, options, plain
from pspace.definitions.definition import blamed
from pspace.definitions.source import imported_code
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.model.problem import Problem


class Identity:
    """Digests are slow for a large network, so they are made only once a checkpoint needs them."""

    def __init__(self, problems: Sequence[Problem], definitions: Mapping[str, Definition]) -> None:
        self._problems, self.definitions = problems, definitions
        self.imports = {label: imported_code(type(each)) for label, each in definitions.items()}

    @cached_property
    def data(self) -> dict[str, Any]:
        digests = {network: _network_digest(network) for network in {problem.network for problem in self._problems}}
        return {
            "networks": [digests[problem.network] for problem in self._problems],
            "domains": [_digest(domain_data(problem.domain)) for problem in self._problems],
            "definitions": {label: self._described(label) for label in self.definitions},
        }

    @property
    def family(self) -> str:
        """A cheap first part of `name`."""
        shapes = [problem.network.shape for problem in self._problems]
        return f"{zlib.crc32(json.dumps([shapes, sorted(self.definitions)]).encode()):08x}"

    @property
    def name(self) -> str:
        return f"{self.family}-{_digest(self.data)[:24]}"

    def difference(self, stored: dict[str, Any]) -> str | None:
        """What a checkpoint's identity is of, if not of this run."""
        ours, theirs = self.data["definitions"], stored["definitions"]
        if len(stored["networks"]) != len(self._problems):
            return f"another list of networks and domains ({len(stored['networks'])}, not {len(self._problems)})"
        if stored["networks"] != self.data["networks"]:
            return "another network"
        if stored["domains"] != self.data["domains"]:
            return "another domain or condition"
        if ours.keys() != theirs.keys():
            return f"another set of definitions ({', '.join(theirs)})"
        for label in ours:
            if (ours[label]["name"], ours[label]["options"]) != (theirs[label]["name"], theirs[label]["options"]):
                return f"other plugin options for {label} ({json.dumps(theirs[label]['options'])})"
        return None

    def edit(self, stored: dict[str, Any]) -> str | None:
        """Which of the user's code has changed since a checkpoint with no other `difference`, if any has."""
        for label, ours in self.data["definitions"].items():
            theirs = stored["definitions"][label]
            if ours["source"] != theirs["source"]:
                return f"the plugin source of {label}"
            # A module comes or goes only by an edit to another, or because something else has loaded it.
            for name, digest in theirs.get("imports", {}).items():
                if self.imports[label].get(name, digest) != digest:
                    return f"{name}, which {label} uses"
        return None

    def _described(self, label: str) -> dict[str, Any]:
        definition = self.definitions[label]
        with blamed(definition):
            settings = {name: plain.to_json(value) for name, value in options.values(definition).items()}
        imports = {"imports": self.imports[label]} if self.imports[label] else {}
        return {"name": definition.name, "source": definition._source, "options": settings, **imports}


def domain_data(domain: Domain) -> dict[str, Any]:
    """A fitted domain as exact JSON data: its `box`, any ``A x <= b``, and any slice whose parameters those bound."""
    data: dict[str, Any] = {
        "box": [["-inf" if lo is None else str(lo), "inf" if hi is None else str(hi)] for lo, hi in domain.sides]
    }
    if domain.rows:
        data["A"] = [_spelled(-a for a in row[:-1]) for row in domain.rows]
        data["b"] = _spelled(row[-1] for row in domain.rows)
    if domain.origin is not None:
        data["origin"] = _spelled(domain.origin)
        data["directions"] = list(map(_spelled, domain.directions))
    if domain.where:
        data["where"] = [
            {
                "outputs": _spelled(each.outputs),
                "inputs": _spelled(each.inputs),
                "bias": str(each.bias),
                "strict": each.strict,
            }
            for each in domain.where
        ]
    return data


def _network_digest(network: Network) -> str:
    digest = hashlib.sha256(json.dumps(network.shape).encode())
    for layer in (*network.hidden, network.output):
        weights = layer.weights.lowest_terms()
        slopes = layer.slopes if any(layer.slopes) else ()
        digest.update(json.dumps([len(weights.rows), _spelled(layer.biases), _spelled(slopes)]).encode())
        digest.update(weights.rows.astype("<i8").tobytes() + weights.columns.astype("<i8").tobytes())
        digest.update(" ".join(map(hex, [*weights.numerators, weights.denominator])).encode())
    return digest.hexdigest()


def _spelled(numbers: Iterable[mpq]) -> list[str]:
    return list(map(str, numbers))


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
