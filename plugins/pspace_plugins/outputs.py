"""The greatest and the least value of an output."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pspace


class OfOutput(pspace.Definition):
    """What the two share. The least value is the negative of the greatest of the output's negative."""

    sign: ClassVar[int]

    def __init__(self, output: int = 0) -> None:
        self.output = output

    def check(self, batch: pspace.Batch) -> None:
        if self.output not in range(outputs := batch.network.outputs):
            offered = f"its outputs are 0 to {outputs - 1}" if outputs > 1 else "its only output is 0"
            raise pspace.InputError(f"the network has no output {self.output}; {offered}")
        # A weak comparison may hold on a set that is in the closure of no proper part.
        self.lower_dimensional = not all(comparison.strict for comparison in batch.domain.where)

    def objective(self, network: pspace.Network) -> list[int]:
        return [int(k == self.output) for k in range(network.outputs)]

    def values(self, batch: pspace.Batch) -> pspace.Enclosure:
        greatest = batch.maxima(outputs=[self.sign * weight for weight in self.objective(batch.network)])
        return greatest if self.sign > 0 else -greatest

    def value(self, region: pspace.Region) -> Any:
        is_constant = not any(region.function.weights[self.output])
        return region.function.biases[self.output] if is_constant else self.sign * self.optimum(region).value

    def witness(self, region: pspace.Region) -> Mapping[str, Any]:
        point = self.optimum(region).point
        return {} if point is None else {"point": point}

    def optimum(self, region: pspace.Region) -> pspace.Optimum:
        weights, bias = region.function.weights[self.output], region.function.biases[self.output]
        return region.maximize([self.sign * weight for weight in weights], self.sign * bias)


class Max(OfOutput, pspace.Maximum):
    """Greatest value of an output."""

    name = "max"
    sign = 1


class Min(OfOutput, pspace.Minimum):
    """Least value of an output."""

    name = "min"
    sign = -1


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Max, Min]
