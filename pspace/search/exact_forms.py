"""The exact forms of chosen neurons and outputs, under many patterns at once."""

import sys
from itertools import groupby

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.circuit import RecentSums
from pspace.model.patterns import bit_rows, bits_at, words_of
from pspace.model.problem import Problem
from pspace.search.engines import is_folded
from pspace.search.folded_circuits import FoldedCircuits, stand_ins
from pspace.search.modular import ModularCircuit

# What the kernel's tables take to make, in evaluations of one column, and its code to load, in products of integers.
TABLES, CODE, NUMBA = 16, 200_000, 5_000_000
MOST_TABLED = 2_000_000
FEW_PASSES = 3  # through a whole network, which are not worth a fold


def exact_forms(problem: Problem, packed: Array, rows: Array, nodes: Array, *, in_axes: bool = False) -> Array:
    """Row k is the circuit's integer sum at ``nodes[k]`` under the pattern ``packed[rows[k]]``. `rows` is sorted.

    A node is a neuron's number, or the number of neurons plus an output's. Its sum is the true form times its stage's
    scale. Forms are in the hull coordinates, or else `in_axes`. Patterns that are in order take the least time.
    """
    columns = (*(problem.axes if in_axes else range(problem.dimension)), problem.dimension)
    integers, patterns = problem.derived(_InIntegers), len(set(rows.tolist()))
    if problem.engine == "reference" or not patterns:
        return integers.forms(packed, rows, nodes, columns)
    integers.evaluations += patterns * len(columns)
    if integers.has_operators and integers.evaluations > FEW_PASSES * len(columns) and is_folded(problem):
        return _from_stand_ins(problem, packed, rows, nodes, columns)
    if integers.yields_to_kernel():
        used, places = np.unique(rows, return_inverse=True)
        found = problem.derived(ModularCircuit).forms(words_of(packed[used]), places, nodes, columns)
        if found is not None:
            return found
    return integers.forms(packed, rows, nodes, columns)


def _from_stand_ins(problem: Problem, packed: Array, rows: Array, nodes: Array, columns: tuple[int, ...]) -> Array:
    """As far as they keep the nodes, and have been asked for enough to repay an exact fold."""
    found, left, used = np.empty((len(rows), len(columns)), object), np.ones(len(rows), bool), np.unique(rows)
    for own, stand_in, small in stand_ins(problem, packed[used]):
        numbers = stand_in.own_numbers(nodes)
        places = np.full(len(packed), -1)
        places[used[own]] = np.arange(len(own))
        asked = np.flatnonzero((places[rows] >= 0) & (numbers >= 0))
        asked = asked[np.argsort(places[rows[asked]], kind="stable")]
        if len(asked) and (modular := problem.derived(FoldedCircuits).exact(stand_in, len(own))):
            forms = modular.forms(words_of(small), places[rows[asked]], numbers[asked], columns)
            if forms is not None:
                found[asked], left[asked] = forms, False
    found[left] = problem.derived(_InIntegers).forms(packed, rows[left], nodes[left], columns)
    return found


def exact_walls(problem: Problem, packed: Array, rows: Array, neurons: Array, *, in_axes: bool = False) -> Array:
    """Like `exact_forms`, for the tests of some neurons, signed so that they are not negative in their regions."""
    leaders, losers = leaders_of(problem, packed, rows, neurons)
    found = exact_forms(problem, packed, rows, leaders, in_axes=in_axes)
    found[~bits_at(packed, rows, leaders)] *= -1
    if len(losers):
        found[losers] -= exact_forms(problem, packed, rows[losers], neurons[losers], in_axes=in_axes)
    return found


def leaders_of(problem: Problem, packed: Array, rows: Array, neurons: Array) -> tuple[Array, Array]:
    """Some neurons of some regions, with each entry of a maximum replaced by its winner, and the entries' places."""
    if not (maxima := problem.circuit.maxima):
        return neurons, neurons[:0]
    return maxima.leaders_in(packed, rows, neurons), np.flatnonzero(maxima.unit_of(neurons) >= 0)


class _InIntegers:
    """The plain way, for the reference engine and for small jobs."""

    def __init__(self, problem: Problem) -> None:
        self._circuit, self._compiled = problem.circuit, problem.engine == "compiled"
        self._recent: dict[tuple[int, ...], RecentSums] = {}
        self.evaluations = 0  # of one column, in any way
        self.has_operators = problem.network.has_operators

    def yields_to_kernel(self) -> bool:
        """Whether the work so far costs more than turning to the kernel does."""
        if self.has_operators and self._circuit.size > MOST_TABLED:
            return False  # the tables would have its convolutions written out
        start_up = 0 if self._compiled else CODE if "numba" in sys.modules else NUMBA
        return (self.evaluations - TABLES) * self._circuit.size > start_up

    def forms(self, packed: Array, rows: Array, nodes: Array, columns: tuple[int, ...]) -> Array:
        circuit, found = self._circuit, np.empty((len(rows), len(columns)), object)
        for row, run in groupby(range(len(rows)), rows.tolist().__getitem__):
            asked, bits = list(run), bit_rows(packed[row], circuit.neurons)
            own = slice(asked[0], asked[-1] + 1)
            if self.has_operators and 2 * len(asked) < len(columns):  # as for a function of a whole image
                found[own] = circuit.sums_backwards(bits, nodes[own])[:, columns]
                continue
            if columns not in self._recent:
                self._recent[columns] = RecentSums(circuit, circuit.seed(columns))
            stages = self._recent[columns].up_to(max(nodes[own].tolist()), tuple(bits.tobytes()))
            found[own] = np.concatenate([sums for _, sums in stages])[nodes[own]]
        return found
