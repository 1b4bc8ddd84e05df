"""Each of the kernel's certificates against exact arithmetic. `mutations.py` shows that no term goes untested."""

import math
import random
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from emulator import subnormals_flushed
from flint import nmod_mat
from gmpy2 import is_prime, mpq
from kernel_harness import Kernel, exact, norm
from networks import random_layers, random_network, using
from test_kernel import CUBE, DOMAINS, facet_list, listed

import pspace
from pspace.exact.matrix import Matrix
from pspace.exact.simplex import Polyhedron
from pspace.geometry.stream import Stream
from pspace.model.network import Layer
from pspace.model.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the emulator's NaNs and infinities

TWO, HAIR = mpq(2), mpq(1, 2**70)


def network(*layers, slope=0):
    """Hidden layers of rows, each with its bias last."""
    pairs = [([row[:-1] for row in rows], [row[-1] for row in rows]) for rows in layers]
    return leaky(pspace.Network.from_layers([*pairs, ([[1] * len(layers[-1])], [0])]), slope)


def leaky(plain, slope):
    return replace(plain, hidden=tuple(replace(layer, slopes=(mpq(slope),) * layer.width) for layer in plain.hidden))


def fractions(shape, seed):
    """Weights that no float holds."""
    draw = random.Random(seed).randint
    return [[[mpq(draw(-99, 99), draw(50, 99)) for _ in range(n + 1)] for _ in range(m)] for n, m in pairwise(shape)]


def fading(*powers):
    """The second neuron of each layer reads the one before it, times 2 ** -power, and one that the tests turn off."""
    return network([[1, 0, 0], [1, "1/3", "1/7"]], *([[1, 0, 0], [1, TWO**-power, 0]] for power in powers))


def wedge(seed):
    """Two walls that are nearly opposite, so that the later neurons need large multipliers."""
    (a, b, *later), *_ = fractions((2, 4), seed)
    a, b = np.array(a) * [1, 1, mpq(1, 9)], np.array(b) * [1, 1, mpq(1, 9)]
    return network([[*(a + b / 10**7)], [*(b / 10**7 - a)], *later])


SQUARE_CUT = pspace.polyhedron([["1/3", mpq(5, 7) + HAIR], ["-9/11", mpq(1, 13) + HAIR]], ["2/3", "3/5"], within=CUBE)
HUGE_BOX = pspace.box([(-(10**7), 10**7)])
SKIP = pspace.Network(  # the second layer reads a direction that the first does not
    2,
    (
        Layer(Matrix.of([[1, 0]]), (mpq(1),), ()),
        Layer(Matrix.of([[0, 1, 1], [0, 2, 1], [0, 1, -1]]), (mpq(0), mpq(0), mpq(1)), ()),
    ),
    Layer(Matrix.of([[0, 0, 0, 1, 1, 1]]), (mpq(0),), ()),
)
NEAR_TIES = [[1, 0, 0], [0, 1, 0], [1, 1, HAIR], [1, -HAIR, 0], [1, 0, 1 - HAIR], [0, -1, -1 + HAIR], [2, 0, 0]]
WALKS = {
    "fractions": (network(*fractions((2, 4, 3), 1)), SQUARE_CUT),
    "deep": (network([[1, 0, 0], [0, 1, "1/3"]], [[1, "2/3", 1], [1, -1, "-1/5"]], [[1, 1, "-3/2"]]), CUBE),
    "deep ties": (
        network(
            [[1, 0, 0], [0, 1, 0], [1, 0, 0]],
            [[1, 2, 0, 1], [1, 0, -1, 0]],
            [[1, 0, -1], [3**80, 0, -(3**80)]],
        ),
        CUBE,
    ),
    "clipped corner": (network([[1, 0, 0], [0, 1, 1]]), pspace.polyhedron([[1, 1]], [2 - HAIR], within=CUBE)),
    "late opener": (network([*([1, 0, -k] for k in range(7)), [0, 1, 0], [1, 1, -9]]), None),
    "chart": (network(*fractions((2, 3, 3), 2)), None),
    "ternary": (random_network((2, 4, 3, 3, 1), 5, "ternary"), CUBE),
    "leaky": (leaky(random_network((2, 3, 2, 2, 1), 1, "ternary"), "-2/3"), None),
    "near ties": (network(NEAR_TIES), CUBE),
    "near ties in a chart": (network(NEAR_TIES), None),
    "cancelling": (network([[1, 0, 2], [1, HAIR, 2], [0, 1, 0]], [[1, -1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]]), CUBE),
    "twins": (network([[1, 0, 0], [1, HAIR, 0]], [[1, -1, 0], [2, -2, 0], [0, 0, 0]], [[1, 1, 0, 0]]), CUBE),
    "cone": (
        network([[1, 0, 0, 0], [-2, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0]], [[1, 0, 1, 0, -1, 0]]),
        None,
    ),
    "cone with a rim": (network([[-1, 0, 0], [1, 0, 0], [0, -1, 0], [1, 1, 0]]), None),
    "cone in a corner": (network([[1, 0, 0], [1, 1, 0], [1, -1, 0], [0, 1, 0]]), pspace.box([(0, 1)])),
    "cone off the origin": (network([[1, -3, 0], [1, -1, 0], [0, 1, 0]]), pspace.box([(1, 2)])),
    "cone without an apex": (network([[1] * 6 + [0], [1, -1, 0, 0, 0, 0, 0]]), pspace.box([(0, 1)])),
    "line": (network([[1, 0], [-1, 0]]), None),
    "far rows": (network([[1, 0, 0], [0, 1, 0], [1, 0, 1], [1, 1, -3 * 10**7], [1, -1, 1]]), HUGE_BOX),
    "beyond a far row": (
        network([[1, 0, 0], [1, 0, 1], [1, 0, -1], [0, 1, 3 * 10**7], [1, 1, -3 * 10**7], [0, 1, 0]]),
        HUGE_BOX,
    ),
    "skip": (SKIP, None),
}
TINY_WALKS = {
    "weights": (
        network([[5e-324, 0, 0], [0, 1e-310, 5e-324], [1, 1, 1e-320]], [[1, 1, 5e-324, 0], [1, -1, 0, 0]]),
        None,
    ),
    "biases": (network([[1, 0, 5e-324], [1, 0, -1e-310], [0, 1, 0], [1, 1, 2e-308]]), CUBE),
    "box": (network([[1, 0, 0], [1, 1, 1e-320], [1e300, -1e300, 1e-21]]), pspace.box([(-1e-320, 2e-320)])),
    "products": (fading(400, 400, 230, 1050), CUBE),
}


