"""The true circuit of a stand-in's neurons, modulo some primes or exactly, without writing convolutions out.

A stand-in's own weights are rounded, so they cannot show what a region's function is. But its fold can be repeated in
residues, which have no error. That leaves a small circuit whose sums are those of the large one.
"""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pspace.exact.matrix import Matrix
from pspace.exact.primes import primes_past
from pspace.exact.products import modulo
from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit, Stage
from pspace.model.patterns import pattern_order
from pspace.model.problem import Problem
from pspace.search.engines import filtered, is_folded
from pspace.search.folding.budget import parameters
from pspace.search.folding.places import Places
from pspace.search.modular import ModularCircuit
from pspace.support.blas import one_thread
from pspace.support.memory import require_memory
from pspace.support.stopping import give_up_if_asked

if TYPE_CHECKING:
    from pspace.search.folding.stand_in import StandIn

COLUMNS, NEURON_BYTES = 24, 1100  # that are worked out together, and the memory that was measured with so many
SMALL_PRIME = 1 << 21  # thousands of products of such residues add up in a float
LEAD = 3  # columns of an exact fold take about as long as one of a region's forms in integers


def keeps_operators(problem: Problem) -> bool:
    """Whether a problem has convolutions that its search does not write out."""
    return problem.network.has_operators and (not problem.network.may_write_out or is_folded(problem))


def stand_ins(problem: Problem, packed: Array) -> Iterator[tuple[Array, "StandIn", Array]]:
    """Some rows of packed regions, the whole stand-in that has them, and their patterns in that. Any may be missing."""
    if not is_folded(problem):
        return
    order = pattern_order(packed)

    def groups(kernel: Any) -> Iterator[tuple[Array, "StandIn", Array]]:
        for rows, inner, small in kernel.groups(packed[order]):
            fits = (inner.problem.places.widened(small) == packed[order[rows]]).all(axis=1)
            yield order[rows][fits], inner.problem, small[fits]

    yield from filter(None, filtered(problem, lambda: True, lambda: None, groups))


class FoldedCircuits:
    """Those of one problem. Each is kept as long as its stand-in is."""

    def __init__(self, problem: Problem) -> None:
        self._problem: Problem = weakref.proxy(problem)
        self._lock = threading.Lock()
        self._modular, self._exact = (weakref.WeakKeyDictionary["StandIn", ModularCircuit]() for _ in range(2))
        self._asked = weakref.WeakKeyDictionary["StandIn", int]()

    def for_fingerprints(self, stand_in: "StandIn") -> ModularCircuit:
        with self._lock:
            if stand_in not in self._modular:
                self._modular[stand_in] = self._made(
                    stand_in, self._problem.derived(ModularCircuit).fingerprinter.primes
                )
            return self._modular[stand_in]

    def exact(self, stand_in: "StandIn", regions: int) -> ModularCircuit | None:
        """None until so many `regions` have been asked for that it pays.

        Lemma: a weight on a node that is not always zero is within the norm bound of the sum that has it.
        """
        with self._lock:
            sources = self._problem.circuit.sources
            self._asked[stand_in] = self._asked.get(stand_in, 0) + regions * sources
            if stand_in not in self._exact and self._asked[stand_in] * LEAD > sources + stand_in.neurons:
                bound = self._problem.circuit.norm_bounds.max()
                self._exact[stand_in] = self._made(stand_in, primes_past(2 * bound, SMALL_PRIME))
            return self._exact.get(stand_in)

    def _made(self, stand_in: "StandIn", primes: Sequence[int]) -> ModularCircuit:
        layers = (*self._problem.network.hidden, self._problem.network.output)
        needed = sum(NEURON_BYTES * layer.width + 8 * parameters(layer.weights) for layer in layers)
        require_memory(needed, "comparing this network's functions")
        with one_thread():
            return ModularCircuit(self._problem, FoldedCircuit(self._problem.circuit, stand_in.places, primes))


class FoldedCircuit(Circuit):
    """It has the neurons that `places` keep. Its weights are the least that are right modulo some `primes`.

    Lemma: under the pattern of a region, a neuron that copies another's bit has the same node. So all other sums are
    linear in the sources and the nodes that are kept, with weights that depend on the fixed bits alone.
    """

    def __init__(self, circuit: Circuit, places: Places, primes: Sequence[int]) -> None:
        self.sources, self.neurons, self.maxima = circuit.sources, len(places.kept), None
        modulus, total = math.prod(primes), np.zeros(1, object)
        for prime in primes:
            unit = modulus // prime * pow(modulus // prime, -1, prime)
            total = total + _weights_modulo(circuit, places, prime).astype(np.int64).astype(object) * unit
        weights, stages = (total + modulus // 2) % modulus - modulus // 2, []
        for stage in circuit.stages:
            first, stop = np.searchsorted(places.kept, [stage.first, stage.first + stage.width]).tolist()
            rows = weights[first:] if stage is circuit.output else weights[first:stop]
            if len(rows):
                direct, reads = Matrix.over(rows[:, : self.sources], 1), Matrix.over(rows[:, self.sources :], 1)
                gains = stage.off_gains[places.kept[first:stop] - stage.first if stop > first else slice(None)]
                stages.append(Stage(direct, reads.with_width(first), stage.scale, stage.on_gain, gains, first))
        self.stages = tuple(stages)


def _weights_modulo(circuit: Circuit, places: Places, prime: int) -> Array:
    """A row for each neuron that is kept and then each output, and a column for each source and then each of those."""
    sources, kept = circuit.sources, places.kept
    products = [modulo(stage.weights, prime) for stage in circuit.stages]
    gains = [modulo(_gains(stage, places), prime) for stage in circuit.hidden]
    # Each column is 1 on its own nodes, and 0 on those of the others.
    ones = np.hstack([[np.arange(sources)] * 2, sources + np.hstack([[kept, np.arange(len(kept))], places.copies])])
    found = np.zeros((len(kept) + circuit.output.width, sources + len(kept)))
    for start in range(0, found.shape[1], COLUMNS):
        columns = found[:, start : start + COLUMNS]
        own = ones[:, (ones[1] >= start) & (ones[1] < start + COLUMNS)]
        nodes = np.zeros((sources + circuit.neurons, columns.shape[1]))
        nodes[own[0], own[1] - start] = 1
        for stage, product, gain in zip(circuit.hidden, products, gains, strict=False):
            give_up_if_asked()
            if (first := sources + stage.first) > own[0].min():
                rows = slice(*np.searchsorted(kept, [stage.first, stage.first + stage.width]))
                sums = product(nodes[:first])
                columns[rows] = sums[kept[rows] - stage.first]
                nodes[first : first + stage.width] += gain(sums)
        columns[len(kept) :] = products[-1](nodes)
    return found


def _gains(stage: Stage, places: Places) -> Matrix:
    """What the neurons with fixed bits multiply their sums by, on a diagonal."""
    own, is_fixed = np.arange(stage.width), np.ones(len(places.fixed), bool)
    is_fixed[places.kept] = is_fixed[places.copies[0]] = False
    gains = np.where(places.fixed[stage.first + own], np.array(stage.on_gain, object), stage.off_gains)
    return Matrix.summing((stage.width,) * 2, own, own, gains * is_fixed[stage.first + own], 1)
