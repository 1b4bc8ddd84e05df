"""Budgets, spilling, narrowing and saving, with budgets so small that a few hundred regions meet them all."""

import errno
import io
import os
import pickle
import random
import shutil
import zlib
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
from pspace.counting import checksums, components, keys, scratch, spill, sweep
from pspace.counting import tally as tallies
from pspace.counting.collector import Collector
from pspace.counting.tally import Tally
from pspace.counting.union_find import UnionFind
from pspace.counting.workers import NO_WORKERS, Workers
from pspace.definitions.registry import Registry
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.runs.work import Job, TaskRunner, portable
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


class Fickle(Workers):
    """Three workers behind a pickle. They answer in any order, lose calls, and often hand in a lot half done."""

    size = 3

    def __init__(self, definitions, problem, poll, hurried=0.3):
        self.job, self.poll, self.hurried = Job(problem, definitions), poll, hurried
        self.random, self.out = random.Random(0), []

    def submit(self, call, then):
        self.out.append((pickle.dumps(portable(call.loaded(), self.job)), then))

    def wait(self):
        sent, then = self.out[number := self.random.randrange(len(self.out))]
        answer = TaskRunner(self.job).carry_out(pickle.loads(sent), lambda: self.random.random() < self.hurried)
        if self.random.random() < 0.9:
            del self.out[number]
            then(pickle.loads(pickle.dumps(answer)))
        self.poll()


def alone(*_):
    return NO_WORKERS


any_workers = pytest.mark.parametrize("workers", [alone, Fickle])


def run(name, requests, poll=lambda tally: None, workers=alone, **budgets):
    definitions, (problem, batches) = Registry().choose(requests), subject(name)
    budgets["workers"] = workers(definitions, problem, lambda: poll(tally))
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
@any_workers
def test_distinct_keys_within_any_budget(name, memory, disk, bits, workers, monkeypatch, tmp_path):
    requests, peaks = ("affine", "activation"), [0, 0]
    right = expected(name, requests)

    def watch(tally):
        held = sum(buffer.held for classifier in tally._classifiers.values() for buffer in classifier.buffers)
        peaks[:] = max(peaks[0], held), max(peaks[1], sum(path.stat().st_size for path in tmp_path.iterdir()))
        assert all(finding.lower <= right[label].lower for label, finding in tally.report().items())

    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    report, passes = run(name, requests, watch, workers, memory=memory, disk=disk, folder=lambda: tmp_path)
    assert report == right
    assert peaks[0] <= memory
    assert peaks[1] <= disk * 1.1  # a flush of ten records is much, beside these budgets
    assert passes > 1 or disk
    assert passes == 1 or disk < LARGE or bits < 63
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bits", [2, 63])
@pytest.mark.parametrize(("memory", "disk"), [(8000, 0), (1000, LARGE)])
@pytest.mark.parametrize("name", ["bumps-2", "saturated"])
@any_workers
def test_all_six_within_any_budget(name, memory, disk, bits, workers, monkeypatch):
    right = expected(name, "all")
    monkeypatch.setattr(keys, "HASH_MASK", (1 << bits) - 1)
    assert run(name, "all", workers=workers, memory=memory, disk=disk)[0] == right


@pytest.mark.parametrize(("memory", "disk"), [(8000, 0), (300, LARGE)])
@any_workers
def test_one_large_class_is_joined_in_parts(memory, disk, workers, monkeypatch):
    right, mixed = expected("saturated", ("open-connected",)), components.mixed
    monkeypatch.setattr(components, "mixed", lambda columns: mixed(columns) >> np.uint64(55))  # facets collide too
    assert run("saturated", ("open-connected",), workers=workers, memory=memory, disk=disk)[0] == right


