"""What an item does on a cell of a wide box. As in `verdicts`, a suggestion is withheld unless it is proved."""

import math

from pspace.search.kernel.access import clear_floats, copy_floats, dot, listed_wall
from pspace.search.kernel.jit.machine import Floats, keep_loop
from pspace.search.kernel.jit.routines import inline, routine, wide_routine
from pspace.search.kernel.layout import BOTH, EMPTY, FOUND, UNKNOWN, Cell, Walk
from pspace.search.kernel.prove.bounds import is_inside, is_refuted
from pspace.search.kernel.prove.zonotope import move_anchor
from pspace.search.kernel.suggest.wide import (
    ROUGH_STEPS,
    is_progress,
    linearise,
    project,
    shorten_step,
    start_newton,
    take_step,
)

ITERATIONS, WARM_ITERATIONS, MOST_WARM_STARTS = 400, 12, 255
# By how much a witness should clear the walls. The first leaves room to round it to float32.
FIRST_MARGIN, LEAST_MARGIN = 2.0**-17, 2.0**-40


@inline
def list_walls(w: Walk, cell: Cell, wall: int) -> None:
    p = w.projection
    p.count = cell.rows + 1
    for place in range(p.count + 3):
        keep_loop()
        p.walls[place] = listed_wall(w, cell, place)[0] if place < cell.rows else wall


@inline
def need_of(w: Walk, sums: Floats, margin: float) -> float:
    """What the linear part of the trial combination must reach, for its walls to reach the margin."""
    need = -sums[0] - sums[w.size]
    for place in range(w.projection.count):
        keep_loop()
        need += margin * w.projection.trial[place]
    return need


@inline
def margin_share(w: Walk, sums: Floats, need: float) -> float:
    """Near the box's rim, the margin should take only a part of the room that the walls leave, but more than noise."""
    bare = need_of(w, sums, 0.0)
    share = (w.zonotope.reach - bare) / (need - bare) / 8.0
    return share if w.projection.steps > 0 and 2.0**-10 < share < 1.0 else 2.0**-10


@routine
def explore(w: Walk, cell: Cell, wall: int, point: Floats) -> int:
    """FOUND with a point inside the cell and a wall, or EMPTY if the wall is negative on the cell, or else UNKNOWN.

    Near the box's rim, one question after another takes the same long way from the middle. So after hard ones, Newton's
    method goes on from where it was, and for twice as many each time that a fresh start proves hard again.
    """
    p = w.projection
    list_walls(w, cell, wall)
    if p.warm_starts > 0:
        p.warm_starts, p.best = p.warm_starts - 1, math.inf
        outcome = iterate(w, cell, wall, point, WARM_ITERATIONS)
        if outcome != UNKNOWN:
            return outcome
    start_newton(w)
    clear_floats(w.zonotope.anchor, w.pitch)
    w.zonotope.share = 0.0
    outcome = iterate(w, cell, wall, point, ITERATIONS)
    is_hard = p.steps > ROUGH_STEPS and outcome == FOUND
    p.hardness = min(2 * p.hardness + 1, MOST_WARM_STARTS) if is_hard else p.hardness >> 1
    p.warm_starts = p.hardness >> 1 if is_hard else 0
    return outcome


@routine
def iterate(w: Walk, cell: Cell, wall: int, point: Floats, iterations: int) -> int:
    """Like `explore`, from the present anchor.

    Newton's method works in a share of the box, between what the walls are known to need and all of it. What is left
    over takes up the error of a step, so the method need not converge.
    """
    z, p, sums = w.zonotope, w.projection, w.registers
    margin, projects = FIRST_MARGIN, True
    for _ in range(iterations):
        is_feasible = not projects or project(w, margin, point)
        if projects and is_feasible and is_inside(w, cell, point, wall):
            return FOUND
        if is_refuted(w, cell, p.trial, wall, sums):
            return EMPTY
        need = need_of(w, sums, margin)
        if need >= z.reach or (p.steps == 0 and not (is_feasible and need > 0.0)):  # the margin may be to blame
            margin, p.best, projects = margin * margin_share(w, sums, need), math.inf, p.steps == 0
            if margin < LEAST_MARGIN:
                break
        elif is_feasible and is_progress(w, need):
            move_anchor(w, take_step(w, need))
            copy_floats(z.anchor, point, w.pitch)
            if p.steps > ROUGH_STEPS and is_inside(w, cell, point, wall):
                return FOUND
            linearise(w, sums)
            projects = True
        else:
            shorten_step(w, is_feasible)
            projects = False
    return UNKNOWN


@wide_routine
def decide_widely(w: Walk, cell: Cell, item: int) -> int:
    """The verdict on an item, without a dictionary. BOTH fills `sides`."""
    for side in range(2):
        wall, point = 2 * item + side, w.sides + 2 * side * w.pitch
        if dot(w, w.rows + wall * w.pitch, cell.witness) > 0.0:
            copy_floats(cell.witness, point, w.pitch)
            continue
        outcome = explore(w, cell, wall, point)
        if outcome != FOUND:
            return 1 - side if outcome == EMPTY else UNKNOWN
    return BOTH
