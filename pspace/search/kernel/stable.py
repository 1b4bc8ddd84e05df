"""On a small ball around an image, most neurons are *stable*: they keep one strict sign, and can be multiplied out.

So can a maximum whose winner never changes, and any entry that never wins.

The other neurons read few directions of the input, even if the network's first layer is wide.
"""

import copy
from dataclasses import replace

import numpy as np

from pspace.exact.limbs import dense_product
from pspace.exact.matrix import Matrix, quotients
from pspace.exact.rationals import Array
from pspace.model.circuit import Stage
from pspace.model.maxima import Maxima
from pspace.model.problem import Problem
from pspace.search.folding.worth import has_large_forms
from pspace.search.kernel.prove.layers import INFLATION, LEAST_ERROR
from pspace.search.kernel.rounding import rounding_slack
from pspace.support.blas import one_thread

LARGEST, LARGEST_ENTRY = 2.0**300, 2.0**50


def without_stable_neurons(problem: Problem, most: int) -> Problem | None:
    """A problem on a box with the same regions, whose stable neurons are constants that nothing reads, or else None.

    The other neurons have the same integer sums as before, and at `most` so many are not zero. The outputs are zero.
    """
    if has_large_forms(problem):
        return None
    try:
        with one_thread(), np.errstate(all="ignore"):
            signs = stable_signs(problem, most)
    except OverflowError:
        return None
    if signs is None:
        return None
    settled, circuit = Problem(problem.network, problem.domain, problem.engine), copy.copy(problem.circuit)
    output = circuit.output
    with one_thread():
        circuit.hidden = tuple(
            _multiplied_out(circuit.hidden[: index + 1], signs) for index in range(len(circuit.hidden))
        )
    circuit.output = replace(
        output, direct=Matrix.assemble(output.direct.shape, []), reads=Matrix.assemble(output.reads.shape, [])
    )
    circuit.stages, settled.circuit, settled.hull = (*circuit.hidden, circuit.output), circuit, problem.hull
    return settled


def stable_signs(problem: Problem, most: int) -> Array | None:
    """Lemma: a neuron that gets 1 or -1 has that sign on the whole box. The rest get 0. None if they are too many.

    Each neuron is within an error of a form in 1, the box's cube, and an unknown from -1 to 1 for each that is not
    stable. The errors follow steps 2 and 4 of docs/filter.md. For any share from 0 to 1, a ReLU exceeds that share of
    its input by at least 0, and by at most what it does at an end of its range. For maxima, see `_contested`.
    """
    dimension, inputs, layers = problem.dimension, problem.network.inputs, problem.searched.hidden
    *ends, denominator = problem.hull.cube
    middle, radius = _floats(Matrix.over(np.column_stack([ends, np.array([denominator, 0], object)]), denominator), 1)
    outputs, errors = np.zeros((problem.neurons, 1 + dimension + most)), np.zeros(problem.neurons)
    signs, used = np.zeros(problem.neurons, np.int64), 1 + dimension
    slack = rounding_slack(problem.neurons + 2 * outputs.shape[1])
    for stage, layer in zip(problem.circuit.hidden, layers, strict=True):
        here, read = slice(stage.first, stage.first + stage.width), slice(stage.reads.first_column, stage.first)
        weights = _floats(layer.weights.column_range(inputs + read.start, inputs + read.stop), 1)
        forms, direct = weights @ outputs[read], _floats(stage.direct, stage.scale)
        forms[:, 0] += direct @ middle
        forms[:, 1 : 1 + dimension] += (direct * radius)[:, :-1]
        reach = abs(forms[:, 1:]).sum(axis=1)
        sizes = abs(direct) @ (abs(middle) + radius) + abs(forms[:, 0]) + reach
        error = (abs(weights) @ errors[read] + slack * sizes) * INFLATION + LEAST_ERROR
        low, high = forms[:, 0] - (reach + error), forms[:, 0] + (reach + error)
        if stage.maxima:
            if not (abs(low) + abs(high) < LARGEST_ENTRY).all():
                return None
            signs[here], leaders, excess, doubt = _contested(stage.maxima, forms, error, low)
            leaders, is_wide = stage.first + leaders, excess > 2 * doubt  # equal entries need no unknown
            if used + (count := int(is_wide.sum())) > outputs.shape[1]:
                return None
            # Only the sum of a unit's nodes is read, so the leader's may stand for it.
            outputs[leaders], errors[leaders] = forms[leaders - stage.first], doubt + excess * ~is_wide
            outputs[leaders[is_wide], 0] += excess[is_wide] / 2
            outputs[leaders[is_wide], np.arange(used, used := used + count)] = excess[is_wide] / 2
            continue
        signs[here] = (low > 0).astype(int) - (high < 0)
        (bent,) = np.nonzero(signs[here] == 0)
        if used + len(bent) > outputs.shape[1] or not np.isfinite(high - low).all():
            return None
        shares, slopes = (high > 0).astype(float), _floats(Matrix.of([layer.slopes or [0]]), 1)[0]
        shares[bent] = high[bent] / (high[bent] - low[bent])
        half = ((1 - slopes) * np.maximum(shares * -low, (1 - shares) * high) / 2)[bent]
        gains = slopes + (1 - slopes) * shares
        passes_on = (high >= 0) | (slopes != 0)
        outputs[here], errors[here] = forms * gains[:, None], error * (1 + abs(slopes)) * passes_on
        outputs[stage.first + bent, 0] += half
        outputs[stage.first + bent, used + np.arange(len(bent))] = half
        used += len(bent)
    return signs