def assert_error_bounds_hold(state):
    """The invariant of docs/filter.md, for every form and row."""
    stages = state.problem.circuit.hidden
    reads = [
        np.unique(stage.weights.columns[stage.weights.columns >= state.problem.circuit.sources]) for stage in stages
    ]
    gamma = mpq(max(2 * state.size, *map(len, reads)) + 8, 2**52)
    for neuron in state.entered:
        form, error = state.form(neuron)
        assert norm(form - state.true_form(neuron)) + gamma * norm(form) <= error
        if fixed := state.form_in_limbs(neuron):
            assert norm(fixed[0] - state.true_form(neuron)) <= fixed[1]
    for wall in state.walls_with_rows:
        row, error = state.row(wall)
        assert norm(row - state.true_row(wall)) + gamma * norm(row) <= error


def meets_flat(forms, point, radii):
    """Whether some forms are all zero at a point whose entries are within `radii` of the given one's."""
    steps = Polyhedron([(mpq(-1), mpq(1))] * len(point))
    for form in [*forms, *(-form for form in forms)]:
        steps = steps and steps.cut([*(form * radii), form @ point])
    return steps is not None


def assert_strictly_inside(state, point, walls):
    """On a face, that goes for a box around the point, which must meet the flat."""
    (distance,) = exact([state.distance_to_flat(point) if state.pinned_walls else 0])
    point, radii = exact(point), distance * (np.arange(state.size) >= state.coordinates.is_box).astype(object)
    assert max(abs(point)) <= 1
    assert point[0] == 1 or not state.coordinates.is_box
    assert meets_flat([*map(state.truth, state.pinned_walls)], point, radii)
    for wall in [*{*state.kept_walls} - {*state.flat_walls}, *state.far_rows, *walls]:
        assert state.truth(wall) @ point > abs(state.truth(wall)) @ radii


def assert_residues_are_right(state):
    for line, prime, residues in state.residues():
        form, bits = state.line(line)
        assert norm(form) < 2**bits
        assert all(abs(r) <= prime / 2 + 1 and (a - int(r)) % prime == 0 for a, r in zip(form, residues, strict=True))


