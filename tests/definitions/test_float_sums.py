"""`check_definition` fails a sum of floats however it is written, and passes the dependable uses of floats."""

import math
from dataclasses import astuple, dataclass
from fractions import Fraction

import numpy as np
import pytest

import pspace
from pspace.testing import SAMPLE, check_definition


def slope(region):
    return region.function.weights[0][0]  # a whole number on the sample, so that its floats add exactly there


def slopes(regions, dtype=float):
    return np.array([float(slope(region)) for region in regions], dtype)


def places(regions):
    return [float(region.interior_point[0]) / 7 for region in regions]


@dataclass
class Moments:
    regions: int
    total: float


def plain(consume, merge=None, shown=lambda state: 0, **others):
    methods = {
        "name": "mine",
        "consume": lambda self, batch: consume(batch),
        "count": lambda self, state: 1,
        "details": lambda self, state: {"value": shown(state)},
    }
    if merge:
        methods["merge"] = lambda self, first, second: merge(first, second)
    return type("Mine", (pspace.Definition,), methods | others)


def hooked(base, hook, consume, shown=lambda total: 0, **others):
    methods = {
        "name": "mine",
        hook: lambda self, group: consume(group),
        "details": lambda self, state: {"value": shown(state.total)},
    }
    return type("Mine", (base,), methods | others)


def rounded(total):
    return round(float(total), 3)


def larger(self, first, second):
    return max(first, second)


SUMS = {
    "sum": plain(lambda batch: sum(slopes(batch).tolist()), shown=float),
    "fsum of each batch": plain(lambda batch: math.fsum(slopes(batch)), shown=rounded),
    "numpy": plain(lambda batch: slopes(batch).sum(), shown=rounded),
    "float32": plain(lambda batch: slopes(batch, np.float32).sum(), shown=rounded),
    "a count in float32": plain(lambda batch: batch.patterns.sum(axis=0, dtype=np.float32)),
    "complex": plain(
        lambda batch: np.array([1j * slopes(batch).sum()]),
        save=lambda self, state: state.imag.tolist(),
        restore=lambda self, saved: 1j * np.array(saved),
    ),
    "shares of eight neurons": plain(lambda batch: batch.patterns.mean(axis=1).sum(), shown=rounded),
    "a mean": plain(
        lambda batch: {"n": len(batch), "sum": slopes(batch).sum()}, shown=lambda s: rounded(s["sum"] / s["n"])
    ),
    "a running mean": plain(
        lambda batch: (len(batch), batch.patterns.sum(axis=1).mean()),
        lambda a, b: (a[0] + b[0], (a[0] * a[1] + b[0] * b[1]) / (a[0] + b[0])),
        lambda state: rounded(state[1]),
    ),
    "a list of partial sums": plain(lambda batch: [slopes(batch).sum()], list.__add__, lambda s: rounded(sum(s))),
    "a list that is summed at the end": plain(places, list.__add__, lambda state: np.cumsum(state)[-1]),
    "a class of its own": plain(
        lambda batch: Moments(len(batch), slopes(batch).sum()),
        lambda a, b: Moments(a.regions + b.regions, a.total + b.total),
        save=lambda self, state: astuple(state),
        restore=lambda self, saved: Moments(*saved),
    ),
    "over classes": hooked(pspace.Distinct, "consume_class", lambda group: slopes(group)[0], rounded),
    "over components": hooked(pspace.Components, "consume_component", lambda group: {"sum": slopes(group).sum()}),
    "over a single group": hooked(pspace.Distinct, "consume_class", lambda g: max(places(g)), key=lambda *_: 0),
    "over large components": hooked(
        pspace.Components, "consume_component", lambda g: slopes(g)[0], select_groups=lambda _, gs: gs.sizes > 1
    ),
    "over classes in several parts": hooked(
        pspace.Components, "consume_class", lambda g: slopes(g)[0], select_groups=lambda _, gs: gs.components > 1
    ),
    "within one class": hooked(
        pspace.Distinct, "consume_class", lambda group: np.cumsum(places(group))[-1], key=lambda *_: 0, merge=larger
    ),
}
DEPENDABLE = {
    "exact sum": plain(lambda batch: sum(map(slope, batch)), shown=float),
    "floats added as fractions": plain(lambda batch: sum(map(Fraction, places(batch))), shown=float),
    "maximum": plain(lambda batch: slopes(batch).max(), max, float),
    "range in float32": plain(
        lambda batch: np.array([slopes(batch, np.float32).max(), (-slopes(batch, np.float32)).max()]), np.maximum, list
    ),
    "counts in float64": plain(lambda batch: np.zeros(8) + batch.patterns.sum(axis=0), shown=list),
    "a set of floats": plain(lambda batch: set(places(batch)), set.union, sorted),
    "fsum at the end": plain(places, list.__add__, math.fsum),
    "a list of maxima": plain(lambda batch: [max(places(batch))], list.__add__, max),
    "maximum over classes": hooked(pspace.Distinct, "consume_class", lambda g: max(places(g)), float, merge=larger),
    "exact sum over components": hooked(pspace.Components, "consume_component", lambda g: sum(map(slope, g)), float),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_of_floats_fails(name):
    with pytest.raises(AssertionError, match="float"):
        check_definition(SUMS[name])


@pytest.mark.parametrize("name", DEPENDABLE)
def test_a_dependable_definition_passes(name):
    assert check_definition(DEPENDABLE[name]) == pspace.count(SAMPLE, [DEPENDABLE[name]], jobs=1).counts["mine"]
