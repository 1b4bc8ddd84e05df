"""Run the pspace command as a real process, and watch it."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

COMMAND = [sys.executable, "-m", "pspace"]
PATIENCE = 120


@contextmanager
def started(*arguments, command=COMMAND, **settings):
    """A running command, which is killed on the way out if it has not ended."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *map(str, arguments)], **pipes | settings) as process:
        try:
            yield process
        finally:
            process.kill()


def ending(process):
    """The exit status, the JSON lines and the stderr of a process."""
    out, err = process.communicate(timeout=10 * PATIENCE)
    return process.returncode, [json.loads(line) for line in out.splitlines()], err


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return value


def workers_of(pid):
    with suppress(psutil.NoSuchProcess):
        return [child for child in psutil.Process(pid).children() if is_worker(child)]
    return []


def is_worker(process):
    """False once it has ended, even if nobody has reaped it."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and "pspace.runs.worker" in process.cmdline()
    return False
