"""What can be said of a network without a search: its idle and repeated neurons, and bounds on its regions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from pspace.exact.forms import hyperplane_of
from pspace.exact.integers import common_denominator
from pspace.exact.matrix import Matrix
from pspace.exact.operators import Operator
from pspace.exact.rationals import Array
from pspace.model.domain import Domain
from pspace.model.intervals import Intervals
from pspace.model.network import Network
from pspace.model.problem import Problem
from pspace.search.descents import unconditioned

SMALL_LAYER = 1 << 20  # weights of one layer's convolutions


@dataclass(frozen=True)
class Summary:
    """Neurons are numbered as in a pattern. Each that is listed is proved to belong, and others may belong too."""

    shape: tuple[int, ...]
    neurons: int
    weights: int  # those that are not zero
    leaky: int  # neurons that pass something on when they are off
    skip_connections: bool
    dimension: int  # of the domain
    dead: tuple[int, ...]  # off on the whole domain
    always_on: tuple[int, ...]
    unused: tuple[int, ...]  # no output depends on them
    duplicates: tuple[tuple[int, ...], ...]  # groups whose pre-activations are multiples of each other
    upper_bounds: dict[str, int]  # each holds for all six of the paper's definitions
    notes: tuple[str, ...]


def inspect(network: Network, *, domain: Domain | None = None) -> Summary:
    """Describe a network on a domain, in polynomial time.

    >>> summary = inspect(Network.from_layers([([[1], [-2], [0]], [1, -2, 0]), ([[1, 1, 1]], [0])]))
    >>> summary.dead, summary.duplicates, summary.upper_bounds["zaslavsky"]
    ((2,), ((0, 1),), 4)
    """
    problem = unconditioned(Problem(network, domain))
    layers = (*network.hidden, network.output)
    slopes = np.array([slope for layer in network.hidden for slope in layer.slopes or (0,) * layer.width], object)
    dead, always_on = _stable(problem)
    silent = dead & (slopes == 0)
    duplicates = _duplicates(problem, silent, dead | always_on)
    starts = [0, *accumulate(network.shape[:-1])]
    skips = [layer.weights.first_column < start for layer, start in zip(layers, starts, strict=False)]
    leaky = int(np.count_nonzero(slopes))

    widths, dimension = network.shape[1:-1], problem.dimension
    # A maximum's winner follows from the signs of the differences of its entries.
    planes = [
        sum(math.comb(k, 2) for k in layer.maxima.sizes.tolist()) if layer.maxima else layer.width
        for layer in network.hidden
    ]
    sizes = network.maxima.sizes.tolist() if network.maxima else []
    patterns = math.prod(sizes) << network.neurons - sum(sizes)
    bounds = {"patterns": patterns, "zaslavsky": _zaslavsky(planes, [dimension] * len(widths))}
    if not any(skips[:-1]):
        bounds["montufar"] = _zaslavsky(planes, list(accumulate(widths, min, initial=dimension))[1:])
        if not (leaky or sizes):
            bounds["serra"] = _serra(widths, dimension)
    return Summary(
        shape=network.shape,
        neurons=network.neurons,
        weights=sum(_entries(layer.weights) for layer in layers),
        leaky=leaky,
        skip_connections=any(skips),
        dimension=problem.dimension,
        dead=_numbers(dead),
        always_on=_numbers(always_on),
        unused=_numbers(~_used(problem, silent) & ~silent),
        duplicates=duplicates,
        upper_bounds=bounds,
        notes=network.notes,
    )


def _numbers(marks: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(marks).tolist())


def _plain_if_small(weights: Matrix) -> Matrix:
    return weights.written_out() if weights.may_write_out and weights.size <= SMALL_LAYER else weights


def _entries(weights: Matrix) -> int:
    """In a large operator, an entry that is a sum of several products counts once for each."""
    if not isinstance(weights := _plain_if_small(weights), Operator):
        return weights.size
    return int(weights.in_floats(lambda integers, _: integers.astype(bool) * 1.0)(np.ones((weights.shape[1], 1))).sum())


def _stable(problem: Problem) -> tuple[Array, Array]:
    """The neurons that exact interval arithmetic proves always off, and always on."""
    nodes = Intervals.of_sources(problem.hull)
    nodes = nodes._replace(ends=common_denominator(nodes.ends)[0])  # which changes no sign, and keeps all in integers
    dead, always_on = np.zeros((2, problem.neurons), bool)
    for stage in problem.circuit.hidden:
        sums, own = nodes.through(stage.weights), slice(stage.first, stage.first + stage.width)
        if maxima := stage.maxima:
            nodes, may_win = nodes.with_maxima(sums, maxima)
            dead[own], always_on[own] = ~may_win, may_win & maxima.spread(maxima.reduced(np.add, may_win * 1) == 1)
        else:
            dead[own], always_on[own] = ~sums.may_be_positive(), ~sums.may_be_negative(or_zero=True)
            nodes = nodes.with_neurons(sums, stage.on_gain, stage.off_gains)
    return dead, always_on


def _live_weights(weights: Matrix, sources: int, silent: Array) -> tuple[Array, Array, Array]:
    """Rows, columns and numerators, without the weights on neurons that always pass on zero."""
    live = ~np.concatenate([np.zeros(sources, bool), silent])[weights.columns]
    return weights.rows[live], weights.columns[live], weights.numerators[live]


def _used(problem: Problem, silent: Array) -> Array:
    """The neurons with a path to an output that passes no silent neuron."""
    circuit = problem.circuit
    used = np.zeros(circuit.sources + problem.neurons + circuit.output.width, bool)
    used[circuit.sources + problem.neurons :] = True
    for stage in (circuit.output, *reversed(circuit.hidden)):
        own = slice(circuit.sources + stage.first, circuit.sources + stage.first + stage.width)
        is_read = stage.reads.transposed().reached(used[own, None])[:, 0]
        used[circuit.sources : own.start] |= is_read & ~silent[: stage.first]
    return used[circuit.sources : circuit.sources + problem.neurons]


def _duplicates(problem: Problem, silent: Array, stable: Array) -> tuple[tuple[int, ...], ...]:
    """Groups of neurons, not known to be stable, whose weights and bias are multiples of each other's."""
    groups: dict[tuple[bytes, tuple[int, ...]], list[int]] = {}
    for stage in (stage for stage in problem.circuit.hidden if not stage.maxima):
        if isinstance(weights := _plain_if_small(stage.weights), Operator):
            continue
        rows, columns, numerators = _live_weights(weights, problem.circuit.sources, silent)
        starts = np.searchsorted(rows, np.arange(stage.width + 1))
        for row in np.flatnonzero(~stable[stage.first : stage.first + stage.width]).tolist():
            own = slice(starts[row], starts[row + 1])
            key = columns[own].tobytes(), hyperplane_of(numerators[own])
            groups.setdefault(key, []).append(stage.first + row)
    return tuple(tuple(group) for group in groups.values() if len(group) > 1)


def _binomials(n: int, last: int) -> list[int]:
    """n choose 0, 1, and so on up to `last` or n."""
    return list(accumulate(range(min(n, last)), lambda before, j: before * (n - j) // (j + 1), initial=1))


def _zaslavsky(widths: Sequence[int], dimensions: Sequence[int]) -> int:
    """Each layer cuts each region so far as hyperplanes do in so many dimensions."""
    return math.prod(sum(_binomials(width, dimension)) for width, dimension in zip(widths, dimensions, strict=True))


def _serra(widths: Sequence[int], dimension: int) -> int:
    """Where j of a layer's n ReLUs are off, the later layers see at most n - j dimensions."""
    regions = [0] * dimension + [1]  # by the dimension that is left
    for width in widths:
        choices = _binomials(width, len(regions) - 1)
        at_most, at_least = list(accumulate(choices)), [*accumulate(reversed(regions), initial=0)][::-1]
        after = [regions[d] * at_most[min(d, width - d)] for d in range(len(choices))]
        for off, ways in enumerate(choices):
            if width - off < len(regions):
                after[width - off] += ways * at_least[max(off, width - off + 1)]
        regions = after
    return sum(regions)
