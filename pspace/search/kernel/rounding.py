"""A problem rounded to floats for the kernel, with the bounds that keep its error analysis true."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit
from pspace.model.problem import Problem
from pspace.search.kernel.arrays import in_groups
from pspace.search.kernel.budget import LIMB_COPIES, rounding_bytes, walk_bytes
from pspace.search.kernel.coordinates import KernelCoordinates
from pspace.search.kernel.limbs import LimbLayer, Samples, ScaledLayer, headroom_of, in_limbs, planned_bits
from pspace.search.kernel.zonotope import FloatZonotope, inscribed
from pspace.support.memory import require_memory

SMALLEST_POWER = -500  # smaller weights are raised to this, so none is subnormal. The least error covers the change
LARGEST_FORM = 2.0**300
SLOPE_RANGE = 60  # in bits
MOST_WEIGHTS = 2**27

_bit_length = np.frompyfunc(int.bit_length, 1, 1)

NO_EXPONENT = -(2**20)  # of a neuron that is always zero, whose weights must not set the scale of their rows


@dataclass(frozen=True)
class FloatLayer:
    """The arrays of a `layout.LayerForms`. Each neuron is scaled by a power of two, to a form of about norm 1."""

    first: int
    width: int
    first_source: int
    direct: Array
    weights: Array


@dataclass(frozen=True)
class RoundedProblem:
    coordinates: KernelCoordinates
    precise: int
    slack: float
    layers: list[FloatLayer]
    slopes: Array
    exponents: Array  # a neuron's integer sum is its float form times 2 ** this
    other_rows: Array  # those of `coordinates`, with their error bounds
    gains: Array  # what each neuron's integer sum is multiplied by when it is on
    outputs: int
    required: tuple[int, ...]  # the problem's, or none for a walk that is to ignore the condition
    likely_error: float  # of the last layer's forms, relative to their norms
    limbs: list[LimbLayer]  # for the first layers
    is_steep: bool  # whether a form could exceed LARGEST_FORM, but for the check on those in limbs
    zonotope: FloatZonotope | None
    settled: Problem | None = None  # what was rounded in place of the problem, without its stable neurons

    @property
    def nbytes(self) -> int:
        """With the forms that a walk works out in limbs."""
        floats = sum(layer.direct.nbytes + layer.weights.nbytes for layer in self.layers)
        return floats + sum(
            2 * layer.direct.nbytes + layer.weights.nbytes + layer.digits.nbytes for layer in self.limbs
        )


def rounding_slack(terms: int) -> float:
    """Twice the relative error that a sum of this many rounded products can have."""
    return (terms + 8) * 2.0**-52


def _first_sources(circuit: Circuit) -> list[int]:
    """Each layer reads the one before it at the least."""
    starts = [0, *(stage.first for stage in circuit.hidden)]
    return [min(stage.reads.first_column, start) for stage, start in zip(circuit.hidden, starts, strict=False)]


def dense_sizes(circuit: Circuit, size: int) -> list[int]:
    """The floats in each layer."""
    return [
        each.width * (each.first - first + size)
        for each, first in zip(circuit.hidden, _first_sources(circuit), strict=True)
    ]


def round_problem(problem: Problem, coordinates: KernelCoordinates, *, precise: int = 0) -> RoundedProblem | None:
    """With limbs in the layers whose errors may grow too much. All get them, and more, for each step of `precise`.

    None where the numbers could leave the range that the error bounds cover.
    """
    circuit, size = problem.circuit, coordinates.size
    reads = [stage.reads for stage in circuit.hidden]
    first_sources = _first_sources(circuit)
    spans = [stage.first - source for stage, source in zip(circuit.hidden, first_sources, strict=True)]
    if sum(floats := dense_sizes(circuit, size)) > MOST_WEIGHTS:
        return None
    slack, unscaled = rounding_slack(max(*spans, 2 * size)), np.zeros(size, np.int64)
    zonotope = None
    if coordinates.generators:
        slack = max(slack, rounding_slack(2 * circuit.sources))
        generators = _normalised([(coordinates.generators, np.zeros(problem.dimension, np.int64))])[0][0]
        if not (zonotope := inscribed(generators / abs(generators).sum(axis=1)[:, None], slack)):
            return None
    (bits, likely_error), headroom = planned_bits(reads, slack, precise), headroom_of(precise)
    kept = 9 * (sum(floats) + LIMB_COPIES * sum(floats[: len(bits)]))  # with an eighth for the padding
    require_memory(kept + max(rounding_bytes(circuit, floats), walk_bytes(problem.neurons, coordinates)), "the kernel")
    samples = Samples(circuit.stages[len(bits)].first, size) if bits else None
    exponents, slopes = np.zeros(problem.neurons, np.int64), np.zeros(problem.neurons)
    gains, off_gains = np.ones(problem.neurons, object), np.zeros(problem.neurons, object)
    leaky, is_steep = any(stage.on_gain != 1 for stage in circuit.hidden), False
    largest = np.zeros((problem.neurons, 2))  # any form, and any that the kernel goes on with
    layers, scaled = list[FloatLayer](), list[ScaledLayer]()
    for stage, first_source in zip(circuit.hidden, first_sources, strict=True):
        here, sources = slice(stage.first, stage.first + stage.width), slice(first_source, stage.first)
        if any(gain and abs(gain.bit_length() - stage.on_gain.bit_length()) > SLOPE_RANGE for gain in stage.off_gains):
            return None
        direct = coordinates.rewritten(stage.direct)
        read = _from_source(stage.reads, first_source, stage.first, gains if leaky else None)
        (forms, weights), exponents[here] = _normalised([(direct, unscaled), (read, exponents[sources])])
        gains[here], off_gains[here] = stage.on_gain, stage.off_gains
        slopes[here] = np.ldexp(*_rounded(stage.off_gains, stage.on_gain)) if any(stage.off_gains) else 0
        if has_limbs := samples is not None and len(layers) < len(bits):
            shift = samples.shift_for(forms, weights, slopes[here], sources)
            forms, weights, exponents[here] = forms * 2.0**-shift, weights * 2.0**-shift, exponents[here] + shift
        doubts = np.zeros(stage.width)
        if problem.doubts is not None:
            doubts += np.ldexp(problem.doubts[here], stage.scale.bit_length() - exponents[here])
        if has_limbs:
            leaks = [_from_source(stage.reads, first_source, stage.first, off_gains)] if slopes[sources].any() else []
            tables = np.array([weights, weights * slopes[sources]][: 1 + len(leaks)])
            scaled.append(ScaledLayer(direct, [read, *leaks], tables, exponents[here], sources, doubts))
        norms = np.abs(forms).sum(axis=1)
        reach = np.minimum(
            norms[:, None] + np.abs(weights) @ largest[sources],
            [LARGEST_FORM**2, 2.0**headroom if has_limbs else math.inf],
        )
        largest[here] = reach * np.maximum(1, np.abs(slopes[here]))[:, None]
        if largest[here, 1].max() > LARGEST_FORM:
            return None if precise else round_problem(problem, coordinates, precise=1)
        is_steep |= largest[here, 0].max() > LARGEST_FORM
        layers.append(
            FloatLayer(stage.first, stage.width, first_source, _with_errors(forms, slack, doubts), in_groups(weights))
        )
    if (limbs := in_limbs(scaled, bits, exponents, headroom) if bits else []) is None:
        return None
    (others,), _ = _normalised([(coordinates.rewritten(Matrix.of(coordinates.other_rows)), unscaled)])
    errors = 2 * slack * np.abs(others).sum(axis=1)
    return RoundedProblem(
        coordinates,
        precise,
        slack,
        layers,
        slopes,
        exponents,
        np.column_stack([others, -errors]),
        gains,
        circuit.output.width,
        problem.required,
        likely_error,
        limbs,
        bool(is_steep),
        zonotope,
    )


def round_readout(rounded: RoundedProblem, direct: Matrix, read: Matrix) -> tuple[FloatLayer, Array]:
    """A last layer that has `direct` weights on the kernel's coordinates and reads the nodes, and its exponents."""
    neurons = len(rounded.exponents)
    first_source = int(read.columns.min(initial=rounded.layers[-1].first))  # the last layer's queue is always read
    read = _from_source(read, first_source, neurons, rounded.gains)
    blocks = [(direct, np.zeros(direct.shape[1], np.int64)), (read, rounded.exponents[first_source:])]
    (forms, weights), exponents = _normalised(blocks)
    return FloatLayer(
        neurons, read.shape[0], first_source, _with_errors(forms, rounded.slack), in_groups(weights)
    ), exponents


