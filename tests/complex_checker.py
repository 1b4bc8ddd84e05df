"""Whether some cells are a complex on which a network is affine. Like the oracle, it shares nothing with pspace.

A piece is (walls, function), as the oracle gives them, and a cell is a list of pieces. All the pieces tile the domain.
"""

from itertools import combinations

from oracle import components, feasible, negated, primitive, weak


def strict(forms):
    return [(form, True) for form in forms]


def holds(form, walls):
    return not feasible([*weak(walls), (negated(form), True)])


def needed(walls):
    kept = sorted(set(map(primitive, walls)))
    for wall in kept[:]:
        if holds(wall, [other for other in kept if other != wall]):
            kept.remove(wall)
    return kept


def envelope(cell):
    """The walls of its pieces that hold on all of them. They describe the cell just if it is convex."""
    candidates = {primitive(wall) for walls, _ in cell for wall in walls}
    return needed([wall for wall in candidates if all(wall in walls or holds(wall, walls) for walls, _ in cell)])


def meets_in_a_face(first, second):
    """Whether the smallest face of the first that holds their common part is no more than that."""
    both = weak(first + second)
    face = first + [negated(wall) for wall in first if not feasible([*both, (wall, True)])]
    return all(holds(wall, face) for wall in second)


def fault(cells):
    """What keeps some cells from being such a complex, or None."""
    if any(len({function for _, function in cell}) != 1 for cell in cells):
        return "not affine"
    touching = [(a, b) for a, b in combinations(map(envelope, cells), 2) if feasible(weak(a + b))]
    if any(feasible(strict(a + b)) for a, b in touching):
        return "not convex"
    if not all(meets_in_a_face(a, b) and meets_in_a_face(b, a) for a, b in touching):
        return "not face to face"
    return None


def cut_up(pieces, cuts):
    """The cells that cuts make of the open connected regions of a plane. A cut is two points (x, y, scale)."""
    segments = [_segment(*cut) for cut in cuts]
    for line, between in segments:
        pieces = [(part, function) for walls, function in pieces for part in _halves(walls, line, between)]

    def linked(first, second):
        walls = {*first[0], *second[0]}
        parting = {wall for wall in walls if negated(wall) in walls}
        facet = [(wall, wall not in parting) for wall in walls]
        if first[1] != second[1] or len(parting) != 2 or not feasible(facet):
            return False
        return not any(line in parting and feasible(facet + strict(between)) for line, between in segments)

    return components(pieces, linked)


def _segment(start, end):
    """Its line, and the forms that are positive between its ends. The second may be at infinity."""
    (a, b, c), (d, e, f) = start, end
    x, y = d * c - a * f, e * c - b * f
    return primitive((b * f - c * e, c * d - a * f, a * e - b * d)), [
        (x * c, y * c, -x * a - y * b),
        (-x * f, -y * f, x * d + y * e),
    ]


def _halves(walls, line, between):
    if feasible([*strict(walls + between), *weak([line, negated(line)])]):
        return [needed([*walls, line]), needed([*walls, negated(line)])]
    return [walls]


def groupings(items):
    """Every way to sort some items into sets."""
    if not items:
        yield []
        return
    for rest in groupings(items[1:]):
        yield [[items[0]], *rest]
        yield from ([*rest[:k], [items[0], *rest[k]], *rest[k + 1 :]] for k in range(len(rest)))
