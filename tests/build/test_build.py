import itertools
import math
import random

import numpy as np
import pytest
from gmpy2 import mpq
from networks import SMALL_CASES, random_network, small_case
from questions import tangled_network

import pspace
from pspace import build

CASES = {case["name"]: case for case in SMALL_CASES}
SIX = ["activation", "proper", "convex", "open-connected", "closed-connected", "affine"]


def counted(network, name):
    return pspace.count(network, [name], engine="reference", jobs=1).counts[name]


def random_formula(seed):
    """With repeated literals, tautologies, and now and then an empty clause."""
    generator = random.Random(seed)
    n = generator.randint(2, 3)
    sizes = generator.choices([0, 1, 2, 3, 4], [1, 10, 14, 6, 2], k=generator.randint(0, 6))
    literals = [*range(-n, 0), *range(1, n + 1)]
    return build.Formula(n, tuple(tuple(generator.choices(literals, k=size)) for size in sizes))


def models(formula):
    return [
        values
        for values in itertools.product([0, 1], repeat=formula.variables)
        if all(any(values[abs(k) - 1] == (k > 0) for k in clause) for clause in formula.clauses)
    ]


def test_the_formulas_cover_every_kind():
    formulas = [random_formula(seed) for seed in range(24)]
    clauses = [clause for formula in formulas for clause in formula.clauses]
    assert {bool(models(formula)) for formula in formulas} == {True, False}
    assert () in clauses
    assert any(len(set(clause)) < len(clause) for clause in clauses)
    assert any(-k in clause for clause in clauses for k in clause)


@pytest.mark.parametrize("seed", range(24))
def test_sat_has_several_regions_just_when_satisfiable(seed):
    formula = random_formula(seed)
    network = build.sat(formula)
    assert (counted(network, "affine") > 1) == bool(models(formula))
    assert [x for x in itertools.product([0, 1], repeat=formula.variables) if network(x)[0] > 0] == models(formula)


@pytest.mark.parametrize("seed", range(12))
def test_sat_with_any_threshold_and_depth(seed):
    formula, k, depth = random_formula(seed), 1 + seed % 4, 2 + seed % 3
    network = build.sat(formula, k=k, depth=depth)
    assert len(network.hidden) == depth
    for count in pspace.count(network, ["affine", "open-connected"], engine="reference", jobs=1).counts.values():
        assert count > k if models(formula) else count == k


@pytest.mark.parametrize(
    ("clauses", "satisfiable"), [([], True), ([[]], False), ([[1]], True), ([[1], [-1]], False), ([[1, -1]], True)]
)
def test_sat_with_under_two_variables(clauses, satisfiable):
    assert (counted(build.sat(clauses), "affine") > 1) == satisfiable


@pytest.mark.parametrize("seed", range(24))
def test_sharp_sat_counts_the_models(seed):
    formula, depth = random_formula(seed), 3 + seed % 2
    network = build.sharp_sat(formula, depth=depth)
    assert len(network.hidden) == depth
    assert counted(network, "open-connected") == 1 + len(models(formula)) * 2**formula.variables


@pytest.mark.parametrize(("n", "epsilon", "count"), [(1, "1/4", 7), (2, "1/4", 17), (2, 0.49, 17), (3, "1/10", 65)])
def test_bumps(n, epsilon, count):
    assert counted(build.bumps(n, epsilon=epsilon), "open-connected") == count


def test_bumps_share_closed_regions():
    assert counted(build.bumps(2), "closed-connected") == 13


def test_bumps_fall_with_the_distance_to_a_corner():
    network = build.bumps(2, epsilon="2/5")
    for point in itertools.product([mpq(k, 7) for k in range(-4, 12)], repeat=2):
        assert network(point) == (max(0, mpq(2, 5) - sum(min(abs(x), abs(x - 1)) for x in point)),)


@pytest.mark.parametrize(
    ("network", "k"),
    [(build.example("max-min"), 2), (build.bumps(1), 3), (random_network((1, 3, 2, 2), 0), 2), (build.sawtooth(1), 1)],
)
def test_power_raises_the_count(network, k):
    for name in ("proper", "open-connected"):
        assert counted(build.power(network, k), name) == counted(network, name) ** k


def test_power_may_lose_affine_regions():
    ramp = pspace.Network.from_layers([([[1], [1]], [0, -1]), ([[1, -1]], [0])])
    assert (counted(ramp, "affine"), counted(build.power(ramp, 2), "affine")) == (3, 8)


@pytest.mark.parametrize("seed", range(4))
def test_power_adds_copies_with_skips_and_slopes(seed):
    network = tangled_network((2, 3, 2, 2), seed)
    cube = build.power(network, 3)
    for points in np.random.default_rng(seed).normal(size=(10, 3, 2)):
        assert cube(points.ravel()) == tuple(map(sum, zip(*map(network, points), strict=True)))


