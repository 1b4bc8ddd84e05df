"""Seeded networks of every kind that the tests and benchmarks share, and the small cases with known counts."""

import json
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np
from oracle import Sizes

import pspace
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.model.maxima import Maxima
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


def layers_with_maxima(inputs, plan, seed, kind="random"):
    """As the oracle takes them. In a plan, a number is so many ReLUs, and the last is the outputs.

    A tuple has the sizes of some maxouts. A list has those of a pool's windows, which may overlap.
    """
    generator, layers, nodes, last = np.random.default_rng(seed), [], inputs, inputs
    for depth, step in enumerate(plan):
        width = step if isinstance(step, int) else sum(step)
        ((weights, biases),) = random_layers((last, width), [seed, depth], kind)
        if isinstance(step, list):
            picks = np.concatenate([generator.choice(last, size, replace=size > last) for size in step])
            weights, biases = np.identity(last)[picks], 0 * biases
        slopes = [0] * width if isinstance(step, int) else Sizes(step)
        layers.append((np.pad(weights, [(0, 0), (nodes - last, 0)]).tolist(), biases.tolist(), slopes))
        nodes, last = nodes + len(slopes), len(slopes)
    return layers


def from_oracle(layers):
    """Where the oracle reads a maximum, a network reads each of its entries."""
    copies, built = [1] * len(layers[0][0][0]), []
    for weights, biases, slopes in layers:
        matrix = Matrix.of(np.repeat(np.array(weights, object), copies, axis=1))
        if isinstance(slopes, Sizes):
            built.append(Layer(matrix, vector(biases), maxima=Maxima.of_sizes(np.array(slopes))))
        else:
            built.append(Layer(matrix, vector(biases), vector(slopes) if any(slopes) else ()))
        copies += slopes if isinstance(slopes, Sizes) else [1] * len(slopes)
    return pspace.Network(len(layers[0][0][0]), tuple(built[:-1]), built[-1])


def with_maxima(inputs, plan, seed, kind="random"):
    return from_oracle(layers_with_maxima(inputs, plan, seed, kind))