def assert_state_is_right(state):
    assert_error_bounds_hold(state)
    assert_residues_are_right(state)
    if any(state.witness):
        assert_strictly_inside(state, state.witness, [])
    for axis, (low, high) in zip(np.identity(state.size, object), state.box, strict=False):
        assert max(-low, high) <= 1 + TWO**-49
        assert state.is_at_least(axis, low)
        assert state.is_at_least(-axis, -high)
    whole = state.cone([*state.kept_walls, *state.far_rows])
    assert whole.dimension == state.size - len(state.pinned_walls)
    for wall in state.decided_walls:  # whether it was kept, retired, or settled by a box, multipliers or a tie
        assert whole.cut([*-state.truth(wall), 0], strict=True) is None


def assert_walk_is_right(kernel, net, domain):
    """Every state on the way, and then the regions of all dimensions and the facets."""
    if kernel.start(Problem(net, domain)):
        for state in kernel.states(Problem(net, domain)):
            assert_state_is_right(state)
    problem = Problem(net, domain)
    expected = listed(Stream(using("reference", problem), lower_dimensional=True))
    assert listed(Stream(using("compiled", problem), lower_dimensional=True)) == expected
    proper = [position for position, dimension in expected if dimension == problem.dimension]
    assert facet_list(problem, proper, "compiled") == facet_list(problem, proper, "reference")


def last_layer(kernel, problem, bits, *, precise=False):
    state = kernel.start(problem, precise=precise)
    for _ in problem.circuit.hidden if state else ():
        state = state.enter_layer(bits)
    return state


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("shape", [(1, 3, 3), (2, 9, 5, 4), (12, 3, 2), (1, 70, 2)])
def test_error_bounds_hold_under_any_pattern(kernel, shape, precise):
    for seed, (slope, domain) in enumerate(product([0, "-7/3"], [None, pspace.box([("-1/3", "5/7")])])):
        problem = Problem(network(*fractions(shape, seed), slope=slope), domain)
        bits = random.Random(seed).choices([0, 1], k=problem.neurons)
        assert_error_bounds_hold(last_layer(kernel, problem, bits, precise=precise))


@pytest.mark.parametrize("precise", [False, True])
def test_error_bounds_hold_at_the_ends_of_the_range(kernel, precise):
    nets = [fading(600), fading(1030), fading(1200), fading(400, 400, 230), fading(499, 499, 499), fading(600, 1200)]
    for net in nets:
        assert_error_bounds_hold(last_layer(kernel, Problem(net, CUBE), [0, 1] * 4, precise=precise))
    cancelling = network([[1, "1/3"], [1, mpq(1, 3) + HAIR]], [[1, -1, 0]], [[1, 0]])
    assert_error_bounds_hold(last_layer(kernel, Problem(cancelling, CUBE), [1] * 4, precise=precise))


@pytest.mark.parametrize(("slope", "depth"), [(TWO**-1100, 2), (TWO**-59, 25), (TWO**59, 5), (TWO**59, 25)])
def test_error_bounds_hold_or_the_kernel_declines(kernel, slope, depth):
    state = last_layer(kernel, Problem(network([[1, "1/3"]], *[[[1, 0]]] * depth, slope=slope), CUBE), [0] * 26)
    if state or slope == TWO**-59:
        assert_error_bounds_hold(state)


def test_slack_covers_the_rounding_of_the_bound_itself(kernel):
    """The error and the norm that it is given are sums of up to 2 ** 27 terms, each rounded."""
    for given in product([2.0**-700, 1e-15, 1 / 3, 1e80], [0.0, 1e-300, 0.7, 1e90], [2.0**-48, 2.0**-96]):
        (error, size, slack), (grown,) = exact(given), exact([kernel.with_slack(*given)])
        assert grown >= (error + slack * size) * (1 + mpq(2**27, 2**52))


def suggestions(generator):
    """Changes to the simplex's minimum and multipliers."""
    yield lambda best: best
    yield lambda best: [x * generator.uniform(-2, 2) for x in best]
    yield lambda best: [generator.uniform(-1, 1) for _ in best]
    yield lambda best: [generator.uniform(-1, 1) * 2.0 ** generator.randint(45, 60), *best[1:]]
    yield lambda best: [generator.choice([x, np.nan, np.inf, -np.inf, 1.7e308]) for x in best]
    yield lambda best: [0, *(generator.uniform(0, 1) for _ in best[1:])]
    for only in (1, 2, 3):  # some of its products underflow
        yield lambda best, only=only: [(k == only) * 2.0**-1020 for k in range(len(best))]


