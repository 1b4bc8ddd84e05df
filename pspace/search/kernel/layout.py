"""The kernel's memory, which Python owns and fills.

A point has `size` homogeneous coordinates, none larger than 1. On a box, coordinate 0 is the constant 1 and the others
run from -1 to 1. Otherwise the walk is in a projective chart, where the coordinates' absolute values sum to 1.

An *item* is a linear form: first the coordinates, then `ALWAYS`, the domain's other rows, and the nodes. *Wall*
``2 * item`` says that it is positive, and the next wall that it is negative. On a box, a coordinate's two walls are its
two bounds instead. A wall's *row* holds its coefficients, then minus its error bound, then zeros up to `pitch`. A point
has 1 in the place of the error, so their dot product is a lower bound on the true value.
"""

from pspace.search.kernel.columns import Output
from pspace.search.kernel.jit.machine import Floats, Ints, Struct, structure

# Why the walk returned. After CRAMPED it needs more memory. WALKING is no reason to return.
DONE, BATCH_FULL, UNDECIDED, TOUCHED, CRAMPED, WALKING = range(6)
# What an item does on a cell. ON and OFF are the sides whose wall holds throughout, and BOTH is a cut.
ON, OFF, BOTH, UNKNOWN = range(4)
# Where a settled neuron is zero, if it is not on the hyperplane of one wall.
EVERYWHERE, NO_FACET = -1, -2
# What became of the search for a face. It may also be UNKNOWN.
EMPTY, FOUND = range(2)
# How far a cell is with the maximum that is next in its queue. See `contests`. In any other layer it is PLAIN.
PLAIN, OPENING, SURVEYING, CHOOSING, CHOSEN, CUTTING, LOST = range(7)
MOST_WALLS = 48  # in the proof of a tie
MOST_CORNERS, CORNER_ROOM = 62, 96  # of a section, and while it is clipped

# A verdict. For ON or OFF, also the item's *tie*: the one wall on which it is zero, or EVERYWHERE or NO_FACET.
# And last, whether it *touches* zero anywhere in the region.
Finding = tuple[int, int, int]


@structure
class Cell(Struct):
    """A polytope on the walk's stack. Its arrays are one stretch of memory that begins at `witness`.

    `table` is a simplex dictionary in blocks of four rows. A block holds one quad each for the rows' values, their
    slopes along columns 1 to size - 1, their upper bounds, the walls whose slacks they are, and four of the cell's
    walls in any order. Block 0 is the *window*: four items that are being asked about.

    In a *face*, some walls are zero throughout. A basis of those are the `pinned` columns, which no pivot moves. The
    others are *flat* rows, which have the upper bound 0 and no slope along any other column.
    """

    rows: int
    layer: int
    next: int  # the queue's items from `next` up to `end` are still to be decided
    end: int
    window_start: int  # the window holds the queue's items from here
    window_end: int
    opened: int  # how many coordinates have a known sign, in a chart
    missing: int  # a coordinate whose wall and row a facet's test has removed from a chart, or -1
    cuts: int  # walls added since the bounding box was found
    ties: int  # the length of the walk's `ties` on the way here
    grazed: int  # whether a neuron that was settled on the way may be zero on a facet, or take a corner away
    pending: int  # the neuron to switch on when this cell is taken up
    step: int
    unit: int  # that maximum's entries are in the queue from here up to `unit_end`
    unit_end: int
    leader: int  # the one against which they are tested
    pinned: int  # a bit for each pinned column
    leverage: float  # a point is no farther from a face's flat than this, times its pinned walls' absolute values
    guards: int  # the level of the guards that hold on it, or -1. See `pruning`
    unguarded: int  # whether it has been cut since they were tested
    due: int  # after how many more cuts it may get new ones
    cost: float  # the work that the last took
    likely: float  # and about that of walking it
    met: int  # whether the condition is known to hold on it, so that the last layer need not be entered
    weight: float  # one over the chance of having been sampled
    witness: Floats  # a point proved to be inside, or on a face to be next to such a point. Or else all zeros
    middle: Floats  # a box proved to hold the cell
    radius: Floats
    chart: Floats  # the form that is exactly 1 on the cell
    orthant: Floats  # the signs that coordinates must have, or 0
    columns: Ints  # the wall whose slack each column is
    table: Floats
    walls: Ints  # on a wide box, the list of walls is here
    is_bare: int  # whether it has only that list and a witness. The rest is the root's, and the table is not there


