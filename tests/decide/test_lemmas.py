import itertools
import math
from collections import Counter

import numpy as np
import pytest
from gmpy2 import mpq
from networks import SMALL_CASES, random_network, small_case
from questions import tangled_network

import pspace
from pspace import Network, build

CASES = {case["name"]: case for case in SMALL_CASES}
FEW_NEURONS = [case for case in SMALL_CASES if small_case(case)[0].neurons <= 6]


@pytest.mark.parametrize("seed", range(5))
def test_a_neurons_function_is_what_it_computes_under_any_pattern(seed):
    network, generator = tangled_network((2, 3, 2, 2, 1), seed), np.random.default_rng(seed)
    pattern, point = generator.integers(2, size=7), [mpq(1, 3), mpq(-5, 7)]
    nodes, sums = list(point), []
    for layer in network.hidden:
        rows = layer.weights.dense() @ nodes + layer.biases
        nodes += [g if pattern[len(sums) + k] else g * layer.slopes[k] for k, g in enumerate(rows)]
        sums += list(rows)
    for neuron in range(7):
        for activated, value in ((False, sums[neuron]), (True, nodes[2 + neuron])):
            (weights,), (bias,) = pspace.neuron_function(network, pattern, neuron, activated=activated)
            assert np.dot(weights, point) + bias == value


def test_a_neurons_function_is_canonical_on_the_hull():
    network = Network.from_layers([([[1, 1], [1, 0]], [0, 2]), ([[1, 1]], [0])])
    domain = pspace.box([(0, 1), (2, 2)])
    assert len({pspace.neuron_function(network, "11", neuron, domain=domain) for neuron in (0, 1)}) == 1


@pytest.mark.parametrize("case", FEW_NEURONS, ids=lambda case: case["name"])
def test_the_dimensions_of_all_patterns(case):
    network, domain = small_case(case)
    patterns = itertools.product([0, 1], repeat=network.neurons)
    dimensions = [pspace.pattern_dimension(network, pattern, domain=domain) for pattern in patterns]
    assert Counter(str(dimension) for dimension in dimensions if dimension != -1) == case["by_dimension"]


def test_a_neuron_that_is_zero_throughout_is_not_on():
    network, _ = small_case(CASES["neuron-zero-on-a-region"])
    assert pspace.pattern_dimension(network, "11001") == 2
    assert pspace.pattern_dimension(network, "11011") == -1


@pytest.mark.parametrize("case", ["zanotti", "pinned-input", "point-domain", "random-2", "no-hidden-layer"])
def test_just_the_functions_of_proper_regions_occur(case):
    network, domain = small_case(CASES[case])
    functions = {region.function for region in pspace.regions(network, domain=domain)}
    assert len(functions) == CASES[case]["counts"]["affine"]
    for weights, biases in functions:
        found = pspace.occurs(network, (weights, biases), domain=domain)
        assert found
        assert network(found.witness) == tuple(np.dot(weights, found.witness) + biases)
        assert not pspace.occurs(network, (weights, (biases[0] + mpq(1, 10**40), *biases[1:])), domain=domain)


def test_a_function_of_a_thin_region_alone_does_not_occur():
    absolute = Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    assert pspace.pattern_dimension(absolute, "00") == 0
    assert not pspace.occurs(absolute, ([[0]], [0]))


def test_occurs_stops_at_its_time_limit():
    assert pspace.occurs(build.sawtooth(50), ([[3]], [0]), time_limit=0).stopped


def encoding_size(value):
    return 1 + abs(value.numerator).bit_length() + value.denominator.bit_length()


@pytest.mark.parametrize("seed", range(10))
def test_coefficients_keep_to_lemma_a3(seed):
    generator = np.random.default_rng(seed)
    shape, largest = [*generator.integers(1, 4, 2 + seed % 3), 1], int(generator.choice([1, 7, 10**6]))
    rows = [
        np.vectorize(mpq, [object])(
            *(generator.integers(lo, largest + 1, (width, before + 1)).tolist() for lo in (-largest, 1))
        )
        for before, width in itertools.pairwise(shape)
    ]
    a_max = max(max(abs(value.numerator), value.denominator) for layer in rows for value in layer.flat)
    bound = 36 * (len(shape) - 2) ** 2 * max(shape) ** 2 * math.ceil(math.log2(a_max + 1))
    for region in pspace.regions(Network.from_layers((layer[:, :-1], layer[:, -1]) for layer in rows)):
        assert max(map(encoding_size, (*region.function.weights[0], *region.function.biases))) <= bound


@pytest.mark.parametrize(
    ("ask", "complaint"),
    [
        (lambda network: pspace.pattern_dimension(network, "01"), "each of the network's 3 neurons"),
        (lambda network: pspace.pattern_dimension(network, [0, 1, 2]), "a 0 or a 1"),
        (lambda network: pspace.pattern_dimension(network, 5), "a 0 or a 1"),
        (lambda network: pspace.neuron_function(network, "010", 3), "no neuron 3"),
        (lambda network: pspace.neuron_function(network, "010", -1), "at least 0"),
        (lambda network: pspace.occurs(network, ([[1]], [0])), "2 weights"),
        (lambda network: pspace.occurs(network, ([1, 2], 0)), "weights, biases"),
        (lambda network: pspace.occurs(network, 7), "weights, biases"),
    ],
)
def test_bad_arguments_are_refused(ask, complaint):
    with pytest.raises(pspace.InputError, match=complaint):
        ask(random_network((2, 3, 1), 0))
