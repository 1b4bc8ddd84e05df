"""Closed proper regions with their walls and neighbours, made from `facets` at little cost in linear programs."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from pspace.batch import Batch
from pspace.patterns import bits_of, pack
from pspace.problem import Problem
from pspace.rationals import Array
from pspace.simplex import Polyhedron
from pspace.stream import facets


class Cell:
    """The closure of a proper region, in the problem's axes.

    Its `outputs` are forms, and so are its `walls`: one for each facet within the domain, not negative on it.
    """

    def __init__(self, problem: Problem, position: int, masks: Array) -> None:
        self._problem, self._masks = problem, masks
        self._pattern = bits_of(position, problem.neurons)
        *hidden, self.outputs = problem.circuit.sums(problem.seed, self._pattern)
        forms = np.concatenate([self.outputs[:0], *hidden])
        self.walls: list[tuple[int, ...]] = []
        for mask in self._masks:
            neuron = next(k for k in np.flatnonzero(mask) if forms[k].any())
            divisor = math.gcd(*forms[neuron]) * (2 * self._pattern[neuron] - 1)
            self.walls.append(tuple(forms[neuron] // divisor))

    @cached_property
    def closure(self) -> Polyhedron:
        closure = self._problem.root
        for wall in self.walls:
            smaller = closure.cut(wall)
            assert smaller is not None
            closure = smaller
        return closure

    @cached_property
    def neighbours(self) -> list[int]:
        """The position of the region across each wall."""
        # A neuron that is not zero on a facet has one sign on both sides. If just one is zero there, it flips.
        bits = np.array(self._pattern, bool) ^ self._masks
        tied = np.flatnonzero(self._masks.sum(axis=1) > 1)
        if len(tied):
            bits[tied] = self._across(tied)
        return [int.from_bytes(row.tobytes()) >> (-len(self._pattern) % 8) for row in np.packbits(bits, axis=1)]

    def _across(self, walls: Array) -> Array:
        """The patterns beyond some walls. A neuron that is zero on one is on if it rises along the outward normal."""
        outward = np.array([(*(-a for a in self.walls[k][:-1]), 0) for k in walls], object).T
        nodes = self._problem.seed @ outward
        bits, masks = np.tile(np.array(self._pattern, bool)[:, None], len(walls)), self._masks[walls].T
        for stage in self._problem.circuit.hidden:
            own, rises = slice(stage.first, stage.first + stage.width), stage.weights.numerators_times(nodes)
            bits[own] = np.where(masks[own], rises > 0, bits[own])
            gains = np.where(bits[own], np.array(stage.on_gain, object), stage.off_gains[:, None])
            nodes = np.concatenate([nodes, rises * gains])
        return bits.T


def cells(problem: Problem, positions: list[int], engine: str) -> Iterator[Cell]:
    """The cells at some positions, which must be in order."""
    batch = Batch(problem, pack(positions, problem.neurons), np.full(len(positions), problem.dimension, np.int32))
    rows, packed = facets(batch, engine)
    masks = np.unpackbits(packed, axis=1, count=problem.neurons).view(bool)
    return (Cell(problem, position, masks[rows == row]) for row, position in enumerate(positions))


Cells: TypeAlias = Callable[[int], Cell]  # by position


def cached_cells(problem: Problem, engine: str, memory: int) -> Cells:
    """Cells that are kept for a while, within about so many bytes."""
    size = 16 * problem.neurons + 1000 * (len(problem.axes) + problem.network.outputs) * (len(problem.axes) + 4)
    return lru_cache(memory // size)(lambda position: next(cells(problem, [position], engine)))


def opposite(form: Sequence[int]) -> list[int]:
    return [-a for a in form]
