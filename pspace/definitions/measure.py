"""What `Sum`, `Maximum` and `Histogram` share: a number for each region, and what they report."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pspace.definitions.definition import Selection
from pspace.definitions.values import End, exact_value
from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array
from pspace.geometry.batch import Batch
from pspace.geometry.region import Region
from pspace.support.stopping import give_up_if_asked


class Bin(NamedTuple):
    """The number of `regions` whose value is at least `lower` and below `upper`, or is `lower` if those are equal."""

    lower: End
    upper: End
    regions: int


class Measurement(NamedTuple):
    """What a measure has proved. An end of the `value` is None while it is unknown."""

    value: tuple[End | None, End | None] | None = None
    witness: Mapping[str, Any] | None = None
    bins: list[Bin] | None = None


class Measure(Selection):
    """A definition that gives each region a number."""

    def value(self, region: Region) -> Any:
        """One region's number, exactly: a rational, a `SquareRoot` or an infinity. A float is taken as exact."""
        raise NotImplementedError(f"{type(self).__name__} needs a method value(self, region)")

    def values(self, batch: Batch) -> Array | Enclosure:
        """`value` for a whole batch, as an array of exact numbers or an `Enclosure`. Override this one for speed.

        Where an enclosure is too wide to decide something, pspace asks `value`.
        """
        return np.fromiter((self.value(region) for region in batch), object, len(batch))

    def _measurement(self, state: Any, finished: bool) -> Measurement:
        """The state is None if no region has come."""
        raise NotImplementedError

    def _so_far(self, state: Any) -> dict[str, Any]:
        return {}

    def _column(self, batch: Batch) -> tuple[Batch, Array | Enclosure]:
        """The regions that take part, and their values. An array has machine numbers or `exact_value` objects."""
        batch = batch if self._selects_all() else batch[self._mask(batch)]
        given = self.values(batch) if len(batch) else np.zeros(0, int)
        if not isinstance(given, Enclosure):
            # A list may mix floats with integers that no float holds.
            given = given if isinstance(given, np.ndarray) else np.array(given, object)
        if given.shape != (len(batch),):
            raise TypeError(f"values must return numbers in the shape {(len(batch),)}, not {given.shape}")
        if isinstance(given, Enclosure):
            return batch, given
        if given.dtype.kind in "biu" and ((given > -(2**53)) & (given < 2**53)).all():
            return batch, given.astype(float)
        if given.dtype == float and not np.isnan(given).any():
            return batch, given
        return batch, np.fromiter(map(exact_value, given), object, len(given))

    def _exact_values(self, batch: Batch, regions: Iterable[Region] | None = None) -> list[Any]:
        """The batch's own `regions`, if the caller has them, keep what they work out."""
        if len(batch) and type(self).value is Measure.value and not isinstance(given := self.values(batch), Enclosure):
            return list(map(exact_value, given))
        found = []
        for region in regions or batch:
            give_up_if_asked()
            found.append(exact_value(self.value(region)))
        return found
