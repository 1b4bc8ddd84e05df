"""The proof that some points, each with the walls that it seems to lie on, stand for all the vertices of a cell.

It works on the cone of the cell's walls, where a vertex is an extreme ray. See docs/filter.md.
"""

from pspace.search.kernel.jit.machine import (
    keep_loop,
    lanes,
    load,
    multiply_add,
    splat,
    store,
    trailing_zeros,
)
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Face, Polytope

LARGEST_ENTRY = 1.0 + 2.0**-10  # of a point. A row's error bound is for entries up to 1
FEW_FACETS = 15
MOST_DOUBT = 0.2  # below 1/4, which leaves room for the rounding of the bounds themselves


@inline
def start_faces(p: Polytope, most: int) -> bool:
    """Empty the index for at most so many more faces. False if there is no room for them."""
    p.index_base += p.face_room
    p.index_shift = 58
    while 1 << (64 - p.index_shift) < 4 * most:
        p.index_shift -= 1
    p.index_factor = 0x1E3779B97F4A7C15
    if p.facets <= FEW_FACETS:  # a face's walls are then its place
        p.index_shift, p.index_factor = 64 - FEW_FACETS, 1 << (64 - FEW_FACETS)
    return p.face_count + most < p.face_room


@inline
def find_face(p: Polytope, walls: int, apex: int) -> Face:
    """The face on these walls. If it is new, it gets this apex."""
    last, base, count = (1 << (64 - p.index_shift)) - 1, p.index_base, p.face_count
    fresh, place = p.faces + count, (walls * p.index_factor) >> p.index_shift & last
    fresh.walls, fresh.apex, fresh.measure, fresh.upper = walls, apex, 0.0, 0.0
    while True:
        number = min((p.index[place] - base) & (2**63 - 1), count)  # without a branch, which would be hard to predict
        if (p.faces + number).walls == walls:
            p.index[place], p.face_count = base + number, count + (number == count)
            return p.faces + number
        place = (place + 1) & last


@inline
def pair_ends(p: Polytope) -> bool:
    """Lemma: if this is true, each vertex has size - 1 facets, and just one other vertex has all but any one of them.

    The edges are then the `faces`, and there must be room for twice as many.
    """
    degree, wrong = p.size - 1, False
    for vertex in range(p.vertices):
        basis = rest = p.bases[vertex]
        for end in range(vertex * degree, (vertex + 1) * degree):
            keep_loop()
            wrong |= rest == 0
            edge = find_face(p, basis ^ (rest & -rest), end)
            p.left[end], rest = trailing_zeros(rest | 1 << 62), rest & (rest - 1)
            p.opposite[end], p.opposite[edge.apex] = edge.apex, end
            edge.measure += 1.0
            wrong |= edge.measure > 2.0
        wrong |= rest != 0 or basis >> p.facets != 0
    return not wrong and 2 * p.face_count == degree * p.vertices


@inline
def tabulate(p: Polytope, walls: int) -> bool:
    """Lemma: if this is true, the `tolerances` hold. A vertex's `slacks` on its own facets are then set to zero."""
    pitch, listed, count = p.pitch, p.scratch_ints, p.facets
    for wall in range(walls):
        listed[wall] = 0
    for facet in range(p.facets):
        keep_loop()
        listed[p.order[facet]] = 1
    for wall in range(walls):  # every wall is checked, whatever the facets are said to be
        keep_loop()
        p.order[count] = wall
        count += 1 - listed[wall]
    p.width = width = pitch + ((count + 3) & ~3)
    for place in range(count, width - pitch):
        keep_loop()
        p.order[place] = p.order[0]
    for place in range(width - pitch):
        keep_loop()
        row = p.rows + p.order[place] * pitch
        for k in range(p.size):
            p.coefficients[k * width + pitch + place] = row[k] if place < count else 0.0
        p.tolerances[pitch + place] = -row[p.size] * LARGEST_ENTRY if place < count else -1.0
    residual, wrong = 0.0, 0
    for vertex in range(p.vertices):
        point, slacks = p.points + vertex * pitch, p.slacks + vertex * width
        for k in range(0, pitch, 4):
            store(slacks + k, load(point + k))
            wrong |= 15 & ~lanes(abs(load(point + k)) < splat(LARGEST_ENTRY))
        for place in range(pitch, width, 4):
            keep_loop()
            values = splat(0.0)
            for k in range(p.size):
                values = multiply_add(load(p.coefficients + (k * width + place)), splat(point[k]), values)
            store(slacks + place, values)
        for end in range(vertex * (p.size - 1), (vertex + 1) * (p.size - 1)):
            residual, slacks[pitch + p.left[end]] = max(residual, abs(slacks[pitch + p.left[end]])), 0.0
    for place in range(pitch, width, 4):
        keep_loop()
        store(p.tolerances + place, load(p.tolerances + place) + splat(residual))
    return wrong == 0


@inline
def bound_vertex(p: Polytope, vertex: int) -> bool:
    """Lemma: if this is true, the vertex's facets meet in a ray on which all other walls are positive, within `errors`.

    That ray is the point plus some part of each of its edges. A facet changes along its own edge by the slack at the
    other end, and along any other by at most twice its tolerance. So while the sum of the ratios of tolerance to slack
    is below 1/4, the system for the parts is regular, and each part is at most twice its ratio.
    """
    degree, width, parts, others = p.size - 1, p.width, p.scratch, p.scratch_ints
    doubt, wrong = 0.0, 0
    for k in range(degree):
        others[k], place = p.opposite[vertex * degree + k] // degree * width, p.pitch + p.left[vertex * degree + k]
        parts[k] = 2.0 * p.tolerances[place] / p.slacks[others[k] + place]
        wrong |= not parts[k] > 0.0
        doubt += parts[k]
    p.doubts[vertex], own = doubt, p.bases[vertex]
    for place in range(0, width, 4):
        keep_loop()
        slacks = load(p.slacks + (vertex * width + place))
        errors = load(p.tolerances + place) * splat(1.0 + 2.0 * doubt)
        for k in range(degree):
            errors = multiply_add(abs(load(p.slacks + (others[k] + place)) - slacks), splat(parts[k]), errors)
        store(p.errors + (vertex * width + place), errors)
        if place >= p.pitch:
            wrong, own = wrong | 15 & ~(lanes(slacks > errors) | own), own >> 4
    return wrong == 0 and doubt < 2.0 * MOST_DOUBT


@routine
def prove_vertices(p: Polytope, walls: int) -> bool:
    """Lemma: if this is true, the points stand for all the cell's vertices, and `bases` says which facets each is on.

    Each is a true vertex with size - 1 edges, which all lead to others of them, and a polytope's graph is connected.
    """
    if not (pair_ends(p) and tabulate(p, walls)):
        return False
    proved = True
    for vertex in range(p.vertices):
        proved &= bound_vertex(p, vertex)
    return proved
