"""The Lipschitz constant: the largest operator norm of a proper region's linear part, along the domain's hull."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pspace

if TYPE_CHECKING:
    from pspace_plugins.lipschitz.norms import OperatorNorm


class Lipschitz(pspace.Maximum):
    """Lipschitz constant, in the norm 1, 2 or inf."""

    name = "lipschitz"

    def __init__(self, norm: str | float = "2") -> None:
        self.norm = str(norm).lower().removesuffix(".0").replace("infinity", "inf")

    def check(self, batch: pspace.Batch) -> None:
        if self.norm not in ("1", "2", "inf"):
            raise pspace.InputError(f"there is no norm {self.norm!r}; choose 1, 2 or inf")
        self._on(batch.coordinates, batch.network)

    def values(self, batch: pspace.Batch) -> pspace.Enclosure:
        return self._on(batch.coordinates, batch.network).enclosed(batch.enclosures.functions[:, :, :-1])

    def value(self, region: pspace.Region) -> Any:
        return self._at(region).exact(region.function.weights)

    def witness(self, region: pspace.Region) -> Mapping[str, Any]:
        return {"point": region.interior_point, "direction": self._at(region).steepest(region.function.weights)}

    def _at(self, region: pspace.Region) -> "OperatorNorm":
        return self._on(region.coordinates, region.network)

    def _on(self, coordinates: pspace.Coordinates, network: pspace.Network) -> "OperatorNorm":
        from pspace_plugins.lipschitz.norms import operator_norm  # every command loads this package

        return operator_norm(self.norm, coordinates, network.outputs)


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Lipschitz]
