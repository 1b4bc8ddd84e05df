"""What the benchmark modules share. Each has a `run()` that prints its rows with `report`."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import pspace

# A folder of other people's networks, in `generated/` and `public/`. Rows that need it are left out without it.
SAMPLES = Path(os.environ["PSPACE_SAMPLES"]) if os.environ.get("PSPACE_SAMPLES") else None
SEED = int(os.environ.get("PSPACE_SEED") or time.time()) % 10**6
COMMAND = [sys.executable, "-m", "pspace"]


class Listed(pspace.Count):
    """The proper regions, each of which is visited."""

    name = "listed"

    def same_count_as(self, batch):
        return None


def best_of(repeats, action):
    """The least seconds that `action` took, and what it returned."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
    return min(times), result


# A child's peak memory starts at its parent's, so a small process does the measuring.
_MEASURER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stderr=subprocess.DEVNULL)
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def run_command(*arguments, stdout=subprocess.DEVNULL):
    """The seconds and peak megabytes of one pspace command."""
    command = [sys.executable, "-c", _MEASURER, *COMMAND, *map(str, arguments)]
    status, seconds, peak = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, check=True).stderr.split()
    assert int(status) in (0, 1), f"{arguments} exited with {status}"
    return float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def save_layers(path, layers):
    np.savez(
        path, **{f"{name}{k}": array for k, layer in enumerate(layers) for name, array in zip("Wb", layer, strict=True)}
    )
    return path


def report(name, figure, *, at_least=None, at_most=None, detail=""):
    """Print one row, with its target if it has one."""
    verdict = ""
    if at_least is not None:
        verdict = f"{'ok' if figure >= at_least else 'SHORT'} (at least {at_least:g})"
    if at_most is not None:
        verdict = f"{'ok' if figure <= at_most else 'SHORT'} (at most {at_most:g})"
    shown = f"{figure:,.0f}" if figure >= 1000 else f"{figure:.3g}"
    print(f"{name:<64} {shown:>11}  {verdict:<22} {detail}".rstrip(), flush=True)
