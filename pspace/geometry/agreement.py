"""Whether the network equals some affine function at a point of a facet."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.forms import Form, opposite
from pspace.exact.rationals import Array
from pspace.exact.simplex import Polyhedron
from pspace.geometry.columns import Columns, output_sums
from pspace.geometry.fallback import solved
from pspace.model.problem import Problem
from pspace.support.errors import InputError

if TYPE_CHECKING:
    from pspace.search.engines import Geometry


def agreements(columns: Columns, walls: Array, source: Problem, others: Array, chosen: Array) -> Array:
    """For some rows of ``columns.walls``, each with the function of one of the packed patterns `others` of `source`."""
    problem = columns.problem
    if source is not problem and (source.network, source.domain) != (problem.network, problem.domain):
        raise InputError("the regions to agree with are of another network or domain")
    functions = output_sums(problem, others)
    rows, neurons = columns.walls.rows[walls], columns.walls.neurons[walls]
    order = np.argsort(rows * len(others) + chosen)

    def regions(part: Array) -> tuple[Array, Array]:
        """Those of some questions, and the questions: a place among those regions, a neuron and a function."""
        own = order[part]
        is_new = np.diff(rows[own], prepend=-1) != 0
        return columns.packed[rows[own][is_new]], np.column_stack([np.cumsum(is_new) - 1, neurons[own], chosen[own]])

    def exactly(part: Array) -> Array:
        @lru_cache(1)
        def piece(place: int, function: int) -> Polyhedron | None:
            gaps = (own.output_sums[place] - functions[function])[:, [*problem.axes, -1]].tolist()
            return _where_zero(own.cells[place].closure, gaps)

        packed, asked = regions(part)
        own, found = Columns(problem, packed), []
        for place, neuron, function in asked.tolist():
            cell = own.cells[place]
            found.append(bool(_where_zero(piece(place, function), [cell.forms[cell.neurons.index(neuron)]])))
        return np.array(found, bool)

    def prove(geometry: "Geometry", part: Array) -> tuple[Array, Array]:
        return geometry.agreements(*regions(part), functions)

    pieces, places = solved(problem, len(walls), exactly, prove)
    found, answers = np.empty(len(walls), bool), np.concatenate([piece for _, piece in pieces])
    found[order] = answers if places is None else answers[places]
    return found


def _where_zero(part: Polyhedron | None, forms: Sequence[Form]) -> Polyhedron | None:
    for form in filter(any, (*map(opposite, forms), *forms)):
        part = part and part.cut(form)
    return part
