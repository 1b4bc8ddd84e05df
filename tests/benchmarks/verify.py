"""The time of ACAS Xu's verdicts, against that of listing the same regions."""

import time

import pspace
from benchmarks.measure import SAMPLES, report

NETWORKS = ("1_1", "1_2", "1_7", "1_9", "3_3", "4_6")
VIOLATED = {("1_2", 2), ("4_6", 2), ("1_7", 3), ("1_7", 4), ("1_9", 3), ("1_9", 4)}


def run():
    if not SAMPLES:
        return
    networks = {name: pspace.load(SAMPLES / "public" / f"acasxu_{name}.onnx") for name in NETWORKS}
    paths = {number: SAMPLES / "public" / f"acasxu_prop_{number}.vnnlib" for number in (1, 2, 3, 4)}
    for number in (3, 4):  # the last has one dimension fewer, and so another kernel
        pspace.verify(networks["1_1"], paths[number], jobs=1, engine="compiled")
    all_verdicts = all_listings = 0
    for number, path in paths.items():
        (domain,), start = pspace.load_domains(path), time.process_time()
        for name, network in networks.items():
            assert pspace.verify(network, path, jobs=1).answer is ((name, number) not in VIOLATED), (name, number)
        verdicts = time.process_time() - start
        regions = sum(pspace.count(network, domain=domain, jobs=1).counts["proper"] for network in networks.values())
        listings = time.process_time() - start - verdicts
        report(f"property {number}: verdicts / listing", verdicts / listings, detail=f"{regions:,} regions")
        all_verdicts, all_listings = all_verdicts + verdicts, all_listings + listings
    report("24 verdicts / listing", all_verdicts / all_listings, at_most=0.5, detail=f"{all_verdicts:.1f} s")
