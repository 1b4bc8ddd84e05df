"""The unit ball of the norm 1 or inf, cut down to a slice."""

import math
from itertools import combinations

import numpy as np
from gmpy2 import mpq

from pspace.exact.forms import hyperplane_of
from pspace.exact.integers import common_denominator
from pspace.exact.rationals import Array
from pspace.exact.vertices import DoubleDescription
from pspace.support.errors import DomainError, InputError

NORMS = {"1": 1, "2": 2, "inf": math.inf}
MOST_VERTICES = 20_000
MOST_WORK = 25_000_000  # vertices times the numbers that each takes


def checked_norm(norm: object, choices: tuple[str, ...] = tuple(NORMS)) -> float:
    if (name := str(norm).removesuffix(".0")) not in choices:
        raise InputError(f"there is no norm {norm!r} here; choose {', '.join(choices[:-1])} or inf")
    return NORMS[name]


def ball_vertices(directions: Array, norm: float) -> Array:
    """The vertices u of the set where ``u @ directions`` has at most that norm. Of two opposite ones there is one."""
    if not (dimension := len(directions)):
        return np.zeros((0, 0), object)
    moving = directions[:, directions.astype(bool).any(axis=0)]
    (whole, scale), inputs = common_denominator(moving), moving.shape[1]
    lines = len(normals := _longest_on_each_line(whole.T))
    most = math.comb(lines, dimension - 1) if norm == 1 else _most_vertices(2 * lines, dimension) // 2
    if most > MOST_VERTICES or most * max(inputs, dimension**2) > MOST_WORK:
        raise DomainError(
            f"on this slice of {dimension} dimensions through {inputs:,} inputs, the unit ball of the norm {norm} has "
            f"too many vertices, up to {2 * most:,}; choose the norm 2, or a slice of fewer dimensions"
        )
    if norm == 1:
        return np.array([line * mpq(scale, abs(line @ whole).sum()) for line in _meets(normals, dimension)], object)
    corners = DoubleDescription([(*(sign * row), scale) for sign in (-1, 1) for row in normals], dimension).vertices
    return np.array([corner for corner in corners if next(filter(None, corner)) > 0], object)


def _longest_on_each_line(columns: Array) -> list[Array]:
    longest: dict[tuple[int, ...], int] = {}
    for column in columns.tolist():
        line = hyperplane_of(column)
        longest[line] = max(longest.get(line, 0), math.gcd(*column))
    return [np.array(line, object) * length for line, length in longest.items()]


def _most_vertices(facets: int, dimension: int) -> int:
    """McMullen's upper bound theorem."""
    half, rest = dimension // 2, (dimension + 1) // 2
    return math.comb(facets - rest, half) + math.comb(facets - half - 1, rest - 1)


def _meets(normals: list[Array], dimension: int) -> Array:
    """The norm 1 is linear between the hyperplanes where an input is zero, so a vertex is on a line where they meet."""
    from flint import fmpz_mat

    found: dict[tuple[int, ...], None] = {}
    for rows in combinations([[*map(int, normal)] for normal in normals], dimension - 1):
        basis, nullity = fmpz_mat(dimension - 1, dimension, [entry for row in rows for entry in row]).nullspace()
        if nullity == 1:
            found[hyperplane_of(int(basis[k, 0]) for k in range(dimension))] = None
    return np.array(list(found), object)
