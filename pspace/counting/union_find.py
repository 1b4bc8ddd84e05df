"""A union-find over ``range(len(parents))``, for many pairs at once. The root of a set is its least member."""

import numpy as np

from pspace.exact.rationals import Array


class UnionFind:
    """`parents` starts as ``0, 1, 2, ...``, and is its whole state. It may lie on disk."""

    def __init__(self, parents: Array) -> None:
        self.parents = parents

    def roots(self, members: Array) -> Array:
        parents = self.parents
        found = parents[members]
        climbing = np.flatnonzero(parents[found] != found)
        while len(climbing):
            nodes = found[climbing]
            found[climbing] = parents[nodes] = above = parents[parents[nodes]]
            climbing = climbing[parents[above] != above]
        parents[members] = found
        return found

    def join(self, first: Array, second: Array) -> None:
        while len(first):
            first, second = self.roots(first), self.roots(second)
            apart = first != second
            first, second = np.maximum(first, second)[apart], np.minimum(first, second)[apart]
            np.minimum.at(self.parents, first, second)
