"""A search in floats for inputs that meet one of some conditions with room to spare. It proves nothing."""

from collections.abc import Iterator
from itertools import chain, cycle, islice

import numpy as np

from pspace.decide.climbers import CLIMBERS, LARGEST, Climbers, floats, size, winners
from pspace.decide.points import center
from pspace.exact.rationals import Array, Vector, vector
from pspace.exact.simplex import Side
from pspace.model.condition import Condition
from pspace.model.floats import FloatNetwork
from pspace.model.hull import Hull

STEPS = 12
SUMS_AT_ONCE = 1 << 21


class Margins:
    """A condition's margin at some hull coordinates is the least value among its comparisons."""

    def __init__(self, network: FloatNetwork, hull: Hull, conditions: list[Condition]) -> None:
        self._floats, self._outputs = network, slice(network.neurons, None)
        self._embedding = None if hull.is_identity else floats(hull.embedding.dense())
        self._unbounded = np.array([None in side for side in hull.sides], bool)
        rows = {each: row for row, each in enumerate(dict.fromkeys(chain.from_iterable(conditions)))}
        most, zeros = max(map(len, conditions)), (0,) * hull.embedding.shape[0]
        self._members = np.array([[rows[each] for each in islice(cycle(one), most)] for one in conditions])
        on_outputs = floats([each.outputs for each in rows])
        scales = np.abs(on_outputs).max(axis=1, keepdims=True, initial=1 / LARGEST)
        self._on_outputs = on_outputs / scales
        self._on_inputs = floats([(*(each.inputs or zeros), each.bias) for each in rows]) / scales

    @np.errstate(all="ignore")
    def at(self, points: Array) -> Array:
        """A row for each condition. A margin is worth less far out, or a climb would leave the range of float32."""
        parts = np.array_split(points, 1 + points.shape[1] * self._outputs.start // SUMS_AT_ONCE, axis=1)
        margins = np.hstack([self._values(part)[0] for part in parts if part.size])[self._members].min(axis=1)
        if self._unbounded.any():
            margins = np.where(margins > 0, margins / size(points[self._unbounded]) ** 2, margins)
        return np.asarray(np.nan_to_num(margins, nan=-np.inf))

    @np.errstate(all="ignore")
    def gradients(self, points: Array, goals: Array) -> Array:
        """At each point, that of the condition which is its goal."""
        values, sums = self._values(points)
        members, columns = self._members[goals], np.arange(len(goals))
        least = members[columns, values[members, columns[:, None]].argmin(axis=1)]
        factors = np.zeros_like(sums)
        factors[self._outputs] = self._on_outputs[least].T
        gradients = self._floats.gradients(factors, sums) + self._on_inputs[least, :-1].T
        return np.asarray(gradients if self._embedding is None else self._embedding[:, :-1].T @ gradients)

    def _values(self, points: Array) -> tuple[Array, Array]:
        """Those of the comparisons, and the network's sums."""
        inputs = points if self._embedding is None else self._embedding[:, :-1] @ points + self._embedding[:, -1:]
        sums = self._floats.sums(inputs)
        return self._on_outputs @ sums[self._outputs] + self._on_inputs[:, :-1] @ inputs + self._on_inputs[:, -1:], sums


def climb(
    network: FloatNetwork,
    hull: Hull,
    conditions: list[Condition],
    generator: np.random.Generator,
    start: Vector | None = None,
) -> Iterator[Vector | None]:
    """None after each step, and any input that is worth an exact check. `start` is in hull coordinates."""
    # Strict bounds on the inputs hold all over the interior, or nowhere.
    conditions = [tuple(each for each in condition if any(each.outputs)) for condition in conditions]
    if not all(conditions) or not hull.dimension:
        yield hull.lift_point(center(hull))
    if not any(conditions) or not hull.dimension:
        return
    margins, climbers = Margins(network, hull, [*filter(None, conditions)]), Climbers(hull, generator)
    points = climbers.fresh() if start is None else floats(start)[:, None]
    heights, team = margins.at(points), np.arange(CLIMBERS)
    # Each climber keeps to one condition, so that one that is nearly met does not hide the others.
    goals = np.resize(np.argsort(-heights.max(axis=1)), CLIMBERS)
    ranks = team // len(heights) * np.where(team < CLIMBERS // 2, 1, 4)
    best = np.argsort(-heights[goals], axis=1)[team, ranks % points.shape[1]]
    for _ in range(STEPS):
        yield None
        gradients = margins.gradients(points[:, best], goals)
        # Signs alone lead to the corners of a box with many sides.
        points = climbers.trials(points[:, best], np.where(team % 2, gradients, np.sign(gradients)))
        heights = margins.at(points)
        best = winners(heights[np.resize(goals, points.shape[1]), np.arange(points.shape[1])])
    if (top := heights.max()) >= 0:
        place = points[:, [heights.max(axis=0).argmax()]]
        short = climbers.roundings(place)
        as_good = short[:, margins.at(short).max(axis=0) >= 0.75 * top]
        yield hull.lift_point(vector(np.hstack([as_good, place])[:, 0]))


@np.errstate(all="ignore")
def in_float32(point: Vector, sides: tuple[Side, ...]) -> Array | None:
    """The nearest float32 numbers, each moved one step inwards if it has left its side. None if they overflow."""
    rounded = floats(point).astype(np.float32)
    if np.isfinite(rounded).all():
        for k, (x, (lo, hi)) in enumerate(zip(vector(rounded), sides, strict=True)):
            if inward := (lo is not None and x < lo) - (hi is not None and x > hi):
                rounded[k] = np.nextafter(rounded[k], np.float32(inward * np.inf))
    return rounded if np.isfinite(rounded).all() else None