def _contested(maxima: Maxima, forms: Array, error: Array, low: Array) -> tuple[Array, Array, Array, Array]:
    """The entries' signs. For each unit also a leader, the most by which the maximum exceeds it, and an error for it.

    Lemma: an entry with the sign 1 is above all the others on the whole box. One that is always below the leader gets
    a negative number that is too.
    """
    is_leader = maxima.winners(forms[:, 0])
    leaders = maxima.leaders(is_leader)
    gaps, doubts = forms - forms[leaders], error + error[leaders]
    tops = gaps[:, 0] + abs(gaps[:, 1:]).sum(axis=1) + doubts
    is_rival = (tops >= 0) & ~is_leader
    signs = np.where(is_leader | is_rival, 0, np.minimum(np.floor(low[leaders]), 0) - 1)
    signs[is_leader] = ~maxima.reduced(np.logical_or, is_rival)
    excess, doubt = (maxima.reduced(np.maximum, each) for each in (tops * is_rival, doubts * (tops >= 0)))
    return signs, np.flatnonzero(is_leader), excess, doubt


def _floats(matrix: Matrix, divisor: int) -> Array:
    """Raises OverflowError for entries so large or so small that a product of them could leave the range of floats."""
    values = quotients(matrix.integers, matrix.denominator * divisor)
    if not ((abs(values) > 1 / LARGEST) & (abs(values) < LARGEST)).all():
        raise OverflowError
    return np.asarray(matrix.spread(values[None])[0])


def _multiplied_out(stages: tuple[Stage, ...], signs: Array) -> Stage:
    """The last stage. Its weight on a stable neuron becomes weights on what that neuron reads, and so on back."""
    *earlier, stage = stages
    own, sources = signs[stage.first : stage.first + stage.width], stage.direct.shape[1]
    (kept,), (stable,) = np.nonzero(own == 0), np.nonzero(own)
    weights = _dense_rows(stage, kept).astype(object)
    for source in reversed(earlier):
        nodes = sources + source.first + np.arange(source.width)
        its_signs = signs[nodes - sources]
        gains = np.where(its_signs > 0, np.array(source.on_gain, object), source.off_gains)
        (passed,) = np.nonzero((its_signs != 0) & (gains != 0) & weights[:, nodes].astype(bool).any(axis=0))
        if len(passed):
            weights[:, : nodes[0]] += dense_product(
                weights[:, nodes[passed]] * gains[passed], _dense_rows(source, passed)
            )
        weights[:, nodes[its_signs != 0]] = 0
    found = Matrix.over(weights, 1)
    whole = Matrix.summing(
        (stage.width, weights.shape[1]),
        np.concatenate([kept[found.rows], stable]),
        np.concatenate([found.columns, np.full(len(stable), sources - 1)]),
        np.concatenate([found.numerators, own[stable].astype(object) * (stage.scale if stage.maxima else 1)]),
        1,
    )
    return replace(stage, direct=whole.column_range(0, sources), reads=whole.column_range(sources, whole.shape[1]))


def _dense_rows(stage: Stage, rows: Array) -> Array:
    return np.concatenate([stage.direct.dense_rows(rows), stage.reads.dense_rows(rows)], axis=1)
