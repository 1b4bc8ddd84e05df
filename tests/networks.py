"""Seeded networks of every kind that the tests and benchmarks share, and the small cases with known counts."""

import json
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np

import pspace
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.model.network import Layer
from pspace.model.problem import Problem

SMALL_CASES = json.loads(Path(__file__).with_name("small.json").read_text(), parse_float=str)
KINDS = ["random", "ternary", "one-ulp", "badly-scaled", "zero-bias", "pruned", "eight-bit", "duplicated"]


def small_case(case):
    """The network and domain of an entry of SMALL_CASES."""
    network = pspace.Network.from_layers((layer["weights"], layer["biases"]) for layer in case["network"]["layers"])
    return network, pspace.box(case["box"]) if case["box"] else None


def random_layers(shape, seed, kind="random"):
    """(weights, biases) arrays for a shape such as (2, 8, 8, 1)."""
    assert kind in KINDS
    generator = np.random.default_rng(seed)
    layers = []
    for before, width in pairwise(shape):
        rows = generator.normal(size=(width, before + 1)) * ([(2 / before) ** 0.5] * before + [0.5])
        rows = rows.astype(np.float32).astype(float)
        if kind in ("ternary", "one-ulp"):
            rows = generator.integers(-1, 2, rows.shape).astype(float)
        if kind == "one-ulp":
            rows += rows * generator.integers(-1, 2, rows.shape) * 2.0**-52
        elif kind == "badly-scaled":
            rows *= 10.0 ** generator.integers(-8, 9, (width, 1)) * 10.0 ** generator.integers(-4, 5, before + 1)
        elif kind == "zero-bias":
            rows[:, -1] = 0
        elif kind == "pruned":
            rows[:, :-1] *= generator.random((width, before)) < 0.4
        elif kind == "eight-bit":
            rows = np.round(rows * 32) / 32
        elif kind == "duplicated":
            for copy in range(1, width, 4):
                rows[copy] = rows[copy - 1] * generator.choice([1, -1, 2])
        layers.append((rows[:, :-1], rows[:, -1]))
    return layers


def using(engine, problem):
    """The same problem, for another engine."""
    return problem if problem.engine == engine else Problem(problem.network, problem.domain, engine)


def random_network(shape, seed, kind="random"):
    return pspace.Network.from_layers(random_layers(shape, seed, kind))


def with_skips_and_slopes(seed, width=4):
    """Every layer reads all earlier nodes, and some neurons leak."""
    generator, layers = np.random.default_rng(seed), []
    for depth in range(4):
        weights = generator.choice([-1, 0, 0, 0, 1, Fraction(1, 3)], (width if depth < 3 else 2, 2 + width * depth))
        slopes = generator.choice([0, 0, 0, Fraction(1, 10), -1, 1], width) if depth < 3 else ()
        layers.append(Layer(Matrix.of(weights), vector(generator.integers(-1, 2, len(weights))), vector(slopes)))
    return pspace.Network(2, tuple(layers[:-1]), layers[-1])
