"""Budgets, spilling, narrowing and saving, with budgets so small that a few hundred regions meet them all."""

import errno
import io
import os
import random
import shutil
from contextlib import closing
from functools import cache

import numpy as np
import oracle
import pytest
from networks import SMALL_CASES, random_network, small_case, using
from pspace_plugins.closed_connected import ClosedConnected
from pspace_plugins.convex import Convex
from sample_plugin import Functions, Pieces

import pspace
from pspace.counting import components, keys, scratch, spill
from pspace.counting import tally as tallies
from pspace.counting.collector import Collector
from pspace.counting.tally import Tally
from pspace.counting.union_find import UnionFind
from pspace.definitions.registry import Registry
from pspace.geometry.stream import Stream
from pspace.geometry.walls import walls
from pspace.model.problem import Problem
from pspace.support.stopping import Stopped

LARGE = 1 << 30


@pytest.fixture(autouse=True)
def _any_budget(monkeypatch):
    monkeypatch.setattr(tallies, "LEAST_MEMORY", 0)


@cache
def subject(name):
    """A problem, and all its regions in batches of ten."""
    if name == "saturated":  # the output is zero on most regions
        problem = Problem(random_network((2, 14, 4, 1), 5).with_output_relu(), pspace.box([(-2, 2)]))
    elif name == "generic":
        problem = Problem(random_network((2, 14, 6, 1), 0))
    else:
        problem = Problem(*small_case(next(case for case in SMALL_CASES if case["name"] == name)))
    problem = using("reference", problem)
    stream = Stream(problem, lower_dimensional=True)
    return problem, [batch[start : start + 10] for batch in stream for start in range(0, len(batch), 10)]


def advance(tally, definitions, name, todo, poll=lambda: None):
    """Run to the end. `todo` holds the batches that this pass has yet to merge."""
    problem, batches = subject(name)
    while not tally.finished:
        collector = Collector(definitions, problem, tally.plan())
        while todo:
            collector.consume(batches[todo[-1]])
            tally.merge(collector.flush())
            todo.pop()
            tally.make_room()
            poll()
        tally.end_pass()
        todo += shuffled(len(batches), tally.passes)
    return tally.report()


def shuffled(count, seed):
    return random.Random(seed).sample(range(count), count)


def run(name, requests, poll=lambda tally: None, **budgets):
    definitions, (problem, batches) = Registry().choose(requests), subject(name)
    with closing(Tally(definitions, problem, poll=lambda: poll(tally), **budgets)) as tally:
        return advance(tally, definitions, name, shuffled(len(batches), 0), lambda: poll(tally)), tally.passes


@cache
def expected(name, requests):
    report, passes = run(name, requests)
    assert passes == 1
    return report


@pytest.mark.parametrize("bits", [3, 63])
@pytest.mark.parametrize(("memory", "disk"), [(1000, 0), (1000, 3000), (1000, LARGE)])
@pytest.mark.parametrize("name", ["generic", "saturated"])
def test_distinct_keys_within_any_budget(name, memory, disk, bits, monkeypatch, tmp_path):
    requests, peaks = ("affine", "activation"), [0, 0]
    right = expected(name, requests)

    def watch(tally):
        held = sum(buffer.held for classifier in tally._classifiers.values() for buffer in classifier.buffers)
        peaks[:] = max(peaks[0], held), max(peaks[1], sum(path.stat().st_size for path in tmp_path.iterdir()))
        assert all(finding.lower <= right[label].lower for label, finding in tally.report().items())

    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    report, passes = run(name, requests, watch, memory=memory, disk=disk, folder=lambda: tmp_path)
    assert report == right
    assert peaks[0] <= memory
    assert peaks[1] <= disk * 1.1  # a flush of ten records is much, beside these budgets
    assert passes > 1 or disk
    assert passes == 1 or disk < LARGE or bits < 63
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bits", [2, 63])
@pytest.mark.parametrize(("memory", "disk"), [(8000, 0), (1000, LARGE)])
@pytest.mark.parametrize("name", ["bumps-2", "saturated"])
def test_all_six_within_any_budget(name, memory, disk, bits, monkeypatch):
    right = expected(name, "all")
    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    assert run(name, "all", memory=memory, disk=disk)[0] == right


@pytest.mark.parametrize(("memory", "disk"), [(8000, 0), (300, LARGE)])
def test_one_large_class_is_joined_in_parts(memory, disk, monkeypatch):
    right, mixed = expected("saturated", ("open-connected",)), components.mixed
    monkeypatch.setattr(components, "mixed", lambda columns: mixed(columns) >> np.uint64(55))  # facets collide too
    assert run("saturated", ("open-connected",), memory=memory, disk=disk)[0] == right


@pytest.mark.parametrize("bits", [2, 63])
def test_a_plugins_own_keys_within_any_budget(bits, monkeypatch):
    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    assert run("bumps-3", (Functions,), memory=600, disk=0)[0]["my-affine"].lower == 33
    assert run("bumps-3", (Pieces,), memory=600, disk=LARGE)[0]["my-open"].lower == 65


