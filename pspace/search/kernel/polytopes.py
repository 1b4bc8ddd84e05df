"""Vertices, facets and volumes, from the walls that a walk has recorded. It is compiled apart from the walk."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from pspace.exact.rationals import Array
from pspace.search.kernel.arrays import aligned_zeros
from pspace.search.kernel.conversion import AT_INFINITY
from pspace.search.kernel.jit.cache import compiled
from pspace.search.kernel.jit.debug import address_of
from pspace.search.kernel.jit.machine import keep_loop, load, pointer_cast, store
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import BATCH_FULL, CRAMPED, DONE, Face, Polytope
from pspace.search.kernel.memory import Structure
from pspace.search.kernel.prove.vertices import FEW_FACETS, prove_vertices, start_faces
from pspace.search.kernel.prove.volume import find_volume
from pspace.search.kernel.suggest.vertices import suggest_vertices
from pspace.search.kernel.walk import dimensions
from pspace.support.stopping import give_up_if_asked

FIRST_ROOM = 256
MOST_ROOM = 1 << 16
BATCH_VERTICES = 1 << 13


@inline
def next_around(p: Polytope, end: int) -> int:
    """In a polygon: the end by which to leave the vertex that an end's edge leads to."""
    return p.opposite[end] ^ 1


@inline
def first_around(p: Polytope) -> int:
    """An end whose edge runs counter-clockwise. The sign is that of a determinant which is proved to be far from 0."""
    a, b, point = p.rows + p.order[p.left[0]] * p.pitch, p.rows + p.order[p.left[1]] * p.pitch, p.points
    turn = 0.0
    for k in range(3):
        turn += point[k] * (a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3])
    return 0 if turn * p.orientation > 0.0 else 1


@inline
def keep_vertices(p: Polytope) -> None:
    end = first_around(p) if p.size == 3 else 0
    for index in range(p.vertices):
        keep_loop()
        vertex, kept = end >> 1 if p.size == 3 else index, p.found_points + 2 * (p.vertices_found + index) * p.pitch
        for k in range(0, p.pitch, 4):
            store(kept + k, load(p.slacks + (vertex * p.width + k)))
            store(kept + (p.pitch + k), load(p.errors + (vertex * p.width + k)))
        p.found_bases[p.vertices_found + index], end = p.bases[vertex], next_around(p, end)


@routine
def survey_cell(p: Polytope, walls: int) -> bool:
    """Record the present cell if it can be proved. False if there is no room."""
    suggested, p.face_count = suggest_vertices(p, walls), 0
    if suggested < 0 or not start_faces(p, p.vertices * (p.size - 1)):
        return False
    if suggested == 0 or not prove_vertices(p, walls):
        return True
    rays = 0
    if p.numbers[p.walls[p.order[p.facets - 1]]] == AT_INFINITY:
        for vertex in range(p.vertices):
            rays += p.bases[vertex] >> (p.facets - 1)
    elif find_volume(p):
        cell = p.faces + (p.face_count - 1)
        if not cell.measure < cell.upper < math.inf:
            return True
        p.volumes[2 * p.done], p.volumes[2 * p.done + 1] = cell.measure, cell.upper
    else:
        return False
    p.facet_counts[p.done], p.vertex_counts[p.done], p.ray_counts[p.done] = p.facets - (rays > 0), p.vertices, rays
    for facet in range(p.facet_counts[p.done]):
        keep_loop()
        p.facet_numbers[p.facets_found + facet] = p.numbers[p.walls[p.order[facet]]]
    if p.keeps_vertices:
        keep_vertices(p)
    p.facets_found, p.vertices_found = p.facets_found + p.facet_counts[p.done], p.vertices_found + p.vertices
    return True


@routine
def survey(p: Polytope) -> int:
    while p.done < p.cells:
        if p.vertices_found >= BATCH_VERTICES:
            return BATCH_FULL
        walls = p.wall_counts[p.done]
        if not survey_cell(p, walls) and p.room < MOST_ROOM:
            return CRAMPED
        p.done, p.witness = p.done + 1, p.witness + p.pitch
        p.walls, p.rows = p.walls + walls, p.rows + walls * p.pitch
    return DONE


