"""Einstein summation, of which at most one operand depends on the input."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pspace.formats.tracing.operations import Value, dot, moved, reshape, total
from pspace.support.errors import InputError, shown

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
Labels = list[str]  # one for each axis: a letter, or under an ellipsis its place from the right


def einsum(equation: str, *operands: Value) -> Value:
    """As `numpy.einsum` has it. The operands meet from left to right, and each axis is summed once it can be."""
    terms, wanted = _parsed(equation.replace(" ", ""), [operand.ndim for operand in operands])
    x, labels = operands[0], terms[0]
    for index, (other, theirs) in enumerate(zip(operands[1:], terms[1:], strict=True), 2):
        present, later = {*labels, *theirs}, set(wanted).union(*terms[index:])
        kept, summed = sorted(present & later), sorted(present - later)
        pair = _aligned(x, labels, kept + summed), _aligned(other, theirs, kept + summed)
        inner = np.broadcast_shapes(*(side.shape[len(kept) :] for side in pair))
        x, labels = dot(*(_in_rows(side, len(kept), inner) for side in pair)), kept
    x = _aligned(x, labels, wanted + sorted(set(labels) - set(wanted)))
    return total(x, range(len(wanted), x.ndim)) if x.ndim > len(wanted) else x


def _parsed(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    misfit = InputError(f"the equation {shown(equation)} does not fit operands with {list(ranks)} axes")
    left, arrow, right = equation.partition("->")
    if not re.fullmatch(f"{_TERM}(,{_TERM})*(->{_TERM})?", equation) or left.count(",") + 1 != len(ranks):
        raise misfit
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(left.split(","), ranks, strict=True)]
    terms = [_labels(term, count) for term, count in zip(left.split(","), spare, strict=True)]
    once = sorted(letter for letter, count in Counter(left).items() if count == 1 and letter.isalpha())
    wanted = _labels(right if arrow else "..." + "".join(once), max(spare))
    if [*map(len, terms)] != [*ranks] or len(set(wanted).intersection(set().union(*terms))) < len(wanted):
        raise misfit
    return terms, wanted


def _labels(term: str, spare: int) -> Labels:
    before, dots, after = term.partition("...")
    return [*before, *map(str, range(spare if dots else 0, 0, -1)), *after]


def _aligned(x: Value, labels: Labels, order: Labels) -> Value:
    """`x` with an axis for each label of `order`. A repeated label takes a diagonal, and an absent one has length 1."""
    own, new = [*map(order.index, labels)], [k for k, label in enumerate(order) if label not in labels]
    return moved(lambda entries: np.expand_dims(np.einsum(entries, own, sorted(set(own))), new), x)


def _in_rows(x: Value, kept: int, inner: tuple[int, ...]) -> Value:
    outer = x.shape[:kept]
    return reshape(moved(lambda entries: np.broadcast_to(entries, outer + inner), x), (*outer, -1))
