"""A tally's state from an earlier checkpoint format, in today's."""

import json
from collections.abc import Mapping
from typing import Any

from pspace.counting.store import END
from pspace.definitions import Definition
from pspace.definitions.definition import Components, teams


def migrated(tally: bytes, format: int, definitions: Mapping[str, Definition]) -> bytes:
    state = json.loads(tally)
    for step in (_from_format_1, _from_format_2)[format - 1 :]:
        step(state, definitions)
    return json.dumps(state).encode()


def _from_format_1(state: dict[str, Any], definitions: Mapping[str, Definition]) -> None:
    """Format 1 had two counters where two of the built-in definitions, and any that extend them, now have totals."""
    state["classifiers"] = state.pop("surveys")
    for first, saved in state["classifiers"].items():
        settled = saved["settled"]
        joins = settled.get("components", 0) - settled.pop("closed_components", 0)
        totals = {"closed-connected": joins, "convex": settled.pop("not_convex", 0)}
        saved["totals"] = {}
        for label, definition in _sharing_with(first, definitions).items():
            for base in type(definition).__mro__:
                if vars(base).get("name") in totals:
                    saved["totals"][label] = json.dumps(totals[vars(base)["name"]])


def _from_format_2(state: dict[str, Any], definitions: Mapping[str, Definition]) -> None:
    """Format 2 took each lot through all stages at once. The lot that it had begun begins again."""
    for first, saved in state["classifiers"].items():
        keys, components = (saved["settled"].get(name, 0) for name in ("keys", "components"))
        finished = saved["low"] == END and not saved["path"]
        saved["before"] = counts = {
            label: [keys, (components - keys) * isinstance(each, Components), saved["totals"].get(label), finished]
            for label, each in _sharing_with(first, definitions).items()
        }
        settlement = {"crowded": saved["crowded"], "ended": [], "segments": [], "output": [], "large": [], "stage": []}
        saved["pass"] = saved["store"] and {"counts": counts, "store": saved["store"], "settlement": settlement}
        saved["scratch"] = None


def _sharing_with(first: str, definitions: Mapping[str, Definition]) -> dict[str, Definition]:
    return next(team for team in teams(definitions) if first in team)
