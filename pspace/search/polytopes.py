"""The vertices, facets and volumes of many regions, in the form that both engines give them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array


class Polytopes(NamedTuple):
    """All in the domain's coordinates. A wall is a neuron, or the number of neurons plus that of a domain's side."""

    bounded: Array
    volumes: Enclosure  # of no meaning unless `bounded`
    facet_counts: Array
    walls: Array  # in rising order within each region
    vertex_counts: Array
    vertices: Enclosure  # this and the next have no rows unless they were asked for
    incidences: Array  # for each vertex, a bit for each facet of its region, packed with the first in the lowest

    @staticmethod
    def joined(parts: Sequence["Polytopes"]) -> "Polytopes":
        if len(parts) == 1:
            return parts[0]
        bounded, volumes, facet_counts, walls, vertex_counts, vertices, incidences = zip(*parts, strict=True)
        width = max(each.shape[1] for each in incidences)
        return Polytopes(
            np.concatenate(bounded),
            Enclosure.concatenate(volumes),
            np.concatenate(facet_counts),
            np.concatenate(walls),
            np.concatenate(vertex_counts),
            Enclosure.concatenate(vertices),
            np.concatenate([np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in incidences]),
        )

    def picked(self, rows: Array) -> "Polytopes":
        vertices = items_of(self.vertex_counts, rows) if len(self.vertices) else rows[:0]
        return Polytopes(
            self.bounded[rows],
            self.volumes[rows],
            self.facet_counts[rows],
            self.walls[items_of(self.facet_counts, rows)],
            self.vertex_counts[rows],
            self.vertices[vertices],
            self.incidences[vertices],
        )


def items_of(counts: Array, rows: Array) -> Array:
    """Where some regions' items are, in a column that has so many for one region after another."""
    own = counts[rows]
    return np.asarray(np.arange(own.sum()) + np.repeat(np.cumsum(counts)[rows] - np.cumsum(own), own))
