"""Suggestions for boxes of many dimensions, where a simplex method needs hundreds of pivots for a few walls.

Newton's method minimises ``sum(sqrt(1 + u ** 2)) + constant - PUSH * sum(log(multipliers))``, where u and the constant
are the walls combined by the multipliers. At the minimum, ``u / sqrt(1 + u ** 2)`` is a point well inside all walls. If
there is no such point, the multipliers run away along a Farkas certificate. Either is then proved as usual.
"""

import math

from pspace.search.kernel.access import clear_floats, four_dots, listed_wall
from pspace.search.kernel.jit.machine import Floats, Ints, load, multiply_add, splat, square_root, store, total
from pspace.search.kernel.jit.routines import inline, routine
from pspace.search.kernel.layout import Cell, Walk

ITERATIONS = 60
PUSH = 2.0  # the weight of the logarithms


@inline
def newton_arrays(w: Walk) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The multipliers, their trial values, the walls' slacks and the step, of `newton_pitch` each, and the Hessian."""
    start, pitch = w.newton, w.newton_pitch
    return start, start + pitch, start + 2 * pitch, start + 3 * pitch, start + 4 * pitch


@routine
def combine(w: Walk, walls: Ints, count: int, multipliers: Floats, sums: Floats) -> None:
    pitch = w.pitch
    clear_floats(sums, pitch)
    for index in range(count):
        row, multiplier = w.rows + walls[index] * pitch, splat(multipliers[index])
        for k in range(0, pitch, 4):
            store(sums + k, multiply_add(multiplier, load(row + k), load(sums + k)))


@routine
def newton_step(w: Walk, walls: Ints, count: int, curvature: Floats, stride: int) -> None:
    """Solve for the step, by elimination on the lower triangle of the Hessian, as told by one quad in each `stride`."""
    multipliers, _, slacks, step, hessian = newton_arrays(w)
    weighted, pitch = w.scratch, w.newton_pitch
    for i in range(count):
        row = w.rows + walls[i] * w.pitch
        for k in range(0, w.pitch, stride):
            store(weighted + k, load(row + k) * load(curvature + k) * splat(stride / 4))
        for j in range(0, i + 1, 4):
            store(hessian + (i * pitch + j), four_dots(w, walls + j, weighted, stride))
        hessian[i * pitch + i] += max(slacks[i], PUSH / multipliers[i]) / multipliers[i]
        step[i] = PUSH / multipliers[i] - slacks[i]
    for i in range(count - 1, 0, -1):
        for j in range(i):
            factor = hessian[i * pitch + j] / hessian[i * pitch + i]
            step[j] -= factor * step[i]
            for k in range(0, j + 1, 4):
                entries = hessian + (j * pitch + k)
                store(entries, multiply_add(splat(-factor), load(hessian + (i * pitch + k)), load(entries)))
    for i in range(count):
        for j in range(i):
            step[i] -= hessian[i * pitch + j] * step[j]
        step[i] /= hessian[i * pitch + i]


@routine
def explore(w: Walk, cell: Cell, wall: int, point: Floats) -> bool:
    """Whether `point` now seems inside the cell and `wall`. If not, `newton` begins with multipliers that refute it."""
    walls, count, sums, curvature = w.scratch_ints, cell.rows + 1, w.registers, w.registers + w.pitch
    multipliers, trial, slacks, step, _ = newton_arrays(w)
    for i in range(count + 3):
        walls[i] = listed_wall(w, cell, i)[0] if i < cell.rows else wall
    for i in range(count):
        trial[i] = 4.0 * math.sqrt(w.size)
    best, length = math.inf, 1.0
    for iteration in range(ITERATIONS):
        combine(w, walls, count, trial, sums)
        smooth = sharp = splat(0.0)
        for k in range(0, w.pitch, 4):
            free, u = load(w.free + k), load(sums + k) * load(w.free + k)
            root = square_root(multiply_add(u, u, splat(1.0)))
            inverse = free / root
            smooth, sharp = smooth + root, sharp + abs(u)
            store(point + k, multiply_add(u, inverse, load(w.fixed + k)))
            store(curvature + k, inverse * inverse * inverse)
        if total(sharp) + sums[0] < 0.0:
            break
        value = total(smooth) + sums[0]
        for i in range(count):
            value -= PUSH * math.log(trial[i])
        if value < best:
            best, length, smallest = value, 1.0, math.inf
            for i in range(0, count, 4):
                store(slacks + i, four_dots(w, walls + i, point, 4))
            for i in range(count):
                multipliers[i], smallest = trial[i], min(smallest, slacks[i])
            if smallest > 0.0:
                return True
            newton_step(w, walls, count, curvature, 4 * max(1, w.size // (12 * max(count, 10))) if iteration < 6 else 4)
            for i in range(count):
                length = min(length, 8.0 * multipliers[i] / abs(step[i]))
        else:
            length /= 3.0
        for i in range(count):
            trial[i] = max(multipliers[i] + length * step[i], multipliers[i] / 5.0)
    for i in range(cell.rows):
        multipliers[i] = trial[i] / trial[cell.rows]
    return False
