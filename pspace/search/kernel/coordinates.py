"""The exact choice of the kernel's coordinates: a cube for a box or around its image, or else a projective chart."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from gmpy2 import mpq

from pspace.exact.matrix import Matrix, common_denominator, independent_rows, inverse, quotient
from pspace.exact.rationals import Array
from pspace.exact.simplex import Side
from pspace.model.circuit import Stage
from pspace.model.hull import Hull
from pspace.model.problem import Problem
from pspace.search.kernel.access import WIDE

LEAST_WIDE = WIDE
MOST_REDUCED = 62  # coordinates. The exact change to more would take long
FAR = 10**6  # times the distance from the origin at which neurons typically bend
FEWEST_CHARTED = 8  # neurons after a prefix. With fewer, a chart for each takes longer than the exact search
LARGEST_CONE = 256  # the coordinates of a chart that is worth its exact inverse, on a box


@dataclass(frozen=True)
class KernelCoordinates:
    """Coordinates y in which the circuit's sources are ``change @ y``, as far as any neuron can tell.

    Rows are integer forms in the circuit's sources. Those of the sources in `columns` are enough to show their rank.
    """

    values: Matrix  # of the sources, or else of the constant and the `basis`, as forms in y
    columns: list[int]
    walls: Matrix  # two rows for each coordinate
    other_rows: Array  # the domain's rows that are not coordinates. The last `far_rows` are only checked at witnesses
    openers: list[int | None]  # in a chart: the neuron that each coordinate is, or None for a row of the domain
    far_rows: int = 0
    conic: bool = False  # whether the origin is left out, and the constant with it
    prefix: tuple[int, ...] = ()  # the start of all patterns in the chart, if the openers depend on that. See `charts`
    depth: int = 0  # the layers before the last that may have openers
    shows_nodes: bool = True  # or else some directions that change no test are left out, although they change a node
    generators: Matrix | None = None  # if they are `reduced`: each one's slopes on the box's cube, scaled
    basis: Matrix | None = None  # and then the linear forms that they stand for, on the `columns`

    def rewritten(self, rows: Matrix) -> Matrix:
        """``rows @ change``, which does without the long entries of a reduced `change`."""
        if self.basis is None:
            return rows @ self.values
        slopes = rows @ Matrix.selection(self.columns[1:], rows.shape[1]).transposed()
        parts = [(0, 0, rows.column_range(self.columns[0], rows.shape[1])), (0, 1, quotient(slopes, self.basis))]
        return Matrix.assemble((rows.shape[0], self.size), parts) @ self.values

    @cached_property
    def change(self) -> Matrix:
        sources = self.walls.shape[1]
        return self.values if self.basis is None else self.rewritten(Matrix.selection(range(sources), sources))

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def is_box(self) -> bool:
        return not self.openers

    @property
    def is_wide(self) -> bool:
        return self.is_box and (self.size >= LEAST_WIDE or self.generators is not None)

    @property
    def compiled_size(self) -> int:
        """Only the code for large sizes has the method for wide boxes."""
        return max(self.size, WIDE) if self.is_wide else self.size

    @cached_property
    def coordinate_walls(self) -> Array:
        return self.walls.dense_numerators()

    def chart_forms(self) -> Array:
        """A chart's coordinates as exact forms in the sources."""
        basis = self.coordinate_walls[::2]
        return np.asarray(basis * mpq(1) / _norms(basis)[:, None])


def _norms(basis: Array) -> Array:
    return np.array([1 << largest.bit_length() for largest in abs(basis).max(axis=1)], object)


def domain_rows(hull: Hull) -> tuple[Array, Array]:
    """The ends of the sides, and the other rows."""
    return _side_rows(hull.sides).dense_numerators(), _other_rows(hull)


def _other_rows(hull: Hull) -> Array:
    others = np.array([common_denominator(np.array(row))[0] for row in hull.rows], object)
    return others.reshape(-1, hull.dimension + 1)


def coordinates_of(
    problem: Problem, *, affine: bool = False, prefix: tuple[int, ...] = (), depth: int = 0
) -> KernelCoordinates | None:
    """None where the kernel has no coordinates to offer. If they must be `affine`, they are not conic.

    A chart may serve only for a `prefix`, which has the bits of `depth` layers and any winners of the next.
    """
    if not problem.axes or not problem.neurons:
        return None
    if problem.doubts is not None:  # they hold in no other coordinates
        return cube(problem)
    hull, sources = problem.hull, problem.dimension + 1
    biased = any((stage.direct.columns == problem.dimension).any() for stage in problem.circuit.hidden)
    is_plain = hull.is_box and not hull.rows and (abs(hull.cube[0]) + hull.cube[1]).max() <= FAR * hull.cube[2]
    if is_plain and (biased or affine or min(sources, problem.circuit.hidden[0].width) > LARGEST_CONE):
        return cube(problem)  # without the dense rows of its sides
    rows = np.concatenate(domain_rows(hull))
    if not (biased or affine) and (rows[:, -1] >= 0).all():  # each region is a cone, shaped by rows through the origin
        shaping = rows[:0] if _has_inner_apex(problem, rows) else rows[rows[:, -1] == 0]
        cone = None if hull.is_box and len(shaping) >= WIDE else _chart(problem, shaping, rows[:0], conic=True)
        if cone and cone.size > 1:  # on a line, the origin is a facet
            return cone
    far = rows[:, -1] > FAR * _bend_distance(problem) * abs(rows[:, :-1]).max(axis=1)
    if not hull.is_box or far.any():  # a cube would squeeze all that happens into a speck
        constant = Matrix.selection([sources - 1], sources).dense_numerators()
        if chart := _chart(problem, np.concatenate([constant, rows[~far]]), rows[far], prefix=prefix, depth=depth):
            return chart
    return cube(problem) if hull.is_box else None


