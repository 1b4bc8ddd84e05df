"""The proofs of counting without listing, emulated, against exact arithmetic. Rows are moved, and primes are small."""

import math
import random
from collections import Counter
from itertools import islice, product

import numpy as np
import pytest
from emulator import Emulator, pointer_to
from gmpy2 import mpq
from kernel_harness import exact
from networks import random_layers, random_network

import pspace
from pspace.geometry.stream import Stream
from pspace.model.patterns import position_of
from pspace.model.problem import Problem
from pspace.search.arrangement import Arrangement
from pspace.search.kernel.counting import cells, flat_memory, flats
from pspace.search.kernel.counting.cell_memory import CellMemory
from pspace.search.kernel.counting.layout import CellCounter, FlatCounter
from pspace.search.kernel.residues import tie_primes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CUBE = pspace.box([(-1, 1)])
ERROR = 1e-8


def layer_of(rows):
    return pspace.Network.from_layers(
        [([row[:-1] for row in rows], [row[-1] for row in rows]), ([[1] * len(rows)], [0])]
    )


def listed(problem, start=0, stop=None, **settings):
    return sum(map(len, Stream(problem, start, stop, **settings)))


class Cell:
    """The counter on the top cell of a paused walk."""

    def __init__(self, state, routines):
        self.state, self.routines, self.memory = state, routines, CellMemory(state.driver.memory)
        self.c = pointer_to(CellCounter)(self.memory.counter.memory.ctypes.data)

    @classmethod
    def root(cls, kernel, routines, rows):
        state = kernel.start(Problem(layer_of(rows), CUBE, "reference"))
        state.routines.enter_layer(state.w, state.cell)
        return cls(state, routines)

    def count(self):
        """Or None."""
        self.c.last_try, self.c.credit = -1, 1
        self.routines.count_top_cell(self.c)
        return self.memory.take()[0] or None

    def move_rows(self, generator, error):
        """Put the queued rows as far from the true forms as a larger error bound allows."""
        w = self.state.w
        for item in self.state.open_items:
            true = self.state.truth(2 * item)
            row = (true / sum(abs(true))).astype(float)
            row[generator.choice([0, generator.randrange(w.size)])] += generator.choice([-0.99, 0.99]) * error
            (w.rows + 2 * item * w.pitch).write([*row, -error])


@pytest.fixture(params=["unfused", "fused"])
def routines(request):
    return Emulator(cells.count_top_cell, fused=request.param == "fused")


@pytest.fixture
def plain_routines():
    return Emulator(cells.count_top_cell, fused=False)


@pytest.mark.parametrize("moved", [False, True])
def test_the_margin_covers_any_pivots(plain_kernel, routines, moved):
    """At a true point, each row is within half the margin of its form, if the columns have their own true values."""
    generator, checked = random.Random(0), 0
    for _ in range(12):
        rows = [[generator.uniform(-1, 1) for _ in range(3)] + [generator.uniform(-0.2, 0.2)] for _ in range(4)]
        rows[1] = [a + generator.uniform(-1, 1) * 10 ** -generator.uniform(1, 5) for a in rows[0]]
        cell = Cell.root(plain_kernel, routines, rows)
        c, t, w = cell.c, cell.c.tableaux, cell.state.w
        if moved:
            cell.move_rows(generator, ERROR)
        routines.load_cell(c, t, cell.state.cell)
        point = exact([1.0, *(generator.choice([-1.0, 1.0]) for _ in range(3))])
        values = {k - 1: 1 + point[k] for k in range(1, 4)}
        for place, item in zip(t.candidates.read(t.count), c.items.read(t.count), strict=True):
            true, row = cell.state.truth(2 * item), exact((w.rows + 2 * item * w.pitch).read(5))
            own = true / sum(abs(true)) if moved else cell.state.true_row(2 * item)
            values[place] = own @ point / sum(abs(row)) * exact([routines.LARGEST_FORM])[0]
        owners, (first, second) = {k: k - 1 for k in range(1, 4)}, t.candidates.read(2)
        twins = [
            place
            for place, item in zip(t.candidates.read(4), c.items.read(4), strict=True)
            if item < w.first_neuron + 2
        ]
        for place, column in [(twins[0], 1), (twins[1], 2), (0, 1), (1, 2), (first, 3), (second, 1)]:
            if place in owners.values():
                continue
            routines.pivot(c, t, t, place, column, 0.0)
            if generator.random() < 0.5:
                routines.measure_norm(c, t)
            owners[column], margin = place, routines.margin_of(t)
            columns = [1, *(values[owners[k]] - exact([t.table[owners[k]]])[0] for k in range(1, 4))]
            for row, value in values.items() if margin < math.inf else ():
                assert abs(exact((t.table + row).read(4, 4)) @ columns - value) <= exact([margin])[0] / 2
                checked += 1
    assert checked > 200


