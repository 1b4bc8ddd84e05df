"""The compiled walk's regions of lower dimension, against brute force and the reference engine."""

import random
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import oracle
import pytest
from gmpy2 import mpq
from networks import random_layers, random_network, using, with_skips_and_slopes
from test_kernel import CUBE, DOMAINS, assert_engines_agree, compiled, listed, with_precise_forms

import pspace
from pspace.geometry.stream import Stream
from pspace.search.kernel import driver
from pspace.search.kernel.arrays import bands_of
from pspace.search.kernel.queries import Kernel, prepare


def all_regions(problem, *limits):
    return listed(Stream(problem, *limits, lower_dimensional=True))


def brute_force(layers, sides):
    """Each pattern's position and dimension, by Fourier-Motzkin elimination."""
    units = [tuple(map(Fraction, row)) for row in np.identity(len(sides) + 1, int).tolist()]
    ends = [
        (unit, end, sign)
        for unit, side in zip(units, sides, strict=False)
        for end, sign in zip(side, (1, -1), strict=True)
    ]
    box = [oracle.combined((sign, -sign * end), (unit, units[-1])) for unit, end, sign in ends if end is not None]
    cells = [(0, oracle.weak(box), units[:-1])]
    for weights, biases in layers[:-1]:
        width = len(weights[0])
        for k, row in enumerate(np.column_stack([weights, biases]).tolist()):
            parents, cells = cells, []
            for position, walls, nodes in parents:
                form = oracle.combined(list(map(Fraction, row)), [*nodes[len(nodes) - k - width :][:width], units[-1]])
                for bit, wall in enumerate([(oracle.negated(form), False), (form, True)]):
                    if oracle.feasible([*walls, wall]):
                        cells.append((2 * position + bit, [*walls, wall], [*nodes, oracle.combined([bit], [form])]))
    for position, walls, _ in cells:
        zero = [oracle.primitive(form) for form, _ in walls if not oracle.feasible([*walls, (form, True)])]
        yield position, len(sides) - np.linalg.matrix_rank(np.array([*zero, [0] * len(units)], float))


@pytest.mark.parametrize("side", [(None, None), (-1, 1), (0, 1), (0, None)])
def test_faces_are_those_of_brute_force(side):
    codimensions = set()
    for seed, (shape, biased) in enumerate(product([(2, 6, 3, 1), (2, 5, 2, 2, 1), (3, 4, 2, 1)], [0, 1])):
        layers = [(weights, biases * biased) for weights, biases in random_layers(shape, seed, "ternary")]
        found = all_regions(compiled(pspace.Network.from_layers(layers), pspace.box([side])))
        assert found == list(brute_force(layers, [side] * shape[0]))
        codimensions |= {shape[0] - dimension for _, dimension in found}
    assert codimensions >= {0, 1, 2}


def faces_by_who_found_them(problem):
    """How many the kernel proves, and how many times it turns to exact arithmetic."""
    kernel, proved, searches = Kernel(problem, prepare(problem)), 0, 0
    for piece in kernel.search(1, 1 << problem.neurons, lower_dimensional=True).pieces():
        proved += (piece[1] < problem.dimension).sum() if isinstance(piece, tuple) else 0
        searches += not isinstance(piece, tuple)
    return proved, searches + kernel.abstentions


def mirrored(shape, seed, kind):
    """Each neuron of the first layer has an opposite, so that both are off on their hyperplane."""
    (weights, biases), *rest = random_layers(shape, seed, kind)
    weights[1::2], biases[1::2] = -weights[::2], -biases[::2]
    return pspace.Network.from_layers([(weights, biases), *rest])


TIED = {
    "ternary": random_network((3, 12, 8, 4, 1), 1, "ternary"),
    "duplicated": random_network((3, 10, 10, 1), 2, "duplicated"),
    "zero-bias": mirrored((3, 8, 6, 1), 0, "zero-bias"),
    "bumps": pspace.build.bumps(3),
}


