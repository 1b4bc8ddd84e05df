"""Measures of the regions' sizes."""

from typing import Any

import pspace


class OfVolumes(pspace.Definition):
    """What the measures of volumes share."""

    def check(self, batch: pspace.Batch) -> None:
        if not batch.coordinates.bounded and not batch.domain.where:  # a condition may bound the regions
            raise pspace.DomainError(
                "the domain is unbounded, so its volume is infinite; give a bounded one, as with --box"
            )
        self.values(batch)  # refuses too many dimensions

    def value(self, region: pspace.Region) -> Any:
        return region.volume

    def values(self, batch: pspace.Batch) -> pspace.Enclosure:
        return batch.enclosures.volumes


class Volume(OfVolumes, pspace.Sum):
    """Total volume of the regions."""

    name = "volume"
    nonnegative = True
    digits = 6


class VolumeHistogram(OfVolumes, pspace.Histogram):
    """Regions by their volumes."""

    name = "volume-histogram"

    def __init__(self, base: int = 10) -> None:
        self.base = base


class FacetHistogram(pspace.Histogram):
    """Regions by their numbers of facets."""

    name = "facet-histogram"

    def values(self, batch: pspace.Batch) -> Any:
        return batch.facet_counts


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Volume, VolumeHistogram, FacetHistogram]
