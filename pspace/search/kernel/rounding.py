"""A problem rounded to floats for the kernel, with the bounds that keep its error analysis true."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.model.problem import Problem
from pspace.search.kernel.coordinates import KernelCoordinates
from pspace.search.kernel.zonotope import FloatZonotope, inscribed

SMALLEST_POWER = -500  # smaller weights are raised to this, so none is subnormal. The least error covers the change
LARGEST_FORM = 2.0**300
SLOPE_RANGE = 60  # in bits
TOLERABLE_ERROR = 1e-6
MOST_WEIGHTS = 2**27

_bit_length, _whole = np.frompyfunc(int.bit_length, 1, 1), np.frompyfunc(int, 1, 1)

NO_EXPONENT = -(2**20)  # of a neuron that is always zero, whose weights must not set the scale of their rows


@dataclass(frozen=True)
class FloatLayer:
    """The arrays of a `layout.LayerForms`. Each neuron is scaled by a power of two, to a form of about norm 1."""

    first: int
    width: int
    first_source: int
    direct: Array
    weights: Array

    @cached_property
    def bands(self) -> Array:
        read = np.pad(self.weights[0].any(axis=2), [(0, 0), (0, 1)])
        first, end = read.argmax(axis=1), read.shape[1] - read[:, ::-1].argmax(axis=1)
        return np.asarray(self.first_source + np.column_stack([first, end * read.any(axis=1)]))


@dataclass(frozen=True)
class RoundedProblem:
    """The first axis of `slopes` and the layers' arrays holds rounded values, and may hold what they miss."""

    coordinates: KernelCoordinates
    precise: bool
    slack: float
    layers: list[FloatLayer]
    slopes: Array
    exponents: Array  # a neuron's integer sum is its float form times 2 ** this
    other_rows: Array  # those of `coordinates`, with their error bounds
    gains: Array  # what each neuron's integer sum is multiplied by when it is on
    outputs: int
    required: tuple[int, ...]  # the problem's
    likely_error: float  # of the last layer's forms, relative to their norms
    zonotope: FloatZonotope | None
    folded: Problem | None = None  # what was rounded in place of the problem, without its stable neurons


def rounding_slack(terms: int) -> float:
    """Twice the relative error that a sum of this many rounded products can have."""
    return (terms + 8) * 2.0**-52


def round_problem(problem: Problem, coordinates: KernelCoordinates, *, precise: bool = False) -> RoundedProblem | None:
    """With two-part forms in all layers if `precise`, or else in those whose errors are likely to grow too much.

    None where the numbers could leave the range that the error bounds cover.
    """
    circuit, size = problem.circuit, coordinates.size
    reads = [stage.reads for stage in circuit.hidden]
    starts = [0, *(stage.first for stage in circuit.hidden)]
    first_sources = [min(read.first_column, start) for read, start in zip(reads, starts, strict=False)]
    spans = [stage.first - source for stage, source in zip(circuit.hidden, first_sources, strict=True)]
    if sum(stage.width * (span + size) for stage, span in zip(circuit.hidden, spans, strict=True)) > MOST_WEIGHTS:
        return None
    slack, unscaled = rounding_slack(max(*spans, 2 * size)), np.zeros(size, np.int64)
    zonotope = None
    if coordinates.generators:
        slack = max(slack, rounding_slack(2 * circuit.sources))
        ((generators,),), _ = _normalised([(coordinates.generators, np.zeros(problem.dimension, np.int64))], False)
        if not (zonotope := inscribed(generators / abs(generators).sum(axis=1)[:, None], slack)):
            return None
    # How much faster than the forms their error bounds grow, for weights of random sign with half the neurons on.
    growth = [math.log(max(len(read.rows) / read.shape[0] / math.pi, 1)) / 2 for read in reads]
    errors_at_the_end = slack * np.exp(np.minimum(np.cumsum(growth[::-1])[::-1], 100))
    precise_layers = len(reads) if precise else 0
    if not precise and errors_at_the_end[0] > TOLERABLE_ERROR:
        precise_layers = int((errors_at_the_end > TOLERABLE_ERROR / 1000).sum())
    exponents = np.zeros(problem.neurons, np.int64)
    gains, leaky = np.ones(problem.neurons, object), any(stage.on_gain != 1 for stage in circuit.hidden)
    slopes, largest = np.zeros((2, problem.neurons)), np.zeros(problem.neurons)
    layers: list[FloatLayer] = []
    for stage, read, first_source in zip(circuit.hidden, reads, first_sources, strict=True):
        two_parts = len(layers) < precise_layers
        here, sources = slice(stage.first, stage.first + stage.width), slice(first_source, stage.first)
        if any(gain and abs(gain.bit_length() - stage.on_gain.bit_length()) > SLOPE_RANGE for gain in stage.off_gains):
            return None
        direct = stage.direct @ coordinates.change
        read = _from_source(read, first_source, stage.first, gains if leaky else None)
        (forms, weights), exponents[here] = _normalised([(direct, unscaled), (read, exponents[sources])], two_parts)
        gains[here], slopes[:, here] = (
            stage.on_gain,
            np.ldexp(*_rounded(stage.off_gains, stage.on_gain, True)) if any(stage.off_gains) else 0,
        )
        norms = np.abs(forms[0]).sum(axis=1)
        largest[here] = (norms + np.abs(weights[0]) @ largest[sources]) * np.maximum(1, np.abs(slopes[0, here]))
        if largest[here].max() > LARGEST_FORM:
            return None
        errors = np.outer([slack, slack**2][: len(forms)], norms)
        if problem.doubts is not None:
            errors += np.ldexp(problem.doubts[here], stage.scale.bit_length() - exponents[here])
        layers.append(
            FloatLayer(
                stage.first, stage.width, first_source, _by_eights(np.dstack([forms, errors])), _by_eights(weights)
            )
        )
    ((others,),), _ = _normalised([(Matrix.of(coordinates.other_rows) @ coordinates.change, unscaled)], False)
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
        errors_at_the_end[precise_layers:].max(initial=0),
        zonotope,
    )


