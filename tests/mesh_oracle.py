"""Level sets by brute force in fractions, with vertices told apart by their coordinates."""

from collections import defaultdict
from itertools import combinations, product

import numpy as np
from gmpy2 import mpq


def rank(rows):
    rows, found = [np.array(row, object) for row in rows], 0
    while rows := [row for row in rows if row.any()]:
        pivot, found = rows.pop(), found + 1
        k = np.flatnonzero(pivot)[0]
        rows = [row - pivot * (mpq(row[k]) / pivot[k]) for row in rows]
    return found


def cut(cell, form):
    """The part of (walls, vertices) where a form is not negative, or None if that has no interior. Points end in 1."""
    walls, points = cell
    values = {point: form @ point for point in points}
    if min(values.values()) >= 0:
        return cell
    if max(values.values()) <= 0:
        return None
    kept = {point for point in points if values[point] >= 0}
    for a, b in combinations(points, 2):
        if values[a] * values[b] < 0 and rank(w for w in walls if w @ a == 0 == w @ b) == len(a) - 2:
            kept.add(
                tuple((x * values[b] - y * values[a]) / (values[b] - values[a]) for x, y in zip(a, b, strict=True))
            )
    return [*walls, form], kept


def regions(network, sides, rows):
    """Each proper region's pattern, its cell, and the outputs' forms."""
    unit = np.identity(len(sides) + 1, object) * mpq(1)
    walls = [
        sign * (unit[k] - end * unit[-1])
        for k, side in enumerate(sides)
        for end, sign in zip(side, (1, -1), strict=True)
    ]
    cell = walls, {(*map(mpq, point), mpq(1)) for point in product(*sides)}
    for row in rows:
        cell = cut(cell, np.array(row, object))

    def sums(layer, nodes):
        return layer.weights.dense() @ np.array(nodes[: layer.weights.shape[1]]) + np.outer(layer.biases, unit[-1])

    found = [((), cell, list(unit[:-1]))]
    for layer in network.hidden:
        for k, slope in enumerate(layer.slopes or [0] * layer.width):
            found = [
                ((*bits, bit), part, [*nodes, form * (1 if bit else slope)])
                for bits, whole, nodes in found
                for form in [sums(layer, nodes)[k]]
                for bit in range(1 + form.any())
                if (part := cut(whole, form if bit else -form))
            ]
    return [(bits, cell, np.vstack([sums(network.output, nodes), unit[-1]])) for bits, cell, nodes in found]


def faces(network, scores, sides, rows=()):
    """By pattern and pair of classes: a face's vertices, and a normal towards the later class."""
    beside, expected = defaultdict(list), {}
    for bits, region, outputs in regions(network, sides, rows):
        forms = np.array(scores, object) @ outputs
        for winner, own in enumerate(forms):
            cell = None if any((own == other).all() for other in forms[:winner]) else region
            for other in forms:
                cell = cell and cut(cell, own - other)
            walls, points = cell or ((), ())
            for facet, wall in {frozenset(p for p in points if wall @ p == 0): wall for wall in walls}.items():
                if len(facet) >= len(sides):
                    tied = [k for k, gap in enumerate(forms - own) if gap.any() and not any(gap @ p for p in facet)]
                    beside[facet].append((winner, bits, wall[:-1], tied))
    for facet, cells in beside.items():
        winner, bits, inward, tied = max(cells, key=lambda cell: cell[0])
        other = min(cell[0] for cell in cells) if len(cells) == 2 else [*tied, winner][0]
        if other != winner:
            expected[bits, min(winner, other), max(winner, other)] = facet, inward if winner > other else -inward
    return expected


def check(mesh, expected):
    """The faces are the expected ones, turn the right way, and share a vertex just where they share a point."""
    keys = [
        (tuple(bits), *pair) for bits, pair in zip(mesh.regions.patterns.tolist(), mesh.classes.tolist(), strict=True)
    ]
    assert keys == sorted(expected)
    users, exact_users = defaultdict(set), defaultdict(set)
    for key, face in zip(keys, mesh.faces, strict=True):
        assert len(set(face)) == len(face) == len(expected[key][0])
        for vertex, point in zip(face.tolist(), expected[key][0], strict=True):
            users[vertex].add(key)
            exact_users[point].add(key)
    assert sorted(users) == list(range(len(mesh.vertices)))
    assert sorted(map(sorted, users.values())) == sorted(map(sorted, exact_users.values()))
    for key, face in zip(keys, mesh.faces, strict=True):
        exact, points = np.array([*expected[key][0]], float)[:, :-1], mesh.vertices[face]
        distances = abs(points[:, None] - exact).max(axis=2)
        assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-9
        normal = (expected[key][1] / abs(expected[key][1]).max()).astype(float)
        steps = np.roll(points, -1, axis=0) - points
        if points.shape[1] == 2:
            assert steps[0] @ [-normal[1], normal[0]] > -1e-9
        else:  # every corner is on the left of every edge
            assert (np.cross(steps[:, None], points - points[:, None]) @ normal > -1e-9).all()
