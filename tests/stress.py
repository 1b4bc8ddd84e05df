"""Kill counts at random moments, resume them, and check every final count: `python tests/stress.py --kills 200`.

Each round counts a fresh network under all six definitions and one of its own. Each start has other `--jobs` and
budgets, the smallest of which spill and take several passes. A kill hits the parent or one of its workers.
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
from networks import random_network
from processes import ending, eventually, is_worker, started, workers_of

import pspace

KINDS = ["pruned", "pruned", "random", "zero-bias"]
KILLS_PER_ROUND = 20
STREAM_SECONDS = 60  # for one worker, while the brake is on
START_UP_SECONDS = 1.6  # of processor time, after which a process is surely at work


class Braked(pspace.Count):
    """Proper regions. It shows which processes are at work, and slows them down while there is a file `brake`."""

    name = "braked"

    def select(self, batch):
        Path(f"{os.getpid()}.working").touch()
        with suppress(FileNotFoundError):
            time.sleep(float(Path("brake").read_text()) * len(batch))
        return np.ones(len(batch), bool)


@pspace.hookimpl
def pspace_definitions():
    return [Braked]


def stress(kills, seed, folder, *, shape=(4, 44, 44, 2), engine="auto"):
    """Returns how many kills hit parents and workers."""
    generator, hits = random.Random(seed), Counter()
    while hits.total() < kills:
        number, kind = generator.randrange(10**6), generator.choice(KINDS)
        (place := Path(folder, str(number))).mkdir()
        pspace.save(network := random_network(shape, number, kind), place / "network.json")
        truth = pspace.count(network, "all", domain=pspace.box([(-1, 1)]), jobs=1, engine=engine, checkpoint=False)
        (place / "brake").write_text(str(STREAM_SECONDS / truth.counts["proper"]))

        found = _round(place, min(kills - hits.total(), KILLS_PER_ROUND), engine, generator, hits)
        assert found["counts"] == truth.counts | {"braked": truth.counts["proper"]}, (kind, number)
        assert {label: (ends["lower"], ends["upper"]) for label, ends in found["bounds"].items()} == truth.bounds
        assert found["details"] == truth.details
        assert not list(place.glob("run.*")), "spill files or a lock are left"
        print(f"{kind} network {number} is right: {truth.counts}; kills so far: {dict(hits)}", flush=True)
    return hits


def _round(place, kills, engine, generator, hits):
    """Start the count until it finishes. Half of the kills come with the brake off, and so reach its later stages."""
    arguments = ["count", "network.json", "--box", "-1:1", "-d", "all", "--plugin", __file__, "-d", "braked"]
    arguments += ["--json", "--engine", engine, "--checkpoint", "run"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    left = kills
    while True:
        with started(*arguments, *_settings(generator), cwd=place, env=environment) as process:
            while left and process.poll() is None:
                if victim := _kill(process, place, generator):
                    hits[victim] += 1
                    left -= 1
                if left <= kills // 2:
                    (place / "brake").unlink(missing_ok=True)
            status, found, complaints = ending(process)
        assert status in (0, -9), complaints
        if status == 0:
            return found[0]


def _settings(generator):
    return [
        *("--jobs", generator.choice([1, 2, 2, 2, 3, 3, 5])),
        *("--memory", generator.choice(["1M", "2M", "8M", "512M"])),
        *("--disk", generator.choice(["0", "4M", "1G", "1G", "1G", "1G"])),
        *("--checkpoint-every", generator.choice([0, 0.05, 0.3])),
    ]


def _kill(process, place, generator):
    """Kill the parent or a worker, mostly while it is at work, and say which. Returns None if it ends first."""
    braked, alone = (place / "brake").exists(), process.args[process.args.index("--jobs") + 1] == "1"

    def ended():
        return process.poll() is not None

    def working():
        return (place / f"{victim.pid}.working").exists() or sum(victim.cpu_times()[:2]) > START_UP_SECONDS

    with suppress(psutil.NoSuchProcess):
        victim = psutil.Process(process.pid)
        if not alone and generator.random() < (0.7 if braked else 0.1):
            eventually(lambda: ended() or workers_of(process.pid))
            victim = generator.choice(workers_of(process.pid) or [victim])
        if generator.random() < 0.85:
            eventually(lambda: ended() or working())
        time.sleep(generator.uniform(0, 1 if braked else 0.5))
        workers = workers_of(process.pid)
        if not ended():
            victim.kill()
            if victim.pid != process.pid:
                eventually(lambda: not is_worker(victim))
                return "workers"
            process.wait()
            eventually(lambda: not any(map(is_worker, workers)))
            return "parents"
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=int(time.time()) % 10**6)
    options = parser.parse_args()
    print(f"--seed {options.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        stress(options.kills, options.seed, scratch)