def signs_of_true_bounds(states):
    generator, signs = random.Random(0), set()
    for state in states:
        for wall in state.open_walls[:4] + state.zero_walls():
            bounds = [state.least_on_box(wall)]
            for change in suggestions(generator):
                bounds.append(state.least_on_cell(wall, change))
            assert state.is_at_least(state.true_row(wall), max(exact(bounds)))
            signs.add(max(bounds) > 0)
    return signs


LOWER_BOUNDS = {
    "wedges": [(wedge(seed), CUBE) for seed in range(3)] + [WALKS["fractions"]],
    "charts": [
        WALKS["chart"],
        WALKS["late opener"],
        (network([[1, 0, 0], [0, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 0]]), None),
    ],
    "zero forms": [(network([[2, 2, 2, -5], [0] * 4, [0] * 4, [0] * 4]), CUBE), WALKS["cancelling"]],
}


@pytest.mark.parametrize("name", LOWER_BOUNDS)
def test_lower_bounds_hold_for_any_multipliers(kernel, name):
    states = (state for case in LOWER_BOUNDS[name] for state in kernel.states(Problem(*case)))
    assert signs_of_true_bounds(states) == {False, True} or name == "zero forms"


@pytest.mark.parametrize("name", ["fractions", "chart"])
def test_a_ruined_dictionary_still_names_only_walls_of_the_cell(kernel, name):
    generator, entries = random.Random(0), [-1.0, -0.3, 0.0, 0.7, 2.0, 1e300, -1e300, np.inf, -np.inf, np.nan]
    for state in kernel.states(Problem(*WALKS[name])):
        for wall in state.open_walls * 3:
            named = state.columns_after_ruin(wall, lambda count: generator.choices(entries, k=count))
            assert set(named) <= {*state.kept_walls, state.always}


@pytest.mark.parametrize("name", ["fractions", "near ties", "chart", "far rows"])
def test_a_witness_is_strictly_inside(kernel, name):
    generator, verdicts = np.random.default_rng(0), set()
    for state in kernel.states(Problem(*WALKS[name])):
        for wall in state.open_walls[:2]:
            points = [generator.uniform(-2, 2, state.size) for _ in range(6)]
            points += [np.array(state.witness) * [1, 1, x] for x in (1, 1e-320, 1e9, np.nan, np.inf)]
            for near in [wall] * 8 + state.kept_walls + state.far_rows:  # as near to each wall as floats get
                form, start = state.truth(near), exact(state.witness)
                step = exact(generator.normal(size=state.size)) * [not state.coordinates.is_box, 1, 1]
                points.append((start - step * (form @ start) / (form @ step or 1)).astype(float))
            for point in points:
                inside, point = state.is_inside(point, wall)
                verdicts.add(bool(inside))
                if inside:
                    assert_strictly_inside(state, point, [wall])
    assert verdicts == {False, True}


@pytest.mark.parametrize("wide", [False, True])
def test_a_neuron_through_the_witness_needs_a_new_one(plain_kernel, wide):
    if wide:
        plain_kernel.call_every_box_wide()
    _, x, _ = exact(plain_kernel.start(Problem(*WALKS["deep"])).witness)
    assert_walk_is_right(plain_kernel, network([[1, 0, -x], [0, 1, 0], [1, 1, 0]]), CUBE)


X, Y = [1, 0, 0], [0, 1, 0]


