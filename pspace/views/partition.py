"""All the regions of a bounded line or plane at once, as numpy arrays."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch, joined
from pspace.geometry.coordinates import Coordinates
from pspace.geometry.stream import Stream
from pspace.model.domain import Domain, restricted
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.support.errors import DomainError, InputError

MAX_REGIONS = 2_000_000
CHUNK_BYTES = 1 << 24


class Partition:
    """The proper `regions` in pattern order, and the edges between them. Floats are in the domain's `coordinates`.

    Region k has the `vertices` from ``starts[k]`` up to ``starts[k + 1]``. Edge k has the ends ``edges[k]``, is made by
    the neuron ``edge_neurons[k]`` of the layer ``edge_layers[k]``, and parts the two regions ``edge_regions[k]``.
    Under a condition, `rim` has the ends of the edges at which it ends, in the layout of `edges`.
    """

    def __init__(self, regions: Batch) -> None:
        self.regions, self.coordinates = regions, regions.coordinates
        parts = [
            (batch.vertices, batch.vertex_counts, batch.volumes, *self._edges(batch, start))
            for start, batch in self.chunks()
        ]
        self.vertices, counts, self.areas, self.rim, *edges = map(np.concatenate, zip(*parts, strict=True))
        self.starts = np.concatenate([[0], np.cumsum(counts)])
        order = np.argsort(edges[0].ravel(), kind="stable") if regions.problem.dimension == 1 else slice(None)
        self.edges, self.edge_neurons, self.edge_regions = (column[order] for column in edges)
        self.edge_layers = np.searchsorted(np.cumsum(regions.network.shape[1:-1]), self.edge_neurons, side="right")

    def __len__(self) -> int:
        return len(self.regions)

    def __repr__(self) -> str:
        return f"<Partition of {len(self):,} regions>"

    @property
    def patterns(self) -> Array:
        return self.regions.patterns

    @cached_property
    def polygons(self) -> list[Array]:
        """Each region's vertices: counter-clockwise, or on a line from left to right."""
        return [self.vertices[start:stop] for start, stop in pairwise(self.starts.tolist())]

    @cached_property
    def functions(self) -> Array:
        """In the shape (regions, outputs, coordinates + 1): each output's slopes, and then its value at the origin."""
        return np.concatenate([batch.functions for _, batch in self.chunks()])

    @property
    def breakpoints(self) -> Array:
        """On a line, where the `edges` are, from left to right."""
        if self.coordinates.dimension != 1:
            raise AttributeError("only a line has breakpoints; a plane has edges")
        return np.asarray(self.edges[:, 0, 0])

    def chunks(self) -> Iterator[tuple[int, Batch]]:
        """The `regions` in batches whose columns take little memory, each after the number of its first region."""
        network = self.regions.network
        step = 1 + CHUNK_BYTES // (1000 + network.neurons + 100 * network.outputs)
        return ((start, self.regions[start : start + step]) for start in range(0, len(self) or 1, step))

    def _edges(self, batch: Batch, start: int) -> tuple[Array, Array, Array, Array]:
        """A batch's part of the rim, and the ends, neurons and regions of the edges whose later region is in it."""
        later, width = batch.facets.bits, f"V{batch.packed.shape[1]}"
        shared = batch.facets[later]
        earlier = np.searchsorted(self.regions.packed.view(width)[:, 0], shared.neighbours.packed.view(width)[:, 0])
        # Each facet has as many vertices as the domain has dimensions.
        vertices, places = np.nonzero(batch.incidences)
        facets = places + np.repeat(np.cumsum(batch.facet_counts) - batch.facet_counts, batch.vertex_counts)[vertices]
        ends = vertices[np.argsort(facets, kind="stable")].reshape(-1, batch.problem.dimension)
        inner = batch.enclosures.columns.facets[1] < batch.problem.neurons
        return (
            batch.vertices[ends[inner & (batch.facet_neurons < 0)]],
            batch.vertices[ends[batch.facet_neurons >= 0][later]],
            shared.neurons,
            np.stack([earlier, start + shared.rows], axis=1),
        )


def partition(
    network: Network, *, domain: Domain | None = None, where: str | None = None, engine: str = "auto"
) -> Partition:
    """The regions of a bounded domain of one or two dimensions, if there are at most `MAX_REGIONS`.

    >>> found = partition(Network.from_layers([([[1]], [-1]), ([[1]], [0])]), domain=Domain(((-1, 4),)))
    >>> found.breakpoints.round(9).tolist(), found.areas.round(9).tolist()
    ([1.0], [2.0, 3.0])
    """
    problem = Problem(network, restricted(network, domain, where), engine)
    check_bounded(problem, "a partition", "pin inputs, take a slice with pspace.through, or use pspace.batches")
    return Partition(gathered(Stream(problem)))


def check_bounded(problem: Problem, what: str, advice: str, dimensions: tuple[int, int] = (1, 2)) -> None:
    """Raises DomainError unless the domain is bounded and has one of two `dimensions`. `advice` is for too many."""
    if (size := problem.dimension) not in dimensions:
        wanted = " or ".join(("one", "two", "three")[each - 1] for each in dimensions)
        advice = advice if size > max(dimensions) else "widen it"
        raise DomainError(f"{what} needs a domain of {wanted} dimensions, and this one has {size}; {advice}")
    if not problem.derived(Coordinates).bounded:
        raise DomainError(f"{what} needs a bounded domain; give one such as --box -1:1, or pspace.box([(-1, 1)])")


def gathered(stream: Stream) -> Batch:
    batches, total = [], 0
    for batch in stream:
        batches.append(batch)
        if (total := total + len(batch)) > MAX_REGIONS:
            raise InputError(
                f"a partition or picture holds at most {MAX_REGIONS:,} regions, and there are more; narrow the domain"
            )
    return joined(batches)
