"""The compiled engine against the reference. Each shortcut has a test that shows it is taken, and changes nothing."""

import random
import subprocess
import sys
from dataclasses import replace
from math import comb, factorial

import numpy as np
import pytest
from gmpy2 import mpq
from networks import KINDS, random_layers, random_network, using

import pspace
from pspace.exact.matrix import Matrix
from pspace.geometry.stream import Stream
from pspace.model.network import Layer
from pspace.model.patterns import pack, unpack
from pspace.model.problem import Problem
from pspace.search.descents import descents
from pspace.search.engines import Engine
from pspace.search.facets import facet_masks
from pspace.search.kernel import driver, limbs, memory, rounding
from pspace.search.kernel.coordinates import coordinates_of
from pspace.search.kernel.jit.debug import DEBUG
from pspace.search.kernel.queries import Kernel, prepare

CUBE = pspace.box([(-1, 1)])
DOMAINS = {
    "everywhere": None,
    "cube": CUBE,
    "unit": pspace.box([(0, 1)]),
    "orthant": pspace.box([(0, "inf")]),
    "huge": pspace.box([(-(10**12), 10**12)]),
    "tiny": pspace.box([("1/3", "0.3333333334")]),
    "pinned": pspace.box([(-2, 2), (0, 0), ("-inf", 1)]),
    "polyhedron": pspace.polyhedron([[1, 1, 1], [1, -2, 0], [0, -1, -1]], [1, 0, 2]),
    "cut cube": pspace.polyhedron([[1, 1, 1], [-1, 1, 0]], [1, 0], within=CUBE),
    "slice": pspace.through([[0, 0, 1], [1, 2, 3], [1, "1/3", 0]], [(-2, 2)]),
}


def compiled(network, domain=None):
    return Problem(network, domain, "compiled")


def listed(batches):
    return [
        (unpack(packed, batch.problem.neurons), dimension)
        for batch in batches
        for packed, dimension in zip(batch.packed, batch.dimensions.tolist(), strict=True)
    ]


def facet_list(problem, positions, engine):
    rows, masks = facet_masks(using(engine, problem), pack(positions, problem.neurons))
    return sorted(zip(rows.tolist(), map(bytes, masks), strict=True))