@structure
class Corner(Struct):
    """A corner of a cell's *section*: its facet on one wall, in a cube of two or three dimensions."""

    before: int  # the walls of the edges that meet here. In the plane, one of them is the section's own
    after: int
    doubt: float  # a bound on each coordinate's error
    point: Floats


@structure
class LayerLimbs(Struct):
    """A layer in fixed point. A number is a sum of *limbs*, whole floats of at most half the base, times their units.

    Its *tail* is any float of at most 1/2, in the last limb's unit. Neurons come in *strips*, which have a value each
    for the error, in that unit too, for each coordinate's tail, and after two spare places for each limb and
    coordinate. Zeros follow. No layer has more limbs than those that it reads.
    """

    count: int
    read: int  # the most that any of its sources has
    levels: int  # how many places the products of limbs reach, or are taken to
    base: float
    first_unit: float
    last_unit: float  # or more, where that would underflow
    weight_unit: float  # of a weight's first limb
    lost: float  # the most that a form loses to rounding, in its last limb's unit
    wild_error: float  # that of a form which outgrows its limbs, and is put down as zero
    strip: int  # the floats in a strip of `forms` or `sums`
    direct: Floats  # without the zeros. Its error is positive where it has any terms
    sums: Floats  # all layers share them
    forms: Floats
    all_forms: Floats  # of all layers
    places: Ints  # where each neuron starts among those
    weights: Floats  # for each table, strip and source. They bring a source's tail and error to this layer's unit
    table: int  # how far on the weights for sources that are off are
    planes: int  # the limbs of a weight
    digits: Floats  # for each plane, laid out like `weights`, but as float32
    plane: int  # the room that each takes
    bands: Ints  # as for a layer's groups
    lengths: Ints  # for each table and source, the planes that are not zero
    shortest: int
    lists: Ints


@structure
class LayerForms(Struct):
    """A layer's neurons, in groups of eight. A group's forms are eight values for each coordinate and the error."""

    first: int
    width: int
    first_source: int  # it reads the neurons from here up to `first`
    has_maxima: int
    direct: Floats  # the part of its forms that reads the input
    weights: Floats  # for each group and source, eight weights
    bands: Ints  # for each group, the range of the sources outside which its weights are zero
    base: Floats  # its forms without the previous layer's queued neurons
    forms: Floats
    precise: int  # whether its forms are worked out in limbs
    limbs: LayerLimbs
    queue_start: int  # its neurons that the bounding box did not settle
    queue_end: int
    stamp: int  # new whenever `forms` changes
    base_stamp: int  # the previous layer's stamp when `base` was made


@structure
class ResidueTables(Struct):
    """The integer circuit modulo primes, four primes to a group. See `ties`."""

    groups: int
    wanted_groups: int  # the most that a tie has needed
    primes: Floats
    starts: Ints  # each line's terms: a line is a wall below the first neuron's, a neuron or a gap
    sources: Ints  # an earlier neuron, or ~coordinate
    weights: Floats  # for each group and term
    terms: int
    gains: Floats  # for each group and neuron, off and then on
    twins: Ints  # for each line, itself or an earlier line that is a multiple of it on every cell
    bits: Floats  # each line's integer form has a norm below 2 ** bits
    forms: Floats  # for each line, group and coordinate
    stamps: Ints  # for each line: its layer's stamp, and how many groups are filled in for that
    subtrahends: Floats  # for each of the walk's `functions`, group, output and coordinate: what the gap starts from
    work: Floats
    path: Ints  # the lines that wait for others to be filled, each with its next term


@structure
class Relaxation(Struct):
    """The arrays have an entry for each node. See `prove.relaxation`."""

    slack: float
    forms: Floats  # relaxed ones, in groups of eight
    places: Ints  # where each node's starts
    most_columns: int
    used: int  # the columns so far: one for each coordinate and generator
    columns: Ints  # for each layer, how many its forms have
    errors: Floats
    spreads: Floats  # the most that a node differs from its linear form
    extents: Floats  # and from zero, wherever no coordinate exceeds 1 in size
    lows: Floats  # its range on the cell
    highs: Floats
    gains: Floats  # these four give a neuron's output. The generator is a column, or 0 for none
    shifts: Floats
    generators: Ints
    radii: Floats
    products: Floats  # for each of the `sources`, its gain times its weights in one group
    sources: Ints
    unsure: Ints
    first_item: int  # four items for the simplex method, and then the guards, level by level
    crossing: int  # about how many neurons cross the cell
    work: int  # in about nanoseconds
    credit: float  # the work that it may still take