@pytest.mark.parametrize(("words", "stored"), [(3, 6345945573731292607), (99, 7483055856513076627)])
def test_the_hash_of_a_facet_is_the_one_that_checkpoints_hold(words, stored):
    """Or else a side that was saved would not meet the one that is found after resuming."""
    assert components.mixed(np.arange(words, dtype=np.uint64)[:, None]).tolist() == [stored]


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
        ("bumps-3", "all", 1 << 20, LARGE, 63),
    ],
)
@any_workers
def test_a_kill_at_any_moment_loses_only_what_was_not_committed(
    name, requests, memory, disk, bits, workers, monkeypatch, tmp_path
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
        budgets["workers"] = workers(definitions, problem, poll)
        with closing(Tally(definitions, problem, folder=lambda at=folder: at, state=stored[0], **budgets)) as tally:
            try:
                assert advance(tally, definitions, name, todo, poll) == right
                break
            except Stopped:
                kills += 1
                folder = shutil.copytree(folder, tmp_path / str(kills))  # as it is before any cleaning up
    assert kills > 1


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
@any_workers
def test_hooks_see_each_class_and_component_once(name, memory, workers, monkeypatch):
    monkeypatch.setattr("pspace.counting.lots.BATCH_ROWS", 7)
    regions = [region for batch in subject(name)[1] for region in batch if region.proper]
    classes = oracle.components(regions, lambda a, b: a.function == b.function)
    parts = [part for each in classes for part in oracle.components(each, lambda a, b: b in a.neighbours)]
    kinds = {"class": classes, "component": parts}
    right = sorted([kind, *sorted(region.position for region in group)] for kind in kinds for group in kinds[kind])
    assert run(name, (Listing, "affine"), workers=workers, memory=memory)[0]["listing"].details == {"groups": right}


@pytest.mark.parametrize("method", ["key", "accepts", "select"])
@pytest.mark.parametrize("base", [ClosedConnected, Convex])
def test_floods_and_convexity_refuse_other_classes_than_those_of_functions(base, method):
    with pytest.raises(pspace.PluginLoadError, match=f"Mine cannot have its own {method}"):
        type("Mine", (base,), {method: lambda self, region: True})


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


@any_workers
@pytest.mark.parametrize("memory", [4000, LARGE])
def test_definitions_finish_cheapest_first_and_each_stage_says_how_far_it_is(memory, workers):
    def watch(tally):
        report = tally.report()
        for label, (lower, upper, *_) in report.items():
            assert lower <= right[label].lower
            assert upper is None or report[label] == right[label]
        if tally.activity_progress[1] is not None:
            finished = {label for label in report if report[label].upper is not None}
            seen.setdefault(tally.activity, (finished, []))[1].append(tally.activity_progress)

    right, seen = expected("bumps-3", "all"), {}
    assert run("bumps-3", "all", watch, workers, memory=memory)[0] == right
    assert {activity: finished - {"activation", "proper"} for activity, (finished, _) in seen.items()} == {
        "sorting records": set(),
        "comparing keys": set(),
        "joining regions across facets": {"affine"},
        "working out closed-connected": {"affine", "open-connected"},
        "working out convex": {"affine", "open-connected", "closed-connected"},
    }
    for finished, steps in seen.values():
        assert finished >= {"activation", "proper"}
        assert steps == sorted(steps)
        assert {total for _, total in steps} == {steps[-1][0]}
    assert seen["sorting records"][1][-1] == (128, 128)
    assert any(0 < done < total for done, total in seen["joining regions across facets"][1])


@pytest.mark.parametrize("disk", [0, LARGE])
def test_a_save_keeps_the_finished_definitions_even_without_its_pass(disk, tmp_path):
    def stop_among_floods():
        if tally.activity == "working out closed-connected":
            raise Stopped

    definitions, (problem, batches) = Registry().choose("all"), subject("bumps-3")
    right, todo = expected("bumps-3", "all"), shuffled(len(batches), 0)
    with closing(Tally(definitions, problem, disk=disk, folder=lambda: tmp_path, poll=stop_among_floods)) as tally:
        with pytest.raises(Stopped):
            advance(tally, definitions, "bumps-3", todo)
        state, keeps_pass = tally.save()
    assert keeps_pass == bool(disk)
    backwards = dict(reversed(definitions.items()))
    with closing(Tally(backwards, problem, folder=lambda: tmp_path, state=state)) as tally:
        finished = {label: found for label, found in tally.report().items() if found.upper is not None}
        assert finished == {label: right[label] for label in ("activation", "proper", "affine", "open-connected")}
        assert advance(tally, backwards, "bumps-3", [] if keeps_pass else shuffled(len(batches), 1)) == right


class Steps(pspace.Distinct):
    """One class, whose hook notes each step that it takes. It pauses with or without anything to keep."""

    name = "steps"

    def __init__(self, keeps=True, padding=0):
        self.keeps, self.padding, self.taken = keeps, padding, []

    def key(self, region):
        return 0

    def consume_class(self, group):
        execute = group.database.execute
        execute("CREATE TABLE IF NOT EXISTS steps (padding)")
        for step in range(execute("SELECT count(*) FROM steps").fetchone()[0], 20):
            self.taken.append((step, group._scratch.resources.disk.budget))
            if self.keeps:
                execute("INSERT INTO steps VALUES (zeroblob(?))", [self.padding])
            group.pause()
        return 20

    def count(self, state):
        return state.total


class Steady(Fickle):
    """Workers that lose nothing and are never hurried."""

    def wait(self):
        sent, then = self.out.pop()
        then(TaskRunner(self.job).carry_out(pickle.loads(sent)))
        self.poll()


@pytest.fixture
def _short_shifts(monkeypatch):
    monkeypatch.setattr(sweep, "SHIFT_SECONDS", 0)
    monkeypatch.setattr(sweep, "WORK_PER_RESUMPTION", 0)


@pytest.mark.usefixtures("_short_shifts")
@pytest.mark.parametrize("keeps", [True, False])
def test_a_hook_on_a_worker_is_saved_as_it_goes_and_takes_no_step_twice(keeps, tmp_path):
    def poll():
        raise Stopped

    definitions, (problem, batches) = {"steps": Steps(keeps)}, subject("bumps-2")
    todo, state, saves_in_hook = shuffled(len(batches), 0), None, 0
    while True:
        settings = {"folder": lambda: tmp_path, "state": state, "workers": Steady(definitions, problem, poll)}
        with closing(Tally(definitions, problem, **settings)) as tally:
            try:
                assert advance(tally, definitions, "bumps-2", todo)["steps"].lower == 20
                break
            except Stopped:
                state = tally.save().state
                tally.committed()
                saves_in_hook += b'"database"' in state
    assert definitions["steps"].taken == [(step, 0) for step in range(20)]
    assert saves_in_hook == (20 if keeps else 0)


@pytest.mark.usefixtures("_short_shifts")
def test_a_hook_that_outgrows_a_worker_goes_on_in_the_coordinator():
    steps = Steps(padding=1 << 19)
    assert run("bumps-2", (steps,), workers=Steady, memory=32 << 20, disk=LARGE)[0]["steps"].lower == 20
    first_at_home = next(step for step, disk in steps.taken if disk)
    assert first_at_home > 4
    assert steps.taken[-(20 - first_at_home) :] == [(step, LARGE) for step in range(first_at_home, 20)]


def test_the_checksum_of_parts_is_that_of_the_whole():
    generator = random.Random(0)
    for sizes in [(0, 5), (5, 0), (1, 1), (300, 70001), (24, 1 << 20)]:
        first, second = map(generator.randbytes, sizes)
        moved = checksums.times(checksums.shift(len(second)), zlib.crc32(first))
        assert moved ^ zlib.crc32(second) == zlib.crc32(first + second)


@any_workers
@pytest.mark.parametrize("memory", [4000, LARGE])
@pytest.mark.parametrize("stage", ["comparing keys", "joining regions across facets", "working out listing"])
def test_damage_between_the_stages_gives_no_count(stage, memory, workers, tmp_path):
    def stop_in_stage():
        if tally.activity == stage:
            raise Stopped

    definitions, (problem, batches) = Registry().choose([Listing]), subject("bumps-3")
    (folder := tmp_path / "whole").mkdir()
    with closing(Tally(definitions, problem, memory=memory, folder=lambda: folder, poll=stop_in_stage)) as tally:
        with pytest.raises(Stopped):
            advance(tally, definitions, "bumps-3", shuffled(len(batches), 0))
        state = tally.save().state
    for place in (-3, -8, -11, -16):  # in the last record's pattern and in its first word
        copy = shutil.copytree(folder, tmp_path / str(place))
        for path in copy.iterdir():
            data = bytearray(path.read_bytes().rjust(16, b"\0"))
            data[place] ^= 128
            path.write_bytes(data)
        settings = {"memory": memory, "state": state, "workers": workers(definitions, problem, lambda: None)}
        with (
            closing(Tally(definitions, problem, folder=lambda at=copy: at, **settings)) as tally,
            pytest.raises(pspace.CheckpointError, match="checksum"),
        ):
            tally.end_pass()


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


@any_workers
def test_a_full_disk_stops_cleanly(workers, monkeypatch, tmp_path):
    class Filling(io.FileIO):
        def write(self, data):
            if self.tell() > 50:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[:37])

    monkeypatch.setattr(spill, "FileIO", Filling)
    with pytest.raises(pspace.WriteError, match=r"No space left.*--disk"):
        run("generic", ("affine",), workers=workers, memory=1000, folder=lambda: tmp_path)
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
    monkeypatch.delattr(ClosedConnected, "consume_classes")
    assert run("bumps-2", ("closed-connected",), memory=1 << 16)[0]["closed-connected"].lower == 13
    with pytest.raises(pspace.BudgetError, match="database of closed-connected does not fit"):
        run("bumps-2", ("closed-connected",), memory=1 << 16, disk=0)
