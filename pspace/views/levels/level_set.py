"""`level_set`, and the checks on its domain."""

from dataclasses import replace

import numpy as np
from gmpy2 import mpq

from pspace.geometry.coordinates import Coordinates
from pspace.model.domain import Domain
from pspace.model.knockouts import as_relus, by_winners
from pspace.model.network import Network
from pspace.model.patterns import bit_rows, packed_rows
from pspace.model.problem import Problem
from pspace.search.folding.worth import is_worth_folding
from pspace.support.errors import DomainError, InputError
from pspace.support.notes import warn
from pspace.support.settings import check_jobs
from pspace.views.levels.mesh import Mesh
from pspace.views.levels.scores import decision_scores, level_scores
from pspace.views.levels.stitching import stitched
from pspace.views.levels.tracing import traced
from pspace.views.partition import check_bounded

FARTHEST = 10**100  # so that areas are floats too
FOLDED_WAYS = "plot --decision-boundary and --where 'y0 == 0' are quick on such a network"


def level_set(
    network: Network,
    level: object = None,
    *,
    output: int | None = None,
    decision_boundary: bool = False,
    lowest_wins: bool = False,
    domain: Domain | None = None,
    jobs: int | None = None,
    engine: str = "auto",
) -> Mesh:
    """Where an `output` crosses a `level`, by default 0, on a bounded domain of two or three dimensions.

    A `decision_boundary` is instead where the highest output changes, or the lowest if `lowest_wins`.

    >>> norm = Network.from_layers([([[1, 0], [-1, 0], [0, 1], [0, -1]], [0] * 4), ([[1] * 4], [0])])
    >>> diamond = level_set(norm, 1, domain=Domain(((-2, 2),)))
    >>> len(diamond.faces), diamond.closed, round(diamond.length**2, 9)
    (4, True, 32.0)
    """
    problem, workers = Problem(network, domain, engine), check_jobs(jobs)
    if decision_boundary and not (level is None and output is None):
        raise InputError("a decision boundary takes no level and no output; ask for one or the other")
    if lowest_wins and not decision_boundary:
        raise InputError("only in a decision boundary can the lowest output win; ask for that too")
    if decision_boundary:
        scores = decision_scores(network, lowest_wins)
    else:
        scores = level_scores(network, 0 if level is None else level, output)
    if not network.may_write_out:
        raise InputError(f"a level set needs the convolutions written out, and these are too large; {FOLDED_WAYS}")
    if is_worth_folding(problem):
        warn(f"a level set takes all the neurons of a large network, which is slow; {FOLDED_WAYS}")
    relus = as_relus(network)  # corners are named by the signs of neurons
    parts = stitched(traced(_in_a_box(Problem(relus, problem.domain, engine)), scores, workers))
    if network.maxima:  # each region of the ReLUs lies in one of the network's own
        parts = parts._replace(regions=packed_rows(by_winners(network, bit_rows(parts.regions, relus.neurons))))
    return Mesh(problem, parts)


def _in_a_box(problem: Problem) -> Problem:
    """The same regions in the same coordinates, each of which now has two ends."""
    hull, coordinates = problem.hull, problem.derived(Coordinates)
    if problem.domain.where:
        raise DomainError("a level set cannot be cut down by a condition; leave that out")
    check_bounded(problem, "a level set", "pin inputs, or take a slice with --through or pspace.through", (2, 3))
    sides = hull.sides
    if not hull.is_box:
        whole, axes = hull.polyhedron(), np.identity(hull.dimension + 1, object)[:-1] * mpq(1)
        corners = np.array([whole.maximize(tuple(axis)) for axis in (*axes, *-axes)])
        lows, highs = corners.min(axis=0), corners.max(axis=0)
        sides = tuple(zip(lows - (highs - lows) / 7, highs + (highs - lows) / 7, strict=True))
    if any(end and abs(end) > FARTHEST for side in sides for end in side):
        raise DomainError("a level set's domain must lie within 1e100 of the origin; narrow it")
    if hull.is_box:
        return problem
    rows = (*hull.side_forms(), *hull.rows)
    boxed = Domain(sides, rows, tuple(coordinates.origin), tuple(map(tuple, coordinates.directions)))
    return Problem(replace(problem.network, input_ranges=None), boxed, problem.engine)
