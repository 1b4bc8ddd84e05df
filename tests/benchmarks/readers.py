"""The time to load networks: each sample in a fresh process, imports included, and large ones against bare arrays."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from networks import random_layers

import pspace
from benchmarks.measure import SAMPLES, SEED, best_of, report, save_layers

NOT_NETWORKS = (".md", ".data", ".vnnlib")


def run():
    with tempfile.TemporaryDirectory() as folder:
        large(Path(folder))
    if SAMPLES:
        samples(sorted(path for path in (SAMPLES / "public").iterdir() if path.suffix not in NOT_NETWORKS))


def in_a_fresh_process(code, *arguments):
    return best_of(2, lambda: subprocess.run([sys.executable, "-c", code, *arguments], check=True))[0]


def samples(paths):
    """The slowest file of each format."""
    code = "import sys, pspace.formats as r; p = sys.argv[1]; "
    code += "r.load(p, activation='relu' if r.holds_bare_weights(p) else None)"
    seconds = {path: in_a_fresh_process(code, path) for path in paths}
    for suffix in sorted({path.suffix for path in paths}):
        slowest = max((path for path in paths if path.suffix == suffix), key=seconds.get)
        detail = f"`import torch` alone takes {in_a_fresh_process('import torch'):.2f}" if suffix == ".pt" else ""
        report(f"seconds to start and load {slowest.name}", seconds[slowest], at_most=2, detail=detail)


def large(folder):
    layers = random_layers((784, 512, 512, 10), SEED)
    arrays, network = best_of(3, lambda: pspace.Network.from_layers(layers))
    save_layers(folder / "net.npz", layers)
    pspace.save(network, folder / "net.onnx")
    plain = [{"weights": weights.tolist(), "biases": biases.tolist()} for weights, biases in layers]
    (folder / "net.json").write_text(json.dumps({"layers": plain}))
    for path in sorted(folder.iterdir()):
        seconds, _ = best_of(2, lambda path=path: pspace.load(path))
        report(
            f"784-512-512-10 as {path.suffix}: time over that for arrays", seconds / arrays, detail=f"{seconds:.2f} s"
        )
