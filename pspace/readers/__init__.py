"""Networks and domains from files, and from other libraries' objects."""

from pathlib import Path

import numpy as np

from pspace.domain import Domain
from pspace.errors import NetworkError
from pspace.network import Network
from pspace.readers.files import read_json, reading, suffix_of


def load(source: object, *, output_relu: bool = False, normalized: bool = False) -> Network:
    """The network in a file."""
    path = Path(str(source))
    with reading(path, NetworkError):
        if suffix_of(path) == ".npz":
            with np.load(path) as arrays:
                network = Network.from_layers((arrays[f"W{k}"], arrays[f"b{k}"]) for k in range(len(arrays) // 2))
        else:
            network = Network.from_layers((layer["weights"], layer["biases"]) for layer in read_json(path)["layers"])
    return network.with_output_relu() if output_relu else network


def load_domains(path: object) -> list[Domain]:
    """The domains in a file."""
    raise NotImplementedError
