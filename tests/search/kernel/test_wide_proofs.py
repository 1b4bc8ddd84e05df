"""The certificates on wide boxes against exact arithmetic. Here a box of a few dimensions counts as wide."""

import random
from itertools import product

import numpy as np
import pytest
from gmpy2 import mpq
from kernel_harness import UNKNOWN, exact, norm
from networks import random_network, using, with_skips_and_slopes
from test_kernel import CUBE, facet_list, listed
from test_proofs import HAIR, TWO, assert_error_bounds_hold, assert_residues_are_right, fractions, last_layer, network

import pspace
from pspace.exact.simplex import Polyhedron
from pspace.geometry.stream import Stream
from pspace.model.problem import Problem
from pspace.search.kernel import coordinates, zonotope
from pspace.search.kernel.stable import stable_signs, without_stable_neurons

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the emulator's NaNs and infinities

ONES = [1, 1, 1, 1, 1]
SLANTED = network(
    [[*ONES, 1, 0], [*[-1] * 5, "-99/100", "1/500"]], [[1, -1, "1/9"], [-1, 2, -3]]
)  # its zonotope is a sliver
REDUCED = {
    "fractions": (network(*fractions((6, 3, 3), 1)), pspace.box([("-1/3", "5/7")])),
    "slanted": (SLANTED, CUBE),
    "ties": (network([[1, 1, 0, 0, 0, 0, 1], [-2, -2, 0, 0, 0, 0, -2], [0, 1, 1, 1, 0, 0, 3]], [[1, 0, 1, 0]]), CUBE),
    "opposite": (network([[1, 0, 1, 0, -2 + HAIR], [1, 0, -1, 0, -1]], [[1, 1, 0]]), CUBE),
    "touching": (network([[1, 0, 1, 0, -1], [1, 0, -1, 0, -1]], [[1, 1, "-1/2"]]), CUBE),
    "face outside": (network([[1, 0, 1, 0, 2], [1, 0, -1, 0, -1]]), CUBE),
    "row": (network(*fractions((6, 2, 2), 2)), pspace.polyhedron([[1, 2, 0, -1, 1, 1]], [-2], within=CUBE)),
    "stable": (network(*fractions((6, 7, 3), 3)), pspace.box([("0.2", "0.4")])),
}


@pytest.fixture
def wide_kernel(plain_kernel):
    plain_kernel.call_every_box_wide()
    return plain_kernel


def true_generators(state):
    generators = state.coordinates.generators.dense()
    return generators / abs(generators).sum(axis=1)[:, None]


def is_near_an_image(state, point, distance):
    """Whether some point of the box has an image that is so near in each coordinate."""
    generators = true_generators(state)
    box = Polyhedron([(mpq(-1), mpq(1))] * generators.shape[1])
    for (row, entry), sign in product(zip(generators, exact(point)[1:], strict=True), (1, -1)):
        box = box and box.cut([*(sign * row), distance - sign * entry])
    return box is not None


@pytest.mark.parametrize("misled", [False, True])
@pytest.mark.parametrize("name", REDUCED)
def test_every_step_of_a_reduced_walk(wide_kernel, name, misled):
    if misled:
        wide_kernel.mislead(random.Random(0))
    problem = Problem(*REDUCED[name])
    for state in [wide_kernel.start(problem), *wide_kernel.states(problem)]:
        assert (state.rounded.zonotope is not None, state.rounded.settled is not None) == (True, name == "stable")
        assert_error_bounds_hold(state)
        assert_residues_are_right(state)
        assert not any(state.witness) or is_near_an_image(state, state.witness, mpq(state.rounded.slack) / 2)
    expected = listed(Stream(using("reference", problem), lower_dimensional=True))
    assert listed(Stream(using("compiled", problem), lower_dimensional=True)) == expected
    proper = [position for position, dimension in expected if dimension == problem.dimension]
    assert facet_list(problem, proper, "compiled") == facet_list(problem, proper, "reference")


@pytest.mark.parametrize("name", ["fractions", "ties", "row", "stable"])
def test_a_second_opinion_comes_from_all_the_coordinates(wide_kernel, name):
    decide, problem = wide_kernel.routines.decide, Problem(*REDUCED[name], "compiled")

    def abstain_if_reduced(w, cell, lane, item):
        if w.zonotope.is_reduced and item >= w.first_neuron:
            w.sides.write([0] * 4 * w.pitch)
            return wide_kernel.routines.untied(UNKNOWN), 0
        return decide(w, cell, lane, item)

    wide_kernel.routines.decide = abstain_if_reduced
    assert listed(stream := Stream(problem)) == listed(Stream(using("reference", problem)))
    assert stream.abstentions == 0 < stream.decisions


