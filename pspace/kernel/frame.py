"""The exact choice of the kernel's coordinates: a cube for a box, and otherwise a projective chart."""

from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from pspace.matrix import Matrix, common_denominator, independent_rows, inverse
from pspace.problem import Problem
from pspace.rationals import Array, Vector


@dataclass(frozen=True)
class Frame:
    """Coordinates y in which the circuit's sources are ``change @ y``, as far as any neuron or row can tell.

    Rows are integer forms in the circuit's sources. Those of the sources in `columns` are enough to show their rank.
    """

    change: Matrix
    columns: list[int]
    coordinate_walls: Array  # two rows for each coordinate
    other_rows: Array  # the domain's rows that are not coordinates
    openers: list[int | None]  # in a chart: the neuron that each coordinate is, or None for a row of the domain
    conic: bool = False  # whether the origin is left out, and the constant with it

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def is_box(self) -> bool:
        return not self.openers


def frame_of(problem: Problem) -> Frame | None:
    """None where the kernel has no coordinates to offer."""
    hull, constant = problem.hull, problem.dimension
    if not problem.axes or not problem.neurons:
        return None
    if _is_conic(problem):  # every region is a cone, and only the rows through the origin shape it
        cone = _chart(problem, [row for row in (*hull.side_forms(), *hull.rows) if not row[-1]], conic=True)
        if cone and cone.size > 1:  # on a line, the origin is a facet
            return cone
    if all(None not in side for side in hull.sides):
        return _cube(problem)
    return _chart(problem, [(*[mpq(0)] * constant, mpq(1)), *hull.side_forms(), *hull.rows], conic=False)


def _is_conic(problem: Problem) -> bool:
    hull = problem.hull
    return (
        not any((stage.weights.columns == problem.dimension).any() for stage in problem.circuit.hidden)
        and all((lo is None or lo <= 0) and (hi is None or hi >= 0) for lo, hi in hull.sides)
        and all(row[-1] >= 0 for row in hull.rows)
    )


def _cube(problem: Problem) -> Frame:
    dimension = problem.dimension
    lows, highs = np.array(problem.hull.sides, object).T
    entries, denominator = common_denominator(np.concatenate([(lows + highs) / 2, [mpq(1)], (highs - lows) / 2]))
    axes = np.arange(dimension)
    rows, columns = np.concatenate([axes, [dimension], axes]), np.concatenate([0 * axes, [0], axes + 1])
    change = Matrix.summing((dimension + 1, dimension + 1), rows, columns, entries, denominator)
    walls = np.zeros((2 * dimension + 2, dimension + 1), object)
    for k, side in enumerate(problem.hull.sides):
        for end, bound in enumerate(side):
            assert bound is not None
            walls[2 * k + 2 + end, [k, dimension]] = int(bound.denominator), -int(bound.numerator)
    return Frame(change, list(range(dimension + 1)), walls, _integer_rows(problem.hull.rows, dimension + 1), [])


def _chart(problem: Problem, domain_rows: list[Vector], *, conic: bool) -> Frame | None:
    """The coordinates are the first independent forms among the domain's rows and the first layer's neurons."""
    sources = problem.dimension + 1
    rows = _integer_rows(domain_rows, sources)
    first, *later = (stage.weights.column_range(0, sources) for stage in problem.circuit.hidden)
    later_rows = [matrix.dense_numerators()[np.unique(matrix.rows)] for matrix in later]
    axes = [*problem.axes, problem.dimension]
    forms = np.concatenate([rows, first.dense_numerators(), *later_rows])
    chosen = independent_rows(forms[:, axes])
    if not chosen or chosen[-1] >= len(rows) + first.shape[0]:
        return None  # a later layer reads a direction of its own
    basis = forms[chosen]
    columns = [axes[k] for k in independent_rows(basis[:, axes].T)]
    norms = np.array([1 << max(abs(row)).bit_length() for row in basis], object)
    change = Matrix.selection(columns, sources).transposed() @ Matrix.of(inverse(basis[:, columns]) * norms)
    others = rows[[k for k in range(len(rows)) if k not in chosen]]
    openers = [None if k < len(rows) else k - len(rows) for k in chosen]
    return Frame(change, columns, np.repeat(basis, 2, axis=0), others, openers, conic)


def _integer_rows(forms: object, width: int) -> Array:
    rows = np.array(forms, object).reshape(-1, width)
    return np.array([common_denominator(row)[0] for row in rows], object).reshape(-1, width)
