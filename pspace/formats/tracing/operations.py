"""Exact arithmetic and activations on traced tensors and constants, with NumPy's broadcasting."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array, vector
from pspace.formats.limits import check_weights
from pspace.formats.tracing.floats import converted
from pspace.formats.tracing.tracer import Tensor, Tracer, finite
from pspace.support.errors import InputError

Value: TypeAlias = Tensor | Array
Pads: TypeAlias = Sequence[Sequence[int]]  # (before, after) for each axis

ZERO, UNIT, MINUS_ONE = np.array(0), np.array(1), np.array(-1)
HALF, SIXTH = np.array(mpq(1, 2), object), np.array(mpq(1, 6), object)


def traced(value: Value) -> Tensor:
    if not isinstance(value, Tensor):
        raise InputError("it is applied to a constant, which is not supported; fold the model's constants first")
    return value


def constant(value: Value) -> Array:
    if isinstance(value, Tensor):
        raise InputError("one of its operands depends on the input, and is supported only as a constant")
    return np.asarray(value)


def exact(value: Value) -> Array:
    """A constant in a form whose arithmetic does not round. Integers, as in shapes, stay what they are."""
    values = finite(constant(value))
    return values if values.dtype.kind in "iu" else np.fromiter(vector(values), object).reshape(values.shape)


def moved(move: Callable[..., Any], *values: Value) -> Value:
    """The result of a NumPy function that only moves, copies or drops entries."""
    check_weights(sum(value.size for value in values))
    tracer = _tracer_of(values)
    result = np.asarray(move(*(_joinable(values) if tracer is None else map(tracer.ids_of, values))))
    check_weights(result.size)
    return result if tracer is None else Tensor(tracer, result)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    return moved(lambda entries: entries.reshape(shape), x)


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    return moved(lambda entries: entries.transpose(axes), x)


def moveaxis(x: Value, source: int, destination: int) -> Value:
    return moved(lambda entries: np.moveaxis(entries, source, destination), x)


def concatenate(values: Sequence[Value], axis: int) -> Value:
    return moved(lambda *parts: np.concatenate(parts, axis), *values)


def along(x: Value, axis: int, rank: int) -> Value:
    """`x` shaped so that it broadcasts against a tensor of some rank from `axis` on."""
    return reshape(x, x.shape + (1,) * (rank - axis % rank - x.ndim))


def pad(x: Value, pads: Pads, value: Value = ZERO, mode: str = "constant") -> Value:
    """Padding in one of `numpy.pad`'s modes. A negative amount crops."""
    kept = tuple(slice(max(-a, 0), max(length + min(b, 0), 0)) for length, (a, b) in zip(x.shape, pads, strict=True))
    added = [(max(before, 0), max(after, 0)) for before, after in pads]
    check_weights(math.prod(length + sum(both) for length, both in zip(x.shape, added, strict=True)))

    def padded(entries: Array, filler: Array) -> Any:
        if mode != "constant":
            return np.pad(entries[kept], added, mode)  # type: ignore[call-overload]
        return np.pad(entries[kept].astype(np.result_type(entries, filler)), added, constant_values=filler.reshape(()))

    return moved(padded, x, value)


def add(*terms: Value) -> Value:
    check_weights(len(terms) * math.prod(np.broadcast_shapes(*(term.shape for term in terms))))
    tracer = _tracer_of(terms)
    if tracer is None:
        return np.asarray(reduce(np.add, map(exact, terms)))
    return tracer.sums(np.stack(np.broadcast_arrays(*map(tracer.ids_of, terms)), -1))


def subtract(a: Value, b: Value) -> Value:
    return add(a, negative(b))


def negative(x: Value) -> Value:
    return multiply(x, MINUS_ONE)