def test_a_cell_without_a_table_has_no_faces(wide_kernel):
    state, descents = last_layer(wide_kernel, Problem(*REDUCED["touching"]), [1, 1]), []
    wide_kernel.routines.descend = lambda *given: descents.append(given) or (-1, 0.0)
    assert (wide_kernel.routines.pin_item(state.w, state.cell, state.open_items[0]), descents) == (UNKNOWN, [])


def test_a_late_anchor_is_no_witness_until_it_is_checked(wide_kernel):
    wide_kernel.routines.ROUGH_STEPS = 0
    problem = Problem(network(*fractions((6, 3, 9), 5)), CUBE)
    for state in wide_kernel.states(problem):
        assert all(state.truth(wall) @ exact(state.witness) > 0 for wall in state.kept_walls)


def test_the_generators_are_rounded_within_a_quarter_of_the_slack(wide_kernel):
    state = wide_kernel.start(Problem(network(*fractions((300, 2), 0)), CUBE))
    rounded = np.array([*map(exact, state.rounded.zonotope.generators)])
    assert max(map(norm, rounded - true_generators(state))) + 300 * TWO**-53 <= state.rounded.slack / 2


def test_the_least_on_a_zonotope(wide_kernel):
    for seed in range(3):
        state = last_layer(wide_kernel, Problem(network(*fractions((20, 3, 4), seed)), CUBE), [1, 0, 1])
        for wall in state.open_walls:
            truth, (least,) = state.true_row(wall), exact([state.least_on_zonotope(wall)])
            assert 0 <= truth[0] - norm(truth[1:] @ true_generators(state)) - least < 1e-9


@pytest.mark.parametrize("inputs", [2, 20])
def test_only_what_is_negative_on_the_box_is_a_refutation(kernel, inputs, monkeypatch):
    monkeypatch.setattr(coordinates, "MOST_REDUCED", 0 if inputs == 2 else 2)
    kernel.call_every_box_wide()
    state, generator = kernel.start(Problem(network(*fractions((inputs, 2), 0)), CUBE)), random.Random(0)
    generators = true_generators(state) if inputs > 2 else np.identity(2, object)
    for _ in range(20):
        slopes = [generator.uniform(-0.5, 0.5) for _ in range(2)]
        reach, other = float(norm(exact(slopes) @ generators)), ([0.0, 0.0, 0.0], 0.0)
        for gap, error, refuted in [(1e-11, 1e-12, True), (1e-11, 2e-11, False), (-1e-11, 1e-12, False)]:
            assert state.is_refuted([other, ([-reach - gap, *slopes], error)], [1.0, 1.0]) == refuted
        for wrong in (-1.0, np.nan, 0.0):
            assert not state.is_refuted([([1.0, 0.0, 0.0], 1e-12), ([0.0, *slopes], 1e-12)], [3 * wrong, 1.0])
    assert not state.is_refuted([other, ([-0.5, 0.0, 0.0], 0.6)], [0.0, 2.0**-1020])  # its error may underflow
    assert not state.is_refuted([other, ([-1.0, 0.0, 0.0], 1e-12)], [0.0, 2.0**-1020])
    # A sum of more rows than the slack allows for needs more of it.
    rows = [([1.0, 0.0, 0.0], 1e-13), ([-1.0 - 5e-13, 0.0, 0.0], 1e-13)]
    assert [state.is_refuted(rows, [1 / count] * count + [1.0]) for count in (1, 32)] == [True, False]


def test_a_witness_is_an_image_of_a_point_of_the_box(kernel):
    kernel.call_every_box_wide()
    generator, verdicts = np.random.default_rng(0), set()
    for net in (SLANTED, REDUCED["fractions"][0]):
        state = kernel.start(Problem(net, CUBE))
        found = state.rounded.zonotope
        for share, _ in product([0.0, 0.6, 0.99, 1.0 - 2.0**-50], range(6)):
            anchor = state.move_anchor(generator.choice([-3, -1, 1, 3, np.nan], 6), share)
            for length in (0.0, 0.9 * (1 - share), 3 * (1 - share), 0.9, found.blur / 2):
                step = generator.normal(size=state.size - 1)
                step *= length / np.linalg.norm(found.whitening @ step)
                inside, point = state.is_inside(np.add(anchor, [0, *step]), state.always)
                verdicts.add(bool(inside))
                assert not inside or is_near_an_image(state, point, mpq(state.rounded.slack) / 2)
                if inside and point[1:] != anchor[1:]:  # the room must cover the rounding too
                    assert np.linalg.norm(found.whitening @ np.subtract(point, anchor)[1:]) < 1 - share - found.blur / 2
    assert verdicts == {False, True}


