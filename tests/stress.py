"""Kill counts in every phase, resume them, and check every final count: `python tests/stress.py --kills 200`.

Each round counts a fresh network under all six definitions and one of its own. Each start has other `--jobs` and
budgets, the smallest of which spill and take several passes. A kill hits the parent or one of its workers. The run
writes down its phase, and dawdles in those that the next kill is aimed at. It fails if some phase was never hit.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from networks import random_layers
from processes import ending, eventually, is_worker, started, workers_of

import pspace

KINDS = ["pruned", "ternary", "random", "zero-bias"]
SEARCH, ROOM = "searching", "making room"
STAGES = ["sorting records", "comparing keys", "joining regions", "working out"]
BRIEF = [ROOM, *STAGES[:2]]  # phases of a few steps
KILLS_PER_ROUND = 20
STREAM_SECONDS = 60  # for one worker, while the search dawdles
DAWDLE_SECONDS = 0.2


def _read(path):
    with suppress(FileNotFoundError):
        return Path(path).read_text()
    return ""


def _watch_this_process():
    """Have it write its phase to the file `phase`, and have a file `PID.working` while it holds a task."""
    from pspace.counting import tally
    from pspace.runs.coordinator import Coordinator
    from pspace.runs.work import TaskRunner, WarmUp

    def dawdle():
        if (phase := _read("phase")) not in ("", SEARCH) and phase in _read("aim"):
            time.sleep(DAWDLE_SECONDS * (4 if phase in BRIEF else 1))

    def show_phase(phase):
        if phase != _read("phase"):
            Path("next phase").write_text(phase)
            Path("next phase").replace("phase")

    def attending(coordinator):
        show_phase(" ".join(coordinator._tally.activity.split()[:2]) or SEARCH)
        attend(coordinator)
        if not coordinator._dispatcher.calls_out:
            dawdle()

    def making_room(own):
        show_phase(ROOM)
        make_room(own)
        dawdle()

    def carrying_out(runner, order, hurried):
        if isinstance(order, WarmUp):
            return carry_out(runner, order, hurried)
        (mark := Path(f"{os.getpid()}.working")).touch()
        reply = carry_out(runner, order, hurried)
        dawdle()
        mark.unlink(missing_ok=True)
        return reply

    if not hasattr(TaskRunner, "watched"):
        attend, carry_out, make_room = Coordinator._attend, TaskRunner.carry_out, tally.Tally.make_room
        tally.Tally.make_room, tally.LEAST_MEMORY = making_room, 0
        Coordinator._attend, TaskRunner.carry_out, TaskRunner.watched = attending, carrying_out, True


class Braked(pspace.Count):
    """Proper regions, slowly while a kill is aimed at the search. Each process that gets it is watched."""

    name = "braked"

    def __init__(self):
        _watch_this_process()

    def __setstate__(self, state):
        vars(self).update(state)
        _watch_this_process()

    def select(self, batch):
        if SEARCH in _read("aim") or ROOM in _read("aim"):
            time.sleep(float(_read("brake")) * len(batch))
        return np.ones(len(batch), bool)


@pspace.hookimpl
def pspace_definitions():
    return [Braked]


def stress(kills, seed, folder, *, shape=(4, 16, 16, 2), engine="auto", phases=(ROOM, SEARCH, *STAGES)):
    """Returns how many kills hit parents, and workers that held a task, by phase."""
    generator, hits = random.Random(seed), Counter()
    while hits.total() < kills:
        number, kind = generator.randrange(10**6), generator.choice(KINDS)
        (place := Path(folder, str(number))).mkdir()
        layers = random_layers(shape, number, kind)
        layers[-1][0][:, :: generator.choice([1, 2, 3, 5, 8, 8])] = 0  # so regions share functions, or all have one
        pspace.save(network := pspace.Network.from_layers(layers), place / "network.json")
        truth = pspace.count(network, "all", domain=pspace.box([(-1, 1)]), jobs=1, engine=engine, checkpoint=False)
        (place / "brake").write_text(str(STREAM_SECONDS / truth.counts["proper"]))

        # What has been hit least comes first. Workers die before their parent, or few would live to see a late phase.
        targets = [(victim, phase) for phase in phases for victim in ("worker", "parent")]
        wanted = sorted(generator.sample(targets, len(targets)), key=hits.__getitem__) * KILLS_PER_ROUND
        aims = sorted(wanted[: min(kills - hits.total(), KILLS_PER_ROUND)], key=targets.index)
        found = _round(place, aims, engine, generator, hits)
        assert found["counts"] == truth.counts | {"braked": truth.counts["proper"]}, (kind, number)
        assert {label: (ends["lower"], ends["upper"]) for label, ends in found["bounds"].items()} == truth.bounds
        assert found["details"] == truth.details
        assert not list(place.glob("run.*")), "spill files or a lock are left"
        print(f"{kind} network {number} is right: {truth.counts}; {hits.total()} kills so far", flush=True)
    return hits


def _round(place, aims, engine, generator, hits):
    """Start the count until it finishes."""
    arguments = ["count", "network.json", "--box", "-1:1", "-d", "all", "--plugin", __file__, "-d", "braked"]
    arguments += ["--json", "--engine", engine, "--checkpoint", "run"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    while True:
        (place / "phase").unlink(missing_ok=True)
        _aim(place, aims)
        with started(*arguments, *_settings(generator, *aims[:1]), cwd=place, env=environment) as process:
            while aims and process.poll() is None:
                if hit := _kill(process, place, aims, generator):
                    hits[hit] += 1
            status, found, complaints = ending(process)
        assert status in (0, -9), complaints
        if status == 0:
            return found[0]


def _settings(generator, aim=(None, None)):
    victim, phase = aim
    tight = phase in (SEARCH, *BRIEF) and generator.random() < 0.8  # or a few thousand records sort at once
    return [
        *("--jobs", generator.choice([2, 2, 2, 3, 3, 5] + [1, 1] * (victim != "worker"))),
        *("--memory", "128K" if tight else generator.choice(["1M", "2M", "8M", "512M"])),
        *("--disk", generator.choice(["4M", "1G", "1G", "1G", "1G"] + ["0"] * (not tight))),
        *("--checkpoint-every", generator.choice([0, 0.05, 0.3])),
    ]


def _aim(place, aims):
    """Have the run dawdle in the next aim's phase. It may not have that, so also in the stages that come later."""
    phases = [] if not aims else STAGES[STAGES.index(phase) :] if (phase := aims[0][1]) in STAGES else [phase, *STAGES]
    (place / "next aim").write_text("\n".join(phases))
    (place / "next aim").replace(place / "aim")
    return phases


