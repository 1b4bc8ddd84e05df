"""Small seeded convolutional networks of many shapes, and slices through images."""

from fractions import Fraction
from unittest import mock

import numpy as np

import pspace
from pspace.exact import fixed_point
from pspace.formats.tracing import operations as ops
from pspace.formats.tracing import tracer, windows
from pspace.formats.tracing.windows import Window
from pspace.search.folding import fold, worth

BODIES = ["plain", "residual", "pooled", "averaged", "grouped", "linear", "concatenated", "leaky"]
WEIGHTS = ["float32", "ternary", "thirds", "no-bias", "badly-scaled"]
SHAPE, WIDE_SHAPE = (1, 2, 4, 4), (1, 4, 4, 4)


def convolutional(body, weights, seed, *, operators=True, shape=SHAPE):
    """With `operators`, each convolution is kept as one, however small. Otherwise each is written out."""
    generator = np.random.default_rng(seed)

    def numbers(*shape):
        if weights in ("ternary", "thirds"):
            whole = generator.integers(-1, 2, shape)
            return whole if weights == "ternary" else whole.astype(object) * Fraction(1, 3)
        values = (generator.normal(size=shape) / 2).astype(np.float32)
        if weights == "badly-scaled":
            values *= 10.0 ** generator.integers(-12, 3, shape[:1] + (1,) * (len(shape) - 1))
        return values

    def convolve(x, filters, size=3, groups=1, **window):
        window = Window((size, size), **{"pads": [(size // 2, size // 2)] * 2} | window)
        bias = None if weights == "no-bias" else numbers(filters)
        return windows.convolve(x, numbers(filters, x.shape[1] // groups, size, size), bias, window, groups)

    def scaled(x):
        return ops.multiply(x, numbers(x.shape[1], 1, 1))

    with mock.patch.object(tracer, "LARGE_CONVOLUTION", 0 if operators else np.inf):
        (x,) = (recorder := tracer.Tracer([shape])).inputs
        x = ops.rectify(convolve(x, 2), np.array(0.125 if body == "leaky" else 0))
        if body == "residual":
            x = ops.rectify(ops.add(x, scaled(convolve(ops.rectify(scaled(convolve(x, 1))), 2))))
        elif body == "pooled":
            x = windows.max_pool(x, Window((2, 2), (2, 2)))
        elif body == "averaged":
            x = windows.average_pool(convolve(x, 2), Window((3, 3), pads=[(1, 0), (1, 0)]), False)
        elif body == "grouped":
            x = ops.rectify(convolve(ops.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], mode="edge"), 2, groups=2, pads=None))
        elif body == "linear":
            x = convolve(scaled(x), 3, 1)
        elif body == "concatenated":
            x = ops.concatenate(
                [x, ops.rectify(convolve(x, 1, dilations=(2, 2), pads=[(2, 2)] * 2)), *recorder.inputs], 1
            )
        x = ops.rectify(convolve(x, 2, strides=(2, 2)), np.array(-0.5 if body == "leaky" else 0))
        last = convolve(x, 2, 1) if body == "linear" else x
        return recorder.network([ops.matmul(ops.reshape(last, (-1,)), numbers(last.size, 2))])


def images(seed, count, *, flat=False):
    """If `flat`, each is of one shade but for a corner, and the first is black there."""
    generator = np.random.default_rng(seed)
    found = generator.integers(0, 17, (count, *SHAPE[1:])) / 16
    if flat:
        found[:, :, 1:] = found[:, :, :, 1:] = np.arange(count)[:, None, None, None] % 2 / 2
        found[:, 0, 0, 0] += np.arange(count) ** 2
    return found.reshape(count, -1)


def image_slice(seed, dimension, side, *, flat=False):
    return pspace.through(images(seed, dimension + 1, flat=flat), [(0, side)])


def image_ball(seed, radius, *, flat=False):
    """Around an image of the `WIDE_SHAPE`, and clipped, so that its sides have several lengths."""
    image = np.concatenate(images(seed, 2, flat=flat)).astype(object) + Fraction(1, 255)
    lows = [Fraction(shade) - Fraction(radius) / (1 + 2 * (place % 5 == 0)) for place, shade in enumerate(image)]
    return pspace.box([(low, Fraction(shade) + Fraction(radius)) for low, shade in zip(lows, image, strict=True)])


def fold_small_networks(monkeypatch, *, again=False, coarsely=False):
    """Folding `again` cuts any cell with more than a few open units. Folding `coarsely` leaves large doubts."""
    monkeypatch.setattr(worth, "LARGE_CONVOLUTIONAL", 0)
    monkeypatch.setattr(worth, "LARGE_WIDE", 0)
    if again:
        monkeypatch.setattr(fold, "MOST_VARIABLES", 10)
        monkeypatch.setattr(fold, "CUTS", 2)
    if coarsely:
        monkeypatch.setattr(fold, "MOST_BITS", 6)
        monkeypatch.setattr(fixed_point, "EXACT_BONUS", 0)
