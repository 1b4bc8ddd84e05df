"""A search in floats for inputs that meet one of some conditions with room to spare. It proves nothing."""

from collections.abc import Iterator
from itertools import chain, cycle, islice

import numpy as np

from pspace.decide.approximation import LARGEST
from pspace.decide.climbers import CLIMBERS, Climbers, floats, size, winners
from pspace.decide.points import center
from pspace.exact.rationals import Array, Vector, vector
from pspace.exact.simplex import Side
from pspace.geometry.passes import Passes
from pspace.model.condition import Condition
from pspace.model.hull import Hull
from pspace.model.network import Network

STEPS = 12


class FloatNetwork:
    """Arrays have a column for each point. The nodes are the inputs, the neurons and then the outputs."""

    def __init__(self, network: Network) -> None:
        self._inputs, self._nodes = network.inputs, network.inputs + network.neurons + network.outputs
        leaks = [floats(layer.slopes) if layer.slopes else np.zeros(layer.width) for layer in network.hidden]
        self._leaks = np.concatenate([np.ones(network.inputs), *leaks, np.ones(network.outputs)])[:, None]
        self._blocks = [
            (block.nodes, _sliced(block.columns), block.weights().values, block.biases.values[:, None])
            for block in Passes(network.with_output_relu()).blocks  # whose leak of 1 makes it none
        ]
        self._outputs = slice(self._nodes - network.outputs, None)

    def run(self, inputs: Array) -> tuple[Array, Array]:
        """The outputs, and which nodes are on."""
        nodes = np.empty((self._nodes, inputs.shape[1]))
        on = np.empty(nodes.shape, bool)
        nodes[: self._inputs] = inputs
        for own, read, weights, biases in self._blocks:
            sums = np.matmul(weights.T, nodes[read], out=nodes[own])
            sums += biases
            np.greater(sums, 0, out=on[own])
            sums *= np.where(on[own], 1, self._leaks[own]) if self._leaks[own].any() else on[own]
        return nodes[self._outputs], on

    def gradients(self, factors: Array, on: Array) -> Array:
        """For each column, the gradient of the outputs' sum, weighed by `factors`."""
        nodes = np.zeros(on.shape)
        nodes[self._outputs] = factors
        for own, read, weights, _ in reversed(self._blocks):
            nodes[read] += weights @ (nodes[own] * np.where(on[own], 1, self._leaks[own]))
        return nodes[: self._inputs]


class Margins:
    """A condition's margin at some hull coordinates is the least value among its comparisons."""

    def __init__(self, network: FloatNetwork, hull: Hull, conditions: list[Condition]) -> None:
        self._network = network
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
        margins = self._values(points)[0][self._members].min(axis=1)
        if self._unbounded.any():
            margins = np.where(margins > 0, margins / size(points[self._unbounded]) ** 2, margins)
        return np.asarray(np.nan_to_num(margins, nan=-np.inf))

    @np.errstate(all="ignore")
    def gradients(self, points: Array, goals: Array) -> Array:
        """At each point, that of the condition which is its goal."""
        values, on = self._values(points)
        members, columns = self._members[goals], np.arange(len(goals))
        least = members[columns, values[members, columns[:, None]].argmin(axis=1)]
        gradients = self._network.gradients(self._on_outputs[least].T, on) + self._on_inputs[least, :-1].T
        return np.asarray(gradients if self._embedding is None else self._embedding[:, :-1].T @ gradients)

    def _values(self, points: Array) -> tuple[Array, Array]:
        """Those of the comparisons, and which nodes are on."""
        inputs = points if self._embedding is None else self._embedding[:, :-1] @ points + self._embedding[:, -1:]
        outputs, on = self._network.run(inputs)
        return self._on_outputs @ outputs + self._on_inputs[:, :-1] @ inputs + self._on_inputs[:, -1:], on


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


def _sliced(columns: Array) -> Array | slice:
    """A slice where one will do, since it picks rows without a copy."""
    is_run = len(columns) and columns[-1] - columns[0] + 1 == len(columns)
    return slice(columns[0], columns[-1] + 1) if is_run else columns
