"""The patterns of many data points at once, and their distances to the boundaries of their regions."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pspace.exact.enclosure import TINY, ULP, Enclosure
from pspace.exact.rationals import Array, binary_parts, flat_entries, vector
from pspace.geometry.passes import NUMBERS, Passes
from pspace.geometry.steepness import Steepness
from pspace.model.domain import Domain
from pspace.model.network import Network, checked_network
from pspace.support.blas import one_thread
from pspace.support.errors import InputError

WIDTH = 1e-4  # bounds that are further apart than this share of a distance are made tight by exact arithmetic
EXACT_FORMS = 16  # worked out together
LIKELIEST = 4  # neurons of a layer that are measured first, so that most others need not be
# In a convolutional network, if one layer needs more gradients than this for each point, one exact pass is quicker.
MOST_GRADIENTS, MOST_DIRECTIONS = 256, 32
MOST_PRODUCTS = 2e10  # that those gradients may take where there are too many directions for that


def patterns_at(network: Network, points: Any) -> Array:
    """The exact pattern of each point, as a uint8 array of 0 and 1 with one column for each neuron.

    `points` is an array, a tensor or a list. Its first axis counts the points, and each may have any shape.

    >>> patterns_at(Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])]), [[-2], [0], ["1/3"]]).tolist()
    [[0, 1], [0, 0], [1, 0]]
    """
    passes = Passes(checked_network(network))
    with one_thread():
        found = [passes.forward(given, enclosed)[0] for given, enclosed in _chunks(network, points)]
    return np.concatenate([np.zeros((0, network.neurons), np.uint8), *found])


def boundary_distances(network: Network, points: Any, *, norm: Any = 2, along: Domain | None = None) -> Enclosure:
    """How far each point can move before its pattern changes, in the `norm` 1, 2 or inf. It may be infinite.

    With `along`, points move only parallel to that domain's affine hull. The domain's sides play no part.

    >>> ramp = Network.from_layers([([[3, 4]], [-10]), ([[1]], [0])])
    >>> boundary_distances(ramp, [[0, 0], [2, 1]]).values.round(9).tolist()
    [2.0, 0.0]
    """
    passes, steepness = Passes(checked_network(network)), Steepness(network.inputs, norm, along)
    # The first layer's gradients are the same everywhere, unless they depend on winners. A convolution has too many.
    is_fixed = network.hidden and not (network.hidden[0].maxima or network.has_operators)
    first = np.arange(network.hidden[0].width if is_fixed else 0)
    with one_thread():
        fixed = _slopes(passes, steepness, np.zeros((1, network.neurons), np.uint8), 0 * first, first)
        found = [_distances(passes, steepness, fixed, *chunk) for chunk in _chunks(network, points)]
    return Enclosure.between(*np.concatenate([np.zeros((2, 0)), *found], axis=1))


def _distances(passes: Passes, steepness: Steepness, fixed: Array, given: Array, points: Enclosure) -> Array:
    """Lower and upper bounds, in two rows. A region ends at the nearest of its neurons' hyperplanes."""
    patterns, values = passes.forward(given, points)
    most = MOST_GRADIENTS if steepness.dimension <= MOST_DIRECTIONS else MOST_PRODUCTS / max(passes.size, 1)
    heights = _ends(abs(values))
    bounds = np.full(heights.shape, math.inf)
    # Upper bounds on how fast each node can change. They spare most neurons a gradient.
    speeds = np.ones((len(given), passes.network.inputs + passes.network.neurons))
    for block in passes.blocks:
        own = block.neurons
        slopes = np.zeros_like(bounds[..., own])
        if own.stop <= fixed.shape[1]:
            slopes[:] = fixed[:, None, own]
            bounds[..., own] = _quotients(heights[..., own], slopes)
            fastest = slopes[1]
        else:
            fastest = slopes[1]
            fastest[:] = block.speeds(speeds)
            if block.maxima:  # the slopes are those of tests, and the speeds those of entries
                fastest = fastest.copy()
                both = Enclosure.of(fastest) + np.take_along_axis(fastest, block.leaders(patterns), 1)
                slopes[1] = np.where(patterns[:, own], 0, both.upper)
            least, rank = _quotients(heights[..., own], slopes)[0], min(LIKELIEST, own.stop - own.start) - 1
            is_likely = least <= np.partition(least, rank)[:, rank, None]
            for chosen in (is_likely, ~is_likely):
                rows, places = np.nonzero(chosen & (least < bounds[1].min(axis=1, keepdims=True)))
                if len(rows) > most * len(given) and passes.network.has_operators:
                    return np.transpose([*map(partial(_along, passes, steepness), given, patterns)])
                slopes[:, rows, places] = _slopes(passes, steepness, patterns, rows, own.start + places)
                bounds[..., own] = _quotients(heights[..., own], slopes)
        speeds[:, block.nodes] = (abs(block.gains(patterns)) * fastest).upper

    loose = bounds[0] < (1 - WIDTH) * bounds[1].min(axis=1, keepdims=True, initial=math.inf)
    for row in np.flatnonzero(loose.any(axis=1)):
        point, neurons = np.array([*vector(given[row]), 1], object), np.flatnonzero(loose[row])
        for some in np.split(neurons, range(EXACT_FORMS, len(neurons), EXACT_FORMS)):
            forms = passes.exact_forms(patterns[row], some)
            bounds[:, row, some] = steepness.exact_distances(forms @ point, forms[:, :-1])
            if not bounds[1, row, some].all():  # it is on a wall, as on many at once in a flat background
                break
    return np.asarray(bounds.min(axis=2, initial=math.inf))


