"""What a walk can report. To add a column, declare it in `Output` and fill it in `recording.record_region`."""

from typing import Annotated, NamedTuple

from pspace.search.kernel.jit.machine import Floats, Ints, Struct


class Column(Struct):
    """Entries of one type. After `limit` there is room for one region's: an entry for each wall that it can have."""

    wanted: int
    width: int  # the numbers in an entry
    count: int
    limit: int


class IntColumn(Column):
    values: Ints


class FloatColumn(Column):
    values: Floats


class Entries(NamedTuple):
    """How Python sees a column."""

    dtype: str
    width: str | None = None  # the field of the `Walk` that gives an entry's length, unless it is a single number
    reads_cell: bool = False


class Output(Struct):
    """The columns. A region is named by the number of those that were visited before it."""

    patterns: Annotated[IntColumn, Entries("uint8", "words")]  # packed
    weights: Annotated[FloatColumn, Entries("float64")]  # one over each region's chance of having been sampled
    # These three are wanted together. For each facet, the packed neurons that are zero on it and its region; and the
    # regions whose facets were not proved.
    facet_masks: Annotated[IntColumn, Entries("uint8", "words", reads_cell=True)]
    facet_owners: Annotated[IntColumn, Entries("int64")]
    facets_unproved: Annotated[IntColumn, Entries("int64")]
