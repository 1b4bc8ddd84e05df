"""The bounds on `convex`. An independent checker sees each complex, and brute force stands above each lower bound."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product

import complex_checker as checker
import numpy as np
import oracle
import pytest
from networks import SMALL_CASES, random_layers, random_network, small_case, with_skips_and_slopes
from pspace_plugins import convex
from pspace_plugins.complexes import diagonals, examination, work
from pspace_plugins.complexes.signs import signs_of

import pspace
from pspace.counting.partition import partitioned
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.views.partition import gathered

CASES = {case["name"]: case for case in SMALL_CASES}


class WithRays(convex.Convex):
    """Its cuts may end at infinity, which no picture needs."""

    def cuts(self, group):
        return examination.Examination(group).diagonals().cuts if convex.best_complex(group.census) == "cut" else ()


def bounds(network, domain=None, engine="reference", **settings):
    result = pspace.count(network, "convex", domain=domain, engine=engine, **{"jobs": 1, **settings})
    return result.bounds.get("convex") or (result.counts["convex"],) * 2


def cube(side):
    return pspace.box([(-side, side)]) if side else None


def tied(shape, seed):
    generator, size = np.random.default_rng(seed), 1 + seed % 3
    return [
        (generator.integers(-size, size + 1, (width, before)).tolist(), generator.integers(-1, 2, width).tolist())
        for before, width in pairwise(shape)
    ]


def pieces_of(layers, side):
    found = oracle.proper_regions(oracle.as_chain(layers), side, oracle.whole_space(len(layers[0][0][0])))
    return [(checker.needed(walls), function) for walls, function in found]


def cells_shown(layers, side):
    """The oracle's regions, sorted or cut as a picture would have them."""
    pieces = pieces_of(layers, side)
    regions = gathered(Stream(Problem(pspace.Network.from_layers(layers), cube(side), "reference")))
    firsts, cuts = partitioned(WithRays(), regions)
    if cuts:
        return checker.cut_up(pieces, cuts)
    cells = {}
    for region, first in zip(regions, firsts.tolist(), strict=True):
        point = [*(Fraction(str(x)) for x in region.interior_point), 1]
        (piece,) = (piece for piece in pieces if all(np.dot(wall, point) > 0 for wall in piece[0]))
        pieces.remove(piece)
        cells.setdefault(first, []).append(piece)
    assert not pieces
    return list(cells.values())


def checked_bounds(layers, side):
    lower, upper = bounds(pspace.Network.from_layers(layers), cube(side))
    cells = cells_shown(layers, side)
    assert (len(cells), checker.fault(cells)) == (upper, None)
    return lower, upper


def layers_of(name):
    return [(layer["weights"], layer["biases"]) for layer in CASES[name]["network"]["layers"]]


def test_the_checker_finds_each_fault():
    def by_function(name):
        pieces = pieces_of(layers_of(name), None)
        return oracle.components(pieces, lambda a, b: a[1] == b[1] and oracle.share_a_facet(a[0], b[0]))

    pieces = pieces_of(layers_of("max(-y,min(0,-x))"), None)
    assert checker.fault([[piece] for piece in pieces]) is None
    assert checker.fault([pieces]) == "not affine"
    assert checker.fault(by_function("max(-y,min(0,-x))")) == "not convex"
    assert checker.fault(by_function("convex-pieces-not-face-to-face")) == "not face to face"


@pytest.mark.parametrize(
    ("name", "cells"),
    [("max(-y,min(0,-x))", 4), ("convex-pieces-not-face-to-face", 6), ("bumps-1", 7), ("bumps-2", 25), ("zanotti", 7)],
)
def test_known_counts_have_a_complex(name, cells):
    assert checked_bounds(layers_of(name), None) == (cells, cells)


@pytest.mark.parametrize("n", [3, 4])
def test_the_ground_between_bumps_takes_three_cells_in_each_direction(n):
    assert bounds(pspace.build.bumps(n), engine="auto") == (4**n + 3**n,) * 2


@pytest.mark.parametrize("seed", range(42))
def test_each_upper_bound_is_a_complex(seed):
    shape = [(2, 4, 3, 1), (2, 3, 3, 2, 1), (3, 3, 2, 1), (2, 5, 2, 2), (3, 4, 2, 1), (4, 3, 2, 1), (2, 5, 1, 1)][
        seed % 7
    ]
    checked_bounds(tied(shape, seed), 2 if seed % 2 and shape[0] < 4 else None)


