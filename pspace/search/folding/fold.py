"""One pass through a network on a cell, which leaves a stand-in with the neurons that may change there.

Each node is held as a form in some *columns*: the constant, the cube's coordinates, and a *variable* for the output of
each open unit so far. `docs/folding.md` gives the argument.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array
from pspace.model.maxima import Maxima
from pspace.model.network import Layer
from pspace.model.problem import Problem
from pspace.search.folding.budget import most_columns
from pspace.search.folding.layers import Blocks, FixedLayer, Rows, added, classes
from pspace.search.folding.places import Places
from pspace.search.folding.screening import Reach, Screening, screen_maxima, screen_neurons
from pspace.search.folding.stand_in import Cube, Kept, StandIn
from pspace.search.folding.worth import MOST_VARIABLES

FEW_DIMENSIONS = 6  # in more, a few cuts hardly make a cell smaller
CUTS = 3  # for each dimension: the open units that make the smaller cells
FEW_VARIABLES = 32  # a fold with fewer takes several forward passes for each of its regions
LEAST_BITS, MOST_BITS = 60, 480


class _Precision(NamedTuple):
    """A network's inputs and layers, made ready for some `bits`."""

    bits: int
    inputs: Rows
    layers: list[FixedLayer]


class Folder:
    """Makes the stand-ins of one problem. It raises OverflowError where the numbers leave the range of floats."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.cube, network = problem, Cube.around(problem), problem.searched
        self.layers = (*network.hidden, network.output)
        self.firsts = [0, *accumulate(layer.width for layer in network.hidden)]
        # At each layer, an error bound outgrows the forms by about the root of the number of terms in a sum.
        growth = sum(math.log2(max(layer.weights.size / layer.width / math.pi, 1)) / 2 for layer in self.layers)
        self._precision = self._prepared(LEAST_BITS + round(growth))
        self._refinements = 2

    def fold(self, points: Enclosure, decided: int) -> StandIn:
        """On the convex hull of some `points` of the cube, which hold a cell that is `decided` up to some neuron.

        If too many units are open, the stand-in has only the first few after that neuron, and is not whole.
        """
        while True:
            precision = self._precision
            may_refine = self._refinements > 0 and precision.bits < MOST_BITS
            if found := _Pass(self, precision, points, decided).run(may_refine):
                return found
            self._precision, self._refinements = self._prepared(2 * precision.bits), self._refinements - 1

    @property
    def is_cramped(self) -> bool:
        return self.most_variables(self._precision.bits)[0] < min(FEW_VARIABLES, MOST_VARIABLES)

    def most_variables(self, bits: int) -> list[int]:
        """From each layer on, within this thread's memory budget. The least leaves room to cut a cell and its part."""
        dimension = self.problem.dimension
        least = dimension + 1 + min(2 * CUTS * dimension, MOST_VARIABLES)
        columns = most_columns(self.layers, self.problem.network.inputs, bits, least)
        return [min(each - dimension - 1, MOST_VARIABLES) for each in columns]

    def _prepared(self, bits: int) -> _Precision:
        bits, inputs = min(bits, MOST_BITS), self.cube.inputs
        self.most_variables(bits)  # refuses what cannot fit
        starts = [0, *(inputs.shape[0] + first for first in self.firsts)]
        layers = [FixedLayer(layer, starts, self.cube.unit, bits) for layer in self.layers]
        return _Precision(bits, Rows.of(inputs, bits), layers)


