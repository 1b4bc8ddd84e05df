"""Counts, measures and geometry under a condition, against brute force."""

import json
import math
from fractions import Fraction
from functools import cache

import numpy as np
import oracle
import pytest
from conditions import CONDITIONS, SIDE, at, parts, touch
from networks import random_layers, random_network

import pspace
from pspace.cli.main import main
from pspace.testing import check_definition

BOX = pspace.box([(-SIDE, SIDE)])
NETWORKS = [(seed, "ternary") for seed in range(6)] + [(0, "eight-bit"), (1, "zero-bias")]
ABSOLUTE = pspace.Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])


@cache
def known(seed, kind, where):
    layers = random_layers((2, 3, 3, 3), seed, kind)
    everything = parts(layers, CONDITIONS[where])
    proper = {bits: part for bits, part in everything.items() if part.proper}
    near = {
        bits: {other for other in proper if other != bits and touch(proper[bits], proper[other])} for bits in proper
    }
    return pspace.Network.from_layers(layers), everything, proper, near


def in_every_case(test):
    def run(where, engine):
        for seed, kind in NETWORKS:
            test(*known(seed, kind, where), {"domain": BOX, "where": where, "engine": engine})

    run.__name__ = test.__name__
    engines = pytest.mark.parametrize("engine", ["reference", "compiled"])
    return engines(pytest.mark.parametrize("where", CONDITIONS)(run))


def exact(point):
    return tuple(Fraction(int(x.numerator), int(x.denominator)) for x in point)


@in_every_case
def test_counts_and_measures(network, everything, proper, near, settings):
    wanted = ["activation", "proper", "affine", "open-connected", "volume", "lipschitz:norm=inf", "max:output=2", "min"]
    result = pspace.count(network, wanted, jobs=1, **settings)
    joined = oracle.components([*proper], lambda a, b: b in near[a] and proper[a].function == proper[b].function)
    functions = {part.function for part in proper.values()}
    assert [*result.counts.values()] == [len(everything), len(proper), len(functions), len(joined)]
    lower, upper = exact(result.values["volume"])
    assert lower <= sum(oracle.hull_area(part.corners) for part in proper.values()) <= upper <= lower * (1 + 1e-6)
    steepest = max((abs(a) + abs(b) for function in functions for a, b, _ in function), default=-math.inf)
    assert result.values["lipschitz"] == (steepest, steepest)
    outputs = [[at(form, point) for form in part.function] for part in everything.values() for point in part.corners]
    assert result.values["max"] == (max((y[2] for y in outputs), default=-math.inf),) * 2
    assert result.values["min"] == (min((y[0] for y in outputs), default=math.inf),) * 2


@in_every_case
def test_regions(network, everything, proper, near, settings):
    regions = list(pspace.regions(network, lower_dimensional=True, **settings))
    assert [region.pattern for region in regions] == [*everything]
    for region, part in zip(regions, everything.values(), strict=True):
        assert region.position == int("".join(map(str, region.pattern)), 2)
        assert region.proper == part.proper
        assert part.holds(exact(region.interior_point))
        assert pspace.region_at(network, region.interior_point, domain=region.problem.domain) == region
        ours = [(exact((*each.weights, each.bias)), each.strict) for each in region.inequalities]
        for given, implied in ((ours, part.constraints), (part.constraints, ours)):
            assert not any(oracle.feasible([*given, (oracle.negated(form), not strict)]) for form, strict in implied)
        assert {each.neuron for each in region.inequalities} <= {None, *range(network.neurons)}
        if region.proper:
            assert set(map(exact, region.vertices)) == part.corners
            assert region.volume == oracle.hull_area(part.corners)
            assert sorted(other.pattern for other in region.neighbours) == sorted(near[region.pattern])
            for facet in region.facets:
                form = exact((*facet.inequality.weights, facet.inequality.bias))
                assert {at(form, point) for point in part.corners & proper[facet.neighbour.pattern].corners} == {0}
                assert facet.inequality.neuron in facet.neurons


@in_every_case
def test_batches(network, everything, proper, near, settings):
    for whole in pspace.batches(network, lower_dimensional=True, **settings):
        most = whole.maxima(outputs=[0, 0, 1], inputs=[1, 0], bias=1)
        for row, part in enumerate(everything[tuple(bits)] for bits in whole.patterns.tolist()):
            expected = max(at(part.function[2], point) + point[0] + 1 for point in part.corners)
            assert most.lower[row] <= expected <= most.upper[row] < expected + 1e-9
        batch = whole.proper()
        patterns = list(map(tuple, batch.patterns.tolist()))
        corners = [len(proper[bits].corners) for bits in patterns]
        assert batch.facet_counts.tolist() == batch.vertex_counts.tolist() == corners
        pairs = sorted((row, other) for row, bits in enumerate(patterns) for other in near[bits])
        shared, owners = batch.facet_neurons >= 0, np.repeat(np.arange(len(batch)), batch.facet_counts)
        for rows, others in (
            (batch.facets.rows, batch.facets.neighbours),
            (owners[shared], batch.others(batch.neighbours[shared])),
        ):
            assert sorted(zip(rows.tolist(), map(tuple, others.patterns.tolist()), strict=True)) == pairs
        assert (batch.neighbours[~shared] == batch.packed[owners[~shared]]).all()