def first_coordinates(problem: Problem) -> KernelCoordinates | None:
    """Those of the whole problem, or else of one of its `charts`."""
    if not problem.axes or not problem.neurons:
        return None
    bits, stages = np.ones(problem.neurons, np.uint8), problem.circuit.hidden
    if maxima := problem.circuit.maxima:
        bits[maxima.entries] = np.isin(maxima.entries, maxima.starts)
    prefix = tuple(bits.tobytes())
    if found := coordinates_of(problem, prefix=prefix):
        return found
    depths = [depth for depth, stage in enumerate(stages) if 0 < stage.first <= problem.neurons - FEWEST_CHARTED]
    return next(filter(None, (coordinates_of(problem, affine=True, prefix=prefix, depth=k) for k in depths)), None)


def _side_rows(sides: tuple[Side, ...]) -> Matrix:
    ends = [
        (k, end, inward)
        for k, side in enumerate(sides)
        for end, inward in zip(side, (1, -1), strict=True)
        if end is not None
    ]
    rows, columns = np.arange(len(ends)).repeat(2), np.array([(k, len(sides)) for k, _, _ in ends], np.int64)
    entries = np.array(
        [(inward * int(end.denominator), -inward * int(end.numerator)) for _, end, inward in ends], object
    )
    return Matrix.summing((len(ends), len(sides) + 1), rows, columns.ravel(), entries.ravel(), 1)


