"""The networks by which the paper reduces satisfiability to questions about regions."""

import os
from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias

from gmpy2 import mpq

from pspace.build.chain import MAX_DEPTH, MAX_WIDTH, Neuron, chain, check_shape
from pspace.build.dimacs import Formula, read_dimacs
from pspace.exact.rationals import rational
from pspace.model.network import Network
from pspace.support.arguments import whole
from pspace.support.errors import InputError

FormulaSource: TypeAlias = Formula | str | os.PathLike[str] | Iterable[Iterable[int]]


def sat(formula: FormulaSource, *, k: int = 1, depth: int = 2) -> Network:
    """A network with `depth` hidden layers that has more than `k` regions just when the formula is satisfiable.

    This holds under Definitions 3 to 6 (Lemma 5.3, Theorem 5.2). Give a DIMACS file, a `Formula` or a list of clauses.

    >>> sat([[-1], [1, 2]])([0, 1])
    (mpq(1,3),)
    """
    k, depth = whole(k, "K", 1, MAX_WIDTH), whole(depth, "the depth", 2, MAX_DEPTH)
    n, clauses = _simplified(formula)
    n, m = max(n, 1), len(clauses)
    check_shape([n, 4 * n + m, k, *[2] * (depth - 2), 1])
    peaks = Neuron({**_sum_of_teeth(n), **dict.fromkeys(range(4 * n, 4 * n + m), -1)}, mpq(1, n + 1))
    # The first two teeth are relu(-x1) and relu(x1). No piece of `peaks` is as steep as a ramp.
    steep = 2 * (n + m)
    ramps = [Neuron({0: -steep, 1: steep}, -steep * start) for start in range(2, k + 1)]
    output = Neuron({0: 1, **dict.fromkeys(range(1, k), -1)})
    return chain(n, [[*_teeth(n), *map(violation, clauses)], [peaks, *ramps], *_delayed(output, depth - 2)])


def sharp_sat(formula: FormulaSource, *, depth: int = 3) -> Network:
    """A network with 1 + k 2^n open connected regions, for a formula with n variables and k models (Lemma 5.6)."""
    depth = whole(depth, "the depth", 3, MAX_DEPTH)
    n, clauses = _simplified(formula)
    m = len(clauses)
    if n < 2:
        raise InputError(f"Lemma 5.6 needs at least 2 variables, and the formula has {n}; declare an unused one")
    check_shape([n, 4 * n + m, 2, 3, *[2] * (depth - 3), 1])
    epsilon = mpq(1, 2 + n + n * m)
    plateau = Neuron(dict.fromkeys(range(4 * n, 4 * n + m), -1), 1 - (n + 1) * epsilon)
    return chain(
        n,
        [
            [*_teeth(n), *map(violation, clauses)],
            [Neuron(_sum_of_teeth(n), epsilon), plateau],
            # min(a, b) = -relu(b - a) + relu(b) - relu(-b)
            [Neuron({0: -1, 1: 1}), Neuron({1: 1}), Neuron({1: -1})],
            *_delayed(Neuron({0: -1, 1: 1, 2: -1}), depth - 3),
        ],
    )


def bumps(n: int, *, epsilon: object = "1/4") -> Network:
    """A pyramid of height `epsilon` on each corner of the unit cube: 1 + 4^n open connected regions (Lemma B.2).

    With one input the flat ground falls into three pieces, which makes 7.
    """
    n, height = whole(n, "the number of inputs", 1), rational(epsilon)
    if not 0 < height < mpq(1, 2):
        raise InputError(f"epsilon must be above 0 and below 1/2, not {height}")
    check_shape([n, 4 * n, 1, 1])
    return chain(n, [_teeth(n), [Neuron(_sum_of_teeth(n), height)], [Neuron({0: 1})]])


def violation(clause: Iterable[int]) -> Neuron:
    """On a corner of the unit cube, the neuron that is 1 if the clause is false and 0 otherwise."""
    weights = {abs(literal) - 1: -1 if literal > 0 else 1 for literal in clause}
    return Neuron(weights, 1 - sum(weight > 0 for weight in weights.values()))


def _teeth(n: int) -> list[Neuron]:
    return [Neuron({i: weight}, bias) for i in range(n) for weight, bias in ((-1, 0), (1, 0), (2, -1), (2, -2))]


def _sum_of_teeth(n: int) -> dict[int, int]:
    """The paper's T_n: minus the L1 distance to the nearest corner of the unit cube."""
    return dict(enumerate((-1, -1, 1, -1) * n))


def _delayed(output: Neuron, layers: int) -> list[list[Neuron]]:
    """An output layer, behind hidden layers that pass its value on as a positive and a negative part."""
    *passed, last = [output, *[Neuron({0: 1, 1: -1})] * layers]
    return [*([value, -value] for value in passed), [last]]


def _simplified(source: FormulaSource) -> tuple[int, list[set[int]]]:
    """The variables, and the clauses without tautologies or repeats: the proofs need each variable at most once."""
    formula = read_dimacs(source) if isinstance(source, str | os.PathLike) else source
    try:
        clauses = [set(clause) for clause in (formula.clauses if isinstance(formula, Formula) else formula)]
    except TypeError:
        raise InputError("give a formula as a DIMACS file or as a list of clauses, such as [[1, -2], [2]]") from None
    for literal in set().union(*clauses):
        if not isinstance(literal, Integral) or not literal:
            raise InputError(f"{literal!r} is not a literal; write k for variable k and -k for its negation, from 1 up")
    variables = int(max((abs(literal) for clause in clauses for literal in clause), default=0))
    if isinstance(formula, Formula):
        variables = whole(formula.variables, "the number of variables", variables)
    return variables, [clause for clause in clauses if clause.isdisjoint(-literal for literal in clause)]
