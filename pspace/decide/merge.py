"""The difference of two networks, with the neurons that they share cancelled.

Every node is rewritten as an exact form in the hull coordinates, the constant 1, and atoms. An atom is the ReLU of such
a form. All multiples of one form share an atom, since relu(c g) is c relu(g) for c > 0, and c g - c relu(g) for c < 0.
So the order and scale of neurons leave no trace, and with one hidden layer the atoms are Theorem 4.1's hyperplanes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from pspace.exact.forms import hyperplane_of
from pspace.exact.matrix import Matrix, common_denominator
from pspace.exact.rationals import Array
from pspace.model.domain import Domain
from pspace.model.hull import Hull
from pspace.model.knockouts import as_relus
from pspace.model.network import Layer, Network
from pspace.model.problem import Problem


class Fact(NamedTuple):
    """On the domain, the ReLU of a form g is ``slope * g + weight * atom``."""

    slope: int
    weight: mpq = mpq(0)
    atom: int = 0


NEVER_ON, NEVER_OFF = Fact(0), Fact(1)


class Atom(NamedTuple):
    form: Matrix  # one row
    level: int  # one more than the highest among the atoms that it reads


@dataclass(frozen=True, eq=False)
class Merged:
    """Some forms, and just the atoms that they depend on, which are numbered as neurons, level by level.

    The columns of each matrix are the hull coordinates, the constant 1, and the neurons of the layers before it.
    """

    hidden: list[Matrix]
    output: Matrix
    atoms: Array  # each neuron's number in the `Merger`

    @property
    def sources(self) -> int:
        return self.output.shape[1] - len(self.atoms)

    @cached_property
    def spans(self) -> list[range]:
        """The neurons of each layer."""
        return [range(*ends) for ends in pairwise(np.cumsum([0, *(layer.shape[0] for layer in self.hidden)]).tolist())]

    def problem(self, hull: Hull, engine: str) -> Problem:
        """The same function and domain, with the hull coordinates as the inputs."""
        return Problem(self.network(), Domain(hull.sides, hull.rows), engine)

    def network(self, hull: Hull | None = None) -> Network:
        """Its inputs are the hull coordinates, or if the hull is given, the inputs that those stand for."""
        layers = []
        for forms in (*self.hidden, self.output):
            direct, after = forms.column_range(0, self.sources), forms.column_range(self.sources, forms.shape[1])
            direct = hull.lift_matrix(direct) if hull else direct
            constant = direct.shape[1] - 1
            blocks = [(0, 0, direct.column_range(0, constant)), (0, constant, after)]
            weights = Matrix.assemble((forms.shape[0], constant + after.shape[1]), blocks)
            layers.append(Layer(weights, tuple(direct.column_range(constant, constant + 1).dense()[:, 0])))
        return Network(constant, tuple(layers[:-1]), layers[-1])


def merged(network: Network, *, domain: Domain | None = None) -> Network:
    """The same function on the domain, with one neuron for those that share a hyperplane, and none where they cancel.

    It is the network itself if that has no neuron to spare.

    >>> merged(Network.from_layers([([[1], [-1], [2]], [0, 0, 1]), ([[1, -1, 1]], [0])])).neurons
    1
    """
    hull = Problem(network, domain).hull
    merger = Merger(hull)
    found = merger.depended_on(merger.outputs(network))
    return network if len(found.atoms) >= network.neurons else found.network(hull)


class Merger:
    """The atoms of the networks seen so far. What `facts` says about an atom is used wherever it next turns up."""

    def __init__(self, hull: Hull) -> None:
        self.facts: dict[int, Fact] = {}
        self._embedding = hull.embedding
        self._sources = hull.dimension + 1
        self._atoms: list[Atom] = []
        self._numbers: dict[tuple[bytes, tuple[int, ...]], int] = {}

    def difference(self, first: Network, second: Network) -> tuple[Merged, Array]:
        """``first - second``, and a mask of the neurons in which they differ: unshared, or shared but weighed apart."""
        ours, theirs = self.outputs(first), self.outputs(second)
        negated = _diagonal([mpq(-1)] * first.outputs) @ theirs
        forms = Matrix.assemble(theirs.shape, [(0, 0, ours), (0, 0, negated)])
        merged = self.depended_on(forms)
        shared = self._needed(ours) & self._needed(theirs)
        return merged, ~shared[merged.atoms] | np.isin(merged.atoms, forms.columns - self._sources)

    def outputs(self, network: Network) -> Matrix:
        """A network's outputs as forms."""
        width = self._sources + len(self._atoms) + network.neurons
        nodes = Matrix.assemble((network.inputs, width), [(0, 0, self._embedding)])
        network = as_relus(network)
        for layer in network.hidden:
            fired = self._fired(self._sums(layer, nodes), layer.slopes or (mpq(0),) * layer.width)
            nodes = Matrix.assemble((nodes.shape[0] + layer.width, width), [(0, 0, nodes), (nodes.shape[0], 0, fired)])
        return self._sums(network.output, nodes).column_range(0, self._sources + len(self._atoms))

    def cone(self, atoms: Array) -> Merged:
        """Some atoms as outputs."""
        return self.depended_on(Matrix.selection(atoms + self._sources, self._sources + len(self._atoms)))

    def depended_on(self, forms: Matrix) -> Merged:
        needed = np.flatnonzero(self._needed(forms))
        levels = np.array([self._atoms[atom].level for atom in needed], np.int64)
        atoms = needed[np.argsort(levels, kind="stable")]
        places = np.arange(self._sources + len(self._atoms))
        places[self._sources + atoms] = self._sources + np.arange(len(atoms))

        def renumbered(rows: Matrix, neurons: int) -> Matrix:
            shape = (rows.shape[0], self._sources + neurons)
            return Matrix.summing(shape, rows.rows, places[rows.columns], rows.numerators, rows.denominator)

        hidden = []
        for start, stop in pairwise(np.cumsum(np.bincount(levels)).tolist()):
            rows = [(row, 0, self._atoms[atom].form) for row, atom in enumerate(atoms[start:stop])]
            hidden.append(renumbered(Matrix.assemble((len(rows), len(places)), rows), start))
        return Merged(hidden, renumbered(forms, len(atoms)), atoms)

    def _needed(self, forms: Matrix) -> Array:
        needed = np.zeros(self._sources + len(self._atoms), bool)
        needed[forms.columns] = True
        for number in reversed(range(len(self._atoms))):
            if needed[self._sources + number]:
                needed[self._atoms[number].form.columns] = True
        return needed[self._sources :]

    def _sums(self, layer: Layer, nodes: Matrix) -> Matrix:
        biases = Matrix.of([[bias] for bias in layer.biases])
        blocks = [(0, 0, layer.weights @ nodes), (0, self._sources - 1, biases)]
        return Matrix.assemble((layer.width, nodes.shape[1]), blocks).lowest_terms()

    def _fired(self, sums: Matrix, leaks: Sequence[mpq]) -> Matrix:
        """The forms of a layer's nodes, from the forms of its pre-activations."""
        starts = np.searchsorted(sums.rows, np.arange(sums.shape[0] + 1)).tolist()
        slopes, weights, columns = [], [], []
        for leak, (start, stop) in zip(leaks, pairwise(starts), strict=True):
            entries = (np.zeros(stop - start, np.int64), sums.columns[start:stop], sums.numerators[start:stop])
            relu = self._relu(Matrix((1, sums.shape[1]), *entries, sums.denominator))
            slopes.append(leak + (1 - leak) * relu.slope)
            weights.append((1 - leak) * relu.weight)
            columns.append(self._sources + relu.atom)
        kinks = _diagonal(weights) @ Matrix.selection(columns, sums.shape[1])
        return Matrix.assemble(sums.shape, [(0, 0, _diagonal(slopes) @ sums), (0, 0, kinks)]).lowest_terms()

    def _relu(self, form: Matrix) -> Fact:
        if (form.columns == self._sources - 1).all():
            return NEVER_OFF if form.numerators.sum() > 0 else NEVER_ON
        lead = form.numerators[0]
        number = self._numbers.setdefault((form.columns.tobytes(), hyperplane_of(form.numerators)), len(self._atoms))
        if number == len(self._atoms):
            read = form.columns[form.columns >= self._sources] - self._sources
            self._atoms.append(Atom(form, 1 + max((self._atoms[atom].level for atom in read.tolist()), default=0)))
        known = self._atoms[number].form
        ratio = mpq(lead * known.denominator, known.numerators[0] * form.denominator)
        slope, weight, atom = self.facts.get(number, Fact(0, mpq(1), number))
        return Fact(slope if ratio > 0 else 1 - slope, abs(ratio) * weight, atom)


def _diagonal(values: Sequence[mpq]) -> Matrix:
    numerators, denominator = common_denominator(np.array(values, object))
    places = np.arange(len(values))
    return Matrix.summing((len(values), len(values)), places, places, numerators, denominator)
