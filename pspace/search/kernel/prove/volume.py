"""The volume of a bounded cell whose vertices are proved, where coordinate 0 is 1.

A face is a union of pyramids from its apex, so its `measure` is the sum of its facets' measures, each times the slack
of its wall at the apex, over the dimension. All terms are positive, so an upper bound can be carried along.
"""

import math

from pspace.search.kernel.jit.machine import keep_loop, trailing_zeros
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Polytope
from pspace.search.kernel.prove.vertices import find_face, start_faces

ROUNDING = 2.0**-44  # covers that of one step: a sum of at most 63 products, and a few more operations


@inline
def blur(p: Polytope, place: int) -> float:
    """A bound on the logarithm of the ratio of a positive entry of `slacks` to its true value."""
    room = p.slacks[place] - p.errors[place]
    return p.errors[place] / room + ROUNDING if room > 0.0 else math.inf


@inline
def measure_vertex(p: Polytope, vertex: int) -> tuple[float, float]:
    """Lemma: one over the determinant of a vertex's facets, and a bound on the logarithm of its relative error.

    Elimination gives the determinant of rows that are off by their tolerances and by its rounding. The columns of the
    true inverse are the edges, each over the slack at its other end, and they turn that into a relative error.
    """
    degree, matrix, offset, determinant = p.size - 1, p.scratch + 2 * p.room, 0.0, 1.0
    for i in range(degree):
        keep_loop()
        facet = p.left[vertex * degree + i]
        offset += p.tolerances[p.pitch + facet]
        for j in range(degree):
            matrix[i * degree + j] = p.rows[p.order[facet] * p.pitch + 1 + j]
    for k in range(degree):
        keep_loop()
        best = k
        for i in range(k + 1, degree):
            keep_loop()
            best = i if abs(matrix[i * degree + k]) > abs(matrix[best * degree + k]) else best
        pivot_row, norm = matrix + k * degree, 0.0
        for j in range(degree):
            pivot_row[j], matrix[best * degree + j] = matrix[best * degree + j], pivot_row[j]
            norm += abs(pivot_row[j]) if j >= k else 0.0
        determinant *= abs(pivot_row[k])
        offset += norm * degree * (degree + 2) * 2.0**-52  # no multiplier exceeds 1
        for i in range(k + 1, degree):
            keep_loop()
            factor = matrix[i * degree + k] / pivot_row[k]
            for j in range(degree):
                matrix[i * degree + j] -= factor * pivot_row[j]
    change, here = 0.0, vertex * p.width
    for end in range(vertex * degree, (vertex + 1) * degree):
        keep_loop()
        there = p.opposite[end] // degree * p.width
        place = there + p.pitch + p.left[end]
        reach = 1.0 + (p.slacks[there] + p.errors[there]) / (p.slacks[here] - p.errors[here])
        change += 2.0 * offset * reach / (p.slacks[place] - p.errors[place])  # no true entry exceeds 2
    return 1.0 / determinant, 2.0 * change + ROUNDING if 0.0 < change < 0.25 else math.inf


@inline
def measure_vertices(p: Polytope) -> None:
    """Put in `scratch` each vertex's measure times its coordinate 0, and after them their `blur`.

    An edge's measure is that of either end, times the slack at the other end of the facet that the edge leaves.
    """
    degree, measures, blurs, queue = p.size - 1, p.scratch, p.scratch + p.room, p.scratch_ints
    root = 0
    for vertex in range(p.vertices):
        keep_loop()
        blurs[vertex], measures[vertex] = math.inf, 0.0
        root = vertex if p.doubts[vertex] < p.doubts[root] else root
    measure, error = measure_vertex(p, root)
    measures[root], blurs[root] = measure * p.slacks[root * p.width], error + blur(p, root * p.width)
    queue[0], count = root, 1
    for index in range(p.vertices):
        vertex = queue[min(index, count - 1)]
        for end in range(vertex * degree, (vertex + 1) * degree):
            other = p.opposite[end] // degree
            there, here = other * p.width + p.pitch + p.left[end], vertex * p.width + p.pitch + p.left[p.opposite[end]]
            if 64.0 * blurs[vertex] < blurs[other]:  # it has none yet, or got a poor one across a very short edge
                error = blurs[vertex] + blur(p, there) + blur(p, here)
                if error < blurs[other]:
                    queue[count] = other
                    count += blurs[other] == math.inf
                    measures[other], blurs[other] = measures[vertex] * p.slacks[there] / p.slacks[here], error


@inline
def measure_edges(p: Polytope) -> None:
    degree, measures, blurs = p.size - 1, p.scratch, p.scratch + p.room
    for index in range(p.face_count):
        keep_loop()
        edge = p.faces + index
        vertex, there = edge.apex // degree, p.opposite[edge.apex] // degree * p.width
        place, here = there + p.pitch + p.left[edge.apex], vertex * p.width
        error = blurs[vertex] + blur(p, place) + blur(p, here) + blur(p, there)
        edge.apex, edge.measure = vertex, measures[vertex] * p.slacks[place] / (p.slacks[here] * p.slacks[there])
        edge.upper = edge.measure / (1.0 - error) if error < 1.0 else math.inf


@routine
def find_volume(p: Polytope) -> bool:
    """Lemma: after `prove_vertices`, this makes the cell the last of the `faces`. False if they have no room."""
    measure_vertices(p)
    measure_edges(p)
    first, slacks, errors = 0, p.slacks + p.pitch, p.errors + p.pitch
    for dimension in range(2, p.size):
        last = p.face_count
        if not start_faces(p, (last - first) * (p.size - dimension) // (dimension + 1)):
            return False
        for index in range(first, last):
            side = p.faces + index
            rest = side.walls
            while rest:
                face = find_face(p, side.walls ^ (rest & -rest), side.apex)
                place, rest = face.apex * p.width + trailing_zeros(rest), rest & (rest - 1)
                face.measure += slacks[place] * side.measure
                face.upper += (slacks[place] + errors[place]) * side.upper
        first = last
        for index in range(first, p.face_count):
            keep_loop()
            face = p.faces + index
            constant, error = p.slacks[face.apex * p.width], p.errors[face.apex * p.width]
            face.measure /= dimension * constant
            face.upper *= (1.0 + ROUNDING) / (dimension * (constant - error))
    return True