_as_polytope = pointer_cast(Polytope, lambda size: {"size": size, "pitch": dimensions(size)["pitch"]})


@cache
def compiled_survey(size: int) -> Callable[[int], int]:
    def run(address: int) -> int:
        return survey(_as_polytope(address, size))

    run.__qualname__ = f"survey_{size}"
    return compiled(run, partial(compiled_survey, size))


class Survey(NamedTuple):
    """The results of a `Polytope`, for some cells."""

    facet_counts: Array
    vertex_counts: Array
    ray_counts: Array
    volumes: Array
    facet_numbers: Array
    points: Array
    bases: Array


class Surveyor:
    """The arrays behind one `layout.Polytope`."""

    def __init__(self, size: int, numbers: Array, *, is_box: bool, orientation: int) -> None:
        self.size, self.pitch, self._room, self._walls = size, dimensions(size)["pitch"], FIRST_ROOM, 0
        self.polytope = Structure(Polytope)
        self.polytope.set(size=size, pitch=self.pitch, is_box=is_box, orientation=orientation, numbers=numbers)
        self._run, self._address = compiled_survey(size), address_of(self.polytope.memory)

    def _allocate(self) -> None:
        room, walls, pitch = self._room, self._walls + 64, self.pitch
        width, face_room = pitch + walls, 2 * self.size * room
        floats = {"points": room * pitch, "coefficients": pitch * width, "tolerances": width, "doubts": room}
        floats |= {"slacks": room * width, "errors": room * width, "scratch": 2 * room + pitch**2}
        ints = {"bases": room, "order": walls, "left": room * self.size, "opposite": room * self.size}
        ints |= {
            "index": max(8 * face_room, 1 << FEW_FACETS),
            "scratch_ints": 5 * room + 2 * walls,
            "found_bases": BATCH_VERTICES + room,
        }
        self.polytope.set(**{name: aligned_zeros(length) for name, length in floats.items()})
        self.polytope.set(**{name: np.zeros(length, np.int64) for name, length in ints.items()})
        self.polytope.set(room=room, face_room=face_room, faces=Face.allocate(face_room), index_base=0)
        self.polytope.set(found_points=aligned_zeros(BATCH_VERTICES + room, 2, pitch))

    def survey(self, wall_counts: Array, witnesses: Array, walls: Array, rows: Array, *, vertices: bool) -> Survey:
        """The arguments are those columns of `Output`. The `points` and `bases` are left empty without `vertices`."""
        polytope, counts = self.polytope, np.zeros((3, len(wall_counts)), np.int64)
        if wall_counts.max(initial=1) > self._walls:
            self._walls = 2 * int(wall_counts.max(initial=1))
            self._allocate()
        polytope.set(cells=len(wall_counts), done=0, wall_counts=wall_counts, witness=witnesses, walls=walls, rows=rows)
        polytope.set(facet_counts=counts[0], vertex_counts=counts[1], ray_counts=counts[2], keeps_vertices=vertices)
        polytope.set(volumes=np.zeros((len(wall_counts), 2)), facet_numbers=np.empty_like(walls), facets_found=0)
        points, bases = map(np.concatenate, zip(*self._vertices(), strict=True))
        numbers = polytope["facet_numbers"][: polytope["facets_found"]]
        return Survey(counts[0], counts[1], counts[2], polytope["volumes"], numbers, points, bases)

    def _vertices(self) -> Iterator[tuple[Array, Array]]:
        polytope, status = self.polytope, BATCH_FULL
        while status != DONE:
            give_up_if_asked()
            polytope.set(vertices_found=0)
            status = self._run(self._address)
            count = polytope["vertices_found"] * polytope["keeps_vertices"]
            yield polytope["found_points"][:count, :, : self.size].copy(), polytope["found_bases"][:count].copy()
            if status == CRAMPED:
                self._room *= 2
                self._allocate()