def test_a_zero_pivot_ends_all_proofs(plain_kernel, plain_routines):
    cell = Cell.root(plain_kernel, plain_routines, [[1, 0, 0, 0], [2, 0, 0, 1]])
    c, t = cell.c, cell.c.tableaux
    plain_routines.load_cell(c, t, cell.state.cell)
    t.end = 0  # so that no other row shows it
    plain_routines.pivot(c, t, t, t.candidates[0], 2, 0.0)
    assert plain_routines.margin_of(t) == math.inf


def near_ties(shift):
    """Arrangements in a cube, each of which would have just one tie without the shift."""
    yield [[4, 2, -1], [12, -1, -3], [4, 1, shift - 1]]  # three lines through a point
    for a, b in product([-1, 1], repeat=2):
        yield [[a, b, -2 + shift], [1, 3, mpq(1, 3)]]  # a line through a corner
        yield [[a, 2 * b, 3 * a, -6 + shift], [1, 3, 1, mpq(1, 3)]]  # a plane through one
        for slope in mpq(1, 3), 3, 300:
            yield [[slope * a, b, -slope + shift], [-a, 2 * b, 1]]  # two lines that meet on a side
            yield [[b, slope * a, -slope + shift], [2 * b, -a, 1]]
        yield [[a, b * mpq(1, 300), -1 + mpq(1, 600) + shift], [a * mpq(1, 100), 2 * b, -1 - mpq(1, 100)]]
        yield [[0, b, 0], [a * mpq(1, 300), b, -mpq(1, 300) + shift]]  # at a narrow angle
        yield [[a, b * mpq(1, 300), -1 + shift], [0, b, 0]]  # nearly along the side
        yield [[a * mpq(1, 300), b, -1 - mpq(1, 300) + shift]]  # nearly along a side, and through its corner


def test_a_near_tie_within_the_error_is_never_miscounted(plain_kernel, plain_routines):
    generator, outcomes = random.Random(0), Counter()
    for shift in mpq(-1, 10**11), 0, mpq(1, 10**11), mpq(1, 10**4):
        for rows in near_ties(shift):
            cell = Cell.root(plain_kernel, plain_routines, rows)
            truth = listed(cell.state.problem)
            for _ in range(4 if cell.state.open_items else 0):
                cell.move_rows(generator, ERROR if shift < 1e-5 else 1e-13)
                found = cell.count()
                assert found in (None, truth), rows
                outcomes[shift > 1e-5, found is None] += 1
    assert outcomes[True, False] > 0.9 * (outcomes[True, False] + outcomes[True, True])
    assert outcomes[False, True] > 300


