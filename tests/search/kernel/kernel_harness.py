"""All that the tests of the proofs know of the kernel's insides: its routines, its memory, and the exact truth.

Exact forms are object arrays in the kernel's homogeneous coordinates, so every exact cell is a cone.
"""

from functools import cached_property
from types import SimpleNamespace

import numpy as np
from emulator import Emulator, Floats, pointer_to
from gmpy2 import mpq

from pspace.exact.simplex import Polyhedron
from pspace.model.patterns import pack
from pspace.search.kernel import coordinates, layout, memory, modular, queries, walk
from pspace.search.kernel.coordinates import coordinates_of
from pspace.search.kernel.driver import Driver
from pspace.search.kernel.geometry import Geometry
from pspace.search.kernel.jit.machine import STRIP
from pspace.search.kernel.residues import IntegerForms
from pspace.search.kernel.rounding import round_problem

BOTH, UNKNOWN = layout.BOTH, layout.UNKNOWN


def exact(floats):
    """Subnormals too, in any mode of the processor. NaN and infinity fail the test."""
    values = []
    for bits in np.array(floats, float).view(np.int64).tolist():
        power, digits = bits >> 52 & 2047, bits & (2**52 - 1)
        assert power < 2047, "not a finite number"
        values.append((-1 if bits < 0 else 1) * (digits + (2**52 if power else 0)) * mpq(2) ** (max(power, 1) - 1075))
    return np.array(values, object)


def norm(form):
    return sum(abs(form))


