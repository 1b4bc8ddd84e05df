"""The pace of `proper` on every kind of network, beside other public tools, with its start-up time and memory."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from networks import random_layers, random_network

import pspace
from benchmarks.measure import COMMAND, SAMPLES, SEED, best_of, report, run_command, save_layers
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem

SECONDS = 1.0  # a longer stream is cut off here, so its rate is that of its first regions
CUBE, UNIT = pspace.box([(-1, 1)]), pspace.box([(0, 1)])
BASELINE = (6, 20, 20, 1)
PLANES = [  # with about 500 to 100,000 regions
    (2, 24, 24, 1),
    (784, 32, 32, 32, 10),
    (2, 32, 32, 32, 1),
    (2, 100, 1),
    (2, 64, 64, 64, 1),
    (784, 128, 128, 10),
    (2, 128, 128, 128, 128, 1),
    (2, 550, 1),
]


def spelled(shape):
    return "-".join(map(str, shape)) if len(shape) < 7 else f"{shape[0]}-{shape[1]}x{len(shape) - 2}-{shape[-1]}"


def cases():
    """Name, network and domain."""

    def named(shape, where, domain, kind="random"):
        return f"{spelled(shape)}, {kind}, {where}", random_network(shape, SEED, kind), domain

    for shape in [(1, 2000, 1), (2, 500, 1), (2, 64, 64, 64, 1), (4, 24, 24, 1), (6, 12, 12, 1), (10, 16, 1)]:
        yield named(shape, "[-1,1]", CUBE)
    for shape in [(16, 8, 8, 1), (3, *[12] * 10, 1), (2, *[20] * 30, 1), (2, *[64] * 30, 1), (784, 8, 6, 10)]:
        yield named(shape, "[-1,1]", CUBE)
    for depth in (60, 100, 200):
        yield named((2, *[64] * depth, 1), "[-1,1]", CUBE)
    for shape in [(4, 24, 24, 1), (100, 10, 8, 1), (784, 8, 6, 10), (784, 11, 11, 10)]:
        yield named(shape, "[0,1]", UNIT)
    for shape in [(4, 24, 24, 1), (3, *[10] * 20, 1), (784, 9, 8, 10)]:
        yield named(shape, "R^n", None)
    yield named((4, 24, 24, 1), "side 2e12", pspace.box([(-(10**12), 10**12)]))
    yield named((4, 200, 200, 200, 1), "side 0.05", pspace.box([("0.3", "0.35")]))
    yield named((784, 32, 32, 10), "side 0.03", pspace.box([("0.4", "0.43")]))
    yield named((784, 128, 128, 10), "side 0.008", pspace.box([("0.496", "0.504")]))
    yield named((784, 128, 128, 10), "a plane", pspace.through(np.random.default_rng(SEED).normal(size=(3, 784))))
    for kind in ["zero-bias", "pruned", "eight-bit", "ternary", "duplicated"]:
        yield named((4, 24, 24, 24, 1), "[-1,1]", CUBE, kind)
        yield named((4, 16, 16, 16, 1), "R^n", None, kind)
    for kind in ["one-ulp", "badly-scaled"]:
        yield named((3, 12, 12, 1), "[-1,1]", CUBE, kind)
    yield "braid-9", pspace.build.arrangement("braid", 9), None
    if SAMPLES:
        public = SAMPLES / "public"
        (third,) = pspace.load_domains(public / "acasxu_prop_3.vnnlib")
        yield "ACAS Xu 1_1, property 3", pspace.load(public / "acasxu_1_1.onnx"), third
        yield "cartpole, [-1,1]", pspace.load(public / "cartpole.onnx"), CUBE


def streamed(network, domain):
    """Regions a second, from a new problem, and the share of decisions that went to the exact simplex."""
    next(iter(Stream(Problem(network, domain, engine="compiled"))))  # loads the kernel
    start, regions = time.perf_counter(), 0
    stream = Stream(Problem(network, domain, engine="compiled"))
    for batch in stream:
        regions += len(batch)
        if time.perf_counter() > start + SECONDS:
            break
    return regions / (time.perf_counter() - start), regions, stream.abstentions / max(stream.decisions, 1)


def kinds():
    baseline, *_ = streamed(random_network(BASELINE, SEED), CUBE)
    report("6-20-20-1, random, [-1,1]: regions a second", baseline)
    for name, network, domain in cases():
        rate, regions, exact = streamed(network, domain)
        report(f"{name}: rate / that", rate / baseline, detail=f"{rate:,.0f}/s, {regions:,} regions, {exact:.4%} exact")


def with_regioncam(layers, points=None, *, areas=False):
    """The number of regions on [-1,1]^2, or on the parallelogram through some points, or else their areas."""
    import regioncam

    regions = regioncam.Regioncam(size=1)
    if points is not None:
        regions.linear((points[1:] - points[0]) / 2, (points[1] + points[2]) / 2)
    for weights, biases in layers[:-1]:
        regions.linear(np.ascontiguousarray(weights.T, np.float32), biases.astype(np.float32))
        regions.relu()
    return [face.area for face in regions.faces] if areas else regions.num_faces


def plane(shape):
    """From the arrays to the answer, on both sides. A network that is `kept` has been used on another plane before."""
    layers = [(weights.astype(np.float32), biases.astype(np.float32)) for weights, biases in random_layers(shape, SEED)]
    points = np.random.default_rng(SEED).normal(size=(3, shape[0])).astype(np.float32) if shape[0] > 2 else None
    kept = pspace.Network.from_layers(layers)

    def domain():
        return CUBE if points is None else pspace.through(points)

    def areas(network):
        return np.concatenate([batch.volumes for batch in pspace.batches(network, domain=domain())])

    regions = pspace.count(kept, domain=domain(), engine="compiled").counts["proper"]
    repeats = 2 + min(20, 30_000 // regions)
    counted, their_regions = best_of(repeats, lambda: with_regioncam(layers, points))
    measured, _ = best_of(repeats, lambda: with_regioncam(layers, points, areas=True))
    for name, theirs, action in [
        ("count, kept", counted, lambda: pspace.count(kept, domain=domain(), jobs=1)),
        ("areas, kept", measured, lambda: areas(kept)),
        ("areas, used once", measured, lambda: areas(pspace.Network.from_layers(layers))),
    ]:
        ours, _ = best_of(repeats, action)
        detail = f"{1000 * theirs:.1f} and {1000 * ours:.1f} ms, {their_regions:,} and {regions:,} regions"
        report(f"{spelled(shape)}, {name}: time of regioncam / ours", theirs / ours, at_least=2, detail=detail)


def planes():
    for shape in PLANES if importlib.util.find_spec("regioncam") else ():
        plane(shape)


def with_affinitree(layers):
    from affinitree import AffFunc, AffTree, Architecture, Polytope, builder

    inputs = layers[0][0].shape[1]
    architecture = Architecture(inputs)
    for weights, biases in layers[:-1]:
        architecture.linear(AffFunc.from_mats(np.ascontiguousarray(weights), np.ascontiguousarray(biases)))
        architecture.relu()
    cube = AffTree.from_poly(Polytope.hyperrectangle(inputs, [(-1.0, 1.0)] * inputs), AffFunc.identity(inputs), None)
    return builder.from_layers(architecture, cube).num_terminals()


def rivals():
    for tool, count, target, shapes in [
        (
            "regioncam",
            with_regioncam,
            10,
            [(2, 64, 64, 64, 1), (2, 128, 128, 128, 128, 1), (2, 500, 1), (2, *[20] * 30, 1)],
        ),
        ("affinitree", with_affinitree, 100, [(4, 24, 24, 1), (6, 12, 12, 1), (8, 10, 10, 1), (10, 16, 1)]),
    ]:
        if not importlib.util.find_spec(tool):
            print(f"{tool} is not installed")
            continue
        for shape in shapes:
            layers = random_layers(shape, SEED)
            theirs, their_count = best_of(2, lambda count=count, layers=layers: count(layers))
            network = pspace.Network.from_layers(layers)
            ours, result = best_of(5, lambda network=network: pspace.count(network, domain=CUBE, jobs=1))
            name = f"{'-'.join(map(str, shape[:6]))}{'...' * (len(shape) > 6)}: time of {tool} / ours"
            report(name, theirs / ours, at_least=target, detail=f"{their_count} and {result.counts['proper']} regions")


def start_up(folder):
    small = save_layers(folder / "small.npz", random_layers((2, 4, 4, 1), SEED))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def seconds(repeats, *command, **variables):
        return best_of(
            repeats, lambda: subprocess.run(command, env=environment | variables, capture_output=True, check=True)
        )[0]

    numba = seconds(9, sys.executable, "-c", "import numba")
    for name, arguments in [("on R^n", []), ("on a box", ["--box", "-1:1"])]:
        ours = seconds(9, *COMMAND, "count", small, *arguments)
        report(f"a small count {name}: time / import numba", ours / numba, at_most=1, detail=f"{ours:.2f} s")
    compiling = seconds(1, *COMMAND, "count", small, "--engine", "compiled", PSPACE_CACHE_DIR=str(folder / "cache"))
    report("compiling for one input dimension: seconds", compiling, at_most=20)


def memory(folder):
    small, large = (save_layers(folder / f"{k}.npz", random_layers((4, k, 1), SEED)) for k in (40, 125))
    run_command("count", small, "--engine", "compiled")  # compiling has its own peak
    (_, low), (_, high) = (run_command("count", path, "--jobs", 1) for path in (small, large))
    report("peak memory: 10,017,001 regions / 102,091", high / low, at_most=1.1, detail=f"{high:.0f} MB")


def run():
    kinds()
    rivals()
    planes()
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        memory(Path(folder))
