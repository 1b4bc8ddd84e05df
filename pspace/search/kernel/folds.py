"""The stand-ins of a large network, from `pspace.search.folding`, and the kernel on each of them.

They make a tree. One that is not whole has a few regions, each of which is the cell of a further stand-in.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pspace.exact.enclosure import Enclosure
from pspace.exact.rationals import Array, Vector
from pspace.exact.vertices import DoubleDescription
from pspace.model.patterns import bits_of, pack, unpack
from pspace.model.problem import Problem
from pspace.search.facets import exact_masks
from pspace.search.folding.budget import CACHE_SHARE, room
from pspace.search.folding.fold import FEW_DIMENSIONS, Folder
from pspace.search.folding.stand_in import StandIn, StandInSearch
from pspace.search.kernel import walk
from pspace.search.kernel.coordinates import cube, domain_rows, reduced
from pspace.search.kernel.geometry import Geometry
from pspace.search.kernel.queries import CompiledSearch, Kernel
from pspace.search.kernel.rounding import RoundedProblem, round_problem
from pspace.search.polytopes import Polytopes
from pspace.search.reference import Search
from pspace.support.blas import one_thread
from pspace.support.notes import warn

T = TypeVar("T")

WEIGHT_BYTES = 32  # of a stand-in, in all its forms
LEAST_CHANCE = 0.1  # what a cell's share of the volume is raised by for a probe, in even shares


class Fold(NamedTuple):
    """The stand-in for the cell of the positions from `start` up to `stop`, which lies in the hull of `points`."""

    start: int
    stop: int
    points: Enclosure
    stand_in: StandIn
    rounded: RoundedProblem
    seconds: float  # that it took to make

    @property
    def size(self) -> int:
        """Its memory, in about that of one weight."""
        neurons, fixed = self.stand_in.neurons, self.stand_in.places.fixed
        return 1000 + neurons * (neurons + self.rounded.outputs + self.stand_in.dimension) + len(fixed) // 8

    def within(self, start: int, stop: int) -> tuple[int, int]:
        """The range of the stand-in's positions that lead to those of this cell in some range."""
        places, start, stop = self.stand_in.places, max(start, self.start), min(stop, self.stop)
        return places.ceiling(start >> places.free << places.free), places.ceiling(stop)