@pytest.mark.parametrize(
    ("walls", "target", "directions", "positive"),
    [
        ([(X, 0), (Y, 0)], ([1, 0.01, 0], 0), [X, Y], True),
        ([(X, 0.01), (Y, 0.01)], ([1, 1, 0], 0.01), [X, [0.1, 1, 0]], True),
        ([(X, 0), (Y, 0)], ([1, 0, 0], 0), [X, Y], False),
        ([(X, 0), (Y, 0)], ([1, -0.001, 0], 0), [[0.8, 0, 0], [0.2, 1, 0]], False),
        ([(X, 0), (Y, 0)], ([-0.001, 1, 0], 0), [[1, 0.2, 0], Y], False),
        ([(X, 0), (Y, 0)], ([1, -1, 0], 0), [X, [0, -1, 0]], False),
        ([(X, 0), (Y, 0)], ([1, -1, 0], 0), [X, [np.nan] * 3], False),
        ([(X, 0), (X, 0)], (X, 0), [X, X], False),
        # In the rest, true forms within the error bounds have a negative multiplier.
        ([(X, 0), (Y, 0)], ([1, 0.01, 0], 0.02), [X, Y], False),
        ([(X, 0), ([0, -1, 0], 0)], ([1, -0.01, 0], 0.02), [X, [0, -1, 0]], False),
        ([(X, 0.02), (Y, 0)], ([1, 0.01, 0], 0), [X, Y], False),
        ([(X, 0), ([0, 0.01, 0], 0)], ([1, 0.01, 0], 0.02), [X, [0, 100, 0]], False),
    ],
)
def test_multipliers_are_proved_positive_only_if_they_are(kernel, walls, target, directions, positive):
    assert kernel.start(Problem(*WALKS["chart"])).multipliers_are_positive(walls, target, directions) == positive


@pytest.mark.parametrize("scale", [1, 3**20, 3**57, 3**150])
def test_a_tie_holds_and_its_primes_pass_hadamards_bound(plain_kernel, scale):
    rows = [
        [scale, 1, 0],
        [1, -scale, 0],
        [scale + 1, 1 - scale, 0],
        [scale - 1, 1 + scale, 0],
        [scale, 1, 0],
        [1, 1, 1],
    ]
    ties = 0
    for state in plain_kernel.states(Problem(network(rows, [[1, 0, 0, 0, -1, 0, 0]]), CUBE)):
        state.provide_primes(12)
        for wall, flip, claimed in product(state.open_walls[:4], [0, 1], product([0], [0, 1], [0, 1])):
            tie, forms, primes = state.is_tie(wall, claimed, least_of=wall ^ flip)
            if tie:
                ties += 1
                assert state.is_at_least(state.truth(wall), 0)
                assert all(map(is_prime, primes))
                assert math.prod(primes) ** 2 > math.prod(form @ form for form in forms)
    assert ties


def test_the_primes_are_as_large_as_the_proofs_assume(plain_kernel):
    primes = plain_kernel.start(Problem(*WALKS["chart"])).provide_primes(256)
    assert len(set(primes)) == 1024
    assert all(is_prime(prime) and 2**229 < prime**10 < 2**230 for prime in primes)


def test_a_tie_of_too_many_walls_is_left_alone(plain_kernel):
    for inputs, proved in [(48, True), (49, False)]:
        state = last_layer(plain_kernel, Problem(network([[1] * inputs + [inputs]]), CUBE), [])
        state.provide_primes(3)
        assert state.is_tie(wall := state.open_walls[0], [0] + [1] * inputs, least_of=wall)[0] == proved


def test_residues_are_those_of_the_integer_forms(plain_kernel):
    large = 3_900_001  # half a prime, so that a long sum of its squares passes 2 ** 53
    long_sum = network([[large, 1]] * 700, [[large] * 700 + [1]])
    nets = [network(*fractions((2, 4, 3, 3), 0), slope=slope) for slope in (0, mpq(-(3**30), 7**9), mpq(7**9, 3**30))]
    for net, bits, groups in [(long_sum, [1] * 700, 1), *((net, [0, 1, 0] * 4, 2) for net in nets)]:
        state = last_layer(plain_kernel, Problem(net, SQUARE_CUT if net.inputs == 2 else CUBE), bits)
        state.provide_primes(groups)
        state.fill_residues()
        assert len(list(state.residues())) > 4 * groups * net.neurons
        assert_residues_are_right(state)


