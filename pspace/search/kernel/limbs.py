"""The early layers of a deep network in fixed point: how many limbs each needs, and its weights in those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.search.kernel.arrays import in_groups
from pspace.search.kernel.jit.machine import STRIP

TOLERABLE_ERROR = 1e-6  # of the last layer's forms, without limbs. With them, it is to be a hundred times less
WANTED_BITS = 27
HEADROOM = 10  # the bits by which a form may exceed those of the samples
MORE_HEADROOM, MORE_BITS = 20, 46  # for each step of `precise`
LEAST_BOUND = 2.0**-100  # on a weight that is not zero, so that its product with an error does not underflow
SAMPLES = 3


@dataclass(frozen=True)
class ScaledLayer:
    """A layer's exact weights. An entry is to be multiplied by 2 ** (its source's exponent - its neuron's)."""

    direct: Matrix
    tables: list[Matrix]  # of integers, on sources that are on, and then off, if any of those leaks
    floats: Array  # the scaled tables
    exponents: Array
    sources: slice
    doubts: Array  # how far each scaled neuron may be from what these weights make it


@dataclass(frozen=True)
class LimbLayer:
    """For a `layout.LayerLimbs`."""

    count: int
    direct: Array
    weights: Array
    digits: Array
    lengths: Array
    scalars: dict[str, float]


def planned_bits(reads: Sequence[Matrix], slack: float, precise: int) -> tuple[list[int], float]:
    """For each of the first layers that need limbs, its bits after the point. Also the last layer's likely error."""
    # How much faster than the forms their error bounds grow, for weights of random sign with half the neurons on.
    growth = np.cumsum([math.log2(max(read.size / read.shape[0] / math.pi, 1)) / 2 for read in reads[::-1]])[::-1]
    errors = slack * np.exp2(np.minimum(growth, 200))
    count = len(reads) if precise else int((errors > TOLERABLE_ERROR / 100).sum()) * (errors[0] > TOLERABLE_ERROR)
    bits = WANTED_BITS + MORE_BITS * precise + growth[:count] * max(precise, 1)
    return [*map(math.ceil, bits)], float(errors[count:].max(initial=0))


class Samples:
    """Forms at a few points, in plain floats. They only set the scale at which limbs are cut."""

    def __init__(self, neurons: int, size: int) -> None:
        self._points = np.cos(np.outer(np.arange(1, SAMPLES + 1), np.arange(size)) * 2.4)
        self._outputs = np.zeros((SAMPLES, neurons, size))

    def shift_for(self, direct: Array, weights: Array, slopes: Array, sources: slice) -> int:
        """The power of two by which to divide the next layer, so that its forms keep a norm of about 1."""
        forms = direct + np.einsum("ij,sjk->sik", weights, self._outputs[:, sources])
        shift = min(max(math.frexp(abs(forms).sum(axis=2).max())[1] - 2, -1), 2)
        gains = np.where(np.einsum("sik,sk->si", forms, self._points) > 0, 1, slopes) * 2.0**-shift
        self._outputs[:, sources.stop : sources.stop + len(direct)] = forms * gains[:, :, None]
        return shift


def headroom_of(precise: int) -> int:
    return HEADROOM + MORE_HEADROOM * precise


