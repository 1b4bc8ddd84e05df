"""What a run counts, in a form that is the same on every machine and in every release."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from gmpy2 import mpq

from pspace.definitions import Definition, options, plain
from pspace.definitions.definition import blamed
from pspace.definitions.source import imported_code
from pspace.exact.limbs import to_limbs
from pspace.exact.matrix import Matrix
from pspace.exact.operators import Operator
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.model.problem import Problem

HOW_TO_READ_RELUS = ', perhaps of this one with its maxima as ReLUs (resume that with --maxima relu, or maxima="relu")'
_OF_OPERATORS = "operators:"


class Identity:
    """Digests are slow for a large network, so they are made only once a checkpoint needs them."""

    def __init__(self, problems: Sequence[Problem], definitions: Mapping[str, Definition]) -> None:
        self._problems, self.definitions = problems, definitions
        self.imports = {label: imported_code(type(each)) for label, each in definitions.items()}
        self._written_out: dict[Network, str | None] = {}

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

    @property
    def has_maxima(self) -> bool:
        return any(problem.network.maxima for problem in self._problems)

    def difference(self, stored: dict[str, Any]) -> str | None:
        """What a checkpoint's identity is of, if not of this run."""
        ours, theirs = self.data["definitions"], stored["definitions"]
        if len(stored["networks"]) != len(self._problems):
            return f"another list of networks and domains ({len(stored['networks'])}, not {len(self._problems)})"
        if not all(map(self._is_network, range(len(self._problems)), stored["networks"])):
            return "another network" + HOW_TO_READ_RELUS * self.has_maxima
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

    def _is_network(self, index: int, digest: str) -> bool:
        """An earlier release wrote out every convolution, and stored the digest of the entries."""
        ours, network = self.data["networks"][index], self._problems[index].network
        if not ours.startswith(_OF_OPERATORS) or digest.startswith(_OF_OPERATORS):
            return bool(digest == ours)
        if network not in self._written_out:
            fits = network.may_write_out  # or it was refused
            self._written_out[network] = _network_digest(network, written_out=True) if fits else None
        return digest == self._written_out[network]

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


def _network_digest(network: Network, *, written_out: bool = False) -> str:
    digest, kind = hashlib.sha256(json.dumps(network.shape).encode()), ""
    for layer in (*network.hidden, network.output):
        weights = layer.weights.written_out() if written_out else layer.weights
        kind = _OF_OPERATORS if isinstance(weights, Operator) else kind
        slopes = layer.slopes if any(layer.slopes) else ()
        digest.update(json.dumps([weights.size, _spelled(layer.biases), _spelled(slopes)]).encode())
        digest.update(layer.maxima.stops.astype("<i8").tobytes() if layer.maxima else b"")
        for part in _weights_data(weights):
            digest.update(part)
    return kind + digest.hexdigest()


def _weights_data(weights: Matrix) -> Iterator[bytes]:
    if not isinstance(weights, Operator):
        weights = weights.lowest_terms()
        yield weights.rows.astype("<i8").tobytes() + weights.columns.astype("<i8").tobytes()
        yield " ".join(map(hex, [*weights.numerators, weights.denominator])).encode()
        return
    yield from _weights_data(weights.rest)
    for left, convolution, right in weights.terms:
        limbs = to_limbs(convolution.filters)
        sizes = [left.size, right.size, limbs.shape, convolution.taps.shape, hex(convolution.denominator)]
        yield json.dumps(sizes).encode() + limbs.astype("<i2").tobytes() + convolution.taps.astype("<i4").tobytes()
        yield from _weights_data(left)
        yield from _weights_data(right)


def _spelled(numbers: Iterable[mpq]) -> list[str]:
    return list(map(str, numbers))


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