@pytest.mark.parametrize("rule", ["is_merged", "is_outlined", "is_merged is_outlined"])
@pytest.mark.parametrize("seed", range(12))
def test_the_complexes_of_large_problems(seed, rule, monkeypatch):
    layers, side = tied((2, 5, 3, 1), seed), 3 if seed % 2 else None
    least, most = bounds(pspace.Network.from_layers(layers), cube(side))
    for name in rule.split():
        monkeypatch.setattr(examination, name, lambda census: False)
    monkeypatch.setattr(work, "FEW_MEMBERS", 2)
    lower, upper = checked_bounds(layers, side)
    assert lower <= least <= most <= upper


@pytest.mark.parametrize("name", ["bumps-2", "sat-one-model", "random-12", "random-78"])
def test_the_cuts_of_long_borders(name, monkeypatch):
    monkeypatch.setattr(examination, "is_merged", lambda census: False)
    least, most = bounds(*small_case(CASES[name]))
    monkeypatch.setattr(diagonals, "NEAREST", 2)
    lower, upper = checked_bounds(layers_of(name), None)
    assert max(lower, least) <= min(upper, most) <= upper < CASES[name]["counts"]["proper"]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_no_grouping_of_regions_beats_a_lower_bound(dimensions):
    raised = 0
    for seed in range(40):
        layers, side = tied((dimensions, 3, 2, 1), 100 + seed), 2 if seed % 2 else None
        pieces = pieces_of(layers, side)
        opened = oracle.components(pieces, lambda a, b: a[1] == b[1] and oracle.share_a_facet(a[0], b[0]))
        if len(pieces) - len(opened) <= 4:
            ways = [[cell for part in way for cell in part] for way in product(*map(checker.groupings, opened))]
            best = next(len(cells) for cells in sorted(ways, key=len) if not checker.fault(cells))
            lower, upper = bounds(pspace.Network.from_layers(layers), cube(side))
            assert len(opened) + (best > len(opened)) <= lower <= upper <= best
            raised += best > len(opened)
    assert raised >= 3


@pytest.mark.parametrize("seed", range(24))
def test_other_networks_with_the_same_function_have_bounds_that_overlap(seed):
    """Neurons that cancel offer new cuts, and an idle input hides the plane from the methods for it."""
    layers, generator = tied((2, 4, 3, 1), 200 + seed), np.random.default_rng(seed)
    (first, biases), (second, offsets), output = layers
    extra, shifts = generator.integers(-2, 3, (2, 2)).tolist(), generator.integers(-1, 2, 2).tolist()
    finer = [(first + extra * 2, biases + shifts * 2), ([[*row, 1, 1, -1, -1] for row in second], offsets), output]
    lifted = [([[*row, 0] for row in first], biases), *layers[1:]]
    found = [bounds(pspace.Network.from_layers(each), cube(2 * (seed % 2))) for each in (layers, finer, lifted)]
    assert max(lower for lower, _ in found) <= min(upper for _, upper in found)


@pytest.mark.parametrize("seed", range(16))
def test_outputs_that_are_convex_by_their_signs_make_a_complex(seed):
    generator = np.random.default_rng(seed)
    layers = tied((2, 3, 2, 2), seed)
    layers[1:] = [((np.abs(w) * generator.choice([1, 1, -1], (len(w), 1))).tolist(), b) for w, b in layers[1:]]
    network = pspace.Network.from_layers(layers)
    if all(weight >= 0 for row in layers[1][0] for weight in row):
        assert signs_of(network).has_convex_outputs
    lower, upper = checked_bounds(layers, None)
    assert lower == upper or not signs_of(network).has_convex_outputs


