"""The kernel's proofs about maxima, run as Python and held against exact arithmetic."""

import random
from itertools import combinations, permutations

import numpy as np
import pytest
from gmpy2 import mpq
from kernel_harness import exact, norm
from networks import from_oracle, layers_with_maxima, using, with_maxima
from oracle import Sizes

import pspace
from pspace.geometry.stream import Stream
from pspace.model.domain import restricted
from pspace.model.maxima import Maxima
from pspace.model.problem import Problem
from pspace.search.engines import Engine
from pspace.search.facets import facet_masks
from pspace.search.kernel import coordinates, layout, queries, residues, stable
from pspace.search.kernel.units import equal_neurons

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the emulator's NaNs and infinities
CUBE = pspace.box([(-1, 1)])
PLANS = [[(3, 4), 1], [4, [3, 4], 2, 1], [2, (3, 2), [3], 1]]


def entered(kernel, network, layers=1, where=None):
    """The state in a layer, with every neuron before it on."""
    state = kernel.start(Problem(network, restricted(network, CUBE, where), "compiled"))
    for _ in range(layers):
        state = state.enter_layer([1] * network.neurons)
    return state


def listed(problem, **settings):
    return [
        (bytes(row), int(k)) for b in Stream(problem, **settings) for row, k in zip(b.packed, b.dimensions, strict=True)
    ]


def assert_walk_is_the_references(problem):
    reference = using("reference", problem)
    assert listed(problem, lower_dimensional=True) == listed(reference, lower_dimensional=True)
    proper = listed(reference)
    assert listed(problem) == proper
    packed = np.array([[*row] for row, _ in proper], np.uint8).reshape(-1, 8)
    ours, theirs = (facet_masks(each, packed) for each in (problem, reference))
    assert sorted(zip(ours[0], map(bytes, ours[1]), strict=True)) == sorted(
        zip(theirs[0], map(bytes, theirs[1]), strict=True)
    )


@pytest.mark.parametrize("abstains", [False, True])
@pytest.mark.parametrize("kind", ["ternary", "one-ulp", "zero-bias"])
def test_walk_of_maxima(plain_kernel, kind, abstains):
    if abstains:
        plain_kernel.abstain_at_random(random.Random(0))
    for seed, plan in enumerate(PLANS * (2 if kind == "ternary" else 1)):
        assert_walk_is_the_references(Problem(with_maxima(2, plan, seed, kind), CUBE, "compiled"))


def test_walk_of_maxima_that_meet_only_in_ties(plain_kernel):
    """The first entry wins just where it is above the last, which leaves out the only face where the ReLUs are off."""
    relus = [[1, 0], [0, 1]], [0, 0], [0, 0]
    pool = [[0, 0, 1, 1], [0, 0, 0, 0]], [0, 0], Sizes([2])
    layers = [([[1, 1], [0, 0]], [2, 0], Sizes([2])), ([[1, 1, 0]], [2], [0]), ([[0, 0, 1, 1]], [0], [0])]
    for each in (layers, [relus, pool, ([[0, 0, 0, 0, 1]], [0], [0])]):
        assert_walk_is_the_references(Problem(from_oracle(each), CUBE, "compiled"))


def test_walk_of_maxima_where_a_winners_face_gets_no_witness(plain_kernel):
    """The second entry wins only on the side x = -1."""
    plain_kernel.routines.find_interior = lambda w, face: layout.UNKNOWN
    problem = Problem(from_oracle([([[1, 0], [0, 0]], [1, 0], Sizes([2])), ([[0, 0, 1]], [0], [0])]), CUBE, "compiled")
    assert [dimension for _, dimension in listed(problem, lower_dimensional=True)] == [1, 2]


def test_entries_with_scales_far_apart(plain_kernel):
    small, smaller = 2.0**-600, 2.0**-700
    layers = [([[0, 0], [small, 0], [0, smaller]], [-1, 1.25 * small, smaller], Sizes([3])), ([[0, 0, 1]], [0], [0])]
    assert len(listed(Problem(from_oracle(layers), CUBE, "compiled"))) == 1


