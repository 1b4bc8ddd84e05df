"""The states that definitions return, merged by their own methods."""

import json
from collections.abc import Mapping
from typing import Any

from pspace.definitions.definition import Definition, Keyed, blamed


class States:
    """By label, the merged state of each of some definitions that has returned any."""

    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self.definitions = definitions
        self.merged: dict[str, Any] = {}

    def add(self, label: str, state: Any) -> None:
        self.merged[label] = self._with(label, state)

    def add_saved(self, saved: Mapping[str, str]) -> None:
        """Merge what `save` gave, whole or not at all."""
        merged = {}
        for label, text in saved.items():
            with blamed(self.definitions[label]):
                merged[label] = self._with(label, self.definitions[label].restore(json.loads(text)))
        self.merged |= merged

    def save(self) -> dict[str, str]:
        saved = {}
        for label, state in self.merged.items():
            with blamed(self.definitions[label]):
                saved[label] = json.dumps(self.definitions[label].save(state))
        return saved

    def _with(self, label: str, state: Any) -> Any:
        return self.definitions[label].merge(self.merged[label], state) if label in self.merged else state


def plain_states(definitions: Mapping[str, Definition]) -> States:
    """The states of the definitions on the plain protocol."""
    return States({label: each for label, each in definitions.items() if not isinstance(each, Keyed)})