@pytest.mark.parametrize(
    ("name", "n", "cells"),
    [
        *(("braid", n, math.factorial(n)) for n in range(2, 6)),
        *(("shi", n, (n + 1) ** (n - 1)) for n in range(2, 5)),
        *(("resonance", n, cells) for n, cells in enumerate([2, 6, 32, 370], 1)),  # OEIS A034997
        *(("threshold", n, cells) for n, cells in enumerate([2, 4, 14, 104])),  # OEIS A000609
    ],
)
def test_arrangements_have_their_published_numbers(name, n, cells):
    assert pspace.count(build.arrangement(name, n), SIX, engine="reference", jobs=1).counts == dict.fromkeys(SIX, cells)


def test_an_arrangement_is_oriented_so_that_all_definitions_agree():
    # As given, these three lines would be off together at the origin alone, and the last two would cancel.
    lines = [[1, 0, 0], [0, 1, 0], [-1, -1, 0], [0, 2, -2], [0, -1, 1]]
    assert pspace.count(build.arrangement(lines), SIX, engine="reference", jobs=1).counts == dict.fromkeys(SIX, 9)


@pytest.mark.parametrize("depth", [1, 2, 6])
def test_sawtooth(depth):
    network = build.sawtooth(depth)
    assert counted(network, "proper") == 2**depth + 2
    assert [network([mpq(k, 2**depth)])[0] for k in range(2**depth + 1)] == [k % 2 for k in range(2**depth + 1)]


def test_random_depends_on_its_seed_alone():
    point = [1, -2, 3, 4]
    assert build.random("4-16-16-1", seed=5).shape == (4, 16, 16, 1)
    assert build.random("4-8-1", seed=5)(point) == build.random([4, 8, 1], seed=5)(point)
    assert build.random("4-8-1", seed=5)(point) != build.random("4-8-1", seed=6)(point)
    assert build.random("1-1", seed=0, decimals=2)([1]) == (mpq("2.49") + mpq("0.2"),)


def relu(x):
    return max(x, 0)


def t(x):
    return -min(abs(x), abs(x - 1))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("max-min", lambda x, y: max(-y, min(0, -x))),
        ("zanotti", lambda x, y: min(y, max(-1, -x), max(3 - 2 * x, -x))),
        ("one-model", lambda x, y: relu(t(x) + t(y) + mpq(1, 3) - relu(x) - relu(1 - x - y))),
        ("false-peak", lambda x, y: relu(mpq(1, 4) - abs(x + y - 1) - abs(x - y))),
    ],
)
def test_examples_compute_their_formulas(name, function):
    network = build.example(name)
    for point in itertools.product([mpq(k, 10) for k in (-30, -10, -1, 0, 1, 4, 5, 9, 10, 11, 25, 40)], repeat=2):
        assert network(point) == (function(*point),)


@pytest.mark.parametrize(("name", "case"), [("max-min", "max(-y,min(0,-x))"), ("zanotti", "zanotti")])
def test_examples_have_the_known_counts(name, case):
    network, counts = build.example(name), CASES[case]["counts"]
    assert pspace.count(network, list(counts), engine="reference", jobs=1).counts == counts
    assert pspace.equivalent(network, small_case(CASES[case])[0])


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: build.sat([[1, 0]]), "0 is not a literal"),
        (lambda: build.sat([1, 2]), "list of clauses"),
        (lambda: build.sat(build.Formula(1, ((2,),))), "variables must be"),
        (lambda: build.sat([[10**15]]), "limit"),
        (lambda: build.sat([[1]], k=0), "K must be"),
        (lambda: build.sat([[1]], k=10**15), "limit"),
        (lambda: build.sat([[1]], depth=1), "at least 2"),
        (lambda: build.sharp_sat([[1]]), "at least 2 variables"),
        (lambda: build.bumps(0), "at least 1"),
        (lambda: build.bumps(2.5), "whole number"),
        (lambda: build.bumps(10**5), "limit"),
        (lambda: build.bumps(2, epsilon="1/2"), "below 1/2"),
        (lambda: build.power(build.bumps(2), 10**5), "limit"),
        (lambda: build.power("net.json", 2), "pspace.load"),
        (lambda: build.arrangement("threshold", 10**18), "limit"),
        (lambda: build.arrangement("braid", 1000), "limit"),
        (lambda: build.arrangement("braid", 1), "at least 2"),
        (lambda: build.arrangement("braid"), "needs its order"),
        (lambda: build.arrangement("plait", 3), "choose from braid"),
        (lambda: build.arrangement([[1, 0], [0, 1]]), "hyperplane 2 has only zero"),
        (lambda: build.arrangement([[1], [2]]), "constant"),
        (lambda: build.sawtooth(10**12), "limit"),
        (lambda: build.random("4x4"), "not a shape"),
        (lambda: build.random("4"), "outputs"),
        (lambda: build.random("4-0-1"), "at least 1"),
        (lambda: build.random("9999-9999-1"), "limit"),
        (lambda: build.random("2-1", seed=-1), "seed"),
        (lambda: build.example("c3"), "choose from"),
    ],
)
def test_bad_arguments_are_refused(make, complaint):
    with pytest.raises(pspace.InputError, match=complaint):
        make()
