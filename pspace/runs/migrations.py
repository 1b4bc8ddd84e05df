"""A tally's state from an earlier checkpoint format, in today's."""

import json
from collections.abc import Mapping

from pspace.definitions import Definition


def from_format_1(tally: bytes, definitions: Mapping[str, Definition]) -> bytes:
    """Format 1 had two counters where two of the built-in definitions, and any that extend them, now have totals."""
    state = json.loads(tally)
    state["classifiers"] = state.pop("surveys")
    for first, saved in state["classifiers"].items():
        settled = saved["settled"]
        joins = settled.get("components", 0) - settled.pop("closed_components", 0)
        totals = {"closed-connected": joins, "convex": settled.pop("not_convex", 0)}
        saved["scratch"], saved["totals"] = None, {}
        for label, definition in definitions.items() if getattr(definitions[first], "_by_function", bool)() else ():
            for base in type(definition).__mro__:
                if vars(base).get("name") in totals:
                    saved["totals"][label] = json.dumps(totals[vars(base)["name"]])
    return json.dumps(state).encode()