class Kernel:
    """The kernel as Python, which every walk then uses, unless `compiled`. Its routines are named here alone."""

    def __init__(self, monkeypatch, *, fused=False, compiled=False):
        self.routines = routines = Emulator(walk.advance, fused=fused)
        self._monkeypatch, deserves_box = monkeypatch, routines.deserves_box
        routines.deserves_box = lambda w, cell, questions: deserves_box(w, cell, 10**4 * questions)  # small cells too
        last_is_dependent = routines.last_is_dependent

        def with_filled_lines(w, lines, count, group):
            for line in lines.read(count):
                stamp, groups = (w.residues.stamps + 2 * line).read(2)
                assert (stamp, True) == (routines.stamp_of(w, line), group < groups)
            return last_is_dependent(w, lines, count, group)

        routines.last_is_dependent = with_filled_lines
        if not compiled:
            as_walk = pointer_to(layout.Walk)
            for module in (walk, memory):
                monkeypatch.setattr(module, "compiled_walk", lambda size: lambda at: routines.advance(as_walk(at)))

    def start(self, problem, *, precise=False):
        """The state at the root, or None if the kernel declines the problem."""
        chosen = coordinates_of(problem)
        rounded = chosen and round_problem(problem, chosen, precise=precise)
        if rounded and chosen.is_wide:
            rounded = queries.prepare(problem)
        if not rounded:
            return None
        driver = Driver(problem, rounded)
        driver._is_blurred = lambda: False  # which depends on the clock
        driver.begin(("patterns",), pack([0], problem.neurons))
        return State(self.routines, driver)

    def states(self, problem, *, faces=False):
        """The states of a whole walk, after each decision."""
        driver = self.start(problem).driver
        driver.walk.set(lower_dimensional=faces)
        while True:
            driver.effort = 1
            with self._monkeypatch.context() as patch:  # or the clock decides whether an exact answer's state is seen
                patch.setattr("pspace.search.kernel.driver.SLICE_SECONDS", 0.0)
                status = driver.advance()
            assert status != layout.CRAMPED
            if status == layout.DONE or driver.walk["top"] < 0:
                return
            yield State(self.routines, driver)

    def mislead(self, generator):
        """From now on, spoil what the simplex and Newton's method suggest. Zeros stay, as they are structure."""
        routines = self.routines
        descend, locate = routines.descend, routines.locate
        project, take_step = routines.project, routines.take_step

        def spoil(pointer, count, step=1):
            if generator.random() < 0.3:
                pointer.write([x * generator.uniform(-1, 3) for x in pointer.read(count, step)], step)

        def misled_descend(w, cell, lane, side, floor):
            edge = descend(w, cell, lane, side, floor) if generator.random() < 0.8 else (routines.AT_OPTIMUM, 0.0)
            spoil(cell.table + lane, w.size, 4)
            return edge

        def misled_locate(w, cell, vertex, column, step, point):
            locate(w, cell, vertex, column, step, point)
            spoil(point, w.size)

        def misled_project(w, margin, point):
            found = project(w, margin, point)
            spoil(point, w.size)
            spoil(w.projection.trial, w.projection.count)
            return found or generator.random() < 0.5

        def misled_step(w, need):
            share = take_step(w, need)
            spoil(w.zonotope.preimage, w.zonotope.count)
            return share

        routines.descend, routines.locate, routines.ITERATIONS = misled_descend, misled_locate, 6
        routines.project, routines.take_step = misled_project, misled_step

    def see_every_tie_as_a_cut(self):
        """As a dictionary does that has gathered much rounding."""
        self.routines.NOISE = -1e-9

    def see_no_wall_as_thin(self):
        self.routines.THIN = -np.inf

    def offer_every_face(self, witness):
        accept_witness = self.routines.accept_witness

        def offered(w, cell, point):
            point.write(witness)
            return accept_witness(w, cell, point)

        self.routines.accept_witness = offered

    def abstain_at_random(self, generator):
        """Leave some verdicts and some faces to the exact simplex."""
        routines = self.routines
        decided, pin_item = routines.decide, routines.pin_item

        def decide(w, cell, lane, item):
            finding, column = decided(w, cell, lane, item)
            return finding if finding[0] == BOTH or generator.random() < 0.6 else routines.untied(UNKNOWN), column

        routines.decide = decide
        routines.pin_item = lambda *given: pin_item(*given) if generator.random() < 0.7 else UNKNOWN

    def renew_guards_at_every_cut(self):
        self.routines.deserves_guards = lambda w, cell: cell.layer + (w.comparisons > 0) < w.depth

    def watch_relaxations(self, generator, before_activation, after_activation, after_rows):
        """Call some checks in the course of each relaxation. Returns the list to which each `Relaxed` is added."""
        routines, cells, start = self.routines, [], self.start
        renew_guards, activate, write_bounds = routines.renew_guards, routines.activate, routines.write_bounds

        def watched_start(problem):
            self.driver = (state := start(problem)).driver
            return state

        def watched_renewal(w, cell):
            cells.append(Relaxed(routines, self.driver, generator))
            renew_guards(w, cell)

        def watched_activation(w, index, count):
            nodes = range((w.layers + index).first, (w.layers + index).first + (w.layers + index).width)
            before_activation(cells[-1], nodes)
            count = activate(w, index, count)
            after_activation(cells[-1], nodes)
            return count

        def watched_rows(w, cell, node, item):
            write_bounds(w, cell, node, item)
            after_rows(cells[-1], node, item)

        self.renew_guards_at_every_cut()
        self.start, routines.renew_guards = watched_start, watched_renewal
        routines.activate, routines.write_bounds = watched_activation, watched_rows
        return cells

    def prove_no_ties(self):
        self.routines.is_tie = lambda w, cell, columns, count, wall, sign: False

    def call_every_box_wide(self):
        self._monkeypatch.setattr(coordinates, "LEAST_WIDE", 0)

    def call_every_size_wide(self):
        self.routines.WIDE = 0

    def with_slack(self, error, size, slack):
        return self.routines.with_slack(np.full(4, error), np.full(4, size), slack)[0]


def emulate_crossing(monkeypatch):
    """An `Evaluator` then compiles nothing, and has only its `across`."""
    cross = Emulator(modular._cross.py_func, fused=False)
    cross.leading_zeros = lambda word: 64 - int(word).bit_length()
    monkeypatch.setattr(modular, "_cross", cross._cross)
    monkeypatch.setattr(modular, "_evaluate", lambda *given: None)


