"""The fewest of a region's inequalities that still describe it exactly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.forms import Form, opposite
from pspace.exact.rationals import Array, Vector
from pspace.exact.simplex import Polyhedron
from pspace.geometry.domain_layer import DomainLayer, domain_walls
from pspace.model.patterns import bit_rows, packed_rows
from pspace.model.problem import Problem
from pspace.search.exact_forms import exact_walls
from pspace.search.facets import facet_masks


class Inequality(NamedTuple):
    """``weights . x + bias > 0`` if strict, else ``>= 0``. `neuron` is None for a side or a condition."""

    weights: Vector
    bias: mpq
    strict: bool
    neuron: int | None


def inequalities(
    problem: Problem, pattern: tuple[int, ...], numbers: Sequence[int], sums: list[list[int]] | None = None
) -> tuple[Inequality, ...]:
    """Some of a region's walls in the network's inputs, by rising number: the neurons, and then the domain's.

    The neurons' signed integer `sums` may be known already.
    """
    neurons, lifted = [k for k in numbers if k < problem.neurons], []
    if neurons and sums is None:
        packed, nodes = packed_rows(np.array([pattern], np.uint8)), np.array(neurons)
        sums = exact_walls(problem, packed, 0 * nodes, nodes).tolist()
    senses = problem.circuit.senses(pattern)
    for k, row in zip(neurons, sums or (), strict=True):
        (form,) = problem.hull.lift_sums(np.array([row], object), problem.circuit.inverse_scales[k].denominator)
        lifted.append(Inequality(form[:-1], form[-1], bool(senses[k]), k if k < problem.network.neurons else None))
    return (*lifted, *(problem.derived(_sides)[k - problem.neurons] for k in numbers[len(neurons) :]))


def _sides(problem: Problem) -> list[Inequality]:
    forms = problem.hull.lift_forms(domain_walls(problem.hull))
    return [Inequality(tuple(row[:-1]), row[-1], False, None) for row in forms]


def needed_walls(problem: Problem, pattern: tuple[int, ...], *, proper: bool) -> list[int]:
    """Those left if each wall that follows from the rest is dropped, from the last neuron to the first side."""
    walls = _Constraints(problem, pattern)
    candidates, certain = walls.on_facets() if proper else (walls.cutting(), set())
    kept = sorted(candidates, key=lambda wall: (wall < problem.neurons, wall))
    for wall in kept[::-1]:
        if wall not in certain and walls.follows(wall, walls.cut(walls.space, [k for k in kept if k != wall])):
            kept.remove(wall)
    return sorted(kept)


class _Constraints:
    """A region's inequalities as forms in the axes. The candidates that it finds only spare `needed_walls` work."""

    def __init__(self, problem: Problem, pattern: tuple[int, ...]) -> None:
        self._problem, self._pattern = problem, pattern
        self._forms: list[Form] = [*problem.walls(pattern), *domain_walls(problem.search_hull)]
        self._strict = [*map(bool, problem.circuit.senses(pattern)), *[False] * (len(self._forms) - len(pattern))]
        self.space = Polyhedron([(None, None)] * len(problem.axes))

    def follows(self, wall: int, cell: Polyhedron) -> bool:
        return cell.cut(opposite(self._forms[wall]), strict=not self._strict[wall]) is None

    def cut(self, cell: Polyhedron, walls: Sequence[int]) -> Polyhedron:
        for wall in walls:
            cell = cell.within([self._forms[wall]], strict=self._strict[wall])
        return cell

    def cutting(self) -> list[int]:
        """The domain's walls, and the neurons that do not follow from those and the neurons before them."""
        cell, found = self._problem.root, [*range(len(self._pattern), len(self._forms))]
        for wall in range(len(self._pattern)):
            if not self.follows(wall, cell):
                cell = self.cut(cell, [wall])
                found.append(wall)
        return found

    def on_facets(self) -> tuple[list[int], set[int]]:
        """For a proper region: candidates, and those of them that are certain, being alone on a facet."""
        problem, neurons = self._problem, len(self._pattern)
        layered, packed = problem.derived(DomainLayer).around(problem, np.array([self._pattern], np.uint8))
        masks: Array = np.roll(bit_rows(facet_masks(layered, packed)[1], layered.neurons), neurons, axis=1)
        groups = [[wall for wall in np.flatnonzero(mask).tolist() if any(self._forms[wall])] for mask in masks]
        found = {wall for group in groups for wall in group}
        # Of the neurons on no facet, only a strict one can take something away, such as a corner.
        others = [wall for wall, strict in enumerate(self._strict) if strict and wall not in found]
        cell = self.cut(problem.root, sorted(wall for wall in found if others and wall < neurons))
        candidates = [*found, *(wall for wall in others if not self.follows(wall, cell))]
        return candidates, {group[0] for group in groups if len(group) == 1}
