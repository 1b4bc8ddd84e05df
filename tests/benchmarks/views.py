"""The views: lines a second, flat memory, large pictures, data points, and a plane through a ResNet."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from networks import random_layers

import pspace
from benchmarks.measure import SAMPLES, SEED, report, run_command, save_layers


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if SAMPLES:
            streams("ACAS Xu", SAMPLES / "public" / "acasxu_1_1.onnx", "-0.3:0.3", at_least=50_000)
        streams("4-32-32-32-2", save_layers(folder / "net.npz", random_layers((4, 32, 32, 32, 2), SEED)), "-3:3")
        pictures(folder)
        data_points()
        if SAMPLES:
            resnet(folder)


def streams(name, path, box, at_least=None):
    def lines(limit, *options):
        return run_command("regions", path, "--box", box, "--limit", limit, *options)

    lines(20_000, "--fields", "all", "--floats")  # compiles
    _, small = lines(100_000, "--fields", "pattern,function", "--floats")
    seconds, large = lines(1_000_000, "--fields", "pattern,function", "--floats")
    report(f"{name}: lines/s, float functions", 1_000_000 / seconds, at_least=at_least)
    report(f"{name}: peak memory, 1,000,000 lines over 100,000", large / small, at_most=1.1, detail=f"{large:.0f} MB")
    for field in ("interior_point", "inequalities"):
        report(f"{name}: lines/s, float {field}", 100_000 / lines(100_000, "--fields", field, "--floats")[0])
    report(f"{name}: seconds to inspect", run_command("inspect", path, "--box", box)[0])


def pictures(folder):
    for width in range(96, 256, 8):
        layers = random_layers((2, width, width, width, width, 3), SEED)
        result = pspace.count(pspace.Network.from_layers(layers), ["proper"], domain=pspace.box([(-2, 2)]), jobs=1)
        if (regions := result.counts["proper"]) >= 100_000:
            break
    words = (save_layers(folder / "plane.npz", layers), "--box", "-2:2")
    run_command("plot", words[0], "--box", "0:0.3", "-o", folder / "warm.png")
    for kind in ("png", "svg", "pdf"):
        seconds, peak = run_command("plot", *words, "--decision-boundary", "-o", folder / f"plane.{kind}")
        report(f"seconds to plot {regions:,} regions as {kind}", seconds, at_most=10, detail=f"{peak:.0f} MB")
    report("seconds to plot them with -d all", run_command("plot", *words, "-d", "all", "-o", folder / "all.png")[0])
    seconds, _ = run_command("graph", *words)
    report("regions/s in their graph", regions / seconds)


def data_points():
    network = pspace.Network.from_layers(random_layers((784, 128, 128, 10), SEED))
    images = np.random.default_rng(SEED).random((5000, 28, 28), np.float32)
    for name, call, most in (("pattern", pspace.patterns_at, 0.5), ("distance", pspace.boundary_distances, 4)):
        began = time.perf_counter()
        call(network, images)
        report(f"784-128-128-10: ms for a point's {name}", 1000 * (time.perf_counter() - began) / 5000, at_most=most)


def resnet(folder):
    """The plane passes through a smooth random image, and two copies that are moved by about 4/255 in each pixel."""
    path, points, result = SAMPLES / "public" / "resnet_2b.onnx", folder / "images.npy", folder / "count.json"
    generator = np.random.default_rng(SEED)
    image = np.kron(generator.normal(size=(3, 4, 4)), np.ones((8, 8)))
    step = 4 / 255 / 0.25  # inputs are divided by their spread
    np.save(points, np.float32([image, *(image + step * generator.choice([-1, 1], (2, *image.shape)))]))
    with result.open("w") as file:
        seconds, peak = run_command("count", path, "--through", points, "--jobs", 1, "--json", stdout=file)
    regions = json.loads(result.read_text())["counts"]["proper"]
    report("resnet_2b: seconds to count a plane", seconds, detail=f"{regions:,} regions, {peak:.0f} MB")
    report("resnet_2b: seconds to inspect", run_command("inspect", path)[0])
