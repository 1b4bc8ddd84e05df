"""The networks of the paper's examples and figures."""

from collections.abc import Callable

from gmpy2 import mpq

from pspace.build.chain import Neuron, chain
from pspace.build.reductions import sat, violation
from pspace.model.network import Network
from pspace.support.errors import InputError


def _max_min() -> Network:
    """max(-y, min(0, -x)) = relu(relu(x) - y) - relu(x)."""
    return Network.from_layers(
        [([[1, 0], [0, 1], [0, -1]], [0, 0, 0]), ([[1, -1, 1], [1, 0, 0]], [0, 0]), ([[1, -1]], [0])]
    )


def _zanotti() -> Network:
    """min(y, p - x, q - x) for p = relu(x - 1) and q = relu(3 - x), by min(a, b) = a - relu(a - b) twice."""
    x, y = Neuron({0: 1}), Neuron({1: 1})
    p_minus_x = Neuron({0: -1, 1: 1, 4: 1})
    return chain(
        2,
        [
            [x, -x, y, -y, Neuron({0: 1}, -1), Neuron({0: -1}, 3)],
            [Neuron({4: 1, 5: -1}), p_minus_x, -p_minus_x, Neuron({2: 1}), Neuron({3: 1})],
            [Neuron({0: 1, 1: -1, 2: 1, 3: 1, 4: -1}), Neuron({3: 1}), Neuron({4: 1})],
            [Neuron({0: -1, 1: 1, 2: -1})],
        ],
    )


def _false_peak() -> Network:
    """Example C.2: without T_n, an unsatisfiable formula has a peak at (1/2, 1/2)."""
    clauses = [violation([a, b]) for b in (2, -2) for a in (1, -1)]
    return chain(2, [clauses, [Neuron(dict.fromkeys(range(4), -1), mpq(1, 4))], [Neuron({0: 1})]])


EXAMPLES: dict[str, Callable[[], Network]] = {
    "max-min": _max_min,
    "zanotti": _zanotti,
    "one-model": lambda: sat([[-1], [1, 2]]),
    "false-peak": _false_peak,
}


def example(name: str) -> Network:
    """One of the `EXAMPLES`. All have two inputs."""
    if name not in EXAMPLES:
        raise InputError(f"there is no example {name!r}; choose from {', '.join(EXAMPLES)}")
    return EXAMPLES[name]()