class _Pass:
    def __init__(self, folder: Folder, precision: _Precision, points: Enclosure, decided: int) -> None:
        self._folder, self._precision, self._decided = folder, precision, decided
        self._most_variables = folder.most_variables(precision.bits)
        self._reach = Reach(points, np.zeros(0), np.zeros(0))
        self._fixed = np.zeros(folder.problem.neurons, np.uint8)
        self._kept: list[Kept] = []
        self._neurons, self._zeros, self._starts = np.zeros((3, 0), int)  # `_starts` are those of the kept units
        self._variables, self._copies, self._shadows = np.zeros((3, 2, 0), int)

    def run(self, may_refine: bool) -> StandIn | None:
        """None if an open unit is so blurred that more bits may close it."""
        folder, layers = self._folder, self._precision.layers
        blocks: list[Rows | None] = [self._precision.inputs]
        for stage in range(len(folder.problem.network.hidden)):
            sums, found = self._screened(stage, blocks)
            if may_refine and _is_blurred(sums, found.units[found.units >= 0], folder.problem.dimension):
                return None
            leaked = leak(sums) if (leak := layers[stage].slopes) else None
            twins = classes(_signatures(found.units, [sums, leaked] if leaked else [sums]))
            self._keep(stage, sums, found, twins)
            if (end := self._early_end(stage)) is not None:
                return self._stand_in(end, Kept(len(layers) - 1, np.zeros(1, int), sums.numbers.picked(np.array([-1]))))
            blocks.append(self._nodes(folder.layers[stage], sums, leaked, found, twins))
            wanted = set().union(*(layer.reads for layer in layers[stage + 1 :]))
            blocks = [block if index in wanted else None for index, block in enumerate(blocks)]
        *compared, outputs = (self._all_of(stage, blocks) for stage in range(len(blocks) - 1, len(layers)))
        self._kept += compared
        self._neurons = np.append(self._neurons, np.arange(folder.problem.network.neurons, folder.problem.neurons))
        return self._stand_in(folder.problem.neurons, outputs)

    def _screened(self, stage: int, blocks: Blocks) -> tuple[Rows, Screening]:
        """The very first unit is always open, since the kernel needs one."""
        numbers, names = self._precision.layers[stage].sums(blocks)
        numbers = numbers.measured(forms := numbers.floats())
        sums = Rows(numbers, names * (numbers.sizes > 0))
        if maxima := self._folder.layers[stage].maxima:
            return sums, screen_maxima(sums, forms, self._reach, maxima, opens_first=not stage)
        return sums, screen_neurons(sums, forms, self._reach, opens_first=not stage)

    def _all_of(self, stage: int, blocks: Blocks) -> Kept:
        numbers = self._precision.layers[stage].sums(blocks).numbers
        return Kept(stage, np.arange(len(numbers.sizes)), numbers)

    def _keep(self, stage: int, sums: Rows, found: Screening, twins: Array) -> None:
        """Of open units that are alike, the first is kept, and the others copy its bits."""
        first, units, is_first = self._folder.firsts[stage], found.units, twins == np.arange(len(twins))
        self._fixed[first : first + len(found.bits)] = found.bits
        neurons, copying = units[is_first][units[is_first] >= 0], ~is_first[:, None] & (units >= 0)
        sources = len(self._neurons) + np.searchsorted(neurons, units[twins][copying])
        self._copies = np.hstack([self._copies, [first + units[copying], sources]])
        self._neurons = np.append(self._neurons, first + neurons)
        self._zeros = np.append(self._zeros, first + found.zeros)
        self._starts = np.append(self._starts, first + units[is_first, 0])
        self._shadows = np.hstack([self._shadows, first + found.shadows])
        if len(neurons):
            maxima = self._folder.layers[stage].maxima and Maxima.of_sizes((units[is_first] >= 0).sum(axis=1))
            self._kept.append(Kept(stage, neurons, sums.numbers.picked(neurons), maxima))

    def _early_end(self, stage: int) -> int | None:
        """Where to stop, if the units that are open so far, or likely to be, are too many."""
        folder, fresh = self._folder, self._starts[self._starts >= self._decided]
        if len(fresh) <= (cuts := CUTS * min(folder.problem.dimension, FEW_DIMENSIONS)):
            return None
        seen = folder.firsts[stage + 1] - self._decided
        likely = len(fresh) * (folder.firsts[-1] - self._decided) / seen * (len(fresh) > MOST_VARIABLES / 8)
        if len(self._starts) <= self._most_variables[stage] and likely <= 4 * MOST_VARIABLES:
            return None
        maxima = folder.problem.network.maxima
        unit = int(maxima.unit_of(fresh[cuts])) if maxima else -1
        return int(maxima.starts[unit] if maxima and unit >= 0 else fresh[cuts])

    def _nodes(self, layer: Layer, sums: Rows, leaked: Rows | None, found: Screening, twins: Array) -> Rows:
        """What a layer passes on. A maximum's value is put in the place of its last entry, as its readers allow.

        Lemma: under any pattern, a variable's form has a norm of at most 1, and on the cell it lies within its ends.
        """
        units, places, lows, highs = found.units, found.units[:, 0], found.lows, found.highs
        picks = np.where(found.bits, np.arange(layer.width), -1)
        sizes = (sums.numbers.sizes[units] * (units >= 0)).max(axis=1)
        if maxima := layer.maxima:
            winners, places = maxima.reduced(np.maximum, picks), maxima.stops[maxima.unit_of(places)] - 1
            picks[:], picks[maxima.stops - 1] = -1, winners
        else:
            slopes = Enclosure.of(np.array([layer.slopes[k] if layer.slopes else 0 for k in places], object))
            below = Enclosure.of(np.minimum(lows, 0)) * slopes
            lows, highs = np.minimum(below.lower, 0), np.maximum(np.maximum(below.upper, highs), 0)
        nodes = sums.picked(picks)
        if leaked:
            is_off = ~found.bits
            is_off[places], sizes = False, np.maximum(sizes, leaked.numbers.sizes[places])
            nodes = added([nodes, leaked.only(is_off)], self._precision.bits)
        is_first, before = twins == np.arange(len(twins)), self._reach.points.shape[1] + len(self._reach.lows)
        columns = before + np.cumsum(is_first)[twins] - 1
        numbers, exponents = nodes.numbers.with_units(places, columns, sizes[twins], before + int(is_first.sum()))
        names, is_silent = nodes.names.copy(), (lows == 0) & (highs == 0)
        names[places] = names.max() + 1 + twins
        ends = np.ldexp(np.array([lows, highs]), -exponents).clip(-1, 1)[:, is_first]
        self._reach = Reach(self._reach.points, *np.hstack([self._reach[1:], ends]))
        own = np.repeat([columns[is_first], exponents[is_first]], (units[is_first] >= 0).sum(axis=1), axis=1)
        self._variables = np.hstack([self._variables, own])
        if is_silent.any():
            return Rows(numbers, names).only(~np.isin(np.arange(layer.width), places[is_silent]))
        return Rows(numbers, names)

    def _stand_in(self, end: int, outputs: Kept) -> StandIn:
        """Of the neurons before `end`."""
        folder, layers = self._folder, []
        for kept in self._kept:
            if count := int(np.searchsorted(kept.neurons, end - folder.firsts[kept.stage])):
                maxima = kept.maxima and Maxima.of_sizes(kept.maxima.sizes[kept.maxima.stops <= count])
                layers.append(Kept(kept.stage, kept.neurons[:count], kept.sums.picked(np.arange(count)), maxima))
        self._fixed[end:] = 0
        neurons, copies = self._neurons[self._neurons < end], self._copies[:, self._copies[0] < end]
        places = Places(self._fixed, end, neurons, copies, self._zeros, self._shadows)
        return StandIn(folder.problem, folder.cube, [*layers, outputs], self._variables, places)


def _signatures(units: Array, parts: list[Rows]) -> Array:
    return np.hstack([np.where(units < 0, -1, part.names[units]) for part in parts])


def _is_blurred(sums: Rows, rows: Array, dimension: int) -> bool:
    """Whether their errors are more than the kernel's own rounding."""
    return bool((sums.numbers.errors[rows] > (dimension + 2) * 2.0**-52 * sums.numbers.sizes[rows]).any())
