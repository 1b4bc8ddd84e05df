"""Python's side of a walk that records where one class meets the others."""

from collections.abc import Iterator

import numpy as np

from pspace.exact.rationals import Array
from pspace.model.patterns import bit_rows, pack, packed_rows, unpack
from pspace.model.problem import Problem
from pspace.search.kernel import layout
from pspace.search.kernel.arrays import aligned_zeros
from pspace.search.kernel.conversion import Conversion
from pspace.search.kernel.coordinates import cube
from pspace.search.kernel.driver import Driver
from pspace.search.kernel.jit.debug import row_addresses
from pspace.search.kernel.memory import BATCH_BYTES
from pspace.search.kernel.queries import CompiledSearch
from pspace.search.kernel.rounding import RoundedProblem, round_problem
from pspace.search.sections import HALF, RIM, WHOLE, Sections, vertex_names

EXACT_SECONDS = 2e-6  # that exact arithmetic takes for a region, for each weight
COLUMNS = ("section_patterns", "section_walls", "section_sizes", "corner_patterns", "corner_walls", "corner_points")


def whole_walk(problem: Problem, winner: int) -> "SectionWalk | None":
    """For a problem on a box. None if the kernel's proofs do not cover it."""
    rounded = round_problem(problem, cube(problem))
    return SectionWalk(problem, rounded, winner, 0, 1 << problem.neurons) if rounded else None


class SectionWalk(Driver):
    """The problem's condition says that the class `winner` is no worse than each of the others, in order."""

    def __init__(self, problem: Problem, rounded: RoundedProblem, winner: int, start: int, stop: int) -> None:
        super().__init__(problem, rounded)
        self.winner, self._range = winner, CompiledSearch(self, start, stop, lower_dimensional=False)
        self._neurons, self._unproved = problem.network.neurons, list[Array]()
        self._own_bits = pack([(1 << self._neurons) - 1], self._neurons)[0].view(np.uint64)
        numbers = Conversion(rounded.coordinates, problem.hull).wall_numbers(problem.neurons)
        rivals, others = numbers - self._neurons, len(problem.required)
        self._labels = np.select(
            [rivals < 0, rivals < others], [numbers, ~(rivals + (rivals >= winner))], numbers - others
        ).astype(np.int32)
        self._corners, self._points = (
            layout.Corner.allocate(2 * layout.CORNER_ROOM),
            aligned_zeros(2 * layout.CORNER_ROOM, 8),
        )
        self._corners["point"] = row_addresses(self._points)

    def pieces(self) -> Iterator[tuple[Sections, Array] | None]:
        """Polygons, with the packed regions that need exact arithmetic, whose own are ignored. None is a pause."""
        status, search, waiting = layout.CRAMPED, self._range, []
        while search.position < search.stop:
            if status == layout.CRAMPED:
                self._begin()
            self.end_at(search.stop - 1)
            status = self.advance()
            columns = self.memory.take_columns()
            if not self.rounded.precise:
                self._blurred_seconds += EXACT_SECONDS * self.problem.circuit.size * np.count_nonzero(columns[2] == 0)
            if self._is_blurred():  # try these again, with precise forms
                status, columns = layout.CRAMPED, [column[:0] for column in columns]
            waiting.append(columns)
            if status == layout.DONE:
                search.position = search.stop
            elif len(columns[0]):
                search.position = unpack(columns[0][-1], self.problem.neurons) + 1
            if search.position >= search.stop or sum(each[3].nbytes for each in waiting) > BATCH_BYTES:
                yield self._piece(*map(np.concatenate, zip(*waiting, strict=True)))
                waiting = []
            yield None
            if status == layout.CRAMPED:
                self.renew()

    def split(self) -> "SectionWalk | None":
        """Between pieces: give up the largest branch not yet entered, and all after it."""
        search = self._range
        for position in search.branches():
            if search.position < position < search.stop:
                stop, search.stop = search.stop, position
                return SectionWalk(self.problem, self.rounded, self.winner, position, stop)
        return None

    def _begin(self) -> None:
        comparisons = self.problem.domain.where
        for name in COLUMNS:
            self.memory.allocate_column(name, len(comparisons) * layout.MOST_CORNERS)
        self.begin(COLUMNS, pack([self._range.position], self.problem.neurons))
        self.walk.set(corners=self._corners)
        self.skip_below([tuple(-a for a in each.outputs) for each in comparisons], [each.bias for each in comparisons])

    def _judge(self) -> int:
        """A comparison that floats cannot settle may be zero on a side of the domain, which no tie would show."""
        verdict = super()._judge()
        if verdict != layout.BOTH and self.walk["item"] >= self.memory.first_neuron + self._neurons:
            self._unproved.append(packed_rows(np.array([self.memory.bits(self._neurons)], np.uint8)))
        return verdict

    def _plain(self, packed: Array) -> Array:
        """Without the comparisons' bits."""
        return np.asarray(packed.view(np.uint64)[:, : len(self._own_bits)] & self._own_bits).view(np.uint8)

    def _piece(
        self, packed: Array, planes: Array, sizes: Array, positive: Array, walls: Array, points: Array
    ) -> tuple[Sections, Array]:
        unproved, self._unproved = np.concatenate([self._plain(packed[sizes == 0]), *self._unproved]), []
        planes, winners = self._labels[planes], np.full(len(sizes), self.winner)
        kinds, rivals = np.select([planes < 0, planes < self._neurons], [WHOLE, HALF], RIM), ~planes
        if (tied := planes >= 0).any():  # there are two classes, and the region may be either's
            winners[tied] = bit_rows(packed[tied], self._neurons + 1)[:, -1]
            rivals[tied] = 1 - winners[tied]
        labels = [*self._labels[walls.T], np.full(len(walls), ~self.winner, np.int32)]
        labels += [np.repeat(planes, sizes)] * (self.problem.dimension == 3)
        names = vertex_names(self._plain(positive), labels)
        classes = np.column_stack([winners, rivals])
        found = Sections(self._plain(packed), classes, kinds, sizes, self._in_domain(points), names)
        kept = (sizes > 0) & (tied | (rivals > winners))  # an earlier class has reported the others
        return found if kept.all() else found.picked(np.flatnonzero(kept)), unproved

    def _in_domain(self, points: Array) -> Array:
        lows, highs = np.array(self.problem.hull.sides, object).T
        middle, radius, lows, highs = np.array([(lows + highs) / 2, (highs - lows) / 2, lows, highs], float)[..., None]
        own = points.T[1 : self.problem.dimension + 1].copy()
        return np.asarray(np.where(own == 1, highs, np.where(own == -1, lows, own * radius + middle)).T)
