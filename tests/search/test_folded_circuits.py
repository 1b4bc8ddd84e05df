"""The functions of a folded problem's regions, against the reference engine on written-out convolutions."""

from itertools import islice, product

import numpy as np
import pytest
from convolutional import BODIES, WEIGHTS, convolutional, fold_small_networks, image_slice

import pspace
from pspace.counting.residues import Residues
from pspace.exact.operators import Operator
from pspace.geometry.stream import Stream
from pspace.model.domain import restricted
from pspace.model.patterns import words_of
from pspace.model.problem import Problem
from pspace.search import folded_circuits
from pspace.search.exact_forms import exact_forms

CASES = [*product(BODIES, WEIGHTS)]
COMPARING = ["affine", "open-connected", "closed-connected", "convex"]


def never_write_out(monkeypatch, *problems):
    """Small networks often must, to find the scales of their circuits."""
    for problem in problems:
        assert problem.circuit.stages
    monkeypatch.setattr(Operator, "written_out", None)


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_residues_and_forms_are_those_of_the_reference(seed, monkeypatch):
    fold_small_networks(monkeypatch, again=seed % 3 == 1)
    monkeypatch.setattr(folded_circuits, "COLUMNS", 4)
    monkeypatch.setattr(folded_circuits, "LEAD", 1000)
    flat, networks = seed % 2 == 0, [convolutional(*CASES[seed], seed, operators=kept) for kept in (True, False)]
    domain = image_slice(seed, 2, "1/8" if flat else "1/5", flat=flat)
    if seed % 7 == 0:
        domain = restricted(networks[0], domain, "y0 - y1 >= -1000000")
    folded, plain = Problem(networks[0], domain, "compiled"), Problem(networks[1], domain, "reference")
    never_write_out(monkeypatch, folded)
    generator = np.random.default_rng(seed)
    packed = np.concatenate([batch.packed for batch in Stream(folded, lower_dimensional=True)])
    packed = packed[generator.integers(len(packed), size=24)]
    words, pairs = words_of(packed), np.arange(len(packed) - 1)
    for linear in (False, True):
        ours, theirs = (Residues(problem, linear=linear) for problem in (folded, plain))
        assert ours.fingerprints(words).tolist() == theirs.fingerprints(words).tolist()
        assert ours.changes(words, pairs).tolist() == theirs.changes(words, pairs).tolist()
    rows, nodes = np.nonzero(generator.random((len(packed), folded.neurons + 2)) < 0.5)
    assert exact_forms(folded, packed, rows, nodes).tolist() == exact_forms(plain, packed, rows, nodes).tolist()
    assert len(folded.derived(folded_circuits.FoldedCircuits)._exact)
    if CASES[seed][0] == "plain":
        assert np.array_equal(*(np.concatenate([*Residues(each).exact(words)]) for each in (folded, plain)))


@pytest.mark.parametrize(
    ("body", "weights", "flat", "engine"),
    [
        ("pooled", "float32", False, "compiled"),
        ("pooled", "float32", True, "compiled"),
        ("grouped", "ternary", False, "compiled"),
        ("pooled", "ternary", True, "reference"),
    ],
)
def test_definitions_that_compare_functions(body, weights, flat, engine, monkeypatch):
    fold_small_networks(monkeypatch, again=flat)
    settings = {"domain": image_slice(3, 2, "1/3", flat=flat), "jobs": 1, "checkpoint": False}
    plain = convolutional(body, weights, 3, operators=False)
    expected = pspace.count(plain, ["proper", *COMPARING], engine="reference", **settings)
    assert 1 < expected.counts["affine"] < expected.counts["proper"]
    monkeypatch.setattr("pspace.exact.operators.MOST_WRITTEN_OUT", 0)
    monkeypatch.setattr("pspace.search.exact_forms.MOST_TABLED", 0)
    found = pspace.count(convolutional(body, weights, 3), ["proper", *COMPARING], engine=engine, **settings)
    assert (found.counts, found.bounds) == (expected.counts, expected.bounds)


@pytest.mark.parametrize("seed", range(0, len(CASES), 2))
def test_the_inequalities_of_a_region(seed, monkeypatch):
    fold_small_networks(monkeypatch, again=seed % 3 == 0)
    domain, found = image_slice(seed, 2, "1/6", flat=seed % 4 == 0), []
    for kept, engine in ((True, "compiled"), (False, "reference")):
        regions = pspace.regions(convolutional(*CASES[seed], seed, operators=kept), domain=domain, engine=engine)
        found.append([region.inequalities for region in islice(regions, 8)])
    assert found[0] == found[1]


def test_a_fold_in_residues_keeps_to_the_memory_budget(monkeypatch):
    fold_small_networks(monkeypatch)
    monkeypatch.setattr(folded_circuits, "NEURON_BYTES", 1 << 24)
    settings = {"domain": image_slice(0, 2, "1/6"), "engine": "compiled", "jobs": 1, "checkpoint": False}
    with pytest.raises(pspace.BudgetError, match="comparing this network's functions needs about"):
        pspace.count(convolutional("plain", "float32", 0), "affine", memory="100M", **settings)
