"""All regions of a network, one at a time or in batches."""

import math
from collections.abc import Iterator

from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.geometry.stream import WORKING_COPIES, Portions, Stream
from pspace.model.domain import Domain, restricted
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.support.pace import Pace
from pspace.support.settings import check_size


def _first_portion(problem: Problem, memory: int) -> int:
    """Each column has a fixed cost. In few dimensions their size is known well enough to begin with many regions."""
    generous = 8192 + 64 * problem.network.outputs + 4 * problem.neurons  # bytes for a region
    return max(16, memory // (WORKING_COPIES * generous)) if problem.dimension <= 3 else 16


def batches(
    network: Network,
    *,
    domain: Domain | None = None,
    where: str | None = None,
    lower_dimensional: bool = False,
    engine: str = "auto",
    memory: int | str = 512 << 20,
) -> Iterator[Batch]:
    """The regions as `regions` gives them, many at a time. A batch is kept so small that its columns fit in `memory`.

    >>> absolute = Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    >>> [size for batch in batches(absolute, domain=Domain(((-1, 2),))) for size in batch.volumes.tolist()]
    [1.0, 2.0]
    """
    stream = Stream(Problem(network, restricted(network, domain, where), engine), lower_dimensional=lower_dimensional)
    budget = check_size(memory, "the memory budget")
    portions = Portions(budget, Pace(seconds=math.inf, first=_first_portion(stream.problem, budget)))
    return (part for batch in stream for part in portions.of(batch))


def regions(
    network: Network,
    *,
    domain: Domain | None = None,
    where: str | None = None,
    lower_dimensional: bool = False,
    engine: str = "auto",
) -> Iterator[Region]:
    """The proper regions, or with `lower_dimensional` all activation regions, lazily and in pattern order."""
    stream = Stream(Problem(network, restricted(network, domain, where), engine), lower_dimensional=lower_dimensional)
    return (region for batch in stream for region in batch)
