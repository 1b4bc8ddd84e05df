"""A problem rounded to floats for the kernel, with the bounds that keep its error analysis true."""

import math
from dataclasses import dataclass

import numpy as np

from pspace.kernel.frame import Frame, frame_of
from pspace.matrix import Matrix
from pspace.problem import Problem
from pspace.rationals import Array

SMALLEST_WEIGHT = 2.0**-500  # smaller ones are raised to this, which the least error covers
LARGEST_FORM = 2.0**300
SLOPE_RANGE = 60  # in bits
MOST_WEIGHTS = 2**27

_bit_length = np.frompyfunc(int.bit_length, 1, 1)


@dataclass(frozen=True)
class FloatLayer:
    """The arrays of a `layout.Layer`. Each neuron is scaled by a power of two, to a form of about norm 1."""

    first: int
    width: int
    first_source: int
    direct: Array
    weights: Array


@dataclass(frozen=True)
class Plan:
    frame: Frame
    slack: float
    layers: list[FloatLayer]
    slopes: Array
    other_rows: Array  # the frame's, with their error bounds


def rounding_slack(terms: int) -> float:
    """Twice the relative error that a sum of this many rounded products can have."""
    return (terms + 8) * 2.0**-52


def plan_of(problem: Problem) -> Plan | None:
    """None where the kernel has no frame, or its numbers could leave the range that the error bounds cover."""
    frame = frame_of(problem)
    if frame is None:
        return None
    circuit, size = problem.circuit, frame.size
    reads = [stage.weights.column_range(circuit.sources, circuit.sources + stage.first) for stage in circuit.hidden]
    starts = [0, *(stage.first for stage in circuit.hidden)]
    first_sources = [int(read.columns.min(initial=start)) for read, start in zip(reads, starts, strict=False)]
    spans = [stage.first - source for stage, source in zip(circuit.hidden, first_sources, strict=True)]
    if sum(stage.width * (span + size) for stage, span in zip(circuit.hidden, spans, strict=True)) > MOST_WEIGHTS:
        return None
    slack = rounding_slack(max(max(spans), 2 * size))
    exponents = np.zeros(problem.neurons, np.int64)  # an on neuron's node is its float form times 2 ** this
    gains = np.ones(problem.neurons, object)
    slopes, largest = np.zeros(problem.neurons), np.zeros(problem.neurons)
    layers = []
    for stage, read, first_source in zip(circuit.hidden, reads, first_sources, strict=True):
        here, sources = slice(stage.first, stage.first + stage.width), slice(first_source, stage.first)
        if any(gain and abs(gain.bit_length() - stage.on_gain.bit_length()) > SLOPE_RANGE for gain in stage.off_gains):
            return None
        direct = stage.weights.column_range(0, circuit.sources) @ frame.change
        read = Matrix(read.shape, read.rows, read.columns, read.numerators * gains[read.columns])
        rounded, exponents[here] = _normalised([(direct, np.zeros(size, np.int64)), (read, exponents)])
        forms, weights = rounded[0], rounded[1][:, sources]
        gains[here], slopes[here] = stage.on_gain, stage.off_gains / stage.on_gain
        norms = np.abs(forms).sum(axis=1)
        largest[here] = (norms + np.abs(weights) @ largest[sources]) * np.maximum(1, np.abs(slopes[here]))
        if largest[here].max() > LARGEST_FORM:
            return None
        errors = np.where(norms > 0, slack * norms + SMALLEST_WEIGHT, 0)
        layers.append(
            FloatLayer(
                stage.first,
                stage.width,
                first_source,
                _by_eights(np.column_stack([forms, errors])),
                _by_eights(weights),
            )
        )
    others = _normalised([(Matrix.of(frame.other_rows) @ frame.change, np.zeros(size, np.int64))])[0][0]
    errors = 2 * slack * np.abs(others).sum(axis=1)
    return Plan(frame, slack, layers, slopes, np.column_stack([others, -errors]))


def _normalised(blocks: list[tuple[Matrix, Array]]) -> tuple[list[Array], Array]:
    """Matrices side by side, their columns times ``2 ** exponents``, as dense floats with rows of about norm 1.

    Also returns the power of two that each row was divided by. Each entry has been rounded at most three times.
    """
    height = blocks[0][0].shape[0]
    parts = []
    tops = np.full(height, np.iinfo(np.int32).min, np.int64)
    for matrix, exponents in blocks:
        fractions, powers = _frexp(matrix.numerators)
        (divisor,), (divisor_power,) = _frexp(np.array([matrix.denominator], object))
        powers += exponents[matrix.columns] - divisor_power
        np.maximum.at(tops, matrix.rows, powers)
        parts.append((matrix, fractions / divisor, powers))
    dense = [np.zeros(matrix.shape) for matrix, _ in blocks]
    for target, (matrix, fractions, powers) in zip(dense, parts, strict=True):
        target[matrix.rows, matrix.columns] = np.ldexp(
            fractions, np.maximum(powers - tops[matrix.rows], int(math.log2(SMALLEST_WEIGHT)))
        )
    squares = sum(np.einsum("ij,ij->i", part, part) for part in dense)
    shifts = np.frexp(np.sqrt(squares))[1] - 1
    return [np.ldexp(part, -shifts[:, None]) for part in dense], np.where(squares > 0, tops + shifts, NO_EXPONENT)


NO_EXPONENT = -(2**20)  # of a neuron that is always zero, whose weights must not set the scale of their rows


def _frexp(integers: Array) -> tuple[Array, Array]:
    """Integers of any size as rounded fractions and powers of two."""
    try:
        shifts, floats = np.zeros(len(integers), np.int64), integers.astype(np.float64)
    except OverflowError:
        shifts = np.maximum(_bit_length(integers).astype(np.int64) - 900, 0)
        floats = (integers >> shifts.astype(object)).astype(np.float64)
    fractions, powers = np.frexp(floats)
    return fractions, powers + shifts


def _by_eights(rows: Array) -> Array:
    """Rows in groups of eight, each stored column by column."""
    groups = -(-len(rows) // 8)
    padded = np.zeros((8 * groups, rows.shape[1]))
    padded[: len(rows)] = rows
    return aligned(padded.reshape(groups, 8, rows.shape[1]).transpose(0, 2, 1))


def aligned(values: Array) -> Array:
    """A copy of float64 values that starts on a cache line."""
    memory = np.zeros(values.size + 8)
    start = -memory.ctypes.data // 8 % 8
    copy = memory[start : start + values.size].reshape(values.shape)
    copy[...] = values
    return copy
