"""Conditions on a model whose last Softmax, Sigmoid or Tanh was set aside, restated for the numbers before it."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from gmpy2 import mpq

from pspace.model.condition import Comparison
from pspace.model.network import Network, Squash
from pspace.support.errors import DomainError

_ZERO, _ONE = mpq(0), mpq(1)


class _Term(NamedTuple):
    """A multiple of the function `name` of a sum of the network's outputs, which are numbered in `argument`."""

    weight: mpq
    name: str
    argument: dict[int, int]
    group: tuple[int, ...] = ()


def translated(network: Network, comparison: Comparison) -> Comparison:
    """A comparison of the model's outputs, as one of the network's that the very same inputs meet.

    The two differ only if something was set aside. Raises `DomainError` if no linear comparison is known to do.
    """
    if not network.set_aside or not any(comparison.outputs):
        return comparison
    used = {place: weight for place, weight in enumerate(comparison.outputs) if weight}
    orders = len(used) == 2 and not (sum(used.values()) or comparison.bias or any(comparison.inputs))
    if network.squashes and (orders or not network.gives_only_a_label):
        terms, bias = _terms(network.squashes, used, comparison.bias)
        if found := _linear(terms, bias) or (not any(comparison.inputs) and _with_same_sign(terms, bias)):
            outputs = tuple(found[0].get(place, _ZERO) for place in range(network.outputs))
            return replace(comparison, outputs=outputs, bias=found[1])
    raise DomainError(
        f"the model ends in {network.set_aside}, which is set aside, "
        "and this comparison cannot be restated exactly for the numbers before it"
    )


def _terms(squashes: tuple[Squash, ...], used: dict[int, mpq], bias: mpq) -> tuple[list[_Term], mpq]:
    """A Sigmoid of u is (1 + tanh(u / 2)) / 2, and a Softmax of two numbers is the Sigmoid of their difference."""
    terms = []
    for place, weight in used.items():
        name, scale, shift, group = squashes[place]
        weight, bias = weight * scale, bias + weight * shift
        if len(group) == 1:  # a Softmax of one number is 1
            bias += weight * (name == "Softmax")
        elif name == "Sigmoid":
            terms.append(_Term(weight / 2, "Tanh", {place: 1}))
            bias += weight / 2
        elif name == "Softmax" and len(group) == 2 and place in group:
            terms.append(_Term(weight / 2, "Tanh", {place: 1, sum(group) - place: -1}))
            bias += weight / 2
        else:
            terms.append(_Term(weight, name, {place: 2 if name == "Tanh" else 1}, group))
    return terms, bias


def _linear(terms: list[_Term], bias: mpq) -> tuple[dict[int, mpq], mpq] | None:
    """A LogSoftmax takes one number from all in its group, which cancels if their weights add up to zero."""
    totals: dict[tuple[int, ...], mpq] = defaultdict(mpq)
    for term in terms:
        totals[term.group] += term.weight if term.name else 0
    if any(totals.values()) or any(term.name not in ("", "LogSoftmax") for term in terms):
        return None
    return _added(terms), bias


def _with_same_sign(terms: list[_Term], bias: mpq) -> tuple[dict[int, mpq], mpq] | None:
    """A linear function that has the sign of a sum of squashed numbers. All these functions increase strictly."""
    first, last = terms[0], terms[-1]
    if len(terms) == 2 and first.name == last.name and first.group == last.group and not bias:
        is_odd = first.name == "Tanh"
        if first.weight == -last.weight or (is_odd and first.weight == last.weight):
            return _added(terms), _ZERO
    if len(terms) > 1 or first.name not in _RANGES:
        return None
    (lowest, at_zero, highest), threshold = _RANGES[first.name], -bias / first.weight
    if threshold == at_zero:
        return _added(terms), _ZERO
    if lowest is not None and threshold <= lowest:
        return {}, first.weight
    if highest is not None and threshold >= highest:
        return {}, -first.weight
    return None


def _added(terms: list[_Term]) -> dict[int, mpq]:
    found: dict[int, mpq] = defaultdict(mpq)
    for term in terms:
        for place, factor in term.argument.items():
            found[place] += term.weight * factor
    return found


# The bounds that each function never reaches, and between them its value at zero.
_RANGES = {
    "Tanh": (-_ONE, _ZERO, _ONE),
    "Exp": (_ZERO, _ONE, None),
    "Softmax": (_ZERO, None, _ONE),
    "LogSoftmax": (None, None, _ZERO),
}