@pytest.mark.parametrize("slopes", list(product([-1, 0, Fraction(1, 2), 2], repeat=2)))
@pytest.mark.parametrize("sign", [1, -1])
def test_leaky_neurons_are_taken_for_convex_only_if_they_are(slopes, sign):
    plain = pspace.Network.from_layers([([[1]], [0]), ([[sign]], [-sign * (1 if slopes[0] < 1 else -1)]), ([[1]], [0])])
    hidden = tuple(replace(layer, slopes=(slope,)) for layer, slope in zip(plain.hidden, slopes, strict=True))
    network = replace(plain, hidden=hidden)
    bends = np.diff([network([Fraction(x, 4)])[0] for x in range(-20, 21)], 2)
    assert not signs_of(network).has_convex_outputs or (bends >= 0).all() or (bends <= 0).all()


@pytest.mark.parametrize(
    "network",
    [random_network((3, 6, 5, 1), 1, "ternary"), random_network((2, 12, 8, 1), 2, "pruned"), with_skips_and_slopes(1)],
)
@pytest.mark.parametrize("share", [None, 0.3])
def test_bounds_depend_on_the_problem_alone(network, share, monkeypatch):
    if share:
        monkeypatch.setattr(examination, "is_merged", lambda census: False)
        monkeypatch.setattr(examination, "share_of", lambda census: share)
    expected = bounds(network)
    assert bounds(network, engine="compiled") == expected
    monkeypatch.setattr(work, "FEW_MEMBERS", 2)
    monkeypatch.setattr(work, "STEPS_PER_PAUSE", 50)
    assert bounds(network, memory="1M", disk=0) == expected


class StoppedError(Exception):
    pass


class Restless(convex.Convex):
    """Each call of its hook ends at the first pause, and the next finds the database as it was then."""

    def consume_component(self, group):
        def stop():
            group.database.commit()
            raise StoppedError

        group.pause = stop
        for stops in range(1000):
            with suppress(StoppedError):
                return (super().consume_component(group) or {}) | {"stops": stops}
        raise AssertionError("it makes no progress")

    def details(self, state):
        return {"stops": state.total["stops"]}


@pytest.mark.parametrize("network", [pspace.build.bumps(2), random_network((3, 5, 4, 1), 1, "ternary")])
def test_a_stop_at_every_pause_changes_no_bound(network, monkeypatch):
    expected = bounds(network)
    monkeypatch.setattr(work, "FEW_MEMBERS", 2)
    monkeypatch.setattr(work, "STEPS_PER_PAUSE", 300)
    result = pspace.count(network, Restless, jobs=1, engine="reference")
    assert (result.bounds.get("convex") or (result.counts["convex"],) * 2) == expected
    assert result.details["convex"]["stops"] > 10


def test_a_large_problem_gets_both_bounds_from_a_sample_and_from_pruning():
    layers = random_layers((3, 24, 20, 1), 0)
    layers[-1][0][0, :5] = 0
    network = pspace.Network.from_layers(layers).with_output_relu()
    counts = pspace.count(network, ["proper", "open-connected"], jobs=1).counts
    (weights, biases), (last, offset) = layers[1:]
    pruned = pspace.Network.from_layers([layers[0], (weights[5:], biases[5:]), (last[:, 5:], offset)])
    lower, upper = bounds(network, engine="auto")
    assert counts["proper"] > 8000
    assert counts["open-connected"] < lower < upper == pspace.count(pruned.with_output_relu(), jobs=1).counts["proper"]


def test_a_border_that_is_too_long_leaves_no_cuts_in_the_upper_bound(monkeypatch):
    monkeypatch.setattr(examination, "is_merged", lambda census: False)
    monkeypatch.setattr(examination, "MOST_BORDER", 15)
    assert checked_bounds(layers_of("bumps-2"), None)[1] == 32


def test_many_inputs_change_nothing():
    (weights, biases), *rest = layers_of("max(-y,min(0,-x))")
    network = pspace.Network.from_layers([([row * 20 for row in weights], biases), *rest])
    assert bounds(network) == bounds(network, cube(1)) == (4, 4)


@pytest.mark.parametrize("name", ["max(-y,min(0,-x))", "zanotti", "sharp-sat-3-models", "sat-no-model"])
def test_more_than_agrees_with_count(name):
    network, domain = small_case(CASES[name])
    lower, upper = bounds(network, domain)
    for k in {1, lower - 1, lower, upper - 1, upper}:
        answer = pspace.more_than(network, k, "convex", domain=domain, engine="reference", jobs=1).answer
        assert answer is (True if k < lower else False if k >= upper else None)
