"""The steps of the paper's algorithm in polynomial space, each on its own."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pspace.decide.answer import Answer
from pspace.decide.merge import Merger
from pspace.exact.rationals import Vector
from pspace.geometry.region import Function
from pspace.geometry.stream import Stream
from pspace.model.domain import Domain, refuse_condition
from pspace.model.network import Network
from pspace.model.patterns import words_of
from pspace.model.problem import Problem
from pspace.search.modular import ModularCircuit
from pspace.search.reference import cell_of
from pspace.support.arguments import whole
from pspace.support.errors import InputError
from pspace.support.stopping import Stop, Stopped, give_up_if_asked, giving_up_when


def neuron_function(
    network: Network, pattern: Iterable[object], neuron: int, *, domain: Domain | None = None, activated: bool = False
) -> Function:
    """A neuron's pre-activation under a pattern, or if `activated` what it passes on (Lemma A.4). Neurons count from 0.

    >>> network = Network.from_layers([([[1], [-1]], [0, 0]), ([[2, 3]], [1]), ([[1]], [0])])
    >>> neuron_function(network, "010", 2)
    Function(weights=((mpq(-3,1),),), biases=(mpq(1,1),))
    """
    problem = Problem(network, domain)
    bits, neuron = _bits(pattern, network), whole(neuron, "the neuron", 0)
    if neuron >= network.neurons:
        raise InputError(f"there is no neuron {neuron}: the network has {network.neurons}, numbered from 0")
    form = np.concatenate(problem.circuit.forms(bits + problem.required))[[neuron]]
    if activated and not bits[neuron]:
        form = form * [slope for layer in network.hidden for slope in layer.slopes or (0,) * layer.width][neuron]
    (lifted,) = problem.hull.lift_forms(form)
    return Function((tuple(lifted[:-1]),), (lifted[-1],))


def pattern_dimension(network: Network, pattern: Iterable[object], *, domain: Domain | None = None) -> int:
    """The dimension of the set of inputs that have a pattern, or -1 if there are none (Lemma A.5).

    >>> network = Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    >>> [pattern_dimension(network, pattern) for pattern in ("00", "01", "11")]
    [0, 1, -1]
    """
    problem = Problem(network, domain)
    bits, maxima = _bits(pattern, network), network.maxima
    if maxima and (maxima.reduced(np.add, np.array(bits)[maxima.entries]) != 1).any():
        return -1
    cell = cell_of(problem, bits + problem.required)
    return -1 if cell is None else cell.dimension + problem.spare_dimensions


@dataclass(frozen=True)
class Occurrence(Answer):
    """After a yes, the network is the function all around the input `witness`."""

    witness: Vector | None = None


def occurs(
    network: Network,
    function: tuple[Any, Any],
    *,
    domain: Domain | None = None,
    time_limit: float | None = None,
    engine: str = "auto",
) -> Occurrence:
    """Whether ``(weights, biases)``, with a row and a bias for each output, is the function of a region (Lemma B.4).

    >>> absolute = Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    >>> bool(occurs(absolute, ([[-1]], [0]))), bool(occurs(absolute, ([[0]], [0])))
    (True, False)
    """
    stop, problem = Stop(time_limit), Problem(network, domain)
    refuse_condition(problem.domain, "occurs")
    hull = problem.hull
    try:
        sought = Network.from_layers([function])
    except (TypeError, ValueError) as error:
        raise InputError(f"give the function as (weights, biases), such as ([[1, -2]], [0]): {error}") from None
    if sought.shape != (network.inputs, network.outputs):
        raise InputError(
            f"the function needs {network.outputs} rows of {network.inputs} weights, a row for each output"
        )
    difference = Merger(hull).difference(network, sought)[0].problem(hull, engine)
    with suppress(Stopped), giving_up_when(lambda: stop.reason):
        for batch in Stream(difference):
            # The zero function's fingerprint is 0, as is a very rare other's.
            for region in batch[difference.derived(ModularCircuit).fingerprints(words_of(batch.packed)) == 0]:
                if not any(region.function.biases) and not any(map(any, region.function.weights)):
                    return Occurrence(True, "a region has the function", hull.lift_point(region.interior_point))
            give_up_if_asked()
        return Occurrence(False, "every region has another function")
    return Occurrence(None, f"stopped by {stop.reason}", stopped=True)


def _bits(pattern: Iterable[object], network: Network) -> tuple[int, ...]:
    given = list(pattern) if isinstance(pattern, Iterable) else [None]
    if len(given) != network.neurons or any(bit not in (0, 1, "0", "1") for bit in given):
        raise InputError(f"a pattern is a 0 or a 1 for each of the network's {network.neurons} neurons")
    return tuple(int(bit in (1, "1")) for bit in given)
