"""The double description method in floats, for a cell whose vertices each lie on just size - 1 walls."""

from pspace.search.kernel.access import dot
from pspace.search.kernel.jit.machine import (
    Floats,
    Ints,
    bits_of_float,
    keep_loop,
    load,
    multiply_add,
    splat,
    store,
    trailing_zeros,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Polytope

MOST_BITS = 63


@inline
def start_simplex(p: Polytope) -> None:
    """A chart's orthant, or else a simplex around the cube, whose walls get the order -1."""
    p.vertices = p.size
    for k in range(p.size):
        point = p.points + k * p.pitch
        for j in range(p.pitch):
            point[j] = (1.0 if j == 0 else -1.0625 if j < p.size else 0.0) * p.is_box
        if not p.is_box:
            point[k] = p.rows[k * p.pitch + k]
        elif k:
            point[k] = 2.1875 * p.size
        p.bases[k], p.order[k] = (1 << p.size) - 1 - (1 << k), -1 if p.is_box else k


@inline
def cut(p: Polytope, row: Floats, bit: int) -> int:
    """Cut off the vertices at which a row is negative. How many there were, or -1 if there is no room."""
    count, pitch, points, bases, values = p.vertices, p.pitch, p.points, p.bases, p.scratch
    outside, inside = p.scratch_ints, p.scratch_ints + p.room
    inside_bases, ends = inside + p.room, inside + 2 * p.room
    lost = 0
    for vertex in range(count):
        keep_loop()
        values[vertex] = value = dot(p, row, points + vertex * pitch)
        outside[lost], inside[vertex - lost], inside_bases[vertex - lost] = vertex, vertex, bases[vertex]
        lost += value < 0.0
    edges = 0
    for index in range(lost):
        basis, pair = bases[outside[index]], outside[index] << 32
        for other in range(count - lost):
            ends[edges], left = pair + other, basis & ~inside_bases[other]
            edges += left & (left - 1) == 0
        if count + edges >= p.room:
            return -1
    for edge in range(edges):
        keep_loop()
        vertex, kept = ends[edge] >> 32, inside[ends[edge] & (2**32 - 1)]
        share = splat(values[kept] / (values[kept] - values[vertex]))
        for k in range(0, pitch, 4):
            start = load(points + (kept * pitch + k))
            step = load(points + (vertex * pitch + k)) - start
            store(points + ((count + edge) * pitch + k), multiply_add(step, share, start))
        bases[count + edge] = bases[vertex] & bases[kept] | bit
    total = count + edges
    for index in range(lost - 1, -1, -1):
        keep_loop()
        total -= 1
        bases[outside[index]] = bases[total]
        for k in range(0, pitch, 4):
            store(points + (outside[index] * pitch + k), load(points + (total * pitch + k)))
    p.vertices = total
    return lost


@inline
def sort_facets(p: Polytope) -> bool:
    """Give the first bits to the walls that have vertices, by rising number. False if the first simplex has some."""
    used, places, new_bits = 0, p.scratch_ints, p.scratch_ints + 64
    for vertex in range(p.vertices):
        used |= p.bases[vertex]
    if p.is_box and used & ((1 << p.size) - 1):
        return False
    p.facets = 0
    while used:
        bit, place = trailing_zeros(used), p.facets
        while place and p.numbers[p.walls[p.order[places[place - 1]]]] > p.numbers[p.walls[p.order[bit]]]:
            places[place] = places[place - 1]
            place -= 1
        places[place], p.facets, used = bit, p.facets + 1, used & (used - 1)
    for place in range(p.facets):
        keep_loop()
        new_bits[places[place]], places[place] = 1 << place, p.order[places[place]]
    for place in range(p.facets):
        keep_loop()
        p.order[place] = places[place]
    for vertex in range(p.vertices):
        keep_loop()
        old, new = p.bases[vertex], 0
        for _ in range(p.size - 1):
            new, old = new | new_bits[trailing_zeros(old | 1 << 62)], old & (old - 1)
        p.bases[vertex] = new
    return True


@inline
def nearest_first(p: Polytope, first: int, walls: int, order: Ints) -> None:
    """The walls that are nearest to the witness are the likeliest facets, and leave little for the others to cut."""
    keys = order + walls
    for wall in range(first, walls):
        keep_loop()
        keys[wall] = bits_of_float(dot(p, p.rows + wall * p.pitch, p.witness)) & -(2**20) | wall
    for wall in range(first, walls):
        place = first
        for other in range(first, walls):
            place += keys[other] < keys[wall]
        order[place] = wall


@routine
def suggest_vertices(p: Polytope, walls: int) -> int:
    """Fill `points`, `bases` and the facets' `order`. Returns 1, or 0 if that fails, or -1 if there is no room."""
    start_simplex(p)
    bits, first, order = p.size, 0 if p.is_box else p.size, p.scratch_ints + 5 * p.room
    nearest_first(p, first, walls, order)
    for place in range(first, walls):
        wall = order[place]
        if bits == MOST_BITS:
            return 0
        lost = cut(p, p.rows + wall * p.pitch, 1 << bits)
        if lost < 0:
            return -1
        p.order[bits] = wall
        bits += lost > 0
    return 1 if p.vertices >= p.size and sort_facets(p) else 0
