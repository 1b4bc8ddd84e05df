"""What pruning gains and costs: conditions, extremes and level sets, each beside a count of all regions."""

from unittest.mock import patch

import numpy as np
from networks import random_network

import pspace
from benchmarks.measure import SAMPLES, SEED, best_of, report
from pspace.search.kernel.memory import WalkMemory

BOX = pspace.box([(-1, 1)])
ALONE = {"jobs": 1, "checkpoint": False}
UNSAFE = "y0 >= y1 and y0 >= y2 and y0 >= y3 and y0 >= y4"


def listing(network, domain=BOX, where=None, repeats=2):
    return best_of(repeats, lambda: sum(map(len, pspace.batches(network, domain=domain, where=where))))


def outputs_at(network, points):
    nodes = points
    for layer in (*network.hidden, network.output):
        weights = layer.weights.dense().astype(float)
        sums = nodes[:, : weights.shape[1]] @ weights.T + np.array(layer.biases, float)
        nodes = np.column_stack([nodes, np.maximum(sums, 0)])
    return sums


def conditions(shape):
    """The first condition holds everywhere, and the second on half of the box."""
    network, name = random_network(shape, SEED), "-".join(map(str, shape))
    seconds, regions = listing(network, repeats=3)
    values = outputs_at(network, np.random.default_rng(SEED).uniform(-1, 1, (10_000, shape[0])))[:, 0]
    for label, bar in (("everywhere", -1000), ("on half", np.median(values))):
        taken, _ = listing(network, where=f"y0 >= {bar:.6f}", repeats=3)
        with patch.object(WalkMemory, "start_pruning", lambda self: None):
            unpruned, _ = listing(network, where=f"y0 >= {bar:.6f}", repeats=3)
        detail = f"{taken / seconds:.2f} of listing all {regions:,} regions"
        report(f"{name}: pruned / unpruned, where it holds {label}", taken / unpruned, at_most=1.2, detail=detail)
    taken, _ = best_of(3, lambda: pspace.measure(network, ["max"], domain=BOX, **ALONE))
    report(f"{name}: max / listing", taken / seconds)


def unsafe_volume():
    network = pspace.load(SAMPLES / "public/acasxu_4_6.onnx")
    (domain,) = pspace.load_domains(SAMPLES / "public/acasxu_prop_2.vnnlib")
    seconds, regions = listing(network, domain)
    taken, found = best_of(1, lambda: pspace.measure(network, ["volume"], domain=domain, where=UNSAFE, **ALONE))
    (lower, upper), (lows, highs) = map(float, found.values["volume"]), np.array(domain.sides, float).T
    draw = np.random.default_rng(SEED).uniform
    hits = [np.mean(outputs_at(network, draw(lows, highs, (50_000, 5))).argmax(axis=1) == 0) for _ in range(40)]
    sampled, error = np.array([np.mean(hits), np.std(hits) / 40**0.5]) * np.prod(highs - lows)
    detail = f"{lower:.9g} to {upper:.9g} in {taken:.1f} s; sampled {sampled:.4g} ± {error:.1g}; {regions:,} regions"
    report("ACAS Xu 4_6, property 2: unsafe volume / listing", taken / seconds, at_most=5, detail=detail)


def level_sets():
    shapes = {"3-64-64-64-1": random_network((3, 64, 64, 64, 1), SEED)}
    for path in ("public/fox.npz", "public/chair.onnx", "generated/torus-3-128x4-1.npz") if SAMPLES else ():
        shapes[path] = pspace.load(SAMPLES / path, **{"activation": "relu"} if path.endswith("npz") else {})
    for name, network in shapes.items():
        level = network([0, 0, 0])[0] if name[0] == "3" else 0
        seconds, regions = listing(network, repeats=1)
        taken, mesh = best_of(2, lambda n=network, level=level: pspace.level_set(n, level, domain=BOX, jobs=1))
        detail = f"{len(mesh.faces):,} faces in {taken:.2f} s; {regions:,} regions"
        report(f"{name}: level set / listing", taken / seconds, detail=detail)


def run():
    for shape in [(2, 128, 128, 128, 1), (4, 32, 32, 1), (5, *[16] * 4, 1), (8, 14, 14, 1)]:
        conditions(shape)
    level_sets()
    if SAMPLES:
        unsafe_volume()
