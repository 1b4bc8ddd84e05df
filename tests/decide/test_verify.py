"""`pspace.verify`, against brute force and on properties whose answers are plain."""

import operator
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache
from itertools import combinations, count, product

import numpy as np
import oracle
import pytest
from convolutional import convolutional, fold_small_networks, images
from networks import random_layers, random_network, with_skips_and_slopes

import pspace
from pspace import Network
from pspace.decide import verification, violations
from pspace.decide.disjunctions import joined
from pspace.exact.operators import Operator
from pspace.exact.rationals import rational, vector
from pspace.model.condition import Comparison

ABSOLUTE = Network.from_layers([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


@pytest.fixture
def verify(tmp_path):
    def written_and_verified(network, *assertions, **settings):
        names = [f"X_{k}" for k in range(network.inputs)] + [f"Y_{k}" for k in range(network.outputs)]
        lines = [f"(declare-const {name} Real)" for name in names] + [f"(assert {each})" for each in assertions]
        (tmp_path / "p.vnnlib").write_text("\n".join(lines))
        return pspace.verify(network, tmp_path / "p.vnnlib", **{"jobs": 1} | settings)

    return written_and_verified


@pytest.fixture
def no_floats(monkeypatch):
    """Leaves every answer and witness to the exact search."""
    monkeypatch.setattr(verification, "climb", lambda *_: iter([None]))


def random_formula(chance, depth, forms):
    """Its text, and its truth from the values of the `forms` in X_0, X_1, Y_0, Y_1 and 1, to which it adds."""
    if not depth:
        used = chance.choice([[0], [1], [2], [3], [2], [2, 3], [2, 3], [0, 1], [1, 2]])
        form = [chance.choice([-1, 1, 2]) * (k in used) for k in range(4)] + [chance.randint(-2, 2)]
        sign, place = chance.choice([*COMPARE, "<", ">", ">=", "<="]), len(forms)
        forms.append(form)
        terms = " ".join(f"(* {form[k]} {['X_0', 'X_1', 'Y_0', 'Y_1'][k]})" for k in used)
        return f"({sign} (+ {terms}) {-form[-1]})", lambda values: COMPARE[sign](values[place], 0)
    (a, f), (b, g) = random_formula(chance, depth - 1, forms), random_formula(chance, chance.randrange(depth), forms)
    return chance.choice(
        [
            (f"(and {a} {b})", lambda v: f(v) and g(v)),
            (f"(and {b} {a})", lambda v: f(v) and g(v)),
            (f"(or {a} {b})", lambda v: f(v) or g(v)),
            (f"(=> {a} {b})", lambda v: not f(v) or g(v)),
            (f"(not (or {a} {b}))", lambda v: not (f(v) or g(v))),
            (f"(not (=> {a} {b}))", lambda v: f(v) and not g(v)),
        ]
    )


def can_be_met(layers, side, forms, truth):
    """Tries every sign of every form, on the closure of every proper region."""
    meeting = filter(truth, product((-1, 0, 1), repeat=len(forms)))
    promising = {signs[:length] for signs in meeting for length in range(len(forms) + 1)}

    def extended(constraints, rows, signs):
        if signs not in promising or not oracle.feasible(constraints):
            return False
        if len(signs) == len(rows):
            return True
        row = rows[len(signs)]
        below = oracle.negated(row)
        choices = {1: [(row, True)], -1: [(below, True)], 0: oracle.weak([row, below])}
        return any(extended(constraints + more, rows, (*signs, sign)) for sign, more in choices.items())

    for walls, outputs in oracle.proper_regions(oracle.as_chain(layers), side, oracle.whole_space(2)):
        rows = [oracle.combined(form, [(1, 0, 0), (0, 1, 0), *outputs, (0, 0, 1)]) for form in forms]
        if extended(oracle.weak(walls), rows, ()):
            return True
    return False


@cache
def random_case(seed):
    chance, forms, side = random.Random(seed), [], 2 if seed % 4 else None
    layers = random_layers((2, 3, 2, 2), seed, "ternary" if seed % 3 else "eight-bit")
    (first, f), (second, g) = random_formula(chance, 2, forms), random_formula(chance, 1, forms)
    network, box = Network.from_layers(layers), ["(<= -2 X_0 2)", "(<= -2 X_1 2)"] if side else []

    def is_violated_by(point):
        exact = [Fraction(*map(int, x.as_integer_ratio())) for x in (*point, *network(point), 1)]
        values = [sum(map(operator.mul, form, exact)) for form in forms]
        return f(values) and g(values) and (not side or max(map(abs, point)) <= side)

    holds = not can_be_met(layers, side, forms, lambda signs: f(signs) and g(signs))
    return network, [first, *box, second], is_violated_by, holds


@pytest.mark.filterwarnings("ignore:.*can never be met")
@pytest.mark.parametrize(("engine", "floats"), [("reference", True), ("reference", False), ("compiled", False)])
def test_against_brute_force(engine, floats, verify, request):
    if not floats:
        request.getfixturevalue("no_floats")
    answers = []
    for seed in range(60):
        network, assertions, is_violated_by, holds = random_case(seed)
        found = verify(network, *assertions, engine=engine)
        assert found.answer is holds, seed
        answers.append(bool(found))
        assert (found.witness is None) == found.answer
        assert all(map(is_violated_by, filter(None, [found.witness, found.float32]))), seed
        assert found.float32 is None or np.array(found.float32, np.float32).tolist() == list(found.float32)
    assert 15 < sum(answers) < 45


@pytest.mark.filterwarnings("ignore:.*can never be met")
@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize(
    ("assertions", "witness"),
    [
        (["(<= Y_0 0)"], 0),
        (["(< Y_0 0)"], None),
        (["(<= Y_0 0)", "(!= X_0 0)"], None),
        (["(<= 0 X_0 1)", "(>= Y_0 1)"], 1),
        (["(<= 0 X_0 1)", "(> Y_0 1)"], None),
        (["(<= 0 X_0)", "(< X_0 1)", "(>= Y_0 1)"], None),
        (["(<= 0 X_0)", "(not (>= X_0 1))", "(>= Y_0 1)"], None),
        (["(= X_0 0.1)", "(>= Y_0 0.1)"], Fraction(1, 10)),
        (["(= X_0 0.1)", "(> X_0 0.1)"], None),
        (["(= (+ Y_0 (* 2 X_0)) 1)"], Fraction(1, 3)),
        (["(< Y_0 X_0)"], None),
        (["(<= 0 X_0 1)", "(or (< Y_0 0) (> Y_0 1) (>= Y_0 2))"], None),
        (["(<= 0 X_0 1)", "(or (< Y_0 0) (>= Y_0 1) (>= Y_0 2))"], 1),
        (["(<= 0 X_0 1)", "(or (<= Y_0 0) (> Y_0 1))"], 0),
        (["(<= 0 X_0 1)", "(or (<= Y_0 -1e-30) (>= (- Y_0 1) 1e-30))"], None),
        (["(<= 0 X_0 1)", "(>= (* 3 Y_0) 1)", "(or (>= Y_0 2) (<= Y_0 -1) (<= (+ Y_0 (* 2 X_0)) 1))"], Fraction(1, 3)),
        (["(<= -1 X_0 0)", "(not (<= 0 Y_0 1))"], None),
        (["(<= -1 X_0 0)", "(not (< -1 Y_0 1))"], -1),
        (["(>= X_0 0)", "(distinct Y_0 X_0 5)"], None),
        (["(=> (>= X_0 0) (<= X_0 1) false)", "(<= 0 X_0)", "(<= Y_0 1)"], None),
        (["true", "(= X_0 3)"], 3),
        (["(<= 1 X_0 0)"], None),
        (["(>= X_0 0)", "(= Y_0 1e400)"], 10**400),
    ],
    ids=lambda value: str(value)[:60],
)
def test_violations_at_one_point_or_none(assertions, witness, engine, verify):
    found = verify(ABSOLUTE, *assertions, engine=engine)
    assert (found.answer, found.witness) == (witness is None, None if witness is None else (witness,))
    assert found.outputs == (None if witness is None else (abs(witness),))
    assert found.float32 == ((witness,) if witness in (-1, 0, 1, 3) else None)


def test_a_float32_point_is_moved_into_the_box_and_checked(verify):
    narrow = verify(ABSOLUTE, "(<= 0.7 X_0 0.70000005)", "(<= Y_0 0.7)")
    assert (narrow.witness, narrow.float32) == ((Fraction(7, 10),), None)
    assert float(np.float32(0.7)) < 0.7
    wider = verify(ABSOLUTE, "(<= 0.7 X_0 0.70000005)", "(<= Y_0 1)")
    assert wider.float32 == (float(np.nextafter(np.float32(0.7), np.float32(1))),)


def test_a_witness_from_the_exact_search_is_moved_well_inside(verify, monkeypatch):
    """The first region is a sliver, which holds no float32 number."""
    monkeypatch.setattr(verification.Verifier, "_take_step", lambda _: 0.0)
    monkeypatch.setattr(verification.Violation, "merge", lambda _, *states: min(states))
    network = Network.from_layers([([[1]], ["-0.100000000001"]), ([[1]], [0])])
    found = verify(network, "(<= 0 X_0 1)", "(>= (+ X_0 Y_0) 0.1)")
    assert 0.5 < found.witness[0] == found.float32[0] < 1


def test_a_wrong_suggestion_is_no_witness(verify, monkeypatch):
    monkeypatch.setattr(verification, "climb", lambda *_: iter([(Fraction(1),), (Fraction(2),), None]))
    assert verify(ABSOLUTE, "(<= 0 X_0 1)", "(> Y_0 1)").answer is True


def test_floats_find_a_corner_that_no_search_could_reach(verify):
    network = random_network((40, 60, 60, 3), 1)
    corners = np.random.default_rng(0).choice([-1.0, 1.0], (20, 40))
    bar = max(float(y[0] - y[1]) for y in map(network, corners)) + 1
    box = [f"(<= -1 X_{k} 1)" for k in range(40)]
    found = verify(network, *box, f"(or (> Y_2 1e9) (> (- Y_0 Y_1) {bar}))", engine="reference", time_limit=60)
    assert found.answer is False
    assert network(found.float32)[0] - network(found.float32)[1] > bar


@pytest.mark.usefixtures("no_floats")
@pytest.mark.parametrize(("bar", "answer"), [("(> Y_0 1)", True), ("(= (+ Y_0 X_0) 2)", False)])
def test_a_stopped_search_is_open_and_resumes(bar, answer, verify, state_folder, monkeypatch):
    """Without its checkpoint, a run with no time would never get further."""
    monkeypatch.setattr("pspace.geometry.stream.BATCH_SECONDS", 0)
    network = Network.from_layers([([[1]] * 6, [Fraction(-k, 6) for k in range(6)]), ([[1] + [0] * 5], [0])])
    for stops in count():
        found = verify(network, "(or (<= 0 X_0 0.5) (<= 0.25 X_0 1))", bar, engine="reference", time_limit=0)
        if not found.stopped:
            break
        assert (found.answer, found.witness, stops < 200) == (None, None, True)
        assert [str(path) for path in state_folder.glob("*.checkpoint")] == [found.checkpoint]
        with pytest.raises(pspace.decide.OpenQuestionError):
            bool(found)
    assert (found.answer, stops > 0, [*state_folder.glob("*.checkpoint")]) == (answer, True, [])


@pytest.mark.usefixtures("no_floats")
def test_a_named_checkpoint_keeps_its_answer_and_its_property(verify, tmp_path):
    assertions, path = ["(or (< Y_0 -1) (= Y_0 2) (= Y_0 3))", "(>= X_0 0)"], tmp_path / "run"
    first = verify(ABSOLUTE, *assertions, checkpoint=path)
    assert first.answer is False
    assert verify(ABSOLUTE, *assertions, checkpoint=path) == first
    with pytest.raises(pspace.CheckpointError, match="another"):
        verify(ABSOLUTE, assertions[0], "(>= X_0 9)", checkpoint=path)


@pytest.mark.usefixtures("no_floats")
def test_workers_elsewhere_find_the_witness(verify):
    with ThreadPoolExecutor(2) as executor:
        assert verify(ABSOLUTE, "(<= Y_0 0)", executor=executor, jobs=2).witness == (0,)


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.usefixtures("no_floats")
def test_an_or_of_ands_is_met_just_when_one_of_them_is(engine, verify):
    """Ties between outputs are common here, so strictness decides."""
    answers = []
    for seed in range(12):
        network, chance = random_network((2, 4, 4), seed, "ternary"), random.Random(seed)
        pairs = [f"({sign} Y_{a} Y_{b})" for (a, b), sign in product(combinations(range(4), 2), ["<", "<=", ">", ">="])]
        box, cases = "(and (<= 0 X_0 1) (<= -1 X_1 0))", [" ".join(chance.sample(pairs, 3)) for _ in range(3)]
        answers.append(verify(network, box, f"(or (and {') (and '.join(cases)}))", engine=engine).answer)
        assert answers[-1] == all(verify(network, box, f"(and {case})", engine="reference") for case in cases), seed
    assert set(answers) == {True, False}


@pytest.mark.parametrize("size", range(1, 8))
def test_joined_cases_are_met_by_the_same_inputs(size):
    """On a grid of whole numbers many comparisons are exactly zero, and others miss that by far less than the band."""
    chance, network, tiny = random.Random(size), with_skips_and_slopes(size), Fraction(1, 2**40)

    def comparison(strict):
        outputs, inputs = (vector(chance.choices([-1, 0, 1], k=2)) for _ in range(2))
        bias = chance.randint(-6, 0) + chance.choice([0, 0, tiny, -tiny])
        return Comparison(outputs, rational(bias), strict, chance.choice([(), inputs]))

    def is_met(network, condition, x):
        values = [np.dot(c.outputs, network(x)) + sum(map(operator.mul, c.inputs, x)) + c.bias for c in condition]
        return all(value > 0 if each.strict else value >= 0 for each, value in zip(condition, values, strict=True))

    shared, conditions, met = Comparison(vector([1, 0]), rational(9), False, vector([0, 1])), [], set()
    for strict in (False, True):
        conditions += [(shared, comparison(strict)) for _ in range(size)]
    conditions.append((comparison(True), shared, comparison(False)))
    for some, searches in ((conditions[:size], 1), (conditions[size:-1], 1), (conditions, 3)):
        cases = joined(network, some)
        assert len(cases) == searches
        for x in product(range(-3, 4), repeat=2):
            met.add(expected := any(is_met(network, condition, x) for condition in some))
            assert any(is_met(*case, x) for case in cases) == expected
    assert met == {True, False}


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("body", ["residual", "pooled"])
def test_convolutions_are_not_written_out(body, is_large, verify, monkeypatch):
    fold_small_networks(monkeypatch)
    monkeypatch.setattr(verification, "LARGE", 0 if is_large else np.inf)
    monkeypatch.setattr(violations, "SUMS_AT_ONCE", 20_000)
    network, (image,) = convolutional(body, "float32", 0), images(0, 1)
    bounds = [f"(<= {x} X_{k} {x + (k < 2) / 4})" for k, x in enumerate(image)]
    value = network(image)[0]
    monkeypatch.setattr(Operator, "written_out", None)
    assert verify(network, *bounds, "(> Y_0 1000)", engine="compiled").answer is True
    found = verify(network, *bounds, f"(>= Y_0 {value})", engine="compiled")
    assert network(found.witness)[0] >= value
