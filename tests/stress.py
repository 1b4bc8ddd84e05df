"""Kill counts at random moments, resume them, and check every final count: `python tests/stress.py --kills 200`.

Each round counts a fresh network under all six definitions. Each start has other `--jobs` and budgets, the smallest of
which spill and take several passes. A kill hits the parent or one of its workers.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from networks import random_network
from processes import ending, eventually, is_worker, started, workers_of

import pspace

KINDS = ["pruned", "random", "zero-bias"]
KILLS_PER_ROUND = 25


def stress(kills, seed, folder, *, shape=(4, 44, 44, 2), engine="auto", longest_life=2.0):
    """Returns how many kills hit parents and workers."""
    generator, hits = random.Random(seed), Counter()
    while hits.total() < kills:
        number = generator.randrange(10**6)
        network = random_network(shape, number, kind := generator.choice(KINDS))
        pspace.save(network, path := Path(folder, f"{number}.json"))
        truth = pspace.count(network, "all", domain=pspace.box([(-1, 1)]), jobs=1, checkpoint=False)
        checkpoint = path.with_suffix(".checkpoint")
        arguments = ["count", path, "--box", "-1:1", "-d", "all", "--json", "--engine", engine]
        arguments += ["--checkpoint", checkpoint]

        enough, found = min(kills, hits.total() + KILLS_PER_ROUND), None
        while not found:
            with started(*arguments, *_settings(generator)) as process:
                while hits.total() < enough and (victim := _kill(process, generator, longest_life)):
                    hits[victim] += 1
                status, found, complaints = ending(process)
            assert status in (0, -9), complaints
            found = found if status == 0 else None

        bounds = {label: (ends["lower"], ends["upper"]) for label, ends in found[0]["bounds"].items()}
        assert (found[0]["counts"], bounds, found[0]["details"]) == (truth.counts, truth.bounds, truth.details), path
        assert not list(Path(folder).glob(f"{checkpoint.name}.*")), "spill files or a lock are left"
        print(f"{kind} network {number} is right: {truth.counts}; kills so far: {dict(hits)}", flush=True)
    return hits


def _settings(generator):
    return [
        *("--jobs", generator.choice([1, 2, 2, 3, 5])),
        *("--memory", generator.choice(["1M", "2M", "8M", "512M"])),
        *("--disk", generator.choice(["0", "4M", "1G", "1G", "1G", "1G"])),
        *("--checkpoint-every", generator.choice([0, 0.05, 0.3])),
    ]


def _kill(process, generator, longest_life):
    """Kill the parent or a worker, and say which, or return None if it ends first.

    Lives are in processor time, so that kills fall in the same stages of a run however busy the machine is.
    """
    if process.poll() is not None:
        return None
    wants_worker = process.args[process.args.index("--jobs") + 1] != "1" and generator.random() < 0.5
    with suppress(psutil.NoSuchProcess):
        victim = psutil.Process(process.pid)
        if wants_worker:
            eventually(lambda: process.poll() is not None or workers_of(process.pid))
            victim = generator.choice(workers_of(process.pid) or [victim])
        life = sum(victim.cpu_times()[:2]) + generator.uniform(0, longest_life)
        eventually(lambda: process.poll() is not None or sum(victim.cpu_times()[:2]) > life)
        workers = workers_of(process.pid)
        if process.poll() is None:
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