def _bend_distance(problem: Problem) -> int:
    """The median of the first layer's biases, each over its neuron's largest weight, and at least 1."""
    sizes = abs(problem.circuit.hidden[0].direct.dense_numerators())
    ratios = sorted(
        bias // largest for bias, largest in zip(sizes[:, -1], sizes[:, :-1].max(axis=1), strict=True) if largest
    )
    return int(ratios[len(ratios) // 2]) + 1 if ratios else 1


def _input_rows(problem: Problem) -> Array:
    """The first layer's forms, and then the parts of later neurons that read the input."""
    first, *later = (stage.direct for stage in problem.circuit.hidden)
    return np.concatenate(
        [first.dense_numerators(), *(part.dense_numerators()[np.unique(part.rows)] for part in later)]
    )


def _has_inner_apex(problem: Problem, rows: Array) -> bool:
    """Whether a point at which all neurons are zero is found inside the domain, so that it meets every cone.

    With far more inputs than neurons, the projection of the box's middle usually is one.
    """
    forms = _input_rows(problem)
    if not 0 < len(forms) < problem.dimension // 2 or not forms.any():
        return False
    basis = Matrix.of(forms[independent_rows(forms)])
    ends = [(lo if lo is not None else hi - 2 if hi is not None else 0, hi) for lo, hi in problem.hull.sides]
    middle = Matrix.of([*([lo + 1 if hi is None else (lo + hi) / 2] for lo, hi in ends), [1]])
    shift = basis.transposed() @ (inverse(basis @ basis.transposed()) @ (basis @ middle))
    return bool((Matrix.of(rows).numerators_times(middle.dense() - shift.dense()) > 0).all())


def cube(problem: Problem) -> KernelCoordinates:
    dimension = problem.dimension
    middle, radius, denominator = problem.hull.cube
    entries = np.concatenate([middle, np.array([denominator], object), radius])
    axes = np.arange(dimension)
    rows, columns = np.concatenate([axes, [dimension], axes]), np.concatenate([0 * axes, [0], axes + 1])
    change = Matrix.summing((dimension + 1, dimension + 1), rows, columns, entries, denominator).lowest_terms()
    walls = Matrix.assemble((2 * dimension + 2, dimension + 1), [(2, 0, _side_rows(problem.hull.sides))])
    return KernelCoordinates(change, list(range(dimension + 1)), walls, _other_rows(problem.hull), [])


def reduced(problem: Problem, whole: KernelCoordinates) -> KernelCoordinates | None:
    """For a wide box's cube: the few independent forms that read the input, each scaled to run from -1 to 1."""
    dimension, parts = problem.dimension, [stage.direct for stage in problem.circuit.hidden]
    read = [np.flatnonzero(np.bincount(part.rows[part.columns < dimension])) for part in parts]
    if not 0 < sum(map(len, read)) + len(whole.other_rows) <= most_reduced(problem):
        return None
    forms = np.concatenate([*map(Matrix.dense_rows, parts, read), whole.other_rows], dtype=object)[:, :-1]
    basis, columns = forms, independent_rows(forms.T[: len(forms)])
    if len(columns) < len(forms):
        basis = forms[independent_rows(forms)]
        columns = independent_rows(basis.T)
    count = len(basis)
    middle, radius, denominator = problem.hull.cube
    generators, square = basis * radius, basis[:, columns]
    centres, reaches = basis @ middle, abs(generators).sum(axis=1)  # of the forms, times the denominator
    walls = np.zeros((count + 1, 2, dimension + 1), object)  # only on the `columns`, since nothing reads more of them
    walls[1:, 0, columns], walls[1:, 0, -1] = square * denominator, reaches - centres
    walls[1:, 1, columns], walls[1:, 1, -1] = square * -denominator, reaches + centres
    values = np.diag(np.array([denominator, *reaches], object))
    values[1:, 0] = centres
    return replace(
        whole,
        values=Matrix.over(values, denominator),
        basis=Matrix.over(square, 1),
        columns=[dimension, *columns],
        walls=Matrix.over(walls.reshape(-1, dimension + 1), 1),
        generators=Matrix.over(generators, 1),
    )


def most_reduced(problem: Problem) -> int:
    return min(problem.dimension // 2, MOST_REDUCED)


def _chart(
    problem: Problem, rows: Array, far_rows: Array, *, conic: bool = False, prefix: tuple[int, ...] = (), depth: int = 0
) -> KernelCoordinates | None:
    """The coordinates are the first independent forms among some rows of the domain and the first neurons' tests."""
    sources, axes, last = problem.dimension + 1, [*problem.axes, problem.dimension], problem.circuit.hidden[depth]
    has_pairs = last.maxima is not None and not conic and bool((last.maxima.sizes == 2).all())
    if has_pairs:  # whichever entry wins, they have one test
        prefix = (*prefix[: last.first], *(1, 0) * (last.width // 2))
    tests, needed, passed_on = _tests_and_rest(problem, prefix, depth)
    forms, count = np.concatenate([rows, tests, needed, passed_on]), len(rows) + len(tests)
    chosen = independent_rows(forms[:, axes])
    shows_nodes = bool(chosen) and chosen[-1] < count and (depth == 0 or len(chosen) == len(axes))
    if last is problem.circuit.hidden[-1] and not conic:  # no neuron reads its winners
        chosen = [k for k in chosen if k < count + len(needed)]
    if not chosen or chosen[-1] >= count:
        return None  # a later layer reads a direction of its own, or a maximum passes one on
    openers = [None if k < len(rows) else k - len(rows) for k in chosen]
    length, place = last.first, (openers[-1] or 0) - last.first
    if last.maxima and not has_pairs and openers[-1] is not None and place >= 0:
        length += int(last.maxima.stops[last.maxima.unit_of(place)])
    if length > problem.neurons - FEWEST_CHARTED and not (depth == 0 and (shows_nodes or has_pairs)):
        return None
    basis = forms[chosen]
    columns = [axes[k] for k in independent_rows(basis[:, axes].T)]
    norms = np.diag(_norms(basis))
    change = Matrix.selection(columns, sources).transposed() @ inverse(Matrix.of(basis[:, columns])) @ Matrix.of(norms)
    others = np.concatenate([np.delete(rows, [k for k in chosen if k < len(rows)], axis=0), far_rows])
    walls = Matrix.over(np.repeat(basis, 2, axis=0), 1)
    return KernelCoordinates(
        change, columns, walls, others, openers, len(far_rows), conic, prefix[:length], depth, shows_nodes
    )


def _tests_and_rest(problem: Problem, prefix: tuple[int, ...], depth: int) -> tuple[Array, Array, Array]:
    """The tests of the layers up to `depth`, as far as a prefix names the winners.

    All other tests are made of those, of the second array, and of the winners of that layer, which are in the third.
    """
    nodes = passed_on = np.zeros((0, problem.circuit.sources), object)
    tests, needed = [], [nodes]
    for index, stage in enumerate(problem.circuit.hidden):
        sums = _known_sums(stage, nodes)
        if index > depth:
            needed.append(sums[sums.astype(bool).any(axis=1)])
            continue
        tests.append(stage.tests(sums, prefix))
        if index < depth:
            nodes = stage.fire(nodes, sums, prefix[stage.first : stage.first + stage.width])
        elif maxima := stage.maxima:
            needed.append(sums - sums[maxima.spread(maxima.starts)])
            passed_on = sums[maxima.starts]
    return np.concatenate(tests), np.concatenate(needed), passed_on


def _known_sums(stage: Stage, nodes: Array) -> Array:
    """Without the terms on any but the first few nodes."""
    sums = stage.direct.dense_numerators()
    return sums + stage.reads.column_range(0, len(nodes)).numerators_times(nodes) if len(nodes) else sums