@in_every_case
def test_the_graph_and_the_partition(network, everything, proper, near, settings):
    pairs = sorted((bits, other) for bits in near for other in near[bits] if bits < other)
    assert sorted(pspace.adjacency(network, **settings)) == pairs
    found, patterns = pspace.partition(network, **settings), [*proper]
    assert list(map(tuple, found.patterns.tolist())) == patterns
    assert sorted((patterns[a], patterns[b]) for a, b in found.edge_regions.tolist()) == pairs
    assert np.allclose(found.functions, np.array([each.function for each in proper.values()], float).reshape(-1, 3, 3))
    # An edge of a part is on the square, on the rim, or one side of an edge between two.
    on_square = sum(
        sum(point[axis] == end for point in part.corners) == 2
        for part in proper.values()
        for axis in (0, 1)
        for end in (-SIDE, SIDE)
    )
    assert on_square + len(found.rim) + 2 * len(pairs) == sum(len(part.corners) for part in proper.values())


@pytest.mark.parametrize("box", [["--box", "-2:2"], []])
@pytest.mark.parametrize("where", CONDITIONS)
def test_records_in_floats_are_the_exact_ones(where, box, tmp_path, capfd):
    def numbers(record):
        function = [*np.ravel(record["function"]["weights"]), *record["function"]["biases"]]
        walls = [x for each in record["inequalities"] for x in (*each["weights"], each["bias"])]
        return [float(Fraction(x)) for x in function + walls]

    pspace.save(random_network((2, 4, 4, 3), 3), path := tmp_path / "net.json")
    runs = []
    for more in ([], ["--floats"]):
        assert main(["regions", str(path), *box, "--where", where, "--fields", "all", *more]) == 0
        runs.append(list(map(json.loads, capfd.readouterr().out.splitlines())))
    for ours, theirs in zip(*runs, strict=True):
        assert len(ours["pattern"]) == 8
        assert numbers(theirs) == pytest.approx(numbers(ours))
        for name in ("neuron", "strict"):
            assert [each[name] for each in ours["inequalities"]] == [each[name] for each in theirs["inequalities"]]


class Pieces(pspace.Components):
    name = "pieces"

    def key(self, region):
        return 0


class Walking(Pieces):
    """It counts the regions that it reaches from the first of each component, by their positions."""

    def consume_component(self, group):
        reached, front = set(), {next(iter(group)).position}
        while front:
            reached |= front
            for shape in (shapes := list(group.shapes(front))):
                region = group.region(shape.position)
                assert region.position == shape.position
                assert shape.neighbours == [other.position for other in region.neighbours]
                assert len(shape.forms) == len(shape.facet_names) == len(shape.neighbours)
                assert oracle.vertices([*shape.forms, *shape.sides]) == set(map(exact, region.vertices))
            front = {position for shape in shapes for position in shape.neighbours} - reached
        return len(reached)

    def count(self, state):
        return state.total


@pytest.mark.parametrize("where", CONDITIONS)
def test_hooks_see_no_more_than_the_networks_neurons(where):
    for seed, kind in NETWORKS:
        network, _, proper, near = known(seed, kind, where)
        assert pspace.count(network, Walking, domain=BOX, where=where, jobs=1).counts == {"pieces": len(proper)}
        pieces = oracle.components([*proper], lambda a, b, near=near: b in near[a])
        assert pspace.count(network, Pieces, domain=BOX, where=where, jobs=1).counts == {"pieces": len(pieces)}


def test_a_strict_comparison_parts_the_regions_between_which_it_fails():
    assert len(list(pspace.adjacency(ABSOLUTE, where="y0 >= 0"))) == 1
    assert not list(pspace.adjacency(ABSOLUTE, where="y0 > 0"))
    assert [pspace.count(ABSOLUTE, Pieces, where=text).counts["pieces"] for text in ("y0 >= 0", "y0 > 0")] == [1, 2]


def test_all_leaves_out_the_definitions_that_refuse_a_condition():
    for name in ("closed-connected", "convex"):
        with pytest.raises(pspace.InputError, match=f"{name}: .* cannot take a condition"):
            pspace.count(ABSOLUTE, name, where="y0 > 1")
    with pytest.warns(pspace.PspaceWarning, match="leaves out convex and closed-connected"):
        found = pspace.count(ABSOLUTE, "all", where="y0 > 1")
    assert found.counts == {"activation": 2, "proper": 2, "open-connected": 2, "affine": 2}


