"""The graph whose edges join the proper regions that share a facet, as a stream."""

from collections.abc import Iterator

import numpy as np

from pspace.exact.rationals import Array
from pspace.geometry.stream import Stream
from pspace.model.domain import Domain, restricted
from pspace.model.network import Network
from pspace.model.patterns import bit_rows
from pspace.model.problem import Problem

CHUNK_BITS = 1 << 20


def adjacency(
    network: Network, *, domain: Domain | None = None, where: str | None = None, engine: str = "auto"
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each pair of patterns whose proper regions share a facet: once, lazily, and the smaller pattern first.

    >>> list(adjacency(Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])))
    [((0, 1), (1, 0))]
    """
    chunks = edges(Stream(Problem(network, restricted(network, domain, where), engine)))
    return ((tuple(low.tobytes()), tuple(high.tobytes())) for chunk in chunks for low, high in chunk)


def edges(stream: Stream) -> Iterator[Array]:
    """Arrays of shape (edges, 2, neurons), which hold 0 and 1. An edge comes with the later of its regions."""
    neurons = stream.problem.network.neurons
    step = 1 + CHUNK_BITS // (neurons + 1)
    for batch in filter(len, stream):
        facets = batch.facets[batch.facets.bits]
        pairs = np.stack([facets.neighbours.packed, batch.packed[facets.rows]], axis=1)
        for start in range(0, len(pairs), step):
            yield bit_rows(pairs[start : start + step], neurons)