class Recent(Generic[T]):
    """What was made for the last few keys."""

    def __init__(self) -> None:
        self._items, self._size = OrderedDict[Hashable, tuple[T, int]](), 0

    def recalled(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        if key not in self._items:
            self._items[key] = (made := make()), size(made)
            self._size += self._items[key][1]
        self._items.move_to_end(key)
        while self._size * WEIGHT_BYTES > CACHE_SHARE * room() and len(self._items) > 1:
            self._size -= self._items.popitem(last=False)[1][1]
        return self._items[key][0]


class Folds:
    """The recent folds of one problem, which all its kernels share. A fold is None if floats cannot hold it."""

    def __init__(self, problem: Problem) -> None:
        self._folder, self._lock = Folder(problem), threading.Lock()
        self._recent = Recent[Fold | None]()
        self.seconds = 0.0  # spent on folds so far
        self.guesses: list[float] = []  # of the seconds that all folds below the root take, one from each probe
        self.root = self._made(0, 0, self._folder.cube.points)
        if self.root and not self.root.stand_in.is_whole and self._folder.is_cramped:
            warn(
                "each fold of this network has room for few neurons, which is far slower; a larger --memory would help"
            )

    def below(self, kernel: "StandInKernel", position: int, *, is_proper: bool) -> Fold | None:
        """That of one of the regions of a stand-in that is not whole."""
        places = kernel.problem.places

        def make() -> Fold | None:
            return self._made(*key, kernel.corners(position) if is_proper else kernel.fold.points)

        key = places.position(position), places.end
        with self._lock:  # two threads would often want the same
            return self._recent.recalled(key, make, lambda fold: fold.size if fold else 0)

    def _made(self, start: int, decided: int, points: Enclosure) -> Fold | None:
        began = time.monotonic()
        with suppress(OverflowError), one_thread():
            stand_in = self._folder.fold(points, decided)
            if not (stand_in.is_whole or stand_in.dimension <= FEW_DIMENSIONS):
                return None
            fewer = reduced(stand_in, whole) if (whole := cube(stand_in)).is_wide else None
            if rounded := (fewer and round_problem(stand_in, fewer)) or round_problem(stand_in, whole):
                stop, seconds = start + (1 << len(stand_in.places.fixed) - decided), time.monotonic() - began
                self.seconds += seconds
                return Fold(start, stop, points, stand_in, rounded, seconds)
        return None


def prepare(problem: Problem) -> Folds | None:
    """Fold on the whole domain, and load the walk. None if folding does not help."""
    with suppress(OverflowError):
        if (folds := Folds(problem)).root:
            walk.compiled_walk(folds.root.rounded.coordinates.compiled_size)
            return folds
    return None


class StandInGeometry(Geometry):
    """It takes a stand-in's patterns, but the neurons and walls have their numbers in the whole network."""

    _problem: StandIn

    def forms(self, packed: Array, rows: Array, nodes: Array) -> Enclosure:
        """It abstains on neurons that the stand-in does not keep."""
        stand_in, found = self._problem, Enclosure.unknown(len(rows), self._problem.dimension + 1)
        numbers = stand_in.own_numbers(nodes)
        kept = numbers >= 0
        found[kept] = super().forms(packed, rows[kept], numbers[kept]) + stand_in.output_errors(numbers[kept])
        return found

    def grazed(self, packed: Array) -> Array:
        """What a stand-in leaves out is zero nowhere or everywhere, or is a later copy, unless it is a shadow."""
        places = self._problem.places
        return super().grazed(packed) if (places.numbers[places.shadows[1]] < 0).all() else np.ones(len(packed), bool)

    def maxima(self, packed: Array, outputs: Vector, form: Vector) -> Enclosure:
        doubts = self._problem.doubts[self._problem.neurons :]
        return super().maxima(packed, outputs, form) + Enclosure(0 * doubts, doubts) @ np.array(outputs, object)

    def polytopes(self, packed: Array, *, vertices: bool) -> tuple[Polytopes, Array] | None:
        if answer := super().polytopes(packed, vertices=vertices):
            (found, proved), stand_in = answer, self._problem
            sides = found.walls - stand_in.neurons - stand_in.extra_walls + len(stand_in.places.fixed)
            inner = stand_in.places.firsts.take(found.walls, mode="clip")
            found.walls[:] = np.where(found.walls < stand_in.neurons, inner, sides)
            owners = np.repeat(np.arange(len(packed)), found.facet_counts)
            proved[owners[1:][(np.diff(found.walls) < 0) & (np.diff(owners) == 0)]] = False  # they must rise
        return answer

    def agreements(self, packed: Array, asked: Array, functions: Array) -> tuple[Array, Array]:
        """Rounded weights cannot show that two functions are equal."""
        return np.zeros(len(asked), bool), np.zeros(len(asked), bool)


class StandInKernel(Kernel):
    problem: StandIn
    geometry_type = StandInGeometry

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold.stand_in, fold.rounded)
        self.fold = fold
        self._cells: dict[bool, list[tuple[int, bool]]] = {}

    def regions(self, search: CompiledSearch) -> Iterator[tuple[Array, Array, int]]:
        """The `pieces` of one of its searches as packed regions and dimensions, with the position that they reach."""
        for piece in search.pieces():
            if not isinstance(piece, Search):
                yield *piece, search.position
                continue
            rim = StandInSearch(self.problem, piece.start, piece.stop, lower_dimensional=True, root=piece.stack[0])
            for step in rim.steps():
                positions, dimensions = zip(step, strict=True) if step else ((), ())
                yield pack(positions, self.problem.neurons), np.array(dimensions, np.int32), rim.position
                rim.stop = min(rim.stop, search.stop)

    def facets(self, packed: Array) -> Iterator[tuple[Array, Array, Array]]:
        """With masks of the whole network. What the walk cannot prove is done exactly, on the few neurons."""
        places, neurons = self.problem.places, self.problem.neurons
        for owners, masks, unproved in super().facets(packed):
            yield owners, places.masks(masks, packed[owners]), unproved[:0]
            for row in unproved.tolist():
                masks = pack(exact_masks(self.problem, bits_of(unpack(packed[row], neurons), neurons)), neurons)
                yield (owners := np.full(len(masks), row)), places.masks(masks, packed[owners]), unproved[:0]

    def cells(self, *, lower_dimensional: bool) -> list[tuple[int, bool]]:
        """The position of each of its regions in the fold's cell, and whether it is proper."""
        if lower_dimensional not in self._cells:
            search = self.search(*self.fold.within(0, self.fold.stop), lower_dimensional=lower_dimensional)
            self._cells[lower_dimensional] = [
                (unpack(row, self.problem.neurons), dimension == self.problem.dimension)
                for packed, dimensions, _ in self.regions(search)
                for row, dimension in zip(packed, dimensions.tolist(), strict=True)
            ]
        return self._cells[lower_dimensional]

    @cached_property
    def chances(self) -> Array:
        """With which a probe takes each proper cell. A cell's regions are nearly in proportion to its volume."""
        packed = pack([position for position, _ in self.cells(lower_dimensional=False)], self.problem.neurons)
        found = next((geometry.polytopes(packed, vertices=False) for geometry in self.geometries()), None)
        volumes = np.nan_to_num(found[0].volumes.values, posinf=0).clip(0) if found else np.zeros(len(packed))
        shares: Array = volumes / (volumes.sum() or 1) + LEAST_CHANCE / len(packed)
        return shares / float(shares.sum())

    def corners(self, position: int) -> Enclosure:
        """The vertices of a proper region, in the fold's first columns."""
        problem, packed = self.problem, pack([position], self.problem.neurons)
        answers = (Geometry.polytopes(geometry, packed, vertices=True) for geometry in self.geometries())
        vertices = next((found[0].vertices for found in answers if found and found[1].all()), None)
        if vertices is None:
            sides = np.concatenate(domain_rows(problem.hull)).tolist()
            shape = DoubleDescription([*sides, *problem.walls(bits_of(position, problem.neurons))], problem.dimension)
            vertices = Enclosure.of(np.array(shape.vertices, object))
        to_columns = problem.to_columns.dense().T
        corners: Enclosure = vertices @ to_columns[:-1] + to_columns[-1]
        return corners

    def has_regions(self, packed: Array) -> bool:
        """Whether distinct patterns in order are all those of proper regions, whatever the condition."""
        try:
            return all(self._unconditioned.visit(packed, ("codimensions",)))
        except ValueError:
            return False

    @cached_property
    def _unconditioned(self) -> "StandInKernel":
        return StandInKernel(self.fold._replace(rounded=replace(self.rounded, required=())))