class Plain(pspace.Definition):
    name = "plain"

    def consume(self, batch):
        return {"regions": len(batch)}

    def count(self, state):
        return state["regions"]

    def details(self, state):
        return {"half": state["regions"] / 2}


class Total(pspace.Sum):
    name = "total"

    def value(self, region):
        return 1

    def details(self, state):
        return {"exact": state.exact}


@pytest.mark.parametrize("where", ["y0 < 0", "y0 == 1"])
def test_no_regions_are_a_count_of_zero(where):
    counted = [Plain, Walking, "proper", "affine", "open-connected", "facet-histogram", "volume-histogram"]
    result = pspace.count(ABSOLUTE, [*counted, "activation", Total, "volume", "lipschitz"], where=where)
    assert result.complete
    assert [*result.counts.values()] == [0] * len(counted) + [2 * ("==" in where)]
    assert result.values == {"total": (0, 0), "volume": (0, 0), "lipschitz": (-math.inf, -math.inf)}
    assert result.details["lipschitz"] == {"empty": True}
    assert not result.witnesses
    for definition in counted:
        assert check_definition(definition, ABSOLUTE, where=where) == 0
    found = pspace.estimate(ABSOLUTE, [*counted, "volume"], where=where, seconds=0.1)
    assert (found.regions, found.exact) == (0, True)


def test_a_condition_can_bound_a_volume():
    lower, upper = pspace.measure(ABSOLUTE, "volume", where="1 < y0 <= 3").values["volume"]
    assert lower <= 4 <= upper < 4.00001
    with pytest.raises(pspace.DomainError, match="unbounded"):
        pspace.measure(ABSOLUTE, "volume", where="y0 > 1")


def test_more_than_takes_no_shortcut_that_a_condition_spoils():
    dip = pspace.Network.from_layers([([[1], [-1], [1], [1], [1]], [0, 0, -1, -2, -3]), ([[1, -1, -9, 18, -9]], [0])])
    assert not pspace.more_than(ABSOLUTE, 0, where="y0 < 0")
    assert not pspace.more_than(dip, 1, where="y0 > 5")
    flats = pspace.Network.from_layers([([[1], [1], [1]], [1, 0, -1]), ([[-1, 2, -1]], [0])])
    assert pspace.count(flats, ["affine", "open-connected"], where="y0 >= 0").counts == {
        "affine": 1,
        "open-connected": 2,
    }
    assert pspace.more_than(flats, 1, "open-connected", where="y0 >= 0")


def test_a_batchs_domain_keeps_its_condition_elsewhere():
    (region, _) = pspace.regions(ABSOLUTE, where="y0 == 1", lower_dimensional=True)
    domain = region.problem.domain
    assert pspace.pattern_dimension(ABSOLUTE, "10", domain=domain) == 0
    assert pspace.inspect(ABSOLUTE, domain=domain) == pspace.inspect(ABSOLUTE)
    for refused in (
        lambda: pspace.equivalent(ABSOLUTE, ABSOLUTE, domain=domain),
        lambda: pspace.occurs(ABSOLUTE, ([[1]], [0]), domain=domain),
        lambda: pspace.region_at(ABSOLUTE, [2], domain=domain),
    ):
        with pytest.raises(pspace.DomainError, match="condition"):
            refused()


def test_workers_and_checkpoints_keep_to_the_condition(tmp_path):
    """By hand, the condition is a last neuron that must be on."""
    *hidden, (weights, biases) = random_layers((2, 24, 24, 2), 0)
    gap = np.array([[1, -1]], object) @ np.vectorize(Fraction)(np.column_stack([weights, biases]))
    by_hand = pspace.Network.from_layers([*hidden, (gap[:, :-1], gap[:, -1]), ([[1]], [0])])
    expected = sum(int(batch.patterns[:, -1].sum()) for batch in pspace.batches(by_hand, domain=BOX))
    network = pspace.Network.from_layers([*hidden, (weights, biases)])
    settings = {"domain": BOX, "checkpoint": tmp_path / "run", "jobs": 2}
    begun = pspace.count(
        network, where="y0 > y1", engine="reference", until=lambda now: now.bounds.get("proper", [1])[0], **settings
    )
    assert not begun.complete
    for other in (None, "y0 >= y1", "y0 > y1 + 1"):
        with pytest.raises(pspace.CheckpointError, match="condition"):
            pspace.count(network, where=other, **settings)
    assert pspace.count(network, where="Y_1 < Y_0", **settings).counts == {"proper": expected}
