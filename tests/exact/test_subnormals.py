"""Floats are read exactly, even while the processor flushes subnormals to zero."""

from fractions import Fraction

import numpy as np
import pytest

import pspace
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import rational, vector


@pytest.mark.parametrize("kind", ["<f2", "<f4", "<f8", ">f4"])
def test_every_kind_of_float_is_the_number_that_it_stores(kind):
    bits = np.random.default_rng(0).integers(0, 256, (300, int(kind[2])), np.uint8)
    tiny = np.finfo(kind).smallest_subnormal
    values = np.concatenate([bits.view(kind)[:, 0], [0, -0.0, tiny, -5 * tiny]], dtype=kind)
    values = values[np.isfinite(values)]
    truth = [Fraction(float(value)) for value in values]
    assert Matrix.of(values[None]).dense()[0].tolist() == list(vector(values)) == truth


def test_flushing_changes_no_weight():
    torch = pytest.importorskip("torch")
    single, double = np.array([[3]], np.int32).view(np.float32), np.array([[3]], np.int64).view(np.float64)
    python_float, tensor = double.item(), torch.from_numpy(single)
    assert torch.set_flush_denormal(True)
    try:
        read = [Matrix.of(single).dense()[0, 0], *vector(single), *vector(tensor), rational(tensor[0, 0])]
        read += [Matrix.of(double).dense()[0, 0], rational(python_float)]
        counts = pspace.count(pspace.Network.from_layers([(single, [0]), ([[1]], [0])]), "affine").counts
    finally:
        torch.set_flush_denormal(False)
    assert read == [Fraction(3, 2**149)] * 4 + [Fraction(3, 2**1074)] * 2
    assert counts == {"affine": 2}