def test_the_error_of_a_test_covers_both_entries_and_its_rounding(kernel):
    """Each entry is off by all that its error allows, and in the worst direction."""
    state, generator = entered(kernel, with_maxima(2, [(3,), 1], 0)), np.random.default_rng(0)
    w, size, slack = state.w, state.size, exact([state.w.slack])[0]
    for doubt in [0, 1e-3] * 20:
        for entry, sign in enumerate((1, -1)):
            form = sign * generator.random(size)
            error = np.nextafter(float(slack * norm(exact(form)) + doubt * generator.random()), 1)
            (w.layers.forms + w.places[entry]).write([*form, error], 8)
        state.routines.write_test(w, state.cell, 0, 1)
        found, scales = exact(w.registers.read(size + 1, 8)), exact(w.entry_scales.read(2))
        (first, first_error), (second, second_error) = (state.form(entry) for entry in range(2))
        distances = [first_error - slack * norm(first), second_error - slack * norm(second)] @ scales
        rounding = norm(found[:-1] - (first * scales[0] - second * scales[1]))
        assert found[-1] >= distances + rounding + slack * norm(found[:-1])
        assert found[-1] >= [first_error, second_error] @ scales + slack * norm(found[:-1])


def test_an_exact_tie_of_entries_takes_enough_primes_for_their_difference(plain_kernel):
    layers = [([[3, 5], [3, 5], [3, 5 + 2.0**-50]], [1, 1, 1], Sizes([3])), ([[0, 0, 1]], [0], [0])]
    state = entered(plain_kernel, from_oracle(layers))
    w, routines = state.w, state.routines
    state.provide_primes(1)

    def is_zero(entry, leader):
        routines.write_test(w, state.cell, entry, leader)
        return routines.is_tie(w, state.cell, w.scratch_ints, 0, 2 * (w.first_neuron + entry), 1.0)

    assert [is_zero(0, 1), is_zero(0, 2)] == [True, False]
    w.residues.bits[2 * w.first_neuron + 1] = 91  # a group of primes has 91.6
    assert not is_zero(0, 1)
    assert w.residues.wanted_groups == 2


@pytest.mark.parametrize("seed", range(3))
def test_tests_with_one_name_are_multiples_of_one_form(plain_kernel, seed):
    layers, generator = layers_with_maxima(2, [4, [3] * 6, 1], seed), np.random.default_rng(seed)
    layers[1][0][0] = [2 * weight for weight in layers[1][0][0]]
    layers[1][0][3][0] = 1
    state = plain_kernel.start(Problem(from_oracle(layers), CUBE, "compiled")).enter_layer([])
    state = state.enter_layer([1, 1, 1, int(generator.integers(2)) * bool(seed)])
    w, first = state.w, 2 * state.w.first_neuron
    named = [(state.routines.name_of(w, first + k), state.truth(first + 2 * k)) for k in range(4)]
    for start in range(4, 22, 3):
        for entry, leader in permutations(range(start, start + 3), 2):
            w.leaders[entry] = leader
            test = state.truth(first + 2 * entry) - state.truth(first + 2 * leader)
            named.append((state.routines.name_of(w, first + entry), test))
            w.leaders[entry] = -1
    pairs = [(a, b) for (name, a), (other, b) in combinations(named, 2) if name == other]
    assert len(pairs) > 10
    assert all((np.outer(a, b) == np.outer(b, a)).all() for a, b in pairs)


def with_a_background(seed):
    """Two layers of ReLUs and pools in which many neurons are equal, and others differ from those in one thing."""
    generator = np.random.default_rng(seed)
    a, b = generator.normal(size=(2, 2)).tolist()
    relus = [a, a, a, a, b, b, b], [0.25, 0.25, 0.25, 0.5, 0.125, 0.125, 0.125], [0, 0, "1/2", 0, 0, 0, 0]
    windows = [0, 1, 4], [1, 0, 5], [0, 4], [6, 0], [0, 3], [2, 4], [0, 5]
    pool = np.pad(np.identity(7, int)[np.concatenate(windows)], [(0, 0), (2, 0)]).tolist(), [0] * 16
    second = np.pad(np.identity(7, int), [(0, 0), (9, 0)]).tolist(), [-0.3] * 7, [0] * 7
    last = np.pad(np.identity(7, int), [(0, 0), (16, 0)]).tolist(), [0] * 7, Sizes([4, 3])
    layers = [relus, (*pool, Sizes(list(map(len, windows)))), second, last, ([[0] * 23 + [1, 1]], [0], [0])]
    return Problem(from_oracle(layers), CUBE, "compiled")