def test_a_class_past_both_budgets_stops_and_resumes_with_more(tmp_path):
    definitions, (problem, batches) = Registry().choose("open-connected"), subject("saturated")
    todo = shuffled(len(batches), 0)
    with closing(Tally(definitions, problem, memory=500, disk=1000, folder=lambda: tmp_path)) as tally:
        with pytest.raises(pspace.BudgetError, match=r"a class of \d+ regions.*--disk of at least 1M"):
            advance(tally, definitions, "saturated", todo)
        assert tally.report()["open-connected"].upper is None
        state, keeps_pass = tally.save()
    assert keeps_pass
    with closing(Tally(definitions, problem, folder=lambda: tmp_path, state=state)) as tally:
        assert advance(tally, definitions, "saturated", todo) == expected("saturated", ("open-connected",))


@pytest.mark.parametrize(
    ("name", "requests", "memory", "disk", "bits"),
    [
        ("generic", ("affine", "activation"), 1000, 3000, 63),
        ("generic", ("affine", "proper"), 2000, 0, 63),
        ("saturated", ("affine",), 800, 1200, 2),
        ("saturated", ("open-connected", Functions), 4000, LARGE, 3),
        ("bumps-2", "all", 4000, LARGE, 63),
    ],
)
def test_a_kill_at_any_moment_loses_only_what_was_not_committed(
    name, requests, memory, disk, bits, monkeypatch, tmp_path
):
    right, generator = expected(name, requests), random.Random(0)
    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    definitions, (problem, batches) = Registry().choose(requests), subject(name)
    folder, stored, kills = tmp_path / "0", (None, shuffled(len(batches), 0)), 0
    folder.mkdir()

    def poll():
        nonlocal stored
        if generator.random() < 0.1:
            state, keeps_pass = tally.save()
            if generator.random() < 0.9:  # or else the run dies before it commits
                stored = state, [*todo] if keeps_pass else shuffled(len(batches), kills)
                if generator.random() < 0.9:  # or before it deletes old files
                    return tally.committed()
        elif generator.random() > 0.02:
            return None
        if kills < 30:
            raise Stopped
        return None

    while True:
        todo = [*stored[1]]
        budgets = {"memory": memory + 100 * (kills % 3), "disk": disk, "poll": poll}
        with closing(Tally(definitions, problem, folder=lambda at=folder: at, state=stored[0], **budgets)) as tally:
            try:
                assert advance(tally, definitions, name, todo, poll) == right
                break
            except Stopped:
                kills += 1
                folder = shutil.copytree(folder, tmp_path / str(kills))  # as it is before any cleaning up
    assert kills > 2


class Listing(pspace.Components):
    """Uses both hooks, to list the positions in each class and component."""

    name = "listing"

    def consume_class(self, group):
        return self.listed("class", group)

    def consume_component(self, group):
        return self.listed("component", group)

    def listed(self, kind, group):
        database = group.database
        database.execute("CREATE TABLE IF NOT EXISTS seen (position, component)")
        for batch, numbers in group.batches(database.execute("SELECT count(*) FROM seen").fetchone()[0]):
            database.executemany(
                "INSERT INTO seen VALUES (?, ?)", zip((r.position for r in batch), numbers.tolist(), strict=True)
            )
            group.pause()
        positions, numbers = zip(*database.execute("SELECT * FROM seen ORDER BY position"), strict=True)
        assert (len(positions), len(set(numbers))) == (len(group), group.components)
        return {(kind, *positions): 1}

    def details(self, state):
        return {"groups": sorted(key for key, times in state.total.items() for _ in range(times))}


@pytest.mark.parametrize("memory", [1000, LARGE])
@pytest.mark.parametrize("name", ["bumps-2", "saturated"])
def test_hooks_see_each_class_and_component_once(name, memory, monkeypatch):
    monkeypatch.setattr("pspace.counting.lots.BATCH_ROWS", 7)
    regions = [region for batch in subject(name)[1] for region in batch if region.proper]
    classes = oracle.components(regions, lambda a, b: a.function == b.function)
    parts = [part for each in classes for part in oracle.components(each, lambda a, b: b in a.neighbours)]
    kinds = {"class": classes, "component": parts}
    right = sorted([kind, *sorted(region.position for region in group)] for kind in kinds for group in kinds[kind])
    assert run(name, (Listing, "affine"), memory=memory)[0]["listing"].details == {"groups": right}


@pytest.mark.parametrize("method", ["key", "accepts", "select"])
@pytest.mark.parametrize("base", [ClosedConnected, Convex])
def test_floods_and_convexity_refuse_other_classes_than_those_of_functions(base, method):
    with pytest.raises(pspace.PluginLoadError, match=f"Mine cannot have its own {method}"):
        type("Mine", (base,), {method: lambda self, region: True})


