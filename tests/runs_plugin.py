"""Definitions that let the tests of runs see and steer how a count is made."""

import os
import time

import pspace


class Patterns(pspace.Definition):
    """The sum of the patterns as numbers, which shows any region that is lost or counted twice."""

    name = "patterns"

    def __init__(self, pause=0.0):
        self.pause = pause

    def consume(self, batch):
        time.sleep(self.pause * len(batch))
        total = sum(int("".join(map(str, region.pattern)), 2) for region in batch)
        return {"total": total, "processes": {str(os.getpid()): len(batch)}}

    def count(self, state):
        return state["total"]

    def details(self, state):
        return {"processes": state["processes"]}


class Slow(pspace.Count):
    """Proper regions, slowly."""

    name = "slow"

    def __init__(self, pause=0.01):
        self.pause = pause

    def accepts(self, region):
        time.sleep(self.pause)
        return True


@pspace.hookimpl
def pspace_definitions():
    return [Patterns, Slow]
