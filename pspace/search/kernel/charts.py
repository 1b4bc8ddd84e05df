"""The kernel on an unbounded domain where no one chart serves for all regions.

A chart's coordinates must be walls of every region in it. The walls of a maximum depend on its winner, and those of a
later layer on the earlier bits. So the reference search decides a prefix, and each of its cells gets a chart.
"""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from pspace.exact.rationals import Array, Vector
from pspace.model.patterns import bit_rows, pack
from pspace.model.problem import Problem
from pspace.search.kernel.coordinates import coordinates_of
from pspace.search.kernel.parts import PartedKernel
from pspace.search.kernel.queries import CompiledSearch, Kernel
from pspace.search.kernel.rounding import RoundedProblem, round_problem
from pspace.search.reference import Node, Search

RECENT_CHARTS = 32


class ChartedKernel(PartedKernel):
    """`first` is the problem in one of its charts."""

    def __init__(self, problem: Problem, first: RoundedProblem) -> None:
        self.problem, self.length = problem, len(first.coordinates.prefix)  # the bits that choose a chart
        self.depth = depth = first.coordinates.depth

        @lru_cache(RECENT_CHARTS)
        def kernel_of(prefix: tuple[int, ...]) -> Kernel | None:
            coordinates = coordinates_of(problem, affine=True, prefix=prefix, depth=depth)
            rounded = coordinates and round_problem(problem, coordinates)
            return Kernel(problem, rounded) if rounded else None

        self.kernel_of = kernel_of

    def search(self, start: int, stop: int, *, lower_dimensional: bool) -> "ChartedSearch":
        self.decisions = self.abstentions = 0
        return ChartedSearch(self, start, stop, lower_dimensional=lower_dimensional)

    def groups(self, packed: Array) -> Iterator[tuple[slice, Kernel, Array]]:
        bits = bit_rows(packed, self.length)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(bits, axis=0).any(axis=1)) + 1).tolist(), len(bits)]):
            if kernel := self.kernel_of(tuple(bits[start].tobytes())):
                yield slice(start, stop), kernel, packed[start:stop]

    def probes(self, generator: random.Random) -> Iterator[tuple[int, float]]:
        """Like `Kernel.probes`, after an exact descent to a chart."""
        problem, probes_of = self.problem, lru_cache(RECENT_CHARTS)(lambda kernel: kernel.probes(generator))
        search = Search(problem, 0, 1 << problem.neurons, lower_dimensional=False)
        while True:
            node, weight = search.descent(search.stack[0], self.length, generator)
            if kernel := self.kernel_of(node.bits[: self.length]):
                position, below = next(probes_of(kernel))
            else:
                node, below = search.descent(node, problem.neurons, generator)
                position = node.position
            yield position, weight * below


class ChartedSearch:
    """It serves in the place of a `CompiledSearch`."""

    def __init__(self, kernel: ChartedKernel, start: int, stop: int, *, lower_dimensional: bool) -> None:
        self._kernel, self.position, self.stop, self._lower_dimensional = kernel, start, stop, lower_dimensional
        self.objectives: tuple[Sequence[Vector], Sequence[Any]] = (), ()
        self.may_count, self.is_long, self.unlisted = False, False, 0
        self._outer = Search(kernel.problem, start, stop, lower_dimensional=lower_dimensional)
        self._inner: CompiledSearch | None = None

    def branches(self) -> Iterator[int]:
        yield from self._outer.branches()
        yield from self._inner.branches() if self._inner else ()

    def pieces(self) -> Iterator[tuple[Array, Array] | Search]:
        kernel, stack, problem = self._kernel, self._outer.stack, self._kernel.problem
        while stack and max(stack[-1].position, self.position) < self.stop:
            node = stack.pop()
            self.position = max(node.position, self.position)
            end = min(node.position + (1 << problem.neurons - len(node.bits)), self.stop)
            if len(node.bits) < kernel.length:
                stack += reversed(self._outer.children(node))
                yield pack([], problem.neurons), np.zeros(0, np.int32)
            elif self._may_be_charted(node) and (chart := kernel.kernel_of(node.bits[: kernel.length])):
                yield from self._in_chart(chart, end)
            else:
                yield Search(problem, self.position, end, lower_dimensional=self._lower_dimensional, root=node)
        self.position = self.stop

    def _may_be_charted(self, node: Node) -> bool:
        """From a face of a ReLU, a walk would go on to its other side, where a later layer's chart does not hold."""
        return not self._kernel.depth or node.cell.dimension == len(self._kernel.problem.axes)

    def _in_chart(self, chart: Kernel, end: int) -> Iterator[tuple[Array, Array] | Search]:
        kernel, decisions, abstentions = self._kernel, self._kernel.decisions, self._kernel.abstentions
        self._inner = inner = chart.search(self.position, end, lower_dimensional=self._lower_dimensional)
        inner.objectives, unlisted = self.objectives, self.unlisted
        inner.may_count, inner.is_long = self.may_count, self.is_long
        for piece in inner.pieces():
            kernel.decisions, kernel.abstentions = decisions + chart.decisions, abstentions + chart.abstentions
            self.position, self.unlisted = inner.position, unlisted + inner.unlisted
            yield piece
            inner.stop, inner.objectives = min(inner.stop, self.stop), self.objectives
        self._inner = None
