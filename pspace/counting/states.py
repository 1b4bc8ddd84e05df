"""The states that definitions return, merged by their own methods."""

import json
from collections.abc import Mapping
from typing import Any

from pspace.definitions.definition import Definition, Keyed, blamed
from pspace.model.problem import Problem


class States:
    """By label, the merged state of each of some definitions that has returned any."""

    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self.definitions = definitions
        self.merged: dict[str, Any] = {}

    def add(self, label: str, state: Any) -> None:
        so_far = self.merged.get(label)
        if type(self.definitions[label]).merge is Definition.merge and type(state) is dict:
            # In place, or a hook that lists keys would copy them all for each one.
            if so_far is None:
                state = dict(state)
            elif type(so_far) is dict:
                so_far.update(
                    self.definitions[label].merge({key: so_far[key] for key in state if key in so_far}, state)
                )
                return
        self.merged[label] = self._with(label, state)

    def settle(self, problem: Problem, *, finished: bool = False) -> None:
        """Do the exact work that states have put off, where it is due."""
        for label, state in self.merged.items():
            with blamed(self.definitions[label]):
                self.merged[label] = self.definitions[label]._settled(state, problem, finished)

    def forget(self) -> None:
        """Begin again after a flush."""
        kept = {label: self.definitions[label]._remembered(state) for label, state in self.merged.items()}
        self.merged = {label: state for label, state in kept.items() if state is not None}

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
