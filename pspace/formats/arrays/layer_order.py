"""The order of dense layers that have only names and shapes, and the signs that they are no chain at all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, pairwise

from pspace.exact.rationals import Array
from pspace.support.errors import InputError, shown

WHOLE_MODEL = "load the model itself in Python, or export it to ONNX"
_MOST_FAMILIES_TO_PERMUTE = 7
# The words by which the two heads of a model are commonly told apart.
_RIVALS = (
    ({"mu", "mean", "loc"}, {"logvar", "var", "variance", "std", "logstd", "sigma", "logsigma", "scale"}),
    ({"actor", "policy", "pi", "action", "advantage", "adv"}, {"critic", "value", "val", "vf", "v"}),
    ({"cls", "classifier"}, {"reg", "regressor", "bbox"}),
    ({"left"}, {"right"}),
)


@dataclass(frozen=True, eq=False)
class Dense:
    name: str
    weights: Array
    biases: Array | None

    @property
    def family(self) -> str:
        """What is left of the name without its numbers."""
        return re.sub(r"\d+", "#", self.name)

    @property
    def numbers(self) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d{1,18}", self.name)]

    def turned(self) -> "Dense":
        return replace(self, weights=self.weights.T)

    def follows(self, other: "Dense") -> bool:
        return bool(self.weights.shape[1] == len(other.weights))


def fits(layers: list[Dense]) -> bool:
    biases_fit = all(layer.biases is None or layer.biases.size == len(layer.weights) for layer in layers)
    return biases_fit and all(b.follows(a) for a, b in pairwise(layers))


def listed(layers: list[Dense]) -> str:
    return ", ".join(shown(layer.name) for layer in layers)


def in_order(saved: list[Dense], ordered: bool) -> tuple[list[Dense], str]:
    """The layers from first to last, and any doubt about that. `ordered` says that the file keeps an order."""
    families: dict[str, list[Dense]] = {}
    for layer in sorted(saved, key=lambda layer: layer.numbers):
        families.setdefault(layer.family, []).append(layer)
    queues = {family: iter(members) for family, members in families.items()}
    numbered = [next(queues[layer.family]) for layer in saved]
    names = [layer.name for layer in saved]
    alphabetical = len(families) == 1 and names == sorted(names)  # which puts 10 before 2, and means nothing
    if ordered and numbered != saved and not alphabetical and _fits_either_way(saved):
        raise _no_chain(f"the layers were saved as {listed(saved)}, but their numbers suggest {listed(numbered)}")
    if len(families) == 1:
        return numbered, ""
    few = len(families) <= _MOST_FAMILIES_TO_PERMUTE
    orders = list(islice(_chains([], list(families.values())), 2)) if few else []
    if ordered and orders == [numbered]:
        return numbered, ""
    if ordered and (_fits_either_way(numbered) or not orders):
        return numbered, "; the names leave the order open, so it is the one in which they were saved"
    if len(orders) != 1:
        raise InputError(
            "the order of the layers is ambiguous: "
            f"{' or '.join(map(listed, orders)) or 'their names and shapes do not settle it'}; "
            f"number them in their names, or {WHOLE_MODEL}"
        )
    for first, *_ in families.values():
        if first is not orders[0][0] and _can_feed_all(first, saved):
            raise _no_chain(
                f"the shapes chain only as {listed(orders[0])}, but {shown(first.name)} may as well come first, "
                "in a model with two heads or another order"
            )
    return orders[0], ""


def check_chain(layers: list[Dense]) -> None:
    """Refuse layers, in their order and with a row for each neuron, if anything speaks against a chain."""
    for index, (before, layer) in enumerate(pairwise(layers), 1):
        if not layer.follows(before) and any(map(layer.follows, layers[: index - 1])):
            raise _no_chain(
                f"{shown(layer.name)} cannot follow {shown(before.name)} but fits an earlier layer, as with two heads"
            )
    runs: dict[tuple[object, ...], list[Dense]] = {}
    for layer in layers:
        if layer.numbers:
            runs.setdefault((layer.family, *layer.numbers[:-1]), []).append(layer)
    for run in runs.values():
        steps = {b.numbers[-1] - a.numbers[-1] for a, b in pairwise(run)}
        if 1 in steps and len(steps) > 1:  # 0, 2, 5 leaves room for an activation at each step, and 0, 1, 3 does not
            raise _no_chain(f"the numbers of {listed(run)} suggest an activation between only some of them, or a gap")
    words = {
        layer: set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", layer.name).lower())) for layer in layers
    }
    for a, b in combinations([layer for layer in layers if words[layer]], 2):
        if a.weights.shape[1] == b.weights.shape[1] and _are_heads(a, b, words[a], words[b]):
            raise _no_chain(f"{listed([a, b])} read equally many numbers, and are named like two heads")


def _are_heads(a: Dense, b: Dense, ours: set[str], theirs: set[str]) -> bool:
    only_ours, only_theirs = ours - theirs, theirs - ours
    if any((x & only_ours and y & only_theirs) or (y & only_ours and x & only_theirs) for x, y in _RIVALS):
        return True
    # head.0 and head.2, or head.fc1 and head.fc2, are the layers of one head.
    owners = [re.search(r"(?i).*(?:heads\.\w+|head(?![_-]?(?:fc|linear|dense|layer))[^./]*)", x.name) for x in (a, b)]
    return bool(owners[0] and owners[1] and owners[0][0] != owners[1][0])


def _can_feed_all(first: Dense, layers: list[Dense]) -> bool:
    fed = [first]
    for source in fed:
        fed += [layer for layer in layers if layer.follows(source) and layer not in fed]
    return len(fed) == len(layers)


def _chains(start: list[Dense], families: list[list[Dense]]) -> Iterator[list[Dense]]:
    """Every way to go on from `start` in which the shapes chain, and each family keeps its order."""
    if not families:
        yield start
    for index, (layer, *rest) in enumerate(families):
        if not start or layer.follows(start[-1]):
            yield from _chains([*start, layer], families[:index] + ([rest] if rest else []) + families[index + 1 :])


def _fits_either_way(layers: list[Dense]) -> bool:
    return fits(layers) or fits([layer.turned() for layer in layers])


def _no_chain(sign: str) -> InputError:
    return InputError(
        f"{sign}, so they may be no plain chain; {WHOLE_MODEL}. If they are one, list the arrays in its order"
    )