def _kill(process, place, aims, generator):
    """Kill at the first aim, and say whom that hit in which phase. Returns None if it was no one at work."""

    def ended():
        return process.poll() is not None

    def at_work():
        return [worker for worker in workers_of(process.pid) if (place / f"{worker.pid}.working").exists()]

    phases, wants_worker = _aim(place, aims), aims[0][0] == "worker"
    with suppress(psutil.NoSuchProcess):
        victim = parent = psutil.Process(process.pid)
        eventually(lambda: ended() or (_read(place / "phase") in phases and (not wants_worker or at_work())))
        time.sleep(generator.uniform(0, 1 if _read(place / "phase") == SEARCH else DAWDLE_SECONDS))
        if wants_worker:
            victim = generator.choice(at_work() or [None])
        workers = workers_of(process.pid)
        parent.suspend()  # so that its phase stays as it is
        phase, was_ended = _read(place / "phase"), ended()
        del aims[0]
        _aim(place, aims)
        if victim is parent and not was_ended:
            victim.kill()
            process.wait()
            eventually(lambda: not any(map(is_worker, workers)))
            return "parent", phase
        try:
            if victim and not was_ended:
                victim.kill()
                eventually(lambda: not is_worker(victim))
                return ("worker", phase) if (place / f"{victim.pid}.working").exists() else None
        finally:
            parent.resume()
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=int(time.time()) % 10**6)
    options = parser.parse_args()
    print(f"--seed {options.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        hits = stress(options.kills, options.seed, scratch)
    for each in (SEARCH, ROOM, *STAGES):
        print(f"{each:<16} {hits['parent', each]:>4} parents {hits['worker', each]:>4} workers")
    assert all(hits[victim, each] for victim in ("parent", "worker") for each in (SEARCH, ROOM, *STAGES)), (
        "use more kills"
    )