def multiply(a: Value, b: Value) -> Value:
    if isinstance(b, Tensor):
        a, b = b, a
    if isinstance(a, Tensor):
        factor = _factor(b)
        return a if not factor.ndim and factor == 1 else a.tracer.sums(a.ids[..., None], factor[..., None])
    check_weights(math.prod(np.broadcast_shapes(a.shape, b.shape)))
    return np.asarray(exact(a) * exact(b))


def divide(a: Value, b: Value) -> Value:
    divisor = exact(_factor(b)).astype(object)
    if not divisor.all():
        raise InputError("it divides by zero")
    return multiply(a, np.asarray(mpq(1) / divisor, object))


def matmul(a: Value, b: Value) -> Value:
    """The matrix product, as `numpy.matmul` has it."""
    inner = b.shape[-2:][0]
    if a.shape[-1] != inner:
        raise InputError(f"the shapes {a.shape} and {b.shape} do not chain")
    if a.ndim > 1 and b.ndim > 1:
        a, b = reshape(a, (*a.shape[:-1], 1, inner)), reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return dot(a, moveaxis(b, -2, -1) if b.ndim > 1 else b)


def dot(a: Value, b: Value) -> Value:
    """The sums of products along the last axis. The other axes broadcast."""
    if isinstance(b, Tensor):
        a, b = b, a
    if isinstance(a, Tensor):
        return a.tracer.sums(a.ids, _factor(b))
    return total(multiply(a, b), [-1])


def dense(x: Value, kernel: Value, bias: Value | None) -> Value:
    """``x @ kernel + bias``."""
    return matmul(x, kernel) if bias is None else add(matmul(x, kernel), bias)


