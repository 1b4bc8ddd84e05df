"""The unit ball of the norm 1 or inf, cut down to a slice."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from gmpy2 import mpq

import pspace

MOST_VERTICES = 20_000
MOST_WORK = 20_000_000  # vertices times inputs


def ball_vertices(directions: Any, norm: str) -> Any:
    """The vertices u of the set where ``u @ directions`` has at most that norm. Of two opposite ones there is one."""
    dimension, normals = len(directions), _longest_on_each_line(directions.T)
    lines = len(normals)
    most = math.comb(lines, dimension - 1) if norm == "1" else _most_vertices(2 * lines, dimension) // 2
    if most > MOST_VERTICES or most * directions.shape[1] > MOST_WORK:
        raise pspace.DomainError(
            f"on this slice of {dimension} dimensions through {directions.shape[1]:,} inputs, the unit ball of the "
            f"norm {norm} has too many vertices, up to {2 * most:,}; choose the norm 2, or a slice of fewer dimensions"
        )
    return np.array(_where_inputs_vanish(directions, normals) if norm == "1" else _of_slabs(normals), object)


def _longest_on_each_line(columns: Any) -> list[tuple[mpq, ...]]:
    longest: dict[tuple[mpq, ...], mpq] = {}
    for column in columns:
        first = next(filter(None, column))
        line = tuple(column / first)
        longest[line] = max(longest.get(line, mpq(0)), abs(first))
    return [tuple(entry * length for entry in line) for line, length in longest.items()]


def _most_vertices(facets: int, dimension: int) -> int:
    """McMullen's upper bound theorem."""
    half, rest = dimension // 2, (dimension + 1) // 2
    return math.comb(facets - rest, half) + math.comb(facets - half - 1, rest - 1)


def _where_inputs_vanish(directions: Any, normals: list[tuple[mpq, ...]]) -> list[Any]:
    """The norm 1 is linear between the hyperplanes where an input is zero, so a vertex is where those meet."""
    from flint import fmpz_mat

    dimension, (whole, scale) = len(directions), _integers(directions)
    found: dict[tuple[mpq, ...], None] = {}
    for rows in combinations([_integers(np.array(normal))[0].tolist() for normal in normals], dimension - 1):
        basis, nullity = fmpz_mat(dimension - 1, dimension, [entry for row in rows for entry in row]).nullspace()
        if nullity == 1:
            line = np.array([int(basis[k, 0]) for k in range(dimension)], object)
            line *= 1 if next(filter(None, line)) > 0 else -1
            found[tuple(line * mpq(scale, abs(line @ whole).sum()))] = None
    return list(found)


def _of_slabs(normals: list[tuple[mpq, ...]]) -> list[Any]:
    """The ball of the norm inf is a polyhedron, and so the only region of a network with no neurons."""
    dimension, rows = len(normals[0]), np.array(normals, object)
    ball = pspace.polyhedron(np.concatenate([rows, -rows]), [1] * (2 * len(rows)))
    (region,) = pspace.regions(pspace.Network.from_layers([([[0] * dimension], [0])]), domain=ball, engine="reference")
    return [vertex for vertex in region.vertices if next(filter(None, vertex)) > 0]


def _integers(numbers: Any) -> tuple[Any, int]:
    """Their numerators over a common denominator, and that."""
    scale = math.lcm(*{int(number.denominator) for number in numbers.flat})
    return np.frompyfunc(int, 1, 1)(numbers * scale), scale
