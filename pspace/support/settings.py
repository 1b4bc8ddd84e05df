"""The checks on a run's settings."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path

from pspace.support.arguments import whole
from pspace.support.errors import InputError

MOST_JOBS = 4096
OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_SIZE = re.compile(r"\s*([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*(?:([kmgt])i?)?b?\s*", re.IGNORECASE | re.ASCII)


def cores() -> int:
    """The cores that this process may use. Slurm and containers may grant fewer than they bind it to."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_PER_TASK"]))
    with suppress(OSError, ValueError):
        limits += _cgroup_quotas()
    return max(1, min(limits))


def _cgroup_quotas() -> Iterator[int]:
    """The cores that each cgroup around this process allows. In a container, the root may be one of the inner ones."""
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        if "cpu" in controllers.split(","):
            root, names = CGROUP_ROOT / controllers, ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        elif not controllers:
            root, names = CGROUP_ROOT, ["cpu.max"]
        else:
            continue
        for group in (inner := Path(own.lstrip("/")), *inner.parents):
            with suppress(OSError, ValueError):  # no limit is "max" in version 2, and -1 in version 1
                quota, period = map(int, " ".join((root / group / name).read_text() for name in names).split())
                if quota > 0:
                    yield -(-quota // period)


def check_jobs(jobs: object) -> int:
    return cores() if jobs is None else whole(jobs, "the number of jobs", 1, MOST_JOBS)


def check_seconds(value: object, what: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not float(value) >= 0:
        raise InputError(f"{what} must be a number of seconds, 0 or more, not {value!r}")
    return float(value)


def check_size(value: object, what: str) -> int:
    """Bytes, from a number or from text such as ``"512M"``. K, M, G and T are powers of 1024."""
    match = _SIZE.fullmatch(str(value))
    if not match:
        raise InputError(f"{what} must be a size such as 512M or 20G, not {value!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))


def size_text(size: float) -> str:
    """Rounded up to two digits, as --disk takes it."""
    power = next((power for power in (4, 3, 2) if size >= 1024**power), 1)
    step = 10 ** (math.floor(math.log10(max(size / 1024**power, 1))) - 1)
    return f"{math.ceil(size / 1024**power / step) * step:g}{' KMGT'[power]}"
