"""Long runs: workers, Dask, checkpoints, stopping, estimates, and what one coordinator can feed."""

import json
import os
import resource
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from networks import random_layers

import pspace
from benchmarks.measure import COMMAND, SAMPLES, SEED, best_of, report, run_command, save_layers
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.runs import local
from pspace.runs.work import TaskRunner

BOX = pspace.box([(-1, 1)])
SECONDS = float(os.environ.get("PSPACE_RUN_SECONDS", 30))  # about how long one worker takes for each timed count


def run():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PSPACE_STATE_DIR"] = folder
        overhead()
        balanced, lopsided = sized(balanced_layers), sized(lopsided_layers)
        workers("lopsided", lopsided)
        alone, together, truth = workers("balanced", balanced)
        checkpoints(balanced, alone, Path(folder))
        joining()
        coordinator(balanced)
        dask(balanced, together, truth, folder)
        stopping(save_layers(Path(folder, "long.npz"), balanced_layers(96)))
        estimates(Path(folder))
        del os.environ["PSPACE_STATE_DIR"]


def balanced_layers(width):
    return random_layers((5, width, width, 1), SEED)


def lopsided_layers(width):
    """The first neurons shave thin corners off the box, so almost all regions lie under one long prefix."""
    layers = random_layers((5, width + 12, width, 1), SEED)
    weights, biases = layers[0]
    biases[:12] = 0.9 * abs(weights[:12]).sum(axis=1)
    return layers


def sized(layers_of):
    for width in range(24, 200, 4):
        network = pspace.Network.from_layers(layers_of(width))
        # An estimate is rough on a lopsided tree, so a trial confirms it.
        if pspace.estimate(network, domain=BOX, seconds=0.3, jobs=1).seconds > SECONDS / 4 and (
            pspace.count(network, domain=BOX, checkpoint=False, time_limit=SECONDS / 2).stopped
        ):
            break
    return network


def timed(network, **settings):
    return best_of(1, lambda: pspace.count(network, domain=BOX, **{"checkpoint": False} | settings).counts["proper"])


def overhead():
    network = pspace.Network.from_layers(random_layers((1, 2, 1), SEED))
    stream, _ = best_of(100, lambda: list(Stream(Problem(network))))
    count, _ = best_of(100, lambda: pspace.count(network, jobs=1))
    report("milliseconds that count adds to a stream", 1000 * (count - stream), at_most=1.5)


def workers(name, network):
    (alone, truth), (together, found) = timed(network, jobs=1), timed(network, jobs=2)
    assert found == truth
    report(f"two workers over one, {name}", alone / together, at_least=1.8, detail=f"{truth:,} regions, {alone:.1f} s")
    return alone, together, truth


def checkpoints(network, alone, folder):
    seconds, _ = timed(network, jobs=1, checkpoint=folder / "usual")
    report("time with a checkpoint over time without", seconds / alone, at_most=1.02)
    # A difference this small drowns in noise, so also time it with 40 times as many saves.
    often, _ = timed(network, jobs=1, checkpoint=folder / "often", checkpoint_every=0.1)
    report("the same, saving after every report", often / alone)


def many_classes(width):
    """Half of the second layer does not reach the output, so most regions share their function with a few.

    The third layer keeps those from being joined by flips alone.
    """
    layers = balanced_layers(width)
    layers[-1][0][:, ::2] = 0
    return [*layers[:-1], (layers[-1][0], np.full(1, 1000.0)), (np.ones((1, 1)), np.zeros(1))]


def one_class(width):
    layers = balanced_layers(width)
    layers[-1][0][:] = 0
    return layers


def joining():
    """Runs of `open-connected` that are mostly joining."""

    def watch(now):
        phases.append(now.activity)

    for layers_of, target in ((many_classes, 1.7), (one_class, None)):
        for width in range(24, 200, 4):
            network, phases = pspace.Network.from_layers(layers_of(width)), []
            settings = {"domain": BOX, "checkpoint": False, "progress": watch}
            alone, truth = best_of(1, partial(pspace.count, network, "open-connected", jobs=1, **settings))
            if alone > 0.75 * SECONDS and width > 24:  # the first may have compiled
                break
        share = sum(phase.startswith("joining") for phase in phases) / len(phases)
        together, found = best_of(1, partial(pspace.count, network, "open-connected", jobs=2, **settings))
        assert found == truth
        name, detail = layers_of.__name__.replace("_", " "), f"{alone:.1f} s, {share:.0%} of it joining"
        report(f"two workers over one, joining {name}", alone / together, at_least=target, detail=detail)
        feeding(f"open-connected, {name}", network, "open-connected")


