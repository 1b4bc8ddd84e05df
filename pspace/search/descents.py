"""Random descents of the search tree, from which its size is estimated."""

import random
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import pack
from pspace.model.problem import Problem
from pspace.search.engines import filtered
from pspace.search.reference import Search

if TYPE_CHECKING:
    from pspace.search.engines import Kernel


def descents(problem: Problem, seconds: float, seed: int) -> tuple[Array, Array]:
    """Independent random probes of the tree, for about `seconds`: for each, a proper region, packed, and a weight.

    The mean of the weights, counting those outside a range as zero, is an unbiased estimate of the proper regions in
    that range. The time that loading the kernel takes is not counted.
    """
    generator, probes, spent = random.Random(seed), list[tuple[int, float]](), 0.0

    def exact_descent() -> tuple[int, float]:
        nonlocal spent
        began, search = time.monotonic(), Search(problem, 0, 1 << problem.neurons, lower_dimensional=False)
        node, weight = search.stack[0], 1.0
        while len(node.bits) < problem.neurons:
            children = search.children(node)
            node, weight = generator.choice(children), weight * len(children)
        spent += time.monotonic() - began
        return node.position, weight

    def kernel_probes(kernel: "Kernel") -> Iterator[tuple[int, float]]:
        probes.clear()  # the single descents so far would only add variance
        found = kernel.probes(generator)
        yield next(found)
        deadline = time.monotonic() + seconds - spent
        while time.monotonic() < deadline:
            yield next(found)

    for probe in filtered(problem, lambda: spent < seconds or not probes, exact_descent, kernel_probes):
        probes.append(probe)
    return pack((position for position, _ in probes), problem.neurons), np.array([weight for _, weight in probes])
