"""What is counted so far for some definitions that share their records."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from pspace.counting.stages import Found
from pspace.counting.states import States
from pspace.definitions.definition import Keyed


class Counts:
    """By label: the keys, the components beyond one for each key, and the hooks' total.

    A definition with hooks gets a class's components only together with what they make of it, since its lower bound
    may subtract the one from the other.
    """

    def __init__(self, definitions: Mapping[str, Keyed]) -> None:
        self.keys, self.components, self.totals = Counter[str](), Counter[str](), States(definitions)
        self.unfinished = dict(definitions)

    def add(self, found: Found, labels: Iterable[str]) -> None:
        """The components are for some `labels`, and the keys for all."""
        self.totals.add_saved(found.totals or {})
        self.keys.update(dict.fromkeys(self.unfinished, found.keys))
        self.components.update(dict.fromkeys(labels, found.components))

    def save(self) -> dict[str, list[Any]]:
        totals = self.totals.save()
        return {
            label: [self.keys[label], self.components[label], totals.get(label), label not in self.unfinished]
            for label in self.totals.definitions
        }

    def restore(self, saved: Mapping[str, list[Any]]) -> None:
        for label, (self.keys[label], self.components[label], total, finished) in saved.items():
            self.totals.add_saved({} if total is None else {label: total})
            if finished:
                del self.unfinished[label]
