"""Products in floats that are exact modulo a prime, or enclosed, against exact arithmetic."""

import numpy as np
import pytest
from gmpy2 import mpq

from pspace.exact.enclosure import Enclosure
from pspace.exact.matrix import Matrix
from pspace.exact.products import enclosing, modulo


@pytest.mark.parametrize("prime", [2097143, 67108859, (1 << 30) - 35])
@pytest.mark.parametrize("terms", [1, 7, 8, 9, 8191, 8193])
def test_the_largest_sums_of_residues_are_not_rounded(prime, terms):
    weight, value = prime // 2 - 1 | 1, prime // 2 + 1 | 1
    (found,) = modulo(Matrix.of([[weight] * terms]), prime)(np.full((terms, 1), float(value)))[0]
    assert (int(found) - terms * weight * value) % prime == 0


@pytest.mark.parametrize("scale", ["1/3", "1e-160", "1e-330", "1e310"])
def test_a_product_is_enclosed(scale):
    generator = np.random.default_rng(0)
    weights = generator.integers(-999, 999, (30, 40)).astype(object) * mpq(scale)
    for matrix in (Matrix.of(weights), Matrix.of(weights * (generator.random(weights.shape) < 0.05))):
        values = generator.normal(size=(40, 4)) * [1, 1, 1e-200, 1e200]
        errors = abs(values) * [0, 2**-20, 0, 0]
        found = enclosing(matrix)(Enclosure(values, errors))
        true = matrix.dense() @ sum(np.vectorize(mpq, otypes=[object])(each) for each in (values, errors))
        assert ((found.lower <= true) & (true <= found.upper)).all()
        assert scale != "1/3" or (found.errors[:, 0] < 1e-8).all()