def round_readout(rounded: RoundedProblem, direct: Matrix, read: Matrix) -> tuple[FloatLayer, Array]:
    """A last layer that has `direct` weights on the kernel's coordinates and reads the nodes, and its exponents."""
    neurons = len(rounded.exponents)
    first_source = int(read.columns.min(initial=rounded.layers[-1].first))  # the last layer's queue is always read
    read = _from_source(read, first_source, neurons, rounded.gains)
    blocks = [(direct, np.zeros(direct.shape[1], np.int64)), (read, rounded.exponents[first_source:])]
    (forms, weights), exponents = _normalised(blocks, False)
    return FloatLayer(
        neurons, read.shape[0], first_source, _with_errors(rounded, forms), _by_eights(weights)
    ), exponents


def round_direct(rounded: RoundedProblem, forms: Matrix, exponents: Array) -> Array:
    """Other `direct` parts for a readout with these exponents. `forms` has a row for each part and node."""
    fractions, powers = _rounded(forms.integers, forms.denominator, False)
    fractions *= _powers_of_two(np.maximum(powers - exponents[forms.rows % len(exponents)], SMALLEST_POWER))
    return _with_errors(rounded, forms.spread(fractions).reshape(-1, len(exponents), forms.shape[1]))


def _with_errors(rounded: RoundedProblem, parts: Array) -> Array:
    return _by_eights(np.dstack([parts, rounded.slack * np.abs(parts).sum(axis=2)]))


def _from_source(read: Matrix, first_source: int, end: int, gains: Array | None) -> Matrix:
    """Weights on some neurons' nodes, as weights on their sums."""
    numerators = read.integers if gains is None else read.numerators * gains[read.columns]
    return Matrix(
        (read.shape[0], end - first_source), read.rows, read.columns - first_source, numerators, read.denominator
    )


def _normalised(blocks: list[tuple[Matrix, Array]], precise: bool) -> tuple[list[Array], Array]:
    """Matrices side by side, their columns times ``2 ** exponents``, as dense floats with rows of about norm 1.

    Also returns the power of two that each row was divided by.
    """
    parts = []
    tops = np.full(blocks[0][0].shape[0], np.iinfo(np.int32).min, np.int64)
    for matrix, exponents in blocks:
        fractions, powers = _rounded(matrix.integers, matrix.denominator, precise)
        powers += exponents[matrix.columns]
        np.maximum.at(tops, matrix.rows, powers)
        parts.append((matrix, fractions, powers))
    dense = []
    for matrix, fractions, powers in parts:
        fractions *= _powers_of_two(np.maximum(powers - tops[matrix.rows], SMALLEST_POWER))
        dense.append(matrix.spread(fractions))
    squares = sum(np.einsum("ij,ij->i", part[0], part[0]) for part in dense)
    shifts = np.frexp(np.sqrt(squares))[1] - 1
    for part in dense:
        part *= np.ldexp(1.0, -shifts)[:, None]
    return dense, np.where(squares > 0, tops + shifts, NO_EXPONENT)


def _powers_of_two(exponents: Array) -> Array:
    """In place, for int64 exponents of normal floats. A product with these takes a fifth of the time of `ldexp`."""
    exponents += 1023
    exponents <<= 52
    return exponents.view(np.float64)


def _rounded(numerators: Array, denominator: int, precise: bool) -> tuple[Array, Array]:
    """Quotients of any size as fractions near 1 and powers of two.

    The fractions have been rounded three times. If `precise`, a second row corrects them to 104 bits.
    """
    if not precise:
        with suppress(OverflowError):
            (fractions, powers), (divisor, power) = np.frexp(numerators.astype(np.float64)), math.frexp(denominator)
            return (fractions / divisor)[None], powers.astype(np.int64) - power
    numerators = numerators.astype(object, copy=False)
    lengths = np.asarray(_bit_length(numerators))
    quotients = (numerators << (120 + denominator.bit_length())) // (denominator << lengths)
    high = quotients.astype(np.float64)
    parts = [high, (quotients - _whole(high)).astype(np.float64)] if precise else [high]
    return np.ldexp(parts, -120), lengths.astype(np.int64) - denominator.bit_length()


def _by_eights(parts: Array) -> Array:
    """The rows of each part in groups of eight, each group stored column by column."""
    count, height, width = parts.shape
    padded = np.concatenate([parts, np.zeros((count, -height % 8, width))], axis=1) if height % 8 else parts
    grouped = aligned_zeros(count, padded.shape[1] // 8, width, 8)
    grouped[:] = padded.reshape(count, padded.shape[1] // 8, 8, width).transpose(0, 1, 3, 2)
    return grouped


def aligned_zeros(*shape: int) -> Array:
    """Float64 zeros that start on a cache line. Pages that are never written take no memory."""
    count = math.prod(shape)
    memory = np.zeros(count + 8)
    start = -memory.ctypes.data // 8 % 8
    return memory[start : start + count].reshape(shape)