def test_equal_neurons_have_one_form_wherever_a_point_is():
    problem = with_a_background(0)
    equals, generator = equal_neurons(problem.circuit), np.random.default_rng(0)
    assert (equals[23:30] - 23).tolist() == [0, 0, 2, 3, 4, 5, 2]
    for point in generator.uniform(-9, 9, (40, 2)):
        forms = np.concatenate(problem.circuit.forms(problem.circuit.pattern_at(exact(point)))[:-1])
        assert (forms == forms[equals]).all()


def test_walk_of_maxima_on_a_background(plain_kernel):
    assert_walk_is_the_references(with_a_background(0))


def test_equal_neurons_need_no_residues_unless_they_are_rounded(plain_kernel, monkeypatch):
    monkeypatch.setattr(residues, "MOST_BYTES", 0)
    first = [[1, 2]] * 4 + [[3, -1]] * 2, ["1/3"] * 4 + ["1/7"] * 2, [0] * 6
    pool = np.pad(np.identity(6, int), [(0, 0), (2, 0)]).tolist(), [0] * 6, Sizes([2, 2, 2])
    second = [[0] * 8 + row for row in ([2, 0, -1], [0, 2, -1])], ["-1/5"] * 2, [0, 0]
    last = [[0] * 11 + row for row in ([1, 0], [0, 1])], [0, 0], Sizes([2])
    problem = Problem(from_oracle([first, pool, second, last, ([[0] * 13 + [1]], [0], [0])]), CUBE, "compiled")
    assert (sum(map(len, stream := Stream(problem))), stream.abstentions) == (6, 0)
    assert_walk_is_the_references(problem)
    (rounded := Problem(problem.network, CUBE, "compiled")).doubts = np.full(problem.neurons + 1, 2.0**-60)
    driver = plain_kernel.start(rounded).driver
    driver.memory.residues.set(wanted_groups=1)
    driver.provide_residues()
    assert driver.walk["equals"].tolist() == [*range(problem.neurons)]


def pooled(slope, sign):
    layers = layers_with_maxima(2, [4, [2, 2], 1], 0)
    layers[0][2][:] = [slope] * 4
    layers[1][0][:] = np.pad(sign * np.identity(4, int), [(0, 0), (2, 0)]).tolist()
    return layers


BESIDE_ANOTHER = [  # a pool of ReLU(x), and of y as a maximum of one
    ([[0, 1]], [0], Sizes([1])),
    ([[1, 0, 0]], [0], [0]),
    ([[0, 0, 0, 1], [0, 0, 1, 0]], [0, 0], Sizes([2])),
    ([[0, 0, 0, 0, 1]], [0], [0]),
]


