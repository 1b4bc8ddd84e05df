"""Resizing of traced tensors, with exact weights. The modes bear ONNX's names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gmpy2 import mpq

from pspace.exact.rationals import Array
from pspace.formats.limits import check_weights
from pspace.formats.tracing.operations import Value, moved, traced
from pspace.formats.tracing.tracer import Tensor
from pspace.support.errors import InputError

_USUAL_CUBIC = mpq(-3, 4)
# Where the new entries k lie among the old ones, from the scale and the two lengths.
COORDINATES: dict[str, Callable[[Array, Any, int, int], Array]] = {
    "align_corners": lambda k, scale, old, new: k * (old - 1) / max(new - 1, 1),
    "asymmetric": lambda k, scale, old, new: k / scale,
    "half_pixel": lambda k, scale, old, new: ((2 * k + 1) / scale - 1) / 2,
    "half_pixel_symmetric": lambda k, scale, old, new: ((2 * k + 1 - new) / scale + old - 1) / 2,
    "pytorch_half_pixel": lambda k, scale, old, new: ((2 * k + 1) / scale - 1) / 2 * int(new > 1),
    "tf_half_pixel_for_nn": lambda k, scale, old, new: (2 * k + 1) / scale / 2,
}
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": lambda place: -(-place // 1),
    "floor": lambda place: place // 1,
    "round_prefer_ceil": lambda place: (2 * place // 1 + 1) // 2,
    "round_prefer_floor": lambda place: -((-2 * place // 1 + 1) // 2),
}


@dataclass(frozen=True)
class Interpolation:
    """How a new entry is made from the old ones around it."""

    mode: str = "linear"  # or "nearest" or "cubic"
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_floor"  # of "nearest"
    cubic: mpq = _USUAL_CUBIC  # the slope of the cubic kernel at 1
    antialias: bool = False  # whether the kernel widens as the tensor shrinks
    exclude_outside: bool = False  # whether entries past an end are left out, or repeat that end
    picks_in_float32: bool = False  # whether "nearest" finds its entries as ONNX runtimes do

    def along(self, x: Value, axis: int, length: int, scale: mpq) -> Value:
        old = x.shape[axis]
        if self.mode == "nearest" and self.picks_in_float32:
            places = COORDINATES[self.coordinates](np.arange(length, dtype="f4"), np.float32(float(scale)), old, length)
        else:
            places = COORDINATES[self.coordinates](np.array([*map(mpq, range(length))]), scale, old, length)
        if self.mode == "nearest":
            picks = ROUNDINGS[self.rounding](places).astype(np.int64)
            return moved(lambda entries: entries.take(picks, axis, mode="clip"), x)
        narrowing = min(scale, mpq(1)) if self.antialias else mpq(1)
        reach = -((-1 if self.mode == "linear" else -2) * int(narrowing.denominator) // int(narrowing.numerator))
        check_weights(x.size // old * length * 2 * reach)
        near = (places // 1).astype(np.int64)[:, None] + np.arange(1 - reach, 1 + reach)
        weights = np.frompyfunc(self._kernel, 1, 1)(abs(near - places[:, None]) * narrowing)
        if self.exclude_outside:
            weights[(near < 0) | (near >= old)] = mpq(0)
        taps = np.moveaxis(traced(x).ids, axis, -1).take(near, -1, mode="clip")
        sums = traced(x).tracer.sums(taps, weights / weights.sum(1, keepdims=True))
        return Tensor(sums.tracer, np.moveaxis(sums.ids, -1, axis))

    def _kernel(self, distance: mpq) -> mpq:
        if self.mode == "linear":
            return max(1 - distance, mpq(0))
        if distance <= 1:
            return ((self.cubic + 2) * distance - self.cubic - 3) * distance * distance + 1
        return self.cubic * (distance - 1) * (distance - 2) ** 2 if distance < 2 else mpq(0)


def resize(x: Value, lengths: Sequence[int], how: Interpolation, scales: Sequence[mpq | None] | None = None) -> Value:
    """`x` with new lengths for its last axes. A scale that is not given is the ratio of the two lengths."""
    if len(lengths) > x.ndim or min(lengths) < 1:
        raise InputError(f"a tensor of shape {x.shape} cannot be resized to {tuple(lengths)}")
    axes = range(x.ndim - len(lengths), x.ndim)
    for axis, length, given in zip(axes, lengths, scales or [None] * len(lengths), strict=True):
        scale = given or mpq(length, x.shape[axis])
        if length != x.shape[axis] or scale != mpq(1):
            check_weights(x.size // x.shape[axis] * length)
            x = how.along(x, axis, length, scale)
    return x