def in_limbs(layers: list[ScaledLayer], bits: list[int], exponents: Array, headroom: int) -> list[LimbLayer] | None:
    """None if a weight is too large for a limb. `exponents` are those of all neurons."""
    shifts = [
        [exponents[layer.sources][table.columns] - layer.exponents[table.rows] for table in layer.tables]
        for layer in layers
    ]
    tops = [max(math.frexp(abs(layer.floats).max(initial=0) * 1.001)[1] + 1, 0) for layer in layers]  # above weights
    spans = [top - min(int(each.min(initial=0)) for each in own) for top, own in zip(tops, shifts, strict=True)]
    terms = [int(np.count_nonzero(layer.floats[0], axis=1).max()) for layer in layers]
    size = layers[0].direct.shape[1]
    for width in range(25, 0, -1):  # of a limb, in bits. A float32 holds any such
        guards = -(-53 // width)  # the places below the last limb that matter to a tail
        lost = [math.log2(size * _lost(each, 2, top)) for each, top in zip(terms, tops, strict=True)]
        needs = [max(math.ceil((headroom + own + each) / width), 1) for own, each in zip(bits, lost, strict=True)]
        counts = np.maximum.accumulate(needs[::-1])[::-1].tolist()  # so that a source has all that its readers need
        planes = [min(count + guards, -(-span // width)) for count, span in zip(counts, spans, strict=True)]
        if max(each * own for each, own in zip(terms, planes, strict=True)) << 2 * width - 2 <= 2**52:
            break
    if max(tops) >= width:
        return None
    fixed, neuron_counts = [], np.repeat(counts, [len(layer.exponents) for layer in layers])
    for layer, own, count, top, length, most in zip(layers, shifts, counts, tops, planes, terms, strict=True):
        height, point = len(layer.exponents), width * count - headroom
        shift = point + width * guards - layer.exponents[layer.direct.rows]
        limbs = _digits(layer.direct, shift, count + guards, width)
        tails = sum(limbs[count + k] * 2.0 ** (-width * (k + 1)) for k in reversed(range(guards)))
        has_terms = np.bincount(layer.direct.rows, minlength=height) > 0
        with np.errstate(over="ignore"):
            errors = has_terms * LEAST_BOUND + np.ldexp(layer.doubts, point)
        tables = [
            _digits(table, each + width * length - top, length, width)
            for table, each in zip(layer.tables, own, strict=True)
        ]
        digits = np.stack(tables, axis=1, dtype=np.float32)
        lengths = (digits.any(axis=2) * np.arange(1, length + 1)[:, None, None]).max(axis=0, initial=0)
        read = int(neuron_counts[layer.sources].max(initial=count))
        sizes = np.maximum(np.ldexp(abs(layer.floats), width * (count - neuron_counts[layer.sources])), LEAST_BOUND)
        scalars = {
            "read": read,
            "levels": min(count + guards, read + max(length - 1, 0)),
            "base": 2.0**width,
            "weight_unit": 2.0 ** (top - width),
            "first_unit": 2.0 ** (headroom - width),
            "last_unit": 2.0 ** -min(point, 500),
            "lost": size * _lost(most, length, top),
        }
        direct = np.column_stack([errors, tails, np.zeros((height, 2)), *limbs[:count]])
        direct, weights, digits = (in_groups(each, STRIP) for each in (direct, sizes * np.sign(layer.floats), digits))
        fixed.append(LimbLayer(count, direct, weights, digits, lengths, scalars))
    return fixed


def _lost(terms: int, planes: int, top: int) -> float:
    """What one coordinate of a sum loses, in the last limb's unit: a small part of all that adds up to its tail."""
    return (2 + terms * (planes + 3) * 2.0 ** (top - 2)) * (terms + 48) * 2.0**-55


def _digits(matrix: Matrix, shifts: Array, count: int, width: int) -> Array:
    """The entries times 2 ** shifts, rounded down, as dense digits of either sign. The most significant comes first."""
    half = 1 << width - 1
    rest = (matrix.numerators << np.maximum(shifts, 0).astype(object)) >> np.maximum(-shifts, 0).astype(object)
    rest = rest if matrix.denominator == 1 else rest // matrix.denominator
    digits = np.zeros((count, len(rest)))
    for place in range(count - 1, -1, -1):
        if (place + 1) * width < 62:
            rest = rest.astype(np.int64, copy=False)
        rest = rest + half
        digits[place], rest = (rest & 2 * half - 1) - half if place else rest - half, rest >> width
    return np.asarray(matrix.spread(digits))