def _along(passes: Passes, steepness: Steepness, point: Array, pattern: Array) -> Array:
    """One point's bounds, from one exact pass with a column for each direction."""
    if steepness.dimension > MOST_DIRECTIONS:
        raise InputError(
            f"distances in all directions would take over {MOST_PRODUCTS:,.0f} multiplications for each point; "
            f"give along= a slice of at most {MOST_DIRECTIONS} dimensions"
        )
    tests = passes.tests_along(pattern, np.array(vector(point), object), steepness.directions())
    step = 1 + NUMBERS // (1 + steepness.numbers)
    parts = (tests[start : start + step] for start in range(0, len(tests), step))
    found = [_quotients(_ends(abs(part[:, -1])), _ends(steepness.of_slopes(part[:, :-1]))) for part in parts]
    return np.asarray(np.hstack(found).min(axis=1))


def _slopes(passes: Passes, steepness: Steepness, patterns: Array, rows: Array, neurons: Array) -> Array:
    """Bounds on how fast some neurons can change under ``patterns[rows]``."""
    reach = next((block.neurons.stop for block in passes.blocks if (neurons < block.neurons.stop).all()), 0)
    step = 1 + NUMBERS // (passes.network.inputs + reach + steepness.numbers)
    parts = (slice(start, start + step) for start in range(0, len(rows), step))
    found = [_ends(steepness.of(passes.gradients(patterns[rows[part]], neurons[part]))) for part in parts]
    return np.concatenate([np.zeros((2, 0)), *found], axis=1)


def _ends(sizes: Enclosure) -> Array:
    return np.stack([np.maximum(sizes.lower, 0), sizes.upper])


@np.errstate(all="ignore")
def _quotients(heights: Array, slopes: Array) -> Array:
    """Bounds on distances. A neuron that is constant is at no finite distance."""
    lower = np.maximum(np.minimum(heights[0] / slopes[1], 1 / TINY) * (1 - 2 * ULP) - TINY, 0)
    upper = np.where(slopes[0] > 0, heights[1] / slopes[0] * (1 + 2 * ULP) + TINY * (heights[1] > 0), math.inf)
    return np.stack([np.where(slopes[1] > 0, lower, math.inf), upper])


def _chunks(network: Network, points: Any) -> Iterator[tuple[Array, Enclosure]]:
    """A few points at a time in the shape (points, inputs): as they were given, and enclosed."""
    points = _as_array(points, network.inputs)
    step = 1 + NUMBERS // (network.inputs + network.neurons)
    for start in range(0, len(points), step):
        given = np.asarray(flat_entries(points[start : start + step])).reshape(-1, network.inputs)
        enclosed = _enclosed(given, start)
        if ranges := network.input_ranges:
            for number, point in enumerate(map(vector, given), start):
                if ranges.clamp(point) != point:
                    ranges.check_point(point, f"point {number}")
        yield given, enclosed


def _as_array(points: Any, inputs: int) -> Any:
    """An array or tensor whose first axis counts the points."""
    if not hasattr(points, "reshape"):
        try:
            if isinstance(points, list | tuple) and points and all(hasattr(each, "reshape") for each in points):
                points = np.array([np.asarray(flat_entries(each)).reshape(each.shape) for each in points])
            else:
                points = np.array(points, object)
        except ValueError:
            raise InputError("the points do not all have one shape") from None
    shape = tuple(points.shape)
    if shape and (math.prod(shape[1:]) == inputs or not shape[0]):
        return points
    if math.prod(shape) == inputs:
        return points.reshape(1, inputs)
    raise InputError(f"a point needs {inputs} numbers, one for each input, but the points have the shape {shape}")


def _enclosed(given: Array, start: int) -> Enclosure:
    if given.dtype == object and set(map(type, given.flat)) <= {int, float} and max(map(abs, given.flat)) < 2**53:
        given = given.astype(float)
    if given.dtype.kind == "f" and given.itemsize <= 8 and np.isfinite(given).all():
        # A processor that flushes subnormals takes them for zero.
        values, least = given.astype(float), float(np.finfo(given.dtype).smallest_normal)
        return Enclosure(values, np.where((abs(values) < least) & (binary_parts(given)[0] != 0), least + TINY, 0))
    exact = []
    for number, point in enumerate(given, start):
        try:
            exact.append(vector(point))
        except InputError as error:
            raise InputError(f"point {number}: {error}") from None
    return Enclosure.of(np.array(exact, object))
