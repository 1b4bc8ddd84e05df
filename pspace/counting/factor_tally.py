"""The tally of a count that needs only numbers."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pspace.counting.collector import Flush, PassPlan
from pspace.counting.factors import Factors, Numbers
from pspace.counting.ranges import Range, joined
from pspace.counting.tally import Finding, Saved, Tally, finding_of
from pspace.definitions import plain
from pspace.definitions.definition import Count, Definition
from pspace.model.problem import Problem
from pspace.search.arrangement import is_arrangement, may_have_faces
from pspace.support.errors import CheckpointError


def has_factors(state: bytes) -> bool:
    """Whether a saved state is a `FactorTally`'s."""
    return "factors" in json.loads(state)


class FactorTally(Tally):
    """A second pass looks for the faces of the arrangements that may have some."""

    def __init__(
        self, factors: Factors, definitions: Mapping[str, Definition], problem: Problem, state: bytes | None = None
    ) -> None:
        self._factors, self._counted = factors, definitions
        self._numbers: list[Numbers] = [Counter() for _ in factors.factors]
        self._searched = [*range(len(self._numbers))]  # the factors of this pass
        super().__init__({}, problem, state=state)

    @property
    def finished(self) -> bool:
        return self.passes > 0 and not self._searched

    @property
    def ranges(self) -> list[Range]:
        return joined((each.start, each.stop) for each in map(self._factors.factors.__getitem__, self._searched))

    def passes_expected(self, share: float | None) -> int | None:
        return 2 if self.passes and self._searched else None

    def plan(self) -> PassPlan:
        return super().plan()._replace(sums=not self.passes)

    def merge(self, flush: Flush) -> None:
        for index, found in flush.sums["numbers"].items():
            self._add(index, Counter({**found, 0: 0}) if self.passes else found)

    def end_pass(self) -> None:
        self._searched = [] if self.passes else [*filter(self._may_have_more_faces, self._searched)]
        self.passes += 1

    def report(self, *, fresh: bool = True) -> dict[str, Finding]:
        found = {}
        for label, definition in self._counted.items():
            product, reader = self._factors.products[label], definition if isinstance(definition, Count) else _Plain()
            finished = self.finished or (self.passes > 0 and not product.has_faces)
            reader.lower_dimensional = definition.lower_dimensional
            state = {self._problem.dimension - k: n for k, n in (+product.value(self._numbers)).items()}
            found[label] = finding_of(reader, state or None, finished)
        return found

    def save(self) -> Saved:
        state = {"factors": self._factors.outline, "passes": self.passes, "searched": self._searched}
        return Saved(json.dumps(state | {"numbers": plain.to_json(self._numbers)}).encode(), True)

    def _restore(self, saved: dict[str, Any]) -> None:
        if saved["factors"] != self._factors.outline:
            raise other_factors()
        self.passes, self._searched = saved["passes"], saved["searched"]
        for index, found in enumerate(plain.from_json(saved["numbers"])):
            self._add(index, found)

    def _add(self, index: int, found: Numbers) -> None:
        self._numbers[index] += found
        self.regions, self.faces = self.regions + found[0], self.faces + found.total() - found[0]

    def _may_have_more_faces(self, index: int) -> bool:
        problem, _, has_faces = self._factors.factors[index]
        return has_faces and is_arrangement(problem) and may_have_faces(problem, self._numbers[index][0])


class _Plain(Count):
    name = "total"


def other_factors() -> CheckpointError:
    return CheckpointError("the checkpoint is of a count that the definitions no longer ask for; give another path")
