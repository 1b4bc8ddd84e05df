"""The paper's questions and constructions, through the command, in seconds unless a row says otherwise."""

import tempfile
from pathlib import Path

import numpy as np
from networks import random_layers
from questions import live_weights, nudged, pruned, shuffled

import pspace
from benchmarks.measure import SAMPLES, SEED, best_of, report, run_command, save_layers

ACAS_SHAPE = (5, 50, 50, 50, 50, 50, 50, 5)
PROPERTY_1 = "0.6:0.679857769,-0.5:0.5,-0.5:0.5,0.45:0.5,-0.5:-0.45"
PROPERTY_3 = "-0.303531156:-0.298552812,-0.009549297:0.009549297,0.493380324:0.5,0.3:0.5,0.3:0.5"
TRIES = 5


def run():
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("a.npz", "b.npz")]
        _deep(files, "random", random_layers(ACAS_SHAPE, SEED), {"R^n": None, "a box": "-1:1"})
        if SAMPLES:
            with np.load(SAMPLES / "generated" / "acasxu_1_1.npz") as arrays:
                layers = [(arrays[f"W{k}"].astype(float), arrays[f"b{k}"].astype(float)) for k in range(7)]
            _deep(files, "ACAS Xu", layers, {"R^n": None, "property 1": PROPERTY_1, "property 3": PROPERTY_3})
            _pruning(layers)
        _wide(files)
        for kind in ("random 784-1000-1000-10", "arrangement resonance 16", "sawtooth 1000"):
            for suffix in ("json", "onnx"):
                report(f"build {kind}, .{suffix}", run_command("build", *kind.split(), "-o", f"{folder}/c.{suffix}")[0])


def _asked(files, first, second, expected, box=None):
    """The seconds that the command takes, with the answer checked."""
    paths = [save_layers(path, layers) for path, layers in zip(files, (first, second), strict=True)]
    with tempfile.TemporaryFile() as out:
        seconds, _ = run_command("equivalent", *paths, *(["--box", box] if box else []), "--json", stdout=out)
        out.seek(0)
        assert out.read().startswith(b'{"answer": true' if expected else b'{"answer": false')
    return seconds


def _deep(files, name, layers, boxes):
    generator = np.random.default_rng(SEED)
    report(f"equivalent, {name}, permuted", _asked(files, layers, shuffled(layers, SEED), True), at_most=5)
    for place, box in boxes.items():
        if box:
            lo, hi = np.array([side.split(":") for side in box.split(",")], float).T
            points = generator.uniform(lo, hi, (200_000, 5))
        else:
            points = generator.normal(size=(200_000, 5)) * 10 ** generator.uniform(-1, 3, (200_000, 1))
        counts = live_weights(layers, points)
        live = [
            (counts[layer][tuple(at)], generator.random(), layer, *at)
            for layer in counts
            for at in np.argwhere(counts[layer])
        ]
        for which, chosen in (("any", sorted(live, key=lambda entry: entry[1])), ("rarest", sorted(live))):
            copies = (shuffled(nudged(layers, *entry[2:]), SEED) for entry in chosen[:TRIES])
            slowest = max(_asked(files, layers, copy, False, box) for copy in copies)
            report(
                f"equivalent, {name}, {place}, one ulp, {which} live weight",
                slowest,
                at_most=5,
                detail=f"slowest of {TRIES}",
            )


def _pruning(layers):
    network, domain = pspace.Network.from_layers(layers), pspace.box(side.split(":") for side in PROPERTY_3.split(","))
    smaller = pruned(layers, domain)
    counting, _ = best_of(1, lambda: pspace.count(network, domain=domain, jobs=1))
    asking, found = best_of(1, lambda: pspace.equivalent(network, pspace.Network.from_layers(smaller), domain=domain))
    assert found
    report("equivalent, ACAS Xu without its dead neurons / count", asking / counting, detail=f"{asking:.1f} s")


def _wide(files):
    layers = (weights, biases), (outgoing, offset) = random_layers((100, 2000, 1), SEED)
    opposed = [
        (np.vstack([weights[:1000], -weights[:1000]]), np.hstack([biases[:1000], -biases[:1000]])),
        (np.hstack([outgoing[:, :1000], -outgoing[:, :1000]]), offset),
    ]
    for place, box in (("R^n", None), ("a box", "-1:1")):
        name, domain = f"100-2000-1, {place}", ["--box", box] if box else []
        report(
            f"equivalent, {name}, rescaled",
            _asked(files, layers, shuffled(layers, SEED, [0.5, 1, 8]), True, box),
            at_most=10,
        )
        report(f"equivalent, {name}, one ulp", _asked(files, layers, nudged(layers, 0, 7, 7), False, box), at_most=10)
        for kind, network in (("random", layers), ("affine", opposed)):
            path = save_layers(files[0], network)
            slowest = max(run_command("more-than", 1, path, "-d", each, *domain)[0] for each in ("proper", "affine"))
            report(f"more-than 1, {name}, {kind}", slowest, at_most=10)
