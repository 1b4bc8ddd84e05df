"""`Sum`, `Maximum`, `Minimum` and `Histogram`, and what a definition shows before it is finished."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq
from networks import random_network

import pspace
from pspace.definitions import extremes, sums
from pspace.testing import SAMPLE, check_definition

NETWORK = random_network((3, 12, 1), 0)
POSITIONS = [region.position for region in pspace.regions(NETWORK, engine="reference")]


def measure(base, /, number=None, column=None, **others):
    """A class whose exact values, or whose batch's column, are functions of the positions."""
    methods = {"name": "mine"}
    if number:
        methods["value"] = lambda self, region: number(region.position)
    if column:
        methods["values"] = lambda self, batch: column([region.position for region in batch])
    return type("Mine", (base,), methods | others)


def blurred(number, error):
    def column(positions):
        floats = np.array([float(number(position)) for position in positions])
        return pspace.Enclosure(floats + np.sin(positions) * error / 2, np.full(len(floats), error))

    return column


def run(definition, **settings):
    return pspace.measure(NETWORK, [definition], jobs=1, engine="reference", **settings)


@pytest.mark.parametrize(
    "number",
    [
        lambda p: p,
        lambda p: 2**62 + p,
        lambda p: p % 2 == 0,
        lambda p: math.sin(p) * 2.0 ** (p % 2000 - 1074),
        lambda p: Fraction(1, p + 1),
    ],
)
def test_a_sum_of_exact_numbers_is_exact(number):
    truth = sum(Fraction(number(position)) for position in POSITIONS)
    assert run(measure(pspace.Sum, number)).values == {"mine": (truth, truth)}
    in_arrays = measure(pspace.Sum, column=lambda positions: np.array(list(map(number, positions))))
    assert run(in_arrays).values == {"mine": (truth, truth)}


def test_a_sum_too_long_to_keep_has_the_same_tight_bounds_in_any_order(monkeypatch):
    monkeypatch.setattr(sums, "LONGEST_DENOMINATOR", 30)
    lower, upper = check_definition(measure(pspace.Sum, lambda p: Fraction(1, p + 1)))
    assert lower < sum(mpq(1, region.position + 1) for region in pspace.regions(SAMPLE)) < upper < lower + 1e-16


@pytest.mark.parametrize("error", [1e-13, 1e-3, 1e30])
def test_a_sum_settles_enclosures_that_are_too_wide(error):
    def third(position):
        return Fraction(position % 50, 3)

    ((lower, upper),) = run(measure(pspace.Sum, third, blurred(third, error))).values.values()
    assert lower <= sum(map(third, POSITIONS)) <= upper <= lower * (1 + 1e-9)


def test_a_sum_with_no_exact_values_keeps_all_of_the_errors():
    halves = measure(pspace.Sum, column=lambda rows: pspace.Enclosure(np.ones(len(rows)), np.full(len(rows), 0.5)))
    lower, upper = run(halves).values["mine"]
    assert len(POSITIONS) / 2 - 1e-6 < lower <= len(POSITIONS) / 2
    assert len(POSITIONS) * 1.5 <= upper < len(POSITIONS) * 1.5 + 1e-6


def test_sums_of_roots_infinities_and_nothing():
    lower, upper = run(measure(pspace.Sum, lambda _: pspace.SquareRoot(mpq(2)))).values["mine"]
    assert lower**2 < 2 * len(POSITIONS) ** 2 < upper**2 < lower**2 + 1e-9
    assert run(measure(pspace.Sum, lambda p: -math.inf if p % 2 else p)).values["mine"] == (-math.inf, -math.inf)
    for base, empty in {pspace.Sum: 0, pspace.Maximum: -math.inf, pspace.Minimum: math.inf}.items():
        result = run(measure(base, abs, accepts=lambda *_: False))
        assert (result.values, result.witnesses) == ({"mine": (empty, empty)}, {})


@pytest.mark.parametrize(("base", "best"), [(pspace.Maximum, max), (pspace.Minimum, min)])
@pytest.mark.parametrize("number", [lambda p: 1, lambda p: 1 + Fraction(p % 7, 10**40), lambda p: p * p % 101])
def test_an_extreme_has_the_first_region_that_reaches_it(base, best, number, monkeypatch):
    monkeypatch.setattr(extremes, "MOST_CANDIDATES", 8)
    first, sizes = best(POSITIONS, key=number), []
    watched = {"save": lambda self, state: sizes.append(len(state.candidates)) or base.save(self, state)}
    result = run(measure(base, number, blurred(number, 1e-9), **watched))
    assert result.values["mine"] == (number(first), number(first))
    assert result.witnesses["mine"]["pattern"] == tuple(map(int, f"{first:012b}"))
    assert max(sizes) <= 8
    assert check_definition(measure(base, number, blurred(number, 0.5)))


def test_many_ties_for_an_extreme_are_announced(monkeypatch):
    monkeypatch.setattr(extremes, "MOST_CANDIDATES", 8)
    monkeypatch.setattr("pspace.support.fallbacks.SLOW_SECONDS", 0.0)
    monkeypatch.setattr("pspace.support.fallbacks.SLOW_SHARE", 0.0)
    with pytest.warns(pspace.PspaceWarning, match="many regions tie"):
        run(measure(pspace.Maximum, lambda p: 1, blurred(lambda p: 1, 1e-9)))


