"""The checkpoint beside this file knows its bytes, so it must not be edited."""

import pspace


class Prefixes(pspace.Distinct):
    """The distinct beginnings of patterns."""

    name = "prefixes"

    def __init__(self, length=4):
        self.length = length

    def key(self, region):
        return region.pattern[: self.length]


@pspace.hookimpl
def pspace_definitions():
    return [Prefixes]
