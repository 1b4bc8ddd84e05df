"""Convolution and pooling on traced tensors whose axes are batch, channels and then space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq
from numpy.lib.stride_tricks import sliding_window_view

from pspace.exact.rationals import Array
from pspace.formats.limits import check_weights
from pspace.formats.tracing.operations import (
    Pads,
    Value,
    add,
    along,
    constant,
    moveaxis,
    pad,
    pooled,
    reshape,
    traced,
)
from pspace.formats.tracing.tracer import Tensor
from pspace.support.errors import InputError

_PADDING, _OVERHANG = -1, -2


@dataclass(frozen=True)
class Window:
    """How a kernel slides. `pads` may also be "SAME_UPPER" or "SAME_LOWER", for where an odd one goes."""

    kernel: Sequence[int]
    strides: Sequence[int] | None = None
    dilations: Sequence[int] | None = None
    pads: Pads | str | None = None
    ceil: bool = False  # whether a last window may hang over the end

    def steps(self, shape: Sequence[int]) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
        """The strides, the dilations and the lengths that the kernel spans, over a tensor of some shape."""
        rank = len(self.kernel)
        strides, dilations = self.strides or [1] * rank, self.dilations or [1] * rank
        if len(shape) != 2 + rank or min(*self.kernel, *strides, *dilations) < 1:
            raise InputError(f"a kernel of shape {tuple(self.kernel)} cannot slide over a tensor of shape {shape}")
        spans = [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, dilations, strict=True)]
        return strides, dilations, spans

    def taps(self, ids: Array) -> Array:
        """The ids under the kernel, in a last axis, for each batch, channel and position."""
        strides, dilations, spans = self.steps(ids.shape)
        pads, overhangs = [(0, 0), (0, 0)], [(0, 0), (0, 0)]
        for axis, (length, span, stride) in enumerate(zip(ids.shape[2:], spans, strides, strict=True)):
            before, after = self._pads(axis, length, span, stride)
            room = before + length + after - span
            overhang = -room % stride if self.ceil else 0
            pads.append((before, after))
            overhangs.append((0, overhang if room + overhang < before + length else 0))
        check_weights(math.prod(n + sum(a) + sum(b) for n, a, b in zip(ids.shape, pads, overhangs, strict=True)))
        padded = np.pad(np.pad(ids, pads, constant_values=_PADDING), overhangs, constant_values=_OVERHANG)
        views = sliding_window_view(padded, (1, 1, *spans))
        taps = views[tuple(slice(None, None, step) for step in (1, 1, *strides, 1, 1, *dilations))]
        check_weights(taps.size)
        return taps.reshape(*taps.shape[: ids.ndim], -1)

    def _pads(self, axis: int, length: int, span: int, stride: int) -> Sequence[int]:
        if not isinstance(self.pads, str):
            return self.pads[axis] if self.pads else (0, 0)
        needed = max((length - 1) // stride * stride + span - length, 0)
        halves = needed // 2, needed - needed // 2
        return halves if self.pads == "SAME_UPPER" else halves[::-1]


def convolve(x: Value, weights: Value, bias: Value | None, window: Window, groups: int) -> Value:
    """`weights` has the axes filters, channels of one group, and then the kernel's."""
    source, filters = traced(x), constant(weights)
    taps = window.taps(source.ids)
    batch, channels, *space, _ = taps.shape
    if channels != groups * filters.shape[1] or len(filters) % groups or tuple(window.kernel) != filters.shape[2:]:
        raise InputError(f"weights of shape {filters.shape} in {groups} groups do not fit a tensor of shape {x.shape}")
    by_position = taps.reshape(batch, groups, channels // groups, math.prod(space), -1).transpose(1, 0, 3, 2, 4)
    sums = source.tracer.convolution(
        by_position.reshape(groups, 1, batch * math.prod(space), -1),
        filters.reshape(groups, len(filters) // groups, 1, -1),
    )
    result = moveaxis(reshape(sums, (len(filters), batch, *space)), 0, 1)
    return result if bias is None else add(result, along(bias, 1, result.ndim))


def convolve_transposed(
    x: Value, weights: Value, bias: Value | None, window: Window, groups: int, output_padding: Sequence[int] = ()
) -> Value:
    """`weights` has the axes channels, filters of one group, and then the kernel's.

    The window's pads are amounts that are cut off the result, and `output_padding` lengthens it at the far end.
    """
    source, filters = traced(x), constant(weights)
    strides, dilations, spans = window.steps(x.shape)
    if len(filters) != x.shape[1] or len(filters) % groups or isinstance(window.pads, str):
        raise InputError(f"weights of shape {filters.shape} in {groups} groups do not fit a tensor of shape {x.shape}")
    # It is the plain convolution, by the mirrored kernel, of the entries spread a stride apart.
    shape = [*x.shape[:2], *((length - 1) * stride + 1 for length, stride in zip(x.shape[2:], strides, strict=True))]
    check_weights(math.prod(shape))
    spread = np.full(shape, _PADDING)
    spread[tuple(slice(None, None, step) for step in (1, 1, *strides))] = source.ids
    cuts, extras = window.pads or [(0, 0)] * len(spans), output_padding or [0] * len(spans)
    ends = [(0, 0), (0, 0)]
    ends += [(span - 1 - a, span - 1 - b + extra) for span, (a, b), extra in zip(spans, cuts, extras, strict=True)]
    padded = pad(Tensor(source.tracer, spread), np.maximum(ends, 0).tolist(), Tensor(source.tracer, np.array(_PADDING)))
    mirrored = np.flip(filters, tuple(range(2, filters.ndim))).reshape(groups, -1, *filters.shape[1:]).swapaxes(1, 2)
    mirrored = mirrored.reshape(-1, *mirrored.shape[2:])
    cropped = pad(padded, np.minimum(ends, 0).tolist())
    return convolve(cropped, mirrored, bias, Window(window.kernel, None, dilations), groups)


def max_pool(x: Value, window: Window) -> Value:
    return pooled(traced(x).tracer, window.taps(traced(x).ids))


def average_pool(x: Value, window: Window, count_padding: bool) -> Value:
    taps = window.taps(traced(x).ids)
    counts = (taps[0, 0] > (_OVERHANG if count_padding else _PADDING)).sum(-1, keepdims=True)
    if not counts.all():
        raise InputError("one of its windows holds only padding")
    return traced(x).tracer.sums(taps, mpq(1) / counts.astype(object))