class State:
    """A paused walk and its top cell."""

    def __init__(self, routines, driver):
        self.routines, self.driver, self.problem, self.rounded = routines, driver, driver.problem, driver.rounded
        self.w = w = pointer_to(layout.Walk)(driver.walk.memory.ctypes.data)
        self.cell, self.size, self.coordinates = w.cells + w.top, w.size, driver.rounded.coordinates
        self.always, self._spare = 2 * w.size, np.zeros(w.pitch)

    # What the kernel holds.

    @property
    def bits(self):
        return self.driver.memory.bits(self.problem.neurons)

    @property
    def entered(self):
        """The neurons whose forms are known."""
        layer = self.w.layers + self.cell.layer
        return range(layer.first + layer.width if self.cell.layer >= 0 else 0)

    @property
    def open_items(self):
        return (self.w.queue + self.cell.next).read(self.cell.end - self.cell.next)

    @property
    def open_walls(self):
        """Both walls of each undecided neuron that reads no unopened coordinate."""
        items = [item for item in self.open_items if item >= self.w.first_neuron]
        return [2 * k + side for k in items for side in (0, 1) if not self.truth(2 * k)[self.cell.opened :].any()]

    def zero_walls(self):
        """Both walls of the first neuron without terms. A walk asks about such a form only as a gap."""
        for neuron in self.entered:
            if not self.form(neuron)[1]:
                self.routines.write_rows(self.w, neuron)
                return [2 * (self.w.first_neuron + neuron) + side for side in (0, 1)]
        return []

    @property
    def listed_walls(self):
        return [self.routines.listed_wall(self.w, self.cell, index)[0] for index in range(self.cell.rows)]

    @property
    def kept_walls(self):
        own = range(2, self.always)
        if not self.coordinates.is_box:
            own = [2 * k + int(self.cell.orthant[k] < 0) for k in range(self.cell.opened)]
        return [*own, *(wall for wall in self.listed_walls if wall != self.always)]

    @property
    def pinned_walls(self):
        return [self.cell.columns[j] for j in range(1, self.size) if self.cell.pinned >> j & 1]

    @property
    def flat_walls(self):
        """Those of a face that are marked as constant, with the other side for a box's."""
        indices = range(1, self.size + self.cell.rows) if self.cell.pinned else ()  # another cell may have no table
        walls = [
            self.routines.variable(self.w, self.cell, k) for k in indices if self.routines.is_flat(self.w, self.cell, k)
        ]
        return walls + [wall ^ 1 for wall in walls if self.coordinates.is_box and wall < self.always]

    @property
    def far_rows(self):
        return list(range(2 * self.w.first_far_row, 2 * self.w.first_neuron, 2))

    @property
    def decided_walls(self):
        first, bits, undecided = self.w.first_neuron, self.bits, self.open_items
        walls = [
            *range(self.always + 2, 2 * self.w.first_far_row, 2),
            *(2 * (first + k) + 1 - bits[k] for k in self.entered),
        ]
        return [wall for wall in walls if wall // 2 not in undecided]

    @property
    def walls_with_rows(self):
        walls = [*range(2 * self.coordinates.is_box, self.always), *range(self.always + 2, 2 * self.w.first_neuron)]
        return walls + [2 * item + side for item in self.open_items for side in (0, 1)]

    @property
    def witness(self):
        return self.cell.witness.read(self.size)

    @property
    def box(self):
        middle, radius = exact(self.cell.middle.read(self.size)), exact(self.cell.radius.read(self.size))
        return list(zip(middle - radius, middle + radius, strict=True))[: self.cell.opened]

    def row(self, wall):
        """A wall's float form and its error bound."""
        row = exact((self.w.rows + wall * self.w.pitch).read(self.size + 1))
        return row[:-1], -row[-1]

    def form(self, neuron):
        """A neuron's float form and its error bound."""
        found = exact((self.w.layers.forms + self.w.places[neuron]).read(self.size + 1, 8))
        return found[:-1], found[-1]

    def error_of(self, neuron):
        return (self.w.layers.forms + self.w.places[neuron])[8 * self.size]

    def form_in_limbs(self, neuron):
        """The same in fixed point, unless the neuron has no limbs or has outgrown them."""
        layer = self.w.layers + self.w.layer_of[neuron]
        if not layer.precise or (form := layer.limbs.all_forms + layer.limbs.places[neuron])[0] == np.inf:
            return None
        limbs, (base, unit) = layer.limbs, exact([layer.limbs.base, layer.limbs.first_unit])
        digits = exact((form + STRIP * (self.size + 3)).read(limbs.count * self.size, STRIP)).reshape(limbs.count, -1)
        tails = exact((form + STRIP).read(self.size, STRIP))
        assert all(2 * abs(tail) <= 1 for tail in tails)
        assert all(digit.denominator == 1 and abs(digit) <= base / 2 for digit in digits.flat)
        units = np.array([unit / base**place for place in range(limbs.count)])
        return units @ digits + units[-1] * tails, exact([form[0]])[0] * units[-1]

    # The truth.

    @cached_property
    def _integer_forms(self):
        circuit = self.problem.circuit
        return np.concatenate(list(circuit.sums(np.identity(circuit.sources, object), self.bits))[:-1])

    @cached_property
    def _integer_lines(self):
        """The integer form of each wall before the neurons', and then of each neuron."""
        coordinates = self.coordinates
        others = np.repeat(coordinates.other_rows, 2, axis=0)
        return np.concatenate(
            [coordinates.coordinate_walls, 0 * coordinates.coordinate_walls[:2], others, self._integer_forms]
        )

    @cached_property
    def _in_coordinates(self):
        return self._integer_lines @ self.coordinates.change.dense()

    def true_form(self, neuron):
        form = self._in_coordinates[2 * self.w.first_neuron + neuron]
        return form / mpq(2) ** int(self.rounded.exponents[neuron]) if form.any() else form

    def truth(self, wall):
        """A positive multiple of a wall's true form."""
        form = self._in_coordinates[min(wall, self.w.first_neuron + wall // 2)]
        return -form if wall & 1 and not (self.coordinates.is_box and wall < self.always) else form

    def true_row(self, wall):
        """The multiple of a wall's true form that its row stands for."""
        (row, _), truth, neuron = self.row(wall), self.truth(wall), wall // 2 - self.w.first_neuron
        if not row.any():
            return truth / (2 * norm(truth) or 1)
        k = np.argmax(abs(row))
        if neuron < 0:
            return truth * abs(row[k] / truth[k])
        return (-1) ** wall * self.true_form(neuron) * abs(row[k] / self.form(neuron)[0][k])

    def cone(self, walls, *, pinned=True):
        forms = [*map(self.truth, walls), *(-self.truth(wall) for wall in self.pinned_walls if pinned)]
        return Polyhedron([(None, None)] * self.size).within([*form, 0] for form in forms)

    @cached_property
    def closure(self):
        return self.cone(self.kept_walls)

    def is_at_least(self, form, bound):
        """Whether a form is at least `bound` on the whole cell."""
        return self.closure.cut([*(bound * exact(self.cell.chart.read(self.size)) - form), 0], strict=True) is None

    # The routines, on inputs of the test's choice.

    def enter_layer(self, bits):
        """The state in the next layer, after the neurons so far are set to `bits`."""
        for neuron in self.entered:
            self.routines.set_bit(self.w.pattern, neuron, bits[neuron])
        self.routines.enter_layer(self.w, self.cell)
        return State(self.routines, self.driver)

    def _suggesting(self, wall, change):
        """A copy of the cell whose dictionary suggests `change` of the wall's minimum and its multipliers."""
        w, copy, sign = self.w, self.w.cells + (self.w.cell_capacity + 1), (-1) ** wall
        self.routines.copy_cell(w, self.cell, copy)
        self.routines.ask_only(w, copy, wall // 2)
        self.routines.descend(w, copy, 0, wall & 1, -np.inf)
        copy.table.write(sign * np.array(change(sign * np.array(copy.table.read(self.size, 4)))), 4)
        return copy

    def columns_after_ruin(self, wall, draw):
        """The walls of the columns after the simplex, and after a facet's test, have run on drawn entries."""
        w, routines, ruined = self.w, self.routines, self.w.cells + (self.w.top + 1)
        routines.copy_cell(w, self.cell, ruined)
        for row in range(-1, ruined.rows):  # the first is in the window
            routines.slot(w, ruined, row).write(draw(self.size), 4)
        routines.descend(w, ruined, 3, wall & 1, -np.inf)
        decide, routines.decide = routines.decide, lambda w, cell, lane, item: (routines.untied(UNKNOWN), 0)
        routines.cuts_the_rest(w, ruined, ruined.columns[1])
        routines.decide = decide
        return [
            wall
            for cell in (ruined, w.cells + (w.cell_capacity + 1))
            for wall in (cell.columns + 1).read(self.size - 1)
        ]

    def least_on_box(self, wall):
        return self.routines.least_on_box(self.w, self.cell, self.w.rows + wall * self.w.pitch)

    def least_on_cell(self, wall, change):
        return self.routines.least_on_cell(self.w, self._suggesting(wall, change), 0, wall)

    def is_inside(self, point, wall):
        """The verdict on a point with a wrong weight for the errors, and the point as it is left."""
        place = self.w.sides
        place.write([*point, -1e6, *[0] * (self.w.pitch - self.size - 1)])
        return self.routines.is_inside(self.w, self.cell, place, wall), place.read(self.size)

    def distance_to_flat(self, point):
        self._spare[:] = 0
        self._spare[: self.size + 1] = *point, 1
        return self.routines.distance_to_flat(self.w, self.cell, Floats(self._spare.ctypes.data))

    def pins(self, wall, *, room):
        """Whether a copy of the cell gets the wall pinned, if the stack has `room` for so many more rows."""
        copy = self._suggesting(wall, lambda suggested: suggested)
        self.w.row_capacity = copy.rows + room
        return self.routines.pin_item(self.w, copy, wall // 2) == layout.FOUND

    def slopes_of_flat_rows(self):
        """Along the columns that a pivot may take."""
        w, cell = self.w, self.cell
        rows = [row for row in range(cell.rows) if self.routines.is_flat(w, cell, self.size + row)]
        free = [j for j in range(1, self.size) if not cell.pinned >> j & 1]
        return [self.routines.slot(w, cell, row)[4 * j] for row in rows for j in free]

    # Wide boxes.

    def is_refuted(self, walls, multipliers):
        """For a cell with all but the last of some made-up rows, each a form and its error bound."""
        w, self.cell.rows = self.w, 0
        for wall, (form, error) in enumerate(walls):
            (w.rows + wall * w.pitch).write([*form, -error])
        for index in range(len(multipliers) - 1):
            self.routines.add_wall(w, self.cell, 0, min(index, len(walls) - 2), 0)
        w.projection.trial.write(multipliers)
        return self.routines.is_refuted(w, self.cell, w.projection.trial, len(walls) - 1, w.registers)

    def least_on_zonotope(self, wall):
        return self.routines.least_on_zonotope(self.w, self.w.rows + wall * self.w.pitch)

    def move_anchor(self, preimage, share):
        self.w.zonotope.preimage.write(preimage)
        self.routines.move_anchor(self.w, share)
        return self.w.zonotope.anchor.read(self.size)

    def _make_up(self, walls, target, directions, pinned):
        """Rows, each a form and its error bound, for the first columns and one more wall."""
        w, count, self.cell.pinned = self.w, len(walls), (2 << pinned) - 2
        for wall, (form, error) in enumerate([*walls, target]):
            (w.rows + wall * w.pitch).write([*form, -error])
        self.cell.columns.write([0, *range(count)])
        w.scratch_ints.write(range(1, count + 1))
        for index, direction in enumerate(directions):
            (w.directions + index * w.pitch).write([*direction, 0])

    def multipliers_are_positive(self, walls, target, directions, *, pinned=0, sign=1.0):
        """For made-up rows, of which the first few are `pinned`, and made-up directions."""
        self._make_up(walls, target, directions, pinned)
        count = len(walls)
        return self.routines.multipliers_are_positive(self.w, self.cell, self.w.scratch_ints, count, count, sign)

    def near_flat(self, walls, target, directions, point):
        """How far a point is from the flat of made-up rows, and whether the target holds that near to it."""
        self._make_up(walls, target, directions, len(walls))
        self.cell.leverage = self.routines.leverage_of(self.w, self.cell, self.w.scratch_ints, len(walls))
        distance = self.distance_to_flat(point)
        return distance, self.routines.holds_near(self.w, len(walls), Floats(self._spare.ctypes.data), distance)

    # Ties.

    def provide_primes(self, groups):
        self.driver.memory.residues.set(**IntegerForms(self.problem, self.coordinates).tables(groups))
        self.driver.memory.residues.set(work=np.zeros((self.size + 1, self.size, 4)))  # a mutant may need more
        self.driver.memory.residues.set(twins=np.arange(len(self.driver.memory.residues["twins"])))  # they need none
        return [int(prime) for prime in self.w.residues.primes.read(4 * groups)]

    def line(self, line):
        """An integer form, and the number of bits that the kernel allows its norm."""
        return self._integer_lines[line][self.coordinates.columns], int(self.w.residues.bits[line])

    def is_tie(self, wall, claimed, *, least_of):
        """With a minimum and multipliers `claimed` at the vertex where another wall is least.

        Returns the verdict, the integer forms whose rank was asked for, and the primes that showed it.
        """
        routines, dependent, asked, primes = self.routines, self.routines.last_is_dependent, [], set()

        def spy(w, lines, count, group):
            asked[:] = [self.line(line)[0] for line in lines.read(count)]
            found = dependent(w, lines, count, group)
            primes.update(map(int, (w.residues.primes + 4 * group).read(4 * found)))
            return found

        copy = self._suggesting(least_of, lambda _: (-1) ** (wall + least_of) * np.array(claimed))
        routines.last_is_dependent = spy
        count = routines.suggest_tie(self.w, copy, 0, wall, self.w.scratch_ints)
        verdict = count >= 0 and routines.is_tie(self.w, copy, self.w.scratch_ints, count, wall, 1.0)
        routines.last_is_dependent = dependent
        return verdict, asked, primes

    def fill_residues(self):
        for line in range(2 * self.w.first_neuron + len(self.entered)):
            self.routines.fill_line(self.w, line, self.w.residues.groups)

    def fill_last_line(self, groups):
        self.routines.fill_with_sources(self.w, 2 * self.w.first_neuron + self.entered[-1], groups)

    def gaps(self, bits, function):
        """Each output's gap from a function's integer forms, under a whole pattern.

        It comes as the float form with its error bound, the true form, the integer form with the number of bits that
        the kernel allows it, and its residues modulo the first group of primes.
        """
        w, routines, circuit, geometry = self.w, self.routines, self.problem.circuit, Geometry(self.driver)
        for neuron, bit in enumerate(bits):
            routines.set_bit(w.pattern, neuron, bit)
        geometry._column = lambda packed, name, prepare: prepare(0) or np.zeros(0)  # in place of a walk
        geometry.agreements(None, np.array([[0, 0, 1]]), np.array([0 * function, function]))
        routines.pin_item = lambda w, cell, item: UNKNOWN
        routines.record_agreements(w, self.cell)
        *_, outputs = circuit.sums(np.identity(circuit.sources, object), bits)
        for k, (gap, exponent) in enumerate(zip(outputs - function, geometry._gaps[1].tolist(), strict=True)):
            routines.fill_with_sources(w, line := 2 * w.first_neuron + w.neurons + k, 1)
            residues = np.reshape(routines.form_of(w, line, 0).read(4 * self.size), (-1, 4)).astype(int)
            truth, integers = gap @ self.coordinates.change.dense() / mpq(2) ** exponent, gap[self.coordinates.columns]
            yield self.form(w.neurons + k), truth, (integers, int(w.residues.bits[line])), residues

    def _stamp(self, line):
        neuron = line - 2 * self.w.first_neuron
        return (self.w.layers + self.w.layer_of[neuron]).stamp if neuron >= 0 else 0

    def residues(self):
        """Each line that counts as up to date, with a prime and its residues modulo that."""
        w, tables = self.w, self.w.residues
        for line in range(2 * w.first_neuron + len(self.entered) if tables.groups else 0):
            for k in range(4 * tables.stamps[2 * line + 1] if tables.stamps[2 * line] == self._stamp(line) else 0):
                yield line, int(tables.primes[k]), (self.routines.form_of(w, line, k // 4) + k % 4).read(self.size, 4)

    def last_is_dependent(self, rows, primes):
        """For made-up integer forms, modulo the first group of primes."""
        for line, row in enumerate(rows):
            self.routines.form_of(self.w, line, 0).write([(a + p // 2) % p - p // 2 for a in row for p in primes[:4]])
            (self.w.residues.stamps + 2 * line).write([self._stamp(line), 1])
        self.w.scratch_ints.write(range(len(rows)))
        return self.routines.last_is_dependent(self.w, self.w.scratch_ints, len(rows), 0)


class Relaxed(State):
    """A cell that is being relaxed. Its `points` have each neuron's true value, and coordinates before generators."""

    def __init__(self, routines, driver, generator):
        super().__init__(routines, driver)
        self.r, chart = self.w.relaxation, exact(self.cell.chart.read(self.size))
        (self.slack,), section = exact([self.r.slack]), self.closure.within([[*chart, -1], [*-chart, 1]])
        corners = {section.maximize([generator.randint(-9, 9) for _ in range(self.size + 1)]) for _ in range(12)}
        corners = np.array(sorted(corners), object)
        mixes = np.array([[mpq(generator.randint(0, 9) ** 3 + 1) for _ in corners] for _ in range(6)])
        self.points = [self._point(each) for each in [*corners, *(mix @ corners / mix.sum() for mix in mixes)]]

    def _point(self, coordinates):
        circuit, bits, values = self.problem.circuit, [], []
        seed = (self.coordinates.change.dense() @ coordinates)[:, None]
        for sums, _ in zip(circuit.sums(seed, bits), circuit.hidden, strict=False):
            values += list(sums[:, 0])
            bits += [int(value > 0) for value in sums[:, 0]]
        values = [value / mpq(2) ** int(power) for value, power in zip(values, self.rounded.exponents, strict=False)]
        return SimpleNamespace(values=values, columns=np.array([*coordinates, *[mpq(0)] * len(values)]))

    def is_entered(self, node):
        return self.w.layer_of[node] <= self.cell.layer

    def slope(self, node):
        return next(
            mpq(layer.slopes[node - stage.first] if layer.slopes else 0)
            for layer, stage in zip(self.problem.searched.hidden, self.problem.circuit.hidden, strict=True)
            if node < stage.first + stage.width
        )

    def relaxed(self, node):
        """Its relaxed form, its error bound and the ends of its range."""
        form = self.routines.relaxed(self.w, self.cell, node).read(self.r.columns[self.w.layer_of[node]], 8)
        return exact(form), *exact([self.r.errors[node], self.r.lows[node], self.r.highs[node]])

    def activation(self, node):
        return *exact([self.r.gains[node], self.r.shifts[node], self.r.radii[node]]), self.r.generators[node]