def round_direct(rounded: RoundedProblem, forms: Matrix, exponents: Array) -> Array:
    """Other `direct` parts for a readout with these exponents. `forms` has a row for each part and node."""
    fractions, powers = _rounded(forms.integers, forms.denominator)
    fractions *= _powers_of_two(np.maximum(powers - exponents[forms.rows % len(exponents)], SMALLEST_POWER))
    return _with_errors(forms.spread(fractions[None]).reshape(-1, len(exponents), forms.shape[1]), rounded.slack)


def _with_errors(forms: Array, slack: float, doubts: Array | float = 0.0) -> Array:
    return in_groups(np.concatenate([forms, (slack * np.abs(forms).sum(axis=-1) + doubts)[..., None]], axis=-1))


def _from_source(read: Matrix, first_source: int, end: int, gains: Array | None) -> Matrix:
    """Weights on some neurons' nodes, as weights on their sums."""
    numerators = read.integers if gains is None else read.numerators * gains[read.columns]
    return Matrix(
        (read.shape[0], end - first_source), read.rows, read.columns - first_source, numerators, read.denominator
    )


def _normalised(blocks: list[tuple[Matrix, Array]]) -> tuple[list[Array], Array]:
    """Matrices side by side, their columns times ``2 ** exponents``, as dense floats with rows of about norm 1.

    Also returns the power of two that each row was divided by.
    """
    parts = []
    tops = np.full(blocks[0][0].shape[0], np.iinfo(np.int32).min, np.int64)
    for matrix, exponents in blocks:
        fractions, powers = _rounded(matrix.integers, matrix.denominator)
        powers += exponents[matrix.columns]
        np.maximum.at(tops, matrix.rows, powers)
        parts.append((matrix, fractions, powers))
    dense = []
    for matrix, fractions, powers in parts:
        fractions *= _powers_of_two(np.maximum(powers - tops[matrix.rows], SMALLEST_POWER))
        dense.append(matrix.spread(fractions[None])[0])
    squares = sum(np.einsum("ij,ij->i", part, part) for part in dense)
    shifts = np.frexp(np.sqrt(squares))[1] - 1
    for part in dense:
        part *= np.ldexp(1.0, -shifts)[:, None]
    return dense, np.where(squares > 0, tops + shifts, NO_EXPONENT)


def _powers_of_two(exponents: Array) -> Array:
    """In place, for int64 exponents of normal floats. A product with these takes a fifth of the time of `ldexp`."""
    exponents += 1023
    exponents <<= 52
    return exponents.view(np.float64)


def _rounded(numerators: Array, denominator: int) -> tuple[Array, Array]:
    """Quotients of any size as fractions near 1, which have been rounded three times, and powers of two."""
    with suppress(OverflowError):
        (fractions, powers), (divisor, power) = np.frexp(numerators.astype(np.float64)), math.frexp(denominator)
        return fractions / divisor, powers.astype(np.int64) - power
    numerators = numerators.astype(object, copy=False)
    lengths = np.asarray(_bit_length(numerators))
    quotients = (numerators << (120 + denominator.bit_length())) // (denominator << lengths)
    return np.ldexp(quotients.astype(np.float64), -120), lengths.astype(np.int64) - denominator.bit_length()
