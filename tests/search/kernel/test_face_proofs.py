"""The certificates of faces, agreements and neighbours against exact arithmetic, as in test_proofs.py."""

import math
import random
from itertools import product

import numpy as np
import pytest
from gmpy2 import mpq
from kernel_harness import Kernel, emulate_crossing, exact, norm
from networks import random_layers, random_network, using, with_skips_and_slopes
from test_kernel import CUBE, listed
from test_proofs import (
    HAIR,
    HUGE_BOX,
    WALKS,
    X,
    Y,
    assert_error_bounds_hold,
    assert_residues_are_right,
    assert_state_is_right,
    assert_strictly_inside,
    fractions,
    last_layer,
    leaky,
    meets_flat,
    network,
    signs_of_true_bounds,
)

import pspace
from pspace.geometry.columns import Columns, output_sums
from pspace.geometry.stream import Stream
from pspace.model.patterns import pack, packed_of, words_of
from pspace.model.problem import Problem
from pspace.search.engines import Engine
from pspace.search.modular import ModularCircuit

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the emulator's NaNs and infinities


def on_a_line(*rows):
    """The first two neurons are both off on a line that no float point is on."""
    return [["3/7", "-5/7", "1/7"], ["-3/7", "5/7", "-1/7"], *rows]


def mirror(*rows):
    return [[sign * mpq(a) for a in row] for row in rows for sign in (1, -1)]