@structure
class Zonotope(Struct):
    """The image of a wide box in the walk's coordinates. Unless those are *reduced*, it is their whole cube."""

    is_reduced: int
    count: int  # the box's dimensions, rounded up
    generators: Floats  # for each of `pitch` coordinates, its slopes along those
    whitening: Floats  # `pitch` rows, which take an ellipsoid inside the zonotope to the unit ball
    blur: float  # covers the rounding of a whitened offset
    slopes: Floats  # those of the last combination of walls, along the box's dimensions
    reach: float  # and their absolute sum
    preimage: Floats  # a point of the box
    share: float
    anchor: Floats  # that share of its image
    offset: Floats


@structure
class Projection(Struct):
    """The workspace of the suggestions on a wide box. A wall is *active* while the point rests on it."""

    weights: Floats  # for each of the box's dimensions: how fast the point moves along it, for its slope
    lengths: Floats  # their inverses
    length: float  # and the sum of those
    gram: Floats  # the metric where nothing is clipped. Unless the coordinates are reduced, a metric is diagonal
    free_weights: Floats  # the `weights`, with zeros where the preimage was clipped when last looked at
    free_gram: Floats  # the metric with those
    changes: int  # that have been added to it
    curvature: Floats  # the metric at the anchor
    metric: Floats  # one of those
    scale: float  # times this
    origin: Floats
    steps: int  # of Newton's method
    best: float  # the value that it has reached
    hardness: int  # grows while it takes many steps from the middle of the box
    warm_starts: int  # the questions to come for which it does not go back there
    factor: float  # by which the last step stretched its multipliers
    unclipped: float  # the part of the `length` that is
    damping: float  # what the rest counts for in the metric
    count: int
    walls: Ints  # the cell's, and then the one in question
    multipliers: Floats  # for each of those, the best so far
    trial: Floats
    actives: int
    pitch: int  # the room for those
    places: Ints  # for each active wall, its place among `walls`
    active_walls: Ints
    amounts: Floats  # its multiplier
    directions: Floats  # its normal, in the metric
    inverse: Floats  # of their products with each other
    entering: Floats  # the direction of the wall that is to become active
    products: Floats  # with that
    ratios: Floats


class Space(Struct):
    size: int
    pitch: int  # size + 1, rounded up to whole quads


class Walk(Space):
    """One search."""

    block: int  # the floats in a block of a cell's table
    always: int  # the wall of ALWAYS, which follows those of the coordinates
    is_box: int  # or else the walk is in a chart
    wide: int  # whether it is on a box of so many dimensions that it keeps no dictionaries
    offset: float  # a coordinate's wall is the coordinate plus this: 1 on a box, else 0
    conic: int  # whether the chart has no constant, and misses the inputs where all opened coordinates are zero
    slack: float  # the part of a form's norm that its error bound keeps for rounding still to come
    tag_mask: int  # covers the index of any row or column
    rows: Floats  # for each wall
    free: Floats  # 1 where a point may vary
    fixed: Floats  # its other entries
    negated: Floats  # turns a row into that of the opposite form, error and all
    reach: Floats  # for each wall, the upper bound of its slack: 2 for a box's own, else infinite
    allowed: (
        Ints  # for each item, the sides that the walk may follow: BOTH, but for a row of the domain or a comparison
    )
    strict: Ints  # for each wall, whether the region leaves out its hyperplane
    openers: Ints  # the item that each coordinate of a chart is, then -1
    first_far_row: int  # the domain's rows from this item on are far away: cells ignore them, but witnesses do not
    first_neuron: int
    neurons: int
    comparisons: int  # how many of the neurons, at the end, are those of a condition
    depth: int
    layers: LayerForms  # one more follows them: the *readout*, whose nodes are outputs or an objective
    readout_slack: float  # the multiple of `slack` that its longer sums need, and at least 1
    layer_of: Ints
    places: Ints  # where each neuron's form starts, after that of the first
    slopes: Floats
    queued: Ints  # each neuron's layer's stamp when it was last queued
    unit_stops: Ints  # for an entry of a maximum, the end of its unit's neurons. For any other neuron, 0
    entry_scales: Floats  # see `prove.maxima`
    copied: Ints  # the ReLU whose node an entry is, times a positive weight that its whole unit shares. Or -1
    equals: Ints  # for each neuron, itself or an earlier one that has the same form under the pattern of any point
    last_equals: Ints  # for an entry, the last of its unit that is known to be equal, which may be itself
    leaders: Ints  # an entry's item is its test against this entry. For any other neuron, -1
    standings: Ints  # see `contests`
    stamp: int
    residues: ResidueTables

    cells: Cell  # the stack. Three more follow it, for experiments
    top: int
    cell_capacity: int
    row_capacity: int
    queue: Ints
    queue_capacity: int
    words: int  # in a pattern, whose neuron k is bit k % 64 of word k // 64
    pattern: Ints
    start: Ints
    last: Ints  # the last pattern in range
    seeking: int  # whether cells before `start` may still come
    ties: Ints  # pairs of a settled neuron and where it is zero: all for `keeps_cells`, or those that shape a face

    # Which regions to visit: all from `start` to `last`, unless there are targets or the walk is sampling.
    targets: int  # how many patterns lie at `start` and after it, in order. Only their regions are visited
    sampling: int
    keep_both: float  # when sampling: the chance of following both sides of a cut
    random: int
    lower_dimensional: int  # whether to visit faces too. It returns TOUCHED for one that it cannot prove
    prunes: int  # whether to skip cells by their guards
    objectives: int  # how many nodes of the readout there are, if cells where all are negative may be skipped
    relaxation: Relaxation
    visited: int  # how many regions so far
    counter_code: int  # 0, or what counts the top cell's regions in place of a visit, and says whether it has
    counter: int  # its argument. See `counting.cells`
    chances: int  # how often it could have been asked

    # What to record at each.
    output: Output
    keeps_cells: int  # whether each region needs its own cell, with all its `ties`
    full: int  # whether a column has reached its limit
    asked: Ints  # by region, and then -1: a region and a node for `forms`, and also a function for `agreements`
    functions: Floats  # for each, the readout's `direct` part that makes its nodes the *gaps* from that function
    function: int  # the one in use

    effort: int  # the walk returns once it has spent this, at about 1 for each decision
    decisions: int
    item: int  # the one that Python is asked about
    answer: int  # its verdict, or UNKNOWN once that has been used
    answer_tie: int

    directions: Floats  # for the proof of a tie: one for each of its walls, `pitch` apart
    sides: Floats  # after a cut: a witness for each side
    unit_quads: Floats
    scratch: Floats
    scratch_ints: Ints
    registers: Floats
    zonotope: Zonotope
    projection: Projection
    corners: Corner  # room for twice `CORNER_ROOM`, if sections are wanted