def total(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    """The sum along some axes, or along all."""
    rows = _gathered(x, axes, keep)
    return rows.tracer.sums(rows.ids) if isinstance(rows, Tensor) else np.asarray(exact(rows).sum(-1))


def mean(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    sums = total(x, axes, keep)
    return divide(sums, np.array(x.size // sums.size))


def largest(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    rows = traced(_gathered(x, axes, keep))
    return pooled(rows.tracer, rows.ids)


def smallest(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    return negative(largest(negative(x), axes, keep))


def rectify(x: Value, slopes: Value = ZERO) -> Value:
    """`x` where it is positive, and ``slopes * x`` elsewhere: one neuron for each entry."""
    if isinstance(x, Tensor):
        return x.tracer.neurons(x, constant(slopes))
    return np.where(exact(x) > 0, exact(x), constant(multiply(x, slopes)))


def maximum(*values: Value) -> Value:
    """One unit for three or more. Else from left to right, ``max(a, b) = b + relu(a - b)``, with a constant as b."""
    tracer = _tracer_of(values)
    if tracer and len(values) > 2 and not tracer.relus_only:
        check_weights(len(values) * math.prod(np.broadcast_shapes(*(value.shape for value in values))))
        return tracer.maxima(np.stack(np.broadcast_arrays(*map(tracer.ids_of, values)), -1))

    def larger(a: Value, b: Value) -> Value:
        a, b = (a, b) if isinstance(a, Tensor) else (b, a)
        return add(b, rectify(subtract(a, b)))

    return reduce(larger, values)


def minimum(*values: Value) -> Value:
    return negative(maximum(*map(negative, values)))


def clip(x: Value, lo: Value | None, hi: Value | None) -> Value:
    """``lo + relu(x - lo) - relu(x - hi)``, in one layer. An end that is None or infinite has no neuron."""
    lo = None if lo is None or (constant(lo) == -math.inf).all() else lo
    hi = None if hi is None or (constant(hi) == math.inf).all() else hi
    if hi is None:
        return x if lo is None else maximum(x, lo)
    if lo is None:
        return minimum(x, hi)
    lo = minimum(lo, hi)
    both = rectify(moved(lambda *ends: np.stack(np.broadcast_arrays(*ends)), subtract(x, lo), subtract(x, hi)))
    return add(lo, moved(lambda ends: ends[0], both), negative(moved(lambda ends: ends[1], both)))


def hard_sigmoid(x: Value, slope: Value = SIXTH, offset: Value = HALF) -> Value:
    """``slope * x + offset``, clipped to lie between 0 and 1."""
    return clip(add(multiply(x, slope), offset), ZERO, UNIT)


def pooled(tracer: Tracer, taps: Array) -> Tensor:
    """The maximum along the last axis of some ids. As ReLUs, neighbours meet in pairs, and each round is one layer."""
    sizes = (taps >= 0).sum(-1)
    if not sizes.all():
        raise InputError("one of its windows holds only padding")
    if (sizes > 2).any() and not tracer.relus_only:
        return tracer.maxima(taps)
    while taps.shape[-1] > 1:
        taps = np.pad(taps, [(0, 0)] * (taps.ndim - 1) + [(0, taps.shape[-1] % 2)], constant_values=-1)
        a, b = taps[..., 0::2], taps[..., 1::2]
        played = (a >= 0) & (b >= 0)
        taps = np.maximum(a, b)
        taps[played] = traced(maximum(Tensor(tracer, a[played]), Tensor(tracer, b[played]))).ids
    return Tensor(tracer, taps[..., 0])


def squash(x: Value, name: str, axis: int | Sequence[int] | None = -1) -> Value:
    """A Sigmoid, a Tanh, or a Softmax along some axes or all. It is set aside if nothing reads it."""
    axes = range(x.ndim) if axis is None or not x.ndim else {int(each) % x.ndim for each in np.ravel(axis)}
    return traced(x).tracer.squashed(traced(x), name, tuple(axes))


def batch_normalization(
    x: Value, scale: Value | None, shift: Value | None, center: Value, variance: Value, epsilon: Value, axis: int
) -> Value:
    traced(x).tracer.note("BatchNormalization: each 1 / sqrt(variance + epsilon) is rounded once, to float64")
    spread = constant(add(variance, epsilon))
    if (spread <= 0).any():
        raise InputError(f"a variance plus epsilon is {float(spread.min())}, and must be positive")
    gain: Value = np.array([nearest_root(1 / mpq(square)) for square in spread.flat]).reshape(spread.shape)
    gain = gain if scale is None else multiply(gain, scale)
    offset = subtract(ZERO if shift is None else shift, multiply(center, gain))
    return add(multiply(x, along(gain, axis, x.ndim)), along(offset, axis, x.ndim))


def nearest_root(square: mpq) -> float:
    """The float nearest to the square root."""
    top, bottom = int(square.numerator), int(square.denominator)
    shift = 64 + bottom.bit_length()
    root = math.isqrt((top << 2 * shift) // bottom)
    # The root has over 64 bits, so half a unit rounds as any other remainder would.
    return (2 * root + (root * root * bottom != top << 2 * shift)) / (2 << shift)


def _factor(value: Value) -> Array:
    if isinstance(value, Tensor):
        raise InputError("a product or quotient by a number that depends on the input is not piecewise linear")
    return np.asarray(value)


def _gathered(x: Value, axes: Sequence[int] | None, keep: bool) -> Value:
    """`x` with the entries along `axes` in a new last axis."""
    chosen = sorted({range(x.ndim)[axis] for axis in axes}) if axes else list(range(x.ndim))
    others = [axis for axis in range(x.ndim) if axis not in chosen]
    shape = [x.shape[axis] if axis in others else 1 for axis in (range(x.ndim) if keep else others)]
    return reshape(transpose(x, others + chosen), [*shape, -1])


def _joinable(constants: Sequence[Value]) -> list[Array]:
    """Constants that NumPy can join without widening a float32 itself, which may flush a subnormal to zero."""
    arrays = [*map(constant, constants)]
    if np.result_type(*arrays) == np.float32:
        return arrays
    return [converted(array, float) if array.dtype == np.float32 else array for array in arrays]


def _tracer_of(values: Sequence[Value]) -> Tracer | None:
    return next((value.tracer for value in values if isinstance(value, Tensor)), None)
