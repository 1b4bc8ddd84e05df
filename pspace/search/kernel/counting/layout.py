"""The memory of the two counters, which Python owns and fills."""

from pspace.search.kernel.jit.machine import Floats, Ints, Struct, structure
from pspace.search.kernel.layout import Space, Walk

CEILING = 2.0  # no wall exceeds this in a tableau. A box's coordinate reaches it at its other side
MOST_HYPERPLANES = 384  # beyond this, comparing the points on a line costs more than cutting the cell
HIGH_BIT = 31
GAPS_ROOM = 128


@structure
class Tableau(Struct):
    """Some forms on a cell, as affine functions of size - 1 *columns*, which are zero at the tableau's *point*.

    The forms are the cell's walls and then some hyperplanes, and each keeps its row for good. Rows are stored in blocks
    of four: a quad of values, and a quad of slopes for each column. A row's *place* is the offset of its value.

    Each column is the change in one form, whose row has no other slope. At first those are the coordinates. One that is
    in none of the three masks is a *pinned* hyperplane, and the *flat* is where all those are zero.
    """

    end: int  # of the table's last block
    rising: int  # a bit for each column that may rise: a coordinate or a wall
    falling: int  # and for the coordinates, which may also fall
    held: int  # the hyperplanes that pass through the point, but are not pinned
    pinned: int  # a bit for each pinned hyperplane. See `CellCounter.numbers`
    norm: float  # no row's absolute values sum to more
    drift: float  # how far the forms are from the true ones. See `prove.tableau`
    candidates: Ints  # the places of the hyperplanes that may still be pinned
    count: int
    next: int  # the first that has not been tried
    kept: int  # those that are known to cut the flat have been moved to the front
    table: Floats


class CellCounter(Space):
    """Counts the regions of a walk's top cell, in its last layer."""

    walk: Walk
    tableaux: Tableau  # one for each number of pinned hyperplanes
    walls_end: int  # the end of the blocks of walls
    lane_masks: Floats  # for each four bits, a quad of ones and zeros
    point: Floats  # one that should be near the middle of the cell
    origin: Floats  # the point in the first tableau's coordinates
    crossings: Floats  # at each hyperplane's place: where it may begin to be zero on a line, and 4 on, where it ends
    starts: Floats  # those of the candidates that cross the line
    stops: Floats
    numbers: Ints  # at each hyperplane's place: which it is
    remembered: int  # how many of the following it keeps for each, or 0 if the hyperplanes are too many for a word
    gaps: Ints  # for each hyperplane: how many sets that hold it are known to miss the cell, and those sets
    keys: Floats
    items: Ints
    ends: Ints  # the first and the last pattern below the cell
    registers: Floats

    most: int  # hyperplanes that are likely to take no more than a slice of time
    most_tried: int  # up to so many are given a short time, in which they may turn out to have a common point
    work: int  # in about nanoseconds
    credit: int  # what failures may still cost
    last_try: int  # tells the last cell that was tried from the next
    low: int  # the count of this cell is low + high * 2 ** HIGH_BIT
    high: int

    total_low: int  # the same for all cells since Python last took them
    total_high: int
    prefix: Ints  # the pattern of the last such cell, and how many of its bits count
    length: int
    failures: int


@structure
class Flat(Struct):
    """The distinct hyperplanes on a flat of the whole space, modulo a prime. The first is the one at infinity."""

    count: int
    names: Ints  # for each, the first of the arrangement's own hyperplanes that makes it
    rows: Floats  # for each coordinate, `pitch` residues
    next: int  # those from here up to `end` are still to be restricted to
    end: int
    at_start: int  # whether the way here begins the first set of the range
    at_last: int  # or its last


class FlatCounter(Struct):
    """Counts the sets of a range. See `search.arrangement`."""

    size: int  # the homogeneous coordinates of the whole space
    pitch: int
    flats: Flat  # the stack. A flat with index t has size - t coordinates, and lies on `path[0]` to `path[t - 1]`
    top: int
    path: Ints
    start: Ints  # the names in the first set and in the last, falling, and then zeros
    last: Ints
    effort: int
    singles: int
    blocks: Ints  # for each t, how many times 2 ** t sets have been counted at once

    prime: float
    is_conclusive: int  # whether the prime exceeds every minor
    inverses: Floats  # for each residue, counted from the middle of the array
    mixes: Floats  # two weights for each coordinate
    keys: Floats  # a hyperplane's *key* is the quotient of those two mixes of its row
    latest: Ints  # for each key, counted from the middle: the `stamp` plus the last hyperplane that had it
    earlier: Ints  # for each hyperplane, what `latest` was before it
    stamp: int

    groups: int  # of four primes, which prove ties
    primes: Floats
    residues: Floats  # for each name, group and coordinate
    bits: Floats  # each name's integer row has a length below 2 ** bits
    pivot_rows: Floats  # for each group and place on the path: that hyperplane's row, less multiples of the earlier
    pivot_columns: Floats  # and for each prime, a 1 at its first entry that is not zero
    eliminated: Ints  # for each group, how much of the path those two described
    unchanged: int  # and how much of the path has stayed since