def test_a_maximum_does_its_exact_work_once():
    asked = []
    run(measure(pspace.Maximum, lambda p: asked.append(p) or p, blurred(float, 1e-9)))
    assert asked == POSITIONS[-1:]


def test_irrational_extremes_are_compared_exactly():
    def root(position):
        return pspace.SquareRoot(2 + mpq(position % 9, 10**90))

    result = run(measure(pspace.Maximum, column=lambda positions: list(map(root, positions))), checkpoint=False)
    assert int("".join(map(str, result.witnesses["mine"]["pattern"])), 2) == max(POSITIONS, key=root)
    assert result.values["mine"][0] ** 2 < 2 < result.values["mine"][1] ** 2


@pytest.mark.parametrize("scale", [{"edges": ["1/3", 1, 2]}, {"width": "1/3"}, {"base": 3}])
@pytest.mark.parametrize("error", [1e-14, 0.2, 1e300])
def test_a_histogram_is_exact_on_its_edges(scale, error):
    def number(position):
        return abs(Fraction(position % 11, 3) + Fraction(position % 3 - 1, 10**20))

    result = run(measure(pspace.Histogram, number, blurred(number, error), **scale))
    assert result.counts["mine"] == len(POSITIONS) == sum(each.regions for each in result.bins["mine"])
    for lower, upper, regions in result.bins["mine"]:
        assert regions == sum(lower <= value < upper or value == lower for value in map(number, POSITIONS))


def test_whole_numbers_have_a_bin_each():
    result = run(measure(pspace.Histogram, column=lambda positions: np.array(positions) % 2 * 2 - 1))
    odd = sum(position % 2 for position in POSITIONS)
    assert result.bins["mine"] == [(-1, -1, len(POSITIONS) - odd), (0, 0, 0), (1, 1, odd)]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (measure(pspace.Histogram, column=lambda positions: np.array(positions) / 2), "not all whole"),
        (measure(pspace.Histogram, lambda p: 1000 * p), "more than 10,000 bins"),
        (measure(pspace.Sum, lambda p: math.nan), "not a finite"),
        (measure(pspace.Sum, lambda p: -1, nonnegative=True), "negative value"),
        (measure(pspace.Sum, lambda p: math.inf * (-1) ** p), "both infinities"),
        (measure(pspace.Minimum, abs, blurred(lambda p: p - 1, 0.1)), "outside the enclosure"),
        (measure(pspace.Maximum, column=blurred(float, 0.1)), "needs a method value"),
        (measure(pspace.Maximum, column=lambda positions: np.zeros((len(positions), 2))), "shape"),
    ],
)
def test_a_faulty_measure_is_named(definition, message):
    with pytest.raises(pspace.PluginError, match=f"mine.*{message}"):
        run(definition)


def test_a_volume_of_an_unbounded_region_is_bad_input():
    with pytest.raises(pspace.DomainError, match=r"mine: .*unbounded"):
        run(measure(pspace.Sum, value=lambda self, region: region.volume))


def test_the_check_finds_an_enclosure_that_misses():
    with pytest.raises(AssertionError, match="but values gives"):
        check_definition(measure(pspace.Maximum, lambda p: p, blurred(lambda p: p * 1.01, 1e-9)))


class Spoiler(pspace.Definition):
    name = "spoiler"

    def consume(self, batch):
        return {"regions": len(batch), "spare": 0}

    def details(self, state):
        return {"spare": state.pop("spare"), "seen": state["regions"]}


def test_an_unfinished_definition_shows_what_it_has_and_keeps_its_state(tmp_path):
    failing = measure(
        Spoiler, name="failing", details=lambda _, state: {"all": 1 // (state["regions"] // len(POSITIONS))}
    )
    definitions = [Spoiler, failing, measure(pspace.Sum, lambda _: 1), measure(pspace.Histogram, lambda _: 1, name="h")]
    settings = {"jobs": 1, "engine": "reference", "checkpoint": tmp_path / "run"}
    stopped = pspace.count(NETWORK, definitions, time_limit=0, **settings)
    seen = stopped.bounds["h"][0]
    assert 0 < seen < len(POSITIONS)
    assert stopped.details == {
        "spoiler": {"count": seen, "spare": 0, "seen": seen},
        "failing": {"count": seen},
        "mine": {"sum": str(seen)},
    }
    assert (stopped.values, stopped.bins) == ({"mine": (None, None)}, {"h": [(1, 1, seen)]})
    assert pspace.count(NETWORK, definitions, **settings).details["spoiler"] == {"spare": 0, "seen": len(POSITIONS)}


def test_a_plugin_lists_its_keys():
    class Active(pspace.Distinct):
        name = "active"

        def key(self, region):
            return sum(region.pattern)

        def consume_class(self, group):
            return {group.key: group.size}

        def details(self, state):
            return state.total

    assert run(Active).details["active"] == Counter(str(position.bit_count()) for position in POSITIONS)
