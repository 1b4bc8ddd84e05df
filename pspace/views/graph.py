"""The graph whose edges join the proper regions that share a facet, as a stream."""

from collections.abc import Iterator

import numpy as np

from pspace.batch import Batch
from pspace.domain import Domain
from pspace.network import Network
from pspace.patterns import pack
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.stream import Stream
from pspace.views.walls import Walls, bit_counts, walls

WAITING_BYTES = 64 << 20
CHUNK_BITS = 1 << 20


def adjacency(
    network: Network, *, domain: Domain | None = None, engine: str = "auto"
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each pair of patterns whose proper regions share a facet: once, lazily, and the smaller pattern first.

    >>> list(adjacency(Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])))
    [((0, 1), (1, 0))]
    """
    chunks = edges(Stream(Problem(network, domain), engine=engine), engine)
    return ((tuple(low.tobytes()), tuple(high.tobytes())) for chunk in chunks for low, high in chunk)


def edges(stream: Stream, engine: str) -> Iterator[Array]:
    """Arrays of shape (edges, 2, neurons), which hold 0 and 1. An edge comes with the later of its regions."""
    neurons, matcher = stream.problem.neurons, Matcher()
    step = 1 + CHUNK_BITS // (neurons + 1)
    for batch in filter(len, stream):
        found = walls(batch, engine)
        later, across = matcher.earlier_neighbours(batch, found)
        pairs = np.stack([across, batch.packed[found.rows[later]]], axis=1)
        for start in range(0, len(pairs), step):
            yield np.unpackbits(pairs[start : start + step], axis=2, count=neurons)


class Matcher:
    """Pairs the two sides of each facet, given all proper regions in order.

    Where one neuron is zero on a facet, the neighbour has that bit flipped. Elsewhere the earlier region waits in a
    table for the later one. If the table was full, the later one finds its neighbour in exact arithmetic.
    """

    def __init__(self) -> None:
        self._waiting: dict[bytes, bytes] = {}

    def earlier_neighbours(self, batch: Batch, found: Walls) -> tuple[Array, Array]:
        """Which walls have an earlier region across them, and the packed patterns of those regions."""
        packed = batch.packed[found.rows]
        later = batch.patterns[found.rows, found.neurons] != 0
        across = packed & ~found.masks
        room = WAITING_BYTES // (200 + 3 * packed.shape[1])
        for wall in np.flatnonzero(bit_counts(found.masks) > 1).tolist():
            key = across[wall].tobytes() + found.masks[wall].tobytes()
            if not later[wall]:
                if len(self._waiting) < room:
                    self._waiting[key] = packed[wall].tobytes()
            elif key in self._waiting:
                across[wall] = np.frombuffer(self._waiting.pop(key), np.uint8)
            else:
                (region,) = batch[found.rows[wall, None]]
                index = next(k for k, facet in enumerate(region.facets) if found.neurons[wall] in facet.neurons)
                across[wall] = pack([region.neighbours[index].position], batch.problem.neurons)[0]
        return later, across[later]
