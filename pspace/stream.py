"""Ranges of patterns as streams of batches, from either engine."""

import random
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pspace.batch import Batch
from pspace.domain import Domain
from pspace.engines import Choice
from pspace.network import Network
from pspace.patterns import pack, position_of
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.region import Region
from pspace.search import Search

if TYPE_CHECKING:
    from pspace.kernel.tasks import CompiledSearch

BATCH_SECONDS = 0.02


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
        self.problem = problem
        self.position = start  # every region before it is in a batch that has been yielded
        self.stop = 1 << problem.neurons if stop is None else stop
        self.decisions = self.abstentions = 0  # the compiled filter's questions, and those that it passed on
        self._choice, self._lower_dimensional = Choice(problem, engine), lower_dimensional
        self._compiled: CompiledSearch | None = None
        self._exact: Search | None = None

    def __iter__(self) -> Iterator[Batch]:
        while self.position < self.stop and not self._choice.compiled():
            with self._choice.exact_work():
                self._exact = self._exact or Search(
                    self.problem, self.position, self.stop, lower_dimensional=self._lower_dimensional
                )
                batch = self._exact_batch(self._exact)
            yield batch
        if self.position < self.stop:
            from pspace.kernel.tasks import CompiledSearch

            with self._choice.driver() as driver:
                self._exact = None
                self._compiled = CompiledSearch(
                    driver, self.position, self.stop, lower_dimensional=self._lower_dimensional
                )
                driver.reset_statistics()
                for batch in self._gathered(self._compiled_batches(self._compiled)):
                    self.decisions, self.abstentions = driver.walk["decisions"], driver.abstentions
                    yield batch
                self._compiled = None

    def _exact_batch(self, search: Search) -> Batch:
        found, deadline = [], time.monotonic() + BATCH_SECONDS
        for step in search.steps():
            if step:
                found.append(step)
            if time.monotonic() > deadline:
                break
        self.position = search.position
        packed = pack((position for position, _ in found), self.problem.neurons)
        return Batch(self.problem, packed, np.array([dimension for _, dimension in found], np.int32))

    def _compiled_batches(self, compiled: "CompiledSearch") -> Iterator[Batch]:
        for piece in compiled.pieces():
            if isinstance(piece, Search):
                self._exact = piece
                while piece.position < piece.stop:
                    yield self._exact_batch(piece)
                self._exact = None
            else:
                self.position = compiled.position
                yield Batch(self.problem, *piece)
        self.position = self.stop
        yield Batch(self.problem, pack([], self.problem.neurons), np.zeros(0, np.int32))

    def _gathered(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Join the small batches that come between the kernel's returns."""
        waiting: list[Batch] = []
        deadline = time.monotonic() + BATCH_SECONDS
        for batch in batches:
            waiting.append(batch)
            if len(batch) > 1000 or time.monotonic() > deadline or self.position >= self.stop:
                packed, dimensions = zip(*((part.packed, part.dimensions) for part in waiting), strict=True)
                yield Batch(self.problem, np.concatenate(packed), np.concatenate(dimensions))
                waiting, deadline = [], time.monotonic() + BATCH_SECONDS

    def split(self) -> tuple[int, int] | None:
        """Give up the largest branch not yet entered, and all after it. Returns that range, if there is one."""
        searches = [search for search in (self._compiled, self._exact) if search]
        for position in (position for search in searches for position in search.branches()):
            if self.position < position < self.stop:
                given, self.stop = (position, self.stop), position
                for search in searches:
                    search.stop = min(search.stop, position)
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
    Rows come in order, and a region's masks in any order.
    """
    if len(batch.proper()) < len(batch):
        raise ValueError("only proper regions have facets")
    problem, choice, done = batch.problem, Choice(batch.problem, engine), 0
    pieces = [(np.zeros(0, np.int64), pack([], problem.neurons))]

    def exactly(row: int) -> tuple[Array, Array]:
        (region,) = batch[row : row + 1]
        masks = [position_of(k in facet.neurons for k in range(problem.neurons)) for facet in region.facets]
        return np.full(len(masks), row), pack(masks, problem.neurons)

    while done < len(batch) and not choice.compiled():
        with choice.exact_work():
            pieces.append(exactly(done))
        done += 1
    if done < len(batch):
        from pspace.kernel.tasks import compiled_facets

        with choice.driver() as driver:
            for rows, masks in compiled_facets(driver, batch.packed[done:]):
                pieces += [(rows[rows >= 0] + done, masks[rows >= 0]), *map(exactly, (~rows[rows < 0] + done).tolist())]
    rows, masks = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    order = np.argsort(rows, kind="stable") if (np.diff(rows) < 0).any() else slice(None)
    return rows[order], masks[order]


def descents(problem: Problem, seconds: float, seed: int, engine: str = "auto") -> tuple[Array, Array]:
    """Independent random probes of the tree, for about `seconds`: for each, a proper region, packed, and a weight.

    The mean of the weights, counting those outside a range as zero, is an unbiased estimate of the proper regions in
    that range. The time that loading the kernel takes is not counted.
    """
    generator, choice = random.Random(seed), Choice(problem, engine)
    probes: list[tuple[int, float]] = []
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 or not probes:
        if choice.compiled():
            from pspace.kernel.tasks import compiled_probes

            with choice.driver() as driver:
                compiled = compiled_probes(driver, generator)
                probes = [next(compiled)]  # the single descents so far would only add variance
                deadline = time.monotonic() + left
                while time.monotonic() < deadline:
                    probes.append(next(compiled))
        else:
            with choice.exact_work():
                probes.append(_exact_descent(problem, generator))
    return pack((position for position, _ in probes), problem.neurons), np.array([weight for _, weight in probes])


def _exact_descent(problem: Problem, generator: random.Random) -> tuple[int, float]:
    search = Search(problem, 0, 1 << problem.neurons, lower_dimensional=False)
    node, weight = search.stack[0], 1.0
    while len(node.bits) < problem.neurons:
        children = search.children(node)
        node, weight = generator.choice(children), weight * len(children)
    return node.position, weight
