"""The region that holds a point."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from pspace.exact.rationals import Array, Vector, vector
from pspace.geometry.region import Region
from pspace.model.domain import Domain
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.search.reference import cell_of
from pspace.support.errors import DomainError


def region_at(network: Network, point: Iterable[object], *, domain: Domain | None = None) -> Region:
    """The activation region that holds an input. It may be of lower dimension.

    >>> region_at(Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])]), [0])
    <Region 00 of dimension 0>
    """
    problem, coordinates = Problem(network, domain), vector(point)
    if network.input_ranges and len(coordinates) == network.inputs:
        network.input_ranges.check_point(coordinates, "the point")
    return locate(problem, coordinates)


def locate(problem: Problem, point: Vector) -> Region:
    """Raises DomainError if the point is not in the domain, or does not meet its condition."""
    coordinates = problem.hull.coordinates(point)
    pattern = problem.circuit.pattern_at(coordinates)
    if not problem.admits(pattern):
        raise DomainError("the point does not meet the condition")
    tests = problem.circuit.tests(np.array([*coordinates, 1], object)[:, None], pattern)
    zeros = np.array([value == 0 for stage in tests for value in stage[:, 0]], bool)
    if problem.network.has_operators:  # whose forms are slow
        zeros &= _may_move(problem, np.array(pattern, bool))
    if not zeros.any() or not any(map(any, compress(problem.neuron_forms(pattern), zeros))):
        return Region(problem, pattern, problem.dimension)  # no neuron changes near the point
    cell = cell_of(problem, pattern)
    assert cell is not None
    return Region(problem, pattern, cell.dimension + problem.spare_dimensions)


def _may_move(problem: Problem, pattern: Array) -> Array:
    """False for a winner, and where a test has no path to a coordinate, as between a pool's entries that are off."""
    circuit, found = problem.circuit, [pattern[:0]]
    nodes = np.arange(circuit.sources) < problem.dimension
    for stage in circuit.hidden:
        moves, bits = stage.weights.reached(nodes[:, None])[:, 0], pattern[stage.first : stage.first + stage.width]
        nodes = np.append(nodes, moves & (bits | stage.off_gains.astype(bool)))
        found.append((moves | moves[stage.maxima.leaders(bits)]) & ~bits if stage.maxima else moves)
    return np.concatenate(found)
