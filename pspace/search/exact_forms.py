"""The exact forms of chosen neurons and outputs, under many patterns at once."""

from itertools import groupby

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import bit_rows
from pspace.model.problem import Problem


def exact_forms(problem: Problem, packed: Array, rows: Array, nodes: Array, *, in_axes: bool = False) -> Array:
    """Row k is the circuit's integer sum at ``nodes[k]`` under the pattern ``packed[rows[k]]``. `rows` is sorted.

    A node is a neuron's number, or the number of neurons plus an output's. Its sum is the true form times its stage's
    scale. Forms are in the hull coordinates, or else `in_axes`. Patterns that are in order take the least time.
    """
    circuit = problem.circuit
    seed = problem.seed if in_axes else np.identity(circuit.sources, object)
    found = np.empty((len(rows), seed.shape[1]), object)
    for row, run in groupby(range(len(rows)), rows.__getitem__):
        stages, sums = circuit.sums(seed, bit_rows(packed[row], problem.neurons).tolist()), list[Array]()
        for k in run:
            while len(sums) <= nodes[k]:
                sums += list(next(stages))
            found[k] = sums[nodes[k]]
    return found