@structure
class Face(Struct):
    """A face of a `Polytope`."""

    walls: int  # a bit for each facet that it lies on
    apex: int  # one of its vertices. For an edge, one of its ends
    measure: float  # its volume, over that of the parallelepiped of its facets' normals
    upper: float  # a bound on that, which is as far from it as the true one can be


class Polytope(Space):
    """The vertices of one cell after another. A vertex has size - 1 *ends*: one for each edge, which leaves a facet."""

    is_box: int
    orientation: float  # the sign of the determinant of the change to the domain's coordinates
    numbers: Ints  # for each wall, what `facets` calls it. Facets are put in this order

    cells: int
    done: int
    wall_counts: Ints  # these four are columns of `Output`. The last three start at the present cell's entries
    witness: Floats
    walls: Ints
    rows: Floats

    room: int  # for vertices
    face_room: int
    vertices: int
    facets: int
    points: Floats  # for each vertex, `pitch` apart
    bases: Ints  # for each vertex, a bit for each of the walls that it lies on
    order: Ints  # the cell's wall for each bit, and then its other walls
    width: int  # of the next four, which have an entry for each of `pitch` coordinates and then each wall in `order`
    coefficients: Floats  # for each coordinate
    tolerances: Floats  # how far an entry of `slacks` is from its true form's value at the point
    slacks: Floats  # for each vertex
    errors: Floats  # for each vertex, how far its `slacks` are from those of the true vertex
    left: Ints  # for each end, the facet that its edge leaves
    opposite: Ints  # and the edge's other end
    doubts: Floats  # for each vertex, the sum of the parts of its edges by which it may be off
    faces: Face
    face_count: int
    index: Ints  # a hash table of the faces of one dimension, each as its number plus `index_base`
    index_base: int
    index_shift: int
    index_factor: int
    scratch: Floats
    scratch_ints: Ints

    # The results. A cell that is not proved gets a count of 0.
    facet_counts: Ints
    vertex_counts: Ints  # with rays
    volumes: Floats  # for each cell, a value and its upper bound
    facet_numbers: Ints
    facets_found: int
    keeps_vertices: int
    found_points: Floats  # for each vertex, a point and its errors, each of `pitch` entries
    found_bases: Ints
    ray_counts: Ints
    vertices_found: int