def test_elimination_finds_only_true_dependence(kernel):
    state, generator, verdicts = kernel.start(Problem(*WALKS["chart"])), random.Random(0), set()
    primes = state.provide_primes(1)
    entries = [0, 1, *primes, *(math.prod(primes) // prime for prime in primes)]
    for _ in range(300):
        rows = [generator.choices(entries, k=3) for _ in range(generator.randint(0, 2))]
        last = sum(generator.randrange(10**9) * np.array(row, object) for row in [*rows, [0] * 3])
        last[generator.randrange(3)] += generator.choice(entries)
        verdicts.add(dependent := state.last_is_dependent([*rows, last], primes))
        assert not dependent or all(nmod_mat([*rows, list(last)], prime).rank() <= len(rows) for prime in primes)
    assert verdicts == {False, True}
    rows = [[generator.randrange(10**30) for _ in range(3)] for _ in range(2)]
    assert state.last_is_dependent([*rows, [5 * a - 7 * b for a, b in zip(*rows, strict=True)]], primes)


@pytest.mark.parametrize("compiled", [False, True], ids=["emulated", "compiled"])
@pytest.mark.parametrize("count", [1, 4, 8, 12, 40])
def test_three_lines_that_miss_a_point_by_the_product_of_the_primes(count, compiled, monkeypatch):
    gap = math.prod(Kernel(monkeypatch, compiled=compiled).start(Problem(*WALKS["chart"])).provide_primes(10)[:count])
    for sign, domain in product([1, -1], [None, CUBE]):
        lines = network([[1, 0, 0], [0, 1, 0], [1, 1, mpq(sign * gap, 2 ** (gap.bit_length() + 100))]])
        assert len(listed(Stream(Problem(lines, domain, engine="compiled")))) == 7


@pytest.mark.parametrize("name", WALKS)
def test_every_step_of_an_emulated_walk(plain_kernel, name):
    assert_walk_is_right(plain_kernel, *WALKS[name])


@pytest.mark.parametrize("name", ["fractions", "chart", "ternary", "near ties", "far rows"])
def test_every_step_of_a_misled_walk(plain_kernel, name):
    plain_kernel.mislead(random.Random(0))
    assert_walk_is_right(plain_kernel, *WALKS[name])


@pytest.mark.parametrize("name", ["deep ties", "leaky", "cone"])
def test_every_step_when_the_exact_simplex_judges_ties(plain_kernel, name):
    plain_kernel.prove_no_ties()
    assert_walk_is_right(plain_kernel, *WALKS[name])


@pytest.mark.parametrize("misled", [False, True])
@pytest.mark.parametrize("name", ["fractions", "cancelling", "deep ties"])
def test_every_step_of_the_wide_method(plain_kernel, name, misled):
    plain_kernel.call_every_box_wide()
    if misled:
        plain_kernel.mislead(random.Random(0))
    assert_walk_is_right(plain_kernel, *WALKS[name])


def test_the_wide_method_takes_no_zero_bound_for_a_sign(plain_kernel):
    plain_kernel.call_every_box_wide()
    assert_walk_is_right(plain_kernel, network([[1, 0, 1], [0, 1, 1 - HAIR]]), CUBE)


COMPILED_WALKS = WALKS | {
    "boxes": (random_network((2, 8, 24, 1), 0), CUBE),
    "polyhedron": (random_network((3, 4, 3, 1), 0, "one-ulp"), DOMAINS["polyhedron"]),
}
del COMPILED_WALKS["cone without an apex"], COMPILED_WALKS["line"]  # each size takes a compilation


@pytest.mark.parametrize("name", COMPILED_WALKS)
def test_every_step_of_a_compiled_walk(name, monkeypatch):
    assert_walk_is_right(Kernel(monkeypatch, compiled=True), *COMPILED_WALKS[name])


@pytest.mark.parametrize("compiled", [False, True], ids=["emulated", "compiled"])
@pytest.mark.parametrize("name", [*TINY_WALKS, "ternary", "far rows"])
def test_every_step_while_subnormals_are_flushed(name, compiled, monkeypatch):
    kernel, (net, domain) = Kernel(monkeypatch, compiled=compiled), (TINY_WALKS | WALKS)[name]
    expected = listed(Stream(Problem(net, domain, engine="reference")))
    with subnormals_flushed():
        assert kernel.start(Problem(net, domain))
        assert_walk_is_right(kernel, net, domain)
        assert listed(Stream(Problem(net, domain, engine="compiled"))) == expected


@pytest.mark.parametrize("side", [(-1, 1), (-1e-320, 3e-320)])
def test_a_compiled_wide_box_while_subnormals_are_flushed(side):
    layers = random_layers((64, 3, 2, 1), 2, "ternary")
    layers[0][0][:, ::2] *= 1e-320
    net, box = pspace.Network.from_layers((weights, biases * 1e-320) for weights, biases in layers), pspace.box([side])
    expected = listed(Stream(Problem(net, box, engine="reference")))
    with subnormals_flushed():
        stream = Stream(Problem(net, box, engine="compiled"))
        assert listed(stream) == expected
    assert stream.decisions > stream.abstentions
