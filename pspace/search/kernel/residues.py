"""The tables from which the kernel proves ties: the integer circuit modulo primes."""

from functools import cache
from itertools import pairwise

import numpy as np

from pspace.exact.forms import hyperplane_of
from pspace.exact.integers import common_denominator
from pspace.exact.matrix import Matrix
from pspace.exact.primes import primes_up_to
from pspace.exact.rationals import Array
from pspace.model.circuit import Circuit
from pspace.model.problem import Problem
from pspace.search.kernel.coordinates import KernelCoordinates
from pspace.search.kernel.layout import MOST_WALLS
from pspace.search.kernel.prove.ties import PRIME_BITS

MOST_BYTES = 2**25

_LIMB = 24  # bits
_TOO_MANY_BITS = 1e6  # for any tables, so that residues prove no tie of such a line


class IntegerForms:
    """The integer forms of the domain's walls, and the weights of the neurons and gaps, as one sparse matrix."""

    def __init__(self, problem: Problem, coordinates: KernelCoordinates) -> None:
        circuit, self.size = problem.circuit, coordinates.size
        always = np.zeros((2, circuit.sources), object)
        fixed = Matrix.of(
            np.concatenate([coordinates.coordinate_walls, always, np.repeat(coordinates.other_rows, 2, axis=0)])
        )
        self.count, self._depth = fixed.shape[0] + problem.neurons + circuit.output.width, len(circuit.stages)
        gaps = Matrix.assemble(circuit.output.weights.shape, [(0, circuit.sources, circuit.output.reads)])
        blocks = [(0, fixed), *((fixed.shape[0] + stage.first, stage.weights) for stage in circuit.hidden)]
        blocks.append((fixed.shape[0] + problem.neurons, gaps))
        rows = np.concatenate([top + block.rows for top, block in blocks])
        columns = np.concatenate([block.columns for _, block in blocks])
        names = np.concatenate([np.full(circuit.sources, problem.neurons), np.arange(problem.neurons)])
        names[coordinates.columns] = ~np.arange(coordinates.size)
        kept = names[columns] < problem.neurons
        self.sources = names[columns[kept]]
        self.starts = np.searchsorted(rows[kept], np.arange(self.count + 1))
        self._weights = np.concatenate([block.numerators for _, block in blocks])[kept]
        self._gains = np.array([(gain, stage.on_gain) for stage in circuit.hidden for gain in stage.off_gains], object)
        self.bits = self._bound_norms(blocks, coordinates, circuit.sources)
        self._twins = twins(self.count, blocks[1:-1])
        self.bits[-circuit.output.width :] += 1  # a gap is the difference of two such forms
        if problem.doubts is not None:
            self.bits[fixed.shape[0] :][_are_rounded(circuit, problem.doubts)] = _TOO_MANY_BITS
            self._twins = first_twins(problem, self.count)

    def _bound_norms(self, blocks: list[tuple[int, Matrix]], coordinates: KernelCoordinates, sources: int) -> Array:
        """Bit lengths above the 1-norm of each line's form, whatever the pattern."""
        nodes = np.zeros((sources + len(self._gains), 1), object)
        nodes[coordinates.columns] = 1
        bits, first_neuron = [], blocks[0][1].shape[0]
        for top, block in blocks:
            norms = Matrix(block.shape, block.rows, block.columns, abs(block.numerators)).numerators_times(nodes)[:, 0]
            bits += [norm.bit_length() for norm in norms]
            if first_neuron <= top < first_neuron + len(self._gains):
                here = np.arange(top, top + len(norms)) - first_neuron
                nodes[sources + here, 0] = norms * abs(self._gains[here]).max(axis=1)
        return np.array(bits, float)

    @property
    def most_groups(self) -> int:
        """How many groups of primes fit in memory."""
        return min(MOST_BYTES // (32 * (len(self.sources) + self.count * self.size)), 256)

    def tables(self, groups: int) -> dict[str, Array | int]:
        """The fields of a `layout.ResidueTables`."""
        primes = tie_primes(4 * groups)
        return {
            "groups": groups,
            "primes": primes.astype(float),
            "starts": self.starts,
            "sources": self.sources,
            "weights": residues_of(self._weights, primes),
            "terms": len(self.sources),
            "gains": residues_of(self._gains.ravel(), primes),
            "twins": self._twins,
            "bits": self.bits,
            "forms": np.zeros((self.count, groups, self.size, 4)),
            "stamps": np.zeros((self.count, 2), np.int64),
            "work": np.zeros((MOST_WALLS + 1, self.size, 4)),
            "path": np.zeros(2 * self._depth + 2, np.int64),
        }


def _are_rounded(circuit: Circuit, doubts: Array) -> Array:
    """For each neuron and output of a stand-in, whether its form may differ from the true one."""
    found = doubts > 0
    for stage in circuit.stages:
        found[stage.first + stage.reads.rows[found[stage.reads.columns]]] = True
    return found


def first_twins(problem: Problem, lines: int) -> Array:
    """The `twins` that are known before there are tables: comparisons that are multiples, as in an equation.

    Rounded weights may be equal by chance. So a stand-in has only those, and the neurons that copy another.
    """
    circuit, found = problem.circuit, np.arange(lines)
    first, planes = lines - circuit.neurons - circuit.output.width, dict[tuple[int, ...], int]()
    for stage in (stage for stage in circuit.hidden if not (stage.maxima or problem.doubts is None)):
        reads = stage.reads
        copied = np.bincount(stage.weights.rows)[reads.rows] == 1  # one with a doubt has a bias too
        found[first + stage.first + reads.rows[copied]] = found[first + reads.columns[copied]]
    for line, each in enumerate(problem.condition, first + circuit.neurons - len(problem.condition)):
        integers = common_denominator(np.array([*each.outputs, each.bias, *each.inputs], object))[0]
        found[line] = planes.setdefault(hyperplane_of(integers.tolist()), found[line])
    return found


def twins(lines: int, blocks: list[tuple[int, Matrix]]) -> Array:
    """The field of that name, as far as some blocks of weights show it. Each is given with its first line."""
    found, names = np.arange(lines), dict[tuple[bytes, tuple[int, ...]], int]()
    for top, block in blocks:
        for row, (start, stop) in enumerate(pairwise(np.searchsorted(block.rows, np.arange(block.shape[0] + 1)))):
            plane = block.columns[start:stop].tobytes(), hyperplane_of(block.numerators[start:stop].tolist())
            found[top + row] = names.setdefault(plane, top + row)
    return found


def subtrahends(forms: Array, groups: int) -> Array:
    """The field of that name, from integers in the shape (functions, outputs, coordinates)."""
    residues = residues_of(forms.ravel(), tie_primes(4 * groups)).reshape(groups, *forms.shape, 4)
    return np.ascontiguousarray(residues.swapaxes(0, 1))


@cache
def tie_primes(count: int) -> Array:
    primes = np.fromiter(primes_up_to(2**23), np.int64, count)
    assert (primes > 2**PRIME_BITS).all()
    return primes


def residues_of(integers: Array, primes: Array) -> Array:
    """For each group, integer and prime of the group. The kernel reduces them again before it sums them."""
    rest: Array = abs(integers)
    power = np.ones_like(primes)
    sums = np.zeros((len(integers), len(primes)), np.int64)
    while len(primes) and rest.any():
        sums = (sums + (rest & (2**_LIMB - 1)).astype(np.int64)[:, None] * power) % primes
        rest, power = rest >> _LIMB, (power << _LIMB) % primes
    sums = sums * np.where(integers < 0, -1, 1)[:, None]
    return np.ascontiguousarray(sums.reshape(len(integers), len(primes) // 4, 4).transpose(1, 0, 2), float)