def assert_engines_agree(problem, *, lower_dimensional=True):
    """Returns the compiled stream of proper regions, spent."""
    expected = listed(Stream(using("reference", problem), lower_dimensional=lower_dimensional))
    assert listed(Stream(problem, lower_dimensional=lower_dimensional)) == expected
    proper, stream = [entry for entry in expected if entry[1] == problem.dimension], Stream(problem)
    assert listed(stream) == proper
    sample = [position for position, _ in proper[:: len(proper) // 5 + 1]]
    assert facet_list(problem, sample, "compiled") == facet_list(problem, sample, "reference")
    return stream


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("kind", KINDS)
def test_engines_agree(kind, domain):
    for seed, shape in enumerate([(3, 5, 4, 1), (3, 4, 2, 3, 3, 1)], 7 * KINDS.index(kind) + len(domain)):
        assert_engines_agree(compiled(random_network(shape, seed, kind), DOMAINS[domain]))


@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias"])
@pytest.mark.parametrize("seed", range(4))
def test_engines_agree_on_skip_connections_and_slopes(kind, seed):
    generator, layers, nodes = random.Random(seed), [], 2
    for width in (3, 3, 3, 1):
        ((weights, biases),) = random_layers((nodes, width), seed + nodes, kind)
        slopes = tuple(generator.choice([mpq(0), mpq(1, 10), mpq(-1), mpq(1)]) for _ in range(width))
        layers.append(Layer(Matrix.of(weights), tuple(map(mpq, biases)), slopes))
        nodes += width
    network = pspace.Network(2, tuple(layers[:-1]), replace(layers[-1], slopes=()))
    for domain in (None, CUBE):
        assert_engines_agree(compiled(network, domain))
        assert_engines_agree(with_precise_forms(compiled(network, domain)))


def with_precise_forms(problem):
    if problem.derived(Engine).uses_kernel():
        problem.derived(Engine).rounded = rounding.round_problem(problem, coordinates_of(problem), precise=True)
    return problem


@pytest.mark.parametrize("kind", KINDS)
def test_engines_agree_with_precise_forms(kind):
    assert_engines_agree(
        with_precise_forms(compiled(random_network((2, 6, 5, 5, 1), 3, kind), pspace.box([("-1/3", 2)])))
    )


@pytest.mark.parametrize("foreseen", [True, False])
def test_a_deep_network_turns_to_precise_forms(foreseen, monkeypatch):
    if not foreseen:
        monkeypatch.setattr(limbs, "TOLERABLE_ERROR", 1e100)
    problem = compiled(random_network((2, *[32] * 30, 1), 1), pspace.box([(-0.2, 0.2)]))
    stream = Stream(problem)
    found = listed(stream)
    used = problem.derived(Engine).idle[0].rounded
    assert (len(used.limbs) > 10, used.precise) == (True, not foreseen)
    assert found[:5] == listed(Stream(using("reference", problem), 0, found[5][0]))


def test_a_long_path_takes_no_quadratic_memory():
    knots = 300
    spline = pspace.Network.from_layers([([[1]] * knots, range(-knots, 0)), ([[1] * knots], [0])])
    problem = compiled(spline, pspace.box([(0, knots + 1)]))
    assert len(listed(Stream(problem))) == knots + 1
    assert problem.derived(Engine).idle[0].memory.row_capacity == driver.FIRST_CAPACITY


@pytest.mark.parametrize("kind", ["random", "ternary", "duplicated", "zero-bias"])
@pytest.mark.parametrize("side", [(-1, 1), (0, 1), ("0.4", "0.6")])
def test_engines_agree_on_wide_boxes(kind, side):
    problem = compiled(random_network((64, 3, 2, 1), 2, kind), pspace.box([side]))
    assert assert_engines_agree(problem, lower_dimensional=False).abstentions == 0


@pytest.mark.parametrize("domain", ["everywhere", "cube", "huge"])
@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias", "pruned", "eight-bit", "duplicated"])
def test_the_kernel_proves_nearly_everything_itself(kind, domain):
    problem = compiled(random_network((3, 12, 12, 8, 1), 1, kind), DOMAINS[domain])
    stream = Stream(problem)
    packed = np.concatenate([batch.packed for batch in stream])
    assert stream.decisions > 100
    assert stream.abstentions <= stream.decisions / 1000
    unproved = sum(len(rows) for _, _, rows in problem.derived(Engine).borrow().facets(packed))
    assert unproved <= len(packed) / 50


@pytest.mark.parametrize("gap", [8388593, 8388593 * 2**60])
def test_a_near_tie_is_not_taken_for_a_tie(gap):
    """Three lines that miss a common point by far less than floats can see."""
    network = pspace.Network.from_layers([([[1, 0], [0, 1], [1, 1]], [0, 0, mpq(gap, 2**200)]), ([[1, 1, 1]], [0])])
    for domain in (None, CUBE):
        assert len(listed(Stream(compiled(network, domain)))) == 7


def test_a_region_of_lower_dimension_has_no_facets():
    region = pspace.region_at(
        pspace.Network.from_layers([([[1, 0], [-1, 0], [0, 1]], [0] * 3), ([[1] * 3], [0])]), [0, -1]
    )
    assert (region.dimension, region.facets, region.neighbours) == (1, (), ())


def test_known_arrangements():
    def count(network):
        return sum(map(len, Stream(compiled(network))))

    assert count(random_network((3, 70, 1), 0)) == sum(comb(70, k) for k in range(4))
    assert count(random_network((4, 20, 1), 0, "zero-bias")) == 2 * sum(comb(19, k) for k in range(4))
    assert count(pspace.build.arrangement("braid", 5)) == factorial(5)


def test_the_stack_grows_when_it_must(monkeypatch):
    monkeypatch.setattr(driver, "FIRST_CAPACITY", 4)
    problem = compiled(random_network((2, 12, 6, 1), 4, "ternary"))
    assert_engines_agree(problem)
    assert problem.derived(Engine).idle[0].memory.cell_capacity > 4


def test_any_columns_can_be_recorded_at_any_targets(monkeypatch):
    monkeypatch.setattr(driver, "FIRST_CAPACITY", 4)
    problem = compiled(random_network((2, 12, 6, 1), 4), CUBE)
    packed = np.concatenate([batch.packed for batch in Stream(using("reference", problem))])
    kernel = Kernel(problem, prepare(problem))
    for targets in (packed, packed[::3], packed[-2:-1]):
        pieces = [columns for _, columns in kernel.visit(targets, ("weights", "patterns"))]
        weights, patterns = map(np.concatenate, zip(*pieces, strict=True))
        assert (weights.tolist(), patterns.tolist()) == ([1] * len(targets), targets.tolist())
    absent = min({*range(len(packed) + 1)} - {unpack(row, problem.neurons) for row in packed})
    for targets in (packed[::-1], packed[[0, 0]], pack([absent], problem.neurons)):
        with pytest.raises(ValueError, match="distinct proper regions"):
            list(kernel.visit(targets, ("patterns",)))


def test_a_full_column_loses_nothing(monkeypatch):
    monkeypatch.setattr(memory, "BATCH_BYTES", 0)
    monkeypatch.setattr(driver, "FIRST_EFFORT", 10**6)
    problem = compiled(random_network((2, 30, 1), 0))
    positions = [position for position, _ in listed(Stream(problem))]
    assert len(positions) == 1 + 30 + comb(30, 2)
    assert len(facet_list(problem, positions, "compiled")) == 2 * 30 * 30


@pytest.mark.skipif(not DEBUG, reason="needs PSPACE_KERNEL_DEBUG=1")
@pytest.mark.parametrize("name", ["rows", "pattern", "queued", "sides", "scratch", "registers", "reach", "places"])
def test_the_debug_mode_notices_a_short_array(name):
    problem = compiled(random_network((2, 6, 6, 1), 0), CUBE)
    kernel = Kernel(problem, prepare(problem))
    kernel.walk.set(**{name: kernel.walk[name].ravel()[:1]})
    with pytest.raises(IndexError, match="outside the bounds"):
        list(kernel.search(0, 2**12, lower_dimensional=False).pieces())


def test_what_the_kernel_cannot_take_goes_to_the_reference():
    network = random_network((2, 4, 3, 1), 0)
    first = replace(network.hidden[0], slopes=(mpq(1, 2**100),) * 4)
    problem = compiled(replace(network, hidden=(first, network.hidden[1])), CUBE)
    assert assert_engines_agree(problem).decisions == 0


@pytest.mark.parametrize("engine", ["reference", "compiled", "auto"])
@pytest.mark.parametrize("kind", ["random", "ternary"])
def test_split_ranges_cover_the_stream_once(kind, engine, monkeypatch):
    monkeypatch.setattr("pspace.geometry.stream.BATCH_SECONDS", 0.0)
    problem = compiled(random_network((3, 8, 6, 1), 2, kind))
    expected, found, ranges = listed(Stream(problem, lower_dimensional=True)), [], [(0, 2**14)]
    for start, stop in ranges:
        stream = Stream(using(engine, problem), start, stop, lower_dimensional=True)
        for batch in stream:
            found += listed([batch])
            if len(ranges) < 40 and (given := stream.split()):
                ranges.append(given)
    assert len(ranges) > 2
    assert sorted(found) == expected


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_probes_estimate_the_count(engine):
    problem = compiled(random_network((2, 8, 8, 1), 1), CUBE)
    positions = {bytes(row) for batch in Stream(problem) for row in batch.packed}
    weights = []
    while len(weights) < 300:
        packed, more = descents(using(engine, problem), 0.05, len(weights))
        assert set(map(bytes, packed)) <= positions
        weights += more.tolist()
    assert np.mean(weights) == pytest.approx(len(positions), rel=0.3)


def test_a_second_process_does_not_compile():
    listed(Stream(compiled(random_network((2, 3, 1), 0))))
    script = """
import pspace
from pspace.search.kernel.walk import compiled_walk
list(pspace.regions(pspace.build.random("2-5-1", seed=0)))
stats = compiled_walk(3).stats
print(sum(stats.cache_hits.values()), sum(stats.cache_misses.values()))
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split() == ["1", "0"]
