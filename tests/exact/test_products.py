"""Products and quotients that take short cuts through machine words or limbs, against Python's integers."""

import random

import numpy as np
import pytest

from pspace.exact.limbs import dense_product
from pspace.exact.matrix import Matrix, inverse, quotient


def integers(seed, shape, bits):
    generator = random.Random(seed)
    choices = [0, -(2**bits), 2**bits - 1, *(generator.randrange(-(2**bits), 2**bits) for _ in range(9))]
    return np.array(generator.choices(choices, k=shape[0] * shape[1]), object).reshape(shape)


@pytest.mark.parametrize("bits", [(1, 1), (15, 15), (16, 62), (63, 64), (300, 37)])
def test_a_dense_product_is_exact(bits):
    first, second = integers(0, (4, 3000), bits[0]), integers(1, (3000, 5), bits[1])
    first[0], second[:, 0] = -(2 ** bits[0]), -(2 ** bits[1])
    assert (dense_product(first, second) == first @ second).all()


def test_a_quotient_is_a_product_with_the_inverse():
    rows, square = integers(0, (6, 4), 70), Matrix.over(integers(1, (4, 4), 70), 3)
    rows[[0, 3]] = 0
    for each in (Matrix.over(rows, 7), Matrix.over(0 * rows, 1)):
        assert (quotient(each, square).dense() == (each @ inverse(square)).dense()).all()


@pytest.mark.parametrize("bits", [20, 60, 61, 62, 63])
def test_machine_words_never_overflow(bits):
    exact = integers(0, (70, 70), bits)

    def words(denominator):
        return Matrix.over(exact.astype(np.int64), denominator)

    blocks = [(0, 0, words(denominator)) for denominator in (1, 1, 2)]
    assert (Matrix.assemble(exact.shape, blocks).dense_numerators() == 5 * exact).all()
    assert (words(1).cleared(5).dense_numerators() == 5 * exact).all()
    merged = words(1) @ Matrix.selection(np.arange(70) // 35, 2)
    assert (merged.dense_numerators() == exact.reshape(70, 2, 35).sum(axis=2)).all()
