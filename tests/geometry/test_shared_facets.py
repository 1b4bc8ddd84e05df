"""`Batch.facets` on both engines: their neighbours, and where the network agrees with a function on them."""

from fractions import Fraction

import numpy as np
import oracle
import pytest
from networks import KINDS, random_layers, random_network, with_skips_and_slopes
from test_columns import DOMAINS, whole

import pspace
from pspace.geometry import agreement


def answers(batch, others, picks):
    facets = batch.facets
    agreements = facets.agree_with(others, np.resize(picks, len(facets)))
    return [each.tolist() for each in (facets.rows, facets.neurons, facets.neighbours.packed, agreements)]


def assert_engines_agree(network, domain):
    """On regions that are repeated and in no order. Returns the agreements."""
    batches, generator = (
        [whole(network, domain, engine) for engine in ("compiled", "reference")],
        np.random.default_rng(0),
    )
    rows, picks = generator.integers(len(batches[0]), size=12), generator.integers(len(batches[0]), size=50)
    found, expected = (answers(batch[rows], batch, picks) for batch in batches)
    assert found == expected
    return found[-1]


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.parametrize("side", [None, 2])
@pytest.mark.parametrize(("shape", "seed"), [((2, 4, 3, 1), 6), ((2, 5, 2), 5), ((3, 3, 2, 2), 5)])
def test_facets_are_those_of_brute_force(shape, seed, side, engine):
    layers = random_layers(shape, seed, "ternary")
    regions = oracle.proper_regions(oracle.as_chain(layers), side, oracle.whole_space(shape[0]))
    batch = whole(pspace.Network.from_layers(layers), side and pspace.box([(-side, side)]), engine)
    facets, places = batch.facets, {bytes(packed): row for row, packed in enumerate(batch.packed)}
    pairs = list(zip(facets.rows.tolist(), (places[bytes(packed)] for packed in facets.neighbours.packed), strict=True))
    rows = range(len(regions))
    assert sorted(pairs) == [(a, b) for a in rows for b in rows if oracle.share_a_facet(regions[a][0], regions[b][0])]
    assert facets.neurons.tolist() == [np.argmax(batch.patterns[a] != batch.patterns[b]) for a, b in pairs]
    assert facets.bits.tolist() == [b < a for a, b in pairs]
    verdicts = set()
    for other in rows[::3]:
        expected = []
        for a, b in pairs:
            gaps = [oracle.combined((1, -1), pair) for pair in zip(regions[a][1], regions[other][1], strict=True)]
            forms = [*regions[a][0], *regions[b][0], *gaps, *map(oracle.negated, gaps)]
            expected.append(oracle.feasible(oracle.weak(tuple(map(Fraction, form)) for form in forms)))
        assert facets.agree_with(batch, other).tolist() == expected
        verdicts |= {*expected}
    assert verdicts == {False, True}


@pytest.mark.parametrize("domain", DOMAINS)
def test_engines_agree_on_every_domain(domain):
    for seed, kind in enumerate(KINDS):
        shape = (2 + seed % 2, 4, 3, 1 + (seed + len(domain)) % 3)
        assert_engines_agree(random_network(shape, seed + len(domain), kind), DOMAINS[domain](shape[0]))


@pytest.mark.parametrize("domain", [None, pspace.box([(-2, 2)])])
def test_engines_agree_on_skips_and_slopes(domain):
    assert {each for seed in range(4) for each in assert_engines_agree(with_skips_and_slopes(seed), domain)} == {0, 1}


@pytest.mark.parametrize(
    ("shape", "domain"),
    [
        ((3, 5, 3, 2), pspace.box([(-2, 2), (0, 0), (None, 1)])),
        ((3, 5, 3, 1), pspace.through([[0, 0, 1], [1, 2, 3], [1, "1/3", 0]], [(-2, 2)])),
        ((12, 2, 3, 1), None),  # most directions change no neuron
        ((30, 3, 2, 2), pspace.box([(-1, 1)])),
        ((64, 2, 1, 1), pspace.box([(-1, 1)])),
        ((2, 70, 1), pspace.box([(-1, 1)])),  # a pattern has two words
    ],
)
def test_engines_agree_on_other_shapes(shape, domain):
    assert assert_engines_agree(random_network(shape, 1, "ternary"), domain)


@pytest.mark.parametrize("domain", ["box", "space"])
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("kind", ["random", "ternary", "zero-bias", "duplicated"])
def test_the_kernel_proves_nearly_all_agreements_itself(kind, outputs, domain, monkeypatch):
    batch, exact = whole(random_network((3, 6, 5, outputs), 3, kind), DOMAINS[domain](3), "compiled"), []
    where_zero, facets = agreement._where_zero, batch.facets
    monkeypatch.setattr(agreement, "_where_zero", lambda *given: exact.append(given) or where_zero(*given))
    assert facets.agree_with(facets.neighbours, np.arange(len(facets))).all()  # the network is continuous
    facets.agree_with(batch, np.arange(len(facets)) % len(batch))
    assert len(exact) <= len(facets) / 50


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_some_facets_answer_as_all_do_and_as_each_region_does(engine):
    batch = whole(random_network((2, 5, 3, 1), 2, "duplicated"), None, engine)
    facets, regions = batch.facets, list(batch)
    each, found = [facet for region in regions for facet in region.facets], facets.agree_with(batch)
    assert found.tolist() == [facet.agrees_with(regions[0]) for facet in each]
    assert [region.position for region in facets.neighbours] == [facet.neighbour.position for facet in each]
    for chosen in (slice(None, None, -2), found, [3, 0, 3], slice(0)):
        some = facets[chosen]
        assert (len(some), some.rows.tolist()) == (len(found[chosen]), facets.rows[chosen].tolist())
        assert some.neighbours.packed.tolist() == facets.neighbours.packed[chosen].tolist()
        assert some.agree_with(batch).tolist() == found[chosen].tolist()
    assert batch[:0].facets.agree_with(batch).tolist() == []


def test_what_cannot_be_compared_is_refused():
    network, square = random_network((2, 4, 1), 0), pspace.box([(-1, 1)])
    batch, again, elsewhere = (whole(network, domain, "reference") for domain in (square, square, None))
    assert batch.facets.agree_with(again, batch.facets.rows).all()
    with pytest.raises(pspace.InputError, match="another network or domain"):
        batch.facets.agree_with(elsewhere)
    with pytest.raises(pspace.InputError, match="another network or domain"):
        next(iter(batch)).facets[0].agrees_with(next(iter(whole(random_network((2, 4, 1), 1), square, "reference"))))
    for rows in (len(batch), -1, 0.5, [0] * (len(batch.facets) + 1)):
        with pytest.raises(pspace.InputError, match="rows must be"):
            batch.facets.agree_with(batch, rows)