@pytest.mark.parametrize("layers", [pooled(0, 1), pooled(0, -1), pooled("1/2", 1), pooled(-1, 1), BESIDE_ANOTHER])
def test_a_relu_that_outranks_another_is_no_facet(plain_kernel, layers):
    problem = Problem(from_oracle(layers), pspace.box([(-9, 9)]), "compiled")
    batch, kernel = next(iter(Stream(problem))), queries.Kernel(problem, queries.prepare(problem))
    pieces = [columns for _, columns in kernel.visit(batch.packed, ("wall_counts", "walls"))]
    counts, walls = map(np.concatenate, zip(*pieces, strict=True))
    recorded = np.split(walls // 2 - kernel.memory.first_neuron, np.cumsum(counts)[:-1])
    for pattern, neurons in zip(batch.patterns.tolist(), recorded, strict=True):
        forms = problem.walls(pattern)
        cell = problem.root.within([forms[neuron] for neuron in neurons if neuron >= 0])
        assert not any(cell.cut([-x for x in form], strict=True) for form in forms)


@pytest.mark.parametrize("plan", [[(2, 2, 2), 1], [(2,), 3, 2, 1], [(3, 3, 3, 3, 3), 1], [(2,), (2, 2, 2), 1]], ids=str)
def test_walk_in_charts(plain_kernel, monkeypatch, plan):
    monkeypatch.setattr(coordinates, "FEWEST_CHARTED", 1)
    for kind in ("random", "ternary"):
        problem = Problem(with_maxima(2, plan, 1, kind), None, "compiled")
        assert_walk_is_the_references(problem)
        assert problem.derived(Engine).rounded


def test_a_walk_in_charts_needs_its_winners_and_keeps_to_them(plain_kernel, monkeypatch):
    monkeypatch.setattr(coordinates, "FEWEST_CHARTED", 1)
    problem = Problem(with_maxima(2, [(3, 3), 1], 1), None, "compiled")
    assert coordinates.coordinates_of(problem) is None
    kernel = queries.Kernel(problem, queries.prepare(problem))
    found = np.concatenate([packed for packed, _ in kernel.search(0, 64, lower_dimensional=False).pieces()])
    assert set(found[:, 0] >> 5) == {0b100}


def test_a_relaxed_maximum_holds_the_true_one(kernel):
    """The entries get drawn relaxed forms, with a generator, and true values anywhere within their errors."""
    state = entered(kernel, with_maxima(2, [2, (4,), 1], 0), where="y0 > 0")
    w, size, generator, entries = state.w, state.size, np.random.default_rng(0), range(2, 6)
    r, scales = w.relaxation, exact((w.entry_scales + 2).read(4))
    slack, corners = exact([r.slack])[0], generator.choice([-1, 1], (24, size + 5))
    corners[:, 0] = 1
    for doubt in [0, 0, 0.5] * 15:
        forms = (
            generator.normal(size=(4, size + 1))
            * [generator.choice([0, 1, 4]), *[1] * size]
            / scales[:, None].astype(float)
        )
        forms *= generator.choice([1, 1, 1e-3], (4, 1))
        doubts = doubt * generator.random(4) * generator.integers(2, size=4) / scales.astype(float)
        for entry, form, error in zip(entries, forms, doubts, strict=True):
            state.routines.relaxed(w, state.cell, entry).write(form, 8)
            r.errors[entry] = error
        r.used = r.columns[1] = size + 1
        state.routines.bound_on_box(w, state.cell, 1)
        before = exact((r.errors + 2).read(4))
        low, high = exact(state.routines.gap_range(w, state.cell, 2, 3))
        listed_entries = np.isin(entries, r.sources.read(state.routines.activate_maxima(w, state.cell, 1, 0)))
        gains, shifts, radii, errors = (exact((own + 2).read(4)) for own in (r.gains, r.shifts, r.radii, r.errors))
        forms = np.array([*map(exact, forms)])
        assert all(errors - before >= slack * (gains * abs(forms).sum(axis=1) + shifts + radii) * size)
        for corner in corners:
            values = forms @ [*map(mpq, corner[: size + 1].tolist())]
            true = (values + exact(doubts) * corner[size + 1 :].tolist()) * scales
            assert low <= true[0] - true[1] <= high
            assert abs(max(true) - (gains * values + shifts) @ scales) <= (radii + errors) * listed_entries @ scales


@pytest.mark.parametrize("kind", ["random", "ternary"])
def test_dropping_stable_entries_keeps_the_regions(kind):
    found = 0
    for seed in range(24):
        layers = layers_with_maxima(2, [[(3, 3), 6, 1], [4, [3, 3], (3, 2), 3, 1]][seed % 2], seed, kind)
        layers[0][1][:] = [bias - 3 * (seed % 4 == 0) for bias in layers[0][1]]
        problem = Problem(from_oracle(layers), pspace.box([(0, mpq(1, 1 + seed % 3))]), "reference")
        settled = stable.without_stable_neurons(problem, 99)
        assert listed(settled, lower_dimensional=True) == listed(problem, lower_dimensional=True)
        found += np.count_nonzero(stable.stable_signs(problem, 99)[problem.network.maxima.entries])
    assert found > 30


@pytest.mark.parametrize("errors", [[1, 0], [0, 1]])
def test_stable_entries_are_further_apart_than_both_errors(errors):
    forms, unit = np.array([[1.0, 1.0], [0.0, 1.0]]), Maxima.of_sizes([2])
    for scale, expected in [(1, [0, 0]), (0.99, [1, -2])]:
        assert stable._contested(unit, forms, scale * np.array(errors), -np.ones(2))[0].tolist() == expected