def test_the_ellipsoid_is_inside_the_zonotope(monkeypatch):
    def holds(found, slack=0):
        """In the plane, it is enough that it does not reach any edge, even one that is moved by the slack."""
        generators, ((a, b), (c, d)) = np.array([*map(exact, found.generators)]), map(exact, found.whitening)
        axes = np.array([[d, -b], [-c, a]]) / (a * d - b * c)
        normals = [np.array([y, -x]) for x, y in generators.T]
        rooms = [norm(normal @ generators) - norm(normal) * mpq(slack) / 4 for normal in normals]
        return all(room > 0 and sum((each @ axes) ** 2) < room**2 for each, room in zip(normals, rooms, strict=True))

    generator = np.random.default_rng(0)
    for rows in [np.identity(2), *generator.normal(size=(9, 2, 5)) * [1, 1, 9, 0.1, 1]]:
        assert holds(zonotope.inscribed(rows / abs(rows).sum(axis=1)[:, None], 1e-13), 1e-13)
    for gap in (1e-3, 1e-5, 1e-7, 1e-12, 0):
        found = zonotope.inscribed(np.array([[0.5, 0.5], [0.5 + gap, 0.5 - gap]]), 1e-7)
        assert found is None or holds(found, 1e-7)
        assert found is None or gap > 1e-4
    monkeypatch.setattr(zonotope, "_weighed", lambda rows: (np.full(2, 4.0), np.identity(2) / 2))
    assert holds(zonotope.inscribed(np.identity(2), 1e-13))
    monkeypatch.setattr(zonotope, "_weighed", lambda rows: (np.ones(2), np.identity(2) / 2))
    assert zonotope.inscribed(np.identity(2), 1e-13) is None


def signs_on_regions(problem):
    """For each neuron, the signs that it takes on the closures of the regions."""
    found = [set() for _ in range(problem.neurons)]
    for region in (region for batch in Stream(using("reference", problem)) for region in batch):
        closure = problem.root.within(problem.walls(region.pattern))
        for signs, form in zip(found, problem.neuron_forms(region.pattern), strict=True):
            signs |= {sign for sign in (1, -1) if closure.cut([sign * each for each in form])}
    return found


BIG = 10**9 + mpq(1, 3)
STABLE = [
    *((with_skips_and_slopes(seed), pspace.box([("0.2", "0.7"), ("-0.4", "0.1")])) for seed in range(12)),
    *((network(*fractions((2, 5, 5, 5), seed), slope=mpq(seed - 4, 3)), pspace.box([(0, "1/2")])) for seed in range(8)),
    # These touch zero, where rounding may hide that.
    *((network([[mpq(1, k), mpq(1, 7), mpq(1, k) + mpq(1, 7)]]), CUBE) for k in range(3, 30)),
    *((network([[mpq(1, k), -BIG / k]]), pspace.box([(BIG, BIG + 1)])) for k in range(3, 20)),
    *(
        (network([[1, BIG + mpq(1, k)], [0, BIG]], [[1, -1, 1 - mpq(1, k)], [-1, 1, 1 + mpq(1, k)]]), CUBE)
        for k in range(3, 20)
    ),
    (network([[1, 0, 0], [0, 1, 0]], [[1, -1, 0]], [[1, 0], [-1, "1/2"]]), CUBE),
    (network([[1, 0, 0], [1, 0, 9]], [[2, -1, 9], [0, 1, -9]], [[1, 0, 0], [0, 1, 0]], [[1, -2, "1/4"]]), CUBE),
    (network([[TWO**-1200, 1]]), pspace.box([(-(TWO**1201), 0)])),
    (network([[TWO**-1070, TWO**-100]]), pspace.box([(-(TWO**1000), 0)])),
    (network([[TWO**-1100, TWO**-101]]), pspace.box([(-(TWO**1000), 0)])),
]


def test_a_stable_neuron_has_one_strict_sign_and_dropping_it_changes_no_other():
    stable = 0
    for problem in (Problem(*case) for case in STABLE):
        if not (settled := without_stable_neurons(problem, 99)):
            assert max(abs(end) for end in problem.hull.sides[0]) > TWO**300
            continue
        signs = stable_signs(problem, 99)
        stable += np.count_nonzero(signs)
        assert all(not sign or taken == {sign} for sign, taken in zip(signs, signs_on_regions(problem), strict=True))
        for region in (region for batch in Stream(using("reference", problem)) for region in batch):
            forms = zip(signs, problem.neuron_forms(region.pattern), settled.neuron_forms(region.pattern), strict=True)
            assert all(new == ([0] * problem.dimension + [sign] if sign else old) for sign, old, new in forms)
    assert stable > 100


def test_too_many_neurons_that_are_not_stable_neurons():
    problem = Problem(random_network((2, 4, 4, 1), 0), pspace.box([(-99, 99)]))
    assert [without_stable_neurons(problem, most) is None for most in (7, 8)] == [True, False]
