"""What the other definitions and plugins cost beside `proper`, in time and memory."""

import json
import tempfile
from pathlib import Path

from networks import random_layers, random_network

import pspace
from benchmarks.measure import SAMPLES, SEED, Listed, best_of, report, run_command, save_layers

BOXES = [
    ((2, 128, 128, 128, 128, 1), 3),
    ((3, 96, 96, 96, 1), 1),
    ((4, 48, 48, 1), 1),
    ((5, 10, 10, 10, 10, 10, 10, 1), 3),
    ((6, 20, 20, 1), 1),
    ((8, 16, 16, 1), 1),
    ((12, 22, 1), 1),
    ((16, 12, 12, 1), 1),
]
TEN_MILLION = (10, 26, 1)  # hyperplanes in general position, on R^10


class MostlyOn(pspace.Count):
    name = "mostly-on"

    def select(self, batch):
        return 2 * batch.patterns.sum(axis=1) > batch.patterns.shape[1]


def timed(network, definition, domain, repeats=2):
    seconds, result = best_of(
        repeats, lambda: pspace.count(network, [definition], domain=domain, jobs=1, checkpoint=False, time_limit=120)
    )
    return seconds, result.counts if result.complete else "stopped at the time limit"


def beside_proper(name, network, domain, targets):
    proper, counts = timed(network, Listed, domain, 3)
    for definition, target in targets.items():
        seconds, found = timed(network, definition, domain)
        detail = f"{found.get(definition, '')}" if isinstance(found, dict) else found
        label = getattr(definition, "name", definition)
        report(f"{name}: time of {label} / listing", seconds / proper, at_most=target, detail=f"{counts} {detail}")


def boxes():
    """The samples' listed boxes if there are any, or else fresh networks of the same shapes."""
    if SAMPLES and (listing := SAMPLES.parent / "cases/speed.json").exists():
        for case in json.loads(listing.read_text()):
            if case["group"] == "box":
                sides = [side.split(":") for side in case["box"].split(",")]
                yield case["name"], pspace.load(listing.parent / case["network"]), pspace.box(sides)
    else:
        for shape, side in BOXES:
            yield "-".join(map(str, shape)), random_network(shape, SEED), pspace.box([(-side, side)])


def speed():
    targets = {"affine": 1.5, "open-connected": 1.5, "all": 3, MostlyOn: 4}
    for name, network, domain in boxes():
        beside_proper(name, network, domain, targets)
    saturated = random_network((4, 48, 48, 1), SEED).with_output_relu()
    beside_proper("4-48-48-1-1, saturated", saturated, pspace.box([(-1, 1)]), {"affine": None, "open-connected": None})
    if SAMPLES:
        beside_proper("bumps-8", pspace.load(SAMPLES / "generated/bumps-8.npz"), None, {"open-connected": 5})


def differing():
    """Networks on which the definitions differ."""
    cases = [("bumps 7", pspace.build.bumps(7), None)]
    cases += [("4-24-24-24-1, ternary", random_network((4, 24, 24, 24, 1), SEED, "ternary"), pspace.box([(-1, 1)]))]
    if SAMPLES:
        cases += [("lattice, N = 16", pspace.load(SAMPLES / "public/tll_N16_0.onnx.gz"), pspace.box([(-2, 2)]))]
    for case in cases:
        beside_proper(*case, dict.fromkeys(["activation", "affine", "open-connected", "closed-connected", "convex"]))


def memory():
    with tempfile.TemporaryDirectory() as folder:
        path = save_layers(Path(folder, "network.npz"), random_layers(TEN_MILLION, SEED))
        command = ["count", path, "--jobs", 1, "--memory", "64M"]
        run_command(*command, "--box", "-0.01:0.01", "--engine", "compiled")  # compiling has its own peak
        _, proper = run_command(*command)
        for disk in ("20G", "0"):
            seconds, peak = run_command(*command, "-d", "affine", "--disk", disk)
            name = f"11 million regions, --memory 64M --disk {disk}: MB above proper"
            report(name, peak - proper, at_most=100, detail=f"{seconds:.0f} s")


def run():
    speed()
    differing()
    memory()
