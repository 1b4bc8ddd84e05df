"""The pace of a batch's columns, of the measures, and of exact geometry for one region at a time."""

from itertools import islice

from networks import random_network

import pspace
from benchmarks.measure import SAMPLES, SEED, Listed, best_of, report


def cases():
    yield "3-48-48-2", random_network((3, 48, 48, 2), SEED), pspace.box([(-1, 1)])
    if SAMPLES:
        for shape, side in (("2-128-128-128-128-1", "3"), ("3-96-96-96-1", "0.25")):
            yield shape, pspace.load(SAMPLES / "generated" / f"{shape}.npz"), pspace.box([(f"-{side}", side)])
        (third,) = pspace.load_domains(SAMPLES / "public" / "acasxu_prop_3.vnnlib")
        yield "ACAS Xu 1_1, property 3", pspace.load(SAMPLES / "public" / "acasxu_1_1.onnx"), third


def in_bulk(name, network, domain):
    plain, result = best_of(3, lambda: pspace.count(network, Listed, domain=domain, jobs=1))
    for label, job in {
        "volumes": lambda: [batch.volumes for batch in pspace.batches(network, domain=domain)],
        "max": lambda: pspace.measure(network, ["max"], domain=domain, jobs=1),
        "lipschitz": lambda: pspace.measure(network, ["lipschitz"], domain=domain, jobs=1),
    }.items():
        seconds, _ = best_of(3, job)
        report(f"{name}: {label} / proper", seconds / plain, detail=f"{result.counts['proper'] / seconds:,.0f}/s")


def one_at_a_time(name, network, domain):
    def rate(job, count):
        seconds, _ = best_of(2, lambda: [job(each) for each in islice(pspace.regions(network, domain=domain), count)])
        return count / seconds

    for field in ("function", "neighbours", "inequalities", "interior_point", "vertices", "volume"):
        count = 128 if field in ("vertices", "volume") else 4096
        report(f"{name}: exact {field}, regions/s", rate(lambda region, field=field: getattr(region, field), count))
    report(f"{name}: function and reaches, regions/s", rate(lambda each: each.reaches(each.function.weights[0]), 4096))


def run():
    for case in cases():
        in_bulk(*case)
        one_at_a_time(*case)