A, B = np.array(fractions((3, 2), 0)[0]) * [1, 1, 1, mpq(1, 9)]
FACES = {
    "line": (network(on_a_line([1, 1, 0], [3, -5, 1], [-1, 2, "1/3"], [5, -3, 1]), [[1, 1, -1, 0, 1, 0, 0]]), CUBE),
    "line in a chart": (network(on_a_line([1, 1, 0], [-3, 5, 0], [-1, -1, 0], [-1, 2, "1/3"])), None),
    "near ties": (network(on_a_line([3, -5, 1 + HAIR], [1, 0, 0], [1, 0, -HAIR], [-1, 0, 0], [0, 5, -1 - HAIR])), CUBE),
    "fractions": (network([A, B, A - 2 * B, -A - B, [1, 1, 1, 0]]), CUBE),
    "blurred wall": (network([[0, 1, 5], ["1/99", 1, 5], [1, 0, 2]], mirror([-1, 1, 0, 0], [0, 0, 1, -2])), CUBE),
    "corner": (network([X, Y, [-1, -1, 0], [1, -1, 0], [3, 0, 1]]), CUBE),
    "sides": (network([[1, 0, 1], [0, -1, 1], [1, 1, 2], [-1, 1, 0], [1, -1, 2]]), CUBE),
    "flat sides": (network([[1, 1, 0], [1, -1, 0], [-1, 0, 1], [1, 0, 1], [0, 1, 1], [0, -1, 1]]), CUBE),
    "strict ties": (network([[1, 1, 2], [1, 0, 1], [0, 1, 1], [-1, 0, 1], [-1, 1, 2], [1, 2, 3]]), CUBE),
    "at infinity": (network([X, [-1, 0, 1], [1, 0, 1], Y, [0, -1, 0], [0, 0, 1]]), None),
    "cone": (network([*mirror([1, 2, 0, 0]), [0, 1, 0, 0], [0, -1, 0, 0], *mirror([1, 0, 3, 0])]), None),
    "cone behind a neuron": (network([[1, 0, 0], [2, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]), None),
    "cone without its origin": (network([X, Y, [-1, -1, 0], [-1, -2, 0], [-2, -1, 0], [-1, 0, 0], [1, 0, 0], Y]), None),
    "far rows": (network([*mirror(X), [1, 0, 1], Y, [0, 1, -3 * 10**7], [0, -1, 10**7], [0, 1, 1]]), HUGE_BOX),
    "leaky": WALKS["leaky"],
}
FAULTS = {
    "none": lambda kernel: None,
    "misled": lambda kernel: kernel.mislead(random.Random(0)),
    "noisy": Kernel.see_every_tie_as_a_cut,
    "nothing thin": Kernel.see_no_wall_as_thin,
}


def face_states(kernel, name):
    return (state for state in kernel.states(Problem(*FACES[name]), faces=True) if state.pinned_walls)


def assert_regions_are_right(net, domain):
    found, expected = (Stream(Problem(net, domain, each), lower_dimensional=True) for each in ("compiled", "reference"))
    assert listed(found) == listed(expected)


def assert_face_is_right(state):
    """Its flat is the one that the pattern gives, and it has points that are on no strict wall."""
    assert_state_is_right(state)
    cell = state.cone([*state.kept_walls, *state.far_rows, *state.decided_walls], pinned=False)
    assert cell.dimension == state.size - len(state.pinned_walls)
    assert all(cell.sign([*state.truth(wall), 0]) == (0, True) for wall in state.pinned_walls)
    assert not any(state.slopes_of_flat_rows())  # or one could become a column, which ties take to be positive


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", FACES)
def test_every_face_of_an_emulated_walk(plain_kernel, name, fault):
    FAULTS[fault](plain_kernel)
    faces = 0
    for state in face_states(plain_kernel, name) if fault != "noisy" else ():
        assert_face_is_right(state)
        faces += 1
    assert_regions_are_right(*FACES[name])
    assert faces or fault != "none"


@pytest.mark.parametrize("name", ["line", "sides", "strict ties", "cone"])
def test_a_walk_of_faces_can_begin_at_each(plain_kernel, name):
    problem = Problem(*FACES[name], "compiled")
    expected = listed(Stream(using("reference", problem), lower_dimensional=True))
    for index, (position, _) in enumerate(expected[:-2]):
        for shift in (0, 1):
            found = listed(Stream(problem, position + shift, expected[index + 2][0], lower_dimensional=True))
            assert found == expected[index + shift : index + 2]


@pytest.mark.parametrize("name", ["line", "sides", "strict ties", "cone", "cone without its origin"])
def test_faces_when_the_exact_simplex_is_asked_on_them(plain_kernel, name):
    plain_kernel.abstain_at_random(random.Random(0))
    for _ in range(4):
        assert_regions_are_right(*FACES[name])


@pytest.mark.parametrize("name", ["line", "line in a chart", "blurred wall"])
def test_bounds_on_a_face_hold_for_any_multipliers(kernel, name):
    assert signs_of_true_bounds(face_states(kernel, name)) == {False, True} or name == "blurred wall"


@pytest.mark.parametrize("name", ["line", "line in a chart", "sides", "far rows"])
def test_a_point_next_to_a_face_proves_one_on_it(plain_kernel, name):
    generator, verdicts = np.random.default_rng(0), set()
    for state in face_states(plain_kernel, name):
        start, varies = np.array(state.witness), np.arange(3) >= state.coordinates.is_box
        normals = np.array([state.truth(wall) * varies for wall in state.pinned_walls], float)
        along = np.identity(3) * varies - np.linalg.pinv(normals) @ normals
        for wall in state.open_walls[:2]:
            steps = generator.normal(size=(12, 3)) * 10.0 ** generator.integers(-2, 2, (12, 1))
            scaled = [start * factor for factor in (0.9, 1e9, -1e9, np.nan, [1e-9, 1, 1])]
            for point in [*(start + steps @ along), *(start + steps[:4]), *scaled]:
                inside, point = state.is_inside(point, wall)
                verdicts.add(bool(inside))
                if inside:
                    assert_strictly_inside(state, point, [wall])
    assert verdicts == {False, True}


def test_a_witness_off_its_face_proves_no_sign_that_the_face_lacks(plain_kernel):
    """Any point near enough may be a witness, and a neuron can pass between it and the face."""
    plain_kernel.offer_every_face([1, 1e-6, 1 - 1e-5])
    assert_regions_are_right(network([*mirror(X), [100, 1, -1]]), CUBE)


def test_no_wall_is_pinned_where_there_is_no_room(plain_kernel):
    state = last_layer(plain_kernel, Problem(network([[1, 1, "1/3"]]), CUBE), [])
    assert [state.pins(state.open_walls[0], room=room) for room in (2, 3)] == [False, True]
    plain_kernel.call_every_size_wide()  # its columns would not fit in a word
    assert not state.pins(state.open_walls[0], room=3)


U, V = [0, 1, 0], [0, 0, 1]  # the coordinates of a box


@pytest.mark.parametrize(
    ("walls", "directions", "proved"),
    [
        ([U], [U], True),
        ([U], [[0, 0.8, 0]], True),
        ([U], [[0, 0.4, 0]], False),
        ([U], [[0, np.nan, 0]], False),
        ([[0.99, 0.01, 0]], [[1, 0, 0]], False),  # the constant may not change
        ([[0, 0.1, 0], V], [[0, 10, 0], V], True),
        ([V, [0, -0.1, 0]], [V, [0, -10, 0]], True),
        ([U, U], [U, U], False),
    ],
)
def test_the_flat_is_near_for_any_rows_within_their_bounds(kernel, walls, directions, proved):
    state, target = kernel.start(Problem(*WALKS["deep"])), np.array([0.5, 3, 3])
    for error, x, y in product([0, 2.0**-8], [0, 2.0**-8, 0.06, -0.3], [0, 0.3]):
        distance, holds = state.near_flat([(wall, error) for wall in walls], (target, error), directions, [1, x, y])
        assert math.isfinite(distance) == proved
        assert proved or not holds
        for signs in product([1, -1], repeat=len(walls)) if proved else ():
            forms = [exact(wall) + exact([sign * error, 0, 0]) for wall, sign in zip(walls, signs, strict=True)]
            point, radii = exact([1, x, y]), exact([0, distance, distance])
            assert meets_flat(forms, point, radii)
            assert not holds or exact(target) @ (point - radii) > error


@pytest.mark.parametrize(
    ("target", "directions", "pinned", "sign", "proved"),
    [
        ([-1, 1, 0], [X, Y], 1, 1, True),
        ([-1, 1, 0], [X, Y], 0, 1, False),
        ([1, -1, 0], [X, Y], 1, 1, False),
        ([1, -1, 0], [X, Y], 1, -1, True),
        ([1, 1, 0], [X, Y], 0, -1, False),
        ([-1, -0.001, 0], [X, [-0.2, 1, 0]], 1, 1, False),  # a pinned wall's multiplier blurs the others
        ([-1, 1, 0], [X, Y], 2, 1, True),
        ([-1, 1, 0], [X, X], 2, 1, False),
    ],
)
def test_only_pinned_multipliers_may_have_any_sign(kernel, target, directions, pinned, sign, proved):
    state = kernel.start(Problem(*WALKS["chart"]))
    assert state.multipliers_are_positive([(X, 0), (Y, 0)], (target, 0), directions, pinned=pinned, sign=sign) == proved


def with_outputs(hidden, outputs):
    rows = np.array(hidden, object)
    return pspace.Network.from_layers([(rows[:, :-1], rows[:, -1]), (outputs, [1] * len(outputs))])


AGREEMENTS = {
    "ternary": (random_network((2, 3, 2, 1), 6, "ternary"), CUBE),
    "two outputs": (with_outputs([X, Y, [1, 1, -1]], [[1, 0, -1], [0, 3**40, 1]]), None),
    "parallel": (with_outputs([X, [1, 0, -1], Y, [0, 1, -1]], [[1, -1, 0, 0]]), None),
    "near ties": (with_outputs([X, [1, 1, -2 + HAIR], [1, 2, 1], [1, 0, -HAIR]], [[1, 1, 1, -1]]), CUBE),
    "fractions": (with_outputs(fractions((2, 3), 4)[0], [["1/3", "-5/7", "1e-9"]]), CUBE),
    "far rows": (with_outputs([X, Y, [1, 0, 1], [1, 1, -(10**7)]], [[1, 2, 0, -3]]), HUGE_BOX),
    "skips": (with_skips_and_slopes(1, width=2), CUBE),
}


def proper_columns(problem):
    problem = using("reference", problem)
    return Columns(problem, pack([position for position, _ in listed(Stream(problem))], problem.neurons))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", AGREEMENTS)
def test_an_agreement_is_proved_only_if_it_is_right(plain_kernel, name, fault):
    FAULTS[fault](plain_kernel)
    problem = Problem(*AGREEMENTS[name], "compiled")
    columns = proper_columns(problem)
    batch = pspace.Batch(columns.problem, columns.packed, np.full(len(columns), 2))
    chosen = np.repeat(np.arange(len(batch.facets)), 2)
    facets, functions = batch.facets[chosen], np.random.default_rng(0).integers(len(batch), size=len(chosen))
    assert problem.derived(Engine).uses_kernel()
    kernel = problem.derived(Engine).borrow()
    kernel._is_blurred = lambda: False  # which depends on the clock
    asked = np.column_stack([facets.rows, facets.neurons, functions])
    found, proved = next(kernel.geometries()).agreements(batch.packed, asked, output_sums(batch.problem, batch.packed))
    assert found[proved].tolist() == facets.agree_with(batch, functions)[proved].tolist()
    assert fault != "none" or {*found[proved]} == {False, True}


@pytest.mark.parametrize("domain", [None, CUBE])
def test_a_gap_has_true_error_bounds_and_residues(kernel, domain):
    """A function may cancel nearly all of the region's own, or with a slope of -1 double it."""
    hidden = [[3, 2, 1], [3, 2, 1 + HAIR], ["1/7", 1, 0]]
    readouts = [[["1/3", "1/3", HAIR]], [[3**40, 0, 0], ["1/3", "1e-200", "1e-330"]]]
    for outputs, (slope, bits) in product(readouts, [(0, (0, 0, 0)), (0, (1, 0, 0)), (-1, (1, 0, 0))]):
        problem = Problem(leaky(with_outputs(hidden, outputs), slope), domain, "reference")
        state = last_layer(kernel, problem, bits)
        primes = state.provide_primes(1)
        for function in output_sums(problem, pack([0b010, 0b001, 0b100], 3)):
            for (form, error), truth, (integers, allowed), residues in state.gaps(bits, function):
                assert norm(form - truth) + mpq(14, 2**52) * norm(form) <= error
                assert norm(integers) < 2**allowed
                assert not ((integers[:, None] - residues) % primes).any()


def test_bands_leave_out_no_weight(plain_kernel):
    first, (weights, biases), last = random_layers((2, 10, 28, 1), 0)
    for group, (start, stop) in enumerate([(6, 10), (0, 0), (0, 3), (2, 7)]):
        weights[8 * group : 8 * group + 8] *= (start <= np.arange(10)) & (np.arange(10) < stop)
    weights[23, 9] = 1  # the last lane of its group, far from the others
    problem = Problem(pspace.Network.from_layers([first, (weights, biases), last]), CUBE)
    for precise, bits in product([False, True], [[1] * 10, [1, 0, 1] * 4]):
        assert_error_bounds_hold(last_layer(plain_kernel, problem, bits, precise=precise))


def test_a_line_is_filled_with_those_that_lead_to_it(plain_kernel):
    state = last_layer(plain_kernel, Problem(with_skips_and_slopes(0), CUBE), [1, 0, 1] * 4)
    state.provide_primes(2)
    for groups in (1, 2):
        state.fill_last_line(groups)
        assert 4 * groups < len(list(state.residues())) < 4 * groups * 12
        assert_residues_are_right(state)


@pytest.mark.parametrize("scale", [1, 3**19, -(3**50), 2**90 + 1])
def test_the_pattern_across_a_tied_facet(scale, monkeypatch):
    emulate_crossing(monkeypatch)
    first = [[0, scale, 0], [0, 0, 0], [0, -7, 0], [scale, 1, 1], [-scale, -1, -1]]
    second = [[1, 0, -1, 0, 0, 0], [-scale, 1, 0, 0, 0, 0], [0, 0, 0, 1 - scale, scale, 0], [0, 0, -1, 0, 0, 0]]
    for net in (network(first, second), network(first, second, slope="-2/3"), with_skips_and_slopes(scale % 5)):
        columns = proper_columns(problem := Problem(net, None, "compiled"))
        rows, _, masks = columns.walls
        found = problem.derived(ModularCircuit).across(words_of(columns.packed[rows]), words_of(masks), problem.axes)
        assert packed_of(found).tolist() == columns.neighbours.tolist()
