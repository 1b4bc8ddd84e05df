"""What a run says and does where floats or memory do not reach."""

import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from gmpy2 import mpq
from networks import random_network, with_maxima, with_skips_and_slopes

import pspace
from pspace.cli.main import main
from pspace.exact.matrix import Matrix
from pspace.model.network import Layer
from pspace.model.problem import Problem
from pspace.runs import coordinator, sample
from pspace.search.points import glimpse
from pspace.support import fallbacks, memory
from pspace.support.errors import BudgetError

CUBE = pspace.box([(-1, 1)])
NEAR_TIES = random_network((2, 8, 8, 1), 0, "one-ulp")
SKIP = pspace.Network(
    2,
    (Layer(Matrix.of([[1, 0]]), (mpq(1),)), Layer(Matrix.of([[0, 1, 1]]), (mpq(1),))),
    Layer(Matrix.of([[0, 0, 0, 1]]), (mpq(0),)),
)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(fallbacks, "SLOW_SECONDS", 0.0)
    monkeypatch.setattr(fallbacks, "SLOW_SHARE", 0.0)


def warned(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", pspace.PspaceWarning)
        work()
    assert all(each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


def with_slope(slope):
    network = random_network((2, 4, 3, 1), 0)
    return replace(network, hidden=(replace(network.hidden[0], slopes=(slope,) * 4), network.hidden[1]))


@pytest.mark.parametrize(
    ("network", "domain", "advice"),
    [(NEAR_TIES, CUBE, "fewer digits"), (SKIP, None, "give a box"), (with_slope(mpq(1, 2**99)), CUBE, "leaky slope")],
)
def test_each_fallback_is_explained_once(impatient, network, domain, advice):
    for work in (pspace.count, lambda *given, **more: list(pspace.regions(*given, **more))):
        said = warned(lambda work=work: work(network, domain=domain, engine="compiled"))
        assert sum(advice in text for text in said) == 1
        assert len(set(said)) == len(said)


def test_nothing_is_said_of_proved_work_or_of_the_engine_that_was_asked_for(impatient):
    assert not warned(lambda: pspace.count(random_network((2, 8, 8, 1), 0), domain=CUBE, engine="compiled"))
    assert not warned(lambda: pspace.count(NEAR_TIES, domain=CUBE, engine="reference"))


def test_a_little_exact_work_is_not_worth_a_word():
    assert not warned(lambda: pspace.count(SKIP, engine="compiled"))


def test_the_workers_of_an_executor_are_heard_once(impatient):
    with ThreadPoolExecutor(2) as executor:
        said = warned(lambda: pspace.count(NEAR_TIES, domain=CUBE, engine="compiled", executor=executor, jobs=2))
    assert sum("fewer digits" in text for text in said) == 1


def test_a_step_is_reported_while_it_goes_on(impatient):
    book, begun, heard = fallbacks.Fallbacks(), threading.Event(), threading.Event()

    def step():
        with book.for_a_run(), fallbacks.Fallbacks().timed("it is hard"):
            begun.set()
            heard.wait()

    (thread := threading.Thread(target=step)).start()
    begun.wait()
    said = warned(book.tell)
    heard.set()
    thread.join()
    assert [text.endswith("because it is hard") for text in said] == [True]


def test_the_command_has_a_note(impatient, tmp_path, capsys):
    pspace.save(NEAR_TIES, path := tmp_path / "ties.json")
    assert main(["count", str(path), "--box", "-1:1", "--engine", "compiled"]) == 0
    assert capsys.readouterr().err.count("fewer digits") == 1


def test_a_search_that_does_not_fit_names_a_size_that_does(monkeypatch):
    monkeypatch.setattr(memory, "UNCOUNTED", 0)
    given = {"network": random_network((2, 400, 400, 1), 0), "domain": pspace.box([(0, "0.01")]), "engine": "compiled"}
    with ThreadPoolExecutor(1) as executor:
        for work in (pspace.estimate, lambda **more: pspace.count(executor=executor, jobs=1, **more), pspace.count):
            with pytest.raises(BudgetError, match="the kernel needs about") as refusal:
                work(**given, memory="2M")
    size = re.search(r"give --memory (\S+)", str(refusal.value))[1]
    assert pspace.count(**given, memory=size).counts == pspace.count(**given).counts


def test_without_a_budget_only_the_machine_is_a_limit(monkeypatch):
    memory.require_memory(2**30, "this")
    with pytest.raises(BudgetError, match="this machine has less"):
        memory.require_memory(2**60, "this")
    with memory.searching_within(2**20):
        memory.require_memory(memory.UNCOUNTED, "this")


@pytest.mark.parametrize("seed", range(6))
def test_a_glimpse_proves_no_more_regions_than_there_are(seed):
    networks = [random_network((2, 5, 4, 1), seed, kind) for kind in ("random", "ternary", "zero-bias", "duplicated")]
    domains = [None, CUBE, pspace.box([(0, 0), ("-inf", 1)]), pspace.polyhedron([[1, 1]], [0], within=CUBE)]
    for network in (*networks, with_skips_and_slopes(seed), with_maxima(2, [3, (2, 3), 2], seed)):
        for domain in domains:
            least, likely = glimpse(Problem(network, domain), seed)
            assert 1 <= least <= min(likely, pspace.count(network, domain=domain, engine="reference").counts["proper"])
    assert glimpse(Problem(networks[0], CUBE), seed).least > 2


def test_neurons_that_share_no_input_bound_the_regions_from_below():
    rows = np.kron(np.identity(40, int), [1, -2])
    weights = np.vstack([rows, rows[:20] + rows[20:], np.ones((1, 80), int)])  # the later rows share inputs
    biases = [3] * 10 + [0] * 51  # the first only touch the box
    network = pspace.Network.from_layers([(weights, biases), (np.ones((1, 61), int), [0])])
    assert glimpse(Problem(network, CUBE)).least == 2**30


def test_a_glimpse_takes_no_point_on_a_hyperplane_for_a_region(monkeypatch):
    monkeypatch.setattr("pspace.search.points.STEPS", 3)  # so that points lie on the grid of the box's thirds
    network = pspace.Network.from_layers([([[1], [-1]], [-1, 1]), ([[1, 1]], [0])])
    assert glimpse(Problem(network, pspace.box([(0, 3)]))).least <= 2


def test_a_search_too_deep_for_one_region_has_a_bound_and_a_guess(monkeypatch):
    monkeypatch.setattr(coordinator, "GLIMPSE_AFTER", 0.0)
    monkeypatch.setattr(sample, "PATIENCE", 0.0)
    generator = np.random.default_rng(0)
    layers = [(generator.integers(-9, 10, shape), np.ones(shape[0], int)) for shape in [(900, 200), (9, 900), (1, 9)]]
    network = pspace.Network.from_layers(layers)
    found = pspace.estimate(network, domain=CUBE, seconds=0.01)
    assert (found.high, found.descents) == (None, 0)
    assert 1 < found.low < 2**100 < found.regions
    assert "guesses" in found.unknown[0]
    assert pspace.count(network, domain=CUBE, time_limit=1.5, jobs=1, checkpoint=False).bounds["proper"][0] > 1
