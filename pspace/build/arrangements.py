"""Networks with one region for each cell of a hyperplane arrangement."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pspace.build.chain import check_shape
from pspace.build.hyperplanes import read_hyperplanes
from pspace.exact.matrix import Matrix
from pspace.exact.rationals import Array
from pspace.model.network import Network
from pspace.support.arguments import whole
from pspace.support.errors import InputError, shown


class Family(NamedTuple):
    """The arrangements of one name: their least n, their inputs and number of hyperplanes, and their rows."""

    least: int
    size: Callable[[int], tuple[int, int]]
    rows: Callable[[int], Array]


def _differences(n: int, *offsets: int) -> Array:
    """x_i - x_j = offset, for i < j."""
    unit = np.identity(n + 1, np.int8)
    return np.array([unit[i] - unit[j] - offset * unit[n] for i, j in combinations(range(n), 2) for offset in offsets])


def _corners(n: int) -> Array:
    """The corners of the unit cube, each followed by the constant 0."""
    return np.arange(0, 2 << n, 2)[:, None] >> np.arange(n, -1, -1) & 1


def _powers(n: int) -> int:
    return 1 << min(n, 64)  # far past the limit, and still quick to work out


ARRANGEMENTS = {
    "braid": Family(2, lambda n: (n, n * (n - 1) // 2), lambda n: _differences(n, 0)),
    "shi": Family(2, lambda n: (n, n * (n - 1)), lambda n: _differences(n, 0, 1)),
    "resonance": Family(1, lambda n: (n, _powers(n) - 1), lambda n: _corners(n)[1:]),
    "threshold": Family(0, lambda n: (n + 1, _powers(n)), lambda n: np.insert(_corners(n), 0, 1, axis=1)),
}


def arrangement(hyperplanes: Any, n: int | None = None) -> Network:
    """A network whose regions, under all six definitions, are the cells of an arrangement (Theorem 4.2).

    Give the name of one of the `ARRANGEMENTS` with its `n`, or rows ``(a1, ..., an, b)`` for ``a . x + b = 0``, or a
    file of such rows.

    >>> arrangement("braid", 4), arrangement([[1, 0, 0], [0, 1, "1/2"]])
    (<Network 4-6-1>, <Network 2-2-1>)
    """
    if n is not None or (isinstance(hyperplanes, str) and hyperplanes.isalpha() and not os.path.exists(hyperplanes)):
        hyperplanes = _named(hyperplanes, n)
    elif isinstance(hyperplanes, str | os.PathLike):
        hyperplanes = read_hyperplanes(hyperplanes)
    rows = Matrix.of(hyperplanes)
    count, inputs = rows.shape[0], rows.shape[1] - 1
    if not count or inputs < 1:
        raise InputError("give at least one hyperplane, as its coefficients and then its constant")
    check_shape([inputs, count, 1])
    normals = rows.column_range(0, inputs)
    sloped, leads = np.unique(normals.rows, return_index=True)
    if len(sloped) < count:
        flat = np.setdiff1d(np.arange(count), sloped)[0]
        raise InputError(f"hyperplane {flat + 1} has only zero coefficients; the last number of a row is its constant")
    # With every leading coefficient positive, all neurons are on at (M^n, ..., M) for a large M, as the proof needs.
    oriented = replace(rows, integers=rows.numerators * np.sign(normals.numerators[leads])[rows.rows])
    biases = oriented.column_range(inputs, inputs + 1).dense()[:, 0]
    return Network.from_layers([(oriented.column_range(0, inputs), biases), (np.ones((1, count), int), [0])])


def _named(name: object, n: object) -> Array:
    family = ARRANGEMENTS.get(str(name).lower())
    if family is None:
        raise InputError(
            f"there is no arrangement {shown(name)}; choose from {', '.join(ARRANGEMENTS)}, or give a file alone"
        )
    if n is None:
        raise InputError(f"the {name} arrangement needs its order n, such as 4")
    order = whole(n, f"n for the {name} arrangement", family.least)
    check_shape([*family.size(order), 1])
    return family.rows(order)