def coordinator(network):
    feeding("proper", network, "proper", at_least=200)
    feeding("affine", network, "affine", at_least=200)
    deep = pspace.Network.from_layers(random_layers((5, *[50] * 6, 5), SEED))
    for side in (2**-k for k in range(12, -1, -1)):
        domain = pspace.box([(-side, side)])
        if pspace.estimate(deep, domain=domain, seconds=0.3, jobs=1).seconds > SECONDS / 2:
            break
    feeding("affine, six layers of 50, on disk", deep, "affine", at_least=200, domain=domain, memory="32M")


def feeding(name, network, definition, at_least=None, **settings):
    """The workers' processor time over the coordinator's, which is the calling thread, in a whole count."""

    def timed_order(*arguments):
        began = time.thread_time()
        reply = carry_out(*arguments)
        in_thread.append(time.thread_time() - began)
        return reply

    def clocks():
        return np.array(
            [time.thread_time(), time.process_time(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
        )

    carry_out, in_thread, before = TaskRunner.carry_out, [], clocks()
    with patch.object(local, "MOST_WITH_THREAD", 0), patch.object(TaskRunner, "carry_out", timed_order):
        pspace.count(network, definition, **{"domain": BOX, "jobs": 2, "checkpoint": False} | settings)
    own, process, children = clocks() - before
    work, pipes = children + sum(in_thread), process - own - sum(in_thread)
    detail = f"{own:.2f} s beside {work:.1f} s of work; threads for pipes and files took {pipes:.2f} s"
    report(f"workers that one coordinator can feed, {name}", work / own, at_least=at_least, detail=detail)


def dask(network, together, truth, folder):
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        return
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=folder, **loopback) as cluster,
        Client(cluster) as client,
    ):
        reports, began = [], time.process_time()
        seconds, found = timed(network, executor=client, until=reports.append)
        spent = time.process_time() - began
        assert found == truth
        report("time on Dask over time on local workers", seconds / together, at_most=1.15)
        detail = f"{1000 * spent / len(reports):.1f} ms a range, with the scheduler and its upkeep"
        report("Dask workers that one coordinator can feed, at least", 2 * seconds / spent, detail=detail)

        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(now):
            if victims and now.regions > truth / 3:
                os.kill(victims.pop(), signal.SIGKILL)

        after_loss, found = timed(network, executor=client, progress=kill_one)
        assert (found, victims) == (truth, [])
        report("time on Dask that loses a worker over time without", after_loss / seconds)


def stopping(path):
    for definition in ("proper", "all"):
        command = [*COMMAND, "count", path, "--box", "-1:1", "-d", definition]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(8)
            process.terminate()
            seconds, status = best_of(1, process.wait)
        assert status == 75
        report(f"seconds from SIGTERM to exit, -d {definition}", seconds, at_most=2)


def estimates(folder):
    cases = [
        (shape, random_layers(shape, SEED))
        for shape in [(2, 96, 96, 96, 1), (4, 40, 40, 1), (5, *[10] * 6, 1), (12, 20, 1)]
    ]
    paths = [save_layers(folder / f"{'-'.join(map(str, shape))}.npz", layers) for shape, layers in cases]
    paths += [SAMPLES / "generated" / name for name in ("8-16-16-1.npz", "16-12-12-1.npz")] if SAMPLES else []
    for path in paths:
        truth = pspace.count(pspace.load(path), domain=BOX, jobs=1, checkpoint=False)
        pspace.estimate(pspace.load(path), domain=BOX, seconds=0)  # compiles
        with open(folder / "estimate.json", "w+") as output:
            seconds, _ = run_command("estimate", path, "--box", "-1:1", "--json", "--jobs", 1, stdout=output)
            output.seek(0)
            found = json.load(output)["estimate"]
        ratio = found["regions"] / truth.counts["proper"]
        detail = f"in {seconds:.1f} s; foretold {found['seconds']:.2f} s, took {truth.seconds:.2f} s"
        report(f"factor by which estimate is off, {path.stem}", max(ratio, 1 / ratio), at_most=2, detail=detail)
