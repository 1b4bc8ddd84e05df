"""The definitions by brute force, for tiny networks. It shares no code or method with pspace.

A constraint is (form, strict), and a form is a tuple of coefficients and a constant. Fourier-Motzkin elimination
decides every question, and every pair of regions is tried.
"""

from fractions import Fraction
from itertools import combinations, pairwise, product
from math import gcd, lcm


class Sizes(tuple):
    pass


def primitive(form):
    scaled = [int(a * lcm(*(b.denominator for b in form))) for a in form]
    return tuple(a // (gcd(*scaled) or 1) for a in scaled)


def negated(form):
    return tuple(-a for a in form)


def feasible(constraints):
    rows = {(primitive(form), strict) for form, strict in constraints}
    while rows and len(next(iter(rows))[0]) > 1:
        rising, falling = ([row for row in rows if row[0][0] * sign > 0] for sign in (1, -1))
        rows = {(form[1:], strict) for form, strict in rows if not form[0]} | {
            (primitive([a * -g[0] + b * f[0] for a, b in zip(f[1:], g[1:], strict=True)]), s or t)
            for (f, s), (g, t) in product(rising, falling)
        }
    return all(form[0] > 0 or (form[0] == 0 and not strict) for form, strict in rows)


def weak(forms):
    return [(form, False) for form in forms]


def start(side, slice_points):
    """The domain's walls, the inputs and the constant 1, as forms in the parameters."""
    origin, *ends = slice_points
    units = [tuple(Fraction(i == k) for k in range(len(ends) + 1)) for i in range(len(ends) + 1)]
    inputs = [tuple(map(Fraction, (*(end[k] - first for end in ends), first))) for k, first in enumerate(origin)]
    cube = [(*(sign * a for a in unit[:-1]), side) for unit in units[:-1] for sign in (1, -1)] if side else []
    return cube, inputs, units[-1]


def proper_regions(layers, side, slice_points):
    """The walls and the function of each, in the parameters of a slice: all of them, or those from -side to side.

    A layer is (weights, biases, slopes). Its weights read the inputs and then the neurons of all earlier layers.
    With `Sizes` for its slopes, it has a neuron for each run of so many rows, which is their maximum.
    """
    cube, inputs, one = start(side, slice_points)
    regions = [(cube, inputs)]
    for depth, (weights, biases, slopes) in enumerate(layers, 1):
        rows = [[Fraction(a) for a in (*row, bias)] for row, bias in zip(weights, biases, strict=True)]
        regions = [(walls, nodes, [combined(row, [*nodes, one]) for row in rows]) for walls, nodes in regions]
        if depth < len(layers):
            regions = [part for region in regions for part in activated(*region, slopes)]
    return [(walls, tuple(outputs)) for walls, _, outputs in regions]


def as_chain(layers):
    """The layers of a plain ReLU chain of (weights, biases), as `proper_regions` takes them."""
    skipped, found = 0, []
    for weights, biases in layers:
        found.append(([[0] * skipped + list(row) for row in weights], biases, [0] * len(biases)))
        skipped += len(weights[0])
    return found


def whole_space(inputs):
    """The points of the slice whose parameters are the inputs."""
    return [[int(i == k) for k in range(inputs)] for i in range(-1, inputs)]


def combined(row, forms):
    return tuple(sum(a * x for a, x in zip(row, column, strict=True)) for column in zip(*forms, strict=True))


def winnings(sums, sizes):
    """For each choice of winners: their places, and each loser's distance below its winner, strict if it is later."""
    units = [range(sum(sizes[:k]), sum(sizes[: k + 1])) for k in range(len(sizes))]
    for winners in product(*units):
        pairs = [(won, lost) for won, unit in zip(winners, units, strict=True) for lost in unit if lost != won]
        yield winners, [(combined((1, -1), (sums[won], sums[lost])), lost > won) for won, lost in pairs]


def patterns(layers, side, slice_points):
    """Every pattern that occurs, in any dimension, with its constraints. Each row of a maximum has a bit."""
    cube, inputs, one = start(side, slice_points)
    cells = [((), weak(cube), inputs)]
    for weights, biases, slopes in layers[:-1]:
        parts = []
        for bits, constraints, nodes in cells:
            sums = [
                combined([*map(Fraction, (*row, b))], [*nodes, one]) for row, b in zip(weights, biases, strict=True)
            ]
            for own, more, outputs in states(sums, slopes):
                if feasible(constraints + more):
                    parts.append((bits + own, constraints + more, nodes + outputs))
        cells = parts
    return {bits: constraints for bits, constraints, _ in cells}


def states(sums, slopes):
    if isinstance(slopes, Sizes):
        for winners, constraints in winnings(sums, slopes):
            yield tuple(int(k in winners) for k in range(len(sums))), constraints, [sums[k] for k in winners]
        return
    for bits in product((0, 1), repeat=len(sums)):
        outputs = [combined([bit or slope], [form]) for bit, slope, form in zip(bits, slopes, sums, strict=True)]
        yield bits, [(form if bit else negated(form), bool(bit)) for form, bit in zip(sums, bits, strict=True)], outputs


def activated(walls, nodes, sums, slopes):
    for _, constraints, outputs in states(sums, slopes):
        if all(any(form) or not strict for form, strict in constraints):
            cuts = [form for form, _ in constraints if any(form)]
            if feasible([(form, True) for form in walls + cuts]):
                yield walls + cuts, nodes + outputs


def share_a_facet(first, second):
    """Whether a point lies on one hyperplane that parts two regions, and strictly within all their other walls."""
    walls = {primitive(form) for form in first + second}
    parting = {wall for wall in walls if negated(wall) in walls}
    return len(parting) == 2 and feasible([(wall, wall not in parting) for wall in walls])


def components(items, linked):
    groups = [[item] for item in items]
    for a, b in combinations(items, 2):
        ours, theirs = (next(group for group in groups if item in group) for item in (a, b))
        if ours is not theirs and linked(a, b):
            ours += theirs
            groups.remove(theirs)
    return groups


def counts(layers, side, slice_points):
    """The counts that can be had, and the open connected regions as lists of walls."""
    regions = proper_regions(layers, side, slice_points)
    functions = {function for _, function in regions}
    opened, closed = [], 0
    for h in functions:
        parts = components([walls for walls, function in regions if function == h], share_a_facet)
        opened += parts
        if len(parts) == 1:
            closed += 1
            continue
        pieces = []
        for walls, function in regions:
            gaps = [combined((1, -1), pair) for pair in zip(function, h, strict=True)]
            if feasible(piece := weak([*walls, *gaps, *map(negated, gaps)])):
                pieces.append((function == h, piece))
        joined = components(pieces, lambda a, b: feasible(a[1] + b[1]))
        closed += sum(any(solid for solid, _ in group) for group in joined)
    found = {"proper": len(regions), "open-connected": len(opened), "closed-connected": closed}
    return {**found, "affine": len(functions)}, opened


def is_convex(polygons):
    """Whether bounded regions of the plane, each a list of walls, fill their convex hull."""
    corners = [vertices(walls) for walls in polygons]
    return sum(map(hull_area, corners)) == hull_area(set().union(*corners))


def vertices(walls):
    crossings = {
        (Fraction(b * f - c * e, a * e - b * d), Fraction(c * d - a * f, a * e - b * d))
        for (a, b, c), (d, e, f) in combinations(walls, 2)
        if a * e != b * d
    }
    return {(x, y) for x, y in crossings if all(a * x + b * y + c >= 0 for a, b, c in walls)}


def hull_area(points):
    def turn(o, p, q):
        return (p[0] - o[0]) * (q[1] - o[1]) - (p[1] - o[1]) * (q[0] - o[0])

    area = 0
    for ordered in (sorted(points), sorted(points, reverse=True)):
        chain = []
        for point in ordered:
            while len(chain) > 1 and turn(*chain[-2:], point) <= 0:
                chain.pop()
            chain.append(point)
        area += sum(turn((0, 0), p, q) for p, q in pairwise(chain))
    return area / 2
