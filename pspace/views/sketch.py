"""Approximate geometry for output and pictures. Nothing here decides which regions exist."""

import numpy as np

from pspace.exact.rationals import Array

TINY = 2.0**-300  # added to squares, so that no product of three underflows, and a zero variance means no term at all


def forms(
    patterns: Array, rows: Array, nodes: Array, firsts: Array, starts: Array, readers: Array, weights: Array,
    slopes: Array, sources: int,
) -> Array:  # fmt: skip
    """For each k, the form of neuron or output ``nodes[k]`` under ``patterns[rows[k]]``, then its variances.

    A variance is that of the error if every product were off by its own size, independently. Stage s has the nodes
    from ``firsts[s]``. It reads source or neuron c through the entries from ``starts[s, c]`` to ``starts[s, c + 1]``.
    `weights` and `slopes` have a row of values and a row of squares. Stages that two patterns share are kept.
    """
    sums = np.zeros((2 * sources, firsts[-1]))
    found = np.empty((len(rows), 2 * sources))
    previous, known = 0, 0
    for k in range(len(rows)):
        pattern = patterns[rows[k]]
        if rows[k] != previous:
            same = 0
            while same < len(pattern) and pattern[same] == patterns[previous, same]:
                same += 1
            while known and firsts[known - 1] > same:
                known -= 1
            previous = rows[k]
        while firsts[known] <= nodes[k]:
            sums[:, firsts[known] : firsts[known + 1]] = 0
            for column in range(sources + firsts[known]):
                start, stop = starts[known, column], starts[known, column + 1]
                if start == stop:
                    continue
                neuron = column - sources
                if neuron < 0:
                    for entry in range(start, stop):
                        sums[column, readers[entry]] = weights[0, entry]
                        sums[sources + column, readers[entry]] = weights[1, entry]
                    continue
                if not pattern[neuron] and slopes[1, neuron] == 0:
                    continue
                # Unsigned indices spare the test for negative ones, which would keep the dense loop from using SIMD.
                base, top, count = np.uint64(start), np.uint64(readers[start]), np.uint64(stop - start)
                dense = readers[stop - 1] - readers[start] == stop - 1 - start
                for lane in range(2 * sources):
                    kind, factor = int(lane >= sources), sums[lane, neuron]
                    if kind and factor != 0:
                        factor += sums[lane - sources, neuron] ** 2 + TINY
                    if not pattern[neuron]:
                        factor *= slopes[kind, neuron]
                    if dense:
                        for step in range(count):
                            sums[lane, top + step] += weights[kind, base + step] * factor
                    else:
                        for step in range(count):
                            sums[lane, readers[base + step]] += weights[kind, base + step] * factor
            known += 1
        for lane in range(2 * sources):
            found[k, lane] = sums[lane, nodes[k]]
    return found


def clip(corners: Array, corner_starts: Array, lines: Array, line_starts: Array) -> tuple[Array, Array]:
    """Cut each convex polygon down to where its lines' forms are not negative. Returns corners and their starts.

    A corner is x, y and the index of the line along which its edge leaves, or -1 if the polygon came with that edge.
    """
    found = np.empty((len(corners) + len(lines), 3))
    found_starts = np.zeros(len(corner_starts), np.int64)
    before = np.empty_like(found)
    for polygon in range(len(corner_starts) - 1):
        after = found[found_starts[polygon] :]
        size = corner_starts[polygon + 1] - corner_starts[polygon]
        for k in range(size):
            after[k, 0] = corners[corner_starts[polygon] + k, 0]
            after[k, 1] = corners[corner_starts[polygon] + k, 1]
            after[k, 2] = -1
        for line in range(line_starts[polygon], line_starts[polygon + 1]):
            a, b, c = lines[line, 0], lines[line, 1], lines[line, 2]
            count, size = size, 0
            for k in range(count):
                before[k, 0], before[k, 1], before[k, 2] = after[k, 0], after[k, 1], after[k, 2]
            crossings = 0
            for k in range(count):
                x, y, label = before[k, 0], before[k, 1], before[k, 2]
                next_x, next_y = before[(k + 1) % count, 0], before[(k + 1) % count, 1]
                here, there = a * x + b * y + c, a * next_x + b * next_y + c
                if here >= 0:
                    after[size, 0], after[size, 1], after[size, 2] = x, y, label
                    size += 1
                # Rounding can dent a polygon. With two crossings at most, a line still adds one corner at most.
                if (here >= 0) != (there >= 0) and crossings < 2:
                    share = here / (here - there)
                    after[size, 0], after[size, 1] = x + share * (next_x - x), y + share * (next_y - y)
                    after[size, 2] = line if here >= 0 else label
                    size += 1
                    crossings += 1
        found_starts[polygon + 1] = found_starts[polygon] + size
    return found[: found_starts[-1]], found_starts


def centres(forms: Array, starts: Array) -> Array:
    """For each run of forms, a point at which the least of them is greatest, or is 1. The caller checks it.

    This is the simplex method on ``slack = form(x) - t``, where x and t are free and the last row is ``1 - t``.
    """
    size = forms.shape[1] - 1
    points = np.zeros((len(starts) - 1, size))
    for region in range(len(starts) - 1):
        count = starts[region + 1] - starts[region]
        table = np.zeros((count + 2, size + 2))  # a row for each basic variable, then the objective; constants last
        least = 1.0
        for row in range(count):
            for column in range(size):
                table[row, column] = forms[starts[region] + row, column]
            table[row, -1] = forms[starts[region] + row, size]
            least = min(least, table[row, -1])
        table[count, -1], table[-1, size] = 1, 1
        for row in range(count + 1):
            table[row, size] = -1
            table[row, -1] -= least
        free_rows, free_columns = np.full(count + 1, -1), np.arange(size + 1)  # -1 is a slack
        for _ in range(20 * (size + count + 1)):
            entering, gain = -1, 1e-12
            for column in range(size + 1):
                slope = abs(table[-1, column]) if free_columns[column] >= 0 else table[-1, column]
                if slope > gain:
                    entering, gain = column, slope
            leaving, step = -1, np.inf
            for row in range(count + 1 if entering >= 0 else 0):
                fall = -table[row, entering] * np.sign(table[-1, entering])
                if free_rows[row] < 0 and fall > 1e-12 and table[row, -1] < step * fall:
                    leaving, step = row, table[row, -1] / fall
            if leaving < 0:
                break
            inverse, table[leaving, entering] = 1 / table[leaving, entering], -1
            for column in range(size + 2):
                table[leaving, column] *= -inverse
            for row in range(count + 2):
                if row != leaving:
                    factor, table[row, entering] = table[row, entering], 0
                    for column in range(size + 2):
                        table[row, column] += factor * table[leaving, column]
            free_rows[leaving], free_columns[entering] = free_columns[entering], free_rows[leaving]
        for row in range(count + 1):
            if 0 <= free_rows[row] < size:
                points[region, free_rows[row]] = table[row, -1]
    return points