@pytest.mark.parametrize("domain", ["everywhere", "cube", "huge"])
@pytest.mark.parametrize("name", TIED)
def test_the_kernel_proves_nearly_all_faces_itself(name, domain):
    proved, exact = faces_by_who_found_them(compiled(TIED[name], DOMAINS[domain]))
    assert proved > 20
    assert exact <= proved / 20


@pytest.mark.parametrize("domain", DOMAINS)
def test_faces_of_mirrored_networks(domain):
    for seed, kind in enumerate(["random", "badly-scaled", "zero-bias", "one-ulp"], len(domain)):
        problem = compiled(mirrored((3, 4, 3, 1), seed, kind), DOMAINS[domain])
        assert all_regions(problem) == all_regions(using("reference", problem))


@pytest.mark.parametrize("domain", [None, CUBE])
def test_faces_with_skips_slopes_and_precise_forms(domain):
    for seed in range(3):
        problem = compiled(with_skips_and_slopes(seed), domain)
        expected = all_regions(using("reference", problem))
        assert all_regions(problem) == all_regions(with_precise_forms(compiled(problem.network, domain))) == expected


@pytest.mark.parametrize("domain", ["everywhere", "unit"])
@pytest.mark.parametrize("kind", ["ternary", "zero-bias"])
def test_a_range_may_start_and_stop_at_any_face(kind, domain, monkeypatch):
    monkeypatch.setattr(driver, "FIRST_CAPACITY", 4)  # so that the walk also begins again on its way
    problem = compiled(mirrored((3, 6, 4, 1), 3, kind), DOMAINS[domain])
    expected = all_regions(using("reference", problem))
    faces = [position for position, dimension in expected if dimension < 3]
    for shift in (0, 1):
        ends = [0, *(position + shift for position in sorted(random.Random(shift).sample(faces, 5))), 2**10]
        assert [region for limits in pairwise(ends) for region in all_regions(problem, *limits)] == expected


@pytest.mark.parametrize(("inputs", "proves"), [(30, True), (62, True), (63, False)])
def test_faces_of_wide_boxes(inputs, proves):
    """Sides of the box are pinned as well, and the last has the highest bit that a face can use."""
    rows = np.zeros((5, inputs + 1))
    rows[0, -2:], rows[1, [0, 1, -1]], rows[2] = 1, (1, -1, 2), np.random.default_rng(0).integers(-1, 2, inputs + 1)
    rows[3], rows[4, :3] = -rows[2], 1
    problem = compiled(pspace.Network.from_layers([(rows[:, :-1], rows[:, -1]), ([[1] * 5], [0])]), CUBE)
    found = all_regions(problem)
    assert found == all_regions(using("reference", problem))
    assert {inputs - dimension for _, dimension in found} == {0, 1, 2, 3, 4}
    assert (faces_by_who_found_them(problem)[1] == 0) == proves


def test_a_face_too_thin_for_floats_is_kept():
    for gap, dimensions in [(mpq(1, 2**80), [1]), (0, [0]), (mpq(-1, 2**80), [])]:
        first = [[1, 0], [-1, 0], [0, 1], [0, -1]], [0, 0, -gap, 0]
        found = all_regions(compiled(pspace.Network.from_layers([first, ([[1] * 4], [0])]), CUBE))
        assert [dimension for position, dimension in found if position == 0] == dimensions


@pytest.mark.parametrize("precise", [False, True])
def test_block_sparse_layers(precise):
    """Each group of eight neurons reads another band of the layer before, or nothing."""
    first, (weights, biases), last = random_layers((2, 10, 28, 1), 0, "eight-bit")
    for group, (start, stop) in enumerate([(6, 10), (0, 0), (0, 3), (2, 7)]):
        weights[8 * group : 8 * group + 8] *= (start <= np.arange(10)) & (np.arange(10) < stop)
    problem = compiled(pspace.Network.from_layers([first, (weights, biases), last]), pspace.box([(-0.5, 0.5)]))
    assert bands_of(prepare(problem).layers[1].weights).tolist() == [[6, 10], [0, 0], [0, 3], [2, 7]]
    assert assert_engines_agree(with_precise_forms(problem) if precise else problem).abstentions == 0
