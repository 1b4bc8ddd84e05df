"""The six definitions, against known counts, a brute-force oracle, and the laws that they obey."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import oracle
import pytest
from networks import KINDS, SMALL_CASES, random_network, small_case, with_skips_and_slopes
from pspace_plugins.closed_connected import ClosedConnected
from pspace_plugins.closed_connected.floods import Floods

import pspace
from pspace.counting import keys, shortcuts
from pspace.counting.partition import partitioned
from pspace.counting.residues import Residues
from pspace.definitions.registry import Registry
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import vector
from pspace.geometry.batch import Batch
from pspace.model.network import Layer
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.search.modular import ModularCircuit


def count(network, names="all", engine="reference", **settings):
    result = pspace.count(network, names, jobs=1, engine=engine, **settings)
    assert result.complete
    return result.counts | result.bounds


def tied_layers(seed):
    """A tiny network of small integers, whose functions recur, and the side of its cube or None."""
    generator = np.random.default_rng(seed)
    shape = [(2, 4, 3, 1), (2, 3, 3, 2, 1), (2, 4, 2, 2), (1, 4, 4, 2, 1), (3, 3, 2, 1), (2, 5, 1, 1)][seed % 6]
    layers = [
        (generator.integers(-1, 2, (width, before)).tolist(), generator.integers(-1, 2, width).tolist())
        for before, width in pairwise(shape)
    ]
    if seed % 4 < 2:  # unequal slopes, and fewer zeros
        layers = [([[a or int(generator.choice([-2, 2])) for a in row] for row in rows], b) for rows, b in layers]
    return layers, 3 if seed % 5 else None


def tied_network(seed):
    layers, side = tied_layers(seed)
    return pspace.Network.from_layers(layers), pspace.box([(-side, side)]) if side else None


@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case["name"])
def test_known_counts(case):
    network, domain = small_case(case)
    found = count(network, domain=domain)
    assert {name: found[name] for name in case["counts"]} == case["counts"]
    for name, truth in case.get("may_be_bounded", {}).items():
        assert found[name] == truth


def test_the_papers_example_has_four_convex_regions():
    network, _ = small_case(SMALL_CASES[0])
    result = pspace.count(network, ["convex", "activation"])
    assert (result.counts, result.bounds) == ({"convex": 4, "activation": 7}, {})
    assert result.details["activation"] == {"by_dimension": {"2": 5, "1": 2}}


@pytest.mark.parametrize("seed", range(72))
def test_against_brute_force(seed):
    (layers, side), (network, domain) = tied_layers(seed), tied_network(seed)
    expected, opened = oracle.counts(oracle.as_chain(layers), side, oracle.whole_space(network.inputs))
    found = count(network, domain=domain, engine=("reference", "compiled")[seed // 6 % 2])
    assert {name: found[name] for name in expected} == expected
    lower, upper = found["convex"] if isinstance(found["convex"], tuple) else (found["convex"],) * 2
    assert found["affine"] <= found["closed-connected"] <= found["open-connected"] <= lower
    assert upper <= (len(opened) if network.inputs == 1 or len(opened) == 1 else found["proper"])
    assert found["proper"] <= found["activation"]
    if side and network.inputs == 2:
        assert lower >= len(opened) + sum(not oracle.is_convex(polygons) for polygons in opened)


@pytest.mark.parametrize("seed", range(16))
def test_permuting_and_scaling_neurons_changes_no_count(seed):
    layers, side = tied_layers(seed)
    generator, changed = np.random.default_rng(seed), [[np.array(w, object), np.array(b, object)] for w, b in layers]
    for layer, following in pairwise(changed):
        order = generator.permutation(len(layer[1]))
        scales = generator.choice([Fraction(1, 3), Fraction(7), Fraction(10**30), Fraction(1, 2**70)], len(order))
        layer[:] = (layer[0] * scales[:, None])[order], (layer[1] * scales)[order]
        following[0] = (following[0] / scales)[:, order]
    domain = pspace.box([(-side, side)]) if side else None
    before, after = (count(pspace.Network.from_layers(each), domain=domain) for each in (layers, changed))
    assert before == after


@pytest.mark.parametrize("bits", [0, 2])
@pytest.mark.parametrize("seed", range(8))
def test_a_hash_of_a_few_bits_changes_no_count(seed, bits, monkeypatch):
    network, domain = tied_network(seed)
    expected = count(network, domain=domain)
    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    assert count(network, domain=domain) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_shortcuts_change_no_count(kind, monkeypatch):
    networks = [random_network((2, 6, 3, 1), seed, kind).with_output_relu() for seed in range(3)]
    monkeypatch.setattr(shortcuts, "LARGE_CLASS", 2)
    found = [count(network, "open-connected") for network in networks]
    monkeypatch.setattr(shortcuts, "may_touch", lambda records, *_: np.ones(len(records), bool))
    monkeypatch.setattr(shortcuts, "join_by_flips", lambda *_: False)
    assert found == [count(network, "open-connected") for network in networks]


@pytest.mark.parametrize("seed", range(6))
def test_a_flip_joins_only_in_the_last_layer(seed, monkeypatch):
    """Earlier, a third region may lie between two that differ in one neuron: here, on a bump of the second layer."""
    monkeypatch.setattr(shortcuts, "LARGE_CLASS", 0)
    first = [[1, 0], [1, 0], [0, 1]], [0, 9, seed - 3]
    bump = pspace.Network.from_layers([first, ([[-2, 1, 0], [0, 0, 1]], [-8, 0]), ([[1, 0]], [0])])
    assert count(bump, "open-connected", domain=pspace.box([(-4, 4)])) == {"open-connected": 4}


@pytest.mark.parametrize("name", ["bumps", "ternary", "with a ReLU"])
def test_scouts_spare_floods_and_change_no_count(name, monkeypatch):
    networks = [random_network((2, 7, 4, 1), seed, "ternary") for seed in range(8)]
    networks = {"bumps": [pspace.build.bumps(3)], "ternary": networks}.get(name) or [
        network.with_output_relu() for network in networks
    ]
    floods, run = [], Floods.run
    monkeypatch.setattr(Floods, "run", lambda self: floods.append(self) or run(self))
    found, scouted = [count(network, "closed-connected") for network in networks], len(floods)
    monkeypatch.delattr(ClosedConnected, "consume_classes")
    assert found == [count(network, "closed-connected") for network in networks]
    assert scouted < len(floods) - scouted or name == "with a ReLU"


def test_a_hook_for_many_classes_leaves_the_rest_to_the_hook_for_one():
    class Sizes(pspace.Distinct):
        name = "sizes"

        def key(self, region):
            return sum(region.pattern)

        def consume_classes(self, members, classes, components):
            even = members.patterns.sum(axis=1) % 2 == 0
            return {"together": int(even.sum())}, np.bincount(classes, even) > 0

        def consume_class(self, group):
            return {"alone": group.size}

        def details(self, state):
            return state.total

    class Newer(Sizes):  # the shortcut knows nothing of this method
        def consume_class(self, group):
            return {"newer": group.size}

    class Careless(Sizes):
        def consume_classes(self, members, classes, components):
            return None, [True]

    network = random_network((2, 8, 1), 0)
    odd = [sum(region.pattern) % 2 for region in pspace.regions(network)]
    assert pspace.count(network, [Sizes]).details["sizes"] == {"together": odd.count(0), "alone": odd.count(1)}
    assert [*pspace.count(network, [Newer]).details.values()] == [{"newer": len(odd)}]
    with pytest.raises(pspace.PluginError, match="consume_classes"):
        pspace.count(network, [Careless])


@pytest.mark.parametrize("seed", range(60))
def test_skips_slopes_and_flat_domains_against_brute_force(seed):
    generator, layers, nodes = np.random.default_rng(seed), [], 3
    points = [[0, 0, 0], [0, 1, 0], [0, 1, 1]] if seed % 2 else [[1, 0, -1], [0, 1, 1], [2, 1, 0]]
    points, side = points[: 2 + (seed % 3 > 0)], 2 if seed % 5 else None
    for width in (2, 3, 2, 1):
        weights = generator.choice([-1, 0, 0, 0, 1, Fraction(1, 3)], (width, nodes))
        layers.append((weights, generator.integers(-1, 2, width), generator.choice([0, 0, 0, -1, 1, 2], width)))
        nodes += width
    if seed % 4 == 1:  # the whole first layer is zero on the domain
        layers[0][0][:, 1:], layers[0][1][:] = 0, 0
    *hidden, output = (Layer(Matrix.of(weights), vector(biases), vector(slopes)) for weights, biases, slopes in layers)
    network = pspace.Network(3, tuple(hidden), Layer(output.weights, output.biases))
    expected, opened = oracle.counts([[part.tolist() for part in layer] for layer in layers], side, points)
    domain = pspace.through(points, [(-side, side) if side else (None, None)])
    found = count(network, domain=domain, engine=("reference", "compiled")[seed // 4 % 2])
    assert {name: found[name] for name in expected} == expected
    if side and len(points) == 3:
        assert np.min(found["convex"]) >= len(opened) + sum(not oracle.is_convex(polygons) for polygons in opened)


@pytest.mark.parametrize(
    "network",
    [
        *(random_network((3, 5, 70, 3, 2), 1, kind) for kind in KINDS),
        *map(with_skips_and_slopes, range(6)),
        with_skips_and_slopes(0, width=32),
        random_network((2, 3), 0),
    ],
)
def test_residues_agree_with_exact_functions(network):
    problem, generator = Problem(network, engine="reference"), np.random.default_rng(0)
    # Any pattern has a function. Each of these is the last with a few bits flipped, and some have a layer all off.
    bits = np.logical_xor.accumulate(generator.random((60, network.neurons)) < 2 / (network.neurons + 1))
    regions = [pspace.Region(problem, tuple(map(int, row)), 0) for row in bits]
    words = pack([region.position for region in regions], network.neurons).view(">u8").astype(np.uint64)
    residues = Residues(problem)
    fingerprints = residues.fingerprints(words).tolist()
    functions, exact = [region.function for region in regions], np.concatenate(list(residues.exact(words))).tolist()
    for spelling in (fingerprints, exact):
        assert [spelling.index(each) for each in spelling] == [functions.index(each) for each in functions]
    assert residues.changes(words, np.arange(len(words) - 1)).tolist() == [a != b for a, b in pairwise(functions)]


def test_functions_that_agree_modulo_the_primes_are_told_apart():
    def ramp(slope):
        return pspace.Network.from_layers([([[1], [1]], [0, -1]), ([[slope, -slope]], [0])])

    p, q = ModularCircuit(Problem(ramp(1))).fingerprinter.primes
    for slope in (p * q, Fraction(1, p * q)):
        assert count(ramp(slope), ["affine", "closed-connected"]) == {"affine": 3, "closed-connected": 3}


def test_fingerprints_never_change():
    """Checkpoints hold them."""
    network, _ = small_case(SMALL_CASES[0])
    words = pack([region.position for region in pspace.regions(network)], network.neurons).view(">u8")
    found = Residues(Problem(network, engine="reference")).fingerprints(words.astype(np.uint64))
    assert set(found.tolist()) == {0, 79782983123542043, 226118494066209120}


@pytest.mark.parametrize("name", ["zanotti", "bumps-2", "square-of-a-ramp"])
def test_a_partition_has_as_many_sets_as_the_count(name):
    case = next(case for case in SMALL_CASES if case["name"] == name)
    network, domain = small_case(case)
    regions = list(pspace.regions(network, domain=domain, lower_dimensional=True, engine="reference"))
    packed = pack([region.position for region in regions], network.neurons)
    batch = Batch(Problem(network, domain, "reference"), packed, np.array([region.dimension for region in regions]))
    for label, definition in Registry().choose(Registry().paper).items():
        if label == "convex":  # its cells have tests of their own
            continue
        firsts = partitioned(definition, batch)[0].tolist()
        assert len(set(firsts) - {-1}) == case["counts"][label]
        assert all(regions[first].function == regions[row].function for row, first in enumerate(firsts) if first >= 0)


@pytest.mark.parametrize("seed", range(6))
def test_reaching_a_half_space(seed):
    # With more inputs than neurons, regions hold whole lines.
    network = random_network((10, 2, 2, 1) if seed % 2 else (2, 3, 2, 1), seed, "ternary")
    domain = pspace.box([(0, "1/3"), *[(None, None)] * (network.inputs - 1)]) if seed > 2 else None
    for region in pspace.regions(network, domain=domain, lower_dimensional=True, engine="reference"):
        walls = [([Fraction(str(a)) for a in (*w, b)], strict) for w, b, strict, _ in region.inequalities]
        others = np.random.default_rng(seed).integers(-1, 2, (6, network.inputs + 1)).tolist()
        for form in (*others, *([-a for a in wall] for wall, _ in walls), *([*wall[:-1], -9] for wall, _ in walls)):
            assert region.reaches(form[:-1], form[-1]) == oracle.feasible([*walls, (form, True)])
