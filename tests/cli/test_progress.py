"""What a count says while it runs: the time left, its passes, its phases and its finished definitions."""

import json
import random
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from gmpy2 import mpq
from networks import random_network
from places import TESTS

import pspace
from pspace.cli import display
from pspace.cli.main import main
from pspace.cli.results import print_result
from pspace.cli.wording import progress_text, share_done, span
from pspace.counting import tally
from pspace.definitions.registry import Registry
from pspace.model.condition import Comparison
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.runs import Progress, Result, coordinator, forecast
from pspace.runs.passes import PassWarning
from pspace.runs.work import Job
from pspace.support.notes import listening

END = 1 << 30
UNFINISHED = Result({}, {"affine": (5, None)}, False, seconds=3)


def simulated(monkeypatch, seed, regions, rate_at, seconds, spread=0.0, first_pass=True):
    """The time and outlook, every second of a run whose regions lie evenly. Descents have log-normal weights."""
    clock, generator = [0.0], random.Random(seed)

    def descents(_problem, seconds, _seed):
        weights = [regions * generator.lognormvariate(-(spread**2) / 2, spread) for _ in range(int(300 * seconds))]
        return pack([generator.randrange(END) for _ in weights], 30), np.array(weights)

    def thread(target, args, name):
        return SimpleNamespace(start=lambda: target(*args), is_alive=bool)

    monkeypatch.setattr(
        forecast, "time", SimpleNamespace(monotonic=lambda: clock[0], thread_time=lambda: clock[0], monotonic_ns=int)
    )
    monkeypatch.setattr(forecast, "threading", SimpleNamespace(Thread=thread))
    monkeypatch.setattr(forecast, "descents", descents)
    seer, done, seen = forecast.Forecast(Job(SimpleNamespace(neurons=30, required=()), {})), 0, []
    while done < regions and clock[0] < seconds:
        seer.prepare()
        outlook = seer.outlook([(END * done // regions, END)], done if first_pass else regions, first_pass)
        seen.append((clock[0], outlook))
        done, clock[0] = done + rate_at(clock[0]), clock[0] + 1
    return seen


@pytest.mark.parametrize("first_pass", [True, False])
def test_an_even_run_gets_its_share_and_time_left(monkeypatch, first_pass):
    seen = simulated(monkeypatch, 0, 100_000, lambda _: 100, 1000, first_pass=first_pass)
    assert [outlook.share for _, outlook in seen[:2]] == [None, None]
    _, outlook = seen[400]
    assert (outlook.share, outlook.seconds_left) == pytest.approx((0.4, 600), rel=0.15)
    assert 300 < outlook.low < 600 < outlook.high < 1200
    assert all(outlook.low <= 1000 - time <= outlook.high for time, outlook in seen[30:900])


def test_the_range_is_honest_and_steady_where_weights_have_a_long_tail(monkeypatch):
    covered = []
    for seed in range(10):
        seen = simulated(monkeypatch, seed, 36_000_000, lambda _: 1000, 90, spread=2.2)[10:]
        covered += [outlook.low <= 36_000 - time <= outlook.high for time, outlook in seen]
        for (_, before), (_, after) in pairwise(seen[20:]):
            assert after[2:] == pytest.approx(before[2:], rel=0.35)
    assert np.mean(covered) > 0.9


def test_a_rate_that_changes_widens_the_range(monkeypatch):
    (_, even), (_, uneven) = (
        simulated(monkeypatch, 0, 10**7, rate_at, 600)[-1]
        for rate_at in (lambda _: 100, lambda time: 10 if time // 100 % 2 else 190)
    )
    assert uneven.high / uneven.low > 2 * even.high / even.low


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [(0.2, 4.1, "0 to 5 s"), (47, 200, "40 s to 4 min"), (8000, 64_000, "2 to 18 h"), (7300, 4e5, "2 h to 5 days")],
)
def test_a_range_is_rounded_outwards(low, high, text):
    assert span(low, high) == text


def test_each_phase_shows_its_own_progress():
    now = Progress(UNFINISHED, 0, 0, 0.5, 7, faces=1200, seconds_left_low=5, seconds_left_high=9, passes_expected=4)
    assert progress_text(now) == (
        "0 regions and 1,200 of lower dimension, pass 1 of about 4, 3 s spent, "
        "about 50% of this pass done with 5 to 9 s left"
    )
    joining = replace(now, activity="joining", activity_done=10, activity_total=40)
    assert progress_text(joining).endswith("3 s spent, joining: 10 of 40")
    assert [share_done(each) for each in (now, joining, replace(joining, activity_total=None))] == [0.5, 0.25, None]


def test_a_finished_definition_is_announced_once_and_shown_as_final(capsys):
    result = Result({"proper": 1234}, {"convex": (4, 9), "affine": (3, None)}, False)
    shown = display.Display(1)
    for each in (UNFINISHED, result, result):
        shown.show(0, Progress(each, 1234))
    assert capsys.readouterr() == ("", "pspace: proper is finished: 1,234\npspace: convex is finished: 4 to 9\n")
    print_result(result, "title", dict.fromkeys(["proper", "convex", "affine"]))
    assert "finished, and final: proper, convex\n" in capsys.readouterr().out


def test_many_passes_are_announced_once_with_the_budget_that_helps():
    problem = Problem(random_network((2, 20, 1), 0), None, "reference")

    def notes(name, disk, *shares):
        said, warning = [], PassWarning(Registry().choose(name), problem, 1 << 20, disk)
        with listening(said.append):
            for share in shares:
                warning.check(Progress(UNFINISHED, 1 << 16, share=share))
        return said

    (said,) = notes("affine", 0, None, 1 / 4, 1 / 4)  # 2^18 records of 16 bytes, in half of a megabyte
    assert "about 9 passes" in said
    assert "about 8M" in said
    assert len(notes("affine", 0, 1 / 4, 1 / 8, 1 / 16)) == 2
    assert notes("affine", 8 << 20, 1 / 4) == notes("affine", 0, None) == notes("proper", 0, 1 / 4) == []


def test_the_passes_that_are_expected_are_about_those_that_it_takes(monkeypatch):
    monkeypatch.setattr(coordinator, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(tally, "LEAST_MEMORY", 0)
    seen, settings = [], {"memory": 1 << 16, "disk": 0, "jobs": 1, "engine": "compiled"}
    pspace.count(random_network((3, 40, 1), 0), "affine", progress=seen.append, **settings)
    passes = seen[-1].passes + 1
    expected = [now.passes_expected for now in seen if now.passes and now.passes_expected]
    assert passes > 3
    assert passes / 2 <= min(expected) <= max(expected) <= 2 * passes


def test_status_has_the_range_of_the_time_left(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(forecast, "FIRST_SAMPLE_AFTER", 0)
    path, seen = str(tmp_path / "run.checkpoint"), []
    settings = {"plugins": [TESTS / "runs_plugin.py"], "jobs": 1, "engine": "reference", "checkpoint": path}

    def until(_):
        return any(now.seconds_left_low for now in seen)

    pspace.count(random_network((2, 100, 1), 0), "slow", progress=seen.append, until=until, **settings)
    assert main(["status", path, "--json"]) == main(["status", path]) == 0
    data, text = capsys.readouterr().out.split("\n", 1)
    found = json.loads(data)
    assert 0 < found["seconds_left_low"] < found["seconds_left"] < found["seconds_left_high"]
    assert f"with {span(found['seconds_left_low'], found['seconds_left_high'])} left" in text


def test_a_run_under_a_condition_has_a_share_though_it_finds_nothing():
    never = pspace.Domain(where=(Comparison((mpq(0),), mpq(-1)),))
    seer = forecast.Forecast(Job(Problem(random_network((2, 6, 1), 0), never, "reference"), {}))
    seer._take_sample(0.1)
    shares = [seer.outlook([(start, 128)], 0, True).share for start in (0, 64, 127)]
    assert shares[0] == pytest.approx(0, abs=1e-9)
    assert shares[0] < shares[1] < shares[2] < 1
