"""Ranges of patterns as streams of batches, from either engine."""

import random
import time
from collections.abc import Iterator

import numpy as np

from pspace.batch import Batch
from pspace.domain import Domain
from pspace.errors import InputError
from pspace.network import Network
from pspace.patterns import pack, position_of
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.region import Region
from pspace.search import Search

ENGINES = ("auto", "reference", "compiled")
BATCH_SECONDS = 0.05


class Stream:
    """The regions at positions from `start` up to `stop`, in order, the same from every engine.

    A batch comes about every `BATCH_SECONDS` or sooner, even if it is empty, so that a consumer can stop or split.
    """

    def __init__(
        self,
        problem: Problem,
        start: int = 0,
        stop: int | None = None,
        *,
        lower_dimensional: bool = False,
        engine: str = "auto",
    ) -> None:
        if engine not in ENGINES:
            raise InputError(f"there is no engine {engine!r}; choose from {', '.join(ENGINES)}")
        self.problem = problem
        self.position = start  # every region before it is in a batch that has been yielded
        self.stop = 1 << problem.neurons if stop is None else stop
        self.decisions = self.abstentions = 0  # the compiled filter's questions, and those that it passed on
        self._search = Search(problem, start, self.stop, lower_dimensional=lower_dimensional)

    def __iter__(self) -> Iterator[Batch]:
        steps = self._search.steps()
        while self.position < self.stop:
            found = []
            deadline = time.monotonic() + BATCH_SECONDS
            for step in steps:
                if step:
                    found.append(step)
                if time.monotonic() > deadline:
                    break
            self.position = self._search.position
            packed = pack((position for position, _ in found), self.problem.neurons)
            yield Batch(self.problem, packed, np.array([dimension for _, dimension in found], np.int32))

    def split(self) -> tuple[int, int] | None:
        """Give up the largest branch not yet entered, and all after it. Returns that range, if there is one."""
        for node in self._search.stack:
            if self.position < node.position < self.stop:
                given = (node.position, self.stop)
                self.stop = self._search.stop = node.position
                return given
        return None


def regions(
    network: Network, *, domain: Domain | None = None, lower_dimensional: bool = False, engine: str = "auto"
) -> Iterator[Region]:
    """The proper regions, or with `lower_dimensional` all activation regions, lazily and in pattern order."""
    stream = Stream(Problem(network, domain), lower_dimensional=lower_dimensional, engine=engine)
    return (region for batch in stream for region in batch)


def facets(batch: Batch, engine: str = "auto") -> tuple[Array, Array]:
    """The inner facets of distinct proper regions in pattern order: for each, its region's row, and a packed mask.

    The mask marks the neurons that are zero on the facet. Two regions share a facet just when they list the same mask
    and their patterns agree outside it. The first marked neuron that is not zero on the whole region is its hyperplane.
    """
    neurons = batch.problem.neurons
    found = [
        (row, position_of(neuron in facet.neurons for neuron in range(neurons)))
        for row, region in enumerate(batch)
        for facet in region.facets
    ]
    return np.array([row for row, _ in found], np.int64), pack((mask for _, mask in found), neurons)


def descents(problem: Problem, seconds: float, seed: int, engine: str = "auto") -> tuple[Array, Array]:
    """Independent random descents to proper regions, for about `seconds`: their packed patterns, and float weights.

    A weight is one over the chance of reaching that region. So the mean of the weights, counting those outside a range
    as zero, is an unbiased estimate of the proper regions in that range.
    """
    generator, deadline = random.Random(seed), time.monotonic() + seconds
    search = Search(problem, 0, 1 << problem.neurons, lower_dimensional=False)
    positions: list[int] = []
    weights: list[float] = []
    while not positions or time.monotonic() < deadline:
        node, weight = search.stack[0], 1.0
        while len(node.bits) < problem.neurons:
            children = search.children(node)
            node, weight = generator.choice(children), weight * len(children)
        positions.append(node.position)
        weights.append(weight)
    return pack(positions, problem.neurons), np.array(weights)
