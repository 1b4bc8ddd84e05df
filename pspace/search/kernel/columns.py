"""What a walk can report. To add a column, declare it in `Output` and fill it in `recording`."""

from typing import Annotated, NamedTuple

from pspace.search.kernel.jit.machine import Floats, Ints, Struct


class Column(Struct):
    """Entries of one type. After `limit` there is room for one region's: an entry for each wall or output."""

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
    width: str | int | None = None  # an entry's length, or the field of the `Walk` that gives it. None for one number
    reads_cell: bool = False


class Output(Struct):
    """The columns. A region is named by the number of those that were visited before it."""

    patterns: Annotated[IntColumn, Entries("uint8", "words")]  # packed
    codimensions: Annotated[IntColumn, Entries("int64")]
    weights: Annotated[FloatColumn, Entries("float64")]  # one over each region's chance of having been sampled
    # The rest are for targets. These three are wanted together. For each facet, the packed neurons that are zero on it
    # and its region; and the regions whose facets were not proved.
    facet_masks: Annotated[IntColumn, Entries("uint8", "words", reads_cell=True)]
    facet_owners: Annotated[IntColumn, Entries("int64")]
    facets_unproved: Annotated[IntColumn, Entries("int64")]
    grazed: Annotated[IntColumn, Entries("int64", reads_cell=True)]  # that of the cell
    forms: Annotated[FloatColumn, Entries("float64", "pitch")]  # those `asked` for, each with its error bound
    # For each facet and function `asked` about: whether a point at which all gaps are zero is FOUND on the facet.
    agreements: Annotated[IntColumn, Entries("int64", reads_cell=True)]
    witnesses: Annotated[FloatColumn, Entries("float64", "pitch", reads_cell=True)]  # with 1 for an error, if proved
    # On a box, the least value of the readout's row: a guess, a lower and an upper bound, and the row's scale.
    minima: Annotated[FloatColumn, Entries("float64", 4, reads_cell=True)]
    # These three are wanted together. Walls that describe each region's closure, their rows, and how many there are.
    walls: Annotated[IntColumn, Entries("int64", reads_cell=True)]
    wall_rows: Annotated[FloatColumn, Entries("float64", "pitch")]
    wall_counts: Annotated[IntColumn, Entries("int64")]
    # The last six are wanted together, on a cube of two or three dimensions. For each face on which a comparison is
    # zero: its region, the wall that it lies on, and its number of corners, which is 0 if the region is not proved.
    section_patterns: Annotated[IntColumn, Entries("uint8", "words", reads_cell=True)]
    section_walls: Annotated[IntColumn, Entries("int64")]
    section_sizes: Annotated[IntColumn, Entries("int64")]
    # For each corner: the neurons that are positive there, the walls before and after it, and its coordinates.
    corner_patterns: Annotated[IntColumn, Entries("uint8", "words")]
    corner_walls: Annotated[IntColumn, Entries("int64", 2)]
    corner_points: Annotated[FloatColumn, Entries("float64", 4)]