def test_exactly_tied_rows_are_not_counted_as_independent(plain_kernel, plain_routines):
    rows = [[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [0, 0, 3, 1]]
    cell = Cell.root(plain_kernel, plain_routines, rows)
    cell.state.cell.witness.write([1.0, 0.0, 0.0, 0.0])
    assert cell.count() is None


def test_opposite_twins_are_one_hyperplane_unless_faces_are_wanted(plain_kernel, plain_routines):
    cell = Cell.root(plain_kernel, plain_routines, [[3, 1, 1], [-3, -1, -1]])
    cell.state.w.residues.twins[2 * cell.state.w.first_neuron + 1] = 2 * cell.state.w.first_neuron
    assert cell.count() == 2
    cell.state.w.lower_dimensional = 1
    assert cell.count() is None


def test_a_cell_that_is_partly_out_of_range_is_not_counted(plain_kernel, plain_routines):
    cell = Cell.root(plain_kernel, plain_routines, [[3, 1, 1], [1, -3, 1]])
    assert cell.count() == 4
    cell.state.driver.end_at(2)
    assert cell.count() is None


@pytest.mark.parametrize(("shape", "domain"), [((4, 4, 7, 1), CUBE), ((3, 4, 7, 1), None)], ids=["cube", "chart"])
def test_each_cell_of_a_walk_has_the_regions_that_are_listed(plain_kernel, plain_routines, shape, domain):
    problem, counted = Problem(random_network(shape, 3), domain, "reference"), 0
    positions = [
        position_of(region.pattern) for region in pspace.regions(problem.network, domain=domain, engine="reference")
    ]
    for state in islice(plain_kernel.states(problem), 0, 200):
        if state.cell.layer == 1 and len(state.open_items) > 2:
            length = state.open_items[0] - state.w.first_neuron
            prefix, found = position_of(state.bits[:length]), Cell(state, plain_routines).count()
            assert found in (None, sum(position >> (problem.neurons - length) == prefix for position in positions))
            counted += found is not None
    assert counted > 8


def test_sets_that_miss_exclude_only_those_that_hold_them(plain_kernel, plain_routines):
    weights, biases = random_layers((5, 10, 1), 0)[0]
    cell = Cell.root(plain_kernel, plain_routines, np.column_stack([weights, 2 * biases]).tolist())
    assert cell.count() == listed(cell.state.problem)


@pytest.fixture
def count_flats(monkeypatch):
    """The emulated count of some rows, and the exact one."""
    routines = Emulator(flats.advance, fused=False)

    def emulated(address, begins):
        a = pointer_to(FlatCounter)(address)
        if begins:
            routines.enter(a)
        return routines.advance(a)

    def count(rows):
        arrangement = Arrangement(Problem(layer_of(rows)))
        counter, position, total = flat_memory.compiled_flats(arrangement), 0, 0
        while position < arrangement.end:
            found, position = counter.step(position, arrangement.end) or next(
                arrangement.sets(position, arrangement.end)
            )
            total += found
        return total, sum(found for found, _ in arrangement.sets(0, arrangement.end))

    monkeypatch.setattr(flats, "count_flats", emulated)
    return count


def test_hyperplanes_that_only_look_tied_modulo_many_primes_are_distinct(count_flats):
    """Three lines through a point, but for a multiple of the counter's own prime and of its first four others."""
    nudge = 8191 * math.prod(tie_primes(4).tolist())
    tied = [[1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 2, 1]]
    assert count_flats(tied) == (10, 10)
    for index in range(3):
        assert count_flats([[*row[:2], row[2] + nudge * (k == index)] for k, row in enumerate(tied)]) == (11, 11)


def test_a_prime_that_is_unlucky_on_a_plane_is_replaced(count_flats):
    generator = np.random.default_rng(0)
    for _ in range(12):
        rows = generator.integers(-2, 3, (6, 4))
        rows[4] = rows[5] + rows[3] + 8191 * rows[2]
        found, truth = count_flats(rows.tolist())
        assert found == truth


@pytest.mark.parametrize(("inputs", "neurons", "largest"), [(2, 9, 9), (3, 8, 4), (3, 14, 1), (4, 8, 1), (5, 8, 1)])
def test_the_count_is_right_with_small_primes(count_flats, monkeypatch, inputs, neurons, largest):
    generator = np.random.default_rng(inputs)
    for bits in 3, 4, 5, 6, 13:
        monkeypatch.setattr(flat_memory, "MOST_PRIME_BITS", bits)
        for _ in range(3):
            found, truth = count_flats(generator.integers(-largest, largest + 1, (neurons, inputs + 1)).tolist())
            assert found == truth