def test_floods_share_the_geometry_of_the_regions_that_they_cross(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "pspace.geometry.columns.walls", lambda *given: asked.append(given[1].tobytes()) or walls(*given)
    )
    assert run("bumps-3", ("closed-connected",))[0]["closed-connected"].lower == 33
    assert len(asked) == len(set(asked)) > 0


def test_a_census_never_shows_what_was_not_asked_for():
    class Nosy(pspace.Distinct):
        name = "nosy"

        def count(self, state):
            return state.components

    class Plain(pspace.Components):
        name = "plain"

        def count(self, state):
            return state.total or 0

    for others in ([], ["closed-connected", "convex"]):
        assert run("bumps-2", (Plain, *others))[0]["plain"].lower == 0
        with pytest.raises(pspace.PluginError, match="only its census has components"):
            run("bumps-2", (Nosy, *others))


@pytest.mark.parametrize(
    ("name", "requests", "memory", "large_class"),
    [
        ("saturated", ("open-connected", Listing), LARGE, 1024),
        ("saturated", ("open-connected",), LARGE, 2),
        ("saturated", ("open-connected", Listing), 1000, 1024),
        ("saturated", (Functions,), 8000, 1024),
        ("generic", ("affine",), 1000, 1024),
        ("bumps-2", "all", LARGE, 1024),
    ],
)
def test_every_phase_ends_although_each_run_stops_at_its_first_poll(
    name, requests, memory, large_class, monkeypatch, tmp_path
):
    def poll():
        raise Stopped

    right = expected(name, requests)
    monkeypatch.setattr("pspace.counting.shortcuts.LARGE_CLASS", large_class)
    monkeypatch.setattr("pspace.counting.lots.BATCH_ROWS", 40)
    definitions, (problem, batches) = Registry().choose(requests), subject(name)
    todo, state = shuffled(len(batches), 0), None
    for runs in range(5000):
        tally = Tally(definitions, problem, memory=memory, folder=lambda: tmp_path, state=state, poll=poll)
        with closing(tally):
            try:
                assert (advance(tally, definitions, name, todo), runs > 3) == (right, True)
                return
            except Stopped:
                state, keeps_pass = tally.save()
                tally.committed()
                assert keeps_pass
    pytest.fail("some phase begins again in each run")


def spilled_state(folder):
    definitions, (problem, batches) = Registry().choose("affine"), subject("generic")
    with closing(Tally(definitions, problem, folder=lambda: folder)) as tally:
        collector = Collector(definitions, problem, tally.plan())
        for batch in batches:
            collector.consume(batch)
        tally.merge(collector.flush())
        return definitions, problem, tally.save().state


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: os.truncate(path, 100), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:16] + path.read_bytes()[:-16]), "checksum"),
    ],
)
def test_damaged_records_give_no_count(damage, reason, tmp_path):
    definitions, problem, state = spilled_state(tmp_path)
    damage(*tmp_path.iterdir())
    with (
        pytest.raises(pspace.CheckpointError, match=reason),
        closing(Tally(definitions, problem, folder=lambda: tmp_path, state=state)) as tally,
    ):
        tally.end_pass()


def test_a_full_disk_stops_cleanly(monkeypatch, tmp_path):
    class Filling(io.FileIO):
        def write(self, data):
            if self.tell() > 50:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[:37])

    monkeypatch.setattr(spill, "FileIO", Filling)
    with pytest.raises(pspace.WriteError, match=r"No space left.*--disk"):
        run("generic", ("affine",), memory=1000, folder=lambda: tmp_path)
    assert not list(tmp_path.iterdir())


def test_too_small_a_budget_is_refused(monkeypatch):
    monkeypatch.undo()
    with pytest.raises(pspace.InputError, match="--memory 1M"):
        pspace.count(subject("bumps-1")[0].network, ["affine"], memory="10K")


@pytest.mark.parametrize("memory", [0, LARGE])
def test_the_union_find_against_networkx(memory):
    networkx = pytest.importorskip("networkx")
    path = np.column_stack([np.arange(999), np.arange(1, 1000)])
    edges = np.concatenate([path[::-1], np.random.default_rng(0).integers(1000, 3000, (1100, 2))])
    room = scratch.Resources(memory, 0, spill.Disk(LARGE, None), lambda: None)
    sets = UnionFind(scratch.Scratch(room).array("parents", 3000, np.int32, counting=True))
    for part in np.array_split(edges, 3):
        sets.join(*part.T)
    graph = networkx.empty_graph(3000)
    graph.add_edges_from(edges.tolist())
    least = {node: min(part) for part in networkx.connected_components(graph) for node in part}
    assert sets.roots(np.arange(3000)).tolist() == [least[node] for node in range(3000)]


def test_a_flood_spills_or_says_what_it_needs(monkeypatch):
    monkeypatch.setattr(scratch, "LEAST_DATABASE_BYTES", 0)
    assert run("bumps-2", ("closed-connected",), memory=1 << 16)[0]["closed-connected"].lower == 13
    with pytest.raises(pspace.BudgetError, match="database of closed-connected does not fit"):
        run("bumps-2", ("closed-connected",), memory=1 << 16, disk=0)
